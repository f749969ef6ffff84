"""The files that `tdk` reads: connections and bundles."""

import json
import os

import pytest

from e2e.cli_helpers import CHAIN
from harness.client import connection_file

CLEAN_CONNECTION = connection_file("postgres://127.0.0.1:1/shop", "ana", "hunter2")


@pytest.fixture
def shop(tdk):
    return tdk.collection("shop")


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
    assert "FILE.py::FUNCTION" in shop.error("fn register --path", f"{shop.write(CHAIN)}:count")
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
