"""What `KafkaStreamSrc` checks by itself, and what it hands to the server."""

from datetime import date, datetime
from decimal import Decimal

import polars as pl
import pytest

from tabsdatak.api import ApiException
from tabsdatak.conn.kafka import KafkaStreamSrc, Protobuf


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"topic": ""}, "topic is required"),
        ({"topic": [1]}, "topic must be a list"),
        ({"data_format": "xml"}, "data_format"),
        ({"data_format": "bytes", "schema": "{}"}, "takes no schema"),
        ({"data_format": "avro", "schema": {"type": "record"}}, "only JSON takes a dict"),
        ({"schema": {"type": "object"}}, "the field 'type'"),
        ({"schema": {"n": pl.List(pl.Categorical)}}, "the field 'n'"),
        ({"schema": {"n": pl.Decimal}}, "with all its arguments"),
        *(
            ({"schema": {"n": dtype}}, "the field 'n'")
            for dtype in (Decimal, list, dict, None, pl.Enum(["a"]), pl.Array(pl.Int8, 2))
        ),
        ({"dlq_topic": "t"}, "also a source topic"),
        ({"start_from": "full"}, "start_from"),
    ],
)
def test_a_mistake_is_refused_with_its_cause(arguments, message):
    with pytest.raises(ApiException, match=message):
        KafkaStreamSrc(**{"topic": "t"} | arguments)


def test_arguments_may_be_given_by_position():
    assert KafkaStreamSrc(Protobuf("Order"), "", "^t", "bad")._settings() == {
        "data_format": {"protobuf": "Order"},
        "schema": None,
        "topic": ["^t"],
        "dlq_topic": "bad",
        "src_cfg": {},
        "start_from": "head",
    }


def test_a_polars_schema_serves_as_the_dict():
    schema = pl.Schema({"at": pl.Datetime("us"), "n": pl.Int8})
    bare = {"at": pl.Datetime, "n": pl.Int8}
    columns = [
        {"name": "at", "kind": {"Datetime": "us"}, "zone": None},
        {"name": "n", "kind": "Int8"},
    ]
    for given in (schema, bare):
        assert KafkaStreamSrc(schema=given, topic="t")._settings()["schema"] == {"columns": columns}


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        (None, ""),
        ({"a": int, "b": float, "c": str}, {"a": pl.Int64, "b": pl.Float64, "c": pl.String}),
        ({"a": date, "b": datetime}, {"a": pl.Date, "b": pl.Datetime("us")}),
        ({"a": list[bool]}, {"a": pl.List(pl.Boolean)}),
        ({"a": pl.Struct({"b": bytes})}, {"a": pl.Struct({"b": pl.Binary})}),
    ],
)
def test_python_spellings_mean_the_same(given, meant):
    one, other = (KafkaStreamSrc(schema=each, topic="t")._settings() for each in (given, meant))
    assert one == other
