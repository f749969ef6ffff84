"""The arguments of the SQL sources, and what `schema_overrides` does to a result."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import polars as pl
import pytest
from polars.testing import assert_series_equal

from tabsdatak._errors import CodedError
from tabsdatak.api import ApiException
from tabsdatak.conn.postgres import PostgresSrc

CENTS = pl.Decimal(12, 2)
LOCAL = pl.Datetime("us")
ZONED = pl.Datetime("us", "UTC")
MADRID = pl.Datetime("us", "Europe/Madrid")
MIDNIGHT = datetime(2031, 2, 3)
INFINITY = float("inf")

# The column's type and value, then the override and what it gives.
KEPT = [
    (pl.Int64, 127, pl.Int8, 127),
    (pl.Int8, 1, pl.Boolean, True),
    (pl.Int64, 2**62, pl.Float64, 2.0**62),
    (pl.Int32, 7, CENTS, Decimal(7)),
    (pl.Float64, 2.0, pl.Int32, 2),
    (pl.Float64, 0.1, pl.Float32, 0.1),
    (pl.Float64, float("nan"), pl.Float32, float("nan")),
    (pl.Float64, 0.1, CENTS, Decimal("0.10")),
    (CENTS, Decimal("1047.29"), pl.Float64, 1047.29),
    (CENTS, Decimal("3.00"), pl.Int64, 3),
    (pl.String, "-1200.000", pl.Int64, -1200),
    (pl.String, "0.00", pl.Int64, 0),
    (pl.String, "1.500", CENTS, Decimal("1.50")),
    (pl.String, "0.00000010", pl.Float64, 1e-7),
    (pl.String, "-Infinity", pl.Float64, -INFINITY),
    (pl.String, "True", pl.Boolean, True),
    (pl.String, "2031-02-03", pl.Date, date(2031, 2, 3)),
    (pl.String, "04:05:06.5", pl.Time, time(4, 5, 6, 500_000)),
    (pl.String, "2031-02-03T00:00:00.0000000", LOCAL, MIDNIGHT),
    (pl.String, "2031-02-03 05:45:00+05:45", MADRID, MIDNIGHT.replace(tzinfo=UTC)),
    (pl.String, "a", pl.Categorical(), "a"),
    (pl.String, "a", pl.Enum(["a"]), "a"),
    (pl.Date, date(2031, 2, 3), LOCAL, MIDNIGHT),
    (LOCAL, MIDNIGHT, pl.Date, date(2031, 2, 3)),
    (LOCAL, MIDNIGHT, ZONED, MIDNIGHT.replace(tzinfo=UTC)),
    (ZONED, MIDNIGHT.replace(tzinfo=UTC), MADRID, MIDNIGHT.replace(tzinfo=UTC)),
    (pl.Duration("us"), timedelta(hours=9), pl.Time, time(9)),
    (pl.List(pl.String), ["1.50", None], pl.List(pl.Float64), [1.5, None]),
    (pl.List(pl.Int64), [], pl.List(pl.Int8), []),
]
CHANGED = [
    (pl.Int64, 128, pl.Int8),
    (pl.Int64, -1, pl.UInt64),
    (pl.Int8, 7, pl.Boolean),
    (pl.Int64, 2**53 + 1, pl.Float64),
    (pl.Float64, 1.5, pl.Int32),
    (pl.Float64, 0.1 + 0.2, pl.Float32),
    (pl.Float64, 1e300, pl.Float32),
    (pl.Float64, INFINITY, pl.Int64),
    (pl.Float64, 1.005, CENTS),
    (CENTS, Decimal("1.05"), pl.Decimal(12, 1)),
    (CENTS, Decimal("1.50"), pl.Int64),
    (pl.Decimal(38, 20), Decimal("0.12345678901234567891"), pl.Float64),
    (pl.String, "1.005", CENTS),
    (pl.String, "NaN", CENTS),
    (pl.String, "1.5", pl.Int64),
    (pl.String, "many", pl.Int64),
    (pl.String, "3.3333333333333333", pl.Float64),
    (pl.String, "1e400", pl.Float64),
    (pl.String, "1e-400", pl.Float64),
    (pl.String, "maybe", pl.Boolean),
    (pl.String, "01-02-03", pl.Date),
    (pl.String, "2031-02-30", pl.Date),
    (pl.String, "2031-02-03 00:00:00.0000001", LOCAL),
    (pl.String, "2031-02-03 00:00:00+01", LOCAL),
    (pl.String, "9000-01-01 00:00:00", pl.Datetime("ns")),
    (pl.String, "b", pl.Enum(["a"])),
    (LOCAL, MIDNIGHT.replace(second=1), pl.Date),
    (LOCAL, MIDNIGHT.replace(microsecond=1), pl.Datetime("ms")),
    (LOCAL, MIDNIGHT.replace(year=9000), pl.Datetime("ns")),
    (LOCAL, MIDNIGHT, pl.Time),
    (LOCAL, MIDNIGHT, MADRID),
    (pl.Duration("us"), timedelta(hours=24), pl.Time),
    (pl.Duration("us"), timedelta(hours=-1), pl.Time),
    (pl.List(pl.Int64), [1, 128], pl.List(pl.Int8)),
    (pl.Int32, 1, pl.List(pl.Int32)),
]


def adjusted(old, value, new):
    # To Polars, this name would mean every column.
    rows = pl.LazyFrame([pl.Series("*", [None, value], old), pl.Series("other", ["x", "y"])])
    source = PostgresSrc(["SELECT 1", "SELECT 2"], schema_overrides=[None, {"*": new}])
    return source._adjust(1, rows).collect()


@pytest.mark.parametrize(("old", "value", "new", "expected"), KEPT)
def test_an_override_converts_what_it_can_keep(old, value, new, expected):
    overridden, other = adjusted(old, value, new)
    assert_series_equal(overridden, pl.Series("*", [None, expected], new), check_exact=True)
    assert other.to_list() == ["x", "y"]


@pytest.mark.parametrize(("old", "value", "new"), CHANGED)
def test_an_override_never_changes_a_value(old, value, new):
    with pytest.raises(CodedError, match=r"VALUE_ERROR: query 2: .* cannot make column '\*'"):
        adjusted(old, value, new)


def test_a_refusal_shows_the_value():
    with pytest.raises(CodedError, match=r"Int8: that changes the value '128'"):
        adjusted(pl.Int64, 128, pl.Int8)


def test_rows_whose_types_stay_are_not_touched():
    rows = pl.LazyFrame({"a": ["x"]})
    assert PostgresSrc(["SELECT 1"], schema_overrides=[{"a": str}])._adjust(0, rows) is rows


def test_the_connector_is_told_which_columns_to_read_as_text():
    overrides = {"a": pl.String, "b": pl.Categorical, "c": pl.Enum(["x"]), "d": int}
    [told] = PostgresSrc(["SELECT 1"], schema_overrides=[overrides])._settings()["schema_overrides"]
    assert told == {"a": "String", "b": "String", "c": "String", "d": "Int64"}


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({"queries": "SELECT 1"}, "Write queries=['SELECT 1']"),
        ({"queries": []}, "1 to 1,000"),
        ({"transactional": "yes"}, "True or False"),
        ({"schema_overrides": {"a": pl.String}}, "a list of dicts or None"),
        ({"schema_overrides": [None, None]}, "has 2 items, and queries has 1"),
        ({"schema_overrides": [{"a": "string"}]}, "gives 'a' the type 'string'"),
        ({"schema_overrides": [{"a": None}]}, "gives 'a' the type None"),
        ({"schema_overrides": [{1: pl.String}]}, "must be text"),
        ({"initial_values": [1]}, "a dict"),
        ({"initial_values": {"ids": [1]}}, "'ids' cannot hold a value of type list"),
        ({"src_cfg": {"a": object()}}, "src_cfg['a']"),
    ],
)
def test_each_mistake_is_named(arguments, named):
    with pytest.raises(ApiException) as raised:
        PostgresSrc(**{"queries": ["SELECT 1"]} | arguments)
    assert named in str(raised.value)
