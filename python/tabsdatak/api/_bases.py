"""What a decorator needs from the sources and actions that it is given."""

from abc import ABC, abstractmethod

import polars as pl


class Src:
    """The base class of sources that are read once in each run."""


class Dest:
    """The base class of destinations."""


class StreamSrc(ABC):
    """The base class of sources that a stream publisher reads without end."""

    @abstractmethod
    def _slot_count(self) -> int: ...

    @abstractmethod
    def _spec(self) -> dict[str, object]:
        """The `source` and `settings` of the stream's registration."""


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
