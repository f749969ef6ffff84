"""A Merge table of orders on a server of its own, which the workloads on tables share."""

import time
from contextlib import contextmanager, suppress
from pathlib import Path

from bench import changes
from bench.measure import PATIENCE_SECS, timed
from harness import until
from harness.tables import do_get, fetch

LOAD = """
    @transformer([], [Merge("orders", keys=["id"])])
    def load():
        return pl.scan_parquet({table!r})
"""
# Each run takes the next file, as a publisher would.
MERGE = """
    @transformer([], [Merge("orders", keys=["id"])])
    def merge(ctx: TrxCtx):
        number = ctx.get_attr("next") or 0
        ctx.set_attr("next", number + 1)
        return pl.read_parquet(Path({folder!r}) / f"{{number}}.parquet")
"""
QUIET_SECS = 0.5


@contextmanager
def mirror(bench, rows, rounds):
    """`rows` orders, loaded in one run. Each run of the function `merge` applies a round."""
    with bench.tdk(f"server{rows}") as tdk:
        yield Mirror(tdk, rows, rounds)


class Mirror:
    def __init__(self, tdk, rows, rounds):
        self.server = tdk.server
        self.lab = tdk.collection("lab")
        self.rounds = rounds
        self._folder = tdk.server.folder / "changes"
        self._folder.mkdir()
        self.first_rows = changes.write_table(rows, self._folder / "table.parquet")
        for number, frame in enumerate(rounds):
            frame.write_parquet(self.round_file(number), compression="snappy")
        self.lab.register(LOAD.format(table=str(self.first_rows)), bundle="load")
        self.lab.run("fn trigger --name load")
        self.lab.run("fn delete --name load")
        self.lab.register(MERGE.format(folder=str(self._folder)), bundle="merge")
        self.settle()

    def round_file(self, number):
        return self._folder / f"{number}.parquet"

    def objects(self):
        """The size of every object in the store."""
        sizes = {}
        for path in (self.server.home / "server" / "store").rglob("*"):
            # An object that is still being written has a name that ends in # and a number.
            with suppress(FileNotFoundError):
                if path.is_file() and "#" not in path.name:
                    sizes[path] = path.stat().st_size
        return sizes

    def settle(self):
        """Wait until the server is all but idle, and so has finished compacting."""

        def busy_ticks():
            stat = Path(f"/proc/{self.server.pid}/stat").read_text().rpartition(")")[2].split()
            return int(stat[11]) + int(stat[12])

        def is_quiet():
            before = busy_ticks(), self.objects()
            time.sleep(QUIET_SECS)
            return busy_ticks() - before[0] <= 2 and self.objects() == before[1]

        until(is_quiet, "the server to settle", timeout=PATIENCE_SECS)

    def timed_flight(self, table="orders"):
        """The seconds that pyarrow takes to connect and receive the whole table."""
        return timed(lambda: do_get(self.server, f"lab/{table}").read_all())

    def check(self, table="orders"):
        """Assert that the table is what all the rounds should have made of it."""
        found = changes.checksum(fetch(self.server, f"lab/{table}"))
        expected = changes.checksum_after(self.first_rows, self.rounds)
        assert found == expected, f"{table} has the rows and checksum {found}, not {expected}"
