"""What `PostgresSrc` and `MySQLSrc` share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import polars as pl

from tabsdatak._checks import check_list, check_plain_mapping, check_type
from tabsdatak._errors import CodedError, counted, invalid, shown
from tabsdatak._files.dtypes import dtype_of
from tabsdatak.api import Src
from tabsdatak.api._context import Attribute, TrxCtx, tag
from tabsdatak.conn import _sql_overrides

if TYPE_CHECKING:
    from polars._typing import PolarsDataType, PythonDataType

_MAX_QUERIES = 1000


@dataclass
class SqlSrc(Src):
    """Queries that are read from one snapshot. One slot per query.

    Attributes:
        queries: One statement each. `:name` is bound to the function's attribute of that name.
        transactional: Accepted, and always on.
        schema_overrides: One `{column: dtype}` or `None` per query. An override that would change
            a value fails the run; `String` reads any column as text.
        initial_values: What `:name` is until the function sets that attribute.
        src_cfg: No key takes effect; see "Settings dicts" in docs/python.md.
    """

    queries: Sequence[str]
    transactional: bool = True
    schema_overrides: "Sequence[Mapping[str, PolarsDataType | PythonDataType] | None] | None" = None
    initial_values: Mapping[str, Attribute] | None = None
    src_cfg: Mapping[str, object] | None = None

    def __post_init__(self) -> None:
        check_list("queries", self.queries, str, "SQL texts")
        if not 1 <= len(self.queries) <= _MAX_QUERIES:
            raise invalid(f"queries must hold 1 to {_MAX_QUERIES:,} queries")
        check_type("transactional", self.transactional, bool, "True or False")
        check_plain_mapping("src_cfg", self.src_cfg)
        self._check_initial_values()
        self._overrides = self._read_overrides()

    def _check_initial_values(self) -> None:
        if self.initial_values is None:
            return
        check_type("initial_values", self.initial_values, Mapping, "a dict")
        try:
            TrxCtx(self.initial_values)
        except TypeError as error:
            raise invalid(f"initial_values: {error}") from None

    def _read_overrides(self) -> list[dict[str, pl.DataType]]:
        given = self.schema_overrides
        if given is None:
            return [{} for _ in self.queries]
        check_list("schema_overrides", given, Mapping | None, "dicts or None")
        if len(given) != len(self.queries):
            raise invalid(
                f"schema_overrides has {counted(len(given), 'item')}, "
                f"and queries has {len(self.queries):,}",
                "Give one for each query, with None where nothing is overridden.",
            )
        return [
            {name: _dtype(name, dtype) for name, dtype in (each or {}).items()} for each in given
        ]

    def _slot_count(self) -> int:
        return len(self.queries)

    def _settings(self) -> dict[str, object]:
        values = self.initial_values or {}
        return {
            "queries": list(self.queries),
            "schema_overrides": [
                {name: _sql_overrides.read_as(dtype) for name, dtype in each.items()}
                for each in self._overrides
            ],
            "initial_values": {name: tag(value) for name, value in values.items()},
            "src_cfg": dict(self.src_cfg or {}),
        }

    def _adjust(self, slot: int, rows: pl.LazyFrame) -> pl.LazyFrame:
        try:
            return _sql_overrides.apply(self._overrides[slot], rows)
        except CodedError as error:
            raise CodedError(error.code, f"query {slot + 1}: {error._cause}", error._fix) from None


def _dtype(name: object, given: "PolarsDataType | PythonDataType") -> pl.DataType:
    check_type("a column's name in schema_overrides", name, str, "text")
    dtype = dtype_of(given)
    if dtype is None or dtype == pl.Null:
        raise invalid(
            f"schema_overrides gives {shown(name)} the type {shown(given)}",
            "Use a type of tabsdatak.tableframe.datatypes, such as String or Int64.",
        )
    return dtype
