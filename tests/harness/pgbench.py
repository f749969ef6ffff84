"""pgbench's bank, and its load."""

import subprocess
from contextlib import contextmanager

from harness.postgres import program
from harness.waiting import until

# For each keyed table `pgbench_<name>`: its key, and its balance.
TABLES = {
    "accounts": ("aid", "abalance"),
    "tellers": ("tid", "tbalance"),
    "branches": ("bid", "bbalance"),
}


def initialize(db, scale=1):
    """Create the tables, with 100,000 accounts for each unit of `scale`."""
    command = [program("pgbench"), "--initialize", f"--scale={scale}"]
    subprocess.run(command, env=db.client_environment(), capture_output=True, check=True)


@contextmanager
def load(db, rate):
    """Run `rate` transactions a second within the block. After it, no more will commit."""
    flags = ["--no-vacuum", "--client=2", f"--rate={rate}", "--time=86400"]
    environment = db.client_environment()
    with subprocess.Popen(
        [program("pgbench"), *flags], env=environment, stdout=subprocess.DEVNULL
    ) as pgbench:
        try:
            yield
            assert pgbench.poll() is None, "pgbench gave up"
        finally:
            pgbench.kill()
    clients = "SELECT pid FROM pg_stat_activity WHERE application_name = 'pgbench' AND datname = %s"
    until(lambda: not db.rows(clients, db.name), "pgbench's last transactions to end")


def transactions(db):
    """How many have committed."""
    return db.value("SELECT count(*) FROM pgbench_history")


def balances(db, name):
    """The key and balance of each row of `pgbench_<name>`, in key order."""
    key, balance = TABLES[name]
    return db.rows(f"SELECT {key}, {balance} FROM pgbench_{name} ORDER BY {key}")
