"""Input past each stated limit is refused, by a server and a `tdk` whose memory is capped."""

import os
import resource
import subprocess

import pytest

from e2e.common import COUNT
from harness.calls import Grpc, ending
from harness.client import connection_file
from harness.server import environment, installed

CAP = 512 << 20
MIB = 1 << 20
TERABYTE = 1 << 40
HOARD = """
    @transformer([], ["t"])
    def hoard(ctx):
        ctx.set_attr("a", "x" * (64 << 10))
        return one(1)
"""


@pytest.fixture(autouse=True)
def capped(server, lab):
    """Set once a runner is warm, as Polars reserves more than this."""
    lab.register(COUNT + HOARD, "--update", bundle="count")
    lab.trigger("count")
    resource.prlimit(server.coordinator.pid, resource.RLIMIT_DATA, (CAP, CAP))
    yield
    lab.trigger("count")


def capped_error(tdk, *arguments, stdin=subprocess.DEVNULL):
    command = ["prlimit", f"--data={CAP}", installed("tdk"), *arguments]
    options = {"env": environment(tdk.server.home), "stdin": stdin, "capture_output": True}
    ran = subprocess.run(command, text=True, check=False, **options)
    assert ran.returncode == 1, ran.stderr
    return ran.stderr


def test_tdk_refuses_a_huge_file_without_reading_it(tdk, lab):
    code = lab.write(HOARD, bundle="huge")
    huge = code.with_name("huge.txt")
    huge.touch()
    os.truncate(huge, TERABYTE)
    register = ["fn", "register", "--coll", "lab", "--path", code]

    assert "16 MiB" in capped_error(tdk, *register, "--include", huge.name)
    assert "1 MiB" in capped_error(tdk, *register, "--requirements", huge)
    assert "1 MiB" in capped_error(tdk, "collection", "create", "-n", "c", "--conn-file", huge)
    with huge.open() as query:
        assert "1 MiB" in capped_error(tdk, "sql", "-", stdin=query)
    aliases = "".join(f"  a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 30))
    bomb = tdk.write("bomb.yaml", connection_file("", "", "") + "  a0: &a0 x\n" + aliases)
    error = capped_error(tdk, "collection", "create", "-n", "c", "--conn-file", bomb)
    assert "INVALID_CONNECTION" in error


def test_the_server_refuses_what_tdk_would_not_send(server):
    spec = {"name": "f", "kind": "FUNCTION_KIND_TRANSFORMER", "file": "f.py"}
    spec["outputs"] = [{"table": "t"}]

    def register(size=1, **changes):
        bundle = {"files": [{"path": "f.py", "contents": b"#" * size}]}
        fields = {"collection": "lab", "functions": [spec | changes], "bundle": bundle}
        return ending(client.stream("RegisterFunctions", **fields))[1]

    with Grpc(**server.login) as client:
        assert "16 MiB" in register(size=16 * MIB + 1)
        assert "too large" in register(size=CAP // 2)
        assert "1000" in register(outputs=[{"table": f"t{n}"} for n in range(1001)])
        assert "1000" in register(inputs=[f"t{n}" for n in range(1001)])
        assert "64" in register(name="f" * 65)
        for query in [
            "SELECT 1" + " " * MIB,
            "SELECT " + "(" * 500_000,
            "SELECT 1" + "+1" * 400_000,
        ]:
            status, _ = ending(client.stream("RunQuery", sql=query))
            assert status in ("INVALID_ARGUMENT", "RESOURCE_EXHAUSTED", "OUT_OF_RANGE")


def test_attributes_past_their_limit_fail_the_run(lab):
    assert "64 KiB" in lab.trigger("hoard", status=8)["error"]
