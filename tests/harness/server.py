"""A Tabletide server, run through the installed program."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from harness.waiting import PATIENCE_SECS, until

# Free ports, and retries soon enough to wait for.
SETTINGS = {"TDK_PORT": "0", "TDK_BACKOFF_MIN_SECS": "0.2", "TDK_BACKOFF_MAX_SECS": "1"}


def installed(name):
    """`tdk` or `tdkserver`, from the environment of the running Python."""
    return Path(sys.executable).with_name(name)


def environment(home, extra=None):
    """Our own environment, but with no Tabletide setting other than `home` and `extra`."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("TDK_")}
    added = {name: str(value) for name, value in (extra or {}).items()}
    return inherited | {"TDK_HOME": str(home)} | added


class Server:
    """`tdkserver quickstart` on a home of its own inside `folder`.

    Keyword arguments are environment variables, such as `TDK_SLOTS=4`. Those given here hold for
    every start, and those given to `start` or `restart` for that start alone.
    """

    def __init__(self, folder, **env):
        self.folder = folder
        self.home = folder / "home"
        self.env = SETTINGS | env
        self._process = None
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

    def start(self, **env):
        assert not self.running, "the server is running already"
        printed = self.folder / "stdout"
        with printed.open("wb") as stdout, (self.folder / "stderr").open("ab") as stderr:
            self._process = subprocess.Popen(
                [installed("tdkserver"), "quickstart"],
                env=environment(self.home, self.env | env),
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
            )

        def is_ready():
            # Looked at first: a failpoint may end the server just after it has become ready.
            was_running = self.running
            ready = "Tabletide is ready" in printed.read_text()
            assert ready or was_running, f"the server did not start:\n{self.log}"
            return ready

        until(is_ready, "the server to start")
        return self

    def stop(self):
        """Ask it to shut down, and return its exit status."""
        self._process.send_signal(signal.SIGTERM)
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

    @contextmanager
    def paused(self, failpoint):
        """Hold whatever reaches `failpoint`. Needs `TDK_FAILPOINTS="NAME=pause"`."""
        marker = self.home / f"pause-{failpoint}"
        marker.touch()
        try:
            yield
        finally:
            marker.unlink()

    def stored_files(self):
        """The Parquet files in its store, committed or not."""
        return set((self.home / "server" / "store").rglob("*.parquet"))

    def peak_memory(self):
        """The most bytes that the process has had resident since it started."""
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024
