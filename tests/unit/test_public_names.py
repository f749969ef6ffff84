"""The package's public names and signatures are promises, so `public_names.txt` pins them.

A line may be added there, or gain an optional parameter. Any other change breaks users' programs.
"""

import dataclasses
import enum
import importlib
import inspect
import pkgutil
from pathlib import Path

import polars as pl
import pytest

import tabsdatak

PINNED = Path(__file__).with_name("public_names.txt")
OF_POLARS = {f"tabsdatak.tableframe.{name}": name for name in ("datatypes", "expr", "selectors")}


def is_public(name):
    return not name.startswith("_")


def is_ours(value):
    return getattr(value, "__module__", "").startswith("tabsdatak")


def public_modules(module=tabsdatak):
    yield module
    for child in pkgutil.iter_modules(getattr(module, "__path__", [])):
        if is_public(child.name):
            yield from public_modules(importlib.import_module(f"{module.__name__}.{child.name}"))


def parameters(function):
    """What a call depends on, without annotations."""
    given = inspect.signature(function).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in given if each.name != "self"]
    return str(inspect.Signature(bare))


def describe(name, value):
    if isinstance(value, enum.EnumType):
        yield f"{name}: {' '.join(value.__members__)}"
    elif inspect.isfunction(value) and is_ours(value):
        yield name + parameters(value)
    elif inspect.isclass(value) and is_ours(value):
        yield from describe_class(name, value)
    else:
        yield name


def describe_class(name, kind):
    is_made_here = not inspect.isabstract(kind) and is_ours(kind.__init__)
    yield name + (parameters(kind) if is_made_here or dataclasses.is_dataclass(kind) else "")
    fields = getattr(kind, "__dataclass_fields__", {})
    members = {member for base in kind.__mro__ if is_ours(base) for member in vars(base)}
    for member in sorted(filter(is_public, members - set(fields))):
        if not (issubclass(kind, pl.LazyFrame) and hasattr(pl.LazyFrame, member)):
            yield from describe(f"{name}.{member}", getattr(kind, member))


def listing():
    for module in public_modules():
        yield module.__name__
        if module.__name__ not in OF_POLARS:
            for name in module.__all__:
                yield from (f"    {line}" for line in describe(name, getattr(module, name)))


def test_the_public_names_are_those_promised():
    assert list(listing()) == PINNED.read_text().splitlines()


@pytest.mark.parametrize("module", [*public_modules()], ids=lambda module: module.__name__)
def test_a_public_module_defines_nothing_public_beyond_its_all(module):
    defined = {
        name
        for name, value in vars(module).items()
        if is_public(name) and getattr(value, "__module__", None) == module.__name__
    }
    assert defined <= set(module.__all__)


@pytest.mark.parametrize(("ours", "theirs"), OF_POLARS.items())
def test_polars_modules_are_passed_on_whole(ours, theirs):
    ours, theirs = map(importlib.import_module, [ours, f"polars.{theirs}"])
    assert ours.__all__ == theirs.__all__
    assert all(getattr(ours, name) is getattr(theirs, name) for name in theirs.__all__)
