"""`service-log`: finite passes over the 2 million rows of `w2` and a copy of them, and a paced one.

The limit of one table's pass is `psql` sending a binary `COPY` of it to /dev/null. The limit of the
joined pass is the two tables' own passes, one after the other. A pass is timed from the start of
`tdk stream enable`, on a scan that has finished once, to the end of `tdk stream wait`: the survey,
the pages, writing and syncing Parquet, the function's run and the commit.

Memory is the `VmHWM` of `tdkserver`, without its Python runners, after the passes over one table.
It is compared with that of a fresh server after as many passes over a tenth of the rows.

A paced pass is timed from when `tdk stream get` first shows pass 2 until it first shows pass 3.
"""

import time

from bench import orders
from bench.full_load import COPY
from bench.measure import PATIENCE_SECS, Figure, seconds, timed
from bench.query import add_orders, growth_figure

CYCLE_SECS = 30
POLL_SECS = 0.05


def measure(bench):
    rows = bench.scaled(2_000_000)
    tenth = rows // 10
    with orders.database() as db:
        add_orders(db, 1, tenth)
        with bench.tdk("tenth") as tdk:
            one = _finite(tdk.collection("shop", db), "one", ["orders"], tenth)
            for _ in range(bench.runs):
                one()
            small = tdk.server.peak_memory()
        add_orders(db, tenth + 1, rows)
        db.execute(
            "CREATE TABLE copies (LIKE orders INCLUDING ALL); INSERT INTO copies TABLE orders",
            "VACUUM (FREEZE, ANALYZE) copies",
            "CHECKPOINT",
        )
        with bench.tdk() as tdk:
            shop = tdk.collection("shop", db)
            one = _finite(shop, "one", ["orders"], rows)
            alone = bench.alternate(lambda: orders.timed_client(db, "psql", *COPY), one)
            large = tdk.server.peak_memory()
            other = _finite(shop, "other", ["copies"], rows)
            both = _finite(shop, "both", ["orders", "copies"], rows)
            joined = bench.alternate(lambda: one() + other(), both)
            paced = _paced(shop, max(1, CYCLE_SECS * bench.scale))
    return [
        alone.figure(f"a pass over {rows:,} rows", 2),
        joined.figure("a pass over two such tables, joined", 1.3),
        growth_figure(small, large),
        paced,
    ]


def _register(shop, name, tables, options):
    fetchers = ", ".join(f"SqlFetcher({t!r}, connections=['shop'], prefix='{t}_')" for t in tables)
    code = f"""
        from tabsdatak.conn.servicelog import *

        @stream_publisher(
            ServiceLogSrc([{fetchers}], ["id"], {options}), [{name!r}], **{orders.ONE_BATCH}
        )
        def {name}(rows):
            return concat(rows)
    """
    shop.register(code, bundle=name)


def _finite(shop, name, tables, rows):
    """Makes a first pass, and gives a function that times a further one."""
    _register(shop, name, tables, "finite=True")
    shop.wait(name, PATIENCE_SECS)

    def scan():
        shop.run("stream enable --name", name)
        shop.wait(name, PATIENCE_SECS)

    def timed_pass():
        before = len(shop.versions(name))
        elapsed = timed(scan)
        published = sum(version["rows"] for version in shop.versions(name)[before:])
        assert published == rows, f"{published} rows were published, not {rows}"
        return elapsed

    return timed_pass


def _paced(shop, cycle):
    def wait_for_pass(number):
        while ((stream := shop.stream("paced"))["pass"] or 0) < number:
            assert not stream["error"], stream["error"]
            time.sleep(POLL_SECS)

    _register(shop, "paced", ["orders"], f"desired_cycle_secs={cycle}")
    wait_for_pass(2)
    elapsed = timed(wait_for_pass, 3)
    ratio = elapsed / cycle
    against = seconds(cycle), f"{ratio:.2f}x", "0.9x to 1.1x"
    return Figure("a paced pass", seconds(elapsed), *against, met=abs(ratio - 1) <= 0.1)
