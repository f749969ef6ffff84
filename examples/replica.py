"""Keeps two tables of one Postgres equal in another, a second or so behind.

Each collection is connected to its own database:

    tdk collection create --name shop --conn-file shop.yaml
    tdk collection create --name replica --conn-file replica.yaml
    tdk fn register --coll shop --path examples/replica.py::follow
    tdk fn register --coll replica --path examples/replica.py::replicate
    tdk fn trigger --coll replica --name replicate

The subscriber's first run gets all that the `Merge` tables hold, and each later one their changes.
Both tables are written in one transaction, so the replica never shows half of one of the shop's.
"""

from tabsdatak.api import Merge, TableFrameSpec, TableFramesSpec, stream_publisher, subscriber
from tabsdatak.conn.common.types import MergeCfg
from tabsdatak.conn.postgres import PostgresCdcStreamSrc, PostgresDest
from tabsdatak.tableframe.functions import concat


@stream_publisher(
    source=PostgresCdcStreamSrc(
        tables=["clients", "invoices"], replication_slot="replica", start_from="full"
    ),
    output_tables=[Merge("clients", keys=["id"]), Merge("invoices", keys=["id"])],
    low_latency=True,
    batch_max_secs=1,
)
def follow(
    clients: TableFramesSpec, invoices: TableFramesSpec
) -> tuple[TableFrameSpec, TableFrameSpec]:
    return concat(clients), concat(invoices)


@subscriber(
    destination=PostgresDest(
        tables=["clients", "invoices"],
        if_table_exists="merge",
        schema_evolution="update",
        merge_cfg=[MergeCfg(on=["id"]), MergeCfg(on=["id"])],
    ),
    input_tables=["shop/clients@NEW", "shop/invoices@NEW"],
)
def replicate(
    clients: TableFramesSpec, invoices: TableFramesSpec
) -> tuple[TableFrameSpec, TableFrameSpec]:
    # A column may have been added between two versions.
    return concat(clients, how="diagonal_relaxed"), concat(invoices, how="diagonal_relaxed")
