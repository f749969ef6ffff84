"""Chooses each column's spelling from the values seen so far, and reads rows by that choice.

A column keeps a few *witnesses*: its first values, and then any that the choice failed to read. The
choice is the first spelling, in a fixed order, that reads all witnesses. If it goes on to read
every row, it is also the first that reads the whole column, since each earlier one failed on a
witness. So the result does not depend on where in the file an odd value stands.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

import polars as pl

from tabsdatak._columns import column
from tabsdatak._errors import shown
from tabsdatak._files.moments import Moments, Times, has_short_year, is_date
from tabsdatak._files.near_misses import explain_text
from tabsdatak._files.numbers import Numbers, is_number_like
from tabsdatak._files.source import LINE, Source
from tabsdatak._files.spellings import (
    NULL_MARKERS,
    PADDING,
    Booleans,
    Either,
    Empty,
    Shielded,
    Spelling,
    Text,
    Vague,
)

_WITNESSES_AT_ONCE = 64
_DOTTED_DATE = re.compile(r"\d\d?\.\d\d?\.")


@dataclass
class Column:
    name: str
    # Unless the user names a type, it is dates or text: its file has shown that it is no number.
    is_text: bool = False
    # What its file has shown about its decimal mark.
    decimal_comma: bool | None = None
    # Each with the line where it stands.
    witnesses: dict[str, int] = field(default_factory=dict)
    # What its own values say, and what is used once other columns have been heard.
    own: Spelling = field(default_factory=Empty)
    spelling: Spelling = field(default_factory=Empty)


class Columns:
    def __init__(self, source: Source, columns: list[Column], separator: str = "") -> None:
        self._source = source
        self._options = source.options
        self._columns = columns
        self._by_name = {each.name: each for each in columns}
        self._separator = separator
        for each in columns:
            each.own = self._choose(each)
        self._settle()

    def spellings(self) -> dict[str, Spelling]:
        return {each.name: each.spelling for each in self._columns}

    def is_empty(self, name: str) -> bool:
        return not self._by_name[name].witnesses

    def read(self, batch: pl.DataFrame) -> pl.DataFrame:
        """The batch with its values read. The spellings change if they must."""
        batch = self._without_null_values(batch)
        self._witness({c.name: batch for c in self._columns if not c.witnesses})
        while True:
            values, misfits = self._try(batch)
            if not misfits:
                return values
            if not self._witness(misfits):
                raise self._source.bad(None, f"column {next(iter(misfits))!r} has no type", "")

    def conclude(self) -> None:
        """After the last row: refuses what is still ambiguous, and reports what was assumed."""
        for each in self._columns:
            if isinstance(each.spelling, Either):
                raise self._ambiguous(each, each.spelling)
            if each.spelling == Text() and self._asked(each) is None:
                explain_text(self._source, each.name, each.witnesses, each.is_text)
            elif isinstance(each.spelling, Moments) and any(map(has_short_year, each.witnesses)):
                text = f"the two-digit years of column {each.name!r} were read as 1969 to 2068"
                self._source.warn(None, text)
            elif isinstance(each.spelling, Numbers) and self._options.decimal_comma is None:
                self._report_mark(each, each.spelling)

    def _report_mark(self, each: Column, spelling: Numbers) -> None:
        if self._separator == "," and spelling.comma:  # they may be lists
            text = f"the commas in column {each.name!r} were read as decimal commas"
            self._source.warn(None, f"{text}; {self._source.as_text(each.name)} keeps them")
        elif self._separator != "," and isinstance(each.own, Either) and not self._marks():
            text = f"the points in column {each.name!r} were read as decimal points"
            fix = self._source.setting("decimal_comma", True)
            self._source.warn(None, f"{text}; if they mark thousands, set {fix}")

    def _without_null_values(self, batch: pl.DataFrame) -> pl.DataFrame:
        given = self._options.null_values
        if given is None:
            return batch
        names = [each.name for each in self._columns]
        if isinstance(given, Mapping):
            nulls = {name: [given[name]] for name in names if name in given}
        else:
            nulls = dict.fromkeys(names, [given] if isinstance(given, str) else list(given))
        return batch.with_columns(
            pl.when(~column(name).is_in(texts)).then(column(name)) for name, texts in nulls.items()
        )

    def _try(self, batch: pl.DataFrame) -> tuple[pl.DataFrame, dict[str, pl.DataFrame]]:
        """The values, and by column the rows that its spelling does not read."""
        values = batch.with_columns(
            each.spelling.read_quickly(column(each.name)).alias(each.name) for each in self._columns
        )
        misfits = {}
        for each in self._columns:
            texts, read = batch[each.name], values[each.name]
            if read.null_count() == texts.null_count():
                continue
            left = (read.is_null() & texts.is_not_null()).arg_true()
            texts = texts.gather(left)
            if not each.spelling.verbatim:
                texts = self._tidy(each, texts, warn=True)
            slowly = each.spelling.read(texts)
            if slowly.null_count() > texts.null_count():
                failed = left.filter(slowly.is_null() & texts.is_not_null())
                misfits[each.name] = batch[failed, [each.name, LINE]]
            else:
                merged = slowly if len(left) == len(read) else read.scatter(left, slowly)
                values = values.with_columns(merged.alias(each.name))
        return values, misfits

    def _tidy(self, each: Column, texts: pl.Series, *, warn: bool = False) -> pl.Series:
        """Without padding, and with null for what stands for no value."""
        texts = texts.str.strip_chars(PADDING)
        markers = NULL_MARKERS if self._options.null_values is None and not each.is_text else ()
        absent = texts.is_in(["", *markers])
        if not absent.any():
            return texts
        if warn and (marker := texts.filter(absent & (texts != "")).first()):
            text = f"{marker!r} and its like were read as null in column {each.name!r}"
            fix = f"{self._source.setting('null_values', [])} keeps them, as text"
            self._source.warn(None, f"{text}; {fix}", topic=f"markers in {each.name}")
        return pl.select(pl.when(~absent).then(texts)).to_series()

    def _witness(self, rows: Mapping[str, pl.DataFrame]) -> bool:
        """Takes some of these values as witnesses and chooses again. Tells whether any was new."""
        changed = False
        for each in (c for c in self._columns if c.name in rows):
            texts, lines = rows[each.name][each.name], rows[each.name][LINE]
            if texts.has_nulls():
                texts, lines = texts.drop_nulls(), lines.filter(texts.is_not_null())
            pairs = zip(texts.head(_WITNESSES_AT_ONCE), lines.head(_WITNESSES_AT_ONCE), strict=True)
            before = len(each.witnesses)
            for text, line in pairs:
                each.witnesses.setdefault(text, line)
            if len(each.witnesses) > before:
                each.own, changed = self._choose(each), True
        if changed:
            self._settle()
        return changed

    def _asked(self, each: Column) -> pl.DataType | None:
        default = None if self._options.infer_schema else pl.String()
        return self._options.schema_overrides.get(each.name, default)

    def _choose(self, each: Column) -> Spelling:
        texts = pl.Series(list(each.witnesses), dtype=pl.String)
        if (dtype := self._asked(each)) is not None:
            return self._choose_for(each, texts, dtype)
        if texts.is_empty():
            return Empty()
        if Vague().reads(texts):
            return Vague()
        return self._infer(each, self._tidy(each, texts).drop_nulls()) or Text()

    def _infer(self, each: Column, texts: pl.Series) -> Spelling | None:
        first = texts[0]
        if self._options.try_parse_dates and is_date(first):
            return _ordered(partial(Moments.fitting, texts), self._options.day_first)
        if self._options.try_parse_dates and ":" in first:
            return Times() if Times().reads(texts) else None
        if each.is_text:
            return None
        if not is_number_like(first):
            return next((way for way in (Booleans(), Shielded()) if way.reads(texts)), None)
        if not texts.str.contains("[.,]").any():  # "123 456 789" may be a telephone's number
            return Numbers.fitting(texts, None)
        return _ordered(partial(Numbers.fitting, texts), self._decimal_comma(each))

    def _decimal_comma(self, each: Column) -> bool | None:
        return self._options.decimal_comma if each.decimal_comma is None else each.decimal_comma

    def _choose_for(self, each: Column, texts: pl.Series, dtype: pl.DataType) -> Spelling:
        """The spelling of a type that the user has named."""
        spell: Callable[[bool | None], Spelling]
        answer = None
        if dtype.is_numeric():
            spell, answer = partial(Numbers, dtype=dtype, asked=True), self._decimal_comma(each)
        elif isinstance(dtype, pl.Date | pl.Datetime):
            example = max(texts, key=len, default="")
            spell = partial(Moments, dtype=dtype, asked=True, example=example)
            answer = self._options.day_first
        elif dtype in (pl.Boolean, pl.Time):
            spell = partial(_only, Times(asked=True) if dtype == pl.Time else Booleans(terse=True))
        elif dtype in (pl.String, pl.Binary, pl.Categorical, pl.Enum):
            spell = partial(_only, Text(dtype))
        else:
            fix = f"Use {self._source.as_text(each.name)}, and convert it in the function."
            raise self._source.bad(None, f"column {each.name!r} cannot be read as {dtype}", fix)
        tidy = texts if spell(None).verbatim else self._tidy(each, texts)
        if spelling := _ordered(lambda way: spell(way) if spell(way).reads(tidy) else None, answer):
            return spelling
        ways = (False, True) if answer is None else (answer,)
        text = texts[max(_first_misfit(spell(way), tidy) for way in ways)]
        raise self._source.bad(
            each.witnesses[text],
            f"{shown(text)} in column {each.name!r} is not exactly a value of type {dtype}",
            f"Correct it, or read the column as text: {self._source.as_text(each.name)}.",
        )

    def _settle(self) -> None:
        """Lets columns that show the order of day and month, or the decimal mark, speak for all."""
        chosen = [each.own for each in self._columns]
        orders = {each.day_first for each in chosen if isinstance(each, Moments)} - {None}
        marks = self._marks()
        for each in self._columns:
            each.spelling = own = each.own
            if not isinstance(own, Either):
                continue
            shown_here = orders if isinstance(own.first, Moments) else marks
            if isinstance(own.first, Numbers) and self._reads_as_point(each, marks):
                each.spelling = own.first
            elif len(shown_here) == 1:
                each.spelling = own.second if True in shown_here else own.first

    def _marks(self) -> set[bool | None]:
        """The decimal marks that columns have shown by their own values."""
        return {c.own.comma for c in self._columns if isinstance(c.own, Numbers)} - {None}

    def _reads_as_point(self, each: Column, marks: set[bool | None]) -> bool:
        """1.234 is what it seems, except among semicolons, decimal commas or dotted dates."""
        if any("," in text for text in each.witnesses):
            return False
        has_dotted_dates = any(
            isinstance(c.own, Moments) and _DOTTED_DATE.match(c.own.example) for c in self._columns
        )
        is_continental = self._separator == ";" or True in marks or has_dotted_dates
        return self._separator == "," or not is_continental

    def _ambiguous(self, each: Column, either: Either) -> Exception:
        texts = self._tidy(each, pl.Series(list(each.witnesses)))
        readings = zip(either.first.read(texts), either.second.read(texts), strict=True)
        text, (one, other) = next(
            pair for pair in zip(each.witnesses, readings, strict=True) if len(set(pair[1])) > 1
        )
        option = "day_first" if isinstance(either.first, Moments) else "decimal_comma"
        return self._source.bad(
            each.witnesses[text],
            f"{shown(text)} in column {each.name!r} may be {one} or {other}, "
            "and no other value tells which",
            f"Set {self._source.setting(option, False)} for the first, or "
            f"{self._source.setting(option, True)} for the second.",
        )


def _ordered(fit: Callable[[bool | None], Spelling | None], answer: bool | None) -> Spelling | None:
    """The spelling that fits, of a kind that has two ways and a neutral form that suits both."""
    if answer is not None:
        return fit(answer)
    if neutral := fit(None):
        return neutral
    first, second = fit(False), fit(True)
    return Either(first, second) if first and second else first or second


def _only(spelling: Spelling, _way: bool | None) -> Spelling:
    return spelling


def _first_misfit(spelling: Spelling, texts: pl.Series) -> int:
    return int((spelling.read(texts).is_null() & texts.is_not_null()).arg_true()[0])
