"""JSON, Excel, Parquet, Avro and logs; the choice among them; and their options."""

import io
import json
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import fastavro
import polars as pl
import pytest
import xlsxwriter
from polars.testing import assert_frame_equal

from tabsdatak._files import json_records, text
from tabsdatak._files.options import check_read_options
from tabsdatak._files.read import read_file
from tabsdatak.api import ApiException
from unit.file_reading import read, refusal

RECORDS = [
    {"id": 1, "zip": "01234", "day": "2024-01-31", "tags": ["é", "b"], "at": {"x": 1.5}},
    {"id": 2, "zip": "10001", "day": None, "tags": [], "at": None},
]
ROWS = pl.DataFrame(RECORDS).with_columns(pl.col("day").str.to_date())
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)
WIDE = Decimal("-" + "9" * 36 + ".01")
NUMBER_FORMATS = {
    date: "yyyy-mm-dd",
    datetime: "yyyy-mm-dd hh:mm",
    time: "hh:mm",
    timedelta: "[h]:mm",
}


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 23)
    monkeypatch.setattr(json_records, "_BATCH_CHARACTERS", 100)


def workbook(**sheets):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for row, cells in enumerate(rows):
                for position, cell in enumerate(cells):
                    style = book.add_format({"num_format": NUMBER_FORMATS.get(type(cell), "")})
                    if cell == "#DIV/0!":
                        sheet.write_formula(row, position, "=1/0", None, cell)
                    elif cell is not None:
                        sheet.write(row, position, cell, style)
    return file.getvalue()


def avro(kind, values, **options):
    file = io.BytesIO()
    schema = {"type": "record", "name": "row", "fields": [{"name": "v", "type": kind}]}
    fastavro.writer(file, schema, [{"v": value} for value in values], **options)
    return file.getvalue()


@pytest.mark.parametrize(
    "contents",
    [
        LINES,
        LINES.replace("\n", "\r\n\r\n").encode("utf-16"),
        LINES.replace("\n", "\r").encode("cp1252"),
        f"// a, b\n```json\n{LINES}```",
        json.dumps(RECORDS),
        json.dumps(RECORDS, indent=2).encode("utf-8-sig"),
        json.dumps(RECORDS).removesuffix("]") + ",]",
    ],
)
def test_json_reads_alike_however_it_is_laid_out(contents):
    assert_frame_equal(read(contents, "a.json"), ROWS)


def test_one_json_object_is_one_row_and_none_is_none():
    assert_frame_equal(read(json.dumps(RECORDS[0], indent=2), "a.json"), ROWS.head(1))
    assert read("", "a.json").is_empty()
    assert read("[]", "a.json").is_empty()


@pytest.mark.parametrize(
    ("early", "late", "first", "last"),
    [
        ("1", "1.5", 1.0, 1.5),
        ("null", "true", None, True),
        ("1.50", '"n/a"', "1.50", "n/a"),
        ("1", "true", "1", "true"),
        ("1", '{"a": [1.10, "é"]}', "1", '{"a":[1.10,"é"]}'),
        ("1", str(2**70), Decimal(1), Decimal(2**70)),
        (str(2**53 + 1), "0.5", Decimal(2**53 + 1), Decimal("0.5")),
        ("1", "1" * 50, "1", "1" * 50),
        ("1.5", "1e999", "1.5", "1e999"),
        ("[]", "[1, 2.5]", [], [1.0, 2.5]),
        ("[1]", '["a"]', ["1"], ["a"]),
        ("{}", "{}", "{}", "{}"),
        ('{"a": 1}', '{"b": [{"c": null}]}', {"a": 1, "b": None}, {"a": None, "b": [{"c": None}]}),
        ('"2024-01-31"', '"soon"', "2024-01-31", "soon"),
        ('" 1 "', '""', " 1 ", ""),
    ],
)
def test_a_late_json_value_settles_the_whole_column(early, late, first, last):
    contents = f'{{"v": {early}}}\n' * 30 + f'{{"v": {late}, "new": 1}}\n'
    rows = read(contents, "a.jsonl").rows()
    assert rows == [(first, None)] * 30 + [(last, 1)]
    assert type(rows[-1][0]) is type(last)


@pytest.mark.parametrize(
    ("contents", "said"),
    [
        ('{"a": 1}\n' * 9 + '{"a": tru}\n', "line 10: this is not valid JSON"),
        ('{"a": 1}\n{"a": 2\n{"a": 3}\n', "in the object from line 2"),
        ('{"a": 1}\n{"a": "x', "line 2: the file ends inside"),
        ('[{"a": 1},\n{"a": 2}', "line 2: the file ends before its array"),
        ('{"a": 1}\n{"a": 1, "a": 2}', "line 2: an object has the key 'a' twice"),
        ("[1, 2]", "line 1: an object should start at '1,"),
        ('{"a": "\\ud800"}', "surrogate"),
        ('{"a": ' + "[" * 5000 + "]" * 5000 + "}", "nested too deeply"),
        ('{"a": null}\n{"a": "01/02/2024"}', "line 2: '01/02/2024' in column 'a' may be"),
    ],
    ids=range(9),
)
def test_broken_json_is_refused(contents, said):
    assert said in refusal(contents, "a.json")


def test_json_takes_types_from_the_user():
    types = {"id": pl.String, "zip": pl.Int32, "day": pl.String, "tags": pl.String}
    assert read(LINES, "a.json", schema=types, n_rows=1).rows() == [
        ("1", 1234, "2024-01-31", '["é","b"]')
    ]
    lists = {"schema_overrides": {"a": pl.List(pl.Int8)}}
    assert read('{"a": [1]}', "a.json", **lists).schema == lists["schema_overrides"]
    assert "does not fit" in refusal('{"a": [1.5]}', "a.json", **lists)


def test_a_sheet_gives_each_cell_as_it_is():
    columns = {
        "id": [1, 2],
        "zip": ["01234", 10001],
        "small": [0.1234567890123, 1e-12],
        "mixed": [0.1234567890123, "none yet"],
        "point": [1.234, 2.345],
        "comma": ["1,5", 2],
        "failed": ["#DIV/0!", 3],
        "paid": [True, False],
        "day": [date(2024, 1, 31), "1 Feb 2024"],
        "at": [datetime(2024, 1, 31, 10, 30), datetime(2024, 2, 1)],
        "opens": [time(9, 30), time(17)],
        "took": [timedelta(hours=36), timedelta(minutes=5)],
    }
    expected = columns | {
        "zip": ["01234", "10001"],
        "mixed": ["0.1234567890123", "none yet"],
        "comma": [1.5, 2.0],
        "failed": [None, 3],
        "day": [date(2024, 1, 31), date(2024, 2, 1)],
        "took": ["36:00:00", "0:05:00"],
    }
    first, second = zip(*columns.values(), strict=True)
    rows = [["Orders"], [], *([None, *row] for row in (columns, first, [], second))]
    assert_frame_equal(read(workbook(a=rows), "a.xlsx"), pl.DataFrame(expected), check_exact=True)


def test_spaces_around_a_cell_are_removed_unless_that_is_turned_off(capsys):
    book = workbook(a=[["a", "b"], [" x ", 1]])
    assert read(book, "a.xlsx").rows() == [("x", 1)]
    assert "spaces around values were removed" in capsys.readouterr().out
    assert read(book, "a.xlsx", strip_spaces=False).rows() == [(" x ", 1)]


def test_a_late_word_in_a_sheet_is_kept():
    rows = [["n"], *([n] for n in range(1100)), ["x"]]
    assert read(workbook(a=rows), "a.xlsx")["n"].to_list() == [*map(str, range(1100)), "x"]


def test_the_sheet_is_the_first_unless_that_is_in_doubt(capsys):
    table, notes = [["a", "b"], [1, 2]], [["Read me"]]
    assert read(workbook(blank=[], data=table, notes=notes), "a.xlsx").rows() == [(1, 2)]
    assert "sheet 'data' was read, not ['notes']" in capsys.readouterr().out
    book = workbook(notes=notes, data=table)
    assert "{'sheet_name': 'data'}" in refusal(book, "a.xlsx")
    assert read(book, "a.xlsx", sheet_name="data").rows() == [(1, 2)]
    assert read(book, "a.xlsx", sheet_id=2).rows() == [(1, 2)]
    assert "no sheet 3" in refusal(book, "a.xlsx", sheet_id=3)


def test_a_sheets_rows_are_counted_as_the_spreadsheet_shows_them():
    book = workbook(a=[[], ["x", "y"], ["a", "b"], [1, "01/02/2024"]])
    assert "sheet 'a', row 4" in refusal(book, "a.xlsx", skip_rows=2)
    frame = read(book, "a.xlsx", read_options={"header_row": 2}, day_first=True)
    assert frame.to_dicts() == [{"a": 1, "b": date(2024, 2, 1)}]
    assert "no workbook" in refusal(book[:200], "a.xlsx")
    assert "empty" in refusal(workbook(a=[]), "a.xlsx")


def test_a_log_is_a_row_per_line():
    contents = 'é, "x\r\n\r\n  at y\rlast one of these lines\n\n'.encode("utf-16")
    lines = ['é, "x', "", "  at y", "last one of these lines"]
    assert read(contents, "a.log").to_dict(as_series=False) == {"message": lines}
    assert read(contents, "a.log", n_rows=1).rows() == [(lines[0],)]
    assert read("", "a.log").schema == {"message": pl.String}


def test_parquet_keeps_its_types_and_damage_is_refused():
    file = io.BytesIO()
    ROWS.write_parquet(file)
    assert_frame_equal(read(file.getvalue(), "a.parquet"), ROWS)
    assert read(file.getvalue(), "a.parquet", columns=["zip"], n_rows=1).rows() == [("01234",)]
    assert "cannot be read as PARQUET" in refusal(file.getvalue()[:-9], "a.parquet")
    assert "cannot be read as PARQUET" in refusal(b"", "a.parquet")


def logical(kind, name, **more):
    return {"type": kind, "logicalType": name, **more}


def record(name, **fields):
    fields = [{"name": field, "type": kind} for field, kind in fields.items()]
    return {"type": "record", "name": name, "namespace": "n", "fields": fields}


@pytest.mark.parametrize(
    ("kind", "written", "value"),
    [
        ("long", 2**63 - 1, 2**63 - 1),
        ({"type": "enum", "name": "e", "symbols": ["a"]}, "a", "a"),
        ({"type": "fixed", "name": "f", "size": 1}, b"\xff", b"\xff"),
        (logical("bytes", "decimal", precision=38, scale=2), WIDE, WIDE),
        (logical("bytes", "decimal", precision=50), Decimal("1" * 45), "1" * 45),
        (logical("string", "uuid"), UUID(int=5), str(UUID(int=5))),
        (logical("int", "date"), 1, date(1970, 1, 2)),
        (logical("int", "time-millis"), 1, time(0, 0, 0, 1000)),
        (logical("long", "timestamp-millis"), -1000, datetime(1969, 12, 31, 23, 59, 59, 0, UTC)),
        (logical("long", "local-timestamp-micros"), 1, datetime(1970, 1, 1, 0, 0, 0, 1)),
        (logical("long", "timestamp-nanos"), 1000, datetime(1970, 1, 1, 0, 0, 0, 1, UTC)),
        ({"type": "map", "values": "int"}, {"a": 1}, [{"key": "a", "value": 1}]),
        (record("r", a=["int", "string"]), {"a": 1}, {"a": "1"}),
        (record("r", a=record("s", x="int"), b="s"), *[{"a": {"x": 1}, "b": {"x": 2}}] * 2),
        (record("r", a=["null", "r"]), {"a": {"a": None}}, {"a": '{"a": null}'}),
    ],
)
def test_an_avro_value_is_kept_alone_and_nested(kind, written, value):
    assert read(avro(["null", kind], [None, written]), "a.avro")["v"].to_list() == [None, value]
    nested = {"type": "array", "items": ["null", record("outer", x=["null", kind])]}
    rows = read(avro(nested, [[], [None, {"x": None}, {"x": written}]]), "a.avro")
    assert rows["v"].to_list() == [[], [None, {"x": None}, {"x": value}]]


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy", "zstandard", "bzip2", "xz"])
def test_avro_is_read_to_its_end_and_damage_is_refused(codec, monkeypatch):
    monkeypatch.setattr("tabsdatak._files.avro._BATCH_ROWS", 70)
    whole = avro("long", range(300), sync_interval=200, codec=codec)
    assert read(whole, "a.avro")["v"].to_list() == list(range(300))
    assert read(whole, "a.avro", n_rows=2).height == 2
    assert read(avro("long", [], codec=codec), "a.avro").schema == {"v": pl.Int64}
    first_block = whole.index(whole[-16:]) + 16
    for end in (0, 9, first_block + 1, whole.rindex(whole[-16:], 0, -16) + 17, -20, -1):
        refusal(whole[:end], "a.avro")
    assert "cannot be read as AVRO" in refusal(whole[:-30] + whole[-20:], "a.avro")


@pytest.mark.parametrize(
    ("contents", "name"),
    [
        ("a,b\n1,2\n", "X.CSV.GZ"),
        ("a\tb\n1\t2\n", "export.xls"),
        ("a|b\n1|2\n", "export"),
        ('{"a": 1, "b": 2}', "export"),
        (workbook(a=[["a", "b"], [1, 2]]), "renamed.csv"),
    ],
    ids=range(5),
)
def test_auto_goes_by_signature_then_name_then_text(contents, name):
    assert read(contents, name).to_dicts() == [{"a": 1, "b": 2}]


def test_the_frame_only_scans_a_file_that_can_be_adopted(tmp_path):
    (tmp_path / "fetched").write_text("a\n1\n")
    frame, file = read_file(tmp_path / "fetched", "in/a.log", "CSV", {}, tmp_path, True)
    assert frame.collect().to_dicts() == [{"a": 1, "@td.file.path": "in/a.log"}]
    assert_frame_equal(pl.read_parquet(file), frame.collect())


@pytest.mark.parametrize(
    ("file_format", "options", "said"),
    [
        ("CSV", {"seperator": ";"}, "Did you mean 'separator'?"),
        ("JSON", {"separator": ";"}, "not an option for reading JSON"),
        ("CSV", {"separator": "||"}, "one ASCII character"),
        ("CSV", {"separator": '"'}, "must differ"),
        ("CSV", {"skip_rows": True}, "a whole number"),
        ("CSV", {"encoding": "klingon"}, "the name of an encoding"),
        ("CSV", {"encoding": "hex"}, "the name of an encoding"),
        ("CSV", {"schema_overrides": {"a": "int"}}, "Polars types"),
        ("CSV", {"schema_overrides": [pl.Int8]}, "Polars types"),
        ("EXCEL", {"sheet_id": 1, "sheet_name": "a"}, "cannot both"),
        ("AUTO", {}, "cannot have options"),
    ],
)
def test_a_wrong_option_is_refused_at_decoration(file_format, options, said):
    with pytest.raises(ApiException) as caught:
        check_read_options(file_format, options)
    assert said in str(caught.value)
