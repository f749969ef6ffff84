"""Encodes a frame as a destination's file, in one pass and in bounded memory."""

import io
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from pathlib import PurePosixPath
from typing import IO, Any, NamedTuple, Self

import polars as pl

from tabsdatak._columns import column
from tabsdatak._errors import CodedError, invalid, shown
from tabsdatak._files.option_names import effective_options
from tabsdatak._files.write_avro import write_avro
from tabsdatak._files.write_text import write_csv, write_json
from tabsdatak._runner import parquet

_PACKINGS = {".gz": "gzip", ".zst": "zstd"}


def _write_parquet(frame: pl.LazyFrame, file: IO[bytes], **options: Any) -> None:
    parquet.portable(frame).sink_parquet(file, engine="streaming", **options)


class _Encoder(NamedTuple):
    write: Callable[..., None]
    options: tuple[str, ...]
    counterparts: tuple[Callable[..., object], ...]
    # Whether `compression` packs the file as a whole, and so shows in its name.
    packs: bool


_ENCODERS = {
    "CSV": _Encoder(
        write_csv,
        (
            *("separator", "quote_char", "quote_style", "line_terminator", "null_value"),
            *("include_header", "include_bom", "escape_formulas"),
            *("date_format", "time_format", "datetime_format"),
            *("decimal_comma", "float_precision", "float_scientific"),
            *("compression", "compression_level"),
        ),
        (pl.DataFrame.write_csv, pl.LazyFrame.sink_csv),
        packs=True,
    ),
    "JSON": _Encoder(
        write_json,
        ("compression", "compression_level"),
        (pl.DataFrame.write_ndjson, pl.LazyFrame.sink_ndjson),
        packs=True,
    ),
    "PARQUET": _Encoder(
        _write_parquet,
        (
            *("compression", "compression_level", "statistics"),
            *("row_group_size", "data_page_size", "metadata"),
        ),
        (pl.DataFrame.write_parquet, pl.LazyFrame.sink_parquet),
        packs=False,
    ),
    "AVRO": _Encoder(write_avro, ("compression", "name"), (pl.DataFrame.write_avro,), packs=False),
}


def check_write_options(file_format: str, given: Mapping[str, object]) -> dict[str, object]:
    """Returns the options that take effect, having checked their values by writing a row."""
    encoder = _ENCODERS[file_format]
    task = f"writing {file_format}"
    options = effective_options(given, encoder.options, encoder.counterparts, task)
    row = [1, date(2031, 2, 3), time(4, 5), datetime(2031, 2, 3, tzinfo=UTC)]
    sample = pl.LazyFrame([row], schema=["a", "b", "c", "d"], orient="row")
    try:
        encoder.write(sample, io.BytesIO(), **options)
    except (Exception, pl.exceptions.PanicException) as error:
        reason = error._cause if isinstance(error, CodedError) else str(error).partition("\n")[0]
        raise invalid(f"format_cfg[{file_format}] cannot be {shown(options)}: {reason}") from None
    return options


@dataclass(frozen=True)
class Encoding:
    """How one path is written."""

    file_format: str
    options: Mapping[str, object]

    @classmethod
    def of(cls, path: str, file_format: str, options: Mapping[str, object]) -> Self:
        """Adds what the path's name says to options from `check_write_options`."""
        name = PurePosixPath(path.lower())
        packing = _PACKINGS.get(name.suffix)
        if not _ENCODERS[file_format].packs:
            if packing:
                raise invalid(
                    f"{shown(path)} cannot be packed, as {file_format} compresses its own blocks",
                    f"Leave out {name.suffix}, and set the option compression.",
                )
            return cls(file_format, options)
        implied: dict[str, object] = {"compression": packing or "uncompressed"}
        if options.get("compression", implied["compression"]) != implied["compression"]:
            raise invalid(
                f"the name {shown(path)} does not suit compression={options['compression']!r}",
                "Leave the option out: a name that ends in .gz or .zst is packed accordingly.",
            )
        if file_format == "CSV" and ".tsv" in name.suffixes[-2 if packing else -1 :]:
            implied["separator"] = "\t"
        return cls(file_format, implied | dict(options))

    def write(self, frame: pl.LazyFrame, file: IO[bytes]) -> None:
        names = [name for name in frame.collect_schema() if not name.startswith("@td.")]
        if not names:
            raise CodedError(
                "FUNCTION_FAILED",
                "the frame has no column to write",
                "No destination receives @td.* columns: rename one to export it.",
            )
        _ENCODERS[self.file_format].write(frame.select(map(column, names)), file, **self.options)
