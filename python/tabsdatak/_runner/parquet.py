"""File sets to frames, and frames to plain Parquet.

Deleted rows are dropped by `is_in` on the scan's own row index. Polars pushes a reader's filters
and projections past that into the scan, so row groups are still skipped by their statistics. A
boolean mask makes a full scan about a tenth faster, but stops every filter: a look-up by key then
reads the whole table.
"""

import base64
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Final

import polars as pl

from tabsdatak._columns import CDC_PREFIX, OP, UNCHANGED, column
from tabsdatak._errors import CodedError
from tabsdatak._runner.protocol import FileSet
from tabsdatak.tableframe import TableFrame

if TYPE_CHECKING:
    from polars._typing import PolarsDataType

COMPRESSION: Final = "snappy"
_POSITION = "@td.#position"


@dataclass(frozen=True)
class _Span:
    """Consecutive files that one scan reads, and their rows' positions in the set."""

    paths: list[str]
    start: int
    end: int
    drifted: bool


def read_file_set(file_set: FileSet) -> TableFrame:
    path = file_set.get("deleted")
    deleted = pl.read_ipc(Path(path).read_bytes())["position"] if path else None
    parts = []
    for span in _spans(file_set):
        part = scan(span.paths) if deleted is None else _without(deleted, span)
        parts.append(_conform(part, _schema(file_set["schema"])) if span.drifted else part)
    frame = pl.concat(parts) if parts else pl.LazyFrame(schema=_schema(file_set["schema"]))
    if preface := file_set.get("preface"):
        frame = frame.with_columns(pl.lit("i").alias(OP))
        if preface == "truncate_then_inserts":
            marker = frame.clear(1).with_columns(pl.lit("t").alias(OP))
            frame = pl.concat([marker, frame])
        if changes := file_set.get("change_schema"):
            frame = _with_change_columns(frame, _schema(changes))
    return TableFrame.from_polars(frame)


def scan(paths: list[str], row_index: str | None = None) -> pl.LazyFrame:
    return pl.scan_parquet(
        paths,
        row_index_name=row_index,
        glob=False,
        hive_partitioning=False,
        credential_provider=None,
    )


def write(frame: pl.LazyFrame, path: str) -> None:
    """Streams `frame` to a file that any Parquet reader opens."""
    portable(frame).sink_parquet(
        path, compression=COMPRESSION, engine="streaming", credential_provider=None
    )


def portable(frame: pl.LazyFrame) -> pl.LazyFrame:
    """`frame` without the types that only Polars reads."""
    casts = [
        column(name).cast(common)
        for name, dtype in frame.collect_schema().items()
        if (common := _portable(dtype, name)) != dtype
    ]
    return frame.with_columns(casts) if casts else frame


def _spans(file_set: FileSet) -> Iterator[_Span]:
    start = 0
    for drifted, run in groupby(file_set["files"], key=lambda file: file["drifted"]):
        for files in ([file] for file in run) if drifted else [list(run)]:
            end = start + sum(file["rows"] for file in files)
            yield _Span([file["path"] for file in files], start, end, drifted)
            start = end


def _without(deleted: pl.Series, span: _Span) -> pl.LazyFrame:
    inside = deleted[deleted.search_sorted(span.start) : deleted.search_sorted(span.end)]
    if inside.is_empty():
        return scan(span.paths)
    positions = (inside - span.start).cast(pl.get_index_type()).implode()
    rows = scan(span.paths, row_index=_POSITION)
    return rows.filter(~pl.col(_POSITION).is_in(positions)).drop(_POSITION)


@functools.lru_cache(maxsize=64)
def _schema(encoded: str) -> pl.Schema:
    return pl.read_ipc_stream(base64.b64decode(encoded)).schema


def _with_change_columns(frame: pl.LazyFrame, changes: pl.Schema) -> pl.LazyFrame:
    """Gives a table's rows the columns of its changes, so that one query suits both."""
    present = frame.collect_schema()
    blanks = {
        name: pl.lit([] if name == UNCHANGED and dtype == pl.List else None).cast(dtype)
        for name, dtype in changes.items()
        if name.startswith(CDC_PREFIX) and name not in present
    }
    order = [name for name in changes if name in present or name in blanks]
    order += [name for name in present if name not in changes]
    return frame.with_columns(**blanks).select(map(column, order))


def _conform(frame: pl.LazyFrame, schema: pl.Schema) -> pl.LazyFrame:
    present = frame.collect_schema()
    # `with_columns`, because a selection of nothing but literals would have one row.
    return frame.with_columns(
        _widen(column(name), present.get(name), dtype).alias(name)
        for name, dtype in schema.items()
        if present.get(name) != dtype  # a filter on any other column still reaches the scan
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
