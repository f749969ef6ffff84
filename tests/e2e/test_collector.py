"""The collector removes every file that nothing needs, and no other."""

import pytest
from pyarrow import ArrowException

from e2e.common import NO_RETRIES, batches, insert
from e2e.table_helpers import (
    EAGER,
    MERGE,
    Collector,
    Writer,
    changes,
    files_with,
    mirror,
    rows,
    wait_until_kept,
    wait_until_removed,
)
from harness import until
from harness.tables import do_get

pytestmark = pytest.mark.server(**EAGER)
holding_batches = pytest.mark.server(TDK_FAILPOINTS="before-batch-ready=pause")
SMALL_PARTS = {"tabsdata.cdc.buffer.max_rows": 1}


def stored_rows(server, count):
    """Wait until the store holds so many rows of the source's `t`, and return their files."""
    return until(
        lambda: sum((files := files_with(server, "v")).values()) == count and files,
        f"{count} rows in the store",
    )


@holding_batches
def test_a_load_keeps_its_files_however_long_it_takes(shop, tdk, server, db):
    collector = Collector(tdk)
    insert(db, 1, 2)

    with server.paused("before-batch-ready"):
        shop.publish(["t"], src_cfg=SMALL_PARTS)
        parts = stored_rows(server, 2)
        collector.wait()
        assert files_with(server, "v") == parts
    shop.wait()

    assert batches(shop) == [[1, 2]]
    assert shop.stream()["failures"] == 0


@holding_batches
@pytest.mark.both_modes
def test_the_files_of_an_interrupted_load_go(shop, server, db):
    insert(db, 1, 2)
    with server.paused("before-batch-ready"):
        shop.publish(["t"], src_cfg=SMALL_PARTS)
        parts = stored_rows(server, 2)
        server.kill()

    server.start()
    shop.wait()

    wait_until_removed(parts)
    assert batches(shop) == [[1, 2]]


def test_an_open_batch_keeps_its_files(shop, tdk, server, db):
    collector = Collector(tdk)
    shop.publish(["t"], start_from="tail", rules={"batch_max_secs": 3600}, src_cfg=SMALL_PARTS)
    shop.wait()
    insert(db, 1, 2)

    parts = stored_rows(server, 2)
    collector.wait()

    assert files_with(server, "v") == parts
    shop.wait()
    assert batches(shop) == [[1, 2]]


@pytest.mark.server(**NO_RETRIES)
def test_a_blocked_batch_keeps_its_files_across_a_restart(shop, tdk, server, db):
    collector = Collector(tdk)
    mirror(shop)
    shop.register("""
        @transformer(["t"], ["checked"])
        def check(t):
            assert is_open("mended")
    """)
    insert(db, 1, 2)
    shop.stream_when("blocked")

    server.restart()
    collector.wait()
    tdk.gate("mended").open()
    shop.run("stream enable --name feed")
    shop.wait()

    assert rows(shop.read("t")) == [(1, "v1"), (2, "v2")]


def test_a_running_plan_keeps_what_it_wrote_and_what_it_reads(lab, tdk):
    tick = Writer(lab, '"clock"', name="tick")
    lab.run("table retain --name clock --keep-days", 3 * EAGER["TDK_GRACE_SECS"] / 86_400)
    put = Writer(lab, '"t"')
    lab.run("table retain --name t --keep-versions 1")
    lab.register("""
        @transformer(["numbers"], ["doubled"])
        def double(number):
            gate("double")
            return one(2 * n_of(number))

        @transformer(["doubled", "t"], ["sums"], trigger_by=TablesTrigger(tables=["doubled"]))
        def add(doubled, t):
            return one(n_of(doubled) + n_of(t))
    """)
    put({"n": [100]})
    plan = lab.launch("count")
    tdk.gate("double").reached()

    put({"n": [200]})
    # A running plan holds back even litter, so it is an expiry that shows the grace period is over.
    tick({"n": [1]})
    tick({"n": [2]})
    wait_until_kept(lab, [2], "clock")
    tdk.gate("double").open()

    assert tdk.ended(plan)["status"] == "committed"
    assert lab.rows("numbers") == [{"n": 1}]
    assert lab.rows("sums") == [{"n": 102}]


def test_the_files_of_a_failed_run_go(lab, server):
    lab.register("""
        @transformer([], ["stored", Merge("refused", keys=["id"])])
        def fail():
            frame = pl.DataFrame({"id": [1, None], "doomed": [1, 2]})
            return frame, frame
    """)

    lab.trigger("fail", status=8)

    Collector(lab.tdk).wait()
    until(lambda: not files_with(server, "doomed"), "the failed run's files to go")


def test_a_failed_plan_keeps_its_finished_steps_for_as_long_as_it_can_be_recovered(lab, tdk):
    collector = Collector(tdk)
    put = Writer(lab, '"t"')
    lab.register("""
        @transformer(["t"], ["checked"])
        def check(t):
            assert is_open("mended")
            return t
    """)
    put({"superseded": [1]}, status=8)
    plan = put({"recovered": [2]}, status=8)

    collector.wait()
    until(lambda: not files_with(tdk.server, "superseded"), "the earlier plan's file to go")
    tdk.gate("mended").open()
    tdk.run("plan recover --plan", plan["id"])

    assert lab.rows("checked") == [{"recovered": 2}]


@pytest.mark.both_modes
def test_deleting_a_table_frees_its_files_but_not_those_that_another_has_adopted(lab, tdk, server):
    collector = Collector(tdk)
    put = Writer(lab, MERGE)
    put(changes(("i", 1, "a"), ("i", 2, "b")))
    put(changes(("d", 1, None), ("i", 3, "c")))
    lab.register("""
        @transformer(["t"], ["copy"])
        def copy(t):
            return t
    """)
    lab.trigger("copy")
    for function in ("copy", "put"):
        lab.run("fn delete --name", function)

    lab.run("table delete --name t")
    collector.wait()
    assert rows(lab.read("copy")) == [(2, "b"), (3, "c")]

    lab.run("table delete --name copy")
    until(lambda: not files_with(server, "v"), "the tables' files to go")


def test_a_read_that_outlasts_the_grace_period_fails_by_name(shop, server, db):
    # Far more than the connection can buffer, in many files.
    db.execute("INSERT INTO t SELECT g, repeat('x', 4000) || g FROM generate_series(1, 30000) g")
    shop.publish(["t"], src_cfg={"tabsdata.cdc.buffer.max_bytes": 2 << 20})
    shop.wait()
    parts = files_with(server, "v")
    assert len(parts) > 10
    reader = do_get(server, "shop/t@1")
    reader.read_chunk()

    shop.run("table retain --name t --keep-versions 1")
    insert(db, 0)
    wait_until_removed(parts)

    with pytest.raises(ArrowException, match=r"VERSION_EXPIRED.*shop/t"):
        reader.read_all()
