"""What a function's annotations say. They are optional, may be text, and may not resolve."""

import builtins
import re
import types
import typing
from collections.abc import Iterable
from contextlib import suppress
from enum import Enum, auto
from typing import Any, TypeAlias

import polars as pl

from tabsdatak.api._context import TrxCtx
from tabsdatak.tableframe import TableFrame

TableFrameSpec: TypeAlias = TableFrame | None
TableFramesSpec: TypeAlias = list[TableFrame]


class Shape(Enum):
    """What a parameter asks for."""

    FRAME = auto()
    LIST = auto()
    CONTEXT = auto()
    UNSTATED = auto()


def shape_of(annotation: object, scope: dict[str, Any]) -> Shape:
    resolved = _resolve(annotation, scope)
    kind = typing.get_origin(resolved) or resolved
    if not isinstance(kind, type):
        return Shape.UNSTATED
    if issubclass(kind, pl.LazyFrame):
        return Shape.FRAME
    if issubclass(kind, TrxCtx):
        return Shape.CONTEXT
    if issubclass(kind, Iterable) and issubclass(list, kind):
        return Shape.LIST
    return Shape.UNSTATED


def tuple_length(annotation: object, scope: dict[str, Any]) -> int | None:
    """How many values `tuple[A, B]` promises. `None` for any other annotation."""
    resolved = _resolve(annotation, scope)
    members = typing.get_args(resolved)
    if typing.get_origin(resolved) is not tuple or not members or ... in members:
        return None
    return len(members)


def _resolve(annotation: object, scope: dict[str, Any], depth: int = 8) -> object:
    """The type inside text, an alias, `Annotated` and `Optional`. `depth` ends alias loops."""
    origin = typing.get_origin(annotation)
    members = [member for member in typing.get_args(annotation) if member is not type(None)]
    if isinstance(annotation, str):
        inner = _evaluate(annotation, scope)
    elif isinstance(annotation, typing.ForwardRef):
        inner = annotation.__forward_arg__
    elif origin is typing.Annotated or (origin in _UNIONS and len(members) == 1):
        inner = members[0]
    else:
        inner = getattr(annotation, "__value__", annotation)  # made by a `type` statement
    return annotation if inner is annotation or depth == 0 else _resolve(inner, scope, depth - 1)


def _evaluate(text: str, scope: dict[str, Any]) -> object:
    with suppress(Exception):
        return eval(text, scope)
    # Names that were imported only for a type checker: go by how they are spelled.
    with suppress(Exception):
        return eval(_MODULE_PREFIX.sub("", text), {}, _Guesses(_USUAL_NAMES | scope))
    return Any


class _Guesses(dict[str, Any]):
    def __missing__(self, name: str) -> object:
        return getattr(builtins, name, None) or getattr(typing, name, Any)


_UNIONS = (typing.Union, types.UnionType)
_MODULE_PREFIX = re.compile(r"\b\w+\.(?=\w)")
_USUAL_NAMES: dict[str, Any] = {
    "LazyFrame": pl.LazyFrame,
    "TableFrame": TableFrame,
    "TableFrameSpec": TableFrameSpec,
    "TableFramesSpec": TableFramesSpec,
    "TransactionCtx": TrxCtx,
    "TrxCtx": TrxCtx,
}
