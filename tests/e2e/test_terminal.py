"""`tdk` as a person meets it: in a window, with typos, pipes and Ctrl-C."""

import re
import shlex
import signal

import pytest

from e2e.cli_helpers import publish
from e2e.common import COUNT
from harness import Tdk, until
from harness.terminal import Terminal

GATED = """
    @transformer([], ["out"])
    def gated():
        gate("go")
        return one(1)
"""


def test_tables_fit_the_window(tdk, lab):
    publish(lab, 'pl.DataFrame({f"column_{n}": ["x" * 90] for n in range(20)})')
    for command in ["plan list", "fn get -c lab -n make", "table data -c lab -n t"]:
        with Terminal(tdk, command, columns=60) as terminal:
            assert terminal.wait() == 0
            assert max(map(len, terminal.lines)) <= 60, command
    assert "column_19" in terminal.raw


def test_a_plan_shows_progress_and_goes_on_after_ctrl_c(tdk, lab):
    lab.register(GATED)
    with Terminal(tdk, "fn trigger -c lab -n gated") as terminal:
        terminal.shows("lab/gated")
        terminal.press_ctrl_c()
        assert terminal.wait() == 130
    [plan] = tdk.plans()
    assert f"tdk plan cancel --plan {plan['id']}" in terminal.raw.partition("Interrupted")[2]
    tdk.gate("go").open()
    assert tdk.ended(plan["id"])["status"] == "committed"


def test_a_wait_for_a_load_shows_its_rows(tdk, shop, db):
    db.execute("INSERT INTO t SELECT generate_series(1, 1234)")
    shop.register("""
        @stream_publisher(PostgresCdcStreamSrc(["t"], "feed", "full"), ["t"], batch_max_rows=1)
        def feed(changes):
            gate("go")
            return concat(changes)
    """)
    with Terminal(tdk, "stream wait -c shop -n feed") as terminal:
        terminal.shows("1,234")
        terminal.press_ctrl_c()
        assert terminal.wait() == 130
    assert "goes on" in terminal.raw.partition("Interrupted")[2]


def test_an_interrupted_download_leaves_nothing(server, tdk):
    folder = tdk.folder / "downloads"
    folder.mkdir()
    tdk.run("sql", "SELECT 1")
    server.worker.signal_runners(signal.SIGSTOP)

    with Terminal(tdk, "sql --file downloads/t.csv", "SELECT 2") as terminal:
        terminal.shows("Waiting for the rows")
        until(lambda: list(folder.iterdir()), "the download to begin")
        terminal.press_ctrl_c()
        assert terminal.wait() == 130
    assert list(folder.iterdir()) == []
    server.worker.signal_runners(signal.SIGCONT)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("table data -c lab -n numbres", "numbers"),
        ("fn trigger -c lab -n cuont", "count"),
        ("fn list -c lbb", "lab"),
        ("connection template --type postgers", "postgres"),
        ("tabel list", "table"),
        ("table list --col lab", "--coll"),
    ],
)
def test_a_typo_gets_the_nearest_name(module_server, typed, meant):
    tdk = Tdk(module_server)
    if not tdk.json("collection list"):
        tdk.collection("lab").register(COUNT)
    error = tdk.error(typed, status=None)
    assert re.search(rf"(Did you mean|similar).*{meant}", error), error


def test_a_pipe_gets_no_colour_and_no_progress(tdk, lab):
    for command in ["fn trigger -c lab -n count", "plan list", "--help", "fn get -c lab -n none"]:
        ran = tdk.run(command, status=None, env={"TERM": "xterm"})
        assert "\x1b" not in ran.stdout + ran.stderr, command


def test_a_closed_pipe_is_no_error(tdk, lab):
    publish(lab, 'pl.DataFrame({"n": range(100_000)})')
    with tdk.spawn("table data --coll lab --name t --len 100000 -o json") as process:
        assert process.stdout.readline() == "[\n"
        process.stdout.close()
        assert process.stderr.read() == ""
        assert process.wait() == 0


def test_control_characters_are_spelled_out(tdk, lab):
    text = "a\x1b[2J\x9b\x07\u202e"
    publish(lab, f"print({text!r}) or pl.DataFrame({{{text!r}: [{text!r}]}})")
    lab.register(f'@transformer([], ["u"])\ndef f():\n    raise OSError({text!r})', bundle="f")

    assert lab.rows("t") == [{text: text}]
    for shown in [
        lab.run("table data --name t").stdout,
        lab.run("table data --name t -o json").stdout,
        lab.run("table schema --name t").stdout,
        tdk.run("plan logs --plan", tdk.plans()[0]["id"]).stdout,
        lab.error("fn trigger --name f", status=8),
    ]:
        assert r"a\u001b[2J\u009b\u0007\u202e" in shown
        assert shown.replace("\n", "").isprintable()


def test_init_quotes_its_folder_and_overwrites_nothing(tdk):
    folder = "my 'shop'"
    assert shlex.split(tdk.json("init", folder)["commands"][0]) == ["cd", folder]
    (tdk.folder / folder / "pipeline.py").write_text("mine")
    (tdk.folder / folder / "connection.yaml").unlink()

    assert "ALREADY_EXISTS" in tdk.error("init", folder)
    assert (tdk.folder / folder / "pipeline.py").read_text() == "mine"
    assert not (tdk.folder / folder / "connection.yaml").exists()
