"""Incremental tables as inputs, and queries over them."""

import random

import polars as pl
import pytest

from tabsdatak._runner.parquet import read_file_set
from unit.processes import encoded, one, read

OP = "@td.cdc.meta.op"
PIPELINE = """
@transformer(["a"], [Merge("x", ["n"])])
def untouched(a):
    return a
"""


@pytest.mark.parametrize("seed", range(10))
def test_deleted_rows_and_hidden_columns_are_not_seen(runner, seed):
    choose = random.Random(seed)
    parts, total = [], 0
    for _ in range(8):
        size = choose.randrange(6)
        part = pl.select(n=pl.int_range(total, total + size))
        parts.append(
            choose.choice([part, part.cast(pl.Int8), part.with_columns(pl.lit("i").alias(OP))])
        )
        total += size
    deleted = sorted(choose.sample(range(total), choose.randrange(total + 1)))
    kept = [n for n in range(total) if n not in deleted]

    frame = read_file_set(runner.file_set(*parts, schema={"n": pl.Int64}, deleted=deleted))

    assert frame.collect().to_dict(as_series=False) == {"n": kept}
    assert frame.select(pl.len()).collect().item() == len(kept)
    assert frame.slice(2, 3).collect()["n"].to_list() == kept[2:5]
    assert frame.tail(2).collect()["n"].to_list() == kept[-2:]
    assert frame.filter(pl.col("n") > 7).collect()["n"].to_list() == [n for n in kept if n > 7]


def test_a_deleted_value_cannot_fail_a_filter(runner):
    frame = read_file_set(runner.file_set({"s": ["1", "bad", "3"]}, deleted=[1]))
    assert frame.filter(pl.col("s").cast(pl.Int64) > 1).collect().rows() == [("3",)]


def test_filters_and_projections_reach_every_scan(runner):
    part = {"n": [1, 2], "wanted": [3, 4], "other": [5, 6]}
    files = runner.file_set(part, part | {OP: ["i", "u"]}, deleted=[0, 3])
    plan = read_file_set(files).filter(pl.col("n") == 2).select("wanted").explain()
    selections = [line for line in plan.splitlines() if "SELECTION" in line]
    assert ['col("n")' in line for line in selections] == [True, True], plan
    assert '"other"' not in plan
    assert "PROJECT */" not in plan


def test_a_table_with_deleted_rows_is_adopted(runner):
    files = runner.file_set({"n": [1, 2]}, deleted=[0])
    assert runner.outputs("untouched", one(files)) == [{"adopt": [0, 0]}]


@pytest.mark.parametrize(
    ("preface", "first"), [("inserts", []), ("truncate_then_inserts", [(None, "t")])]
)
def test_a_preface_shows_rows_as_changes(runner, preface, first):
    full = runner.file_set({"n": [1, 2, 3]}, deleted=[1])
    empty = runner.file_set(schema={"n": pl.Int64})
    for files, rows in [(full, [(1, "i"), (3, "i")]), (empty, [])]:
        [output] = runner.outputs("untouched", one(files | {"preface": preface}))
        assert read(output).schema == {"n": pl.Int64, OP: pl.String}
        assert read(output).rows() == first + rows


@pytest.mark.parametrize("preface", ["inserts", "truncate_then_inserts"])
def test_a_preface_has_the_columns_of_later_changes(runner, preface):
    old, unchanged = "@td.cdc.data.col.old.n", "@td.cdc.meta.unchanged"
    changes = {"n": pl.Int64, old: pl.Int64, OP: pl.String, unchanged: pl.List(pl.String)}
    fields = {"preface": preface, "change_schema": encoded(changes | {"later": pl.Int8})}

    frame = read_file_set(runner.file_set({"earlier": ["a", "b"], "n": [1, 2]}) | fields).collect()
    empty = read_file_set(runner.file_set(schema={"n": pl.Int64}) | fields).collect()

    assert frame.schema == pl.Schema(changes | {"earlier": pl.String})
    assert frame.tail(2).rows() == [(1, None, "i", [], "a"), (2, None, "i", [], "b")]
    assert empty.schema == pl.Schema(changes)
    assert empty.height == frame.height - 2


def test_a_query_joins_tables_and_keeps_its_order(runner):
    count = 300_000
    tables = {
        "shop.orders": runner.file_set(
            {"n": range(count), "c": [0, 1] * (count // 2)}, deleted=[1]
        ),
        "crm.clients": runner.file_set({"c": [1]}),
    }
    sql = 'SELECT "shop.orders".n FROM "shop.orders" JOIN "crm.clients" USING (c) ORDER BY n DESC'
    [output] = runner.query(sql, tables)["outputs"]
    assert read(output)["n"].to_list() == list(range(count - 1, 1, -2))


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        ('SELECT absent FROM "s.t"', "absent"),
        ('SELECT nonsense(s) FROM "s.t"', "nonsense"),
        ('SELECT s::int FROM "s.t"', "bad"),
    ],
)
def test_a_bad_query_says_why_and_the_runner_goes_on(runner, sql, cause):
    tables = {"s.t": runner.file_set({"s": ["bad"]})}
    error = runner.query(sql, tables)["error"]
    assert (error["code"], error["traceback"]) == ("INVALID_QUERY", "")
    assert cause in error["cause"]
    assert str(runner.folder) not in error["cause"]
    assert read(*runner.query("SELECT 1 AS n", {})["outputs"]).rows() == [(1,)]
