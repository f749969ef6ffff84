"""Classifiers: each is a test of one value, applied to some columns."""

import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, ClassVar, Literal, TypeAlias

import polars as pl

from tabsdatak._checks import check_choice, check_list, check_type
from tabsdatak._errors import invalid, shown
from tabsdatak.dataquality._values import Family, Value, common_family, comparable, members

Names: TypeAlias = str | Sequence[str] | None


def names(parameter: str, given: Names) -> list[str] | None:
    """One name or several, as a list without repeats."""
    if given is None:
        return None
    listed = [given] if isinstance(given, str) else given
    check_list(parameter, listed, str, "names")
    if not listed:
        raise invalid(f"{parameter} is empty", "Name at least one, or leave it out.")
    return list(dict.fromkeys(listed))


class Classifier(ABC):
    # The columns that it can judge.
    _families: Collection[Family] = tuple(Family)
    # Whether null and NaN are what it tests for, and so get no verdicts of their own.
    _tests_absence: ClassVar[bool] = False

    def __init__(
        self, column_names: Names = None, *, tags: Names = None, prefix: str | None = None
    ) -> None:
        """
        Args:
            column_names: By default, every column of a type that it can judge, but for `@td.*`.
            tags: Names by which criteria can pick its verdicts.
            prefix: Put before the column's name in the name of its verdict.
        """
        self._column_names = names("column_names", column_names)
        self._tags = frozenset(names("tags", tags or None) or ())
        self._prefix = "" if prefix is None else prefix
        check_type("prefix", self._prefix, str, "text")

    @property
    def _name(self) -> str:
        return re.sub(r"(?<!^)(?=[A-Z])", "_", type(self).__name__).lower()

    @abstractmethod
    def _test(self, value: pl.Expr, dtype: pl.DataType) -> pl.Expr: ...


class IsNull(Classifier):
    """The value is null."""

    _tests_absence = True

    def _test(self, value: pl.Expr, dtype: pl.DataType) -> pl.Expr:
        return value.is_null()


class IsNan(Classifier):
    """The value is NaN. Null is not, and nor is any value of a column that is not a float."""

    _tests_absence = True

    def _test(self, value: pl.Expr, dtype: pl.DataType) -> pl.Expr:
        return value.is_nan().fill_null(False) if dtype.is_float() else pl.lit(False)


class IsTrue(Classifier):
    """The boolean is true."""

    _families = (Family.BOOLEAN,)

    def _test(self, value: pl.Expr, dtype: pl.DataType) -> pl.Expr:
        return value


class IsUnique(Classifier):
    """No other row of the returned frame has this value in this column."""

    def _test(self, value: pl.Expr, dtype: pl.DataType) -> pl.Expr:
        return value.is_unique()


class _Sign(Classifier):
    _families = (Family.NUMBER,)
    _compare: ClassVar[Callable[[pl.Expr, int], pl.Expr]]

    def _test(self, value: pl.Expr, dtype: pl.DataType) -> pl.Expr:
        return type(self)._compare(value, 0)


class IsPositive(_Sign):
    """The number is above zero."""

    _compare = pl.Expr.gt


class IsPositiveOrZero(_Sign):
    """The number is zero or above."""

    _compare = pl.Expr.ge


class IsNegative(_Sign):
    """The number is below zero."""

    _compare = pl.Expr.lt


class IsNegativeOrZero(_Sign):
    """The number is zero or below."""

    _compare = pl.Expr.le


class IsZero(_Sign):
    """The number is zero."""

    _compare = pl.Expr.eq


class IsNotZero(_Sign):
    """The number is not zero."""

    _compare = pl.Expr.ne


class IsBetween(Classifier):
    """The value lies between two bounds, of which one may be left out.

    `closed_on` says which bounds count as inside.
    """

    def __init__(
        self,
        column_names: Names = None,
        min_val: Value | None = None,
        max_val: Value | None = None,
        closed_on: Literal["both", "lower", "upper", "none"] = "both",
        *,
        tags: Names = None,
        prefix: str | None = None,
    ) -> None:
        super().__init__(column_names, tags=tags, prefix=prefix)
        bounds = [bound for bound in (min_val, max_val) if bound is not None]
        self._families = (common_family("min_val and max_val", bounds),)
        check_choice("closed_on", closed_on, ("both", "lower", "upper", "none"))
        _check_order("min_val", min_val, "max_val", max_val)
        above = pl.Expr.ge if closed_on in ("both", "lower") else pl.Expr.gt
        below = pl.Expr.le if closed_on in ("both", "upper") else pl.Expr.lt
        self._bounds = [(above, min_val), (below, max_val)]

    def _test(self, value: pl.Expr, dtype: pl.DataType) -> pl.Expr:
        return pl.all_horizontal(
            compare(value, pl.lit(comparable(bound, dtype)))
            for compare, bound in self._bounds
            if bound is not None
        )


class IsIn(Classifier):
    """The value is one of `values`."""

    def __init__(
        self,
        column_names: Names = None,
        values: Iterable[Value] = (),
        *,
        tags: Names = None,
        prefix: str | None = None,
    ) -> None:
        super().__init__(column_names, tags=tags, prefix=prefix)
        if isinstance(values, str | bytes) or not isinstance(values, Iterable):
            raise invalid(f"values must be a list, not {shown(values)}")
        self._values = list(values)
        self._families = (common_family("values", self._values),)

    def _test(self, value: pl.Expr, dtype: pl.DataType) -> pl.Expr:
        return value.is_in(members(self._values, dtype).implode())


class Matches(Classifier):
    """The regular expression `pattern` is found in the text. Anchor it with `^` and `$`."""

    _families = (Family.TEXT,)

    def __init__(
        self,
        column_names: Names = None,
        pattern: str | None = None,
        *,
        tags: Names = None,
        prefix: str | None = None,
    ) -> None:
        super().__init__(column_names, tags=tags, prefix=prefix)
        if not isinstance(pattern, str):
            raise invalid(f"pattern must be a regular expression as text, not {shown(pattern)}")
        try:
            pl.Series([""]).str.contains(pattern)
        except pl.exceptions.PolarsError as error:
            reason = str(error).partition("\n\n")[0]
            raise invalid(
                f"pattern {shown(pattern)} is not valid: {reason}",
                "Patterns are Polars' own, which have no look-around and no back-references.",
            ) from None
        self._pattern = pattern

    def _test(self, value: pl.Expr, dtype: pl.DataType) -> pl.Expr:
        return value.str.contains(self._pattern)


class HasLength(Classifier):
    """The characters of text, the bytes of a binary or the items of a list number within bounds.

    Both bounds count as inside.
    """

    _families = (Family.TEXT, Family.BYTES, Family.LIST)

    def __init__(
        self,
        column_names: Names = None,
        min_len: int | None = None,
        max_len: int | None = None,
        *,
        tags: Names = None,
        prefix: str | None = None,
    ) -> None:
        super().__init__(column_names, tags=tags, prefix=prefix)
        bounds = [bound for bound in (min_len, max_len) if bound is not None]
        if not bounds or not all(type(bound) is int and bound >= 0 for bound in bounds):
            raise invalid("HasLength needs min_len or max_len, as whole numbers of at least 0")
        _check_order("min_len", min_len, "max_len", max_len)
        self._min_len = min_len or 0
        self._max_len = sys.maxsize if max_len is None else max_len

    def _test(self, value: pl.Expr, dtype: pl.DataType) -> pl.Expr:
        match dtype:
            case pl.Binary():
                length = value.bin.size()
            case pl.List():
                length = value.list.len()
            case pl.Array():
                length = value.arr.len()
            case _:
                length = value.str.len_chars()
        return length.is_between(self._min_len, self._max_len)


class _Negated(Classifier):
    """Inverts the classifier that follows it among the bases."""

    def _test(self, value: pl.Expr, dtype: pl.DataType) -> pl.Expr:
        return ~super()._test(value, dtype)  # type: ignore[safe-super]


class IsNotNull(_Negated, IsNull):
    """The value is not null."""


class IsNotNan(_Negated, IsNan):
    """The value is anything but NaN, null included."""


class IsFalse(_Negated, IsTrue):
    """The boolean is false."""


class IsNotBetween(_Negated, IsBetween):
    """The value lies outside the bounds. `closed_on` says which bounds count as inside."""


class IsNotIn(_Negated, IsIn):
    """The value is none of `values`."""


class DoesNotMatch(_Negated, Matches):
    """The regular expression `pattern` is not found in the text."""


def _check_order(low_name: str, low: Any, high_name: str, high: Any) -> None:
    try:
        ordered = low is None or high is None or low <= high
    except TypeError:  # such as a date and a datetime
        ordered = False
    if not ordered:
        raise invalid(f"{low_name} {shown(low)} must be at most {high_name} {shown(high)}")
