"""The arguments that every source of change data has."""

from collections.abc import Mapping, Sequence
from typing import Protocol

import polars as pl

from tabsdatak._checks import check_choice, check_plain_mapping, check_type, table_list
from tabsdatak._errors import invalid, shown
from tabsdatak._files.dtypes import dtype_of

_COLUMNS_FORMATS = ("columns", "struct", "map")


class ChangeSource(Protocol):
    tables: Sequence[str]
    flatten_columns: bool
    src_cfg: Mapping[str, object] | None
    types: Mapping[str, object] | None

    @property
    def columns_format(self) -> str: ...


def check(source: ChangeSource) -> None:
    if not table_list("tables", source.tables):
        raise invalid("tables is empty", "Name at least one table of the source.")
    check_choice("columns_format", source.columns_format, _COLUMNS_FORMATS)
    check_type("flatten_columns", source.flatten_columns, bool, "True or False")
    check_plain_mapping("src_cfg", source.src_cfg)
    check_plain_mapping("types", _types(source))


def _types(source: ChangeSource) -> dict[str, object]:
    if source.types is None:
        return {}
    check_type("types", source.types, Mapping, "a dict")
    return {name: _type_name(name, given) for name, given in source.types.items()}


def _type_name(column: str, given: object) -> str:
    if isinstance(given, str):
        return given
    if dtype_of(given) != pl.String:
        raise invalid(
            f"types[{shown(column)}] must be text, not {shown(given)}",
            'Write "string", pl.String or str, and cast to any other type in the function.',
        )
    return "string"


def settings(source: ChangeSource) -> dict[str, object]:
    return {
        "tables": list(source.tables),
        "columns_format": source.columns_format,
        "flatten_columns": source.flatten_columns,
        "src_cfg": dict(source.src_cfg or {}),
        "types": _types(source),
    }
