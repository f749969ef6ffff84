import inspect

import pandas as pd
import polars as pl
import pytest
from polars.lazyframe.group_by import LazyGroupBy

from tabsdatak.tableframe import TableFrame, datatypes, expr, selectors
from tabsdatak.tableframe.functions import col, concat, lit, when

pytestmark = pytest.mark.filterwarnings("error")

ORDERS = TableFrame.from_dict(
    {"id": [1, 2, 3, 4], "client": list("abab"), "total": [5, 9, None, 9]}
)


@pytest.mark.parametrize(
    ("theirs", "ours"), [(pl.LazyFrame, TableFrame), (LazyGroupBy, type(ORDERS.group_by("id")))]
)
def test_every_chaining_method_of_polars_is_restated(theirs, ours):
    chaining = {
        name
        for name, method in vars(theirs).items()
        if inspect.isfunction(method) and not name.startswith("_")
        if method.__annotations__.get("return") in ("LazyFrame", "LazyGroupBy")
    }
    assert len(chaining) > 10
    assert chaining - set(vars(ours)) == set()


def test_a_chain_stays_a_table_frame():
    names = pl.LazyFrame({"client": ["a", "b"], "name": ["Ann", "Bo"]})
    chain = ORDERS.filter(col("id") > 1).join(names, on="client").group_by("name")
    result = chain.having(pl.len() > 1).agg(col("total").sum()).pipe(lambda frame: frame[:5])
    assert type(result) is TableFrame
    assert result.extract_one() == {"name": "Bo", "total": 18}


def test_polars_takes_a_table_frame():
    plain = ORDERS.to_polars()
    assert type(plain) is pl.LazyFrame
    assert type(ORDERS) is TableFrame
    assert pl.concat([plain, ORDERS]).collect().height == 8
    assert plain.join(ORDERS, on="id").collect().height == 4


def test_nothing_runs_until_asked():
    failing = ORDERS.with_columns(col("client").cast(datatypes.Int64))
    assert failing.columns == ["id", "client", "total"]
    assert (failing.schema["client"], failing.dtypes[1], failing.width) == (pl.Int64, pl.Int64, 3)
    with pytest.raises(pl.exceptions.InvalidOperationError):
        failing.collect()


def test_empty_frames():
    empty = TableFrame.empty({"id": pl.Int8})
    assert (empty.is_empty(), TableFrame.empty().is_empty(), ORDERS.is_empty()) == (
        True,
        True,
        False,
    )
    assert (empty.extract_one(), empty.max_for("id"), empty.min_for("id")) == (None, None, None)


def test_extract_one_refuses_to_choose():
    with pytest.raises(ValueError, match="at most one row"):
        ORDERS.extract_one()


def test_extremes_come_from_one_row_and_pass_over_nulls():
    assert ORDERS.max_for("total", "id") == {"total": 9, "id": 4}
    assert ORDERS.min_for("total", "client") == {"total": 5, "client": "a"}
    assert ORDERS.max_for("client", "id") == {"client": "b", "id": 4}


@pytest.mark.parametrize("name", ["@td.cdc.meta.op", "*", "^.*$"])
def test_any_column_name_works(name):
    assert TableFrame.from_dict({name: ["d", "i"], "other": [1, 2]}).max_for(name) == {name: "i"}


def test_a_named_pandas_index_is_kept():
    sums = pd.DataFrame({"k": ["a", "a"], "v": [1, 2]}).groupby("k").sum()
    assert TableFrame.from_pandas(sums).extract_one() == {"k": "a", "v": 3}
    assert TableFrame.from_pandas(pd.DataFrame({"v": [1]}, index=[7])).columns == ["v"]


def test_an_unnamed_pandas_index_is_kept_unless_it_numbers_rows():
    days = pd.date_range("2031-01-01", periods=1)
    dated = TableFrame.from_pandas(pd.DataFrame({"v": [1]}, index=days))
    assert dated.extract_one() == {"index": days[0], "v": 1}
    nested = TableFrame.from_pandas(pd.DataFrame({"v": [1]}, index=[["a"], [7]]))
    assert nested.extract_one() == {"level_0": "a", "v": 1}


def test_a_pandas_column_of_nothing_has_no_type():
    nothing = TableFrame.from_pandas(pd.DataFrame({"n": [None, None]})).collect()
    assert (nothing.schema, nothing.height) == ({"n": pl.Null}, 2)
    text = pd.DataFrame({"some": ["a", None], "none": pd.Series([None, None], dtype="string")})
    assert TableFrame.from_pandas(text).dtypes == [pl.String, pl.String]


def test_extremes_take_a_list_of_names():
    assert ORDERS.max_for(["total", "id"]) == {"total": 9, "id": 4}
    assert ORDERS.min_for(["id"]) == {"id": 1}
    with pytest.raises(TypeError, match="as text"):
        ORDERS.max_for(col("id"))


def test_concat():
    assert concat([]) is None
    assert concat([None, None]) is None
    assert concat([None, ORDERS]) is ORDERS
    mixed = concat([ORDERS.select("id"), None, pl.DataFrame({"x": [1]})], how="diagonal_relaxed")
    assert mixed.collect().rows() == [(1, None), (2, None), (3, None), (4, None), (None, 1)]
    with pytest.raises(TypeError, match="list of frames"):
        concat(ORDERS)


def test_expressions_and_selectors_are_polars_own():
    size = when(col("total") > 5).then(lit("big")).alias("size")
    assert isinstance(size, expr.Expr)
    assert ORDERS.with_columns(size).select(selectors.string()).columns == ["client", "size"]
