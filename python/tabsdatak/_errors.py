"""Errors that users see: a stable code, the cause, and the way out."""

import reprlib


class CodedError(Exception):
    def __init__(self, code: str, cause: str, fix: str = "") -> None:
        super().__init__(code, cause, fix)
        self.code = code
        self._cause = cause
        self._fix = fix

    def __str__(self) -> str:
        return f"{self.code}: {self._cause}\n{self._fix}".rstrip()


class ApiException(CodedError):
    """A mistake in a declaration, or a read that failed. Its `code` also starts its message."""

    __module__ = "tabsdatak.api"


def invalid(cause: str, fix: str = "") -> ApiException:
    return ApiException("INVALID_FUNCTION", cause, fix)


_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = 128


def shown(value: object) -> str:
    """A user's value, cut to fit a message."""
    return _SHORT.repr(value)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
