"""The manual's Python examples run and type-check, as a user's own code would."""

import re
import subprocess
import sys
from pathlib import Path

from unit.processes import inspect_file

DOCS = Path(__file__).parents[2] / "docs"
PAGES = ["python.md", "data-quality.md", "testing-functions.md"]

CHAINS = """\
from typing import Any, assert_type

import polars as pl
from tabsdatak.api import TableFrameSpec, TableFramesSpec, stream_publisher
from tabsdatak.conn.postgres import PostgresCdcStreamSrc
from tabsdatak.tableframe import TableFrame
from tabsdatak.tableframe.datatypes import Int64
from tabsdatak.tableframe.expr import Expr
from tabsdatak.tableframe.functions import col, concat
from tabsdatak.tableframe.selectors import numeric

@stream_publisher(PostgresCdcStreamSrc(["t"], "slot", "full"), ["t"], batch_max_secs=60)
def publish(changes: TableFramesSpec) -> TableFrameSpec:
    return concat(changes, how="diagonal_relaxed")

def top(frame: TableFrame, n: int) -> TableFrame:
    return frame[:n]

frame = TableFrame.empty({"n": Int64})
joined = frame.filter(col("n") > 0, k=1).join(pl.LazyFrame(), on="n", how="left")
grouped = joined.with_columns(m=col("n")).group_by("n").having(pl.len() > 1).agg(numeric().sum())
assert_type(grouped.sort("n").pipe(top, 3), TableFrame)
assert_type(grouped.max_for("n"), dict[str, Any] | None)
assert_type(grouped.collect(), pl.DataFrame)
assert_type(col("n"), Expr)
assert_type(publish([frame]), TableFrame | None)

frame.join(frame, on="n", how="sideways")  # wrong
frame.head(rows=3)  # wrong
frame.group_by("n").len().absent()  # wrong
concat([frame]).head()  # wrong
publish(frame)  # wrong
stream_publisher(PostgresCdcStreamSrc(["t"], "slot", "now"), ["t"])  # wrong
"""


def write_examples(page, folder):
    """Each example goes to the file that the line before it names, or to one of its own."""
    examples = re.findall(
        r"(?:`(\S+)`:\n\n)?```python\n(.*?)```", (DOCS / page).read_text(), re.DOTALL
    )
    assert examples
    folder.mkdir(exist_ok=True)
    stem = Path(page).stem.replace("-", "_")
    files = [folder / (name or f"{stem}_{n}.py") for n, (name, _) in enumerate(examples)]
    for file, (_, code) in zip(files, examples, strict=True):
        file.write_text(code)
    return files


def run(module, *arguments, folder):
    command = [sys.executable, "-m", module, *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


def test_the_examples_can_be_registered(tmp_path):
    files = [file for page in PAGES for file in write_examples(page, tmp_path / "code")]
    for file in (each for each in files if not each.name.startswith("test_")):
        assert len(inspect_file(file)["functions"]) == 1


def test_the_example_of_a_unit_test_passes(tmp_path):
    write_examples("testing-functions.md", tmp_path)
    assert "2 passed" in run("pytest", "test_totals.py", folder=tmp_path).stdout


def test_mypy_accepts_what_is_right_and_rejects_what_is_wrong(tmp_path):
    for page in PAGES:
        write_examples(page, tmp_path)
    (tmp_path / "chains.py").write_text(CHAINS)
    report = run("mypy", "--strict", ".", folder=tmp_path).stdout
    lines = enumerate(CHAINS.splitlines(), 1)
    wrong = {f"chains.py:{number}" for number, line in lines if line.endswith("# wrong")}
    assert set(re.findall(r"^(\S+): error:", report, re.MULTILINE)) == wrong, report
