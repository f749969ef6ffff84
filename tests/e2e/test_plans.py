"""The order of steps and plans, and what readers see meanwhile."""

import pytest

from e2e.common import numbers, runs, statuses

pytestmark = pytest.mark.server(TDK_SLOTS=3)

DIAMOND = """
    @transformer(["left", "right"], ["joined"])
    def join(left, right):
        visit("join")
        return one(n_of(left) + n_of(right))

    @transformer(["numbers"], ["left"])
    def tens(numbers):
        gate("tens")
        return one(10 * n_of(numbers))

    @transformer(["numbers"], ["right"])
    def hundreds(numbers):
        gate("hundreds")
        return one(100 * n_of(numbers))
"""


def test_a_diamonds_sides_run_side_by_side_and_its_join_once(lab, tdk):
    lab.register(DIAMOND)
    plan = lab.launch("count")

    assert tdk.gate("tens").reached() != tdk.gate("hundreds").reached()
    assert statuses(tdk.plan(plan)) == {
        "count": "succeeded",
        "tens": "running",
        "hundreds": "running",
        "join": "waiting",
    }
    tdk.gate("tens").open()
    tdk.gate("hundreds").open()

    assert tdk.ended(plan)["status"] == "committed"
    assert len(tdk.gate("join").visitors) == 1
    assert numbers(lab, "joined") == [110]


def test_a_plan_across_collections_becomes_visible_all_at_once(lab, tdk):
    report = tdk.collection("report")
    report.register("""
        @transformer(["lab/numbers"], ["numbers"])
        def copy(numbers):
            gate("copy")
            return numbers
    """)
    plan = lab.launch("count")

    tdk.gate("copy").reached()
    assert lab.versions("numbers") == report.versions("numbers") == []
    tdk.gate("copy").open()

    assert [run["function"] for run in tdk.ended(plan)["runs"]] == ["lab/count", "report/copy"]
    [ours], [theirs] = lab.versions("numbers"), report.versions("numbers")
    assert ours["plan"] == theirs["plan"] == plan
    assert ours["committed_at"] == theirs["committed_at"]


def test_plans_that_share_a_function_run_in_order_and_others_pass_them(lab, tdk):
    lab.register("""
        @transformer([], ["letters"])
        def spell():
            visit("spell")
            return one("a")

        @transformer(["numbers", "letters"], ["pairs"])
        def pair(numbers, letters):
            gate("pair")
            return one(f"{n_of(numbers)} {n_of(letters)}")

        @transformer([], ["unrelated"])
        def apart():
            return one(1)
    """)
    plans = [lab.launch(function) for function in ("count", "spell", "count")]
    tdk.gate("pair").reached()

    assert lab.trigger("apart")["status"] == "committed"
    assert [tdk.plan(plan)["status"] for plan in plans] == ["running", "queued", "queued"]
    assert tdk.gate("spell").visitors == []
    tdk.gate("pair").open()

    tdk.ended(plans[-1])
    assert numbers(lab, "pairs") == ["1 None", "1 a", "2 a"]
    assert [version["plan"] for version in lab.versions("pairs")] == plans


def test_a_plan_reads_the_catalog_as_it_was_when_the_plan_began(lab, tdk):
    lab.register("""
        @transformer([], ["go"])
        def begin():
            gate("begin")
            return one(0)

        @transformer(["numbers"], ["seen"], trigger_by=TablesTrigger(tables=["go"]))
        def look(numbers):
            return numbers
    """)
    lab.trigger("count")
    plan = lab.launch("begin")
    tdk.gate("begin").reached()

    lab.trigger("count")
    tdk.gate("begin").open()

    assert runs(tdk.ended(plan))["look"]["reads"] == [{"table": "lab/numbers", "version": 1}]
    assert numbers(lab, "seen") == [1]


def test_a_step_waits_for_the_writer_of_an_input_that_does_not_trigger_it(lab):
    lab.register("""
        @transformer(["doubles"], ["seen"], trigger_by=TablesTrigger(tables=["numbers"]))
        def a_reader(doubles):
            return doubles

        @transformer(["numbers"], ["doubles"])
        def double(numbers):
            return one(2 * n_of(numbers))
    """)

    lab.trigger("count")

    assert numbers(lab, "seen") == [2]


def test_in_a_loop_of_inputs_the_triggers_decide(lab):
    lab.register("""
        @transformer(["numbers", "back"], ["forth"], TablesTrigger(tables=["numbers"]))
        def first(numbers, back):
            return one(n_of(numbers) + (n_of(back) or 0))

        @transformer(["forth"], ["back"])
        def second(forth):
            return one(10 * n_of(forth))
    """)

    lab.trigger("count")
    lab.trigger("count")

    assert (numbers(lab, "forth"), numbers(lab, "back")) == ([1, 12], [10, 120])


@pytest.mark.server(TDK_SLOTS=1)
def test_slots_bound_the_runs_at_once(lab, tdk):
    lab.register("""
        def alone():
            lock = GATES / "lock"
            lock.mkdir()
            gate("inside")
            lock.rmdir()

        @transformer(["numbers"], ["left"])
        def tens(numbers):
            alone()

        @transformer(["numbers"], ["right"])
        def hundreds(numbers):
            alone()
    """)
    plan = lab.launch("count")
    tdk.gate("inside").reached()

    [worker] = tdk.json("worker list")
    assert (worker["slots"], worker["runs"]) == (1, 1)
    tdk.gate("inside").open()

    assert tdk.ended(plan)["status"] == "committed"


def test_a_wait_that_times_out_leaves_the_plan_running(lab, tdk):
    lab.register(DIAMOND)

    lab.run("fn trigger --name count --timeout 0.5", status=7)
    tdk.gate("tens").open()
    tdk.gate("hundreds").open()

    [plan] = tdk.plans()
    assert tdk.ended(plan["id"])["status"] == "committed"


def test_any_kind_of_frame_may_be_returned(lab):
    lab.register("""
        @transformer([], ["ours", "lazy", "eager", "pandas", "arrow"])
        def produce():
            import pandas, pyarrow
            data = {"n": [7]}
            frames = TableFrame.from_dict(data), pl.LazyFrame(data), pl.DataFrame(data)
            return *frames, pandas.DataFrame(data), pyarrow.table(data)
    """)

    lab.trigger("produce")

    for table in ("ours", "lazy", "eager", "pandas", "arrow"):
        assert lab.rows(table) == [{"n": 7}]


def test_a_frame_returned_untouched_is_not_written_again(lab, server):
    lab.register("""
        @transformer(["numbers"], ["copies"])
        def copy(numbers):
            return numbers
    """)

    lab.trigger("count")

    assert numbers(lab, "copies") == [1]
    assert len(server.stored_files()) == 1
