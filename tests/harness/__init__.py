"""Throwaway servers, and a driver for the installed programs.

The tests, the benchmarks and the demo all stand on it. With the fixtures of `conftest.py`:

    def test_an_insert_is_published(tdk, db):
        db.execute("CREATE TABLE t (id int PRIMARY KEY)")
        shop = tdk.collection("shop", db)
        shop.publish(["t"])
        db.execute("INSERT INTO t VALUES (1)")
        shop.wait()
        assert shop.changes("t")["id"].to_list() == [1]
"""

from harness.changes import OP, replay
from harness.client import Collection, Tdk, connection_file
from harness.cluster import Cluster
from harness.functions import wait_until_gone
from harness.postgres import Database, Postgres
from harness.server import Server
from harness.waiting import until

__all__ = [
    "OP",
    "Cluster",
    "Collection",
    "Database",
    "Postgres",
    "Server",
    "Tdk",
    "connection_file",
    "replay",
    "until",
    "wait_until_gone",
]
