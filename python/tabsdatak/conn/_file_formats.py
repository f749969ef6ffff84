"""The formats of files."""

from enum import StrEnum


class SrcFileFormat(StrEnum):
    """How a source's files are parsed. `AUTO` goes by each file's extension."""

    AUTO = "AUTO"
    CSV = "CSV"
    JSON = "JSON"
    PARQUET = "PARQUET"
    AVRO = "AVRO"
    EXCEL = "EXCEL"
    LOG = "LOG"


class DestFileFormat(StrEnum):
    """How a destination's files are encoded. `AUTO` goes by each path's extension."""

    AUTO = "AUTO"
    CSV = "CSV"
    JSON = "JSON"
    PARQUET = "PARQUET"
    AVRO = "AVRO"
