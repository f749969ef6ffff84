"""Writes the file sets on which the Rust reader and the Python reader are both tested.

A case is a folder. `0.parquet`, `1.parquet`, ... are its files in row order, `whole.parquet` is
what reading them must give, and `case.json` has the columns' types and which files have drifted.
After changing a case here, run this file.
"""

import json
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

MOMENT = datetime(2031, 2, 3, 4, 5, 6, 789000)
NAN = float("nan")


def write(name, files, whole, drifted, deleted=None):
    """`files` are Arrow tables, as from a stream, or frames, as from a function.

    `whole` maps each column to its type, as Python text, and its values. A case with `deleted`, the
    positions of such rows in each file, is a Merge table: it hides the columns not in `whole`.
    """
    folder = Path(__file__).with_name(name)
    folder.mkdir(exist_ok=True)
    for number, file in enumerate(files):
        if isinstance(file, pa.Table):
            pq.write_table(file, folder / f"{number}.parquet")
        else:
            file.write_parquet(folder / f"{number}.parquet")
    frame(whole).write_parquet(folder / "whole.parquet")
    case = {"columns": {column: kind for column, (kind, _) in whole.items()}, "drifted": drifted}
    if deleted:
        case["deleted"] = deleted
    (folder / "case.json").write_text(json.dumps(case, indent=2) + "\n")


def frame(columns):
    return pl.DataFrame(
        pl.Series(name, values, dtype=eval(kind, vars(pl)))
        for name, (kind, values) in columns.items()
    )


def changes(name, columns):
    """A case of two files with a row each, whose columns all change type."""
    files = [
        pa.table(
            {column: pa.array([row[n][1]], row[n][0]) for column, row in columns.items()},
        )
        for n in (0, 1)
    ]
    write(name, files, {column: row[2] for column, row in columns.items()}, [True, True])


EVERY_TYPE = {
    "null": ("Null", [None, None]),
    "boolean": ("Boolean", [True, None]),
    "int8": ("Int8", [-128, None]),
    "uint64": ("UInt64", [2**64 - 1, None]),
    "float16": ("Float16", [0.5, None]),
    "float64": ("Float64", [NAN, None]),
    "decimal": ("Decimal(38, 2)", [Decimal("-1.50"), None]),
    "text": ("String", ["é", None]),
    "binary": ("Binary", [b"\0\xff", None]),
    "date": ("Date", [-735_160, 3_663_382]),
    "time": ("Time", [time(23, 59, 59, 1), None]),
    "naive": ("Datetime('ns')", [MOMENT, None]),
    "zoned": ("Datetime('ms', 'Europe/Madrid')", [MOMENT.replace(tzinfo=UTC), None]),
    "duration": ("Duration('us')", [timedelta(seconds=-1.5), None]),
    "categorical": ("Categorical", ["x", None]),
    "enum": ("Enum(['b', 'a;é'])", ["a;é", None]),
    "list": ("List(Categorical)", [["x", None], None]),
    "array": ("Array(Int8, 2)", [[1, 2], None]),
    "struct": ("Struct({'a': Int64, 'b': List(String)})", [{"a": 1, "b": []}, None]),
    "map": ("Map(String, Int64)", [{"k": 1}, None]),
}
write(
    "every_type",
    [frame(EVERY_TYPE), frame(EVERY_TYPE).clear(), frame(EVERY_TYPE)],
    {name: (kind, values * 2) for name, (kind, values) in EVERY_TYPE.items()},
    [False, False, False],
)

write(
    "every_type_is_new",
    [frame({"null": ("Null", [None])}), frame(EVERY_TYPE)],
    {name: (kind, [None, *values]) for name, (kind, values) in EVERY_TYPE.items()},
    [True, False],
)

write(
    "columns_come_and_go",
    [
        pa.table({"id": [1], "gone": ["x"], "@td.cdc.meta.op": ["i"]}),
        pa.table({"^new.*$": [True], "id": [2], "@td.cdc.meta.op": ["u"]}),
        pa.table({"id": [3], "gone": ["y"], "^new.*$": [False], "@td.cdc.meta.op": ["d"]}),
    ],
    {
        "id": ("Int64", [1, 2, 3]),
        "gone": ("String", ["x", None, "y"]),
        "^new.*$": ("Boolean", [None, True, False]),
        "@td.cdc.meta.op": ("String", ["i", "u", "d"]),
    },
    [True, True, False],
)

changes(
    "types_widen",
    {
        "null": [(pa.null(), None), (pa.string(), "x"), ("String", [None, "x"])],
        "int": [(pa.int16(), -1), (pa.int64(), 2**40), ("Int64", [-1, 2**40])],
        "sign": [(pa.uint8(), 255), (pa.int8(), -1), ("Int16", [255, -1])],
        "huge": [(pa.uint64(), 2**64 - 1), (pa.int8(), -1), ("Decimal(20, 0)", [2**64 - 1, -1])],
        "float": [(pa.float32(), 0.5), (pa.float64(), 0.1), ("Float64", [0.5, 0.1])],
        "mixed": [(pa.int32(), 7), (pa.float32(), 0.5), ("Float64", [7.0, 0.5])],
        "decimal": [
            (pa.decimal128(12, 2), Decimal("1.50")),
            (pa.decimal128(6, 4), Decimal("0.0001")),
            ("Decimal(14, 4)", [Decimal("1.5"), Decimal("0.0001")]),
        ],
        "list": [
            (pa.list_(pa.int32()), [1, None]),
            (pa.list_(pa.int64()), [2**40]),
            ("List(Int64)", [[1, None], [2**40]]),
        ],
        "struct": [
            (pa.struct({"a": pa.int8(), "b": pa.string()}), {"a": 1, "b": "x"}),
            (pa.struct({"c": pa.bool_(), "a": pa.int64()}), {"c": True, "a": 2}),
            (
                "Struct({'a': Int64, 'b': String, 'c': Boolean})",
                [{"a": 1, "b": "x", "c": None}, {"a": 2, "b": None, "c": True}],
            ),
        ],
    },
)

changes(
    "types_become_text",
    {
        name: [(kind, value), (pa.string(), "x"), ("String", [text, "x"])]
        for name, (kind, value, text) in {
            "boolean": (pa.bool_(), True, "true"),
            "int": (pa.int64(), -(2**63), "-9223372036854775808"),
            "float": (pa.float32(), 0.1, "0.1"),
            "large": (pa.float64(), 1e20, "1e+20"),
            "small": (pa.float64(), 1.5e-7, "1.5e-7"),
            "nan": (pa.float64(), NAN, "NaN"),
            "decimal": (pa.decimal128(5, 2), Decimal("-0.50"), "-0.50"),
            "date": (pa.date32(), date(2031, 2, 3), "2031-02-03"),
            "naive": (pa.timestamp("us"), MOMENT, "2031-02-03 04:05:06.789000"),
            "zoned": (pa.timestamp("us", "UTC"), MOMENT, "2031-02-03 04:05:06.789000+00:00"),
        }.items()
    },
)

write(
    "rows_are_deleted",
    [pl.DataFrame({"id": ids}) for ids in ([0, 1, 2], [3], [4, 5], [6, 7, 8])],
    {"id": ("Int64", [1, 4, 5, 6, 8])},
    [False, False, False, False],
    deleted=[[0, 2], [0], [], [1]],
)

write(
    "columns_are_hidden",
    [
        pa.table({"id": pa.array([1, 2], pa.int32()), "@td.cdc.meta.op": ["i", "i"]}),
        pa.table({"id": [1, 3], "v": [None, "x"], "@td.cdc.meta.ord": [0, 1]}),
    ],
    {"id": ("Int64", [2, 3]), "v": ("String", [None, "x"])},
    [True, True],
    deleted=[[0], [0]],
)
