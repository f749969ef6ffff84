"""The rows of `orders` and random changes to them, made by Polars instead of Postgres.

The formulas are those of `gen`, except that the 32 hex digits of `note` come from Polars' hash
and not from MD5. They compress no better.
"""

from datetime import UTC, datetime, timedelta
from decimal import Decimal

import numpy as np
import polars as pl
import pyarrow as pa

from harness import OP

STATUSES = pl.Series(["new", "paid", "shipped", "cancelled"])
FIRST_DAY = datetime(2025, 1, 1, tzinfo=UTC)
MONEY = pl.Decimal(12, 2)


def generate(ids):
    """The orders with these ids."""
    ids = pl.Series("id", ids, pl.Int64)
    hashes = np.column_stack([ids.hash(seed).to_numpy() for seed in (1, 2)])
    digests = pa.Array.from_buffers(pa.binary(16), len(ids), [None, pa.py_buffer(hashes)])
    i = pl.col("id")
    return ids.to_frame().with_columns(
        customer_id=(i * 7919 % 100_000).cast(pl.Int32),
        status=STATUSES.gather(ids % 4),
        amount=((i * 104_729 % 10_000_000).cast(MONEY) * Decimal("0.01")).cast(MONEY),
        created_at=FIRST_DAY + i * timedelta(microseconds=1_000_001),
        note="note no " + pl.Series(digests).bin.encode("hex"),
        paid=i % 3 == 0,
        score=(i * 48_271 % 2_147_483_647) / 2_147_483_647,
    )


def write_table(rows, file):
    """Write the orders 1 to `rows`, and return the file."""
    generate(np.arange(1, rows + 1)).write_parquet(file, compression="snappy")
    return file


def rounds(rows, count, size):
    """`count` frames of `size` changes each to a table that began with the orders 1 to `rows`.

    Of each frame, 70% update and 10% delete distinct orders, drawn evenly from those, and 20%
    insert new ones. An update of an order that an earlier frame deleted brings it back.
    """
    inserts, deletes = size // 5, size // 10
    updates = size - inserts - deletes
    rng = np.random.default_rng(1)
    ids = []
    for number in range(count):
        drawn = 1 + rng.choice(rows, updates + deletes, replace=False)
        ids += [drawn, 1 + rows + number * inserts + np.arange(inserts)]
    ops = np.tile(np.repeat(["u", "d", "i"], [updates, deletes, inserts]), count)
    changes = generate(np.concatenate(ids)).with_columns(pl.Series(OP, ops))
    updated = pl.col(OP) == "u"
    changes = changes.with_columns(
        status=pl.when(updated).then(pl.lit("updated")).otherwise("status"),
        amount=(pl.col("amount") + updated.cast(pl.Int8)).cast(MONEY),
    )
    return list(changes.iter_slices(size))


def checksum(orders):
    """The number of rows and a sum of their hashes, which no order of rows changes."""
    hashes = pl.struct(pl.all()).hash() // 2**32
    return orders.lazy().select(pl.len(), hashes.sum()).collect(engine="streaming").row(0)


def checksum_after(file, applied):
    """The checksum of the table in `file` after the frames of changes in `applied`."""
    latest = pl.concat(applied).lazy().unique("id", keep="last")
    untouched = pl.scan_parquet(file).join(latest, on="id", how="anti")
    return checksum(pl.concat([untouched, latest.filter(pl.col(OP) != "d").drop(OP)]))
