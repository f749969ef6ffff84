"""The action that ties classifiers and operators to an output table."""

from collections.abc import Sequence

import polars as pl

from tabsdatak._checks import check_list, check_name
from tabsdatak._errors import invalid
from tabsdatak.api import OnTablesAction
from tabsdatak.dataquality._classifiers import Classifier
from tabsdatak.dataquality._operators import Judgement, Operator
from tabsdatak.dataquality._verdicts import is_judged_row, judge


class DataQuality(OnTablesAction):
    """Judges the frame that a function returns for `table`. Give it in `on_tables`.

    The classifiers give each row its verdicts, and the operators then act on them, in order.
    Tables that the operators name are further outputs of the function.
    """

    def __init__(
        self,
        table: str,
        classifiers: Sequence[Classifier] | Classifier,
        operators: Sequence[Operator] | Operator,
    ) -> None:
        check_name("table", table)
        self.table = table
        self._classifiers = [classifiers] if isinstance(classifiers, Classifier) else classifiers
        self._operators = [operators] if isinstance(operators, Operator) else operators
        check_list("classifiers", self._classifiers, Classifier, "classifiers such as IsNotNull()")
        check_list("operators", self._operators, Operator, "operators such as Summary()")
        if not self._classifiers or not self._operators:
            raise invalid(f"DataQuality on {table!r} needs a classifier and an operator")
        for further in self._further_tables():
            check_name("table", further)
        self._check_tags()

    def _check_tags(self) -> None:
        given = {tag for classifier in self._classifiers for tag in classifier._tags}
        asked = {tag for each in self._operators if each._criteria for tag in each._criteria._tags}
        if unknown := asked - given:
            raise invalid(
                f"no classifier on {self.table!r} has the tag {min(unknown)!r}",
                "Give a classifier that tag, or take it out of the criteria.",
            )

    def _further_tables(self) -> list[str]:
        return [table for each in self._operators if (table := each._destination(self.table))]

    def _apply(self, frame: pl.LazyFrame) -> tuple[pl.LazyFrame, list[pl.LazyFrame]]:
        rows, verdicts = judge(frame, self._classifiers)
        judgement = Judgement(rows, verdicts, is_judged_row(frame.collect_schema()))
        for operator in self._operators:
            operator._apply(judgement)
        if judgement.filtered or judgement.enriched:
            frame = judgement.showing(judgement.rows, verdicts if judgement.enriched else ())
        return frame, judgement.further
