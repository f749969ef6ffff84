"""What the sources and destinations of all file systems share."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from pathlib import Path, PurePosixPath
from typing import TypeVar

import polars as pl

from tabsdatak._checks import check_choice, check_list, check_plain_mapping, check_type
from tabsdatak._errors import invalid, shown
from tabsdatak._files.option_names import warn_if_tolerated
from tabsdatak._files.options import check_read_options, format_of
from tabsdatak._files.read import read_file
from tabsdatak._files.write import Encoding, check_write_options
from tabsdatak.api._bases import Dest, Loaded, Src
from tabsdatak.conn._file_formats import DestFileFormat, SrcFileFormat

_Format = TypeVar("_Format", bound=StrEnum)
_Options = Mapping[str, object]

_DROP_METADATA = "tabsdata.src_metadata.drop"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass
class FileSrc(Src):
    """Files under the connection's `base_path`. A slot per path, with a frame per file.

    Attributes:
        paths: Relative paths, which may hold `*` and `?`.
        format: How to parse the files. `AUTO` goes by each one's extension.
        format_cfg: `{format: {option: value}}`, with Polars' option names.
        initial_last_modified: If given, only files from then on that no run has read are read.
        src_cfg: `{"tabsdata.src_metadata.drop": True}` leaves out the column `@td.file.path`.
    """

    paths: Sequence[str | os.PathLike[str]]
    format: SrcFileFormat | str = SrcFileFormat.AUTO
    format_cfg: Mapping[SrcFileFormat, _Options] | Mapping[str, _Options] | None = None
    initial_last_modified: datetime | str | None = None
    src_cfg: Mapping[str, object] | None = None

    def __post_init__(self) -> None:
        self._paths = _paths(self.paths)
        self.format = _format("format", self.format, SrcFileFormat)
        self._options = _options_by_format(self.format_cfg, SrcFileFormat, check_read_options)
        if self.format == "AUTO":
            for path in filter(_spells_its_extension, self._paths):
                _format_by_extension(path, SrcFileFormat)
        self._since = _moment(self.initial_last_modified)
        check_plain_mapping("src_cfg", self.src_cfg)
        self._drops_metadata = _flag(self.src_cfg or {}, _DROP_METADATA)

    def _slot_count(self) -> int:
        return len(self.paths)

    def _settings(self) -> dict[str, object]:
        return {
            "paths": list(self._paths),
            "initial_last_modified": self._since,
            "src_cfg": dict(self.src_cfg or {}),
        }

    def _load(self, path: Path, name: str, scratch: Path) -> Loaded:
        path_column = not self._drops_metadata
        return read_file(path, name, str(self.format), self._options, scratch, path_column)


@dataclass
class FileDest(Dest):
    """Files under the connection's `base_path`. A slot per path.

    Attributes:
        paths: Relative paths, which may hold `${EXEC_PLAN_ID}` and `${TRIGGERED_ON}`.
        format: How to encode the frames. `AUTO` goes by each path's extension.
        format_cfg: `{format: {option: value}}`, with Polars' option names.
        dest_cfg: No key takes effect; see "Settings dicts" in docs/python.md.
    """

    paths: Sequence[str | os.PathLike[str]]
    format: DestFileFormat | str = DestFileFormat.AUTO
    format_cfg: Mapping[DestFileFormat, _Options] | Mapping[str, _Options] | None = None
    dest_cfg: Mapping[str, object] | None = None

    def __post_init__(self) -> None:
        self._paths = _paths(self.paths)
        self.format = _format("format", self.format, DestFileFormat)
        self._options = _options_by_format(self.format_cfg, DestFileFormat, check_write_options)
        self._encodings = [self._encoding(path) for path in self._paths]
        check_plain_mapping("dest_cfg", self.dest_cfg)

    def _encoding(self, path: str) -> Encoding:
        is_auto = self.format == "AUTO"
        file_format = _format_by_extension(path, DestFileFormat) if is_auto else str(self.format)
        return Encoding.of(path, file_format, self._options.get(file_format, {}))

    def _slot_count(self) -> int:
        return len(self.paths)

    def _settings(self) -> dict[str, object]:
        return {"paths": list(self._paths), "dest_cfg": dict(self.dest_cfg or {})}

    def _pack(
        self, slot: int, frame: pl.LazyFrame, path: Path, changes: Sequence[pl.LazyFrame]
    ) -> None:
        with path.open("wb") as file:
            self._encodings[slot].write(frame, file)


def _paths(paths: Sequence[str | os.PathLike[str]]) -> list[str]:
    check_list("paths", paths, str | os.PathLike, "paths, as text or Path")
    if not paths:
        raise invalid("paths is empty", "Name at least one file.")
    return [os.fsdecode(path) for path in paths]


def _flag(src_cfg: Mapping[str, object], key: str) -> bool:
    value = src_cfg.get(key)
    spelling = str(value).lower()
    if value is not None and spelling not in ("true", "false"):
        raise invalid(f"src_cfg[{key!r}] must be True or False, not {shown(value)}")
    return spelling == "true"


def _format(parameter: str, given: object, formats: type[_Format]) -> _Format:
    name = given.upper() if isinstance(given, str) else given
    check_choice(parameter, name, list(formats.__members__))
    return formats(str(name))


def _options_by_format(
    format_cfg: Mapping[_Format, _Options] | Mapping[str, _Options] | None,
    formats: type[_Format],
    check: Callable[[str, _Options], _Options],
) -> dict[str, _Options]:
    if format_cfg is None:
        return {}
    check_type("format_cfg", format_cfg, Mapping, "a dict")
    known = [name for name in formats.__members__ if name != "AUTO"]
    by_format: dict[str, _Options] = {}
    for key, options in format_cfg.items():
        if warn_if_tolerated(key):
            continue
        if (name := str(key).upper()) not in known:
            raise invalid(
                f"format_cfg has the key {shown(key)}, which is not one of {', '.join(known)}",
                f"Write format_cfg={{{formats.__name__}.CSV: {{'separator': ';'}}}}.",
            )
        if name in by_format:
            raise invalid(f"format_cfg names {name} more than once", "Name it once.")
        if options is not None:
            check_type(f"format_cfg[{name}]", options, Mapping, "a dict")
        by_format[name] = check(name, options or {})
    return by_format


def _spells_its_extension(pattern: str) -> bool:
    """Whether all the files that match have the extension that the pattern shows."""
    name = PurePosixPath(pattern.lower()).name.removesuffix(".gz").removesuffix(".zst")
    return not {"*", "?"} & set(name.rpartition(".")[2])


def _format_by_extension(path: str, formats: type[StrEnum]) -> str:
    found = format_of(path)
    if found is None or found not in formats.__members__:
        raise invalid(
            f"the extension of {shown(path)} names no {formats.__name__}",
            f"Name a file such as 'orders.csv', or set format={formats.__name__}.CSV or another.",
        )
    return found


def _moment(given: datetime | str | None) -> int | None:
    """Microseconds since 1970."""
    if given is None:
        return None
    try:
        moment = datetime.fromisoformat(given) if isinstance(given, str) else given
    except ValueError:
        moment = None
    if not isinstance(moment, datetime) or moment.utcoffset() is None:
        raise invalid(
            f"initial_last_modified must be a time with its zone, not {shown(given)}",
            "Write datetime(2031, 1, 1, tzinfo=UTC), or '2031-01-01T00:00:00Z'.",
        )
    return (moment - _EPOCH) // timedelta(microseconds=1)
