"""Naming columns."""

import polars as pl

# What a row of changes does: `i`, `u`, `d` or `t`.
OP = "@td.cdc.meta.op"


def column(name: str) -> pl.Expr:
    """The column of exactly this name. `pl.col` would read `*` and `^...$` as patterns."""
    is_pattern = name == "*" or (name.startswith("^") and name.endswith("$"))
    return pl.col(f"^{pl.escape_regex(name)}$" if is_pattern else name)
