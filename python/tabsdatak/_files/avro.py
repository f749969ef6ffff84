"""Reads Avro, a batch of records at a time.

Polars' reader will not do: it holds the whole file, takes some cut files for whole ones, and panics
at a map, a union or an optional enum.
"""

import json
import os
from collections.abc import Callable, Iterator
from itertools import islice
from typing import IO, Any, NamedTuple

import polars as pl

from tabsdatak._errors import CodedError
from tabsdatak._files.source import Source
from tabsdatak._files.table import Table
from tabsdatak.api._bases import Loaded

_BATCH_ROWS = 16_384
_MARKER_BYTES = 16
_DECIMAL_DIGITS = 38
_PLAIN: dict[str, pl.DataType] = {
    "null": pl.Null(),
    "boolean": pl.Boolean(),
    "int": pl.Int32(),
    "long": pl.Int64(),
    "float": pl.Float32(),
    "double": pl.Float64(),
    "bytes": pl.Binary(),
    "fixed": pl.Binary(),
    "string": pl.String(),
    "enum": pl.String(),
}
_LOGICAL: dict[tuple[str, str | None], pl.DataType] = {
    ("int", "date"): pl.Date(),
    ("int", "time-millis"): pl.Time(),
    ("long", "time-micros"): pl.Time(),
    ("long", "timestamp-millis"): pl.Datetime("ms", "UTC"),
    ("long", "timestamp-micros"): pl.Datetime("us", "UTC"),
    ("long", "timestamp-nanos"): pl.Datetime("ns", "UTC"),
    ("long", "local-timestamp-millis"): pl.Datetime("ms"),
    ("long", "local-timestamp-micros"): pl.Datetime("us"),
    ("long", "local-timestamp-nanos"): pl.Datetime("ns"),
}


def load(source: Source, table: Table) -> Loaded:
    try:
        import fastavro
    except ImportError as error:
        raise source.lacks(error, "fastavro[snappy,zstandard]") from None
    with source.path.open("rb") as file:
        try:
            records = fastavro.reader(file)
        except Exception as error:
            raise _unreadable(source, error) from None
        _check_end(source, file)
        schema: Any = records.writer_schema
        is_record = isinstance(schema, dict) and schema["type"] == "record"
        types = _Types(source)
        fields = types.fields(schema) if is_record else {"value": types.of(schema)}
        fields = {name: fields[name] for name in table.selected(list(fields))}
        rows = islice(records, source.options.n_rows)
        batches = _batches(source, rows if is_record else ({"value": v} for v in rows), fields)
        return table.write_batches(batches, pl.Schema({n: t.dtype for n, t in fields.items()}))


def _check_end(source: Source, file: IO[bytes]) -> None:
    """The header and each block end with the same random bytes. `file` is just past the header."""
    body = file.tell()
    first, last = (
        os.pread(file.fileno(), _MARKER_BYTES, end - _MARKER_BYTES)
        for end in (body, source.path.stat().st_size)
    )
    if first != last:
        raise source.bad(None, "it ends in the middle of a block", "Write or copy it again.")


def _unreadable(source: Source, error: Exception) -> CodedError:
    """fastavro lets through whatever a codec or a conversion raises."""
    cause = f"it cannot be read as AVRO ({str(error) or type(error).__name__})"
    return source.bad(None, cause, "Write it again, or set `format` to what it is.")


class _Type(NamedTuple):
    dtype: pl.DataType
    # From what fastavro gives to what Polars takes, if they differ.
    convert: Callable[[Any], Any] | None = None

    def value(self, given: Any) -> Any:
        return given if given is None or self.convert is None else self.convert(given)


def _batches(
    source: Source, rows: Iterator[Any], fields: dict[str, _Type]
) -> Iterator[pl.DataFrame]:
    while True:
        try:
            batch = list(islice(rows, _BATCH_ROWS))
        except Exception as error:
            raise _unreadable(source, error) from None
        if not batch:
            return
        yield pl.DataFrame(
            pl.Series(name, [kind.value(row[name]) for row in batch], kind.dtype)
            for name, kind in fields.items()
        )


def _json_text(value: Any) -> str:
    def spell(other: object) -> str:
        return other.hex() if isinstance(other, bytes) else str(other)

    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=spell)


class _Types:
    """Translates the types of one schema, in which a name stands for a type defined before it."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._named: dict[str, _Type] = {}

    def fields(self, record: dict[str, Any]) -> dict[str, _Type]:
        return {field["name"]: self.of(field["type"]) for field in record["fields"]}

    def of(self, schema: Any) -> _Type:
        if isinstance(schema, list):
            members = [each for each in map(self.of, schema) if each.dtype != pl.Null]
            if len(members) > 1:
                return self._as_text("a union of several types")
            return members[0] if members else _Type(pl.Null())
        if isinstance(schema, str):
            if schema in _PLAIN:
                return _Type(_PLAIN[schema])
            return self._named.get(schema) or self._as_text("a record that holds itself")
        found = self._defined(schema)
        if "name" in schema:
            self._named[schema["name"]] = found
        return found

    def _defined(self, schema: dict[str, Any]) -> _Type:
        match schema["type"], schema.get("logicalType"):
            case "record" | "error", _:
                if not (fields := self.fields(schema)):
                    return self._as_text("a record without fields")
                return _Type(
                    pl.Struct({name: kind.dtype for name, kind in fields.items()}),
                    lambda record: {
                        name: kind.value(record[name]) for name, kind in fields.items()
                    },
                )
            case "array", _:
                item = self.of(schema["items"])
                return _Type(pl.List(item.dtype), lambda items: list(map(item.value, items)))
            case "map", _:
                item = self.of(schema["values"])
                return _Type(
                    pl.List(pl.Struct({"key": pl.String, "value": item.dtype})),
                    lambda pairs: [{"key": k, "value": item.value(v)} for k, v in pairs.items()],
                )
            case "bytes" | "fixed", "decimal":
                if schema["precision"] > _DECIMAL_DIGITS:
                    return _Type(pl.String(), "{:f}".format)
                return _Type(pl.Decimal(schema["precision"], schema.get("scale", 0)))
            case "string", "uuid":
                return _Type(pl.String(), str)
            case kind, logical:
                return _Type(_LOGICAL.get((kind, logical), _PLAIN[kind]))

    def _as_text(self, what: str) -> _Type:
        self._source.warn(None, f"no one type holds {what}, so its values are kept as JSON text")
        return _Type(pl.String(), _json_text)
