"""How `tdk` waits, and the codes with which it exits."""

import json

import pytest

from harness.waiting import until

# Runs until the file that `gate` names exists.
GATED = """
    @transformer([], ["out"])
    def gated():
        print("before")
        while not Path({gate!r}).exists():
            time.sleep(0.01)
        print("after")
        return pl.DataFrame({{"n": [1]}})
"""


@pytest.fixture
def shop(tdk):
    return tdk.collection("shop")


@pytest.fixture
def gate(shop, tmp_path):
    path = tmp_path / "gate"
    shop.register(GATED.format(gate=str(path)))
    return path


def test_an_error_exits_1_and_a_wrong_command_line_2(tdk, shop):
    missing = shop.run("table data --name absent -o json", status=1)
    assert missing.stdout == ""
    assert missing.stderr.startswith("error: NOT_FOUND: ")
    for command in [
        "fn",
        "fn trigger -c shop",
        "fn trigger -c shop -n f --timeout soon",
        "fn update -c shop -n f --run-memory much",
        "fn update -c shop -n f --include x",
        "plan list --status odd",
        "plan list --max-result 0",
        "status -o xml",
        "stream skip -c shop -n feed",
        "table data -c shop -n t --at 01/02/2031",
        "table download -c shop -n t --file t.xlsx",
    ]:
        assert tdk.error(command, status=2), command


def test_a_failed_plan_exits_8_with_the_traceback_and_can_be_recovered(tdk, shop):
    source = '@transformer([], ["t"])\ndef f():\n    return pl.DataFrame({{"n": [1 // {}]}})'
    shop.register(source.format(0))

    failed = shop.run("fn trigger --name f -o json", status=8)
    plan = json.loads(failed.stdout)
    assert plan["status"] == "failed"
    for text in failed.stderr, plan["runs"][0]["error"]:
        assert "FUNCTION_FAILED: " in text
        assert 'File "functions.py"' in text
    assert f"tdk plan recover --plan {plan['id']}" in failed.stderr
    assert "1 // 0" in tdk.run("plan get --plan", plan["id"]).stdout
    tdk.run("plan recover --plan", plan["id"], status=8)

    updated = shop.json("fn update --name f --path", shop.write(source.format(1)))
    assert updated["change"] == "updated"
    assert tdk.json("plan recover --plan", plan["id"])["status"] == "committed"


def test_a_timeout_exits_7_and_leaves_the_plan_going(tdk, shop, gate):
    waited = shop.run("fn trigger --name gated --timeout 0.1 -o json", status=7)
    assert waited.stderr.startswith("error: TIMEOUT: ")
    gate.touch()
    assert tdk.ended(json.loads(waited.stdout)["id"])["status"] == "committed"


def test_a_cancelled_plan_exits_8(tdk, gate):
    with tdk.spawn("fn trigger --coll shop --name gated") as waiting:
        [plan] = until(tdk.plans, "the plan")
        assert tdk.json("plan cancel --plan", plan["id"])["status"] == "cancelled"
        assert "error: CANCELLED: " in waiting.communicate()[1]
    assert waiting.returncode == 8


def test_logs_are_followed_until_the_plan_ends(tdk, shop, gate):
    with tdk.spawn("plan logs --follow --plan", shop.launch("gated")) as following:
        start = [following.stdout.readline() for _ in range(2)]
        gate.touch()
        assert [*start, *following.stdout] == ["==> shop/gated <==\n", "before\n", "after\n"]
        assert following.wait() == 0


def test_a_wait_outlives_a_restart_of_the_server(server, tdk, gate):
    port = server.login["server"].rpartition(":")[2]
    with tdk.spawn("fn trigger --coll shop --name gated -o json") as waiting:
        until(lambda: tdk.plans("--status", "running"), "the plan to run")
        server.restart(TDK_PORT=port)
        gate.touch()
        stdout, stderr = waiting.communicate()
    assert waiting.returncode == 0, stderr
    assert tdk.plans() == [json.loads(stdout)]


def test_a_stream_that_cannot_catch_up_says_why(tdk, db):
    db.execute("CREATE TABLE t (id int PRIMARY KEY)")
    shop = tdk.collection("shop", db, password="not-the-password")
    shop.publish(["public.t"])
    shop.stream_when("backoff")

    timed_out = shop.error("stream wait --name feed --timeout 0.1", status=7)
    assert "its state is" in timed_out
    assert "SOURCE_LOGIN" in timed_out
    assert "SOURCE_LOGIN" in shop.json("stream logs --name feed")["text"]
    assert not all(check["ok"] for check in shop.json("connection check", status=1))
    assert shop.json("stream disable --name feed")["state"] == "disabled"
    assert "disabled" in shop.error("stream wait --name feed")

    tdk.run("collection update --name shop --conn-file", shop.connection_file(db))
    shop.run("connection check")
    shop.run("stream enable --name feed")
    assert shop.json("stream wait --name feed")["rows_waiting"] == 0
    assert shop.json("fn delete --name feed")["notes"]
