"""Where a Kafka stream starts, what it follows, and when it must stop."""

import time

import pytest
from confluent_kafka import Producer

from e2e.kafka_gateway import FETCH, METADATA, Gateway
from e2e.kafka_helpers import KAFKA, failure_with, lost, numbered, published, so_far
from harness import until
from harness.kafka import publish
from harness.waiting import PATIENCE_SECS


def test_only_committed_messages_are_read_and_markers_are_no_lag(tdk, kafka):
    topic = kafka.create_topic()
    # The stand-in reports an abort even to a fetch that starts after it, and any client then drops
    # that producer's later messages. So another producer aborts.
    producer, aborting = (Producer(kafka.client_config(transactional_id=topic + n)) for n in "12")
    for each in (producer, aborting):
        each.init_transactions(PATIENCE_SECS)
    for name, each, end in [
        ("a", producer, producer.commit_transaction),
        ("b", aborting, aborting.abort_transaction),
        ("c", producer, producer.commit_transaction),
        ("d", producer, lambda: None),
    ]:
        each.begin_transaction()
        kafka.send(topic, {"n": name}, producer=each)
        end()
    shop = kafka.collection(tdk, "shop")
    publish(shop, topic=topic)
    assert published(shop) == ["a", "c"]

    producer.commit_transaction()
    until(lambda: published(shop) == ["a", "c", "d"], "the open transaction's message")
    shop.stream_when(lambda s: s["lag"] == 0 and s["position"] == f"{topic}[0]=8")


@pytest.mark.both_modes
def test_the_catalog_decides_where_each_partition_starts(tdk, kafka, server):
    topic = kafka.create_topic(partitions=2)
    kafka.send(topic, {"n": "old"}, partition=1)
    shop = kafka.collection(tdk, "shop", group_id=topic)
    publish(shop, topic=topic, start_from="tail")
    shop.stream_when(lambda stream: stream["position"])
    server.kill()

    kafka.send(topic, {"n": "m1"})
    kafka.add_partitions(topic, 3)
    kafka.send(topic, {"n": "m2"}, partition=2)
    kafka.move_group(topic, topic, 1)
    kafka.move_group(topic, topic, 0, partition=1)
    server.start()
    assert sorted(published(shop)) == ["m1", "m2"]

    kafka.add_partitions(topic, 4)
    kafka.send(topic, {"n": "m3"}, partition=3)
    assert sorted(published(shop)) == ["m1", "m2", "m3"]
    until(lambda: kafka.group_offset(topic, topic, 3) == 1, "the group to get the offset")
    assert "kafka-consumer-groups.sh" in shop.run("fn delete --name feed").stdout


def test_a_pattern_takes_in_new_topics_and_warns_of_deleted_ones(tdk, kafka):
    first, named = kafka.create_topic(), kafka.create_topic()
    kafka.send(first, {"n": 0})
    shop = kafka.collection(tdk, "shop")
    publish(shop, topic=[f"^{first}", named], start_from="tail")
    assert published(shop) == []

    later = kafka.create_topic(f"{first}.later")
    for n, topic in enumerate([first, named, later], 1):
        kafka.send(topic, {"n": n})
    # Found without anyone waiting for it.
    until(lambda: len(so_far(shop)) == 3, "the new topic's message")
    rows = shop.changes("messages").select("n", f"{KAFKA}topic").sort("n").rows()
    assert rows == [(1, first), (2, named), (3, later)]

    kafka.delete_topic(later)
    kafka.send(first, {"n": 4})
    assert sorted(published(shop)) == [1, 2, 3, 4]
    assert f"{later} is gone" in "".join(shop.stream()["warnings"])


@pytest.fixture
def at_five(tdk, kafka):
    """A stream whose next offset is 5, and its topic."""
    topic = kafka.create_topic()
    kafka.send(topic, *numbered(*range(5)))
    shop = kafka.collection(tdk, "shop")
    publish(shop, topic=topic)
    shop.wait()
    return shop, topic


def test_retention_loses_the_position_only_if_it_takes_an_unread_message(at_five, kafka):
    shop, topic = at_five
    shop.run("stream disable --name feed")
    kafka.delete_records(topic, below=5)
    shop.run("stream enable --name feed")
    shop.wait()

    shop.run("stream disable --name feed")
    kafka.send(topic, *numbered(5, 6, 7, 8))
    kafka.delete_records(topic, below=8)
    shop.run("stream enable --name feed")
    lost(shop, "has deleted the offsets below 8")
    assert so_far(shop) == [0, 1, 2, 3, 4]


def test_a_topic_that_is_created_again_is_a_lost_position(at_five, kafka):
    shop, topic = at_five
    kafka.delete_topic(topic)
    lost(shop, "has been deleted")
    kafka.create_topic(topic)
    failure_with(shop, "LOST_POSITION", "now ends at 0")
    kafka.send(topic, *numbered(*range(9)))
    failure_with(shop, "LOST_POSITION", "is not the log that the stream has read, at offset 4")
    assert so_far(shop) == [0, 1, 2, 3, 4]


def test_a_running_stream_notices_that_its_broker_has_other_messages(tdk, new_kafka):
    broker, other = new_kafka(), new_kafka()
    for each, count in ((broker, 2), (other, 5)):
        each.send(each.create_topic("t"), *numbered(*range(count)))
    other.stop()
    shop = broker.collection(tdk, "shop")
    publish(shop, topic="t")
    shop.wait()

    broker.stop()
    other.port = broker.port
    other.start()
    lost(shop, "is not the log")
    assert so_far(shop) == [0, 1]


def test_ids_epochs_and_checksums_are_checked(tdk, new_kafka):
    broker = new_kafka()
    topic = broker.create_topic()
    broker.send(topic, {"n": 1})
    cluster = broker.admin.list_topics(timeout=PATIENCE_SECS).cluster_id.encode()
    with Gateway(broker) as gateway:
        gateway.set_topic_id(topic, "A")
        gateway.set_leader_epoch(3)
        shop = broker.collection(tdk, "shop", servers=gateway.servers)
        publish(shop, topic=topic)
        shop.wait()

        gateway.set_topic_id(topic, "B")
        failure_with(shop, "LOST_POSITION", "deleted and created again")
        gateway.rewrites[METADATA] = (cluster, cluster[::-1])
        failure_with(shop, "LOST_POSITION", "another cluster")
        gateway.set_leader_epoch(4)
        gateway.set_topic_id(topic, "A")
        failure_with(shop, "LOST_POSITION", "unclean leader election")

        shop.run("stream disable --name feed")
        broker.send(topic, {"n": 2})
        gateway.rewrites[FETCH] = (b'"n": .', b'"n": 9')
        shop.run("stream enable --name feed")
        failure_with(shop, "SOURCE_PROTOCOL", "CRC")

        gateway.set_leader_epoch(3)
        shop.run("stream enable --name feed")
        assert published(shop) == [1, 2]


def test_lag_is_the_age_of_the_last_message_read(tdk, new_kafka):
    broker, an_hour_ago = new_kafka(), int(time.time() - 3600) * 1000
    topic = broker.create_topic()
    broker.send(topic, {"n": 1}, timestamp=an_hour_ago)
    with Gateway(broker) as gateway:
        shop = broker.collection(tdk, "shop", servers=gateway.servers)
        publish(shop, topic=topic)
        shop.wait()
        assert shop.stream()["lag"] == 0

        with gateway.holding_messages():
            broker.send(topic, {"n": 2})
            shop.run("stream wait --name feed --timeout 1", status=7)
            shop.stream_when(lambda stream: stream["lag"] >= 3600)
        assert published(shop) == [1, 2]
        shop.stream_when(lambda stream: stream["lag"] == 0)
