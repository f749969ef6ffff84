"""Operators: what is done with the verdicts. Each sees the rows that those before it have left."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Literal, TypeAlias

import polars as pl

from tabsdatak._checks import check_choice, check_name, check_type
from tabsdatak._errors import CodedError, counted, invalid, shown
from tabsdatak.dataquality._criteria import Criteria
from tabsdatak.dataquality._verdicts import FALSE, NAN, NULL, TRUE, Verdict

_QualityColumns: TypeAlias = Literal["none", "criteria", "all"]


@dataclass
class Judgement:
    """One returned frame on its way through the operators."""

    # With the working column of every verdict.
    rows: pl.LazyFrame
    verdicts: Sequence[Verdict]
    is_judged_row: pl.Expr
    filtered: bool = False
    enriched: bool = False
    further: list[pl.LazyFrame] = field(default_factory=list)

    def showing(self, rows: pl.LazyFrame, verdicts: Sequence[Verdict]) -> pl.LazyFrame:
        """`rows` as a table holds them, with only these verdicts."""
        named = rows.with_columns(each.value.alias(each.name) for each in verdicts)
        return named.drop([each.working_name for each in self.verdicts])


class Operator(ABC):
    _criteria: Criteria | None = None
    _to_table: str | None = None

    def _destination(self, judged_table: str) -> str | None:
        """The further table that it writes, if any."""
        return self._to_table

    @abstractmethod
    def _apply(self, judgement: Judgement) -> None: ...


class Enrich(Operator):
    """Adds the verdict columns to the table, or to a copy of it in `to_table`."""

    def __init__(self, to_table: str | None = None) -> None:
        self._to_table = _optional_table(to_table)

    def _apply(self, judgement: Judgement) -> None:
        if self._to_table is None:
            judgement.enriched = True
        else:
            judgement.further.append(judgement.showing(judgement.rows, judgement.verdicts))


class _Picker(Operator):
    _criteria: Criteria

    def __init__(self, criteria: Criteria, to_table: str | None, columns: _QualityColumns) -> None:
        self._criteria = _checked_criteria(criteria)
        self._to_table = _optional_table(to_table)
        check_choice("include_quality_columns", columns, ("none", "criteria", "all"))
        self._columns = columns

    def _copy(self, judgement: Judgement, picked: pl.Expr) -> None:
        verdicts = {
            "none": (),
            "criteria": self._criteria._considered(judgement.verdicts),
            "all": judgement.verdicts,
        }[self._columns]
        judgement.further.append(judgement.showing(judgement.rows.filter(picked), verdicts))


class Filter(_Picker):
    """Removes the rows that meet the criteria, and writes them to `to_table` if it is given.

    There they have no verdict columns, those that the `"criteria"` consider, or `"all"`.
    """

    def __init__(
        self,
        criteria: Criteria,
        to_table: str | None = None,
        include_quality_columns: _QualityColumns = "none",
    ) -> None:
        super().__init__(criteria, to_table, include_quality_columns)

    def _apply(self, judgement: Judgement) -> None:
        removed = self._criteria._met(judgement.verdicts) & judgement.is_judged_row
        if self._to_table is not None:
            self._copy(judgement, removed)
        judgement.rows = judgement.rows.filter(~removed)
        judgement.filtered = True


class Select(_Picker):
    """Copies the rows that meet the criteria to `to_table`.

    There they have no verdict columns, those that the `"criteria"` consider, or `"all"`.
    """

    def __init__(
        self, criteria: Criteria, to_table: str, include_quality_columns: _QualityColumns = "none"
    ) -> None:
        check_name("table", to_table)
        super().__init__(criteria, to_table, include_quality_columns)

    def _apply(self, judgement: Judgement) -> None:
        self._copy(judgement, self._criteria._met(judgement.verdicts))


class Summary(Operator):
    """Writes a row of counts per verdict column to `table`: by default `<judged>_dq_summary`."""

    def __init__(self, table: str | None = None) -> None:
        self._to_table = _optional_table(table)

    def _destination(self, judged_table: str) -> str:
        return self._to_table or f"{judged_table}_dq_summary"

    def _apply(self, judgement: Judgement) -> None:
        counts = judgement.rows.select(
            _count(each, code).alias(f"{each.working_name} {name}")
            for each in judgement.verdicts
            for name, code in _COUNTED.items()
        )
        totals = counts.collect().to_dicts()
        summary = []
        for each in judgement.verdicts:
            found = [totals[0][f"{each.working_name} {name}"] for name in _COUNTED]
            summary.append((each.name, each.column_name, each.classifier._name, sum(found), *found))
        judgement.further.append(pl.LazyFrame(summary, _SUMMARY_SCHEMA, orient="row"))


_COUNTED = {
    "true_count": TRUE,
    "false_count": FALSE,
    "nan_count": NAN,
    "null_count": NULL,
    "unjudged_count": None,
}
_SUMMARY_SCHEMA = pl.Schema(
    [(name, pl.String()) for name in ("verdict", "column_name", "classifier")]
    + [(name, pl.Int64()) for name in ("row_count", *_COUNTED)]
)


def _count(verdict: Verdict, code: int | None) -> pl.Expr:
    return verdict.value.eq_missing(code).sum()


class RowCountThreshold:
    """Reached when `n` rows meet the criteria."""

    def __init__(self, n: int) -> None:
        if type(n) is not int or n < 0:
            raise invalid(f"RowCountThreshold takes a whole number of at least 0, not {shown(n)}")
        self._rows = n

    def __repr__(self) -> str:
        return f"RowCountThreshold({self._rows})"

    def _is_reached(self, met: int, judged: int) -> bool:
        return met >= self._rows


class PercentThreshold:
    """Reached when `p` percent of the judged rows meet the criteria."""

    def __init__(self, p: float) -> None:
        if isinstance(p, bool) or not isinstance(p, int | float) or not 0 <= p <= 100:
            raise invalid(f"PercentThreshold takes a number from 0 to 100, not {shown(p)}")
        self._percent = Decimal(str(p))  # as typed: 7 rows of 10,000 must reach 0.07

    def __repr__(self) -> str:
        return f"PercentThreshold({self._percent})"

    def _is_reached(self, met: int, judged: int) -> bool:
        return met * 100 >= self._percent * judged


class Fail(Operator):
    """Fails the plan if some rows meet the criteria, and they reach the threshold."""

    _criteria: Criteria

    def __init__(self, criteria: Criteria, threshold: RowCountThreshold | PercentThreshold) -> None:
        self._criteria = _checked_criteria(criteria)
        if not isinstance(threshold, RowCountThreshold | PercentThreshold):
            raise invalid(
                f"threshold cannot be {shown(threshold)}",
                "Use RowCountThreshold(n) or PercentThreshold(p).",
            )
        self._threshold = threshold

    def _apply(self, judgement: Judgement) -> None:
        verdicts = self._criteria._considered(judgement.verdicts)
        rows = judgement.rows.filter(judgement.is_judged_row)
        counts = rows.with_columns(self._criteria._met(verdicts).alias(_MET)).select(
            pl.len(), pl.col(_MET).sum(), *(self._criteria._failed(each).sum() for each in verdicts)
        )
        judged, met, *failures = counts.collect().row(0)
        if met and self._threshold._is_reached(met, judged):
            failed = zip(verdicts, failures, strict=True)
            detail = "".join(
                f"; {each.name} failed on {count:,}" for each, count in failed if count
            )
            raise CodedError(
                "QUALITY_FAILED",
                f"{met:,} of {counted(judged, 'row')} met {type(self._criteria).__name__}, "
                f"which reaches {self._threshold!r}{detail}",
                "Correct the data or the rule. Filter(criteria, to_table=...) in place of Fail "
                "sets such rows aside and lets the plan commit.",
            )


_MET = "@td.dq#met"


def _optional_table(table: str | None) -> str | None:
    if table is not None:
        check_name("table", table)
    return table


def _checked_criteria(criteria: Criteria) -> Criteria:
    check_type("criteria", criteria, Criteria, "AnyFailed() or AllOk()")
    return criteria
