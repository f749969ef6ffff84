"""When a stream's batch closes, and what its function is given."""

import pytest

from e2e.common import batches, insert, numbers
from harness import until

# Due only when `stream wait` says so.
NEVER = {"batch_max_secs": 3600}


def rows_waiting(shop, count):
    shop.stream_when(lambda stream: stream["rows_waiting"] == count)


def versions_arrive(shop, table, count):
    until(lambda: len(shop.versions(table)) >= count, f"{count} versions of {table}")


def test_a_full_load_is_handed_over_whatever_the_batch_rules(shop, db):
    insert(db, 1, 2)

    shop.publish(["t"], rules=NEVER)

    versions_arrive(shop, "t", 1)
    assert batches(shop) == [[1, 2]]


def test_time_closes_a_batch(shop, db):
    shop.publish(["t"], start_from="tail", rules={"low_latency": True, "batch_max_secs": 0.5})
    shop.wait()

    insert(db, 1)

    versions_arrive(shop, "t", 1)
    assert batches(shop) == [[1]]


def test_rows_are_summed_over_slots_and_never_cut_a_transaction(shop, db):
    db.execute("CREATE TABLE u (id int PRIMARY KEY)")
    shop.publish(["t", "u"], start_from="tail", rules={"low_latency": True, "batch_max_rows": 5})
    shop.wait()
    insert(db, 1, 2)
    rows_waiting(shop, 2)
    assert shop.versions("t") == []

    db.execute("INSERT INTO u SELECT generate_series(1, 4)")

    versions_arrive(shop, "t", 1)
    assert (batches(shop), batches(shop, "u")) == ([[1, 2]], [[1, 2, 3, 4]])


def test_bytes_close_a_batch(shop, db):
    shop.publish(["t"], start_from="tail", rules={"low_latency": True, "batch_max_bytes": 200_000})
    shop.wait()
    insert(db, 0)
    rows_waiting(shop, 1)
    assert shop.versions("t") == []

    db.execute("INSERT INTO t SELECT g, md5(g::text) FROM generate_series(1, 20000) g")

    versions_arrive(shop, "t", 1)
    assert batches(shop) == [list(range(20_001))]


def test_no_threshold_closes_a_batch_before_the_minimum_but_wait_does(shop, db):
    shop.publish(["t"], start_from="tail", rules={"batch_min_secs": 3600, "batch_max_rows": 1})
    shop.wait()
    for row in (1, 2, 3):
        insert(db, row)
        rows_waiting(shop, row)
    assert shop.versions("t") == []

    shop.wait()

    assert batches(shop) == [[1, 2, 3]]


def test_waiting_on_a_quiet_source_adds_no_version(shop, db):
    shop.publish(["t"])
    shop.wait()
    db.execute("CREATE TABLE untracked AS SELECT 1")

    shop.wait()

    assert len(shop.versions("t")) == 1


def test_an_idle_stream_runs_empty_batches(shop):
    shop.register("""
        @stream_publisher(
            PostgresCdcStreamSrc(["t"], "feed", "tail"), ["beats"],
            low_latency=True, batch_max_secs=0.1, batch_idle_secs=0.3,
        )
        def feed(changes):
            assert changes == []
            return one(0)
    """)

    versions_arrive(shop, "beats", 3)

    assert set(numbers(shop, "beats")) == {0}


def test_with_low_latency_a_batch_grows_while_an_earlier_one_is_unfinished(shop, db, tdk):
    shop.publish(["t"], start_from="tail")
    shop.register("""
        @transformer(["t"], ["never"])
        def slow(changes):
            gate("slow")
    """)
    shop.wait()
    insert(db, 1)
    tdk.gate("slow").reached()
    for row in (2, 3, 4):
        insert(db, row)
        rows_waiting(shop, row)

    tdk.gate("slow").open()

    versions_arrive(shop, "t", 2)
    assert batches(shop) == [[1], [2, 3, 4]]


@pytest.mark.parametrize(
    "buffer", [{"max_rows": 10}, {"max_bytes": 1000}, {"max_secs": 1}], ids=str
)
def test_a_full_buffer_is_stored_and_closes_no_batch(shop, db, server, buffer):
    settings = {f"tabsdata.cdc.buffer.{name}": value for name, value in buffer.items()}
    shop.publish(["t"], start_from="tail", rules=NEVER, src_cfg=settings)
    shop.wait()

    for first in (0, 100):
        before = server.stored_files()
        insert(db, *range(first, first + 100))
        # Sooner than the minute after which an open batch is stored in any case.
        until(lambda before=before: server.stored_files() - before, "a part", timeout=45)
    assert shop.versions("t") == []

    shop.wait()
    assert batches(shop) == [list(range(200))]


def test_none_adds_a_version_without_data(shop, db):
    db.execute("CREATE TABLE u (id int PRIMARY KEY)")
    shop.publish(["t", "u"], start_from="tail")
    shop.register("""
        @transformer(["t", "t@HEAD^", "t@NEW"], ["seen"])
        def look(head, previous, new):
            ids = lambda frame: None if frame is None else frame.extract_one()["id"]
            return one(repr((ids(head), ids(previous), [ids(frame) for frame in new])))
    """)
    shop.wait()

    for table, row in [("t", 1), ("u", 2), ("t", 3), ("u", 4)]:
        db.execute(f"INSERT INTO {table} VALUES ({row})")
        shop.wait()

    assert [version["has_data"] for version in shop.versions("t")] == [True, False, True, False]
    assert shop.read("t")["id"].to_list() == [3]
    assert numbers(shop, "seen") == ["(1, None, [1])", "(1, None, [])", "(3, 1, [3])", "(3, 1, [])"]


def test_a_slot_annotated_as_one_frame_gets_one_frame(shop, db):
    insert(db, 1, 2, 3)
    shop.register("""
        @stream_publisher(PostgresCdcStreamSrc(["t"], "feed", "full"), ["odd", "size"],
                          batch_max_rows=1)
        def feed(changes: "TableFrameSpec"):
            return changes.filter(col("id") % 2 == 1), changes.select(n=pl.len())
    """)

    shop.wait()

    assert (batches(shop, "odd"), numbers(shop, "size")) == ([[1, 3]], [3])


def test_flush_interval_mins_is_warned_of_at_each_start(shop, db):
    def warnings():
        lines = shop.run("stream logs --name feed").stdout.splitlines()
        return sum("flush_interval_mins" in line for line in lines)

    insert(db, 1)
    shop.publish(["t"], rules={"flush_interval_mins": 5})
    shop.wait()
    assert (batches(shop), warnings()) == ([[1]], 1)

    shop.run("stream disable --name feed")
    shop.run("stream enable --name feed")
    shop.wait()

    assert warnings() == 2
