"""The README's example through the real command, at a tenth of its delays, with kills on the way."""

import itertools
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

SETTINGS = {
    "#": {"max-delivery-attempts": 10, "dead-letter-address": "DLQ"},
    "orders.#": {"max-delivery-attempts": 5, "redelivery-delay": 200, "redelivery-delay-multiplier": 2},
}
WAITS_MS = [200, 400, 800, 1600]
CLOCK_SLACK_MS = 5


def produce(broker, text, count=1):
    broker.cli("producer", "--destination", "orders.queue", "--message", text, "--message-count", count)


def lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def consume(broker, outcome, count):
    options = ["--outcome", outcome, "--reason", "out of stock", "--message-count", count, "--json"]
    return lines(broker.cli("consumer", "--destination", "orders.queue", *options))


def check_attempts(attempts):
    assert [(attempt["body"], attempt["deliveries"]) for attempt in attempts] == [
        ("bad", n) for n in range(1, 6)
    ]
    for wait_ms, (earlier, later) in zip(WAITS_MS, itertools.pairwise(attempts), strict=True):
        assert later["received_ms"] - earlier["received_ms"] >= wait_ms - CLOCK_SLACK_MS


def check_dead_letter(broker):
    broker.wait_for_queue("DLQ", messages=1)
    assert broker.stats().get("orders.queue", {"messages": 0})["messages"] == 0
    (letter,) = lines(broker.cli("browser", "--destination", "DLQ", "--json"))
    said = letter["properties"]
    assert letter["body"] == "bad"
    assert (said["_AMQ_ORIG_ADDRESS"], said["_AMQ_ORIG_QUEUE"]) == ("orders.queue", "orders.queue")
    assert (said["_RP_CAUSE"], said["_RP_FAILURES"], said["_RP_REASON"]) == ("attempts", 5, "out of stock")
    history = [line.split("\t") for line in said["_RP_HISTORY"].splitlines()]
    assert [(entry[1], entry[4]) for entry in history] == [("fail", "out of stock")] * 5


def test_five_attempts_and_then_a_dead_letter(make_broker):
    broker = make_broker(settings=SETTINGS)
    produce(broker, "bad")
    check_attempts(consume(broker, "fail", 5))
    check_dead_letter(broker)


def test_other_messages_flow_past_and_a_far_due_time_survives_kills(make_broker):
    broker = make_broker(settings={**SETTINGS, "orders.queue": {"redelivery-delay": 3_600_000}})
    produce(broker, "bad")
    consume(broker, "fail", 1)
    for _ in range(2):
        produce(broker, "good", 20)
        assert [delivery["body"] for delivery in consume(broker, "ack", 20)] == ["good"] * 20
        broker.restart(kill=True)
        broker.wait_for_queue("orders.queue", messages=1, scheduled=1)


def run_with_kills(broker, kills_after):
    """`kills_after` counts attempts: 0 is after the send, and 5 once the message is dead."""
    produce(broker, "bad")
    attempts = []
    for made in range(6):
        if made in kills_after:
            broker.restart(kill=True)
        if made < 5:
            attempts += consume(broker, "fail", 1)
    check_attempts(attempts)
    check_dead_letter(broker)


def test_a_kill_between_attempts_loses_neither_message_nor_count_nor_due_time(make_broker):
    plans = [{0}, {1}, {2}, {3}, {4}, {5}, set(range(6))]
    brokers = [make_broker(settings=SETTINGS) for _ in plans]
    with ThreadPoolExecutor(len(plans)) as pool:
        list(pool.map(run_with_kills, brokers, plans))


@pytest.mark.parametrize("seen", [1, 3])
def test_a_kill_during_an_attempt_may_repeat_it_but_charges_nothing(make_broker, seen):
    broker = make_broker(settings={**SETTINGS, "orders.queue": {"redelivery-delay": 20}})
    produce(broker, "bad")
    options = ["--destination", "orders.queue", "--outcome", "fail", "--reason", "out of stock", "--json"]
    consumer = broker.spawn("consumer", *options, "--message-count", 5)
    for _ in range(seen):
        assert json.loads(consumer.stdout.readline())["body"] == "bad"
    broker.kill()
    consumer.kill()
    broker.start()
    broker.spawn("consumer", *options, "--message-count", 5)
    check_dead_letter(broker)
