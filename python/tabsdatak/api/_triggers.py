"""What starts a function. The coordinator checks cron masks, time zones and cycles."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from tabsdatak._checks import check_table_reference, check_type, table_list
from tabsdatak._errors import invalid, shown


@dataclass
class AllTablesTrigger:
    """Fires on a new version of any input. This is a transformer's default."""


@dataclass
class TablesTrigger:
    """Fires on a new version of any listed `[collection/]table`. `[]` means by hand only."""

    tables: Sequence[str]

    def __post_init__(self) -> None:
        for table in table_list("tables", self.tables):
            check_table_reference(table)


@dataclass
class CronTrigger:
    """Fires on a schedule: five cron fields, `@hourly` and its kin, or `@every 90s`."""

    mask: str
    timezone: str = "UTC"

    def __post_init__(self) -> None:
        check_type("mask", self.mask, str, "text such as '0 * * * *'")
        check_type("timezone", self.timezone, str, "a name such as 'Europe/Madrid'")


Trigger: TypeAlias = AllTablesTrigger | TablesTrigger | CronTrigger


def trigger_spec(trigger: object) -> dict[str, object] | None:
    match trigger:
        case None | AllTablesTrigger():
            return None
        case TablesTrigger(tables):
            return {"tables": list(tables)}
        case CronTrigger(mask, timezone):
            return {"cron": {"mask": mask, "timezone": timezone}}
    raise invalid(
        f"trigger_by must be a trigger, not {shown(trigger)}",
        "Use AllTablesTrigger(), TablesTrigger(tables=[...]) or CronTrigger(mask).",
    )
