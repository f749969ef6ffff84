"""`query`: the 2 million rows of `w2`, through `PostgresSrc`.

The limit is `psql` sending a binary `COPY` of the table to /dev/null.

The publisher returns its frame untouched, and has run once before anything is timed. The time is
that of `tdk fn trigger`: connecting, the query, writing and syncing Parquet, the function's run and
the commit. The query has a bound parameter, as an incremental load's does.

Memory is the `VmHWM` of `tdkserver`, without its Python runners, after all the runs. It is compared
with that of a fresh server after as many runs over a tenth of the rows.
"""

from bench import orders
from bench.full_load import COPY
from bench.measure import Figure, mebibytes, timed_plan

GROWTH_TARGET = 1.25
PUBLISHER = """
    @publisher(
        PostgresSrc(["SELECT * FROM orders WHERE id > :after"], initial_values={"after": 0}),
        ["orders"],
    )
    def load(orders):
        return orders
"""


def measure(bench):
    rows = bench.scaled(2_000_000)
    tenth = rows // 10
    with orders.database() as db:
        add_orders(db, 1, tenth)
        with bench.tdk("tenth") as tdk:
            shop = _publish(tdk, db)
            for _ in range(bench.runs):
                _timed_load(shop, tenth)
            small = tdk.server.peak_memory()
        add_orders(db, tenth + 1, rows)
        with bench.tdk() as tdk:
            shop = _publish(tdk, db)
            times = bench.alternate(
                lambda: orders.timed_client(db, "psql", *COPY), lambda: _timed_load(shop, rows)
            )
            large = tdk.server.peak_memory()
    return [times.figure(f"a query of {rows:,} rows", 1.3), growth_figure(small, large)]


def growth_figure(small, large):
    return Figure(
        "tdkserver's peak memory, against a tenth of the rows",
        mebibytes(large),
        mebibytes(small),
        f"{large / small:.2f}x",
        f"at most {GROWTH_TARGET}x",
        met=large / small <= GROWTH_TARGET,
    )


def add_orders(db, first, last):
    db.execute(
        f"INSERT INTO orders SELECT * FROM gen({first}, {last})",
        "VACUUM (FREEZE, ANALYZE) orders",
        "CHECKPOINT",
    )


def _publish(tdk, db):
    shop = tdk.collection("shop", db)
    shop.register(PUBLISHER)
    timed_plan(shop, "load")
    return shop


def _timed_load(shop, rows):
    elapsed = timed_plan(shop, "load")
    published = shop.versions("orders")[-1]["rows"]
    assert published == rows, f"{published} rows were published, not {rows}"
    return elapsed
