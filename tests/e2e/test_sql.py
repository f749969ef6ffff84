"""`tdk sql`: one consistent moment, no writes, no files, and clear refusals."""

import json
import subprocess
from contextlib import suppress
from pathlib import Path

import polars as pl
import pytest

from harness import until, wait_until_gone
from harness.server import environment, installed

# Every plan moves 1 from `debit` in one collection to `credit` in another.
DEBIT = """
    @transformer(["debit"], [Append("debit")])
    def move(previous):
        return one(-1)
"""
CREDIT = """
    @transformer(["left/debit"], [Merge("credit", keys=["k"])])
    def follow(debit):
        gate("credit")
        return debit.select(k=lit("total"), n=-col("n").sum())
"""
BOTH = 'SELECT (SELECT sum(n) FROM "left".debit) AS debit, n AS credit FROM "right".credit'
SHOP = """
    @transformer([], ["orders", "clients"])
    def fill():
        orders = pl.DataFrame({"id": range(300), "client": [1, 2, 2] * 100})
        return orders, pl.DataFrame({"id": [1, 2], "name": ["O'Neil", "read_csv('x') -- é"]})
"""


@pytest.fixture
def store(tdk):
    store = tdk.collection("store")
    store.register(SHOP)
    store.trigger("fill")
    return store


@pytest.fixture
def left(tdk):
    left = tdk.collection("left")
    left.register(DEBIT)
    tdk.collection("right").register(CREDIT)
    tdk.gate("credit").open()
    return left


def balanced(n):
    return [{"debit": -n, "credit": n}]


@pytest.mark.both_modes
def test_a_query_sees_whole_plans_now_and_in_the_past(tdk, left):
    first, second = left.trigger("move"), left.trigger("move")
    gate = tdk.gate("credit")
    gate.close()
    third = left.launch("move")
    gate.reached(3)

    assert tdk.json("sql", BOTH) == balanced(2)
    gate.open()
    tdk.ended(third)
    assert tdk.json("sql", BOTH) == balanced(3)
    assert tdk.json("sql", BOTH, "--at-plan", first["id"]) == balanced(1)
    assert tdk.json("sql", BOTH, "--at", second["finished_at"]) == balanced(2)
    assert "NOT_FOUND" in tdk.error("sql", BOTH, "--at", "2001-01-01")


def test_queries_among_commits_always_balance(tdk, left):
    left.trigger("move")
    for _ in range(15):
        last = left.launch("move")
        [row] = tdk.json("sql", BOTH)
        assert row["debit"] == -row["credit"]
    assert tdk.ended(last)["status"] == "committed"


def test_names_joins_and_text(tdk, store):
    query = """-- orders by client
        WITH counted AS (SELECT orders.client, count(*) AS n FROM store.orders GROUP BY client)
        SELECT store.clients.name, c.n
        FROM counted c JOIN store.clients ON clients.id = c.client
        WHERE name IN ('O''Neil', 'read_csv(''x'') -- é')
        ORDER BY clients.id DESC;"""
    assert tdk.json("sql", query) == [
        {"name": "read_csv('x') -- é", "n": 200},
        {"name": "O'Neil", "n": 100},
    ]
    assert tdk.json("sql", "SELECT 1 AS n") == [{"n": 1}]
    assert tdk.json("sql", "SELECT * FROM store.orders WHERE id < 0") == []


def test_people_get_a_page_and_programs_every_row(tdk, store):
    query, ids = "SELECT id FROM store.orders ORDER BY id DESC", list(range(299, -1, -1))

    shown = tdk.run("sql", query, "--max-result", 2)
    assert shown.stdout.split() == ["id", "299", "298"]
    assert "300 in all" in shown.stderr
    assert [row["id"] for row in tdk.json("sql", query)] == ids
    for file, read in [("ids.parquet", pl.read_parquet), ("ids.csv", pl.read_csv)]:
        assert tdk.json("sql", query, "--file", file) == {"rows": 300, "file": file}
        assert read(tdk.folder / file)["id"].to_list() == ids


def test_a_query_may_come_from_standard_input(server):
    def ask(text):
        command = [installed("tdk"), "sql", "-", "-o", "json"]
        env = environment(server.home)
        return subprocess.run(command, input=text, env=env, capture_output=True, check=False)

    assert json.loads(ask("\ufeffSELECT\r\n'é' AS s".encode()).stdout) == [{"s": "é"}]
    assert b"TOO_LARGE" in ask(b"SELECT 1" + b" " * (1 << 20)).stderr
    assert b"INVALID_QUERY" in ask(b"SELECT 1" + b"+1" * 100_000).stderr
    assert b"INVALID_QUERY" in ask(b"SELECT " + b"(" * 100_000).stderr
    long_list = f"SELECT n IN {tuple(range(50_000))} AS found FROM (SELECT 7 AS n) t"
    assert json.loads(ask(long_list.encode()).stdout) == [{"found": True}]
    assert json.loads(ask(b"SELECT 1" + b"+1" * 200 + b" AS n").stdout) == [{"n": 201}]


def test_a_query_cannot_write(tdk, store):
    before = store.versions("orders"), store.rows("orders"), tdk.server.stored_files()
    for query in [
        "DELETE FROM store.orders",
        "TRUNCATE store.orders",
        "DROP TABLE store.orders",
        "UPDATE store.orders SET id = 0",
        "INSERT INTO store.orders VALUES (1, 1)",
        "CREATE TABLE store.copy AS SELECT * FROM store.orders",
        "SELECT * INTO store.copy FROM store.orders",
        "SELECT 1; DELETE FROM store.orders",
        f"COPY (SELECT 1) TO '{tdk.folder}/out.csv'",
    ]:
        assert "INVALID_QUERY" in tdk.error("sql", query), query
    assert (store.versions("orders"), store.rows("orders"), tdk.server.stored_files()) == before
    assert len(store.json("table list")) == 2
    assert not (tdk.folder / "out.csv").exists()


def test_a_query_cannot_read_a_file(tdk, store):
    file = tdk.write("private.csv", "id\nhush\n")
    call = f"read_csv('{file}')"
    assert pl.sql(f"SELECT * FROM {call}").collect().item() == "hush"
    for query in [
        f"SELECT * FROM {call}",
        f"SELECT * FROM \"READ_CSV\" /* x */ ('{file}')",
        f"SELECT * FROM read_csv.x('{file}')",
        f"SELECT * FROM '{file}'",
        f"WITH a AS (SELECT * FROM {call}) SELECT * FROM a",
        f"SELECT name FROM store.clients UNION ALL SELECT id FROM {call}",
        f"SELECT * FROM store.clients WHERE name IN (SELECT id FROM {call})",
        f"SELECT * FROM store.clients /*! CROSS JOIN {call} f */",
        f"SELECT '\\', * FROM {call} -- '",
    ]:
        refused = tdk.run("sql", query, status=1)
        assert "INVALID_QUERY" in refused.stderr, query
        assert "hush" not in refused.stdout + refused.stderr


def test_bad_sql_says_what_is_wrong_and_keeps_the_file(tdk, store):
    kept = tdk.write("kept.csv", "as it was")
    for query, *words in [
        ("", "INVALID_QUERY", "empty"),
        ("SELEKT 1", "INVALID_QUERY", "SELEKT"),
        ("SELECT * FROM orders", "INVALID_QUERY", "collection.table"),
        ("SELECT * FROM store.absent", "NOT_FOUND", "absent"),
        ("SELECT absent FROM store.orders", "INVALID_QUERY", "absent"),
        ("SELECT name::int FROM store.clients", "INVALID_QUERY", "O'Neil"),
    ]:
        error = tdk.error("sql", query, "--file", kept)
        assert all(word in error for word in words), error
        assert str(tdk.server.worker.home) not in error
    assert kept.read_text() == "as it was"
    assert tdk.json("sql", "SELECT count(*) AS n FROM store.orders") == [{"n": 300}]


def busy_runner(server):
    """The process id of a child of the worker that has worked for two seconds."""
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            _, parent, *fields = stat.read_text().rpartition(")")[2].split()
            if int(parent) == server.worker.pid and int(fields[9]) > 200:
                return int(stat.parent.name)
    return None


def test_a_query_ends_when_its_caller_leaves(server, tdk, store):
    sources = ", ".join(f"store.orders t{number}" for number in range(5))
    with tdk.spawn(
        "sql", f"SELECT sum(t0.id * t1.id % (t2.id + t3.id + t4.id + 1)) FROM {sources}"
    ):
        runner = until(lambda: busy_runner(server), "the query to run")
    wait_until_gone(runner)
    assert tdk.json("sql", "SELECT 1 AS n") == [{"n": 1}]


def test_a_sum_of_small_integers_does_not_wrap_around(lab, tdk):
    lab.register("""
        @transformer([], ["t"])
        def fill():
            return pl.DataFrame({"n": [2_000_000_000, 2_000_000_000, 3]}, schema={"n": pl.Int32})
    """)
    lab.trigger("fill")

    sums = tdk.json("sql", "SELECT sum(n), sum(DISTINCT n) AS once FROM lab.t")
    running = tdk.json("sql", "SELECT sum(n) OVER (PARTITION BY n) AS n FROM lab.t")

    assert sums == [{"n": 4_000_000_003, "once": 2_000_000_003}]
    assert [row["n"] for row in running] == [4_000_000_000, 4_000_000_000, 3]
