"""`filter`: a filter over a table three times as large as its run's memory limit.

The limit is `--run-memory 512MiB`. The table holds four columns of random 64-bit integers, so it
is as large on disk as in memory. The filter keeps half of the rows, which do not fit either.

The target is that the run succeeds, with the right number of rows. The time is that of the whole
command `tdk fn trigger`.
"""

import math
from statistics import median

import polars as pl

from bench.measure import MIB, Figure, mebibytes, progress, seconds, timed_plan

RUN_MEMORY = 512 * MIB
COLUMNS = "abcd"
ROWS_PER_FILE = 1 << 20
BYTES_PER_FILE = ROWS_PER_FILE * len(COLUMNS) * 8
FILL = """
    @transformer([], ["large"])
    def fill():
        return pl.scan_parquet({pattern!r})
"""
SIFT = """
    @transformer(["large"], ["half"], TablesTrigger(tables=[]))
    def sift(large):
        return large.filter(col("a") % 2 == 0)
"""


def measure(bench):
    files = bench.scaled(math.ceil(3 * RUN_MEMORY / BYTES_PER_FILE))
    kept = sum(write_file(bench.folder, number) for number in range(files))
    with bench.tdk() as tdk:
        lab = tdk.collection("lab")
        lab.register(FILL.format(pattern=str(bench.folder / "*.parquet")), bundle="fill")
        lab.json("fn trigger --name fill")
        lab.register(SIFT, "--run-memory", RUN_MEMORY, bundle="sift")
        times = []
        for _ in range(bench.runs):
            times.append(timed_plan(lab, "sift"))
            progress(seconds(times[-1]))
        assert [version["rows"] for version in lab.versions("half")] == [kept] * bench.runs

    what = f"a filter over {mebibytes(files * BYTES_PER_FILE)}, within {mebibytes(RUN_MEMORY)}"
    return [Figure(what, seconds(median(times)), "", "", "succeeds", met=True)]


def write_file(folder, number):
    """Write one file of the table, and return how many of its rows the filter keeps."""
    row = pl.int_range(number * ROWS_PER_FILE, (number + 1) * ROWS_PER_FILE)
    frame = pl.select(row.hash(seed).alias(name) for seed, name in enumerate(COLUMNS))
    frame.write_parquet(folder / f"{number}.parquet", compression="uncompressed")
    return (frame["a"] % 2 == 0).sum()
