"""Publishers that read local files and S3."""

import gzip
import io
import os
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import polars as pl
import pyarrow

from e2e.file_helpers import Folder, failure, place_fixture
from harness import Collection

EXAMPLES = Path(__file__).parents[2] / "examples"
PATH = "@td.file.path"

place = place_fixture()


def encoded(write):
    file = io.BytesIO()
    write(pl.DataFrame({"n": [5]}), file)
    return file.getvalue()


def test_globs_find_every_format_under_any_name(tdk, place):
    odd = ["in/a b+c%20d&e=#?.csv", "in/é 'ü' [1]{2}<\"3\">\\.csv"]
    files = {
        **dict.fromkeys(odd, "n\n5\n"),
        "in/b.csv.gz": gzip.compress(b"n\n") + gzip.compress(b"5\n"),
        "in/c.json.zst": pyarrow.compress(b'{"n": 5}\n', "zstd", asbytes=True),
        "in/d.parquet": encoded(pl.DataFrame.write_parquet),
        "in/e.avro": encoded(pl.DataFrame.write_avro),
        "in/f.xlsx": encoded(pl.DataFrame.write_excel),
    }
    others = ["in/.hidden.csv", "in/deep/1.csv", "in/deep/22.csv", "inn/deep/é.csv", "plain.dat"]
    for path, contents in (files | dict.fromkeys(others, "n|m\n5|6\n")).items():
        place.put(path, contents)
    lake = place.connect(tdk)
    lake.register(
        place.code("""
        @publisher(Src(["in/*", "i*/deep/?.csv", "none/*.csv"]), ["every", "deep"])
        def globs(every, deep, none):
            assert none == []
            return concat(every, how="vertical_relaxed"), concat(deep)

        @publisher(
            Src(
                ["./plain.dat"],
                SrcFileFormat.CSV,
                {SrcFileFormat.CSV: {"separator": "|", "schema_overrides": {"m": pl.String}}},
                src_cfg={"tabsdata.src_metadata.drop": True},
            ),
            ["plain"],
        )
        def literal(plain: TableFrameSpec):
            return plain
        """)
    )
    lake.trigger("globs")
    assert sorted(lake.read("every").select(PATH, "n").rows()) == [
        (each, 5) for each in sorted(files)
    ]
    assert lake.read("deep")[PATH].to_list() == ["in/deep/1.csv", "inn/deep/é.csv"]
    lake.trigger("literal")
    assert lake.rows("plain") == [{"n": 5, "m": "6"}]
    lake.run("connection check")

    place.delete("plain.dat")
    assert 'there is no file "plain.dat"' in failure(lake, "literal")
    assert "UNMET  plain.dat can be listed" in lake.run("connection check", status=1).stdout
    place.put("in/b.csv.gz", gzip.compress(b"n\n5\n")[:-3])
    error = lake.trigger("globs", status=8)["runs"][0]["error"]
    assert error.startswith("BAD_FILE")
    assert '"in/b.csv.gz" cannot be unpacked' in error


def test_each_file_reaches_one_committed_run(tdk, server, place):
    lake = place.connect(tdk)
    lake.register(
        place.code("""
        source = Src(["*.csv", "not yet.json"], initial_last_modified="2020-01-01T00:00:00Z")

        @publisher(source, [Append("rows")])
        def take(files, absent):
            assert absent == [] and not is_open("fail")
            return concat(files)
        """)
    )

    def taken():
        plan = lake.trigger("take")
        return lake.read("rows")["n"].to_list(), tdk.logs(plan["id"]).get("files/take", "")

    place.put("a.csv", "n\n1\n")
    place.put("b.csv", "n\n2\n")
    assert taken() == ([1, 2], "")

    place.put("c.csv", "n\n3\n")
    tdk.gate("fail").open()
    lake.trigger("take", status=8)
    tdk.gate("fail").close()
    server.restart()
    assert taken() == ([1, 2, 3], "")
    assert taken() == ([1, 2, 3], "")

    place.put("a.csv", "n\n4\n")
    rows, log = taken()
    assert rows == [1, 2, 3, 4]
    assert '"a.csv" has changed since it was read' in log

    lake.run("fn update --name take --reset-state")
    assert taken()[0] == [1, 2, 3, 4, 2, 3, 4]


def test_files_come_oldest_first_and_never_from_outside(tdk, tmp_path):
    folder = Folder(tmp_path / "base")
    since = datetime(2024, 1, 1, tzinfo=UTC).timestamp()
    for name, age in {"a": 9, "b": 0, "c": -1, "d": 5}.items():
        folder.put(f"{name}.csv", f"name\n{name}\n")
        os.utime(folder.path / f"{name}.csv", (since + age, since + age))
    lake = folder.connect(tdk)
    code = """
        @publisher(Src([{!r}], initial_last_modified="2024-01-01T01:00:00+01:00"), ["names"])
        def take(files):
            return concat(files)
    """
    lake.register(folder.code(code.format("*.csv")))
    lake.trigger("take")
    assert lake.read("names")["name"].to_list() == ["b", "d", "a"]

    outside = tmp_path / "outside.csv"
    outside.write_text("name\noutside\n")
    assert "has `..`" in lake.refusal(folder.code(code.format("../outside.csv")))
    assert "is absolute" in lake.refusal(folder.code(code.format(str(outside))))
    (folder.path / "e.csv").symlink_to(outside)
    assert 'the link "e.csv" leads outside base_path' in failure(lake, "take")

    folder.connect(tdk, base_path=str(tmp_path / "unmounted"))
    assert "SOURCE_UNAVAILABLE" in failure(lake, "take")
    assert "UNMET  base_path is a folder" in lake.run("connection check", status=1).stdout
    assert len(lake.versions("names")) == 1


def test_the_example_puts_bad_rows_of_dropped_files_in_quarantine(tdk, tmp_path):
    folder = Folder(tmp_path / "drops")
    connection = (EXAMPLES / "drops.yaml").read_text().replace("/srv/drops", str(folder.path))
    tdk.run("collection create --name drops --conn-file", tdk.write("drops.yaml", connection))
    drops = Collection(tdk, "drops")

    def drop(name, contents):
        """Whole at once, as the example's own schedule may look at any moment."""
        folder.put("incoming/.part", contents)
        (folder.path / "incoming/.part").rename(folder.path / "incoming" / name)

    drop("monday.csv", "id,amount,currency\n1,10,EUR\n2,-3,USD\n")
    drops.run("fn register --path", EXAMPLES / "drops.py")
    drops.trigger("take_in")
    drop("tuesday.csv", "id;amount;currency\r\n3;2,50;USD\r\n4;1,25;€\r\n".encode("cp1252"))
    drops.trigger("take_in")

    orders = drops.read("orders").select("id", "amount")
    assert orders.rows() == [(1, Decimal("10.00")), (3, Decimal("2.50"))]
    assert folder.text("quarantine.csv").splitlines() == [
        "id,amount,currency,file,id_is_not_null,amount_is_positive,currency_is_in",
        "2,-3.00,USD,incoming/monday.csv,1,0,1",
        "4,1.25,€,incoming/tuesday.csv,1,1,0",
    ]
