"""Runs SQL that the coordinator has checked."""

from collections.abc import Mapping
from pathlib import Path

import polars as pl

from tabsdatak._failure import describe
from tabsdatak._runner import memory, parquet
from tabsdatak._runner.protocol import Query, Success, Written


def answer(query: Query) -> Mapping[str, object]:
    path = f"{query['output_dir']}/0.parquet"
    try:
        if limit := query.get("memory_bytes"):
            memory.fit_to(limit)
        tables = {name: parquet.read_file_set(files) for name, files in query["tables"].items()}
        parquet.write(pl.SQLContext(tables).execute(query["sql"]), path)
    except BaseException as error:  # Polars' panics too
        code = "STORAGE" if isinstance(error, OSError) else "INVALID_QUERY"
        failure = describe(error, Path(query["output_dir"]), code=code, fix="")
        return {"error": failure | {"code": code, "traceback": ""}}
    return Success(outputs=[Written(file=path)], attributes=None)
