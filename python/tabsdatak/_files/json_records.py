"""Splits JSON text into objects, whether they stand on lines, in an array, or alone.

Python's parser is used because it hands over each number as written. Polars' goes through floats.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from tabsdatak._errors import CodedError, shown
from tabsdatak._files.source import Source
from tabsdatak._files.text import blocks, with_line_feeds

_BATCH_CHARACTERS = 4 << 20
# Between objects, people also leave comments and the fences of a code block.
_GAP = re.compile(r"(?:[\s\ufeff\x1e]++|(?://|```)[^\n]*+\n)*+")
_CORRECT_IT = "Correct the file. It must hold objects: one a line, in an array, or just one."


class Number(str):
    """A number, as it is written."""

    __slots__ = ()


Record = dict[str, object]


def record_batches(source: Source) -> Iterator[tuple[list[int], list[Record]]]:
    """Some objects at a time, with the lines where they start."""
    lines: list[int] = []
    records: list[Record] = []
    size = 0
    for line, record, length in islice(_Parser(source).records(), source.options.n_rows):
        lines.append(line)
        records.append(record)
        if (size := size + length) >= _BATCH_CHARACTERS:
            yield lines, records
            lines, records, size = [], [], 0
    if records:
        yield lines, records


def _object(pairs: list[tuple[str, object]]) -> Record:
    record = dict(pairs)
    if len(record) < len(pairs):
        raise KeyError(Counter(key for key, _ in pairs).most_common(1)[0][0])
    return record


class _Parser:
    def __init__(self, source: Source) -> None:
        self._source = source
        # Cut after a line end or a comma, so never within a number or a word.
        self._blocks = blocks(source, also_after=b",")
        self._decode = json.JSONDecoder(
            object_pairs_hook=_object, parse_float=Number, parse_int=Number, parse_constant=Number
        ).raw_decode
        self._text = ""
        self._offset = 0
        self._line = 1

    def records(self) -> Iterator[tuple[int, Record, int]]:
        """Each object, with its line and its length."""
        in_array = False
        while sign := self._peek():
            if sign == "{":
                yield self._record()
            elif sign == "," or sign == ("]" if in_array else "["):
                in_array ^= sign != ","
                self._offset += 1
            else:
                found = self._text[self._offset : self._offset + 40].partition("\n")[0]
                raise self._bad(self._line, f"an object should start at {shown(found)}")
        if in_array:
            raise self._bad(self._line, "the file ends before its array does")

    def _peek(self) -> str:
        """Moves to the next sign and gives it, or nothing at the end."""
        while True:
            if gap := _GAP.match(self._text, self._offset):
                self._advance(gap.end())
            sign = self._text[self._offset : self._offset + 1]
            if sign not in ("", "/", "`") or "\n" in self._text[self._offset :] or not self._more():
                return sign

    def _record(self) -> tuple[int, Record, int]:
        while True:
            try:
                record, end = self._decode(self._text, self._offset)
            except json.JSONDecodeError as error:
                is_cut = error.pos >= len(self._text) or error.msg.startswith("Unterminated")
                line = self._line + self._text.count("\n", self._offset, error.pos)
                if is_cut and self._more():
                    continue
                if is_cut:
                    raise self._bad(self._line, "the file ends inside this object") from None
                within = "" if line == self._line else f", in the object from line {self._line}"
                reason = error.msg.removesuffix(" at")
                raise self._bad(line, f"this is not valid JSON ({reason}){within}") from None
            except KeyError as error:
                raise self._bad(self._line, f"an object has the key {error} twice") from None
            except RecursionError:
                raise self._bad(self._line, "values are nested too deeply") from None
            line, length = self._line, end - self._offset
            self._advance(end)
            return line, record, length

    def _advance(self, offset: int) -> None:
        self._line += self._text.count("\n", self._offset, offset)
        self._offset = offset

    def _more(self) -> bool:
        """At least doubles the unread text, so that a huge object is not parsed over and over."""
        rest, more, size = self._text[self._offset :], [], 0
        for block in self._blocks:
            more.append(with_line_feeds(block).decode())
            if (size := size + len(block)) > len(rest):
                break
        else:
            if rest.startswith(("/", "`")) and not more:
                more.append("\n")  # ends a last comment
        if more:
            self._text, self._offset = "".join([rest, *more]), 0
        return bool(more)

    def _bad(self, line: int, cause: str) -> CodedError:
        return self._source.bad(line, cause, _CORRECT_IT)
