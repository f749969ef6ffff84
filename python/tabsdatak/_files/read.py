"""Turns a fetched file, of any format, into a Parquet file and a frame that scans it."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import polars as pl

from tabsdatak._columns import column
from tabsdatak._files import avro, csv, excel, json
from tabsdatak._files.options import Options, format_of
from tabsdatak._files.source import Source, window, without_blank_end
from tabsdatak._files.table import Table
from tabsdatak._files.text import blocks, with_line_feeds
from tabsdatak._runner import parquet
from tabsdatak.api._bases import Loaded

_SIGNATURES = {
    b"PAR1\x15": "PARQUET",
    b"Obj\x01": "AVRO",
    b"PK\x03\x04": "EXCEL",
    b"\xd0\xcf\x11\xe0": "EXCEL",
}


def read_file(
    path: Path,
    name: str,
    file_format: str,
    options: Mapping[str, Mapping[str, object]],
    scratch: Path,
    path_column: bool,
) -> Loaded:
    """Reads the unpacked bytes at `path`, which the user knows as `name`."""
    if file_format == "AUTO":
        file_format = _detect(path, name)
    source = Source(path, name, file_format, Options.of(options.get(file_format, {})))
    return _READERS[file_format](source, Table(source, scratch, path_column))


def _detect(path: Path, name: str) -> str:
    with path.open("rb") as file:
        head = file.read(1024)
    for signature, file_format in _SIGNATURES.items():
        if head.startswith(signature):
            return file_format
    named = format_of(name)
    if named == "EXCEL" and head:  # many programs export text under a name that Excel opens
        return "CSV"
    is_json = head.lstrip(b"\xef\xbb\xbf\xfe\xff\0 \t\r\n").startswith((b"{", b"["))
    return named or ("JSON" if is_json else "CSV")


def _load_log(source: Source, table: Table) -> Loaded:
    def batches() -> Iterator[pl.DataFrame]:
        for block in blocks(source):
            text = with_line_feeds(block).decode().removesuffix("\n")
            yield pl.Series("message", [text]).str.split("\n").explode().to_frame()

    lines = without_blank_end(batches(), pl.col("message") == "")
    return table.write_batches(window(lines, 0, source.options.n_rows), pl.Schema({"message": str}))


def _load_parquet(source: Source, table: Table) -> Loaded:
    """Writing all of it again finds any damage now, while the error can still name the file."""
    try:
        rows = parquet.scan([str(source.path)])
        names = table.selected(rows.collect_schema().names())
        return table.write(rows.select(map(column, names)).slice(0, source.options.n_rows))
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        if isinstance(error, OSError) and "os error" in str(error):  # the disk's fault
            raise
        reason = str(error).partition("\n")[0]
        cause = f"it cannot be read as PARQUET ({reason})"
        raise source.bad(None, cause, "Write it again, or set `format` to what it is.") from None


_READERS: dict[str, Callable[[Source, Table], Loaded]] = {
    "CSV": csv.load,
    "JSON": json.load,
    "PARQUET": _load_parquet,
    "AVRO": avro.load,
    "EXCEL": excel.load,
    "LOG": _load_log,
}
