"""The ways in which a column's values may be written. Numbers and dates have their own modules."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import polars as pl

PADDING = " \t\xa0"
# What stands for "no value" among numbers, dates and booleans. Among words it is a word.
NULL_MARKERS = (
    *("NA", "N/A", "n/a", "NULL", "null", "None", "\\N"),
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"),
)
# Alone, these prove no type: "NO" may be Norway, and "Nan" a name.
_VAGUE = (*NULL_MARKERS, "NO", "Nan", "NAN", "Inf", "INF", "Infinity")

# Spreadsheets write booleans in their user's language.
_TRUE = ("true", "yes", "wahr", "vrai", "verdadero")
_FALSE = ("false", "no", "falsch", "faux", "falso")


def whole(pattern: str) -> str:
    """A pattern that must match all of a value, in which `\\d` is an ASCII digit."""
    return "^(?:" + pattern.replace(r"\d", "[0-9]") + ")$"


class Spelling(ABC):
    """One type and one way to write it. It never gives a value that differs from the text."""

    # Whether it reads text as text, so that padding and null markers are left as they are.
    verbatim = False

    @abstractmethod
    def read(self, texts: pl.Series) -> pl.Series:
        """The values, with null for each text that is not written this way."""

    @abstractmethod
    def read_quickly(self, text: pl.Expr) -> pl.Expr:
        """Like `read`, but may also give null for any text that is not of the commonest form."""

    def reads(self, texts: pl.Series) -> bool:
        return self.read(texts).null_count() == texts.null_count()


@dataclass(frozen=True)
class Text(Spelling):
    """Text, or a type such as `Categorical` or `Enum` that the user has asked for."""

    dtype: pl.DataType | type[pl.String] = pl.String
    verbatim = True

    def read(self, texts: pl.Series) -> pl.Series:
        return texts.cast(self.dtype, strict=False)

    def read_quickly(self, text: pl.Expr) -> pl.Expr:
        return text.cast(self.dtype, strict=False)


@dataclass(frozen=True)
class Shielded(Spelling):
    """Text written as `="007"`, which keeps a spreadsheet from taking it for a number."""

    def read(self, texts: pl.Series) -> pl.Series:
        return pl.select(self.read_quickly(pl.lit(texts))).to_series()

    def read_quickly(self, text: pl.Expr) -> pl.Expr:
        return text.str.extract(whole('="([^"]*)"'))


@dataclass(frozen=True)
class Vague(Spelling):
    """Text so far, but a single telling value would give the column a type."""

    verbatim = True

    def read(self, texts: pl.Series) -> pl.Series:
        return pl.select(self.read_quickly(pl.lit(texts))).to_series()

    def read_quickly(self, text: pl.Expr) -> pl.Expr:
        return pl.when(text.str.strip_chars(PADDING).is_in([*_VAGUE, ""])).then(text)


@dataclass(frozen=True)
class Empty(Spelling):
    """No value so far. Its type is `Null`, which gives way to the type that other files have."""

    verbatim = True

    def read(self, texts: pl.Series) -> pl.Series:
        return pl.Series(texts.name, dtype=pl.Null).clear(len(texts))

    def read_quickly(self, text: pl.Expr) -> pl.Expr:
        return pl.lit(None)


@dataclass(frozen=True)
class Booleans(Spelling):
    # Single letters and digits count only where the user has asked for booleans.
    terse: bool = False

    def read(self, texts: pl.Series) -> pl.Series:
        true = (*_TRUE, "t", "y", "1", "on") if self.terse else _TRUE
        false = (*_FALSE, "f", "n", "0", "off") if self.terse else _FALSE
        meanings = dict.fromkeys(true, True) | dict.fromkeys(false, False)
        words = texts.str.to_lowercase()
        return words.replace_strict(meanings, default=None, return_dtype=pl.Boolean)

    def read_quickly(self, text: pl.Expr) -> pl.Expr:
        is_true = text == "true"
        return pl.when(is_true | (text == "false")).then(is_true)


@dataclass(frozen=True)
class Either(Spelling):
    """Two spellings that both read every value so far, and disagree about one."""

    first: Spelling
    second: Spelling

    def read(self, texts: pl.Series) -> pl.Series:
        both = self.first.read(texts).is_not_null() & self.second.read(texts).is_not_null()
        return pl.select(pl.when(both).then(texts)).to_series()

    def read_quickly(self, text: pl.Expr) -> pl.Expr:
        return pl.lit(None, pl.String)
