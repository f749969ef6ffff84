"""The forms that `columns_format` and `flatten_columns` give a change."""

import json
from decimal import Decimal

import pytest

from e2e.common import NO_RETRIES
from e2e.postgres_helpers import META, follow_each, publish_each

DATA = "@td.cdc.data."
FORMS = {
    f"{packing}_{flat}".lower(): (packing, flat)
    for packing in ("columns", "struct", "map")
    for flat in (True, False)
}


@pytest.fixture
def prices(db):
    db.execute("""
        CREATE TABLE p (id int PRIMARY KEY, price numeric(5, 2), tags text[]);
        ALTER TABLE p REPLICA IDENTITY FULL; INSERT INTO p VALUES (1, 1.5, '{a}')
    """)


def sources(names):
    keys = ("columns_format", "flatten_columns")
    return {name: dict(zip(keys, FORMS[name], strict=True), tables=["p"]) for name in names}


def unpacked(change, packing, age):
    """A change's old or new row, with its price as text, or `None` if it has none."""
    if packing == "columns":
        row = {name: change[f"{DATA}col.{age}.{name}"] for name in ("id", "price", "tags", "n")}
    elif packing == "struct":
        row = change[f"{DATA}row.{age}"]
    else:
        row = json.loads(change[f"{DATA}map.{age}"] or "null")
    return row and row["id"] and (row["id"], str(row["price"]), row["tags"], row.get("n"))


@pytest.mark.usefixtures("prices")
def test_every_form_holds_the_same_changes(shop, db):
    forms = [name for name in FORMS if name != "columns_true"]
    follow_each(shop, sources(forms))
    db.execute(
        "UPDATE p SET id = 2; ALTER TABLE p ADD n int; UPDATE p SET n = 7",
        "DELETE FROM p; TRUNCATE p",
    )

    first, second = (1, "1.50", ["a"], None), (2, "1.50", ["a"], None)
    third = (2, "1.50", ["a"], 7)
    for name in forms:
        packing, flat = FORMS[name]
        shop.wait(name)
        changes = shop.changes(name)
        rows = changes.to_dicts()
        new, old = ([unpacked(row, packing, age) for row in rows] for age in ("new", "old"))
        assert new == [first, second, third, third, None], name
        assert old == [None, first, second, None, None], name
        assert changes.select(f"{META}fmt", f"{META}flat").unique().rows() == [(packing, flat)]
        own = [column for column in changes.columns if not column.startswith("@td.")]
        assert own == (["id", "price", "tags", "n"] if flat else [])
        assert not flat or changes["price"][0] == Decimal("1.50")


@pytest.mark.server(**NO_RETRIES)
@pytest.mark.usefixtures("prices")
def test_a_merge_refuses_a_form_whose_keys_it_cannot_see(shop):
    causes = {"columns_false": '"id"', "struct_true": "is packed in", "map_true": "is packed in"}
    publish_each(shop, sources(causes), output="Merge({!r}, keys=['id'])")

    for name, cause in causes.items():
        error = shop.stream_when("blocked", name)["error"]
        assert "INVALID_MERGE" in error
        assert cause in error
        assert shop.versions(name) == []
