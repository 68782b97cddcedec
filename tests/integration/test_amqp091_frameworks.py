"""Celery and Spring AMQP, unchanged, with the retry policy of broker.xml."""

import contextlib
import subprocess
import sys

import pytest
from celery import Celery

from harness import PATIENCE, java
from harness.amqp091_suite import deaths
from harness.amqp091_wire import Wire

SPRING_CASES = [
    "declaresAndSends",
    "confirmsAndReturns",
    "repliesDirectly",
    "rollsBack",
    "failsThreeTimes",
    "failsThreeTimesInATransaction",
    "failsThreeTimesOnTheDirectContainer",
    "rejects",
    "stopsCleanly",
]


@pytest.fixture(scope="module")
def shared(make_module_broker):
    return make_module_broker(
        users={"guest": ("guest", ["admin"])},
        settings={
            "#": {"max-delivery-attempts": 3, "redelivery-delay": 100, "dead-letter-address": "DLQ"},
            "once.#": {"max-delivery-attempts": 1},
        },
        queues=["DLQ"],
    )


def url(broker):
    return f"amqp://guest:guest@{broker.host}:{broker.port}//"


@pytest.fixture
def client(shared):
    with Celery(broker=url(shared), backend="rpc://", set_as_current=False) as app:
        yield app


@contextlib.contextmanager
def worker(broker, *arguments):
    """Leaving the block is a warm shutdown."""
    command = [sys.executable, "-m", "celery", "-A", "harness.celery_app", "--broker", url(broker), "worker"]
    with subprocess.Popen([*command, "--concurrency=1", "--without-mingle", *arguments]) as process:
        try:
            yield
            process.terminate()
            assert process.wait(PATIENCE) == 0
        finally:
            process.kill()


def test_celery_runs_retries_dead_letters_and_stops_cleanly(shared, client):
    # The worker will hold this task. It has been prefetched before, and has no attempt to spare.
    client.send_task("add", [1, 1], countdown=3600, queue="once.celery")
    with Wire(shared) as wire:
        wire.consume("once.celery")
        wire.delivery()
        wire.reopen()
        with worker(shared, "--queues=celery,once.celery"):
            assert client.send_task("add", [2, 3]).get(PATIENCE) == 5
            assert client.send_task("second_time_lucky").get(PATIENCE) == "lucky"
            assert len(client.control.ping(timeout=PATIENCE, limit=1)) == 1
            client.send_task("poison")
            wire.consume("DLQ", no_ack=True)
            dead = wire.delivery()
            shared.wait_for_queue("once.celery", delivering=1)
    assert (dead.headers["task"], dead.headers["_RP_FAILURES"]) == ("poison", 3)
    assert deaths(dead) == [("celery", "delivery_limit", 1)]
    shared.wait_for_queue("once.celery", messages=1, delivering=0, scheduled=0)


def test_celery_sets_its_prefetch_as_for_rabbitmq_4(client):
    with client.connection() as connection:
        assert connection.qos_semantics_matches_spec


@pytest.fixture(scope="module")
def spring(shared):
    output = java.run("spring-amqp", "SpringAmqpCases", shared.host, shared.port, *SPRING_CASES).stdout
    return dict(line.split("\t", 1) for line in output.splitlines())


@pytest.mark.parametrize("case", SPRING_CASES)
def test_spring_amqp(spring, case):
    assert spring[case] == "ok"
