"""What becomes of a Kafka message in each format."""

import io
import json
from datetime import UTC, date, datetime
from decimal import Decimal

import fastavro
import polars as pl
from google.protobuf.api_pb2 import Mixin

from e2e.kafka_helpers import KAFKA, failure_with, numbered, problems, published, so_far
from harness import until
from harness.kafka import publish
from harness.registry import StandIn
from harness.tables import Code

MOMENT = datetime(2030, 1, 2, 3, 4, 5, 6000, UTC)
MIXIN = 'syntax = "proto3"; package api; message Mixin { string name = 1; string root = 2; }'


def fields(frame):
    return frame.select(pl.exclude(f"^{KAFKA}.*$"))


def record(name="Row", /, **types):
    listed = [{"name": field, "type": of} for field, of in types.items()]
    return {"type": "record", "name": name, "fields": listed}


def avro(schema, value):
    written = io.BytesIO()
    fastavro.schemaless_writer(written, schema, value)
    return written.getvalue()


def test_null_and_empty_stay_apart_and_the_envelope_is_whole(tdk, kafka):
    topic, dlq = kafka.create_topic(), kafka.create_topic()
    headers = [("h", b"1"), ("h", b"2"), ("z", None)]
    kafka.send(topic, None, b"", key=b"k")
    kafka.send(topic, {"n": 1}, timestamp=int(MOMENT.timestamp() * 1000))
    kafka.send(topic, {"n": 2}, key=b"\xff\x00", headers=headers)
    kafka.send(topic, {}, key=b"")
    shop = kafka.collection(tdk, "shop")
    publish(shop, topic=topic, dlq_topic=dlq)
    publish(shop, name="raw", output="values", topic=topic, data_format="bytes")

    assert published(shop, "value", "raw", "values") == [None, b"", b'{"n": 1}', b'{"n": 2}', b"{}"]
    shop.wait()
    rows = shop.changes("messages").rename(lambda name: name.removeprefix(KAFKA))
    assert rows.select("n", "offset", "key", "tombstone").rows() == [
        (None, 0, b"k", True),
        (1, 2, None, False),
        (2, 3, b"\xff\x00", False),
        (None, 4, b"", False),
    ]
    assert rows.select("topic", "partition", "timestamp").row(1) == (topic, 0, MOMENT)
    listed = [{"key": key, "value": value} for key, value in headers]
    assert rows["headers"].to_list() == [[], [], listed, []]
    assert [letter.value() for letter in kafka.messages(dlq)] == [b""]


def test_json_takes_the_types_of_a_dict(tdk, kafka):
    topic = kafka.create_topic()
    schema = """{
        "at": pl.Datetime("ms", "Europe/Paris"), "day": pl.Date, "price": pl.Decimal(6, 2),
        "items": pl.List(pl.Struct({"n": pl.UInt8})), "absent": pl.String,
    }"""
    message = {"at": MOMENT.isoformat(), "day": "2030-01-02", "price": 0.1, "items": numbered(255)}
    kafka.send(topic, message | {"surprise": 1})
    shop = kafka.collection(tdk, "shop")
    publish(shop, topic=topic, schema=Code(" ".join(schema.split())))
    shop.wait()

    rows = fields(shop.changes("messages"))
    assert rows.rows() == [(MOMENT, MOMENT.date(), Decimal("0.10"), numbered(255), None)]
    assert rows.schema == eval(schema)
    assert '"surprise"' in shop.stream()["warnings"][0]


def test_inferred_types_outlast_the_reader(tdk, kafka, server):
    topic = kafka.create_topic()
    kafka.send(topic, {"n": 0.5, "tags": [], "none": None, "more": {}}, {"tags": ["a"]})
    shop = kafka.collection(tdk, "shop")
    publish(shop, topic=topic)
    shop.wait()
    server.restart()
    kafka.send(topic, {"n": 1, "more": {"x": True}})

    assert published(shop) == [0.5, None, 1.0]
    assert fields(shop.read("messages")).schema == {
        "n": pl.Float64,
        "tags": pl.List(pl.String),
        "none": pl.Null,
        "more": pl.Struct({"x": pl.Boolean}),
    }


def test_avro_and_protobuf_need_no_registry_if_they_have_a_schema(tdk, kafka):
    decimal = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 3}
    schema = record(
        at={"type": "long", "logicalType": "timestamp-micros"},
        day={"type": "int", "logicalType": "date"},
        price=["null", decimal],
        state={"type": "enum", "name": "State", "symbols": ["NEW", "PAID"]},
    )
    row = {"at": MOMENT, "day": date(1969, 1, 1), "price": Decimal("-1.250"), "state": "PAID"}
    avros, protos = kafka.create_topic(), kafka.create_topic()
    kafka.send(avros, avro(schema, row))
    kafka.send(protos, Mixin(name="é").SerializeToString())
    shop = kafka.collection(tdk, "shop")
    publish(shop, topic=avros, data_format="avro", schema=json.dumps(schema))
    protobuf = {"data_format": Code('Protobuf("Mixin")'), "schema": MIXIN}
    publish(shop, name="protos", output="mixins", topic=protos, **protobuf)

    shop.wait()
    assert fields(shop.changes("messages")).to_dicts() == [row]
    shop.wait("protos")
    assert fields(shop.changes("mixins")).to_dicts() == [{"name": "é", "root": ""}]


def test_each_run_of_one_writer_schema_is_a_frame(tdk, kafka, registry):
    first, second = record(a="long", b="string"), record(b="string", c="boolean", a="long")
    headers = {id(schema): registry.register(schema) for schema in (first, second)}
    topic = kafka.create_topic()
    for n, schema in enumerate([first, second, second, first]):
        kafka.send(topic, headers[id(schema)] + avro(schema, {"a": n, "b": str(n), "c": True}))
    shop = kafka.collection(tdk, "shop", schema_registry=registry.spec())
    shop.register(f"""
        from tabsdatak.conn.kafka import KafkaStreamSrc

        @stream_publisher(KafkaStreamSrc("avro", "", {topic!r}), ["messages"], batch_max_secs=600)
        def feed(frames):
            numbered = [frame.with_columns(frame=lit(n)) for n, frame in enumerate(frames)]
            return concat(numbered, how="diagonal")
    """)
    reader = json.dumps(record(b="string", a="double"))
    publish(shop, name="read", output="resolved", topic=topic, data_format="avro", schema=reader)

    shop.wait()
    assert shop.read("messages").select("frame", "a", "b", "c").rows() == [
        (0, 0, "0", None),
        (1, 1, "1", True),
        (1, 2, "2", True),
        (2, 3, "3", None),
    ]
    shop.wait("read")
    assert fields(shop.changes("resolved")).rows() == [(str(n), float(n)) for n in range(4)]


def test_registered_schemas_may_refer_to_others(tdk, kafka, registry):
    inner = record("Inner", name="string")
    outer = 'syntax = "proto3"; import "mixin.proto"; message Outer { api.Mixin inner = 1; }'
    mixin = Mixin(name="x").SerializeToString()
    properties = {"type": "object", "properties": {"name": {"type": "string"}}}
    referring = {"type": "object", "properties": {"inner": {"$ref": "inner.json"}}}
    messages = {
        "avro": registry.register(record(inner="Inner"), "AVRO", {"Inner": inner})
        + avro(inner, {"name": "x"}),
        Code('Protobuf("Outer")'): registry.register(outer, "PROTOBUF", {"mixin.proto": MIXIN})
        + bytes([0, 0x0A, len(mixin)])
        + mixin,
        "json": registry.register(referring, "JSON", {"inner.json": properties})
        + b'{"inner": {"name": "x"}}',
    }
    shop = kafka.collection(tdk, "shop", schema_registry=registry.spec())
    for number, (data_format, message) in enumerate(messages.items()):
        name, topic = f"feed{number}", kafka.create_topic()
        kafka.send(topic, message)
        publish(shop, name=name, output=name, topic=topic, data_format=data_format)
        assert [inner["name"] for inner in published(shop, "inner", name, name)] == ["x"]


def test_a_failing_registry_makes_no_message_bad(tdk, kafka):
    topic, dlq, schema = kafka.create_topic(), kafka.create_topic(), record(n="int")
    with StandIn(login=("reader", "hunter2:@")) as failing:
        unknown = b"\0" + (999).to_bytes(4) + b"\0"
        kafka.send(topic, failing.register(schema) + avro(schema, {"n": 1}), unknown)
        failing.failing = 503
        shop = kafka.collection(tdk, "shop", schema_registry=failing.spec())
        publish(shop, topic=topic, data_format="avro", dlq_topic=dlq)
        failure_with(shop, "SOURCE_UNAVAILABLE", "answered 503")
        for status, code, text in [
            (0, "SOURCE_UNAVAILABLE", "connection closed"),
            (404, "SOURCE_SETUP", "answered 404"),
            (401, "SOURCE_LOGIN", "answered 401"),
        ]:
            failing.failing = status
            failure_with(shop, code, text)
        assert list(problems(shop)) == ["schema registry"]
        assert kafka.messages(dlq) == []

        failing.failing = None
        until(lambda: so_far(shop) == [1], "the reader to try again")
        shop.wait()
    assert [letter.value() for letter in kafka.messages(dlq)] == [unknown]
    assert "hunter2" not in tdk.server.log + shop.run("stream logs --name feed").stdout
