"""`latency`: from a commit in Postgres to a version that a client can see.

pgbench inserts 1,000 rows a second, each in its own transaction, for 20 seconds a run. The stream
has `low_latency=True` and `batch_max_secs=0.1`.

A row's latency starts at its commit time in Postgres. It ends when a watcher has the answer of the
first `tdk table versions` that shows the row's version. The watcher rests 20 ms between calls, and
its delay is counted. Each figure is the median, over the runs, of that run's percentile.
"""

import subprocess
import time
from statistics import median

import polars as pl

from bench import orders
from bench.measure import Figure, progress, seconds
from harness.client import PROMPTLY
from harness.postgres import program

RATE = 1000
INSERT = "INSERT INTO orders SELECT g.* FROM nextval('ids') n, gen(n, n) g"
WATCHER_REST_SECS = 0.02
# For each percentile, its name and its target in seconds.
TARGETS = {0.5: ("median", 0.3), 0.99: ("99th percentile", 1)}


def measure(bench):
    script = bench.folder / "insert.sql"
    script.write_text(INSERT)
    duration = bench.scaled(20)
    with orders.database() as db, bench.tdk() as tdk:
        db.execute("CREATE SEQUENCE ids")
        shop = orders.publish(tdk, db, rules=PROMPTLY)
        runs = [latencies(shop, db, script, duration) for _ in range(bench.runs)]

    figures = []
    for percentile, (name, target) in TARGETS.items():
        value = median(run.quantile(percentile, "higher") for run in runs)
        what = f"{name}, at {median(map(len, runs)) / duration:,.0f} changes a second"
        figures.append(Figure(what, seconds(value), "", "", f"at most {target} s", value <= target))
    return figures


def latencies(shop, db, script, duration):
    """The latency of each row of one run, in seconds."""
    earlier_rows = db.value("SELECT count(*) FROM orders")
    flags = ["--no-vacuum", "--protocol=prepared", "--client=4", f"--rate={RATE}"]
    command = [program("pgbench"), *flags, f"--time={duration}", f"--file={script}"]
    watcher = Watcher(shop)
    with subprocess.Popen(command, env=db.client_environment(), stdout=subprocess.DEVNULL) as load:
        watcher.watch_while(lambda: load.poll() is None)
    assert load.returncode == 0, "pgbench gave up"
    written = db.value("SELECT count(*) FROM orders") - earlier_rows
    watcher.watch_while(lambda: watcher.rows < written)

    committed = pl.col("@td.cdc.meta.ts").dt.epoch("us") / 1e6
    result = pl.concat(
        shop.read(f"orders@{version}").select(seen - committed).to_series()
        for version, seen in watcher.seen_at.items()
    )
    assert len(result) == written, f"{len(result)} rows were published, not {written}"
    progress(f"{written:,} rows: median {seconds(result.median())}, worst {seconds(result.max())}")
    return result


class Watcher:
    """Notes when each new version of `orders` is first seen."""

    def __init__(self, shop):
        self.seen_at = {}
        self.rows = 0
        self._shop = shop
        self._newest = len(shop.versions("orders"))

    def watch_while(self, condition):
        while condition():
            time.sleep(WATCHER_REST_SECS)
            versions = self._shop.json("table versions --name orders --max-result 20")
            now = time.time()
            for version in reversed(versions):
                if version["version"] > self._newest:
                    self._newest += 1
                    assert version["version"] == self._newest, "the watcher fell behind"
                    self.seen_at[self._newest] = now
                    self.rows += version["rows"]
