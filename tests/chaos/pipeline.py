"""A bank, mirrored and summed into another Postgres, beside a Kafka stream."""

from tabsdatak.api import Append, Merge, stream_publisher, subscriber, transformer
from tabsdatak.conn.common.types import MergeCfg
from tabsdatak.conn.kafka import KafkaStreamSrc
from tabsdatak.conn.postgres import PostgresCdcStreamSrc, PostgresDest
from tabsdatak.tableframe.functions import col, concat

PROMPTLY = {"low_latency": True, "batch_max_secs": 0.2}


@stream_publisher(
    PostgresCdcStreamSrc(["accounts", "transfers"], replication_slot="bank", start_from="full"),
    [Merge("accounts", keys=["id"]), Append("transfers")],
    **PROMPTLY,
)
def mirror(accounts, transfers):
    return concat(accounts), concat(transfers)


@transformer(["transfers"], ["totals"])
def total(transfers):
    return transfers.select(transfers=col("id").count().cast(int))


@subscriber(
    PostgresDest(["accounts"], if_table_exists="merge", merge_cfg=[MergeCfg(on=["id"])]),
    ["bank/accounts@NEW"],
)
def send_accounts(changes):
    return concat(changes, how="diagonal_relaxed")


@subscriber(PostgresDest(["transfers"]), ["bank/transfers@NEW"])
def send_transfers(added):
    return concat(added, how="diagonal_relaxed")


@subscriber(PostgresDest(["totals"], if_table_exists="replace"), ["bank/totals"])
def send_totals(totals):
    return totals


@stream_publisher(KafkaStreamSrc(topic="ticks"), [Append("ticks")], **PROMPTLY)
def tick(frames):
    return concat(frames)
