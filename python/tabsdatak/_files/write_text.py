"""CSV and JSON. Where Polars would lose a value, it gets an exact text form or is refused."""

from functools import partial
from typing import IO, TYPE_CHECKING, Any

import polars as pl

from tabsdatak._checks import check_type
from tabsdatak._columns import column
from tabsdatak._files.write_values import Guard, holds_objects, map_leaves, unwritable

if TYPE_CHECKING:
    from polars._typing import PolarsDataType

# Some spreadsheets trim a cell first, and some take the full-width signs too.
_FORMULA = r"^(?:[\t\r]|\s*[-=+@\uFF0D\uFF1D\uFF0B\uFF20])"
_NEGATIVE_NUMBER = r"^-[0-9]+(?:[.,][0-9]+)?$"


def write_json(frame: pl.LazyFrame, file: IO[bytes], **options: Any) -> None:
    with Guard() as guard:
        frame.select(
            _for_json(column(name), dtype, name, guard).alias(name)
            for name, dtype in frame.collect_schema().items()
        ).sink_ndjson(file, engine="streaming", **options)


def write_csv(
    frame: pl.LazyFrame, file: IO[bytes], escape_formulas: bool = True, **options: Any
) -> None:
    check_type("escape_formulas", escape_formulas, bool, "True or False")
    schema = frame.collect_schema()
    header = pl.Series(schema.names())
    if escape_formulas:
        header = pl.select(_defused(pl.lit(header))).to_series()
    with Guard() as guard:
        cells = []
        for (name, dtype), title in zip(schema.items(), header, strict=True):
            value = column(name)
            if dtype.is_nested():
                value, is_text = _json_text(_for_json(value, dtype, name, guard)), True
            else:
                if not (isinstance(dtype, pl.Datetime) and options.get("datetime_format")):
                    value = map_leaves(value, dtype, partial(_exact, name=name, guard=guard))
                is_text = frame.select(value).collect_schema().dtypes() == [pl.String]
            if is_text:
                value = _defused(value) if escape_formulas else value
                value = _unambiguous(value, name, options, guard)
            cells.append(value.alias(title))
        if options.get("include_header", True) and (breaks := _unquotable(options)):
            for title in header.filter(header.str.contains_any(breaks)):
                raise unwritable(title, f"in its name {_NEEDS_QUOTES}", _ALLOW_QUOTES)
        if len(cells) == 1 and options.get("quote_style") not in ("always", "never"):
            # Most readers would skip the empty line of a lone null.
            options["null_value"] = options.get("null_value") or 2 * options.get("quote_char", '"')
        frame.select(cells).sink_csv(file, engine="streaming", **options)


def _exact(value: pl.Expr, dtype: "PolarsDataType", name: str, guard: Guard) -> pl.Expr:
    """A value in a type that both formats spell without loss."""
    match dtype:
        case pl.Binary():
            return value.bin.encode("hex")
        case pl.Duration():
            return value.dt.to_string("iso")
        case pl.Categorical() | pl.Enum():
            return value.cast(pl.String)
        case pl.Datetime(time_zone=str()):
            # Old offsets have seconds, which their spelling would round away.
            return guard.spellable(value, dtype, name).dt.convert_time_zone("UTC")
        case pl.Date() | pl.Datetime():
            return guard.spellable(value, dtype, name)
        case pl.Object():
            raise holds_objects(name)
    return value


def _for_json(value: pl.Expr, dtype: "PolarsDataType", name: str, guard: Guard) -> pl.Expr:
    def convert(leaf: pl.Expr, leaf_type: "PolarsDataType") -> pl.Expr:
        if not leaf_type.is_float():
            return _exact(leaf, leaf_type, name, guard)
        error = unwritable(
            name,
            "NaN or an infinity, which JSON has no number for",
            "Replace them, as with fill_nan(None), or cast the values to String.",
        )
        return guard.refuse(leaf, lambda numbers: ~numbers.is_finite(), error)

    return map_leaves(value, dtype, convert)


def _json_text(value: pl.Expr) -> pl.Expr:
    # Polars encodes only structs.
    wrapped = pl.struct(v=value).struct.json_encode()
    return wrapped.str.strip_prefix('{"v":').str.strip_suffix("}").replace("null", None)


def _defused(text: pl.Expr) -> pl.Expr:
    """An apostrophe goes before text that a spreadsheet would run as a formula."""
    is_formula = text.str.contains(_FORMULA) & ~text.str.contains(_NEGATIVE_NUMBER)
    return pl.when(is_formula).then("'" + text).otherwise(text)


_NEEDS_QUOTES = "the separator or a line break, which needs quotes"
_ALLOW_QUOTES = "Leave out quote_style='never'."


def _unquotable(options: dict[str, Any]) -> list[str]:
    """What would break a row apart under these options."""
    if options.get("quote_style") != "never":
        return []
    return [options.get("separator", ","), options.get("line_terminator", "\n"), "\n", "\r"]


def _unambiguous(text: pl.Expr, name: str, options: dict[str, Any], guard: Guard) -> pl.Expr:
    """Refuses the text that these options would make a reader take for something else."""
    if null := options.get("null_value"):
        error = unwritable(
            name, f"the text {null!r}, which would read as null", "Choose another null_value."
        )
        text = guard.refuse(text, lambda values: values == null, error)
    if breaks := _unquotable(options):
        error = unwritable(name, _NEEDS_QUOTES, _ALLOW_QUOTES)
        text = guard.refuse(text, lambda values: values.str.contains_any(breaks), error)
    return text
