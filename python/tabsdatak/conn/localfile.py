"""Files in a folder of the server's machine, as a source and as a destination."""

from tabsdatak.conn._file_connectors import FileDest as _FileDest
from tabsdatak.conn._file_connectors import FileSrc as _FileSrc
from tabsdatak.conn._file_formats import DestFileFormat, SrcFileFormat

__all__ = ["DestFileFormat", "LocalFileDest", "LocalFileSrc", "SrcFileFormat"]


class LocalFileSrc(_FileSrc):
    """Files under the connection's `base_path`. A slot per path, with a frame per file."""


class LocalFileDest(_FileDest):
    """Files under the connection's `base_path`, each replaced atomically. A slot per path."""
