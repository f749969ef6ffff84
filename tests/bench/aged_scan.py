"""`scan`: a full scan of a million rows after 5,000 merges of 100 random changes each.

The limit is the same scan of a plain table, into which a function has just written the same rows.
The scans start once the server is idle after the last merge. Each is the median of 7, after one
that is not timed, and there is one figure for each of the two readers:

- In a function, which takes the maximum of every column. The time is that of the whole command
  `tdk fn trigger`, so it includes a plan's fixed cost, on both sides.
- Over Flight, where pyarrow connects and reads all of a `DoGet` into a table.
"""

from statistics import median

from bench import changes
from bench.measure import progress, seconds, timed, timed_plan
from bench.mirror import mirror

CHANGES_PER_MERGE = 100
QUEUED_MERGES = 100
SCANS = 7
READERS = """
    BY_HAND = TablesTrigger(tables=[])

    @transformer(["orders"], ["fresh"], BY_HAND)
    def rewrite(orders):
        return orders.to_polars().collect()

    @transformer(["orders"], ["orders_maxima"], BY_HAND)
    def scan_orders(orders):
        return orders.max()

    @transformer(["fresh"], ["fresh_maxima"], BY_HAND)
    def scan_fresh(fresh):
        return fresh.max()
"""


def measure(bench):
    rows, merges = bench.scaled(1_000_000), bench.scaled(5000)
    with mirror(bench, rows, changes.rounds(rows, merges, CHANGES_PER_MERGE)) as table:
        lab = table.lab
        progress(f"{merges:,} merges in {seconds(timed(merge_all, lab, merges))}")
        lab.register(READERS, bundle="readers")
        lab.run("fn trigger --name rewrite")
        table.check()
        table.check("fresh")
        table.settle()
        readers = {
            "in a function": lambda name: timed_plan(lab, f"scan_{name}"),
            "over Flight": table.timed_flight,
        }
        figures = [
            compare(bench, scan).figure(f"a scan {how} after {merges:,} merges", 1.5)
            for how, scan in readers.items()
        ]
        assert lab.rows("orders_maxima") == lab.rows("fresh_maxima")
    return figures


def merge_all(lab, merges):
    """Most are queued without waiting, so that starting `tdk` overlaps with merging."""
    for left in reversed(range(merges)):
        lab.run("fn trigger --name merge", *(["--detach"] if left % QUEUED_MERGES else []))


def compare(bench, scan):
    def warm_median(name):
        return median([scan(name) for _ in range(1 + SCANS)][1:])

    return bench.alternate(lambda: warm_median("fresh"), lambda: warm_median("orders"))
