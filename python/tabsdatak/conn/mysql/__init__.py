"""MySQL as a stream of changes, a source of queries and a destination."""

from tabsdatak.conn._sql_destination import SqlDest as _SqlDest
from tabsdatak.conn._sql_source import SqlSrc as _SqlSrc
from tabsdatak.conn.mysql._cdc import BinlogPosition, GtidPosition, MySQLCdcStreamSrc

__all__ = ["BinlogPosition", "GtidPosition", "MySQLCdcStreamSrc", "MySQLDest", "MySQLSrc"]


class MySQLSrc(_SqlSrc):
    """Queries on MySQL, all from one snapshot. One slot per query."""


class MySQLDest(_SqlDest):
    """Tables in MySQL, written in one transaction. One slot per table."""
