"""What the servers that tests stand on have in common."""

import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from harness.programs import reserved_port
from harness.waiting import until

SHOWN_LOG_LINES = 20


class Throwaway:
    """A server that runs inside a `with` block, in a `folder` that is erased after it.

    A subclass gives `start`, which calls `_launch`, and `_is_ready`.
    """

    STOP = signal.SIGTERM
    CRASH = signal.SIGKILL
    _process = None
    _parent = None
    _held = ()

    def __enter__(self):
        prefix = f"tabletide-{self._kind.lower()}-"
        self.folder = Path(tempfile.mkdtemp(prefix=prefix, dir=self._parent))
        self.data = self.folder / "data"
        try:
            self._first_start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, _kind=None, error=None, _traceback=None):
        if error and self._process:
            error.add_note(self._last_words())
        self.crash()
        shutil.rmtree(self.folder)
        for holder in self._held:
            holder.close()

    def inside(self, parent):
        """Have `folder` made in `parent`, and not among the temporary files."""
        self._parent = parent
        return self

    @property
    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def stop(self):
        """Shut down in good order."""
        self._end(self.STOP)

    def crash(self):
        """Stop at once, so that the next start has to recover."""
        self._end(self.CRASH)

    def restart(self):
        self.stop()
        self.start()

    def send_signal(self, how):
        self._process.send_signal(how)

    @property
    def _kind(self):
        return type(self).__name__

    def _reserve_port(self):
        """Held to the end, so that no other test takes it before a start or between two."""
        holder = reserved_port()
        self._held += (holder,)
        return holder.getsockname()[1]

    def _last_words(self):
        status = self._process.poll()
        state = "is running" if status is None else f"has ended with status {status}"
        return "\n".join([f"{self._kind} {state}:", *self.log.splitlines()[-SHOWN_LOG_LINES:]])

    def _first_start(self):
        self.start()

    def _launch(self, command, **options):
        """Run `command`, with these arguments for `Popen`, and wait until it is ready."""
        with (self.folder / "log").open("ab") as log:
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.folder,
                **options,
            )

        def is_ready():
            if self._process.poll() is not None:
                raise RuntimeError(f"{self._kind} did not start:\n{self.log}")
            return self._is_ready()

        until(is_ready, f"{self._kind} to start")

    def _end(self, how):
        if self._process is not None:
            self.send_signal(how)
            until(lambda: self._process.poll() is not None, f"{self._kind} to stop")
