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
def test_reads_what_the_rust_reader_reads(case, tmp_path):
    whole = case.with_name("whole.parquet")
    described = json.loads(case.read_text())
    files, deleted = [], []
    for number, drifted in enumerate(described["drifted"]):
        path = case.with_name(f"{number}.parquet")
        rows = pq.read_metadata(path).num_rows
        if "deleted" in described:
            first = sum(file["rows"] for file in files)
            deleted += [first + position for position in described["deleted"][number]]
        files.append({"path": str(path), "rows": rows, "drifted": drifted})
    schema = pq.read_metadata(whole).metadata[b"ARROW:schema"].decode()
    file_set = {"schema": schema, "files": files}
    if deleted:
        file_set["deleted"] = str(tmp_path / "positions.arrow")
        pl.Series("position", deleted, pl.UInt64).to_frame().write_ipc(file_set["deleted"])

    frame = read_file_set(file_set)

    assert_frame_equal(frame.collect(), pl.read_parquet(whole), check_exact=True)
