"""A live mirror of pgbench's bank, with two aggregates on top. `make demo` runs this.

Each pgbench transaction adds one amount to an account, a teller and a branch. A batch holds whole
transactions and a plan commits as a whole, so the three totals are equal at every moment.
"""

from tabsdatak.api import Merge, TableFrameSpec, TableFramesSpec, stream_publisher, transformer
from tabsdatak.conn.postgres import PostgresCdcStreamSrc
from tabsdatak.tableframe import TableFrame
from tabsdatak.tableframe.functions import col, concat


@stream_publisher(
    source=PostgresCdcStreamSrc(
        tables=["public.pgbench_accounts", "public.pgbench_tellers", "public.pgbench_branches"],
        replication_slot="bank",
        start_from="full",
    ),
    output_tables=[
        Merge("accounts", keys=["aid"]),
        Merge("tellers", keys=["tid"]),
        Merge("branches", keys=["bid"]),
    ],
    low_latency=True,
    batch_max_secs=0.5,
)
def feed(
    accounts: TableFramesSpec, tellers: TableFramesSpec, branches: TableFramesSpec
) -> tuple[TableFrameSpec, TableFrameSpec, TableFrameSpec]:
    return concat(accounts), concat(tellers), concat(branches)


@transformer(input_tables=["accounts"], output_tables=["overdrafts"])
def find_overdrafts(accounts: TableFrame) -> TableFrameSpec:
    overdrawn = accounts.filter(col("abalance") < 0)
    return overdrawn.group_by("bid").agg(accounts=col("aid").count(), owed=-col("abalance").sum())


@transformer(input_tables=["accounts", "tellers", "branches"], output_tables=["totals"])
def audit(accounts: TableFrame, tellers: TableFrame, branches: TableFrame) -> TableFrameSpec:
    totals = [
        accounts.select(accounts=col("abalance").sum()),
        tellers.select(tellers=col("tbalance").sum()),
        branches.select(branches=col("bbalance").sum()),
    ]
    return concat(totals, how="horizontal")
