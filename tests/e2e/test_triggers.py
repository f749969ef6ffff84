"""What starts a plan, and which functions join it."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from e2e.common import numbers, runs, statuses
from harness import until

CHAIN = """
    @transformer(["numbers"], ["evens"])
    def keep_even(numbers):
        return numbers if n_of(numbers) % 2 == 0 else None

    @transformer(["evens"], ["halves"])
    def halve(evens):
        return one(n_of(evens) // 2)
"""


def test_registering_runs_nothing_and_joins_the_next_plan(lab, tdk):
    first = lab.trigger("count")

    lab.register(CHAIN)
    assert tdk.plans() == [first]
    assert lab.versions("halves") == []
    plan = lab.trigger("count")

    assert (plan["status"], plan["trigger"]) == ("committed", "manual")
    assert list(runs(plan)) == ["count", "keep_even", "halve"]
    assert runs(plan)["halve"]["reads"] == [{"table": "lab/evens", "version": 1}]
    assert runs(plan)["halve"]["writes"] == [{"table": "lab/halves", "version": 1}]


def test_none_adds_no_version_and_skips_what_it_would_trigger(lab):
    lab.register(CHAIN)

    plans = [lab.trigger("count") for _ in range(3)]

    assert [statuses(plan)["halve"] for plan in plans] == ["skipped", "succeeded", "skipped"]
    assert len(lab.versions("evens")) == 1
    assert numbers(lab, "halves") == [1]


def test_an_empty_frame_is_data(lab):
    lab.register("""
        @transformer(["numbers"], ["nothing"])
        def drop_all(numbers):
            return numbers.filter(col("n") < 0)

        @transformer(["nothing"], ["sizes"])
        def measure(nothing):
            return nothing.select(n=pl.len())
    """)

    lab.trigger("count")

    [version] = lab.versions("nothing")
    assert (version["rows"], version["has_data"]) == (0, True)
    assert lab.read("nothing").columns == ["n"]
    assert numbers(lab, "sizes") == [0]


def test_any_input_triggers_by_default_and_a_tables_trigger_picks(lab):
    lab.register("""
        @transformer([], ["rates"])
        def rate():
            return one(10)

        @transformer(["numbers", "rates"], ["by_any"], trigger_by=AllTablesTrigger())
        def on_any(numbers, rates):
            return numbers

        @transformer(["numbers", "rates"], ["by_input"], TablesTrigger(tables=["numbers"]))
        def on_input(numbers, rates):
            return numbers

        @transformer(["numbers"], ["by_other"], TablesTrigger(tables=["lab/rates"]))
        def on_other(numbers):
            return numbers

        @transformer(["numbers"], ["by_hand"], TablesTrigger(tables=[]))
        def on_demand(numbers):
            return numbers
    """)

    assert set(runs(lab.trigger("count"))) == {"count", "on_any", "on_input"}
    assert set(runs(lab.trigger("rate"))) == {"rate", "on_any", "on_other"}
    assert set(runs(lab.trigger("on_demand"))) == {"on_demand"}
    assert numbers(lab, "by_any") == [1, 1]
    assert numbers(lab, "by_other") == numbers(lab, "by_hand") == [1]


def test_a_disabled_function_is_left_out_with_what_only_it_triggers(lab):
    lab.register(CHAIN)
    source = """
        @transformer(["numbers", "evens"], ["both"])
        def join(numbers, evens):
            return numbers
    """
    lab.register(source, bundle="join")

    lab.run("fn disable --name keep_even")
    assert set(runs(lab.trigger("count"))) == {"count", "join"}
    assert "disabled" in lab.error("fn trigger --name keep_even")

    lab.run("fn enable --name keep_even")
    assert set(runs(lab.trigger("count"))) == {"count", "keep_even", "halve", "join"}


def test_cron_starts_plans_also_after_a_restart_until_it_is_disabled(lab, tdk, server):
    lab.register("""
        @transformer(["ticks"], ["ticks"], trigger_by=CronTrigger("@every 1s"))
        def tick(previous):
            return one((n_of(previous) or 0) + 1)

        @transformer(["ticks"], ["tocks"])
        def tock(ticks):
            return ticks
    """)
    until(lambda: lab.versions("tocks"), "a tick")
    server.restart()
    seen = len(lab.versions("tocks"))
    until(lambda: lab.versions("tocks")[seen + 1 :], "two more ticks")

    lab.run("fn disable --name tick")

    assert lab.json("fn get --name tick")["next_tick_at"] is None
    assert {tdk.ended(plan["id"])["trigger"] for plan in tdk.plans()} == {"cron"}
    tocks = numbers(lab, "tocks")
    assert tocks == list(range(1, len(tocks) + 1))


def test_a_tick_is_dropped_while_the_one_before_still_waits(lab, tdk):
    lab.register("""
        @transformer([], ["slow"], trigger_by=CronTrigger("@every 1s"))
        def stuck():
            gate("stuck")

        @transformer([], ["ticks"], trigger_by=CronTrigger("@every 1s"))
        def clock():
            visit("clock")
    """)

    tdk.gate("clock").reached(4)

    assert [plan["status"] for plan in tdk.plans("--fn", "stuck")] == ["running", "queued"]


def test_a_cron_mask_is_read_in_its_time_zone(lab):
    lab.register("""
        @transformer([], ["out"], trigger_by=CronTrigger("15 9 1 7 *", timezone="Asia/Kolkata"))
        def yearly():
            return one(1)
    """)

    tick = datetime.fromisoformat(lab.json("fn get --name yearly")["next_tick_at"])

    assert tick > datetime.now(UTC)
    assert f"{tick.astimezone(ZoneInfo('Asia/Kolkata')):%M %H %d %m}" == "15 09 01 07"
