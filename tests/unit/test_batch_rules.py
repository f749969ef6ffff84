import json
from pathlib import Path

import pytest

from tabsdatak.api import ApiException, stream_publisher
from tabsdatak.conn.postgres import PostgresCdcStreamSrc

CASES = json.loads((Path(__file__).parents[1] / "cases/batch_rules.json").read_text())
SOURCE = PostgresCdcStreamSrc(["t"], "slot", "full")


def python_value(value):
    """JSON has no NaN or infinity, so the cases spell them `{"float": "nan"}`."""
    return float(value["float"]) if isinstance(value, dict) else value


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_shared_case(case):
    rules = {name: python_value(value) for name, value in case["rules"].items()}
    code = None
    try:
        stream_publisher(SOURCE, ["out"], **rules)
    except ApiException as error:
        code, message = error.code, str(error)
    assert code == case["error"]
    assert code is None or message.startswith(f"{code}: ")


def test_flush_interval_warns_at_the_users_line():
    with pytest.warns(DeprecationWarning, match="batch_max_secs=300") as caught:
        stream_publisher(SOURCE, ["out"], flush_interval_mins=5)
    assert [each.filename for each in caught] == [__file__]
