"""The files that `tdk` writes."""

import csv
import json
from pathlib import Path

import duckdb
import polars as pl
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal

from e2e.cli_helpers import publish

EVERY_TYPE = Path(__file__).parents[1] / "cases" / "file_sets" / "every_type"


@pytest.fixture
def shop(tdk):
    return tdk.collection("shop")


def test_every_type_is_shown_and_downloaded_without_loss(tdk, shop):
    original = EVERY_TYPE / "0.parquet"
    publish(shop, f"pl.read_parquet({str(original)!r})")

    assert_frame_equal(shop.read("t"), pl.read_parquet(original))
    schema = {column["name"]: column["type"] for column in shop.json("table schema --name t")}
    assert schema == json.loads((EVERY_TYPE / "case.json").read_text())["columns"]
    values, nulls = shop.rows("t")
    assert values == {
        "null": None,
        "boolean": True,
        "int8": -128,
        "uint64": 2**64 - 1,
        "float16": 0.5,
        "float64": "NaN",
        "decimal": "-1.50",
        "text": "é",
        "binary": "00ff",
        "date": "-0043-03-15",
        "time": "23:59:59.000001",
        "naive": "2031-02-03T04:05:06.789",
        "zoned": "2031-02-03T04:05:06.789Z",
        "duration": "-PT1.500S",
        "categorical": "x",
        "enum": "a;é",
        "list": ["x", None],
        "array": [1, 2],
        "struct": {"a": 1, "b": []},
        "map": [{"key": "k", "value": 1}],
    }
    assert nulls == dict.fromkeys(values) | {"date": "+12000-01-01"}

    shop.run("table download --name t --file t.jsonl")
    lines = (tdk.folder / "t.jsonl").read_text().splitlines()
    assert list(map(json.loads, lines)) == [values, nulls]
    assert shop.json("table download --name t --file T.CSV")["rows"] == 2
    first, _ = csv.DictReader((tdk.folder / "T.CSV").read_text().splitlines())
    assert first.keys() == values.keys()
    assert (first["decimal"], json.loads(first["struct"])) == ("-1.50", values["struct"])


@pytest.mark.parametrize("buffer_rows", [1_000_000, 10_000], ids=["one part", "several parts"])
def test_a_streams_download_reads_alike_everywhere(tdk, db, buffer_rows):
    db.execute("CREATE TABLE t AS SELECT g AS id, md5(g::text) FROM generate_series(1, 50000) g")
    db.execute("ALTER TABLE t ADD PRIMARY KEY (id)")
    shop = tdk.collection("shop", db)
    shop.publish(["public.t"], src_cfg={"tabsdata.cdc.buffer.max_rows": buffer_rows})
    shop.wait()
    file = tdk.folder / "t.parquet"
    shop.run("table download --name t --file", file)

    frame = pl.read_parquet(file)
    assert frame.select("id", "md5").sort("id").rows() == db.rows("SELECT * FROM t ORDER BY id")
    assert frame["@td.cdc.meta.tx"].unique().to_list() == ["initial-load"]
    assert_frame_equal(pl.from_arrow(pq.read_table(file)), frame)
    engine = duckdb.connect(config={"autoinstall_known_extensions": False})
    in_utc = pl.selectors.datetime().dt.convert_time_zone("UTC")
    assert_frame_equal(engine.read_parquet(str(file)).pl().with_columns(in_utc), frame)


def test_a_failed_download_leaves_the_old_file_and_nothing_else(server, tdk, shop):
    publish(shop, 'pl.DataFrame({"n": range(1000)})')
    file = tdk.write("downloads/t.csv", "old")
    error = shop.error("table download --name t --file nowhere/t.csv")
    assert "nowhere/t.csv: no such folder" in error
    [stored] = server.stored_files()
    stored.write_bytes(stored.read_bytes()[::-1])
    server.restart()

    error = shop.error("table download --name t --file", file)
    assert "CORRUPT" in error
    assert stored.name in error
    assert list(file.parent.iterdir()) == [file]
    assert file.read_text() == "old"
