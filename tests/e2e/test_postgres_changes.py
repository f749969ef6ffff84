"""The rows that each kind of change becomes."""

from datetime import timedelta

import polars as pl
import pytest

from e2e.common import insert, operations
from e2e.postgres_helpers import META, OLD, follow
from harness import OP

TOASTED = """
    CREATE TABLE d (id int PRIMARY KEY, n int, body text);
    ALTER TABLE d ALTER body SET STORAGE EXTERNAL
"""
Q, R = "q" * 9000, "r" * 9000


def test_the_change_columns(shop, db):
    db.execute("CREATE TABLE u (id int PRIMARY KEY)")
    insert(db, 1)
    follow(shop, ["t", "u"])
    with db.connect(autocommit=False) as connection:
        connection.execute("""
            INSERT INTO t VALUES (2, 'b'); INSERT INTO u VALUES (9);
            UPDATE t SET v = 'c' WHERE id = 2; UPDATE t SET id = 3 WHERE id = 2;
            DELETE FROM t WHERE id = 1; TRUNCATE t, u
        """)
        [(xid, began)] = connection.execute("SELECT txid_current()::text, now()")
    shop.wait()

    changes = shop.changes("t")
    assert changes.schema == pl.Schema(
        {"id": pl.Int32, "v": pl.String, f"{OLD}id": pl.Int32, f"{OLD}v": pl.String}
        | {OP: pl.String, f"{META}tx": pl.String, f"{META}sq": pl.Int64}
        | {f"{META}ts": pl.Datetime("us", "UTC"), f"{META}seg": pl.Decimal(38, 0)}
        | {f"{META}ord": pl.Int64, f"{META}fmt": pl.String, f"{META}flat": pl.Boolean}
        | {f"{META}sch": pl.String, f"{META}unchanged": pl.List(pl.String)}
    )
    assert changes.select(OP, "id", "v", f"{OLD}id", f"{META}tx", f"{META}sq").rows() == [
        ("i", 1, "v1", None, "initial-load", 0),
        ("i", 2, "b", None, xid, 0),
        ("u", 2, "c", None, xid, 2),
        ("u", 3, "c", 2, xid, 3),
        ("d", 1, None, None, xid, 4),
        ("t", None, None, None, xid, 5),
    ]
    order = changes.select(f"{META}seg", f"{META}ord").rows()
    assert order == sorted(set(order))
    assert timedelta(0) < changes[f"{META}ts"][-1] - began < timedelta(hours=1)
    assert changes.select(f"{META}fmt", f"{META}flat").unique().rows() == [("columns", True)]
    assert changes[f"{META}sch"].n_unique() == 1
    assert shop.read("u@1").is_empty()
    assert operations(shop, "u") == [("i", 9), ("t", None)]


@pytest.mark.parametrize(
    ("identity", "expected"),
    [
        (
            "DEFAULT",
            [
                (2, None, None, None, []),
                (1, None, None, None, ["body"]),
                (2, None, None, None, []),
                (7, None, 1, None, ["body"]),
            ],
        ),
        (
            "FULL",
            [(2, None, 2, R, []), (1, Q, 1, Q, []), (2, None, 2, None, []), (7, Q, 1, Q, [])],
        ),
    ],
    ids=["key", "whole row"],
)
def test_a_large_value_that_is_left_out_is_told_from_a_null(shop, db, identity, expected):
    db.execute(TOASTED, f"ALTER TABLE d REPLICA IDENTITY {identity}")
    follow(shop, ["d"])
    db.execute(
        """INSERT INTO d VALUES (1, 0, repeat('q', 9000)), (2, 0, repeat('r', 9000));
           UPDATE d SET body = NULL WHERE id = 2; UPDATE d SET n = 1""",
        "UPDATE d SET id = 7 WHERE id = 1; INSERT INTO d VALUES (1, 5, 'new')",
    )
    shop.wait()

    changes = shop.changes("d")
    assert changes[OP].to_list() == ["i", "i", "u", "u", "u", "u", "i"]
    assert changes.filter(pl.col(OP) == "i")["body"].to_list() == [Q, R, "new"]
    updates = changes.filter(pl.col(OP) == "u")
    assert (
        updates.select("id", "body", f"{OLD}id", f"{OLD}body", f"{META}unchanged").rows()
        == expected
    )


def test_a_column_added_inside_a_transaction_arrives_in_the_same_batch(shop, db):
    follow(shop, start_from="tail")
    db.execute("""
        INSERT INTO t VALUES (1, 'a');
        CREATE DOMAIN price AS numeric(6, 2); ALTER TABLE t ADD w price;
        INSERT INTO t VALUES (2, 'b', 6)
    """)
    shop.wait()

    [batch] = shop.history("t")
    assert batch.select("id", "w").rows() == [(1, None), (2, 6)]
    assert batch.schema["w"] == pl.Decimal(6, 2)
    assert batch[f"{META}sch"].n_unique() == 2


def test_partitions_come_under_their_table(shop, db):
    db.execute("""
        CREATE TABLE e (id int, m int, PRIMARY KEY (id, m)) PARTITION BY LIST (m);
        CREATE TABLE e1 PARTITION OF e FOR VALUES IN (1);
        CREATE TABLE e2 (m int NOT NULL, id int NOT NULL);
        ALTER TABLE e ATTACH PARTITION e2 FOR VALUES IN (2);
        INSERT INTO e VALUES (1, 1)
    """)
    follow(shop, ["e"])
    db.execute(
        "UPDATE e SET m = 2",
        "CREATE TABLE e3 PARTITION OF e FOR VALUES IN (3); INSERT INTO e VALUES (2, 3)",
    )
    shop.wait()

    changes = shop.changes("e").select(OP, "id", "m").rows()
    assert changes == [("i", 1, 1), ("d", 1, 1), ("i", 1, 2), ("i", 2, 3)]


def test_what_postgres_does_not_stream_is_left_out_of_the_load_with_a_warning(shop, db):
    db.execute("""
        CREATE TABLE g (id int PRIMARY KEY, a int, b int GENERATED ALWAYS AS (a * 2) STORED);
        CREATE TABLE heir () INHERITS (g);
        INSERT INTO g VALUES (1, 3); INSERT INTO heir VALUES (2, 3)
    """)
    follow(shop, ["g"], types={"typo": "string"})
    db.execute("UPDATE g SET a = 4")
    shop.wait()

    changes = shop.changes("g")
    assert changes.select("id", "a").rows() == [(1, 3), (1, 4)]
    assert "b" not in changes.columns
    warnings = "\n".join(shop.stream()["warnings"])
    for words in ("generated column b of public.g", "inherit from public.g", '"typo"'):
        assert words in warnings
