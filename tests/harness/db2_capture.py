"""A simulator of Db2's Capture program, for a Postgres database.

Triggers write each change to a log, and number the commits. A thread then does what IBM documents
of Capture: it copies committed changes to the CD tables, answers signals, and advances the global
`SYNCHPOINT`, all in one transaction. It prunes only when a test says so.
"""

import threading
from contextlib import contextmanager
from pathlib import Path

import psycopg

PAUSE_SECS = 0.04


class Capture:
    """Runs inside a `with` block, and outlives a restart of the cluster.

    `width` is how many bytes a log sequence has.
    """

    def __init__(self, db, width=16):
        self._db = db
        self._thread = None
        self._failure = None
        self._stopping = threading.Event()
        db.execute(
            f"ALTER DATABASE {db.name} SET capture.width = {width}",
            Path(__file__).with_name("db2_catalog.sql").read_text(),
            Path(__file__).with_suffix(".sql").read_text(),
        )

    def __enter__(self):
        self.step()
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        self._stopping.clear()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def stop(self):
        self._stopping.set()
        self._thread.join()
        assert self._failure is None, self._failure

    @contextmanager
    def stopped(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    def step(self):
        """Capture all that has been committed."""
        self._db.execute("SELECT capture.step()")

    def prune(self):
        """Delete the CD rows that every subscriber has acknowledged."""
        self._db.execute("SELECT capture.prune(false)")

    def prune_at_retention_limit(self):
        """Delete all CD rows, as if they had grown too old."""
        self._db.execute("SELECT capture.step()", "SELECT capture.prune(true)")

    def cold_start(self):
        self._db.execute("SELECT capture.step()", "SELECT capture.cold_start()")

    def _run(self):
        while not self._stopping.wait(PAUSE_SECS):
            try:
                with self._db.connect() as connection:
                    while not self._stopping.wait(PAUSE_SECS):
                        connection.execute("SELECT capture.step()")
            except psycopg.OperationalError:
                continue
            except psycopg.Error as error:
                self._failure = error
                return
