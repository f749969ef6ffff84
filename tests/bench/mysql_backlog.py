"""`w1-mysql`: catching up with a backlog of changes in MySQL.

The backlog is `w1`'s: 1,000 transactions, each of 700 inserts, 200 updates and 100 deletes, on the
same eight columns. The limit is `mysqlbinlog -v --read-from-remote-server` printing the same log
to /dev/null. Both read over TCP on loopback, without TLS.

Each run has a server of its own, whose stream is registered while the table is empty, and
disabled. Time and memory are taken as in `w1`.
"""

import os
import subprocess
from contextlib import ExitStack

from bench import orders
from bench.backlog import catch_up, peak_memory
from bench.measure import PATIENCE_SECS, timed
from e2e.mysql_helpers import connect, log_end, stream
from harness.mysql import MySql
from harness.programs import server_program

SETTINGS = {"innodb-buffer-pool-size": "512M", "innodb-redo-log-capacity": "512M"}
TABLE = """
CREATE TABLE orders (id bigint PRIMARY KEY, customer_id int, status text, amount decimal(12,2),
  created_at timestamp(6), note text, paid boolean, score double)
"""
INSERT = """
INSERT INTO orders
WITH RECURSIVE ids (i) AS (SELECT {base} + 1 UNION ALL SELECT i + 1 FROM ids WHERE i < {base} + 700)
SELECT i, i * 7919 % 100000, elt(1 + i % 4, 'new', 'paid', 'shipped', 'cancelled'),
  i * 104729 % 10000000 / 100, TIMESTAMP'2025-01-01 00:00:00' + INTERVAL i * 1000001 MICROSECOND,
  concat('note no ', md5(i)), i % 3 = 0, i * 48271 % 2147483647 / 2147483647e0
FROM ids
"""
UPDATE = """
UPDATE orders SET status = 'updated', amount = amount + 1
WHERE id BETWEEN {base} + 1 AND {base} + 200
"""
DELETE = "DELETE FROM orders WHERE id BETWEEN {base} + 601 AND {base} + 700"


def many_transactions(bench):
    count = bench.scaled(1000)
    with MySql(SETTINGS) as mysql, ExitStack() as servers:
        db = mysql.create_database()
        db.execute(TABLE)
        shops = [
            disabled_stream(servers.enter_context(bench.tdk(f"server{run}")), db)
            for run in range(bench.runs)
        ]
        start = log_end(db)
        statements = ["BEGIN", INSERT, UPDATE, DELETE, "COMMIT"]
        db.execute(*(each.format(base=n * 700) for n in range(count) for each in statements))
        unused, changes = iter(shops), count * 1000
        times = bench.alternate(lambda: dump(db, *start), lambda: catch_up(next(unused), changes))
        return [times.figure(f"a backlog of {changes:,} changes", 1.5), peak_memory(shops)]


def disabled_stream(tdk, db):
    shop = connect(tdk, db, "?ssl-mode=DISABLED")
    shop.register(stream("feed", ["orders"], rules=orders.ONE_BATCH))
    shop.wait(timeout=PATIENCE_SECS)
    shop.run("stream disable --name feed")
    return shop


def dump(db, file, offset):
    command = [
        server_program(f"mysql-{db.server.version}", "mysqlbinlog"),
        *["--no-defaults", "-v", "--read-from-remote-server", "--to-last-log", "--protocol=TCP"],
        *["--host=127.0.0.1", f"--port={db.server.port}", f"--user={db.user}"],
        *["--ssl-mode=DISABLED", "--get-server-public-key", f"--start-position={offset}", file],
    ]
    environment = os.environ | {"MYSQL_PWD": db.password}
    return timed(subprocess.run, command, stdout=subprocess.DEVNULL, env=environment, check=True)
