"""Logging in to MySQL, and what `connection check` asks for."""

import re
import subprocess

import pytest

from e2e.mysql_helpers import T, account, connect, events, follow, stream
from e2e.postgres_helpers import failure

pytestmark = pytest.mark.every_mysql


def problems(collection):
    """All that `connection check` prints if it fails, else nothing."""
    ran = collection.run("connection check", status=None)
    return ran.stdout + ran.stderr if ran.returncode else ""


def test_running_the_listed_statements_meets_every_prerequisite(tdk, new_mysql):
    settings = {
        "binlog-row-metadata": "MINIMAL",
        "binlog-row-image": "MINIMAL",
        "binlog-format": "MIXED",
        "binlog-row-value-options": "PARTIAL_JSON",
        "binlog-ignore-db": "db2",
        # What a session must not inherit.
        "default-time-zone": "+05:45",
        "sql-mode": "ANSI,NO_BACKSLASH_ESCAPES,PAD_CHAR_TO_FULL_LENGTH",
        "transaction-isolation": "READ-COMMITTED",
        "autocommit": "OFF",
    }
    server = new_mysql(settings)
    db, unlogged = server.create_database(), server.create_database()
    db.execute(
        "CREATE TABLE t (id int PRIMARY KEY, v char(3)) ENGINE = MyISAM",
        "CREATE TABLE u (id int, v text CHARSET swe7)",
        "CREATE VIEW seen AS SELECT 1",
        "INSERT INTO t VALUES (1, 'a'), (2, 'b')",
        "SET GLOBAL sql_select_limit = 1",
    )
    unlogged.execute(T)
    shop = connect(tdk, db, credentials=account(db, "bare", "CREATE VIEW ON *"))
    shop.register(stream("feed", ["t", "u"]))
    assert "SET PERSIST binlog_format = 'ROW';" in failure(shop, "SOURCE_SETUP")

    ran = []
    while statements := dict.fromkeys(re.findall(r"Run: (.*?);", problems(shop))):
        assert not set(statements) & set(ran)
        db.execute(*statements)
        ran += statements
    assert (len(ran), problems(shop)) == (11, ""), ran
    shop.run("stream enable --name feed")
    shop.wait()
    assert events(shop, "t", "v") == [("i", 1, "a"), ("i", 2, "b")]

    other = connect(tdk, db, name="other")
    other.register(stream("feed", ["seen", "absent", "db2.t"]))
    listed = problems(other)
    assert "db1.seen is a view" in listed
    assert "db1.absent does not exist" in listed
    assert "binlog-ignore-db keeps db2.t out" in listed


def test_tls_is_checked_as_far_as_the_mode_asks(tdk, new_mysql, tmp_path):
    mysql = new_mysql()
    mydb = mysql.create_database()
    mydb.execute(T, "INSERT INTO t VALUES (1, 'a')")
    stranger = tmp_path / "stranger.pem"
    request = ["req", "-x509", "-noenc", "-newkey", "ed25519", "-subj", "/CN=stranger"]
    request += ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
    subprocess.run(
        ["openssl", *request, "-keyout", tmp_path / "key", "-out", stranger],
        check=True,
        capture_output=True,
    )
    authority = f"ssl-ca={mysql.data}/ca.pem"
    identity = f"ssl-cert={mysql.data}/client-cert.pem&ssl-key={mysql.data}/client-key.pem"
    secure = account(mydb, "secure", "ALL ON *.*", options="REQUIRE SSL")
    certified = account(mydb, "certified", "ALL ON *.*", options="REQUIRE X509")
    for query, credentials, problem in [
        ("", secure, ""),
        ("ssl-mode=DISABLED", mydb.spec["credentials"], ""),
        ("ssl-mode=DISABLED", secure, "Access denied"),
        ("", secure | {"password": "hunter2"}, "Access denied"),
        (f"ssl-mode=VERIFY_CA&{authority}", secure, ""),
        (f"ssl-mode=VERIFY_CA&ssl-ca={stranger}", secure, "TLS failed"),
        (f"ssl-mode=REQUIRED&ssl-ca={stranger}", secure, "TLS failed"),
        # MySQL's own certificate names no host.
        (f"ssl-mode=VERIFY_IDENTITY&{authority}", secure, "not valid for name"),
        ("ssl-mode=REQUIRED", certified, "Access denied"),
        (f"{authority}&{identity}", certified, ""),
    ]:
        shop = connect(tdk, mydb, f"?{query}", credentials=credentials)
        found = problems(shop)
        assert problem in found if problem else not found, (query, found)
        assert "hunter2" not in found

    mydb.execute(
        f"SET GLOBAL ssl_cert = '{stranger}', GLOBAL ssl_key = '{tmp_path}/key'",
        "ALTER INSTANCE RELOAD TLS",
    )
    shop = connect(tdk, mydb, f"?ssl-mode=VERIFY_IDENTITY&ssl-ca={stranger}", credentials=secure)
    follow(shop)
    mydb.execute("INSERT INTO t VALUES (2, 'b')")
    shop.wait()
    assert events(shop) == [("i", 1), ("i", 2)]
