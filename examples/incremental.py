"""An incremental load: each run reads the orders that have changed since the one before.

    CREATE TABLE orders (id bigint PRIMARY KEY, status text, updated_at timestamptz NOT NULL);

A transaction stamps its rows before it commits, so a row may appear with a time that the cursor
has already passed. The query therefore looks back, further than any transaction lasts, and `Merge`
makes it harmless that some rows come twice.
"""

from datetime import UTC, datetime

from tabsdatak.api import CronTrigger, Merge, TableFrameSpec, TrxCtx, publisher
from tabsdatak.conn.postgres import PostgresSrc
from tabsdatak.tableframe import TableFrame


@publisher(
    source=PostgresSrc(
        queries=["SELECT * FROM orders WHERE updated_at > :newest - interval '15 minutes'"],
        initial_values={"newest": datetime(1970, 1, 1, tzinfo=UTC)},
    ),
    output_tables=[Merge("orders", keys=["id"])],
    trigger_by=CronTrigger("@hourly"),
)
def load_orders(changed: TableFrame, ctx: TrxCtx) -> TableFrameSpec:
    newest = changed.max_for("updated_at")
    if newest is None:
        return None
    ctx.set_attr("newest", newest["updated_at"])
    return changed
