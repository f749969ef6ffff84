"""Mistakes in a function's declaration get one clear error, and change nothing."""

import pytest

from e2e.common import COUNT
from harness import Tdk

SOURCE = 'PostgresCdcStreamSrc(["t"], "feed", "full")'


def declared(decorator, signature="(frame)"):
    return f"@{decorator}\ndef mistaken{signature}:\n    return None\n"


def cron(arguments):
    return declared(f'transformer(["numbers"], ["out"], CronTrigger({arguments}))')


def stream(rules, signature="(frame)"):
    return declared(f'stream_publisher({SOURCE}, ["out"], {rules})', signature)


# Each mistake, and the words that its error must hold.
MISTAKES = {
    "too few parameters": (declared('transformer(["numbers"], ["out"])', "()"), ["0 parameters"]),
    "too many parameters": (
        declared('transformer(["numbers"], ["out"])', "(a, b, c)"),
        ["mistaken", "3 parameters", "1 input"],
    ),
    "ctx on a stream": (stream("batch_max_rows=1", "(frame, ctx)"), ["`ctx`"]),
    "a wrong return annotation": (
        declared('transformer([], ["out"])', "() -> tuple[TableFrameSpec, TableFrameSpec]"),
        ["2 values", "1 output"],
    ),
    "no output": (declared('transformer(["numbers"], [])'), ["output_tables is empty"]),
    "a bad table name": (
        declared('transformer(["numbers"], ["9lives"])'),
        ["not a valid table name"],
    ),
    "an output in another collection": (
        declared('transformer(["numbers"], ["a/b"])'),
        ["own collection"],
    ),
    "a bad selector": (declared('transformer(["numbers@LAST"], ["out"])'), ["LAST", "HEAD"]),
    "a backward range": (declared('transformer(["numbers@HEAD..HEAD^"], ["out"])'), ["HEAD.."]),
    "a second writer": (declared('transformer([], ["numbers"])', "()"), ["numbers", "lab/count"]),
    "a missing trigger table": (
        declared('transformer(["numbers"], ["out"], TablesTrigger(tables=["absent"]))'),
        ["absent"],
    ),
    "a bad cron mask": (cron('"61 * * * *"'), ["61 * * * *"]),
    "a cron mask that never fires": (cron('"0 0 30 2 *"'), ["0 0 30 2 *"]),
    "a cron interval of nothing": (cron('"@every 0s"'), ["@every 0s"]),
    "a bad time zone": (cron('"@daily", timezone="Mars/Olympus"'), ["Mars/Olympus"]),
    "a batch time under the floor": (stream("batch_max_secs=5"), ["API_29", "at least 60"]),
    "two styles of batch rule": (stream("flush_interval_mins=1, batch_max_rows=1"), ["API_30"]),
    "a stream without a connection": (stream("batch_max_rows=1"), ["INVALID_CONNECTION"]),
    "too many outputs": (
        declared('transformer(["numbers"], [f"t{n}" for n in range(1001)])'),
        ["limit is 1,000"],
    ),
    "a syntax error": ("def broken(:", ["SyntaxError", "functions.py"]),
    "no function": ("", ["declares no function"]),
}


@pytest.fixture(scope="module")
def lab(module_server):
    """One server for all these cases, which is itself the test that they leave it unharmed."""
    lab = Tdk(module_server).collection("lab")
    lab.register(COUNT)
    return lab


@pytest.mark.parametrize(("source", "words"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_is_refused(lab, source, words):
    error = lab.refusal(source)

    for word in words:
        assert word in error
    assert [function["name"] for function in lab.json("fn list")] == ["count"]
    assert [table["name"] for table in lab.json("table list")] == ["numbers"]


def test_a_cycle_is_refused_and_printed(tdk):
    ring = tdk.collection("ring")
    chain = """
        @transformer([{first_input}], ["a"])
        def make_a({parameter}): ...

        @transformer(["a"], ["b"])
        def make_b(a): ...

        @transformer(["b"], ["c"])
        def make_c(b): ...
    """
    closed = chain.format(first_input='"c"', parameter="c")
    at_once = ring.refusal(closed)
    ring.register(chain.format(first_input="", parameter=""))
    by_update = ring.refusal(closed, "--update")

    for error in (at_once, by_update):
        assert "TRIGGER_CYCLE" in error
        assert all(f"ring/make_{table}" in error for table in "abc")
    assert ring.trigger("make_a")["status"] == "committed"


def test_an_input_that_does_not_exist_yet_draws_a_warning(tdk):
    early = tdk.collection("early")
    source = declared('transformer(["x"], ["y"], CronTrigger("@yearly"))')

    registered = early.run("fn register --path", early.write(source))

    assert "early/x" in registered.stderr


def test_a_setting_without_effect_draws_a_warning_and_an_unknown_one_is_refused(shop):
    def with_setting(key):
        source = f'PostgresCdcStreamSrc(["t"], "feed", "full", src_cfg={{"{key}": 1}})'
        return declared(f'stream_publisher({source}, ["out"], batch_max_rows=1)')

    assert "colour" in shop.refusal(with_setting("colour"))
    registered = shop.run("fn register --path", shop.write(with_setting("tabsdata.colour")))
    assert "tabsdata.colour" in registered.stderr
