"""Avro, in bounded memory.

Polars encodes only a whole frame and only naive timestamps, and it loses the sign of some decimals.
But a container file is a header and then independent blocks, each closed by the header's marker. So
Polars encodes a batch at a time, and the blocks follow one header of ours, whose schema says which
timestamps are instants and which bytes are decimals.
"""

import io
import json
import re
from functools import partial
from typing import IO, TYPE_CHECKING, Any, Literal

import polars as pl

from tabsdatak._columns import column
from tabsdatak._errors import CodedError, invalid
from tabsdatak._files.write_values import holds_objects, map_leaves

if TYPE_CHECKING:
    from polars._typing import PolarsDataType

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_NAME_RULE = "Avro's names have only ASCII letters, digits and `_`, and start with no digit."
_MAGIC = b"Obj\x01"
_MARKER_BYTES = 16
_BLOCK_ROWS = 16_384


def write_avro(
    frame: pl.LazyFrame,
    file: IO[bytes],
    compression: Literal["uncompressed", "snappy", "deflate"] = "uncompressed",
    name: str = "",
) -> None:
    name = "row" if name == "" else name  # Polars' default, which Avro does not allow
    if not all(map(_NAME.fullmatch, name.split("."))):
        raise invalid(f"a record cannot be named {name!r} in Avro", _NAME_RULE)

    def encode(rows: pl.DataFrame) -> bytes:
        encoded = io.BytesIO()
        rows.rechunk().write_avro(encoded, compression=compression, name=name)
        return encoded.getvalue()

    schema = frame.collect_schema()
    frame = frame.select(
        map_leaves(column(each), dtype, partial(_for_avro, name=each)).alias(each)
        for each, dtype in schema.items()
    )
    empty = encode(pl.DataFrame(schema=frame.collect_schema()))
    marker = empty[-_MARKER_BYTES:]
    record, _ = json.JSONDecoder().raw_decode(empty[empty.index(b'{"') :].decode(errors="replace"))
    _amend([record], pl.Struct(schema))
    codec = "null" if compression == "uncompressed" else compression
    file.write(_header({"avro.schema": json.dumps(record), "avro.codec": codec}) + marker)
    for batch in frame.collect_batches(chunk_size=_BLOCK_ROWS, engine="streaming"):
        if batch.height:
            encoded = encode(batch)
            file.write(encoded[encoded.index(marker) + _MARKER_BYTES :])


def _for_avro(value: pl.Expr, dtype: "PolarsDataType", name: str) -> pl.Expr:
    """A value in a type that holds all of it, and that Avro's readers know."""
    match dtype:
        case pl.Int8() | pl.Int16() | pl.UInt8() | pl.UInt16():
            return value.cast(pl.Int32)
        case pl.UInt32():
            return value.cast(pl.Int64)
        case pl.UInt64() | pl.Decimal():
            return value.to_physical().map_batches(_signed_bytes, pl.Binary, is_elementwise=True)
        case pl.Float16():
            return value.cast(pl.Float32)
        case pl.Int128() | pl.UInt128() | pl.Categorical() | pl.Enum() | pl.Null():
            return value.cast(pl.String)
        case pl.Datetime(time_unit="ns", time_zone=str()):
            return value.dt.convert_time_zone("UTC").dt.to_string("iso:strict")
        case pl.Datetime(time_unit="ns") | pl.Time() | pl.Duration():
            return value.dt.to_string("iso:strict")
        case pl.Datetime(time_zone=str()):
            return value.dt.epoch(dtype.time_unit).cast(pl.Datetime(dtype.time_unit))
        case pl.Object():
            raise holds_objects(name)
    return value


def _signed_bytes(numbers: pl.Series) -> pl.Series:
    """Two's complement, with the highest byte first."""
    encoded = [
        None if each is None else each.to_bytes(each.bit_length() // 8 + 1, "big", signed=True)
        for each in numbers.to_list()
    ]
    return pl.Series(encoded, dtype=pl.Binary)


def _amend(union: Any, dtype: "PolarsDataType") -> None:
    """Adds logical types to the union with null that Polars wrote for `dtype`, and checks names."""
    avro = union[-1]
    match dtype:
        case pl.UInt64():
            _amend(union, pl.Decimal(20, 0))
        case pl.Decimal(precision=precision, scale=scale):
            decimal = {"type": "bytes", "logicalType": "decimal"}
            union[-1] = decimal | {"precision": precision, "scale": scale}
        case pl.Struct():
            for field, written in zip(dtype.fields, avro["fields"], strict=True):
                if not _NAME.fullmatch(field.name):
                    cause = f"a column or field cannot be named {field.name!r} in Avro"
                    raise CodedError("VALUE_ERROR", cause, f"Rename it. {_NAME_RULE}")
                _amend(written["type"], field.dtype)
        case pl.List() | pl.Array():
            _amend(avro["items"], dtype.inner)
        case pl.Map():
            _amend(avro["items"], pl.Struct({"key": dtype.key, "value": dtype.value}))
        case pl.BaseExtension():
            _amend(union, dtype.ext_storage())
        case pl.Datetime(time_unit="ms" | "us", time_zone=str()):
            avro["logicalType"] = avro["logicalType"].removeprefix("local-")


def _header(metadata: dict[str, str]) -> bytes:
    texts = (text.encode() for entry in metadata.items() for text in entry)
    entries = b"".join(_count(len(text)) + text for text in texts)
    return _MAGIC + _count(len(metadata)) + entries + _count(0)


def _count(count: int) -> bytes:
    """Avro's `long`: doubled, as it is not negative, then seven bits at a time."""
    encoded, rest = bytearray(), count << 1
    while rest >= 0x80:
        encoded.append(rest & 0x7F | 0x80)
        rest >>= 7
    return bytes([*encoded, rest])
