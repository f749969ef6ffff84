"""`tdk` as people and scripts use it: formats, exit codes, logins, limits and files."""

import csv
import fcntl
import json
import os
import pty
import signal
import socket
import struct
import subprocess
import termios
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import duckdb
import polars as pl
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal

from harness.client import connection_file
from harness.server import environment, installed
from harness.waiting import until

EVERY_TYPE = Path(__file__).parents[1] / "cases" / "file_sets" / "every_type"
CLEAN_CONNECTION = connection_file("postgres://127.0.0.1:1/shop", "ana", "hunter2")

CHAIN = """
    @transformer(["counts"], ["counts"])
    def count(before):
        print("counting")
        return pl.DataFrame({"n": range(1 if before is None else before.collect().height + 1)})

    @transformer(["counts"], ["doubles"])
    def double(counts):
        return counts.with_columns(col("n") * 2)
"""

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


def publish(shop, expression):
    """Make the frame that `expression` gives the table `t`."""
    shop.register(f'@transformer([], ["t"])\ndef make():\n    return {expression}')
    shop.trigger("make")


def on_a_terminal(tdk, command, columns):
    """What a command shows on a terminal of that width."""
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    shown = b""
    with subprocess.Popen(
        [installed("tdk"), *command.split()],
        env=environment(tdk.server.home),
        stdout=terminal,
        stderr=terminal,
        start_new_session=True,
    ) as process:
        os.close(terminal)
        with os.fdopen(screen, "rb", buffering=0) as reader, suppress(OSError):
            while piece := reader.read(4096):
                shown += piece
    assert process.returncode == 0, shown
    return shown.decode()


def saved_login(server):
    return json.loads((server.home / "login.json").read_text())


def test_plans_tables_and_lineage_have_their_documented_fields(tdk, shop):
    assert shop.register(CHAIN) == {"count": "created", "double": "created"}
    plan = shop.trigger("count")

    assert (plan["status"], plan["trigger"], plan["error"]) == ("committed", "manual", None)
    assert isinstance(plan["id"], str)
    assert datetime.fromisoformat(plan["created_at"]) <= datetime.fromisoformat(plan["finished_at"])
    run = plan["runs"][1]
    assert (run["function"], run["status"], run["error"]) == ("shop/double", "succeeded", None)
    assert run["reads"] == [{"table": "shop/counts", "version": 1}]
    assert run["writes"] == [{"table": "shop/doubles", "version": 1}]
    assert tdk.plan(plan["id"]) == plan
    assert tdk.logs(plan["id"]) == {"shop/count": "counting\n"}
    [version] = shop.versions("doubles")
    assert (
        version.items() >= {"version": 1, "plan": plan["id"], "rows": 1, "has_data": True}.items()
    )
    assert shop.json("table schema --name doubles") == [{"name": "n", "type": "Int64"}]
    lineage = shop.json("table lineage --name counts --downstream")
    assert [(each["table"], each["depth"]) for each in lineage] == [
        ("shop/counts", 0),
        ("shop/doubles", 1),
    ]
    assert tdk.plans("--fn", "shop/double", "--status", "committed") == [plan]
    assert tdk.plans("--fn", "other") == tdk.plans("--status", "failed") == []


def test_every_command_prints_in_every_format(tdk, shop):
    shop.register(CHAIN)
    plan = shop.trigger("count")["id"]
    for command, word in {
        "status": "workers",
        "worker list": "slots",
        "collection list": "shop",
        "collection get -n shop": "shop",
        "connection template --type postgres": "connectionDef",
        "fn list": "double",
        "fn get -c shop -n double": "shop/doubles",
        "fn disable -c shop -n double": "double",
        "fn enable -c shop -n double": "double",
        "fn update -c shop -n double --run-timeout 2h": "double",
        "plan list": "committed",
        f"plan get --plan {plan}": "shop/doubles",
        f"plan logs --plan {plan}": "counting",
        "table list": "doubles",
        "table schema -c shop -n counts": "Int64",
        "table versions -c shop -n counts": "has_data",
        "table data -c shop -n counts": "0",
        "table lineage -c shop -n doubles": "shop/counts",
        "graph": "shop/double",
        "completion bash": "lineage",
    }.items():
        assert word in json.dumps(tdk.json(command)), command
        assert word in tdk.run(f"-o yaml {command}").stdout, command
        assert word.lower() in tdk.run(command).stdout.lower(), command
    assert shop.run("table data -o yaml -n counts").stdout == "- n: 0\n"
    assert tdk.json("stream list") == []


INCREMENTAL = """
    @transformer([], [Append("log"), Merge("state", keys=["n"]), "plain"])
    def write():
        return one(1), one(1), one(1)

    @transformer(["log@NEW"], [Append("copy")])
    def follow(log):
        return concat(log)
"""


def test_modes_and_keys_are_shown(shop):
    shop.register(INCREMENTAL)
    shop.trigger("write")

    for shown in shop.json("fn get -n write"), shop.json("graph")[0]:
        assert shown["modes"] == {
            "shop/log": "append",
            "shop/state": "merge",
            "shop/plain": "replace",
        }
        assert shown["keys"] == {"shop/state": ["n"]}
    assert "shop/log (append), shop/state (merge on n), shop/plain" in shop.run("graph").stdout
    [state] = [table for table in shop.json("table list") if table["name"] == "state"]
    assert (state["mode"], state["keys"], state["head"]["rows"]) == ("merge", ["n"], 1)
    assert state["bytes_kept"] > 0
    assert "keep_days=7" in shop.run("table list").stdout


def test_retain_replaces_both_limits(shop):
    shop.register(INCREMENTAL)
    for flags, versions, days in [
        ("--keep-versions 3 --keep-days 0.5", 3, 0.5),
        ("--keep-versions 2", 2, None),
        ("--keep-all", None, None),
        ("--default", None, 7),
    ]:
        retention = shop.json(f"table retain -n log {flags}")["retention"]
        assert retention == {"keep_versions": versions, "keep_days": days}
    assert shop.run("table retain -n plain --default").stdout == "shop/plain keeps every version.\n"
    for flags in ["", "--keep-versions 0", "--keep-days nan", "--keep-all --keep-days 1"]:
        shop.error(f"table retain -n log {flags}", status=2)


def test_a_rebuild_needs_yes(shop):
    shop.register(INCREMENTAL)
    shop.trigger("write")

    preview = shop.run("fn update -n write --rebuild -o json")
    assert [function["name"] for function in json.loads(preview.stdout)] == ["write", "follow"]
    assert "--yes" in preview.stderr
    shop.trigger("write")
    assert len(shop.rows("log")) == len(shop.rows("copy")) == 2

    shop.run("fn update -n write --rebuild --yes")
    shop.trigger("write")
    assert len(shop.rows("log")) == len(shop.rows("copy")) == 1
    shop.error("fn update -n write --yes", status=2)


def test_a_list_is_newest_first_and_says_when_it_is_cut(shop):
    shop.register(CHAIN)
    plans = [shop.trigger("count")["id"] for _ in range(3)]

    cut = shop.run("plan list -o json --max-result 2")
    assert [plan["id"] for plan in json.loads(cut.stdout)] == [plans[2], plans[1]]
    assert "--max-result" in cut.stderr
    assert shop.run("plan list --max-result 3").stderr == ""
    assert "3 in all" in shop.run("table data --name counts --len 2").stderr
    assert shop.run("table data --name counts --len 3").stderr == ""
    assert shop.json("table data --name counts --len 0") == []


def test_a_version_is_picked_by_selector_time_or_plan(shop):
    shop.register(CHAIN)
    plans = [shop.trigger("count")["id"] for _ in range(3)]
    second = shop.versions("doubles")[1]

    expected = [{"n": 0}, {"n": 2}]
    assert shop.rows("doubles@HEAD~1") == shop.rows("doubles@2") == expected
    assert shop.rows("doubles", "--at", second["committed_at"]) == expected
    assert shop.rows("doubles", "--at-plan", plans[1]) == expected


def test_the_graph_tells_triggers_from_other_inputs(shop):
    shop.register(CHAIN)

    assert shop.run("graph --format mermaid").stdout.splitlines() == [
        "flowchart LR",
        '  n0[("shop/counts")]',
        '  n1["shop/count"]',
        '  n2["shop/double"]',
        '  n3[("shop/doubles")]',
        "  n0 -.-> n1",
        "  n1 --> n0",
        "  n0 --> n2",
        "  n2 --> n3",
    ]
    assert "n0 -> n1 [style=dashed];" in shop.run("graph --format dot").stdout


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
    port = saved_login(server)["server"].rpartition(":")[2]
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


def test_login_saves_only_a_token_that_works(server, tdk, tmp_path):
    login, home = saved_login(server), tmp_path / "elsewhere"
    away = {"TDK_HOME": home}
    assert "tdkserver start" in tdk.error("status", env=away)
    refused = tdk.error("login --token wrong --server", login["server"], env=away)
    assert "UNAUTHENTICATED" in refused
    assert "no token" in tdk.error("login --server", login["server"], env=away)
    assert not home.exists()

    tdk.run("status", env=away | {"TDK_SERVER": login["server"], "TDK_TOKEN": login["token"]})
    tdk.run("login --server", login["server"], "--token", login["token"], env=away)
    assert (home / "login.json").stat().st_mode & 0o077 == 0
    assert tdk.json("status", env=away)["workers"] == 1
    assert tdk.json("logout", env=away) == {"logged_out": True}
    assert "not logged in" in tdk.error("status", env=away)
    assert login["token"] not in tdk.run("--help", env={"TDK_TOKEN": login["token"]}).stdout


def test_a_saved_token_goes_to_no_other_server(tdk):
    with socket.create_server(("127.0.0.1", 0)) as other:
        address = f"127.0.0.1:{other.getsockname()[1]}"
        assert f"not logged in to {address}" in tdk.error("status --server", address)


def test_a_server_that_is_gone_says_how_to_start_one(server, tdk):
    server.kill()
    error = tdk.error("status")
    assert error.startswith("error: UNAVAILABLE: ")
    assert "tdkserver start" in error


def test_a_connection_file_reads_the_same_however_it_was_saved(tdk):
    text = CLEAN_CONNECTION.replace("ana", "añá").replace('"hunter2"', "$secret:PASSWORD")
    file = tdk.folder / "connection.yaml"
    connections = []
    for encoding, newline in [
        ("utf-8", "\n"),
        ("utf-8-sig", "\r\n"),
        ("utf-16", "\r\n"),
        ("utf-16-be", "\n"),
        ("cp1252", "\r"),
    ]:
        file.write_text(text, encoding=encoding, newline=newline)
        command = "collection create --name shop --update --conn-file"
        connections.append(tdk.json(command, file, env={"PASSWORD": "hunter2"})["connection"])
    assert all(connection == connections[0] for connection in connections)
    assert connections[0]["spec"]["credentials"] == {"user": "añá", "password": "***"}


def test_a_malformed_connection_file_gives_its_line_and_never_a_value(tdk):
    for text, expected in [
        (CLEAN_CONNECTION.replace("connectionDef", "hunter2"), "c.yaml: line 1: `kind`"),
        (CLEAN_CONNECTION.replace("1.0", "2.0"), "c.yaml: line 2: `apiVersion`"),
        (CLEAN_CONNECTION.replace("  uri", "\turi"), "c.yaml: line 5: not valid YAML"),
        (CLEAN_CONNECTION.replace('"hunter2"', "@hunter2"), "c.yaml: line 6: not valid YAML"),
        (CLEAN_CONNECTION.replace("hunter2", "$secret:UNSET"), "line 6: the environment variable"),
        (CLEAN_CONNECTION.replace("postgres:Postgres", "other:Other"), "INVALID_CONNECTION"),
        (CLEAN_CONNECTION.replace("postgres://", "hunter2"), "INVALID_CONNECTION"),
        (CLEAN_CONNECTION + "  deep: " + "[" * 500_000, "INVALID_CONNECTION"),
        (CLEAN_CONNECTION + "#" * 2**20, "TOO_LARGE"),
        ("hunter2", "`kind` is missing"),
        ("", "`kind` is missing"),
    ]:
        error = tdk.error("collection create --name shop --conn-file", tdk.write("c.yaml", text))
        assert expected in error
        assert "hunter2" not in error
    assert "absent.yaml" in tdk.error("collection create --name shop --conn-file absent.yaml")
    assert tdk.json("collection list") == []


def test_a_bundle_holds_the_code_and_what_is_included(tdk, shop):
    for name in [
        "lib/util.py",
        "rates.csv",
        "notes.txt",
        ".hidden/x.py",
        "env/pyvenv.cfg",
        "env/y.py",
    ]:
        tdk.write(f"shop/main/{name}", "")
    source = """
        @transformer([], ["t"])
        def files():
            found = [path for path in Path().rglob("*.*") if path.suffix != ".pyc"]
            return pl.DataFrame({"path": sorted(map(str, found))})
    """
    shop.register(source, "--include", "*.csv")
    shop.trigger("files")
    assert shop.read("t")["path"].to_list() == ["functions.py", "lib/util.py", "rates.csv"]


def test_a_registration_that_cannot_work_is_refused_clearly(tdk, shop):
    assert "matches no file" in shop.refusal(CHAIN, "--include", "*.sql")
    assert "not set" in shop.refusal(CHAIN, "--secret", "NO_SUCH_VARIABLE")
    assert "hunter2" not in shop.refusal(CHAIN, "--secret", "KEY=hunter2")
    assert "1 / 0" in shop.refusal("1 / 0")
    assert "ENVIRONMENT" in shop.refusal("os._exit(3)")
    assert "absent.py" in shop.error("fn register --path absent.py")
    assert "not a Python file" in shop.error("fn register --path .")
    assert "NOT_FOUND" in shop.error("fn update --name count --path", shop.write(CHAIN))
    assert "--name" in shop.error("fn update --name count --path", f"{shop.write(CHAIN)}::double")
    os.truncate(tdk.write("shop/refused/big.bin", ""), 2**40)
    assert "16 MiB" in shop.refusal(CHAIN, "--include", "big.bin")
    assert shop.json("fn list") == []


def test_run_options_stay_until_they_are_given_again(shop):
    flags = ["--run-timeout", "2h", "--run-memory", "512MiB", "--secret", "KEY"]
    shop.register(CHAIN, *flags, env={"KEY": "hunter2"})
    function = shop.json("fn update --name count --run-timeout 90")
    assert (function["run_timeout_secs"], function["run_memory_bytes"]) == (90, 512 * 2**20)
    assert function["secrets"] == ["KEY"]
    assert "hunter2" not in json.dumps(function)


def test_every_type_is_shown_and_downloaded_without_loss(tdk, shop):
    original = EVERY_TYPE / "0.parquet"
    publish(shop, f"pl.read_parquet({str(original)!r})")

    assert_frame_equal(shop.read("t"), pl.read_parquet(original))
    schema = {column["name"]: column["type"] for column in shop.json("table schema --name t")}
    assert schema == json.loads((EVERY_TYPE / "case.json").read_text())["columns"]
    values, nulls = shop.rows("t")
    assert values == {
        "null": None,
        "boolean": True,
        "int8": -128,
        "uint64": 2**64 - 1,
        "float16": 0.5,
        "float64": "NaN",
        "decimal": "-1.50",
        "text": "é",
        "binary": "00ff",
        "date": "-0043-03-15",
        "time": "23:59:59.000001",
        "naive": "2031-02-03T04:05:06.789",
        "zoned": "2031-02-03T04:05:06.789Z",
        "duration": "-PT1.500S",
        "categorical": "x",
        "enum": "a;é",
        "list": ["x", None],
        "array": [1, 2],
        "struct": {"a": 1, "b": []},
        "map": [{"key": "k", "value": 1}],
    }
    assert nulls == dict.fromkeys(values) | {"date": "+12000-01-01"}

    shop.run("table download --name t --file t.jsonl")
    lines = (tdk.folder / "t.jsonl").read_text().splitlines()
    assert list(map(json.loads, lines)) == [values, nulls]
    assert shop.json("table download --name t --file T.CSV")["rows"] == 2
    first, _ = csv.DictReader((tdk.folder / "T.CSV").read_text().splitlines())
    assert first.keys() == values.keys()
    assert (first["decimal"], json.loads(first["struct"])) == ("-1.50", values["struct"])


@pytest.mark.parametrize("buffer_rows", [1_000_000, 10_000], ids=["one part", "several parts"])
def test_a_streams_download_reads_alike_everywhere(tdk, db, buffer_rows):
    db.execute("CREATE TABLE t AS SELECT g AS id, md5(g::text) FROM generate_series(1, 50000) g")
    db.execute("ALTER TABLE t ADD PRIMARY KEY (id)")
    shop = tdk.collection("shop", db)
    shop.publish(["public.t"], src_cfg={"tabsdata.cdc.buffer.max_rows": buffer_rows})
    shop.wait()
    file = tdk.folder / "t.parquet"
    shop.run("table download --name t --file", file)

    frame = pl.read_parquet(file)
    assert frame.select("id", "md5").sort("id").rows() == db.rows("SELECT * FROM t ORDER BY id")
    assert frame["@td.cdc.meta.tx"].unique().to_list() == ["initial-load"]
    assert_frame_equal(pl.from_arrow(pq.read_table(file)), frame)
    engine = duckdb.connect(config={"autoinstall_known_extensions": False})
    in_utc = pl.selectors.datetime().dt.convert_time_zone("UTC")
    assert_frame_equal(engine.read_parquet(str(file)).pl().with_columns(in_utc), frame)


def test_a_failed_download_leaves_the_old_file_and_nothing_else(server, tdk, shop):
    publish(shop, 'pl.DataFrame({"n": range(1000)})')
    file = tdk.write("downloads/t.csv", "old")
    assert "nowhere/t.csv" in shop.error("table download --name t --file nowhere/t.csv")
    [stored] = server.home.rglob("*.parquet")
    stored.write_bytes(stored.read_bytes()[::-1])
    server.restart()

    error = shop.error("table download --name t --file", file)
    assert "CORRUPT" in error
    assert stored.name in error
    assert list(file.parent.iterdir()) == [file]
    assert file.read_text() == "old"


def test_an_interrupted_download_leaves_nothing(server, tdk, shop):
    os.kill(server.pid, signal.SIGSTOP)
    folder = tdk.folder / "downloads"
    folder.mkdir()
    with tdk.spawn("table download -c shop -n t --file downloads/t.csv") as download:
        until(lambda: list(folder.iterdir()), "the download to begin")
        download.send_signal(signal.SIGINT)
        assert download.wait() == 130
    assert list(folder.iterdir()) == []


def test_a_closed_pipe_is_no_error(tdk, shop):
    publish(shop, 'pl.DataFrame({"n": range(100_000)})')
    with tdk.spawn("table data --coll shop --name t --len 100000 -o json") as process:
        assert process.stdout.readline() == "[\n"
        process.stdout.close()
        assert process.stderr.read() == ""
        assert process.wait() == 0


def test_control_characters_are_spelled_out(tdk, shop):
    text = "a\x1b[2J\x9b\x07\u202e"
    publish(shop, f"print({text!r}) or pl.DataFrame({{{text!r}: [{text!r}]}})")
    shop.register(f'@transformer([], ["u"])\ndef f():\n    raise OSError({text!r})', bundle="f")

    assert shop.rows("t") == [{text: text}]
    for shown in [
        shop.run("table data --name t").stdout,
        shop.run("table data --name t -o json").stdout,
        shop.run("table schema --name t").stdout,
        tdk.run("plan logs --plan", tdk.plans()[0]["id"]).stdout,
        shop.error("fn trigger --name f", status=8),
    ]:
        assert r"a\u001b[2J\u009b\u0007\u202e" in shown
        assert shown.replace("\n", "").isprintable()


def test_tables_fit_the_terminal(tdk, shop):
    publish(shop, 'pl.DataFrame({f"column_{n}": ["x" * 90] for n in range(20)})')
    for command in ["table data -c shop -n t", "fn get -c shop -n make", "plan list"]:
        assert max(map(len, on_a_terminal(tdk, command, 60).splitlines())) <= 60, command
    assert "column_19" in on_a_terminal(tdk, "table data -c shop -n t", 60)
