"""What a function returns, whether for tables or for a destination."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from tabsdatak._errors import CodedError, counted
from tabsdatak._runner import parquet
from tabsdatak._runner.inputs import Inputs
from tabsdatak._runner.protocol import Adopted, Written
from tabsdatak.tableframe import TableFrame


class OutputError(Exception):
    """A failure after the function returned, which no frame of its traceback would explain."""

    def __init__(self, subject: str, reason: BaseException) -> None:
        self.subject = subject
        self.reason = reason


@contextmanager
def concerning(subject: str) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        raise OutputError(subject, error) from None


def one_each(returned: object, count: int, noun: str) -> tuple[object, ...]:
    values = returned if isinstance(returned, tuple) else (returned,)
    if len(values) != count:
        what = "a list" if isinstance(returned, list) else counted(len(values), "value")
        raise CodedError(
            "FUNCTION_FAILED",
            f"the function returned {what}, but has {counted(count, noun)}",
            f"Return a tuple with one frame, or None, per {noun}.",
        )
    return values


def as_frame(value: object) -> pl.LazyFrame:
    if isinstance(value, pl.LazyFrame | pl.DataFrame):
        return value.lazy()
    # Both libraries are optional and slow to import. Whoever made such a value has imported them.
    if (pandas := sys.modules.get("pandas")) and isinstance(value, pandas.DataFrame):
        return TableFrame.from_pandas(value)
    if (arrow := sys.modules.get("pyarrow")) and isinstance(value, arrow.Table | arrow.RecordBatch):
        return pl.DataFrame(value).lazy()
    raise CodedError(
        "FUNCTION_FAILED",
        f"the function returned a value of type {type(value).__name__}, which is not a frame",
        "Make one frame of the list with concat(frames)."
        if isinstance(value, list)
        else "Return a TableFrame, a Polars or pandas frame, an Arrow table, or None.",
    )


def keep(frame: pl.LazyFrame, path: str, inputs: Inputs) -> Adopted | Written:
    """Writes the rows to `path`, unless they are an input's, whose files then serve."""
    # The frame may be reading the file that it replaces.
    draft = Path(f"{path}.new")
    match inputs.origin_of(frame):
        case None:
            parquet.write(frame, str(draft))
        case Path() as loaded:
            draft.hardlink_to(loaded)
        case adopted:
            return adopted
    draft.replace(path)
    return Written(file=path)
