"""Verdicts: what each classifier says of each column, row by row."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Final

import polars as pl

from tabsdatak._columns import OP, UNCHANGED, column
from tabsdatak._errors import CodedError
from tabsdatak.dataquality._classifiers import Classifier
from tabsdatak.dataquality._values import Family, family_of

# A verdict is one of these, or null where the value passed unjudged.
TRUE: Final = 1
FALSE: Final = 0
NAN: Final = 254
NULL: Final = 255

_NEW_VALUE_PREFIX = "@td.cdc.data.col.new."


@dataclass(frozen=True)
class Verdict:
    name: str
    column_name: str
    classifier: Classifier
    # Where it waits until an operator shows it. The frame may bring a column called `name` along
    # from an earlier step, and that is data.
    working_name: str

    @property
    def value(self) -> pl.Expr:
        return pl.col(self.working_name)


def judge(
    frame: pl.LazyFrame, classifiers: Sequence[Classifier]
) -> tuple[pl.LazyFrame, list[Verdict]]:
    """`frame` with the working column of every verdict."""
    schema = frame.collect_schema()
    verdicts: dict[str, Verdict] = {}
    for classifier in classifiers:
        for name in _judged_columns(classifier, schema):
            spellings = _numbered(f"@td.dq.{classifier._prefix}{name}_{classifier._name}")
            free = next(spelling for spelling in spellings if spelling not in verdicts)
            verdicts[free] = Verdict(free, name, classifier, f"@td.dq#{len(verdicts)}")
    columns = [_expression(each, schema).alias(each.working_name) for each in verdicts.values()]
    return frame.with_columns(columns), list(verdicts.values())


def is_judged_row(schema: pl.Schema) -> pl.Expr:
    """False for the deletes and truncations of a change stream, which bring no new values."""
    if OP not in schema:
        return pl.lit(True)
    return ~pl.col(OP).cast(pl.String).is_in(["d", "t"]).fill_null(False)


def _numbered(name: str) -> Iterator[str]:
    yield name
    yield from (f"{name}_{number}" for number in count(2))


def _judged_columns(classifier: Classifier, schema: pl.Schema) -> list[str]:
    def can_judge(name: str) -> bool:
        return schema[name] == pl.Null or family_of(schema[name]) in classifier._families

    kind = type(classifier).__name__
    if classifier._column_names is None:
        names = [name for name in schema if not name.startswith("@td.") and can_judge(name)]
        if schema and not names:  # a frame without columns has no row to judge
            raise CodedError(
                "FUNCTION_FAILED",
                f"{kind} would judge nothing: no column of the returned frame has a type that"
                " suits it, leaving @td.* aside",
                "Cast a column in the function, name one in column_names, or drop the classifier.",
            )
        return names
    for name in classifier._column_names:
        if name not in schema:
            raise CodedError(
                "FUNCTION_FAILED",
                f"{kind} names the column {name!r}, which the returned frame lacks",
                f"Return it, or name one of: {', '.join(schema)}.",
            )
        if not can_judge(name):
            raise CodedError(
                "FUNCTION_FAILED",
                f"{kind} cannot judge the column {name!r}, whose type is {schema[name]}",
                "Cast the column in the function, or use a classifier that suits its type.",
            )
    return classifier._column_names


def _expression(verdict: Verdict, schema: pl.Schema) -> pl.Expr:
    classifier, dtype = verdict.classifier, schema[verdict.column_name]
    judged = _is_judged_value(verdict.column_name, schema)
    value = column(verdict.column_name)
    if family_of(dtype) is Family.TEXT:
        value, dtype = value.cast(pl.String), pl.String()
    if judged is not None:
        value = pl.when(judged).then(value)  # so that it is no other value's duplicate

    if classifier._tests_absence:
        outcome = classifier._test(value, dtype).cast(pl.UInt8)
    elif dtype == pl.Null:
        outcome = _code(NULL)
    else:
        outcome = classifier._test(value, dtype).cast(pl.UInt8)
        if dtype.is_float():
            outcome = pl.when(value.is_nan()).then(_code(NAN)).otherwise(outcome)
        outcome = pl.when(value.is_null()).then(_code(NULL)).otherwise(outcome)
    return outcome if judged is None else pl.when(judged).then(outcome)


def _is_judged_value(name: str, schema: pl.Schema) -> pl.Expr | None:
    conditions = [is_judged_row(schema)] if OP in schema else []
    if UNCHANGED in schema:
        unchanged = pl.col(UNCHANGED).cast(pl.List(pl.String))
        left_out = unchanged.list.contains(pl.lit(name.removeprefix(_NEW_VALUE_PREFIX)))
        conditions.append(~left_out.fill_null(False))
    return pl.all_horizontal(conditions) if conditions else None


def _code(code: int) -> pl.Expr:
    return pl.lit(code, pl.UInt8)
