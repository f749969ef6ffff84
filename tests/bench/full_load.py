"""`w2`: a full load of 2 million rows, frozen and in the page cache.

The limit is `psql` sending a binary `COPY` of the table to /dev/null.

The stream is registered, and loads once, before anything is timed. The time then runs from the
start of `tdk fn update --reset-stage` to the end of `tdk stream wait`: stopping the old reader,
connecting, making the slot and its snapshot, reading, writing and syncing Parquet, the function's
run and the commit. Memory is the `VmHWM` of `tdkserver`, without its Python runners, after all
the loads.
"""

from bench import orders
from bench.measure import memory_figure

COPY = ["--no-psqlrc", "-o", "/dev/null", "-c", "COPY orders TO STDOUT (FORMAT binary)"]


def measure(bench):
    rows = bench.scaled(2_000_000)
    with orders.database() as db, bench.tdk() as tdk:
        db.execute(
            f"INSERT INTO orders SELECT * FROM gen(1, {rows})",
            "VACUUM (FREEZE, ANALYZE) orders",
            "CHECKPOINT",
        )
        shop = orders.publish(tdk, db)
        times = bench.alternate(
            lambda: orders.timed_client(db, "psql", *COPY),
            # A repeated load starts with a truncate marker.
            lambda: orders.timed_stream(shop, "fn update --reset-stage", rows + 1),
        )
        memory = memory_figure(tdk.server.peak_memory())
    return [times.figure(f"a full load of {rows:,} rows", 1.5), memory]
