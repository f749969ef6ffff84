"""What the tests of the Postgres source share."""

import itertools
import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress

from harness import until
from harness.client import PROMPTLY

META = "@td.cdc.meta."
OLD = "@td.cdc.data.col.old."
SLOT = "SELECT {} FROM pg_replication_slots WHERE slot_name = 'feed'"


def failure(collection, code, name="feed"):
    """Wait until the stream has stopped with an error of this code, and return the error."""
    return collection.stream_when(lambda s: (s["error"] or "").startswith(code), name)["error"]


def assert_lost(collection, cause, name="feed"):
    error = failure(collection, "LOST_POSITION", name)
    assert cause in error
    assert "tdk fn update --reset-stage" in error


def warnings(collection, name="feed"):
    collection.wait(name)
    return collection.stream(name)["warnings"]


def follow(collection, tables=("t",), *flags, name="feed", **source):
    """Register a stream, and wait until it has caught up."""
    collection.publish(list(tables), *flags, name=name, **source)
    collection.wait(name)


def publish_each(collection, sources, *flags, output="{!r}"):
    """Register many streams at once, from `{name: arguments of its source}`.

    Each has a slot of its name, and passes its first table on to an output of its name.
    """
    code = ""
    for name, arguments in sources.items():
        source = {"tables": ["t"], "replication_slot": name, "start_from": "full"} | arguments
        slots = ", ".join(f"slot{number}" for number in range(len(source["tables"])))
        code += f"""
            @stream_publisher(
                PostgresCdcStreamSrc(**{source!r}), [{output.format(name)}], **{PROMPTLY!r}
            )
            def {name}({slots}):
                return concat(slot0)
        """
    collection.register(code, *flags)


def follow_each(collection, sources, *flags):
    publish_each(collection, sources, *flags)
    for name in sources:
        collection.wait(name)


def disable(collection, db, name="feed"):
    """Stop the stream, and wait until Postgres has noticed."""
    collection.run("stream disable --name", name)
    active = "SELECT active FROM pg_replication_slots WHERE slot_name = %s"
    until(lambda: not db.value(active, name), "the reader to disconnect")


@contextmanager
def writing(db, statement, first):
    """Run `statement` without a pause, with `{0}` counting up from `first`."""
    done = threading.Event()

    def write():
        with db.connect() as connection:
            for number in itertools.takewhile(lambda _: not done.is_set(), itertools.count(first)):
                connection.execute(statement.format(number))

    writer = threading.Thread(target=write)
    writer.start()
    try:
        yield
    finally:
        done.set()
        writer.join()


@contextmanager
def proxy_that_stalls(port, after_bytes):
    """Give a port whose connections stay open, but carry only so many of the server's bytes."""
    done = threading.Event()

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", port)) as upstream, suppress(OSError):
                other, passed = {upstream: self.request, self.request: upstream}, 0
                while passed < after_bytes:
                    ready = select.select(list(other), [], [])[0][0]
                    if not (chunk := ready.recv(1 << 16)):
                        return
                    other[ready].sendall(chunk)
                    passed += len(chunk)
                done.wait()

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as proxy:
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever).start()
        try:
            yield proxy.server_address[1]
        finally:
            done.set()
            proxy.shutdown()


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
