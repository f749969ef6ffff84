"""`idle`: 200 Postgres streams with nothing to read, on one worker.

Each has a slot and a table of its own, and has caught up. CPU and resident memory are those of the
whole `tdkserver`, coordinator included, over 30 seconds.
"""

import time

from bench.measure import MIB, Figure, mebibytes
from harness import Postgres, until

STREAM = """
    @stream_publisher(PostgresCdcStreamSrc(["t{0}"], "s{0}", "tail"), ["t{0}"], batch_max_secs=60)
    def feed{0}(changes):
        return concat(changes)
"""
ROOM = {"max_replication_slots": 450, "max_wal_senders": 450, "max_connections": 900}


def measure(bench):
    count, window = bench.scaled(200), bench.scaled(30)
    with Postgres(ROOM) as postgres, bench.tdk() as tdk:
        db, server = postgres.create_database(), tdk.server
        db.execute(*(f"CREATE TABLE t{number} (id int PRIMARY KEY)" for number in range(count)))
        shop = tdk.collection("shop", db)
        shop.register("".join(map(STREAM.format, range(count))))

        def all_run():
            streams = shop.json("stream list --max-result", count)
            return [each["state"] for each in streams] == ["running"] * count

        until(all_run, "the streams to start", timeout=600)
        before = server.cpu_secs()
        time.sleep(window)
        share, memory = (server.cpu_secs() - before) / window, server.memory()
        assert all_run()
    return [
        Figure(f"{count} idle streams: a core's", f"{share:.1%}", "", "", "under 10%", share < 0.1),
        Figure("their memory", mebibytes(memory), "", "", "under 500 MiB", memory < 500 * MIB),
    ]
