"""Postgres as a stream of changes, a source of queries and a destination."""

from tabsdatak.conn._sql_destination import SqlDest as _SqlDest
from tabsdatak.conn._sql_source import SqlSrc as _SqlSrc
from tabsdatak.conn.postgres._cdc import LsnPosition, PostgresCdcStreamSrc

__all__ = ["LsnPosition", "PostgresCdcStreamSrc", "PostgresDest", "PostgresSrc"]


class PostgresSrc(_SqlSrc):
    """Queries on Postgres, all from one snapshot. One slot per query."""


class PostgresDest(_SqlDest):
    """Tables in Postgres, written in one transaction. One slot per table."""
