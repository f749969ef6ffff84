"""Finds the header among the first rows of a CSV file or a sheet, and names the columns."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from tabsdatak._errors import counted, shown
from tabsdatak._files.moments import is_date
from tabsdatak._files.source import Source
from tabsdatak._files.spellings import NULL_MARKERS

# How many rows are looked at, and how many of them may stand above the header.
SAMPLE_ROWS = 200
_MOST_TITLES = 30
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*(?:[eE][-+]?\d+)?")
_YEAR = re.compile(r"(?:19|20)\d\d")
_UNIT = re.compile(r"[(\[]\D+[)\]]|[$€£¥%]|USD|EUR|GBP|°[CF]|[km]?(?:g|m|s|l|W|Wh|Pa)|cm|h|min|pcs")
_NO_UNIT = ("-", "\u2013", "#")


class Row(NamedTuple):
    line: int
    cells: Sequence[str | None]
    # The line after its last.
    end: int
    was_padded: bool = False

    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]


class Header(NamedTuple):
    names: list[str]
    # The columns that the file gives no name.
    unnamed: set[str]
    # What the header row says, if there is one.
    cells: Sequence[str | None]
    # The first line that may hold data.
    start: int


def header_index(rows: Sequence[Row]) -> int:
    """Which of these rows, none of them empty, is the header. The first, unless one shows more."""
    found = 0
    for index in range(1, min(len(rows), _MOST_TITLES + 1)):
        if _has_only_titles_above(rows, index):
            found = index
    return found


def read_header(source: Source, sample: Sequence[Row], start: int) -> Header | None:
    """The header of the rows in `sample`, which start at line `start`. `None` if all are empty."""
    options = source.options
    rows = [row for row in sample if row.filled()]
    if not rows:
        return None
    if options.has_header is False:
        width = len(rows[0].cells)
        return Header(*_names(source, [None] * width), cells=(), start=start)
    index = 0 if options.places_header else header_index(rows)
    header = rows[index]
    if index:
        source.warn(
            header.line,
            f"taken as the header, and {counted(index, 'row')} above it skipped, from "
            f"{shown(' '.join(rows[0].filled()))}; {source.setting('skip_rows', 0)} skips none",
        )
    if options.has_header is None and _is_like_data(header, rows[index + 1 :]):
        raise source.bad(
            header.line,
            f"{shown(header.filled())} should name the columns, but looks like the rows below it",
            f"Set {source.setting('has_header', False)} if it is data, or "
            f"{source.setting('has_header', True)} if these are names.",
        )
    start, below = header.end, rows[index + 1 :]
    if options.skip_rows_after_header is None and len(below) > 1 and _holds_units(*below):
        start = below[0].end
        keep = source.setting("skip_rows_after_header", 0)
        source.warn(below[0].line, f"skipped as a row of units; {keep} keeps it")
    return Header(*_names(source, header.cells), cells=header.cells, start=start)


def usual_width(rows: Sequence[Row]) -> int:
    return Counter(len(row.cells) for row in rows).most_common(1)[0][0] if rows else 0


def kind_of(cell: str) -> str | None:
    """`None` for a word."""
    if _NUMBER.fullmatch(cell):
        return "date" if is_date(cell) else "number"
    return "date" if is_date(cell) else None


def _has_only_titles_above(rows: Sequence[Row], index: int) -> bool:
    above, row, below = rows[:index], rows[index], rows[index + 1 :]
    width, filled = len(row.cells), row.filled()
    # A remark may hold any number of separators.
    most = max(
        1 if each.filled()[0].startswith("#") and len(each.cells) != width else len(each.filled())
        for each in above
    )
    if len(filled) < most or kind_of(filled[0]) or (below and usual_width(below) != width):
        return False
    is_apart = row.line > above[-1].end
    is_wordy = not any(kind_of(cell) == "number" and not _YEAR.fullmatch(cell) for cell in filled)
    heads_values = is_wordy and any(
        cell and cell not in NULL_MARKERS and not kind_of(cell) and _column_kind(below, position)
        for position, cell in enumerate(row.cells)
    )
    if len(filled) == 1:
        return is_apart and heads_values and width == 1 and index == 1
    if most == 1:
        # pandas leaves its index unnamed.
        is_header = len(filled) == 2 and len(above[0].cells) == width and not above[0].cells[0]
        return (is_apart or (is_wordy and bool(below))) and not is_header
    if most < len(filled):
        if is_apart:
            return heads_values or (is_wordy and bool(below) and 2 * most <= len(filled))
        return heads_values and 2 * most <= len(filled)
    # As wide as the table: only "Exported:,2024-01-31" and its like, set apart, are titles.
    are_details = all(
        len(cells := each.filled()) == 1 or cells[0].endswith(":") or any(map(kind_of, cells))
        for each in above
    )
    return is_apart and heads_values and are_details


def _column_kind(rows: Sequence[Row], position: int) -> str | None:
    """Numbers or dates, if nearly all of the column is."""
    cells = (row.cells[position] for row in rows if position < len(row.cells))
    kinds = Counter(kind_of(cell) for cell in cells if cell and cell not in NULL_MARKERS)
    kind, count = kinds.most_common(1)[0] if kinds else (None, 0)
    return kind if 4 * count >= 3 * kinds.total() else None


def _holds_units(row: Row, *below: Row) -> bool:
    units = {n: cell for n, cell in enumerate(row.cells) if cell and cell not in _NO_UNIT}
    return bool(units) and all(
        _UNIT.fullmatch(cell) and _column_kind(below, position) == "number"
        for position, cell in units.items()
    )


def _is_like_data(header: Row, below: Sequence[Row]) -> bool:
    values = {n: cell for n, cell in enumerate(header.cells) if cell and kind_of(cell)}
    if not values or all(map(_YEAR.fullmatch, values.values())):
        return False
    kinds = {n: _column_kind(below, n) for n, cell in enumerate(header.cells) if cell}
    typed = {n: kind for n, kind in kinds.items() if kind}
    return not below or (bool(typed) and all(kind_of(values.get(n, "")) == typed[n] for n in typed))


def _names(source: Source, cells: Sequence[str | None]) -> tuple[list[str], set[str]]:
    options = source.options
    given = list(options.new_columns)
    # Polars matches a schema to the columns by position. Where the names agree, they count.
    if options.schema is not None and not given and set(options.schema) != set(cells):
        given = list(options.schema)
        if len(given) < len(cells) and any(cells[len(given) :] if any(cells) else [True]):
            cause = f"there are {len(cells)} columns, and `schema` has {len(given)}"
            raise source.bad(None, cause, "Use `schema_overrides` to give the types of some.")
    if len(given) > len(cells):
        cause = f"there are {len(cells)} columns, and format_cfg names {len(given)}"
        raise source.bad(None, cause, "Correct `new_columns` or `schema`.")
    spelled = [*given, *((cell or "").lstrip("\ufeff").strip() for cell in cells[len(given) :])]
    names: dict[str, bool] = {}
    taken = set(spelled)
    for position, text in enumerate(spelled):
        name = stem = text or f"column_{position}"
        copies = 0
        while name in names or (name != text and name in taken):
            name, copies = f"{stem}_duplicated_{copies}", copies + 1
        names[name] = bool(text)
    return list(names), {name for name, is_named in names.items() if not is_named}
