"""A front for the stand-in broker that adds what it lacks: TLS, SASL, and ids that can change."""

import base64
import hashlib
import hmac
import re
import socket
import struct
import threading
from contextlib import contextmanager, suppress

FETCH, METADATA, HANDSHAKE, VERSIONS, AUTHENTICATE = 1, 3, 17, 18, 36
SASL_AUTHENTICATION_FAILED = 58
SALT, ROUNDS = b"salt", 4096


class Gateway:
    """Serves inside a `with` block. `tls` is an `SSLContext`, and `login` a user and a password."""

    def __init__(self, broker, tls=None, login=None):
        self._broker, self._tls, self._login = broker, tls, login
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._port = self._listener.getsockname()[1]
        self.servers = f"127.0.0.1:{self._port}"
        self._passes_messages = threading.Event()
        self._passes_messages.set()
        # For a request's key: a pattern in its answers, and what replaces that.
        self.rewrites = {
            # From version 13 a fetch names a topic by its id, which the broker would not know.
            VERSIONS: (b"\0\1\0\0\0\x0d", b"\0\1\0\0\0\x0c")
        }

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    @contextmanager
    def holding_messages(self):
        """Within the block, no fetch is answered."""
        self._passes_messages.clear()
        try:
            yield
        finally:
            self._passes_messages.set()

    def set_topic_id(self, topic, letter):
        self.rewrites[METADATA] = (topic.encode() + bytes(16), (topic + letter * 16).encode())

    def set_leader_epoch(self, epoch):
        """Of every small record batch. It follows the batch's offset and length."""
        self.rewrites[FETCH] = (rb"(?<=\0{7}.\0{3}[^\0])\0{4}(?=\x02)", epoch.to_bytes(4))

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client):
        with suppress(OSError, struct.error), client:
            secured = self._tls.wrap_socket(client, server_side=True) if self._tls else client
            with secured, socket.create_connection(("127.0.0.1", self._broker.port)) as broker:
                self._converse(secured, broker)

    def _converse(self, client, broker):
        exchange = _Login(*self._login) if self._login else None
        while request := _receive(client):
            key, _, correlation, name_length = struct.unpack_from(">hh4sh", request)
            body = request[10 + name_length :]
            if key == HANDSHAKE:
                exchange.mechanism = body[2:]
                _send(client, correlation + struct.pack(">hi", 0, 1) + body)
            elif key == AUTHENTICATE:
                _send(client, correlation + exchange.answer(body[4:]))
            elif key == VERSIONS or exchange is None or exchange.is_done:
                _send(broker, request)
                _send(client, self._rewritten(key, _receive(broker)))
            else:
                return

    def _rewritten(self, key, answer):
        if key == FETCH:
            self._passes_messages.wait()
        # Or the client would go round us.
        theirs, ours = (b"127.0.0.1" + port.to_bytes(4) for port in (self._broker.port, self._port))
        answer = answer.replace(theirs, ours)
        if rewrite := self.rewrites.get(key):
            return re.sub(rewrite[0], lambda _: rewrite[1], answer, flags=re.DOTALL)
        return answer


class _Login:
    """The server's side of PLAIN and of SCRAM (RFC 5802)."""

    def __init__(self, user, password):
        self._user, self._password = user.encode(), password.encode()
        self._said = None
        self.mechanism = None
        self.is_done = False

    def answer(self, token):
        reply = self._plain(token) if self.mechanism == b"PLAIN" else self._scram(token)
        code, text = (SASL_AUTHENTICATION_FAILED, b"Wrong login") if reply is None else (0, b"")
        reply = reply or b""
        return (
            struct.pack(">hh", code, len(text)) + text + len(reply).to_bytes(4) + reply + bytes(8)
        )

    def _plain(self, token):
        self.is_done = token.split(b"\0")[1:] == [self._user, self._password]
        return b"" if self.is_done else None

    def _scram(self, token):
        if self._said is None:
            bare = token.removeprefix(b"n,,")
            user, nonce = bare.split(b",")
            challenge = b"%bserver,s=%b,i=%d" % (nonce, base64.b64encode(SALT), ROUNDS)
            self._said = bare + b"," + challenge
            return challenge if user == b"n=" + self._user else None
        digest = f"sha{self.mechanism[-3:].decode()}"
        salted = hashlib.pbkdf2_hmac(digest, self._password, SALT, ROUNDS)
        final, proof = token.split(b",p=")
        said = self._said + b"," + final
        key = hmac.digest(salted, b"Client Key", digest)
        signature = hmac.digest(hashlib.new(digest, key).digest(), said, digest)
        expected = bytes(a ^ b for a, b in zip(key, signature, strict=True))
        self.is_done = base64.b64decode(proof) == expected
        verifier = hmac.digest(hmac.digest(salted, b"Server Key", digest), said, digest)
        return b"v=" + base64.b64encode(verifier) if self.is_done else None


def _receive(connection):
    """A request or an answer; empty once the connection has ended."""

    def exactly(count):
        data = b""
        while len(data) < count and (more := connection.recv(count - len(data))):
            data += more
        return data

    return exactly(int.from_bytes(exactly(4)))


def _send(connection, message):
    if not message:
        raise ConnectionResetError
    connection.sendall(len(message).to_bytes(4) + message)
