"""The rows that each kind of change in MySQL becomes, and the changes that give none."""

import itertools
import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from threading import Event

import pytest

from e2e.mysql_helpers import T, account, connect, events, follow, follow_each, stream, warnings
from e2e.postgres_helpers import META, OLD, failure, proxy_that_stalls
from harness import OP, replay

pytestmark = pytest.mark.every_mysql

NO_GTIDS = {"gtid-mode": "OFF", "enforce-gtid-consistency": "OFF"}


def insert_many(table, first, count, width=1):
    """The statement that inserts up to a million rows."""
    digits = (
        "(SELECT n FROM JSON_TABLE('[0,1,2,3,4,5,6,7,8,9]', '$[*]' COLUMNS (n int PATH '$')) j)"
    )
    places = range(len(str(count - 1)))
    number = " + ".join(f"d{place}.n * {10**place}" for place in places)
    joined = ", ".join(f"{digits} d{place}" for place in places)
    return (
        f"INSERT INTO {table} SELECT {first} + {number}, repeat('x', {width}) FROM {joined} "
        f"WHERE {number} < {count}"
    )


def test_the_change_columns_in_every_format(tdk, mydb):
    mydb.execute(T, "CREATE TABLE `u 1` (id int)", "INSERT INTO t VALUES (1, 'a')")
    shop = connect(tdk, mydb, server_id=7)
    shop.register(
        stream("feed", ["t", f"{mydb.name}.`u 1`"], ["t", "u"])
        + stream("structs", ["t"], ["structs"], columns_format="struct", flatten_columns=False)
        + stream("maps", ["t"], ["maps"], columns_format="map", flatten_columns=False)
    )
    for name in ("feed", "structs", "maps"):
        shop.wait(name)
    mydb.execute(
        *["BEGIN", "INSERT INTO t VALUES (2, 'b')", "INSERT INTO `u 1` VALUES (9)"],
        *["UPDATE t SET id = 3, v = 'c' WHERE id = 2", "DELETE FROM t WHERE id = 1", "COMMIT"],
    )
    origin = mydb.value("SELECT @@server_uuid")
    for name in ("feed", "structs", "maps"):
        shop.wait(name)

    changes = shop.changes("t")
    assert changes.select(OP, "id", "v", f"{OLD}id", f"{OLD}v", f"{META}sq").rows() == [
        ("i", 1, "a", None, None, 0),
        ("i", 2, "b", None, None, 0),
        ("u", 3, "c", 2, "b", 2),
        ("d", 1, "a", None, None, 3),
    ]
    load, commit = changes.unique(f"{META}tx", maintain_order=True).to_dicts()
    assert load[f"{META}tx"] == "initial-load"
    assert commit[f"{META}tx"].startswith(f"{origin}:")
    assert load[f"{META}seg"] < commit[f"{META}seg"]
    assert abs(commit[f"{META}ts"] - datetime.now(UTC)) < timedelta(minutes=30)
    assert events(shop, "u", f"{META}tx") == [("i", 9, commit[f"{META}tx"])]
    assert shop.changes("structs")["@td.cdc.data.row.old"][2] == {"id": 2, "v": "b"}
    assert json.loads(shop.changes("maps")["@td.cdc.data.map.new"][2]) == {"id": 3, "v": "c"}
    # Streams do not push one another off the server, even under one `server_id`.
    assert [each["failures"] for each in shop.json("stream list")] == [0, 0, 0]


def test_definitions_change_while_the_stream_is_behind(tdk, mysql, mydb):
    tag = "" if mysql.version == "8.0" else ":etl"
    other = mysql.create_database()
    other.execute(T)
    mydb.execute(
        T,
        "CREATE TABLE kid (id int PRIMARY KEY, p int, q int, r int, s int, "
        "CONSTRAINT orphans FOREIGN KEY (p) REFERENCES kid (id) ON DELETE CASCADE, "
        "CONSTRAINT strays FOREIGN KEY (q) REFERENCES kid (id) ON DELETE SET NULL, "
        "CONSTRAINT movers FOREIGN KEY (r) REFERENCES kid (id) ON UPDATE CASCADE, "
        "CONSTRAINT guards FOREIGN KEY (s) REFERENCES kid (id))",
    )
    reader = account(mydb, "reader", "REPLICATION SLAVE, REPLICATION CLIENT ON *.*", "SELECT ON *")
    shop = connect(tdk, mydb, credentials=reader)
    follow(shop, ["t", "kid"], start_from="'tail'")
    named = re.findall(r"the foreign key (\w+)", warnings(shop))
    assert sorted(named) == ["movers", "orphans", "strays"]
    shop.run("stream disable --name feed")
    other.execute("INSERT INTO t VALUES (7, 'elsewhere')", "TRUNCATE t")
    mydb.execute(
        "INSERT INTO t VALUES (1, 'a')",
        "ALTER TABLE t ADD w text AFTER id",
        "INSERT INTO t VALUES (2, 'w', 'b')",
        "CREATE TABLE copied SELECT * FROM t",
        "/* job */ truncate t",
        "ALTER TABLE t ADD n int DEFAULT 5",
        "SET binlog_transaction_compression = ON",
        "INSERT INTO t (id, v) VALUES (3, repeat('c', 999))",
        f"SET binlog_transaction_compression = OFF, gtid_next = 'AUTOMATIC{tag}'",
        "INSERT INTO t (id) VALUES (4)",
    )
    for _ in range(2):
        shop.run("stream enable --name feed")
        shop.wait()
        shop.run("stream disable --name feed")
    assert events(shop, "t", "v", "w", "n") == [
        ("i", 1, "a", None, None),
        ("i", 2, "b", "w", None),
        ("t", None, None, None, None),
        ("i", 3, "c" * 999, None, 5),
        ("i", 4, None, None, 5),
    ]
    assert f"{tag}:" in shop.changes("t")[f"{META}tx"][-1]
    assert "ADD n int DEFAULT 5" in warnings(shop)
    assert "ADD w" not in warnings(shop)


def test_a_change_that_is_not_logged_whole_stops_the_stream(tdk, mydb):
    edit = "UPDATE {0} SET j = JSON_SET(j, '$.a', 2)"
    cases = {
        "partial": ("PARTIAL_JSON", "SET binlog_row_value_options = PARTIAL_JSON", edit),
        "minimal": ("binlog_row_image", "SET binlog_row_image = MINIMAL", edit),
        "worded": ("binlog_format", "SET binlog_format = STATEMENT", edit),
        "swapped": ("RENAME TABLE swapped", "RENAME TABLE {0} TO old, fresh TO {0}"),
        "halved": ("DROP PARTITION p0", "ALTER TABLE {0} DROP PARTITION p0"),
        "traded": ("EXCHANGE PARTITION", "ALTER TABLE {0} EXCHANGE PARTITION p0 WITH TABLE flat"),
        "dropped": ("DROP TABLE", "DROP TABLE {0}"),
    }
    parts = "PARTITION BY LIST (id) (PARTITION p0 VALUES IN (1), PARTITION p1 VALUES IN (2))"
    columns = "(id int PRIMARY KEY, j json)"
    mydb.execute(*(f"CREATE TABLE {table} {columns} {parts}" for table in [*cases, "fresh"]))
    mydb.execute(f"CREATE TABLE flat {columns}")
    shop = connect(tdk, mydb)
    # Nothing but the stop closes the batch of the row before it.
    follow_each(shop, cases, start_from="'tail'", rules={"batch_max_secs": 3600})
    document = json.dumps({"a": 1, "padding": "x" * 200})
    for table, (_, *statements) in cases.items():
        mydb.execute(f"INSERT INTO {table} VALUES (1, '{document}')")
        mydb.execute(*(statement.format(table) for statement in statements))
    for table, (named, *_) in cases.items():
        error = failure(shop, "LOST_POSITION", table)
        assert named in error
        assert "--reset-stage" in error
        shop.stream_when(lambda s: s["rows_waiting"] == s["batches_waiting"] == 0, table)
        assert events(shop, table) == [("i", 1)]
    assert "binlog_format=STATEMENT" in warnings(shop, "dropped")


def test_rows_that_are_logged_and_undone_never_appear(tdk, new_mysql):
    db = new_mysql(NO_GTIDS).create_database()
    db.execute(T, "CREATE TABLE loose (id int) ENGINE = MyISAM")

    def put(number):
        return f"INSERT INTO t VALUES ({number}, 'a')"

    def prepare(xid, statement):
        db.execute(f"XA START '{xid}'", statement, f"XA END '{xid}'", f"XA PREPARE '{xid}'")

    prepare("early", put(0))
    shop = connect(tdk, db)
    follow(shop)
    prepare("undone", put(-1))
    prepare("kept", put(2))
    db.execute(put(1))
    shop.wait()
    shop.run("stream disable --name feed")
    shop.run("stream enable --name feed")
    db.execute("FLUSH BINARY LOGS", "XA ROLLBACK 'undone'", "XA COMMIT 'kept'", "XA COMMIT 'early'")
    prepare("quick", put(3))
    db.execute(
        "XA COMMIT 'quick'", "XA START 'one'", put(4), "XA END 'one'", "XA COMMIT 'one' ONE PHASE"
    )
    loose = "INSERT INTO loose VALUES (1)"
    db.execute("BEGIN", "SAVEPOINT s", put(-2), loose, "ROLLBACK TO s", "COMMIT")
    db.execute("BEGIN", put(-3), loose, "ROLLBACK")
    for first, undone in [(5, put(-4)), (8, insert_many("t", 100, 1000, width=10_000))]:
        db.execute(
            *["BEGIN", put(first), "SAVEPOINT a", put(first + 1), "SAVEPOINT b", undone],
            *["SAVEPOINT c", put(-5), loose, "ROLLBACK TO c", "ROLLBACK TO B", put(first + 2)],
            "COMMIT",
        )
    shop.wait()
    assert events(shop) == [("i", number) for number in (1, 2, 0, *range(3, 11))]
    assert shop.changes("t")[f"{META}seg"].is_sorted()
    assert (warnings(shop), shop.stream()["failures"]) == ("", 0)


def test_a_large_transaction_is_one_batch(tdk, mydb, sized):
    rows = sized(40_000, 600_000)
    mydb.execute(T)
    shop = connect(tdk, mydb)
    follow(shop, start_from="'tail'")
    mydb.execute(insert_many("t", 0, rows, width=100))
    shop.wait()
    [batch] = shop.history("t")
    assert batch["id"].sort().to_list() == list(range(rows))
    assert batch[f"{META}sq"].to_list() == list(range(rows))


def test_lag_is_the_age_of_the_transaction_that_is_being_read(tdk, mydb):
    mydb.execute(T)
    with proxy_that_stalls(mydb.server.port, after_bytes=1 << 20) as port:
        shop = connect(tdk, mydb, uri=f"mysql://127.0.0.1:{port}/{mydb.name}")
        follow(shop, start_from="'tail'")
        shop.stream_when(lambda stream: stream["lag"] == 0)
        mydb.execute(insert_many("t", 0, 100, width=20_000))
        shop.stream_when(lambda stream: stream["lag"] > 0.5)
        connect(tdk, mydb)
    shop.wait()
    shop.stream_when(lambda stream: stream["lag"] == 0)
    assert len(events(shop)) == 100


@contextmanager
def eight_writers(db, pause):
    """Insert each id into `t` and `u` in one transaction, so that some are always open."""
    numbers, done = itertools.count(), Event()

    def write():
        with db.connect(autocommit=False) as connection, connection.cursor() as cursor:
            while not done.is_set():
                number = next(numbers)
                cursor.execute(f"INSERT INTO t VALUES ({number}, sleep({pause}))")
                cursor.execute(f"INSERT INTO u VALUES ({number}, 'a')")
                connection.commit()

    with ThreadPoolExecutor(8) as pool:
        writers = [pool.submit(write) for _ in range(8)]
        try:
            yield
        finally:
            done.set()
        for writer in writers:
            writer.result()


@pytest.mark.timeout(900)
def test_loads_meet_the_log_while_writers_run(tdk, mydb, sized):
    """By the global lock and by table locks; of two tables, and of one that is added later."""
    mydb.execute(T, "CREATE TABLE u LIKE t")
    grants = "REPLICATION SLAVE, REPLICATION CLIENT ON *.*", "SELECT, LOCK TABLES ON *"
    modest = connect(tdk, mydb, name="modest", credentials=account(mydb, "modest", *grants))
    shop = connect(tdk, mydb)
    rounds = [[["t"], ["u", "t"]], *[[["t", "u"]]] * sized(1, 10)]
    rules = {"batch_max_secs": 600}
    for collection, (number, stages) in itertools.product([shop, modest], enumerate(rounds)):
        name = f"feed{number}"
        mydb.execute("TRUNCATE t", "TRUNCATE u", "FLUSH BINARY LOGS")
        with eight_writers(mydb, pause=sized(0.05, 0.01)):
            for tables in stages:
                outputs = [f"{table}{number}" for table in tables]
                collection.register(stream(name, tables, outputs, rules), "--update", bundle=name)
                collection.wait(name)
        collection.wait(name)
        collection.run("stream disable --name", name)
        ids = mydb.frame("SELECT id FROM t ORDER BY id")["id"].to_list()
        for output in outputs:
            changes = collection.changes(output)
            assert replay(changes, "id")["id"].to_list() == ids
            assert changes[f"{META}seg"].is_sorted()
            assert set(changes[f"{META}tx"] == "initial-load") == {True, False}
