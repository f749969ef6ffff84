"""A function that hangs, allocates or prints without end is stopped, and harms no other run."""

import pytest

from e2e.common import numbers, runs
from harness import until, wait_until_gone

KIB = 1024


@pytest.fixture
def bystander(lab, tdk):
    """Holds another plan's run open, and returns a function that checks that it ends well."""
    source = """
        @transformer([], ["unharmed"])
        def bystander():
            gate("bystander")
            return one(1)
    """
    lab.register(source, bundle="bystander")
    plan = lab.launch("bystander")
    gate = tdk.gate("bystander")
    gate.reached()

    def check():
        gate.open()
        assert tdk.ended(plan)["status"] == "committed"
        assert len(gate.visitors) == 1
        assert lab.trigger("count")["status"] == "committed"

    return check


def fail_with(lab, body, *flags):
    """Run a function `runaway` that must fail, and return its plan."""
    source = f"""
        @transformer([], ["never"])
        def runaway():
            visit("runaway")
            {body}
    """
    lab.register(source, *flags)
    plan = lab.trigger("runaway", status=8)
    wait_until_gone(lab.tdk.gate("runaway").reached())
    return plan


def test_a_hang_times_out_even_if_it_ignores_signals(lab, bystander):
    hang = "signal.signal(signal.SIGTERM, signal.SIG_IGN); gate('never')"
    plan = fail_with(lab, hang, "--run-timeout", "5s")

    error = runs(plan)["runaway"]["error"]
    assert error.startswith("RUN_TIMEOUT")
    assert "--run-timeout" in error
    bystander()


def test_endless_allocation_meets_the_memory_limit(lab, bystander):
    # It stops at 4 GiB and waits, lest a broken limit take the machine down.
    hoard = "hoard = [b'x' * (1 << 20) for _ in range(4096)]; gate('never')"
    plan = fail_with(lab, hoard, "--run-memory", "300MiB")

    error = runs(plan)["runaway"]["error"]
    assert error.startswith("RUN_OUT_OF_MEMORY")
    assert "--run-memory" in error
    bystander()


def test_endless_printing_times_out_with_a_bounded_log(lab, tdk, server, bystander):
    before = server.peak_memory()
    flood = "print('first words'); any(print('y' * 1000) for _ in iter(int, 1))"
    plan = fail_with(lab, flood, "--run-timeout", "5s")

    assert runs(plan)["runaway"]["error"].startswith("RUN_TIMEOUT")
    log = tdk.logs(plan["id"])["lab/runaway"]
    assert log.startswith("first words")
    assert len(log) < 1030 * KIB
    assert server.peak_memory() - before < 100 * KIB * KIB
    bystander()


def test_a_long_log_keeps_its_start_and_its_end(lab, tdk):
    lab.register("""
        @transformer([], ["out"])
        def chatty():
            for number in range(30_000):
                print(f"line {number:05} " + "." * 88)
            return one(1)
    """)

    log = tdk.logs(lab.trigger("chatty")["id"])["lab/chatty"]

    for kept in (0, 5_000, 25_000, 29_999):
        assert f"line {kept:05} " in log
    assert "line 15000 " not in log


@pytest.mark.both_modes
def test_logs_are_live_and_hold_both_streams_and_any_bytes(lab, tdk):
    lab.register("""
        @transformer([], ["out"])
        def talk():
            print("to stdout")
            print("to stderr", file=sys.stderr)
            os.write(1, b"raw \\xff bytes\\n")
            gate("talk")
            print("at last")
            return one(1)
    """)
    plan = lab.launch("talk")

    live = until(
        lambda: "bytes" in (log := tdk.logs(plan).get("lab/talk", "")) and log, "the live log"
    )
    assert "to stdout" in live
    assert "to stderr" in live
    assert "at last" not in live

    tdk.gate("talk").open()
    tdk.ended(plan)
    assert "at last" in tdk.logs(plan)["lab/talk"]
    assert numbers(lab, "out") == [1]


def test_a_warm_runner_gives_each_run_its_own_log(lab, tdk):
    lab.register("""
        @transformer(["numbers"], ["out"])
        def echo(numbers):
            print("saw", n_of(numbers), end="")
    """)

    plans = [lab.trigger("count")["id"] for _ in range(3)]

    assert [tdk.logs(plan)["lab/echo"].strip() for plan in plans] == ["saw 1", "saw 2", "saw 3"]
