"""`w1`, its variants, and `transaction`: catching up with a backlog of changes.

Each run has a server and a slot of its own. All streams are registered while the table is empty,
and disabled. Then the backlog is written, once.

- `w1`: 1,000 transactions, each of 700 inserts, 200 updates and 100 deletes. The limit is
  `pg_recvlogical` reading the same pgoutput messages to /dev/null, from a copy of a slot.
- `w1-merge`: the same backlog and limit, into a `Merge` output, which must then equal the source.
- `w1-cluster`: the same backlog, on a coordinator and a worker with etcd and MinIO, all on this
  machine. The limit is the embedded server.
- `w1-debezium`: the same backlog. The limit is Debezium's embedded engine, from its start until it
  has made JSON of every change. It needs Java.
- `transaction`: one transaction that inserts 10 million rows. Only memory has a target.

The time runs from the start of `tdk stream enable` to the end of `tdk stream wait`: connecting,
decoding, writing and syncing Parquet, the function's run, any merge, and the commit. Memory is the
`VmHWM` of `tdkserver`, without its Python runners, in the run where that was highest.
"""

from contextlib import ExitStack, contextmanager

from bench import orders
from bench.measure import memory_figure, progress, seconds
from bench.peers import peer_secs
from harness.tables import Code

MIXED_TRANSACTIONS = """
DO $$ BEGIN FOR t IN 0..{count} - 1 LOOP
  INSERT INTO orders SELECT * FROM gen(t*700 + 1, t*700 + 700);
  UPDATE orders SET status = 'updated', amount = amount + 1
    WHERE id BETWEEN t*700 + 1 AND t*700 + 200;
  DELETE FROM orders WHERE id BETWEEN t*700 + 601 AND t*700 + 700;
  COMMIT;
END LOOP; END $$
"""


def many_transactions(bench):
    with orders.database() as db, disabled_streams(bench, db) as shops:
        return race(bench, db, shops, rows_per_transaction=1000, target=0.7)


def beside_debezium(bench):
    with orders.database() as db, disabled_streams(bench, db) as shops:
        return race(bench, db, shops, rows_per_transaction=1000, target=1, rival=debezium)


def into_merge(bench):
    output = Code('Merge("orders", keys=["id"])')
    with orders.database() as db, disabled_streams(bench, db, output) as shops:
        figures = race(bench, db, shops, rows_per_transaction=600, target=1.3)
        sums = "count(*) AS n, sum(id) AS ids, sum(amount) AS amount"
        expected = db.rows(f"SELECT {sums} FROM orders")
        for shop in shops:
            assert shop.read("orders").sql(f"SELECT {sums} FROM self").rows() == expected
        return figures


def on_a_cluster(bench):
    with (
        orders.database() as db,
        disabled_streams(bench, db) as embedded,
        disabled_streams(bench, db, kind="cluster") as clustered,
    ):
        count = write_backlog(bench, db)
        times = bench.alternate(
            lambda: catch_up(embedded.pop(), count * 1000),
            lambda: catch_up(clustered.pop(), count * 1000),
        )
        return [times.figure(f"a backlog of {count * 1000:,} changes, against embedded", 1.5)]


def write_backlog(bench, db):
    """Return the number of its transactions."""
    count = bench.scaled(1000)
    db.execute(MIXED_TRANSACTIONS.format(count=count), "CHECKPOINT")
    return count


def race(bench, db, shops, rows_per_transaction, target, rival=None):
    """Write the backlog, and time each stream's catching up beside `rival` or `pg_recvlogical`."""
    db.execute(
        "CREATE PUBLICATION pub FOR TABLE orders",
        "SELECT pg_create_logical_replication_slot('base', 'pgoutput')",
    )
    count = write_backlog(bench, db)
    end = db.value("SELECT pg_current_wal_lsn()::text")
    unused = iter(shops)
    rows = count * rows_per_transaction
    times = bench.alternate(
        lambda: rival(db, rows) if rival else receive(db, end), lambda: catch_up(next(unused), rows)
    )
    return [times.figure(f"a backlog of {count * 1000:,} changes", target), peak_memory(shops)]


def one_transaction(bench):
    rows = bench.scaled(10_000_000)
    with orders.database() as db, disabled_streams(bench, db) as shops:
        db.execute(f"INSERT INTO orders SELECT * FROM gen(1, {rows})", "CHECKPOINT")
        for shop in shops:
            progress(f"{rows:,} rows in {seconds(catch_up(shop, rows))}")
        return [peak_memory(shops)]


@contextmanager
def disabled_streams(bench, db, output="orders", kind="server"):
    start = bench.cluster if kind == "cluster" else bench.tdk
    with ExitStack() as servers:
        shops = []
        for run in range(bench.runs):
            tdk = servers.enter_context(start(f"{kind}{run}"))
            shops.append(orders.publish(tdk, db, slot=f"{kind}{run}", output=output))
            shops[-1].run("stream disable --name feed")
        yield shops


def catch_up(shop, rows):
    elapsed = orders.timed_stream(shop, "stream enable", rows)
    shop.run("stream disable --name feed")
    return elapsed


def new_slot(db):
    slot = f"copy{len(db.slots())}"
    db.execute(f"SELECT pg_copy_logical_replication_slot('base', '{slot}')")
    return slot


def debezium(db, changes):
    return peer_secs("with_debezium.py", f"{db.cluster.port}", db.name, new_slot(db), f"{changes}")


def receive(db, end):
    slot = new_slot(db)
    return orders.timed_client(
        db,
        "pg_recvlogical",
        *["--dbname", db.name, "--slot", slot, "--start", "--no-loop", "--endpos", end],
        *["-o", "proto_version=1", "-o", "publication_names=pub", "-F", "0", "-f", "/dev/null"],
    )


def peak_memory(shops):
    return memory_figure(max(shop.tdk.server.peak_memory() for shop in shops))
