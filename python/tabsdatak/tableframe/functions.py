"""Expressions, which are Polars' own, and `concat`."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import polars as pl
from polars import col, lit, when

from tabsdatak.tableframe._frame import TableFrame

if TYPE_CHECKING:
    from polars._typing import ConcatMethod

__all__ = ["col", "concat", "lit", "when"]


def concat(
    frames: Iterable[pl.LazyFrame | pl.DataFrame | None], how: "ConcatMethod" = "vertical"
) -> TableFrame | None:
    """Joins frames end to end, skipping `None`. Gives `None` if no frame is left.

    `how` is that of `polars.concat`: `"diagonal_relaxed"` takes frames whose columns differ.
    """
    if frames is None or isinstance(frames, pl.LazyFrame | pl.DataFrame):
        raise TypeError("concat takes a list of frames: annotate the parameter as TableFramesSpec")
    present = [TableFrame.from_polars(frame) for frame in frames if frame is not None]
    if len(present) > 1:
        return TableFrame.from_polars(pl.concat(present, how=how))
    # A lone frame stays the same object: that is how the runner knows an untouched input.
    return present[0] if present else None
