"""Naming columns."""

import polars as pl

CDC_PREFIX = "@td.cdc."
# What a row of changes does: `i`, `u`, `d` or `t`.
OP = "@td.cdc.meta.op"
# The columns that are null in a row only because the source left them out.
UNCHANGED = "@td.cdc.meta.unchanged"
# Before a column's name: its value before an update.
OLD_PREFIX = "@td.cdc.data.col.old."


def column(name: str) -> pl.Expr:
    """The column of exactly this name. `pl.col` would read `*` and `^...$` as patterns."""
    is_pattern = name == "*" or (name.startswith("^") and name.endswith("$"))
    return pl.col(f"^{pl.escape_regex(name)}$" if is_pattern else name)
