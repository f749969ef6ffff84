"""A partitioned table is followed as one, and what a partition does unseen draws a warning."""

from e2e.postgres_helpers import disable, follow, follow_each, warnings
from harness import OP

TABLE = "CREATE TABLE e (id int, m int, PRIMARY KEY (id, m)) PARTITION BY LIST (m)"


def created(number):
    return f"CREATE TABLE e{number} PARTITION OF e FOR VALUES IN ({number})"


def attached(number, rows=""):
    return f"""
        CREATE TABLE e{number} (m int NOT NULL, id int NOT NULL); {rows};
        ALTER TABLE e ATTACH PARTITION e{number} FOR VALUES IN ({number})
    """


def test_partitions_come_under_their_table(shop, db, server):
    db.execute(TABLE, created(1), attached(2), "INSERT INTO e VALUES (1, 1)")
    follow(shop, ["e"])

    for statement in [
        "UPDATE e SET m = 2",
        f"{created(3)}; INSERT INTO e VALUES (2, 3)",
        attached(4),
        "TRUNCATE e",
        "ANALYZE e",
    ]:
        db.execute(statement)
        assert warnings(shop) == [], statement
    server.kill()
    db.execute("TRUNCATE e", "TRUNCATE e")
    server.start()

    assert warnings(shop) == []
    changes = shop.changes("e").select(OP, "id", "m").rows()
    assert changes == [("i", 1, 1), ("d", 1, 1), ("i", 1, 2), ("i", 2, 3)] + [("t", None, None)] * 3


def test_rows_that_come_or_go_with_a_partition_draw_a_warning(shop, db):
    db.execute(TABLE, *map(created, range(1, 6)))
    db.execute("INSERT INTO e SELECT 1, generate_series(1, 5)")
    follow_each(shop, {"feed": {"tables": ["e"]}, "stopped": {"tables": ["e"]}})
    dropped = db.value("SELECT 'e4'::regclass::oid")

    disable(shop, db, "stopped")
    db.execute(f"""
        TRUNCATE e2; ALTER TABLE e DETACH PARTITION e3; DROP TABLE e4;
        ALTER TABLE e DETACH PARTITION e5; ALTER TABLE e ATTACH PARTITION e5 FOR VALUES IN (5);
        {attached(6, "INSERT INTO e6 VALUES (6, 1)")};
        CREATE TABLE e7 (LIKE e) PARTITION BY LIST (id); CREATE TABLE leaf PARTITION OF e7 DEFAULT;
        INSERT INTO e7 VALUES (1, 7); ALTER TABLE e ATTACH PARTITION e7 FOR VALUES IN (7)
    """)
    shop.run("stream enable --name stopped")

    for name in ("feed", "stopped"):
        raised = warnings(shop, name)
        assert sorted(warning.partition(",")[0] for warning in raised) == [
            "The partition public.e2 of public.e was truncated or rewritten on its own",
            "The partition public.e3 of public.e was detached or dropped",
            "The partition public.e5 of public.e was detached for a time",
            "The partition public.e6 of public.e was attached",
            "The partition public.leaf of public.e was attached",
            f"The partition with the OID {dropped} of public.e was detached or dropped",
        ]
        assert all("tdk fn update --reset-stage" in warning for warning in raised)
