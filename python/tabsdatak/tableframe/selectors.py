"""Polars' column selectors."""

from polars.selectors import *  # noqa: F403
