"""Output tables, and how a run's frame changes each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from tabsdatak._checks import check_distinct, check_list, check_name
from tabsdatak._columns import CDC_PREFIX
from tabsdatak._errors import invalid, shown


@dataclass(frozen=True)
class Output:
    table: str
    _mode: ClassVar[str]

    def __post_init__(self) -> None:
        if isinstance(self.table, str) and "/" in self.table:
            raise invalid(
                f"output table {shown(self.table)} names a collection",
                "A function writes only to its own collection: give the bare table name.",
            )
        check_name("table", self.table)

    def _spec(self) -> dict[str, object]:
        return {"table": self.table, "mode": self._mode, "keys": []}


class Replace(Output):
    """What a bare name means: the table holds the returned frame."""

    _mode = "replace"


class Append(Output):
    """An output table that holds what it held, then the returned rows."""

    _mode = "append"


@dataclass(frozen=True)
class Merge(Output):
    """An output table that holds one row per value of `keys`.

    Each returned row is an upsert, unless the column `@td.cdc.meta.op` says otherwise: `d` deletes
    its key, and `t` empties the table.
    """

    keys: Sequence[str]
    _mode = "merge"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_list("keys", self.keys, str, "column names")
        object.__setattr__(self, "keys", tuple(self.keys))
        if not self.keys or not all(self.keys):
            raise invalid(
                f"Merge on {self.table!r} has {'an empty key' if self.keys else 'no keys'}",
                'Name the columns that identify a row, as in keys=["id"].',
            )
        check_distinct("keys", self.keys)
        for key in self.keys:
            if key.startswith(CDC_PREFIX):
                raise invalid(
                    f"{shown(key)} cannot be a key: a Merge table holds no {CDC_PREFIX}* column",
                    "Rename the column in the function.",
                )

    def _spec(self) -> dict[str, object]:
        return super()._spec() | {"keys": list(self.keys)}
