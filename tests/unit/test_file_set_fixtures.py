"""The Python reader of file sets, on the cases that also test the Rust reader."""

import json
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal

from tabsdatak._runner.parquet import read_file_set

CASES = sorted((Path(__file__).parents[1] / "cases" / "file_sets").glob("*/case.json"))
assert CASES


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.parent.name)
def test_reads_what_the_rust_reader_reads(case):
    whole = case.with_name("whole.parquet")
    files = []
    for number, drifted in enumerate(json.loads(case.read_text())["drifted"]):
        path = case.with_name(f"{number}.parquet")
        rows = pq.read_metadata(path).num_rows
        files.append({"path": str(path), "rows": rows, "drifted": drifted})
    schema = pq.read_metadata(whole).metadata[b"ARROW:schema"].decode()

    frame = read_file_set({"schema": schema, "files": files})

    assert_frame_equal(frame.collect(), pl.read_parquet(whole), check_exact=True)
