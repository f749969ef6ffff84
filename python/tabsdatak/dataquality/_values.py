"""Which columns a classifier can judge, and how they compare with its Python values."""

import math
from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum, auto
from typing import TypeAlias
from zoneinfo import ZoneInfo

import polars as pl

from tabsdatak._errors import invalid, shown

Value: TypeAlias = bool | int | float | Decimal | str | bytes | date | time | timedelta


class Family(Enum):
    """Types whose values compare with each other."""

    BOOLEAN = auto()
    NUMBER = auto()
    TEXT = auto()
    BYTES = auto()
    MOMENT = auto()
    TIME = auto()
    DURATION = auto()
    LIST = auto()
    OTHER = auto()


_FAMILIES: list[tuple[Family, tuple[type, ...]]] = [
    (Family.BOOLEAN, (bool, pl.Boolean)),
    (Family.NUMBER, (int, float, Decimal)),
    (Family.TEXT, (str, pl.String, pl.Categorical, pl.Enum)),
    (Family.BYTES, (bytes, pl.Binary)),
    (Family.MOMENT, (date, pl.Date, pl.Datetime)),
    (Family.TIME, (time, pl.Time)),
    (Family.DURATION, (timedelta, pl.Duration)),
    (Family.LIST, (pl.List, pl.Array)),
]


def family_of(subject: Value | pl.DataType) -> Family:
    if isinstance(subject, pl.DataType) and subject.is_numeric():
        return Family.NUMBER
    return next((family for family, kinds in _FAMILIES if isinstance(subject, kinds)), Family.OTHER)


def common_family(parameter: str, values: Sequence[Value]) -> Family:
    families = set(map(family_of, values))
    if len(families) != 1 or Family.OTHER in families:
        raise invalid(
            f"{parameter} must be one or more values of one kind, not {shown(values)}",
            "Use numbers, text, bytes, bools, dates, times or durations, without mixing them.",
        )
    return families.pop()


def comparable(value: Value, dtype: pl.DataType) -> Value:
    """`value` as someone who typed it beside a column of `dtype` means it."""
    match value, dtype:
        case int() | float() | Decimal(), _ if dtype.is_float():
            return float(value)
        case float(), pl.Decimal() if math.isfinite(value):
            return Decimal(str(value))
        case float() | Decimal(), _ if dtype.is_integer() and value % 1 == 0:
            return int(value)
        case date(), pl.Datetime(time_zone=zone):
            moment = value if isinstance(value, datetime) else datetime.combine(value, time())
            if zone is None:
                return moment
            tzinfo = ZoneInfo(zone)
            return moment.astimezone(tzinfo) if moment.tzinfo else moment.replace(tzinfo=tzinfo)
    return value


def members(values: Sequence[Value], dtype: pl.DataType) -> pl.Series:
    """The `values` that a column of `dtype` can hold, in that type.

    Polars refuses `is_in` across types that differ, and a plain cast would turn 1.5 into 1.
    """
    wanted = [comparable(value, dtype) for value in values]
    if dtype.is_integer():
        wanted = [value for value in wanted if isinstance(value, int)]
    held = pl.Series(wanted, dtype=dtype, strict=False)
    if dtype.is_float():
        return held
    exact = [got == want for got, want in zip(held, wanted, strict=True)]
    return held.filter(pl.Series(exact, dtype=pl.Boolean))
