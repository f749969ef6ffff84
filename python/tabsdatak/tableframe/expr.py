"""Polars' expression classes."""

from polars.expr import *  # noqa: F403
from polars.expr import __all__ as __all__
