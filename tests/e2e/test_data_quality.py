"""Data quality through the server: its tables are outputs that commit with the plan."""

from e2e.common import insert, runs
from harness import OP

JUDGED_COUNT = """
    from tabsdatak.dataquality import *

    @transformer(["numbers"], ["around"], on_tables=[DataQuality(
        "around",
        [IsBetween("n", 0, 2)],
        [Fail(AnyFailed(), RowCountThreshold(2)), Summary(), Filter(AnyFailed(), "rejects", "all")],
    )])
    def around(numbers):
        n = n_of(numbers)
        return None if n == 1 else pl.DataFrame({"n": [n - 1, n, n + 1]})

    @transformer(["rejects"], ["alerts"])
    def alert(rejects):
        return rejects.select("n")
"""
WRITTEN = ["around", "around_dq_summary", "rejects", "alerts"]


def test_the_tables_of_a_transformers_action_commit_together_or_not_at_all(lab):
    def version_counts():
        return [len(lab.versions(table)) for table in WRITTEN]

    lab.register(JUDGED_COUNT)

    lab.trigger("count")
    assert version_counts() == [0, 0, 0, 0]

    lab.trigger("count")
    assert lab.rows("around") == [{"n": 1}, {"n": 2}]
    assert lab.rows("rejects") == [{"n": 3, "@td.dq.n_is_between": 0}]
    assert lab.rows("alerts") == [{"n": 3}]
    assert lab.read("around_dq_summary").select("true_count", "false_count").rows() == [(2, 1)]

    error = runs(lab.trigger("count", status=8))["around"]["error"]
    assert error.startswith("QUALITY_FAILED")
    assert "table around: 2 of 3 rows met AnyFailed" in error
    assert version_counts() == [1, 1, 1, 1]
    assert lab.rows("numbers") == [{"n": 2}]


def test_a_table_that_an_action_names_has_one_writer(lab):
    source = """
        from tabsdatak.dataquality import *

        @transformer([], ["x"], on_tables=[DataQuality("x", [IsNull()], [Enrich("numbers")])])
        def rival():
            return one(1)
    """
    assert "lab/count" in lab.refusal(source)


def test_a_stream_sets_bad_rows_aside_and_keeps_its_deletes(shop, db):
    insert(db, 1)
    shop.register("""
        from tabsdatak.dataquality import *

        @stream_publisher(
            PostgresCdcStreamSrc(["t"], "judged", "full"), ["t"], low_latency=True,
            batch_max_secs=0.1,
            on_tables=[DataQuality("t", [Matches("v", "^v")], [Filter(AnyFailed(), "bad")])],
        )
        def feed(t):
            return concat(t)
    """)
    shop.wait()

    db.execute("INSERT INTO t VALUES (2, 'x'), (3, NULL), (4, 'v4'); DELETE FROM t WHERE id = 1")
    db.execute("TRUNCATE t")
    shop.wait()

    passed = [("i", 1), ("i", 4), ("d", 1), ("t", None)]
    assert shop.changes("t").select(OP, "id").rows() == passed
    assert shop.changes("bad").select(OP, "id").rows() == [("i", 2), ("i", 3)]


def test_a_stream_that_fails_its_rules_is_blocked_until_they_change(shop, db):
    def source(threshold):
        return f"""
            from tabsdatak.dataquality import *

            @stream_publisher(
                PostgresCdcStreamSrc(["t"], "strict", "full"), ["t"], batch_max_rows=1,
                on_tables=[DataQuality(
                    "t", [IsPositive("id")], [Fail(AnyFailed(), PercentThreshold({threshold}))]
                )],
            )
            def feed(t):
                return concat(t)
        """

    insert(db, -1, 1)
    shop.register(source(50))
    assert "QUALITY_FAILED" in shop.stream_when("blocked")["error"]
    assert shop.versions("t") == []

    shop.register(source(51), "--update")
    shop.wait()
    assert sorted(shop.changes("t")["id"]) == [-1, 1]
