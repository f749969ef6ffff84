"""Recovering and cancelling plans, and changing what a running plan stands on."""

import pytest

from e2e.common import OFTEN_CHECKPOINTED, numbers, statuses
from harness import wait_until_gone

COSTLY = """
    @transformer(["numbers", "rates"], ["priced"], TablesTrigger(tables=["numbers"]))
    def costly(numbers, rates):
        visit("costly")
        return one(n_of(numbers) * (n_of(rates) or 10))

    @transformer([], ["rates"])
    def rate():
        return one(20)
"""
LAST = """
    @transformer(["priced"], ["final"])
    def last(priced):
        assert is_open("mended")
        return priced
"""
HELD = """
    @transformer(["numbers@NEW"], ["sizes"])
    def held(new, ctx):
        runs = (ctx.get_attr("runs") or 0) + 1
        ctx.set_attr("runs", runs)
        gate("held")
        return one(f"run {runs} of {n_of(new)}")
"""


@pytest.fixture
def failed(lab):
    """The id of a plan in which `count` and `costly` succeeded and `last` failed."""
    lab.register(COSTLY, bundle="costly")
    lab.register(LAST, bundle="last")
    return lab.trigger("count", status=8)["id"]


def recover(tdk, plan, status=0):
    return tdk.json("plan recover --plan", plan, status=status)


def test_recovery_takes_todays_code_and_reuses_finished_steps(lab, tdk, failed):
    assert recover(tdk, failed, status=8)["status"] == "failed"
    lab.register(LAST.replace('is_open("mended")', "True"), "--update", bundle="last")

    plan = recover(tdk, failed)

    assert (plan["id"], plan["status"], plan["error"]) == (failed, "committed", None)
    assert statuses(plan) == {"count": "reused", "costly": "reused", "last": "succeeded"}
    assert len(tdk.gate("costly").visitors) == 1
    assert (numbers(lab, "numbers"), numbers(lab, "final")) == ([1], [10])


@pytest.mark.both_modes
@pytest.mark.server(**OFTEN_CHECKPOINTED)
def test_a_failed_plan_can_be_recovered_after_other_plans_and_a_restart(lab, tdk, server, failed):
    lab.register('@transformer([], ["other"])\ndef unrelated(): return one(0)')
    for _ in range(10):
        lab.trigger("unrelated")
    server.restart()
    tdk.gate("mended").open()

    assert statuses(recover(tdk, failed))["costly"] == "reused"
    assert numbers(lab, "final") == [10]


def test_a_step_whose_code_has_changed_is_not_reused(lab, tdk, failed):
    lab.register(COSTLY.replace("or 10", "or 11"), "--update", bundle="costly")
    tdk.gate("mended").open()

    plan = recover(tdk, failed)

    assert statuses(plan) == {"count": "reused", "costly": "succeeded", "last": "succeeded"}
    assert numbers(lab, "final") == [11]


def test_a_step_whose_input_has_changed_is_not_reused(lab, tdk, failed):
    lab.trigger("rate")
    tdk.gate("mended").open()

    plan = recover(tdk, failed)

    assert statuses(plan) == {"count": "reused", "costly": "succeeded", "last": "succeeded"}
    assert numbers(lab, "final") == [20]


def test_a_plan_that_a_later_one_has_overtaken_is_not_recovered(lab, tdk, failed):
    tdk.gate("mended").open()
    later = lab.trigger("count")["id"]

    assert "CONFLICT" in tdk.error("plan recover --plan", failed)
    assert "CONFLICT" in tdk.error("plan recover --plan", later)
    assert "CONFLICT" in tdk.error("plan cancel --plan", later)
    assert numbers(lab, "final") == [10]


def test_cancel_stops_the_process_and_its_children_and_commits_nothing(lab, tdk):
    lab.register("""
        import subprocess

        @transformer(["numbers"], ["copies"])
        def stubborn(numbers):
            if not is_open("stubborn"):
                signal.signal(signal.SIGTERM, signal.SIG_IGN)
                child = subprocess.Popen(["sleep", "300"])
                (GATES / "child.visits").write_text(str(child.pid))
            gate("stubborn")
            return numbers
    """)
    plan = lab.launch("count")
    runner = tdk.gate("stubborn").reached()

    tdk.run("plan cancel --plan", plan)

    wait_until_gone(runner)
    wait_until_gone(tdk.gate("child").reached())
    assert tdk.plan(plan)["status"] == "cancelled"
    assert statuses(tdk.plan(plan)) == {"count": "succeeded", "stubborn": "cancelled"}
    assert lab.versions("numbers") == []

    tdk.gate("stubborn").open()
    assert statuses(recover(tdk, plan)) == {"count": "reused", "stubborn": "succeeded"}
    assert numbers(lab, "copies") == [1]


def test_cancelled_plans_leave_the_queue(lab, tdk):
    lab.register(HELD)
    running, queued, last = (lab.launch("count") for _ in range(3))
    tdk.gate("held").reached()

    tdk.run("plan cancel --plan", queued)
    tdk.run("plan cancel --plan", running)
    tdk.gate("held").open()

    assert tdk.ended(last)["status"] == "committed"
    assert numbers(lab, "sizes") == ["run 1 of [1]"]


def test_plans_of_a_deleted_function_end_and_hold_up_nothing(lab, tdk):
    lab.register(HELD)
    plans = [lab.launch("held") for _ in range(2)]
    tdk.gate("held").reached()
    behind = lab.launch("count")

    lab.run("fn delete --name held")

    assert [tdk.ended(plan)["status"] for plan in plans] == ["cancelled"] * 2
    assert statuses(tdk.ended(behind)) == {"count": "succeeded"}
    wait_until_gone(tdk.gate("held").reached())


@pytest.fixture
def running(lab, tdk):
    """The id of the second plan of `count`, while `held` waits in it."""
    lab.register(HELD)
    gate = tdk.gate("held")
    gate.open()
    lab.trigger("count")
    gate.close()
    plan = lab.launch("count")
    gate.reached(2)
    return plan


def test_a_run_whose_table_was_taken_over_commits_nothing_to_it(lab, tdk, running):
    lab.run("fn delete --name held")
    heir = """
        @transformer([], ["sizes"])
        def heir():
            return one("the heir's")
    """
    lab.register(heir, bundle="heir")
    lab.trigger("heir")
    tdk.gate("held").open()

    assert tdk.ended(running)["status"] in ("committed", "cancelled")
    assert numbers(lab, "sizes") == ["run 1 of [1]", "the heir's"]


def test_a_run_does_not_bring_back_a_deleted_table(lab, tdk, running):
    lab.run("fn delete --name held")
    lab.run("table delete --name sizes")
    tdk.gate("held").open()

    tdk.ended(running)
    assert [table["name"] for table in lab.json("table list")] == ["numbers"]


def test_a_run_does_not_bring_back_state_that_was_reset(lab, tdk, running):
    lab.run("fn update --name held --reset-state")
    tdk.gate("held").open()

    if tdk.ended(running)["status"] == "cancelled":
        lab.trigger("count")

    assert numbers(lab, "sizes") == ["run 1 of [1]", "run 1 of [1, 2]"]


def test_a_run_does_not_commit_what_it_read_from_a_deleted_table(lab, tdk):
    lab.register("""
        @transformer(["numbers"], ["seen"], TablesTrigger(tables=[]))
        def look(numbers):
            gate("look")
            return one(repr(n_of(numbers)))
    """)
    lab.trigger("count")
    plan = lab.launch("look")
    tdk.gate("look").reached()

    lab.run("fn delete --name count")
    lab.run("table delete --name numbers")
    tdk.gate("look").open()

    tdk.ended(plan)
    assert numbers(lab, "seen") in ([], ["None"])
