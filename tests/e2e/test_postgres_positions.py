"""Where a stream starts, how its position moves, and how it notices that it has lost it."""

import pytest

from e2e.common import NO_RETRIES, batches, insert, operations
from e2e.postgres_helpers import (
    SLOT,
    assert_lost,
    disable,
    failure,
    follow,
    follow_each,
    publish_each,
    role,
)
from harness import until
from tabsdatak.conn.postgres import LsnPosition

CREATE_SLOT = "SELECT pg_create_logical_replication_slot('{0}', 'pgoutput')"
DROP_SLOT = "SELECT pg_drop_replication_slot('{0}')"
END = "SELECT pg_current_wal_lsn()::text"
TABLE = "CREATE TABLE t (id int PRIMARY KEY, v text)"
# What is done to the slot, publication and table `{0}`, and what the error says.
LOSSES = {
    "dropped": ([DROP_SLOT], "no longer exists"),
    "recreated": ([DROP_SLOT, CREATE_SLOT], "past the stream's position"),
    "advanced": (
        ["SELECT pg_replication_slot_advance('{0}', pg_current_wal_lsn())"],
        "past the stream's position",
    ),
    "unpublished": (["DROP PUBLICATION {0}"], "no longer has the table public.unpublished"),
    "replaced": (
        ["DROP TABLE {0}; CREATE TABLE {0} (id int PRIMARY KEY); INSERT INTO {0} VALUES (1)"],
        "has been replaced",
    ),
    "left_out": (
        ["ALTER PUBLICATION {0} DROP TABLE {0}", "ALTER PUBLICATION {0} ADD TABLE {0}"],
        "been without",
    ),
}


def ids(collection, table="t"):
    return collection.changes(table)["id"].to_list()


def test_each_start_on_an_existing_slot(shop, db):
    expected = {"full": [1, 2, 3, 4], "head": [2, 3, 4], "lsn": [3, 4], "tail": [4]}
    slots = [*expected, "too_early"]
    before_1 = db.value(END)
    insert(db, 1)
    db.execute("CREATE PUBLICATION shared FOR TABLE t", *map(CREATE_SLOT.format, slots))
    insert(db, 2)
    before_3 = db.value(END)
    insert(db, 3)

    starts = ["full", "head", LsnPosition(before_3), "tail", LsnPosition(before_1)]
    reuse = {"replication_slot_behavior": "reuse", "publication_name": "shared"}
    publish_each(
        shop, {slot: reuse | {"start_from": at} for slot, at in zip(slots, starts, strict=True)}
    )
    shop.wait("tail")
    shop.wait("full")
    insert(db, 4)

    for name, rows in expected.items():
        shop.wait(name)
        assert ids(shop, name) == rows, name
    assert f"start_from is {before_1}" in failure(shop, "LOST_POSITION", "too_early")
    assert db.slots() == slots


def test_a_tail_starts_from_now_also_after_a_reset(shop, db):
    insert(db, 1)
    follow(shop, start_from="tail")
    insert(db, 2)
    shop.wait()
    disable(shop, db)
    insert(db, 3)

    shop.run("fn update --name feed --reset-stage")
    shop.run("stream enable --name feed")
    shop.wait()
    insert(db, 4)
    shop.wait()

    assert ids(shop) == [2, 4]


def test_transactions_arrive_in_commit_order_across_a_crash(shop, db, server):
    follow(shop)
    with db.connect(autocommit=False) as slow:
        slow.execute("INSERT INTO t VALUES (1, 'a')")
        insert(db, 2)
        shop.wait()
        server.kill()
    server.start()
    shop.wait()

    assert ids(shop) == [2, 1]


def test_nothing_repeats_when_the_slot_is_behind_the_position(tdk, new_postgres, server):
    cluster = new_postgres()
    db = cluster.create_database()
    db.execute(TABLE)
    shop = tdk.collection("shop", db)
    follow(shop)
    server.kill()
    with db.connect() as connection:
        with connection.cursor().copy("COPY t (id) FROM STDIN") as copy:
            copy.write("".join(f"{id_}\n" for id_ in range(1, 1001)))
        for id_ in range(1001, 1201):
            connection.execute("INSERT INTO t VALUES (%s)", [id_])

    server.start(TDK_FAILPOINTS="after-batch-logged=abort")
    assert server.wait_for_exit() != 0
    server.start()
    shop.wait()
    cluster.crash()
    cluster.start()
    insert(db, 1201)
    shop.wait()

    assert operations(shop) == [("i", id_) for id_ in range(1, 1202)]


def test_the_slot_follows_a_busy_server_while_the_tables_are_quiet(shop, db, server, sized):
    follow(shop)
    rows = sized(2000, 100_000)
    noise = f"CREATE TABLE noise AS SELECT repeat('x', 1000) FROM generate_series(1, {rows})"
    other = db.cluster.create_database()
    other.execute(noise)
    other.drop()
    db.execute(noise)

    end = db.value(END)
    until(lambda: db.value(SLOT.format("confirmed_flush_lsn >= %s"), end), "the slot to follow")
    assert len(shop.versions("t")) == 1

    server.restart()
    insert(db, 1)
    shop.wait()
    assert batches(shop) == [[], [1]]


def test_an_open_batch_does_not_hold_up_a_fast_shutdown(tdk, new_postgres):
    cluster = new_postgres()
    db = cluster.create_database()
    db.execute(TABLE)
    shop = tdk.collection("shop", db)
    follow(shop, start_from="tail", rules={"batch_max_secs": 3600})
    insert(db, 1)
    shop.stream_when(lambda stream: stream["rows_waiting"] == 1)

    cluster.restart()
    insert(db, 2)
    shop.wait()

    assert "replication timeout" not in cluster.log
    assert batches(shop) == [[1, 2]]


@pytest.mark.parametrize("may_emit", [True, False])
def test_wait_sees_asynchronous_commits_beside_an_open_transaction(tdk, db, may_emit):
    login = role(db, "reader")
    db.execute(TABLE, "CREATE PUBLICATION feed FOR TABLE t")
    if not may_emit:
        named = "SELECT oid::regprocedure::text FROM pg_proc WHERE proname = %s"
        for [function] in db.rows(named, "pg_logical_emit_message"):
            db.execute(f"REVOKE EXECUTE ON FUNCTION {function} FROM PUBLIC")
    shop = tdk.collection("shop", db, **login)
    follow(shop, start_from="tail")

    with db.connect(autocommit=False) as unfinished:
        for id_ in range(1, 4):
            db.execute(f"SET synchronous_commit = off; INSERT INTO t VALUES ({id_})")
            unfinished.execute("INSERT INTO t VALUES (%s)", [-id_])
            shop.wait()
            assert shop.read("t")["id"].to_list() == [id_]
        unfinished.rollback()
    db.execute("SELECT pg_switch_wal()")
    shop.wait()


@pytest.mark.server(**NO_RETRIES)
def test_a_position_that_no_longer_holds_stops_the_stream(shop, db):
    db.execute(*(f"CREATE TABLE {name} (id int PRIMARY KEY)" for name in LOSSES))
    follow_each(shop, {name: {"tables": [name]} for name in LOSSES})

    for name, (statements, cause) in LOSSES.items():
        disable(shop, db, name)
        db.execute(f"INSERT INTO {name} VALUES (1)", *(each.format(name) for each in statements))

        shop.run("stream enable --name", name)
        assert_lost(shop, cause, name)
        assert batches(shop, name) == [[]]

        shop.run("fn update --reset-stage --name", name)
        shop.wait(name)
        assert operations(shop, name) == [("t", None), ("i", 1)]


@pytest.mark.server(**NO_RETRIES)
def test_a_removed_log_and_another_cluster_are_lost_positions(tdk, new_postgres):
    cluster = new_postgres({"max_slot_wal_keep_size": "1MB"})
    db = cluster.create_database()
    db.execute(TABLE)
    shop = tdk.collection("shop", db)
    follow(shop)
    disable(shop, db)
    for id_ in range(3):
        insert(db, id_)
        db.execute("SELECT pg_switch_wal()", "CHECKPOINT")

    shop.run("stream enable --name feed")
    assert_lost(shop, "has lost its log")
    shop.run("fn update --name feed --reset-stage")
    shop.wait()
    assert shop.read("t")["id"].to_list() == [None, 0, 1, 2]

    disable(shop, db)
    cluster.stop()
    twin = new_postgres(port=cluster.port, hba="host all all 127.0.0.1/32 trust").create_database()
    twin.execute(TABLE, "CREATE PUBLICATION feed FOR TABLE t", CREATE_SLOT.format("feed"))
    shop.run("stream enable --name feed")
    assert_lost(shop, "another Postgres cluster")
