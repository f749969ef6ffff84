"""Orders arrive as CSV files, and the revenue of each country follows them.

    tdkserver start
    tdk collection create --name shop --conn-file connection.yaml
    tdk fn register --coll shop --path pipeline.py
    tdk fn trigger --coll shop --name load_orders
    tdk table data --coll shop --name revenue

Then put another CSV file in `data/`, and trigger again. After a change to this file, register it
again with `--update`.
"""

from tabsdatak.api import Merge, TableFrameSpec, TableFramesSpec, publisher, transformer
from tabsdatak.conn.localfile import LocalFileSrc
from tabsdatak.tableframe import TableFrame
from tabsdatak.tableframe.functions import col, concat


# Reads only the files that are new. `Merge` keeps the latest row of each id.
@publisher(
    source=LocalFileSrc(["*.csv"], initial_last_modified="2000-01-01T00:00:00Z"),
    output_tables=[Merge("orders", keys=["id"])],
)
def load_orders(files: TableFramesSpec) -> TableFrameSpec:
    return concat(files, how="diagonal_relaxed")


# Runs whenever `orders` gets a version, and commits together with it.
@transformer(input_tables=["orders"], output_tables=["revenue"])
def sum_revenue(orders: TableFrame) -> TableFrameSpec:
    return orders.group_by("country").agg(col("amount").sum()).sort("country")
