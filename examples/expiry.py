"""Expires old state. No change says that a session has grown old, so a scan finds it.

`find_idle` passes on sessions that look idle, as hints. `keep_sessions` alone writes the table,
and checks each hint again: the session may have been used since its page was read.

    CREATE TABLE visits (id bigserial PRIMARY KEY, session text, at timestamptz);
"""

from datetime import UTC, datetime, timedelta

from tabsdatak.api import Merge, TableFrameSpec, TableFramesSpec, stream_publisher, transformer
from tabsdatak.conn.postgres import PostgresCdcStreamSrc
from tabsdatak.conn.servicelog import ServiceLogSrc, TableFetcher
from tabsdatak.tableframe.expr import Expr
from tabsdatak.tableframe.functions import col, concat, lit

OP = "@td.cdc.meta.op"
LIFETIME = timedelta(days=30)


def is_idle() -> Expr:
    return col("last_seen") < datetime.now(UTC) - LIFETIME


@stream_publisher(
    source=PostgresCdcStreamSrc(["visits"], replication_slot="visits", start_from="full"),
    output_tables=["activity"],
    batch_max_secs=60,
)
def read_activity(changes: TableFramesSpec) -> TableFrameSpec:
    visits = concat(changes)
    if visits is None:
        return None
    return visits.filter(col(OP) == "i").group_by("session").agg(last_seen=col("at").max())


@stream_publisher(
    source=ServiceLogSrc([TableFetcher("sessions")], keys=["session"], desired_cycle_secs=3600),
    output_tables=["idle_sessions"],
    batch_max_secs=300,
)
def find_idle(rows: TableFramesSpec) -> TableFrameSpec:
    scanned = concat(rows)
    return None if scanned is None else scanned.filter(is_idle()).select("session")


@transformer(
    input_tables=["activity@NEW", "idle_sessions@NEW", "sessions"],
    output_tables=[Merge("sessions", keys=["session"])],
)
def keep_sessions(
    activity: TableFrameSpec, hints: TableFrameSpec, sessions: TableFrameSpec
) -> TableFrameSpec:
    expired = used = None
    if hints is not None and sessions is not None:
        hinted = sessions.join(hints, on="session", how="semi")
        expired = hinted.filter(is_idle()).with_columns(lit("d").alias(OP))
    if activity is not None:
        used = activity.with_columns(lit("u").alias(OP))
    # In this order, a session that has just been used again stays.
    return concat([expired, used])
