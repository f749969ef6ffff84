"""Connecting to Kafka, and being told what is missing."""

import ssl
import subprocess

import pytest

from e2e.kafka_gateway import Gateway
from e2e.kafka_helpers import failure_with, problems, published
from harness.kafka import publish, stream_code

PASSWORD = "hunter2 ,=é"


def test_the_template_is_a_valid_connection_file(tdk):
    template = tdk.run("connection template --type kafka").stdout
    file = tdk.write("kafka.yaml", template)
    tdk.run("collection create --name shop --conn-file", file, env={"KAFKA_PASSWORD": PASSWORD})

    shown = tdk.run("collection get --name shop").stdout
    assert "KafkaStreamSrcConn" in shown
    assert "hunter2" not in shown


def test_registration_refuses_what_could_never_be_read(tdk, kafka):
    shop = kafka.collection(tdk, "shop")
    for source, cause in [
        ({"topic": "^orders", "dlq_topic": "orders.bad"}, "is also a source topic"),
        ({"topic": "t", "data_format": "avro", "schema": "{}"}, "it is not an Avro schema"),
        ({"topic": "t", "src_cfg": {"max_rows": 1}}, "tabsdata.kafka.buffer.max_rows"),
    ]:
        assert cause in shop.refusal(stream_code(**source))


def test_connection_check_lists_each_unmet_prerequisite(tdk, kafka, dead_port):
    topic = kafka.create_topic()
    missing = f"{topic}.missing"
    shop = kafka.collection(tdk, "shop", conn_cfg={"auto.offset.reset": "latest"})
    assert problems(shop) == {}
    code = stream_code(topic=[topic, missing, "^nothing"], data_format="avro")
    warned = shop.run("fn register --path", shop.write(code)).stderr
    assert '"auto.offset.reset" has no effect' in warned

    found = problems(shop)
    assert list(found) == ["schema", f"topic {missing}", "topic ^nothing"]
    assert f"--create --topic {missing}" in found[f"topic {missing}"]
    failure_with(shop, "SOURCE_SETUP", "has no schema registry")

    publish(shop, "--update", topic=[topic, missing])
    failure_with(shop, "SOURCE_SETUP", f"{missing} does not exist")
    kafka.send(kafka.create_topic(missing), {"n": 1})
    assert published(shop) == [1]
    assert problems(shop) == {}

    shop.run("stream disable --name feed")
    kafka.collection(tdk, "shop", servers=f"127.0.0.1:{dead_port}")
    assert "Connection refused" in problems(shop)["connection"]


@pytest.fixture
def tls(tmp_path):
    """A server's context, and the file of its self-signed certificate."""
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    subprocess.run(
        [
            *["openssl", "req", "-x509", "-noenc", "-newkey", "ed25519", "-days", "2"],
            *["-subj", "/CN=broker", "-addext", "subjectAltName=IP:127.0.0.1"],
            *["-keyout", key, "-out", certificate],
        ],
        check=True,
        capture_output=True,
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    return context, certificate


def test_sasl_over_tls(tdk, new_kafka, tls):
    broker, (context, certificate) = new_kafka(), tls
    topic, dlq = broker.create_topic(), broker.create_topic()
    broker.send(topic, {"n": 1}, "bad")
    trusting = {"ssl.ca.location": certificate}

    def connect(conn_cfg, password=PASSWORD):
        credentials = {"user": "reader", "password": password}
        spec = {"servers": gateway.servers, "credentials": credentials, "conn_cfg": conn_cfg}
        return broker.collection(tdk, "shop", **spec)

    with Gateway(broker, context, login=("reader", PASSWORD)) as gateway:
        untrusted = problems(connect({"security.protocol": "SASL_SSL"}))
        assert "certificate verify failed" in untrusted["connection"]
        for mechanism in ("PLAIN", "SCRAM-SHA-512"):
            assert problems(connect(trusting | {"sasl.mechanism": mechanism})) == {}

        shop = connect(trusting, password="hunter2 but wrong")
        publish(shop, topic=topic, dlq_topic=dlq)
        error = failure_with(shop, "SOURCE_LOGIN", "Wrong login")
        connect(trusting)
        assert published(shop) == [1]
    assert len(broker.messages(dlq)) == 1
    assert "hunter2" not in error + tdk.server.log + shop.run("stream logs --name feed").stdout
