"""AMQP 0-9-1 frame by frame, on pika's codec, for tests that must see exactly what the broker says."""

import collections
import socket
import struct
from dataclasses import dataclass

from pika import frame, spec
from pika.spec import Basic, Channel, Connection, Queue

from .support import HOST, PATIENCE

CAPABILITIES = {
    "consumer_cancel_notify": True,
    "connection.blocked": True,
    "authentication_failure_close": True,
}
METHOD, HEADER, BODY, HEARTBEAT = 1, 2, 3, 8


def raw_frame(kind, channel, payload):
    return struct.pack(">BHI", kind, channel, len(payload)) + payload + b"\xce"


@dataclass
class Received:
    """A method, with its content if it has any. The method's fields read as its own."""

    method: object
    channel: int
    properties: spec.BasicProperties | None = None
    body: bytes | None = None

    def __getattr__(self, name):
        return getattr(self.method, name)

    @property
    def headers(self):
        return self.properties.headers or {}


class Wire:
    """One connection with channel 1 open, unless `handshake` is false. `seen` lists what it has taken."""

    def __init__(self, broker, handshake=True, seen=None, **options):
        self.socket = socket.create_connection((HOST, broker.port), PATIENCE)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.seen = [] if seen is None else seen
        self.heartbeats = 0
        self.frame_max = 131072
        self._input = self.socket.makefile("rb")
        self._early = collections.deque()
        self.socket.sendall(b"AMQP\0\0\x09\x01")
        self.start = self._read()
        if handshake:
            self.log_in(**options)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.drop()

    def drop(self):
        self._input.close()
        self.socket.close()

    def start_ok(self, user="guest", password="guest", product="wire"):
        properties = {"product": product, "capabilities": CAPABILITIES}
        return Connection.StartOk(properties, "PLAIN", f"\0{user}\0{password}")

    def log_in(self, frame_max=131072, heartbeat=0, **login):
        self.call(self.start_ok(**login), 0)
        self.frame_max = frame_max
        self.send(Connection.TuneOk(2047, frame_max, heartbeat), channel=0)
        self.call(Connection.Open("/"), 0)
        self.call(Channel.Open())

    def send(self, *methods, channel=1):
        """All in one write."""
        self.socket.sendall(b"".join(frame.Method(channel, method).marshal() for method in methods))

    def content(self, key, body=b"", exchange="", mandatory=False, channel=1, **properties):
        """The frames of one basic.publish."""
        body = body.encode() if isinstance(body, str) else body
        step = self.frame_max - 8
        return [
            frame.Method(channel, Basic.Publish(0, exchange, key, mandatory)).marshal(),
            frame.Header(channel, len(body), spec.BasicProperties(**properties)).marshal(),
            *(raw_frame(BODY, channel, body[at : at + step]) for at in range(0, len(body), step)),
        ]

    def publish(self, *arguments, **options):
        self.socket.sendall(b"".join(self.content(*arguments, **options)))

    def read_frame(self):
        """The next frame that is no heartbeat, or None at the end of the connection."""
        while head := self._input.read(7):
            size = struct.unpack(">I", head[3:])[0]
            assert size + 8 <= self.frame_max, f"a frame of {size} bytes is above frame_max"
            decoded = frame.decode_frame(head + self._input.read(size + 1))[1]
            if head[0] != HEARTBEAT:
                return decoded
            self.heartbeats += 1
        return None

    def _read(self):
        first = self.read_frame()
        assert first, "the connection has ended"
        received = Received(first.method, first.channel_number)
        if spec.has_content(first.method.INDEX):
            header = self.read_frame()
            received.properties, body = header.properties, bytearray()
            while len(body) < header.body_size:
                body += self.read_frame().fragment
            received.body = bytes(body)
        return received

    def take(self, *kinds, record=True):
        """The next method of one of these classes. Others wait their turn, but a close is an error."""
        received = next((early for early in self._early if isinstance(early.method, kinds)), None)
        if received:
            self._early.remove(received)
        while not received:
            received = self._read()
            if not isinstance(received.method, kinds):
                assert not isinstance(received.method, Channel.Close | Connection.Close), received.method
                self._early.append(received)
                received = None
        if record:
            self.seen.append(received)
        return received

    def call(self, method, channel=1, record=True):
        """Sends a request and returns its reply."""
        self.send(method, channel=channel)
        group, name = method.NAME.split(".")
        names = {"StartOk": ["Tune"], "Get": ["GetOk", "GetEmpty"]}.get(name, [f"{name}Ok"])
        return self.take(*(getattr(getattr(spec, group), name) for name in names), record=record)

    def refusal(self, method=None, channel=1):
        """The code and text of the close that answers `method`, or earlier frames. Reopens a channel."""
        if method:
            self.send(method, channel=channel)
        close = self.take(Channel.Close, Connection.Close)
        if close.channel:
            self.send(Channel.CloseOk(), channel=close.channel)
            self.call(Channel.Open(), close.channel)
        return close.reply_code, close.reply_text

    def reopen(self, code=200, text="OK"):
        """Closes channel 1, and opens it again."""
        self.call(Channel.Close(code, text, 0, 0))
        self._early.clear()
        self.call(Channel.Open())

    def confirms(self, count, first=1):
        """True for each acknowledged publish and False for each refused one, however they were grouped."""
        results = {}
        while len(results) < count:
            confirm = self.take(Basic.Ack, Basic.Nack, record=False)
            for tag in range(first if confirm.multiple else confirm.delivery_tag, confirm.delivery_tag + 1):
                results.setdefault(tag, isinstance(confirm.method, Basic.Ack))
        return [results[tag] for tag in range(first, first + count)]

    def declare(self, name, arguments=None, durable=True, **flags):
        return self.call(Queue.Declare(queue=name, durable=durable, arguments=arguments, **flags))

    def count(self, name):
        return self.call(Queue.Declare(queue=name, passive=True), record=False).message_count

    def consume(self, name, tag="c", prefetch=None, channel=1, **options):
        if prefetch is not None:
            self.call(Basic.Qos(prefetch_count=prefetch), channel)
        return self.call(Basic.Consume(queue=name, consumer_tag=tag, **options), channel)

    def delivery(self):
        return self.take(Basic.Deliver)

    def deliveries_waiting(self):
        """How many have come and are not taken yet, after a round trip."""
        self.call(Channel.Flow(True), record=False)
        return sum(isinstance(early.method, Basic.Deliver) for early in self._early)

    def get(self, name, no_ack=True):
        """A message, or None."""
        reply = self.call(Basic.Get(queue=name, no_ack=no_ack))
        return reply if reply.properties else None

    def drain(self, name):
        """The bodies of all that is ready, as text."""
        return [message.body.decode() for message in iter(lambda: self.get(name), None)]
