"""The arguments that every source of change data has."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from tabsdatak._checks import check_choice, check_plain_mapping, check_type, table_list
from tabsdatak._errors import invalid, shown

_COLUMNS_FORMATS = ("columns", "struct", "map")


class ChangeSource(Protocol):
    tables: Sequence[str]
    flatten_columns: bool
    src_cfg: Mapping[str, object] | None
    types: Mapping[str, str] | None

    @property
    def columns_format(self) -> str: ...


def check(source: ChangeSource) -> None:
    if not table_list("tables", source.tables):
        raise invalid("tables is empty", "Name at least one table of the source.")
    check_choice("columns_format", source.columns_format, _COLUMNS_FORMATS)
    check_type("flatten_columns", source.flatten_columns, bool, "True or False")
    check_plain_mapping("src_cfg", source.src_cfg)
    for name, value in source.types.items() if isinstance(source.types, Mapping) else ():
        if not isinstance(value, str):
            raise invalid(
                f"types[{shown(name)}] must be text, not {shown(value)}",
                'Write "string", in quotes, to read the column as text.',
            )
    check_plain_mapping("types", source.types)


def settings(source: ChangeSource) -> dict[str, object]:
    return {
        "tables": list(source.tables),
        "columns_format": source.columns_format,
        "flatten_columns": source.flatten_columns,
        "src_cfg": dict(source.src_cfg or {}),
        "types": dict(source.types or {}),
    }
