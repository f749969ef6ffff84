"""What the Db2 source publishes: changes, types, and where a stream begins."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import polars as pl

from e2e.postgres_helpers import META, OLD, data, failure
from harness import OP, until
from harness.db2 import StandIn

WAITING_FOR_LOCK = "SELECT pid FROM pg_locks WHERE NOT granted AND relation = %s::regclass"


def operations(collection, table="t"):
    return collection.changes(table).select(OP, "ID").rows()


def test_changes_arrive_as_they_were_made_and_merge_to_the_source(tdk, db2):
    db2.create("T")
    db2.create("SPLIT", splits=True, before=())
    db2.create("EMPTY")
    db2.insert(1)
    db2.insert(1, table="SPLIT")
    shop = db2.collection(tdk)
    db2.publish(shop, ["T", "SPLIT", "EMPTY"])
    merges = '[Merge("t_now", keys=["ID"]), Merge("split_now", keys=["ID"])]'
    db2.publish(shop, ["T", "SPLIT"], name="mirror", outputs=merges)
    shop.wait()
    shop.wait("mirror")

    began = datetime.now(UTC)
    db2.execute(
        'DELETE FROM "T" WHERE "ID" = 1',
        'DELETE FROM "SPLIT" WHERE "ID" = 1',
        """INSERT INTO "SPLIT" VALUES (2, 'b')""",
        """INSERT INTO "T" VALUES (2, 'b')""",
    )
    db2.execute('UPDATE "T" SET "ID" = 3', 'UPDATE "SPLIT" SET "ID" = 3')
    shop.wait()
    shop.wait("mirror")

    plain, split = shop.changes("t"), shop.changes("split")
    assert plain.select(OP, "ID", "V", f"{OLD}ID", f"{OLD}V", f"{META}sq").rows()[1:] == [
        ("d", 1, "v1", None, None, 0),
        ("i", 2, "b", None, None, 3),
        ("u", 3, "b", 2, "b", 0),
    ]
    assert split.select(OP, "ID").rows() == [("i", 1), ("d", 1), ("i", 2), ("d", 2), ("i", 3)]
    assert shop.read("t_now").rows() == shop.read("split_now").rows() == [(3, "b")]
    assert data(shop.read("empty")).schema == {"ID": pl.Int32, "V": pl.String}

    load, first, _, second = plain[f"{META}tx"]
    assert (load, split[f"{META}tx"][1]) == ("initial-load", first)
    assert plain[f"{META}seg"].to_list()[1:] == [int(each, 16) for each in (first, first, second)]
    assert plain[f"{META}seg"][0] < plain[f"{META}seg"][1]
    # Only a mistaken zone could be this far off.
    assert abs(plain[f"{META}ts"][1] - began) < timedelta(minutes=10)


VALUES = {
    "ID": ("INTEGER", "1", pl.Int32, 1),
    "SMALL": ("SMALLINT", "-32768", pl.Int16, -32768),
    "BIG": ("BIGINT", str(2**63 - 1), pl.Int64, 2**63 - 1),
    "FLAG": ("BOOLEAN", "TRUE", pl.Boolean, True),
    "SINGLE": ("REAL", "1.5", pl.Float32, 1.5),
    "WIDE": ("DOUBLE", "3.0000000000000004E-1", pl.Float64, 0.1 + 0.2),
    "HUGE": ("DECIMAL(31, 0)", "9" * 31, pl.Decimal(31, 0), Decimal("9" * 31)),
    "MONEY": ("DECIMAL(6, 2)", "-0.05", pl.Decimal(6, 2), Decimal("-0.05")),
    "PADDED": ("CHAR(3)", "'a'", pl.String, "a  "),
    "año; nuevo": ("VARCHAR(2000)", "'ñ😀''\n'", pl.String, "ñ😀'\n"),
    "BLANK": ("VARCHAR(5)", "''", pl.String, ""),
    "BITS": ("CHAR(3) FOR BIT DATA", "X'005CFF'", pl.Binary, b"\0\\\xff"),
    "DAY": ("DATE", "'0001-02-03'", pl.Date, date(1, 2, 3)),
    "CLOCK": ("TIME", "'23:59:59'", pl.Time, time(23, 59, 59)),
    "MOMENT": ("TIMESTAMP", "'9999-12-31 23:59:59.999999'", pl.Datetime("us"), datetime.max),
}


def test_the_load_and_the_stream_give_the_same_types_and_values(tdk, db2):
    columns = {name: kind for name, (kind, *_) in VALUES.items()}
    db2.create("T", columns | {"DOC": "CLOB", "LATE": "INTEGER"}, without=["LATE"])
    literals = ", ".join(literal for _, literal, *_ in VALUES.values())
    inserts = [
        f"""INSERT INTO "T" VALUES ({literals}, 'text', 7)""",
        'INSERT INTO "T" ("ID") VALUES (2)',
    ]
    db2.execute(*inserts)
    shop = db2.collection(tdk)
    db2.publish(shop, types={"MISSPELT": "string"})
    shop.wait()
    db2.execute('DELETE FROM "T"', *inserts)
    shop.wait()

    load, streamed = (
        data(frame.filter(pl.col(OP) == "i")).sort("ID") for frame in shop.history("t")
    )
    assert load.schema == {name: dtype for name, (_, _, dtype, _) in VALUES.items()}
    assert load.rows() == [
        tuple(value for *_, value in VALUES.values()),
        (2, *[None] * (len(VALUES) - 1)),
    ]
    assert streamed.equals(load)
    doc, late, misspelt = shop.stream()["warnings"]
    assert "column DOC" in doc
    assert "column LATE" in late
    assert "MISSPELT" in misspelt


def test_a_value_without_an_arrow_form_stops_the_stream_until_it_is_read_as_text(tdk, db2):
    db2.create("T", {"ID": "INTEGER", "AT": "TIME"})
    shop = db2.collection(tdk)
    db2.publish(shop, start_from="tail")
    shop.wait()
    db2.execute("""INSERT INTO "T" VALUES (1, '01:00:00')""")
    db2.execute("""INSERT INTO "T" VALUES (2, '02:00:00'), (3, '24:00:00')""")

    error = failure(shop, "VALUE_ERROR")
    assert f"table {db2.schema}.T, column AT, key ID=3" in error
    assert 'types={"AT": "string"}' in error
    until(lambda: shop.versions("t"), "the transaction before the value")
    assert operations(shop) == [("i", 1)]

    db2.publish(shop, ["T"], "--update", start_from="tail", types={"T.AT": "string"})
    shop.wait()
    assert data(shop.read("t")).rows() == [(2, "02:00:00"), (3, "24:00:00")]


def test_each_start_begins_where_it_says(tdk, postgres):
    with StandIn(postgres, width=10) as db2:
        db2.create()
        shop = db2.collection(tdk)

        def follow(name, **start):
            db2.publish(shop, name=name, outputs=[name], **start)
            shop.wait(name)

        db2.insert(1)
        follow("tail", start_from="tail")
        for n in (2, 3):
            db2.insert(n)
        shop.wait("tail")
        second = shop.changes("tail")[f"{META}tx"][0]
        follow("head", start_from="head")
        follow("after", after=second)
        db2.insert(4)

        for name, ids in {"tail": [2, 3, 4], "head": [2, 3, 4], "after": [3, 4]}.items():
            shop.wait(name)
            assert shop.changes(name)["ID"].to_list() == ids

        cd_rows = 'SELECT count(*) FROM "CDT"'
        until(lambda: db2.capture.prune() or db2.value(cd_rows) == 0, "all to be pruned")
        for after, cause in [(second, "may lack changes after"), ("0" * 32, "have 20 digits")]:
            db2.publish(shop, ["T"], "--update", name="late", outputs=["late"], after=after)
            shop.stream_when(lambda stream, cause=cause: cause in (stream["error"] or ""), "late")

        # Nothing is left to show how far the others let Capture prune.
        db2.execute('DELETE FROM "ASN".IBMSNAP_PRUNCNTL')
        db2.publish(shop, name="orphan", outputs=["orphan"], after=second)
        assert "may lack changes after" in failure(shop, "SOURCE_SETUP", "orphan")


def test_a_transaction_that_capture_commits_between_two_reads_stays_whole(tdk, db2_stand_in):
    db2 = db2_stand_in
    for table in "AB":
        db2.create(table)
    shop = db2.collection(tdk)
    db2.publish(shop, ["A", "B"], start_from="tail")
    shop.wait()

    with db2.capture.stopped():
        with db2.transaction() as run:
            run('LOCK TABLE "CDB"')
            db2.insert(1, table="A")
            db2.capture.step()
            until(lambda: db2.db.rows(WAITING_FOR_LOCK, '"CDB"'), "the reader to reach B")
            db2.execute("""INSERT INTO "A" VALUES (2, '')""", """INSERT INTO "B" VALUES (2, '')""")
            run("SELECT capture.step()")
        until(lambda: shop.versions("b"), "a batch")
    shop.wait()

    def plan_of_row_2(table):
        versions = [version for version in shop.versions(table) if version["has_data"]]
        frames = zip(versions, shop.history(table), strict=True)
        return [version["plan"] for version, frame in frames if 2 in frame["ID"]]

    assert plan_of_row_2("a") == plan_of_row_2("b")
    assert operations(shop, "a") == [("i", 1), ("i", 2)]
    assert operations(shop, "b") == [("i", 2)]


def test_a_load_gives_way_to_a_writer_and_has_its_uncaptured_rows_once(tdk, db2_stand_in):
    db2 = db2_stand_in
    for table in "AB":
        db2.create(table)
    shop = db2.collection(tdk)

    with db2.transaction() as run:
        run("""INSERT INTO "B" VALUES (1, '')""")
        db2.publish(shop, ["A", "B"])
        until(lambda: db2.db.rows(WAITING_FOR_LOCK, '"B"'), "the load to hold A and want B")
        db2.capture.stop()
        run("""INSERT INTO "A" VALUES (1, '')""")
    shop.stream_when("loading")
    assert db2.value('SELECT count(*) FROM "CDA"') == 0
    db2.capture.start()
    db2.insert(2, table="A")
    shop.wait()

    assert operations(shop, "b") == [("i", 1)]
    changes = shop.changes("a").select("ID", pl.col(f"{META}tx") == "initial-load")
    assert changes.rows() == [(1, True), (2, False)]


def test_a_table_and_a_column_can_be_added_to_a_running_stream(tdk, db2_stand_in, sized):
    db2 = db2_stand_in
    for table in "AB":
        db2.create(table)
    shop = db2.collection(tdk)
    db2.publish(shop, ["A"])
    shop.wait()

    # Both the load and one transaction of the other table are too large for one chunk.
    many = sized(17_000, 200_000)
    shop.run("stream disable --name feed")
    db2.execute(*(f'INSERT INTO "{name}" SELECT generate_series(1, {many})' for name in "AB"))
    db2.publish(shop, ["B", "A"], "--update")
    shop.run("stream enable --name feed")
    shop.wait()
    db2.execute(
        'ALTER TABLE "B" ADD "W" INTEGER',
        'ALTER TABLE "CDB" ADD "W" INTEGER',
        """INSERT INTO "B" VALUES (0, '', 7)""",
    )
    shop.wait()

    _, backlog = shop.history("a")
    load, later = shop.history("b")
    assert backlog["ID"].to_list() == load["ID"].sort().to_list() == list(range(1, many + 1))
    assert load[f"{META}tx"].unique().to_list() == ["initial-load"]
    assert data(later).rows() == [(0, "", 7)]
