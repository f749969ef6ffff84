"""Passwords, TLS, and what a wrong connection says."""

import subprocess

import pytest

from e2e.common import NO_RETRIES, batches, insert
from e2e.postgres_helpers import failure, follow, logged
from harness import Postgres

pytestmark = pytest.mark.server(**NO_RETRIES)

HBA = """
host      all md5      127.0.0.1/32 md5
host      all clear    127.0.0.1/32 password
hostnossl all plain    127.0.0.1/32 scram-sha-256
hostssl   all holder   127.0.0.1/32 cert
hostssl   all postgres 127.0.0.1/32 scram-sha-256
"""


def self_signed(folder, name):
    """A certificate as `openssl req -x509` makes it by default, and its key."""
    certificate, key = folder / f"{name}.crt", folder / f"{name}.key"
    subprocess.run(
        [
            *["openssl", "req", "-x509", "-noenc", "-newkey", "rsa:2048", "-sha384", "-days", "2"],
            *["-subj", f"/CN={name}", "-addext", f"subjectAltName=DNS:{name}"],
            *["-keyout", key, "-out", certificate],
        ],
        check=True,
        capture_output=True,
    )
    return certificate, key


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """The server's own certificate, and a client's."""
    folder = tmp_path_factory.mktemp("certificates")
    (root, root_key), (holder, key) = (self_signed(folder, n) for n in ("localhost", "holder"))
    return {"root": root, "root_key": root_key, "holder": holder, "key": key}


@pytest.fixture(scope="module")
def secure(files):
    """A cluster with TLS and a role for each way to log in."""
    names = {"server.crt": "root", "server.key": "root_key", "clients.crt": "holder"}
    texts = {name: files[file].read_text() for name, file in names.items()}
    with Postgres({"ssl": "on", "ssl_ca_file": "clients.crt"}, hba=HBA, files=texts) as cluster:
        create = f"CREATE ROLE {{}} LOGIN SUPERUSER PASSWORD '{cluster.password}'".format
        cluster.admin.execute(
            *map(create, ["clear", "plain", "holder"]),
            "SET password_encryption = md5",
            create("md5"),
        )
        yield cluster


@pytest.fixture
def secure_db(secure):
    db = secure.create_database()
    db.execute("CREATE TABLE t (id int PRIMARY KEY, v text)")
    yield db
    db.drop()


def uri(db, files, host, query):
    return f"postgres://{host}:{db.cluster.port}/{db.name}?{query.format(**files)}"


@pytest.mark.parametrize(
    ("user", "query", "encrypted"),
    [
        ("postgres", "sslmode=verify-full&sslrootcert={root}&channel_binding=require", True),
        ("postgres", "sslmode=allow", True),
        ("plain", "sslmode=prefer", False),
        ("md5", "sslmode=require", True),
        ("clear", "sslmode=disable", False),
        ("holder", "sslmode=verify-ca&sslrootcert={root}&sslcert={holder}&sslkey={key}", True),
    ],
)
def test_a_stream_logs_in(tdk, secure_db, files, user, query, encrypted):
    db = secure_db
    insert(db, 1)
    shop = tdk.collection("shop", db, uri=uri(db, files, "localhost", query), user=user)
    follow(shop)
    insert(db, 2)
    shop.wait()

    assert batches(shop) == [[1], [2]]
    ours = "datname = current_database() AND application_name = 'tabletide'"
    connections = db.rows(
        f"SELECT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE {ours}"
    )
    assert connections == [(encrypted,), (encrypted,)]


def test_a_stream_logs_in_through_a_unix_socket(tdk, db):
    db.execute("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    socket = f"postgres:///{db.name}?host={db.cluster.folder}&port={db.cluster.port}"
    shop = tdk.collection("shop", db, uri=socket)
    follow(shop)

    assert batches(shop) == [[1]]


def test_a_server_that_cannot_prove_itself_is_refused(tdk, secure_db, files):
    db = secure_db
    cases = [
        ("127.0.0.1", "postgres", "sslmode=verify-full&sslrootcert={root}", "not valid for name"),
        (
            "localhost",
            "postgres",
            "sslmode=require&sslrootcert={holder}",
            "invalid peer certificate",
        ),
        ("localhost", "postgres", "sslmode=verify-full", "invalid peer certificate"),
        ("localhost", "postgres", "sslmode=verify-ca&sslrootcert={key}", "no PEM certificate"),
        ("localhost", "clear", "channel_binding=require", "does not offer channel binding"),
    ]
    for number, (host, user, query, words) in enumerate(cases):
        shop = tdk.collection(f"shop{number}", db, uri=uri(db, files, host, query), user=user)
        assert words in shop.error("connection check"), query


def test_required_tls_never_falls_back_to_plain_text(tdk, db):
    shop = tdk.collection("shop", db, uri=f"{db.uri}?sslmode=require")

    assert "does not support TLS" in shop.error("connection check")


def test_a_wrong_password_gives_one_clear_error_and_is_never_shown(tdk, db, server):
    login = db.uri.replace("//", "//postgres:in-the-uri@")
    shop = tdk.collection("shop", db, uri=login, password="not-the-password")
    shop.publish(["t"])

    error = failure(shop, "SOURCE_LOGIN")

    assert 'password authentication failed for user "postgres"' in error
    shown = [
        error,
        server.log,
        shop.error("connection check"),
        logged(shop, "SOURCE_LOGIN"),
        tdk.run("collection get --name shop -o json").stdout,
    ]
    assert not [text for text in shown if "not-the-password" in text or "in-the-uri" in text]
    assert server.running
