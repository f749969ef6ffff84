"""Other spellings of the connectors' arguments, and options that do nothing."""

import inspect
import io
import json
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tabsdatak.api import ApiException
from tabsdatak.conn.db2 import Db2CdcStreamSrc
from tabsdatak.conn.localfile import LocalFileDest, LocalFileSrc

from .file_reading import read, refusal

ROWS = pl.DataFrame({"a": [7, 8], "b": ["x", "y"]})
WRITERS = {"csv": "csv", "json": "ndjson", "parquet": "parquet", "avro": "avro"}
TUNING = {"low_memory": True, "rechunk": True, "n_threads": 2, "batch_size": 1, "engine": "gpu"}


def defaults(prefixes, name, *owners):
    functions = [getattr(owner, each + name, None) for each in prefixes for owner in owners]
    for function in filter(None, functions):
        parameters = inspect.signature(function).parameters.values()
        yield {it.name: it.default for it in parameters if it.default is not it.empty}


def encoded(extension):
    file = io.BytesIO()
    options = {"name": "row"} if extension == "avro" else {}
    getattr(ROWS, f"write_{WRITERS[extension]}")(file, **options)
    return file.getvalue()


@pytest.mark.parametrize("extension", WRITERS)
def test_polars_defaults_and_tuning_change_nothing_read(extension):
    for options in [TUNING, *defaults(["read_", "scan_"], WRITERS[extension], pl)]:
        assert_frame_equal(read(encoded(extension), f"a.{extension}", **options), ROWS)


@pytest.mark.parametrize(("file_format", "name"), [("EXCEL", "excel"), ("LOG", "lines")])
def test_the_other_readers_take_polars_defaults(file_format, name):
    for options in defaults(["read_", "scan_"], name, pl):
        given = LocalFileSrc(["a"], file_format, {file_format: options})._options[file_format]
        assert None not in given.values()


@pytest.mark.parametrize("extension", WRITERS)
def test_polars_defaults_and_tuning_change_nothing_written(extension, tmp_path):
    name, owners = f"a.{extension}", (pl.DataFrame, pl.LazyFrame)
    for options in [None, TUNING, *defaults(["write_", "sink_"], WRITERS[extension], *owners)]:
        destination = LocalFileDest([name], format_cfg={extension: options})
        destination._pack(0, ROWS.lazy(), tmp_path / name, [])
        assert_frame_equal(read((tmp_path / name).read_bytes(), name), ROWS)


def test_none_is_unset_except_for_the_quote():
    assert read('a;b\n"x";1\n', separator=None, quote_char=None).rows() == [('"x"', 1)]


@pytest.mark.parametrize("extension", WRITERS)
def test_rows_can_be_numbered(extension):
    contents, name = encoded(extension), f"a.{extension}"
    numbered = read(contents, name, row_index_name="n", row_index_offset=5)
    assert_frame_equal(numbered, ROWS.with_row_index("n", 5))
    assert "already has a column 'a'" in refusal(contents, name, row_index_name="a")


def test_numbering_spans_batches_and_suits_empty_files():
    lines = read("a line of text\n" * 1_500_000, "a.log", row_index_name="n")
    assert (lines["n"] == pl.int_range(1_500_000, eager=True)).all()
    assert read("", raise_if_empty=False, row_index_name="n").is_empty()


@pytest.mark.parametrize(
    ("kind", "options", "said"),
    [
        (LocalFileSrc, {"ignore_errors": True}, "lose values silently"),
        (LocalFileSrc, {"eol_char": "|"}, "not supported for reading CSV"),
        (LocalFileSrc, {"sepp": None}, "not an option"),
        (LocalFileSrc, {"row_index_offset": 2**32}, "a whole number from 0 to"),
        (LocalFileSrc, {"row_index_name": "@td.file.path"}, "does not start with @td."),
        (LocalFileDest, {"lazy": True}, "not supported for writing CSV"),
    ],
)
def test_an_option_that_is_left_out_says_so(kind, options, said):
    with pytest.raises(ApiException, match=said):
        kind(["a.csv"], format_cfg={"CSV": options})


def test_registration_warns_of_keys_for_other_implementations(tmp_path):
    file, out = tmp_path / "program.py", tmp_path / "out.json"
    file.write_text(
        "from tabsdatak.api import publisher\n"
        "from tabsdatak.conn.localfile import LocalFileSrc\n"
        "source = LocalFileSrc(['a.csv'], 'CSV', {'s3.x': 1, 'CSV': {'tabsdata.y': 1}})\n"
        "@publisher(source, ['t'])\n"
        "def load(frames): ...\n"
    )
    subprocess.run([sys.executable, "-m", "tabsdatak._inspect", file, "--out", out], check=True)
    assert json.loads(out.read_text())["warnings"] == [
        f"program.py:3: the format_cfg key {key!r} has no effect" for key in ("s3.x", "tabsdata.y")
    ]


@pytest.mark.parametrize("kind", [LocalFileSrc, LocalFileDest])
def test_paths_may_be_path_objects(kind):
    assert kind([Path("in") / "a.csv", "b.csv"])._settings()["paths"] == ["in/a.csv", "b.csv"]


@pytest.mark.parametrize(("value", "kept"), [("true", False), ("False", True), (None, True)])
def test_dropping_the_path_may_be_spelled_as_text(value, kept, tmp_path):
    (tmp_path / "fetched").write_text("a\n1\n")
    source = LocalFileSrc(["a.csv"], src_cfg={"tabsdata.src_metadata.drop": value})
    frame = source._load(tmp_path / "fetched", "a.csv", tmp_path).frame
    assert ("@td.file.path" in frame.collect_schema()) == kept


def test_a_change_source_takes_every_spelling_of_text():
    types = {"a": pl.String, "b": pl.String(), "c": str, "d": "string"}
    source = Db2CdcStreamSrc(["s.t"], "full", types=types)
    assert source._settings()["types"] == dict.fromkeys(types, "string")
    with pytest.raises(ApiException, match="must be text"):
        Db2CdcStreamSrc(["s.t"], "full", types={"a": pl.Int64})
