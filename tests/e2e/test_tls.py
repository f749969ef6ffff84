"""TLS on both ports: who is believed, renewal, and files that cannot be used."""

import shutil
import socket
import ssl
import subprocess
from http.client import HTTPException
from urllib.parse import urlsplit

import pytest

from e2e.common import COUNT
from harness import Tdk, until
from harness.calls import http_status
from harness.certificates import Authority
from harness.server import environment, installed
from tabsdatak import client


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path / "ours")


def address(url):
    parts = urlsplit(url.split(",")[0])
    return parts.hostname, parts.port


def shown_certificate(url):
    return ssl.get_server_certificate(address(url))


@pytest.mark.both_modes
def test_every_port_speaks_tls_and_nothing_else(new_server, authority, tmp_path, monkeypatch):
    server = new_server(**authority.issue().env)
    tdk, stranger = Tdk(server), Authority(tmp_path / "theirs").ca
    monkeypatch.setenv("TDK_HOME", str(server.home))
    url, token, http = server.login["server"], server.login["token"], server.http
    plain = url.replace("https", "http")

    # These two never begin their handshakes.
    with socket.create_connection(address(url)), socket.create_connection(address(http)):
        lab = tdk.collection("lab")
        lab.register(COUNT)
        lab.trigger("count")
        assert client.read_table("lab/numbers").item() == 1
        assert client.sql("SELECT * FROM lab.numbers", server=url, token=token).item() == 1
        for port in {http, server.worker.http}:
            assert http_status(f"{port}/readyz", tls_ca=authority.ca) == 200

    assert "certificate" in tdk.error("status", env={"TDK_TLS_CA": stranger}).lower()
    with pytest.raises(client.ApiException, match="TDK_TLS_CA"):
        client.read_table("lab/numbers", tls_ca=stranger)
    with pytest.raises(client.ApiException, match="UNAVAILABLE"):
        client.read_table("lab/numbers", server=plain, token=token)
    with pytest.raises((OSError, HTTPException)):
        http_status(f"{http.replace('https', 'http')}/healthz")


def test_a_renewed_certificate_is_shown_without_a_restart(new_server, authority):
    live, renewed = authority.issue("live"), authority.issue("renewed")
    server = new_server(**live.env)
    ports, first = [server.login["server"], server.http], live.cert.read_text()

    shutil.copy(renewed.cert, live.cert)
    until(lambda: "keeping the old TLS certificate" in server.coordinator.log, "a warning")
    assert {shown_certificate(url) for url in ports} == {first}

    shutil.copy(renewed.key, live.key)
    until(lambda: shown_certificate(ports[0]) != first, "the renewal")
    assert {shown_certificate(url) for url in ports} == {renewed.cert.read_text()}
    Tdk(server).run("status")


def test_settings_that_cannot_be_used_say_why(authority, tmp_path):
    ours, other = authority.issue("ours"), authority.issue("other")
    for flags, words in [
        (["--tls-cert", ours.cert], "--tls-key"),
        (["--tls-cert", tmp_path / "absent", "--tls-key", ours.key], "cannot read --tls-cert"),
        (["--tls-cert", ours.key, "--tls-key", ours.key], "holds no certificate"),
        (["--tls-cert", ours.cert, "--tls-key", ours.cert], "holds no private key"),
        (["--tls-cert", ours.cert, "--tls-key", other.key], "the key that belongs to"),
        # Refused before it listens.
        (["--bind", "0.0.0.0"], "--allow-plaintext"),
    ]:
        refused = subprocess.run(
            [installed("tdkserver"), "quickstart", "--port=0", *flags],
            env=environment(tmp_path / "home"),
            capture_output=True,
            text=True,
            check=False,
            timeout=30,
        )
        assert refused.returncode in (1, 2)
        assert words in refused.stderr
        assert ours.key.read_text().splitlines()[1] not in refused.stderr
