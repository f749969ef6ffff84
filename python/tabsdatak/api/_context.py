"""What a function remembers between runs."""

import math
from collections.abc import Mapping
from datetime import date, datetime
from decimal import Decimal
from typing import Any, TypeAlias

Attribute: TypeAlias = str | int | float | bool | date | datetime | Decimal | None


class TrxCtx:
    """A function's attributes. Those that a run sets commit with its plan, or not at all.

    In a unit test, pass `TrxCtx()`, or `TrxCtx({"name": value})` to stand for earlier runs.
    """

    def __init__(self, attributes: Mapping[str, Attribute] | None = None) -> None:
        self._attributes: dict[str, Attribute] = {}
        for name, value in (attributes or {}).items():
            self.set_attr(name, value)
        self._changed = False

    def get_attr(self, name: str) -> Any:
        """The value last set under `name`, or `None`."""
        return self._attributes.get(name)

    def set_attr(self, name: str, value: Attribute) -> None:
        """Keeps a str, int, float, bool, date, datetime, Decimal or `None` under `name`."""
        if not isinstance(name, str):
            raise TypeError(f"an attribute's name must be a str, not {type(name).__name__}")
        if not isinstance(value, str | int | float | date | Decimal | None):
            raise TypeError(
                f"attribute {name!r} cannot hold a value of type {type(value).__name__}: "
                "use a str, int, float, bool, date, datetime, Decimal or None"
            )
        self._attributes[name] = value
        self._changed = True


TransactionCtx = TrxCtx


def tag(value: Attribute) -> object:
    """The value as JSON. What JSON lacks is tagged: `{"$date": "2031-02-03"}`."""
    match value:
        case datetime():
            return {"$datetime": value.isoformat()}
        case date():
            return {"$date": value.isoformat()}
        case Decimal():
            return {"$decimal": str(value)}
        case int() if not -(2**63) <= value < 2**63:
            return {"$int": str(value)}
        case float() if not math.isfinite(value):
            return {"$float": str(value)}
    return value
