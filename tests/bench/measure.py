"""What the workloads share: their setting, the stopwatch, and the figures they give."""

import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import NamedTuple

from harness import Cluster, Server, Tdk
from harness.etcd import Etcd
from harness.s3 import S3

MIB = 1 << 20
SERVER_MEMORY_TARGET = 300 * MIB
PATIENCE_SECS = 3600


@dataclass(frozen=True)
class Bench:
    folder: Path
    runs: int
    scale: float

    def scaled(self, size):
        return max(1, round(size * self.scale))

    @contextmanager
    def tdk(self, name="server"):
        """`tdk` for a fresh server with default settings, apart from its ports and backoff."""
        with Server(self.folder / name) as server:
            yield Tdk(server)

    @contextmanager
    def cluster(self, name, coordinators=1, workers=1, **env):
        """The same for a cluster, with an etcd and a MinIO of its own on the same disk."""
        env = {"TDK_FAILOVER_SECS": None} | env
        with (
            Etcd().inside(self.folder) as etcd,
            S3().inside(self.folder) as s3,
            Cluster(
                self.folder / name, etcd, s3.create_bucket(), coordinators, workers, **env
            ) as cluster,
        ):
            yield Tdk(cluster)

    def alternate(self, limit, ours):
        """Call each in turn, `runs` times, and give the medians of the seconds they return."""
        pairs = []
        for _ in range(self.runs):
            pairs.append((limit(), ours()))
            progress(f"{seconds(pairs[-1][1])} against {seconds(pairs[-1][0])}")
        return Times(*map(median, zip(*pairs, strict=True)))


class Times(NamedTuple):
    limit: float
    ours: float

    def figure(self, what, target):
        ratio = self.ours / self.limit
        against = seconds(self.limit), f"{ratio:.2f}x", f"at most {target}x"
        return Figure(what, seconds(self.ours), *against, met=ratio <= target)


class Figure(NamedTuple):
    what: str
    ours: str
    limit: str
    ratio: str
    target: str
    met: bool


def memory_figure(peak):
    target = f"under {mebibytes(SERVER_MEMORY_TARGET)}"
    met = peak < SERVER_MEMORY_TARGET
    return Figure("tdkserver's peak memory", mebibytes(peak), "", "", target, met)


def timed(action, *arguments, **options):
    started = time.perf_counter()
    action(*arguments, **options)
    return time.perf_counter() - started


def timed_plan(collection, function):
    """The seconds that `tdk fn trigger` takes to start, see the plan commit, print it and exit."""
    return timed(collection.run, "fn trigger -o json --name", function)


def seconds(value):
    return f"{value:.2f} s" if value >= 1 else f"{value * 1000:.1f} ms"


def mebibytes(value):
    return f"{value / MIB:,.0f} MiB"


def progress(text):
    print(f"    {text}", file=sys.stderr)


def table(figures):
    """Markdown, from pairs of a workload's name and a figure."""
    rows = [("Workload", "Measure", "Tabletide", "Limit", "Ratio", "Target", "Met")]
    rows += [(name, *figure[:-1], "yes" if figure.met else "NO") for name, figure in figures]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)
