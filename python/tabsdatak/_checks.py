"""Checks that the arguments of decorators, sources and actions share."""

import json
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from types import UnionType

from tabsdatak._errors import invalid, shown

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,63}")
_MAX_TABLES = 1000


def check_name(kind: str, name: object) -> None:
    if not (isinstance(name, str) and _NAME.fullmatch(name)):
        raise invalid(
            f"{shown(name)} is not a valid {kind} name",
            "Use a letter, then letters, digits or `_`; at most 64 characters.",
        )


def check_table_reference(reference: str) -> None:
    """Checks `[collection/]table`."""
    *collection, table = reference.split("/", 1)
    for name in collection:
        check_name("collection", name)
    check_name("table", table)


def check_choice(parameter: str, value: object, choices: Collection[str]) -> None:
    if not (isinstance(value, str) and value in choices):
        raise invalid(
            f"{parameter} cannot be {shown(value)}", f"Use one of {', '.join(map(repr, choices))}."
        )


def check_type(parameter: str, value: object, kind: type, expected: str) -> None:
    if not isinstance(value, kind):
        raise invalid(f"{parameter} must be {expected}, not {shown(value)}")


def check_distinct(parameter: str, tables: Sequence[str]) -> None:
    for table, count in Counter(tables).items():
        if count > 1:
            raise invalid(f"{table!r} is named more than once in {parameter}", "Name it once.")


def check_list(parameter: str, values: object, kind: type | UnionType, expected: str) -> None:
    if not (isinstance(values, list | tuple) and all(isinstance(each, kind) for each in values)):
        raise invalid(
            f"{parameter} must be a list of {expected}, not {shown(values)}",
            f"Write {parameter}=[{shown(values)}]." if isinstance(values, kind) else "",
        )


def table_list(parameter: str, tables: Sequence[str]) -> tuple[str, ...]:
    """A copy of a list of tables whose length is within the limit."""
    check_list(parameter, tables, str, "table names")
    if len(tables) > _MAX_TABLES:
        raise invalid(
            f"{parameter} has {len(tables):,} tables, and the limit is {_MAX_TABLES:,}",
            "Split the function.",
        )
    return tuple(tables)


def check_plain_mapping(parameter: str, mapping: Mapping[str, object] | None) -> None:
    """Checks settings such as `src_cfg`, which travel as JSON."""
    if mapping is None:
        return
    check_type(parameter, mapping, Mapping, "a dict")
    for key, value in mapping.items():
        check_type(f"a key of {parameter}", key, str, "text")
        try:
            json.dumps(value, allow_nan=False)
        except (TypeError, ValueError):
            raise invalid(f"{parameter}[{key!r}] must be text, a finite number or a bool") from None
