"""The interface through which the scenario table and the matrix drive every client library."""

import abc
import contextlib
import enum
import threading
from dataclasses import dataclass, field

from ..relay import Relay
from ..support import HOST, PATIENCE


class ClientError(Exception):
    """The library reported an error: a refusal by the broker, or a lost connection."""


class Can(enum.Flag):
    """What a client and its protocol can express, beyond ack, fail, close and crash."""

    NOTHING = 0
    REJECT = enum.auto()
    RELEASE = enum.auto()  # of one delivery, without closing the consumer
    FAIL_REASON = enum.auto()
    REJECT_REASON = enum.auto()
    DELIVERY_COUNT = enum.auto()  # otherwise `deliveries` is 1, or 2 for any redelivery
    SET_MESSAGE_ID = enum.auto()  # otherwise the library chooses it
    TYPED_PROPERTIES = enum.auto()  # booleans, numbers and text stay apart; otherwise all is text
    NUMBER_WIDTHS = enum.auto()  # so do Byte, Short, Int, int, Float and float, sent and received
    TEXT_BODY = enum.auto()  # text and bytes stay apart; otherwise every body is received as bytes


class Quirk(enum.Flag):
    """Where docs/redelivery.md leaves something to the client, or the protocol cannot say it."""

    NONE = 0
    OWN_WAITS = enum.auto()  # it retries from its own buffer: the broker bounds attempts, but sets no waits
    RELATIVE_EXPIRY = enum.auto()  # expiry travels as a time to live, so that it arrives only roughly
    HIDES_ANNOTATIONS = enum.auto()  # it does not show where a dead letter came from, or why


class Byte(int):
    """A property of 8 bits. A plain int has 64."""


class Short(int):
    """A property of 16 bits."""


class Int(int):
    """A property of 32 bits."""


class Float(float):
    """A property of single precision. A plain float has double."""


@dataclass
class Message:
    body: str | bytes = ""
    properties: dict = field(default_factory=dict)  # on receipt, the broker's own too, under Core's names
    message_id: str | None = None
    correlation_id: str | None = None
    reply_to: str | None = None  # a queue's bare name
    priority: int = 4
    expires_ms: int = 0  # since the epoch; 0 for never
    durable: bool = True

    @property
    def data(self):
        """The body as bytes, whichever way it came."""
        return self.body.encode() if isinstance(self.body, str) else self.body


@dataclass
class Delivery:
    message: Message
    deliveries: int  # 1 the first time
    handle: object = None  # the adapter's own


class Consumer(abc.ABC):
    """Callers settle a delivery before they receive the next. Once a call returns, its frames are written."""

    @abc.abstractmethod
    def receive(self, timeout=PATIENCE):
        """The next `Delivery`, or None after `timeout` seconds."""

    @abc.abstractmethod
    def settle(self, delivery, outcome, reason):
        """`outcome` is "ack", "fail", "reject" or "release". `reason` may be None."""

    @abc.abstractmethod
    def close(self):
        """Stops in the orderly way of this library, which hands back what was prefetched."""

    def ack(self, delivery):
        self.settle(delivery, "ack", None)

    def fail(self, delivery, reason=None):
        self.settle(delivery, "fail", reason)

    def reject(self, delivery, reason=None):
        self.settle(delivery, "reject", reason)

    def release(self, delivery):
        self.settle(delivery, "release", None)


class Connection(abc.ABC):
    """Used by one thread at a time. Queues are anycast, named bare, and declared in broker.xml."""

    relay = None

    @abc.abstractmethod
    def send(self, queue, message):
        """Returns once the broker has the message, with its id if the library chose one."""

    @abc.abstractmethod
    def consume(self, queue, prefetch=1):
        """A `Consumer` that holds up to `prefetch` unsettled messages."""

    @abc.abstractmethod
    def disconnect(self):
        """Closes in the orderly way. It is also called after a crash, to free things, and may then raise."""

    def close(self):
        if self.relay:
            relay, self.relay = self.relay, None
            try:
                self.disconnect()
            finally:
                relay.cut()

    def crash(self):
        """Drops the socket without a word, and returns once the broker has noticed."""
        if self.relay:
            relay, self.relay = self.relay, None
            relay.cut()
            # A library that has not noticed yet may wait a long time for the broker's goodbye.
            threading.Thread(target=self._free, daemon=True).start()

    def _free(self):
        with contextlib.suppress(Exception):
            self.disconnect()

    def __enter__(self):
        return self

    def __exit__(self, error, *_):
        if error:
            self.crash()
        else:
            self.close()


class Adapter(abc.ABC):
    """One client library. Many threads connect through it at once."""

    name = None  # such as "stomp.py"
    protocol = None  # "native", "core", "amqp", "amqp091", "stomp" or "openwire"
    can = Can.NOTHING
    quirks = Quirk.NONE

    @abc.abstractmethod
    def open(self, host, port, user, password):
        """A `Connection` that has logged in, and never reconnects. `user` and `password` may be None."""

    def connect(self, broker, user=None, password=None):
        """A `Connection` to anything with a loopback `port`, through a relay that lets it crash."""
        relay = Relay(broker.port)
        try:
            connection = self.open(HOST, relay.port, user, password)
        except BaseException:
            relay.cut()
            raise
        connection.relay = relay
        return connection

    def close(self):  # noqa: B027 (most adapters hold nothing)
        """Frees what the connections share."""
