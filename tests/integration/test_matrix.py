"""What any client sends, every client receives intact: at once, after a restart, and as a dead letter."""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import pytest

from harness import clients, native, scenarios
from harness.clients import Byte, Can, Float, Int, Message, Quirk, Short

ROUTES = ["direct", "restart", "dead_letter"]
HOUR_MS = 3_600_000
PROPERTIES = {
    "text": "naïve: 日本語 \\ 🚀",
    "empty": "",
    "yes": True,
    "no": False,
    "tiny": Byte(-7),
    "small": Short(-300),
    "medium": Int(70_000),
    "big": -(2**40),
    "single": Float(1.5),
    "precise": -2.25,
}


@dataclass(eq=False)
class Case:
    route: str
    sender: type
    receiver: type

    def __str__(self):
        return f"{self.route}-{self.sender.name}-to-{self.receiver.name}"

    @property
    def queue(self):
        """Where the receiver finds the messages."""
        return re.sub(r"\W", "_", str(self))

    @property
    def entry(self):
        """Where the sender puts them."""
        return f"source_{self.queue}" if self.route == "dead_letter" else self.queue

    def both(self, capability):
        return capability in self.sender.can and capability in self.receiver.can


CLIENTS = clients.discover().values()
CASES = [Case(route, sender, receiver) for route in ROUTES for sender in CLIENTS for receiver in CLIENTS]


def messages(case):
    """In falling priority, so that they arrive in this order."""
    expires_ms = round(time.time() * 1000) + HOUR_MS
    full = Message("héllo, 世界 🚀\n", PROPERTIES, "ID:order-1", "request-7", "replies", 7, expires_ms)
    result = [full, Message(bytes(range(256)), priority=4)]
    if case.route == "direct":
        # Larger than the frames, chunks and windows that the protocols use by default.
        result += [Message("ünï🚀" * 20_000, priority=2, durable=False), Message(b"", priority=1)]
    return result


def send_all(broker, adapter, cases):
    """Returns what was sent for each case, with the ids that the library chose."""
    sent = {case: [] for case in cases}
    with adapter.connect(broker) as connection:
        for case in cases:
            for message in messages(case):
                chosen_id = connection.send(case.entry, message)
                given_id = message.message_id if Can.SET_MESSAGE_ID in adapter.can else None
                sent[case].append(replace(message, message_id=chosen_id or given_id))
    with native.connect(broker) as client:
        for case in (case for case in cases if case.route == "dead_letter"):
            subscription = client.subscribe(case.entry)
            for _ in sent[case]:
                subscription.fail(subscription.receive(), "no luck")
    return sent


def receive(broker, adapter, case):
    received = []
    with adapter.connect(broker) as connection:
        consumer = connection.consume(case.queue, prefetch=10)
        while len(received) < len(messages(case)) and (delivery := consumer.receive()):
            received.append(delivery.message)
            consumer.ack(delivery)
    return received


@pytest.fixture(scope="module")
def exchanged(request, make_module_broker, adapters):
    """For each case, futures of what its sender sent and of what was received."""
    chosen = scenarios.selected(request)
    broker = make_module_broker(
        queues=sorted({name for case in chosen for name in (case.entry, case.queue)}),
        settings={
            case.entry: {"max-delivery-attempts": 1, "dead-letter-address": case.queue}
            for case in chosen
            if case.route == "dead_letter"
        },
    )
    sent, received = {}, {}

    def receive_once_sent(case):
        sent[case.sender].result()
        return receive(broker, adapters[case.receiver.name], case)

    with ThreadPoolExecutor(4) as pool:
        for sender in {case.sender for case in chosen}:
            own = [case for case in chosen if case.sender is sender]
            sent[sender] = pool.submit(send_all, broker, adapters[sender.name], own)
    for after_restart in False, True:
        if after_restart:
            broker.restart(kill=True)
        with ThreadPoolExecutor(8) as pool:
            for case in (case for case in chosen if (case.route == "restart") == after_restart):
                received[case] = pool.submit(receive_once_sent, case)
    return {case: (sent[case.sender], received[case]) for case in chosen}


def as_compared(case, value):
    """A property, reduced to what both clients can tell apart."""
    if not case.both(Can.TYPED_PROPERTIES):
        return str(value).lower() if isinstance(value, bool) else str(value)
    if case.both(Can.NUMBER_WIDTHS):
        return type(value).__name__, value
    return next(kind.__name__ for kind in (bool, int, float, str) if isinstance(value, kind)), value


def same_id(received, sent):
    """A JMS id must start with "ID:", and Core's must be a UUID: as in Artemis, any other is a property."""
    shown = received.properties.get("NATIVE_MESSAGE_ID", received.message_id)
    return shown in (sent, f"ID:{sent}", f"ID:AMQP_NO_PREFIX:{sent}")


def check(case, sent, received):
    assert received.data == sent.data
    if case.both(Can.TEXT_BODY):
        assert type(received.body) is type(sent.body)
    for name, value in sent.properties.items():
        assert as_compared(case, received.properties[name]) == as_compared(case, value), name
    if sent.message_id:
        assert same_id(received, sent.message_id)
    for name in "correlation_id", "reply_to", "priority", "durable":
        assert getattr(received, name) == getattr(sent, name), name
    if case.route == "dead_letter" or not sent.expires_ms:
        assert received.expires_ms == 0
    elif Quirk.RELATIVE_EXPIRY in case.sender.quirks | case.receiver.quirks:
        assert received.expires_ms == pytest.approx(sent.expires_ms, abs=HOUR_MS / 6)
    else:
        assert received.expires_ms == sent.expires_ms
    if case.route == "dead_letter" and Quirk.HIDES_ANNOTATIONS not in case.receiver.quirks:
        said = [received.properties.get(name) for name in ("_AMQ_ORIG_QUEUE", "_RP_CAUSE", "_RP_REASON")]
        assert said == [case.entry, "attempts", "no luck"]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matrix(exchanged, case):
    sent, received = exchanged[case][0].result()[case], exchanged[case][1].result()
    assert len(received) == len(sent)
    for pair in zip(sent, received, strict=True):
        check(case, *pair)
