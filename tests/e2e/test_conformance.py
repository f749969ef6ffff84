"""What every stream source promises: each change or message once and in order, or a stop."""

import random

import polars as pl
import pytest

from e2e.common import OFTEN_CHECKPOINTED
from e2e.conformance import Database, Db2Source, KafkaSource, MySqlSource, PostgresSource, Writer
from e2e.postgres_helpers import META, failure
from harness import OP, Postgres, until
from harness.kafka import Kafka
from harness.mysql import MySql

SYSTEMS = {
    "postgres": (PostgresSource, Postgres),
    "mysql": (MySqlSource, MySql),
    "db2": (Db2Source, Postgres),
    "kafka": (KafkaSource, Kafka),
}
HOLD_BATCHES = {"TDK_FAILPOINTS": "before-batch-ready=pause"}


@pytest.fixture(scope="module", params=SYSTEMS)
def system(request):
    """An adapter, and a server that these tests may disturb."""
    adapter, server = SYSTEMS[request.param]
    with server() as running:
        yield adapter, running


@pytest.fixture
def source(system):
    adapter, server = system
    with adapter(server) as source:
        yield source


@pytest.fixture
def writer(source):
    return Writer(source)


@pytest.fixture
def shop(tdk, source):
    return tdk.connected("shop", *source.connection())


def register(shop, source):
    """The stream, and behind it a function that keeps all that it has published."""
    module = source.connection()[0].partition(":")[0]
    shop.register(f"""
        from tabsdatak.conn.{module} import *

        @stream_publisher({source.code}, {[*source.tables]}, low_latency=True, batch_max_secs=0.3)
        def feed({", ".join(source.tables)}):
            return {", ".join(f"concat({table})" for table in source.tables)}

        @transformer(["numbers@NEW"], [Append("kept")])
        def keep(numbers):
            return concat(numbers)
    """)


def await_version(shop):
    seen = len(shop.versions("numbers"))
    until(lambda: shop.versions("numbers")[seen:], lambda: f"a version from {shop.stream()}")


def assert_once_and_in_order(shop, source, sent):
    history = shop.history("numbers")
    if isinstance(source, Database):
        # A load's rows have no order.
        history[0] = history[0].sort(source.column)
        assert_whole_transactions(shop, source, history)
    everything = list(range(1, sent + 1))
    assert pl.concat(history)[source.column].to_list() == everything
    assert shop.read("kept")[source.column].sort().to_list() == everything


def assert_whole_transactions(shop, source, numbers):
    """Each version of either table has the very transactions of that version of the other."""
    plans = [[version["plan"] for version in shop.versions(table)] for table in source.tables]
    assert plans[0] == plans[1]
    latest = shop.history("latest")
    transaction = [f"{META}tx", f"{META}seg"]
    for inserts, updates in zip(numbers, latest, strict=True):
        ends = inserts.group_by(transaction, maintain_order=True).agg(pl.max(source.column))
        assert ends.rows() == updates.select(*transaction, source.column).rows()
    changes = pl.concat(latest)
    assert changes[OP].to_list() == ["i"] + ["u"] * (len(changes) - 1)
    assert changes[f"{META}tx"][0] == "initial-load"
    assert changes[f"{META}seg"].is_sorted()
    assert changes[f"{META}seg"].is_unique().all()


@pytest.mark.server(**OFTEN_CHECKPOINTED)
def test_everything_is_published_once_whichever_side_dies(shop, source, writer, server, sized):
    for _ in range(sized(1, 20)):
        writer.send(sized(100, 2000))
    with writer.running(largest=sized(5, 50)):
        kill_before_the_first_batch_is_logged(server, shop, source)
        for failpoint in ("before-batch-ready", "after-batch-logged"):
            await_version(shop)
            server.restart(TDK_FAILPOINTS=f"{failpoint}=abort")
            assert server.wait_for_exit() != 0
            server.start()
        kill_at_random(server, shop, writer, times=sized(3, 12))

        for _ in range(sized(1, 3)):
            for disturb in (source.cut, source.restart):
                await_version(shop)
                with writer.turn:
                    disturb()
        await_version(shop)
    shop.wait()

    assert_once_and_in_order(shop, source, writer.sent)


def kill_before_the_first_batch_is_logged(server, shop, source):
    """For a database that is its full load, which has then been read and stored."""
    with server.paused("before-batch-ready"):
        server.restart(**HOLD_BATCHES)
        register(shop, source)
        until(lambda: "paused at failpoint" in server.log, lambda: f"a batch of {shop.stream()}")
        assert server.stored_files()
        assert shop.versions("numbers") == []
        server.kill()
    server.start()


def kill_at_random(server, shop, writer, times):
    """Kill after a seeded count of numbers, and every other time after a commit too."""
    counts = random.Random(7)
    for round_ in range(times):
        if round_ % 2 == 0:
            await_version(shop)
        goal = writer.sent + counts.randrange(40)
        until(lambda goal=goal: writer.sent >= goal, "more numbers")
        server.restart()


def test_a_lost_position_stops_the_stream_until_it_is_reset(shop, source, writer, server):
    writer.send(2)
    register(shop, source)
    shop.wait()
    writer.send(1)
    shop.wait()

    server.kill()
    writer.send(2)
    source.lose_position(writer.sent)
    writer.send(1)
    server.start()

    assert "tdk fn update --reset-stage" in failure(shop, "LOST_POSITION")
    failures = shop.stream()["failures"]
    shop.stream_when(lambda stream: stream["failures"] > failures)
    assert_once_and_in_order(shop, source, sent=3)

    published = len(shop.history("numbers"))
    shop.run("fn update --reset-stage --name feed")
    shop.wait()
    writer.send(1)
    shop.wait()

    anew = pl.concat(shop.history("numbers")[published:])
    if isinstance(source, Database):
        assert anew[OP].to_list() == ["t"] + ["i"] * 7
        assert anew[source.column][1:].sort().to_list() == [1, 2, 3, 4, 5, 6, 7]
        assert shop.changes("numbers")[f"{META}seg"].is_sorted()
    else:
        assert anew[source.column].to_list() == [6, 7]
