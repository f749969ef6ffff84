"""Polars' data types."""

from polars.datatypes import *  # noqa: F403
from polars.datatypes import __all__ as __all__
