"""Lost answers, kills, locks and restores: each row arrives once, or the plan says why not."""

from contextlib import ExitStack

import pytest

from e2e.sql_destination_helpers import SYSTEMS, Sink, Target
from harness import until
from harness.proxy import Proxy


@pytest.fixture(params=SYSTEMS)
def target(request):
    return Target.of(request)


def proxy_to(target):
    return Proxy((target.db.cluster if target.system == "postgres" else target.db.server).port)


def uri_at(port, target):
    """Without TLS, so that a proxy can read it."""
    plain = target.pick("sslmode=disable", "ssl-mode=DISABLED")
    return f"{target.system}://127.0.0.1:{port}/{target.db.name}?{plain}"


def commit_of(target):
    return target.pick(b"COMMIT\0", b"\x03COMMIT")


def subscribe(tdk, target, name, **spec):
    target.connect(tdk, name, **spec).register(f"""
        from tabsdatak.conn.mysql import MySQLDest

        @subscriber({target.prefix}Dest([{name!r}]), ["lab/numbers@NEW"])
        def send(new):
            return concat(new)
    """)


def test_a_commit_whose_outcome_is_unknown_is_not_made_twice(tdk, target):
    with proxy_to(target) as proxy:
        sink = Sink(tdk, target, uri=uri_at(proxy.port, target))
        unanswered = proxy.drop_reply_to(commit_of(target))
        sink.send({"n": [1]})
        assert unanswered.sprung.is_set()
        assert target.held() == [(1,)]

        # The first attempt's transaction is still open when the second starts.
        delayed = proxy.hold(commit_of(target))
        plan = sink.launch({"n": [2]})
        if target.system == "postgres":
            assert tdk.ended(plan)["status"] == "committed"
        else:
            waits = "SELECT 1 FROM information_schema.processlist WHERE db = %s AND info LIKE %s"
            claim = "INSERT INTO %tabletide_deliveries%"
            until(delayed.sprung.is_set, "the first attempt's commit")
            until(lambda: target.db.rows(waits, target.db.name, claim), "the second attempt")
        delayed.release()
        assert tdk.ended(plan)["status"] == "committed"
        assert delayed.sprung.is_set()
        sink.send({"n": [3]})
    assert target.held() == [(1,), (2,), (3,)]


def test_a_failure_in_either_system_leaves_no_trace_in_the_other(tdk, lab, db, mydb, dead_port):
    postgres, mysql = Target("postgres", db), Target("mysql", mydb)
    db.execute("CREATE TABLE a (n bigint CHECK (n > 1))")
    subscribe(tdk, postgres, "a")
    subscribe(tdk, mysql, "b")

    def assert_fails(beginning):
        assert lab.trigger("count", status=8)["error"].startswith(beginning)
        assert (lab.versions("numbers"), postgres.held("a")) == ([], [])

    assert_fails("DESTINATION_REFUSED: a/send")
    db.execute("ALTER TABLE a DROP CONSTRAINT a_n_check")
    # A table that the failed delivery created may stay, but empty.
    assert "b" not in mysql.tables() or mysql.held("b") == []

    mysql.connect(tdk, "b", uri=uri_at(dead_port, mysql))
    assert_fails("DESTINATION_UNAVAILABLE: b/send")

    mysql.connect(tdk, "b")
    mydb.execute("DROP TABLE IF EXISTS b", "CREATE TABLE b (n bigint CHECK (n > 1))")
    assert_fails("DESTINATION_REFUSED: b/send")
    assert mysql.held("b") == []

    mydb.execute("ALTER TABLE b DROP CHECK b_chk_1")
    lab.trigger("count")
    assert postgres.held("a") == mysql.held("b") == [(1,)]


def test_a_kill_at_any_point_delivers_each_row_to_mysql_once(server, tdk, lab, mydb):
    mysql = Target("mysql", mydb)
    subscribe(tdk, mysql, "t")
    for n, point in enumerate(["after-prepare", "before-confirm", "after-confirm"], 1):
        server.restart(TDK_FAILPOINTS=f"{point}=abort")
        with tdk.spawn("fn trigger --detach --coll lab --name count"):
            server.wait_for_exit()
        assert len(mysql.held()) == n - (point != "after-confirm")
        server.start()
        assert tdk.ended(tdk.plans()[-1]["id"])["status"] == "committed"
    assert mysql.held() == [(1,), (2,), (3,)]


def test_a_restored_destination_stops_deliveries_and_a_new_subscriber_starts_anew(tdk, target):
    sink = Sink(tdk, target)
    sink.send({"n": [1]})
    sink.send({"n": [2]})
    target.db.execute("DELETE FROM t WHERE n = 2", "UPDATE tabletide_deliveries SET delivery = 1")

    error = sink.refusal({"n": [3]})
    assert error.startswith("DELIVERY_MISMATCH")
    assert "--reset-state" in error
    sink.collection.run("fn update --name send --reset-state")
    sink.send({"n": [3]})

    sink.collection.run("fn delete --name send")
    sink.aim()
    sink.send({"n": [4]})
    assert target.held() == [(1,), (3,), (4,)]


def test_subscribers_of_one_collection_share_a_transaction(tdk, lab, target):
    target.connect(tdk, "both").register(f"""
        from tabsdatak.conn.common.types import MergeCfg
        from tabsdatak.conn.mysql import MySQLDest

        SAME_ROWS = {target.prefix}Dest(["t"], "merge", merge_cfg=[MergeCfg(["n"])])

        @subscriber(SAME_ROWS, ["lab/numbers"])
        def first(numbers):
            return numbers

        @subscriber(SAME_ROWS, ["lab/numbers"])
        def second(numbers):
            return numbers
    """)
    lab.trigger("count")
    assert target.held() == [(1,)]
    assert target.held("tabletide_deliveries", "delivery") == [(1,), (1,)]


@pytest.mark.full
@pytest.mark.server(TDK_FAILPOINTS="after-prepare=pause", TDK_SLOTS=8)
def test_waits_end_and_name_their_blocker_but_a_prepared_delivery_lasts(server, tdk, db, mydb):
    targets = [Target("postgres", db), Target("mysql", mydb)]
    blocked, others = {}, []
    with ExitStack() as stack:
        for target in targets:
            proxy = stack.enter_context(proxy_to(target))
            silent = proxy.hold(commit_of(target))
            stack.callback(silent.release)
            uri = uri_at(proxy.port, target)
            sink = Sink(tdk, target, ["silent"], name=f"silent_{target.system}", uri=uri)
            others.append(sink.launch({"n": [1]}))
            until(silent.sprung.is_set, "an attempt to fall silent")

        with server.paused("after-prepare"):
            for target in targets:
                sink = Sink(tdk, target, ["patient"], name=f"patient_{target.system}")
                others.append(sink.launch({"n": [1]}))
                target.db.execute("CREATE TABLE t (n bigint PRIMARY KEY)")
                blocker = stack.enter_context(target.db.connect(autocommit=False))
                blocker.cursor().execute("INSERT INTO t VALUES (1)")
                plan = Sink(tdk, target, name=f"blocked_{target.system}").launch({"n": [1]})
                is_postgres = target.system == "postgres"
                blocked[plan] = (
                    f"process {blocker.info.backend_pid} "
                    if is_postgres
                    else f"connection {blocker.thread_id()} "
                )
            for plan, name in blocked.items():
                error = tdk.ended(plan)["error"]
                assert "waited 30 s for a lock" in error
                assert name in error
            assert "idle-in-transaction timeout" not in db.cluster.log

        assert [tdk.ended(plan)["status"] for plan in others] == ["committed"] * 4
    for target in targets:
        assert target.held("silent") == target.held("patient") == [(1,)]
