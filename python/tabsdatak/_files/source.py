"""The file being read, and how its faults and oddities are put to the user."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from tabsdatak._errors import CodedError
from tabsdatak._files.options import Options

# A column that readers add to their rows: where in the file each one starts, from 1.
LINE = "@td.#line"

# Gives a file's rows in frames of bounded size. Each call starts again from the top.
Batches = Callable[[], Iterator[pl.DataFrame]]


@dataclass
class Source:
    path: Path
    name: str
    format: str
    options: Options
    sheet: str | None = None
    _warned: set[str] = field(default_factory=set)

    def bad(self, line: int | None, cause: str, fix: str) -> CodedError:
        return CodedError("BAD_FILE", f"{self._place(line)}: {cause}", fix)

    def lacks(self, error: ImportError, packages: str) -> CodedError:
        cause = f"reading {self.name} needs {error.name}, which the function's environment lacks"
        return CodedError("ENVIRONMENT", cause, f"Add {packages} to its requirements.")

    def warn(self, line: int | None, text: str, *, topic: str = "") -> None:
        """Writes to the run's log, once a topic, however often the file is gone through."""
        if (topic or text) not in self._warned:
            self._warned.add(topic or text)
            print(f"warning: {self._place(line)}: {text}")

    def setting(self, option: str, value: object) -> str:
        """What to type to set an option. The option and value may be pasted into a program."""
        return f"format_cfg={ {self.format: {option: value}}!r}"

    def as_text(self, name: str) -> str:
        """What to type to read a column as text."""
        return self.setting("schema_overrides", {name: _Verbatim("pl.String")})

    def _place(self, line: int | None) -> str:
        place = self.name if self.sheet is None else f"{self.name}, sheet {self.sheet!r}"
        unit = "row" if self.format == "EXCEL" else "line"
        return place if line is None else f"{place}, {unit} {line}"


class _Verbatim(str):
    def __repr__(self) -> str:
        return str(self)


def line_numbers(first: int, count: int) -> pl.Series:
    return pl.int_range(first, first + count, eager=True).alias(LINE)


def window(batches: Iterable[pl.DataFrame], skip: int, keep: int | None) -> Iterator[pl.DataFrame]:
    """The `keep` rows, or all, that follow the first `skip`. Reads no further than that."""
    for batch in batches:
        rows = batch.slice(skip, keep)
        skip = max(skip - batch.height, 0)
        yield rows
        if keep is not None and (keep := keep - rows.height) == 0:
            return


def without_blank_end(batches: Iterable[pl.DataFrame], blank: pl.Expr) -> Iterator[pl.DataFrame]:
    """Leaves out the blank rows that no other row follows."""
    waiting: list[pl.DataFrame] = []
    for batch in batches:
        end = batch.select((~blank).arg_true().max() + 1).item() or 0
        if end:
            yield from waiting
            yield batch.head(end)
            waiting.clear()
        if end < batch.height:
            waiting.append(batch.slice(end))
