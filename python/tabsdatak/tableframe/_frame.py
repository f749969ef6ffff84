"""`TableFrame`: a Polars `LazyFrame` that stays a `TableFrame` through a chain of calls.

It is a subclass, so Polars accepts it anywhere and its whole API is inherited. Polars annotates
its methods as returning `LazyFrame`, though, which would lose the extra methods after one call.
Each such method is therefore restated below in one line that changes only the return type.
Parameters and documentation come from the installed Polars, so there is no copy to go stale. A
method that a later Polars adds works as inherited, and a test names it until it has its line.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

import polars as pl
from polars.lazyframe.group_by import LazyGroupBy

from tabsdatak._columns import column

if TYPE_CHECKING:
    from polars._typing import SchemaDefinition

_P = ParamSpec("_P")
_T = TypeVar("_T")


def _recast(value: object, kind: type[_T]) -> _T:
    """`value` as an instance of `kind`, which is its own class, a subclass or its base."""
    if type(value) is kind:
        return value
    recast = kind.__new__(kind)
    vars(recast).update(vars(value))
    return recast


def _chained(method: Callable[_P, pl.LazyFrame]) -> Callable[_P, TableFrame]:
    @functools.wraps(method)
    def restated(*args: _P.args, **kwargs: _P.kwargs) -> TableFrame:
        return _recast(method(*args, **kwargs), TableFrame)

    return restated


def _grouped(method: Callable[_P, LazyGroupBy]) -> Callable[_P, _TableGroupBy]:
    @functools.wraps(method)
    def restated(*args: _P.args, **kwargs: _P.kwargs) -> _TableGroupBy:
        return _recast(method(*args, **kwargs), _TableGroupBy)

    return restated


class TableFrame(pl.LazyFrame):
    """A table's rows, read lazily. It is a Polars `LazyFrame` with a few methods more."""

    @staticmethod
    def from_polars(data: pl.LazyFrame | pl.DataFrame) -> TableFrame:
        """The same rows as a `TableFrame`. A lazy frame stays lazy."""
        if not isinstance(data, pl.LazyFrame | pl.DataFrame):
            raise TypeError(f"expected a TableFrame or a Polars frame, not {type(data).__name__}")
        return _recast(data.lazy(), TableFrame)

    @staticmethod
    def from_pandas(data: Any) -> TableFrame:
        """The rows of a pandas `DataFrame`. Its index becomes columns, unless it numbers rows."""
        levels = [
            level if name is None else name
            for level, name in enumerate(data.index.names)
            if name not in data
            if name is not None or data.index.get_level_values(level).dtype.kind not in "iu"
        ]
        if levels:
            data = data.reset_index(levels)
        # Polars takes such a column for text, which no later number or date could widen.
        untyped = [
            pl.lit(None).alias(str(name))
            for name, values in data.items()
            if values.dtype == object and values.isna().all()
        ]
        return TableFrame.from_polars(pl.DataFrame(data).with_columns(untyped))

    @staticmethod
    def from_dict(data: Mapping[str, Any], schema: SchemaDefinition | None = None) -> TableFrame:
        """A frame from `{column: values}`. Types are inferred unless `schema` gives them."""
        return TableFrame(dict(data), schema)

    @staticmethod
    def empty(schema: SchemaDefinition | None = None) -> TableFrame:
        """A frame without rows, with the columns of `schema`."""
        return TableFrame(schema=schema)

    def to_polars(self) -> pl.LazyFrame:
        """The same query as a plain Polars `LazyFrame`. `collect()` gives a `DataFrame`."""
        return _recast(self, pl.LazyFrame)

    @property
    def schema(self) -> pl.Schema:
        """Each column's name and type."""
        return self.collect_schema()

    @property
    def columns(self) -> list[str]:
        """Each column's name."""
        return self.collect_schema().names()

    @property
    def dtypes(self) -> list[pl.DataType]:
        """Each column's type."""
        return self.collect_schema().dtypes()

    @property
    def width(self) -> int:
        """The number of columns."""
        return self.collect_schema().len()

    def is_empty(self) -> bool:
        """Whether there is no row. Runs the query as far as its first row."""
        return self.head(1).collect().is_empty()

    def extract_one(self) -> dict[str, Any] | None:
        """The sole row, or `None` if there is no row.

        Raises:
            ValueError: There is more than one row.
        """
        rows = self.head(2).collect().to_dicts()
        if len(rows) > 1:
            raise ValueError("extract_one() needs at most one row, and this frame has more")
        return rows[0] if rows else None

    def max_for(self, *cols: str | Sequence[str]) -> dict[str, Any] | None:
        """These columns of the row that is greatest by them, or `None` if there is no row."""
        return self._extreme_row(cols, greatest=True)

    def min_for(self, *cols: str | Sequence[str]) -> dict[str, Any] | None:
        """These columns of the row that is least by them, or `None` if there is no row."""
        return self._extreme_row(cols, greatest=False)

    def _extreme_row(
        self, cols: Sequence[str | Sequence[str]], *, greatest: bool
    ) -> dict[str, Any] | None:
        given = [each if isinstance(each, list | tuple) else [each] for each in cols]
        names: list[Any] = [name for each in given for name in each]
        if not names or not all(isinstance(name, str) for name in names):
            raise TypeError('name at least one column, as text: "a", "b" or ["a", "b"]')
        keys = [column(name) for name in names]
        ordered = self.select(keys).sort(keys, descending=greatest, nulls_last=True)
        return ordered.head(1).extract_one()

    def pipe(
        self,
        function: Callable[Concatenate[TableFrame, _P], _T],
        *args: _P.args,
        **kwargs: _P.kwargs,
    ) -> _T:
        """Calls `function` with this frame and the other arguments."""
        return function(self, *args, **kwargs)

    __getitem__ = _chained(pl.LazyFrame.__getitem__)
    bottom_k = _chained(pl.LazyFrame.bottom_k)
    cache = _chained(pl.LazyFrame.cache)
    cast = _chained(pl.LazyFrame.cast)
    clear = _chained(pl.LazyFrame.clear)
    clone = _chained(pl.LazyFrame.clone)
    count = _chained(pl.LazyFrame.count)
    drop = _chained(pl.LazyFrame.drop)
    drop_nans = _chained(pl.LazyFrame.drop_nans)
    drop_nulls = _chained(pl.LazyFrame.drop_nulls)
    explode = _chained(pl.LazyFrame.explode)
    fill_nan = _chained(pl.LazyFrame.fill_nan)
    fill_null = _chained(pl.LazyFrame.fill_null)
    filter = _chained(pl.LazyFrame.filter)
    first = _chained(pl.LazyFrame.first)
    gather = _chained(pl.LazyFrame.gather)
    gather_every = _chained(pl.LazyFrame.gather_every)
    head = _chained(pl.LazyFrame.head)
    inspect = _chained(pl.LazyFrame.inspect)
    interpolate = _chained(pl.LazyFrame.interpolate)
    join = _chained(pl.LazyFrame.join)
    join_asof = _chained(pl.LazyFrame.join_asof)
    join_where = _chained(pl.LazyFrame.join_where)
    last = _chained(pl.LazyFrame.last)
    lazy = _chained(pl.LazyFrame.lazy)
    limit = _chained(pl.LazyFrame.limit)
    map_batches = _chained(pl.LazyFrame.map_batches)
    match_to_schema = _chained(pl.LazyFrame.match_to_schema)
    max = _chained(pl.LazyFrame.max)
    mean = _chained(pl.LazyFrame.mean)
    median = _chained(pl.LazyFrame.median)
    merge_sorted = _chained(pl.LazyFrame.merge_sorted)
    min = _chained(pl.LazyFrame.min)
    null_count = _chained(pl.LazyFrame.null_count)
    pipe_with_schema = _chained(pl.LazyFrame.pipe_with_schema)
    pivot = _chained(pl.LazyFrame.pivot)
    quantile = _chained(pl.LazyFrame.quantile)
    remove = _chained(pl.LazyFrame.remove)
    rename = _chained(pl.LazyFrame.rename)
    reverse = _chained(pl.LazyFrame.reverse)
    select = _chained(pl.LazyFrame.select)
    select_seq = _chained(pl.LazyFrame.select_seq)
    set_sorted = _chained(pl.LazyFrame.set_sorted)
    shift = _chained(pl.LazyFrame.shift)
    slice = _chained(pl.LazyFrame.slice)
    sort = _chained(pl.LazyFrame.sort)
    sql = _chained(pl.LazyFrame.sql)
    std = _chained(pl.LazyFrame.std)
    sum = _chained(pl.LazyFrame.sum)
    tail = _chained(pl.LazyFrame.tail)
    top_k = _chained(pl.LazyFrame.top_k)
    unique = _chained(pl.LazyFrame.unique)
    unnest = _chained(pl.LazyFrame.unnest)
    unpivot = _chained(pl.LazyFrame.unpivot)
    update = _chained(pl.LazyFrame.update)
    var = _chained(pl.LazyFrame.var)
    with_columns = _chained(pl.LazyFrame.with_columns)
    with_columns_seq = _chained(pl.LazyFrame.with_columns_seq)
    with_row_index = _chained(pl.LazyFrame.with_row_index)

    group_by = _grouped(pl.LazyFrame.group_by)
    group_by_dynamic = _grouped(pl.LazyFrame.group_by_dynamic)
    rolling = _grouped(pl.LazyFrame.rolling)


class _TableGroupBy(LazyGroupBy):
    """Groups whose aggregations give a `TableFrame`."""

    having = _grouped(LazyGroupBy.having)

    agg = _chained(LazyGroupBy.agg)
    all = _chained(LazyGroupBy.all)
    first = _chained(LazyGroupBy.first)
    head = _chained(LazyGroupBy.head)
    last = _chained(LazyGroupBy.last)
    len = _chained(LazyGroupBy.len)
    map_groups = _chained(LazyGroupBy.map_groups)
    max = _chained(LazyGroupBy.max)
    mean = _chained(LazyGroupBy.mean)
    median = _chained(LazyGroupBy.median)
    min = _chained(LazyGroupBy.min)
    n_unique = _chained(LazyGroupBy.n_unique)
    quantile = _chained(LazyGroupBy.quantile)
    sum = _chained(LazyGroupBy.sum)
    tail = _chained(LazyGroupBy.tail)
