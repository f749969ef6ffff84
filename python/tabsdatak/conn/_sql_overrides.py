"""`schema_overrides`: a column takes another type only if each of its values stays what it is.

Polars' casts round and cut without a word, even the strict ones. So every value is converted and
then compared with what it was, before the function sees any. A value is kept if it converts back
to itself. A number is also kept if it prints with the same digits: no float is exactly 0.1, but one
is called so. Rounding changes the digits, and so do overflow and underflow.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import polars as pl

from tabsdatak._columns import column
from tabsdatak._errors import CodedError, shown

if TYPE_CHECKING:
    from polars._typing import PolarsDataType

_TEXTS = (pl.String, pl.Categorical, pl.Enum)
_BOOLEANS = {"t": True, "true": True, "1": True, "f": False, "false": False, "0": False}
_IN_THE_QUERY = "Choose a type that holds it, or round or cast the column in the query."


def read_as(dtype: pl.DataType) -> str:
    """The type's name for the connector, which reads a `String` column as text."""
    return "String" if dtype in _TEXTS else str(dtype)


def apply(overrides: Mapping[str, pl.DataType], rows: pl.LazyFrame) -> pl.LazyFrame:
    """`rows` itself if no type changes. The connector has checked that the columns exist."""
    schema = rows.collect_schema()
    casts = [
        _checked(rows, name, schema[name], new)
        for name, new in overrides.items()
        if schema[name] != new
    ]
    return rows.with_columns(casts) if casts else rows


def _checked(rows: pl.LazyFrame, name: str, old: pl.DataType, new: pl.DataType) -> pl.Expr:
    value = column(name)
    refusal = f"schema_overrides cannot make column {name!r} {new}"
    if _guesses_a_zone(old, new):
        raise CodedError(
            "VALUE_ERROR",
            f"{refusal}: its values have no time zone",
            "Say which zone they are in, with dt.replace_time_zone in the function.",
        )
    try:
        changed = rows.select(value).filter(_changes(value, old, new)).head(1)
        found = changed.collect(engine="streaming").to_series()
    except (pl.exceptions.InvalidOperationError, pl.exceptions.ComputeError) as error:
        raise CodedError(
            "VALUE_ERROR", f"{refusal}, as it is {old}", "Cast the column in the query."
        ) from error
    if not found.is_empty():
        raise CodedError("VALUE_ERROR", f"{refusal}: that changes {_shown(found)}", _IN_THE_QUERY)
    return _convert(value, old, new).alias(name)


def _shown(found: pl.Series) -> str:
    # As text, since Python lacks some of the dates.
    if found.dtype.is_nested() or found.dtype in (pl.Binary, pl.Duration):
        return "a value"
    return f"the value {shown(found.cast(pl.String).item())}"


def _guesses_a_zone(old: pl.DataType, new: pl.DataType) -> bool:
    is_local = old == pl.Date or (isinstance(old, pl.Datetime) and old.time_zone is None)
    return is_local and isinstance(new, pl.Datetime) and new.time_zone not in (None, "UTC")


def _convert(value: pl.Expr, old: "PolarsDataType", new: "PolarsDataType") -> pl.Expr:
    """Null where a value has no form at all in the new type."""
    match old, new:
        case pl.List(inner=old_item), pl.List(inner=new_item):
            return value.list.eval(_convert(pl.element(), old_item, new_item))
        case pl.String(), pl.Boolean():
            return value.str.to_lowercase().replace_strict(_BOOLEANS, default=None)
        case pl.String(), pl.Date() | pl.Time() | pl.Datetime():
            return _from_iso(value, new)
        case pl.String(), _ if new.is_integer():
            return value.str.replace(r"\.0*$", "").cast(new, strict=False)
        case pl.Duration(), pl.Time():
            return value.dt.total_nanoseconds().cast(new, strict=False)
    return value.cast(new, strict=False)


def _from_iso(text: pl.Expr, new: pl.Date | pl.Time | pl.Datetime) -> pl.Expr:
    """Reads ISO 8601 alone, as any other spelling would be a guess."""
    digits = 3 if getattr(new, "time_unit", None) == "ms" else 6
    day, time = r"\d{4}-\d\d-\d\d", rf"\d\d:\d\d:[0-5]\d(\.\d{{1,{digits}}}0*)?"

    def shaped(pattern: str) -> pl.Expr:
        return pl.when(text.str.contains(f"^{pattern}$")).then(text.str.replace("T", " "))

    if isinstance(new, pl.Date):
        return shaped(day).str.to_date("%F", strict=False)
    if isinstance(new, pl.Time):
        return shaped(time).str.to_time("%T%.f", strict=False)
    zone, spelling = (
        (r"(Z|[+-]\d\d(:?\d\d)?)", "%F %T%.f%#z") if new.time_zone else ("", "%F %T%.f")
    )
    # In nanoseconds, the parser would wrap a distant year around.
    micros = shaped(f"{day}[T ]{time}{zone}").str.to_datetime(
        spelling, time_unit="us", strict=False
    )
    return micros.cast(new, strict=False)


def _changes(value: pl.Expr, old: "PolarsDataType", new: "PolarsDataType") -> pl.Expr:
    if isinstance(old, pl.List) and isinstance(new, pl.List):
        return value.list.eval(_changes(pl.element(), old.inner, new.inner)).list.any()
    converted = _convert(value, old, new)
    if old == pl.String:
        is_kept = _digits(converted) == _digits(value) if new.is_numeric() else pl.lit(True)
    else:
        is_kept = converted.cast(old, strict=False) == value
        if old.is_numeric() and new.is_numeric() and (old.is_float() or new.is_float()):
            is_kept |= _digits(converted) == _digits(value)
    return value.is_not_null() & (converted.is_null() | ~is_kept.fill_null(False))


def _digits(number: pl.Expr) -> pl.Expr:
    """The significant digits: `105` for -0.010500 and for 1.05e7."""
    return number.cast(pl.String).str.replace_all(r"[eE].*|\D", "").str.strip_chars("0")
