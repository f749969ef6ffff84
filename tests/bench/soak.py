"""`soak`: 30 minutes of a stream at ten batches a second, into a `Merge` table.

pgbench writes 100 rows a second, each to one of 10,000 keys. About twice a second a watcher writes
one more, and then asks every 10 ms until the head's source position has passed it. Each minute
gives the medians of that latency, and of the server's resident memory and open files. The last
minute is compared with the fifth.
"""

import subprocess
import time
from statistics import median

from bench import orders
from bench.measure import Figure, mebibytes, progress, seconds
from harness.calls import Grpc
from harness.client import PROMPTLY
from harness.postgres import program
from harness.tables import Code

MINUTES = 30
TARGET = 1.25
UPSERT = """
INSERT INTO orders SELECT g.* FROM nextval('ids') n, gen(n % 10000, n % 10000) g
ON CONFLICT (id) DO UPDATE SET score = orders.score + 1
"""


def measure(bench):
    script = bench.folder / "upsert.sql"
    script.write_text(UPSERT)
    command = [program("pgbench"), "--no-vacuum", "--rate=100", "--time=86400", f"--file={script}"]
    with orders.database() as db, bench.tdk() as tdk:
        db.execute("CREATE SEQUENCE ids")
        shop = orders.publish(tdk, db, rules=PROMPTLY, output=Code('Merge("orders", keys=["id"])'))
        with (
            Grpc(**tdk.server.login) as client,
            subprocess.Popen(command, env=db.client_environment()) as load,
        ):
            try:
                minutes = [minute(client, db, tdk.server, 60 * bench.scale) for _ in range(MINUTES)]
            finally:
                load.kill()
        batches = shop.json("table list")[0]["head"]["version"]
    progress(f"{batches / (MINUTES * 60 * bench.scale):.1f} batches a second")
    measures = {"latency": seconds, "memory": mebibytes, "open files": "{:g}".format}
    return [
        Figure(
            f"{what}, in the last minute and the fifth",
            *(show(last), show(fifth), f"{last / fifth:.2f}x", f"at most {TARGET}x"),
            met=last / fifth <= TARGET,
        )
        for (what, show), fifth, last in zip(measures.items(), minutes[4], minutes[-1], strict=True)
    ]


def minute(client, db, server, length):
    samples, end = [], time.monotonic() + length
    while not samples or time.monotonic() < end:
        samples.append((latency(client, db), server.memory(), server.open_files()))
        time.sleep(min(0.5, length / 2))
    medians = [median(each) for each in zip(*samples, strict=True)]
    progress(f"{seconds(medians[0])}, {mebibytes(medians[1])}, {medians[2]:g} files")
    return medians


def latency(client, db):
    def is_visible():
        request = {"table": {"collection": "shop", "name": "orders"}, "max_results": 1}
        [head] = client.call("GetLineage", **request).versions
        return lsn(head.source_position) >= written

    with db.connect() as connection:
        with connection.transaction():
            connection.execute(UPSERT)
            [[inserted]] = connection.execute("SELECT pg_current_wal_insert_lsn()::text")
        written, started = lsn(inserted) + 1, time.perf_counter()
    while not is_visible():
        time.sleep(0.01)
    return time.perf_counter() - started


def lsn(text):
    high, low = text.split("/")
    return int(high, 16) << 32 | int(low, 16)
