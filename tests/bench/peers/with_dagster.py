"""Usage: FOLDER. Runs the chain as ten assets, in one warm process, which is its quickest way."""

import sys
import time
from pathlib import Path
from statistics import median

import polars as pl
from dagster import DagsterInstance, asset, materialize

folder = Path(sys.argv[1])


def step(number):
    @asset(name=f"t{number}", deps=[f"t{number - 1}"] if number > 1 else [])
    def add_one() -> None:
        orders = pl.read_parquet(folder / f"t{number - 1}.parquet")
        orders.with_columns(pl.col("score") + 1).write_parquet(folder / f"t{number}.parquet")

    return add_one


def chain():
    started = time.perf_counter()
    assert materialize(assets, instance=instance).success
    return time.perf_counter() - started


assets = [step(number) for number in range(1, 11)]
instance = DagsterInstance.local_temp(str(folder), overrides={"telemetry": {"enabled": False}})
chain()
print(median(chain() for _ in range(3)))
