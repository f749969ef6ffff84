"""Streams a Postgres under pgbench's load through examples/bank.py, and checks the result."""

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
        print(f"\npgbench has stopped, after {pgbench.transactions(db):,} transactions.")
        show(tdk, "stream wait --coll bank --name feed --timeout 60")
        show(tdk, "table list --coll bank")
        check(bank, db)
    print("Both servers are stopped, and their data is removed.")


def show(tdk, command):
    print(f"\n$ tdk {command}")
    print(tdk.run(command).stdout, end="")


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
        same = mirrored == pgbench.balances(db, name)
        require(same, f"bank/{name} has the balances of pgbench_{name} (rows: {len(mirrored):,})")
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
