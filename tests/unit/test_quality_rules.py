"""Classifiers, criteria and operators, applied in this process."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from math import inf, nan

import polars as pl
import pytest

from tabsdatak import dataquality as dq
from tabsdatak._errors import CodedError
from tabsdatak.api import ApiException, transformer

pytestmark = pytest.mark.filterwarnings("error")


def apply(data, classifiers, *operators):
    """What each table gets. The judged one is `t`."""
    action = dq.DataQuality("t", classifiers, operators)
    kept, further = action._apply(pl.LazyFrame(data))
    frames = zip(["t", *action._further_tables()], [kept, *further], strict=True)
    return {table: frame.collect() for table, frame in frames}


def ids(tables):
    return {table: frame["id"].to_list() for table, frame in tables.items()}


FLOATS = [-1.0, 0.0, 1.0, nan, None]
TEXT = ["ab", "ñ", "", None]
DECIMALS = [Decimal("0.10"), Decimal("0.15"), Decimal("2.00")]
DAYS = [date(2031, 1, 1), date(2031, 1, 2)]
MADRID = pl.Series([datetime(2031, 1, 1), datetime(2031, 1, 2)]).dt.replace_time_zone(
    "Europe/Madrid"
)


@pytest.mark.parametrize(
    ("classifier", "name", "values", "verdicts"),
    [
        (dq.IsNull(), "is_null", FLOATS, [0, 0, 0, 0, 1]),
        (dq.IsNull(), "is_null", [None], [1]),
        (dq.IsNotNull(), "is_not_null", FLOATS, [1, 1, 1, 1, 0]),
        (dq.IsNan(), "is_nan", FLOATS, [0, 0, 0, 1, 0]),
        (dq.IsNotNan(), "is_not_nan", FLOATS, [1, 1, 1, 0, 1]),
        (dq.IsNotNan(), "is_not_nan", TEXT, [1, 1, 1, 1]),
        (dq.IsPositive(), "is_positive", FLOATS, [0, 0, 1, 254, 255]),
        (dq.IsPositive(), "is_positive", DECIMALS, [1, 1, 1]),
        (dq.IsPositive(), "is_positive", [None, None], [255, 255]),
        (dq.IsNegative(), "is_negative", FLOATS, [1, 0, 0, 254, 255]),
        (dq.IsZero(), "is_zero", FLOATS, [0, 1, 0, 254, 255]),
        (dq.IsNotZero(), "is_not_zero", FLOATS, [1, 0, 1, 254, 255]),
        (dq.IsPositiveOrZero(), "is_positive_or_zero", FLOATS, [0, 1, 1, 254, 255]),
        (dq.IsNegativeOrZero(), "is_negative_or_zero", FLOATS, [1, 1, 0, 254, 255]),
        (dq.IsTrue(), "is_true", [True, False, None], [1, 0, 255]),
        (dq.IsFalse(), "is_false", [True, False, None], [0, 1, 255]),
        (dq.IsBetween("v", 0, 1), "is_between", FLOATS, [0, 1, 1, 254, 255]),
        (dq.IsBetween("v", 0, 1, "lower"), "is_between", FLOATS, [0, 1, 0, 254, 255]),
        (dq.IsBetween("v", 0, 1, "upper"), "is_between", FLOATS, [0, 0, 1, 254, 255]),
        (dq.IsBetween("v", -1, 1, "none"), "is_between", FLOATS, [0, 1, 0, 254, 255]),
        (dq.IsBetween(max_val=0), "is_between", FLOATS, [1, 1, 0, 254, 255]),
        (dq.IsBetween("v", 0.5, inf), "is_between", [0, 1], [0, 1]),
        (dq.IsBetween("v", -5, 1000), "is_between", pl.Series([0], dtype=pl.UInt8), [1]),
        (dq.IsBetween("v", 0.1, 0.149), "is_between", DECIMALS, [1, 0, 0]),
        (dq.IsBetween("v", 1, inf), "is_between", DECIMALS, [0, 0, 1]),
        (dq.IsBetween("v", "a", "v"), "is_between", TEXT, [1, 0, 0, 255]),
        (dq.IsBetween("v", DAYS[1]), "is_between", DAYS, [0, 1]),
        (dq.IsBetween("v", DAYS[1]), "is_between", MADRID, [0, 1]),
        (dq.IsBetween("v", datetime(2031, 1, 1, 23, tzinfo=UTC)), "is_between", MADRID, [0, 1]),
        (dq.IsBetween("v", time(9), time(17)), "is_between", [time(8), time(9)], [0, 1]),
        (dq.IsNotBetween("v", 0, 1), "is_not_between", FLOATS, [1, 0, 0, 254, 255]),
        (dq.IsIn("v", [0, 1]), "is_in", FLOATS, [0, 1, 1, 254, 255]),
        (dq.IsIn("v", [0.1]), "is_in", pl.Series([0.1], dtype=pl.Float32), [1]),
        (dq.IsIn("v", [1.5, 2.0, 2**53 + 1]), "is_in", [1, 2, 2**53, 2**53 + 1], [0, 1, 0, 1]),
        (dq.IsIn("v", [1.5]), "is_in", [1], [0]),
        (dq.IsIn("v", [-1, 256, 3]), "is_in", pl.Series([0, 3, 255], dtype=pl.UInt8), [0, 1, 0]),
        (dq.IsIn("v", [0.1, 0.151, 2]), "is_in", DECIMALS, [1, 0, 1]),
        (
            dq.IsIn("v", {"ab", "zz"}),
            "is_in",
            pl.Series(TEXT, dtype=pl.Categorical),
            [1, 0, 0, 255],
        ),
        (dq.IsIn("v", DAYS[:1]), "is_in", DAYS, [1, 0]),
        (dq.IsIn("v", DAYS[:1]), "is_in", MADRID, [1, 0]),
        (dq.IsIn("v", [timedelta(1)]), "is_in", [timedelta(1), timedelta(2)], [1, 0]),
        (dq.IsNotIn(values=["ab"]), "is_not_in", TEXT, [0, 1, 1, 255]),
        (dq.Matches("v", "b"), "matches", TEXT, [1, 0, 0, 255]),
        (dq.DoesNotMatch("v", "^.$"), "does_not_match", TEXT, [1, 0, 1, 255]),
        (dq.HasLength("v", 1, 1), "has_length", TEXT, [0, 1, 0, 255]),
        (dq.HasLength(min_len=2), "has_length", ["ñ".encode(), b"a"], [1, 0]),
        (dq.HasLength(max_len=1), "has_length", [[], [1, 2], None], [1, 0, 255]),
        (dq.IsUnique(), "is_unique", [1.0, 2.0, 1.0, nan, None, None], [0, 1, 0, 254, 255, 255]),
    ],
)
def test_verdicts(classifier, name, values, verdicts):
    found = apply({"v": values}, classifier, dq.Enrich())["t"][f"@td.dq.v_{name}"]
    assert (found.to_list(), found.dtype) == (verdicts, pl.UInt8)


def test_default_columns_are_those_that_the_classifier_can_judge():
    data = {"*": [1], "s": ["a"], "@td.file.size": [1]}
    result = apply(data, [dq.IsNotNull(), dq.IsZero(prefix="x_")], dq.Enrich())["t"]
    verdicts = ["@td.dq.*_is_not_null", "@td.dq.s_is_not_null", "@td.dq.x_*_is_zero"]
    assert result.columns == [*data, *verdicts]


def test_verdicts_of_one_name_are_numbered_and_replace_an_earlier_steps():
    data = {"v": [5], "@td.dq.v_is_between": [9]}
    tables = apply(
        data, [dq.IsBetween("v", 0, 1), dq.IsBetween("v", 0, 9)], dq.Enrich("rich"), dq.Summary()
    )
    assert tables["t"].row(0) == (5, 9)
    assert tables["rich"].to_dicts() == [
        {"v": 5, "@td.dq.v_is_between": 0, "@td.dq.v_is_between_2": 1}
    ]


ROWS = {"id": [1, 2, 3, 4, 5], "v": [1.0, -1.0, nan, None, 1.0], "s": ["a", "a", "a", "a", None]}
RULES = [dq.IsPositive("v", tags="amount"), dq.IsNotNull("s", tags=["text"])]


@pytest.mark.parametrize(
    ("arguments", "failed"),
    [
        ({}, [2, 3, 4, 5]),
        ({"none_is_ok": True}, [2, 3, 5]),
        ({"nan_is_ok": True}, [2, 4, 5]),
        ({"tags": "text"}, [5]),
        ({"none_is_ok": True, "nan_is_ok": True, "tags": ["amount"]}, [2]),
    ],
)
def test_criteria_split_the_rows(arguments, failed):
    good = dq.Select(dq.AllOk(**arguments), "good")
    tables = apply(ROWS, RULES, good, dq.Filter(dq.AnyFailed(**arguments), "bad"))
    rest = [each for each in ROWS["id"] if each not in failed]
    assert ids(tables) == {"t": rest, "good": rest, "bad": failed}
    assert all(frame.columns == list(ROWS) for frame in tables.values())


def test_operators_apply_in_order():
    tables = apply(
        ROWS,
        RULES,
        dq.Summary("before"),
        dq.Filter(dq.AnyFailed(tags="text"), "no_text", "criteria"),
        dq.Select(dq.AnyFailed(), "suspect", "all"),
        dq.Fail(dq.AnyFailed(tags="text"), dq.RowCountThreshold(1)),
        dq.Summary(),
        dq.Enrich(),
    )
    assert tables.pop("before").rows() == [
        ("@td.dq.v_is_positive", "v", "is_positive", 5, 2, 1, 1, 1, 0),
        ("@td.dq.s_is_not_null", "s", "is_not_null", 5, 4, 1, 0, 0, 0),
    ]
    assert tables.pop("t_dq_summary")["row_count"].to_list() == [4, 4]
    assert ids(tables) == {"t": [1, 2, 3, 4], "no_text": [5], "suspect": [2, 3, 4]}
    both = ["@td.dq.v_is_positive", "@td.dq.s_is_not_null"]
    assert [frame.columns[3:] for frame in tables.values()] == [both, both[1:], both]


def test_changes_without_a_new_value_pass_unjudged():
    changes = {
        "id": [1, 2, 3, 4, 5, 6],
        "v": ["a", None, None, None, None, "a"],
        "@td.cdc.meta.op": ["i", "u", "u", "d", "t", "d"],
        "@td.cdc.meta.unchanged": [[], ["v"], ["other"], [], None, []],
    }
    rules = [dq.IsNotNull("v"), dq.IsUnique("v")]
    tables = apply(
        changes,
        rules,
        dq.Enrich("rich"),
        dq.Summary("counts"),
        dq.Select(dq.AllOk(), "good"),
        dq.Filter(dq.AnyFailed(), "bad"),
        dq.Filter(dq.AllOk()),
    )
    assert tables.pop("rich")["@td.dq.v_is_unique"].to_list() == [1, None, 255, None, None, None]
    assert tables.pop("counts")["unjudged_count"].to_list() == [4, 4]
    assert ids(tables) == {"t": [4, 5, 6], "good": [1, 2, 4, 5, 6], "bad": [3]}
    with pytest.raises(CodedError, match="1 of 3 rows"):
        apply(changes, rules, dq.Fail(dq.AnyFailed(), dq.PercentThreshold(33)))


@pytest.mark.parametrize(
    ("bad", "reached", "unreached"),
    [
        (7, dq.RowCountThreshold(7), dq.RowCountThreshold(8)),
        (7, dq.PercentThreshold(0.07), dq.PercentThreshold(0.071)),
        (1, dq.PercentThreshold(0), dq.PercentThreshold(100)),
    ],
)
def test_fail_acts_on_reaching_its_threshold(bad, reached, unreached):
    def judge(values, threshold):
        return apply({"v": values}, dq.IsZero(), dq.Fail(dq.AnyFailed(), threshold))["t"]

    values = [1] * bad + [0] * (10_000 - bad)
    assert judge(values, unreached).height == 10_000
    assert judge([0], reached).height == 1
    with pytest.raises(CodedError, match=f"QUALITY_FAILED: {bad} of 10,000 rows met AnyFailed"):
        judge(values, reached)


@pytest.mark.parametrize("data", [pl.DataFrame(schema={"v": pl.Int8}), {}])
def test_a_frame_with_nothing_to_judge_passes(data):
    fail = dq.Fail(dq.AnyFailed(), dq.PercentThreshold(0))
    tables = apply(data, dq.IsZero(), fail, dq.Summary(), dq.Filter(dq.AnyFailed(), "bad"))
    assert tables["t"].equals(pl.DataFrame(data))
    assert tables["bad"].is_empty()
    assert tables["t_dq_summary"]["row_count"].sum() == 0


@pytest.mark.parametrize(
    ("classifier", "message"),
    [(dq.IsNull("absent"), "column 'absent', which"), (dq.IsZero("s"), "whose type is String")],
)
def test_a_column_that_cannot_be_judged_fails_the_run(classifier, message):
    with pytest.raises(CodedError, match=f"FUNCTION_FAILED: .*{message}"):
        apply(ROWS, classifier, dq.Enrich())


def declare(table, *operators):
    transformer([], ["t", "u"], on_tables=[dq.DataQuality(table, [dq.IsNull()], operators)])


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: declare("other", dq.Enrich()), "not an output"),
        (lambda: declare("t", dq.Enrich("u")), "'u' is named more than once"),
        (lambda: declare("t", dq.Summary(), dq.Summary()), "named more than once"),
        (lambda: declare("t" * 60, dq.Summary()), "not a valid table name"),
        (lambda: declare("t"), "needs a classifier and an operator"),
        (lambda: declare("t", dq.Summary), "operators must be a list"),
        (lambda: declare("t", dq.Filter(dq.AllOk(tags="typo"))), "has the tag 'typo'"),
        (lambda: dq.IsNull([]), "column_names is empty"),
        (lambda: dq.IsBetween(0, 1), "column_names must be a list"),
        (lambda: dq.IsBetween("v"), "one or more values"),
        (lambda: dq.IsBetween("v", 2, 1), "must be at most"),
        (lambda: dq.IsBetween("v", 0, 1, "left"), "closed_on cannot be"),
        (lambda: dq.IsIn("v", "abc"), "values must be a list"),
        (lambda: dq.IsIn("v", [1, "a"]), "of one kind"),
        (lambda: dq.Matches("v", "("), "is not valid"),
        (lambda: dq.HasLength("v", -1), "whole numbers"),
        (lambda: dq.Filter(dq.AnyFailed), "criteria must be"),
        (lambda: dq.Select(dq.AllOk(), None), "not a valid table name"),
        (lambda: dq.Select(dq.AllOk(), "x", "some"), "include_quality_columns cannot be"),
        (lambda: dq.Fail(dq.AnyFailed(), 5), "threshold cannot be"),
        (lambda: dq.RowCountThreshold(True), "whole number"),
        (lambda: dq.PercentThreshold(101), "from 0 to 100"),
    ],
)
def test_a_mistake_is_refused_at_decoration(mistake, message):
    with pytest.raises(ApiException, match=message):
        mistake()


def test_a_classifier_that_suits_no_column_fails():
    with pytest.raises(CodedError, match="IsPositive would judge nothing"):
        apply({"amount": ["-1"]}, dq.IsPositive(), dq.Filter(dq.AnyFailed()))
