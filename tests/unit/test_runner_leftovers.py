"""Warnings about changes that a function kept from its Merge table."""

import polars as pl
import pytest

from unit.processes import many

OP = "@td.cdc.meta.op"
OLD = "@td.cdc.data.col.old."
PIPELINE = f"""
OP, OLD = {OP!r}, {OLD!r}

def merging(key, function):
    return transformer(["a@NEW"], [Merge("x", [key])])(lambda a: function(concat(a)))

untouched = merging("id", lambda a: a)
copied = merging("id", lambda a: a.select(pl.all()))
filtered = merging("id", lambda a: a.filter(col("n") > 0))
narrowed = merging("id", lambda a: a.select("id", OP))
renamed = merging("key", lambda a: a.select(OP, key="id"))
renamed_with_old = merging("key", lambda a: a.rename({{"id": "key", OLD + "id": OLD + "key"}}))

@transformer(["a@NEW", "b@NEW"], [Merge("x", ["id"]), Merge("y", ["id"])])
def both(a, b):
    return concat(a).select(pl.all()), concat(b).select(pl.all())
"""

INSERT = (1, 5, None, None, "i")
UPDATE = (1, 6, 1, 5, "u")
NEW_KEY = (2, 6, 1, 6, "u")
DELETE = (1, None, None, None, "d")
TRUNCATE = (None, None, None, None, "t")


def changes(*rows):
    schema = dict.fromkeys(["id", "n", OLD + "id", OLD + "n"], pl.Int64) | {OP: pl.String}
    return pl.DataFrame(rows, schema, orient="row")


def warnings(runner, function, *inputs):
    before = len(runner.log)
    runner.outputs(function, *(many(*map(runner.file_set, frames)) for frames in inputs))
    return runner.log[before:].splitlines()


@pytest.mark.parametrize(
    ("function", "row", "words"),
    [
        ("filtered", DELETE, "given deletes (op d) and returned none"),
        ("filtered", TRUNCATE, "given truncations (op t) and returned none"),
        ("narrowed", NEW_KEY, f'Return the column "{OLD}id".'),
        ("renamed", NEW_KEY, f'Return the column "{OLD}id", renamed to "{OLD}key".'),
    ],
)
def test_a_lost_change_draws_one_warning(runner, function, row, words):
    [warning] = warnings(runner, function, [changes(INSERT, row), changes(row)])
    assert warning.startswith("warning: table x: ")
    assert words in warning


@pytest.mark.parametrize(
    ("function", "rows"),
    [
        ("untouched", [NEW_KEY, DELETE, TRUNCATE]),
        ("copied", [NEW_KEY, DELETE, TRUNCATE]),
        ("renamed_with_old", [NEW_KEY, DELETE]),
        ("filtered", [INSERT, NEW_KEY]),
        ("narrowed", [INSERT, UPDATE, DELETE]),
        ("renamed", [INSERT, UPDATE, DELETE]),
    ],
)
def test_nothing_lost_draws_none(runner, function, rows):
    assert warnings(runner, function, [changes(*rows)]) == []


@pytest.mark.parametrize("names", [{}, {"n": "m"}])
def test_one_tables_deletes_are_not_missed_in_another(runner, names):
    assert warnings(runner, "both", [changes(DELETE)], [changes(INSERT).rename(names)]) == []
