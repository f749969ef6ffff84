"""A run's inputs, in the shapes that the function's parameters ask for."""

import functools
from collections.abc import Iterator, Sequence

import polars as pl

from tabsdatak._columns import OP
from tabsdatak._runner.parquet import read_file_set
from tabsdatak._runner.protocol import Input
from tabsdatak.api._annotations import Shape
from tabsdatak.tableframe import TableFrame
from tabsdatak.tableframe.functions import concat


class Inputs:
    def __init__(self, inputs: list[Input]) -> None:
        self._many = [each["many"] for each in inputs]
        self._frames = [
            [None if files is None else read_file_set(files) for files in each["frames"]]
            for each in inputs
        ]
        # Frames are immutable, so the same object means the same rows. `_frames` keeps them alive.
        self._places = {
            id(frame): (slot, index)
            for slot, frames in enumerate(self._frames)
            for index, frame in enumerate(frames)
            # A preface is in no file, so such a frame must be written even if it is untouched.
            if (files := inputs[slot]["frames"][index]) is not None and not files.get("preface")
        }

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

    def place_of(self, frame: pl.LazyFrame) -> tuple[int, int] | None:
        """The input and the index within it of a frame that is one of these, untouched."""
        return self._places.get(id(frame))
