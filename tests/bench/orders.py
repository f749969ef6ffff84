"""The source of the workloads: a table of eight columns, whose row `i` is a function of `i`.

Postgres runs on the same machine, over TCP on loopback, with trust authentication and no TLS.
Autovacuum is off, so that it cannot start in one run and not in another.
"""

import subprocess
from contextlib import contextmanager

from bench.measure import PATIENCE_SECS, timed
from harness import Postgres
from harness.postgres import program

SETTINGS = {"fsync": "on", "shared_buffers": "2GB", "max_wal_size": "8GB", "autovacuum": "off"}
SCHEMA = """
CREATE TABLE orders (id bigint PRIMARY KEY, customer_id int, status text, amount numeric(12,2),
  created_at timestamptz, note text, paid boolean, score float8);
CREATE FUNCTION gen(lo bigint, hi bigint) RETURNS SETOF orders LANGUAGE sql AS $$
  SELECT i, (i * 7919 % 100000)::int, (ARRAY['new','paid','shipped','cancelled'])[1 + i % 4],
         ((i * 104729 % 10000000) / 100.0)::numeric(12,2),
         timestamptz '2025-01-01 00:00:00+00' + i * interval '1.000001 second',
         'note no ' || md5(i::text), i % 3 = 0, (i * 48271 % 2147483647) / 2147483647.0::float8
  FROM generate_series(lo, hi) i $$;
"""
# The batch closes when `stream wait` finds that the reader has caught up.
ONE_BATCH = {"batch_max_secs": PATIENCE_SECS}


@contextmanager
def database():
    """A database with the empty table `orders` and the function `gen(lo, hi)`."""
    with Postgres(SETTINGS, hba="host all all 127.0.0.1/32 trust") as postgres:
        db = postgres.create_database()
        db.execute(SCHEMA)
        yield db


def publish(tdk, db, slot="feed", rules=ONE_BATCH, output="orders"):
    """A collection whose stream `feed` returns its changes untouched, and has run once."""
    shop = tdk.collection("shop", db)
    shop.publish(["public.orders"], outputs=[output], replication_slot=slot, rules=rules)
    shop.wait(timeout=PATIENCE_SECS)
    return shop


def timed_stream(shop, command, rows):
    """The seconds from starting `command` until `stream wait` returns, having committed `rows`."""

    def catch_up():
        shop.run(command, "--name", "feed")
        shop.wait(timeout=PATIENCE_SECS)

    before = len(shop.versions("orders"))
    elapsed = timed(catch_up)
    published = sum(version["rows"] for version in shop.versions("orders")[before:])
    assert published == rows, f"{published} rows were published, not {rows}"
    return elapsed


def timed_client(db, name, *arguments):
    """The seconds that one of Postgres' own programs takes."""
    command = [program(name), *arguments]
    return timed(subprocess.run, command, env=db.client_environment(), check=True)
