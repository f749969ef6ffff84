"""Stores what a function returned, and what its actions make of that.

A returned frame is a query, which may give other rows each time it runs: it may sample, read the
clock, or join in no fixed order. So it runs exactly once, into its file, and actions read that
file. A table and the tables that its actions write then always agree, and none has to fit memory.
"""

import polars as pl

from tabsdatak._runner import leftovers, parquet
from tabsdatak._runner.inputs import Inputs
from tabsdatak._runner.protocol import Output
from tabsdatak._runner.returned import as_frame, concerning, keep, one_each
from tabsdatak.api import Merge, OnTablesAction
from tabsdatak.api._declaration import Declaration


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
        with concerning(""):
            values = one_each(returned, len(outputs), "output table")
        for output, value in zip(outputs, values, strict=True):
            if value is None:
                continue
            self._store(output.table, value)
            if isinstance(output, Merge) and output.table not in self._adopted:
                path, changes = self._path(output.table), self._inputs.changes
                leftovers.warn(output.table, output.keys, path, changes)
        for action in self._declaration.actions:
            if self._outputs[action.table] is not None:
                self._apply(action)
        return list(self._outputs.values())

    def _store(self, table: str, value: object) -> None:
        with concerning(f"table {table}"):
            frame = as_frame(value)
            kept = self._outputs[table] = keep(frame, self._path(table), self._inputs)
        if "adopt" in kept:
            self._adopted[table] = frame
        else:
            self._adopted.pop(table, None)

    def _apply(self, action: OnTablesAction) -> None:
        table = action.table
        frame = self._adopted.get(table)
        if frame is None:
            frame = parquet.scan([self._path(table)])
        with concerning(f"table {table}"):
            kept, further = action._apply(frame)
        for further_table, further_frame in zip(action._further_tables(), further, strict=True):
            self._store(further_table, further_frame)
        if kept is not frame:
            self._store(table, kept)  # last, as the others read the file that this replaces

    def _path(self, table: str) -> str:
        return f"{self._folder}/{self._numbers[table]}.parquet"
