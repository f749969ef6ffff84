"""File sets to frames, and frames to plain Parquet."""

import base64
import functools
from itertools import groupby
from typing import TYPE_CHECKING, Final

import polars as pl

from tabsdatak._columns import column
from tabsdatak._errors import CodedError
from tabsdatak._runner.protocol import FileSet
from tabsdatak.tableframe import TableFrame

if TYPE_CHECKING:
    from polars._typing import PolarsDataType

COMPRESSION: Final = "snappy"


def read_file_set(file_set: FileSet) -> TableFrame:
    parts: list[pl.LazyFrame] = []
    for drifted, files in groupby(file_set["files"], key=lambda file: file["drifted"]):
        paths = [file["path"] for file in files]
        if drifted:
            parts += (_conform(scan([path]), _schema(file_set["schema"])) for path in paths)
        else:
            parts.append(scan(paths))
    if not parts:
        return TableFrame.empty(_schema(file_set["schema"]))
    return TableFrame.from_polars(pl.concat(parts))


def scan(paths: list[str]) -> pl.LazyFrame:
    return pl.scan_parquet(paths, glob=False, hive_partitioning=False, credential_provider=None)


def write(frame: pl.LazyFrame, path: str) -> None:
    """Streams `frame` to a file that any Parquet reader opens."""
    casts = [
        column(name).cast(portable)
        for name, dtype in frame.collect_schema().items()
        if (portable := _portable(dtype, name)) != dtype
    ]
    if casts:
        frame = frame.with_columns(casts)
    frame.sink_parquet(path, compression=COMPRESSION, engine="streaming", credential_provider=None)


@functools.lru_cache(maxsize=64)
def _schema(encoded: str) -> pl.Schema:
    return pl.read_ipc_stream(base64.b64decode(encoded)).schema


def _conform(frame: pl.LazyFrame, schema: pl.Schema) -> pl.LazyFrame:
    present = frame.collect_schema()
    # `with_columns`, because a selection of nothing but literals would have one row.
    return frame.with_columns(
        _widen(column(name), present.get(name), dtype).alias(name) for name, dtype in schema.items()
    ).select(map(column, schema))


def _widen(value: pl.Expr, old: "PolarsDataType | None", new: "PolarsDataType") -> pl.Expr:
    """A cast that also adds what is absent (`old` is `None`), and matches struct fields by name."""
    match old, new:
        case None, _:
            return pl.lit(None).cast(new)
        case pl.List(inner=old_item), pl.List(inner=new_item) if old != new:
            return value.list.eval(_widen(pl.element(), old_item, new_item)).cast(new)
        case pl.Struct() as before, pl.Struct() as after if old != new:
            types = before.to_schema()
            values = {name: value.struct[number] for number, name in enumerate(types)}
            fields = (
                _widen(values.get(name, value), types.get(name), dtype).alias(name)
                for name, dtype in after.to_schema().items()
            )
            return pl.when(value.is_not_null()).then(pl.struct(fields))
    return value.cast(new)


def _portable(dtype: "PolarsDataType", name: str) -> "PolarsDataType":
    """`dtype` without the types that only Polars reads."""
    match dtype:
        case pl.Int128() | pl.UInt128():
            return pl.Decimal(38, 0)
        case pl.List():
            return pl.List(_portable(dtype.inner, name))
        case pl.Array():
            return pl.Array(_portable(dtype.inner, name), dtype.size)
        case pl.Map():
            return pl.Map(_portable(dtype.key, name), _portable(dtype.value, name))
        case pl.Struct():
            return pl.Struct({each.name: _portable(each.dtype, name) for each in dtype.fields})
        case pl.Object():
            raise CodedError(
                "FUNCTION_FAILED",
                f"column {name!r} holds Python objects, which cannot be stored",
                "Turn them into text, numbers, lists or structs, or drop the column.",
            )
    return dtype
