"""`tdk` on a pseudo-terminal."""

import fcntl
import os
import pty
import re
import select
import struct
import subprocess
import termios

from harness.server import environment, installed
from harness.waiting import PATIENCE_SECS

ESCAPE = re.compile(r"\x1b\[[\d;?]*[A-Za-z]")


class Terminal:
    """Runs a command in a window that is `columns` wide, until the block ends."""

    def __init__(self, tdk, command, *arguments, columns=100):
        self._screen, keyboard = pty.openpty()
        fcntl.ioctl(keyboard, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
        self._process = subprocess.Popen(
            ["setsid", "--ctty", installed("tdk"), *command.split(), *arguments],
            env=environment(tdk.server.home, {"TERM": "xterm"}),
            cwd=tdk.folder,
            stdin=keyboard,
            stdout=keyboard,
            stderr=keyboard,
        )
        os.close(keyboard)
        self._received = b""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        os.close(self._screen)

    @property
    def raw(self):
        return self._received.decode(errors="replace")

    @property
    def lines(self):
        """Every line that it has shown, even for a moment."""
        return re.split(r"[\r\n]+", ESCAPE.sub("", self.raw))

    def shows(self, text):
        while text not in self.raw:
            assert self._read(), f"it ended without showing {text!r}:\n{self.raw}"

    def press_ctrl_c(self):
        os.write(self._screen, b"\x03")

    def wait(self):
        while self._read():
            pass
        return self._process.wait()

    def _read(self):
        assert select.select([self._screen], [], [], PATIENCE_SECS)[0], self.raw
        try:
            self._received += os.read(self._screen, 4096)
        except OSError:
            return False
        return True
