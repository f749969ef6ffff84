"""Warns when a `Merge` frame has lost changes that would have removed rows from its table.

A function may mean to lose them, so this never fails a run. It reads the written file, not the
returned query, and of the inputs only the op column unless the file lacks an old key.

Which input a frame came from is not known. It is taken to be the one that shares most columns with
it. If several do, all of them must show the loss, so one table's deletes are not missed in another.
"""

import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress

import polars as pl

from tabsdatak._columns import OLD_PREFIX, OP, column
from tabsdatak._runner import parquet

_OP = pl.col(OP).cast(pl.String)
_REMOVALS = {"d": "deletes", "t": "truncations"}


def warn(table: str, keys: Sequence[str], path: str, inputs: Sequence[pl.LazyFrame]) -> None:
    """`path` holds what was returned for `table`, and `inputs` are the run's changes."""
    # Polars may refuse odd types here, and the function may have closed the log.
    with suppress(pl.exceptions.PolarsError, OSError, ValueError):
        written = parquet.scan([path])
        if not inputs or OP not in written.collect_schema():
            return
        losses = [
            [*_lost_removals(given, written), *_lost_old_keys(given, written, keys)]
            for given in _likest(inputs, written)
        ]
        for loss in losses[0] if all(losses) else ():
            print(f"warning: table {table}: {loss}", file=sys.stderr)


def _likest(inputs: Sequence[pl.LazyFrame], written: pl.LazyFrame) -> list[pl.LazyFrame]:
    names = set(written.collect_schema())
    shared = [len(names.intersection(each.collect_schema())) for each in inputs]
    return [each for each, count in zip(inputs, shared, strict=True) if count == max(shared)]


def _lost_removals(given: pl.LazyFrame, written: pl.LazyFrame) -> Iterator[str]:
    if (ops := removals(given)) and (lost := ops - removals(written)):
        kinds = spell(lost)
        yield (
            f"the run was given {kinds} and returned none, so the rows that they remove stay in"
            " the table. A filter or join on a data column drops them, as it is null there."
            f' Let them pass: `col("{OP}").is_in(["d", "t"]) | condition`.'
        )


def spell(ops: set[str]) -> str:
    return " and ".join(f"{_REMOVALS[op]} (op {op})" for op in sorted(ops))


def removals(changes: pl.LazyFrame) -> set[str]:
    """Which of the ops `d` and `t` occur."""
    ops = changes.select(_OP).filter(_OP.is_in(list(_REMOVALS))).unique()
    return set(ops.collect(engine="streaming")[OP])


def _lost_old_keys(
    given: pl.LazyFrame, written: pl.LazyFrame, keys: Sequence[str]
) -> Iterator[str]:
    returned = written.collect_schema()
    for key in keys:
        if key not in returned or OLD_PREFIX + key in returned:
            continue
        if source := _changed_source(key, given, written):
            renaming = "" if source == key else f', renamed to "{OLD_PREFIX}{key}"'
            yield (
                f'the key "{key}" changed in a row, and the returned frame lacks its old value,'
                " so the row also stays in the table under its old key."
                f' Return the column "{OLD_PREFIX}{source}"{renaming}.'
            )
            return


def _changed_source(key: str, given: pl.LazyFrame, written: pl.LazyFrame) -> str | None:
    """The column of `given` that became `key`, if an update changed it."""
    schema, returned = given.collect_schema(), written.collect_schema()
    # A renamed key is one of the columns that are gone: one whose new values are now keys.
    names = [key] if key in schema else [name for name in schema if name not in returned]
    for name in names:
        if OLD_PREFIX + name not in schema or schema[name].is_nested():
            continue
        old, new = column(OLD_PREFIX + name), column(name)
        changed = given.filter(_OP == "u", old != new).select(new.alias(key))
        if name != key:
            updated = written.filter(_OP == "u").select(column(key))
            changed = changed.cast(returned[key], strict=False)
            changed = changed.join(updated, on=column(key), how="semi")
        if not changed.head(1).collect(engine="streaming").is_empty():
            return name
    return None
