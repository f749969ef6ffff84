"""Reads CSV, block by block.

Polars is quick, but fills a short row with nulls and is misled by a stray quote. So it gets only
blocks that are proved regular: by a pattern if there are quotes, and otherwise by finding that the
cells and their separators add up to the block's bytes. Any other block is cut into pieces, and
those that are not regular are split in Python. So an odd line slows down only its own piece.
"""

import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import polars as pl

from tabsdatak._columns import column
from tabsdatak._files.csv_layout import Layout, bad_quote, sniff
from tabsdatak._files.csv_records import BadQuote, OpenQuote
from tabsdatak._files.grid import RAGGED, Grid, blank_batch, load_nothing, warn_of_padding
from tabsdatak._files.header import Row
from tabsdatak._files.source import LINE, Source, line_numbers
from tabsdatak._files.table import Table
from tabsdatak._files.text import blocks, with_line_feeds
from tabsdatak.api._bases import Loaded

# A quoted field that is still open after this much has lost its closing quote.
_LONGEST_FIELD = 64 << 20
_PIECE_BYTES = 1 << 20
# Past this many columns, the pattern for a row takes longer to build than it saves.
_WIDEST_PATTERN = 2000
_LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n)")
_PLAIN_START = re.compile(rb'["0-9A-Za-wyz]')
# DOS programs end a file with this.
_END_OF_FILE = b"\x1a"


def load(source: Source, table: Table) -> Loaded:
    layout = sniff(source)
    if layout is None:
        return load_nothing(source, table)
    grid = Grid(source, layout.header, _Splitter(source, layout).batches)
    return grid.load(table, layout.dialect.separator)


@dataclass
class _Splitter:
    source: Source
    layout: Layout

    def batches(self) -> Iterator[pl.DataFrame]:
        line, unfinished = self.layout.header.start, ""
        fault: BadQuote | None = None
        body = self._body()
        pieces: deque[bytes] = deque()
        while block := pieces.popleft() if pieces else next(body, b""):
            if not unfinished and (regular := self._split_regular(block, line)) is not None:
                batch, line = regular
            # An open field is gone through again with each piece, which must not be much smaller.
            elif len(unfinished) < _PIECE_BYTES and len(smaller := list(_cut(block))) > 1:
                pieces.extendleft(reversed(smaller))
                continue
            else:
                text, rows = unfinished + block.decode(), []
                try:
                    for row in self.layout.dialect.records(text, line):
                        rows.append(row)  # noqa: PERF402 (those before a fault are needed)
                    line, unfinished, fault = line + len(text.encode().splitlines()), "", None
                except OpenQuote as error:
                    line, unfinished, fault = error.record_line, text[error.offset :], error
                except BadQuote as error:
                    unfinished, fault = "", error
                batch = self._batch(rows)
            yield self._with_nulls(batch)
            if fault and not 0 < len(unfinished) <= _LONGEST_FIELD:
                break
        if fault:
            raise bad_quote(self.source, fault)

    def _body(self) -> Iterator[bytes]:
        """Whole lines, from the first after the header."""
        skip = self.layout.header.start - 1
        for block in blocks(self.source):
            lines = block
            if not block.endswith((b"\n", b"\r")):
                lines = block.removesuffix(_END_OF_FILE) + b"\n"
            if skip:
                ends = [match.end() for match in islice(_LINE.finditer(lines), skip)]
                lines, skip = lines[ends[-1] :], skip - len(ends)
            if lines:
                yield lines

    def _split_regular(self, block: bytes, line: int) -> tuple[pl.DataFrame, int] | None:
        """The rows and the next line, or `None` if the block is not proved regular."""
        dialect = self.layout.dialect
        if dialect.comment_prefix and dialect.comment_prefix.encode() in block:
            return None
        spans_lines = False
        if dialect.quote is None or dialect.quote.encode() not in block:
            cells = self._split_bare(with_line_feeds(block))
        elif len(self.layout.header.names) > _WIDEST_PATTERN:
            return None
        else:
            text = pl.Series([block]).cast(pl.String)
            spans_lines = not text.str.contains(self._pattern(r"\r\n"))[0]
            if spans_lines and not text.str.contains(self._pattern(""))[0]:
                return None
            cells = self._polars(block, dialect.quote)
        if cells is None:
            return None
        lines, end = line_numbers(line, cells.height), line + cells.height
        if spans_lines:
            breaks = cells.select(_count(r"\r\n?|\n")).to_series().cast(pl.Int64)
            lines, end = lines + breaks.cum_sum() - breaks, end + int(breaks.sum())
        batch = cells.with_columns(lines, pl.lit(None, pl.Int64).alias(RAGGED))
        if spans_lines:
            self._warn_of_swallowed_rows(batch)
        return batch, end

    def _split_bare(self, block: bytes) -> pl.DataFrame | None:
        cells = self._polars(block, None)
        if cells is None:
            return None
        size = cells.select(pl.all().str.len_bytes().sum().cast(pl.Int64)).row(0)
        if sum(size) + cells.height * cells.width != len(block):
            return None
        pads = [pad for pad in self.layout.dialect.padding if pad.encode() in block]
        if not pads:
            return cells
        is_padded = pl.all().min() < "!"
        for pad in pads:
            is_padded |= pl.all().str.ends_with(pad).any()
        padded = [each.name for each in cells.select(is_padded) if each[0]]
        if not padded:
            return cells
        stripped = cells.with_columns(
            column(name).str.strip_chars("".join(pads)).replace("", None) for name in padded
        )
        if not stripped[padded].equals(cells[padded]):
            warn_of_padding(self.source)
        return stripped

    def _polars(self, block: bytes, quote: str | None) -> pl.DataFrame | None:
        separator, names = self.layout.dialect.separator, self.layout.header.names
        # Polars would skip an empty line or a byte-order mark here, and unpack what starts `x^`.
        has_lead = not _PLAIN_START.match(block)
        lead = separator.join("0" * len(names)).encode() + b"\n" if has_lead else b""
        try:
            cells = pl.scan_csv(
                lead + block,
                separator=separator,
                quote_char=quote,
                has_header=False,
                schema=dict.fromkeys(names, pl.String),
            ).collect(engine="in-memory")
        except (pl.exceptions.ComputeError, pl.exceptions.SchemaError):  # a row's width is wrong
            return None
        return cells.slice(int(has_lead))

    def _pattern(self, never_quoted: str) -> str:
        """Rows of the right width, in which no field is padded or has a stray quote."""
        dialect = self.layout.dialect
        separator, quote = (
            rf"\x{ord(each):02x}" for each in (dialect.separator, dialect.quote or "")
        )
        inner, edge = (rf"[^{separator}{quote}\r\n{pads}]" for pads in ("", dialect.padding))
        quoted = f"(?:{quote}[^{quote}{never_quoted}]*{quote})+"
        field = f"(?:{quoted}|{edge}(?:{inner}*{edge})?)?"
        others = len(self.layout.header.names) - 1
        return rf"\A(?:{field}(?:{separator}{field}){{{others}}}\r?\n)*\z"

    def _batch(self, rows: list[Row]) -> pl.DataFrame:
        header = self.layout.header
        width = len(header.names)
        named = max(
            (n for n, each in enumerate(header.names, 1) if each not in header.unnamed),
            default=width,
        )
        table = []
        for line, cells, *_ in rows:
            if len(cells) == width:
                table.append((*cells, line, None))
                continue
            is_ragged = len(cells) < named or any(cells[width:])
            if width < len(cells) != self.layout.usual_width and any(cells) and not is_ragged:
                text = "empty fields past the last column were ignored"
                self.source.warn(line, text)
            padded = (*cells, *[None] * (width - len(cells)))[:width]
            table.append((*padded, line, len(cells) if is_ragged else None))
        schema = blank_batch(header).schema
        batch = pl.DataFrame(list(zip(*table, strict=True)), schema=schema, orient="col")
        if any(row.was_padded for row in rows):
            warn_of_padding(self.source)
        if any(row.end > row.line + 1 for row in rows):
            self._warn_of_swallowed_rows(batch)
        return batch

    def _warn_of_swallowed_rows(self, batch: pl.DataFrame) -> None:
        """Two stray quotes make one valid field of the rows between them."""
        separator, others = self.layout.dialect.separator, len(self.layout.header.names) - 1
        breaks, separators = _count(r"\r\n?|\n"), _count(rf"\x{ord(separator):02x}")
        suspects = batch.filter(breaks > 0, separators == breaks * others)
        if others and suspects.height:
            self.source.warn(
                suspects[LINE][0],
                "a quoted field spans lines that look like rows; if they are, set "
                + self.source.setting("quote_char", None),
            )

    def _with_nulls(self, batch: pl.DataFrame) -> pl.DataFrame:
        if not self.source.options.empty_string_is_null:
            return batch.with_columns(pl.col(pl.String).fill_null(""))
        # In the only column, a null would be taken for an empty line.
        if self.layout.quotes_all and len(self.layout.header.names) > 1:
            return batch.with_columns(pl.when(pl.col(pl.String) != "").then(pl.col(pl.String)))
        return batch


def _cut(block: bytes) -> Iterator[bytes]:
    """Pieces of whole lines."""
    start = 0
    while start < len(block):
        line = _LINE.match(block, start + _PIECE_BYTES)
        end = line.end() if line else len(block)
        yield block[start:end]
        start = end


def _count(pattern: str) -> pl.Expr:
    """The matches in all of a row's cells."""
    return pl.sum_horizontal(pl.col(pl.String).str.count_matches(pattern))
