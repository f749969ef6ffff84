"""`w2` and `w2-peers`: a full load of 2 million rows, frozen and in the page cache.

The limit is `psql` sending a binary `COPY` of the table to /dev/null. The peers are DuckDB and
connectorx, which each write the table to one Parquet file, and do not sync it.

The stream is registered, and loads once, before anything is timed. The time then runs from the
start of `tdk fn update --reset-stage` to the end of `tdk stream wait`: stopping the old reader,
connecting, making the slot and its snapshot, reading, writing and syncing Parquet, the function's
run and the commit. Memory is the `VmHWM` of `tdkserver`, without its Python runners, after all
the loads.
"""

from contextlib import contextmanager

from bench import orders
from bench.measure import memory_figure
from bench.peers import peer_secs

COPY = ["--no-psqlrc", "-o", "/dev/null", "-c", "COPY orders TO STDOUT (FORMAT binary)"]


def measure(bench):
    with loaded(bench) as (db, server, load):
        times = bench.alternate(lambda: orders.timed_client(db, "psql", *COPY), load)
        return [times.figure("a full load", 1.5), memory_figure(server.peak_memory())]


def beside_peers(bench):
    with loaded(bench) as (db, _, load):
        uri, file = db.uri.replace("://", f"://{db.user}@"), bench.folder / "orders.parquet"
        peers = {
            "DuckDB": lambda: peer_secs("with_duckdb.py", uri, file),
            "connectorx": lambda: peer_secs("with_connectorx.py", uri, file),
        }
        return [
            bench.alternate(peer, load).figure(f"a full load, against {name}", 1)
            for name, peer in peers.items()
        ]


@contextmanager
def loaded(bench):
    """Gives the database, the server, and a function that times one more load."""
    rows = bench.scaled(2_000_000)
    with orders.database() as db, bench.tdk() as tdk:
        db.execute(
            f"INSERT INTO orders SELECT * FROM gen(1, {rows})",
            "VACUUM (FREEZE, ANALYZE) orders",
            "CHECKPOINT",
        )
        shop = orders.publish(tdk, db)
        # A repeated load starts with a truncate marker.
        yield db, tdk.server, lambda: orders.timed_stream(shop, "fn update --reset-stage", rows + 1)
