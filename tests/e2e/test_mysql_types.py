"""Every MySQL type gives the same exact value from a full load and from the binary log."""

import json
import random
import struct
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from e2e.mysql_helpers import connect, follow, stream, warnings
from e2e.postgres_helpers import META, OLD, data, failure

pytestmark = pytest.mark.every_mysql

WIDE = "-12345678901234567890123456789012345.000000000000000000000000000010"
DOCUMENT = (
    "JSON_OBJECT('long', 1.0, 'b', 9007199254740993, 'd', CAST(1.10 AS DECIMAL(4,2)), "
    "'t', TIMESTAMP'2031-01-01 00:00:00')"
)
PRINTED = '{"b": 9007199254740993, "d": 1.10, "t": "2031-01-01 00:00:00.000000", "long": 1.0}'
MANY = ",".join(f"'m{number}'" for number in range(300))
DURATION, MOMENT = pl.Duration("us"), pl.Datetime("us")
# A column's type, a value in SQL, and the type, value and text that it must become.
CASES = [
    ("year", "0", pl.UInt16, 0, "0"),
    ("year", "2155", pl.UInt16, 2155, "2155"),
    ("decimal(12,2)", "-1047.20", pl.Decimal(12, 2), Decimal("-1047.20"), "-1047.20"),
    ("bigint unsigned", str(2**64 - 1), pl.UInt64, 2**64 - 1, str(2**64 - 1)),
    ("bigint", str(-(2**63)), pl.Int64, -(2**63), str(-(2**63))),
    ("mediumint unsigned", "16777215", pl.UInt32, 16777215, "16777215"),
    ("mediumint", "-1", pl.Int32, -1, "-1"),
    ("tinyint(1)", "7", pl.Int8, 7, "7"),
    ("smallint(5) zerofill", "65535", pl.UInt16, 65535, "65535"),
    ("bit(64)", "~0", pl.UInt64, 2**64 - 1, str(2**64 - 1)),
    ("bit(9)", "257", pl.UInt16, 257, "257"),
    ("decimal(38,0)", "9" * 38, pl.Decimal(38, 0), Decimal("9" * 38), "9" * 38),
    ("decimal(10,10)", "-.0000000001", pl.Decimal(10, 10), Decimal("-1e-10"), "-0.0000000001"),
    ("decimal(6,1) zerofill", "2.5", pl.Decimal(6, 1), Decimal("2.5"), "2.5"),
    ("decimal(65,30)", WIDE, pl.String, WIDE, WIDE),
    ("float", "16777215", pl.Float32, 16777215.0, "16777215"),
    ("double", "0.1e0 + 0.2e0", pl.Float64, 0.1 + 0.2, "0.30000000000000004"),
    ("time(1)", "'-00:00:01.5'", DURATION, timedelta(seconds=-1.5), "-00:00:01.5"),
    ("time(3)", "'-00:00:00.250'", DURATION, timedelta(seconds=-0.25), "-00:00:00.250"),
    ("time(3)", "'-700:01:02.003'", DURATION, timedelta(seconds=-2520062.003), "-700:01:02.003"),
    ("time(6)", "'-1:00:00.000001'", DURATION, -timedelta(0, 3600, 1), "-01:00:00.000001"),
    ("time", "'838:59:59'", DURATION, timedelta(seconds=3020399), "838:59:59"),
    ("date", "'0001-02-03'", pl.Date, date(1, 2, 3), "0001-02-03"),
    (
        "timestamp(6)",
        "'2031-01-01 05:45:00.000001'",
        pl.Datetime("us", "UTC"),
        datetime(2031, 1, 1, 0, 0, 0, 1, UTC),
        "2031-01-01 00:00:00.000001",
    ),
    (
        "datetime(2)",
        "'9999-12-31 05:45:00.01'",
        MOMENT,
        datetime.fromisoformat("9999-12-31 05:45:00.01"),
        "9999-12-31 05:45:00.01",
    ),
    ("point", "POINT(0, 0)", pl.Binary, b"\0\0\0\0\1\1" + bytes(19), "0x000000000101" + "0" * 38),
    ("varchar(9) charset latin1", "x'80E9'", pl.String, "€é", "€é"),
    ("text charset utf16", "'ñ🌊'", pl.String, "ñ🌊", "ñ🌊"),
    ("char(3) charset utf32", "'ñ '", pl.String, "ñ", "ñ"),
    ("char(3) charset utf16le", "'† '", pl.String, "†", "†"),
    ("char(255)", "'🌊  '", pl.String, "🌊", "🌊"),
    ("varchar(300)", "' a '", pl.String, " a ", " a "),
    ("binary(4)", "x'FF00'", pl.Binary, b"\xff\0\0\0", "0xFF000000"),
    ("longblob", "''", pl.Binary, b"", "0x"),
    ("enum('a,b','it''s')", "2", pl.String, "it's", "it's"),
    ("enum('é') charset latin1", "1", pl.String, "é", "é"),
    ("enum('a')", "'other'", pl.String, "", ""),
    (f"enum({MANY})", "'m299'", pl.String, "m299", "m299"),
    ("set('x','y','z')", "'z,x'", pl.String, "x,z", "x,z"),
    ("json", DOCUMENT, pl.String, PRINTED, PRINTED),
    ("int invisible", "5", pl.Int32, 5, "5"),
    ("int as (id + 1) virtual", "DEFAULT", pl.Int32, 2, "2"),
]
NAMES = [f"c{number}" for number in range(len(CASES))]
CHARSETS = "ascii latin1 latin2 latin7 cp1250 cp1251 cp1256 cp1257 koi8r gbk euckr cp932 ucs2"


def documents():
    rng = random.Random(1)
    doubles = [struct.unpack("d", rng.randbytes(8))[0] for _ in range(300)]
    doubles += [sign * 10.0**power for power in range(-18, 19) for sign in (1, -1.25, 1 / 3)]
    doubles = [double for double in doubles if abs(double) < 1e308] + [0.0, -0.0]
    sides = [(1, -1), (1, 0), (-1, 0)]
    integers = [sign * 2**power + step for power in (15, 16, 31, 32, 63) for sign, step in sides]
    large = {f"k{n}": [n * 70_000, -n, "é" * 20, None, True, {}] for n in range(1500)}
    texts = [doubles, integers, large, "".join(map(chr, range(200))), None, [[[]]], 7]
    literals = [
        "CAST(_utf8mb4 x'" + json.dumps(text).encode().hex() + "' AS JSON)" for text in texts
    ]
    opaque = "DATE'2031-02-03', TIME'-100:02:03.5', -0.50, x'', CAST(repeat('z', 130) AS BINARY)"
    return [*literals, f"JSON_ARRAY({opaque}, b'101', CAST(0 AS DECIMAL(30,10)))"]


def test_load_and_stream_give_the_same_exact_values(tdk, mydb):
    shop = connect(tdk, mydb)
    columns = ", ".join(f"{name} {case[0]}" for name, case in zip(NAMES, CASES, strict=True))
    values = ", ".join(case[1] for case in CASES)
    charsets = CHARSETS.split()
    # Every character up to U+FFFF that each character set has; the others become question marks.
    characters = "".join(map(chr, [*range(1, 0xD800), *range(0xF900, 0x10000)])).encode().hex()
    mydb.execute(
        *(f"CREATE TABLE {table} (id int PRIMARY KEY, {columns})" for table in ("typed", "texts")),
        "CREATE INDEX hidden ON typed ((id * 2))",
        "CREATE TABLE documents (id int PRIMARY KEY, j json)",
        f"CREATE TABLE letters ({', '.join(f'{c} mediumtext charset {c}' for c in charsets)})",
    )
    tables = ["typed", "texts", "documents", "letters"]
    writes = [
        "SET time_zone = '+05:45', sql_mode = ''",
        *(f"INSERT INTO {t} (id, {', '.join(NAMES)}) VALUES (1, {values})" for t in tables[:2]),
        *(f"INSERT INTO {table} (id) VALUES (2)" for table in tables[:2]),
        *(f"INSERT INTO documents VALUES ({n}, {j})" for n, j in enumerate(documents())),
        f"SET @all = _utf8mb4 x'{characters}'",
        f"INSERT INTO letters VALUES ({', '.join(f'CONVERT(@all USING {c})' for c in charsets)})",
    ]
    mydb.execute(*writes)
    follow(shop, tables, types={f"texts.{name}": "string" for name in NAMES})
    mydb.execute(*(f"DELETE FROM {table}" for table in tables), *writes)
    shop.wait()

    loads = {}
    for table in tables:
        changes = shop.changes(table)
        assert changes[f"{META}sch"].n_unique() == 1
        loads[table], deleted, streamed = data(changes).iter_slices(len(changes) // 3)
        for column in loads[table].columns:
            assert_frame_equal(
                streamed.select(column), loads[table].select(column), check_exact=True
            )
        assert_frame_equal(deleted, streamed, check_exact=True)
    for name, (sql_type, _, dtype, value, text) in zip(NAMES, CASES, strict=True):
        typed, as_text = loads["typed"][name], loads["texts"][name]
        assert (typed.dtype, typed[0], as_text[0]) == (dtype, value, text), sql_type
    assert set(loads["typed"].drop("id", NAMES[-1]).row(1)) == {None}
    assert loads["documents"]["j"].str.len_bytes().max() > 100_000
    assert warnings(shop) == ""


def test_dates_that_are_no_days(tdk, mydb):
    lax = "SET sql_mode = 'ALLOW_INVALID_DATES'"
    zeros = "INSERT INTO zeros VALUES (1, 0, 0, 0)"
    mydb.execute(
        lax,
        "CREATE TABLE zeros (id int PRIMARY KEY, d date NOT NULL, m datetime, s timestamp)",
        "CREATE TABLE odd (id int PRIMARY KEY, d date)",
        "CREATE TABLE keyed (d date PRIMARY KEY)",
    )
    shop = connect(tdk, mydb)
    tables = ["zeros", "odd", "keyed"]

    def streams(prefix, **options):
        return "".join(stream(prefix + t, [t], [prefix + t], **options) for t in tables)

    shop.register(streams("log_"))
    for table in tables:
        shop.wait(f"log_{table}")
    mydb.execute(
        *[lax, zeros, "INSERT INTO keyed VALUES (0)", "INSERT INTO odd VALUES (1, '2031-02-28')"],
        "INSERT INTO odd VALUES (2, '2031-02-30'), (3, '2031-00-09')",
    )
    shop.register(streams("load_"), bundle="load")
    for way in ("log_", "load_"):
        shop.wait(f"{way}zeros")
        assert data(shop.changes(f"{way}zeros")).rows() == [(1, None, None, None)]
        assert "3 zero dates have been read as null, in d, m, s" in warnings(shop, f"{way}zeros")
        assert "key d=0000-00-00" in failure(shop, "VALUE_ERROR", f"{way}keyed")
        error = failure(shop, "VALUE_ERROR", f"{way}odd")
        assert f"table {mydb.name}.odd, column d, key id=2" in error
        assert 'types={"d": "string"}' in error
    for name in ("load_keyed", "load_odd", "log_keyed"):
        shop.run("stream disable --name", name)

    # The stream goes on from the same transaction.
    shop.register(streams("log_", types={"d": "string"}), "--update")
    mydb.execute("UPDATE odd SET d = NULL WHERE id = 3")
    shop.wait("log_odd")
    assert shop.changes("log_odd").select("id", "d", f"{OLD}d").rows() == [
        (1, "2031-02-28", None),
        (2, "2031-02-30", None),
        (3, "2031-00-09", None),
        (3, None, "2031-00-09"),
    ]

    # Another column's first zero date is told at once, however many came before it.
    mydb.execute(lax, "ALTER TABLE zeros ADD late date", "INSERT INTO zeros VALUES (2, 0, 0, 0, 0)")
    shop.wait("load_zeros")
    assert "in d, m, s, late" in warnings(shop, "load_zeros")
