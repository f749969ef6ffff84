"""What the tests of the MySQL stream source share."""

from harness import OP
from harness.client import PROMPTLY

CONNECTION = "mysql:MySQLCdcStreamSrcConn"
T = "CREATE TABLE t (id int PRIMARY KEY, v text)"


def connect(tdk, db, query="", name="shop", **spec):
    """A collection connected to `db`. `query` ends its URI, and `spec` replaces other parts."""
    return tdk.connected(name, CONNECTION, db.spec | {"uri": db.uri + query} | spec)


def stream(name, tables, outputs=None, rules=PROMPTLY, start_from="'full'", **source):
    """The code of a publisher that passes on the changes of `tables`. `start_from` is code too."""
    outputs = outputs or [table.rpartition(".")[2] for table in tables]
    slots = [f"slot{number}" for number in range(len(tables))]
    return f"""
        from tabsdatak.conn.mysql import *

        @stream_publisher(
            MySQLCdcStreamSrc({tables!r}, {start_from}, **{source!r}), {outputs!r}, **{rules!r}
        )
        def {name}({", ".join(slots)}):
            return {", ".join(f"concat({slot})" for slot in slots)}
    """


def follow(collection, tables=("t",), *flags, **options):
    """Register the stream `feed`, and wait until it has caught up."""
    collection.register(stream("feed", list(tables), **options), *flags)
    collection.wait()


def follow_each(collection, tables, **options):
    """Register a stream for each table, named after it, and wait until all have caught up."""
    collection.register("".join(stream(table, [table], **options) for table in tables))
    for table in tables:
        collection.wait(table)


def events(collection, table="t", *columns):
    """The op and id of each change that has been published, and any further `columns`."""
    return collection.changes(table).select(OP, "id", *columns).rows()


def warnings(collection, name="feed"):
    return "\n".join(collection.stream(name)["warnings"])


def log_end(db):
    """The file and offset at which the binary log ends."""
    status = "MASTER STATUS" if db.server.version == "8.0" else "BINARY LOG STATUS"
    return db.rows(f"SHOW {status}")[0][:2]


def reset_log(db):
    db.execute("RESET MASTER" if db.server.version == "8.0" else "RESET BINARY LOGS AND GTIDS")


def purge(db):
    """Remove all of the binary log that has been written so far."""
    db.execute("FLUSH BINARY LOGS")
    db.execute(f"PURGE BINARY LOGS TO '{log_end(db)[0]}'")
    return len(db.rows("SHOW BINARY LOGS")) == 1


def account(db, name, *grants, options=""):
    """Create a user that is new to the server, and return its credentials."""
    user = f"{name}_{db.name}"
    db.execute(
        f"CREATE USER {user} IDENTIFIED BY 'sesame' {options}",
        *(f"GRANT {grant} TO {user}" for grant in grants),
    )
    return {"user": user, "password": "sesame"}
