"""A batch whose plan fails holds back those after it, and none of them is lost."""

import pytest

from e2e.common import NO_RETRIES, OFTEN_CHECKPOINTED, batches, insert
from harness import until

pytestmark = pytest.mark.server(**NO_RETRIES)

FRAGILE = """
    @transformer(["t"], ["checked"])
    def check(changes):
        if not changes.filter(id=13).is_empty() and not is_open("mended"):
            {mishap}
        return changes
"""
RAISE = "raise ValueError('unlucky')"
MENDED = FRAGILE.format(mishap="pass")


def block(shop, db, mishap=RAISE):
    """Commit the batch [1], block on [13], and leave [14] and [15] waiting behind it."""
    shop.publish(["t"], start_from="tail")
    shop.register(FRAGILE.format(mishap=mishap))
    shop.wait()
    insert(db, 1)
    shop.wait()
    insert(db, 13)
    shop.stream_when("blocked")
    for waiting, row in [(2, 14), (3, 15)]:
        insert(db, row)
        # Waiting is what closes a batch at once.
        with shop.tdk.spawn("stream wait --coll shop --name feed"):
            shop.stream_when(lambda stream, count=waiting: stream["batches_waiting"] == count)
    return shop.stream()


@pytest.mark.parametrize(
    "mishap", [RAISE, "os._exit(1)", "os.kill(os.getpid(), signal.SIGKILL)"], ids=str
)
def test_waiting_batches_commit_in_order_after_an_update(shop, db, mishap):
    stream = block(shop, db, mishap)
    assert (stream["state"], stream["rows_waiting"], stream["failures"]) == ("blocked", 3, 1)
    assert batches(shop) == batches(shop, "checked") == [[1]]

    shop.run("fn update --name check --path", f"{shop.write(MENDED)}::check")
    shop.wait()

    assert batches(shop) == batches(shop, "checked") == [[1], [13], [14], [15]]
    stream = shop.stream()
    assert (stream["state"], stream["failures"], stream["error"]) == ("running", 0, None)
    assert (stream["rows_waiting"], stream["batches_waiting"]) == (0, 0)


def test_a_blocked_stream_names_the_function_and_does_not_pin_the_source(shop, db):
    stream = block(shop, db)

    assert stream["blocked_by"] == "shop/check"
    assert "unlucky" in stream["error"]
    assert stream["retry_at"] is not None
    assert "shop/check" in shop.run("stream get --name feed").stdout
    assert "TIMEOUT" in shop.error("stream wait --name feed --timeout 0.5", status=7)
    acknowledged = "SELECT confirmed_flush_lsn >= %s::pg_lsn FROM pg_replication_slots"
    until(lambda: db.value(acknowledged, stream["position"]), "the acknowledgement")


@pytest.mark.server(**OFTEN_CHECKPOINTED)
def test_waiting_batches_survive_a_crash(shop, db, server, tdk):
    block(shop, db)

    server.restart()
    assert shop.stream_when("blocked")["batches_waiting"] == 3
    tdk.gate("mended").open()
    shop.run("stream enable --name feed")
    shop.wait()

    assert batches(shop, "checked") == [[1], [13], [14], [15]]


def test_recover_retries_the_batch_at_once(shop, db, tdk):
    plan = block(shop, db)["blocked_plan"]
    tdk.gate("mended").open()

    assert tdk.json("plan recover --plan", plan)["status"] == "committed"
    shop.wait()

    assert batches(shop, "checked") == [[1], [13], [14], [15]]


def test_disabling_the_failing_function_lets_the_batches_pass(shop, db):
    block(shop, db)

    shop.run("fn disable --name check")
    shop.wait()

    assert batches(shop) == [[1], [13], [14], [15]]
    assert batches(shop, "checked") == [[1]]


@pytest.mark.server(TDK_BACKOFF_MIN_SECS=0.2, TDK_BACKOFF_MAX_SECS=0.5)
def test_the_batch_is_retried_on_schedule_as_the_same_plan(shop, db, tdk):
    shop.publish(["t"])
    shop.register(FRAGILE.format(mishap=RAISE))
    shop.wait()
    insert(db, 13)
    stream = shop.stream_when(lambda stream: stream["failures"] >= 3 and stream["blocked_plan"])

    tdk.gate("mended").open()
    shop.wait()

    assert shop.versions("checked")[-1]["plan"] == stream["blocked_plan"]
    assert batches(shop) == [[], [13]]


def test_skip_drops_one_batch_for_good_and_leaves_a_warning(shop, db, tdk):
    plan = block(shop, db)["blocked_plan"]
    assert "--yes" in shop.run("stream skip --name feed", status=None).stderr
    assert shop.stream()["batches_waiting"] == 3

    shop.run("stream skip --name feed --yes")
    shop.wait()

    [warning] = shop.stream()["warnings"]
    assert "skip" in warning
    tdk.gate("mended").open()
    assert "CONFLICT" in tdk.error("plan recover --plan", plan)
    assert "CONFLICT" in shop.error("stream skip --name feed --yes")
    assert batches(shop) == [[1], [14], [15]]


def test_a_full_load_cannot_be_skipped(shop, db):
    insert(db, 13)
    shop.register("""
        @stream_publisher(PostgresCdcStreamSrc(["t"], "feed", "full"), ["t"], batch_max_rows=1)
        def feed(changes):
            raise ValueError("not yet")
    """)
    assert shop.stream_when("blocked")["blocked_by"] == "shop/feed"

    assert "full load" in shop.error("stream skip --name feed --yes")
    assert shop.stream()["batches_waiting"] == 1


def test_cancelling_its_plan_keeps_the_batch(shop, db, tdk):
    shop.publish(["t"], start_from="tail")
    shop.register("""
        @transformer(["t"], ["checked"])
        def check(changes):
            gate("check")
            return changes
    """)
    shop.wait()
    insert(db, 1)
    tdk.gate("check").reached()
    [plan] = tdk.plans("--status", "running")

    tdk.run("plan cancel --plan", plan["id"])
    assert shop.stream_when("blocked")["batches_waiting"] == 1
    tdk.gate("check").open()
    tdk.run("plan recover --plan", plan["id"])

    assert batches(shop, "checked") == [[1]]


def test_reset_stage_forgets_the_waiting_batches(shop, db):
    block(shop, db)

    shop.run("fn update --name feed --reset-stage")
    shop.wait()
    insert(db, 16)
    shop.wait()

    assert batches(shop) == [[1], [16]]


def test_a_table_with_waiting_rows_cannot_leave_the_source(shop, db):
    block(shop, db)
    db.execute("CREATE TABLE other (id int PRIMARY KEY)")

    error = shop.refusal(
        """
        @stream_publisher(PostgresCdcStreamSrc(["other"], "feed", "tail"), ["t"], batch_max_rows=1)
        def feed(changes):
            return concat(changes)
        """,
        "--update",
    )

    assert "CONFLICT" in error
    assert "waiting" in error
