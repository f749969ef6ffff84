"""Change data capture from MySQL."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal

from tabsdatak._checks import check_choice, check_type
from tabsdatak._errors import invalid, shown
from tabsdatak.api import StreamSrc
from tabsdatak.conn import _cdc

_STARTS = ("full", "tail", "head")
_GTIDS_OF_A_SERVER = re.compile(r"[0-9A-Fa-f-]{32,36}(:(\d+(-\d+)?|[A-Za-z_]\w*))+")


@dataclass
class GtidPosition:
    """The transactions that are not wanted, as a GTID set such as `@@gtid_executed` prints."""

    gtid: str

    def __post_init__(self) -> None:
        check_type("gtid", self.gtid, str, "a GTID set")
        groups = filter(None, "".join(self.gtid.split()).split(","))
        if not all(map(_GTIDS_OF_A_SERVER.fullmatch, groups)):
            raise invalid(
                f"{shown(self.gtid)} is not a GTID set",
                "Write it as MySQL prints it, such as '3e11fa47-71ca-11e1-9e33-c80aa9429562:1-23'.",
            )

    def _settings(self) -> dict[str, object]:
        return {"gtid": self.gtid}


@dataclass
class BinlogPosition:
    """A place between two transactions, such as `SHOW BINARY LOG STATUS` prints."""

    file: str
    pos: int

    def __post_init__(self) -> None:
        check_type("file", self.file, str, "the name of a binary log")
        if type(self.pos) is not int or not 0 <= self.pos < 2**63:
            raise invalid(
                f"{shown(self.pos)} is not an offset in a binary log",
                "Write a whole number; a file's first transaction follows offset 4.",
            )

    def _settings(self) -> dict[str, object]:
        return {"file": self.file, "pos": self.pos}


@dataclass
class MySQLCdcStreamSrc(StreamSrc):
    """The changes of some tables, read from the binary log. One slot per table.

    Attributes:
        tables: Names as in SQL, with backticks where needed.
        start_from: `"full"` loads the tables first, `"tail"` starts from now, and `"head"` from
            the oldest file of the log.
        columns_format: How a change holds its old and new row.
        flatten_columns: Whether new values keep the source's column names.
        src_cfg: Buffer settings.
        types: `{"column": "string"}` or `{"table.column": "string"}` reads a column as text.
    """

    tables: Sequence[str]
    start_from: Literal["full", "tail", "head"] | GtidPosition | BinlogPosition
    columns_format: Literal["columns", "struct", "map"] = "columns"
    flatten_columns: bool = True
    src_cfg: Mapping[str, object] | None = None
    _: KW_ONLY
    types: Mapping[str, object] | None = None

    def __post_init__(self) -> None:
        _cdc.check(self)
        if not isinstance(self.start_from, GtidPosition | BinlogPosition):
            check_choice("start_from, unless it is a position,", self.start_from, _STARTS)

    def _slot_count(self) -> int:
        return len(self.tables)

    def _settings(self) -> dict[str, object]:
        start = self.start_from
        return _cdc.settings(self) | {
            "start_from": start if isinstance(start, str) else start._settings()
        }
