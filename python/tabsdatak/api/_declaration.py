"""What a decorator records about a function, for the inspector and the runner."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar, cast

from tabsdatak.api._bases import Dest, OnTablesAction, Src, connector_class
from tabsdatak.api._outputs import Append, Output, Replace
from tabsdatak.api._signature import Signature

Function = TypeVar("Function", bound=Callable[..., Any])

_ATTRIBUTE = "_tabletide_declaration"


@dataclass(frozen=True)
class Declaration:
    kind: Literal["publisher", "transformer", "subscriber", "stream_publisher"]
    signature: Signature
    outputs: tuple[Output, ...]
    actions: tuple[OnTablesAction, ...]
    inputs: tuple[str, ...] = ()
    trigger: dict[str, object] | None = None
    stream: dict[str, object] | None = None
    source: Src | None = None
    destination: Dest | None = None

    @functools.cached_property
    def action_outputs(self) -> list[Output]:
        """An action on an incremental table sees only a run's rows, so its tables accumulate."""
        replaced = {each.table for each in self.outputs if isinstance(each, Replace)}
        return [
            Replace(table) if action.table in replaced else Append(table)
            for action in self.actions
            for table in action._further_tables()
        ]

    def spec(self, name: str) -> dict[str, object]:
        """The API's `FunctionSpec`, but for its file."""
        return {
            "name": name,
            "kind": self.kind,
            "inputs": self.inputs,
            "outputs": [each._spec() for each in self.outputs],
            "action_outputs": [each._spec() for each in self.action_outputs],
            "trigger": self.trigger,
            "stream": self.stream,
            "source": _external(self.source),
            "destination": _external(self.destination),
        }

    def attach(self, function: Function) -> Function:
        """Marks a wrapper, so that one function can be declared many times over."""

        @functools.wraps(function)
        def declared(*args: object, **kwargs: object) -> object:
            return function(*args, **kwargs)

        setattr(declared, _ATTRIBUTE, self)
        return cast(Function, declared)


def _external(connector: Src | Dest | None) -> dict[str, object] | None:
    if connector is None:
        return None
    return {"class": connector_class(connector), "settings": connector._settings()}


def declaration_of(value: object) -> Declaration | None:
    # A static look-up, as a module's values may answer to any attribute or raise on it.
    found = inspect.getattr_static(value, _ATTRIBUTE, None)
    return found if isinstance(found, Declaration) else None
