"""What the encoders share: reaching the values inside nested columns, and refusing some."""

from collections.abc import Callable
from types import TracebackType
from typing import TYPE_CHECKING, Self

import polars as pl

from tabsdatak._errors import CodedError

if TYPE_CHECKING:
    from polars._typing import PolarsDataType

# The days from 1970 within which Polars can spell a date: about 260,000 years each way.
_MAX_DAYS = 95_000_000
_TICKS_A_DAY = {"ms": 86_400_000, "us": 86_400_000_000}


def map_leaves(
    value: pl.Expr, dtype: "PolarsDataType", convert: Callable[[pl.Expr, "PolarsDataType"], pl.Expr]
) -> pl.Expr:
    """Converts each value that is not nested. Arrays become lists, and maps lists of entries."""
    match dtype:
        case pl.List():
            return value.list.eval(map_leaves(pl.element(), dtype.inner, convert))
        case pl.Array():
            return map_leaves(value.arr.to_list(), pl.List(dtype.inner), convert)
        case pl.Map():
            entries = pl.List(pl.Struct({"key": dtype.key, "value": dtype.value}))
            return map_leaves(value.map.entries(), entries, convert)
        case pl.Struct() if dtype.fields:
            fields = (
                map_leaves(value.struct[number], field.dtype, convert).alias(field.name)
                for number, field in enumerate(dtype.fields)
            )
            return pl.when(value.is_not_null()).then(pl.struct(fields))
        case pl.BaseExtension():
            return map_leaves(value.ext.storage(), dtype.ext_storage(), convert)
    return convert(value, dtype)


def unwritable(name: str, holding: str, fix: str) -> CodedError:
    return CodedError("VALUE_ERROR", f"column {name!r} holds {holding}", fix)


def holds_objects(name: str) -> CodedError:
    fix = "Turn them into text, numbers, lists or structs, or drop the column."
    return unwritable(name, "Python objects, which no file can", fix)


class Guard:
    """Checks values as they stream to the file, since a second pass might see other rows.

    Polars rewrites an exception that passes through it, so leaving the block raises the original.
    """

    def __init__(self) -> None:
        self._failure: CodedError | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        if self._failure:
            raise self._failure from None

    def refuse(
        self, value: pl.Expr, is_bad: Callable[[pl.Series], pl.Series], error: CodedError
    ) -> pl.Expr:
        def check(values: pl.Series) -> pl.Series:
            if is_bad(values).any():
                self._failure = error
                raise ValueError(error)
            return values

        return value.map_batches(check, return_dtype=pl.self_dtype(), is_elementwise=True)

    def spellable(self, value: pl.Expr, dtype: "PolarsDataType", name: str) -> pl.Expr:
        """Refuses the dates and times at which Polars would panic."""
        ticks = _TICKS_A_DAY.get(dtype.time_unit) if isinstance(dtype, pl.Datetime) else 1
        if ticks is None:
            return value
        limit = _MAX_DAYS * ticks
        error = unwritable(name, "a date too far off to be spelled", "Write it as PARQUET.")
        return self.refuse(value, lambda days: ~days.to_physical().is_between(-limit, limit), error)
