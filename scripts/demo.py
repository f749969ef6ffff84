"""Mirrors a Postgres under pgbench's load with examples/bank.py, queries it, and checks it."""

import shutil
import signal
import sys
import tempfile
from pathlib import Path

from harness import Collection, Postgres, Server, Tdk, pgbench, until

PIPELINE = Path(__file__).resolve().parents[1] / "examples" / "bank.py"
TRANSACTIONS_PER_SECOND = 500
VERSIONS_SHOWN = 15
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
RICHEST = "SELECT aid, abalance FROM bank.accounts ORDER BY abalance DESC LIMIT 3"
TOTALS = """
    SELECT 'accounts' AS mirror, sum(abalance) AS total FROM bank.accounts
    UNION ALL SELECT 'tellers' AS mirror, sum(tbalance) AS total FROM bank.tellers
    UNION ALL SELECT 'branches' AS mirror, sum(bbalance) AS total FROM bank.branches"""
OVERDRAFTS = "SELECT bid, accounts, owed FROM bank.overdrafts ORDER BY bid"
OVERDRAFTS_AT_SOURCE = """
    SELECT bid, count(*), -sum(abalance) FROM pgbench_accounts WHERE abalance < 0
    GROUP BY bid ORDER BY bid"""


def main():
    sys.stdout.reconfigure(line_buffering=True)
    print("Starting a throwaway Postgres and a Tabletide server.")
    with (
        tempfile.TemporaryDirectory(prefix="tabletide-demo-") as folder,
        Postgres() as postgres,
        Server(Path(folder)) as server,
    ):
        db = postgres.create_database()
        pgbench.initialize(db)
        tdk = Tdk(server)
        bank = Collection(tdk, "bank")
        bank.connection_file(db)
        shutil.copy(PIPELINE, tdk.folder)

        print(f"pgbench is moving money, {TRANSACTIONS_PER_SECOND} times a second.")
        with pgbench.load(db, TRANSACTIONS_PER_SECOND):
            show(tdk, "collection create --name bank --conn-file bank.yaml")
            show(tdk, "fn register --coll bank --path bank.py")
            show(tdk, "graph")
            watch_versions(bank)
            print("\npgbench is still running, and a query sees all tables at one moment.")
            show(tdk, "sql", TOTALS)
            show(tdk, "sql", RICHEST)
        print(f"\npgbench has stopped, after {pgbench.transactions(db):,} transactions.")
        show(tdk, "stream wait --coll bank --name feed --timeout 60")
        show(tdk, "sql", OVERDRAFTS)
        show(tdk, "table list --coll bank")
        check(bank, db)
    print("Both servers are stopped, and their data is removed.")


def show(tdk, command, *texts):
    print(f"\n$ tdk {command}", *(f'"{text}"' for text in texts))
    print(tdk.run(command, *texts).stdout, end="")


def watch_versions(bank):
    print("\nVersions of bank/totals, as they arrive:\n")
    row = "{:>8}  {:>12}  {:>10}  {:>10}  {:>10}".format
    print(row("version", "committed", *pgbench.TABLES))
    for number in range(1, VERSIONS_SHOWN + 1):
        committed_at = wait_for_version(bank, number)["committed_at"]
        [totals] = bank.rows(f"totals@{number}")
        print(row(number, committed_at.partition("T")[2][:12], *totals.values()))


def wait_for_version(bank, number):
    return until(
        lambda: bank.versions("totals")[number - 1 :],
        lambda: f"version {number}; the stream is {bank.stream()}",
    )[0]


def check(bank, db):
    print("\nChecking against the database:")
    for name, (key, _) in pgbench.TABLES.items():
        mirrored = bank.read(name).sort(key).rows()
        same = mirrored == db.rows(f"SELECT * FROM pgbench_{name} ORDER BY {key}")
        require(same, f"bank/{name} equals pgbench_{name} (rows: {len(mirrored):,})")
    overdrafts = [tuple(row.values()) for row in bank.tdk.json("sql", OVERDRAFTS)]
    require(
        overdrafts == db.rows(OVERDRAFTS_AT_SOURCE), "bank/overdrafts is what Postgres computes"
    )
    totals = bank.changes("totals").rows()
    balanced = all(accounts == tellers == branches for accounts, tellers, branches in totals)
    require(balanced, f"the three totals are equal in each of {len(totals)} versions")


def require(holds, claim):
    if not holds:
        sys.exit(f"  FAILED  {claim}")
    print(f"  ok  {claim}")


def interrupt(number, _frame):
    """Leave through the `with` blocks, and let no second signal cut their cleaning short."""
    for each in STOP_SIGNALS:
        signal.signal(each, signal.SIG_IGN)
    print("\nInterrupted: cleaning up.", file=sys.stderr)
    sys.exit(128 + number)


if __name__ == "__main__":
    for stop_signal in STOP_SIGNALS:
        signal.signal(stop_signal, interrupt)
    main()
