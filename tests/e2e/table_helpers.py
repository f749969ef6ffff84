"""What the tests of Append, Merge and their upkeep share."""

import pickle
from contextlib import suppress
from io import BytesIO

import polars as pl
import pyarrow.parquet as pq

from harness import OP, until
from harness.tables import Code

UNCHANGED = "@td.cdc.meta.unchanged"
APPEND = Code('Append("t")')
MERGE = Code('Merge("t", keys=["id"])')
# Upkeep soon enough to wait for.
EAGER = {"TDK_UPKEEP_SECS": 0.2, "TDK_GRACE_SECS": 1, "TDK_KEEP_CHECKPOINTS_SECS": 0}


def changes(*rows, columns=("id", "v")):
    """A frame from tuples of an op and a value for each column."""
    return pl.DataFrame(rows, schema=[OP, *columns], orient="row")


def rows(frame, *keys):
    """A frame's rows in key order, since a Merge table promises no order."""
    return frame.sort(keys or "id").rows()


def listed(collection, table="t"):
    """What `table list` says of a table."""
    [entry] = [entry for entry in collection.json("table list") if entry["name"] == table]
    return entry


def kept(collection, table="t"):
    """The numbers of a table's retained versions, oldest first."""
    return [version["version"] for version in collection.versions(table)]


def wait_until_kept(collection, numbers, table="t"):
    until(
        lambda: kept(collection, table) == numbers,
        lambda: f"{table} to keep {numbers}, not {kept(collection, table)}",
    )


def files_with(server, column):
    """The stored files that have this column, and the number of rows in each."""
    found = {}
    for file in server.stored_files():
        with suppress(FileNotFoundError), pq.ParquetFile(BytesIO(file.read_bytes())) as parquet:
            if column in parquet.schema_arrow.names:
                found[file] = parquet.metadata.num_rows
    return found


class Writer:
    """A function, triggered by hand, that returns the frame that it is called with."""

    def __init__(self, collection, output, name="put"):
        self._collection = collection
        self._name = name
        collection.register(self.source(output), bundle=name)

    def source(self, output):
        return f"""
            @transformer([], [{output}])
            def {self._name}():
                return pl.read_ipc((GATES / "{self._name}.arrow").read_bytes())
        """

    def __call__(self, frame, status=0):
        """Write `frame`, or a dict of its columns, and return the plan."""
        pl.DataFrame(frame).write_ipc(self._collection.tdk.gates / f"{self._name}.arrow")
        return self._collection.trigger(self._name, status=status)

    def refusal(self, frame):
        """The error that writing `frame` must give."""
        return self(frame, status=8)["runs"][0]["error"]


class Reader:
    """A function that shows the test the frames that it got for one input."""

    def __init__(self, collection, reference, name="look", *, by_hand=False):
        self._collection = collection
        self._name = name
        trigger = "TablesTrigger(tables=[])" if by_hand else None
        source = f"""
            import pickle

            @transformer([{reference!r}], ["{name}_runs"], trigger_by={trigger})
            def {name}(frames: TableFramesSpec):
                seen = [frame.to_polars().collect() for frame in frames]
                (GATES / "{name}.pickle").write_bytes(pickle.dumps(seen))
                return one(len(seen))
        """
        collection.register(source, bundle=name)

    @property
    def seen(self):
        """What its last run got."""
        return pickle.loads((self._collection.tdk.gates / f"{self._name}.pickle").read_bytes())

    def __call__(self):
        """Run it, and return what it got."""
        self._collection.trigger(self._name)
        return self.seen


class Collector:
    """Tells when the collector has been by, from litter that is left for it."""

    def __init__(self, tdk):
        self._server = tdk.server
        yard = tdk.collection("yard")
        self._drop = Writer(yard, '"litter"', name="drop")
        yard.run("table retain --name litter --keep-versions 1")

    def wait(self):
        """Return once files that are younger than all of today's have been collected."""
        self._drop({"litter": [1]})
        litter = files_with(self._server, "litter")
        assert litter
        self._drop({"litter": [2]})
        wait_until_removed(litter)


def wait_until_removed(files):
    until(lambda: not any(file.exists() for file in files), f"the removal of {list(files)}")


def mirror(collection, *flags, **source):
    """Register a stream that merges the source's `t` into `t`, and wait until it has caught up."""
    collection.publish(["t"], *flags, outputs=[MERGE], **source)
    collection.wait()
