"""Matches a function's parameters and return annotation against what its decorator declares."""

import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass
from inspect import Parameter

from tabsdatak._errors import counted, invalid, shown
from tabsdatak.api._annotations import Shape, shape_of, tuple_length

_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)


@dataclass(frozen=True)
class Signature:
    """How to call a function."""

    slots: tuple[Shape, ...]
    context: Parameter | None


def match_signature(
    function: Callable[..., object],
    *,
    slots: int,
    slot_noun: str,
    outputs: int,
    context: bool,
    output_noun: str = "output table",
) -> Signature:
    """`context` says whether this kind of function may take `ctx`."""
    signature = _read_signature(function)
    name = getattr(function, "__name__", "the function")
    scope = getattr(inspect.unwrap(function), "__globals__", {})
    parameters = [p for p in signature.parameters.values() if p.kind is not Parameter.VAR_KEYWORD]
    shapes = {p.name: shape_of(p.annotation, scope) for p in parameters}

    contexts = [p for p in parameters if _is_context(p, shapes[p.name])]
    if contexts and not context:
        raise invalid(
            f"{name} takes `{contexts[0].name}`, but a stream publisher takes only its slots",
            "Remove the parameter, and keep attributes in a transformer.",
        )
    if contexts and contexts != parameters[-1:]:
        raise invalid(f"`{contexts[0].name}` must be the last parameter of {name}")

    parameters = [p for p in parameters if p not in contexts]
    receivers = _receivers(parameters, slots)
    if receivers is None:
        raise invalid(
            f"{name} takes {counted(len(parameters), 'parameter')}"
            f"{' besides its context' if contexts else ''}, but has {counted(slots, slot_noun)}",
            f"Give it one positional parameter per {slot_noun}, in order"
            f"{', and then `ctx` if it needs one' if context else ''}.",
        )

    promised = tuple_length(signature.return_annotation, scope)
    if promised not in (None, outputs):
        raise invalid(
            f"{name} is annotated to return {counted(promised or 0, 'value')}, "
            f"but has {counted(outputs, output_noun)}",
            f"Return one value per {output_noun}.",
        )
    return Signature(tuple(shapes[p.name] for p in receivers), contexts[0] if contexts else None)


def _read_signature(function: Callable[..., object]) -> inspect.Signature:
    deferred = (
        inspect.iscoroutinefunction,
        inspect.isgeneratorfunction,
        inspect.isasyncgenfunction,
    )
    if not callable(function) or any(test(function) for test in deferred):
        raise invalid(
            f"{shown(function)} is not a plain function", "Use `def`, without `async` or `yield`."
        )
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    return inspect.signature(function)


def _is_context(parameter: Parameter, shape: Shape) -> bool:
    return shape is Shape.CONTEXT or (parameter.name == "ctx" and shape is Shape.UNSTATED)


def _receivers(parameters: list[Parameter], slots: int) -> list[Parameter] | None:
    """The parameter that gets each slot, or `None` if a call with that many would fail."""
    positional = [p for p in parameters if p.kind in _POSITIONAL]
    variadic = [p for p in parameters if p.kind is Parameter.VAR_POSITIONAL]
    receivers = (positional + variadic * slots)[:slots]
    unfilled = positional[slots:] + [p for p in parameters if p.kind is Parameter.KEYWORD_ONLY]
    if len(receivers) < slots or any(p.default is Parameter.empty for p in unfilled):
        return None
    return receivers
