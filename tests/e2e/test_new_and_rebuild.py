"""What `NEW` gives of an Append or Merge table, and starting such tables afresh."""

import polars as pl
import pytest

from e2e.table_helpers import APPEND, MERGE, UNCHANGED, Reader, Writer, changes, kept, listed, rows
from harness import OP

LEDGER = """
    @transformer(["numbers@NEW"], [{output}])
    def ledger(new):
        return concat(new).select(id=col("n"), v=col("n") * {factor})

    @transformer(["t@NEW"], [Append("copies")])
    def copy(new):
        return concat([frame.select("id", "v") for frame in new]).drop_nulls("id")
"""


def steps(frame):
    return frame.select(OP, "id", "v").rows()


def test_new_of_an_append_table_is_what_it_holds_and_then_the_added_rows(lab):
    put = Writer(lab, APPEND)
    put({"id": [1]})
    put({"id": [2]})
    look = Reader(lab, "t@NEW", by_hand=True)

    assert pl.concat(look())["id"].to_list() == [1, 2]
    put({"id": [3, 4]})
    put({"id": [5]})
    assert [frame["id"].to_list() for frame in look()] == [[3, 4], [5]]
    assert look() == []


def test_new_of_a_merge_table_is_what_it_holds_as_inserts_and_then_the_changes(lab):
    put = Writer(lab, MERGE)
    put(changes(("i", 1, "a"), ("i", 2, "b"), ("i", 3, "c")))
    put(changes(("d", 1, None), ("u", 2, "d")))
    look = Reader(lab, "t@NEW", by_hand=True)

    assert sorted(steps(pl.concat(look()))) == [("i", 2, "d"), ("i", 3, "c")]
    put(changes(("u", 2, None, ["v"]), ("d", 3, None, []), columns=("id", "v", UNCHANGED)))
    put(changes(("t", None, None), ("i", 4, "e"), ("u", 4, "f")))
    assert list(map(steps, look())) == [
        [("u", 2, "d"), ("d", 3, None)],
        [("t", None, None), ("i", 4, "e"), ("u", 4, "f")],
    ]
    assert look() == []


def test_a_merge_of_another_merges_new_follows_it_from_any_start(lab):
    put = Writer(lab, MERGE)
    put(changes(("i", 1, "a"), ("i", 2, "b"), ("i", 3, "c")))
    lab.register("""
        @transformer(["t@NEW"], [Merge("shouted", keys=["id"])])
        def shout(new):
            return concat(new, how="diagonal_relaxed").with_columns(col("v").str.to_uppercase())
    """)

    put(changes(("d", 1, None), ("u", 2, "d")))
    put(changes(("u", 2, None, ["v"]), ("d", 3, None, []), columns=("id", "v", UNCHANGED)))
    put(changes(("t", None, None), ("i", 4, "e")))

    assert list(map(rows, lab.history("shouted"))) == [[(2, "D"), (3, "C")], [(2, "D")], [(4, "E")]]


def test_appending_rows_that_would_come_again_draws_a_warning(shop):
    shop.publish(["t"], outputs=["streamed"])
    Writer(shop, 'Append("appended")', name="append")
    Writer(shop, 'Merge("merged", keys=["id"])', name="merge")
    Writer(shop, '"plain"', name="replace")

    def warnings(reference, output='Append("out")'):
        path = shop.write(f"""
            @transformer([{reference!r}], [{output}], trigger_by=TablesTrigger(tables=[]))
            def copy(frames):
                return frames
        """)
        return shop.run("fn register --update --path", path).stderr

    for table in ("streamed", "appended", "merged"):
        warning = warnings(table)
        assert table in warning
        assert "NEW" in warning
        assert warnings(f"{table}@NEW") == ""
    assert warnings("plain") == ""
    assert warnings("merged", output='"replaced"') == ""


def test_mode_and_keys_change_only_with_a_rebuild(lab):
    put = Writer(lab, MERGE)
    put({"id": [1, 2], "v": ["a", "a"]})
    by_value = 'Merge("t", keys=["v"])'

    for output in (APPEND, '"t"', by_value, 'Merge("t", keys=["id", "v"])'):
        assert "--rebuild" in lab.refusal(put.source(output), "--update")
    put({"id": [3], "v": ["a"]})
    assert rows(lab.read("t")) == [(1, "a"), (2, "a"), (3, "a")]

    lab.run("fn update --name put --rebuild --yes --path", lab.write(put.source(by_value)))
    put({"id": ["x", "y"], "v": ["b", "b"]})
    assert rows(lab.read("t")) == [("y", "b")]
    assert rows(lab.read("t@1")) == [(1, "a"), (2, "a")]
    assert listed(lab)["keys"] == ["v"]


def test_a_function_cannot_take_a_table_over_in_another_mode_unawares(lab):
    put = Writer(lab, MERGE)
    put({"id": [1]})
    lab.run("fn delete --name put")

    assert "--rebuild" in lab.refusal(put.source(APPEND))
    Writer(lab, MERGE, name="heir")({"id": [1, 2]})
    assert rows(lab.read("t")) == [(1,), (2,)]


def test_a_rebuild_without_yes_says_what_it_would_do_and_does_nothing(lab):
    lab.register(LEDGER.format(output=APPEND, factor=10))
    lab.trigger("count")
    before = lab.json("fn list")
    path = lab.write(LEDGER.format(output=APPEND, factor=100))

    asked = lab.run("fn update --name ledger --rebuild --path", path)

    for word in ("ledger", "copy", "--yes"):
        assert word in asked.stdout + asked.stderr
    assert lab.json("fn list") == before
    lab.trigger("count")
    assert lab.read("t").rows() == lab.read("copies").rows() == [(1, 10), (2, 20)]


def test_a_rebuild_starts_afresh_here_and_downstream_once_and_keeps_older_versions(lab, server):
    lab.register(LEDGER.format(output=MERGE, factor=10))
    look = Reader(lab, "t@NEW")
    lab.trigger("count")
    lab.trigger("count")
    path = lab.write(LEDGER.format(output=MERGE, factor=100))

    lab.run("fn update --name ledger --rebuild --yes --path", path)
    server.restart()
    assert kept(lab) == [1, 2]
    lab.trigger("ledger")

    first, *rest = steps(pl.concat(look.seen))
    assert (first, sorted(rest)) == (("t", None, None), [("i", 1, 100), ("i", 2, 200)])
    lab.trigger("count")
    for table in ("t", "copies"):
        assert rows(lab.read(table)) == [(1, 100), (2, 200), (3, 300)]
        assert rows(lab.read(f"{table}@2")) == [(1, 10), (2, 20)]


@pytest.mark.parametrize("middle", ['"middle"', 'Append("middle")'])
@pytest.mark.parametrize("first", ["halfway", "last"])
def test_a_rebuild_doubles_no_row_whichever_function_runs_first(lab, middle, first):
    put = Writer(lab, '"t"')
    lab.register(f"""
        @transformer(["t@NEW"], [{middle}])
        def halfway(new):
            return concat(new)

        @transformer(["middle@NEW"], [Append("out")])
        def last(new):
            return concat(new)
    """)
    put({"id": [1]})
    put({"id": [2]})

    lab.run("fn update --name halfway --rebuild --yes")
    lab.trigger(first)
    lab.trigger("halfway")

    assert rows(lab.read("out")) == [(1,), (2,)]


def test_an_empty_frame_needs_no_key_once_the_table_has_one(lab):
    put = Writer(lab, MERGE)
    put({"id": [1]})
    put({})
    assert (kept(lab), rows(lab.read("t"))) == ([1, 2], [(1,)])
