"""The Compose file, the systemd unit and the protos' style."""

import json
import os
import secrets
import shlex
from configparser import ConfigParser

from deploy.pods import ROOT, Pods, run
from harness import Server, Tdk
from harness.programs import server_program

DEPLOY = ROOT / "deploy"
VARIABLES = ["TDK_ADMIN_TOKEN", "TDK_WORKER_TOKEN", "TDK_SECRET_KEY", "S3_PASSWORD"]


def test_the_services_of_the_compose_file_run_a_plan(tmp_path):
    given = {name: secrets.token_hex(20) for name in VARIABLES}
    compose = [server_program("compose", "docker-compose"), "--file", DEPLOY / "compose.yaml"]
    env = given | {"PATH": os.defpath, "HOME": str(tmp_path)}
    services = json.loads(run(*compose, "config", "--format=json", env=env))["services"]

    with Pods(tmp_path) as pods:
        for name, port, probe in [("etcd", 2379, "/health"), ("s3", 9000, "/minio/health/cluster")]:
            service = services.pop(name)
            pods.start(name, service["entrypoint"], service.get("environment", {}))
            pods.wait_for(name, port, probe)
        for name, service in services.items():
            env = service["environment"]
            env |= {"TDK_ADVERTISE": pods.address(name)} if "TDK_ADVERTISE" in env else {}
            pods.start(name, ["tdkserver", *service["command"]], env)
        for name in services:
            pods.wait_for(name, 2458, "/readyz")
        server = f"{pods.address('coordinator-1')}:2457"
        pods.run_a_plan(workers=1, server=server, token=given["TDK_ADMIN_TOKEN"])


def test_the_command_of_the_systemd_unit_serves_and_stops_cleanly(tmp_path):
    unit = ConfigParser(interpolation=None)
    unit.read(DEPLOY / "tabletide@.service")
    program, command = shlex.split(unit["Service"]["ExecStart"].replace("%i", "quickstart"))
    assert program.endswith("/bin/tdkserver")

    server = Server(tmp_path)
    server.command = command
    with server:
        Tdk(server).run("status")
        assert server.stop() == 0


def test_buf_finds_nothing_wrong_with_the_protos(tmp_path):
    run(server_program("buf", "buf"), "lint", ROOT / "proto", env={"HOME": str(tmp_path)})
