"""Calls that outlive a failover, and their errors in the server's own words."""

import re
import time
from collections.abc import Callable

import pyarrow as pa
from pyarrow import flight

from tabsdatak._errors import ApiException
from tabsdatak.client._login import START_A_SERVER, Address, Login

Read = Callable[[flight.FlightClient, flight.FlightCallOptions], pa.Table]

# Enough for a restart or a failover.
_OUTAGE_SECS = 30
_RETRY_PAUSE_SECS = 0.25
_CHANNEL_OPTIONS = [
    # Like `tdk`: a proxy that the environment names for the web must not see the token.
    ("grpc.enable_http_proxy", 0),
    # Despite its name, how long connecting may take.
    ("grpc.min_reconnect_backoff_ms", 5_000),
    # Pings find a server that has gone silent in the middle of a call.
    ("grpc.keepalive_time_ms", 5_000),
    ("grpc.keepalive_timeout_ms", 10_000),
    ("grpc.http2.ping_timeout_ms", 10_000),
    ("grpc.http2.max_pings_without_data", 0),
]
# What pyarrow puts before and after the message of a gRPC status.
_WRAPPING = re.compile(
    r"\A(?:Flight|gRPC) [^:]*with message: |\. (?:gRPC client debug context|Detail): .*", re.DOTALL
)
_CODED = re.compile(r"([A-Z][A-Z0-9_]+): (.*?)(?:\nFix: ([^\n]*))?", re.DOTALL)
_NOT_OURS = "is not Tabletide's API"
# That, or how gRPC says that no connection came about.
_NOT_THERE = re.compile(f"{_NOT_OURS}|failed to connect|resolution failed|errors resolving")
_CHECK_PORT = "Give the server's --port (2457 by default), not the console's or etcd's."
_CHECK_TLS = (
    "Check that the server uses TLS, that TDK_TLS_CA names its certificate authority, and that its "
    "certificate is for this host."
)


def call(login: Login, read: Read) -> pa.Table:
    """Tries each server in turn, for as long as an outage may last. A read is safe to repeat.

    If none of them is there at all, that is reported at once.
    """
    options, roots = _call_options(login.token), login.root_certificates()
    was_reached = False
    deadline = None
    while True:
        for address in login.addresses:
            try:
                with _connect(address, roots) as client:
                    return read(client, options)
            except ApiException as error:
                failure = error
            except (pa.ArrowException, flight.FlightError, OSError) as error:
                failure = _explained(error, address)
            if failure.code != "UNAVAILABLE":
                raise failure
            was_reached = was_reached or not _NOT_THERE.search(str(failure))
        deadline = deadline or time.monotonic() + _OUTAGE_SECS
        if not was_reached or time.monotonic() > deadline:
            raise failure
        time.sleep(_RETRY_PAUSE_SECS)


def server_error(error: Exception) -> ApiException | None:
    """What the server said, if it was the server that refused."""
    coded = _CODED.fullmatch(_WRAPPING.sub("", str(error)))
    return ApiException(*coded.groups(default="")) if coded else None


def _connect(address: Address, roots: bytes | None) -> flight.FlightClient:
    location = f"grpc+{'tls' if address.tls else 'tcp'}://{address}"
    return flight.FlightClient(location, tls_root_certs=roots, generic_options=_CHANNEL_OPTIONS)


def _call_options(token: str | None) -> flight.FlightCallOptions:
    if token and not (token.isascii() and token.isprintable()):
        raise ApiException("INVALID_ARGUMENT", "the token holds characters that no token has")
    headers = [(b"authorization", f"Bearer {token}".encode())] if token else []
    return flight.FlightCallOptions(headers=headers)


def _explained(error: Exception, address: Address) -> ApiException:
    if refusal := server_error(error):
        return refusal
    message = _WRAPPING.sub("", str(error))
    if isinstance(error, flight.FlightUnavailableError):
        is_of_tls = address.tls and re.search("(?i)ssl|tls|verification", message)
        cause = f"cannot reach the server at {address}: {message}"
        return ApiException("UNAVAILABLE", cause, _CHECK_TLS if is_of_tls else START_A_SERVER)
    if str(error).startswith("Flight returned unimplemented"):
        return ApiException("UNAVAILABLE", f"what answers at {address} {_NOT_OURS}", _CHECK_PORT)
    return ApiException("INTERNAL", message)
