"""Data quality inside the runner."""

from unit.processes import many, one, read

PIPELINE = """
def split(table):
    return DataQuality(table, IsPositive("n"), [Summary(), Filter(AnyFailed(), f"{table}_bad")])

@stream_publisher(PostgresCdcStreamSrc(["a", "b"], "s", "full"), ["a", "b"],
                  batch_max_rows=1, on_tables=[split("b"), split("a")])
def publish(a, b):
    return concat(a), concat(b)

@transformer(["a"], ["x"], on_tables=split("x"))
def unsteady(a):
    import random
    signs = lambda ids: pl.Series([random.choice([-1, 1]) for _ in ids])
    return a.with_columns(n=col("id").map_batches(signs, return_dtype=pl.Int64))

@transformer(["a"], ["x"], on_tables=DataQuality(
    "x", IsPositive("n"), [Fail(AnyFailed(), RowCountThreshold(2)), Summary()]))
def watch(a):
    return a

@transformer(["a"], ["x"], on_tables=[split("x"), DataQuality("x", IsUnique("n"), Enrich())])
def twice(a):
    return a
"""


def test_none_gives_none_for_the_tables_of_its_action(runner):
    a, b, *of_b, summary, bad = runner.outputs(
        "publish", many(runner.file_set({"n": [1, -1, 2]})), many()
    )
    assert [b, *of_b] == [None, None, None]
    assert (read(a)["n"].to_list(), read(bad)["n"].to_list()) == ([1, 2], [-1])
    assert read(summary).select("true_count", "false_count").rows() == [(2, 1)]


def test_tables_agree_even_if_the_frame_is_not_deterministic(runner):
    outputs = runner.outputs("unsteady", one(runner.file_set({"id": range(1000)})))
    kept, summary, bad = map(read, outputs)
    assert sorted([*kept["id"], *bad["id"]]) == list(range(1000))
    assert (set(kept["n"]), set(bad["n"])) == ({1}, {-1})
    assert summary.select("true_count", "false_count").row(0) == (kept.height, bad.height)
    assert len(list(runner.output_dir.iterdir())) == 3


def test_a_frame_that_is_only_watched_is_still_adopted(runner):
    kept, summary = runner.outputs("watch", one(runner.file_set({"n": [1, -1]})))
    assert kept == {"adopt": [0, 0]}
    assert read(summary)["row_count"].to_list() == [2]


def test_fail_says_which_rule_failed(runner):
    error = runner.error("watch", one(runner.file_set({"n": [1, -1, None]})))
    assert error["code"] == "QUALITY_FAILED"
    assert error["cause"] == (
        "table x: 2 of 3 rows met AnyFailed, which reaches RowCountThreshold(2); "
        "@td.dq.n_is_positive failed on 2"
    )


def test_a_second_action_judges_what_the_first_has_left(runner):
    kept, _, _ = runner.outputs("twice", one(runner.file_set({"n": [1, -1, 1, 2]})))
    assert read(kept).rows() == [(1, 0), (1, 0), (2, 1)]
