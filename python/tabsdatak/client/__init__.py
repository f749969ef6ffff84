"""Read tables from any Python program, over Arrow Flight."""

from tabsdatak._errors import ApiException
from tabsdatak.client._flight import read_table, sql

__all__ = ["ApiException", "read_table", "sql"]
