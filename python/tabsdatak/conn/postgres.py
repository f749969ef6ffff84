"""Change data capture from Postgres."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal

from tabsdatak._checks import check_choice, check_type, table_list
from tabsdatak._errors import invalid, shown
from tabsdatak.api import StreamSrc

__all__ = ["LsnPosition", "PostgresCdcStreamSrc"]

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
        columns_format: How a change holds its old and new row.
        flatten_columns: Whether new values keep the source's column names.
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
    types: Mapping[str, str] | None = None

    def __post_init__(self) -> None:
        if not table_list("tables", self.tables):
            raise invalid("tables is empty", "Name at least one table of the source.")
        check_type("replication_slot", self.replication_slot, str, "a name")
        if not isinstance(self.start_from, LsnPosition):
            check_choice("start_from, unless it is an LsnPosition,", self.start_from, _STARTS)
        check_choice("replication_slot_behavior", self.replication_slot_behavior, _SLOT_BEHAVIORS)
        if self.publication_name is not None:
            check_type("publication_name", self.publication_name, str, "a name")
        check_choice("columns_format", self.columns_format, _COLUMNS_FORMATS)
        check_type("flatten_columns", self.flatten_columns, bool, "True or False")
        _check_plain_mapping("src_cfg", self.src_cfg)
        _check_types(self.types)

    def _slot_count(self) -> int:
        return len(self.tables)

    def _spec(self) -> dict[str, object]:
        start = self.start_from
        settings = {
            "tables": list(self.tables),
            "replication_slot": self.replication_slot,
            "start_from": {"lsn": start._text()} if isinstance(start, LsnPosition) else start,
            "replication_slot_behavior": self.replication_slot_behavior,
            "publication_name": self.publication_name,
            "columns_format": self.columns_format,
            "flatten_columns": self.flatten_columns,
            "src_cfg": dict(self.src_cfg or {}),
            "types": dict(self.types or {}),
        }
        return {"source": "PostgresCdcStreamSrc", "settings": settings}


_STARTS = ("full", "tail", "head")
_SLOT_BEHAVIORS = ("create", "reuse")
_COLUMNS_FORMATS = ("columns", "struct", "map")


def _check_types(types: Mapping[str, str] | None) -> None:
    for name, value in types.items() if isinstance(types, Mapping) else ():
        if not isinstance(value, str):
            raise invalid(
                f"types[{shown(name)}] must be text, not {shown(value)}",
                'Write "string", in quotes, to read the column as text.',
            )
    _check_plain_mapping("types", types)


def _check_plain_mapping(parameter: str, mapping: Mapping[str, object] | None) -> None:
    if mapping is None:
        return
    check_type(parameter, mapping, Mapping, "a dict")
    for key, value in mapping.items():
        check_type(f"a key of {parameter}", key, str, "text")
        try:
            json.dumps(value, allow_nan=False)
        except (TypeError, ValueError):
            raise invalid(f"{parameter}[{key!r}] must be text, a finite number or a bool") from None
