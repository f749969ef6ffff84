"""Every failure is one clear error, and leaves the runner able to serve the next run."""

import pytest

from unit.processes import write_code

PIPELINE = """
import sys

FRAME = TableFrame.from_dict({"n": ["x"]})

def declare(function):
    return transformer([], ["first", "second"])(function)

def divide(value):
    return 1 / 0

@declare
def raises():
    try:
        divide(1)
    except ZeroDivisionError as error:
        raise ValueError("boom") from error

@declare
def missing_column():
    return FRAME, FRAME.select("absent")

@declare
def failing_callback():
    return FRAME.select(col("n").map_elements(divide, return_dtype=pl.Int64)), None

@declare
def long_message():
    raise ValueError("é\\ud800" * 1_000_000)

class Unprintable(Exception):
    __str__ = None

@declare
def unprintable():
    raise Unprintable

exits = declare(lambda: sys.exit(3))
recurses = declare(lambda: recurses())
too_few = declare(lambda: FRAME)
too_many = declare(lambda: (None, None, None))
a_list = declare(lambda: ([FRAME], None))
a_number = declare(lambda: (None, 1))
bad_cast = declare(lambda: (FRAME.cast(pl.Int64), None))
objects = declare(lambda: (pl.DataFrame({"o": [object()]}), None))
too_wide = declare(lambda: (pl.select(n=pl.lit(2**127 - 1, pl.Int128)), None))
big_attribute = declare(lambda ctx: ctx.set_attr("a", "é" * 40_000))
wider = declare(lambda: (concat([FRAME, FRAME.with_columns(m=1)]), None))
renamed = declare(lambda: (concat([FRAME, FRAME.rename({"n": "m"})]).collect(), None))
succeeds = declare(lambda: (None, None))
"""


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        ("exits", "SystemExit: 3"),
        ("recurses", "RecursionError"),
        ("unprintable", "Unprintable"),
        ("too_few", "the function returned 1 value, but has 2 output tables"),
        ("too_many", "the function returned 3 values, but has 2 output tables"),
        ("a_list", "table first: the function returned a value of type list"),
        ("a_number", "table second: the function returned a value of type int"),
        ("bad_cast", "table first: InvalidOperationError: conversion from `str` to `i64` failed"),
        ("objects", "table first: column 'o' holds Python objects"),
        ("too_wide", "table first: InvalidOperationError"),
    ],
)
def test_a_failure_names_its_cause_and_the_users_file(runner, function, cause):
    error = runner.error(function)
    assert error["code"] == "FUNCTION_FAILED"
    assert error["cause"].startswith(cause)
    assert 'File "pipeline.py"' in error["traceback"]
    assert 'File "/' not in error["traceback"]
    assert runner.outputs("succeeds") == [None, None]


def test_a_traceback_holds_the_users_frames_and_reaches_the_log(runner):
    error = runner.error("raises")
    assert error["cause"] == "ValueError: boom"
    frames = [line.split()[-1] for line in error["traceback"].splitlines() if "File " in line]
    assert frames == ["raises", "divide", "raises"]
    assert 'raise ValueError("boom") from error' in error["traceback"]
    assert error["traceback"] in runner.log


def test_a_lazy_error_names_its_table_and_points_to_the_function(runner):
    error = runner.error("missing_column")
    assert error["cause"].startswith("table second: ColumnNotFoundError: unable to find column")
    assert "\n" not in error["cause"]
    assert "in missing_column\n    def missing_column():" in error["traceback"]


def test_a_callback_that_fails_late_shows_its_own_line(runner):
    traceback = runner.error("failing_callback")["traceback"]
    assert traceback.index("in failing_callback") < traceback.index("return 1 / 0")


def test_an_error_is_bounded_and_valid_text(runner):
    error = runner.error("long_message")
    assert error["cause"].startswith("ValueError: é")
    assert len(error["cause"].encode()) <= 4 << 10
    assert len(error["traceback"].encode()) <= 32 << 10


def test_attributes_have_a_limit(runner):
    assert runner.error("big_attribute")["code"] == "TOO_LARGE"


def test_a_failed_import_is_tried_afresh(runner):
    write_code(runner.bundle, "import absent", "broken.py")
    for _ in range(2):
        error = runner.run("f", file="broken.py")["error"]
        assert error["cause"] == "ModuleNotFoundError: No module named 'absent'"


def test_a_function_that_the_worker_does_not_find_fails_as_a_run(runner):
    error = runner.error("absent")
    assert (error["code"], error["cause"]) == (
        "FUNCTION_FAILED",
        "pipeline.py has no function 'absent'",
    )


@pytest.mark.parametrize("function", ["wider", "renamed"])
def test_frames_that_differ_are_told_how_to_concatenate(runner, function):
    error = runner.error(function)
    assert "frames that differ" in error["cause"]
    assert 'how="diagonal_relaxed"' in error["fix"]
    assert "Schema" not in error["cause"] + error["traceback"]


def test_the_way_out_uploads_the_corrected_code(runner):
    assert "Correct raises in" in runner.error("raises")["fix"]
