"""Objects in an S3 bucket, as a source and as a destination."""

from tabsdatak.conn._file_connectors import FileDest as _FileDest
from tabsdatak.conn._file_connectors import FileSrc as _FileSrc
from tabsdatak.conn._file_formats import DestFileFormat, SrcFileFormat

__all__ = ["DestFileFormat", "S3Dest", "S3Src", "SrcFileFormat"]


class S3Src(_FileSrc):
    """Objects under the connection's `base_path`. A slot per path, with a frame per object."""


class S3Dest(_FileDest):
    """Objects under the connection's `base_path`, each replaced atomically. A slot per path."""
