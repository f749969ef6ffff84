"""Which versions of a table each selector gives a function."""

import json

from e2e.common import numbers, runs
from harness import until

# What each selector gives in the plans that write 1, 2, 3 and 4.
EXPECTED = {
    "": [1, 2, 3, 4],
    "@HEAD": [1, 2, 3, 4],
    "@HEAD^": [None, 1, 2, 3],
    "@HEAD~2": [None, None, 1, 2],
    "@INITIAL": [1, 1, 1, 1],
    "@3": [None, None, 3, 3],
    "@HEAD,INITIAL,2": [[1, 1, None], [2, 1, 2], [3, 1, 2], [4, 1, 2]],
    "@HEAD~2..HEAD": [[None, None, 1], [None, 1, 2], [1, 2, 3], [2, 3, 4]],
    "@INITIAL..HEAD": [[1], [1, 2], [1, 2, 3], [1, 2, 3, 4]],
    "@NEW": [[1], [2], [3], [4]],
}
GATHER = """
    @transformer(["numbers@NEW"], ["gathered"])
    def gather(new):
        if is_open("broken"):
            raise RuntimeError
        return one(repr(n_of(new)))
"""


def test_every_selector(lab):
    parameters = ", ".join(f"input{index}" for index in range(len(EXPECTED)))
    lab.register(f"""
        import json

        @transformer({[f"lab/numbers{selector}" for selector in EXPECTED]}, ["seen"])
        def look({parameters}):
            return one(json.dumps(n_of([{parameters}])))
    """)

    for _ in range(4):
        lab.trigger("count")

    by_selector = zip(*map(json.loads, numbers(lab, "seen")), strict=True)
    assert dict(zip(EXPECTED, map(list, by_selector), strict=True)) == EXPECTED


def test_a_table_without_versions_is_none_or_an_empty_list(lab):
    lab.register("""
        @transformer(
            ["numbers", "numbers@NEW", "numbers@INITIAL..HEAD", "absent"], ["seen"],
            trigger_by=TablesTrigger(tables=[]),
        )
        def look(head, new, every, absent):
            return one(repr([head, new, every, absent]))
    """)

    lab.trigger("look")

    assert numbers(lab, "seen") == ["[None, [], [], None]"]


def test_annotations_turn_a_list_into_a_frame_and_back(lab):
    lab.register("""
        @transformer(["numbers@INITIAL..HEAD", "numbers"], ["seen"])
        def look(every: TableFrameSpec, head: TableFramesSpec):
            return one(repr([n_of(every.select(col("n").sum())), n_of(head)]))
    """)

    for _ in range(3):
        lab.trigger("count")

    assert numbers(lab, "seen")[-1] == "[6, [3]]"


def test_each_version_reaches_new_in_exactly_one_committed_run(lab, tdk, server):
    lab.trigger("count")
    lab.trigger("count")
    lab.register(GATHER)
    lab.trigger("count")
    lab.trigger("gather")

    lab.run("fn disable --name gather")
    lab.trigger("count")
    lab.trigger("count")
    lab.run("fn enable --name gather")
    tdk.gate("broken").open()
    lab.trigger("gather", status=8)
    tdk.gate("broken").close()
    server.restart()
    plan = lab.trigger("count")

    assert numbers(lab, "gathered") == ["[1, 2, 3]", "[]", "[4, 5, 6]"]
    assert [read["version"] for read in runs(plan)["gather"]["reads"]] == [4, 5, 6]


def test_a_run_that_returns_none_still_consumes_new(lab):
    lab.register("""
        @transformer(["numbers@NEW"], ["odd"])
        def odd(new):
            [n] = n_of(new)
            return one(n) if n % 2 else None
    """)

    for _ in range(3):
        lab.trigger("count")

    assert numbers(lab, "odd") == [1, 3]


def test_a_run_takes_at_most_a_thousand_versions_and_the_rest_follows(lab, tdk, sized):
    total = sized(20, 1020)
    for _ in range(total):
        last = lab.launch("count")
    tdk.ended(last)
    lab.register(GATHER)

    lab.trigger("gather")

    everything = list(range(1, total + 1))
    expected = [repr(everything[first : first + 1000]) for first in range(0, total, 1000)]
    until(lambda: len(lab.versions("gathered")) == len(expected), "the backlog")
    assert numbers(lab, "gathered") == expected
    triggers = [plan["trigger"] for plan in tdk.plans("--fn", "gather")]
    assert triggers == ["manual", "backlog"][: len(expected)]


def test_a_function_reads_its_own_output_as_it_was_before_the_plan(lab):
    lab.register("""
        @transformer(["numbers", "sums"], ["sums"])
        def add(number, so_far):
            return one(n_of(number) + (n_of(so_far) or 0))
    """)

    plans = [lab.trigger("count") for _ in range(3)]

    assert numbers(lab, "sums") == [1, 3, 6]
    assert lab.tdk.plans() == plans
