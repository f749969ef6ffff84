"""A throwaway Kafka broker on loopback, and a client for the tests' side of a topic.

The broker is noida-db, which speaks Kafka's protocol. `TEST_KAFKA_SERVERS=host:port` points the
`kafka` fixture at a real cluster instead, and `TEST_KAFKA_CONFIG` holds a JSON object of
librdkafka settings for it. Tests that stop a broker use `new_kafka`, which is always the stand-in.

    def test_a_message_is_published(tdk, kafka):
        topic = kafka.create_topic()
        kafka.send(topic, {"n": 1})
        shop = kafka.collection(tdk, "shop")
        publish(shop, topic=topic)
        shop.wait()
        assert shop.changes("messages")["n"].to_list() == [1]
"""

import importlib.util
import json
import os
import secrets
import socket
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

import pytest
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewPartitions, NewTopic

from harness.client import PROMPTLY
from harness.registry import any_registry
from harness.throwaway import Throwaway
from harness.waiting import PATIENCE_SECS, until

CONNECTION_TYPE = "kafka:KafkaStreamSrcConn"


def stream_code(name="feed", output="messages", rules=PROMPTLY, **source):
    """A stream publisher that passes on its messages. `source` is for `KafkaStreamSrc`."""
    return f"""
        from tabsdatak.conn.kafka import *

        @stream_publisher(KafkaStreamSrc(**{source!r}), [{output!r}], **{rules!r})
        def {name}(frames):
            return concat(frames, how="diagonal_relaxed")
    """


def publish(collection, *flags, name="feed", **arguments):
    """Register `stream_code`."""
    return collection.register(stream_code(name, **arguments), *flags, bundle=name)


def encoded(value):
    """A dict or list as JSON. Bytes, text and `None` go as they are."""
    return json.dumps(value) if isinstance(value, dict | list) else value


class Cluster:
    """What tests do to any Kafka cluster."""

    def __init__(self, servers, config=None):
        self.servers = servers
        self.config = config or {}

    def client_config(self, **settings):
        """For a client of confluent-kafka. `_` in a keyword stands for `.`."""
        own = {"bootstrap.servers": self.servers, "log_level": 0, "reconnect.backoff.max.ms": 200}
        return own | self.config | {key.replace("_", "."): each for key, each in settings.items()}

    def spec(self, conn_cfg=None, **more):
        """The `spec` of a connection file."""
        return {"servers": self.servers, "conn_cfg": self.config | (conn_cfg or {})} | more

    def collection(self, tdk, name, **spec):
        """Create or update a collection that is connected to this cluster."""
        return tdk.connected(name, CONNECTION_TYPE, self.spec(**spec))

    @cached_property
    def admin(self):
        return AdminClient(self.client_config())

    @cached_property
    def producer(self):
        return Producer(self.client_config(linger_ms=1))

    def create_topic(self, name=None, partitions=1, config=None):
        """Return the name, by default one that no other test has."""
        name = name or f"t{secrets.token_hex(5)}"
        topic = NewTopic(name, partitions, config=config or {})
        self.admin.create_topics([topic])[name].result(PATIENCE_SECS)
        self._await_partitions(name, partitions)
        return name

    def delete_topic(self, name):
        self.admin.delete_topics([name])[name].result(PATIENCE_SECS)
        self._await_partitions(name, 0)

    def add_partitions(self, name, total):
        self.admin.create_partitions([NewPartitions(name, total)])[name].result(PATIENCE_SECS)
        self._await_partitions(name, total)

    def delete_records(self, topic, below, partition=0):
        (deleted,) = self.admin.delete_records([TopicPartition(topic, partition, below)]).values()
        deleted.result(PATIENCE_SECS)

    def send(self, topic, *values, partition=0, producer=None, **fields):
        """Send each value, and wait until all are stored. `fields`: `key`, `headers`, ..."""
        producer = self.producer if producer is None else producer
        errors = []
        for value in values:
            producer.produce(
                topic,
                encoded(value),
                partition=partition,
                on_delivery=lambda error, _: errors.append(error),
                **fields,
            )
        assert producer.flush(PATIENCE_SECS) == 0
        assert not any(errors), errors

    def consumer(self, group="tests", **settings):
        return Consumer(self.client_config(group_id=group, enable_auto_commit=False, **settings))

    def messages(self, topic):
        """All that a topic of one partition holds."""
        with self.consumer(enable_partition_eof=True, fetch_wait_max_ms=10) as consumer:
            consumer.assign([TopicPartition(topic, 0, OFFSET_BEGINNING)])
            found = []
            while (message := consumer.poll(PATIENCE_SECS)).error() is None:
                found.append(message)
            assert message.error().code() == KafkaError._PARTITION_EOF, message.error()
            return found

    def group_offset(self, group, topic, partition=0):
        """What the consumer group has committed, or `None`."""
        with self.consumer(group) as consumer:
            (found,) = consumer.committed([TopicPartition(topic, partition)], PATIENCE_SECS)
        return found.offset if found.offset >= 0 else None

    def move_group(self, group, topic, offset, partition=0):
        with self.consumer(group) as consumer:
            consumer.commit(offsets=[TopicPartition(topic, partition, offset)], asynchronous=False)

    def forget_clients(self):
        """The next ones know nothing of earlier topics or connections."""
        vars(self).pop("admin", None)
        vars(self).pop("producer", None)

    def _await_partitions(self, name, count):
        def has_them():
            topic = self.admin.list_topics(timeout=PATIENCE_SECS).topics.get(name)
            return len(topic.partitions if topic else ()) == count

        until(has_them, f"{name} to have {count} partitions")
        vars(self).pop("producer", None)


class Kafka(Cluster, Throwaway):
    """The stand-in broker. It runs inside a `with` block and is erased after it.

    `port` lets one broker take the place of another. It saves its topics on `stop`, and may lose
    what is sent to it meanwhile.
    """

    def __init__(self, port=None):
        self.port = port or self._reserve_port()
        super().__init__(f"127.0.0.1:{self.port}")

    def start(self):
        # The binary itself: ending the package's Python wrapper would leave it running.
        program = Path(importlib.util.find_spec("noida_db").origin).with_name("noida-db")
        if not os.access(program, os.X_OK):
            program.chmod(0o755)
        command = [program, "start", "--only", "kafka", "--host", "127.0.0.1"]
        command += ["--kafka-port", str(self.port), "--data-dir", self.data]
        self._launch(command)

    def _end(self, how):
        self.forget_clients()
        super()._end(how)

    def _is_ready(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


@pytest.fixture(scope="session")
def kafka():
    """The cluster that tests share. Each makes topics of its own."""
    if servers := os.environ.get("TEST_KAFKA_SERVERS"):
        yield Cluster(servers, json.loads(os.environ.get("TEST_KAFKA_CONFIG", "{}")))
    else:
        with Kafka() as broker:
            yield broker


@pytest.fixture
def new_kafka():
    """Starts a stand-in broker for this test alone. Takes the arguments of `Kafka`."""
    with ExitStack() as brokers:
        yield lambda **options: brokers.enter_context(Kafka(**options))


@pytest.fixture
def registry():
    with any_registry() as running:
        yield running
