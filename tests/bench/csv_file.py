"""`csv`: a clean CSV file of 1 GB, with the rows of `w2`, in the page cache.

The limit is Polars' `scan_csv` into `sink_parquet` with fsync, in this process, at its default
settings. It leaves the timestamps as text and checks no value, where Tabletide parses the one and
checks all. The second figure's limit makes the same file as Tabletide: `try_parse_dates`, Snappy.

The time is that of the whole command `tdk fn trigger`, for a publisher that returns its frame
untouched. Memory is the `VmHWM` of `tdkserver`, without its Python runners: of one server that
reads a tenth of the rows, and of another that reads them all.
"""

from datetime import UTC, datetime

import polars as pl

from bench.measure import Figure, mebibytes, timed, timed_plan

ROWS = 8_000_000
ROWS_AT_ONCE = 500_000
START = int(datetime(2025, 1, 1, tzinfo=UTC).timestamp()) * 10**6
PUBLISH = """
    from tabsdatak.conn.localfile import LocalFileSrc

    @publisher(LocalFileSrc([{name!r}]), ["orders"])
    def load(files):
        return concat(files)
"""


def measure(bench):
    rows = bench.scaled(ROWS)
    drops = bench.folder / "drops"
    drops.mkdir()
    tenth, whole = (
        write_file(drops / "tenth.csv", rows // 10),
        write_file(drops / "whole.csv", rows),
    )

    def polars(compression="zstd", **options):
        frame = pl.scan_csv(whole, **options)
        target = bench.folder / "limit.parquet"
        return timed(frame.sink_parquet, target, compression=compression, sync_on_close="all")

    with bench.tdk("small") as tdk:
        shop = publish(tdk, tenth)
        for _ in range(2 * bench.runs):
            timed_plan(shop, "load")
        small = tdk.server.peak_memory()
    with bench.tdk("large") as tdk:
        shop = publish(tdk, whole)
        plain = bench.alternate(polars, lambda: timed_plan(shop, "load"))
        alike = bench.alternate(
            lambda: polars("snappy", try_parse_dates=True), lambda: timed_plan(shop, "load")
        )
        large = tdk.server.peak_memory()
        assert {version["rows"] for version in shop.versions("orders")} == {rows}

    what, growth = f"a CSV file of {mebibytes(whole.stat().st_size)}", large / small
    memory = mebibytes(large), mebibytes(small), f"{growth:.2f}x", "at most 1.25x"
    return [
        plain.figure(what, 1.3),
        alike.figure(f"{what}, against the same types and codec", 1.3),
        Figure("tdkserver's peak memory, against a tenth of the rows", *memory, met=growth <= 1.25),
    ]


def publish(tdk, file):
    """A collection whose `load` reads the file, and has run once to start a runner."""
    shop = tdk.connected("shop", "localfile:LocalFileSrcConn", {"base_path": file.parent})
    shop.register(PUBLISH.format(name=file.name))
    timed_plan(shop, "load")
    return shop


def write_file(path, rows):
    with path.open("wb") as file:
        for first in range(1, rows + 1, ROWS_AT_ONCE):
            i = pl.int_range(first, min(first + ROWS_AT_ONCE, rows + 1))
            noise = pl.concat_str(i.hash(1), i.hash(2)).str.head(32)
            orders = pl.select(
                id=i,
                customer_id=i * 7919 % 100_000,
                status=pl.lit(pl.Series(["new", "paid", "shipped", "cancelled"])).gather(i % 4),
                amount=(i * 104_729 % 10_000_000).cast(pl.Decimal(12, 2)) / 100,
                created_at=(START + i * 1_000_001).cast(pl.Datetime("us", "UTC")),
                note="note no " + noise,
                paid=i % 3 == 0,
                score=i * 48_271 % 2_147_483_647 / 2_147_483_647,
            )
            orders.write_csv(file, include_header=first == 1)
    return path
