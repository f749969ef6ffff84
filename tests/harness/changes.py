"""What a stream's change rows mean, worked out independently of the product."""

import polars as pl

OP = "@td.cdc.meta.op"


def replay(changes, key):
    """The table that `changes` leave behind when applied in order, sorted by `key`.

    Strict, so that a change that is lost, repeated or out of order shows: an insert must find
    its key absent, and an update or delete must find it present.
    """
    columns = [name for name in changes.columns if not name.startswith("@td.")]
    steps = changes.select(OP, key, f"@td.cdc.data.col.old.{key}").iter_rows()
    latest = {}
    for index, (op, new_key, old_key) in enumerate(steps):
        if op == "t":
            latest.clear()
        if op in ("u", "d"):
            gone = new_key if old_key is None else old_key
            assert latest.pop(gone, None) is not None, f"change {index}: {op} of absent {gone}"
        if op in ("i", "u"):
            assert new_key not in latest, f"change {index}: {op} repeats the key {new_key}"
            latest[new_key] = index
    rows = pl.Series(list(latest.values()), dtype=pl.UInt32)
    return changes.select(pl.col(columns).gather(rows)).sort(key)
