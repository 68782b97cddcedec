"""OpenWire by the byte, for input that no real client would send."""

import itertools
import socket
import struct

from .support import HOST, PATIENCE

WIRE_FORMAT, BROKER_INFO, CONNECTION, CONSUMER, TRANSACTION, KEEP_ALIVE, ERROR = 1, 2, 3, 5, 7, 10, 16
DISPATCH, ACK, RESPONSE, EXCEPTION = 21, 22, 30, 31
PLAIN, BYTES, MAP, TEXT = 23, 24, 25, 28
NULL = b"\0"
_connections = itertools.count()


def i32(number):
    return struct.pack(">i", number)


def i64(number):
    return struct.pack(">q", number)


def utf(text):
    data = text.encode()
    return struct.pack(">H", len(data)) + data


def string(text):
    return b"\1" + utf(text)


def blob(data):
    return NULL if data is None else b"\1" + i32(len(data)) + data


def nested(kind, *fields):
    return bytes([1, kind]) + b"".join(fields)


def queue(name):
    return nested(100, string(name))


def frame(data):
    return i32(len(data)) + data


def wire_format(version=12, silence_ms=0):
    options = i32(1) + utf("MaxInactivityDuration") + b"\6" + i64(silence_ms)
    return frame(b"\1ActiveMQ" + i32(version) + blob(options))


class Client:
    """One connection, which has agreed on the wire format and, by default, logged in."""

    def __init__(self, broker, login=True, client_id=None, reconnect=False, **wire):
        self.socket = socket.create_connection((HOST, broker.port), PATIENCE)
        self._input = self.socket.makefile("rb")
        self.id = f"ID:raw-{next(_connections)}"
        self.dispatches = []
        self.socket.sendall(wire_format(**wire))
        assert self.read()[0] == WIRE_FORMAT
        if login:
            assert self.read()[0] == BROKER_INFO
            assert self.call(CONNECTION, self.connection_info(client_id, reconnect)) is None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self._input.close()
        self.socket.close()

    def connection_info(self, client_id=None, reconnect=False):
        flags = bytes([0, 0, 0, reconnect, reconnect])
        return nested(120, string(self.id)) + string(client_id or self.id) + NULL * 3 + flags + NULL

    def read(self):
        """The next frame from its type on, or b"" at the end."""
        size = self._input.read(4)
        return self._input.read(struct.unpack(">i", size)[0]) if size else b""

    def write(self, kind, fields):
        self.socket.sendall(frame(bytes([kind]) + i32(7) + b"\1" + fields))

    def answer(self):
        """None for a plain response, or the class and the text of an exception."""
        while (data := self.read())[0] in (DISPATCH, KEEP_ALIVE):
            self.dispatches += [data] if data[0] == DISPATCH else []
        assert data[0] in (RESPONSE, EXCEPTION), data
        return data[10:].decode(errors="replace") if data[0] == EXCEPTION else None

    def call(self, kind, fields):
        self.write(kind, fields)
        return self.answer()

    def last_words(self):
        """The text of the error with which the broker ends the connection."""
        frames = list(iter(self.read, b""))
        assert frames[-1][0] == ERROR, frames
        return frames[-1].decode(errors="replace")

    def message(self, name, body, properties=None, compressed=False, sequence=1):
        """The fields of a persistent message."""
        producer = nested(123, string("ID:producer"), i64(1), i64(1))
        message_id = nested(110, NULL, producer, i64(sequence), i64(0))
        head = producer + queue(name) + NULL * 2 + message_id + NULL * 2
        head += i32(0) + NULL + b"\1" + i64(0) + b"\4" + NULL + i64(0) + NULL
        return head + blob(body) + blob(properties) + NULL * 2 + bytes([compressed]) + NULL * 34

    def consumer_info(self, name, prefetch=10):
        consumer = nested(122, string(self.id), i64(1), i64(1))
        return consumer + NULL + queue(name) + i32(prefetch) + NULL * 18

    def dispatch(self):
        return self.dispatches.pop(0) if self.dispatches else self.read()
