"""The Polars type that a user means."""

from typing import Any

import polars as pl

# Polars would fill these in with a type that holds no value.
_INCOMPLETE = (None, list, tuple, dict, pl.List, pl.Array, pl.Struct, pl.Enum)


def dtype_of(given: Any) -> pl.DataType | None:
    """From a Polars type, its class, or a Python type. `None` for anything else."""
    if any(given is each for each in _INCOMPLETE):
        return None
    try:
        # This fills in what a bare class such as `Datetime` leaves open.
        dtype = pl.Series(dtype=given).dtype
    except (TypeError, ValueError, pl.exceptions.PolarsError):
        return None
    return None if dtype == pl.Object else dtype
