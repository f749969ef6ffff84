"""When a stream's batch closes.

The coordinator makes the same checks, and `tests/cases/batch_rules.json` holds both to them.
"""

import sys
from dataclasses import asdict, dataclass
from itertools import pairwise

from tabsdatak._errors import ApiException, shown

_FLOOR_SECS = 60
_LOW_LATENCY_FLOOR_SECS = 0.1
_MAX_COUNT = 2**63 - 1

_TIMES = ("batch_min_secs", "batch_max_secs", "batch_idle_secs")
_COUNTS = ("batch_max_rows", "batch_max_bytes")


@dataclass(frozen=True)
class BatchRules:
    """The decorator's parameters, as given. Only valid rules can be constructed."""

    batch_min_secs: float | None
    batch_max_secs: float | None
    batch_max_rows: int | None
    batch_max_bytes: int | None
    batch_idle_secs: float | None
    flush_interval_mins: float | None
    low_latency: bool

    def __post_init__(self) -> None:
        given = {
            name: value for name in _TIMES + _COUNTS if (value := vars(self)[name]) is not None
        }
        if given and self.flush_interval_mins is not None:
            raise ApiException(
                "API_30",
                f"flush_interval_mins cannot be combined with {', '.join(given)}",
                "Replace flush_interval_mins=N with batch_max_secs=N*60.",
            )
        if not isinstance(self.low_latency, bool):
            raise _out_of_range("low_latency", self.low_latency, "True or False")
        if self.flush_interval_mins is not None:
            if not _is_number(self.flush_interval_mins, least=1):
                raise _out_of_range(
                    "flush_interval_mins", self.flush_interval_mins, "a number of at least 1"
                )
            return
        for name, value in given.items():
            self._check_range(name, value)
        self._check_order(given)
        if not any(name.startswith("batch_max_") for name in given):
            raise ApiException(
                "API_29",
                "nothing would close a batch",
                "Set batch_max_secs, batch_max_rows or batch_max_bytes.",
            )

    def spec(self) -> dict[str, object]:
        spec = asdict(self)
        return spec | {name: int(spec[name]) for name in _COUNTS if spec[name] is not None}

    def _check_range(self, name: str, value: object) -> None:
        if name in _COUNTS:
            if not _is_number(value, least=1, most=_MAX_COUNT, whole=True):
                raise _out_of_range(name, value, "a whole number of at least 1 that fits 64 bits")
        elif self.low_latency:
            if not _is_number(value, least=_LOW_LATENCY_FLOOR_SECS):
                raise _out_of_range(name, value, f"a number of at least {_LOW_LATENCY_FLOOR_SECS}")
        elif not _is_number(value, least=_FLOOR_SECS, whole=True):
            raise _out_of_range(
                name,
                value,
                f"a whole number of at least {_FLOOR_SECS}",
                f"low_latency=True allows fractions, down to {_LOW_LATENCY_FLOOR_SECS}.",
            )

    @staticmethod
    def _check_order(given: dict[str, float]) -> None:
        # The default minimum is the floor, which every time has been checked against.
        times = [name for name in _TIMES if name in given]
        for shorter, longer in pairwise(times):
            if given[longer] < given[shorter]:
                raise _out_of_range(longer, given[longer], f"at least {shorter} ({given[shorter]})")


def _is_number(
    value: object, *, least: float, most: float = sys.float_info.max, whole: bool = False
) -> bool:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return False
    return least <= value <= most and not (whole and value % 1)


def _out_of_range(name: str, value: object, expected: str, fix: str = "") -> ApiException:
    return ApiException("API_29", f"{name} must be {expected}, not {shown(value)}", fix)
