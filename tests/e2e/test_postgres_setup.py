"""What a stream needs of Postgres, and how it says that something is missing."""

import re

import pytest

from e2e.common import NO_RETRIES, batches, insert, operations
from e2e.postgres_helpers import failure, follow, publications, role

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
    for table, cause in causes.items():
        shop.publish(["t", table], name=table, outputs=[f"t_{table}", table])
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
    for name, (definition, cause) in cases.items():
        db.execute(f"CREATE PUBLICATION {name} {definition}")
        shop.publish(["t"], name=name, outputs=[name])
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
        "table public.t",
        "table public.hidden",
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


def test_a_table_added_after_the_full_load_stops_the_stream_until_a_reset(shop, db):
    db.execute("CREATE TABLE u (id int PRIMARY KEY); INSERT INTO u VALUES (1)")
    follow(shop)

    shop.publish(["t", "u"], "--update")
    error = failure(shop, "SOURCE_SETUP")
    assert "public.u" in error
    assert "--reset-stage" in error

    shop.run("fn update --name feed --reset-stage")
    shop.wait()
    assert operations(shop, "u") == [("i", 1)]


def test_a_table_added_to_a_tail_is_followed_from_then_on(shop, db):
    db.execute("CREATE TABLE u (id int PRIMARY KEY); INSERT INTO u VALUES (1)")
    follow(shop, start_from="tail")

    follow(shop, ["t", "u"], "--update", start_from="tail")
    db.execute("INSERT INTO u VALUES (2)")
    insert(db, 3)
    shop.wait()

    assert (batches(shop, "u"), batches(shop)) == ([[2]], [[3]])
