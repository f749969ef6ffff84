"""Polars' data types."""

from polars.datatypes import *  # noqa: F403
