"""The load, and the auditor who reads all the while."""

import json
import random
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg

PIPELINE = Path(__file__).with_name("pipeline.py")
ACCOUNTS = 100
SCHEMA = f"""
    CREATE TABLE accounts AS SELECT generate_series(1, {ACCOUNTS})::int8 AS id, 0::int8 AS balance;
    ALTER TABLE accounts ADD PRIMARY KEY (id);
    CREATE TABLE transfers (id bigserial PRIMARY KEY, payer int8, payee int8, amount int8);
    INSERT INTO transfers (payer, payee, amount) VALUES (1, 1, 0)
"""
TRANSFER = """
    UPDATE accounts SET balance = balance - {amount} WHERE id = {payer};
    INSERT INTO transfers (payer, payee, amount) VALUES ({payer}, {payee}, {amount});
    UPDATE accounts SET balance = balance + {amount} WHERE id = {payee}
"""
# `held` and `moved` are equal only if the accounts show exactly the transfers that are listed.
BOOKS = """
    SELECT * FROM
        (SELECT sum(balance) AS net, sum(id * balance) AS held FROM {0}accounts) AS a
        CROSS JOIN (
            SELECT sum((payee - payer) * amount) AS moved, count(*) AS listed,
                count(DISTINCT id) AS different
            FROM {0}transfers
        ) AS b
        CROSS JOIN (SELECT transfers AS totalled FROM {0}totals) AS c
"""
TICKS = "SELECT count(*) AS rows, count(DISTINCT n) AS different, max(n) AS last FROM feed.ticks"


@contextmanager
def repeating(*tasks, every):
    """Run each task over and over, in a thread, within the block. Raise what any of them raised."""
    stop, raised = threading.Event(), []

    def repeat(task):
        try:
            while not stop.wait(every):
                task()
        except BaseException as error:
            raised.append(error)

    threads = [threading.Thread(target=repeat, args=[task]) for task in tasks]
    for thread in threads:
        thread.start()
    try:
        yield raised
    finally:
        stop.set()
        for thread in threads:
            thread.join()
    if raised:
        raise raised[0]


class Traffic:
    def __init__(self, source, kafka):
        self.source, self.kafka = source, kafka
        self.ticks = 0
        # Held while the broker restarts: the stand-in loses what it is sent meanwhile.
        self.broker_is_up = threading.Lock()

    def transfer(self):
        payer, payee, amount = (random.randint(1, ACCOUNTS) for _ in range(3))
        with suppress(psycopg.OperationalError):
            self.source.execute(TRANSFER.format(payer=payer, payee=payee, amount=amount))

    def tick(self):
        with self.broker_is_up:
            self.kafka.send("ticks", {"n": self.ticks + 1})
            self.ticks += 1


class Auditor:
    """A read may fail during a fault. One that succeeds must balance, and never go back."""

    def __init__(self, tdk, warehouse):
        self.tdk, self.warehouse = tdk, warehouse
        self.seen = {"tables": 0, "warehouse": 0, "ticks": 0}
        self.reads = 0

    def read_tables(self):
        if books := self._query(BOOKS.format("bank.")):
            self._check_books("tables", *books.values())
        if ticks := self._query(TICKS):
            assert ticks["rows"] == ticks["different"] == ticks["last"], ticks
            self._advance("ticks", ticks["rows"])

    def read_warehouse(self):
        with suppress(psycopg.OperationalError):
            [books] = self.warehouse.rows(BOOKS.format(""))
            self._check_books("warehouse", *books)

    def _query(self, query):
        ran = self.tdk.run("sql -o json", query, status=None)
        assert "CORRUPT" not in ran.stderr, ran.stderr
        return ran.returncode == 0 and json.loads(ran.stdout)[0]

    def _check_books(self, where, net, held, moved, listed, different, totalled):
        assert (net, held) == (0, moved), f"the {where} do not balance"
        assert listed == different == totalled, f"the {where} disagree on the transfers"
        self._advance(where, listed)

    def _advance(self, where, count):
        assert count >= self.seen[where], f"the {where} went back"
        self.seen[where] = count
        self.reads += 1
