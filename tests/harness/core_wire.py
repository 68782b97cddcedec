"""A Core client that sends single frames."""

import socket
import struct

from .support import PATIENCE

SESSION = 10
EXCEPTION, OK, CONFIRMED, DELIVER = 20, 21, 22, 75
TEXT, BYTES, MAP = 3, 4, 5
MIB = 1 << 20


def sized(data):
    return struct.pack(">i", len(data)) + data


def name(text):
    return sized(text.encode("utf-16-le"))


def string(text):
    """Core has three encodings for these, and the length picks one. For ASCII."""
    if len(text) >= 4095:
        return struct.pack(">i", len(text)) + name(text)
    packed = struct.pack(">H", len(text)) + text.encode()
    return struct.pack(">i", len(text)) + (packed if len(text) >= 9 else text.encode("utf-16-be"))


def session_fields(channel=SESSION, login=None, version=136, xa=0, auto_commit=1, window=-1):
    credentials = b"".join(b"\1" + string(part) for part in login) if login else bytes(2)
    options = struct.pack(">ibbbibbb", 102400, xa, auto_commit, auto_commit, window, 0, 0, 0)
    return struct.pack(">iqi", 0, channel, version) + credentials + options


def head(kind=BYTES, properties=(), address="work", durable=True):
    fields = bytes(8) + b"\1" + name(address) + struct.pack(">bbbqqb", 0, kind, durable, 0, 0, 4)
    return fields + struct.pack(">bi", 1, len(properties)) + b"".join(properties)


def message(body, **options):
    return struct.pack(">i", len(body) + 13) + body + head(**options)


COMPRESSED = name("_AMQ_LARGE_COMPRESSED") + b"\2\1"
ANSWER_WANTED = struct.pack(">bqi", 1, -2, 0)


class Client:
    def __init__(self, broker):
        self.socket = socket.create_connection((broker.host, broker.port), timeout=PATIENCE)
        self.input = self.socket.makefile("rb")
        self.socket.sendall(b"ARTEMIS")

    def close(self):
        self.input.close()
        self.socket.close()

    def write(self, kind, fields=b"", channel=SESSION):
        self.socket.sendall(sized(struct.pack(">bq", kind, channel) + fields))

    def read(self):
        """The next frame's type and fields, or None at the end."""
        if not (length := self.input.read(4)):
            return None
        frame = self.input.read(struct.unpack(">i", length)[0])
        return struct.unpack(">b", frame[:1])[0], frame[9:]

    def call(self, kind, fields=b"", channel=SESSION):
        self.write(kind, fields, channel)
        return self.read()

    def create_session(self, auto_commit=1, packet=-18, **options):
        return self.call(packet, session_fields(auto_commit=auto_commit, **options), channel=1)

    def consume(self, queue="work"):
        assert self.call(40, struct.pack(">q", 1) + name(queue) + struct.pack(">bbbi", 0, 0, 1, 0))[0] == -14
        self.write(70, struct.pack(">qi", 1, -1))
        self.write(67)

    def send_large(self, body, **options):
        self.write(72, head(**options))
        for start in range(0, len(body), MIB):
            self.write(73, sized(body[start : start + MIB]) + b"\1" + struct.pack(">bqi", 0, -1, 0))
        return self.call(73, sized(b"") + b"\0" + bytes(8) + ANSWER_WANTED)
