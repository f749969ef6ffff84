"""The four stream sources behind one face, and the load that the conformance suite puts on them.

A source is sent the numbers 1, 2, 3, ... and must publish just that as `numbers`. A database gets
them in transactions that also set the one row of a second table, `latest`, to their last number.
"""

import random
import threading
from contextlib import contextmanager

from harness import until
from harness.db2 import StandIn
from harness.proxy import Proxy


class Database:
    """A source of changes. A subclass has `execute`, `connection`, `code` and `lose_position`."""

    tables = ("numbers", "latest")
    column = "n"
    insert = "INSERT INTO numbers VALUES {}"
    update = "UPDATE latest SET n = {}"

    def __init__(self, server):
        self.server = server
        self.proxy = Proxy(server.port)

    def __enter__(self):
        self.proxy.__enter__()
        self.create()
        return self

    def __exit__(self, *_):
        self.proxy.__exit__()
        self.drop()

    def create(self):
        self.db = self.server.create_database()
        self.db.execute(
            "CREATE TABLE numbers (n int PRIMARY KEY)",
            "CREATE TABLE latest (id int PRIMARY KEY, n int)",
            "INSERT INTO latest VALUES (1, 0)",
        )

    def drop(self):
        self.db.drop()

    def spec(self, scheme):
        return {
            "uri": f"{scheme}://127.0.0.1:{self.proxy.port}/{self.db.name}",
            "credentials": {"user": self.db.user, "password": self.db.password},
        }

    def send(self, numbers):
        values = ", ".join(f"({n})" for n in numbers)
        self.execute(self.insert.format(values), self.update.format(numbers[-1]))

    def restart(self):
        self.server.restart()

    def cut(self):
        self.proxy.cut()


class PostgresSource(Database):
    code = 'PostgresCdcStreamSrc(["numbers", "latest"], "feed", "full")'

    def connection(self):
        return "postgres:PostgresCdcStreamSrcConn", self.spec("postgres")

    def execute(self, *statements):
        self.db.execute("; ".join(statements))

    def restart(self):
        # After a crash the slot may step back.
        self.server.crash()
        self.server.start()

    def lose_position(self, sent):
        idle = (
            "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE NOT active"
        )
        until(lambda: self.db.rows(idle), "the slot to be free")


class MySqlSource(Database):
    @property
    def code(self):
        return f'MySQLCdcStreamSrc(["{self.db.name}.numbers", "{self.db.name}.latest"], "full")'

    def connection(self):
        return "mysql:MySQLCdcStreamSrcConn", self.spec("mysql")

    def execute(self, *statements):
        self.db.execute("BEGIN", *statements, "COMMIT")

    def lose_position(self, sent):
        def purge():
            # A file stays while a reader that has gone is still thought to have it open.
            self.db.disconnect_clients()
            self.db.execute(f"PURGE BINARY LOGS TO '{self.db.rows('SHOW BINARY LOGS')[-1][0]}'")
            return len(self.db.rows("SHOW BINARY LOGS")) == 1

        self.db.execute("FLUSH BINARY LOGS")
        until(purge, "the unread log to be purged")


class Db2Source(Database):
    code = 'Db2CdcStreamSrc(["SHOP.CDNUMBERS", "SHOP.CDLATEST"], "full")'
    column = "N"
    insert = 'INSERT INTO "NUMBERS" VALUES {}'
    update = 'UPDATE "LATEST" SET "N" = {}'

    def create(self):
        self.db2 = StandIn(self.server).__enter__()
        self.db2.create("NUMBERS", {"N": "INTEGER"}, key="N")
        self.db2.create("LATEST", {"ID": "INTEGER", "N": "INTEGER"})
        self.execute('INSERT INTO "LATEST" VALUES (1, 0)')

    def drop(self):
        self.db2.__exit__()

    def connection(self):
        return "db2:Db2CdcStreamSrcConn", self.db2.spec_through(self.proxy.port)

    def execute(self, *statements):
        self.db2.execute(*statements)

    def cut(self):
        # What has been acknowledged is then really gone.
        self.db2.capture.prune()
        super().cut()

    def lose_position(self, sent):
        self.db2.capture.prune_at_retention_limit()


class KafkaSource:
    tables = ("numbers",)
    column = "n"

    def __init__(self, broker):
        self.broker = broker

    def __enter__(self):
        self.topic = self.broker.create_topic()
        self.code = f"KafkaStreamSrc(topic={self.topic!r})"
        return self

    def __exit__(self, *_):
        self.broker.delete_topic(self.topic)

    def connection(self):
        return "kafka:KafkaStreamSrcConn", self.broker.spec()

    def send(self, numbers):
        self.broker.send(self.topic, *({"n": n} for n in numbers))

    def restart(self):
        self.broker.restart()

    # A broker tells its clients its own address, so they would go round a proxy.
    cut = restart

    def lose_position(self, sent):
        self.broker.delete_records(self.topic, below=sent)


class Writer:
    """Sends a source the numbers, in order."""

    PAUSE_SECS = 0.02

    def __init__(self, source):
        self.sent = 0
        # Held by whoever takes the source down, so that no write has an unknown outcome.
        self.turn = threading.Lock()
        self._source = source

    def send(self, count):
        with self.turn:
            self._source.send(range(self.sent + 1, self.sent + count + 1))
            self.sent += count

    @contextmanager
    def running(self, largest):
        """Within the block, keep sending up to `largest` numbers at a time."""
        done, failures, sizes = threading.Event(), [], random.Random(7)

        def write():
            try:
                while not done.wait(self.PAUSE_SECS):
                    self.send(sizes.randint(1, largest))
            except Exception as error:
                failures.append(error)

        thread = threading.Thread(target=write, daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()
            assert not failures, failures
