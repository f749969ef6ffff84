"""What a decorator and the runner need from sources, destinations and actions."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import polars as pl


def connector_class(connector: object) -> str:
    """The name by which the server knows it, also if a user has subclassed it."""
    ours = (each for each in type(connector).__mro__ if each.__module__.startswith("tabsdatak."))
    return next(ours).__name__


class Loaded(NamedTuple):
    """A frame for a publisher."""

    frame: pl.LazyFrame
    # A file that `parquet.write` made and that `frame` merely scans. If the frame is returned
    # untouched, this becomes the table's file.
    parquet: Path | None = None


class Src(ABC):
    """The base class of sources that are read once in each run."""

    @abstractmethod
    def _slot_count(self) -> int: ...

    @abstractmethod
    def _settings(self) -> dict[str, object]:
        """What its connector is given, as JSON."""

    def _adjust(self, slot: int, rows: pl.LazyFrame) -> pl.LazyFrame:
        """What the function gets for the rows that the connector has read."""
        return rows

    def _load(self, path: Path, name: str, scratch: Path) -> Loaded:
        """The frame of a file that the connector has fetched. `scratch` is an empty folder."""
        raise NotImplementedError


class Dest(ABC):
    """The base class of destinations."""

    @abstractmethod
    def _slot_count(self) -> int: ...

    @abstractmethod
    def _settings(self) -> dict[str, object]:
        """What its connector is given, as JSON."""

    @abstractmethod
    def _pack(
        self, slot: int, frame: pl.LazyFrame, path: Path, changes: Sequence[pl.LazyFrame]
    ) -> pl.LazyFrame | None:
        """Gives the rows for the connector, or writes a file for it at `path` and gives `None`.

        `frame` is what the function returned, and may give other rows each time that it is read.
        Giving it back as it is lets an input's files be sent without being written again. Names
        that start with `path` are free for drafts. `changes` are the run's inputs that have an op.
        """

    def _applies_deletes(self) -> bool:
        return False


class StreamSrc(ABC):
    """The base class of sources that a stream publisher reads without end."""

    @abstractmethod
    def _slot_count(self) -> int: ...

    @abstractmethod
    def _settings(self) -> dict[str, object]:
        """What its connector is given, as JSON."""


class OnTablesAction(ABC):
    """The base class of what `on_tables` takes: work on one output, inside the same run."""

    table: str

    @abstractmethod
    def _further_tables(self) -> list[str]:
        """The tables that it writes besides `table`."""

    @abstractmethod
    def _apply(self, frame: pl.LazyFrame) -> tuple[pl.LazyFrame, list[pl.LazyFrame]]:
        """What `table` gets (`frame` itself if that is unchanged), and each further table.

        `frame` gives the same rows in the same order however often it is read.
        """
