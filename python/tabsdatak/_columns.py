"""Naming a column whose name comes from data."""

import polars as pl


def column(name: str) -> pl.Expr:
    """The column of exactly this name. `pl.col` would read `*` and `^...$` as patterns."""
    is_pattern = name == "*" or (name.startswith("^") and name.endswith("$"))
    return pl.col(f"^{pl.escape_regex(name)}$" if is_pattern else name)
