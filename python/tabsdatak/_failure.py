"""Turns an exception into the error that a user sees, with only their own frames."""

import inspect
import linecache
import os
import sysconfig
from collections.abc import Callable
from pathlib import Path
from traceback import FrameSummary, StackSummary, TracebackException
from typing import TypedDict

from tabsdatak._errors import CodedError

_CAUSE_BYTES = 4 << 10
_TRACEBACK_BYTES = 32 << 10

# `concat` is lazy, so it is only by these words, later, that its failure is known.
_UNLIKE_FRAMES = ("'union'/'concat' inputs should all have the same schema", "column name mismatch")

# A virtual environment, or this package, may lie inside the user's folder.
_LIBRARIES = (Path(__file__).parent, *map(Path, map(sysconfig.get_path, ("stdlib", "purelib"))))


class Failure(TypedDict):
    code: str
    cause: str
    fix: str
    traceback: str


def describe(
    error: BaseException,
    folder: Path,
    *,
    code: str,
    fix: str,
    subject: str = "",
    function: Callable[..., object] | None = None,
) -> Failure:
    """Describes `error`, which code under `folder` raised.

    `code` and `fix` serve unless the error has its own. If it arose after `function` returned, as a
    lazy frame's errors do, the traceback starts at that function's definition.
    """
    trace = TracebackException.from_exception(error)
    _keep_own_frames(trace, folder)
    if function is not None:
        trace.stack[:0] = _definition(function)
    if _is_from_polars(error) and str(trace).startswith(_UNLIKE_FRAMES):
        error = CodedError(
            code,
            "frames that differ in their columns or types cannot be concatenated as they are",
            f'Use concat(frames, how="diagonal_relaxed"). {fix}',
        )
    if isinstance(error, CodedError):
        code, cause, fix = error.code, error._cause, error._fix
        lines = trace.stack.format()  # the exception's own line would only repeat those three
    else:
        cause = _headline(error, trace)
        lines = list(trace.format()) if trace.stack or isinstance(error, SyntaxError) else []
    text = "".join(lines).replace(f'File "{folder}{os.sep}', 'File "')
    return Failure(
        code=code,
        cause=_bounded(f"{subject}: {cause}" if subject else cause, _CAUSE_BYTES),
        fix=_bounded(fix, _CAUSE_BYTES),
        traceback=_bounded(text, _TRACEBACK_BYTES),
    )


def is_own(filename: str, folder: Path) -> bool:
    """Whether a file is the user's, and no library's."""
    file = Path(filename)
    inner_libraries = (library for library in _LIBRARIES if library.is_relative_to(folder))
    return file.is_relative_to(folder) and not any(map(file.is_relative_to, inner_libraries))


def _keep_own_frames(trace: TracebackException, folder: Path) -> None:
    pending = [trace]
    while pending:
        each = pending.pop()
        each.stack = StackSummary(frame for frame in each.stack if is_own(frame.filename, folder))
        pending += filter(None, [each.__cause__, each.__context__, *(each.exceptions or [])])


def _definition(function: Callable[..., object]) -> list[FrameSummary]:
    code = getattr(inspect.unwrap(function), "__code__", None)
    if code is None:
        return []
    # The code object starts at the first decorator, and the `def` says more.
    first = code.co_firstlineno
    lines = enumerate(linecache.getlines(code.co_filename)[first - 1 :], first)
    line = next((n for n, text in lines if text.lstrip().startswith(f"def {code.co_name}")), first)
    return [FrameSummary(code.co_filename, line, code.co_name)]


def _is_from_polars(error: BaseException) -> bool:
    return type(error).__module__.startswith("polars")


def _headline(error: BaseException, trace: TracebackException) -> str:
    message = str(trace)  # unlike `str(error)`, this cannot raise
    if _is_from_polars(error):
        message = message.partition("\n\n")[0]  # the query plan follows; the traceback keeps it
    return f"{type(error).__name__}: {message}" if message else type(error).__name__


def _bounded(text: str, limit: int) -> str:
    """Valid UTF-8 of about `limit` bytes at most, cut in the middle."""
    data = text.encode(errors="backslashreplace")
    if len(data) > limit:
        data = data[: limit // 2] + b"\n[...]\n" + data[-(limit // 2) + 8 :]
    return data.decode(errors="ignore")
