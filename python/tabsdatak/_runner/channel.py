"""The runner's line to its worker, and its death when that line is cut.

A runner must not outlive its worker, whatever user code is doing, and nor must its children. The
worker's end of stdin closes however the worker ends, so a small sentinel process waits for that
and then kills the process group. A thread could not: C code may hold the interpreter's lock for
ever. `PR_SET_PDEATHSIG` would spare the children, and fires when the spawning *thread* ends.
"""

import json
import os
import select
import signal
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO, NoReturn, Self


class Channel:
    def __init__(self, requests: BinaryIO, replies: BinaryIO) -> None:
        self._requests = requests
        self._replies = replies

    @classmethod
    def take_over_stdio(cls) -> Self:
        """Moves stdin and stdout out of user code's way: it reads nothing and prints to stderr."""
        if os.getpgrp() != os.getpid():
            os.setpgid(0, 0)  # the group to be killed must be no one else's
        if os.fork() == 0:
            _stand_sentinel()
        channel = cls(os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb"))
        nothing = os.open(os.devnull, os.O_RDONLY)
        os.dup2(nothing, 0)
        os.close(nothing)
        os.dup2(2, 1)
        return channel

    def requests(self) -> Iterator[Any]:
        return map(json.loads, self._requests)

    def send(self, reply: Mapping[str, object]) -> None:
        self._replies.write(json.dumps(reply).encode() + b"\n")
        self._replies.flush()


def _stand_sentinel() -> NoReturn:
    try:
        # Held open here, these would hide the runner's exit from the worker.
        os.close(1)
        os.close(2)
        hangup = select.poll()
        hangup.register(0, select.POLLHUP)
        hangup.poll()
    finally:
        os.killpg(0, signal.SIGKILL)
        os._exit(1)
