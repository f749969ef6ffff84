"""Attributes as a JSON object."""

import json
from collections.abc import Callable
from datetime import date, datetime
from decimal import Decimal

from tabsdatak._errors import CodedError
from tabsdatak.api._context import Attribute, TrxCtx, tag

_MAX_BYTES = 64 << 10

_PARSERS: dict[str, Callable[[str], Attribute]] = {
    "$date": date.fromisoformat,
    "$datetime": datetime.fromisoformat,
    "$decimal": Decimal,
    "$float": float,
    "$int": int,
}


def decode(text: str) -> TrxCtx:
    return TrxCtx({name: _untag(value) for name, value in json.loads(text or "{}").items()})


def encode(context: TrxCtx) -> str | None:
    """All of the attributes, or `None` if the run has set none."""
    if not context._changed:
        return None
    tagged = {name: tag(value) for name, value in context._attributes.items()}
    text = json.dumps(tagged, ensure_ascii=False, separators=(",", ":"))
    if (size := len(text.encode())) > _MAX_BYTES:
        raise CodedError(
            "TOO_LARGE",
            f"the function's attributes take {size:,} bytes, and the limit is 64 KiB",
            "Keep larger state in a table: a function may read its own output.",
        )
    return text


def _untag(value: Attribute | dict[str, str]) -> Attribute:
    if not isinstance(value, dict):
        return value
    [(tag, text)] = value.items()
    return _PARSERS[tag](text)
