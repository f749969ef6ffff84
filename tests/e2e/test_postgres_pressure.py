"""Large transactions, a stalled store, and a full load on a database that does not hold still."""

import os
import signal

import pytest

from e2e.common import NO_RETRIES, batches, insert, logged, operations
from e2e.postgres_helpers import (
    META,
    SLOT,
    failure,
    follow,
    proxy_that_stalls,
    role,
    writing,
)
from harness import until

UPLOAD = "before-part-upload"
SMALL_BUFFER = {"tabsdata.cdc.buffer.max_bytes": 1 << 20}
FILL = "INSERT INTO t SELECT g, repeat('x', 500) FROM generate_series(1, {}) g"
READER = (
    "FROM pg_stat_activity WHERE datname = current_database() AND application_name ~ 'tabletide$'"
)
SENDER = "FROM pg_stat_activity WHERE datname = current_database() AND backend_type = 'walsender'"


@pytest.fixture
def half_a_minute(sized):
    if not sized(False, True):
        pytest.skip("waits half a minute, so it runs under --full")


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
    assert server.worker.peak_memory() < 300 << 20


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
    rows = sized(70_000, 500_000)
    login = role(db, "loader", "SUPERUSER")
    db.execute(
        "CREATE TABLE t (id int PRIMARY KEY, v text)",
        FILL.format(rows),
        f"ALTER ROLE {login['user']} SET statement_timeout = '1s'",
        f"ALTER ROLE {login['user']} SET idle_in_transaction_session_timeout = '1s'",
    )
    shop = tdk.collection("shop", db, **login)

    with writing(db, "INSERT INTO t VALUES ({0})", rows + 1):
        with server.paused(UPLOAD):
            shop.publish(["t"], src_cfg=SMALL_BUFFER)
            slow = f"SELECT {READER} AND query ~ 'ctid >= [$]1' AND now() - state_change > '2 s'"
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


@pytest.mark.parametrize(
    ("statement", "ids"),
    [
        ("ALTER TABLE e ALTER n TYPE bigint", [1]),
        (
            """CREATE TABLE e2 (LIKE e); INSERT INTO e2 VALUES (2);
               ALTER TABLE e ATTACH PARTITION e2 FOR VALUES IN (2)""",
            [1, 2],
        ),
    ],
    ids=["rewritten", "attached"],
)
def test_a_load_starts_again_if_rows_escape_its_snapshot(shop, db, statement, ids):
    db.execute("""
        CREATE TABLE e (id int PRIMARY KEY, n int) PARTITION BY LIST (id);
        CREATE TABLE e1 PARTITION OF e FOR VALUES IN (1); INSERT INTO e VALUES (1)
    """)

    def begin():
        connection = db.connect(autocommit=False)
        connection.execute("SELECT txid_current()")
        return connection

    def reader_waits_for(connection):
        blocked = f"SELECT {SENDER} AND {connection.info.backend_pid} = ANY(pg_blocking_pids(pid))"
        until(lambda: db.rows(blocked), "the reader to wait for a transaction")

    # A new slot waits for two generations of transactions, and its snapshot misses the third.
    with begin() as first:
        shop.publish(["t", "e"])
        reader_waits_for(first)
        second = begin()
    with second:
        reader_waits_for(second)
        third = begin()
        third.execute(f"LOCK TABLE t; {statement}")
    with third:
        reader_waits_for(third)
    shop.wait()

    assert batches(shop, "e") == [ids]
    logged(shop, "altered after the snapshot")


@pytest.mark.server(**NO_RETRIES)
@pytest.mark.usefixtures("half_a_minute")
def test_a_sender_that_has_gone_silent_is_noticed(shop, db):
    db.execute(f"ALTER DATABASE {db.name} SET wal_sender_timeout = '2s'")
    follow(shop)
    sender = db.value(SLOT.format("active_pid"))
    os.kill(sender, signal.SIGSTOP)
    try:
        assert "has sent nothing" in failure(shop, "SOURCE_UNAVAILABLE")
    finally:
        os.kill(sender, signal.SIGCONT)


def test_a_stream_shows_its_lag_and_the_log_that_its_slot_keeps(shop, db):
    follow(shop, start_from="tail")
    shop.stream_when(lambda stream: stream["lag"] == 0 and stream["retained_bytes"] is not None)

    with db.connect(autocommit=False) as unfinished:
        unfinished.execute(FILL.format(100_000))
        shop.wait()
        shop.stream_when(lambda stream: stream["retained_bytes"] > 50e6 and stream["lag"] == 0)
        assert "RETAINED" in shop.run("stream list").stdout

        # A transaction that stops half way leaves the reader as far behind as its commit is old.
        unfinished.execute("CREATE DOMAIN late AS int; ALTER TABLE t ADD w late")
        unfinished.execute("INSERT INTO t VALUES (0, '', 1)")
        [[catalog]] = db.rows(f"SELECT pid {READER} AND backend_type = 'client backend'")
        os.kill(catalog, signal.SIGSTOP)
    try:
        shop.stream_when(lambda stream: stream["lag"] > 0.5)
    finally:
        os.kill(catalog, signal.SIGCONT)
    shop.wait()
    shop.stream_when(lambda stream: stream["lag"] == 0)


@pytest.mark.server(**NO_RETRIES)
@pytest.mark.usefixtures("half_a_minute")
def test_a_load_whose_connection_has_gone_dead_is_given_up(tdk, db):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, v text)", FILL.format(10_000))

    with proxy_that_stalls(db.cluster.port, after_bytes=1 << 20) as port:
        shop = tdk.collection("shop", db, uri=f"postgres://127.0.0.1:{port}/{db.name}")
        shop.publish(["t"])
        assert "has sent nothing for 30 s" in failure(shop, "SOURCE_UNAVAILABLE")

    assert shop.versions("t") == []


@pytest.mark.parametrize(
    ("temp_file_limit", "how"), [(-1, "in bulk"), (0, "Streaming the backlog")]
)
def test_a_large_backlog_arrives_once_however_it_is_read(shop, db, server, temp_file_limit, how):
    db.execute(f"ALTER DATABASE {db.name} SET temp_file_limit = {temp_file_limit}")
    follow(shop)
    insert(db, 0)
    shop.wait()
    server.kill()
    for start in range(1, 4000, 1000):
        insert(db, *range(start, start + 1000))
        db.execute("SELECT pg_logical_emit_message(false, 'padding', repeat('x', 10000000))")
    # More than work_mem, so that the answer needs a temporary file.
    db.execute("UPDATE t SET v = repeat('x', 8000000) WHERE id = 1", "DELETE FROM t WHERE id = 2")

    server.start()
    logged(shop, how)
    insert(db, 4001)
    shop.wait()

    inserts = [("i", id_) for id_ in range(4001)]
    assert operations(shop) == [*inserts, ("u", 1), ("d", 2), ("i", 4001)]
