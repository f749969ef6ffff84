"""What `PostgresDest` and `MySQLDest` share."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Literal

import polars as pl

from tabsdatak._checks import check_choice, check_list, check_plain_mapping, check_type, table_list
from tabsdatak._errors import counted, invalid
from tabsdatak._runner import leftovers, parquet
from tabsdatak.api import Dest
from tabsdatak.conn import _changes
from tabsdatak.conn._net_effect import net_effect
from tabsdatak.conn.common.types import MergeCfg


@dataclass
class SqlDest(Dest):
    """Tables of a database, written in one transaction. One slot per table.

    Attributes:
        tables: Names as in SQL, with quotes where needed. Missing tables are created.
        if_table_exists: `"append"` adds the rows, `"replace"` first empties the table, and
            `"merge"` applies them as changes.
        transactional: Has no effect: a delivery is always one transaction.
        schema_evolution: `"strict"` refuses a column that the table lacks; `"update"` adds it.
        dest_cfg: No key takes effect; see "Settings dicts" in docs/python.md.
        merge_cfg: For `"merge"`, one `MergeCfg` per table.
    """

    tables: Sequence[str]
    if_table_exists: Literal["append", "replace", "merge"] = "append"
    transactional: bool = True
    schema_evolution: Literal["strict", "update"] = "strict"
    dest_cfg: Mapping[str, object] | None = None
    _: KW_ONLY
    merge_cfg: Sequence[MergeCfg] | None = None

    def __post_init__(self) -> None:
        if not table_list("tables", self.tables):
            raise invalid("tables is empty", "Name at least one table of the destination.")
        check_choice("if_table_exists", self.if_table_exists, ("append", "replace", "merge"))
        check_type("transactional", self.transactional, bool, "True or False")
        check_choice("schema_evolution", self.schema_evolution, ("strict", "update"))
        check_plain_mapping("dest_cfg", self.dest_cfg)
        if self.merge_cfg is not None:
            check_list("merge_cfg", self.merge_cfg, MergeCfg, "MergeCfg")
        given = len(self.merge_cfg or ())
        if self._applies_deletes() and given != len(self.tables):
            raise invalid(
                f"merge_cfg has {counted(given, 'item')} for {counted(len(self.tables), 'table')}",
                'Give one per table, as in merge_cfg=[MergeCfg(on=["id"])].',
            )
        if given and not self._applies_deletes():
            raise invalid(
                f"merge_cfg is given, but if_table_exists is {self.if_table_exists!r}",
                'Write if_table_exists="merge".',
            )

    def _slot_count(self) -> int:
        return len(self.tables)

    def _settings(self) -> dict[str, object]:
        return {
            "tables": list(self.tables),
            "if_table_exists": self.if_table_exists,
            "schema_evolution": self.schema_evolution,
            "dest_cfg": dict(self.dest_cfg or {}),
            "merge_keys": [list(each.on) for each in self.merge_cfg or ()],
        }

    def _pack(
        self, slot: int, frame: pl.LazyFrame, path: Path, changes: Sequence[pl.LazyFrame]
    ) -> pl.LazyFrame:
        if not self.merge_cfg:
            return frame
        config, draft = self.merge_cfg[slot], f"{path}.changes"
        parquet.write(_changes.with_usual_op(frame, config.op_column, changes), draft)
        leftovers.warn(self.tables[slot], config.on, draft, changes)
        return net_effect(parquet.scan([draft]), config.on, changes)

    def _applies_deletes(self) -> bool:
        return self.if_table_exists == "merge"
