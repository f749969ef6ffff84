"""A CSV file, however it was saved or typed, gives its rows or says what is wrong."""

import codecs
import csv
import io
import random
from datetime import date
from itertools import permutations

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tabsdatak._files import text
from unit.file_reading import read, refusal

CLEAN = """\
id,name,zip,amount,day,paid
1,José Müller,01234,1234.5,2024-01-15,true
2,Zoë São,10001,-20.25,2024-02-03,false
3,,75001,3,2023-12-25,true
"""
ROWS = pl.DataFrame(
    {
        "id": [1, 2, 3],
        "name": ["José Müller", "Zoë São", None],
        "zip": ["01234", "10001", "75001"],
        "amount": [1234.5, -20.25, 3.0],
        "day": [date(2024, 1, 15), date(2024, 2, 3), date(2023, 12, 25)],
        "paid": [True, False, True],
    }
)
HEADER, *LINES = CLEAN.splitlines(keepends=True)
SEMICOLONS = CLEAN.replace(",", ";")
QUOTED = "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines())

SAVED = {
    "clean": CLEAN,
    "utf-8 mark": codecs.BOM_UTF8 + CLEAN.encode(),
    "utf-16": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "windows-1252": CLEAN.encode("cp1252"),
    "two encodings": (HEADER + LINES[0]).encode() + "".join(LINES[1:]).encode("cp1252"),
    "semicolons": SEMICOLONS,
    "bars": CLEAN.replace(",", "|"),
    "sep line": "sep=:\r\n" + CLEAN.replace(",", ":"),
    "decimal commas": SEMICOLONS.replace(".", ",").replace("1234,5", "1.234,5"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "bare cr": CLEAN.replace("\n", "\r"),
    "quoted, bare cr": QUOTED.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "dos end of file": CLEAN + "\x1a",
    "all quoted": QUOTED,
    "padded": CLEAN.replace(",", " , "),
    "padded around quotes": CLEAN.replace("Zoë São", ' "Zoë São" '),
    "empty rows": f"\n{HEADER}\n{LINES[0]}  \n{LINES[1]},,,,,\n{LINES[2]}\n,,\n",
    "empty last column": CLEAN.replace("\n", ",\n"),
    "separator after rows only": HEADER + "".join(LINES).replace("\n", ",\n"),
    "separator after the header only": CLEAN.replace("\n", ",\n", 1),
    "title": "Orders\n" + CLEAN,
    "title with a comma": "Orders, 2024\n\n" + SEMICOLONS,
    "padded title": "Orders;;;;;\n;;;;;\n" + SEMICOLONS,
    "details": "Report\nExported:,2024-03-01\nBy,Ann\n\n" + CLEAN,
    "remarks": "# made by a, b, c, d, e, f, g\n" + CLEAN,
    "group names": "Who,,,What,,\n" + CLEAN,
    "units": HEADER + ",,,EUR,,\n" + "".join(LINES),
    "units and dashes": HEADER + "#,-,-,$,,\n" + "".join(LINES),
    "code fence": f"```csv\n{CLEAN}```\n",
    "totals": CLEAN + "Total,,,1217.25,,\n",
    "note below": CLEAN + ",,,,,\nPrinted by Ann,,,,,\n",
    "two marks": "\ufeff\ufeff" + CLEAN,
    "shielded zeros": CLEAN.replace("01234", '="01234"')
    .replace("10001", '="10001"')
    .replace("75001", '"=""75001"""'),
    "joined with marks": "".join(f"\ufeff{HEADER}{line}" for line in LINES),
    "joined files": HEADER + LINES[0] + HEADER + "".join(LINES[1:]),
}


@pytest.fixture(params=["one block", "many blocks"])
def _any_block_size(request, monkeypatch):
    if request.param == "many blocks":
        monkeypatch.setattr(text, "BLOCK_BYTES", 41)
        monkeypatch.setattr("tabsdatak._files.csv._PIECE_BYTES", 9)


@pytest.mark.usefixtures("_any_block_size")
@pytest.mark.parametrize("how", SAVED)
def test_a_file_as_people_save_it_reads_like_the_clean_one(how):
    assert_frame_equal(read(SAVED[how]), ROWS)


@pytest.mark.parametrize(
    ("how", "said"),
    [
        ("title", "line 2: taken as the header, and 1 row above it skipped, from 'Orders'"),
        ("totals", "line 5: 1 last row skipped"),
        ("joined files", "line 3: the header is repeated"),
        ("padded", "spaces around values were removed"),
        ("windows-1252", "read as Windows-1252"),
    ],
)
def test_what_was_skipped_or_assumed_is_logged_once(how, said, capsys):
    read(SAVED[how])
    (line,) = capsys.readouterr().out.splitlines()
    assert line.startswith("warning: data.csv")
    assert said in line


@pytest.mark.parametrize("how", ["clean", "all quoted", "empty rows", "padded around quotes"])
def test_a_file_whose_values_are_untouched_logs_nothing(how, capsys):
    read(SAVED[how])
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize("contents", ['a,b\n"x", y\n', "a,b\nx,y \n\nu,v\n"])
def test_removed_spaces_are_logged_in_irregular_rows_too(contents, capsys):
    assert read(contents).row(0) == ("x", "y")
    assert "{'strip_spaces': False}" in capsys.readouterr().out


@pytest.mark.usefixtures("_any_block_size")
@pytest.mark.parametrize(
    ("contents", "rows"),
    [
        ('a,b\n5" pipe,x\ny,z\n3" nail,w\n', [('5" pipe', "x"), ("y", "z"), ('3" nail', "w")]),
        ('a,b\n"Big" Jim,x\n', [('"Big" Jim', "x")]),
        ('a,b\n" x ",""\n y ,\n', [(" x ", ""), ("y", None)]),
        ('a,b\r\n"x\r\n\r\ny","say ""hi"""\r\n', [("x\r\n\r\ny", 'say "hi"')]),
        ("a,b\nx^2,#1\n\ufeffy,NA\n", [("x^2", "#1"), ("\ufeffy", "NA")]),
        ("name;price, EUR\nAnn;1,5\n", [("Ann", 1.5)]),
        ("a,b\nx;y;z,1\nu;v;w,2\n", [("x;y;z", 1), ("u;v;w", 2)]),
        ("amount\n1,5\n2,25\n", [(1.5,), (2.25,)]),
        ("note\nhello\nyes, please\n", [("hello",), ("yes, please",)]),
        ("n\n1\n\n2\n\n", [(1,), (None,), (2,)]),
        ("Report\n\nn\n1\n", [(1,)]),
        (",a\nx,y\nu,v\n", [("x", "y"), ("u", "v")]),
        ("a,b\n\nx,y\nu,1\n", [("x", "y"), ("u", "1")]),
        ("Sales\nname,2023,2024\nx,1,2\n", [("x", 1, 2)]),
        ("firm,n\nShell,1\nBP,2\nTotal,7\n", [("Shell", 1), ("BP", 2), ("Total", 7)]),
        ("a,b\nx,1\n\ny,\n", [("x", 1), ("y", None)]),
        ("a,b\nx^2,1\n", [("x^2", 1)]),
        ("a,b\n", []),
    ],
)
def test_what_only_looks_odd_is_kept(contents, rows):
    assert read(contents).rows() == rows


@pytest.mark.usefixtures("_any_block_size")
@pytest.mark.parametrize(
    ("contents", "line", "option", "last_row"),
    [
        ("a,b\n1,x\n2\n3,z\n4\n", 3, {"missing_columns": "insert"}, (4, None)),
        ("a,b\nx,1\ny", 3, {"missing_columns": "insert"}, ("y", None)),
        ('a,b\n1,"x\ny"\n2,y,z\n', 4, {"truncate_ragged_lines": True}, (2, "y")),
        ("a,b\nx,y,z\nu,v,w\n", 2, {"truncate_ragged_lines": True}, ("u", "v")),
        ("a,b\n1,x\nmade by hand\n", 3, {"skip_footer": 1}, (1, "x")),
        ('a,b\n1,x\n2,"y\n' + "3,z\n" * 30, 3, {"quote_char": None}, (3, "z")),
        ('a,b\n1,"x\n2,"y\n', 2, {"quote_char": None}, (2, '"y')),
        ("a,b;c\n1,2;3\n", 1, {"separator": ";"}, (1.2, 3)),
        ("1,Ann\n2,Bob\n", 1, {"has_header": False}, (2, "Bob")),
        ("name\nLee, Ann\nRoe, Bob\n", 2, {"skip_lines": 0}, ("Roe, Bob",)),
        (
            ("a\n" + "x\n" * 40 + "Москва\n").encode("cp1251"),
            42,
            {"encoding": "cp1251"},
            ("Москва",),
        ),
        ("a\nWałęsa\n".encode("cp1250"), 2, {"encoding": "cp1250"}, ("Wałęsa",)),
        ("a\nJosé\n".encode("mac_roman"), 2, {"encoding": "mac_roman"}, ("José",)),
        ("a\n東京\n".encode("shift_jis"), 2, {"encoding": "shift_jis"}, ("東京",)),
        (b"a\nJos\xc3\xa9\xff\n", 2, {"encoding": "utf8-lossy"}, ("José\ufffd",)),
    ],
)
def test_a_refusal_names_the_line_and_an_option_that_works(contents, line, option, last_row):
    message = refusal(contents)
    assert f"line {line}:" in message
    assert next(iter(option)) in message
    assert read(contents, **option).row(-1) == last_row


@pytest.mark.parametrize("rows", list(permutations(["x,y,z,", "x,y", "u,v,w"])))
def test_a_long_row_never_makes_up_for_a_short_one(rows):
    contents = "".join(f"{row}\n" for row in ["a,b,c", *rows])
    assert f"line {rows.index('x,y') + 2}: the row has 2 fields" in refusal(contents)


def test_what_is_no_table_is_refused():
    assert "raise_if_empty" in refusal("\n")
    assert read("", raise_if_empty=False).is_empty()
    assert "HTML" in refusal("<!DOCTYPE html>\n<p>Not found</p>")
    assert "not a text file" in refusal(bytes(range(1, 30)) * 9)
    assert "line 2" in refusal("a\nbc".encode("utf-16")[:-1])


def test_two_stray_quotes_that_swallow_rows_draw_a_warning(capsys):
    assert read('a,b,c\n1,"x,2\n3,y",4\n').rows() == [(1, "x,2\n3,y", 4)]
    assert "line 2: a quoted field spans lines that look like rows" in capsys.readouterr().out


def test_columns_get_distinct_names_and_any_name_is_only_a_name():
    frame = read("a,a,,*,^a.*$, b \n1,2,3,4,5,6\n")
    assert frame.columns == ["a", "a_duplicated_0", "column_2", "*", "^a.*$", "b"]
    assert frame.rows() == [(1, 2, 3, 4, 5, 6)]


@pytest.mark.usefixtures("_any_block_size")
@pytest.mark.parametrize("options", [{}, {"infer_schema": False}])
def test_an_unnamed_column_is_kept_for_one_late_value(options):
    frame = read("a,b,\n" + "x,y,\n" * 30 + "x,y,z\n", **options)
    assert frame["column_2"].to_list() == [None] * 30 + ["z"]


@pytest.mark.parametrize(
    ("contents", "options", "expected"),
    [
        ("x\ny\na,b\n1,2\n", {"skip_rows": 2}, {"a": [1], "b": [2]}),
        ('"x\na;b\n1;2\n', {"skip_lines": 1}, {"a": [1], "b": [2]}),
        (
            "a,b\nkg,m\n1,2\n3,4\n5\n",
            {"skip_rows_after_header": 1, "n_rows": 1},
            {"a": [1], "b": [2]},
        ),
        ("a;b\n1;2\n", {"separator": ","}, {"a;b": ["1;2"]}),
        ("//x\na,b\n//y\n1,2\n", {"comment_prefix": "//"}, {"a": [1], "b": [2]}),
        ("a,b\n'x,y',\"\n", {"quote_char": "'"}, {"a": ["x,y"], "b": ['"']}),
        ("x,y\n", {"has_header": False, "new_columns": ["a"]}, {"a": ["x"], "column_1": ["y"]}),
        ("a,b,c\n1,2,3\n", {"columns": ["c", "a"]}, {"c": [3], "a": [1]}),
        ("a,b\n1,2\n", {"columns": [1]}, {"b": [2]}),
        ("a,b\n1,2\n", {"schema": {"x": pl.String, "y": float}}, {"x": ["1"], "y": [2.0]}),
        ("a,b\n1,2\n", {"schema": {"b": pl.String, "a": int}}, {"a": [1], "b": ["2"]}),
        ("a,b\n x , 1\n", {"strip_spaces": False}, {"a": [" x "], "b": [1]}),
        ('a,b\n x ,"y"\n', {"strip_spaces": False}, {"a": [" x "], "b": ["y"]}),
        ('a,b\n x ,5" \n', {"strip_spaces": False}, {"a": [" x "], "b": ['5" ']}),
        ("a,b\n1,true\n", {"infer_schema_length": 0}, {"a": ["1"], "b": ["true"]}),
        ("a,b\n-,NA\n1,2\n", {"null_values": "-"}, {"a": [None, 1], "b": ["NA", "2"]}),
        ("a,b\n0,0\n1,1\n", {"null_values": {"b": "0"}}, {"a": [0, 1], "b": [None, 1]}),
        ("a,b\n,\nx,\n,1\n", {"empty_string_is_null": False}, {"a": ["x", ""], "b": [None, 1]}),
        ("a\n2024-01-15\n", {"try_parse_dates": False}, {"a": ["2024-01-15"]}),
        ("a,b\nx,1\ny,2\nSum,3\n", {"skip_footer": 0}, {"a": ["x", "y", "Sum"], "b": [1, 2, 3]}),
    ],
)
def test_an_option_wins_over_what_is_sniffed(contents, options, expected):
    assert_frame_equal(read(contents, **options), pl.DataFrame(expected))


@pytest.mark.parametrize("seed", range(12))
def test_any_text_that_pythons_csv_module_writes_comes_back(seed, monkeypatch):
    chance = random.Random(seed)
    monkeypatch.setattr(text, "BLOCK_BYTES", chance.choice([64, 300, 1 << 20]))
    monkeypatch.setattr("tabsdatak._files.csv._PIECE_BYTES", chance.choice([1, 50]))
    pieces = (
        ["a", "é", " ", ",", ";", '"', "\n", "\r\n", "\t", "\\", "'"] if seed % 3 else ["a", " "]
    )

    def word():
        return "w" + "".join(chance.choices(pieces, k=chance.randrange(4))) + "w"

    rows = [(number, word(), word()) for number in range(40)]
    file = io.StringIO()
    writer = csv.writer(file, delimiter=chance.choice(",;\t|"))
    writer.writerows([("n", "a", "b"), *rows])
    assert read(file.getvalue()).rows() == rows
    lines = len(file.getvalue().splitlines())
    writer.writerow([1, 2, 3, 4])
    assert f"line {lines + 1}:" in refusal(file.getvalue())
