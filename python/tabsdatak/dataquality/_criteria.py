"""Criteria: which rows an operator acts on, going by their verdicts."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import polars as pl

from tabsdatak._checks import check_type
from tabsdatak.dataquality._classifiers import Names, names
from tabsdatak.dataquality._verdicts import FALSE, NAN, NULL, Verdict


class Criteria(ABC):
    def __init__(
        self, none_is_ok: bool = False, nan_is_ok: bool = False, *, tags: Names = None
    ) -> None:
        """
        Args:
            none_is_ok: Whether a null passes a test that cannot say true or false of it.
            nan_is_ok: The same for NaN.
            tags: Only the verdicts of classifiers with one of these tags count. By default, all do.
        """
        check_type("none_is_ok", none_is_ok, bool, "True or False")
        check_type("nan_is_ok", nan_is_ok, bool, "True or False")
        self._failures = [FALSE] + [NULL] * (not none_is_ok) + [NAN] * (not nan_is_ok)
        self._tags = frozenset(names("tags", tags or None) or ())

    def _considered(self, verdicts: Sequence[Verdict]) -> list[Verdict]:
        return [each for each in verdicts if not self._tags or self._tags & each.classifier._tags]

    def _any_failed(self, verdicts: Sequence[Verdict]) -> pl.Expr:
        failed = (self._failed(verdict) for verdict in self._considered(verdicts))
        return pl.any_horizontal(pl.lit(False), *failed)

    def _failed(self, verdict: Verdict) -> pl.Expr:
        return verdict.value.is_in(self._failures).fill_null(False)

    @abstractmethod
    def _met(self, verdicts: Sequence[Verdict]) -> pl.Expr:
        """Whether a row meets the criteria. Never null."""


class AnyFailed(Criteria):
    """Rows with at least one verdict that is not true."""

    def _met(self, verdicts: Sequence[Verdict]) -> pl.Expr:
        return self._any_failed(verdicts)


class AllOk(Criteria):
    """Rows whose verdicts are all true."""

    def _met(self, verdicts: Sequence[Verdict]) -> pl.Expr:
        return ~self._any_failed(verdicts)
