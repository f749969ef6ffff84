"""Usage: URI FILE. Loads `orders` over two connections, which is its quickest way, into Parquet."""

import sys
import time

import connectorx  # noqa: F401
import polars as pl

uri, file = sys.argv[1:]
started = time.perf_counter()
orders = pl.read_database_uri("SELECT * FROM orders", uri, partition_on="id", partition_num=2)
orders.write_parquet(file, compression="snappy")
print(time.perf_counter() - started)
