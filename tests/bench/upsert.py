"""`w4`: merging 10,000 random changes into 10 million rows, and reading those rows over Flight.

A function reads one frame of changes from a Parquet file and returns it to a `Merge` output. It
runs 100 times, back to back, each time with other changes, while compaction runs as it will. A
merge's time is that of the whole command `tdk fn trigger`. The figure is the median of the last 90.

- Against `deltalake`: its `merge` of the first frames, one for each run, into the same rows as its
  default `write_deltalake` leaves them. Its time includes reading the frame and opening the table,
  in a warm process, and it syncs nothing. The figure is the median.
- Bytes, for one merge. Ours are a hundredth of all the objects that appear in the store from the
  first merge until the server is idle after the last: data, manifests, deleted rows and all that
  compaction wrote. The catalog's log is not counted. Those of `deltalake` are the mean growth of
  its folder.
- Against 1 million rows: the same 100 merges of as many changes, on another server, afterwards.
- Flight, before the merges: pyarrow connects and reads all of a `DoGet` into a table. The limit is
  `pyarrow.parquet.read_table` of the server's own files, with its threads. Server and client share
  the machine, and the files are in the page cache. One read of each kind comes first, untimed.
"""

import shutil
from statistics import mean, median

import polars as pl
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from bench import changes
from bench.measure import Figure, Times, progress, seconds, timed, timed_plan
from bench.mirror import mirror
from harness import OP

MERGES = 100
WARMING_MERGES = 10
SPEEDUP_TARGET = 15
BYTES_TARGET = 50


def measure(bench):
    rows, fewer_rows, size = map(bench.scaled, (10_000_000, 1_000_000, 10_000))
    with mirror(bench, rows, changes.rounds(rows, MERGES, size)) as large:
        flight = read_over_flight(bench, large, rows)
        our_time, our_bytes = merge_all(large)
        delta_time, delta_bytes = merge_with_deltalake(bench, large)
    with mirror(bench, fewer_rows, changes.rounds(fewer_rows, MERGES, size)) as small:
        small_time, _ = merge_all(small)

    what = f"{size:,} changes into {rows:,} rows"
    faster, fewer = delta_time / our_time, delta_bytes / our_bytes
    return [
        Figure(
            f"{what}, against deltalake",
            *(seconds(our_time), seconds(delta_time), f"1/{faster:.1f}"),
            f"at most 1/{SPEEDUP_TARGET}",
            met=faster >= SPEEDUP_TARGET,
        ),
        Figure(
            "bytes written for each, against deltalake",
            *(megabytes(our_bytes), megabytes(delta_bytes), f"1/{fewer:.1f}"),
            f"under 1/{BYTES_TARGET}",
            met=fewer > BYTES_TARGET,
        ),
        Times(small_time, our_time).figure(f"{what}, against {fewer_rows:,}", 3),
        flight.figure(f"Flight DoGet of {rows:,} rows", 2),
    ]


def read_over_flight(bench, table, rows):
    files = sorted(table.server.stored_files())
    stored = pq.read_table(files, partitioning=None).num_rows
    assert stored == rows, f"the store's files have {stored} rows, not {rows}"
    table.timed_flight()
    return bench.alternate(
        lambda: timed(pq.read_table, files, partitioning=None), table.timed_flight
    )


def merge_all(table):
    """The seconds and the bytes of one merge."""
    before = table.objects()
    times = [timed_plan(table.lab, "merge") for _ in range(MERGES)]
    # Nothing is collected yet: every version is retained, and other files have ten minutes' grace.
    assert sum(times) < 500, "the merges took so long that files may have been collected"
    table.settle()
    written = sum(size for path, size in table.objects().items() if path not in before)
    steady = times[WARMING_MERGES:]
    progress(
        f"first merge {seconds(times[0])}; steady: median {seconds(median(steady))}, "
        f"mean {seconds(mean(steady))}, worst {seconds(max(steady))}"
    )
    table.check()
    return median(steady), written / MERGES


def merge_with_deltalake(bench, table):
    """The seconds and the bytes of one merge."""
    # Only `make bench` installs it, and the tests run the other workloads.
    from deltalake import DeltaTable, write_deltalake

    folder = bench.folder / "delta"

    def merge(file):
        frame = pl.read_parquet(file).rename({OP: "op"})
        (
            DeltaTable(folder)
            .merge(frame.to_arrow(), "t.id = s.id", source_alias="s", target_alias="t")
            .when_matched_delete("s.op = 'd'")
            .when_matched_update_all(except_cols=["op"])
            .when_not_matched_insert_all("s.op != 'd'", except_cols=["op"])
            .execute()
        )

    def size():
        return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())

    write_deltalake(folder, ds.dataset(table.first_rows).scanner().to_reader())
    before = size()
    times = [timed(merge, table.round_file(number)) for number in range(bench.runs)]
    written = size() - before
    progress(f"deltalake: {', '.join(map(seconds, times))}")
    found = changes.checksum(pl.scan_parquet(DeltaTable(folder).file_uris()))
    assert found == changes.checksum_after(table.first_rows, table.rounds[: bench.runs])
    shutil.rmtree(folder)
    return median(times), written / bench.runs


def megabytes(value):
    return f"{value / 1e6:,.2f} MB"
