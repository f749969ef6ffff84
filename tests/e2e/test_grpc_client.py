"""The API as a generated client meets it."""

import os
import re
import subprocess
import sys
from pathlib import Path

from harness import Tdk
from harness.calls import Grpc
from harness.certificates import Authority

ROOT = Path(__file__).parents[2]


def test_the_example_runs_on_generated_stubs(new_server, tmp_path):
    certificate = Authority(tmp_path / "tls").issue()
    server = new_server(**certificate.env)
    protoc = [sys.executable, "-m", "grpc_tools.protoc", "-I", ROOT / "proto"]
    protoc += [f"--python_out={tmp_path}", f"--grpc_python_out={tmp_path}"]
    subprocess.run([*protoc, *(ROOT / "proto/tabletide/v1").glob("*.proto")], check=True)

    def run(role):
        env = {
            "PATH": os.environ["PATH"],
            "PYTHONPATH": str(tmp_path),
            "TDK_SERVER": server.login["server"],
            "TDK_TLS_CA": str(certificate.ca),
            "TDK_TOKEN": Tdk(server).json("token create --name", role, "--role", role)["token"],
        }
        command = [sys.executable, ROOT / "examples/grpc_client.py"]
        return subprocess.run(command, env=env, capture_output=True, text=True, check=False)

    ran, refused = run("developer"), run("reader")

    assert ran.returncode == 0, ran.stderr
    assert ran.stdout.endswith("PLAN_STATUS_COMMITTED\nn,square\n1,1\n2,4\n3,9\n")
    assert refused.returncode == 1
    assert refused.stderr.startswith("PERMISSION_DENIED: this needs the role developer")


def test_the_reference_lists_every_method(server):
    with Grpc(**server.login) as client:
        served = {each.name for path, each in client.methods.items() if "tabletide" in path}
    table = (ROOT / "docs/grpc.md").read_text().partition("## Methods")[2].partition("\n## ")[0]
    assert set(re.findall(r"`([A-Z][a-z]\w+)(?<!Service)`", table)) == served
