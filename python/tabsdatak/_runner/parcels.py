"""Packs what a subscriber returned for its destination."""

import sys
from pathlib import Path

import polars as pl

from tabsdatak._columns import OP
from tabsdatak._runner import leftovers
from tabsdatak._runner.inputs import Inputs
from tabsdatak._runner.protocol import Encoded, Output
from tabsdatak._runner.returned import as_frame, concerning, keep, one_each
from tabsdatak.api import Dest


def pack(destination: Dest, returned: object, inputs: Inputs, folder: str) -> list[Output]:
    with concerning(""):
        values = one_each(returned, destination._slot_count(), "destination slot")
    parcels: list[Output] = []
    for slot, value in enumerate(values):
        if value is None:
            parcels.append(None)
            continue
        subject, path = f"destination slot {slot + 1}", f"{folder}/{slot}"
        with concerning(subject):
            frame = as_frame(value)
            if not destination._applies_deletes():
                _warn_of_hidden_removals(subject, frame)
            rows = destination._pack(slot, frame, Path(path), inputs.changes)
            parcels.append(
                Encoded(encoded=path) if rows is None else keep(rows, f"{path}.parquet", inputs)
            )
    return parcels


def _warn_of_hidden_removals(subject: str, frame: pl.LazyFrame) -> None:
    if OP in frame.collect_schema() and (ops := leftovers.removals(frame)):
        print(
            f"warning: {subject}: the frame holds {leftovers.spell(ops)}, which arrive as ordinary"
            f' rows, since no destination receives "{OP}". Rename that column to export it, filter'
            ' those rows out, or use if_table_exists="merge".',
            file=sys.stderr,
        )
