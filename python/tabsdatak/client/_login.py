"""Which servers to ask and which token to show, by the same rules as `tdk`."""

import json
import os
import re
from dataclasses import dataclass, field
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


@dataclass(frozen=True)
class Login:
    """The coordinators of one cluster, what they are shown, and what vouches for them."""

    addresses: tuple[Address, ...]
    token: str | None = field(repr=False)
    tls_ca: str | None

    def root_certificates(self) -> bytes | None:
        """`None` for those of the system."""
        if not (self.tls_ca and any(address.tls for address in self.addresses)):
            return None
        try:
            pem = Path(self.tls_ca).read_bytes()
        except OSError as error:
            cause = f"cannot read the certificate authority {self.tls_ca}: {error.strerror}"
            raise ApiException("INVALID_ARGUMENT", cause) from None
        if b"-----BEGIN CERTIFICATE-----" not in pem:
            raise ApiException("INVALID_ARGUMENT", f"{self.tls_ca} holds no PEM certificate")
        return pem


def find_login(
    server: str | None, token: str | None, tls_ca: str | os.PathLike[str] | None
) -> Login:
    """Arguments and variables come before the saved login, which holds only for its servers."""
    server, token = _given(server, "TDK_SERVER"), _given(token, "TDK_TOKEN")
    tls_ca = _given(os.fspath(tls_ca or ""), "TDK_TLS_CA")
    addresses = _addresses(server) if server else ()
    lacks_trust = not tls_ca and any(address.tls for address in addresses)
    if addresses and token and not lacks_trust:
        return Login(addresses, token, tls_ca)
    if (saved := _saved_login()) and set(addresses) <= set(saved.addresses):
        return Login(addresses or saved.addresses, token or saved.token, tls_ca or saved.tls_ca)
    if not (addresses or token):
        raise ApiException("UNAUTHENTICATED", "not logged in", START_A_SERVER)
    return Login(addresses or (Address(),), token, tls_ca)


def _addresses(text: str) -> tuple[Address, ...]:
    return tuple(Address.parse(each.strip()) for each in text.split(","))


def _given(argument: str | None, variable: str) -> str | None:
    """An empty value counts as unset."""
    return (argument or os.environ.get(variable, "")).strip() or None


def _saved_login() -> Login | None:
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
            tls_ca = saved.get("tls_ca")
            return Login(_addresses(server), token, str(tls_ca) if tls_ca else None)
    raise ApiException("CORRUPT", f"{path} is not a login", "Run `tdk login`.")
