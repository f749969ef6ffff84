"""Whatever happens to a Merge table, each retained version equals a plain map.

A seed decides the changes, where batches end, how the columns drift, and when the retention
changes, the collector is awaited and the server is killed. Compaction runs by itself, between and
beside the merges. An Append table of the same frames, and a second Merge table that is fed through
`NEW`, are checked along with it.
"""

import random
from collections import Counter

import polars as pl
import pytest

from e2e.postgres_helpers import OLD
from e2e.table_helpers import (
    EAGER,
    UNCHANGED,
    Collector,
    Reader,
    Writer,
    kept,
    wait_until_kept,
)
from harness import OP
from harness.tables import fetch

KEYS = {"region": pl.String, "id": pl.Int32}
REGIONS = ["", "a", "A", "ñ"]
INTEGERS = [pl.Int8, pl.Int16, pl.Int32, pl.Int64]
PIPELINE = """
    @transformer(["changes"], [Merge("t", keys=["region", "id"]), Append("log")])
    def apply(changes):
        return changes, changes

    @transformer(["t@NEW"], [Merge("echo", keys=["region", "id"])])
    def echo(new):
        return concat(new, how="diagonal_relaxed")
"""


class Source:
    """Makes up batches of changes, and applies them to a dict."""

    def __init__(self, rng):
        self._rng = rng
        self._columns = {"text": pl.String, "c0": pl.Int8}
        self._names = (f"c{number}" for number in range(1, 10**6))
        self._table = {}
        self._log = []
        # For each table, what it holds at versions 1, 2, ...
        self.expected = {"t": [], "log": []}

    def batch(self):
        if self._rng.random() < 0.25:
            self._drift()
        size = self._rng.choice([0, 1, 1, 2, 5, 20, 150])
        changes = [self._change() for _ in range(size)]
        self._log += map(without_nulls, changes)
        self.expected["t"].append(list(map(without_nulls, self._table.values())))
        self.expected["log"].append(list(self._log))
        old_keys = {OLD + name: dtype for name, dtype in KEYS.items()}
        meta = {OP: pl.String, UNCHANGED: pl.List(pl.String)}
        schema = KEYS | self._columns | old_keys | meta
        return pl.DataFrame({name: [row.get(name) for row in changes] for name in schema}, schema)

    def _drift(self):
        """Add a column, drop one, or give one another width, which may be a narrower one."""
        name = self._rng.choice([*(name for name in self._columns if name != "text"), None])
        if name and self._rng.random() < 0.4:
            del self._columns[name]
        else:
            self._columns[name or next(self._names)] = self._rng.choice(INTEGERS)

    def _change(self):
        rng = self._rng
        [kind] = rng.choices(
            ["insert", "update", "move", "delete", "truncate"], [60, 60, 25, 40, 1]
        )
        key = (rng.choice(REGIONS), rng.randrange(-20, 60))
        if kind == "truncate":
            self._table.clear()
            return {OP: "t", UNCHANGED: []}
        if kind == "delete":
            self._table.pop(key, None)
            return dict(zip(KEYS, key, strict=True)) | {OP: "d", UNCHANGED: []}
        if kind == "insert" or not self._table:
            return self._upsert(key, before={}, unchanged=[]) | {OP: "i"}
        old_key = rng.choice(list(self._table))
        unchanged = [name for name in self._columns if rng.random() < 0.2]
        change = self._upsert(
            key if kind == "move" else old_key, self._table.pop(old_key), unchanged
        )
        if kind == "move":
            change |= {OLD + name: value for name, value in zip(KEYS, old_key, strict=True)}
        return change | {OP: "u"}

    def _upsert(self, key, before, unchanged):
        sent = dict(zip(KEYS, key, strict=True))
        sent |= {name: self._value(name) for name in self._columns if name not in unchanged}
        self._table[key] = sent | {name: before.get(name) for name in unchanged}
        return sent | {UNCHANGED: unchanged}

    def _value(self, name):
        if self._rng.random() < 0.15:
            return None
        if name == "text":
            return "é" * self._rng.randrange(40)
        bits = 8 << INTEGERS.index(self._columns[name])
        return self._rng.getrandbits(bits) - 2 ** (bits - 1)


def without_nulls(row):
    """A row in a form that does not depend on which columns its table has."""
    values = ((name, tuple(v) if isinstance(v, list) else v) for name, v in row.items())
    return frozenset((name, value) for name, value in values if value is not None)


def assert_holds(frame, expected, what):
    found = list(map(without_nulls, frame.iter_rows(named=True)))
    if OP in frame.columns:
        assert found == expected, what
    else:
        assert Counter(found) == Counter(expected), what


def pytest_generate_tests(metafunc):
    metafunc.parametrize("seed", range(8 if metafunc.config.getoption("--full") else 2))


@pytest.mark.server(**EAGER | {"TDK_GRACE_SECS": 2})
def test_every_retained_version_equals_a_plain_map(tdk, server, seed, sized):
    rng = random.Random(seed)
    source = Source(rng)
    collector = Collector(tdk)
    lab = tdk.collection("lab")
    put = Writer(lab, '"changes"')
    lab.run("table retain --name changes --keep-versions 1")
    lab.register(PIPELINE)
    models = {"t": "t", "echo": "t", "log": "log"}
    readers = {
        table: Reader(lab, f"{table}@INITIAL..HEAD", f"read_{table}", by_hand=True)
        for table in models
    }

    def check(keep):
        head = len(source.expected["t"])
        for table in models:
            lab.run("table retain --name", table, "--keep-versions", keep)
            retained = [version for version in kept(lab, table) if version > head - keep]
            wait_until_kept(lab, retained, table)
            assert retained[-1] == head
        if rng.random() < 0.5:
            collector.wait()
        for table, model in models.items():
            for version, frame in zip(kept(lab, table), readers[table](), strict=True):
                name, expected = f"lab/{table}@{version}", source.expected[model][version - 1]
                assert_holds(frame, expected, f"{name} in a function")
                assert_holds(fetch(server, name), expected, f"{name} over Flight")

    for _ in range(sized(2, 8)):
        for _ in range(rng.randrange(5, 20)):
            put(source.batch())
            if rng.random() < 0.06:
                server.restart()
        check(keep=rng.choice([1, 4, 15, 1000]))
    collector.wait()
    server.restart()
    check(keep=1000)
