"""Appending, replacing and merging, in Postgres and in MySQL."""

import random

import polars as pl
import pytest

from e2e.sql_destination_helpers import SYSTEMS, Sink, Target, merging
from harness import OP

UNCHANGED, OLD_ID = "@td.cdc.meta.unchanged", "@td.cdc.data.col.old.id"
CHANGE = {"id": pl.Int32, "v": pl.String, OP: pl.String, OLD_ID: pl.Int32}
CHANGE |= {UNCHANGED: pl.List(pl.String)}


@pytest.fixture(params=SYSTEMS)
def target(request):
    return Target.of(request)


def changes(*rows):
    """Each row is an id, a value and an op, and maybe an old id and the unchanged columns."""
    return pl.DataFrame([(*row, None, None)[:5] for row in rows], CHANGE, orient="row")


def test_append_creates_tables_and_adds_columns_only_if_told_to(tdk, target):
    sink = Sink(tdk, target, ["t", "empty", "unwritten"])
    sink.send({"id": [1], "@td.file.path": ["x"]}, pl.DataFrame(schema={"n": pl.Int8}), None)
    assert target.tables() == {"t", "empty", "tabletide_deliveries"}

    wider = {"v": ["b"], "id": [2]}
    error = sink.refusal(wider, None, {"n": [1]})
    assert 'has no column "v"' in error
    assert 'schema_evolution="update"' in error
    assert "unwritten" not in target.tables()

    sink.aim(["t"], 'schema_evolution="update"')
    sink.send(wider)
    sink.send({"id": [3]})
    assert target.held() == [(1, None), (2, "b"), (3, None)]
    assert target.held("tabletide_deliveries", "subscriber, delivery") == [("sink/send", 3)]


def test_odd_names_and_texts_are_quoted_and_many_rows_all_arrive(tdk, target, sized):
    quote = target.pick('"', "`")
    table = quote + "T\"`'; DROP TABLE t; --".replace(quote, quote * 2) + quote
    names = ["select", "a\"b`c'd\\", "ñ ?", "$1", "x), (y"]
    texts = ["'); DROP TABLE t; --", "\\.", "\\N", "NULL", "", "\t\r\n\\", "\\'", "🌊\x1a", None]
    count = sized(12_000, 500_000)
    numbers = pl.int_range(count, eager=True)
    values = pl.Series(texts).gather(numbers % len(texts))
    frame = pl.DataFrame({"id": numbers} | dict.fromkeys(names, values))

    sink = Sink(tdk, target, [table])
    sink.send(frame)
    assert target.held(table) == frame.rows()

    sink.aim([table], merging(["id", names[1]]))
    target.db.execute(f"CREATE INDEX by_id ON {table} (id)")
    sink.send(frame.head(8).with_columns(select=pl.lit("new")))
    assert [row[1] for row in target.held(table)[:10]] == ["new"] * 8 + [None, texts[0]]


def test_replace_keeps_the_definition_and_after_a_failure_the_old_rows(tdk, target):
    target.db.execute(
        "CREATE TABLE t (id int PRIMARY KEY, origin varchar(9) DEFAULT 'default')",
        "CREATE TABLE kid (id int PRIMARY KEY, t int, FOREIGN KEY (t) REFERENCES t (id))",
    )
    sink = Sink(tdk, target, ["t", "kid"], '"replace"')
    sink.send({"id": [1]}, {"id": [10], "t": [1]})
    sink.send({"id": [2]}, {"id": [20], "t": [2]})

    error = sink.refusal({"id": [3]}, {"id": [30, 30], "t": [3, 3]})
    assert error.startswith("DESTINATION_REFUSED")
    assert (target.held(), target.held("kid")) == ([(2, "default")], [(20, 2)])

    sink.send(None, pl.DataFrame())
    assert (target.held(), target.held("kid")) == ([(2, "default")], [])


def test_merge_applies_changes_and_keeps_the_columns_that_it_is_not_given(tdk, target):
    target.db.execute(
        "CREATE TABLE t (id int PRIMARY KEY, v varchar(9) NOT NULL UNIQUE, own int DEFAULT 0)",
        "INSERT INTO t VALUES (1, 'a', 1), (2, 'b', 2), (3, 'c', 3)",
    )
    sink = Sink(tdk, target, ["t"], merging(["id"]))
    sink.send(
        changes(
            (1, "A", "u"),
            (2, None, "d"),
            (7, None, "u", 3, ["v"]),
            (3, "b", "i"),
            (3, None, "d"),
            (4, "b", "i"),
        )
    )
    merged = [(1, "A", 1), (4, "b", 0), (7, "c", 0)]
    assert target.held() == merged

    assert sink.refusal(changes((5, "A", "i"))).startswith("DESTINATION_REFUSED")
    assert 'leaves "v" unchanged' in sink.refusal(changes((5, None, "u", None, ["v"])))
    assert target.held() == merged

    sink.send(changes((8, "x", "i"), (None, None, "t"), (9, "y", "i")))
    assert target.held() == [(9, "y", 0)]


def test_random_changes_merge_as_they_do_one_by_one(tdk, target, sized):
    rng, model = random.Random(5), {}
    sink = Sink(tdk, target, ["t"], merging(["id"]))
    for _ in range(sized(4, 30)):
        rows = []
        for _ in range(40):
            op, key = rng.choices("iudt", [30, 50, 15, 1])[0], rng.randrange(30)
            if op == "u" and model:
                old, value = rng.choice(sorted(model)), rng.choice([None, f"{rng.random()}"])
                key, before = rng.choice([old, key]), model.pop(old)
                model[key] = value or before
                rows.append((key, value, op, old, [] if value else ["v"]))
            elif op == "i":
                model[key] = f"{rng.random()}"
                rows.append((key, model[key], op))
            elif op in "dt":
                model = {k: v for k, v in model.items() if op == "d" and k != key}
                rows.append((key, None, op))
        sink.send(changes(*rows))
        assert dict(target.held()) == model


def test_keys_that_only_the_column_takes_for_equal_are_refused(tdk, target):
    if target.system == "postgres":
        target.db.execute("CREATE EXTENSION citext", "CREATE TABLE t (k citext, v int)")
    else:
        target.db.execute("CREATE TABLE t (k varchar(9) COLLATE utf8mb4_0900_ai_ci, v int)")
    sink = Sink(tdk, target, ["t", "created"], merging(["k"], ["k"]))
    alike = {"k": ["ab", "AB", "ab "], "v": [1, 2, 3]}

    assert 'column "k" takes the key' in sink.refusal(alike, None)
    sink.send({"k": ["ab"], "v": [1]}, alike)
    assert 'column "k" takes the key "AB"' in sink.refusal({"k": ["AB"], "v": [2]}, None)
    sink.send({"k": ["AB"], OP: ["d"]}, {"k": ["AB"], OP: ["d"]})
    assert (target.held(), target.held("created")) == ([("ab", 1)], [("ab", 1), ("ab ", 3)])

    sink.send({"k": ["ab", "Ab"], "v": [None, 5], OP: ["d", "i"]}, None)
    assert target.held() == [("Ab", 5)]


def test_a_deferred_constraint_is_checked_before_the_plan_commits(tdk, db):
    db.execute(
        """CREATE TABLE t (
            id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
            place int UNIQUE DEFERRABLE,
            boss int REFERENCES t DEFERRABLE INITIALLY DEFERRED)"""
    )
    target = Target("postgres", db)
    sink = Sink(tdk, target, ["t"], merging(["id"]))
    sink.send({"id": [1, 2], "place": [1, 2], "boss": [2, None]})
    sink.send({"id": [1, 2], "place": [2, 1]})

    plan = sink.send({"id": [2], OP: ["d"]}, status=8)
    assert (plan["status"], "t_boss_fkey" in plan["error"]) == ("failed", True)
    assert target.held() == [(1, 2, 2), (2, 1, None)]
