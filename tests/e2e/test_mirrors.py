"""Stream publishers with Merge outputs, against the Postgres tables that they mirror."""

import random
from pathlib import Path

import pytest

from e2e.common import insert
from e2e.postgres_helpers import follow
from e2e.table_helpers import EAGER, MERGE, Reader, kept, mirror, rows
from harness import OP, pgbench, until

BANK = Path(__file__).parents[2] / "examples" / "bank.py"
TOTALS = """
    SELECT accounts, tellers, branches
    FROM (SELECT sum(abalance) AS accounts FROM bank.accounts) a
    CROSS JOIN (SELECT sum(tbalance) AS tellers FROM bank.tellers) t
    CROSS JOIN (SELECT sum(bbalance) AS branches FROM bank.branches) b
"""
Q = "q" * 9000


def assert_mirrored(shop, db):
    shop.wait()
    assert rows(shop.read("t")) == db.rows("SELECT * FROM t ORDER BY id")


@pytest.mark.parametrize("identity", ["DEFAULT", "FULL"])
def test_large_values_that_postgres_leaves_out_are_kept_also_under_a_new_key(shop, db, identity):
    db.execute(
        "ALTER TABLE t ADD n int, ALTER v SET STORAGE EXTERNAL",
        f"ALTER TABLE t REPLICA IDENTITY {identity}",
    )
    mirror(shop)
    look = Reader(shop, "t@NEW")

    db.execute("""
        INSERT INTO t VALUES (1, repeat('q', 9000), 0), (2, repeat('r', 9000), 0);
        UPDATE t SET v = NULL WHERE id = 2; UPDATE t SET n = 1
    """)
    shop.wait()
    assert rows(shop.read("t")) == [(1, Q, 1), (2, None, 1)]

    db.execute("UPDATE t SET id = 7 WHERE id = 1; INSERT INTO t VALUES (1, 'new', 5)")
    shop.wait()
    assert rows(shop.read("t")) == [(1, "new", 5), (2, None, 1), (7, Q, 1)]
    assert look.seen[0].select(OP, "id", "v").rows() == [("u", 7, Q), ("i", 1, "new")]


def test_a_delete_that_carries_no_key_blocks_the_stream_by_name(shop, db):
    db.execute("""
        ALTER TABLE t ALTER v SET NOT NULL; CREATE UNIQUE INDEX by_v ON t (v);
        ALTER TABLE t REPLICA IDENTITY USING INDEX by_v
    """)
    insert(db, 1, 2)
    mirror(shop)

    db.execute("DELETE FROM t WHERE id = 1")

    error = shop.stream_when("blocked")["error"]
    assert "INVALID_MERGE" in error
    assert "carries no" in error
    assert "id" in error.partition("carries no")[2].split()[0]
    assert rows(shop.read("t")) == [(1, "v1"), (2, "v2")]


@pytest.mark.both_modes
def test_a_mirror_follows_truncates_new_columns_and_wider_types(shop, db):
    insert(db, 1, 2)
    mirror(shop)

    for transaction in (
        "INSERT INTO t VALUES (3, 'c'); TRUNCATE t; INSERT INTO t VALUES (2, 'd'), (4, 'e')",
        "INSERT INTO t VALUES (5, 'f'); ALTER TABLE t ADD w int; UPDATE t SET w = 6 WHERE id = 2",
        "ALTER TABLE t ALTER id TYPE bigint; UPDATE t SET id = 1e12 WHERE id = 4",
        "DELETE FROM t",
    ):
        db.execute(transaction)
        assert_mirrored(shop, db)


def test_older_rows_lack_a_new_columns_default_until_they_are_loaded_again(shop, db):
    mirror(shop)
    db.execute("""
        INSERT INTO t VALUES (1, 'a'); ALTER TABLE t ADD w int DEFAULT 5;
        INSERT INTO t VALUES (2, 'b', 6), (3, 'c', 7)
    """)
    shop.wait()
    assert rows(shop.read("t")) == [(1, "a", None), (2, "b", 6), (3, "c", 7)]
    [warning] = shop.stream()["warnings"]
    assert "--reset-stage" in warning

    shop.run("stream disable --name feed")
    db.execute("DELETE FROM t WHERE id = 3")
    shop.run("fn update --name feed --reset-stage")
    shop.run("stream enable --name feed")

    assert_mirrored(shop, db)
    assert shop.stream()["warnings"] == []


def test_a_column_that_is_read_as_text_from_now_on_widens_the_mirror(shop, db):
    db.execute("ALTER TABLE t ADD day date; INSERT INTO t VALUES (1, 'a', '2031-02-03')")
    mirror(shop)
    db.execute("INSERT INTO t VALUES (2, 'b', 'infinity')")
    shop.stream_when(lambda stream: "VALUE_ERROR" in (stream["error"] or ""))

    mirror(shop, "--update", types={"day": "string"})

    assert rows(shop.read("t")) == [(1, "a", "2031-02-03"), (2, "b", "infinity")]


def test_a_version_without_data_leaves_a_mirror_as_it_was(shop, db):
    db.execute("CREATE TABLE u (id int PRIMARY KEY)")
    insert(db, 1)
    follow(shop, ["t", "u"], outputs=[MERGE, "u"])

    db.execute("INSERT INTO u VALUES (1)")
    assert_mirrored(shop, db)
    insert(db, 2)
    assert_mirrored(shop, db)

    assert [version["has_data"] for version in shop.versions("t")] == [True, False, True]


@pytest.mark.server(**EAGER | {"TDK_GRACE_SECS": 30})
def test_pgbench_is_mirrored_and_one_query_always_balances_under_sigkill(tdk, server, db, sized):
    pgbench.initialize(db, scale=sized(1, 10))
    bank = tdk.collection("bank", db)
    rng = random.Random(7)
    answers = []

    def query_until(condition, what):
        until(lambda: answers.extend(tdk.json("sql", TOTALS)) or condition(), what)

    with pgbench.load(db, rate=sized(150, 1000)):
        bank.run("fn register --path", BANK)
        until(server.stored_files, "a part of the load", timeout=sized(90, 900))
        server.restart()
        until(lambda: kept(bank, "totals"), "the full load", timeout=sized(90, 900))
        for _ in range(sized(4, 50)):
            seen = len(kept(bank, "totals"))
            query_until(lambda seen=seen: kept(bank, "totals")[seen:], "another version")
            goal = pgbench.transactions(db) + rng.randrange(200)
            query_until(lambda goal=goal: pgbench.transactions(db) >= goal, "more transactions")
            server.restart()
    bank.wait(timeout=sized(120, 1200))

    for name, (key, _) in pgbench.TABLES.items():
        assert rows(bank.read(name), key) == db.rows(f"SELECT * FROM pgbench_{name} ORDER BY {key}")
    assert len({answer["accounts"] for answer in answers}) > 2
    for answer in answers + bank.changes("totals").to_dicts():
        assert answer["accounts"] == answer["tellers"] == answer["branches"]


def test_a_stream_that_takes_a_mirror_over_removes_what_has_gone_meanwhile(shop, db):
    insert(db, 1, 2)
    mirror(shop)
    shop.run("fn delete --name feed")
    db.execute("DELETE FROM t WHERE id = 1")

    mirror(shop)

    assert_mirrored(shop, db)


def test_a_rebuild_without_a_new_load_leaves_a_warning(shop):
    mirror(shop)
    assert "--reset-stage" in shop.run("fn update --name feed --rebuild --yes").stderr
    assert "later changes only" in shop.stream()["warnings"][0]


def test_one_selection_suits_the_first_new_of_a_mirror_and_all_later_ones(shop, db):
    insert(db, 1, 2)
    shop.publish(["t"], outputs=[MERGE])
    shop.wait()
    shop.register("""
        @transformer(["t@NEW"], [Merge("ids", keys=["id"])])
        def ids(new):
            steering = "@td.cdc.data.col.old.id", "@td.cdc.meta.op", "@td.cdc.meta.unchanged"
            return concat([frame.select("id", *steering) for frame in new])
    """)
    shop.trigger("ids")

    db.execute("UPDATE t SET id = 3 WHERE id = 1")
    shop.wait()

    assert rows(shop.read("ids")) == [(2,), (3,)]


def test_a_type_that_changes_within_a_batch_is_refused_by_name(shop, db):
    db.execute("CREATE TABLE s (id timestamp PRIMARY KEY, v text)")
    db.execute("INSERT INTO s VALUES ('2031-01-01', 'a')")
    shop.publish(["s"], outputs=[MERGE])
    shop.wait()

    db.execute(
        "UPDATE s SET v = 'b'; ALTER TABLE s ALTER id TYPE timestamptz; UPDATE s SET v = 'c'"
    )

    error = shop.stream_when("blocked")["error"]
    assert "SCHEMA_MISMATCH" in error
    assert '"id"' in error
    assert shop.read("t")["v"].to_list() == ["a"]


def test_a_deferrable_key_draws_a_warning(shop, db):
    db.execute(
        "CREATE TABLE d (id int PRIMARY KEY DEFERRABLE); ALTER TABLE d REPLICA IDENTITY FULL"
    )
    shop.publish(["d"])
    shop.wait()
    assert "deferrable" in shop.stream()["warnings"][0]


def test_changes_after_a_reset_onto_a_younger_cluster_sort_last(tdk, new_postgres):
    old, young = (new_postgres().create_database() for _ in range(2))
    for db, value in ((old, "stale"), (young, "fresh")):
        db.execute("CREATE TABLE t (id int PRIMARY KEY, v text)")
        db.execute(f"INSERT INTO t VALUES (1, '{value}')")
    old.execute("SELECT pg_switch_wal()", "INSERT INTO t VALUES (9, 'gone')")
    shop = tdk.collection("shop", old)
    shop.publish(["t"], outputs=["log"])
    shop.wait()

    tdk.run("collection update --name shop --conn-file", shop.connection_file(young))
    shop.run("fn update --name feed --reset-stage")
    shop.wait()
    shop.register("""
        @transformer(["log@NEW"], [Merge("t", keys=["id"])])
        def follow(new):
            return concat(new)
    """)
    shop.trigger("follow")

    assert_mirrored(shop, young)
