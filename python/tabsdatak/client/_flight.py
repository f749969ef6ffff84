"""The calls, and their errors in the server's own words."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl
import pyarrow as pa
from pyarrow import flight

from tabsdatak._errors import ApiException
from tabsdatak.client._login import START_A_SERVER, Address, find_login

_CHANNEL_OPTIONS = [
    # Like `tdk`: a proxy that the environment names for the web must not see the token.
    ("grpc.enable_http_proxy", 0),
    # Pings find a server that has gone silent in the middle of a read.
    ("grpc.keepalive_time_ms", 10_000),
]
# What pyarrow puts before and after the message of a gRPC status.
_WRAPPING = re.compile(
    r"\A(?:Flight|gRPC) [^:]*with message: |\. (?:gRPC client debug context|Detail): .*", re.DOTALL
)
_CODED = re.compile(r"([A-Z][A-Z0-9_]+): (.*?)(?:\nFix: ([^\n]*))?", re.DOTALL)


def read_table(ref: str, *, server: str | None = None, token: str | None = None) -> pl.DataFrame:
    """Reads one version of a table.

    Args:
        ref: `collection/table[@version]`, by default the newest version.
        server: `host:port` or a URL. By default `TDK_SERVER`, or else that of the saved login.
        token: By default `TDK_TOKEN`, or else the saved login's if this is its server.

    Raises:
        ApiException: With the server's code, such as `NOT_FOUND` or `VERSION_EXPIRED`.
    """
    with _connected(server, token) as (client, options):
        return pl.DataFrame(client.do_get(flight.Ticket(ref.encode()), options).read_all())


def sql(query: str, *, server: str | None = None, token: str | None = None) -> pl.DataFrame:
    """Runs a read-only query over `collection.table` names, all at one consistent moment.

    `server` and `token` are as for `read_table`.

    Raises:
        ApiException: With the server's code, such as `INVALID_QUERY`.
    """
    with _connected(server, token) as (client, options):
        info = client.get_flight_info(flight.FlightDescriptor.for_command(query.encode()), options)
        parts = [client.do_get(each.ticket, options).read_all() for each in info.endpoints]
        return pl.DataFrame(pa.concat_tables(parts))


@contextmanager
def _connected(
    server: str | None, token: str | None
) -> Iterator[tuple[flight.FlightClient, flight.FlightCallOptions]]:
    address, token = find_login(server, token)
    if token and not (token.isascii() and token.isprintable()):
        raise ApiException("INVALID_ARGUMENT", "the token holds characters that no token has")
    headers = [(b"authorization", f"Bearer {token}".encode())] if token else []
    location = f"grpc+{'tls' if address.tls else 'tcp'}://{address}"
    try:
        with flight.FlightClient(location, generic_options=_CHANNEL_OPTIONS) as client:
            yield client, flight.FlightCallOptions(headers=headers)
    except (pa.ArrowException, flight.FlightError, OSError) as error:
        raise _explained(error, address) from None


def _explained(error: Exception, address: Address) -> ApiException:
    message = _WRAPPING.sub("", str(error))
    if coded := _CODED.fullmatch(message):
        return ApiException(*coded.groups(default=""))
    if isinstance(error, flight.FlightUnavailableError):
        cause = f"cannot reach the server at {address}: {message}"
        return ApiException("UNAVAILABLE", cause, START_A_SERVER)
    return ApiException("INTERNAL", message)
