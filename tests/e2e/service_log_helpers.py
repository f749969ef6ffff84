"""What the tests of the service log share."""

import polars as pl

PASS = "@td.servicelog.pass"
_IMPORTS = "from tabsdatak.conn.servicelog import *\n"


def sql(table, *connections, **options):
    return f"SqlFetcher({table!r}, connections={list(connections)!r}, **{options!r})"


def catalog(table, **options):
    return f"TableFetcher({table!r}, **{options!r})"


def scan(name, fetchers, keys=("id",), *, batch_secs=3600, **options):
    """Code of a stream that appends what it scans to the table `name`. Finite unless paced."""
    options = {"finite": "desired_cycle_secs" not in options} | options
    source = f"ServiceLogSrc([{', '.join(fetchers)}], {list(keys)!r}, **{options!r})"
    rules = f"low_latency=True, batch_max_secs={batch_secs}"
    return (
        f"@stream_publisher({source}, [Append({name!r})], {rules})\n"
        f"def {name}(rows):\n    return concat(rows, how='diagonal_relaxed')\n"
    )


def register(collection, *scans):
    collection.register("\n".join([_IMPORTS, *scans]), "--update", bundle="scans")


def finished(collection, name, *keys):
    """All that a finite scan has published, once it has ended, by its keys."""
    stream = collection.stream_when(lambda it: it["state"] == "finished" or it["error"], name)
    assert stream["state"] == "finished", stream["error"]
    return collection.read(name).sort(PASS, *(keys or ["id"]))


def failure(collection, name):
    return collection.stream_when(lambda stream: stream["error"], name)["error"]


def committed(collection, name, number=1):
    """The ids of a pass that have been committed, in order."""
    if not collection.versions(name):
        return []
    return sorted(collection.read(name).filter(pl.col(PASS) == number)["id"])
