"""A Tabletide server, run through the installed program."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

from harness.store import FolderStore, contents, parquet_files
from harness.waiting import PATIENCE_SECS, until

# Free ports, and retries soon enough to wait for.
SETTINGS = {"TDK_PORT": "0", "TDK_BACKOFF_MIN_SECS": "0.2", "TDK_BACKOFF_MAX_SECS": "1"}


def installed(name):
    """`tdk` or `tdkserver`, from the environment of the running Python."""
    return Path(sys.executable).with_name(name)


def environment(home, extra=None):
    """Our own environment, but with no Tabletide setting other than `home` and `extra`.

    A value of `None` leaves a setting at its default.
    """
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("TDK_")}
    added = {name: str(value) for name, value in (extra or {}).items() if value is not None}
    return inherited | {"TDK_HOME": str(home)} | added


class Process:
    """`tdkserver COMMAND` on a home of its own inside `folder`.

    Keyword arguments are environment variables, such as `TDK_SLOTS=4`. Those given here hold for
    every start, and those given to `start` or `restart` for that start alone.
    """

    def __init__(self, command, folder, **env):
        self.command = command
        self.folder = folder
        self.home = folder / "home"
        self.env = SETTINGS | env
        self._process = None
        self._log_start = 0
        self.asleep = False
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "stderr").touch()

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.kill()
            raise

    def __exit__(self, *_):
        self.kill()

    @property
    def pid(self):
        return self._process.pid

    @property
    def running(self):
        return self._process is not None and self._process.poll() is None

    @property
    def log(self):
        """What it has logged, over all its starts."""
        return (self.folder / "stderr").read_text(errors="replace")

    @property
    def recent_log(self):
        """What it has logged since its last start."""
        return (self.folder / "stderr").read_bytes()[self._log_start :].decode(errors="replace")

    @property
    def _scheme(self):
        return "https" if "TDK_TLS_CERT" in self.env else "http"

    def start(self, **env):
        return self.launch(**env).wait_until_ready()

    def launch(self, **env):
        """Start without waiting."""
        assert not self.running, "the server is running already"
        printed, logged = self.folder / "stdout", self.folder / "stderr"
        self._log_start = logged.stat().st_size
        self.asleep = False
        with printed.open("wb") as stdout, logged.open("ab") as stderr:
            self._process = subprocess.Popen(
                [installed("tdkserver"), self.command],
                env=environment(self.home, self.env | env),
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
            )
        return self

    def run(self, *arguments, status=0):
        """Run another command of `tdkserver` to its end, with the same home and settings."""
        ran = subprocess.run(
            [installed("tdkserver"), *map(str, arguments)],
            env=environment(self.home, self.env),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
        assert status in (None, ran.returncode), ran.stdout + ran.stderr
        return ran

    def wait_until_ready(self):
        def is_ready():
            # Looked at first: a failpoint may end the server just after it has become ready.
            was_running = self.running
            ready = "Tabletide is ready" in (self.folder / "stdout").read_text()
            assert ready or was_running, f"the server did not start:\n{self.log}"
            return ready

        until(is_ready, lambda: f"the server to start:\n{self.recent_log}")
        return self

    def terminate(self):
        """Ask it to shut down."""
        self._process.send_signal(signal.SIGTERM)

    def stop(self):
        """The same, and return its exit status."""
        self.terminate()
        return self.wait_for_exit()

    def kill(self):
        """`kill -9`. Does nothing if it has ended."""
        if self.running:
            self._process.kill()
            self.wait_for_exit()

    def restart(self, **env):
        """`kill -9`, then start again on the same home."""
        self.kill()
        return self.start(**env)

    def wait_for_exit(self):
        """Wait until it ends, as at an `abort` failpoint, and return its exit status."""
        return self._process.wait(PATIENCE_SECS)

    def pause(self):
        """Freeze the process, with its connections left open, until `wake`."""
        self._process.send_signal(signal.SIGSTOP)
        self.asleep = True

    def wake(self):
        self._process.send_signal(signal.SIGCONT)
        self.asleep = False

    def signal_runners(self, how):
        for children in Path(f"/proc/{self.pid}/task").glob("*/children"):
            with suppress(FileNotFoundError, ProcessLookupError):
                for pid in children.read_text().split():
                    os.kill(int(pid), how)

    @contextmanager
    def paused(self, failpoint):
        """Hold whatever reaches `failpoint`. Needs `TDK_FAILPOINTS="NAME=pause"`."""
        marker = self.home / f"pause-{failpoint}"
        self.home.mkdir(exist_ok=True)
        marker.touch()
        try:
            yield
        finally:
            marker.unlink()

    def peak_memory(self):
        """The most bytes that the process has had resident since it started."""
        return self._bytes("VmHWM")

    def memory(self):
        return self._bytes("VmRSS")

    def open_files(self):
        return len(list(Path(f"/proc/{self.pid}/fd").iterdir()))

    def cpu_secs(self):
        user, system = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    def _bytes(self, measure):
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.partition(f"{measure}:")[2].split()[0]) * 1024


class Server(Process):
    """`tdkserver quickstart`: a coordinator and a worker in one process."""

    def __init__(self, folder, **env):
        super().__init__("quickstart", folder, **env)
        self.store = FolderStore(self.env.get("TDK_STORE", self.home / "server" / "store"))

    @property
    def login(self):
        """The `server` and `token` that `tdk` uses."""
        return json.loads((self.home / "login.json").read_text())

    @property
    def http(self):
        """The URL of its HTTP port."""
        address = json.loads(self.run("status", "-o", "json").stdout)["http"]
        return f"{self._scheme}://{address.rpartition('/')[2]}"

    @property
    def coordinator(self):
        return self

    @property
    def worker(self):
        return self

    def stored_files(self):
        """The Parquet files in its store, committed or not."""
        return parquet_files(self.store)

    def everything_kept(self):
        """The bytes of all that it has on disk. Stop it first."""
        return contents(FolderStore(self.home), self.store)
