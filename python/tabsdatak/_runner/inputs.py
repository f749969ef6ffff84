"""A run's inputs, in the shapes that the function's parameters ask for."""

import functools
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from tabsdatak._columns import OP
from tabsdatak._runner.parquet import read_file_set
from tabsdatak._runner.protocol import Adopted, FileSet, Input, SourceFile
from tabsdatak.api import Src
from tabsdatak.api._annotations import Shape
from tabsdatak.tableframe import TableFrame
from tabsdatak.tableframe.functions import concat


class Inputs:
    def __init__(self, inputs: list[Input], source: Src | None, folder: str) -> None:
        self._many = [each["many"] for each in inputs]
        # Frames are immutable, so the same object means the same rows. `_frames` keeps them alive.
        self._origins: dict[int, Adopted | Path] = {}
        self._frames = [
            [
                *(self._read(rows, (slot, n), source) for n, rows in enumerate(each["frames"])),
                *(self._load(file, source, folder) for file in each.get("files", ()) if source),
            ]
            for slot, each in enumerate(inputs)
        ]

    def _read(
        self, rows: FileSet | None, place: tuple[int, int], source: Src | None
    ) -> TableFrame | None:
        if rows is None:
            return None
        frame = read_file_set(rows)
        if source and (adjusted := source._adjust(place[0], frame)) is not frame:
            return TableFrame.from_polars(adjusted)
        # A preface is in no file, so such a frame must be written even if it is untouched.
        if not rows.get("preface"):
            self._origins[id(frame)] = Adopted(adopt=place)
        return frame

    def _load(self, file: SourceFile, source: Src, folder: str) -> TableFrame:
        loaded = source._load(Path(file["path"]), file["name"], Path(tempfile.mkdtemp(dir=folder)))
        frame = TableFrame.from_polars(loaded.frame)
        if loaded.parquet:
            self._origins[id(frame)] = loaded.parquet
        return frame

    def arguments(
        self, shapes: Sequence[Shape]
    ) -> Iterator[TableFrame | list[TableFrame | None] | None]:
        for shape, many, frames in zip(shapes, self._many, self._frames, strict=True):
            if shape is Shape.FRAME or (shape is Shape.UNSTATED and not many):
                # A table's columns may change from one version to the next.
                yield concat(frames, how="diagonal_relaxed")
            else:
                yield [frame for frame in frames if many or frame is not None]

    @functools.cached_property
    def changes(self) -> list[TableFrame]:
        """Each input that has an op column, as one frame."""
        changes = (
            [frame for frame in frames if frame is not None and OP in frame.schema]
            for frames in self._frames
        )
        joined = (concat(frames, how="diagonal_relaxed") for frames in changes)
        return [frame for frame in joined if frame is not None]

    def origin_of(self, frame: pl.LazyFrame) -> Adopted | Path | None:
        """Where the rows are already, if the frame is one of these, untouched."""
        return self._origins.get(id(frame))
