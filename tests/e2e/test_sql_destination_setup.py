"""What `connection check` asks of a destination, and the tables that cannot be one."""

import re

import pytest

from e2e.sql_destination_helpers import SYSTEMS, Sink, Target, merging


@pytest.fixture(params=SYSTEMS)
def target(request):
    return Target.of(request)


def unmet(sink):
    """What `connection check` prints if it fails, else nothing."""
    ran = sink.collection.run("connection check", status=None)
    return ran.stdout if ran.returncode else ""


def test_running_the_listed_statements_lets_a_user_without_privileges_deliver(tdk, target):
    db, user = target.db, f"writer_{target.db.name}"
    db.execute("CREATE TABLE t (id int PRIMARY KEY, v int)", "INSERT INTO t VALUES (1, 0), (2, 0)")
    if target.system == "postgres":
        db.execute(
            f"CREATE USER {user} PASSWORD 'sesame'",
            f"REVOKE TEMP ON DATABASE {db.name} FROM public",
            "REVOKE ALL ON SCHEMA public FROM public",
        )
        uri, tables = db.uri, ["t", "public.new", "elsewhere.new"]
    else:
        db.execute(f"CREATE USER {user} IDENTIFIED BY 'sesame'")
        uri = db.uri.removesuffix(db.name)
        tables = [f"{db.name}.t", f"{db.name}.new", f"{db.name}_elsewhere.new"]
    login = {"uri": uri, "credentials": {"user": user, "password": "sesame"}}
    sink = Sink(tdk, target, tables, merging(["id"], ["id"], ["id"]), **login)
    frame = {"id": [1, 2], "v": [1, None], "@td.cdc.meta.op": ["u", "d"]}

    assert "`tdk connection check`" in sink.refusal(frame, frame, frame)
    statements = re.findall(r"^ +([A-Z].*;)$", unmet(sink), re.MULTILINE)
    assert target.tables() == {"t"}
    db.execute(*statements)
    assert unmet(sink) == ""
    sink.send(frame, frame, frame)
    assert [target.held(table) for table in tables] == [[(1, 1)]] * 3

    target.connect(tdk, "sink", uri=uri, credentials={"user": user, "password": "not-sesame"})
    for said in (unmet(sink), sink.refusal(frame, frame, frame)):
        assert "user and password" in said
        assert "sesame" not in said + tdk.server.log


def test_what_cannot_be_rolled_back_or_merged_into_is_refused(tdk, target):
    target.db.execute("CREATE TABLE t (n int)", "CREATE VIEW seen AS SELECT * FROM t")
    unfit = {"seen": "view", "t": 'no column "id"'}
    if target.system == "mysql":
        target.db.execute("CREATE TABLE old (id int) ENGINE = MyISAM")
        unfit["old"] = "ENGINE = InnoDB"
    sink = Sink(tdk, target)
    for table, words in unfit.items():
        sink.aim([table], merging(["id"]) + ', schema_evolution="update"')
        assert words in unmet(sink)
        assert words in sink.refusal({"id": [1]})
        assert target.held(table) == []

    for tables, words in [(["t; --"], "not a table name"), (["t", '"t"'], "more than once")]:
        with pytest.raises(AssertionError, match=words):
            sink.aim(tables)


def test_a_read_only_server_and_a_row_security_policy_are_refused(tdk, db):
    user = f"writer_{db.name}"
    db.execute(
        f"CREATE USER {user} PASSWORD 'sesame'; GRANT ALL ON SCHEMA public TO {user}",
        f"CREATE TABLE t (id int); INSERT INTO t VALUES (1); GRANT ALL ON t TO {user}",
        "ALTER TABLE t ENABLE ROW LEVEL SECURITY",
    )
    login = {"user": user, "password": "sesame"}
    sink = Sink(tdk, Target("postgres", db), ["t"], merging(["id"]), credentials=login)
    assert "row-level security" in sink.refusal({"id": [1], "@td.cdc.meta.op": ["d"]})

    db.execute(f"ALTER USER {user} SET default_transaction_read_only = on")
    assert "the server is read-only" in unmet(sink)
