"""Which server to ask and which token to show, by the same rules as `tdk`."""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from tabsdatak._errors import ApiException

START_A_SERVER = (
    "Start a local server with `tdkserver start`, or name another with TDK_SERVER and TDK_TOKEN."
)
_DEFAULT_PORTS = {None: 2457, "http": 80, "https": 443}
_ADDRESS = re.compile(r"(?:(https?)://)?([\w.-]+|\[[0-9A-Fa-f:.]+\])(?::(\d{1,5}))?/*", re.ASCII)


@dataclass(frozen=True)
class Address:
    """Where a server listens, in one spelling, so that two can be compared."""

    host: str = "127.0.0.1"
    port: int = _DEFAULT_PORTS[None]
    tls: bool = False

    @classmethod
    def parse(cls, text: str) -> Self:
        if match := _ADDRESS.fullmatch(text):
            scheme, host, digits = match.groups()
            port = int(digits or _DEFAULT_PORTS[scheme])
            if port < 1 << 16:
                return cls(host.lower(), port, tls=scheme == "https")
        # Not quoted, since a mistaken URL may hold a password.
        raise ApiException(
            "INVALID_ARGUMENT",
            "the server's address is malformed",
            "Use HOST:PORT, http://HOST:PORT or https://HOST:PORT.",
        )

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


def find_login(server: str | None, token: str | None) -> tuple[Address, str | None]:
    """Arguments and variables come before the saved login, whose token goes only to its server."""
    server, token = _given(server, "TDK_SERVER"), _given(token, "TDK_TOKEN")
    address = Address.parse(server) if server else None
    if address and token:
        return address, token
    if saved := _saved_login():
        saved_address, saved_token = saved
        if address in (None, saved_address):
            return saved_address, token or saved_token
    if not (address or token):
        raise ApiException("UNAUTHENTICATED", "not logged in", START_A_SERVER)
    return address or Address(), token


def _given(argument: str | None, variable: str) -> str | None:
    """An empty value counts as unset."""
    return (argument or os.environ.get(variable, "")).strip() or None


def _saved_login() -> tuple[Address, str] | None:
    path = Path(os.environ.get("TDK_HOME") or Path.home() / ".tdk", "login.json")
    try:
        saved = json.loads(path.read_bytes())
    except FileNotFoundError:
        return None
    except OSError as error:
        raise ApiException("STORAGE", f"cannot read {path}: {error.strerror}") from None
    except ValueError:
        saved = None
    match saved:
        case {"server": str(server), "token": str(token)}:
            return Address.parse(server), token
    raise ApiException("CORRUPT", f"{path} is not a login", "Run `tdk login`.")
