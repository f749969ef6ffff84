"""What the Db2 source needs, and what it says when that is missing."""

import re
import subprocess

import pytest

from e2e.postgres_helpers import failure
from harness.server import installed
from tabsdatak.api import ApiException
from tabsdatak.conn.db2 import CommitSeqPosition, Db2CdcStreamSrc

PASSWORD = "p}; Port=1 {%41+"


def problems(collection):
    """The text of each check that fails, by its name."""
    checks = collection.json("connection check", status=None)
    return {check["name"]: check["error"] for check in checks if not check["ok"]}


def test_the_statements_of_connection_check_meet_every_prerequisite(tdk, db2_stand_in):
    db2 = db2_stand_in
    user = f"reader_{db2.db.name}"
    db2.execute(f"CREATE ROLE {user} LOGIN PASSWORD '{PASSWORD}'")
    db2.create("T")
    db2.create("NEW_ONLY", before=["V"])
    db2.create("STOPPED")
    db2.execute(
        'ALTER TABLE "T" DATA CAPTURE NONE',
        """UPDATE "ASN".IBMSNAP_REGISTER SET STATE = 'S', STATE_INFO = 'ASN0009E'
           WHERE SOURCE_TABLE = 'STOPPED'""",
    )
    db2.insert(1)
    shop = db2.collection(tdk, credentials={"user": user, "password": PASSWORD})
    db2.publish(shop, ["T", "NEW_ONLY", "STOPPED"])
    assert "GRANT SELECT ON TABLE" in failure(shop, "SOURCE_SETUP")
    shop.run("stream disable --name feed")

    said = []
    while unmet := problems(shop):
        assert not set(unmet.values()) & set(said)
        said += unmet.values()
        for problem in unmet.values():
            db2.execute(re.search(r": ((?:GRANT|ALTER|UPDATE) .*);", problem)[1])
    for cause in ["does not log the changes", "old value of ID", "ASN0009E", "IBMSNAP_SIGNAL"]:
        assert any(cause in problem for problem in said)

    shop.run("stream enable --name feed")
    shop.wait()
    assert shop.changes("t")["ID"].to_list() == [1]


def test_a_wrong_table_driver_or_password_is_named(tdk, server, db2):
    db2.create("T")
    shop = db2.collection(tdk)
    assert problems(shop) == {}
    shop.register(f"""
        from tabsdatak.conn.db2 import *

        source = Db2CdcStreamSrc(["{db2.schema}.t", "{db2.schema}.cd_nothing"], "tail")

        @stream_publisher(source, ["t"], batch_max_secs=60)
        def feed(first, second):
            return None
    """)
    source, nothing = problems(shop).values()
    assert f"Write {db2.schema}.CDT in its place" in source
    assert "CREATE REGISTRATION" in nothing

    db2.collection(tdk, conn_cfg={"Driver": str(tdk.folder / "libdb2o.so")})
    shop.stream_when(lambda stream: "cannot load Db2's ODBC driver" in (stream["error"] or ""))
    assert "IBM Data Server Driver" in problems(shop)["connection"]

    db2.collection(tdk, credentials={"user": "stranger", "password": "not-the-password"})
    shown = [
        problems(shop)["connection"],
        tdk.run("collection get --name shop").stdout,
        shop.run("stream logs --name feed").stdout,
        server.log,
    ]
    assert "cannot connect to Db2" in shown[0]
    assert "not-the-password" not in "".join(shown)


def test_the_programs_need_no_odbc_library_to_start():
    for program in ("tdk", "tdkserver"):
        needed = subprocess.run(["ldd", installed(program)], capture_output=True, check=True)
        assert b"libc.so" in needed.stdout
        assert b"odbc" not in needed.stdout


def test_a_position_is_checked_as_it_is_written():
    settings = Db2CdcStreamSrc(["t"], CommitSeqPosition(bytes(range(10))))._settings()
    assert settings["start_from"] == {"seq": "00010203040506070809"}
    for wrong in ("12", "g" * 20, 10**19, b"short"):
        with pytest.raises(ApiException, match="not a commit sequence"):
            CommitSeqPosition(wrong)
    with pytest.raises(ApiException, match="CommitSeqPosition"):
        Db2CdcStreamSrc(["t"], "now")
