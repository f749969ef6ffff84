"""`PostgresSrc`: one snapshot, bound values, the types of a load, and clear refusals."""

import re
from datetime import UTC, date, datetime
from decimal import Decimal

import polars as pl
from polars.testing import assert_frame_equal

from e2e import sql_source_helpers
from e2e.postgres_helpers import role
from e2e.sql_source_helpers import failure, register
from e2e.test_examples import EXAMPLES
from e2e.test_postgres_types import DISPLAY_SETTINGS, OWN_TYPES, UNFIT, VALUES
from harness import until

WAITING = (
    "SELECT count(*) FROM pg_stat_activity"
    " WHERE datname = current_database() AND wait_event_type = 'Lock'"
)


def queries(*arguments):
    return sql_source_helpers.queries("PostgresSrc", *arguments)


def test_a_query_gives_the_types_and_values_of_a_load_even_with_no_rows(shop, db):
    # A query keeps the role's search path, by which Postgres prints a `regclass`.
    cases = {f"{n} {case[0]}": case for n, case in enumerate(VALUES) if case[0] != "regclass"}
    definitions = ", ".join(f'"{name}" {case[0]}' for name, case in cases.items())
    db.execute(
        OWN_TYPES,
        f"CREATE TABLE v ({definitions})",
        f"INSERT INTO v VALUES ({', '.join(case[1] for case in cases.values())})",
        "INSERT INTO v DEFAULT VALUES",
        *(f"ALTER DATABASE {db.name} SET {setting}" for setting in DISPLAY_SETTINGS),
    )
    many = "SELECT n, repeat('x', n % 999) AS wide FROM generate_series(1, 40000) n"
    register(shop, queries("load", ["TABLE v;", "SELECT * FROM v WHERE false ; -- none", many]))
    shop.trigger("load")

    expected = pl.DataFrame(
        pl.Series(name, [value, None], dtype) for name, (_, _, dtype, value) in cases.items()
    )
    assert_frame_equal(shop.read("load0"), expected, check_exact=True)
    assert_frame_equal(shop.read("load1"), expected.clear())
    assert shop.read("load2")["n"].to_list() == list(range(1, 40001))


def test_values_are_bound_and_act_as_literals(shop, db):
    db.execute(
        "CREATE TABLE e (day date, at timestamp, amount numeric(9, 2), tags text[], n int)",
        "INSERT INTO e VALUES ('2031-01-01', '2031-01-01 08:00', 7.25, '{a,b,c}', 2)",
    )
    values = """dict(
        text="'; DROP TABLE e; -- :int ñ", int=7, long=2**40, huge=10**30 + 1, float=0.1 + 0.2,
        endless=float("-inf"), bool=True, none=None, exact=Decimal("1.10"), day=date(2031, 2, 3),
        local=datetime(2031, 2, 3, 4, 5, 6, 7), noon="2031-01-01 12:00", seven="7.25", unit="year",
        zoned=datetime(2031, 2, 3, 5, 45, tzinfo=timezone(timedelta(minutes=345))),
    )"""
    echoed = {
        "text": "'; DROP TABLE e; -- :int ñ",
        "int": 7,
        "long": 2**40,
        "huge": str(10**30 + 1),
        "float": 0.1 + 0.2,
        "endless": float("-inf"),
        "bool": True,
        "none": None,
        "exact": "1.10",
        "day": date(2031, 2, 3),
        "local": datetime(2031, 2, 3, 4, 5, 6, 7),
        "zoned": datetime(2031, 2, 3, tzinfo=UTC),
    }
    truths = [
        "day = :noon AND at < :noon",
        "amount > :int AND amount = :seven AND amount > :exact",
        "day - :int = '2030-12-25' AND at < :day AND at < :zoned",
        "(:none IS NULL OR at > :none) AND :noon IS NOT NULL",
        "concat(:unit, :int::text) = 'year7'",
        "tags[1:n] = tags[:n] AND tags[:int] IS NULL AND :unit = ANY(ARRAY[:unit])",
        r"':a\' || $x$:b$x$ || E'\':c' = chr(58) || 'a\:b'':c' /* :d */",
    ]
    texts = [
        "SELECT " + ", ".join(f':{name} AS "{name}"' for name in echoed),
        "SELECT " + ", ".join(f"{truth} AS t{n}" for n, truth in enumerate(truths)) + " FROM e",
        "SELECT date_trunc(:unit, at), count(*) FROM e GROUP BY date_trunc(:unit, at) LIMIT :int",
        "SELECT current_query()::text || :unit AS sent",
    ]
    db.execute(f"ALTER DATABASE {db.name} SET standard_conforming_strings = off")
    register(shop, queries("bound", texts, f"initial_values={values}"))
    shop.trigger("bound")

    assert shop.read("bound0").to_dicts() == [echoed]
    assert dict(zip(truths, shop.read("bound1").row(0), strict=True)) == dict.fromkeys(truths, True)
    assert shop.read("bound2").rows() == [(datetime(2031, 1, 1), 1)]
    assert "|| $1 AS sent" in shop.read("bound3").item()


def test_a_cursor_moves_only_with_a_plan_that_commits(tdk, shop, db):
    shop.register("""
        @publisher(
            PostgresSrc(["SELECT id FROM t WHERE id > :last"], initial_values={"last": 1}),
            [Append("ids")],
        )
        def load(new, ctx):
            ctx.set_attr("last", new.max_for("id")["id"])
            assert not is_open("failing")
            return new
    """)
    db.execute("INSERT INTO t VALUES (1), (2)")
    shop.trigger("load")
    db.execute("INSERT INTO t VALUES (3)")
    tdk.gate("failing").open()
    shop.trigger("load", status=8)
    tdk.gate("failing").close()
    shop.trigger("load")

    assert shop.read("ids")["id"].to_list() == [2, 3]


def test_a_schedule_and_a_table_trigger_a_query(shop, db):
    db.execute("INSERT INTO t VALUES (1)")
    shop.register("""
        @publisher(PostgresSrc(["SELECT id FROM t"]), ["ticks"], CronTrigger("@every 1s"))
        def timed(rows):
            return rows

        @publisher(PostgresSrc(["SELECT id + 1 AS id FROM t"]), ["echo"], TablesTrigger(["ticks"]))
        def follower(rows):
            return rows
    """)

    until(lambda: shop.versions("echo"), "a tick")
    assert (shop.rows("ticks"), shop.rows("echo")) == ([{"id": 1}], [{"id": 2}])


def test_all_queries_see_one_snapshot_and_no_table_looks_falsely_empty(tdk, shop, db):
    db.execute(
        "INSERT INTO t VALUES (1)",
        """CREATE FUNCTION ids() RETURNS SETOF int LANGUAGE plpgsql AS
           'BEGIN RETURN QUERY SELECT id FROM t; END'""",
        "CREATE TABLE p (id int) PARTITION BY LIST (id); CREATE TABLE p1 PARTITION OF p DEFAULT",
    )
    held = "SELECT pg_advisory_xact_lock_shared(1)::text AS held"
    register(
        shop,
        queries("pair", [held, "SELECT id FROM t"]),
        queries("hidden", [held, "SELECT * FROM ids()"]),
        queries("parts", ["TABLE p"]),
    )

    def run_around(name, before, meanwhile):
        with db.connect(autocommit=False) as writer:
            writer.execute(before)
            plan = shop.launch(name)
            until(lambda: db.value(WAITING), "the run to wait for the writer")
            writer.execute(meanwhile)
        return tdk.ended(plan)

    hold = "SELECT pg_advisory_xact_lock(1)"
    run_around("pair", hold, "INSERT INTO t VALUES (2)")
    assert shop.rows("pair1") == [{"id": 1}]

    run_around("parts", "TRUNCATE p1", "INSERT INTO p1 VALUES (3)")
    assert shop.rows("parts0") == [{"id": 3}]

    [run] = run_around("hidden", hold, "TRUNCATE t; INSERT INTO t VALUES (4)")["runs"]
    assert "t was truncated or rewritten" in run["error"]


def test_a_cancelled_run_ends_its_query(shop, db):
    register(shop, queries("slow", ["SELECT pg_sleep(3600)::text"]))
    sleeping = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
    plan = shop.launch("slow")
    until(lambda: db.value(sleeping), "the query to start")
    shop.tdk.run("plan cancel --plan", plan)
    until(lambda: not db.value(sleeping), "the query to end")


def test_overrides_read_any_value_as_text_and_change_none(shop):
    unfit = ", ".join(f"'{value}'::{kind} AS c{n}" for n, (kind, value, _) in enumerate(UNFIT))
    as_text = ", ".join(f"'c{n}': pl.String" for n in range(len(UNFIT)))
    sums = "SELECT 1.50 AS a, 300 AS b"
    register(
        shop,
        queries("unfit", ["SELECT 1", f"SELECT {unfit}"]),
        queries("text", [f"SELECT {unfit}"], f"schema_overrides=[{{{as_text}}}]"),
        queries("kept", [sums], "schema_overrides=[{'a': pl.Decimal(5, 2), 'b': pl.Int16}]"),
        queries("lossy", [sums], "schema_overrides=[{'b': pl.Int8}]"),
    )

    error = failure(shop, "unfit")
    assert 'VALUE_ERROR: query 2: a value of column "c0" is infinite' in error
    assert '{"c0": String} in the source\'s schema_overrides' in error
    shop.trigger("text")
    assert shop.read("text0").row(0) == tuple(value for _, value, _ in UNFIT)
    shop.trigger("kept")
    kept = {
        "a": pl.Series([Decimal("1.50")], dtype=pl.Decimal(5, 2)),
        "b": pl.Series([300], dtype=pl.Int16),
    }
    assert_frame_equal(shop.read("kept0"), pl.DataFrame(kept))
    assert re.match(r"VALUE_ERROR: .*column 'b' Int8: .*'300'", failure(shop, "lossy"))
    assert not shop.versions("unfit0") + shop.versions("lossy0")


def test_each_mistake_is_named_and_nothing_is_written(shop, db):
    db.execute("INSERT INTO t VALUES (1)")
    mistakes = {
        "unset": ("SELECT :since", "", ":since has no value"),
        "twins": ("SELECT * FROM t a, t b", "", 'more than one column named "id"'),
        "typo": ("TABLE t", "schema_overrides=[{'di': int}]", "Its columns are id, v."),
        "absent": ("TABLE nowhere", "", 'relation "nowhere" does not exist'),
        "unfit": ("SELECT 1 = :n", "initial_values={'n': 'one'}", 'integer: "one"'),
        "late": ("SELECT 1 / (30000 - n) FROM generate_series(1, 30000) n", "", "by zero"),
        "writes": ("DELETE FROM t RETURNING id", "", "A source only reads."),
        "command": ("DROP TABLE t", "", "returns no columns"),
    }
    register(shop, *(queries(name, [sql], more) for name, (sql, more, _) in mistakes.items()))

    for name, (_, _, words) in mistakes.items():
        error = failure(shop, name)
        assert "INVALID_QUERY: query 1: " in error
        assert words in error
    assert not shop.versions("late0")
    assert db.rows("SELECT id FROM t") == [(1,)]
    assert "more than one statement" in shop.refusal(queries("two", ["SELECT 1; SELECT 2"]))
    assert "limit of 1 MiB" in shop.refusal(queries("long", ["SELECT 1" + " " * 2**20]))


def test_a_plain_role_reads_what_it_would_in_psql_and_check_says_what_it_lacks(tdk, db):
    login = role(db, "reader", "")
    user = login["user"]
    db.execute(
        "CREATE SCHEMA app; CREATE TABLE app.t AS SELECT generate_series(1, 2) AS id",
        "ALTER TABLE app.t ENABLE ROW LEVEL SECURITY; CREATE POLICY one ON app.t USING (id = 1)",
        f"GRANT USAGE ON SCHEMA app TO {user}; ALTER ROLE {user} SET search_path = app",
    )
    shop = tdk.collection("shop", db, **login)
    texts = ["SELECT * FROM t WHERE id > :n", "TABLE later", "SELECT 1"]
    register(shop, queries("load", texts, "initial_values={'n': 0}"), queries("two", ["SELECT 2"]))

    report = shop.run("connection check", status=1).stdout
    assert re.findall(r"UNMET +(.*)", report) == [f"query {n + 1}: {texts[n]}" for n in (0, 1)]
    assert "permission denied for table t" in report
    db.execute(f"CREATE TABLE app.later (id int); GRANT SELECT ON app.t, app.later TO {user}")
    shop.run("connection check")
    shop.trigger("load")
    assert shop.rows("load0") == [{"id": 1}]

    wrong = tdk.collection("wrong", db, password="wrong")
    register(wrong, queries("load", ["SELECT 1"]))
    assert re.findall(r"UNMET +(.*)", wrong.run("connection check", status=1).stdout) == ["login"]


def test_the_incremental_example_finds_a_row_that_commits_behind_its_cursor(shop, db):
    db.execute("CREATE TABLE orders (id bigint PRIMARY KEY, status text, updated_at timestamptz)")
    shop.run("fn register --path", EXAMPLES / "incremental.py")
    shop.trigger("load_orders")
    db.execute("INSERT INTO orders VALUES (1, 'old', now() - interval '1 day')")

    with db.connect(autocommit=False) as slow:
        slow.execute("INSERT INTO orders VALUES (2, 'slow', now())")
        db.execute("INSERT INTO orders VALUES (3, 'quick', now())")
        shop.trigger("load_orders")
        assert sorted(shop.read("orders")["id"]) == [1, 3]
    # Without a new time, which shows that old rows are not read again.
    db.execute("UPDATE orders SET status = 'unseen' WHERE id = 1")
    shop.trigger("load_orders")

    orders = shop.read("orders").sort("id").select("id", "status").rows()
    assert orders == [(1, "old"), (2, "slow"), (3, "quick")]
