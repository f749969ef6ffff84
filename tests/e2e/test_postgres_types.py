"""Every value is the same from the full load and from the stream, or is refused by both."""

from datetime import UTC, date, datetime, time
from decimal import Decimal

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from e2e.common import NO_RETRIES
from e2e.postgres_helpers import data, failure, follow, follow_each, publish_each

UTC_TIME = pl.Datetime("us", "UTC")
TEXTS = pl.List(pl.String)
OWN_TYPES = """
    CREATE TYPE mood AS ENUM ('sad', 'so so');
    CREATE TYPE pair AS (a int, b text);
    CREATE DOMAIN price AS numeric(6, 2);
    CREATE DOMAIN dear AS price;
    CREATE DOMAIN numbers AS int[]
"""
DISPLAY_SETTINGS = [
    "DateStyle = 'SQL, DMY'",
    "TimeZone = 'Asia/Kolkata'",
    "bytea_output = 'escape'",
    "extra_float_digits = -3",
    "IntervalStyle = 'sql_standard'",
    "client_encoding = 'LATIN1'",
]
# The source's type and value, then ours. An int stands for a date or time that Python lacks.
VALUES = [
    ("bool", "true", pl.Boolean, True),
    ("int2", "-32768", pl.Int16, -32768),
    ("int4", "2147483647", pl.Int32, 2**31 - 1),
    ("int8", "-9223372036854775808", pl.Int64, -(2**63)),
    ("oid", "4294967295", pl.UInt32, 2**32 - 1),
    ("float4", "'-Infinity'", pl.Float32, float("-inf")),
    ("float4", "1.2345678", pl.Float32, 1.2345678),
    ("float8", "'NaN'", pl.Float64, float("nan")),
    ("float8", "0.1::float8 + 0.2", pl.Float64, 0.30000000000000004),
    ("numeric(12, 2)", "-1047.2", pl.Decimal(12, 2), Decimal("-1047.20")),
    ("numeric(38, 0)", "9" * 38, pl.Decimal(38, 0), Decimal("9" * 38)),
    ("numeric(39, 0)", "1", pl.String, "1"),
    ("numeric", "1.500", pl.String, "1.500"),
    ("numeric", "'NaN'", pl.String, "NaN"),
    ("numeric", "1e50", pl.String, "1" + "0" * 50),
    ("dear", "1.5", pl.Decimal(6, 2), Decimal("1.50")),
    ("text", "'ñ'", pl.String, "ñ"),
    ("varchar(5)", "''", pl.String, ""),
    ("char(3)", "'a'", pl.String, "a  "),
    ("bytea", r"'\x005cff'", pl.Binary, b"\x00\x5c\xff"),
    ("date", "'2031-02-03'", pl.Date, date(2031, 2, 3)),
    ("date", "'0044-03-15 BC'", pl.Date, -735_160),
    ("date", "'12000-01-01'", pl.Date, 3_663_382),
    ("time", "'23:59:59.999999'", pl.Time, time(23, 59, 59, 999_999)),
    (
        "timestamp",
        "'2031-02-03 04:05:06.7'",
        pl.Datetime("us"),
        datetime(2031, 2, 3, 4, 5, 6, 700_000),
    ),
    ("timestamptz", "'1899-06-01 00:00Z'", UTC_TIME, datetime(1899, 6, 1, tzinfo=UTC)),
    ("timestamptz", "'0001-12-31 00:00Z BC'", UTC_TIME, -62_135_683_200_000_000),
    ("timetz", "'08:00+05:45'", pl.String, "08:00:00+05:45"),
    ("interval", "'1 mon -2 days +0.000001 sec'", pl.String, "1 mon -2 days +00:00:00.000001"),
    ("uuid", f"'{'A' * 32}'", pl.String, "aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa"),
    ("json", """'{"b":1,  "a":"ñ"}'""", pl.String, '{"b":1,  "a":"ñ"}'),
    ("jsonb", """'{"b":1,  "a":1.10}'""", pl.String, '{"a": 1.10, "b": 1}'),
    ("inet", "'127.0.0.1'", pl.String, "127.0.0.1"),
    ("daterange", "'[2031-02-03,2031-02-04]'", pl.String, "[2031-02-03,2031-02-05)"),
    ("int2vector", "'1 2'", pl.String, "1 2"),
    ("regclass", "'v'", pl.String, "public.v"),
    ("mood", "'so so'", pl.String, "so so"),
    ("pair", "ROW(NULL, NULL)", pl.String, "(,)"),
    (
        "text[]",
        r"""ARRAY['NULL', NULL, '', 'a,b', 'q"\']""",
        TEXTS,
        ["NULL", None, "", "a,b", 'q"\\'],
    ),
    ("int[]", "'{}'", pl.List(pl.Int32), []),
    ("numbers", "'{1,NULL}'", pl.List(pl.Int32), [1, None]),
    ("price[]", "'{1.5}'", pl.List(pl.Decimal(6, 2)), [Decimal("1.50")]),
    ("numeric(3, 1)[]", "'{1.5}'", pl.List(pl.Decimal(3, 1)), [Decimal("1.5")]),
    ("bytea[]", r"ARRAY['\x00'::bytea]", pl.List(pl.Binary), [b"\0"]),
    (
        "timestamptz[]",
        "'{2031-02-03 00:00Z}'",
        pl.List(UTC_TIME),
        [datetime(2031, 2, 3, tzinfo=UTC)],
    ),
    ("mood[]", "'{sad,so so}'", TEXTS, ["sad", "so so"]),
    ("box[]", "'{(1,1),(0,0);(2,2),(1,1)}'", TEXTS, ["(1,1),(0,0)", "(2,2),(1,1)"]),
]
SINCE_POSTGRES_15 = [
    ("numeric(4, -2)", "123400", pl.Decimal(6, 0), Decimal(123400)),
    ("numeric(2, 6)", "0.000042", pl.Decimal(6, 6), Decimal("0.000042")),
]
# The source's type, a value that has no Arrow form, and words of the error.
UNFIT = [
    ("date", "infinity", "is infinite"),
    ("time", "24:00:00", "24:00:00"),
    ("timestamp", "294276-12-31 00:00:00", "past the last"),
    ("numeric(9, 2)", "NaN", "is NaN"),
    ("int[]", "{{1,2},{3,4}}", "more than one dimension"),
    ("int[]", "[0:1]={5,6}", "not numbered from 1"),
]


def test_values_are_exact_whatever_the_display_settings(tdk, postgres, request):
    db = postgres.create_database("TEMPLATE template0 ENCODING 'LATIN1'")
    request.addfinalizer(db.drop)
    is_recent = int(db.value("SHOW server_version_num")) >= 150000
    cases = VALUES + SINCE_POSTGRES_15 if is_recent else VALUES
    columns = {f"{number} {case[0]}": case for number, case in enumerate(cases)}
    definitions = ", ".join(f'"{name}" {case[0]}' for name, case in columns.items())
    values = ", ".join(case[1] for case in cases)
    db.execute(OWN_TYPES, f"CREATE TABLE v (id serial PRIMARY KEY, {definitions})")
    db.execute(*(f"ALTER DATABASE {db.name} SET {setting}" for setting in DISPLAY_SETTINGS))
    two_rows = f"INSERT INTO v VALUES (DEFAULT, {values}); INSERT INTO v DEFAULT VALUES"

    db.execute(two_rows)
    shop = tdk.collection("shop", db)
    follow(shop, ["v"])
    db.execute(two_rows)
    shop.wait()

    expected = pl.DataFrame(
        pl.Series(name, [value, None], dtype) for name, (_, _, dtype, value) in columns.items()
    )
    load, stream = (data(batch).drop("id") for batch in shop.history("v"))
    assert_frame_equal(load, expected, check_exact=True)
    assert_frame_equal(stream, expected, check_exact=True)


@pytest.mark.server(**NO_RETRIES)
@pytest.mark.parametrize("start", ["full", "tail"])
def test_a_value_without_an_arrow_form_stops_the_stream_until_it_is_read_as_text(shop, db, start):
    cases = {f"v{number}": case for number, case in enumerate(UNFIT)}
    for name, (source_type, _, _) in cases.items():
        db.execute(f"CREATE TABLE {name} (id int PRIMARY KEY, c {source_type})")
    sources = {name: {"tables": [name], "start_from": start} for name in cases}
    if start == "tail":
        follow_each(shop, sources)
    for name, (_, value, _) in cases.items():
        db.execute(
            f"INSERT INTO {name} VALUES (1)", f"INSERT INTO {name} VALUES (2, NULL), (3, '{value}')"
        )
    if start == "full":
        publish_each(shop, sources)

    for name, (_, _, words) in cases.items():
        error = failure(shop, "VALUE_ERROR", name)
        assert f"table public.{name}, column c, key id=3" in error
        assert words in error
        assert 'types={"c": "string"}' in error
        assert all(2 not in batch["id"] for batch in shop.history(name))
        sources[name]["types"] = {f"{name}.c": "string"}
    follow_each(shop, sources, "--update")

    for name, (_, value, _) in cases.items():
        history = shop.history(name)
        assert [id_ for batch in history for id_ in batch["id"]] == [1, 2, 3]
        assert history[-1]["c"][-1] == value
