"""Passwords, TLS, and what a wrong connection says."""

import subprocess

import pytest

from e2e.common import NO_RETRIES, batches, insert, logged
from e2e.postgres_helpers import failure, follow
from harness import Postgres

pytestmark = pytest.mark.server(**NO_RETRIES)

HBA = """
hostssl   all md5      127.0.0.1/32 md5
hostnossl all clear    127.0.0.1/32 password
hostnossl all plain    127.0.0.1/32 scram-sha-256
hostssl   all holder   127.0.0.1/32 cert
hostssl   all postgres 127.0.0.1/32 scram-sha-256
"""
# The user and the URI's query. `HBA` lets each in only with the encryption that is expected.
LOGINS = [
    ("postgres", "sslmode=allow"),
    ("plain", "sslmode=prefer"),
    ("md5", "sslmode=require"),
    ("clear", "sslmode=disable"),
    ("holder", "sslmode=verify-ca&sslrootcert={root}&sslcert={holder}&sslkey={key}"),
    ("postgres", "host={socket}"),
]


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


def test_both_connections_log_in_each_way(tdk, secure_db, files):
    db = secure_db
    for number, (user, query) in enumerate(LOGINS):
        login = uri(db, files | {"socket": db.cluster.folder}, "localhost", query)
        report = tdk.collection(f"shop{number}", db, uri=login, user=user).run("connection check")
        assert "replication connection" in report.stdout


def test_a_stream_reads_through_tls(tdk, secure_db, files):
    db = secure_db
    insert(db, 1)
    query = "sslmode=verify-full&sslrootcert={root}&channel_binding=require"
    shop = tdk.collection("shop", db, uri=uri(db, files, "localhost", query))
    follow(shop)
    insert(db, 2)
    shop.wait()

    assert batches(shop) == [[1], [2]]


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
