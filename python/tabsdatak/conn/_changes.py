"""Reads what a merging subscriber returned as changes, and refuses what makes no sense as such."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from tabsdatak._columns import OLD_PREFIX, OP, UNCHANGED, column
from tabsdatak._errors import CodedError

_ORDER = ("@td.cdc.meta.seg", "@td.cdc.meta.ord")
# A change's position in the returned frame.
ROW = "@td.#row"


@dataclass(frozen=True)
class Steps:
    """All that steers a merge, without the data, in the order of applying.

    `frame` has `ROW`, `op`, `unchanged`, and the columns that `keys` and `old_keys` name. An old
    key equals the key, but in an update that changes it.
    """

    frame: pl.DataFrame
    keys: list[str]
    old_keys: list[str]


def with_usual_op(
    frame: pl.LazyFrame, op_column: str, given: Sequence[pl.LazyFrame]
) -> pl.LazyFrame:
    """`frame` with its op under the name `OP`. `given` are the run's inputs that have an op."""
    names = frame.collect_schema()
    if op_column != OP:
        if op_column not in names:
            raise _refused(
                f"the returned frame has no column {op_column!r}, which op_column names",
                "Return it, or leave op_column out.",
            )
        frame = frame.drop(OP, strict=False).rename({op_column: OP})
    elif given and OP not in names:
        raise _lost(OP, "deleted rows would be stored as live ones", 'lit("u")')
    if UNCHANGED not in names and any(UNCHANGED in each.collect_schema() for each in given):
        raise _lost(UNCHANGED, "values that the source left out would become null", "lit(None)")
    return frame


def data_columns(changes: pl.LazyFrame) -> list[str]:
    return [name for name in changes.collect_schema() if not name.startswith("@td.")]


def read_steps(changes: pl.LazyFrame, keys: Sequence[str]) -> Steps:
    schema = changes.collect_schema()
    _check_columns(schema, keys)
    op = pl.col(OP).cast(pl.String) if OP in schema else pl.lit("i")
    unchanged = pl.col(UNCHANGED) if UNCHANGED in schema else pl.lit(None)
    new = {f"key {number}": column(key) for number, key in enumerate(keys)}
    old = {f"old {number}": _old_value(key, schema, op) for number, key in enumerate(keys)}
    # A row with a null place stays behind the row before.
    order = {name: pl.col(name).forward_fill() for name in _ORDER if name in schema}
    steps = changes.with_row_index(ROW).select(
        ROW, op=op, unchanged=unchanged.cast(pl.List(pl.String)), **new, **old, **order
    )
    if order:
        steps = steps.sort(*order, ROW).drop(*order)
    read = Steps(steps.collect(engine="streaming"), list(new), list(old))
    _check_rows(read, keys)
    return read


def check_renames(changes: pl.LazyFrame, steps: Steps, given: Sequence[pl.LazyFrame]) -> None:
    """An unchanged column that the frame lacks was dropped or renamed.

    It is taken as renamed if the row has null in a column that no input had.
    """
    known = {name for each in given for name in each.collect_schema()}
    new = [name for name in data_columns(changes) if name not in known]
    absent = pl.col("unchanged").list.set_difference(pl.lit(list(changes.collect_schema())))
    suspects = steps.frame.filter(
        pl.col("op").is_in(["i", "u"]), pl.col("unchanged").list.len() > 0
    )
    suspects = suspects.select(ROW, absent.list.first().alias(UNCHANGED)).drop_nulls()
    for name in new if len(suspects) else ():
        nulls = changes.with_row_index(ROW).filter(column(name).is_null()).select(ROW)
        for old in nulls.join(suspects.lazy(), on=ROW).head(1).collect()[UNCHANGED]:
            raise _refused(
                f"a row lists {old!r} as unchanged, but that column seems to have been renamed to"
                f" {name!r}, whose value would become null",
                f"Keep the name {old!r}, or rename it inside {UNCHANGED!r} too. In Postgres,"
                " `REPLICA IDENTITY FULL` makes every update carry all its values.",
            )


def _old_value(key: str, schema: pl.Schema, op: pl.Expr) -> pl.Expr:
    if OLD_PREFIX + key not in schema:
        return column(key)
    # An old value that is null was not logged, so it is the new one.
    logged = pl.when(op == "u").then(column(OLD_PREFIX + key)).cast(schema[key])
    return pl.coalesce(logged, column(key))


def _check_columns(schema: pl.Schema, keys: Sequence[str]) -> None:
    for key in keys:
        if key not in schema:
            raise _refused(
                f"the returned frame has no column {key!r}, which is a key",
                "Return every column that `on` names.",
            )
    for name, dtype in schema.items():
        if name == OP:
            fits, expected = _is_text(dtype), "text"
        elif name == UNCHANGED:
            fits, expected = isinstance(dtype, pl.List) and _is_text(dtype.inner), "a list of text"
        elif name in _ORDER:
            is_whole = isinstance(dtype, pl.Decimal) and dtype.scale == 0
            fits, expected = is_whole or dtype.is_integer(), "a whole number"
        else:
            continue
        if not fits and dtype != pl.Null:
            what = "the op column" if name == OP else f"column {name!r}"
            raise _refused(
                f"{what} is {dtype}, and must be {expected}",
                "Return the column as the source gave it.",
            )


def _is_text(dtype: object) -> bool:
    return dtype in (pl.String, pl.Categorical, pl.Enum, pl.Null)


def _check_rows(steps: Steps, keys: Sequence[str]) -> None:
    for op in steps.frame["op"].unique():
        if op not in ("i", "u", "d", "t"):
            raise _refused(
                f"a row has the unknown op {'null' if op is None else repr(op)}",
                'Give every row one of "i", "u", "d" and "t".',
            )
    for key, alias in zip(keys, steps.keys, strict=True):
        ops = steps.frame["op"].filter(steps.frame[alias].is_null()).unique().to_list()
        if "i" in ops or "u" in ops:
            raise _refused(
                f"a row has null in the key column {key!r}",
                "Filter such rows out, or fill the column.",
            )
        if "d" in ops:
            raise _refused(
                f"a delete carries no {key}: the key column {key!r} is null in it",
                "Merge on columns that the source logs for a delete. In Postgres those are the"
                " table's replica identity; `REPLICA IDENTITY FULL` logs them all.",
            )


def _lost(name: str, harm: str, setting: str) -> CodedError:
    return _refused(
        f"the function was given {name!r} and did not return it, so {harm}",
        f'Keep the column, or set it with `.with_columns({setting}.alias("{name}"))`.',
    )


def _refused(cause: str, fix: str) -> CodedError:
    return CodedError("INVALID_MERGE", cause, fix)
