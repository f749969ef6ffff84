"""Sorts the names in `format_cfg` into those that take effect, do nothing, or are refused."""

import inspect
import pkgutil
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from difflib import get_close_matches

from tabsdatak import conn
from tabsdatak._errors import invalid, shown

_MODULES = (module.name for module in pkgutil.iter_modules(conn.__path__))
_SYSTEMS = [name for name in _MODULES if name != "common" and not name.startswith("_")]
_TOLERATED = ("tabsdata.", *_SYSTEMS)

# They say how Polars works, not what comes out. Some are from its earlier versions.
_TUNING = (
    *("low_memory", "rechunk", "n_threads", "batch_size", "sample_size", "infer_schema_files"),
    *("parallel", "use_statistics", "memory_map", "cache", "file_cache_ttl", "retries"),
    *("engine", "use_pyarrow", "optimizations", "maintain_order"),
    *("sync_on_close", "mkdir", "check_extension"),
)

_WAYS_OUT = {
    "ignore_errors": "It would lose values silently. Read the column as text with "
    "schema_overrides, or name what stands for null in null_values.",
    "eol_char": "Leave it out: LF, CRLF and CR are all recognised.",
    "include_file_paths": "Rename the column @td.file.path instead.",
    "storage_options": "Put such settings in the connection.",
}


def effective_options(
    given: Mapping[str, object],
    supported: Collection[str],
    counterparts: Sequence[Callable[..., object]],
    task: str,
) -> dict[str, object]:
    """The options that take effect. `counterparts` are Polars' functions for the same `task`."""
    effective = {}
    for name, value in given.items():
        if name in supported:
            if value is not None or name == "quote_char":
                effective[name] = value
        elif name not in _TUNING and not warn_if_tolerated(name):
            _check_is_default(name, value, supported, counterparts, task)
    return effective


def warn_if_tolerated(key: object) -> bool:
    """Warns of a key that is meant for another implementation, and says whether it is one."""
    if not (isinstance(key, str) and key.startswith(_TOLERATED)):
        return False
    # Registration shows only the warnings that point at the user's own code.
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("tabsdatak."):
        frame, level = frame.f_back, level + 1
    warnings.warn(f"the format_cfg key {shown(key)} has no effect", stacklevel=level)
    return True


def _check_is_default(
    name: str,
    value: object,
    supported: Collection[str],
    counterparts: Sequence[Callable[..., object]],
    task: str,
) -> None:
    signatures = (inspect.signature(each).parameters for each in counterparts)
    defaults = [parameters[name].default for parameters in signatures if name in parameters]
    choices = f"Use {', '.join(sorted(supported))}."
    if not defaults:
        close = get_close_matches(str(name), supported, n=1)
        raise invalid(
            f"{shown(name)} is not an option for {task}",
            f"Did you mean {close[0]!r}?" if close else choices,
        )
    if value is not None and not any(type(value) is type(it) and value == it for it in defaults):
        raise invalid(
            f"Polars' option {name}={shown(value)} is not supported for {task}",
            _WAYS_OUT.get(name, f"Leave it out. {choices}"),
        )
