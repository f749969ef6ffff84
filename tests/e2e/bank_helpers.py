"""Checking what `pipelines/bank_changes.py` has made of pgbench's changes."""

from pathlib import Path

import polars as pl

from harness import pgbench, replay

BANK = Path(__file__).parent / "pipelines" / "bank_changes.py"
CHANGES = {"accounts": "account_changes", "tellers": "teller_changes", "branches": "branch_changes"}
TX = "@td.cdc.meta.tx"


def assert_exact(bank, db):
    """Each transaction is there once, whole and in order, and the mirrors equal the source."""
    histories = {name: bank.history(table) for name, table in CHANGES.items()}
    plans = [[version["plan"] for version in bank.versions(table)] for table in CHANGES.values()]
    assert plans[0] == plans[1] == plans[2]
    assert len(plans[0]) > 5

    for name, (key, _) in pgbench.TABLES.items():
        changes = pl.concat(histories[name])
        source = db.rows(f"SELECT * FROM pgbench_{name} ORDER BY {key}")
        assert replay(changes, key).rows() == source
        assert bank.read(name).sort(key).rows() == pgbench.balances(db, name)

    totals = {name: running_totals(histories[name], *pgbench.TABLES[name]) for name in CHANGES}
    assert totals["accounts"] == totals["tellers"] == totals["branches"]
    assert bank.changes("totals").to_dict(as_series=False) == totals
    for name, history in histories.items():
        assert_each_transaction_counts_once(db, history, loaded_total=totals[name][0])


def running_totals(history, key, balance):
    """The sum of a table's balances after each version of its changes."""
    balances, totals = {}, []
    for changes in history:
        balances.update(changes.select(key, balance).iter_rows())
        totals.append(sum(balances.values()))
    return totals


def assert_each_transaction_counts_once(db, history, loaded_total):
    """Replaying hides an update that is repeated, or lost and then overwritten. This does not."""
    load, streamed = history[0], pl.concat(history[1:])
    assert load[TX].unique().to_list() == ["initial-load"]
    assert streamed[TX].is_unique().all()
    assert streamed["@td.cdc.meta.seg"].is_sorted()
    deltas = dict(db.rows("SELECT xmin::text, delta FROM pgbench_history"))
    for transaction in streamed[TX]:
        del deltas[transaction]
    assert sum(deltas.values()) == loaded_total
