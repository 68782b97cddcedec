"""The scenario table: what a consumer does, and what must come of it on every protocol.

A scenario only reports what it saw, so that the same table can be played against a peer and compared.
"""

import inspect
import re
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

from . import clients
from .clients import Can, Message, Quirk
from .support import PATIENCE

# Seconds to wait for something that must not come.
QUIET = 0.3
# A delay that no test outlasts, for scenarios in which nothing may be delayed.
FOR_EVER_MS = 3_600_000
# The broker's clock counts whole milliseconds, and is read once a turn.
CLOCK_SLACK_MS = 5
# Longer than a restart takes, or a forgotten due time would not show.
RESTART_WAIT_MS = 6000
REASON = "the database is down"
GOOD = [f"good {number}" for number in range(99)]


@dataclass
class Why:
    """What a dead letter says about itself."""

    cause: str
    failures: int
    history: list
    reason: str | None = None


@dataclass
class Result:
    deliveries: list = field(default_factory=list)  # the delivery count of each attempt
    waits_ms: list = field(
        default_factory=list
    )  # each is the policy's wait, or the shorter one that was seen
    acked: list = field(default_factory=list)
    dead: list = field(
        default_factory=list
    )  # of those that name the right origin, and are as durable as sent
    why: Why | None = None
    too_many_crashes: bool = False


class Stage:
    """One play of a scenario: its own queue and dead-letter queue, its client, and its result so far."""

    def __init__(self, case, broker, adapter, observer, patience):
        self.case, self.broker, self.adapter, self.observer = case, broker, adapter, observer
        self.patience = patience
        self.queue = case.queue
        self.result = Result()
        self._handed_back = None

    def connect(self):
        return self.adapter.connect(self.broker)

    def send(self, *bodies, **fields):
        with self.connect() as connection:
            for body in bodies:
                connection.send(self.queue, Message(body, durable=self.case.durable, **fields))

    def attempt(self, consumer, outcome, wait_ms=None, timeout=None):
        """Receives and settles one delivery, which should come `wait_ms` after the last was settled."""
        delivery = consumer.receive(timeout or self.patience)
        if delivery is None:
            return False
        if wait_ms is not None:
            waited_ms = round((time.monotonic() - self._handed_back) * 1000)
            self.result.waits_ms.append(wait_ms if waited_ms >= wait_ms - CLOCK_SLACK_MS else waited_ms)
        self.result.deliveries.append(delivery.deliveries)
        self._handed_back = time.monotonic()
        consumer.settle(delivery, outcome, REASON if outcome in ("fail", "reject") else None)
        if outcome == "ack":
            self.result.acked.append(delivery.message.data.decode())
        return True

    def attempts(self, *steps):
        """Plays (outcome, wait) steps on one consumer, and then takes whatever else comes."""
        with self.connect() as connection:
            consumer = connection.consume(self.queue)
            for outcome, wait_ms in steps:
                if not self.attempt(consumer, outcome, wait_ms):
                    break
            self.attempt(consumer, "ack", timeout=QUIET)
            consumer.close()

    def take_dead_letter(self, consumer, timeout):
        delivery = consumer.receive(timeout)
        if delivery is None:
            return False
        consumer.ack(delivery)
        message, said = delivery.message, delivery.message.properties
        origin = said.get("_AMQ_ORIG_ADDRESS"), said.get("_AMQ_ORIG_QUEUE")
        intact = origin == (self.queue, self.queue) and message.durable == self.case.durable
        self.result.dead.append(message.data.decode() if intact else repr(message))
        if "_RP_CAUSE" in said:
            history = [line.split("\t")[1] for line in said.get("_RP_HISTORY", "").splitlines()]
            failures = int(said.get("_RP_FAILURES", 0))
            self.result.why = Why(said["_RP_CAUSE"], failures, history, said.get("_RP_REASON"))
        return True

    def collect_dead_letters(self):
        expected = len(self.case.scenario.expected.dead) if self.case.survives else 0
        with self.observer.connect(self.broker) as connection:
            consumer = connection.consume(self.case.dead_queue)
            while self.take_dead_letter(
                consumer, self.patience if len(self.result.dead) < expected else QUIET
            ):
                pass


def always_fail(stage):
    stage.send("bad")
    stage.attempts(("fail", None), ("fail", 200), ("fail", 400))


def fail_then_succeed(stage):
    stage.send("late")
    stage.attempts(("fail", None), ("fail", 200), ("ack", 400))


def reject(stage):
    stage.send("hopeless")
    stage.attempts(("reject", None))


def release(stage):
    stage.send("untried")
    stage.attempts(("release", None), ("ack", None))


def release_again(stage):
    stage.send("untried")
    stage.attempts(("release", None), ("release", None), ("release", 200), ("ack", 200))


def close_with_prefetch(stage):
    stage.send(*GOOD[:8])
    for count in 1, 1, 1, 5:
        with stage.connect() as connection:
            consumer = connection.consume(stage.queue, prefetch=100)
            came = all(stage.attempt(consumer, "ack") for _ in range(count))
            consumer.close()
        if not came:
            return


def crash(stage):
    stage.send(*GOOD[:37], "killer", *GOOD[37:])
    acked, crashes, slowest = set(), 0, 0.0
    with stage.observer.connect(stage.broker) as watching:
        dead = watching.consume(stage.case.dead_queue, prefetch=100)
        deadline = time.monotonic() + stage.patience

        def unfinished():
            return len(acked.union(stage.result.dead)) < 100 and time.monotonic() < deadline

        while unfinished():
            with stage.connect() as connection:
                last = time.monotonic()
                consumer = connection.consume(stage.queue, prefetch=100)
                while unfinished():
                    delivery = consumer.receive(0.1)
                    if delivery is None:
                        stage.take_dead_letter(dead, 0.01)
                    elif delivery.message.data == b"killer":
                        connection.crash()
                        crashes += 1
                        break
                    else:
                        consumer.ack(delivery)
                        acked.add(delivery.message.data.decode())
                        slowest, last = max(slowest, time.monotonic() - last), time.monotonic()
                        deadline = last + stage.patience
    stage.result.acked = [body for body in GOOD if body in acked]
    # The limit of attempts + 1 is promised to a consumer that settles promptly, as a loaded machine may not.
    stage.result.too_many_crashes = crashes > (4 if slowest < 0.2 else 20)


def expire(stage):
    stage.send("stale", expires_ms=round(time.time() * 1000) + 300)
    stage.send("fresh")
    stage.collect_dead_letters()
    stage.attempts(("ack", None))


def restart(stage):
    stage.send("bad")
    with stage.connect() as connection:
        consumer = connection.consume(stage.queue)
        stage.attempt(consumer, "fail")
        consumer.close()
    yield
    stage.attempts(*([("fail", RESTART_WAIT_MS)] if stage.case.durable else []))


@dataclass
class Scenario:
    play: Callable  # a generator yields where the broker is killed and started again
    attempts: int
    delay_ms: int
    expected: Result
    needs: Can = Can.NOTHING

    @property
    def name(self):
        return self.play.__name__

    @property
    def restarts(self):
        return inspect.isgeneratorfunction(self.play)


def _exhausted(failures):
    return Why("attempts", failures, ["fail"] * failures, REASON)


TABLE = [
    Scenario(always_fail, 3, 200, Result([1, 2, 3], [200, 400], dead=["bad"], why=_exhausted(3))),
    Scenario(fail_then_succeed, 3, 200, Result([1, 2, 3], [200, 400], acked=["late"])),
    Scenario(
        reject, 3, 200, Result([1], dead=["hopeless"], why=Why("rejected", 1, ["reject"], REASON)), Can.REJECT
    ),
    Scenario(release, 1, FOR_EVER_MS, Result([1, 1], acked=["untried"]), Can.RELEASE),
    Scenario(release_again, 1, 200, Result([1, 1, 1, 1], [200, 200], acked=["untried"]), Can.RELEASE),
    Scenario(close_with_prefetch, 1, FOR_EVER_MS, Result([1] * 8, acked=GOOD[:8])),
    Scenario(crash, 3, 50, Result(acked=GOOD, dead=["killer"], why=Why("attempts", 3, ["lost"] * 3))),
    Scenario(expire, 3, 200, Result([1], acked=["fresh"], dead=["stale"], why=Why("expired", 0, []))),
    Scenario(restart, 2, RESTART_WAIT_MS, Result([1, 2], [RESTART_WAIT_MS], dead=["bad"], why=_exhausted(2))),
]


@dataclass(eq=False)
class Case:
    scenario: Scenario
    client: type
    durable: bool

    def __str__(self):
        return f"{self.scenario.name}-{self.client.name}-{'durable' if self.durable else 'transient'}"

    @property
    def queue(self):
        return re.sub(r"\W", "_", str(self))

    @property
    def dead_queue(self):
        return f"dead_{self.queue}"

    @property
    def survives(self):
        return self.durable or not self.scenario.restarts

    @property
    def expected(self):
        return self.comparable(self.scenario.expected if self.survives else Result([1]))

    def comparable(self, result):
        """The result without what this client cannot say or see, or the contract leaves to it."""
        if Can.DELIVERY_COUNT not in self.client.can:
            result = replace(result, deliveries=[min(count, 2) for count in result.deliveries])
        if Quirk.OWN_WAITS in self.client.quirks:
            result = replace(result, waits_ms=[])
        if why := result.why:
            can_say = Can.REJECT_REASON if why.cause == "rejected" else Can.FAIL_REASON
            if can_say not in self.client.can or "lost" in why.history:
                why = replace(why, reason=None)
            # A loss together with other messages is in the history, but is no failure.
            history = [outcome for outcome in why.history if outcome != "suspect"]
            result = replace(result, why=replace(why, history=history))
        return result


def cases():
    """Every scenario for every client that can play it, durable and not."""
    return [
        Case(scenario, client, durable)
        for scenario in TABLE
        for client in clients.discover().values()
        if scenario.needs in client.can
        for durable in (True, False)
    ]


def broker_options(chosen):
    """One broker.xml for all these cases."""
    settings = {
        case.queue: {
            "max-delivery-attempts": case.scenario.attempts,
            "redelivery-delay": case.scenario.delay_ms,
            "redelivery-delay-multiplier": 2,
            "dead-letter-address": case.dead_queue,
            "expiry-address": case.dead_queue,
        }
        for case in chosen
    }
    return {
        "settings": settings,
        "queues": ["marker", *(name for case in chosen for name in (case.queue, case.dead_queue))],
        "core": "<message-expiry-scan-period>100</message-expiry-scan-period>",
    }


def play(chosen, broker, adapters, observer, patience=PATIENCE):
    """Plays the cases on one broker with their waits overlapped. Returns a finished future for each."""
    stages = {case: Stage(case, broker, adapters[case.client.name], observer, patience) for case in chosen}

    def finish(case, rest=None):
        stage = stages[case]
        if rest:
            next(rest.result(), None)
        else:
            case.scenario.play(stage)
        stage.collect_dead_letters()
        return case.comparable(stage.result)

    def begin(case):
        steps = case.scenario.play(stages[case])
        next(steps)
        return steps

    def each(function, some, workers):
        with ThreadPoolExecutor(workers) as pool:
            return {case: pool.submit(function, case) for case in some}

    restarting = [case for case in chosen if case.scenario.restarts]
    # These keep the processors busy, and should be prompt.
    busy = [case for case in chosen if case.scenario.play is crash]
    results = each(finish, [case for case in chosen if case not in restarting + busy], 24)
    results |= each(finish, busy, 4)
    if restarting:
        begun = each(begin, restarting, len(restarting))
        with observer.connect(broker) as connection:
            # Once this is confirmed, the failures before it are on disk too.
            connection.send("marker", Message())
        broker.restart(kill=True)
        results |= each(lambda case: finish(case, begun[case]), restarting, len(restarting))
    return results


def selected(request):
    """The cases of the requesting module's tests that pytest has selected."""
    items = [item for item in request.session.items if item.module is request.module]
    return [item.callspec.params["case"] for item in items if "case" in item.fixturenames]
