"""Short ways to say what the tests keep saying."""

from harness import OP, until

COUNT = """
    @transformer(["numbers"], ["numbers"])
    def count(previous):
        return one((n_of(previous) or 0) + 1)
"""
# With these, a retry that a test sees cannot have come from the schedule.
NO_RETRIES = {"TDK_BACKOFF_MIN_SECS": 3600, "TDK_BACKOFF_MAX_SECS": 7200}
# With this, a restart reads a checkpoint and history segments, and not just the log.
OFTEN_CHECKPOINTED = {"TDK_CHECKPOINT_RECORDS": 8}


def numbers(collection, table):
    """The `n` of each version of a table that is written by `one(n)`, oldest first."""
    return [frame["n"].item() for frame in collection.history(table)]


def batches(collection, table="t"):
    """The ids in each version of a stream's output that has data, oldest first."""
    return [frame["id"].to_list() for frame in collection.history(table)]


def operations(collection, table="t"):
    """The operation and id of every change that a stream has published."""
    return collection.changes(table).select(OP, "id").rows()


def logged(collection, words, name="feed"):
    """Wait until a stream's log, which trails its rows, holds `words`, and return the log."""
    return until(
        lambda: words in (log := collection.run("stream logs --name", name).stdout) and log,
        f"{words!r} in the stream's log",
    )


def runs(plan):
    """A plan's runs, by their functions' names without the collection."""
    return {run["function"].partition("/")[2]: run for run in plan["runs"]}


def statuses(plan):
    return {name: run["status"] for name, run in runs(plan).items()}


def insert(db, *ids):
    """Add rows to `t`, in one transaction."""
    db.execute("INSERT INTO t VALUES " + ", ".join(f"({id_}, 'v{id_}')" for id_ in ids))
