"""`deliver`: the 2 million rows of `w2`, appended to an empty Postgres table with a primary key.

The limit is `psql` sending the same rows from a file in the page cache, by `COPY FROM` in its text
format. Each run of either starts from a truncated table and a checkpoint.

The subscriber returns its frame untouched, and has run once before anything is timed. The time is
that of `tdk fn trigger`: the function's run, reading Parquet, `COPY`, and both commits.

Memory is the `VmHWM` of `tdkserver`, without its Python runners, which is restarted once the rows
are in its table. It is compared with that of a server that delivers a tenth of the rows as often.
"""

from bench import orders
from bench.measure import timed_plan
from bench.query import add_orders, growth_figure

FUNCTIONS = """
    @publisher(PostgresSrc(["SELECT * FROM orders"]), ["orders"])
    def load(orders):
        return orders

    @subscriber(PostgresDest(["sent"]), ["orders"], TablesTrigger([]))
    def send(orders):
        return orders
"""


def measure(bench):
    rows = bench.scaled(2_000_000)
    tenth, file = rows // 10, bench.folder / "orders.txt"
    with orders.database() as db:
        db.execute("CREATE TABLE sent (LIKE orders INCLUDING ALL)")
        add_orders(db, 1, tenth)
        with bench.tdk("tenth") as tdk:
            shop = _subscribe(tdk, db)
            for _ in range(bench.runs):
                _timed_fill(db, timed_plan, shop, "send")
            small = tdk.server.peak_memory()
        add_orders(db, tenth + 1, rows)
        orders.timed_client(db, "psql", "-Xqc", "COPY orders TO STDOUT", "-o", file)
        copy = db, "psql", "-Xqc", rf"\copy sent FROM '{file}'"
        with bench.tdk() as tdk:
            shop = _subscribe(tdk, db)
            times = bench.alternate(
                lambda: _timed_fill(db, orders.timed_client, *copy),
                lambda: _timed_fill(db, timed_plan, shop, "send"),
            )
            large = tdk.server.peak_memory()
    return [times.figure(f"{rows:,} rows into Postgres", 1.3), growth_figure(small, large)]


def _subscribe(tdk, db):
    shop = tdk.collection("shop", db)
    shop.register(FUNCTIONS)
    timed_plan(shop, "load")
    tdk.server.restart()
    _timed_fill(db, timed_plan, shop, "send")
    return shop


def _timed_fill(db, fill, *arguments):
    db.execute("TRUNCATE sent", "CHECKPOINT")
    elapsed = fill(*arguments)
    summary = "SELECT count(*), sum(amount), max(created_at) FROM "
    assert db.rows(summary + "sent") == db.rows(summary + "orders"), "other rows arrived"
    return elapsed
