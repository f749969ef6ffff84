"""Reconciles a pipeline's state table with a fullstate: an outside table that has every live key.

One joined pass touches each key once. It shows the products that the pipeline lacks or has wrong,
and those that MySQL no longer has. The collections `primary` and `standby` hold connections to two
replicas of:

    CREATE TABLE products (sku bigint PRIMARY KEY, price decimal(10, 2));
"""

from tabsdatak.api import Merge, TableFrameSpec, TableFramesSpec, stream_publisher, transformer
from tabsdatak.conn.servicelog import ServiceLogSrc, SqlFetcher, TableFetcher
from tabsdatak.tableframe.functions import col, concat, lit, when

OP = "@td.cdc.meta.op"


@stream_publisher(
    source=ServiceLogSrc(
        fetchers=[
            TableFetcher("prices", value_columns=["price"], prefix="ours_"),
            SqlFetcher(
                "products",
                connections=["primary", "standby"],
                value_columns=["price"],
                prefix="theirs_",
            ),
        ],
        keys=["sku"],
        finite=True,
    ),
    output_tables=["differences"],
    batch_max_secs=300,
)
def compare(rows: TableFramesSpec) -> TableFrameSpec:
    scanned = concat(rows)
    if scanned is None:
        return None
    is_in_one = col("ours_ispresent") != col("theirs_ispresent")
    return scanned.filter(is_in_one | col("ours_price").ne_missing(col("theirs_price")))


@transformer(
    input_tables=["differences@NEW", "prices"], output_tables=[Merge("prices", keys=["sku"])]
)
def keep_prices(hints: TableFrameSpec, prices: TableFrameSpec) -> TableFrameSpec:
    if hints is None:
        return None
    if prices is not None:
        # A hint about a row that has changed since its page was read waits for the next pass.
        now = hints.join(prices, on="sku", how="left")
        hints = now.filter(col("price").eq_missing(col("ours_price")))
    op = when(col("theirs_ispresent")).then(lit("u")).otherwise(lit("d"))
    return hints.select("sku", op.alias(OP), price=col("theirs_price"))
