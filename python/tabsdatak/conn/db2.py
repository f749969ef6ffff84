"""Change data capture from Db2."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal

from tabsdatak._checks import check_choice
from tabsdatak._errors import invalid, shown
from tabsdatak.api import StreamSrc
from tabsdatak.conn import _cdc

__all__ = ["CommitSeqPosition", "Db2CdcStreamSrc"]

_SEQUENCE = re.compile(r"[0-9A-Fa-f]{20}|[0-9A-Fa-f]{32}")
_STARTS = ("full", "tail", "head")


@dataclass
class CommitSeqPosition:
    """The place just after a commit: its `IBMSNAP_COMMITSEQ`, in hexadecimal or as bytes."""

    seq: str | bytes

    def __post_init__(self) -> None:
        if not (isinstance(self.seq, str | bytes) and _SEQUENCE.fullmatch(self._text())):
            raise invalid(
                f"{shown(self.seq)} is not a commit sequence",
                "Write, in quotes, the 20 or 32 digits that HEX(IBMSNAP_COMMITSEQ) gives.",
            )

    def _text(self) -> str:
        return self.seq.hex() if isinstance(self.seq, bytes) else self.seq


@dataclass
class Db2CdcStreamSrc(StreamSrc):
    """The changes that SQL Replication's Capture program records. One slot per table.

    Attributes:
        tables: The CD tables, named as in SQL, with quotes where needed.
        start_from: `"full"` loads the source tables first, and their writers wait meanwhile.
            `"tail"` starts from now, and `"head"` from the oldest change in the CD tables.
        columns_format: How a change holds its old and new row.
        flatten_columns: Whether new values keep the source's column names.
        src_cfg: Buffer settings.
        types: `{"COLUMN": "string"}` or `{"TABLE.COLUMN": "string"}` reads a column as text.
    """

    tables: Sequence[str]
    start_from: Literal["full", "tail", "head"] | CommitSeqPosition
    columns_format: Literal["columns", "struct", "map"] = "columns"
    flatten_columns: bool = True
    src_cfg: Mapping[str, object] | None = None
    _: KW_ONLY
    types: Mapping[str, object] | None = None

    def __post_init__(self) -> None:
        _cdc.check(self)
        if not isinstance(self.start_from, CommitSeqPosition):
            check_choice("start_from, unless it is a CommitSeqPosition,", self.start_from, _STARTS)

    def _slot_count(self) -> int:
        return len(self.tables)

    def _settings(self) -> dict[str, object]:
        start = self.start_from
        start_from = {"seq": start._text()} if isinstance(start, CommitSeqPosition) else start
        return _cdc.settings(self) | {"start_from": start_from}
