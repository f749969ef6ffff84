"""A run's place in its plan's trace. The worker makes the spans, so a runner needs no exporter."""

import os
from typing import Literal

from tabsdatak._runner.channel import Channel

_VARIABLE = "TRACEPARENT"


class Trace:
    def __init__(self, channel: Channel, traceparent: str | None) -> None:
        """Shows `traceparent` to the function's code, in place of the last run's."""
        self._channel = channel if traceparent else None
        if traceparent:
            os.environ[_VARIABLE] = traceparent
        else:
            os.environ.pop(_VARIABLE, None)

    def enter(self, phase: Literal["import", "read", "call", "write"]) -> None:
        if self._channel:
            self._channel.send({"phase": phase})
