"""What CSV files and sheets share below the header: empty rows, footers, and types."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal

import polars as pl

from tabsdatak._columns import column
from tabsdatak._errors import counted, shown
from tabsdatak._files.columns import Column, Columns
from tabsdatak._files.header import Header, kind_of
from tabsdatak._files.numbers import Numbers
from tabsdatak._files.source import LINE, Batches, Source, window, without_blank_end
from tabsdatak._files.table import Table
from tabsdatak.api._bases import Loaded

# A column that readers add: a row's number of fields if that is wrong, else null.
RAGGED = "@td.#ragged"

_MOST_NOTES = 10
_TOTAL = re.compile(r"(?:grand )?totals?|sum|summe|gesamt|totale|totaal|somme|suma", re.IGNORECASE)


def blank_batch(header: Header) -> pl.DataFrame:
    schema = dict.fromkeys(header.names, pl.String)
    return pl.DataFrame(schema={**schema, LINE: pl.Int64, RAGGED: pl.Int64})


def load_nothing(source: Source, table: Table) -> Loaded:
    """For a file that has not even a header."""
    options = source.options
    if options.raise_if_empty and not (options.has_header is False and options.schema):
        fix = f"To read it as no rows, set {source.setting('raise_if_empty', False)}."
        raise source.bad(1, "the file is empty", fix)
    return table.write(pl.LazyFrame(schema=options.schema_overrides if options.schema else None))


def warn_of_padding(source: Source) -> None:
    keep = source.setting("strip_spaces", False)
    source.warn(None, f"spaces around values were removed; {keep} keeps them")


@dataclass
class Grid:
    source: Source
    header: Header
    # Frames like `blank_batch`, of all that follows the header.
    cells: Batches

    def load(
        self, table: Table, separator: str = "", describe: Callable[[str], Column] = Column
    ) -> Loaded:
        names = table.selected(self.header.names)
        options = self.source.options

        def batches() -> Iterator[pl.DataFrame]:
            rows = self._without_footer(self._rows())
            for batch in window(rows, options.skip_rows_after_header or 0, options.n_rows):
                self._refuse_ragged(batch)
                yield batch[[*names, LINE]]

        columns = Columns(self.source, list(map(describe, names)), separator)
        blank = blank_batch(self.header)[[*names, LINE]]
        margins = self.header.unnamed.intersection(names) if self.header.cells else set()
        return table.write_typed(batches, blank, columns, margins)

    def _rows(self) -> Iterator[pl.DataFrame]:
        """Without empty rows, and without the header where files were joined end to end."""
        names, cells = self.header.names, self.header.cells
        is_blank = [column(name).fill_null("") == "" for name in names]
        if len(names) == 1:  # an empty line is how a lone null is written
            yield from without_blank_end(self.cells(), column(names[0]).is_null())
            return
        is_header = [
            column(name).fill_null("") == (cell or "")
            for name, cell in zip(names, cells, strict=False)
        ]
        if cells:  # a joined file keeps its byte-order mark
            is_header[0] |= (
                column(names[0])
                .is_in([f"\ufeff{cells[0]}", f'\ufeff"{cells[0]}"'])
                .fill_null(False)
            )
        spills_over = pl.col(RAGGED).fill_null(0) > len(names)
        suspects = pl.any_horizontal(is_blank[0], *is_header[:1])
        for batch in self.cells():
            rows = batch
            if batch.select(suspects.any()).item():
                rows = rows.remove(*is_blank, ~spills_over)
                if is_header and (repeats := rows.filter(is_header)).height:
                    text = "the header is repeated, and was skipped wherever it is"
                    self.source.warn(repeats[LINE][0], text)
                    rows = rows.remove(is_header)
            yield rows

    def _without_footer(self, batches: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        given = self.source.options.skip_footer
        held = _MOST_NOTES + 2 if given is None else given
        last = blank_batch(self.header)
        for batch in batches:
            if last.height > held:
                yield last.head(last.height - held)
                last = last.tail(held)
            last = pl.concat([last, batch]) if last.height else batch
        yield last.head(max(last.height - (self._footer(last) if given is None else given), 0))

    def _footer(self, last: pl.DataFrame) -> int:
        """How many of the last rows are notes or totals."""
        if len(self.header.names) == 1:
            return 0
        count = self._notes(last.tail(_MOST_NOTES + 1))
        rows = last.head(last.height - count)
        if rows.height > 2 and self._is_total(rows.row(-1, named=True)):
            count += 1
        if count:
            *cells, line, _ = last.row(-count)
            self.source.warn(
                line,
                f"{counted(count, 'last row')} skipped as notes or totals, from "
                f"{shown(' '.join(filter(None, cells)))}; "
                f"{self.source.setting('skip_footer', 0)} skips none",
            )
        return count

    def _notes(self, last: pl.DataFrame) -> int:
        """Lone texts that cannot be rows. A row that a broken download cut short is not one."""
        rows = last.rows()
        start = len(rows)
        while start and (first := rows[start - 1][0]) and not any(rows[start - 1][1:-2]):
            if kind_of(first):
                break
            start -= 1
        for index in range(max(start, 1), len(rows)):
            (text, *_, line, fields), before = rows[index], rows[index - 1]
            is_apart = line > before[-2] + 1 + sum((c or "").count("\n") for c in before[:-2])
            is_remark = not text[0].isalnum()
            among_values = bool(kind_of(rows[max(start - 1, 0)][0] or ""))
            if (is_apart or is_remark) and (fields is not None or among_values):
                return len(rows) - index
        return 0

    def _is_total(self, row: dict[str, str | None]) -> bool:
        """Whether it says that it is, and one of its numbers is the sum of those above."""
        (_, label), *others = ((name, row[name]) for name in self.header.names if row[name])
        if not _TOTAL.fullmatch(str(label).rstrip(": ")):
            return False
        line = int(str(row[LINE]))
        for comma in (False, True):
            numbers = Numbers(comma, pl.Decimal(38, 12), asked=True)
            totals = {name: numbers.read(pl.Series([text]))[0] for name, text in others}
            left = {name: total for name, total in totals.items() if total is not None}
            for batch in self._rows() if left else ():
                above = batch.filter(pl.col(LINE) < line)
                for name in left:
                    left[name] -= Decimal(numbers.read(above[name]).sum())
            if any(abs(rest) <= Decimal("0.005") for rest in left.values()):
                return True
        fix = self.source.setting("skip_footer", 1)
        self.source.warn(line, f"this row was kept, but may hold totals; {fix} skips it")
        return False

    def _refuse_ragged(self, batch: pl.DataFrame) -> None:
        if batch[RAGGED].null_count() == batch.height:
            return
        options, width = self.source.options, len(self.header.names)
        is_short = (pl.col(RAGGED) < width) & (options.missing_columns == "raise")
        is_long = (pl.col(RAGGED) > width) & (not options.truncate_ragged_lines)
        for line, fields in batch.filter(is_short | is_long).head(1)[[LINE, RAGGED]].rows():
            if fields < width:
                setting = self.source.setting("missing_columns", "insert")
                fix = f"If its last fields are merely left out, set {setting}."
            else:
                setting = self.source.setting("truncate_ragged_lines", True)
                fix = f"Quote values that hold the separator, or drop extra fields with {setting}."
            raise self.source.bad(
                line,
                f"the row has {counted(fields, 'field')}, and the table has {width}",
                f"{fix} `skip_rows` and `skip_footer` skip lines above and below the table.",
            )
