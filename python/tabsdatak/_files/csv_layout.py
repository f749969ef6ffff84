"""Learns a CSV file's separator and header from its first lines."""

import re
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from tabsdatak._errors import CodedError
from tabsdatak._files.csv_records import NO_SEPARATOR, BadQuote, Dialect
from tabsdatak._files.header import (
    SAMPLE_ROWS,
    Header,
    Row,
    header_index,
    kind_of,
    read_header,
    usual_width,
)
from tabsdatak._files.source import Source
from tabsdatak._files.text import blocks, count_lines

_SEPARATORS = ",;\t|"
_SAMPLE_BYTES = 1 << 20
# Excel's hint, which it quotes and pads like any cell when it saves the file again.
_SEPARATOR_LINE = re.compile(r'"?sep=([ -~\t])"?[,;\t ]*(?:\r\n?|\n|\Z)', re.IGNORECASE)
_WEB_PAGE = re.compile(r"\s*<(?:!doctype|html|\?xml|table)", re.IGNORECASE)
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n|\Z)")


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    header: Header
    # The number of fields that most rows have. It may count empty ones past the header's end.
    usual_width: int
    # Every field is quoted, so that `""` is the only way to write a null.
    quotes_all: bool


def sniff(source: Source) -> Layout | None:
    """`None` if the file has no rows."""
    options = source.options
    text, line = _head(source)
    if _WEB_PAGE.match(text) and options.separator is None:
        raise source.bad(line, "this is HTML or XML", "Export the data again, as CSV.")
    separator = options.separator
    if hint := _SEPARATOR_LINE.match(text):
        separator = separator or hint[1]
        if not options.skip_rows:
            text, line = text[hint.end() :], line + 1
    dialect = _dialect(source, separator or _separator(source, text, line))
    rows, fault = _sample(source, dialect, text, line)
    header = read_header(source, rows, rows[0].line if rows else line)
    if fault and (header is None or fault.line < header.start):
        raise bad_quote(source, fault)
    if header is None:
        return None
    body = [row for row in rows if row.line >= header.start and row.filled()]
    return Layout(dialect, header, usual_width(body), _quotes_all(dialect, text, line, body))


def bad_quote(source: Source, fault: BadQuote) -> CodedError:
    return source.bad(
        fault.line,
        "a field starts with a quote, but no quote closes it where the field ends",
        "Close it, and double the quotes inside it. If quotes are ordinary text in this file, "
        f"set {source.setting('quote_char', None)}.",
    )


def _head(source: Source) -> tuple[str, int]:
    """The first text after `skip_lines`, and its line."""
    options = source.options
    skipped, text = options.skip_lines or 0, ""
    with closing(blocks(source)) as each:
        for block in each:
            text += block.decode()
            enough = skipped + (options.skip_rows or 0) + SAMPLE_ROWS
            if len(text) >= _SAMPLE_BYTES and count_lines(text) > enough:
                break
            if len(text) >= 16 * _SAMPLE_BYTES and not (skipped or options.skip_rows):
                break
    offset = max((match.end() for match in islice(_LINE.finditer(text), skipped)), default=0)
    return text[offset:], skipped + 1


def _dialect(source: Source, separator: str) -> Dialect:
    options = source.options
    return Dialect(separator, options.quote_char, options.comment_prefix, options.strip_spaces)


def _sample(
    source: Source, dialect: Dialect, text: str, line: int
) -> tuple[list[Row], BadQuote | None]:
    """The first records after `skip_rows`, as far as they can be read."""
    rows: list[Row] = []
    filled = 0
    try:
        for row in islice(dialect.records(text, line), source.options.skip_rows, None):
            rows.append(row)
            if (filled := filled + any(row.cells)) == SAMPLE_ROWS:
                break
    except BadQuote as fault:
        return rows, fault
    return rows, None


class _Split(NamedTuple):
    """The sample's rows that are not empty, as one separator splits them."""

    separator: str
    rows: list[Row]
    header_index: int
    is_broken: bool

    @property
    def header(self) -> Row:
        return self.rows[self.header_index]

    def score(self) -> int:
        """The rows that are as wide as the header, less those that are not."""
        width, table = len(self.header.cells), self.rows[self.header_index :]
        fitting = sum(len(row.cells) >= width and not any(row.cells[width:]) for row in table)
        return 2 * fitting - len(table) - self.is_broken


def _splits(source: Source, text: str, line: int) -> Iterator[_Split]:
    options = source.options
    is_placed = options.has_header is False or options.places_header
    for separator in _SEPARATORS:
        if separator != options.quote_char and separator in text:
            sample, fault = _sample(source, _dialect(source, separator), text, line)
            if rows := [row for row in sample if row.filled()]:
                index = 0 if is_placed else header_index(rows)
                yield _Split(separator, rows, index, fault is not None)


def _separator(source: Source, text: str, line: int) -> str:
    """The one under which most rows are as wide as a header that it splits."""
    splits = list(_splits(source, text, line))
    tables = [split for split in splits if len(split.header.cells) > 1]
    if not tables:
        for split in splits:
            _warn_of_hidden_table(source, split)
        return NO_SEPARATOR
    top = max(split.score() for split in tables)
    best, *rivals = (split for split in tables if split.score() == top)
    spelled = _line(text, best.header.line - line)
    if best.separator == "," and spelled.count(",") == spelled.count(", "):  # as in a sentence
        if rivals:
            best, *rivals = rivals
        elif _may_be_one_column(best):
            raise source.bad(
                best.header.line,
                "this may be a header below a title, or a value in a file of one column",
                f"Set {source.setting('skip_lines', best.header.line - 1)} for the first, or "
                f"{source.setting('skip_lines', 0)} for the second.",
            )
    if rivals:
        raise source.bad(
            best.header.line,
            f"the separator may be {best.separator!r} or {rivals[0].separator!r}",
            f"Name it, as in {source.setting('separator', best.separator)}.",
        )
    return best.separator


def _may_be_one_column(split: _Split) -> bool:
    above = split.rows[: split.header_index]
    has_values = any(kind_of(cell) for row in split.rows for cell in row.filled())
    is_attached = bool(above) and above[-1].end == split.header.line
    return is_attached and len(above[0].cells) == 1 and not has_values


def _warn_of_hidden_table(source: Source, split: _Split) -> None:
    below = split.rows[split.header_index + 1 :]
    are_numbers = all(kind_of(split.separator.join(row.filled())) for row in below)
    if len(below) > 1 and all(len(row.cells) > 1 for row in below) and not are_numbers:
        source.warn(
            split.header.line,
            f"read as the header of one column, though the rows below hold {split.separator!r}; "
            f"if it is a title, set {source.setting('skip_lines', split.header.line)}",
        )


def _quotes_all(dialect: Dialect, text: str, line: int, body: list[Row]) -> bool:
    """Whether even numbers are quoted. A file of words alone does not show it."""
    row = next((row for row in body if any(map(kind_of, row.filled()))), None)
    if row is None or dialect.quote is None or any(None in each.cells for each in body):
        return False
    quote = dialect.quote
    quoted = (quote + (cell or "").replace(quote, quote * 2) + quote for cell in row.cells)
    return dialect.separator.join(quoted).startswith(_line(text, row.line - line).rstrip())


def _line(text: str, index: int) -> str:
    return next(islice(_LINE.finditer(text), index, None))[0]
