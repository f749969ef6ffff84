"""`commits`: a million commits through a coordinator, etcd and MinIO, with no function run.

`worker/examples/phantom.rs` stands in for a worker. It closes empty batches of 100 streams and
answers each run with one small file, so every commit is a real plan with a real version.

Then that cluster and a new one take turns, five for each run, as the disk's speed changes from one
second to the next. Each drives one stream alone for 200 commits, which gives the median time of
one. A read of the head is `ReadTable` of one row, over an open connection; the figure is a median
too. The restart runs from `kill -9` until the coordinator answers. Memory is its `VmHWM` over all
the commits, and etcd's size that of its database file.
"""

import subprocess
from dataclasses import replace
from pathlib import Path
from statistics import median

import polars as pl

from bench.measure import MIB, Figure, mebibytes, memory_figure, progress, seconds, timed
from harness.calls import Grpc
from harness.server import environment

PHANTOM = Path(__file__).parents[2] / "target/release/examples/phantom"
STREAMS = 100
STREAM = """
    @stream_publisher(PostgresCdcStreamSrc(["t"], "s{0}", "tail"), ["t{0}"], batch_max_rows=1)
    def feed{0}(changes):
        return concat(changes)
"""
NOWHERE = {"uri": "postgres://127.0.0.1:1/none", "credentials": {"user": "none", "password": ""}}


def measure(bench):
    commits = bench.scaled(1_000_000)
    with bench.cluster("aged", workers=0) as tdk, bench.cluster("new", workers=0) as other:
        aged, new = tdk.server, other.server
        lab, _ = register(tdk), register(other)
        took = timed(drive, aged, STREAMS, commits)
        progress(f"{commits / took:,.0f} commits a second")
        turns = replace(bench, runs=5 * bench.runs)
        commit = turns.alternate(lambda: drive(new, 1, 200), lambda: drive(aged, 1, 200))
        read = turns.alternate(lambda: read_head(new), lambda: read_head(aged))
        peak = aged.peak_memory()
        in_etcd = (aged.etcd.data / "member/snap/db").stat().st_size
        restart = timed(lambda: (aged.restart(), tdk.run("status")))
        versions = sum(table["head"]["version"] for table in lab.json("table list"))
        assert versions == STREAMS + commits + 200 * turns.runs, versions
    return [
        Figure("a restart", seconds(restart), "", "", "under 10 s", restart < 10),
        memory_figure(peak),
        Figure("etcd's size", mebibytes(in_etcd), "", "", "under 100 MiB", in_etcd < 100 * MIB),
        commit.figure(f"a commit, after {commits:,} and in a new cluster", 1.2),
        read.figure("a read of the head, likewise", 1.2),
    ]


def register(tdk):
    """Gives each stream's table its first version."""
    lab = tdk.connected("lab", "postgres:PostgresCdcStreamSrcConn", NOWHERE)
    lab.register("".join(map(STREAM.format, range(STREAMS))))
    drive(tdk.server, STREAMS, STREAMS)
    return lab


def drive(cluster, streams, commits):
    """Return the median seconds of a commit."""
    file = cluster.folder / "row.parquet"
    pl.DataFrame({"n": [1]}).write_parquet(file)
    command = [
        PHANTOM,
        cluster.coordinator.url,
        cluster.store.url,
        file,
        f"{streams}",
        f"{commits}",
    ]
    return float(subprocess.check_output(command, env=environment(cluster.home, cluster.env)))


def read_head(cluster):
    request = {"table": {"collection": "lab", "name": "t0"}, "format": "FILE_FORMAT_CSV"}
    with Grpc(**cluster.login) as client:
        return median(
            timed(lambda: list(client.stream("ReadTable", **request))) for _ in range(100)
        )
