"""Warnings for what `ALTER TABLE` does to rows without sending a change."""

from e2e.common import insert
from e2e.postgres_helpers import disable, follow, follow_each, warnings

# A statement on `t (id, v, n)`, the column that it touches, and what the warning says of that.
UNSEEN = [
    ("ALTER TABLE {} ADD w int DEFAULT 5", "w", "was added with a default"),
    ("ALTER TABLE {} ADD w float8 DEFAULT random()", "w", "was added with a default"),
    ("ALTER TABLE {} ADD w serial", "w", "was added with a default"),
    ("ALTER TABLE {0} ADD w int DEFAULT 5; ALTER TABLE {0} ALTER w DROP DEFAULT", "w", "default"),
    ("ALTER TABLE {} DROP v, ADD v text", "v", "was replaced"),
    ("ALTER TABLE {} RENAME v TO w", "w", "was renamed"),
    ("ALTER TABLE {} ALTER n TYPE bigint USING n * 100", "n", "was retyped"),
    ("ALTER TABLE {} ALTER n TYPE int USING n * 100", "n", "was retyped"),
]
HARMLESS = [
    "ALTER TABLE t ADD w int",
    "ALTER TABLE t ALTER w SET DEFAULT 5",
    "ALTER TABLE t ADD x varchar(10); ALTER TABLE t ALTER x SET DEFAULT 'x'",
    "ALTER TABLE t ALTER x TYPE varchar(20), ALTER v SET NOT NULL",
    "VACUUM FULL t",
    "TRUNCATE t; ALTER TABLE t ADD y int",
    "ALTER TABLE t DROP w",
]


def test_rows_that_change_unseen_raise_a_warning_with_the_way_out(shop, db, server):
    tables = [f"t{number}" for number in range(len(UNSEEN))]
    for table in tables:
        db.execute(f"CREATE TABLE {table} (id int PRIMARY KEY, v text, n int)")
        db.execute(f"INSERT INTO {table} VALUES (1, 'a', 1)")
    follow_each(shop, {"feed": {"tables": tables}, "stopped": {"tables": tables}})

    disable(shop, db, "stopped")
    db.execute(*(case[0].format(table) for table, case in zip(tables, UNSEEN, strict=True)))
    shop.run("stream enable --name stopped")

    for name in ("stopped", "feed"):
        raised = warnings(shop, name)
        assert len(raised) == len(UNSEEN), raised
        for table, (_, column, words) in zip(tables, UNSEEN, strict=True):
            [warning] = [each for each in raised if f"column {column} of public.{table} " in each]
            assert words in warning
            assert "tdk fn update --reset-stage" in warning
    server.restart()
    assert warnings(shop) == raised


def test_changes_that_leave_the_rows_alone_raise_none(shop, db, server):
    insert(db, 1)
    db.execute("ALTER TABLE t ADD loaded int DEFAULT 5")
    follow(shop)

    for statement in HARMLESS:
        db.execute(statement)
        assert warnings(shop) == [], statement
    server.restart()
    assert warnings(shop) == []


def test_a_dropped_column_is_remembered_across_a_restart(shop, db):
    follow(shop)
    db.execute("ALTER TABLE t DROP v; INSERT INTO t VALUES (1)")
    assert warnings(shop) == []
    db.execute("INSERT INTO t VALUES (2)")
    shop.wait()

    disable(shop, db)
    db.execute("ALTER TABLE t ADD v text")
    shop.run("stream enable --name feed")

    [warning] = warnings(shop)
    assert "column v of public.t was replaced" in warning


def test_a_partitioned_table_is_watched_through_its_partitions(shop, db):
    db.execute("""
        CREATE TABLE e (id int PRIMARY KEY, n int) PARTITION BY LIST (id);
        CREATE TABLE e1 PARTITION OF e FOR VALUES IN (1); INSERT INTO e VALUES (1, 1)
    """)
    follow(shop, ["e"])

    db.execute(
        "CREATE TABLE e2 PARTITION OF e FOR VALUES IN (2); ALTER TABLE e ALTER n SET NOT NULL"
    )
    assert warnings(shop) == []
    db.execute("ALTER TABLE e ADD w int DEFAULT 5")
    assert len(warnings(shop)) == 1
    db.execute("ALTER TABLE e ALTER n TYPE bigint USING n * 100")

    added, retyped = warnings(shop)
    assert "column w of public.e was added" in added
    assert "column n of public.e was retyped" in retyped
