"""The rows that each kind of change becomes."""

from contextlib import closing
from datetime import timedelta

import polars as pl

from e2e.common import insert, logged, operations
from e2e.postgres_helpers import META, OLD, follow
from harness import OP

Q, R = "q" * 9000, "r" * 9000
# By replica identity: the id, the body, the old ones, and the unchanged columns.
UPDATES = {
    "keyed": [
        (2, None, None, None, []),
        (1, None, None, None, ["body"]),
        (2, None, None, None, []),
        (7, None, 1, None, ["body"]),
    ],
    "whole": [(2, None, 2, R, []), (1, Q, 1, Q, []), (2, None, 2, None, []), (7, Q, 1, Q, [])],
}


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


def test_a_large_value_that_is_left_out_is_told_from_a_null(shop, db):
    for table, identity in {"keyed": "DEFAULT", "whole": "FULL"}.items():
        db.execute(f"""
            CREATE TABLE {table} (id int PRIMARY KEY, n int, body text);
            ALTER TABLE {table} ALTER body SET STORAGE EXTERNAL, REPLICA IDENTITY {identity}
        """)
    follow(shop, UPDATES)
    for table in UPDATES:
        db.execute(
            f"""INSERT INTO {table} VALUES (1, 0, repeat('q', 9000)), (2, 0, repeat('r', 9000));
                UPDATE {table} SET body = NULL WHERE id = 2; UPDATE {table} SET n = 1""",
            f"UPDATE {table} SET id = 7 WHERE id = 1; INSERT INTO {table} VALUES (1, 5, 'new')",
        )
    shop.wait()

    for table, expected in UPDATES.items():
        changes = shop.changes(table)
        assert changes[OP].to_list() == ["i", "i", "u", "u", "u", "u", "i"]
        assert changes.filter(pl.col(OP) == "i")["body"].to_list() == [Q, R, "new"]
        shown = ["id", "body", f"{OLD}id", f"{OLD}body", f"{META}unchanged"]
        assert changes.filter(pl.col(OP) == "u").select(shown).rows() == expected


def test_a_column_of_a_type_that_only_its_transaction_sees_arrives_in_that_batch(tdk, new_postgres):
    # A commit that waits for a standby is streamed, though no other session sees it yet.
    settings = {"synchronous_standby_names": "absent", "synchronous_commit": "local"}
    db = new_postgres(settings).create_database()
    db.execute("CREATE TABLE t (id int PRIMARY KEY, v text)")
    shop = tdk.collection("shop", db)
    follow(shop, start_from="tail")
    with closing(db.connect()) as waiting:
        waiting.pgconn.send_query(b"""
            SET synchronous_commit = on; INSERT INTO t VALUES (1, 'a');
            CREATE DOMAIN price AS numeric(6, 2); ALTER TABLE t ADD w price;
            INSERT INTO t VALUES (2, 'b', 6)
        """)
        logged(shop, "not yet visible")
        db.execute(f"SELECT pg_cancel_backend({waiting.info.backend_pid})")
        shop.wait()

    [batch] = shop.history("t")
    assert batch.select("id", "w").rows() == [(1, None), (2, 6)]
    assert batch.schema["w"] == pl.Decimal(6, 2)
    assert batch[f"{META}sch"].n_unique() == 2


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
