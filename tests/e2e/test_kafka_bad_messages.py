"""A bad message stops the stream or becomes a dead letter, and costs no other message."""

from e2e.kafka_helpers import failure_with, problems, published, so_far
from harness import until
from harness.kafka import publish
from harness.tables import Code

SCHEMA = Code('{"n": pl.Int64, "p": pl.Decimal(6, 2)}')
ALMOST = [b'{"n":2.5}', b'{"n":1e30}', b'{"p":1.005}', b'{"n":1}{"n":2}', b'{"n":']


def test_json_that_almost_fits_is_one_bad_message_each(tdk, kafka):
    topic, dlq = kafka.create_topic(), kafka.create_topic()
    kafka.send(topic, {"n": 9007199254740993}, *ALMOST, {"n": 3})
    shop = kafka.collection(tdk, "shop")
    publish(shop, topic=topic, schema=SCHEMA)

    error = failure_with(shop, "BAD_MESSAGE", f"topic {topic}, partition 0, offset 1")
    assert 'field "n": 2.5' in error
    until(lambda: so_far(shop) == [9007199254740993], "the message before it")
    shop.run("stream skip --name feed --yes")
    failure_with(shop, "BAD_MESSAGE", "offset 2")
    assert "offset 1 was skipped" in shop.stream()["warnings"][0]

    publish(shop, "--update", topic=topic, schema=SCHEMA, dlq_topic=dlq)
    assert published(shop) == [9007199254740993, 3]
    assert [letter.value() for letter in kafka.messages(dlq)] == ALMOST[1:]
    assert dlq in shop.stream()["warnings"][1]


def test_a_letter_that_cannot_be_stored_stops_the_stream_before_it(tdk, kafka):
    topic = kafka.create_topic()
    dlq = f"{topic}.bad"
    kafka.send(topic, {"n": 1}, "x" * 2000, {"n": 2})
    shop = kafka.collection(tdk, "shop")
    publish(shop, topic=topic, dlq_topic=dlq)
    failure_with(shop, "BAD_MESSAGE", f"the topic {dlq} does not exist")
    assert f"--create --topic {dlq}" in problems(shop)[f"dlq_topic {dlq}"]

    kafka.create_topic(dlq, config={"max.message.bytes": "1000"})
    failure_with(shop, "BAD_MESSAGE", "max.message.bytes")
    assert (so_far(shop), shop.stream()["position"]) == ([1], f"{topic}[0]=1")

    publish(shop, "--update", topic=topic, dlq_topic=kafka.create_topic())
    assert published(shop) == [1, 2]


def test_a_crash_may_repeat_a_letter_but_no_row(tdk, kafka, server):
    topic, dlq = kafka.create_topic(), kafka.create_topic()
    shop = kafka.collection(tdk, "shop")
    publish(shop, topic=topic, dlq_topic=dlq, rules={"batch_max_secs": 600})
    shop.wait()
    kafka.send(topic, {"n": 1})
    kafka.send(topic, b"\xff\x00", key=b"\x00", headers=[("own", b"1")])
    kafka.send(topic, {"n": 2})
    until(lambda: kafka.messages(dlq), "the letter")
    assert shop.stream()["position"] == f"{topic}[0]=0"
    server.restart()

    assert published(shop) == [1, 2]
    letters = kafka.messages(dlq)
    assert [(letter.key(), letter.value()) for letter in letters] == [(b"\x00", b"\xff\x00")] * 2
    headers = dict(letters[-1].headers())
    assert b"JSON" in headers.pop("tabletide.error")
    assert headers == {
        "own": b"1",
        "tabletide.topic": topic.encode(),
        "tabletide.partition": b"0",
        "tabletide.offset": b"1",
    }
