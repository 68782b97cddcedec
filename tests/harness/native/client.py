"""A blocking client without threads: whichever call is waiting reads the socket and sorts what comes."""

import collections
import dataclasses
import itertools
import json
import socket
import ssl
import time

from ..clients.base import ClientError
from ..support import PATIENCE
from .codec import ANYCAST, OPENING, RAW_BODIES, Content, NativeError, decode_frame, encode_frame

_OUTCOMES = ["ack", "fail", "reject", "release"]
_PUBLISH_FLAGS = ["durable", "large", "transacted", "mandatory", "ends_group"]
_SUBSCRIBE_FLAGS = ["browse", "presettled", "sole", "exclusive", "durable", "shared", "pull", "no_local"]
_DECLARE_FLAGS = ["durable", "temporary", "address_only"]
_CONTENT_FIELDS = {field.name for field in dataclasses.fields(Content)}
_LARGE, _TRANSACTED = 0x02, 0x04
_LAST_CHUNK = 0x01
_LARGE_BYTES = 1 << 20
_CHUNK_BYTES = 1 << 18


def _take_flags(names, options):
    return sum(1 << bit for bit, name in enumerate(names) if options.pop(name, False))


class Delivery:
    """The fields of DELIVER, and of its content. `id` is the broker's id, and `message_id` the sender's."""

    def __init__(self, fields, large_body=b""):
        self.received = time.monotonic()
        self.id = fields.pop("message_id")
        self.content = Content.decode(fields.pop("content") + large_body)
        vars(self).update(vars(self.content), **fields)
        self.durable = bool(self.flags & 0x01)
        self.ends_group = bool(self.flags & 0x10)
        self.first_of_group = bool(self.flags & 0x20)

    def __repr__(self):
        return f"<delivery {self.deliveries} of {self.body!r:.80} with {self.properties}>"


class Subscription:
    """With `replenish`, each delivery that is settled gives its credit back."""

    def __init__(self, client, number, replenish):
        self.client, self.id, self.replenish = client, number, replenish
        self.queue = None
        self.deliveries = collections.deque()
        self.cancelled = None
        self.unused_credit = None

    def receive(self, timeout=PATIENCE):
        """The next delivery, or None. Raises once the broker has cancelled the subscription."""
        self.client.wait(lambda: self.deliveries or self.cancelled, timeout)
        if self.cancelled and not self.deliveries:
            raise self.cancelled
        return self.deliveries.popleft() if self.deliveries else None

    def credit(self, more):
        self.client.send("CREDIT", subscription=self.id, more=more)

    def drain(self):
        """Every delivery that the credit allows now, with those not yet received. The credit is then 0."""
        self.unused_credit = None
        self.client.send("DRAIN", subscription=self.id)
        self.client.expect(lambda: self.unused_credit is not None, "DRAINED")
        return [self.deliveries.popleft() for _ in range(len(self.deliveries))]

    def settle(self, first, outcome, reason="", delay_ms=-1, transacted=False, last=None):
        """One outcome for the delivery `first`, or for all from it to `last`."""
        last = last or first
        self.client.send(
            "SETTLE",
            subscription=self.id,
            first_tag=first.tag,
            last_tag=last.tag,
            outcome=_OUTCOMES.index(outcome),
            flags=_TRANSACTED if transacted else 0,
            delay_ms=delay_ms,
            reason=reason,
        )
        if self.replenish:
            self.credit(last.tag - first.tag + 1)

    def ack(self, delivery, **options):
        self.settle(delivery, "ack", **options)

    def fail(self, delivery, reason="", **options):
        self.settle(delivery, "fail", reason, **options)

    def reject(self, delivery, reason="", **options):
        self.settle(delivery, "reject", reason, **options)

    def release(self, delivery, **options):
        self.settle(delivery, "release", **options)

    def working(self):
        self.client.send("WORKING", subscription=self.id)

    def close(self):
        self.client.request("UNSUBSCRIBE", subscription=self.id)
        del self.client.subscriptions[self.id]


class Client:
    """`tls` is an `ssl.SSLContext`. Heartbeats are sent only while a call is waiting."""

    def __init__(self, host, port, user="", password="", client_id="", heartbeat_ms=0, tls=None):
        self.socket = socket.create_connection((host, port), PATIENCE)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_hostname=host)
        self.welcome = None
        self.blocked = False
        self.heartbeats = 0
        self.subscriptions = {}
        self.progress = collections.defaultdict(list)  # by request
        self._ids = itertools.count(1)
        self._input = bytearray()
        self._answers = {}
        self._unconfirmed = collections.OrderedDict()  # sizes, by id
        self._unconfirmed_bytes = 0
        self._refusals = collections.deque()
        self._large = None  # a DELIVER and its chunks so far
        self._failure = None
        try:
            self.write(OPENING)
            self.send("HELLO", heartbeat_ms=heartbeat_ms, user=user, password=password, client_id=client_id)
            self.expect(lambda: self.welcome, "WELCOME")
        except BaseException:
            self.crash()
            raise

    def __enter__(self):
        return self

    def __exit__(self, error, *_):
        if error or self._failure or self.socket.fileno() < 0:
            self.crash()
        else:
            self.close()

    def write(self, data):
        self.socket.settimeout(PATIENCE)
        try:
            self.socket.sendall(data)
        except OSError as error:
            # The broker's FAULT says more than the broken pipe.
            self.wait(lambda: False, 1)
            raise ClientError(f"cannot write: {error}") from error
        self._sent_at = time.monotonic()

    def send(self, frame, /, **fields):
        self.write(encode_frame(frame, **fields))

    def wait(self, condition, timeout=PATIENCE):
        """Reads until `condition()` holds, and says whether it does. Raises if the connection has ended."""
        deadline = time.monotonic() + timeout
        beat = self.welcome["heartbeat_ms"] / 1000 if self.welcome else 0
        while not condition():
            if self._failure:
                raise self._failure
            if beat and time.monotonic() - self._sent_at >= beat:
                self.send("HEARTBEAT")
            until = min(deadline, self._sent_at + beat) if beat else deadline
            if not self._read(until - time.monotonic()) and time.monotonic() >= deadline:
                return False
        return True

    def expect(self, condition, what):
        assert self.wait(condition), f"waited {PATIENCE:g} s in vain for {what}"

    def _read(self, timeout):
        try:
            self.socket.settimeout(max(timeout, 0))
            data = self.socket.recv(_CHUNK_BYTES)
        except (TimeoutError, BlockingIOError, ssl.SSLWantReadError):
            return False
        except OSError:
            data = b""
        if not data:
            self._failure = ClientError("the broker has closed the connection")
        self._input += data
        while len(self._input) >= (end := 4 + int.from_bytes(self._input[:4], "big")):
            frame, fields = decode_frame(bytes(self._input[4:end]))
            del self._input[:end]
            assert not self._large or frame in ("CHUNK", "FAULT"), f"{frame} came inside a large body"
            self._handle(frame, fields)
        return True

    def _handle(self, frame, fields):
        error = NativeError(frame, fields["code"], fields["reason"]) if "code" in fields else None
        subscription = self.subscriptions.get(fields.get("subscription"))
        match frame:
            case "WELCOME":
                self.welcome = fields
            case "HEARTBEAT":
                self.heartbeats += 1
            case "BLOCKED":
                self.blocked = bool(fields["blocked"])
            case "CONFIRM" | "REFUSED":
                self._answer_publishes(fields["id"], error)
            case "OK" | "FAILED":
                self._answers[fields["id"]] = error or fields["result"]
            case "PROGRESS":
                self.progress[fields["id"]].append(json.loads(fields["json"]))
            case "FAULT":
                self._failure = error
            case "DELIVER" if fields["flags"] & _LARGE:
                self._large = (fields, [])
            case "DELIVER":
                subscription.deliveries.append(Delivery(fields))
            case "CHUNK":
                self._take_chunk(fields)
            case "DRAINED":
                subscription.unused_credit = fields["unused_credit"]
            case "CANCELLED":
                subscription.cancelled = error
            case _:
                raise AssertionError(f"the broker sent {frame}")

    def _answer_publishes(self, number, error):
        assert number in self._unconfirmed, f"publish {number} was answered twice"
        if error:
            assert number == next(iter(self._unconfirmed)), "publishes were answered out of order"
            self._refusals.append(error)
        while number in self._unconfirmed:
            self._unconfirmed_bytes -= self._unconfirmed.popitem(last=False)[1]

    def _take_chunk(self, chunk):
        fields, parts = self._large
        parts.append(chunk["data"])
        if chunk["flags"] & _LAST_CHUNK:
            body, self._large = b"".join(parts), None
            assert len(body) == fields["large_size"]
            self.subscriptions[fields["subscription"]].deliveries.append(Delivery(fields, body))

    @property
    def unconfirmed(self):
        """How many publishes have no answer yet."""
        return len(self._unconfirmed)

    def publish(self, address, body=None, wait=True, **options):
        """Options are PUBLISH's fields and flags, and `Content`'s fields; by default durable and anycast.

        Without `wait`, a refusal is raised by `confirmed`.
        """
        content = Content(body, **{name: options.pop(name) for name in _CONTENT_FIELDS & set(options)})
        data = content.encode_body()
        large = options.setdefault("large", content.body_kind in RAW_BODIES and len(data) >= _LARGE_BYTES)
        fields = {"durable": True, "routing": ANYCAST, "priority": 4, **options}
        flags = _take_flags(_PUBLISH_FLAGS, fields)
        number = next(self._ids)
        encoded = content.encode_head() + (b"" if large else data)
        frame = encode_frame("PUBLISH", id=number, flags=flags, address=address, content=encoded, **fields)
        if large:
            self.expect(lambda: not self._unconfirmed and not self.blocked, "room for a large message")
        self.expect(lambda: self._unconfirmed_bytes < self.welcome["window"], "room in the window")
        self._unconfirmed[number] = len(frame)
        self._unconfirmed_bytes += len(frame)
        self.write(frame)
        for start in range(0, max(len(data), 1) if large else 0, _CHUNK_BYTES):
            end = start + _CHUNK_BYTES
            self.send("CHUNK", flags=_LAST_CHUNK if end >= len(data) else 0, data=data[start:end])
        if wait:
            self.confirmed()

    def publish_all(self, address, bodies, **options):
        """Pipelines them, and waits for the last confirm."""
        for body in bodies:
            self.publish(address, body, wait=False, **options)
        self.confirmed()

    def confirmed(self):
        """Waits for every publish to be answered, and raises the first refusal."""
        self.expect(lambda: not self._unconfirmed, "confirms")
        refusals, self._refusals = self._refusals, collections.deque()
        if refusals:
            raise refusals[0]

    def start(self, frame, /, **fields):
        """Sends a request, and returns its id for `result`."""
        number = next(self._ids)
        self.send(frame, id=number, **fields)
        return number

    def result(self, number):
        self.expect(lambda: number in self._answers, f"the answer to request {number}")
        answer = self._answers.pop(number)
        if isinstance(answer, NativeError):
            raise answer
        return answer

    def request(self, frame, /, **fields):
        return self.result(self.start(frame, **fields))

    def subscribe(self, destination, credit=1, replenish=True, routing=ANYCAST, **options):
        """Options are SUBSCRIBE's fields and flags."""
        flags = _take_flags(_SUBSCRIBE_FLAGS, options)
        fields = {"flags": flags, "routing": routing, "credit": credit, "destination": destination, **options}
        number = self.start("SUBSCRIBE", **fields)
        subscription = self.subscriptions[number] = Subscription(self, number, replenish)
        subscription.queue = self.result(number)
        return subscription

    def browse(self, destination, **options):
        """A copy of every message that is ready."""
        subscription = self.subscribe(destination, credit=0, browse=True, **options)
        found = []
        while not subscription.unused_credit:
            subscription.credit(1000)
            found += subscription.drain()
        subscription.close()
        return found

    def commit(self):
        self.expect(lambda: not self._unconfirmed, "confirms")
        self.request("COMMIT")

    def rollback(self):
        self.expect(lambda: not self._unconfirmed, "confirms")
        self.request("ROLLBACK")

    def declare(self, name, routing=ANYCAST, **options):
        """Options are DECLARE's fields and flags. A queue is durable unless it is temporary."""
        options.setdefault("durable", not options.get("temporary"))
        flags = _take_flags(_DECLARE_FLAGS, options)
        return self.request("DECLARE", flags=flags, routing=routing, name=name, **options)

    def delete(self, name):
        self.request("DELETE", name=name)

    def manage(self, operation, /, **arguments):
        return json.loads(self.request("MANAGE", operation=operation, arguments=json.dumps(arguments)))

    def sync(self):
        """Returns once all that was sent has been handled, and is on disk."""
        self.request("SYNC")

    def close(self):
        try:
            self.request("CLOSE")
        finally:
            self.crash()

    def crash(self):
        self.socket.close()


def connect(broker, user="", password="", **options):
    return Client(broker.host, broker.port, user, password, **options)
