"""Waiting for a condition, never for a length of time."""

import time

# Generous: only a failing test ever waits this long.
PATIENCE_SECS = 90


def until(probe, what, timeout=PATIENCE_SECS):
    """Call `probe` until it returns something true, and return that.

    `what` ends the sentence "gave up waiting for ...". It may be a function that returns it.
    """
    deadline = time.monotonic() + timeout
    pause = 0.005
    while not (found := probe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what() if callable(what) else what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.2)
    return found
