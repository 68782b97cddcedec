"""An AMQP 1.0 peer that sends single frames, for what no client library would do. It uses Proton's codec."""

import socket
import struct
from dataclasses import dataclass

from proton import Data, Described, Message, symbol, ubyte, uint, ulong, ushort

from .support import HOST, PATIENCE

PLAIN_HEADER, SASL_HEADER = b"AMQP\0\1\0\0", b"AMQP\3\1\0\0"

# Each composite's descriptor and fields. After a colon: uint, ulong, ushort, ubyte or symbol.
_COMPOSITES = {
    "open": (0x10, "container host max_frame:i channel_max:h idle:i _ _ offered desired properties"),
    "begin": (0x11, "remote_channel:h next_outgoing:i incoming_window:i outgoing_window:i handle_max:i"),
    "attach": (0x12, "name handle:i role sender_mode:b receiver_mode:b source target _ _ count:i max:l"),
    "flow": (0x13, "next_incoming:i window:i next_outgoing:i out:i handle:i count:i credit:i _ drain echo"),
    "transfer": (0x14, "handle:i id:i tag format:i settled more _ state resume aborted"),
    "disposition": (0x15, "role first:i last:i settled state"),
    "detach": (0x16, "handle:i closed error"),
    "end": (0x17, "error"),
    "close": (0x18, "error"),
    "error": (0x1D, "condition:s description info"),
    "received": (0x23, "section:i offset"),
    "accepted": (0x24, ""),
    "rejected": (0x25, "error"),
    "released": (0x26, ""),
    "modified": (0x27, "failed undeliverable annotations"),
    "source": (0x28, "address _ _ _ dynamic _ mode:s filter default_outcome outcomes:s capabilities:s"),
    "target": (0x29, "address _ _ _ dynamic _ capabilities:s"),
    "coordinator": (0x30, "capabilities"),
    "declare": (0x31, "global_id"),
    "discharge": (0x32, "id fail"),
    "declared": (0x33, "id"),
    "transactional": (0x34, "id outcome"),
    "mechanisms": (0x40, "names"),
    "init": (0x41, "mechanism:s response"),
    "challenge": (0x42, "challenge"),
    "response": (0x43, "response"),
    "outcome": (0x44, "code:b"),
}
_KINDS = {code: kind for kind, (code, _) in _COMPOSITES.items()}
_TYPES = {"i": uint, "l": ulong, "h": ushort, "b": ubyte, "s": symbol, "": lambda same: same}


def _fields(kind):
    return [field.partition(":")[::2] for field in _COMPOSITES[kind][1].split()]


def composite(kind, /, **values):
    fields = [
        None if values.get(name) is None else _TYPES[code](values[name]) for name, code in _fields(kind)
    ]
    assert set(values) <= {name for name, _ in _fields(kind)}, values
    return Described(ulong(_COMPOSITES[kind][0]), fields)


def encode(value):
    data = Data()
    data.put_object(value)
    return bytes(data.encode())


def section(code, value):
    return encode(Described(ulong(code), value))


def frame(body, channel=0, frame_type=0):
    return struct.pack(">IBBH", 8 + len(body), 2, frame_type, channel) + body


@dataclass
class Received:
    """A composite from the broker. Its fields are attributes, and None if they are left out."""

    kind: str
    fields: dict
    payload: bytes = b""

    def __getattr__(self, name):
        return self.fields.get(name)

    @property
    def message(self):
        message = Message()
        message.decode(self.payload)
        return message


def _parse(value):
    if isinstance(value, memoryview):
        return bytes(value)
    if not isinstance(value, Described) or value.descriptor not in _KINDS:
        return value
    kind = _KINDS[value.descriptor]
    named = zip(_fields(kind), value.value, strict=False)
    return Received(kind, {name: _parse(item) for (name, _), item in named})


def decode(body):
    """A frame, without its header."""
    if not body:
        return Received("empty", {})
    data = Data()
    used = data.decode(body)
    data.rewind()
    data.next()
    received = _parse(data.get_object())
    received.payload = body[used:]
    return received


class Wire:
    """Works on channel 0 unless told otherwise. `tls` is an `ssl.SSLContext`."""

    def __init__(self, port, tls=None):
        self.socket = socket.create_connection((HOST, port), PATIENCE)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_hostname="localhost")
        self.input = self.socket.makefile("rb")
        self.write = self.socket.sendall
        self.transfers_seen = 0
        self.next_id = 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.input.close()
        self.socket.close()

    def send(self, kind, /, payload=b"", channel=0, **fields):
        self.write(frame(encode(composite(kind, **fields)) + payload, channel, _COMPOSITES[kind][0] >= 0x40))

    def read(self):
        """The next frame; of kind "empty" for a heartbeat, and "eof" once the broker has closed."""
        header = self.input.read(8)
        if not header:
            return Received("eof", {})
        body = self.input.read(struct.unpack(">I", header[:4])[0] - 8)
        received = decode(body)
        received.fields["size"] = len(body) + 8
        self.transfers_seen += received.kind == "transfer"
        return received

    def expect(self, kind):
        """The next frame, which must be of this kind. Flows and heartbeats may come between."""
        while (received := self.read()).kind != kind:
            assert received.kind in ("flow", "empty"), received
        return received

    def greet(self, header=PLAIN_HEADER):
        self.write(header)
        assert self.input.read(8) == header
        return self

    def open(self, window=1 << 30, **fields):
        """The header, open and begin."""
        self.greet()
        self.send("open", **{"container": "wire", **fields})
        self.opened = self.expect("open")
        self.send("begin", next_outgoing=0, incoming_window=window, outgoing_window=1 << 30)
        self.expect("begin")
        return self

    def flow(self, window=1 << 30, **fields):
        session = {"next_incoming": self.transfers_seen, "next_outgoing": 0, "out": 1 << 30}
        self.send("flow", window=window, **session, **fields)

    def quiet(self, window=1 << 30):
        """Asserts that the broker has nothing to send ahead of its answers to two flows in turn."""
        for _ in range(2):
            self.flow(window, echo=True)
            received = self.read()
            assert (received.kind, received.handle) == ("flow", None), received

    def producer(self, handle, address, target=None, **fields):
        """Returns the credit."""
        target = target or composite("target", address=address, capabilities=address and "queue")
        self.send(
            "attach", name=f"link-{handle}", handle=handle, role=False, target=target, count=0, **fields
        )
        assert self.expect("attach").target
        return int(self.expect("flow").credit)

    def consumer(self, handle, address, credit, window=1 << 30, **source):
        source = composite("source", address=address, capabilities="queue", **source)
        self.send("attach", name=f"link-{handle}", handle=handle, role=True, source=source)
        assert self.expect("attach").source
        self.flow(window, handle=handle, count=0, credit=credit)

    def transfer(self, handle, payload, **fields):
        """Starts a delivery, and returns its id."""
        self.next_id += 1
        self.send(
            "transfer", payload, handle=handle, id=self.next_id - 1, tag=b"t", **{"format": 0, **fields}
        )
        return self.next_id - 1

    def publish(self, handle, payload, frame_bytes=100_000, **fields):
        """Sends a whole message, and returns its outcome."""
        pieces = [payload[at : at + frame_bytes] for at in range(0, len(payload) or 1, frame_bytes)]
        self.transfer(handle, pieces[0], more=len(pieces) > 1, **fields)
        for number, piece in enumerate(pieces[1:], 2):
            self.send("transfer", piece, handle=handle, more=number < len(pieces))
        return self.expect("disposition").state

    def take(self):
        """The next whole message, as its first frame with all of the payload."""
        frames = [self.expect("transfer")]
        while frames[-1].more:
            frames.append(self.expect("transfer"))
        frames[0].payload = b"".join(each.payload for each in frames)
        return frames[0]

    def settle(self, first, outcome, last=None, settled=True):
        self.send("disposition", role=True, first=first, last=last, settled=settled, state=outcome)
