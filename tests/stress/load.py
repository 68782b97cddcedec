"""Every client library at once, sending and consuming, with a ledger of what each was told."""

import collections
import itertools
import random
import threading
import time

from harness import native
from harness.clients import Can, Message

ATTEMPTS = 3
OPTIONS = {
    "queues": ["work", "DLQ", "old"],
    "settings": {
        "work": {
            "max-delivery-attempts": ATTEMPTS,
            "redelivery-delay": 20,
            "redelivery-delay-multiplier": 2,
            "dead-letter-address": "DLQ",
        }
    },
    "users": {"app": ("secret", ["admin"])},
}
LOGIN = ("app", "secret")
# What consumers do with a message, which its name says.
FATES = ["ack"] * 16 + ["flaky", "flaky", "poison", "hopeless"]
_DOOMED = ("poison", "hopeless")


def body_of(name):
    """Mostly small, and now and then large enough to travel in chunks."""
    chance = random.Random(name)
    size = 1_200_000 if chance.random() < 0.002 else chance.choice([0, 100, 1000, 10_000])
    return f"{name}|".encode() + chance.randbytes(size // 2).hex().encode()


def name_of(data):
    return data[: data.index(b"|")].decode()


class Ledger:
    def __init__(self):
        self._lock = threading.Lock()
        self.tried = set()
        self.confirmed = set()
        self.acknowledged = set()  # the consumer has meant to, whether or not the broker heard
        self.gone = set()  # the broker has said that the acknowledgement is on disk
        self.seen_as_new = set()
        self.dead = collections.Counter()
        self.counts = collections.Counter()
        self.violations = []

    def count(self, what):
        with self._lock:
            self.counts[what] += 1

    def check_body(self, data):
        name = name_of(data)
        if name not in self.tried or data != body_of(name):
            self.violations.append(f"{name} was invented or changed")
        return name

    def delivered(self, data, deliveries):
        name = self.check_body(data)
        with self._lock:
            self.counts["deliveries"] += 1
            if deliveries == 1 and name in self.seen_as_new:
                self.violations.append(f"{name} came twice without being flagged")
            if deliveries == 1:
                self.seen_as_new.add(name)
        return name

    def buried(self, data):
        self.dead[self.check_body(data)] += 1

    def audit(self, left):
        """`left` names what the queue still holds. Returns every broken promise."""
        lost = self.confirmed - self.acknowledged - set(self.dead) - set(left)
        places = self.dead + collections.Counter(left) + collections.Counter(self.gone)
        return [
            *self.violations,
            *(f"{name} was confirmed, and is lost" for name in lost),
            *(f"{name} is in {count} places" for name, count in places.items() if count > 1),
        ]


class Load:
    """For each client a producer and a consumer, which reconnect when they fail and now and then anyway.

    Each producer sends `rate` messages a second. All stop with the `with` block, or after `seconds`.
    """

    def __init__(self, broker, adapters, rate, seconds):
        self.ledger = Ledger()
        self._broker, self._rate = broker, rate
        self._deadline = time.monotonic() + seconds
        self._stop = threading.Event()
        self._numbers = itertools.count()
        self.names = list(adapters)
        self._threads = [
            threading.Thread(target=self._keep_connecting, args=(adapter, work), daemon=True)
            for adapter in adapters.values()
            for work in (self._produce, self._consume)
        ]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        for thread in self._threads:
            thread.join()
        print(dict(sorted(self.ledger.counts.items())))

    def _going(self, pause=0):
        return not self._stop.wait(pause) and time.monotonic() < self._deadline

    def _keep_connecting(self, adapter, work):
        chance = random.Random(f"{adapter.name} {work.__name__}")
        while self._going():
            try:
                with adapter.connect(self._broker, *LOGIN) as connection:
                    self.ledger.count("connections")
                    work(adapter, connection, chance)
                    if chance.random() < 0.3:
                        connection.crash()
            except Exception as error:  # Each library has its own for a broker that has gone.
                self.ledger.count(f"{adapter.name} failed with {type(error).__name__}")
                self._going(pause=0.15)

    def _produce(self, adapter, connection, chance):
        for _ in range(chance.randrange(10, 300)):
            if not self._going(pause=1 / self._rate):
                return
            name = f"{chance.choice(FATES)}-{next(self._numbers)}"
            self.ledger.tried.add(name)
            connection.send("work", Message(body_of(name), priority=chance.choice([4, 4, 4, 7])))
            self.ledger.confirmed.add(name)
            self.ledger.count(f"{adapter.name} sent")

    def _consume(self, adapter, connection, chance):
        consumer = connection.consume("work", prefetch=chance.choice([1, 10]))
        for _ in range(chance.randrange(10, 300)):
            if self._going() and (delivery := consumer.receive(timeout=0.3)):
                self._handle(adapter, connection, consumer, delivery)
                self.ledger.count(f"{adapter.name} settled")
        if chance.random() < 0.7:
            consumer.close()

    def _handle(self, adapter, connection, consumer, delivery):
        name = self.ledger.delivered(delivery.message.data, delivery.deliveries)
        fate = name.partition("-")[0]
        if fate == "hopeless" and Can.REJECT in adapter.can:
            consumer.reject(delivery, "hopeless")
        elif fate in _DOOMED or (fate == "flaky" and delivery.deliveries == 1):
            consumer.fail(delivery, "no luck")
        else:
            self.ledger.acknowledged.add(name)
            consumer.ack(delivery)
            if adapter.protocol == "native":
                connection.client.sync()
                self.ledger.gone.add(name)

    def progress(self):
        """How much each client has sent and settled."""
        works = [f"{name} {verb}" for name in self.names for verb in ("sent", "settled")]
        return {work: self.ledger.counts[work] for work in works}


def take_all(broker, queue):
    """Empties a queue, waiting retries included, and returns the bodies."""
    bodies = []
    with native.connect(broker, *LOGIN) as client:
        subscription = client.subscribe(queue, credit=100)
        for _ in range(client.manage("queue.get", queue=queue)["messages"]):
            delivery = subscription.receive()
            bodies.append(delivery.body if isinstance(delivery.body, bytes) else delivery.body.encode())
            subscription.ack(delivery)
        subscription.close()
    return bodies


def audit(broker, ledger):
    """Empties the broker, and compares what it held with the ledger."""
    broker.wait_for_queue("work", consumers=0, delivering=0)
    left = [ledger.check_body(data) for data in take_all(broker, "work")]
    for data in take_all(broker, "DLQ"):
        ledger.buried(data)
    print(f"{len(ledger.confirmed)} confirmed, {len(ledger.dead)} dead letters, {len(left)} left")
    assert ledger.audit(left) == []
