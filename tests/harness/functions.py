"""What a test's functions have at hand, and the gates by which the test steers them."""

import textwrap
from pathlib import Path

from harness.waiting import until

_PRELUDE = '''\
import os, signal, sys, time
from pathlib import Path

import polars as pl

from tabsdatak.api import *
from tabsdatak.conn.postgres import *
from tabsdatak.tableframe import TableFrame
from tabsdatak.tableframe.functions import col, concat, lit, when

GATES = Path({gates!r})

def one(n):
    return pl.DataFrame({{"n": [n]}})

def n_of(frame):
    """Undoes `one`, also over a list."""
    if isinstance(frame, list):
        return [n_of(each) for each in frame]
    return None if frame is None else frame.extract_one()["n"]

def visit(name):
    with (GATES / f"{{name}}.visits").open("a") as visits:
        print(os.getpid(), file=visits)

def is_open(name):
    return (GATES / f"{{name}}.open").exists()

def gate(name):
    visit(name)
    while not is_open(name):
        time.sleep(0.01)

'''


def function_file(source, gates):
    """`source`, after imports and helpers, so that a test shows only its functions."""
    return _PRELUDE.format(gates=str(gates)) + textwrap.dedent(source)


class Gate:
    """A rendezvous, through files, with functions in other processes. It starts closed.

    In a function, `visit(name)` signs in, `is_open(name)` looks, and `gate(name)` signs in and
    waits until the gate is open.
    """

    def __init__(self, folder, name):
        self._name = name
        self._visits = folder / f"{name}.visits"
        self._open = folder / f"{name}.open"
        self._visits.touch()

    @property
    def visitors(self):
        """The process id of each visit so far."""
        return [int(pid) for pid in self._visits.read_text().split()]

    def reached(self, times=1):
        """Wait for the visit with this number, and return its process id."""
        return until(lambda: self.visitors[times - 1 :], f"visit {times} of {self._name}")[0]

    def open(self):
        self._open.touch()

    def close(self):
        self._open.unlink()


def wait_until_gone(pid):
    """Wait until a process that is not our child has ended."""

    def is_gone():
        try:
            state = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
        except (FileNotFoundError, ProcessLookupError):
            return True
        return state == "Z"

    until(is_gone, f"process {pid} to end")
