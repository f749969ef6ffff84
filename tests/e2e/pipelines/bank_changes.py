"""Publishes pgbench's changes as they are, and rebuilds and audits its bank from them."""

from tabsdatak.api import TableFrameSpec, TableFramesSpec, stream_publisher, transformer
from tabsdatak.conn.postgres import PostgresCdcStreamSrc
from tabsdatak.tableframe import TableFrame
from tabsdatak.tableframe.functions import col, concat, lit

OP = "@td.cdc.meta.op"


@stream_publisher(
    source=PostgresCdcStreamSrc(
        tables=["public.pgbench_accounts", "public.pgbench_tellers", "public.pgbench_branches"],
        replication_slot="bank",
        start_from="full",
    ),
    output_tables=["account_changes", "teller_changes", "branch_changes"],
    low_latency=True,
    batch_max_secs=0.5,
)
def feed(
    accounts: TableFramesSpec, tellers: TableFramesSpec, branches: TableFramesSpec
) -> tuple[TableFrameSpec, TableFrameSpec, TableFrameSpec]:
    return concat(accounts), concat(tellers), concat(branches)


@transformer(
    input_tables=[
        "accounts",
        "account_changes@NEW",
        "tellers",
        "teller_changes@NEW",
        "branches",
        "branch_changes@NEW",
    ],
    output_tables=["accounts", "tellers", "branches"],
)
def mirror(
    accounts: TableFrameSpec,
    account_changes: TableFramesSpec,
    tellers: TableFrameSpec,
    teller_changes: TableFramesSpec,
    branches: TableFrameSpec,
    branch_changes: TableFramesSpec,
) -> tuple[TableFrameSpec, TableFrameSpec, TableFrameSpec]:
    """Apply the changes not yet seen to this function's own last outputs."""
    return (
        apply(accounts, account_changes, key="aid", balance="abalance"),
        apply(tellers, teller_changes, key="tid", balance="tbalance"),
        apply(branches, branch_changes, key="bid", balance="bbalance"),
    )


@transformer(input_tables=["accounts", "tellers", "branches"], output_tables=["totals"])
def audit(accounts: TableFrame, tellers: TableFrame, branches: TableFrame) -> TableFrameSpec:
    totals = [
        accounts.select(accounts=col("abalance").sum()),
        tellers.select(tellers=col("tbalance").sum()),
        branches.select(branches=col("bbalance").sum()),
    ]
    return concat(totals, how="horizontal")


def apply(
    table: TableFrameSpec, changes: TableFramesSpec, key: str, balance: str
) -> TableFrameSpec:
    """The key and balance of each row of `table` after `changes`, which are in commit order."""
    before = [] if table is None else [table.with_columns(lit("i").alias(OP))]
    rows = concat([frame.select(key, balance, OP) for frame in [*before, *changes]])
    if rows is None:
        return None
    since_last_truncate = (col(OP) == "t").cum_sum(reverse=True) == 0
    latest = rows.filter(since_last_truncate).unique(key, keep="last")
    return latest.filter(col(OP) != "d").drop(OP)
