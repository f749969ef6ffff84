"""Stores what a function returned, and what its actions make of that.

A returned frame is a query, which may give other rows each time it runs: it may sample, read the
clock, or join in no fixed order. So it runs exactly once, into its file, and actions read that
file. A table and the tables that its actions write then always agree, and none has to fit memory.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from tabsdatak._errors import CodedError, counted
from tabsdatak._runner import leftovers, parquet
from tabsdatak._runner.inputs import Inputs
from tabsdatak._runner.protocol import Adopted, Output, Written
from tabsdatak.api import Merge, OnTablesAction
from tabsdatak.api._declaration import Declaration
from tabsdatak.tableframe import TableFrame


class OutputError(Exception):
    """A failure after the function returned, which no frame of its traceback would explain."""

    def __init__(self, subject: str, reason: BaseException) -> None:
        self.subject = subject
        self.reason = reason


class Outputs:
    def __init__(self, declaration: Declaration, inputs: Inputs, folder: str) -> None:
        self._declaration = declaration
        self._inputs = inputs
        self._folder = folder
        tables = [each.table for each in (*declaration.outputs, *declaration.action_outputs)]
        self._numbers = {table: number for number, table in enumerate(tables)}
        self._outputs: dict[str, Output] = dict.fromkeys(tables)
        # The input frame of each table that adopts one.
        self._adopted: dict[str, pl.LazyFrame] = {}

    def store(self, returned: object) -> list[Output]:
        outputs = self._declaration.outputs
        with _concerning(""):
            values = _one_per_table(returned, len(outputs))
        for output, value in zip(outputs, values, strict=True):
            if value is None:
                continue
            self._store(output.table, value)
            if isinstance(output, Merge) and output.table not in self._adopted:
                leftovers.warn(output, self._path(output.table), self._inputs.changes)
        for action in self._declaration.actions:
            if self._outputs[action.table] is not None:
                self._apply(action)
        return list(self._outputs.values())

    def _store(self, table: str, value: object) -> None:
        with _concerning(f"table {table}"):
            frame = _as_frame(value)
            if place := self._inputs.place_of(frame):
                self._outputs[table] = Adopted(adopt=place)
                self._adopted[table] = frame
                return
            # The frame may be reading the file that it replaces.
            path = self._path(table)
            draft = Path(f"{path}.new")
            parquet.write(frame, str(draft))
            draft.replace(path)
            self._outputs[table] = Written(file=path)
            self._adopted.pop(table, None)

    def _apply(self, action: OnTablesAction) -> None:
        table = action.table
        frame = self._adopted.get(table)
        if frame is None:
            frame = parquet.scan([self._path(table)])
        with _concerning(f"table {table}"):
            kept, further = action._apply(frame)
        for further_table, further_frame in zip(action._further_tables(), further, strict=True):
            self._store(further_table, further_frame)
        if kept is not frame:
            self._store(table, kept)  # last, as the others read the file that this replaces

    def _path(self, table: str) -> str:
        return f"{self._folder}/{self._numbers[table]}.parquet"


@contextmanager
def _concerning(subject: str) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        raise OutputError(subject, error) from None


def _one_per_table(returned: object, tables: int) -> tuple[object, ...]:
    values = returned if isinstance(returned, tuple) else (returned,)
    if len(values) != tables:
        what = "a list" if isinstance(returned, list) else counted(len(values), "value")
        raise CodedError(
            "FUNCTION_FAILED",
            f"the function returned {what}, but has {counted(tables, 'output table')}",
            "Return a tuple with one frame, or None, per name in output_tables.",
        )
    return values


def _as_frame(value: object) -> pl.LazyFrame:
    if isinstance(value, pl.LazyFrame | pl.DataFrame):
        return value.lazy()
    # Both libraries are optional and slow to import. Whoever made such a value has imported them.
    if (pandas := sys.modules.get("pandas")) and isinstance(value, pandas.DataFrame):
        return TableFrame.from_pandas(value)
    if (arrow := sys.modules.get("pyarrow")) and isinstance(value, arrow.Table | arrow.RecordBatch):
        return pl.DataFrame(value).lazy()
    raise CodedError(
        "FUNCTION_FAILED",
        f"the function returned a value of type {type(value).__name__}, which is not a frame",
        "Make one frame of the list with concat(frames)."
        if isinstance(value, list)
        else "Return a TableFrame, a Polars or pandas frame, an Arrow table, or None.",
    )
