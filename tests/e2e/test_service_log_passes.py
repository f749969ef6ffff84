"""How the service log moves on: pass after pass, at a pace, across restarts and replicas."""

import re
import time

import pytest

from e2e.common import NO_RETRIES, logged
from e2e.service_log_helpers import catalog, committed, failure, finished, register, scan, sql
from harness import until
from harness.proxy import Proxy

pytestmark = pytest.mark.server(**NO_RETRIES)

IDS = list(range(1, 2001))
# A pass this slow reads a page of each range, and then waits.
SLOWLY = {"desired_cycle_secs": 1000, "batch_secs": 0.1}
QUICKLY = {"desired_cycle_secs": 1, "batch_secs": 0.1}


@pytest.fixture
def shop(shop, db):
    db.execute(f"INSERT INTO t SELECT generate_series(1, {len(IDS)})")
    return shop


def begun(collection, name="seen", number=1):
    """Wait until a slow pass has committed something, and return the ids."""
    return until(lambda: committed(collection, name, number), f"rows of pass {number}")


def test_each_key_comes_once_a_pass_across_a_crash_and_new_settings(server, shop):
    fetchers = [sql("t", "shop")]
    register(shop, scan("seen", fetchers, desired_partition_count=4, **SLOWLY))

    def quarters():
        return {id_ * 4 // (len(IDS) + 1) for id_ in committed(shop, "seen")}

    until(lambda: len(quarters()) >= 3, "the ranges to begin side by side")
    [stream] = shop.json("stream list")
    assert stream["pass"] == 1
    assert stream["pass_progress"] < 0.5
    assert re.search(r"pass 1, \d+%", shop.run("stream list").stdout)

    before = len(committed(shop, "seen"))
    server.restart()
    until(lambda: len(committed(shop, "seen")) > before, "the scan to go on")
    assert len(committed(shop, "seen")) < len(IDS) / 2
    register(shop, scan("seen", fetchers, desired_partition_count=2, **QUICKLY))
    shop.wait("seen")

    assert committed(shop, "seen", 1) == committed(shop, "seen", 2) == IDS


def test_other_fetchers_start_a_new_pass_and_so_does_enabling_a_finished_scan(shop):
    register(shop, scan("seen", [sql("t", "shop")], **SLOWLY))
    begun(shop)
    register(shop, scan("seen", [sql("t", "shop", value_columns=[])]))
    finished(shop, "seen")
    assert len(committed(shop, "seen", 1)) < len(IDS)
    assert committed(shop, "seen", 2) == IDS

    # Neither a dynamic setting nor a restart makes another pass.
    register(shop, scan("seen", [sql("t", "shop", value_columns=[])], desired_partition_count=1))
    shop.tdk.server.restart()
    assert shop.stream("seen")["state"] == "finished"
    shop.run("stream enable --name seen")
    shop.wait("seen")
    assert committed(shop, "seen", 3) == IDS
    assert shop.stream("seen")["position"] == "pass 3, 100%"


def test_a_scan_goes_on_from_the_next_replica_whatever_its_collation(tdk, db, mydb):
    ids = sorted(f"{letter}{number}" for letter in "aBcD" for number in range(250))
    for database, name in [(db, "first"), (mydb, "second")]:
        values = ", ".join(f"('{id_}', '{name}')" for id_ in ids)
        database.execute(
            "CREATE TABLE r (id varchar(9) PRIMARY KEY, replica text)",
            f"INSERT INTO r VALUES {values}",
        )
    tdk.connected("second", "mysql:MySQLSrcConn", mydb.spec)
    lab = tdk.collection("lab")
    replicas = sql("r", "first", "second", attempts=2, retry_secs=0)

    with Proxy(db.cluster.port) as proxy:
        uri = f"postgres://127.0.0.1:{proxy.port}/{db.name}"
        tdk.collection("first", db, uri=uri)
        register(lab, scan("seen", [replicas], desired_cycle_secs=150, batch_secs=0.1))
        begun(lab)
        proxy.refusing = True
        proxy.cut()
        until(lambda: "second" in lab.read("seen")["replica"], "rows of the second replica")
        assert lab.stream("seen")["failures"] == 0
        logged(lab, "scanning r through first", "seen")
        register(lab, scan("seen", [replicas], **QUICKLY))
        until(lambda: committed(lab, "seen", 2), "the next pass")
        assert committed(lab, "seen") == ids

        # A lender's new connection reaches the scan, which now has no replica left.
        tdk.connected("second", "postgres:PostgresSrcConn", mydb.spec | {"uri": uri})
        assert failure(lab, "seen").startswith("SOURCE_UNAVAILABLE: scanning r: through second")


def test_a_pass_that_cannot_keep_up_says_so(shop, db):
    db.execute("CREATE VIEW slow AS SELECT id, pg_sleep(0.3)::text FROM t WHERE id <= 4")
    register(shop, scan("seen", [sql("slow", "shop")], desired_cycle_secs=0.1))

    shop.stream_when(lambda stream: "cannot keep up" in " ".join(stream["warnings"]), "seen")


def test_empty_tables_neither_spin_nor_stall(shop, db):
    db.execute("TRUNCATE t")
    shop.register("""
        @transformer([], ["later"])
        def write():
            return pl.DataFrame({"id": [1], "w": ["x"]})
    """)
    fetchers = [sql("t", "shop"), catalog("later", prefix="later_")]
    started = time.monotonic()
    register(
        shop,
        scan("once", fetchers),
        scan("alone", [catalog("later")], **QUICKLY),
        scan("seen", fetchers, **QUICKLY),
    )

    shop.stream_when("finished", "once")
    for name in ["alone", "seen"]:
        stream = shop.stream_when(lambda stream: (stream["pass"] or 0) >= 2, name)
        assert stream["pass"] <= 1 + time.monotonic() - started
    assert shop.versions("once") == shop.versions("seen") == []

    shop.trigger("write")
    db.execute("INSERT INTO t VALUES (2, 'y')")
    shop.wait("seen")
    rows = shop.read("seen").select("id", "v", "later_ispresent", "later_w").rows()
    assert set(rows) == {(1, None, True, "x"), (2, "y", False, None)}
    shop.wait("alone")
    assert set(shop.read("alone")["id"]) == {1}
