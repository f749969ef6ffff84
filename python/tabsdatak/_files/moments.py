"""Dates and times as people write them."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from typing import Literal

import polars as pl

from tabsdatak._files.spellings import Spelling, whole

_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_MONTH_NUMBERS = {
    spelled: number for number, name in enumerate(_MONTHS, 1) for spelled in (name, name[:3])
} | {"sept": 9}
# As in POSIX: 69 is 1969, and 68 is 2068.
_CENTURY_TURN = 69

_DAY = r"(?P<d>\d\d?)(?:st|nd|rd|th|\.)?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
# `a` and `b` are day and month in an order that the text does not give. Points between short,
# unpadded numbers are left out, since those are versions.
_DATE_FORMS = [
    re.compile(form, re.ASCII | re.IGNORECASE)
    for form in (
        r"(?P<y>\d{4})([-/])(?P<m>\d\d?)\2(?P<d>\d\d?)",
        r"(?P<y>\d{4})\.(?P<m>\d\d)\.(?P<d>\d\d)",
        r"(?P<a>\d\d?)([-/.])(?P<b>\d\d?)\2(?P<y>\d{4})",
        r"(?P<a>\d\d?)/(?P<b>\d\d?)/(?P<y>\d\d)",
        r"(?P<a>\d\d)\.(?P<b>\d\d)\.(?P<y>\d\d)",
        _WEEKDAY + _DAY + r"[-/ ]?(?P<name>[a-z]+)\.?,?[-/ ]?(?P<y>\d{4}|\d\d)",
        _WEEKDAY + r"(?P<name>[a-z]+)\.?[- ]" + _DAY + r",?[- ](?P<y>\d{4})",
    )
]
_COMPACT = re.compile(r"(?P<y>\d{4})(?P<m>\d\d)(?P<d>\d\d)", re.ASCII)
_CLOCK = (
    r"(?P<hour>\d\d?):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d)(?:[.,](?P<fraction>\d{1,9}))?)?"
    r"(?:[ \u202f]?(?P<half>[AaPp])[Mm])?"
)
_ZONE = r" ?(?P<zone>Z|UTC|GMT|(?P<east>[-+](?:0\d|1[0-4]))(?::?(?P<east_minutes>[0-5]\d))?)"
_MOMENT = whole(rf"(?P<date>[^:]{{6,30}}?)(?:(?:T|,? +){_CLOCK}(?:{_ZONE})?)?")
_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ])\d\d:\d\d:\d\d(\.\d{1,6})?(Z|\+00(?::?00)?)?", re.ASCII)
_TICKS = {"ms": 10**3, "us": 10**6, "ns": 10**9}
# The years that nanoseconds since 1970 can reach in 64 bits.
_NANOSECOND_YEARS = (1678, 2261)


@dataclass(frozen=True)
class Moments(Spelling):
    """Dates, or dates with times, whose day comes first, or second, or (`None`) needs no order."""

    day_first: bool | None
    dtype: pl.Date | pl.Datetime
    # The user has named the type. So 20240131 is a date, and a time without a zone is in theirs.
    asked: bool = False
    # A value whose exact form the others are likely to share.
    example: str = field(default="", compare=False)

    @classmethod
    def fitting(cls, texts: pl.Series, day_first: bool | None) -> "Moments | None":
        parts = _parts(texts, _MOMENT)
        dtype: pl.Date | pl.Datetime = pl.Date()
        if parts["hour"].count():
            fine = parts["fraction"].str.contains("^[0-9]{6}0*[1-9]").any()
            unit: Literal["ns", "us"] = "ns" if fine else "us"
            dtype = pl.Datetime(unit, "UTC" if parts["zone"].count() else None)
        spelling = cls(day_first, dtype, example=max(texts, key=len))
        return None if spelling._read(parts).has_nulls() else spelling

    def read(self, texts: pl.Series) -> pl.Series:
        return self._read(_parts(texts, _MOMENT))

    def read_quickly(self, text: pl.Expr) -> pl.Expr:
        if isinstance(self.dtype, pl.Date):
            is_iso = text.str.contains(whole(r"[1-9]\d{3}-\d\d-\d\d"))
            return pl.when(is_iso).then(text.str.to_date("%Y-%m-%d", strict=False))
        form = _ISO.fullmatch(self.example)
        if form is None or self.dtype != pl.Datetime("us", "UTC" if form[3] else None):
            return pl.lit(None, self.dtype)
        between, digits, zone = form[1], len(form[2] or ".") - 1, form[3] or ""
        fraction = rf"\.\d{{{digits}}}" if digits else ""
        # Polars alone would take a leap second for the next minute.
        pattern = rf"[1-9]\d{{3}}-\d\d-\d\d{between}\d\d:\d\d:[0-5]\d{fraction}{re.escape(zone)}"
        # It parses a fixed width several times faster than it does `%.f` or `%z`.
        fraction = {0: "", 3: ".%3f", 6: ".%6f"}.get(digits, "%.f")
        value = text.str.to_datetime(
            f"%Y-%m-%d{between}%H:%M:%S{fraction}{zone}", time_unit="us", strict=False, cache=False
        )
        return pl.when(text.str.contains(whole(pattern))).then(value.to_physical()).cast(self.dtype)

    def _read(self, parts: pl.DataFrame) -> pl.Series:
        spelled = parts["date"].drop_nulls().unique()
        dates = pl.Series([self._date(text) for text in spelled], dtype=pl.Date)
        day = pl.col("date").replace_strict(spelled, dates, default=None, return_dtype=pl.Date)
        parts = parts.with_columns(day)
        day, has_zone = pl.col("date"), pl.col("zone").is_not_null()
        if isinstance(self.dtype, pl.Date):
            is_bare = (_nanoseconds() == 0) & ~has_zone if self.asked else pl.col("hour").is_null()
            return parts.select(pl.when(is_bare).then(day)).to_series()

        unit, zone = self.dtype.time_unit, self.dtype.time_zone
        tick = _TICKS["ns"] // _TICKS[unit]
        sign = pl.when(pl.col("east").str.starts_with("-")).then(-1).otherwise(1)
        east = _number("east") * 3600 + sign * _number("east_minutes") * 60
        ticks = (day.cast(pl.Int64) * 86_400 - east) * _TICKS[unit] + _nanoseconds() // tick
        fits = _nanoseconds() % tick == 0
        if unit == "ns":
            fits &= day.dt.year().is_between(*_NANOSECOND_YEARS)
        value = pl.when(fits & (has_zone == (zone is not None))).then(ticks).cast(self.dtype)
        if self.asked and zone is not None:
            naive = pl.when(fits & ~has_zone).then(ticks).cast(pl.Datetime(unit))
            local = naive.dt.replace_time_zone(zone, ambiguous="null", non_existent="null")
            value = value.fill_null(local)
        return parts.select(value).to_series()

    def _date(self, text: str) -> date | None:
        parts = _date_parts(text, compact=self.asked)
        if not parts:
            return None
        year = int(parts["y"])
        if len(parts["y"]) == 2:
            year += 1900 if year >= _CENTURY_TURN else 2000
        if "a" in parts:
            day, month = int(parts["a"]), int(parts["b"])
            if self.day_first is None and day != month:
                return None
            if not self.day_first:
                day, month = month, day
        else:
            day = int(parts["d"])
            month = int(parts["m"]) if "m" in parts else _MONTH_NUMBERS[parts["name"].lower()]
        with suppress(ValueError):
            return date(year, month, day)
        return None


@dataclass(frozen=True)
class Times(Spelling):
    """Times of day."""

    # The user has named the type. Otherwise 10:30 may as well be a score or a duration.
    asked: bool = False

    def read(self, texts: pl.Series) -> pl.Series:
        is_clear = pl.col("second").is_not_null() | pl.col("half").is_not_null() | self.asked
        value = pl.when(is_clear & pl.col("hour").is_not_null()).then(_nanoseconds())
        return _parts(texts, whole(_CLOCK)).select(value.cast(pl.Time)).to_series()

    def read_quickly(self, text: pl.Expr) -> pl.Expr:
        is_iso = text.str.contains(whole(r"\d\d:\d\d:[0-5]\d"))
        return pl.when(is_iso).then(text.str.to_time("%H:%M:%S", strict=False))


def is_date(text: str) -> bool:
    """Whether it has the form of a date, with or without a time."""
    return bool(_date_parts(_without_time(text)))


def has_short_year(text: str) -> bool:
    return len(_date_parts(_without_time(text)).get("y", "")) == 2


def _without_time(text: str) -> str:
    match = re.match(_MOMENT, text)
    return match["date"] if match else ""


def _date_parts(text: str, *, compact: bool = False) -> dict[str, str]:
    for form in [*_DATE_FORMS, _COMPACT] if compact else _DATE_FORMS:
        if match := form.fullmatch(text):
            parts = match.groupdict()
            return parts if parts.get("name", "may").lower() in _MONTH_NUMBERS else {}
    return {}


def _parts(texts: pl.Series, pattern: str) -> pl.DataFrame:
    return texts.str.extract_groups(pattern).struct.unnest()


def _number(part: str) -> pl.Expr:
    return pl.col(part).cast(pl.Int64).fill_null(0)


def _nanoseconds() -> pl.Expr:
    """Since midnight, or null if no clock shows such an hour."""
    hour, half = _number("hour"), pl.col("half")
    afternoon = half.is_in(["P", "p"]).cast(pl.Int64) * 12
    hour = (
        pl.when(half.is_null() & (hour < 24))
        .then(hour)
        .when(hour.is_between(1, 12))
        .then(hour % 12 + afternoon)
    )
    fraction = pl.col("fraction").str.pad_end(9, "0").cast(pl.Int64).fill_null(0)
    return ((hour * 60 + _number("minute")) * 60 + _number("second")) * _TICKS["ns"] + fraction
