"""Db2 forgets only what is stored, and a stream notices when it has forgotten more."""

import pytest

from e2e.postgres_helpers import failure
from harness import OP, until

PRUNE_SET = '"ASN".IBMSNAP_PRUNE_SET'
REGISTER = '"ASN".IBMSNAP_REGISTER'


@pytest.fixture
def db2(db2_stand_in):
    db2_stand_in.create()
    return db2_stand_in


@pytest.fixture
def shop(tdk, db2):
    """Has the stream `feed`, which has published row 1."""
    shop = db2.collection(tdk)
    db2.insert(1)
    db2.publish(shop)
    shop.wait()
    return shop


def ids(shop):
    return shop.changes("t")["ID"].to_list()


def rows_after_pruning(db2):
    db2.capture.prune()
    return db2.value('SELECT count(*) FROM "CDT"')


@pytest.mark.server(TDK_FAILPOINTS="before-batch-ready=pause")
def test_capture_may_prune_a_change_only_once_it_is_logged(shop, db2, server):
    with server.paused("before-batch-ready"):
        db2.insert(2)
        until(lambda: "paused at failpoint" in server.log, "the batch to be read")
        assert rows_after_pruning(db2) == 1
        server.kill()
    server.start()
    shop.wait()
    until(lambda: rows_after_pruning(db2) == 0, "the prune point to pass the change")

    db2.capture.prune_at_retention_limit()
    server.restart()
    db2.insert(3)
    shop.wait()
    assert ids(shop) == [1, 2, 3]
    assert shop.stream()["error"] is None

    notes = shop.run("fn delete --name feed")
    find, *removals = (
        line for line in (notes.stdout + notes.stderr).splitlines() if "ASN." in line
    )
    [(set_name, *stream)] = db2.execute(find.replace("ASN.", '"ASN".'))
    assert stream == ["shop", "feed"]
    db2.execute(*(each.replace("ASN.", '"ASN".').replace("...", set_name) for each in removals))
    assert (
        db2.execute(f'SELECT 1 FROM {PRUNE_SET} UNION SELECT 1 FROM "ASN".IBMSNAP_PRUNCNTL') == []
    )


def test_every_way_to_lose_changes_stops_the_stream_until_it_is_reset(shop, db2):
    def replace_cd_table():
        db2.execute('DROP TABLE "CDT"', f"DELETE FROM {REGISTER} WHERE CD_TABLE = 'CDT'")
        db2.register("T")

    def move_prune_point(byte):
        db2.execute(f"UPDATE {PRUNE_SET} SET SYNCHPOINT = X'{byte * 16}'")

    def rewind_log():
        db2.execute("SELECT setval('capture.lsn', 1)")
        db2.capture.cold_start()

    losses = {
        "cold started": db2.capture.cold_start,
        "dropped or replaced": replace_cd_table,
        "moved past": lambda: move_prune_point("FF"),
        "has gone back": lambda: move_prune_point("00"),
        "does not follow": rewind_log,
    }
    readers = "SELECT pid FROM pg_stat_activity WHERE datname = %s AND client_addr IS NOT NULL"
    for n, (cause, lose) in enumerate(losses.items(), 2):
        published = len(shop.versions("t"))
        shop.run("stream disable --name feed")
        until(lambda: not db2.db.rows(readers, db2.db.name), "the reader to disconnect")
        db2.insert(n)
        with db2.capture.stopped():
            db2.capture.step()
            lose()
            db2.capture.step()
        shop.run("stream enable --name feed")

        assert cause in failure(shop, "LOST_POSITION")
        assert len(shop.versions("t")) == published
        shop.run("fn update --reset-stage --name feed")
        shop.wait()
        # The second wait logs that the first was acknowledged.
        shop.wait()
        assert shop.read("t").select(OP, "ID").rows() == [
            ("t", None),
            *(("i", id_) for id_ in range(1, n + 1)),
        ]
    assert shop.changes("t")["@td.cdc.meta.seg"].is_sorted()

    # Under a running reader, which other subscribers' pruning could then overtake.
    db2.execute(f"DELETE FROM {PRUNE_SET}")
    assert "IBMSNAP_PRUNE_SET is gone" in failure(shop, "LOST_POSITION")


def test_a_silent_capture_is_never_taken_for_caught_up(tdk, db2):
    db2.execute('UPDATE "ASN".IBMSNAP_CAPPARMS SET COMMIT_INTERVAL = 1, SLEEP_INTERVAL = 0')
    shop = db2.collection(tdk)
    db2.publish(shop, start_from="tail")
    shop.wait()

    with db2.capture.stopped():
        db2.insert(1)
        shop.run("stream wait --name feed --timeout 1", status=7)
        shop.stream_when(lambda stream: stream["lag"])
        assert "asncap" in failure(shop, "SOURCE_UNAVAILABLE")
        assert "may have stopped" in shop.run("connection check", status=1).stdout
    shop.wait()
    assert ids(shop) == [1]
    shop.stream_when(lambda stream: not stream["lag"] and not stream["error"])

    db2.deactivate()
    db2.insert(2)
    assert "has been deactivated" in failure(shop, "LOST_POSITION")
    assert ids(shop) == [1]
