"""Reduces changes to at most one row per key, so that a database can apply them as sets.

Every change is an event on one key, but for an update that moves a key, which also removes the old
one. Only the events after the last truncate count, and of those each key's last one decides.

An unchanged value is that of the row before, which is the event before on the same key, or on the
old key if it moved. That row may have left the value out too, so these links are followed to their
root. A root that has the value gives it. One that lacks it is a *gap*, which the connector fills
from the table before it changes anything.

The result has the data columns, in a delete only the keys, and then:

- `@td.net.op`: `u` stores the row, `d` deletes its key, `t` empties the table before all else.
- `@td.net.gap.<n>`: whether data column `n` is a gap. Its own value counts if the table has none.
- `@td.net.from.<n>`: key column `n` of the table's row that fills the gaps, if there can be one.

Keys are held in memory, and so is each column that some row lists as unchanged. The others stream.
"""

from collections.abc import Sequence

import polars as pl

from tabsdatak._columns import column
from tabsdatak.conn._changes import ROW, Steps, check_renames, data_columns, read_steps

_OP = "@td.net.op"
_STORES = pl.col("op") != "d"


def net_effect(
    changes: pl.LazyFrame, keys: Sequence[str], given: Sequence[pl.LazyFrame]
) -> pl.LazyFrame:
    """`changes` must give the same rows each time. `given` are the run's inputs that have an op."""
    data = data_columns(changes)
    if not set(keys) <= set(data) and changes.head(1).collect().is_empty():
        return pl.LazyFrame(schema={_OP: pl.String})
    steps = read_steps(changes, keys)
    check_renames(changes, steps, given)

    truncates = (steps.frame["op"] == "t").arg_true()
    live = steps.frame.slice(truncates[-1] + 1 if len(truncates) else 0).with_row_index("when")
    steps = Steps(live, steps.keys, steps.old_keys)
    events = _events(steps)
    last = events.unique(steps.keys, keep="last")

    listed = set(live.filter(_STORES)["unchanged"].explode().unique())
    gappy = {name: data.index(name) for name in data if name in listed and name not in keys}
    stored = live.select(ROW)
    if gappy:
        stored = stored.hstack(_origins(steps, events, gappy, has_table=truncates.is_empty()))
    stored = stored[last.filter("stores")["when"]]

    rows = changes.with_row_index(ROW)
    upserts = rows.select(ROW, *map(column, data)).join(stored.lazy(), ROW, maintain_order="left")
    for name, number in gappy.items():
        origin = f"@td.#origin.{number}"
        values = rows.select(pl.col(ROW).alias(origin), column(name))
        others = upserts.drop(column(name).meta.as_selector())
        upserts = others.join(values, origin, maintain_order="left").drop(origin)
    steering = [name for name in stored.columns if name.startswith("@td.net.")]
    deletes = last.filter(~pl.col("stores")).select(
        pl.col(alias).alias(key) for alias, key in zip(steps.keys, keys, strict=True)
    )
    parts = [
        upserts.select(*map(column, data), pl.lit("u").alias(_OP), *steering),
        deletes.lazy().with_columns(pl.lit("d").alias(_OP)),
        pl.LazyFrame({_OP: ["t"] if len(truncates) else []}, schema={_OP: pl.String}),
    ]
    return pl.concat(parts, how="diagonal")


def _events(steps: Steps) -> pl.DataFrame:
    """In order: the keys, `when`, `stores`, and whether it `follows` its change's row before."""
    pairs = list(zip(steps.keys, steps.old_keys, strict=True))
    moves = pl.any_horizontal(pl.col(key) != pl.col(old) for key, old in pairs)
    own = steps.frame.select(*steps.keys, "when", stores=_STORES, follows=~moves)
    left_behind = steps.frame.filter(moves).with_columns(stores=False, follows=True)
    left_behind = left_behind.select(
        *(pl.col(old).alias(key) for key, old in pairs), "when", "stores", "follows"
    )
    return pl.concat([own, left_behind]).sort("when")


def _origins(
    steps: Steps, events: pl.DataFrame, gappy: dict[str, int], *, has_table: bool
) -> pl.DataFrame:
    """For each step, the rows that have its values of the `gappy` columns, and its gaps."""
    before = events.with_columns(
        pl.col("when", "stores").shift().over(steps.keys).name.prefix("prior ")
    ).filter("follows")
    earlier = before.select(pl.when("prior stores").then("prior when")).to_series()

    def roots(lacks: pl.Series) -> pl.Series:
        links = earlier.zip_with(lacks & earlier.is_not_null(), before["when"])
        while not (further := links.gather(links)).equals(links):
            links = further
        return links

    columns: dict[str, pl.Series | pl.Expr] = {}
    has_gap = pl.repeat(False, len(before), eager=True)
    for name, number in gappy.items():
        lacks = steps.frame["unchanged"].list.contains(pl.lit(name)).fill_null(False)
        root = roots(lacks)
        columns[f"@td.#origin.{number}"] = steps.frame[ROW].gather(root)
        columns[f"@td.net.gap.{number}"] = lacks.gather(root)
        has_gap |= lacks
    # A gap's links run to the very start of the row's history, whichever its column.
    start = before[roots(has_gap)]
    in_table = pl.col("prior when").is_null() & has_table
    for number, key in enumerate(steps.keys):
        columns[f"@td.net.from.{number}"] = pl.when(in_table).then(key)
    return start.select(**columns)
