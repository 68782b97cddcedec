"""Tests that mostly wait, played side by side. Each has a broker of its own.

story = Stories()

@story("pika", "stomp.py", retry={"retry-rejected": True})
def a_reject_is_retried(scene): ...

played, test_story = story.fixture_and_test()
"""

import contextlib
import json
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest

from . import clients, native
from .broker import Broker
from .clients import Can
from .scenarios import CLOCK_SLACK_MS, QUIET

POLICY = {
    "max-delivery-attempts": 3,
    "redelivery-delay": 200,
    "redelivery-delay-multiplier": 2,
    "dead-letter-address": "DLQ",
}
AT_ONCE = 16


def able(can=Can.NOTHING):
    """The names of the clients that can do this."""
    return [name for name, adapter in clients.discover().items() if can in adapter.can]


@dataclass(frozen=True, eq=False)
class Story:
    play: Callable
    client: str
    policy: dict  # changes to POLICY; None leaves an element out
    retry: dict
    reloaded: bool  # whether `retry` comes by a reload, once the first consumer is there
    options: dict

    def __str__(self):
        return f"{self.play.__name__}-{self.client}" + "-reloaded" * self.reloaded


class Scene:
    """What a story works with. By default the queue is "work", and the dead-letter queue "DLQ"."""

    def __init__(self, story, broker, adapters, stack):
        self.broker, self.adapters, self.client = broker, adapters, story.client
        self._stack = stack
        self._pending_retry = story.retry if story.reloaded else None

    def connect(self, client=None):
        connection = self.adapters[client or self.client].connect(self.broker)
        self._stack.callback(connection.crash)
        return connection

    def native(self):
        client = native.connect(self.broker)
        self._stack.callback(client.crash)
        return client

    def send(self, *bodies, to="work", **options):
        with native.connect(self.broker) as client:
            client.publish_all(to, bodies, **options)

    def switch_on(self):
        if self._pending_retry:
            assert "reloaded" in self.broker.reload(retry={"#": self._pending_retry})
        self._pending_retry = None

    def consume(self, queue="work", prefetch=1):
        consumer = self.connect().consume(queue, prefetch)
        self.switch_on()
        return consumer

    @staticmethod
    def take(consumer, body):
        delivery = consumer.receive()
        assert delivery is not None, f"{body!r} did not come"
        assert delivery.message.data.decode() == body
        return delivery

    @staticmethod
    def assert_waited(since, wait_ms):
        assert (time.monotonic() - since) * 1000 >= wait_ms - CLOCK_SLACK_MS

    def exhaust(self, consumer, body, outcome="fail"):
        """Settles three deliveries so. They must be the policy's waits apart, and no fourth may come."""
        settled = time.monotonic()
        for wait_ms in 0, 200, 400:
            delivery = self.take(consumer, body)
            self.assert_waited(settled, wait_ms)
            settled = time.monotonic()
            consumer.settle(delivery, outcome, None)
        assert consumer.receive(QUIET) is None

    def holds(self, queue, count, **more):
        return self.broker.wait_for_queue(queue, messages=count, **more)

    def dead(self, count=1, queue="DLQ"):
        """The dead letters, once there are exactly so many."""
        self.holds(queue, count)
        with native.connect(self.broker) as client:
            return client.browse(queue)

    def death(self, queue="DLQ"):
        """Body, cause and failures of the only dead letter."""
        [letter] = self.dead(1, queue)
        body = letter.body if isinstance(letter.body, str) else letter.body.decode()
        return body, letter.properties["_RP_CAUSE"], letter.properties["_RP_FAILURES"]

    def json(self, *arguments):
        return json.loads(self.broker.cli(*arguments, "--json").stdout)

    def work_steadily(self, step, count, pause, timeout):
        """Calls `step` so often, with pauses. A machine that stalls for most of `timeout` voids the test."""
        last = time.monotonic()
        for number in range(count):
            time.sleep(pause)
            try:
                step(number)
            finally:
                if time.monotonic() - last > timeout * 0.7:
                    pytest.skip("the machine stalled for about as long as the ack-timeout")
            last = time.monotonic()


def history(letter):
    """Its lines, as [time, outcome, protocol, consumer, reason]."""
    return [line.split("\t") for line in letter.properties["_RP_HISTORY"].splitlines()]


class _PolledBroker(Broker):
    def stats(self):
        """Over a connection: so many stories poll at once that a process each time would starve them."""
        with native.connect(self) as client:
            return {row["name"]: row for row in client.manage("queue.list")["items"]}


def _play(story, directory, adapters):
    policy = {name: value for name, value in {**POLICY, **story.policy}.items() if value is not None}
    retry = {"#": story.retry} if story.retry and not story.reloaded else {}
    options = {"queues": ["work", "DLQ"], "settings": {"#": policy}, "retry": retry, **story.options}
    with _PolledBroker(directory, **options) as broker, contextlib.ExitStack() as stack:
        story.play(Scene(story, broker.start(), adapters, stack))


class Stories:
    def __init__(self):
        self._stories = []

    def __call__(self, *names, policy=None, retry=None, reload=(), **options):
        """Plays the function with each client of `names`, and again by a reload with those of `reload`."""

        def add(play):
            for client, reloaded in [(name, False) for name in names] + [(name, True) for name in reload]:
                self._stories.append(Story(play, client, policy or {}, retry or {}, reloaded, options))
            return play

        return add

    def fixture_and_test(self):
        """To be named `played` and `test_...` in the module. Stories start in the order given."""

        @pytest.fixture(scope="module")
        def played(request, adapters, tmp_path_factory):
            chosen = [
                item.callspec.params["story"] for item in request.session.items if item.function is test
            ]
            with ThreadPoolExecutor(AT_ONCE) as pool:
                yield {
                    story: pool.submit(_play, story, tmp_path_factory.mktemp("story"), adapters)
                    for story in chosen
                }

        @pytest.mark.parametrize("story", self._stories, ids=str)
        def test(played, story):
            played[story].result()

        return played, test
