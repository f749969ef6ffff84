"""A value reaches its column as it is, or the delivery fails and names the column."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import polars as pl
import pytest

from e2e.sql_destination_helpers import SYSTEMS, Sink, Target

MOMENT = datetime.fromisoformat("2031-02-03 04:05:06.000007")
# A column's type, a value that it would change or cannot take, and words of the error.
UNFIT = [
    ("numeric(6, 2)", Decimal("1.005"), "would be rounded"),
    ("numeric(6, 2)", 1.005, "would be rounded"),
    ("int", "1.5", "would be rounded"),
    ("smallint", 1 << 20, "range"),
    ("float4", 0.1 + 0.2, "would be rounded"),
    ("varchar(2)", "ab ", "too long"),
    ("date", MOMENT, "time of day"),
    ("date", "03/02/2031", "is not written like"),
    ("time(0)", MOMENT.time(), "finer fraction"),
    ("int", MOMENT, "does not take timestamps"),
    ("int GENERATED ALWAYS AS (1) STORED", 1, "is generated"),
]
IN_POSTGRES = [
    ("timestamp(0)", MOMENT, "finer fraction"),
    ("text", "a\0b", "U+0000"),
    ("numeric(4, -2)", 1210, "would be rounded"),
    ("price", 1.005, "would be rounded"),
    ("price[]", [1.005], "would be rounded"),
    ("money", 1.005, "would be rounded"),
    ("interval day to hour", timedelta(minutes=90), "finer field"),
    ("interval(1)", timedelta(seconds=0.25), "finer fraction"),
    ("uuid", "none", "invalid input"),
]
IN_MYSQL = [
    ("datetime(0)", MOMENT, "finer fraction"),
    ("double", float("nan"), "truncated"),
    ("float(10, 2)", Decimal("1234567.89"), "would be rounded"),
    ("year", 31, "four digits"),
    ("binary(2)", b"a", "padded"),
    ("enum('a')", "A", "labels"),
    ("tinytext", "a" * 255 + " ", "would change a value"),
    ("text charset latin1", "🌊", "Incorrect string"),
    ("json", "[1.00000000000000000001]", "would be rounded"),
]
# A frame's value, and what the driver reads from the column that Postgres or MySQL is given for it.
SAME = object()
CREATED = [
    (pl.Boolean, True, SAME, 1),
    (pl.Int8, -128, SAME, SAME),
    (pl.UInt8, 255, SAME, SAME),
    (pl.UInt16, 2**16 - 1, SAME, SAME),
    (pl.UInt32, 2**32 - 1, SAME, SAME),
    (pl.UInt64, 2**64 - 1, SAME, SAME),
    (pl.Float32, 0.5, SAME, SAME),
    (pl.Float64, 0.1 + 0.2, SAME, SAME),
    (pl.Decimal(38, 2), Decimal("9" * 36 + ".99"), SAME, SAME),
    (pl.Decimal(38, 35), Decimal("1e-35"), SAME, "0." + "0" * 34 + "1"),
    (pl.Categorical, "ñ", SAME, SAME),
    (pl.Binary, b"\0'\\\xff", SAME, SAME),
    (pl.Date, date(1, 2, 3), SAME, SAME),
    (pl.Time, time(4, 5, 6, 7), SAME, timedelta(0, 14706, 7)),
    (pl.Datetime("ns"), MOMENT, SAME, SAME),
    (pl.Datetime("us", "Asia/Tokyo"), MOMENT.replace(tzinfo=UTC), SAME, MOMENT),
    (pl.Duration("ms"), timedelta(hours=-30, seconds=0.25), SAME, SAME),
    (pl.List(pl.Int16), [1, None], SAME, "[1, null]"),
    (pl.Struct({"a": pl.List(pl.String)}), {"a": ['"']}, SAME, r'{"a": ["\""]}'),
    (pl.Null, None, SAME, SAME),
]


@pytest.fixture(params=SYSTEMS)
def target(request):
    return Target.of(request)


def test_what_a_column_would_change_is_refused_by_name(tdk, target):
    cases = UNFIT + target.pick(IN_POSTGRES, IN_MYSQL)
    columns = ", ".join(f"col{number}x {case[0]}" for number, case in enumerate(cases))
    if target.system == "postgres":
        target.db.execute("CREATE DOMAIN price AS numeric(6, 2)")
    target.db.execute(f"CREATE TABLE t (id int, {columns})")
    sink = Sink(tdk, target)

    for number, (_, value, words) in enumerate(cases):
        error = sink.refusal({"id": [1, 2], f"col{number}x": [None, value]})
        assert f"col{number}x" in error, error
        assert words in error, error
    assert target.held() == []

    sink.aim(["new"])
    twins = target.pick(["x" * 63 + "a", "x" * 63 + "b"], ["twin", "TWIN"])
    assert twins[0] in sink.refusal({name: [1] for name in twins})
    assert "new" not in target.tables()


def test_a_created_table_holds_every_type_of_a_frame(tdk, target):
    columns = [pl.Series(f"c{n}", [case[1]], case[0]) for n, case in enumerate(CREATED)]
    Sink(tdk, target).send(columns)

    [row] = target.held()
    for held, (dtype, value, *by_system) in zip(row, CREATED, strict=True):
        expected = target.pick(*by_system)
        assert held == (value if expected is SAME else expected), dtype
