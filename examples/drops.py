"""A folder of CSV drops, with quarantine.

Shops drop files of orders into `incoming/`. Each minute the new files are read: good rows join
`orders`, and bad ones go to `quarantine`, with the file that they came from and the checks that
they failed. A file counts as read only once both tables hold its rows.

    tdk collection create --name drops --conn-file examples/drops.yaml
    tdk fn register --coll drops --path examples/drops.py
"""

from datetime import UTC, datetime

from tabsdatak import dataquality as dq
from tabsdatak.api import (
    Append,
    CronTrigger,
    TableFrameSpec,
    TableFramesSpec,
    publisher,
    subscriber,
)
from tabsdatak.conn.localfile import LocalFileDest, LocalFileSrc, SrcFileFormat
from tabsdatak.tableframe import TableFrame
from tabsdatak.tableframe.datatypes import Decimal, Int64, String
from tabsdatak.tableframe.functions import concat

# Said once, so that a file in which every amount is whole, or every currency missing, still fits.
COLUMNS = {"id": Int64, "amount": Decimal(12, 2), "currency": String}

quality = dq.DataQuality(
    "orders",
    classifiers=[
        dq.IsNotNull("id"),
        dq.IsPositive("amount"),
        dq.IsIn("currency", values=["EUR", "USD"]),
    ],
    operators=[dq.Filter(dq.AnyFailed(), to_table="quarantine", include_quality_columns="all")],
)


@publisher(
    source=LocalFileSrc(
        ["incoming/*.csv"],
        format_cfg={SrcFileFormat.CSV: {"schema_overrides": COLUMNS}},
        initial_last_modified=datetime(2020, 1, 1, tzinfo=UTC),
    ),
    output_tables=[Append("orders")],
    trigger_by=CronTrigger("* * * * *"),
    on_tables=[quality],
)
def take_in(files: TableFramesSpec) -> TableFrameSpec:
    return concat(files, how="diagonal")


@subscriber(destination=LocalFileDest(["quarantine.csv"]), input_tables=["quarantine"])
def report(quarantine: TableFrame) -> TableFrameSpec:
    # No destination receives `@td.*` columns, so these get names of their own.
    named = quarantine.rename({"@td.file.path": "file"})
    return named.rename(lambda name: name.removeprefix("@td.dq."))
