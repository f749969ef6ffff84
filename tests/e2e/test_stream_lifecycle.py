"""Stopping, updating, resetting and deleting a stream, and what follows when its reader fails."""

from datetime import UTC, datetime, timedelta

import pytest

from e2e.common import NO_RETRIES, batches, insert, operations
from harness import until

READERS = "SELECT active_pid FROM pg_replication_slots WHERE active AND database = %s"


@pytest.fixture
def feed(shop, db):
    """`shop`, once its stream `feed` has published a full load of the row 1."""
    insert(db, 1)
    shop.publish(["t"])
    shop.wait()
    return shop


def reader_leaves(db):
    until(lambda: not db.rows(READERS, db.name), "the reader to disconnect")


def disconnect_reader(db):
    admin = db.cluster.admin
    admin.execute(f"SELECT pg_terminate_backend({admin.value(READERS, db.name)})")


def test_a_running_stream_is_listed_with_its_worker_and_position(feed, tdk):
    [stream] = tdk.json("stream list")
    [worker] = tdk.json("worker list")

    assert (stream["collection"], stream["name"], stream["state"]) == ("shop", "feed", "running")
    assert stream["worker"] == worker["name"]
    assert "/" in stream["position"]
    assert (stream["rows_waiting"], stream["batches_waiting"], stream["failures"]) == (0, 0, 0)
    assert (stream["retry_at"], stream["error"], stream["warnings"]) == (None, None, [])
    assert tdk.plan(feed.versions("t")[0]["plan"])["trigger"] == "stream"


def test_a_disabled_stream_stays_so_and_resumes_where_it_stopped(feed, db, server):
    feed.run("stream disable --name feed")
    reader_leaves(db)
    insert(db, 2)
    server.restart()
    assert feed.stream()["state"] == "disabled"
    assert batches(feed) == [[1]]

    feed.run("stream enable --name feed")
    feed.wait()

    assert batches(feed) == [[1], [2]]


def test_an_update_takes_effect_and_loses_no_row_of_the_open_batch(shop, db):
    shop.publish(["t"], start_from="tail", rules={"batch_max_secs": 3600})
    shop.wait()
    insert(db, 1)
    shop.stream_when(lambda stream: stream["rows_waiting"] == 1)

    updated = shop.write("""
        @stream_publisher(PostgresCdcStreamSrc(["t"], "feed", "tail"), ["t"], batch_max_secs=3600)
        def feed(changes):
            return concat(changes).with_columns(col("v").str.to_uppercase())
    """)
    shop.run("fn update --name feed --path", f"{updated}::feed")
    insert(db, 2)
    shop.wait()

    assert shop.changes("t").select("id", "v").rows() == [(1, "V1"), (2, "V2")]


def test_reset_stage_loads_again_after_a_truncate_marker(feed, db):
    insert(db, 2)
    feed.wait()

    feed.run("fn update --name feed --reset-stage")
    feed.wait()
    insert(db, 3)
    feed.wait()

    assert operations(feed) == [("i", 1), ("i", 2), ("t", None), ("i", 1), ("i", 2), ("i", 3)]
    assert db.slots() == ["feed"]


@pytest.mark.server(TDK_FAILPOINTS="before-batch-ready=pause")
def test_a_batch_in_flight_does_not_outlive_a_reset(feed, db, server):
    with server.paused("before-batch-ready"):
        before = server.stored_files()
        insert(db, 2)
        until(lambda: server.stored_files() - before, "the batch to be stored")
        feed.run("fn update --name feed --reset-stage")
    feed.wait()

    assert operations(feed) == [("i", 1), ("t", None), ("i", 1), ("i", 2)]


def test_a_running_plan_does_not_outlive_a_reset(feed, db, tdk):
    feed.register("""
        @transformer(["t"], ["copies"])
        def copy(changes):
            gate("copy")
            return changes
    """)
    insert(db, 2)
    tdk.gate("copy").reached()
    [plan] = tdk.plans("--status", "running")

    feed.run("fn update --name feed --reset-stage")
    tdk.gate("copy").open()
    feed.wait()

    assert tdk.ended(plan["id"])["status"] == "cancelled"
    assert operations(feed) == [("i", 1), ("t", None), ("i", 1), ("i", 2)]
    assert batches(feed, "copies") == [[None, 1, 2]]


def test_delete_stops_the_reader_keeps_the_tables_and_says_what_remains(feed, db):
    deleted = feed.run("fn delete --name feed")
    reader_leaves(db)

    assert "pg_drop_replication_slot('feed')" in deleted.stdout + deleted.stderr
    assert "DROP PUBLICATION" in deleted.stdout + deleted.stderr
    assert feed.json("stream list") == []
    assert batches(feed) == [[1]]
    assert db.slots() == ["feed"]


def test_a_stream_publisher_cannot_be_triggered_by_hand(feed):
    assert "stream" in feed.error("fn trigger --name feed")


@pytest.mark.server(**NO_RETRIES)
def test_a_failed_reader_backs_off_across_restarts_until_enabled(feed, db, server):
    disconnect_reader(db)

    stream = feed.stream_when("backoff")
    insert(db, 2)
    assert stream["failures"] == 1
    assert stream["error"].startswith("SOURCE_UNAVAILABLE")
    assert datetime.fromisoformat(stream["retry_at"]) > datetime.now(UTC) + timedelta(minutes=30)
    assert "SOURCE_UNAVAILABLE" in feed.run("stream logs --name feed").stdout
    server.restart()
    assert (feed.stream()["state"], feed.stream()["failures"]) == ("backoff", 1)

    feed.run("stream enable --name feed")
    feed.wait()
    assert batches(feed) == [[1], [2]]


def test_a_reader_keeps_trying_and_its_count_clears_with_progress(feed, db):
    db.cluster.admin.execute(f"ALTER DATABASE {db.name} ALLOW_CONNECTIONS false")
    disconnect_reader(db)
    feed.stream_when(lambda stream: stream["failures"] >= 3)

    db.cluster.admin.execute(f"ALTER DATABASE {db.name} ALLOW_CONNECTIONS true")
    insert(db, 2)
    feed.wait()

    assert batches(feed) == [[1], [2]]
    stream = feed.stream()
    assert (stream["state"], stream["failures"], stream["error"]) == ("running", 0, None)


@pytest.mark.server(**NO_RETRIES, TDK_FAILPOINTS="stream-event=panic")
def test_a_panic_is_a_failure_like_any_other(shop, db, server):
    insert(db, 1)
    shop.publish(["t"])

    assert "panic" in shop.stream_when("backoff")["error"]
    shop.run("stream enable --name feed")
    shop.wait()

    assert batches(shop) == [[1]]
    assert server.running


@pytest.mark.server(**NO_RETRIES)
def test_updating_the_connection_restarts_the_stream(tdk, db):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, v text)")
    insert(db, 1)
    shop = tdk.collection("shop", db, password="mistaken")
    shop.publish(["t"])
    shop.stream_when("backoff")

    tdk.run("collection update --name shop --conn-file", shop.connection_file(db))
    shop.wait()

    assert batches(shop) == [[1]]


def test_a_blocked_stream_holds_up_no_other(feed, db, tdk):
    other = tdk.collection("other", db)
    other.register("""
        @stream_publisher(PostgresCdcStreamSrc(["t"], "other", "full"), ["t"], batch_max_rows=1)
        def feed(changes):
            raise ValueError
    """)
    other.stream_when("blocked")

    insert(db, 2)
    feed.wait()

    assert batches(feed) == [[1], [2]]


def test_two_streams_cannot_share_a_slot_under_other_logins(shop, tdk, db):
    shop.publish(["t"])
    other = tdk.collection("other", db, user="someone")

    error = other.refusal("""
        @stream_publisher(PostgresCdcStreamSrc(["t"], "feed", "full"), ["t"], batch_max_secs=60)
        def twin(changes):
            return concat(changes)
    """)

    assert "CONFLICT" in error
    assert "shop/feed" in error
