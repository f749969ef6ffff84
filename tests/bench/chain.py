"""`w3` and its variants: a warm plan of ten steps, each adding 1 to a column of 1,000 orders.

The limit is the same chain in one warm Python process: Polars reads a Parquet file and writes the
next, and that file and its folder are synced, on the disk that holds Tabletide's data.

The time is that of the whole command `tdk fn trigger`, which returns once the plan is committed.
A run is the median of 21 chains, after three that are not timed. In `w3` the ten functions share
one file; in `w3-bundles` each has a bundle of its own, and so a runner of its own. In
`w3-dagster` the limit is Dagster, with its default SQLite instance.
"""

import os
from functools import partial
from itertools import pairwise
from statistics import median

import polars as pl
from polars.testing import assert_frame_equal

from bench import orders
from bench.measure import timed, timed_plan
from bench.peers import peer_secs

STEPS = range(1, 11)
SEED = """
    @transformer([], ["t0"])
    def seed():
        return pl.read_parquet({path!r})
"""
STEP = """
    @transformer(["t{previous}"], ["t{step}"])
    def step{step}(orders):
        return orders.with_columns(col("score") + 1)
"""


def one_bundle(bench):
    return measure(bench, "a plan of 10 steps", ["".join(map(step_source, STEPS))])


def ten_bundles(bench):
    return measure(bench, "a plan of 10 steps in 10 bundles", map(step_source, STEPS))


def beside_dagster(bench):
    source = "".join(map(step_source, STEPS))
    dagster = partial(peer_secs, "with_dagster.py", bench.folder)
    return measure(bench, "a plan of 10 steps, against Dagster", [source], dagster)


def step_source(step):
    return STEP.format(previous=step - 1, step=step)


def measure(bench, what, bundles, rival=None):
    files = [bench.folder / f"t{step}.parquet" for step in [0, *STEPS]]
    with orders.database() as db:
        first = db.frame("SELECT * FROM gen(1, 1000)")
    first.cast({"customer_id": pl.Int32, "amount": pl.Decimal(12, 2)}).write_parquet(files[0])

    def warm_median(chain):
        return median([chain() for _ in range(3 + bench.scaled(21))][3:])

    with bench.tdk() as tdk:
        lab = tdk.collection("lab")
        lab.register(SEED.format(path=str(files[0])), bundle="seed")
        lab.trigger("seed")
        for number, source in enumerate(bundles):
            lab.register(source, bundle=f"bundle{number}")
        times = bench.alternate(
            rival or (lambda: warm_median(lambda: timed(plain_chain, files))),
            lambda: warm_median(lambda: timed_plan(lab, "step1")),
        )
        assert_frame_equal(lab.read("t10"), pl.read_parquet(files[-1]))
    return [times.figure(what, 1 if rival else 3)]


def plain_chain(files):
    for source, target in pairwise(files):
        pl.read_parquet(source).with_columns(pl.col("score") + 1).write_parquet(target)
        for path in (target, target.parent):
            descriptor = os.open(path, os.O_RDONLY)
            os.fsync(descriptor)
            os.close(descriptor)
