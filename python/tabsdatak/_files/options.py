"""The formats that readers know, and their options in `format_cfg`."""

import codecs
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import polars as pl

from tabsdatak._errors import invalid, shown
from tabsdatak._files.dtypes import dtype_of
from tabsdatak._files.option_names import effective_options

LOSSY = "utf8-lossy"

_EXTENSIONS = {
    "CSV": (".csv", ".tsv", ".psv", ".txt"),
    "JSON": (".json", ".jsonl", ".ndjson"),
    "PARQUET": (".parquet", ".pq"),
    "AVRO": (".avro",),
    "EXCEL": (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
    "LOG": (".log",),
}


def format_of(name: str) -> str | None:
    """The format that a file's extension stands for, past `.gz` or `.zst`."""
    extension = PurePosixPath(name.lower().removesuffix(".gz").removesuffix(".zst")).suffix
    return next((each for each, known in _EXTENSIONS.items() if extension in known), None)


@dataclass(frozen=True)
class Options:
    """One format's options. Where a default is `None`, the file itself decides."""

    encoding: str | None = None
    separator: str | None = None
    quote_char: str | None = '"'
    comment_prefix: str | None = None
    sheet_name: str | None = None
    sheet_id: int | None = None
    has_header: bool | None = None
    skip_lines: int | None = None
    skip_rows: int | None = None
    skip_rows_after_header: int | None = None
    skip_footer: int | None = None
    n_rows: int | None = None
    row_index_name: str | None = None
    row_index_offset: int = 0
    truncate_ragged_lines: bool = False
    missing_columns: str = "raise"
    raise_if_empty: bool = True
    new_columns: Sequence[str] = ()
    columns: Sequence[str] | Sequence[int] | None = None
    schema: Mapping[str, pl.DataType] | None = None
    schema_overrides: Mapping[str, pl.DataType] = field(default_factory=dict)
    infer_schema: bool = True
    null_values: str | Sequence[str] | Mapping[str, str] | None = None
    empty_string_is_null: bool = True
    strip_spaces: bool = True
    try_parse_dates: bool = True
    decimal_comma: bool | None = None
    day_first: bool | None = None

    @property
    def places_header(self) -> bool:
        return self.skip_rows is not None or self.skip_lines is not None

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "Options":
        """From options that `check_read_options` has returned."""
        values = dict(given)
        if values.pop("infer_schema_length", None) == 0:  # any other length means every row here
            values["infer_schema"] = False
        if (header_row := values.pop("read_options", {}).get("header_row")) is not None:
            values["skip_rows"] = header_row
        for name in {"schema", "schema_overrides"} & values.keys():
            values[name] = {column: dtype_of(dtype) for column, dtype in values[name].items()}
        values["schema_overrides"] = values.get("schema", {}) | values.get("schema_overrides", {})
        return cls(**values)


class _Rule(NamedTuple):
    expected: str
    holds: Callable[[Any], bool]


def _is_count(value: object) -> bool:
    return type(value) is int and value >= 0


def _is_text(value: object) -> bool:
    return isinstance(value, str)


def _is_list(value: object, holds: Callable[[object], bool]) -> bool:
    return isinstance(value, list | tuple) and all(map(holds, value))


def _is_names(value: Any) -> bool:
    return _is_list(value, _is_text) and len(set(value)) == len(value)


def _is_character(value: object) -> bool:
    return isinstance(value, str) and len(value.encode()) == 1 and value not in "\r\n"


def _is_encoding(value: Any) -> bool:
    try:
        return value == LOSSY or _is_text(codecs.getincrementaldecoder(value)().decode(b""))
    except (LookupError, TypeError, ValueError):
        return False


def _is_schema(value: object) -> bool:
    return isinstance(value, Mapping) and all(
        _is_text(name) and dtype_of(dtype) is not None for name, dtype in value.items()
    )


def _is_null_values(value: object) -> bool:
    texts = [*value, *value.values()] if isinstance(value, Mapping) else value
    return _is_text(value) or _is_list(texts, _is_text)


_FLAG = _Rule("True or False", lambda value: isinstance(value, bool))
_COUNT = _Rule("a whole number from 0", _is_count)
_TEXT = _Rule("text", lambda value: _is_text(value) and value != "")
_SCHEMA = _Rule("a dict of column names and Polars types", _is_schema)
_LINES = {
    "n_rows": _COUNT,
    "row_index_name": _Rule(
        "a name that does not start with @td.",
        lambda value: _TEXT.holds(value) and not value.startswith("@td."),
    ),
    # Half of what the index's type holds, so that no file overflows it.
    "row_index_offset": _Rule(
        f"a whole number from 0 to {2**31:,}", lambda value: _is_count(value) and value <= 2**31
    ),
}
_ROWS = _LINES | {
    "columns": _Rule(
        "a list of distinct names or of positions",
        lambda value: bool(value) and (_is_names(value) or _is_list(value, _is_count)),
    ),
}
_ENCODED = {"encoding": _Rule("the name of an encoding, such as 'cp1252'", _is_encoding)}
_TYPED = {
    "schema": _SCHEMA,
    "schema_overrides": _SCHEMA,
    "infer_schema_length": _Rule("None or a count", lambda n: n is None or _is_count(n)),
    "try_parse_dates": _FLAG,
    "day_first": _FLAG,
}
_GRID = {
    "has_header": _FLAG,
    "skip_rows": _COUNT,
    "skip_rows_after_header": _COUNT,
    "skip_footer": _COUNT,
    "raise_if_empty": _FLAG,
    "new_columns": _Rule("a list of distinct names", _is_names),
    "infer_schema": _FLAG,
    "null_values": _Rule("text, a list of texts, or a dict of a text per column", _is_null_values),
    "decimal_comma": _FLAG,
    "strip_spaces": _FLAG,
}
_CSV = {
    "separator": _Rule("one ASCII character", _is_character),
    "quote_char": _Rule("one ASCII character or None", lambda c: c is None or _is_character(c)),
    "comment_prefix": _TEXT,
    "skip_lines": _COUNT,
    "truncate_ragged_lines": _FLAG,
    "missing_columns": _Rule("'insert' or 'raise'", lambda value: value in ("insert", "raise")),
    "empty_string_is_null": _FLAG,
}
_EXCEL = {
    "sheet_name": _TEXT,
    "sheet_id": _Rule("a whole number from 1", lambda value: _is_count(value) and value > 0),
    "read_options": _Rule(
        "{'header_row': a whole number from 0}",
        lambda value: (
            isinstance(value, Mapping)
            and list(value) == ["header_row"]
            and _is_count(value["header_row"])
        ),
    ),
}
_RULES = {
    "CSV": _ROWS | _ENCODED | _TYPED | _GRID | _CSV,
    "EXCEL": _ROWS | _TYPED | _GRID | _EXCEL,
    "JSON": _ROWS | _ENCODED | _TYPED,
    "PARQUET": _ROWS,
    "AVRO": _ROWS,
    "LOG": _LINES | _ENCODED,
}
_COUNTERPARTS: dict[str, Sequence[Callable[..., object]]] = {
    "CSV": (pl.read_csv, pl.scan_csv),
    "EXCEL": (pl.read_excel,),
    "JSON": (pl.read_json, pl.read_ndjson, pl.scan_ndjson),
    "PARQUET": (pl.read_parquet, pl.scan_parquet),
    "AVRO": (pl.read_avro,),
    "LOG": (pl.read_lines, pl.scan_lines),
}


def check_read_options(file_format: str, given: Mapping[str, object]) -> dict[str, object]:
    """Returns the options that take effect."""
    rules = _RULES.get(file_format)
    if rules is None:
        raise invalid(
            f"format_cfg cannot have options for {file_format}",
            f"Give them for one of {', '.join(_RULES)}.",
        )
    options = effective_options(given, rules, _COUNTERPARTS[file_format], f"reading {file_format}")
    for name, value in options.items():
        if not rules[name].holds(value):
            raise invalid(
                f"the {file_format} option {name} must be {rules[name].expected}, "
                f"not {shown(value)}"
            )
    for one, other in (("sheet_name", "sheet_id"), ("skip_rows", "read_options")):
        if one in options and other in options:
            raise invalid(f"{one} and {other} cannot both be set", "Keep one of them.")
    if options.get("separator", ",") == options.get("quote_char", '"'):
        raise invalid("separator and quote_char must differ")
    return options
