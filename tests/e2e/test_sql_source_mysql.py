"""`MySQLSrc`: one snapshot, bound values, the types of a load, and clear refusals."""

import re
from datetime import date, datetime
from decimal import Decimal

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from e2e import sql_source_helpers
from e2e.sql_source_helpers import failure, register
from harness import until

# A column's type, and a value.
VALUES = [
    ("bigint unsigned", "18446744073709551615"),
    ("mediumint", "-1"),
    ("tinyint(1)", "7"),
    ("bit(64)", "~0"),
    ("year", "2031"),
    ("float", "1.2345678"),
    ("decimal(12, 2)", "-1047.2"),
    ("decimal(65, 30)", "1.5"),
    ("date", "'2031-02-03'"),
    ("time(3)", "'-700:01:02.003'"),
    ("datetime(6)", "'2031-01-01 05:45:00.000001'"),
    ("timestamp(6)", "'2031-01-01 05:45:00.000001'"),
    ("varchar(5) charset latin1", "x'80E9'"),
    ("binary(3)", "x'FF'"),
    ("enum('a,b', 'c')", "'a,b'"),
    ("set('x', 'y', 'z')", "'z,x'"),
    ("json", "JSON_OBJECT('b', 9007199254740993)"),
]


def queries(*arguments):
    return sql_source_helpers.queries("MySQLSrc", *arguments)


@pytest.fixture
def shop(tdk, mydb):
    mydb.execute("CREATE TABLE t (id int PRIMARY KEY)", "INSERT INTO t VALUES (1)")
    return tdk.connected("shop", "mysql:MySQLSrcConn", mydb.spec)


def test_a_query_gives_the_types_and_values_of_a_load_even_with_no_rows(shop, mydb):
    definitions = ", ".join(f"c{n} {kind}" for n, (kind, _) in enumerate(VALUES))
    mydb.execute(
        f"CREATE TABLE v (id int PRIMARY KEY, {definitions})",
        f"INSERT INTO v VALUES (1, {', '.join(value for _, value in VALUES)})",
        "INSERT INTO v (id) VALUES (2)",
    )
    many = """WITH RECURSIVE few (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM few WHERE n < 199)
              SELECT a.n * 200 + b.n AS n FROM few a, few b ORDER BY 1"""
    stream = """
@stream_publisher(MySQLCdcStreamSrc(["v"], "full"), ["loaded"], batch_max_secs=60)
def feed(changes):
    return concat(changes)
"""
    register(shop, stream, queries("load", ["TABLE v;", "SELECT * FROM v WHERE 0 ; # none", many]))
    shop.trigger("load")
    shop.wait()

    expected = shop.read("loaded").select(pl.exclude("^@td.*$"))
    assert expected.shape == (2, 1 + len(VALUES))
    assert_frame_equal(shop.read("load0"), expected, check_exact=True)
    assert_frame_equal(shop.read("load1"), expected.clear())
    assert shop.read("load2")["n"].to_list() == list(range(40000))


def test_values_are_bound_and_act_as_literals(shop, mydb):
    mydb.execute(
        "CREATE TABLE e (at timestamp(6), amount decimal(30, 2), big bigint, top bigint unsigned)",
        f"INSERT INTO e VALUES ('2031-02-03', {10**20}.01, {2**53 + 1}, ~0)",
    )
    values = f"""dict(
        text="\\\\'; DROP TABLE e; -- :int ? ñ", int=7, float=0.1 + 0.2, bool=True, none=None,
        exact=Decimal("{10**20}.01"), near=Decimal("{10**20}.02"), tiny=Decimal("1.5E-7"),
        day=date(2031, 2, 3), local=datetime(2031, 2, 3, 4, 5, 6, 7), new_year="2031-01-01",
        zoned=datetime(2031, 2, 3, 5, 45, tzinfo=timezone(timedelta(minutes=345))),
        digits="{2**53}", top=2**64 - 1,
    )"""
    echoed = {
        "text": "\\'; DROP TABLE e; -- :int ? ñ",
        "int": 7,
        "float": 0.1 + 0.2,
        "bool": 1,
        "none": None,
        "exact": Decimal(f"{10**20}.01"),
        "tiny": Decimal("1.5E-7"),
        "day": date(2031, 2, 3),
        "local": datetime(2031, 2, 3, 4, 5, 6, 7),
    }
    truths = [
        "at > :new_year AND at = :day AND at = :zoned AND at < :local",
        "amount > :int AND amount = :exact AND amount < :near",
        "big > :digits AND top = :top AND top - 1 < :top",
        "(:none IS NULL OR at > :none)",
        "(@n:=:int) = 7",
        r"""CONCAT(':a\'?', ":b") = CONCAT(CHAR(58), 'a''?:b') /* :c ? */""",
    ]
    texts = [
        "SELECT " + ", ".join(f":{name} AS `{name}`" for name in echoed),
        "SELECT " + ", ".join(f"{truth} AS t{n}" for n, truth in enumerate(truths)) + " FROM e",
        "SELECT ':a' AS `:b` FROM t LIMIT :int",
        "SELECT ':a' AS `:b`",
    ]
    register(shop, queries("bound", texts, f"initial_values={values}"))
    shop.trigger("bound")

    assert shop.read("bound0").to_dicts() == [echoed]
    assert dict(zip(truths, shop.read("bound1").row(0), strict=True)) == dict.fromkeys(truths, 1)
    assert shop.rows("bound2") == shop.rows("bound3") == [{":b": ":a"}]


def test_all_queries_see_one_snapshot_and_no_table_looks_falsely_empty(tdk, shop, mydb):
    register(shop, queries("pair", [f"SELECT GET_LOCK('{mydb.name}', 3600) AS held", "TABLE t"]))
    waiting = "SELECT count(*) FROM information_schema.processlist WHERE state = 'User lock'"

    def run_around(*statements):
        with mydb.connect() as holder:
            holder.cursor().execute(f"DO GET_LOCK('{mydb.name}', 3600)")
            plan = shop.launch("pair")
            until(lambda: mydb.value(waiting), "the run to wait for the lock")
            mydb.execute(*statements)
        return tdk.ended(plan)

    run_around("INSERT INTO t VALUES (2)")
    assert shop.rows("pair1") == [{"id": 1}]
    [run] = run_around("TRUNCATE t", "INSERT INTO t VALUES (3)")["runs"]
    assert "truncated or rebuilt" in run["error"]


def test_no_value_is_lost_in_silence(tdk, shop, mydb):
    mydb.execute(
        "SET sql_mode = 'ALLOW_INVALID_DATES'",
        "CREATE TABLE d (zero date, odd date, flag tinyint(1))",
        "INSERT INTO d VALUES ('0000-00-00', '2031-02-30', 1)",
    )
    overrides = "schema_overrides=[{'odd': pl.String, 'flag': pl.Boolean}, None]"
    cut = "SELECT GROUP_CONCAT(REPEAT('x', 2000)) AS cut FROM t"
    register(shop, queries("unfit", ["TABLE d"]), queries("text", ["TABLE d", cut], overrides))

    assert re.match(r'VALUE_ERROR: .*column "odd"(.|\n)*schema_overrides', failure(shop, "unfit"))
    log = tdk.logs(shop.trigger("text")["id"])["shop/text"]
    assert shop.rows("text0") == [{"zero": None, "odd": "2031-02-30", "flag": True}]
    assert 'query 1: column "zero": zero dates read as null: 1' in log
    assert "query 2: MySQL warns: Row 1 was cut by GROUP_CONCAT()" in log


def test_each_mistake_is_named_by_a_run_and_by_check(shop, mydb):
    mistakes = {
        "twins": ("SELECT * FROM t a, t b", "", 'more than one column named "id"'),
        "absent": ("TABLE nowhere", "", "nowhere' doesn't exist"),
        "endless": ("SELECT :n", "initial_values={'n': float('inf')}", ":n: MySQL has no type"),
        "command": ("DROP TABLE t", "", "A source only reads"),
        # The driver would take the text's `:b` for a parameter.
        "unclear": ("SELECT 1-'1', 'a :b'", "", "Put spaces around"),
    }
    register(shop, *(queries(name, [sql], more) for name, (sql, more, _) in mistakes.items()))

    report = shop.run("connection check", status=1).stdout
    assert len(re.findall(r"UNMET +query 1: ", report)) == len(mistakes)
    for name, (_, _, words) in mistakes.items():
        assert words in report
        assert words in failure(shop, name)
    assert mydb.rows("TABLE t") == [(1,)]


def test_a_cancelled_run_ends_its_query(shop, mydb):
    # Unlike SLEEP, it never looks whether its client is still there.
    endless = "SELECT benchmark(1e15, sha2('a', 256)) AS n"
    register(shop, queries("slow", [endless]))
    running = "SELECT count(*) FROM information_schema.processlist WHERE db = %s AND info = %s"
    plan = shop.launch("slow")
    until(lambda: mydb.value(running, mydb.name, endless), "the query to start")
    shop.tdk.run("plan cancel --plan", plan)
    until(lambda: not mydb.value(running, mydb.name, endless), "the query to end")
