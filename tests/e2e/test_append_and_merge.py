"""What an Append or Merge table holds after each kind of frame, and which frames it refuses."""

from datetime import date
from decimal import Decimal

import polars as pl
import pytest

from e2e.postgres_helpers import OLD
from e2e.table_helpers import APPEND, MERGE, UNCHANGED, Writer, changes, kept, listed, rows
from harness import OP

both_modes = pytest.mark.parametrize("output", [APPEND, MERGE], ids=["append", "merge"])


def test_append_keeps_every_row_in_order(lab):
    put = Writer(lab, APPEND)

    put({"id": [3, 1]})
    put(pl.DataFrame(schema={"id": pl.Int64}))
    put({"id": [1, None]})

    assert [frame["id"].to_list() for frame in lab.history("t")] == [
        [3, 1],
        [3, 1],
        [3, 1, 1, None],
    ]
    assert listed(lab)["head"]["rows"] == 4


def test_append_keeps_change_rows_as_they_are(lab):
    log = changes(("i", 1, "a"), ("d", 1, None), ("t", None, None))

    Writer(lab, APPEND)(log)

    assert lab.read("t").equals(log)


def test_without_an_op_each_row_is_an_upsert_and_the_last_wins(lab):
    put = Writer(lab, MERGE)

    put({"id": [1, 2, 1], "v": ["a", "b", "c"]})
    put({"id": [2, 3], "v": [None, "d"]})

    assert list(map(rows, lab.history("t"))) == [
        [(1, "c"), (2, "b")],
        [(1, "c"), (2, None), (3, "d")],
    ]
    assert listed(lab)["head"]["rows"] == 3


def test_ops_apply_in_order(lab):
    put = Writer(lab, MERGE)

    put(changes(("i", 1, "a"), ("i", 2, "b"), ("u", 3, "absent"), ("i", 1, "again")))
    put(changes(("d", 1, None), ("d", 9, None), ("d", 2, None), ("i", 2, "back")))
    put(changes(("i", 4, "x"), ("t", None, None), ("i", 5, "y"), ("i", 6, "z"), ("d", 6, None)))
    put(changes(("d", 5, "y")))

    history = lab.history("t")
    assert list(map(rows, history)) == [
        [(1, "again"), (2, "b"), (3, "absent")],
        [(2, "back"), (3, "absent")],
        [(5, "y")],
        [],
    ]
    assert all(frame.columns == ["id", "v"] for frame in history)
    assert [column["name"] for column in lab.json("table schema --name t")] == ["id", "v"]


def test_the_order_columns_decide_over_the_frames_order(lab):
    frame = changes(("u", 1, "last"), ("i", 2, "kept"), ("u", 1, "second"), ("t", None, None))
    order = {
        "@td.cdc.meta.seg": pl.Series([10**30, 9, 10**30, 9]).cast(pl.Decimal(38, 0)),
        "@td.cdc.meta.ord": pl.Series([10, 1, 2, 0]),
    }

    Writer(lab, MERGE)(frame.with_columns(**order))

    assert rows(lab.read("t")) == [(1, "last"), (2, "kept")]


def test_composite_and_text_keys_compare_whole_and_by_bytes(lab):
    keys = [("ab", "c"), ("a", "bc"), ("", "abc"), ("AB", "c"), ("ab ", "c"), ("ab\0", "c")]
    keys += [("\u00e9", ""), ("e\u0301", ""), ("x" * 500 + "1", ""), ("x" * 500 + "2", "")]
    put = Writer(lab, 'Merge("t", keys=["a", "b"])')

    put(changes(*(("i", *key, 0) for key in keys), columns="abn"))
    put(changes(("d", *keys[0], 0), ("u", *keys[6], 1), ("u", *keys[9], 1), columns="abn"))

    expected = [(*key, int(key in (keys[6], keys[9]))) for key in keys[1:]]
    assert rows(lab.read("t"), "a", "b") == sorted(expected)


def test_keys_of_other_types(lab):
    keys = {
        "day": [date(2031, 2, 3), date(1969, 1, 1)],
        "price": [Decimal("-1.50"), Decimal("1.50")],
        "raw": [b"\xff\0", b""],
        "flag": [True, False],
        "large": pl.Series([2**64 - 1, 1], dtype=pl.UInt64),
    }
    put = Writer(lab, f'Merge("t", keys={list(keys)})')

    put(keys | {"n": [1, 2]})
    put(pl.DataFrame(keys | {"n": [3, 4]}).head(1))

    assert sorted(lab.read("t")["n"]) == [2, 3]


@pytest.mark.both_modes
def test_a_changed_key_removes_the_old_one_and_takes_its_unchanged_values(lab):
    columns = ("id", "v", f"{OLD}id", UNCHANGED)
    put = Writer(lab, MERGE)
    put(changes(("i", 1, "a"), ("i", 2, "b"), ("i", 3, "c"), ("i", 4, "d")))

    put(
        changes(
            ("u", 9, None, 1, ["v"]),
            ("u", 1, None, 2, ["v"]),
            ("u", 2, None, 9, ["v"]),
            ("u", 3, None, None, ["v"]),
            ("u", 4, None, 4, []),
            columns=columns,
        )
    )

    assert rows(lab.read("t")) == [(1, "b"), (2, "a"), (3, "c"), (4, None)]


@both_modes
def test_columns_come_and_go_and_types_widen(lab, output):
    narrow = {"id": pl.Int16, "x": pl.Float32, "price": pl.Decimal(4, 1), "later": pl.Null}
    wide = {"id": pl.Int64, "x": pl.Float64, "price": pl.Decimal(9, 2), "later": pl.Date}
    old = pl.DataFrame([(1, 0.5, Decimal("1.5"), None)], narrow, orient="row")
    new = pl.DataFrame([(2**40, 0.1, Decimal("2.25"), date(2031, 2, 3))], wide, orient="row")
    put = Writer(lab, output)

    put(old.with_columns(gone=pl.lit("g")))
    put(new.with_columns(added=True).select("added", *reversed(wide)))
    put(old.with_columns(id=pl.lit(2, pl.Int8)))

    table = lab.read("t")
    assert dict(table.schema) == wide | {"gone": pl.String, "added": pl.Boolean}
    assert rows(table.select(*wide, "gone", "added")) == [
        (1, 0.5, Decimal("1.50"), None, "g", None),
        (2, 0.5, Decimal("1.50"), None, None, None),
        (2**40, 0.1, Decimal("2.25"), date(2031, 2, 3), None, True),
    ]
    assert dict(lab.read("t@1").schema) == narrow | {"gone": pl.String}


def test_a_key_is_still_found_after_its_type_has_widened(lab):
    put = Writer(lab, MERGE)

    put({"id": pl.Series([-1, 2], dtype=pl.Int16), "v": ["a", "b"]})
    put({"id": [-1, 2**40], "v": ["c", "d"]})
    put({"id": pl.Series([2], dtype=pl.Int8), "v": ["e"]})

    assert rows(lab.read("t")) == [(-1, "c"), (2, "e"), (2**40, "d")]


def test_a_frame_that_cannot_be_merged_is_refused_by_name_and_changes_nothing(lab):
    put = Writer(lab, MERGE)
    put({"id": [1, 2], "v": ["a", "b"]})
    good = ("d", 1, "a")
    renamed = changes(("u", 2, None, ["v"]), columns=("id", "renamed", UNCHANGED))

    for frame, words in [
        ({"id": [1, None], "v": ["x", "y"]}, ["id", "null"]),
        (changes(good, ("d", None, None)), ["id", "null"]),
        (changes(good, ("upsert", 2, "x")), [OP, "upsert"]),
        (changes(good, (None, 2, "x")), [OP]),
        ({"key": [1], "v": ["x"]}, ["id"]),
        (renamed, ["unchanged", "v"]),
    ]:
        error = put.refusal(frame)
        assert error.startswith("INVALID_MERGE"), error
        assert all(word in error for word in words), error

    assert kept(lab) == [1]
    put({"id": [1], "v": ["c"]})
    assert rows(lab.read("t")) == [(1, "c"), (2, "b")]


@both_modes
def test_an_incompatible_type_is_refused_by_name_and_changes_nothing(lab, output):
    put = Writer(lab, output)
    put({"id": [1], "amount": [5]})

    for amount in ("five", 5.5, date(2031, 2, 3), [5]):
        error = put.refusal({"id": [1], "amount": [amount], "extra": [0]})
        assert error.startswith("SCHEMA_MISMATCH"), error
        assert "amount" in error

    assert kept(lab) == [1]
    put({"id": [2], "amount": [6]})
    assert rows(lab.read("t")) == [(1, 5), (2, 6)]


@pytest.mark.parametrize("column", [OP, UNCHANGED])
def test_a_run_that_drops_a_change_column_it_was_given_fails_with_the_way_out(lab, column):
    source = """
        @transformer(["log@NEW"], [Merge("t", keys=["id"])])
        def mirror(log):
            return concat(log).drop({dropped!r})
    """
    put = Writer(lab, '"log"')
    lab.register(source.format(dropped=[column]))
    log = changes(("i", 1, "a", []), ("u", 1, None, ["v"]), columns=("id", "v", UNCHANGED))

    failed = put(log, status=8)["runs"][1]

    assert failed["error"].startswith("INVALID_MERGE")
    assert column in failed["error"]
    assert "keep" in failed["error"].lower()
    assert kept(lab) == kept(lab, "log") == []
    lab.register(source.format(dropped=[]), "--update")
    put(log)
    assert rows(lab.read("t")) == [(1, "a")]


def test_a_failed_plan_leaves_no_trace_in_a_table_that_it_had_merged(lab, tdk):
    put = Writer(lab, MERGE)
    put({"id": [1, 2], "v": ["a", "b"]})
    lab.register("""
        @transformer(["t"], ["checked"])
        def check(t):
            assert is_open("mended")
    """)

    put(changes(("d", 1, None), ("u", 2, "lost"), ("i", 3, "lost")), status=8)
    tdk.gate("mended").open()
    put({"id": [3, 2], "v": ["c", "d"]})

    assert rows(lab.read("t")) == [(1, "a"), (2, "d"), (3, "c")]


def test_none_leaves_the_table_as_it_is(lab):
    lab.register("""
        @transformer(["numbers"], [Append("all_odd"), Merge("each_odd", keys=["n"])])
        def odd(number):
            return (number, number) if n_of(number) % 2 else (None, None)
    """)

    for _ in range(3):
        lab.trigger("count")

    for table in ("all_odd", "each_odd"):
        assert [rows(frame, "n") for frame in lab.history(table)] == [[(1,)], [(1,), (3,)]]


def test_a_merge_table_that_is_returned_untouched_brings_no_deleted_row(lab):
    put = Writer(lab, MERGE)
    lab.register("""
        @transformer(["t"], ["plain", Append("appended"), Merge("merged", keys=["id"])])
        def copy(t):
            return t, t, t
    """)

    put(changes(("i", 1, "a"), ("i", 2, "b"), ("i", 3, "c")))
    put(changes(("d", 1, None), ("u", 2, "d")))

    before, after = [(1, "a"), (2, "b"), (3, "c")], [(2, "d"), (3, "c")]
    assert rows(lab.read("plain")) == after
    assert sorted(lab.read("appended").rows()) == sorted(before + after)
    assert rows(lab.read("merged")) == [(1, "a"), *after]
