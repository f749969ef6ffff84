"""A TCP proxy on loopback that breaks connections when a test says so."""

import socket
import threading
from contextlib import suppress


class Trap:
    """Waits for a client to send `pattern`, and springs once."""

    def __init__(self, pattern, *, passes_request, reply=b""):
        self.pattern = pattern
        self.passes_request = passes_request
        self.reply = reply
        self.sprung = threading.Event()
        self._released = threading.Event()

    def spring(self, client):
        self.sprung.set()
        with suppress(OSError):
            client.sendall(self.reply)
        _close(client)

    def release(self):
        """Let a held request reach the server."""
        self._released.set()


class Proxy:
    """Forwards `port` to the loopback port `target`, inside a `with` block.

    Patterns are looked for in what clients send, so the connection must not be encrypted.
    """

    def __init__(self, target):
        self._target = target
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        # While set, new connections are closed at once.
        self.refusing = False
        self._lock = threading.Lock()
        self._sockets = set()
        self._traps = []

    def __enter__(self):
        _spawn(self._accept)
        return self

    def __exit__(self, *_):
        _close(self._listener)
        self.cut()

    def cut(self):
        """End every connection that is open now."""
        with self._lock:
            sockets, self._sockets = self._sockets, set()
        _close(*sockets)

    def drop_reply_to(self, pattern):
        """The server gets the next request that holds `pattern`; its answer ends the connection."""
        return self._set(Trap(pattern, passes_request=True))

    def hold(self, pattern):
        """The next request that holds `pattern` ends the connection for the client alone.

        The server's side stays open, and gets the request on `release()`.
        """
        return self._set(Trap(pattern, passes_request=False))

    def answer(self, pattern, reply, *, passes_request):
        """The next request that holds `pattern` gets `reply`, whatever the server says."""
        return self._set(Trap(pattern, passes_request=passes_request, reply=reply))

    def _set(self, trap):
        with self._lock:
            self._traps.append(trap)
        return trap

    def _take_trap(self, request):
        with self._lock:
            trap = next((each for each in self._traps if each.pattern in request), None)
            if trap:
                self._traps.remove(trap)
        return trap

    def _accept(self):
        with suppress(OSError):
            while True:
                _spawn(self._serve, self._listener.accept()[0])

    def _serve(self, client):
        with suppress(OSError), client:
            if self.refusing:
                return
            with socket.create_connection(("127.0.0.1", self._target)) as server:
                for each in (client, server):
                    each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                with self._lock:
                    self._sockets |= {client, server}
                muted = []
                replies = _spawn(_pass_replies, server, client, muted)
                try:
                    self._pass_requests(client, server, muted)
                finally:
                    if muted and not muted[0].reply:
                        replies.join()
                    _close(client, server)

    def _pass_requests(self, client, server, muted):
        """Until the client leaves. A trap that is set off goes into `muted`."""
        while request := client.recv(1 << 16):
            trap = self._take_trap(request)
            if trap:
                muted.append(trap)
                if not trap.passes_request:
                    trap.spring(client)
                    if trap.reply:
                        return
                    trap._released.wait()
            server.sendall(request)


def _pass_replies(server, client, muted):
    with suppress(OSError):
        while (reply := server.recv(1 << 16)) and not muted:
            client.sendall(reply)
        for trap in muted:
            trap.spring(client)
    _close(client)


def _spawn(target, *arguments):
    thread = threading.Thread(target=target, args=arguments, daemon=True)
    thread.start()
    return thread


def _close(*sockets):
    for each in sockets:
        # Closing alone would not wake a thread that waits on it.
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
        each.close()
