"""Where a MySQL stream starts, and when it may and may not go on from its position."""

import signal

import pytest

from e2e.common import logged
from e2e.mysql_helpers import T, connect, events, follow, log_end, purge, reset_log, stream
from e2e.postgres_helpers import META, failure
from harness import until

pytestmark = pytest.mark.every_mysql

UUID = "3e11fa47-71ca-11e1-9e33-c80aa9429562"


def put(db, *numbers):
    db.execute(*(f"INSERT INTO t VALUES ({number}, 'a')" for number in numbers))


def put_as(db, *numbers):
    """Insert each row in the transaction whose GTID has the same number."""
    for number in numbers:
        db.execute(f"SET gtid_next = '{UUID}:{number}'", f"INSERT INTO t VALUES ({number}, 'a')")


def ids(shop, table="t"):
    return shop.changes(table)["id"].to_list()


def test_every_start_and_every_way_to_lose_the_position(tdk, new_mysql):
    server = new_mysql()
    db = server.create_database()
    db.execute(T, "DROP TABLE t", T)
    before = db.value("SELECT @@gtid_executed")
    put_as(db, 1, 2)
    db.execute("FLUSH BINARY LOGS")
    put_as(db, 3)
    file, offset = log_end(db)
    put_as(db, 4, 6)
    starts = {
        "head": "'head'",
        "tail": "'tail'",
        "place": f"BinlogPosition({file!r}, {offset})",
        "holed": f"GtidPosition('{before},{UUID}:1:3-4:6')",
        "inside": f"BinlogPosition({file!r}, {offset + 1})",
        "beyond": f"BinlogPosition({file!r}, 10**9)",
        "ahead": f"GtidPosition('{UUID}:1-99')",
    }
    shop = connect(tdk, db)
    shop.register("".join(stream(n, ["t"], [n], start_from=start) for n, start in starts.items()))
    assert f"no transaction starts at {file}" in failure(shop, "INVALID_FUNCTION", "inside")
    assert "has no place" in failure(shop, "LOST_POSITION", "beyond")
    assert "lacks transactions" in failure(shop, "LOST_POSITION", "ahead")
    for name in ("inside", "beyond", "ahead"):
        shop.run("fn delete --name", name)
    expected = {"head": [1, 2, 3, 4, 6], "tail": [], "place": [4, 6], "holed": [2]}
    for name in expected:
        shop.wait(name)
    assert f"{UUID}:1-4:6" in shop.stream("tail")["position"]
    put_as(db, 5)
    for name, rows in expected.items():
        shop.wait(name)
        assert ids(shop, name) == [*rows, 5]
        if name != "tail":
            shop.run("stream disable --name", name)

    # Purging only what a stream has read does it no harm.
    put(db, 7)
    shop.wait("tail")
    shop.run("stream disable --name tail")
    until(lambda: purge(db), "the log to be purged")
    put(db, 8)
    for name in ("tail", "head"):
        shop.run("stream enable --name", name)
    assert "has been purged" in failure(shop, "LOST_POSITION", "head")
    shop.wait("tail")
    assert ids(shop, "tail") == [5, 7, 8]
    assert ids(shop, "head")[-1] == 5

    # After a reset the same file, offsets and GTIDs come again, with other rows.
    for attempt in range(2):
        shop.run("stream disable --name tail")
        db.execute("DELETE FROM t")
        reset_log(db)
        put(db, 10 + attempt)
        shop.run("stream enable --name tail")
        assert "has been reset" in failure(shop, "LOST_POSITION", "tail")
        shop.register(stream("tail", ["t"], ["tail"]), "--update", bundle="again")
        shop.run("fn update --reset-stage --name tail")
        shop.wait("tail")
    assert events(shop, "tail")[3:] == [("t", None), ("i", 10), ("t", None), ("i", 11)]
    assert shop.changes("tail")[f"{META}seg"].is_sorted()


def test_a_replica_takes_over_once_it_has_all_that_was_read(tdk, new_mysql):
    source, replica = (new_mysql({"server-id": number}).create_database() for number in (1, 2))
    for db in (source, replica):
        db.execute(T)
        reset_log(db)
    put_as(source, 1, 2)
    shop = connect(tdk, source)
    follow(shop)

    def replicate_through(number):
        replica.execute("STOP REPLICA", f"START REPLICA UNTIL SQL_AFTER_GTIDS = '{UUID}:{number}'")
        until(lambda: replica.rows(f"SELECT 1 FROM t WHERE id = {number}"), "the replica")

    replica.execute(
        f"CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_SSL = 1, "
        f"SOURCE_PORT = {source.server.port}, SOURCE_AUTO_POSITION = 1, "
        f"SOURCE_USER = '{source.user}', SOURCE_PASSWORD = '{source.password}'"
    )
    replicate_through(1)
    # Its log is now longer than the source's, under the same name.
    put(replica, 10, 11)
    connect(tdk, replica)
    assert "lacks transactions" in failure(shop, "LOST_POSITION")
    assert ids(shop) == [1, 2]

    put_as(source, 3)
    replicate_through(3)
    shop.run("stream enable --name feed")
    shop.wait()
    assert ids(shop) == [1, 2, 10, 11, 3]
    assert shop.changes("t")[f"{META}seg"].is_sorted()
    logged(shop, "Going on by GTIDs")


def test_without_gtids_through_silence_a_crash_and_a_purge(tdk, new_mysql):
    server = new_mysql({"gtid-mode": "OFF", "binlog-checksum": "NONE"})
    db = server.create_database()
    db.execute(T)
    put(db, 1)
    shop = connect(tdk, db, "?net-read-timeout=3")
    follow(shop)
    server.send_signal(signal.SIGSTOP)
    logged(shop, "MySQL has sent nothing for 3 s")
    server.send_signal(signal.SIGCONT)
    db.execute("SET binlog_transaction_compression = ON", "INSERT INTO t VALUES (2, 'a')")
    server.crash()
    server.start()
    db.execute("SET GLOBAL binlog_checksum = CRC32")
    put(db, 3)
    shop.wait()
    assert ids(shop) == [1, 2, 3]
    assert shop.changes("t")[f"{META}tx"][-1].startswith("binlog.")

    shop.run("stream disable --name feed")
    put(db, 4)
    file, offset = log_end(db)
    log = server.data / file
    damaged = bytearray(log.read_bytes())
    # The last byte of the row, before its checksum and the commit.
    damaged[offset - 36] ^= 1
    log.write_bytes(damaged)
    shop.run("stream enable --name feed")
    assert "checksum is wrong" in failure(shop, "SOURCE_PROTOCOL")

    shop.run("stream disable --name feed")
    until(lambda: purge(db), "the log to be purged")
    shop.run("stream enable --name feed")
    assert "no GTIDs show" in failure(shop, "LOST_POSITION")
    assert ids(shop) == [1, 2, 3]
