"""Numbers as people write them, and the type that holds every digit of a column of them."""

import re
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cache

import polars as pl

from tabsdatak._files.spellings import Spelling, whole

_DECIMAL_DIGITS = 38
# A float keeps any number of this many digits. A longer one it keeps only if it came from a float.
_FLOAT_DIGITS = 15
# `%.18e`, which is how NumPy writes floats.
_SCIENTIFIC_DIGITS = 19
_NOT_FINITE = r"-?(?i:nan|inf|infinity)"
_SHORT = whole(r"-?\d(?:\.\d{1,14})?[eE][-+]?\d\d?|-?\d{1,9}\.\d{1,6}0*")
_INTEGER = whole(r"-?\d+")
_NUMBER_LIKE = re.compile(
    r"[-+\u2212(]?(?:[.,]?\d[-+\d\s.,'\u2019eE)]*|nan|inf|infinity)", re.IGNORECASE
)


@dataclass(frozen=True)
class Extent:
    """What it takes to hold some numbers, given in the form that programs write."""

    fit_integers: bool = True
    fit_floats: bool = True
    are_whole: bool = True
    # Before and after the point. Both are past any limit if a number has an exponent.
    digits: int = 0
    scale: int = 0

    @classmethod
    def of(cls, numbers: pl.Series) -> "Extent":
        numbers = numbers.drop_nulls()
        if numbers.is_empty():
            return cls()
        if not numbers.cast(pl.Int64, strict=False).has_nulls():
            digits = _longest(numbers.str.strip_prefix("-"))
            fit_floats = digits <= _FLOAT_DIGITS or not _floats(numbers).has_nulls()
            return cls(fit_floats=fit_floats, digits=digits)
        fit_floats = not _floats(numbers).has_nulls()
        if numbers.str.contains("[a-zA-Z]").any():
            return cls(False, fit_floats, False, _DECIMAL_DIGITS + 1, _DECIMAL_DIGITS + 1)
        parts = numbers.str.strip_prefix("-").str.split_exact(".", 1).struct.unnest()
        digits, scale = map(_longest, parts)
        return cls(False, fit_floats, parts.to_series(1).is_null().all(), digits, scale)

    def __or__(self, other: "Extent") -> "Extent":
        return Extent(
            self.fit_integers and other.fit_integers,
            self.fit_floats and other.fit_floats,
            self.are_whole and other.are_whole,
            max(self.digits, other.digits),
            max(self.scale, other.scale),
        )

    def dtype(self) -> pl.DataType | None:
        if self.fit_integers:
            return pl.Int64()
        if self.fit_floats and not self.are_whole:
            return pl.Float64()
        if self.digits + self.scale <= _DECIMAL_DIGITS:
            return pl.Decimal(_DECIMAL_DIGITS, self.scale)
        return None


@dataclass(frozen=True)
class Numbers(Spelling):
    """Numbers whose decimal mark is a comma, or a point, or (`None`) that have neither sign."""

    comma: bool | None
    dtype: pl.DataType
    # The user has named the type. So `007` and `+7` are 7, and a float may round.
    asked: bool = False
    # Whether the values seen are short, as prices are. It only picks the quicker of two proofs.
    short: bool = field(default=False, compare=False)

    @classmethod
    def fitting(cls, texts: pl.Series, comma: bool | None) -> "Numbers | None":
        numbers = _canonical(texts, comma, asked=False)
        dtype = None if numbers.has_nulls() else Extent.of(numbers).dtype()
        return None if dtype is None else cls(comma, dtype, short=_longest(texts) <= _FLOAT_DIGITS)

    def read(self, texts: pl.Series) -> pl.Series:
        numbers = _canonical(texts, self.comma, self.asked)
        if self.dtype.is_float():
            return numbers.cast(self.dtype, strict=False) if self.asked else _floats(numbers)
        scale = self.dtype.scale if isinstance(self.dtype, pl.Decimal) else 0
        if self.asked:
            numbers = numbers.str.replace(r"(\.[0-9]*?)0+$", "$1").str.strip_suffix(".")
        fits = numbers.str.contains(whole(rf"-?\d*\.\d{{0,{scale}}}|-?\d+") if scale else _INTEGER)
        return pl.select(pl.when(fits).then(numbers).cast(self.dtype, strict=False)).to_series()

    def read_quickly(self, text: pl.Expr) -> pl.Expr:
        if self.dtype.is_integer():
            # What sorts before "1" starts with a sign or a zero.
            plain = (text >= "1") | (text == "0")
            return pl.when(plain).then(text.cast(self.dtype, strict=False))
        if self.dtype != pl.Float64 or self.comma is None:
            return pl.lit(None, self.dtype)
        if self.short or self.comma:
            mark = "," if self.comma else r"\."
            is_plain = text.str.contains(whole(rf"-?(?:0|[1-9]\d*)(?:{mark}\d+)?"))
            is_exact = is_plain & (text.str.len_bytes() <= _FLOAT_DIGITS)
            number = text.str.replace(",", ".", literal=True) if self.comma else text
            return pl.when(is_exact).then(number.cast(pl.Float64, strict=False))
        value = text.cast(pl.Float64, strict=False)
        return pl.when(value.cast(pl.String) == text).then(value)


def is_number_like(text: str) -> bool:
    """A quick test that every number passes."""
    return bool(_NUMBER_LIKE.fullmatch(text))


@cache
def _patterns(comma: bool | None, asked: bool) -> tuple[str, str]:
    """Numbers as programs write them, and as people do."""
    sign, digits = ("[-+]?", r"\d+") if asked else ("-?", r"(?:0|[1-9]\d*)")
    # "12E3" is more likely a code than a number.
    bare_exponent = rf"{digits}(?:e[-+]?|E[-+])\d+|{_NOT_FINITE}"
    grouped = r"[1-9]\d{0,2}(?:[\xa0\u202f\u2009'\u2019]\d{3})+"
    spaced = r"[1-9]\d{0,2}(?: \d{3})+"
    if comma is None:
        groups = f"{grouped}|{spaced}" if asked else grouped
        return whole(f"{sign}(?:{digits}|{bare_exponent})"), whole(f"{sign}(?:{groups})")
    mark, group = (",", r"\.") if comma else (r"\.", ",")
    fraction = rf"{mark}\d+"
    plain = rf"{digits}|{digits}?{fraction}(?:[eE][-+]?\d+)?|{bare_exponent}"
    # Four groups between points are an address, unless a fraction follows.
    marked = (
        rf"(?:{digits}|{grouped}|[1-9]\d{{0,2}}(?:[ {group}]\d{{3}})+){fraction}"
        rf"|[1-9]\d{{0,2}}(?:{group}\d{{3}}){{1,{2 if comma else 12}}}"
    )
    if not comma:
        marked += rf"|[1-9]\d?(?:,\d\d)+,\d{{3}}(?:{fraction})?"  # lakhs and crores
    human = rf"{sign}(?:{marked}|{grouped}|{spaced})|\((?:{marked})\)|(?:{marked})-"
    return whole(f"{sign}(?:{plain})"), whole(human)


def _canonical(texts: pl.Series, comma: bool | None, asked: bool) -> pl.Series:
    """Each number as a program would write it, and null for what is no number."""
    plain, human = _patterns(comma, asked)
    if not texts.str.contains(plain).all():
        text = pl.lit(texts).str.replace("\u2212", "-", literal=True)
        bare = text.str.replace_all("[^-0-9,(]" if comma else "[^-0-9.(]", "")
        signed = bare.str.replace(r"^\((.*)$|^(.*)-$", "-${1}${2}")
        number = pl.when(text.str.contains(plain)).then(text)
        texts = pl.select(number.when(text.str.contains(human)).then(signed)).to_series()
    if asked:
        texts = texts.str.strip_prefix("+")
    return texts.str.replace(",", ".", literal=True) if comma else texts


def _floats(numbers: pl.Series) -> pl.Series:
    """Floats, with null where one would not give back the number's digits."""
    values = numbers.cast(pl.Float64, strict=False)
    at_risk = (numbers.str.len_bytes() > _FLOAT_DIGITS) | numbers.str.contains("[eE]")
    if not at_risk.any():
        return values
    is_safe = numbers.str.contains(_SHORT) | (values.cast(pl.String) == numbers)
    doubtful = (at_risk & ~is_safe).arg_true()
    pairs = zip(doubtful, numbers.gather(doubtful), strict=True)
    lost = [index for index, number in pairs if not _is_float(number)]
    return values.scatter(lost, None) if lost else values


def _is_float(number: str) -> bool:
    try:
        exact, value = Decimal(number), float(number)
    except ArithmeticError:  # an exponent beyond even a Decimal
        return False
    if Decimal(repr(value)) == exact:
        return True
    digits = len(exact.as_tuple().digits)
    # More digits than needed, as `%.17g` and `%.18e` give, but those of this very float.
    limit = _SCIENTIFIC_DIGITS if "e" in number.lower() else _FLOAT_DIGITS + 2
    padded = digits <= limit and Decimal(f"{value:.{digits - 1}e}") == exact
    return padded and "." in number


def _longest(texts: pl.Series) -> int:
    return int(pl.select(pl.lit(texts).str.len_bytes().max()).item() or 0)
