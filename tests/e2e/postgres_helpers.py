"""What the tests of the Postgres source share."""

from harness import until

META = "@td.cdc.meta."
OLD = "@td.cdc.data.col.old."
SLOT = "SELECT {} FROM pg_replication_slots WHERE slot_name = 'feed'"


def failure(collection, code, name="feed"):
    """Wait until the stream has stopped with an error of this code, and return the error."""
    return collection.stream_when(lambda s: (s["error"] or "").startswith(code), name)["error"]


def logged(collection, words):
    """Wait until the stream's log holds `words`, and return the log."""
    return until(
        lambda: words in (log := collection.run("stream logs --name feed").stdout) and log,
        f"{words!r} in the stream's log",
    )


def follow(collection, tables=("t",), *flags, name="feed", **source):
    """Register a stream, and wait until it has caught up."""
    collection.publish(list(tables), *flags, name=name, **source)
    collection.wait(name)


def disable(collection, db):
    """Stop the stream, and wait until Postgres has noticed."""
    collection.run("stream disable --name feed")
    until(lambda: not db.value(SLOT.format("active")), "the reader to disconnect")


def role(db, name, options="REPLICATION"):
    """Create a role that is new to the cluster, and return its login."""
    user = f"{name}_{db.name}"
    db.execute(f"CREATE ROLE {user} LOGIN {options} PASSWORD 'sesame'")
    return {"user": user, "password": "sesame"}


def publications(db):
    return [name for [name] in db.rows("SELECT pubname FROM pg_publication ORDER BY 1")]


def data(changes):
    """The source's own columns."""
    return changes.select(name for name in changes.columns if not name.startswith("@td."))
