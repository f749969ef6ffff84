"""The service log: an endless scan of keyed tables, joined, that revisits every key."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass

from tabsdatak import _checks
from tabsdatak._errors import invalid, shown
from tabsdatak.api import StreamSrc

__all__ = ["ServiceLogSrc", "SqlFetcher", "TableFetcher"]

_MAX_FETCHERS = 1000
_MAX_SECS = 10**9


@dataclass
class _Fetcher:
    table: str
    _: KW_ONLY
    value_columns: Sequence[str] | None = None
    prefix: str = ""

    def __post_init__(self) -> None:
        _checks.check_type("table", self.table, str, "a table's name")
        _checks.check_type("prefix", self.prefix, str, "text")
        if self.value_columns is not None:
            _checks.check_list("value_columns", self.value_columns, str, "column names")
            _checks.check_distinct("value_columns", self.value_columns)

    def _values(self, keys: Sequence[str]) -> list[str] | None:
        """`value_columns` without the keys, which the joined row has anyway."""
        named = self.value_columns
        return None if named is None else [name for name in named if name not in keys]

    def _known_columns(self, keys: Sequence[str]) -> list[str]:
        """Its columns in the joined row, as far as they are known without the table."""
        return [self.prefix + name for name in ["ispresent", *(self._values(keys) or ())]]

    def _settings(self, keys: Sequence[str]) -> dict[str, object]:
        values = self._values(keys)
        return {"table": self.table, "value_columns": values, "prefix": self.prefix, "sql": None}


@dataclass
class TableFetcher(_Fetcher):
    """A table of the catalog, as it is when each page is read.

    Attributes:
        table: `table`, in the function's own collection, or `collection/table`.
        value_columns: By default, all but the keys.
        prefix: Goes before `ispresent` and before each value column's name.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        _checks.check_table_reference(self.table)


@dataclass(kw_only=True)
class SqlFetcher(_Fetcher):
    """A table or view in Postgres or MySQL.

    Attributes:
        table: Its name as in SQL, with quotes where needed.
        connections: Collections whose connections are replicas of the table. On an error, the scan
            goes on with the next.
        value_columns: By default, all but the keys.
        prefix: Goes before `ispresent` and before each value column's name.
        attempts: How often each replica is tried before the stream fails.
        retry_secs: The wait after all of them have been tried.
    """

    connections: Sequence[str]
    attempts: int = 3
    retry_secs: float = 5

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_names("connections", self.connections, "collection names")
        for name in self.connections:
            _checks.check_name("collection", name)
        _check_number("attempts", self.attempts, 1, _MAX_SECS, whole=True)
        _check_number("retry_secs", self.retry_secs, 0, _MAX_SECS)

    def _settings(self, keys: Sequence[str]) -> dict[str, object]:
        sql = {
            "connections": list(self.connections),
            "attempts": self.attempts,
            "retry_secs": self.retry_secs,
        }
        return super()._settings(keys) | {"sql": sql}


@dataclass
class ServiceLogSrc(StreamSrc):
    """Scans tables in key order, over and over. One slot, with a row per key and pass.

    A row has the keys, then for each fetcher `<prefix>ispresent` and its values, then
    `@td.servicelog.pass`. A key that any of the tables has gives one row.

    Attributes:
        fetchers: The tables, which are full-outer-joined on the keys.
        keys: Columns that every table has, and that are unique together and never null.
        finite: Makes one pass, as fast as it can, and ends.
        desired_cycle_secs: How long a pass takes. It can change without losing the place.
        desired_partition_count: How many key ranges are scanned side by side. So can this.
        src_cfg: Buffer settings.
    """

    fetchers: Sequence[TableFetcher | SqlFetcher]
    keys: Sequence[str]
    _: KW_ONLY
    finite: bool = False
    desired_cycle_secs: float = 43_200
    desired_partition_count: int = 5
    src_cfg: Mapping[str, object] | None = None

    def __post_init__(self) -> None:
        kinds = TableFetcher | SqlFetcher
        _checks.check_list("fetchers", self.fetchers, kinds, "TableFetcher or SqlFetcher")
        if not 1 <= len(self.fetchers) <= _MAX_FETCHERS:
            raise invalid(f"fetchers must hold 1 to {_MAX_FETCHERS:,} fetchers")
        _check_names("keys", self.keys, "column names")
        _checks.check_type("finite", self.finite, bool, "True or False")
        _check_number("desired_cycle_secs", self.desired_cycle_secs, 0.1, _MAX_SECS)
        _check_number("desired_partition_count", self.desired_partition_count, 1, 256, whole=True)
        _checks.check_plain_mapping("src_cfg", self.src_cfg)
        self._check_columns()

    def _check_columns(self) -> None:
        taken = set(self.keys)
        for fetcher in self.fetchers:
            for name in fetcher._known_columns(self.keys):
                if name in taken:
                    raise invalid(
                        f"the joined row would have two columns named {name!r}",
                        "Give the fetchers different prefixes.",
                    )
                taken.add(name)

    def _slot_count(self) -> int:
        return 1

    def _settings(self) -> dict[str, object]:
        return {
            "fetchers": [fetcher._settings(self.keys) for fetcher in self.fetchers],
            "keys": list(self.keys),
            "finite": self.finite,
            "desired_cycle_secs": self.desired_cycle_secs,
            "desired_partition_count": self.desired_partition_count,
            "src_cfg": dict(self.src_cfg or {}),
        }


def _check_names(parameter: str, names: Sequence[str], expected: str) -> None:
    _checks.check_list(parameter, names, str, expected)
    _checks.check_distinct(parameter, names)
    if not names:
        raise invalid(f"{parameter} is empty", "Name at least one.")


def _check_number(
    parameter: str, value: float, least: float, most: int, *, whole: bool = False
) -> None:
    is_number = isinstance(value, int if whole else int | float) and not isinstance(value, bool)
    if not (is_number and least <= value <= most):
        kind = "a whole number" if whole else "a number"
        raise invalid(f"{parameter} must be {kind} from {least} to {most:,}, not {shown(value)}")
