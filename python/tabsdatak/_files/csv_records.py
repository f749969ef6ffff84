"""Splits CSV text into records, slowly, and with an eye for how people type.

Python's `csv` module will not do: it does not tell `" a "` from ` a ` or `""` from nothing, and it
drops the quotes of `"Big" Jim`.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from tabsdatak._files.header import Row
from tabsdatak._files.text import count_lines

# A separator for files of one column, which text does not contain.
NO_SEPARATOR = "\x1f"

_LINE = re.compile(r"([^\r\n]*)(?:\r\n?|\n|\Z)")


class BadQuote(Exception):
    def __init__(self, line: int) -> None:
        self.line = line


class OpenQuote(BadQuote):
    """The text ends inside a quoted field, whose record starts at `offset`, on `record_line`."""

    def __init__(self, line: int, offset: int, record_line: int) -> None:
        self.line, self.offset, self.record_line = line, offset, record_line


@dataclass(frozen=True)
class Dialect:
    separator: str
    quote: str | None
    comment_prefix: str | None
    strips: bool

    @cached_property
    def padding(self) -> str:
        return " \t".replace(self.separator, "") if self.strips else ""

    @cached_property
    def _field(self) -> re.Pattern[str]:
        """A quoted or a bare field, and what ends it."""
        pad = f"[{self.padding}]*+" if self.strips else ""
        separator, quote = re.escape(self.separator), re.escape(self.quote or "")
        quoted = f"{quote}((?:[^{quote}]++|{quote}{quote})*+){quote}"
        return re.compile(
            rf"{pad}(?:{quoted}{pad}|([^{separator}\r\n]*+))({separator}|\r\n?|\n|\Z)"
        )

    def records(self, text: str, line: int) -> Iterator[Row]:
        """Bare fields lose their padding, and are `None` if nothing is left."""
        offset = 0
        while offset < len(text) and (match := _LINE.match(text, offset)):
            content, end, lines = match[1], match.end(), 1
            if self.comment_prefix and content.startswith(self.comment_prefix):
                pass
            elif self.quote and self.quote in content:
                cells, end, was_padded = self._fields(text, offset, line, self.quote)
                if end > match.end():
                    lines = count_lines(text[offset:end].rstrip("\r\n")) + 1
                yield Row(line, cells, line + lines, was_padded)
            else:
                cells = [cell.strip(self.padding) or None for cell in content.split(self.separator)]
                kept = sum(map(len, filter(None, cells)))
                yield Row(line, cells, line + 1, 0 < kept <= len(content) - len(cells))
            offset, line = end, line + lines

    def _fields(
        self, text: str, start: int, line: int, quote: str
    ) -> tuple[list[str | None], int, bool]:
        """The cells, where they end, and whether a bare one was padded."""
        cells: list[str | None] = []
        offset, was_padded = start, False
        while match := self._field.match(text, offset):
            quoted, bare, ending = match.groups()
            if quoted is not None:
                cells.append(quoted.replace(quote * 2, quote))
            else:
                bare = bare.rstrip(self.padding)
                # `5" pipe` and `"Big" Jim` are what they seem. Anything else has lost a quote.
                if bare.startswith(quote) and (bare.count(quote) % 2 or bare.endswith(quote)):
                    here = line + count_lines(text[start:offset])
                    rest = text[text.index(quote, offset) + 1 :]
                    if quote in rest.replace(quote * 2, ""):
                        raise BadQuote(here)
                    raise OpenQuote(here, start, line)
                cells.append(bare or None)
                was_padded |= len(bare) < match.end(2) - offset
            offset = match.end()
            if ending != self.separator:
                break
        return cells, offset, was_padded
