"""Runs the commands of containers as local processes, each with a loopback address of its own.

Three things differ from a container: `0.0.0.0` is that address, a peer's host name is the peer's
address, and the container's folders lie inside a temporary one.
"""

import json
import os
import re
import secrets
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

from e2e.common import COUNT, numbers
from harness import Tdk, until
from harness.calls import http_status
from harness.programs import server_program

ROOT = Path(__file__).parents[2]
FOLDERS = re.compile(r"(?<![\w/:.])/(var/lib/tabletide|etc/tabletide|data|tmp)\b")


class Pods:
    def __init__(self, folder):
        self.folder = folder
        self._network = f"127.{secrets.randbelow(250) + 1}.{secrets.randbelow(250)}"
        self._addresses = {}
        self._processes = {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._processes.values():
            process.kill()
            process.wait()

    def address(self, host):
        return self._addresses.setdefault(host, f"{self._network}.{len(self._addresses) + 1}")

    def write(self, host, path, contents):
        file = self.folder / host / path.lstrip("/")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(contents)

    def start(self, host, command, env):
        def localise(text):
            text = FOLDERS.sub(lambda folder: f"{self.folder / host}{folder[0]}", text)
            text = re.sub(r"0\.0\.0\.0|127\.0\.0\.1", self.address(host), text)
            return re.sub(r"(?<=://)[a-z][\w.-]*(?=:)", lambda peer: self.address(peer[0]), text)

        self.write(host, "tmp/.keep", b"")
        programs = [
            sys.executable,
            server_program("etcd", "etcd"),
            server_program("minio", "minio"),
        ]
        path = os.pathsep.join([*(str(Path(each).parent) for each in programs), os.defpath])
        with (self.folder / host / "log").open("wb") as log:
            self._processes[host] = subprocess.Popen(
                [localise(word) for word in command],
                env={name: localise(value) for name, value in env.items()} | {"PATH": path},
                cwd=self.folder / host,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def wait_for(self, host, port, path, scheme="http", tls_ca=None):
        """Wait until a probe succeeds."""
        log = self.folder / host / "log"

        def succeeds():
            assert self._processes[host].poll() is None, log.read_text()
            try:
                url = f"{scheme}://{self.address(host)}:{port}{path}"
                return http_status(url, tls_ca=tls_ca) == 200
            except ConnectionError:
                return False

        until(succeeds, lambda: f"{path} of {host}:\n{log.read_text()}")

    def run_a_plan(self, workers, **login):
        client = SimpleNamespace(folder=self.folder, home=self.folder)
        (self.folder / "login.json").write_text(json.dumps(login))
        tdk = Tdk(client)
        until(lambda: len(tdk.json("worker list")) == workers, "the workers")
        lab = tdk.collection("lab")
        lab.register(COUNT)
        lab.trigger("count")
        assert numbers(lab, "numbers") == [1]


def run(*command, status=0, env=None, stdin=None):
    ran = subprocess.run(command, env=env, input=stdin, capture_output=True, text=True, check=False)
    assert ran.returncode == status, ran.stdout + ran.stderr
    return ran.stderr if status else ran.stdout
