"""What goes into a run, and what comes out."""

import json
from datetime import date
from decimal import Decimal

import duckdb
import polars as pl
import pyarrow.parquet as pq
import pytest

from unit.processes import many, one, read

PIPELINE = """
import datetime, decimal, math

@transformer(["a"], ["x"])
def copy(a):
    return a.select(pl.all())

def shape(value):
    if isinstance(value, list):
        return [shape(each) for each in value]
    return None if value is None else (type(value).__name__, value.collect().rows())

@transformer(["a"] * 3, ["x"])
def shapes(plain, frame: "TableFrameSpec", frames: TableFramesSpec, *, ctx):
    ctx.set_attr("shapes", repr([shape(plain), shape(frame), shape(frames)]))

@transformer(["a", "b"], ["v", "w", "x", "y", "z"])
def untouched(*inputs):
    a, b = inputs
    return a, b[1], concat(b[:2]), None, concat(b)

@transformer([], ["v", "w", "x", "y", "z"])
def libraries(rows={"n": [1], "s": ["a"]}):
    import pandas, pyarrow
    kinds = pl.DataFrame, pl.LazyFrame, pandas.DataFrame, pyarrow.table, pyarrow.record_batch
    return tuple(kind(rows) for kind in kinds)

@transformer([], ["x"])
def wide_integers():
    n = pl.lit(2**100, pl.Int128)
    return pl.select(n=n, u=n.cast(pl.UInt128), nested=pl.struct(l=pl.concat_list(n))),

VALUES = [
    "ñ", 2**70, True, None, 0.1, -math.inf, decimal.Decimal("1.10"), datetime.date(2031, 2, 3),
    datetime.datetime(2031, 2, 3, 4, 5, 6, 7), datetime.datetime(2031, 2, 3, tzinfo=datetime.UTC),
]

@transformer([], ["x"])
def remember(state: TrxCtx, /):
    for number, value in enumerate(VALUES):
        state.set_attr(str(number), value)

@transformer([], ["x"])
def recall(ctx):
    assert repr([ctx.get_attr(str(number)) for number in range(len(VALUES))]) == repr(VALUES)

@transformer([], ["x"])
def add_attribute(ctx):
    ctx.set_attr("new", 1)
"""


def test_a_file_set_keeps_its_order_through_drift(runner):
    schema = {"id": pl.Int64, "*": pl.String, "price": pl.Decimal(9, 3)}
    current = pl.DataFrame({"id": [1], "*": ["a"], "price": [Decimal("1.125")]}, schema)
    narrow = pl.DataFrame(
        {"price": [Decimal("2.5")], "*": [7], "id": [2]},
        {"price": pl.Decimal(4, 1), "*": pl.Int8, "id": pl.Int8},
    )
    unrelated = {"gone": [date(2031, 1, 1)] * 2}
    files = runner.file_set(current, current, narrow, unrelated, current)
    result = read(*runner.outputs("copy", one(files)))
    assert result.schema == pl.Schema(schema)
    first, nulls = current.row(0), (None, None, None)
    assert result.rows() == [first, first, (2, "7", Decimal("2.5")), nulls, nulls, first]


def test_structs_in_lists_widen_by_field_name(runner):
    old = {"items": [[{"b": 1, "a": None}, None], None, []]}
    new = {"items": [[{"a": "x", "c": True, "b": 1.5}]]}
    files = runner.file_set(old, new, schema=pl.DataFrame(new).schema)
    widened = [[{"a": None, "c": None, "b": 1.0}, None], None, []]
    assert read(*runner.outputs("copy", one(files)))["items"].to_list() == widened + new["items"]


def test_a_set_without_files_is_an_empty_frame_with_its_schema(runner):
    schema = pl.Schema({"at": pl.Datetime("us", "UTC"), "tags": pl.List(pl.String)})
    result = read(*runner.outputs("copy", one(runner.file_set(schema=schema))))
    assert (result.height, result.schema) == (0, schema)


def test_slots_take_the_shape_of_their_annotation(runner):
    def shapes(slot):
        return json.loads(runner.run("shapes", slot, slot, slot)["attributes"])["shapes"]

    old, new = runner.file_set({"a": [1]}), runner.file_set({"a": [2], "b": [3]})
    first, second = ("TableFrame", [(1,)]), ("TableFrame", [(2, 3)])
    both = ("TableFrame", [(1, None), (2, 3)])
    assert shapes(one(old)) == repr([first, first, [first]])
    assert shapes(one(None)) == repr([None, None, []])
    assert shapes(many()) == repr([[], None, []])
    listed = [None, first, second]
    assert shapes(many(None, old, new)) == repr([listed, both, listed])


def test_untouched_frames_are_adopted(runner):
    files = runner.file_set({"n": [1]})
    *adopted, joined = runner.outputs("untouched", one(files), many(None, files, files))
    assert adopted == [{"adopt": [0, 0]}, {"adopt": [1, 1]}, {"adopt": [1, 1]}, None]
    assert read(joined).rows() == [(1,), (1,)]
    assert [each.name for each in runner.output_dir.iterdir()] == ["4.parquet"]


def test_frames_of_other_libraries_are_stored(runner):
    assert [read(output).rows() for output in runner.outputs("libraries")] == [[(1, "a")]] * 5


@pytest.mark.parametrize(
    "reader", [pq.read_table, lambda file: duckdb.read_parquet(file).to_arrow_table()]
)
def test_wide_integers_become_decimals_that_others_read(runner, reader):
    [output] = runner.outputs("wide_integers")
    n = Decimal(2**100)
    assert reader(output["file"]).to_pylist() == [{"n": n, "u": n, "nested": {"l": [n]}}]


def test_attributes_come_back_as_they_were_set(runner):
    stored = runner.run("remember")["attributes"]
    assert json.loads(stored)["7"] == {"$date": "2031-02-03"}
    assert runner.run("recall", attributes=stored) == {"outputs": [None], "attributes": None}
    extended = runner.run("add_attribute", attributes=stored)["attributes"]
    assert json.loads(extended) == json.loads(stored) | {"new": 1}
