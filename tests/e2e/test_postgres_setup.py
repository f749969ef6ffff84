"""What a stream needs of Postgres, and how it says that something is missing."""

import re

import pytest

from e2e.common import NO_RETRIES, batches
from e2e.postgres_helpers import failure, follow, publications, publish_each, role

pytestmark = pytest.mark.server(**NO_RETRIES)


def test_wal_level_replica_gives_one_clear_error(tdk, new_postgres, server):
    db = new_postgres({"wal_level": "replica"}).create_database()
    db.execute("CREATE TABLE t (id int PRIMARY KEY)")
    shop = tdk.collection("shop", db)
    shop.publish(["t"])

    error = failure(shop, "SOURCE_SETUP")

    assert "wal_level is replica" in error
    assert "ALTER SYSTEM SET wal_level = logical" in error
    assert publications(db) == []
    assert server.running


def test_a_missing_table_gives_one_clear_error_and_may_be_created_later(shop, db):
    shop.publish(["t", "late"])

    assert "the table public.late does not exist" in failure(shop, "SOURCE_SETUP")
    assert (publications(db), db.slots()) == ([], [])

    db.execute("CREATE TABLE late (id int PRIMARY KEY); INSERT INTO late VALUES (1)")
    shop.run("stream enable --name feed")
    shop.wait()
    assert batches(shop, "late") == [[1]]


def test_a_table_whose_changes_cannot_be_followed_is_refused_before_anything_changes(shop, db):
    db.execute(
        "CREATE TABLE nk (a int); INSERT INTO nk VALUES (0)",
        "CREATE UNLOGGED TABLE un (id int PRIMARY KEY)",
        "CREATE TABLE de (id int PRIMARY KEY DEFERRABLE)",
        "CREATE VIEW vi AS SELECT 1",
        "CREATE TABLE pa (a int) PARTITION BY LIST (a); CREATE TABLE leaf PARTITION OF pa DEFAULT",
    )
    causes = {
        "nk": "public.nk has no replica identity",
        "un": "public.un is unlogged",
        "de": "public.de has no replica identity",
        "vi": "public.vi is not an ordinary table",
        "pa": "public.leaf has no replica identity",
    }
    publish_each(shop, {table: {"tables": ["t", table]} for table in causes})

    for table, cause in causes.items():
        assert cause in failure(shop, "SOURCE_SETUP", table)

    assert (publications(db), db.slots()) == ([], [])
    db.execute("UPDATE nk SET a = 1")


def test_a_publication_that_hides_changes_is_refused_and_left_alone(shop, db):
    cases = {
        "inserts": ("FOR TABLE t WITH (publish = 'insert')", "does not publish all of"),
        "without": ("", "does not publish the table public.t"),
    }
    if int(db.value("SHOW server_version_num")) >= 150000:
        cases["filtered"] = ("FOR TABLE t WHERE (id > 10)", "row filter")
        cases["narrow"] = ("FOR TABLE t (id)", "column list")
    db.execute(*(f"CREATE PUBLICATION {name} {case[0]}" for name, case in cases.items()))
    publish_each(shop, {name: {} for name in cases})

    for name, (_, cause) in cases.items():
        assert cause in failure(shop, "SOURCE_SETUP", name)

    assert db.rows("SELECT FROM pg_publication_tables WHERE pubname = 'without'") == []
    assert db.slots() == []


def test_the_statements_that_check_lists_make_a_plain_role_sufficient(tdk, db):
    db.execute(
        "CREATE TABLE t (id int PRIMARY KEY, v text)",
        "CREATE TABLE hidden (id int PRIMARY KEY); ALTER TABLE hidden ENABLE ROW LEVEL SECURITY",
        "INSERT INTO hidden VALUES (1); GRANT SELECT ON hidden TO PUBLIC",
    )
    shop = tdk.collection("shop", db, **role(db, "reader", ""))
    shop.publish(["t", "hidden"], replication_slot_behavior="reuse")
    assert "REPLICATION" in failure(shop, "SOURCE_SETUP")

    report = shop.run("connection check", status=1).stdout
    assert re.findall(r"UNMET +(.*)", report) == [
        "replication connection",
        "SELECT on public.t",
        "row security of public.hidden",
        "publication feed",
        "slot feed",
    ]
    assert "row-level security would hide rows of public.hidden" in report
    db.execute(*re.findall(r"[Rr]un: (.*;)", report))

    shop.run("connection check")
    shop.run("stream enable --name feed")
    shop.wait()
    assert batches(shop, "hidden") == [[1]]


def test_names_stay_names(shop, db):
    table = '"Odd ""schema"""."it\'s; a.table"'
    db.execute(
        'CREATE SCHEMA "Odd ""schema"""',
        f'CREATE TABLE {table} (id int PRIMARY KEY, "a ""b"" \\" inet)',
        f"INSERT INTO {table} VALUES (1, '127.0.0.1')",
    )
    follow(shop, [table], outputs=["odd"], publication_name='It\'s, "my" \\ one')
    db.execute(f"INSERT INTO {table} VALUES (2, '127.0.0.2')")
    shop.wait()

    assert shop.changes("odd")['a "b" \\'].to_list() == ["127.0.0.1", "127.0.0.2"]
    assert publications(db) == ['It\'s, "my" \\ one']


def test_check_names_a_server_without_room_for_a_slot(tdk, new_postgres):
    db = new_postgres({"max_replication_slots": 1}).create_database()
    shop = tdk.collection("shop", db)
    shop.run("connection check")

    db.execute("SELECT pg_create_physical_replication_slot('taken')")

    assert "raise max_replication_slots" in shop.run("connection check", status=1).stdout
