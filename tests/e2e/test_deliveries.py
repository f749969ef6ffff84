"""Two phases: no destination shows a plan that failed, and each that commits arrives once."""

import pytest

from harness import Collection, until

NUMBERS = """
    @transformer([], [Append("numbers")])
    def count(ctx):
        ctx.set_attr("n", n := (ctx.get_attr("n") or 0) + 1)
        return one(n)
"""


def subscribe(tdk, collection, db, table="copy", **login):
    sink = tdk.collection(collection, db, **login)
    sink.register(f"""
        @subscriber(PostgresDest([{table!r}]), ["source/numbers@NEW"])
        def send(new):
            return concat(new)
    """)
    return sink


def held(db, table="copy"):
    return [n for [n] in db.rows(f"SELECT n FROM {table} ORDER BY n")]


def statuses(plan):
    return {run["function"]: run["status"] for run in plan["runs"]}


@pytest.fixture
def source(tdk):
    source = tdk.collection("source")
    source.register(NUMBERS)
    return source


@pytest.fixture
def other(postgres):
    """A second database."""
    database = postgres.create_database()
    yield database
    database.drop()


def test_a_refusal_by_the_second_destination_leaves_no_trace_anywhere(tdk, source, db):
    db.execute("CREATE TABLE first (n bigint)", "CREATE TABLE second (n bigint CHECK (n > 1))")
    subscribe(tdk, "a", db, "first")
    subscribe(tdk, "b", db, "second")

    plan = source.trigger("count", status=8)
    assert plan["error"].startswith("DESTINATION_REFUSED: b/send")
    assert "second_n_check" in plan["error"]
    assert statuses(plan)["b/send"] == "failed"
    assert (source.versions("numbers"), held(db, "first"), held(db, "second")) == ([], [], [])

    db.execute("ALTER TABLE second DROP CONSTRAINT second_n_check")
    plan = tdk.json("plan recover --plan", plan["id"])
    assert set(statuses(plan).values()) == {"reused"}
    assert [run["error"] for run in plan["runs"]] == [None] * 3
    source.trigger("count")
    assert (held(db, "first"), held(db, "second")) == ([1, 2], [1, 2])


def test_a_destination_that_is_down_fails_the_plan_until_its_connection_is_mended(
    tdk, source, db, dead_port
):
    db.execute("CREATE TABLE first (n bigint)")
    subscribe(tdk, "a", db, "first")
    down = subscribe(tdk, "b", db, uri=f"postgres://127.0.0.1:{dead_port}/{db.name}")

    plan = source.trigger("count", status=8)
    assert plan["error"].startswith("DESTINATION_UNAVAILABLE: b/send")
    assert (source.versions("numbers"), held(db, "first")) == ([], [])

    tdk.run("collection update --name b --conn-file", down.connection_file(db))
    tdk.run("plan recover --plan", plan["id"])
    assert (held(db, "first"), held(db)) == ([1], [1])


@pytest.mark.both_modes
def test_a_kill_at_any_point_delivers_each_row_once(server, tdk, source, db):
    subscribe(tdk, "sink", db)
    source.trigger("count")
    for n, point in enumerate(["after-prepare", "before-confirm", "after-confirm"], 2):
        server.restart(TDK_FAILPOINTS=f"{point}=abort")
        with tdk.spawn("fn trigger --detach --coll source --name count"):
            server.wait_for_exit()
        assert held(db) == list(range(1, n + (point == "after-confirm")))
        server.start()
        assert tdk.ended(tdk.plans()[-1]["id"])["status"] == "committed"
        assert held(db) == list(range(1, n + 1))
    assert source.read("numbers")["n"].to_list() == [1, 2, 3, 4]


class TestAfterTheCommit:
    @pytest.fixture
    def server(self, new_server):
        return new_server(
            TDK_FAILPOINTS="before-confirm=pause",
            TDK_BACKOFF_MIN_SECS=600,
            TDK_BACKOFF_MAX_SECS=600,
            TDK_UPKEEP_SECS=0.05,
            TDK_GRACE_SECS=0.1,
            TDK_KEEP_CHECKPOINTS_SECS=0,
            TDK_CHECKPOINT_RECORDS=2,
        )

    @pytest.fixture
    def stuck(self, server, tdk, source, db):
        """A plan that has committed, and whose destination then locks it out."""
        subscribe(tdk, "sink", db)
        source.trigger("count")
        with server.paused("before-confirm"):
            plan = source.launch("count")
            until(lambda: tdk.plan(plan)["status"] == "delivering", "the commit")
            db.cluster.admin.execute(f"ALTER DATABASE {db.name} ALLOW_CONNECTIONS false")
            evict = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s"
            until(lambda: not db.cluster.admin.rows(evict, db.name), "the delivery to be cut")
        until(lambda: tdk.plan(plan)["error"], "the delivery to fail")
        db.cluster.admin.execute(f"ALTER DATABASE {db.name} ALLOW_CONNECTIONS true")
        return plan

    def test_a_later_plan_waits_for_the_delivery_before_it(self, server, tdk, source, db):
        subscribe(tdk, "sink", db)
        with server.paused("before-confirm"):
            first, second = source.launch("count"), source.launch("count")
            until(lambda: set(statuses(tdk.plan(second)).values()) == {"succeeded"}, "its runs")
            assert [plan["id"] for plan in tdk.plans("--status", "delivering")] == [first]
            assert tdk.plan(second)["status"] == "running"
            assert source.rows("numbers", "--at-plan", first) == [{"n": 1}]
        tdk.ended(second)
        assert held(db) == [1, 2]

    def test_a_failed_confirmation_keeps_the_plan_delivering(self, server, tdk, source, db, stuck):
        plan = tdk.plan(stuck)
        assert (plan["status"], plan["finished_at"]) == ("delivering", None)
        assert plan["error"].startswith("DESTINATION_")
        assert plan["retry_at"]
        assert (len(source.versions("numbers")), held(db)) == (2, [1])

        later = source.trigger("count", status=8)
        assert f"plan {stuck} is still delivering" in later["error"]
        tdk.run("fn delete --coll sink --name send")
        assert f"plan {stuck} is still delivering" in tdk.error("collection delete --name sink")
        tdk.run("fn delete --coll source --name count")
        tdk.run("table delete --coll source --name numbers")
        # The first plan's file and the failed plan's go; the delivery's own must stay.
        until(lambda: len(server.stored_files()) == 1, "the collector")

        server.restart()
        assert tdk.json("plan recover --plan", stuck)["status"] == "committed"
        assert held(db) == [1, 2]

    def test_a_try_that_hangs_moves_to_a_new_connection(self, tdk, db, other, stuck):
        with db.connect(autocommit=False) as locker:
            locker.execute("LOCK TABLE copy")
            with tdk.spawn("plan recover --plan", stuck):
                waiting = "SELECT FROM pg_locks WHERE relation = 'copy'::regclass AND NOT granted"
                until(lambda: db.rows(waiting), "the delivery to wait for the lock")
                file = Collection(tdk, "sink").connection_file(other)
                tdk.run("collection update --name sink --conn-file", file)
                assert tdk.ended(stuck)["status"] == "committed"

        clients = "SELECT FROM pg_stat_activity WHERE datname = %s AND client_port IS NOT NULL"
        until(lambda: not db.cluster.admin.rows(clients, db.name), "the first try to end")
        assert (held(db), held(other)) == ([1], [2])

    def test_a_delivery_is_abandoned_only_with_yes_and_a_warning(self, tdk, source, db, stuck):
        assert "--yes" in tdk.error("plan cancel --plan", stuck)
        plan = tdk.json("plan cancel --yes --plan", stuck)
        assert plan["status"] == "committed"
        assert "sink/send was abandoned" in plan["warnings"][0]
        source.trigger("count")
        assert held(db) == [1, 3]


@pytest.mark.both_modes
def test_a_stream_is_blocked_by_a_refusal_and_waited_for_until_delivered(tdk, db):
    db.execute(
        "CREATE TABLE t (n bigint PRIMARY KEY)", "CREATE TABLE copy (n bigint CHECK (n < 2))"
    )
    shop = tdk.collection("shop", db)
    shop.publish(["t"], outputs=["changes"])
    shop.wait()
    shop.register("""
        @subscriber(PostgresDest(["copy"]), ["changes@NEW"])
        def send(new):
            return concat(new)
    """)
    db.execute("INSERT INTO t VALUES (1)")
    shop.wait()
    assert held(db) == [1]

    db.execute("INSERT INTO t VALUES (2)")
    assert shop.stream_when("blocked")["blocked_by"] == "shop/send"
    db.execute("ALTER TABLE copy DROP CONSTRAINT copy_n_check", "DELETE FROM t WHERE n = 1")
    shop.wait()
    assert held(db) == [1, 1, 2]
    logs = [tdk.logs(plan["id"]).get("shop/send", "") for plan in tdk.plans()]
    assert sum("deletes (op d), which arrive as ordinary rows" in log for log in logs) == 1


def test_a_subscriber_is_checked_shown_and_named_by_a_rebuild(tdk, source, db):
    code = """
        @subscriber(PostgresDest(["copy", "other"]), ["source/numbers"])
        def send(numbers):
            return numbers, None
    """
    assert "has no postgres connection" in source.refusal(code)
    sink = tdk.collection("sink", db)
    assert "read source/numbers@NEW" in sink.run("fn register --path", sink.write(code)).stderr
    shown = sink.json("fn get --name send")
    assert (shown["kind"], shown["destination"]["type"]) == ("subscriber", "PostgresDest")

    source.trigger("count")
    assert (held(db), db.value("SELECT to_regclass('other')")) == ([1], None)
    preview = source.run("fn update --name count --rebuild").stderr
    assert "sink/send would send its rows again to" in preview
    assert "copy" in preview

    as_transformer = """
        @transformer([], ["t"])
        def send(): ...
    """
    assert "cannot change what kind" in sink.refusal(as_transformer, "--update")


def test_a_publisher_runs_on_a_schedule_and_on_a_table(tdk, source, db):
    shop = tdk.collection("shop", db)
    shop.register("""
        @publisher(PostgresSrc(["SELECT 1 AS n"]), ["ticked"], CronTrigger("@every 1s"))
        def on_time(rows):
            return rows

        @publisher(PostgresSrc(["SELECT 2 AS n"]), ["followed"], TablesTrigger(["source/numbers"]))
        def on_table(rows):
            return rows
    """)
    assert statuses(source.trigger("count"))["shop/on_table"] == "succeeded"
    until(lambda: shop.versions("ticked"), "a tick")
    assert (shop.rows("ticked"), shop.rows("followed")) == ([{"n": 1}], [{"n": 2}])


def test_a_new_connection_may_lead_to_a_new_destination_but_not_to_a_stale_one(
    tdk, source, db, other
):
    sink = subscribe(tdk, "sink", db)
    source.trigger("count")

    file = sink.connection_file(other, uri=f"{other.uri}?keepalives=1")
    tdk.run("collection update --name sink --conn-file", file)
    assert '"keepalives" has no effect' in sink.run("fn update --name send").stderr
    source.trigger("count")
    assert (held(db), held(other)) == ([1], [2])

    tdk.run("collection update --name sink --conn-file", sink.connection_file(db))
    assert source.trigger("count", status=8)["error"].startswith("DELIVERY_MISMATCH")


def test_a_destination_that_does_not_answer_fails_the_plan_in_time(tdk, source, db):
    db.execute(
        "CREATE TABLE copy (n bigint)",
        "CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql"
        " AS 'BEGIN PERFORM pg_sleep(60); RETURN NEW; END'",
    )
    sink = subscribe(tdk, "sink", db)
    source.trigger("count")
    db.execute("CREATE TRIGGER stall BEFORE INSERT ON copy FOR EACH ROW EXECUTE FUNCTION stall()")
    sink.run("fn update --name send --run-timeout 5s")
    assert "did not take the rows within 5s" in source.trigger("count", status=8)["error"]


def test_a_rebuild_removes_from_a_merging_destination_what_the_table_has_lost(tdk, db):
    source = tdk.collection("source")
    source.register("""
        @transformer([], [Merge("numbers", keys=["n"])])
        def count(ctx):
            ctx.set_attr("n", n := (ctx.get_attr("n") or 0) + 1)
            return one(n)
    """)
    db.execute("CREATE TABLE copy (n bigint PRIMARY KEY)", "INSERT INTO copy VALUES (9)")
    tdk.collection("sink", db).register("""
        from tabsdatak.conn.common.types import MergeCfg

        @subscriber(
            PostgresDest(["copy"], "merge", merge_cfg=[MergeCfg(on=["n"])]), ["source/numbers@NEW"]
        )
        def send(new):
            return concat(new)
    """)
    source.trigger("count")
    source.trigger("count")
    assert held(db) == [1, 2, 9]

    assert "would first empty" in source.run("fn update --name count --rebuild").stderr
    source.run("fn update --name count --rebuild --yes")
    source.trigger("count")
    assert held(db) == [1]
