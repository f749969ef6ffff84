"""Where a version came from, what was made from it, and what tables held at a past moment."""

import pytest

from e2e.common import insert

PIPELINE = """
    @transformer(["shop/t"], ["sizes"])
    def measure(changes):
        return changes.select(n=pl.len())

    @transformer([], ["rates"])
    def rate():
        return one(10)

    @transformer(["sizes", "rates"], ["bills"], TablesTrigger(tables=["sizes"]))
    def bill(sizes, rates):
        return one(n_of(sizes) * n_of(rates))
"""


@pytest.fixture
def report(tdk, shop, db):
    """A collection downstream of `shop/t`, after a batch of one row and a batch of two."""
    shop.publish(["t"], start_from="tail")
    report = tdk.collection("report")
    report.register(PIPELINE)
    report.trigger("rate")
    shop.wait()
    for rows in ([1], [2, 3]):
        insert(db, *rows)
        shop.wait()
    return report


def depths(lineage):
    return {f"{origin['table']}@{origin['version']}": origin["depth"] for origin in lineage}


def test_lineage_leads_back_to_the_source_position(report, shop, db):
    lineage = report.json("table lineage --name bills")

    assert depths(lineage) == {
        "report/bills@2": 0,
        "report/sizes@2": 1,
        "report/rates@1": 1,
        "shop/t@2": 2,
    }
    bill, batch = lineage[0], lineage[-1]
    assert (bill["function"], bill["source_position"]) == ("report/bill", None)
    assert bill["plan"] == batch["plan"] == shop.versions("t")[1]["plan"]
    assert bill["reads"] == [
        {"table": "report/sizes", "version": 2},
        {"table": "report/rates", "version": 1},
    ]
    earlier = report.json("table lineage --name bills@1")[-1]
    in_order = "SELECT %s::pg_lsn < %s::pg_lsn"
    assert db.value(in_order, earlier["source_position"], batch["source_position"])


def test_lineage_leads_forward_to_all_that_was_made(report, shop):
    from_batch = shop.json("table lineage --name t@1 --downstream")
    from_rate = report.json("table lineage --name rates --downstream")

    assert depths(from_batch) == {"shop/t@1": 0, "report/sizes@1": 1, "report/bills@1": 2}
    assert depths(from_rate) == {"report/rates@1": 0, "report/bills@1": 1, "report/bills@2": 1}


def test_lineage_names_the_code_that_ran(report):
    old = report.json("fn get --name bill")["code_hash"]
    report.register(PIPELINE.replace(" * ", " + "), "--update")
    new = report.json("fn get --name bill")["code_hash"]
    report.trigger("bill")

    hashes = [report.json(f"table lineage --name bills@{n}")[0]["code_hash"] for n in (2, 3)]

    assert old != new
    assert hashes == [old, new]


def test_a_moment_is_the_same_in_every_table(report, shop):
    first = shop.versions("t")[0]

    for moment in (["--at-plan", first["plan"]], ["--at", first["committed_at"]]):
        assert shop.read("t", *moment)["id"].to_list() == [1]
        assert report.rows("sizes", *moment) == [{"n": 1}]
        assert report.rows("rates", *moment) == report.rows("bills", *moment) == [{"n": 10}]
    assert report.rows("bills") == [{"n": 20}]
    assert report.rows("bills@HEAD~1") == report.rows("bills@INITIAL") == [{"n": 10}]


def test_a_version_that_does_not_exist_is_not_found(report):
    before_any_bill = report.versions("rates")[0]["plan"]

    assert "NOT_FOUND" in report.error("table data --name bills --at-plan", before_any_bill)
    assert "NOT_FOUND" in report.error("table data --name bills --at 2001-01-01T00:00:00Z")
    assert "NOT_FOUND" in report.error("table data --name bills@3")
    assert "NOT_FOUND" in report.error("table lineage --name bills@HEAD~2")


def test_the_graph_shows_every_function_and_table(report, tdk):
    graph = tdk.run("graph").stdout

    for name in ("shop/feed", "shop/t", "report/measure", "report/rates", "report/bills"):
        assert name in graph
    assert graph.index("shop/feed") < graph.index("report/measure") < graph.index("report/bills")
    assert "shop/feed" not in report.run("graph").stdout
