"""A throwaway etcd on loopback, with etcd's default limits, and the fixtures that give one."""

import base64
import itertools
import json
import os
import secrets
import socket
import subprocess

import pytest

from harness.certificates import Authority
from harness.programs import server_program
from harness.throwaway import Throwaway
from harness.waiting import PATIENCE_SECS

USER = "tabletide"


class Etcd(Throwaway):
    """One member that runs inside a `with` block and is erased after it.

    With `login`, it serves only those who give a password. With `tls`, it serves only those who
    show a certificate.
    """

    def __init__(self, *, tls=False, login=False):
        self.port = self._reserve_port()
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self.password = secrets.token_hex(12) if login else None
        self._tls = tls
        self._peer_url = f"http://127.0.0.1:{self._reserve_port()}"
        self._server_flags = []
        self._client_flags = []
        self._prefix_numbers = itertools.count(1)
        # The `TDK_*` variables with which a coordinator or worker reaches it.
        self.environment = {"TDK_ETCD": self.url}

    def new_prefix(self):
        """A prefix that no other cluster has, and that no other starts with."""
        return f"/cluster{next(self._prefix_numbers):05}"

    def start(self):
        flags = {
            "data-dir": self.data,
            "listen-client-urls": self.url,
            "advertise-client-urls": self.url,
            "listen-peer-urls": self._peer_url,
            "initial-advertise-peer-urls": self._peer_url,
            "initial-cluster": f"default={self._peer_url}",
            # A lone member waits for its own election before it serves.
            "heartbeat-interval": 50,
            "election-timeout": 250,
        }
        command = [server_program("etcd", "etcd"), *self._server_flags]
        command += [f"--{name}={value}" for name, value in flags.items()]
        self._launch(command, env={"PATH": os.environ["PATH"]})

    def ctl(self, *arguments):
        """What `etcdctl` answers, as JSON."""
        return json.loads(self._ctl("--write-out=json", *arguments).stdout)

    def dump(self, prefix=""):
        """Every key that starts with `prefix`, as text, and its value, as bytes."""
        found = self.ctl("get", "--prefix", prefix).get("kvs", [])
        return {_key(each): base64.b64decode(each.get("value", "")) for each in found}

    def revisions(self, prefix=""):
        """Every key that starts with `prefix`, and the revision that last wrote it."""
        found = self.ctl("get", "--prefix", "--keys-only", prefix).get("kvs", [])
        return {_key(each): each["mod_revision"] for each in found}

    @property
    def revision(self):
        """It rises by one with each write."""
        return self.ctl("get", "none")["header"]["revision"]

    def remembers(self, revision):
        """Whether compaction has yet to reach `revision`."""
        ran = self._ctl("get", "none", f"--rev={revision}", check=False)
        assert ran.returncode == 0 or "has been compacted" in ran.stderr, ran.stderr
        return ran.returncode == 0

    def erase(self, prefix):
        self._ctl("del", "--prefix", prefix)

    def put(self, key, value):
        self._ctl("put", key, stdin=value)

    def _ctl(self, *arguments, stdin=b"", check=True):
        command = [server_program("etcd", "etcdctl"), f"--endpoints={self.url}"]
        command += [f"--{limit}-timeout={PATIENCE_SECS}s" for limit in ("dial", "command")]
        command += [*self._client_flags, *arguments]
        ran = subprocess.run(command, input=stdin, env={}, capture_output=True, check=False)
        ran.stderr = ran.stderr.decode(errors="replace")
        assert ran.returncode == 0 or not check, ran.stderr
        return ran

    def _first_start(self):
        if self._tls:
            self._require_certificates()
        self.start()
        if self.password:
            self._require_login()

    def _require_certificates(self):
        authority = Authority(self.folder / "certificates")
        own, client = authority.issue("server"), authority.issue("client")
        self._server_flags += [f"--cert-file={own.cert}", f"--key-file={own.key}"]
        self._server_flags += ["--client-cert-auth", f"--trusted-ca-file={own.ca}"]
        self._client_flags += [f"--cacert={own.ca}", f"--cert={client.cert}", f"--key={client.key}"]
        self.environment |= {
            "TDK_ETCD_CA": own.ca,
            "TDK_ETCD_CERT": client.cert,
            "TDK_ETCD_KEY": client.key,
        }

    def _require_login(self):
        """`USER` may touch keys, and has no other right."""
        root = f"root:{secrets.token_hex(12)}"
        self._ctl("user", "add", root)
        self._ctl("user", "add", f"{USER}:{self.password}")
        self._ctl("role", "add", USER)
        self._ctl("role", "grant-permission", USER, "--prefix", "readwrite", "/")
        self._ctl("user", "grant-role", USER, USER)
        self._ctl("auth", "enable")
        self._client_flags.append(f"--user={root}")
        self.environment |= {"TDK_ETCD_USER": USER, "TDK_ETCD_PASSWORD": self.password}

    def _is_ready(self):
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", self.port)) != 0:
                return False
        return self._ctl("get", "none", check=False).returncode == 0


def _key(entry):
    return base64.b64decode(entry["key"]).decode()


@pytest.fixture(scope="session")
def etcd():
    """The etcd that tests share. A test that would disturb it starts an `Etcd` of its own."""
    with Etcd() as server:
        yield server
