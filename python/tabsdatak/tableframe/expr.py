"""Polars' expression classes."""

from polars.expr import *  # noqa: F403
