"""Usage: PORT DATABASE SLOT CHANGES. Counts changes in the embedded engine, and writes nothing."""

import os
import sys
import time

from pydbzengine import BasePythonChangeHandler, DebeziumEngine

port, database, slot, changes = sys.argv[1:]
PROPERTIES = {
    "name": "bench",
    "topic.prefix": "bench",
    "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
    "database.hostname": "127.0.0.1",
    "database.port": port,
    "database.dbname": database,
    "database.user": "postgres",
    "database.password": "unused",
    "plugin.name": "pgoutput",
    "slot.name": slot,
    "publication.name": "pub",
    "publication.autocreate.mode": "disabled",
    "snapshot.mode": "no_data",
    "tombstones.on.delete": "false",
    "max.batch.size": "16384",
    "max.queue.size": "65536",
    "poll.interval.ms": "10",
    "converter.schemas.enable": "false",
    "offset.storage": "org.apache.kafka.connect.storage.MemoryOffsetBackingStore",
}


class Counter(BasePythonChangeHandler):
    left = int(changes)

    def handleJsonBatch(self, records):  # noqa: N802
        self.left -= len(records)
        if self.left <= 0:
            print(time.perf_counter() - started, flush=True)
            os._exit(0)


engine = DebeziumEngine(PROPERTIES, Counter())
started = time.perf_counter()
engine.run()
