"""The functions in the stored homes: one of each way to keep a table."""

import polars as pl

from tabsdatak.api import Append, Merge, TrxCtx, stream_publisher, transformer
from tabsdatak.conn.postgres import PostgresCdcStreamSrc
from tabsdatak.tableframe.functions import concat


@transformer([], ["plain", Append("appended"), Merge("merged", keys=["key"])])
def write(ctx: TrxCtx):
    run = (ctx.get_attr("runs") or 0) + 1
    ctx.set_attr("runs", run)
    print("run", run)
    frame = pl.DataFrame({"key": [run % 3], "run": [run]})
    return frame, frame, frame


@transformer(["appended@NEW"], ["news"])
def follow(added):
    return concat(added)


@transformer([], ["never"])
def fail():
    raise ValueError("on purpose")


@stream_publisher(
    PostgresCdcStreamSrc(["t"], "stored", "full"), [Merge("mirror", keys=["id"])], batch_max_rows=1
)
def feed(changes):
    return concat(changes)
