"""Change data capture from Postgres."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal

from tabsdatak._checks import check_choice, check_type
from tabsdatak._errors import invalid, shown
from tabsdatak.api import StreamSrc
from tabsdatak.conn import _cdc

_LSN = re.compile(r"[0-9A-Fa-f]{1,8}/[0-9A-Fa-f]{1,8}")


@dataclass
class LsnPosition:
    """A place in the write-ahead log: text such as `"0/16B3748"`, or the same as a number."""

    lsn: str | int

    def __post_init__(self) -> None:
        if not _LSN.fullmatch(self._text()):
            raise invalid(
                f"{shown(self.lsn)} is not a log sequence number",
                "Write it as Postgres prints it, such as '0/16B3748'.",
            )

    def _text(self) -> str:
        if type(self.lsn) is int:
            return "{:X}/{:X}".format(*divmod(self.lsn, 2**32))
        return str(self.lsn)


@dataclass
class PostgresCdcStreamSrc(StreamSrc):
    """The changes of some tables, read through logical replication. One slot per table.

    Attributes:
        tables: Names as in SQL, with quotes where needed.
        replication_slot: The slot that keeps the log for this stream.
        start_from: `"full"` loads the tables first, `"tail"` starts from now, and `"head"` from
            the oldest change that the slot retains.
        replication_slot_behavior: `"create"` makes the slot and the publication if they are
            missing; `"reuse"` requires them.
        publication_name: By default, the slot's name.
        columns_format: Whether a change holds its old and new row in columns, in two structs, or
            as two JSON objects.
        flatten_columns: Whether the new values stand first, under the source's column names.
        src_cfg: Buffer settings.
        types: `{"column": "string"}` or `{"table.column": "string"}` reads a column as text.
    """

    tables: Sequence[str]
    replication_slot: str
    start_from: Literal["full", "tail", "head"] | LsnPosition
    replication_slot_behavior: Literal["create", "reuse"] = "create"
    publication_name: str | None = None
    columns_format: Literal["columns", "struct", "map"] = "columns"
    flatten_columns: bool = True
    src_cfg: Mapping[str, object] | None = None
    _: KW_ONLY
    types: Mapping[str, object] | None = None

    def __post_init__(self) -> None:
        _cdc.check(self)
        check_type("replication_slot", self.replication_slot, str, "a name")
        if not isinstance(self.start_from, LsnPosition):
            check_choice("start_from, unless it is an LsnPosition,", self.start_from, _STARTS)
        check_choice("replication_slot_behavior", self.replication_slot_behavior, _SLOT_BEHAVIORS)
        if self.publication_name is not None:
            check_type("publication_name", self.publication_name, str, "a name")

    def _slot_count(self) -> int:
        return len(self.tables)

    def _settings(self) -> dict[str, object]:
        start = self.start_from
        return _cdc.settings(self) | {
            "replication_slot": self.replication_slot,
            "start_from": {"lsn": start._text()} if isinstance(start, LsnPosition) else start,
            "replication_slot_behavior": self.replication_slot_behavior,
            "publication_name": self.publication_name,
        }


_STARTS = ("full", "tail", "head")
_SLOT_BEHAVIORS = ("create", "reuse")
