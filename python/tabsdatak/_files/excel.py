"""Reads a sheet as the CSV file that it would be if it were saved with every digit.

fastexcel gives a column one type and forces each cell into it: as text a number keeps nine
decimals, and as a number a word is null. So the sheet is loaded as several types, which together
tell what each cell is.
"""

from typing import TYPE_CHECKING, Literal

import polars as pl

from tabsdatak._errors import shown
from tabsdatak._files.columns import Column
from tabsdatak._files.grid import RAGGED, Grid, load_nothing, warn_of_padding
from tabsdatak._files.header import SAMPLE_ROWS, Row, read_header
from tabsdatak._files.source import Source, line_numbers
from tabsdatak._files.spellings import PADDING
from tabsdatak._files.table import Table
from tabsdatak.api._bases import Loaded

if TYPE_CHECKING:
    from fastexcel import ExcelReader, ExcelSheet

_DAY_MILLISECONDS = 86_400_000
_ERRORS = {
    "Div0": "#DIV/0!",
    "Name": "#NAME?",
    "Null": "#NULL!",
    "Num": "#NUM!",
    "Ref": "#REF!",
    "Value": "#VALUE!",
}


def load(source: Source, table: Table) -> Loaded:
    try:
        import fastexcel
        import pyarrow  # noqa: F401 (only with it does fastexcel tell an error from an empty cell)
    except ImportError as error:
        raise source.lacks(error, "fastexcel and pyarrow") from None
    try:
        book = fastexcel.read_excel(source.path.read_bytes())
        source.sheet = _sheet_name(source, book)
        return _load_sheet(source, table, book, source.sheet)
    except (fastexcel.FastExcelError, pl.exceptions.PanicException) as error:
        reason = str(error).partition("\n")[0]
        fix = "Save it again as .xlsx, without a password."
        raise source.bad(None, f"this is no workbook that can be read ({reason})", fix) from None


def _sheet_name(source: Source, book: "ExcelReader") -> str:
    options, names = source.options, book.sheet_names
    if options.sheet_name is not None or options.sheet_id is not None:
        wanted = options.sheet_name or options.sheet_id
        if name := (dict(enumerate(names, 1)) | {name: name for name in names}).get(wanted or 0):
            return name
        cause = f"there is no sheet {wanted!r}, only {shown(names)}"
        raise source.bad(None, cause, "Correct `sheet_name` or `sheet_id` in format_cfg.")
    if len(names) == 1:
        return names[0]
    sheets = (_sheet(book, name, "string") for name in names)
    widths = {each.name: each.width for each in sheets if each.visible == "visible" and each.width}
    if not widths:
        return next(iter(names), "")
    first, *others = widths
    if widths[first] == 1 and (wider := [name for name in others if widths[name] > 1]):
        raise source.bad(
            None,
            f"the first sheet, {first!r}, may be notes on the table in {wider[0]!r}",
            f"Name the sheet to read, as in {source.setting('sheet_name', wider[0])}.",
        )
    if others:
        setting = source.setting("sheet_name", others[0])
        source.warn(None, f"sheet {first!r} was read, not {shown(others)}; {setting} picks another")
    return first


def _sheet(
    book: "ExcelReader", name: str, dtype: Literal["string", "float", "boolean", "duration"]
) -> "ExcelSheet":
    return book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype)


def _load_sheet(source: Source, table: Table, book: "ExcelReader", name: str) -> Loaded:
    views = [
        _stripped(source, _texts(_sheet(book, name, "string"))),
        *(_sheet(book, name, dtype).to_polars() for dtype in ("float", "boolean", "duration")),
    ]
    if views[0].is_empty():
        return load_nothing(source, table)
    sheet = [_cells(*same) for same in zip(*views, strict=True)]
    cells = pl.DataFrame([each["text"].alias(str(n)) for n, each in enumerate(sheet)])
    cells = cells.with_columns(line_numbers(1, cells.height)).slice(source.options.skip_rows or 0)
    filled = cells.filter(pl.any_horizontal(pl.col(pl.String).is_not_null())).head(SAMPLE_ROWS)
    sample = [Row(line, texts, line + 1) for *texts, line in filled.rows()]
    header = read_header(source, sample, sample[0].line if sample else 1)
    if header is None:
        return load_nothing(source, table)

    by_name = {n: each.slice(header.start - 1) for n, each in zip(header.names, sheet, strict=True)}
    durations = _duration_columns(book, name, header.start, list(by_name.values()))
    body = pl.DataFrame(
        (_durations(each) if position in durations else each["text"]).alias(column_name)
        for position, (column_name, each) in enumerate(by_name.items())
    )
    body = body.with_columns(
        line_numbers(header.start, body.height), pl.lit(None, pl.Int64).alias(RAGGED)
    )

    def describe(column_name: str) -> Column:
        has_fractions = by_name[column_name]["is_fraction"].any()
        return Column(column_name, decimal_comma=False if has_fractions else None)

    return Grid(source, header, lambda: iter([body])).load(table, describe=describe)


def _texts(sheet: "ExcelSheet") -> pl.DataFrame:
    """The cells as text, with errors as the spreadsheet shows them."""
    batch, errors = sheet.to_arrow_with_errors()
    columns = pl.DataFrame(batch).get_columns()
    found: dict[int, dict[int, str]] = {}
    for error in errors.errors if errors else ():
        row, position = error.offset_position
        text = next((text for name, text in _ERRORS.items() if f"({name})" in error.detail), "#N/A")
        found.setdefault(position, {})[row] = text
    for position, texts in found.items():
        columns[position].scatter(list(texts), list(texts.values()))
    return pl.DataFrame(columns)


def _stripped(source: Source, texts: pl.DataFrame) -> pl.DataFrame:
    if not source.options.strip_spaces:
        return texts
    stripped = texts.select(pl.all().str.strip_chars(PADDING))
    if not stripped.equals(texts):
        warn_of_padding(source)
    return stripped


def _cells(
    texts: pl.Series, numbers: pl.Series, flags: pl.Series, spans: pl.Series
) -> pl.DataFrame:
    """One column. Only numbers and booleans have a flag, and only dates and times a span."""
    text, number, span = pl.col("text"), pl.col("number"), pl.col("span").dt.total_milliseconds()
    is_number = pl.col("flag").is_not_null() & ~text.is_in(["true", "false"])
    is_time = span.is_between(0, _DAY_MILLISECONDS, closed="left")
    are_dates = (is_time | (span % _DAY_MILLISECONDS == 0)).all()
    spelled = (
        pl.when(is_number)
        .then(number.cast(pl.String).str.strip_suffix(".0"))
        .when(is_time)
        .then(text.str.replace("^.* ", ""))
        .when(span.is_not_null() & are_dates)
        .then(text.str.strip_suffix(" 00:00:00"))
        .otherwise(text.replace("", None))
    )
    frame = pl.DataFrame({"text": texts, "number": numbers, "flag": flags, "span": spans})
    return frame.select(text=spelled, is_fraction=is_number & (number % 1 != 0), span=span)


def _duration_columns(
    book: "ExcelReader", name: str, start: int, columns: list[pl.DataFrame]
) -> set[int]:
    """Only fastexcel's own guess tells 36 hours from noon on the first day of 1900."""
    timed = {
        n for n, each in enumerate(columns) if 0 < each["span"].count() == each["text"].count()
    }
    if not timed:
        return set()
    sheet = book.load_sheet(
        name,
        header_row=None,
        skip_rows=start - 1,
        schema_sample_rows=None,
        use_columns=lambda each: each.index in timed,
    )
    return {each.index for each in sheet.selected_columns if each.dtype == "duration"}


def _durations(cells: pl.DataFrame) -> pl.Series:
    """Durations as the spreadsheet shows them, such as 36:00:00."""
    span = pl.col("span").abs()
    sign = pl.when(pl.col("span") < 0).then(pl.lit("-")).otherwise(pl.lit(""))
    rest = (span % 3_600_000 * 1_000_000).cast(pl.Time).dt.to_string("%M:%S%.f")
    return cells.select(pl.format("{}{}:{}", sign, span // 3_600_000, rest)).to_series()
