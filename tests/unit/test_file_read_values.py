"""A column of text gets the type that holds all of it exactly, wherever its odd values stand."""

import math
from datetime import UTC, date, datetime, time
from decimal import Decimal
from zoneinfo import ZoneInfo

import polars as pl
import pytest

from tabsdatak._files import text
from unit.file_reading import read, refusal

DAY = date(2024, 1, 31)
NAIVE, ZONED = pl.Datetime("us"), pl.Datetime("us", "UTC")


def file_of(values, separator="\t"):
    return f"k{separator}v\n" + "".join(f"x{separator}{value}\n" for value in values)


def column_of(values, **options):
    return read(file_of(values), **options)["v"]


@pytest.mark.parametrize(
    ("texts", "dtype", "values"),
    [
        (["1", "-20", "0", ""], pl.Int64, [1, -20, 0, None]),
        (["9223372036854775807"], pl.Int64, [2**63 - 1]),
        (["1", "9223372036854775808"], pl.Decimal(38, 0), [1, 2**63]),
        (["1", "2.50", ".5", "1e-05", "1.5E+3"], pl.Float64, [1, 2.5, 0.5, 1e-5, 1500]),
        (["0.30000000000000004", "0.10000000000000001"], pl.Float64, [0.1 + 0.2, 0.1]),
        (["1.000000000000000056e-01", "-inf"], pl.Float64, [0.1, -math.inf]),
        (["1.5", "99999999999999.99"], pl.Decimal(38, 2), [1.5, Decimal("99999999999999.99")]),
        (["9007199254740993", "0.5"], pl.Decimal(38, 1), [2**53 + 1, 0.5]),
        (["0.1234567890123456789"], pl.Decimal(38, 19), [Decimal("0.1234567890123456789")]),
        (["1,234", "1,234,567", "12,34,567"], pl.Int64, [1234, 1234567, 1234567]),
        (["1,234.5", "(3.75)", "2.5-", "\u22121"], pl.Float64, [1234.5, -3.75, -2.5, -1]),
        (["1.234", "1.234,5", "1 234,5", "0,125"], pl.Float64, [1234, 1234.5, 1234.5, 0.125]),
        (["1\xa0234", "1'234"], pl.Int64, [1234, 1234]),
        (["1.234", "2.500"], pl.Float64, [1.234, 2.5]),
        (["NA", "1", "#DIV/0!", "\\N"], pl.Int64, [None, 1, None, None]),
        (["true", "FALSE", "Yes", "no", "WAHR"], pl.Boolean, [True, False, True, False, True]),
        (["NO", "YES"], pl.Boolean, [False, True]),
        (["2024-01-31", "2024/1/31", "31 Jan 2024", "January 31st, 2024"], pl.Date, [DAY] * 4),
        (["31.01.2024", "31-Jan-24", "01.02.2024"], pl.Date, [DAY, DAY, date(2024, 2, 1)]),
        (["1/2/2024", "1/31/24"], pl.Date, [date(2024, 1, 2), DAY]),
        (["05/05/2024"], pl.Date, [date(2024, 5, 5)]),
        (
            ["2024-01-31T10:30:00.25", "2024-01-31", "1/31/2024 12:05 AM"],
            NAIVE,
            [datetime(2024, 1, 31, *clock) for clock in ((10, 30, 0, 250000), (), (0, 5))],
        ),
        (
            ["2024-01-31T10:30:00Z", "2024-01-31 07:00:00-03:30", "2024-01-31 11:30:00+01"],
            ZONED,
            [datetime(2024, 1, 31, 10, 30, tzinfo=UTC)] * 3,
        ),
        (["10:30:00", "1:05 pm"], pl.Time, [time(10, 30), time(13, 5)]),
        (["", ""], pl.Null, [None, None]),
    ],
)
def test_values_get_the_type_that_holds_them(texts, dtype, values):
    column = column_of(texts)
    assert (column.dtype, column.to_list()) == (dtype, values)


@pytest.mark.parametrize("fraction", ["", ".5", ".500", ".500000"])
@pytest.mark.parametrize("zone", ["", "Z", "+00", "+00:00"])
def test_every_iso_form_gives_its_moment(fraction, zone):
    written = f"1969-12-31T23:59:58{fraction}{zone}"
    assert column_of([written] * 2).to_list() == [datetime.fromisoformat(written)] * 2


def test_nanoseconds_are_kept():
    column = column_of(["1970-01-01 00:00:01.000000001"])
    assert (column.dtype, column.to_physical()[0]) == (pl.Datetime("ns"), 10**9 + 1)


@pytest.mark.parametrize(
    "texts",
    [
        ["10001", "01234"],
        ["1.5", "01.5"],
        ["4915112345", "+4915112345"],
        ["1" * 39],
        ["1.5", "1e999"],
        ["1.5", "1e-999"],
        ["12E3"],
        ["123 456 789"],
        ["192.168.100.200"],
        ["1.5", "2,5"],
        ["(212)"],
        ["1.2.10", "2024.1.5"],
        ["NO", "NA"],
        ["Nan"],
        ["Y", "N"],
        ["10:30"],
        ["25:00:00"],
        ["2024-01-31", "2024-02-30"],
        ["31/01/2024", "01/31/2024"],
        ["2024-01-31 10:00:00", "2024-01-31 10:00:00Z"],
        ["2024-01-31 10:00:00", "2016-12-31 23:59:60"],
        ["9999-01-01 00:00:00.000000001"],
    ],
)
def test_what_no_type_holds_exactly_stays_text(texts):
    assert column_of(texts).to_list() == texts


@pytest.mark.parametrize(
    ("early", "late", "first", "last"),
    [
        ("1", "1.5", 1.0, 1.5),
        ("1", "x", "1", "x"),
        ("1", "007", "1", "007"),
        ("1", "+7", "1", "+7"),
        ("1", "1" * 25, Decimal(1), Decimal("1" * 25)),
        ("9007199254740993", "0.5", Decimal(2**53 + 1), Decimal("0.5")),
        ("1.50", "x", "1.50", "x"),
        ("1.5", "0.12345678901234567891", Decimal("1.5"), Decimal("0.12345678901234567891")),
        ("1.234", "1,5", 1234.0, 1.5),
        ("", "7", None, 7),
        ("NA", "7", None, 7),
        ("true", "maybe", "true", "maybe"),
        ("2024-01-31", "2024-01-31 10:00", datetime(2024, 1, 31), datetime(2024, 1, 31, 10)),
        ("01/02/2024", "31/01/2024", date(2024, 2, 1), DAY),
        ("01/02/2024", "01/31/2024", date(2024, 1, 2), DAY),
        ("01/02/2024", "soon", "01/02/2024", "soon"),
    ],
)
def test_a_late_value_settles_the_whole_column(early, late, first, last, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 512)
    values = column_of([early] * 300 + [late]).to_list()
    assert values == [first] * 300 + [last]
    assert type(values[-1]) is type(last)


def test_a_word_at_row_100_000_is_kept_and_reported(capsys):
    texts = [*map(str, range(99_999)), "pending"]
    assert column_of(texts).to_list() == texts
    assert (
        "line 100001: column 'v' was read as text because of 'pending'" in capsys.readouterr().out
    )


@pytest.mark.parametrize(
    ("texts", "separator", "option", "readings"),
    [
        (["01/01/2024", "01/02/2024"], ",", "day_first", [date(2024, 1, 2), date(2024, 2, 1)]),
        (["01.01.2024", "01.02.2024"], ";", "day_first", [date(2024, 1, 2), date(2024, 2, 1)]),
        (["5", "1.234"], ";", "decimal_comma", [1.234, 1234]),
        (["5", '"1,234"'], ",", "decimal_comma", [1234, 1.234]),
    ],
)
def test_an_ambiguous_value_is_never_guessed(texts, separator, option, readings, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 512)
    contents = file_of([texts[0]] * 300 + [texts[1]], separator)
    message = refusal(contents)
    assert "line 302" in message
    assert f"may be {readings[0]} or {readings[1]}" in message
    assert f"format_cfg={{'CSV': {{'{option}': True}}}}" in message
    assert [read(contents, **{option: way})["v"][-1] for way in (False, True)] == readings


def test_a_point_between_tabs_is_reported_and_beside_dotted_dates_refused(capsys):
    assert read("a\tb\nx\t1.234\n").rows() == [("x", 1.234)]
    assert "the points in column 'b' were read as decimal points" in capsys.readouterr().out
    assert "decimal_comma" in refusal("a\tb\n31.01.2024\t1.234\n")


def test_one_column_settles_another_unless_a_third_disagrees():
    rows = read("a;b;c;d\n31/01/2024;01/02/2024;1,5;1.234\n").rows()
    assert rows == [(DAY, date(2024, 2, 1), 1.5, 1234)]
    assert "day_first" in refusal("a,b,c\n31/01/2024,01/02/2024,01/31/2024\n")


@pytest.mark.parametrize(
    ("written", "dtype", "value"),
    [
        ("007", pl.Int16, 7),
        ("+12.0", pl.Int64, 12),
        ("1 234", pl.Int64, 1234),
        ("1.50", pl.String, "1.50"),
        ("1.234,5", pl.Decimal(10, 2), Decimal("1234.50")),
        ("0.1234567890123456789", pl.Float64, 0.12345678901234568),
        ("Y", pl.Boolean, True),
        ("20240131", pl.Date, DAY),
        ("10:30", pl.Time, time(10, 30)),
        ("a", pl.Enum(["a"]), "a"),
        ("2024-01-31 10:00", pl.Datetime, datetime(2024, 1, 31, 10)),
        (
            "2024-01-31 10:00",
            pl.Datetime("ms", "Europe/Rome"),
            datetime(2024, 1, 31, 10, tzinfo=ZoneInfo("Europe/Rome")),
        ),
    ],
)
def test_a_named_type_is_used(written, dtype, value):
    column = column_of([written, ""], schema_overrides={"v": dtype})
    assert (column.dtype, column.to_list()) == (dtype, [value, None])


@pytest.mark.parametrize(
    ("written", "dtype"),
    [
        ("1.5", pl.Int64),
        ("300", pl.Int8),
        ("1.0051", pl.Decimal(6, 2)),
        ("x", pl.Float64),
        ("b", pl.Enum(["a"])),
        ("2024-01-31 10:00", pl.Date),
        ("2024-01-31 10:00:00.0001", pl.Datetime("ms")),
    ],
)
def test_a_named_type_never_rounds_or_drops_a_value(written, dtype):
    message = refusal(file_of(["", written]), schema_overrides={"v": dtype})
    assert f"line 3: {written!r} in column 'v'" in message
