"""Reads JSON: once to learn the shape of every value, and once to build rows of that shape."""

import json
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import polars as pl

from tabsdatak._files.columns import Column, Columns
from tabsdatak._files.json_records import Number, Record, record_batches
from tabsdatak._files.numbers import Extent
from tabsdatak._files.source import LINE, Source
from tabsdatak._files.table import Table
from tabsdatak.api._bases import Loaded

# An object with more keys than this is a map, and would make a column of each key.
_MOST_FIELDS = 1000
_MOST_COLUMNS = 10_000
_DEEPEST = 32


class _Shape:
    """What all values at one place in the objects have in common."""

    def __init__(self, depth: int = 0) -> None:
        self._depth = depth
        self.kinds: set[type] = set()
        self._extent = Extent()
        self._item: _Shape | None = None
        self.fields: dict[str, _Shape] = {}
        self._is_unwieldy = depth > _DEEPEST

    def learn(self, values: Sequence[Any]) -> None:
        self.kinds |= set(map(type, values)) - {type(None)}
        if self._is_unwieldy or len(self.kinds) != 1:
            return
        if Number in self.kinds:
            self._extent |= Extent.of(pl.Series(values, dtype=pl.String))
        elif list in self.kinds:
            self._item = self._item or _Shape(self._depth + 1)
            self._item.learn(list(chain.from_iterable(filter(None, values))))
        elif dict in self.kinds:
            by_key = defaultdict(list)
            for key, value in chain.from_iterable(map(dict.items, filter(None, values))):
                by_key[key].append(value)
            limit = _MOST_FIELDS if self._depth else _MOST_COLUMNS
            if len(self.fields.keys() | by_key.keys()) > limit:
                self._is_unwieldy = True
                return
            for key, found in by_key.items():
                self.fields.setdefault(key, _Shape(self._depth + 1)).learn(found)

    def is_json_text(self) -> bool:
        """Whether no type holds its values, so that each is kept as it is written."""
        if len(self.kinds) != 1 or str in self.kinds:
            return len(self.kinds) > 1
        is_hollow = dict in self.kinds and not self.fields
        return self._is_unwieldy or is_hollow or self._extent.dtype() is None

    def has_json_text(self) -> bool:
        inner = filter(None, [self._item, *self.fields.values()])
        return self.is_json_text() or any(each.has_json_text() for each in inner)

    def dtype(self, *, numbers_as_text: bool = False) -> pl.DataType:
        if self.is_json_text() or str in self.kinds:
            return pl.String()
        if Number in self.kinds:
            return pl.String() if numbers_as_text else self._extent.dtype() or pl.String()
        if self._item is not None:
            return pl.List(self._item.dtype(numbers_as_text=numbers_as_text))
        if self.fields:
            types = (each.dtype(numbers_as_text=numbers_as_text) for each in self.fields.values())
            return pl.Struct(dict(zip(self.fields, types, strict=True)))
        return pl.Boolean() if self.kinds else pl.Null()

    def series(self, name: str, values: list[Any]) -> pl.Series:
        if self.has_json_text():
            values = list(map(self._conformed, values))
        return pl.Series(name, values, self.dtype(numbers_as_text=True)).cast(self.dtype())

    def _conformed(self, value: Any) -> Any:
        if value is None or self.is_json_text():
            return _as_text(value)
        if self._item is not None:
            return list(map(self._item._conformed, value))
        if self.fields:
            return {key: self.fields[key]._conformed(each) for key, each in value.items()}
        return value


def load(source: Source, table: Table) -> Loaded:
    try:
        return _load(source, table)
    except UnicodeEncodeError as error:
        cause = f"the text {error.object[:60]!a} holds half of a surrogate pair"
        raise source.bad(None, cause, "Correct its \\u escapes.") from None
    except RecursionError:
        raise source.bad(None, "values are nested too deeply", "Flatten them.") from None


def _load(source: Source, table: Table) -> Loaded:
    options, root = source.options, _Shape()
    for lines, records in record_batches(source):
        root.learn(records)
        if root.is_json_text() and any(records):
            cause = f"the objects have more than {_MOST_COLUMNS:,} different keys"
            raise source.bad(lines[-1], cause, "Write an object for each row.")
    if not root.fields and not options.schema:
        source.warn(None, "the file holds no values")
        return table.write(pl.LazyFrame())
    names = table.selected(list(options.schema or root.fields))
    shapes = {name: root.fields.get(name, _Shape()) for name in names}
    asked = {name: dtype for name, dtype in options.schema_overrides.items() if name in shapes}
    texts = {}
    for name, shape in shapes.items():
        is_asked = not asked[name].is_nested() if name in asked else not options.infer_schema
        if is_asked or shape.kinds == {str}:
            texts[name] = Column(name, is_text=True, decimal_comma=_decimal_comma(shape))
        elif shape.has_json_text() and name not in asked:
            source.warn(None, f"no one type holds the values in {name!r}, so they are kept as text")

    def build(name: str, values: list[Any]) -> pl.Series:
        if name in texts:
            is_plain = shapes[name].kinds <= {str, Number}
            return pl.Series(name, values if is_plain else list(map(_as_text, values)), pl.String)
        series = shapes[name].series(name, values)
        return _cast(source, series, asked[name]) if name in asked else series

    def batch(lines: list[int], records: list[Record]) -> pl.DataFrame:
        built = [build(name, [record.get(name) for record in records]) for name in names]
        return pl.DataFrame([*built, pl.Series(LINE, lines, pl.Int64)])

    columns = Columns(source, list(texts.values()))
    return table.write_typed(
        lambda: (batch(*each) for each in record_batches(source)), batch([], []), columns
    )


def _decimal_comma(shape: _Shape) -> bool | None:
    return False if Number in shape.kinds else None


def _cast(source: Source, series: pl.Series, dtype: pl.DataType) -> pl.Series:
    """Casts lists and objects to a type that the user has named, if that loses nothing."""
    with suppress(pl.exceptions.PolarsError):
        cast = series.cast(dtype)
        if cast.cast(series.dtype).equals(series):
            return cast
    cause = f"column {series.name!r} holds {series.dtype}, which does not fit {dtype}"
    fix = f"Correct its type, or read it as text: {source.as_text(series.name)}."
    raise source.bad(None, cause, fix)


def _as_text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else _written(value)


def _written(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_written, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{_written(k)}:{_written(v)}" for k, v in value.items()) + "}"
    return value if isinstance(value, Number) else json.dumps(value, ensure_ascii=False)
