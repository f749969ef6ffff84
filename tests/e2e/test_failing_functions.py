"""A function that fails, in whatever way, costs its plan and nothing else."""

import pytest

from e2e.common import numbers, runs, statuses


def register_with_a_last_step_that_does(lab, mishap, *flags):
    """`count`, then `copy`, then `fragile`, which does `mishap` until the gate `mended` opens."""
    source = f"""
        @transformer(["numbers"], ["copies"])
        def copy(numbers):
            return numbers

        def mishap():
            {mishap}

        @transformer(["copies"], ["left", "right"])
        def fragile(copies):
            return (copies, copies) if is_open("mended") else mishap()
    """
    lab.register(source, *flags)


@pytest.mark.parametrize(
    ("mishap", "expected"),
    [
        ("raise ValueError('no good')", ["FUNCTION_FAILED", "ValueError: no good"]),
        ("raise KeyboardInterrupt", ["FUNCTION_FAILED", "KeyboardInterrupt"]),
        ("sys.exit(0)", ["FUNCTION_FAILED", "SystemExit"]),
        ("os._exit(37)", ["RUNNER_DIED", "status 37"]),
        ("os.kill(os.getpid(), signal.SIGKILL)", ["RUNNER_DIED", "signal 9"]),
        ("return one(1), one(2), one(3)", ["FUNCTION_FAILED", "3 values", "2 output"]),
        ("return one(1)", ["FUNCTION_FAILED", "1 value", "2 output"]),
        ("return one(1), 'text'", ["FUNCTION_FAILED", "right", "type str"]),
        ("return one(1), one(1).lazy().select('absent')", ["FUNCTION_FAILED", "absent"]),
    ],
)
def test_no_table_of_the_plan_gets_a_version(lab, tdk, mishap, expected):
    register_with_a_last_step_that_does(lab, mishap)

    plan = lab.trigger("count", status=8)

    assert plan["status"] == "failed"
    assert statuses(plan) == {"count": "succeeded", "copy": "succeeded", "fragile": "failed"}
    for text in expected:
        assert text in runs(plan)["fragile"]["error"]
    assert [run["writes"] for run in plan["runs"]] == [[], [], []]
    for table in ("numbers", "copies", "left", "right"):
        assert lab.versions(table) == []

    tdk.gate("mended").open()
    lab.trigger("count")
    assert numbers(lab, "right") == [1]


def test_the_user_sees_their_own_traceback_and_no_frame_of_ours(lab, tdk):
    register_with_a_last_step_that_does(lab, "print('about to divide'); return 1 / 0")

    failed = lab.run("fn trigger --name count", status=8)
    [plan] = tdk.plans("--status", "failed")
    log = tdk.logs(plan["id"])["lab/fragile"]

    assert "about to divide" in log
    for shown in (failed.stdout + failed.stderr, runs(plan)["fragile"]["error"], log):
        assert "in fragile" in shown
        assert "in mishap" in shown
        assert "return 1 / 0" in shown
        assert "ZeroDivisionError" in shown
        assert "_runner" not in shown


def test_steps_after_a_failed_one_do_not_run(lab, tdk):
    lab.register("""
        @transformer(["numbers"], ["middle"])
        def broken(numbers):
            raise RuntimeError

        @transformer(["middle"], ["end"])
        def after(middle):
            visit("after")
            return middle
    """)

    plan = lab.trigger("count", status=8)

    assert statuses(plan)["after"] == "cancelled"
    assert tdk.gate("after").visitors == []


def test_a_file_that_cannot_be_imported_on_the_worker_fails_its_run(lab, tdk):
    lab.register("""
        if is_open("moved"):
            import no_such_module

        @transformer([], ["out"])
        def needy():
            return one(1)
    """)
    tdk.gate("moved").open()

    plan = lab.trigger("needy", status=8)

    assert "no_such_module" in runs(plan)["needy"]["error"]
