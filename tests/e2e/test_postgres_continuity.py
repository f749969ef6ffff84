"""Ways to lose changes of which Postgres says nothing: a swapped table, and a forked log."""

import pytest

from e2e.common import NO_RETRIES, batches, insert
from e2e.postgres_helpers import SLOT, assert_lost, disable, failure, follow, follow_each, warnings

pytestmark = pytest.mark.server(**NO_RETRIES)

LIKE = "CREATE TABLE {0}2 (LIKE {0} INCLUDING ALL); INSERT INTO {0}2 VALUES (9)"
# What is done to the table and publication `{0}`, and what the error says.
SWAPS = {
    "dropped": ([LIKE, "DROP TABLE {0}; ALTER TABLE {0}2 RENAME TO {0}"], "has been replaced"),
    "renamed": (
        [LIKE, "ALTER TABLE {0} RENAME TO {0}3; ALTER TABLE {0}2 RENAME TO {0}"],
        "has been replaced",
    ),
    "left_out": (
        [
            "ALTER PUBLICATION {0} DROP TABLE {0}",
            "INSERT INTO {0} VALUES (9)",
            "ALTER PUBLICATION {0} ADD TABLE {0}",
        ],
        "the table public.left_out",
    ),
}


def test_no_batch_closes_after_a_table_is_swapped_under_a_running_stream(shop, db):
    for name in SWAPS:
        db.execute(f"CREATE TABLE {name} (id int PRIMARY KEY)")
    follow_each(shop, {name: {"tables": ["t", name]} for name in SWAPS})

    for name, (statements, _) in SWAPS.items():
        db.execute(*(statement.format(name) for statement in statements))
    insert(db, 1)

    for name, (_, cause) in SWAPS.items():
        assert_lost(shop, cause, name)
        assert shop.stream(name)["rows_waiting"] == 0
        assert batches(shop, name) == [[]]


@pytest.mark.parametrize("noticed", ["while reading", "at the start"])
def test_the_rows_before_a_lost_position_are_published(shop, db, noticed):
    db.execute("CREATE TABLE u (id int PRIMARY KEY)")
    follow(shop, ["t", "u"], start_from="tail", rules={"batch_max_secs": 3600})
    insert(db, 1)
    shop.stream_when(lambda stream: stream["rows_waiting"] == 1)
    if noticed == "at the start":
        db.execute(SLOT.format("pg_terminate_backend(active_pid)"))
        assert shop.stream_when("backoff")["rows_waiting"] == 1

    db.execute("DROP TABLE u; CREATE TABLE u (id int PRIMARY KEY)")
    insert(db, 2)
    shop.run("stream enable --name feed")

    assert_lost(shop, "public.u has been replaced")
    shop.stream_when(lambda stream: stream["rows_waiting"] == stream["batches_waiting"] == 0)
    assert batches(shop) == [[1]]


def test_a_dropped_table_can_be_given_up_although_its_rows_were_waiting(shop, db):
    db.execute("CREATE TABLE u (id int PRIMARY KEY)")
    hourly = {"start_from": "tail", "rules": {"batch_max_secs": 3600}}
    follow(shop, ["t", "u"], **hourly)
    db.execute("INSERT INTO u VALUES (1)")
    shop.stream_when(lambda stream: stream["rows_waiting"] == 1)

    db.execute("DROP TABLE u")
    insert(db, 2)

    assert "public.u" in failure(shop, "SOURCE_SETUP")
    shop.stream_when(lambda stream: stream["rows_waiting"] == stream["batches_waiting"] == 0)
    follow(shop, ["t"], "--update", **hourly)
    assert (batches(shop, "u"), batches(shop)) == ([[1]], [[2]])


def test_the_catalog_is_watched_although_nobody_waits_and_no_row_changes(shop, db):
    db.execute("CREATE PUBLICATION unlogged FOR ALL TABLES")
    names = ["swapped", "unlogged", "altered"]
    db.execute(*(f"CREATE TABLE {name} (id int PRIMARY KEY)" for name in names))
    follow_each(shop, {name: {"tables": [name]} for name in names})

    db.execute(
        "DROP TABLE swapped; CREATE TABLE swapped (id int PRIMARY KEY)",
        "ALTER TABLE unlogged SET UNLOGGED",
        "ALTER TABLE altered ADD w int DEFAULT 5",
    )

    assert_lost(shop, "public.swapped has been replaced", "swapped")
    assert_lost(shop, "no longer has the table public.unlogged", "unlogged")
    [warning] = shop.stream_when(lambda stream: stream["warnings"], "altered")["warnings"]
    assert "column w of public.altered" in warning


def test_a_publication_that_is_altered_stops_the_stream_or_draws_a_warning(shop, db):
    follow(shop)
    db.execute("CREATE TABLE u (id int PRIMARY KEY); ALTER PUBLICATION feed ADD TABLE u")
    assert warnings(shop) == []

    db.execute("ALTER PUBLICATION feed SET (publish = 'insert')")
    insert(db, 1)
    assert "does not publish all of" in failure(shop, "SOURCE_SETUP")
    db.execute("ALTER PUBLICATION feed SET (publish = 'insert, update, delete, truncate')")
    shop.run("stream enable --name feed")

    [warning] = warnings(shop)
    assert "The publication feed was altered" in warning
    assert batches(shop) == [[], [1]]


def test_changes_from_before_the_publication_are_never_passed_over(shop, db):
    db.execute("SELECT pg_create_logical_replication_slot('feed', 'pgoutput')")
    insert(db, 1)
    db.execute("CREATE PUBLICATION feed FOR TABLE t")
    insert(db, 2)

    shop.publish(["t"], start_from="head")

    assert_lost(shop, "publication")
    assert shop.versions("t") == []


def test_a_promoted_standby_serves_only_a_position_before_its_fork(tdk, new_postgres):
    primary = new_postgres()
    db = primary.create_database()
    db.execute("CREATE TABLE t (id int PRIMARY KEY, v text)")
    shop = tdk.collection("shop", db)
    follow_each(shop, {"feed": {}, "ahead": {}})
    standby = new_postgres(standby_of=primary)
    for name in ("feed", "ahead"):
        shop.run("stream enable --name", name)
    insert(db, 1)
    shop.wait()
    disable(shop, db)
    insert(db, 2)
    standby.promote()
    insert(db, 3)
    shop.wait("ahead")
    shop.run("stream disable --name ahead")

    # The standby takes the primary's place, and its log grows past both positions.
    primary.crash()
    standby.stop()
    standby.port, db.cluster = primary.port, standby
    standby.start()
    db.execute("SELECT pg_switch_wal()")
    insert(db, 4)
    for name in ("feed", "ahead"):
        shop.run("stream enable --name", name)

    assert_lost(shop, "has forked, as after a failover: it left timeline 1", "ahead")
    assert shop.changes("ahead")["id"].to_list() == [1, 2, 3]
    shop.wait()
    tdk.server.restart()
    insert(db, 5)
    shop.wait()
    assert shop.changes("feed")["id"].to_list() == [1, 2, 4, 5]
