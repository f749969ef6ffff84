"""Settings that more than one system uses."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from tabsdatak._checks import check_distinct, check_list, check_type
from tabsdatak._columns import OP
from tabsdatak._errors import invalid
from tabsdatak.conn._file_formats import DestFileFormat, SrcFileFormat

__all__ = ["AwsAccessSecretKey", "DestFileFormat", "MergeCfg", "SrcFileFormat", "UserPassword"]


@dataclass
class UserPassword:
    """The `credentials` of a connection."""

    user: str
    password: str = field(repr=False)


@dataclass
class AwsAccessSecretKey:
    """The `credentials` of a connection to S3."""

    access_key_id: str
    secret_access_key: str = field(repr=False)


@dataclass(frozen=True)
class MergeCfg:
    """How rows are merged into one table of a destination, which keeps one row per value of `on`.

    Each row is an upsert, unless `op_column` says otherwise: `d` deletes its key, and `t` empties
    the table.
    """

    on: Sequence[str]
    op_column: str = OP

    def __post_init__(self) -> None:
        check_list("on", self.on, str, "column names")
        check_type("op_column", self.op_column, str, "a column name")
        object.__setattr__(self, "on", tuple(self.on))
        if not self.on or not all(self.on):
            raise invalid(
                f"MergeCfg has {'an empty key' if self.on else 'no keys'}",
                'Name the columns that identify a row, as in on=["id"].',
            )
        check_distinct("on", self.on)
        for key in self.on:
            if key == self.op_column or key.startswith("@td."):
                raise invalid(
                    f"{key!r} cannot be a key: no destination receives the op or a @td.* column",
                    "Copy it to a column of another name in the function.",
                )
