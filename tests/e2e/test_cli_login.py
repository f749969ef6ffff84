"""Logins, and servers that are not there."""

import re
import socket

import pytest

from tabsdatak import client
from tabsdatak.api import ApiException


def test_login_saves_only_a_token_that_works(server, tdk, tmp_path):
    login, home = server.login, tmp_path / "elsewhere"
    away = {"TDK_HOME": home}
    assert "tdkserver start" in tdk.error("status", env=away)
    refused = tdk.error("login --token wrong --server", login["server"], env=away)
    assert "UNAUTHENTICATED" in refused
    assert "no token" in tdk.error("login --server", login["server"], env=away)
    assert not home.exists()

    tdk.run("status", env=away | {"TDK_SERVER": login["server"], "TDK_TOKEN": login["token"]})
    tdk.run("login --server", login["server"], "--token", login["token"], env=away)
    assert (home / "login.json").stat().st_mode & 0o077 == 0
    assert tdk.json("status", env=away)["workers"] == 1
    assert tdk.json("logout", env=away) == {"logged_out": True}
    assert "not logged in" in tdk.error("status", env=away)
    assert login["token"] not in tdk.run("--help", env={"TDK_TOKEN": login["token"]}).stdout


def test_a_saved_token_goes_to_no_other_server(tdk):
    with socket.create_server(("127.0.0.1", 0)) as other:
        address = f"127.0.0.1:{other.getsockname()[1]}"
        assert f"not logged in to {address}" in tdk.error("status --server", address)


def test_the_consoles_port_is_told_from_the_apis(server, tdk):
    token, wrong = server.login["token"], "is not Tabletide's API\n.*--port"
    assert re.search(wrong, tdk.error("status --server", server.http, "--token", token))
    with pytest.raises(ApiException, match=wrong):
        client.sql("SELECT 1", server=server.http, token=token)


def test_a_server_that_is_gone_says_how_to_start_one(server, tdk):
    server.kill()
    error = tdk.error("status")
    assert error.startswith("error: UNAVAILABLE: ")
    assert "tdkserver start" in error
