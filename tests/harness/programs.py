"""Finds the test servers' programs, and ports for them."""

import os
import socket
from pathlib import Path

SERVERS = Path(os.environ.get("TEST_SERVERS") or Path(__file__).parents[2] / ".servers")


def server_program(server, name):
    """The program `name` of a server that `scripts/setup-servers` installs, such as `minio`."""
    program = SERVERS / server / "bin" / name
    if not program.exists():
        raise FileNotFoundError(f"{program} is missing: run scripts/setup-servers {server}")
    return program


def reserved_port():
    """A socket that keeps a port for one server, and refuses connections while that is down."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return holder
