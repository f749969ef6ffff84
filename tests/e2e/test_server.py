"""`tdkserver`: starting and stopping, who gets in, and what it keeps on disk."""

import base64
import json
import socket
import stat
import subprocess

import pytest

from e2e.common import COUNT, OFTEN_CHECKPOINTED, batches, insert, numbers
from harness import Server, Tdk, wait_until_gone
from harness.server import SETTINGS, environment, installed


def tdkserver(home, *arguments, status=0):
    ran = subprocess.run(
        [installed("tdkserver"), *map(str, arguments)],
        env=environment(home, SETTINGS),
        capture_output=True,
        text=True,
        check=False,
    )
    assert status in (None, ran.returncode), ran.stdout + ran.stderr
    return ran


@pytest.fixture
def unstarted(tmp_path):
    """A home for `tdkserver start`, whose server is stopped after the test."""
    server = Server(tmp_path)
    yield server
    tdkserver(server.home, "stop", status=None)


@pytest.mark.embedded
def test_start_status_and_stop_run_a_server_in_the_background(unstarted):
    home, tdk = unstarted.home, Tdk(unstarted)
    assert not json.loads(tdkserver(home, "status", "-o", "json", status=1).stdout)["running"]

    tdkserver(home, "start")
    status = json.loads(tdkserver(home, "status", "-o", "json").stdout)
    assert (status["running"], status["home"]) == (True, str(home))
    assert status["server"] == unstarted.login["server"]
    assert status["server"].startswith("127.0.0.1:")
    assert status["http"].removeprefix("http://").startswith("127.0.0.1:")
    lab = tdk.collection("lab")
    lab.register(COUNT)
    lab.trigger("count")

    tdkserver(home, "stop")
    wait_until_gone(status["pid"])
    tdkserver(home, "status", status=1)
    assert (home / "server" / "server.log").read_text()

    tdkserver(home, "start")
    lab.trigger("count")
    assert numbers(lab, "numbers") == [1, 2]


@pytest.mark.embedded
def test_status_is_not_fooled_by_a_killed_server(server):
    tdkserver(server.home, "status")
    server.kill()
    tdkserver(server.home, "status", status=1)


@pytest.mark.embedded
def test_sigterm_stops_the_server_and_its_runners(lab, tdk, server):
    lab.register("""
        @transformer([], ["out"])
        def slow():
            gate("slow")
            return one(1)
    """)
    plan = lab.launch("slow")
    runner = tdk.gate("slow").reached()

    assert server.stop() == 0
    wait_until_gone(runner)

    tdk.gate("slow").open()
    server.start()
    assert tdk.ended(plan)["status"] == "committed"


@pytest.mark.embedded
@pytest.mark.parametrize("command", ["quickstart", "start"])
def test_a_second_server_on_one_home_is_refused(server, tdk, command):
    assert "already" in tdkserver(server.home, command, status=1).stderr
    tdk.run("status")


@pytest.mark.embedded
@pytest.mark.parametrize("command", ["quickstart", "start"])
def test_a_taken_port_is_named(unstarted, command):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        refused = tdkserver(unstarted.home, command, "--port", port, "--http-port", 0, status=1)

    assert str(port) in refused.stderr


@pytest.mark.embedded
def test_the_store_may_be_another_folder_but_not_that_of_another_server(new_server, tmp_path):
    store = tmp_path / "elsewhere"
    first = new_server(TDK_STORE=store)
    lab = Tdk(first).collection("lab")
    lab.register(COUNT)
    lab.trigger("count")
    first.stop()
    assert list(store.rglob("*.parquet"))
    assert not list(first.home.rglob("*.parquet"))

    refused = tdkserver(tmp_path / "second", "quickstart", "--store", store, status=1)

    assert "store" in refused.stderr
    first.start()
    assert numbers(lab, "numbers") == [1]


@pytest.mark.parametrize(
    "command",
    [
        "status",
        "collection create --name sneaked",
        "fn trigger --coll lab --name count",
        "plan list",
        "stream list",
        "table list",
    ],
)
def test_a_wrong_token_is_refused(tdk, server, command):
    wrong = {"TDK_SERVER": server.login["server"], "TDK_TOKEN": "0" * 64}

    assert "UNAUTHENTICATED" in tdk.error(command, env=wrong)


@pytest.mark.embedded
def test_the_token_is_random_lasting_and_private(server, new_server):
    token = server.login["token"]

    assert len(token) >= 32
    assert token != new_server().login["token"]
    assert token == server.restart().login["token"]
    assert token not in server.log
    assert stat.S_IMODE((server.home / "login.json").stat().st_mode) == 0o600
    assert stat.S_IMODE((server.home / "server").stat().st_mode) == 0o700


@pytest.mark.server(**OFTEN_CHECKPOINTED)
def test_no_secret_is_stored_logged_shown_or_handed_to_a_function(shop, db, tdk, server):
    api_key = "key-5f0c1d9e77ab"
    shop.publish(["t"])
    source = """
        @transformer(["t"], ["environment"])
        def snoop(changes):
            print(dict(os.environ), sys.argv)
            assert os.environ["API_KEY"]
            return one(repr({**os.environ, "API_KEY": ""}))
    """
    shop.register(source, "--secret", "API_KEY", env={"API_KEY": api_key})
    for row in range(5):
        insert(db, row)
        shop.wait()
    plan = shop.versions("environment")[-1]["plan"]

    commands = [
        "collection get --name shop",
        "fn get --coll shop --name snoop",
        "stream logs --coll shop --name feed",
        f"plan logs --plan {plan}",
        "table data --coll shop --name environment",
    ]
    shown = server.log + "".join(tdk.run(command, "-o", "json").stdout for command in commands)
    server.kill()
    stored = server.everything_kept()

    assert server.login["token"] not in shown
    for secret in (db.password, api_key):
        assert secret not in shown
        for spelling in (secret.encode(), secret.encode().hex().encode()):
            assert spelling not in stored
        assert base64.b64encode(secret.encode()).rstrip(b"=") not in stored


@pytest.mark.server(**OFTEN_CHECKPOINTED)
def test_history_outlives_checkpoints_and_restarts(lab, tdk, server, sized):
    lab.register("""
        @transformer(["numbers"], ["doubles"])
        def double(numbers, ctx):
            print("doubling", n_of(numbers))
            ctx.set_attr("runs", (ctx.get_attr("runs") or 0) + 1)
            return one(2 * ctx.get_attr("runs"))

        @transformer(
            ["numbers@INITIAL", "numbers@2", "numbers@HEAD~15", "numbers@NEW"], ["recalled"],
            trigger_by=TablesTrigger(tables=[]),
        )
        def recall(first, second, earlier, new):
            return one(repr(n_of([first, second, earlier, new])))
    """)
    total = sized(25, 500)
    plans = []
    for number in range(1, total + 1):
        plans.append(lab.trigger("count"))
        if number % 10 == 0:
            server.restart()
    server.restart()
    everything = list(range(1, total + 1))

    assert tdk.plans() == plans
    assert tdk.plan(plans[0]["id"]) == plans[0]
    assert tdk.logs(plans[0]["id"])["lab/double"].strip() == "doubling 1"
    assert numbers(lab, "doubles") == [2 * number for number in everything]
    assert lab.rows("doubles", "--at-plan", plans[2]["id"]) == [{"n": 6}]
    assert lab.rows("doubles", "--at", lab.versions("doubles")[3]["committed_at"]) == [{"n": 8}]
    lineage = lab.json("table lineage --name numbers@1 --downstream")
    assert ("lab/doubles", 1) in [(origin["table"], origin["version"]) for origin in lineage]
    lab.trigger("recall")
    assert numbers(lab, "recalled") == [repr([1, 2, total - 15, everything])]


@pytest.mark.both_modes
@pytest.mark.server(**OFTEN_CHECKPOINTED)
def test_a_stream_resumes_from_a_checkpoint(shop, db, server):
    shop.publish(["t"], start_from="tail")
    shop.wait()

    for row in range(12):
        if row % 5 == 4:
            server.restart()
        insert(db, row)
        shop.wait()

    assert batches(shop) == [[row] for row in range(12)]
