"""Which versions a table keeps, and what reading another one says."""

import pytest
from pyarrow import ArrowException

from e2e.table_helpers import (
    APPEND,
    EAGER,
    MERGE,
    Collector,
    Reader,
    Writer,
    files_with,
    kept,
    listed,
    rows,
    wait_until_kept,
)
from harness import until
from harness.tables import fetch

pytestmark = pytest.mark.server(**EAGER)


def write_versions(put, ids):
    return [put({"id": [id_]}) for id_ in ids]


def test_an_expired_version_is_an_error_that_names_the_oldest_left(lab, tdk, server):
    plans = write_versions(Writer(lab, APPEND), range(1, 6))
    Reader(lab, "t@2", by_hand=True)

    lab.run("table retain --name t --keep-versions 2")
    wait_until_kept(lab, [4, 5])
    server.restart()

    with pytest.raises(ArrowException) as over_flight:
        fetch(server, "lab/t@3")
    for error in (
        lab.error("table data --name t@3"),
        lab.error("table download --name t@1 --file t.parquet"),
        lab.error("table schema --name t@HEAD~2"),
        lab.error("table data --name t --at-plan", plans[0]["id"]),
        lab.error("table data --name t --at", plans[2]["created_at"]),
        tdk.error("sql --at-plan", plans[0]["id"], "SELECT * FROM lab.t"),
        lab.trigger("look", status=8)["runs"][0]["error"],
        str(over_flight.value),
    ):
        assert "VERSION_EXPIRED" in error
        assert "lab/t" in error
        assert "4" in error.partition("oldest")[2], error
    assert not (tdk.folder / "t.parquet").exists()
    assert kept(lab) == [4, 5]
    assert [frame["id"].to_list() for frame in lab.history("t")] == [[1, 2, 3, 4], [1, 2, 3, 4, 5]]


def test_a_version_stays_while_either_limit_or_the_head_needs_it(lab, tdk):
    collector = Collector(tdk)
    put = Writer(lab, MERGE)
    write_versions(put, range(1, 5))

    lab.run("table retain --name t --keep-versions 1 --keep-days 1")
    collector.wait()
    assert kept(lab) == [1, 2, 3, 4]

    lab.run("table retain --name t --keep-versions 3 --keep-days 0")
    wait_until_kept(lab, [2, 3, 4])

    lab.run("table retain --name t --keep-days 0.00001")
    put({"id": [5]})
    wait_until_kept(lab, [5])
    collector.wait()
    assert rows(lab.read("t")) == [(1,), (2,), (3,), (4,), (5,)]


def test_the_defaults_and_the_ways_back_to_them(lab, tdk):
    collector = Collector(tdk)
    put = Writer(lab, APPEND)
    everything = {"keep_versions": None, "keep_days": None}
    a_week = everything | {"keep_days": 7}
    assert (listed(lab, "numbers")["retention"], listed(lab)["retention"]) == (everything, a_week)

    for table in ("numbers", "t"):
        lab.run("table retain --keep-versions 1 --name", table)
    lab.run("table retain --name numbers --default")
    lab.run("table retain --name t --keep-all")
    for id_ in (1, 2):
        lab.trigger("count")
        put({"id": [id_]})
    collector.wait()

    assert kept(lab) == kept(lab, "numbers") == [1, 2]
    assert listed(lab, "numbers")["retention"] == listed(lab)["retention"] == everything
    lab.run("table retain --name t --default")
    assert listed(lab)["retention"] == a_week


def test_a_retention_that_makes_no_sense_is_refused(lab):
    before = listed(lab, "numbers")

    for flags in (
        "",
        "--keep-versions=-1",
        "--keep-days=-1",
        "--keep-days nan",
        "--keep-all --keep-days 1",
        "--keep-all --default",
    ):
        refused = lab.run(f"table retain --name numbers {flags}", status=None)
        assert refused.returncode in (1, 2), flags
        assert "keep" in refused.stderr
    assert "NOT_FOUND" in lab.error("table retain --name absent --keep-all")

    assert listed(lab, "numbers") == before


def test_a_new_reader_holds_the_versions_that_it_has_not_consumed(lab, tdk):
    collector = Collector(tdk)
    put = Writer(lab, APPEND)
    look = Reader(lab, "t@NEW")
    lab.run("table retain --name t --keep-versions 1")
    write_versions(put, [1, 2])

    lab.run("fn disable --name look")
    write_versions(put, [3, 4, 5])
    collector.wait()
    assert kept(lab) == [3, 4, 5]
    lab.run("fn enable --name look")
    assert [frame["id"].item() for frame in look()] == [3, 4, 5]
    wait_until_kept(lab, [5])

    lab.run("fn disable --name look")
    write_versions(put, [6, 7])
    lab.run("fn delete --name look")
    wait_until_kept(lab, [7])


def test_a_late_reader_of_a_plain_table_gets_the_retained_versions(lab):
    write_versions(Writer(lab, '"t"'), range(1, 5))
    lab.run("table retain --name t --keep-versions 2")
    wait_until_kept(lab, [3, 4])

    for name, reference in [("new", "t@NEW"), ("every", "t@INITIAL..HEAD")]:
        assert [frame["id"].item() for frame in Reader(lab, reference, name)()] == [3, 4]


def test_table_list_shows_the_rows_held_and_the_bytes_kept(lab, server):
    put = Writer(lab, '"t"')
    for size in (3000, 2000, 1000):
        put({"id": range(size)})

    def stored_bytes():
        return sum(file.stat().st_size for file in files_with(server, "id"))

    assert (listed(lab)["head"]["rows"], listed(lab)["bytes_kept"]) == (1000, stored_bytes())
    lab.run("table retain --name t --keep-versions 1")
    until(lambda: list(files_with(server, "id").values()) == [1000], "the older files to go")
    assert (listed(lab)["head"]["rows"], listed(lab)["bytes_kept"]) == (1000, stored_bytes())


def test_lineage_outlives_a_version(lab):
    first, _ = write_versions(Writer(lab, APPEND), [1, 2])
    lab.run("table retain --name t --keep-versions 1")
    wait_until_kept(lab, [2])
    assert lab.json("table lineage --name t@1")[0]["plan"] == first["id"]
