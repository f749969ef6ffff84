"""Writes a file's rows to Parquet while the types of its columns are being verified.

Rows are written by the spellings that the first batch suggests. If a later row forces another, the
writing stops, the rest of the file is only looked at, and all starts again. Spellings only ever
widen, so this ends; a clean file is read once, and nearly any other twice.
"""

from collections.abc import Iterator, Sequence, Set
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, takewhile
from pathlib import Path

import polars as pl
from polars.io.plugins import register_io_source

from tabsdatak._columns import column
from tabsdatak._errors import shown
from tabsdatak._files.columns import Columns
from tabsdatak._files.source import LINE, Batches, Source
from tabsdatak._files.spellings import Spelling
from tabsdatak._runner import parquet
from tabsdatak.api._bases import Loaded

PATH_COLUMN = "@td.file.path"


class Table:
    """The Parquet file that a source file becomes."""

    def __init__(self, source: Source, scratch: Path, path_column: bool) -> None:
        self._source = source
        self._file = scratch / "rows.parquet"
        self._path_column = path_column

    def selected(self, names: Sequence[str]) -> list[str]:
        """Those of the file's columns that the user wants."""
        wanted = self._source.options.columns or names
        known = dict(enumerate(names)) | {name: name for name in names}
        for each in wanted:
            if each not in known:
                cause = f"there is no column {each!r}, only {shown(list(names))}"
                raise self._source.bad(None, cause, "Correct `columns` in format_cfg.")
        for name in self._source.options.schema_overrides:
            if name not in known:
                self._source.warn(None, f"a type is given for {name!r}, which is not a column")
        return list(dict.fromkeys(known[each] for each in wanted))

    def write(self, rows: pl.LazyFrame) -> Loaded:
        options = self._source.options
        if (index := options.row_index_name) is not None:
            if index in rows.collect_schema():
                cause = f"it already has a column {index!r}"
                raise self._source.bad(None, cause, "Change `row_index_name` in format_cfg.")
            rows = rows.with_row_index(index, options.row_index_offset)
        if self._path_column:
            rows = rows.with_columns(pl.lit(self._source.name).alias(PATH_COLUMN))
        if not rows.collect_schema():
            return Loaded(rows)
        parquet.write(rows, str(self._file))
        return Loaded(parquet.scan([str(self._file)]), self._file)

    def write_batches(self, batches: Iterator[pl.DataFrame], schema: pl.Schema) -> Loaded:
        failures = []

        def produce(*_hints: object) -> Iterator[pl.DataFrame]:
            try:
                yield from batches
            except Exception as error:  # Polars would turn it into one of its own
                failures.append(error)

        loaded = self.write(register_io_source(produce, schema=schema))
        if failures:
            raise failures[0]
        return loaded

    def write_typed(
        self,
        batches: Batches,
        blank: pl.DataFrame,
        columns: Columns,
        optional: Set[str] = frozenset(),
    ) -> Loaded:
        """Writes rows whose `columns` are still text.

        `blank` is a batch without rows. An `optional` column is left out if it has no value.
        """

        def plan() -> tuple[dict[str, Spelling], list[str]]:
            unwanted = {LINE, *filter(columns.is_empty, optional)}
            return columns.spellings(), [name for name in blank.columns if name not in unwanted]

        def attempt(rest: Iterator[pl.DataFrame]) -> Loaded | None:
            first = next(rest)
            guess = plan()
            kept = [column(name) for name in guess[1]]
            valid = takewhile(lambda _: plan() == guess, chain([first], rest))
            rows = (batch.select(kept) for batch in valid)
            loaded = self.write_batches(rows, first.select(kept).schema)
            for _ in rest:
                pass
            return loaded if plan() == guess else None

        while True:
            with ThreadPoolExecutor(1) as reader:
                loaded = attempt(map(columns.read, chain(_ahead(reader, batches()), [blank])))
            if loaded is not None:
                columns.conclude()
                return loaded


def _ahead(reader: ThreadPoolExecutor, batches: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Makes each batch while the one before it is in use."""
    coming = reader.submit(next, batches, None)
    while (batch := coming.result()) is not None:
        coming = reader.submit(next, batches, None)
        yield batch
