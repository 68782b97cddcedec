"""Celery and Spring AMQP, unchanged, with the retry policy of broker.xml."""

import contextlib
import subprocess
import sys

import pytest
from celery import Celery
from kombu import Queue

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


def test_celery_runs_retries_and_dead_letters(shared, client):
    with worker(shared), Wire(shared) as wire:
        assert client.send_task("add", [2, 3]).get(PATIENCE) == 5
        assert client.send_task("second_time_lucky").get(PATIENCE) == "lucky"
        assert len(client.control.ping(timeout=PATIENCE, limit=1)) == 1
        client.send_task("poison")
        wire.consume("DLQ", no_ack=True)
        dead = wire.delivery()
    assert (dead.headers["task"], dead.headers["_RP_FAILURES"]) == ("poison", 3)
    assert deaths(dead) == [("celery", "delivery_limit", 1)]


def test_celery_stops_without_charging_the_one_task_that_it_holds(shared, client):
    client.send_task("add", [1, 1], countdown=3600, queue=Queue("once.celery", routing_key="once.celery"))
    for _ in range(2):
        with worker(shared, "--queues=once.celery", "--pool=solo"):
            shared.wait_for_queue("once.celery", messages=1, delivering=1)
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
