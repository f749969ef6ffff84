"""Polars' column selectors."""

from polars.selectors import *  # noqa: F403
from polars.selectors import __all__ as __all__
