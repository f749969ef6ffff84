"""Large transactions, a stalled store, and a full load on a database that does not hold still."""

import itertools
import os
import signal
import threading
from contextlib import contextmanager

import pytest

from e2e.common import NO_RETRIES, batches, insert
from e2e.postgres_helpers import META, SLOT, failure, follow, logged, role
from harness import until

UPLOAD = "before-part-upload"
SMALL_BUFFER = {"tabsdata.cdc.buffer.max_bytes": 1 << 20}
FILL = "INSERT INTO t SELECT g, repeat('x', 500) FROM generate_series(1, {}) g"
SENDER = "FROM pg_stat_activity WHERE datname = current_database() AND backend_type = 'walsender'"


@contextmanager
def inserting(db, first_id):
    """Add rows to `t` without a pause, one a transaction."""
    done = threading.Event()

    def write():
        with db.connect() as connection:
            for id_ in itertools.takewhile(lambda _: not done.is_set(), itertools.count(first_id)):
                connection.execute("INSERT INTO t VALUES (%s)", [id_])

    writer = threading.Thread(target=write)
    writer.start()
    try:
        yield
    finally:
        done.set()
        writer.join()


@pytest.mark.server(**NO_RETRIES, TDK_FAILPOINTS=f"{UPLOAD}=pause")
@pytest.mark.timeout(900)
def test_a_huge_transaction_survives_a_stalled_store_in_bounded_memory(shop, db, server, sized):
    rows, timeout, stall = sized((150_000, 3, 5), (3_000_000, 5, 30))
    db.execute(f"ALTER DATABASE {db.name} SET wal_sender_timeout = '{timeout}s'")
    follow(shop, start_from="tail", src_cfg=SMALL_BUFFER)
    sender = db.value(SLOT.format("active_pid"))

    with server.paused(UPLOAD):
        db.execute(FILL.format(rows))
        stalled = (
            f"SELECT FROM pg_stat_activity WHERE pid = {sender} AND wait_event ILIKE '%WriteData'"
        )
        until(lambda: db.rows(stalled), "the stall to reach Postgres")
        end = db.value(f"SELECT now() + interval '{stall} s'")
        replied = "SELECT reply_time > %s FROM pg_stat_replication WHERE pid = %s"
        until(lambda: db.value(replied, end, sender), "status messages all through the stall")
    shop.wait(timeout=600)

    assert [version["rows"] for version in shop.versions("t")] == [rows]
    assert db.value(SLOT.format("active_pid")) == sender
    assert server.peak_memory() < 300 << 20


@pytest.mark.server(**NO_RETRIES)
def test_a_slot_that_its_old_reader_still_holds_is_waited_for(shop, db, server):
    follow(shop)
    sender = db.value(SLOT.format("active_pid"))
    os.kill(sender, signal.SIGSTOP)
    try:
        server.restart()
        logged(shop, f"is active for PID {sender}")
    finally:
        os.kill(sender, signal.SIGCONT)
    insert(db, 1)
    shop.wait()

    assert batches(shop) == [[], [1]]


@pytest.mark.server(**NO_RETRIES, TDK_FAILPOINTS=f"{UPLOAD}=pause")
def test_a_load_under_writes_timeouts_and_a_crash_gives_each_row_once(tdk, db, server, sized):
    rows = sized(100_000, 500_000)
    login = role(db, "loader", "SUPERUSER")
    db.execute(
        "CREATE TABLE t (id int PRIMARY KEY, v text)",
        FILL.format(rows),
        f"ALTER ROLE {login['user']} SET statement_timeout = '1s'",
        f"ALTER ROLE {login['user']} SET idle_in_transaction_session_timeout = '1s'",
    )
    shop = tdk.collection("shop", db, **login)

    with inserting(db, rows + 1):
        with server.paused(UPLOAD):
            shop.publish(["t"], src_cfg=SMALL_BUFFER)
            slow = f"SELECT {SENDER} AND query LIKE 'COPY%' AND now() - query_start > '2 s'"
            until(lambda: db.rows(slow), "the load to outlast the timeouts")
            assert (shop.stream()["state"], shop.versions("t")) == ("loading", [])
            server.kill()
        server.start()
        shop.wait()
    shop.wait()

    changes = shop.changes("t")
    assert changes["id"].sort().to_list() == list(range(1, db.value("SELECT max(id) FROM t") + 1))
    assert changes[f"{META}tx"].n_unique() > 1
    assert db.slots() == ["feed"]


def test_a_table_rewritten_after_the_snapshot_is_not_loaded_as_empty(shop, db):
    insert(db, 1)

    def begin():
        connection = db.connect(autocommit=False)
        connection.execute("SELECT txid_current()")
        return connection

    def reader_waits_for(connection):
        blocked = f"SELECT {SENDER} AND {connection.info.backend_pid} = ANY(pg_blocking_pids(pid))"
        until(lambda: db.rows(blocked), "the reader to wait for a transaction")

    # A new slot waits for two generations of transactions, and its snapshot misses the third.
    with begin() as first:
        shop.publish(["t"])
        reader_waits_for(first)
        second = begin()
    with second:
        reader_waits_for(second)
        third = begin()
        third.execute("ALTER TABLE t ALTER id TYPE bigint")
    with third:
        reader_waits_for(third)
    shop.wait()

    assert batches(shop) == [[1]]
    logged(shop, "rewritten after the snapshot")


@pytest.mark.server(**NO_RETRIES)
def test_a_sender_that_has_gone_silent_is_noticed(shop, db):
    db.execute(f"ALTER DATABASE {db.name} SET wal_sender_timeout = '2s'")
    follow(shop)
    sender = db.value(SLOT.format("active_pid"))
    os.kill(sender, signal.SIGSTOP)
    try:
        assert "has sent nothing" in failure(shop, "SOURCE_UNAVAILABLE")
    finally:
        os.kill(sender, signal.SIGCONT)
