"""What a destination's encoders write, as Python's own readers and ours see it."""

import csv
import gzip
import io
import json
import random
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import fastavro
import polars as pl
import pyarrow.parquet
import pytest
from polars.testing import assert_frame_equal

from tabsdatak._errors import CodedError
from tabsdatak.api import ApiException
from tabsdatak.conn.localfile import DestFileFormat, LocalFileDest, LocalFileSrc, SrcFileFormat

NANOS = pl.Series([1_234_567_891_234_567_891]).cast(pl.Datetime("ns"))
# Madrid was then 14 minutes and 44 seconds behind.
LONG_AGO = pl.Series([datetime(1800, 1, 1, tzinfo=UTC)]).dt.convert_time_zone("Europe/Madrid")


@pytest.fixture
def pack(tmp_path):
    """The bytes that a path gets for some columns."""

    def pack(name, columns, **options):
        file_format = name.split(".")[1].upper().replace("TSV", "CSV")
        destination = LocalFileDest([name], format_cfg={file_format: options})
        path = tmp_path / "packed"
        assert destination._pack(0, pl.DataFrame(columns).lazy(), path, []) is None
        return path.read_bytes()

    return pack


def csv_rows(packed):
    return list(csv.reader(io.StringIO(packed.decode(), newline="")))


def avro_rows(packed):
    return list(fastavro.reader(io.BytesIO(packed)))


def read_back(name, packed, folder):
    (folder / "fetched").write_bytes(packed)
    (folder / "scratch").mkdir()
    source = LocalFileSrc([name], src_cfg={"tabsdata.src_metadata.drop": True})
    return source._load(folder / "fetched", name, folder / "scratch").frame.collect()


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.json", "a.parquet", "a.avro"])
def test_what_is_written_reads_back_the_same_without_our_columns(pack, name, tmp_path):
    frame = pl.DataFrame(
        {
            "id": [1, -(2**63), None, 4],
            "code": ["007", "010", None, "100"],
            "note": ['é, "so"\r\nnext\tcell', "", None, "NA"],
            "ratio": [0.1 + 0.2, 1e300, None, -2.0],
            "ok": [True, False, None, True],
        }
    )
    if name != "a.json":
        frame = frame.with_columns(
            day=date(2031, 2, 3),
            at=datetime(2031, 2, 3, 4, 5, 6, 789012),
            instant=datetime(2031, 2, 3, 4, 5, 6, 789012, tzinfo=UTC),
        )
    packed = pack(name, frame.with_columns(pl.lit("i").alias("@td.cdc.meta.op")))
    assert_frame_equal(read_back(name, packed, tmp_path), frame, check_exact=True)


@pytest.mark.parametrize("style", ["necessary", "non_numeric", "always"])
def test_a_null_in_the_only_column_keeps_its_row(pack, style, tmp_path):
    packed = pack("a.csv", {"v": [1, None, 3, None]}, quote_style=style)
    assert csv_rows(packed) == [["v"], ["1"], [""], ["3"], [""]]
    assert read_back("a.csv", packed, tmp_path)["v"].to_list() == [1, None, 3, None]


def test_formulas_stay_text_unless_that_is_turned_off(pack):
    formulas = ["=1+1", "+34600", "-2+3", "@SUM(A1)", "\tx", "\r=1", "  =1", "\uff1d1", "-1\n=2"]
    harmless = ["a=b", "-5", "-0.25", "'quoted", "1+1"]
    texts = formulas + harmless
    columns = {
        "=head": texts,
        "n": -7,
        "kind": pl.Series(["=x"] * len(texts), dtype=pl.Categorical),
    }

    header, *rows = csv_rows(pack("a.csv", columns))
    assert header == ["'=head", "n", "kind"]
    assert rows == [[text, "-7", "'=x"] for text in [f"'{each}" for each in formulas] + harmless]

    as_given = [["=head", "n", "kind"], *([text, "-7", "=x"] for text in texts)]
    assert csv_rows(pack("a.csv", columns, escape_formulas=False)) == as_given


def test_types_that_text_formats_lack_get_an_exact_form(pack):
    columns = {
        "*": [b"\x00\xff"],
        "wait": [timedelta(days=1, microseconds=1)],
        "nanos": NANOS,
        "long_ago": LONG_AGO,
        "wide": pl.Series([2**100], dtype=pl.Int128),
        "price": [Decimal("1.50")],
        "nested": [{"bytes": [b"a", None], "text": "null"}],
        "map": pl.Series([{1: 0.5}], dtype=pl.Map(pl.Int64, pl.Float64)),
        "none": pl.Series([None], dtype=pl.Array(pl.Int8, 2)),
    }
    nested, entries = {"bytes": ["61", None], "text": "null"}, [{"key": 1, "value": 0.5}]
    assert json.loads(pack("a.json", columns)) == {
        "*": "00ff",
        "wait": "P1DT0.000001S",
        "nanos": "2009-02-13 23:31:31.234567891",
        "long_ago": "1800-01-01T00:00:00+00:00",
        "wide": 2**100,
        "price": "1.50",
        "nested": nested,
        "map": entries,
        "none": None,
    }
    _, row = csv_rows(pack("a.csv", columns))
    times = ["P1DT0.000001S", "2009-02-13T23:31:31.234567891", "1800-01-01T00:00:00.000000+0000"]
    assert row[:6] == ["00ff", *times, str(2**100), "1.50"]
    assert (json.loads(row[6]), json.loads(row[7]), row[8]) == (nested, entries, "")


def test_types_that_avro_lacks_are_widened_or_spelled(pack):
    columns = {
        "small": pl.Series([-128], dtype=pl.Int8),
        "prices": [[{"price": Decimal("1.28")}, {"price": Decimal("-1.29")}]],
        "large": pl.Series([2**64 - 1], dtype=pl.UInt64),
        "wide": pl.Series([2**127 - 1], dtype=pl.Int128),
        "kind": pl.Series(["a"], dtype=pl.Enum(["a"])),
        "nothing": [None],
        "nanos": NANOS,
        "clock": [time(4, 5, 6, 7)],
        "wait": [timedelta(seconds=-1)],
        "instants": LONG_AGO.implode(),
        "map": pl.Series([{"a": 1}], dtype=pl.Map(pl.String, pl.UInt8)),
    }
    [row] = avro_rows(pack("a.avro", columns))
    assert row == {
        "small": -128,
        "prices": [{"price": Decimal("1.28")}, {"price": Decimal("-1.29")}],
        "large": 2**64 - 1,
        "wide": str(2**127 - 1),
        "kind": "a",
        "nothing": None,
        "nanos": "2009-02-13T23:31:31.234567891",
        "clock": "04:05:06.000007",
        "wait": "-PT1S",
        "instants": [datetime(1800, 1, 1, tzinfo=UTC)],
        "map": [{"key": "a", "value": 1}],
    }


def test_avro_keeps_nested_values_across_blocks(pack, monkeypatch):
    monkeypatch.setattr("tabsdatak._files.write_avro._BLOCK_ROWS", 37)
    chance = random.Random(1)

    def maybe(value):
        return value if chance.random() < 0.8 else None

    def row():
        items = [maybe({"n": maybe(chance.randrange(9))}) for _ in range(chance.randrange(3))]
        bits = chance.randrange(1, 80)
        cents = chance.choice([-1, 1]) * (2**bits + chance.choice([-1, 0, 1]))
        return {
            "items": maybe(items),
            "pair": maybe({"tags": maybe([maybe("t")]), "flag": maybe(chance.random() < 0.5)}),
            "price": maybe(Decimal(cents).scaleb(-2)),
        }

    whole = pl.DataFrame([row() for _ in range(500)], infer_schema_length=None)
    # Masking leaves values behind the nulls, and slicing leaves offsets.
    frame = whole.select(pl.when(pl.int_range(pl.len()) % 7 > 0).then(pl.all()))[3:]
    assert avro_rows(pack("a.avro", frame, compression="deflate")) == frame.to_dicts()
    assert avro_rows(pack("a.avro", frame, compression="snappy")) == frame.to_dicts()
    assert avro_rows(pack("a.avro", frame.clear())) == []


@pytest.mark.parametrize(
    ("name", "columns", "options", "message"),
    [
        ("a.json", {"v": [1.0, float("nan")]}, {}, "column 'v' holds NaN"),
        ("a.csv", {"v": [[{"x": float("inf")}]]}, {}, "column 'v' holds NaN or an infinity"),
        ("a.csv", {"v": pl.Series([2**31 - 1]).cast(pl.Date)}, {}, "column 'v' holds a date"),
        ("a.csv", {"v": ["NA"]}, {"null_value": "NA"}, "column 'v' holds the text 'NA'"),
        ("a.csv", {"v": ["a,b"]}, {"quote_style": "never"}, "column 'v' holds the separator"),
        ("a.csv", {"a,b": [1]}, {"quote_style": "never"}, "column 'a,b' holds in its name"),
        ("a.avro", {"v": [{"a b": 1}]}, {}, "cannot be named 'a b' in Avro"),
        ("a.csv", {"@td.file.path": ["a"]}, {}, "no column to write"),
        *(
            (f"a.{extension}", {"v": pl.Series([object()])}, {}, "column 'v' holds Python objects")
            for extension in ["csv", "json", "parquet", "avro"]
        ),
    ],
)
def test_what_a_format_would_lose_is_refused(pack, name, columns, options, message):
    with pytest.raises(CodedError, match=message):
        pack(name, columns, **options)


def test_options_and_names_shape_the_file(pack):
    columns = {"n": [1.5, None], "at": pl.concat([LONG_AGO] * 2)}
    options = {"separator": ";", "decimal_comma": True, "null_value": "-", "include_bom": True}
    text = pack("a.csv", columns, datetime_format="%Y %H:%M", **options).decode()
    assert text == "\ufeffn;at\n1,5;1799 23:45\n-;1799 23:45\n"
    assert gzip.decompress(pack("a.tsv.gz", {"a": [1], "b": [2]})) == b"a\tb\n1\t2\n"
    packed = pack("a.json.zst", {"a": [1]})
    assert pyarrow.input_stream(io.BytesIO(packed), compression="zstd").read() == b'{"a":1}\n'
    parquet = pyarrow.parquet.ParquetFile(io.BytesIO(pack("a.parquet", columns, compression="lz4")))
    assert parquet.metadata.row_group(0).column(0).compression.startswith("LZ4")


@pytest.mark.parametrize(
    ("kind", "arguments", "message"),
    [
        (LocalFileDest, {"paths": "a.csv"}, r"Write paths=\['a.csv'\]"),
        (LocalFileDest, {"paths": []}, "paths is empty"),
        (LocalFileDest, {"paths": ["a.xlsx"]}, "names no DestFileFormat"),
        (LocalFileDest, {"paths": ["a.parquet.gz"]}, "compresses its own blocks"),
        (LocalFileDest, {"format": SrcFileFormat.EXCEL}, "format cannot be"),
        (LocalFileDest, {"format_cfg": {"separator": ";"}}, "has the key 'separator'"),
        (LocalFileDest, {"format_cfg": {"CSV": {"sep": ";"}}}, "'sep' is not an option"),
        (LocalFileDest, {"format_cfg": {"CSV": {"separator": ";;"}}}, "cannot be"),
        (LocalFileDest, {"format_cfg": {"CSV": {"escape_formulas": "no"}}}, "True or False"),
        (LocalFileDest, {"format_cfg": {"CSV": {"compression": "gzip"}}}, "does not suit"),
        (LocalFileDest, {"format_cfg": {DestFileFormat.AVRO: {"name": "a b"}}}, "Avro"),
        (LocalFileSrc, {"paths": ["*.dat.gz"]}, "names no SrcFileFormat"),
        (LocalFileSrc, {"format_cfg": {SrcFileFormat.CSV: {"sepp": ";"}}}, "sepp"),
        (LocalFileSrc, {"initial_last_modified": datetime(2031, 1, 1)}, "with its zone"),
        (LocalFileSrc, {"initial_last_modified": "yesterday"}, "with its zone"),
        (LocalFileSrc, {"src_cfg": {"tabsdata.src_metadata.drop": "no"}}, "True or False"),
    ],
)
def test_mistakes_raise_at_decoration(kind, arguments, message):
    with pytest.raises(ApiException, match=message):
        kind(**{"paths": ["a.csv"]} | arguments)


def test_an_extension_is_needed_only_where_it_decides():
    assert LocalFileSrc(["in/*", "a.*", "*.gz", "*.CSV.zst", "a.c?v"])._slot_count() == 5
    assert LocalFileSrc(["a.dat"], format="csv").format is SrcFileFormat.CSV
    assert LocalFileDest(["a"], DestFileFormat.AVRO)._slot_count() == 1
