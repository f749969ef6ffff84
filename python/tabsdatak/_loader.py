"""Imports a user's file, the same way for registering it as for running it."""

import sys
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path
from types import ModuleType

from tabsdatak._errors import invalid
from tabsdatak.api._declaration import Declaration, declaration_of


def load(file: Path) -> ModuleType:
    """Imports `file` once, with its folder first on the path so that its siblings import."""
    if str(file.parent) not in sys.path[:1]:
        sys.path.insert(0, str(file.parent))
    # Under its own name a sibling's import finds the same module. But a file called `json.py` or
    # `select.py` must not displace the module that Polars and this package are using.
    name = file.stem
    while name in sys.modules:
        if getattr(sys.modules[name], "__file__", None) == str(file):
            return sys.modules[name]
        name += "_"
    loader = SourceFileLoader(name, str(file))
    spec = spec_from_loader(name, loader)
    assert spec is not None, "a file loader always has a spec"
    module = sys.modules[name] = module_from_spec(spec)
    try:
        loader.exec_module(module)
    except BaseException:
        sys.modules.pop(name, None)
        raise
    return module


def declared_in(module: ModuleType) -> dict[str, Declaration]:
    """The module's own decorated functions. One with two names goes by the first."""
    found: dict[int, tuple[str, Declaration]] = {}
    for name, value in vars(module).items():
        if (declaration := declaration_of(value)) and not _is_imported(value, module):
            found.setdefault(id(declaration), (name, declaration))
    return dict(found.values())


def find(module: ModuleType, name: str) -> Declaration:
    if declaration := declaration_of(vars(module).get(name)):
        return declaration
    file = Path(module.__file__ or "").name
    if name in vars(module):
        raise invalid(f"{name} in {file} is not decorated", DECORATE)
    others = ", ".join(declared_in(module))
    raise invalid(f"{file} has no function {name!r}", f"It has {others}." if others else DECORATE)


DECORATE = "Decorate a function with @publisher, @transformer, @subscriber or @stream_publisher."


def _is_imported(function: object, module: ModuleType) -> bool:
    # What a sibling's factory makes has that sibling as its `__module__`, yet no name there.
    home = sys.modules.get(function.__module__, module)
    return home is not module and any(value is function for value in vars(home).values())


def flush_output() -> None:
    """Writes out what user code has printed. It may have closed or replaced the streams."""
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        with suppress(Exception):
            if stream is not None:
                stream.flush()
