"""`reprise dlq`, and the other commands that act on messages."""

import json
import os
import pty
import subprocess
import time

import pytest

from harness import BINARY, PATIENCE, native, wait_until
from harness.native import MULTICAST

SETTINGS = {"#": {"max-delivery-attempts": 2, "dead-letter-address": "DLQ"}}


@pytest.fixture
def broker(make_broker):
    return make_broker(queues=["work", "other", "DLQ"], topics={"news": ["a", "b"]}, settings=SETTINGS)


@pytest.fixture
def client(broker):
    with native.connect(broker) as connected:
        yield connected


def result(broker, *arguments, **options):
    return json.loads(broker.cli(*arguments, "--json", **options).stdout)


def depths(broker, *names):
    stats = broker.stats()
    return [stats[name]["messages"] for name in names]


def bodies(client, queue):
    return [delivery.body for delivery in client.browse(queue)]


def reject(client, queue, reasons, **options):
    subscription = client.subscribe(queue, **options)
    for reason in reasons:
        subscription.reject(subscription.receive(), reason)
    subscription.close()
    client.sync()


def bury(client, count):
    """Dead letters from `work`, whose bodies are their numbers."""
    client.publish_all("work", map(str, range(count)))
    assert client.manage("message.dead_letter", queue="work", all=True)["changed"] == count


def test_groups_are_listed_and_can_be_retried_one_by_one(broker, client):
    client.publish_all("work", ["w1", "w2", "w3"])
    client.publish("other", "o1")
    reject(client, "work", ["order 12345 is unknown", "order 67890 is unknown", "HTTP 503"])
    reject(client, "other", ["HTTP 503"])
    broker.restart(kill=True)
    client.crash()

    groups = result(broker, "dlq", "list")
    seen = [(group["count"], group["origin"], group["cause"], group["reason"]) for group in groups]
    assert seen[0] == (2, "work", "rejected", "order # is unknown")
    assert sorted(seen[1:]) == [(1, "other", "rejected", "HTTP 503"), (1, "work", "rejected", "HTTP 503")]
    table = broker.cli("dlq", "list", "DLQ").stdout.splitlines()
    assert table[0].index("REASON") == table[1].index("order #")

    group = [
        "dlq",
        "retry",
        "DLQ",
        "--origin",
        "work",
        "--cause",
        "rejected",
        "--reason",
        "order # is unknown",
    ]
    assert broker.cli(*group, "--dry-run").stdout == "Would retry 2 messages.\n  2 to work\n"
    assert depths(broker, "DLQ", "work") == [4, 0]
    assert broker.cli(*group).stdout.startswith("Retried 2 messages.")
    assert depths(broker, "DLQ", "work", "other") == [2, 2, 0]
    assert [group["reason"] for group in result(broker, "dlq", "list")] == ["HTTP 503"] * 2
    broker.wait_for_log(r'management: anonymous .*dlq\.retry .*"origin":"work".*: done .*"changed":2')


def test_a_retried_message_has_a_fresh_budget_and_keeps_its_history(broker, client):
    client.publish("work", "line one\nline \x1b[2Jtwo", properties={"customer": "Ada"})
    subscription = client.subscribe("work")
    for round_ in "ab":
        for attempt in (1, 2):
            delivery = subscription.receive()
            assert delivery.deliveries == attempt
            subscription.fail(delivery, f"{round_}{attempt}")
        broker.wait_for_queue("DLQ", messages=1)
        if round_ == "a":
            broker.cli("dlq", "retry", "DLQ")

    letter = result(broker, "dlq", "show", "DLQ")
    assert (letter["origin"], letter["cause"], letter["failures"]) == ("work", "attempts", 2)
    failures = [attempt["reason"] for attempt in letter["history"] if attempt["outcome"] == "fail"]
    assert failures == ["a1", "a2", "b1", "b2"]
    assert letter["properties"]["customer"] == "Ada"
    shown = broker.cli("dlq", "show", "DLQ", letter["id"]).stdout
    assert "\nline one\nline  [2Jtwo\n" in shown
    assert "b2" in shown


def test_a_retry_spares_sibling_subscribers(broker, client):
    client.publish("news", "headline", routing=MULTICAST)
    reject(client, "news::a", ["no"], routing=MULTICAST)
    broker.cli("dlq", "retry", "DLQ")
    assert depths(broker, "a", "b", "DLQ") == [1, 1, 0]


def test_a_retry_recreates_a_queue_that_is_gone(broker, client):
    broker.cli("queue", "create", "late", "--address", "news", "--multicast")
    client.publish("news", "headline", routing=MULTICAST)
    reject(client, "news::late", ["no"], routing=MULTICAST)
    broker.cli("queue", "delete", "late")
    assert "1 to late (it was gone)" in broker.cli("dlq", "retry", "DLQ").stdout
    late = broker.stats()["late"]
    assert (late["messages"], late["address"], late["routing"]) == (1, "news", "multicast")
    assert depths(broker, "a", "b") == [1, 1]


def test_a_retry_is_not_taken_for_a_duplicate(broker, client):
    for body in ("first", "repeat"):
        client.publish("work", body, duplicate_id="order-1")
    reject(client, "work", ["no"])
    broker.cli("dlq", "retry", "DLQ")
    assert bodies(client, "work") == ["first"]


def test_what_is_no_dead_letter_stays_and_is_reported(broker, client):
    client.publish("DLQ", "sent here on purpose")
    bury(client, 2)
    for extra in (["--dry-run"], []):
        outcome = broker.cli("dlq", "retry", "DLQ", *extra, check=False)
        assert outcome.returncode == 1
        assert "left 1 message in place" in outcome.stderr
    assert depths(broker, "DLQ", "work") == [1, 2]


def test_a_paced_retry_takes_its_time_and_shows_progress_on_a_terminal(broker, client):
    bury(client, 31)
    ours, theirs = pty.openpty()
    started = time.monotonic()
    command = [BINARY, "dlq", "retry", "DLQ", "--rate", "50", "--url", broker.url]
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=theirs, check=True, timeout=PATIENCE)
    assert time.monotonic() - started >= 0.6
    os.close(theirs)
    assert b"31" in os.read(ours, 65536)
    os.close(ours)
    assert bodies(client, "work") == [str(number) for number in range(31)]


def consume_during(command, client, settle):
    subscription = client.subscribe("work")
    while command.poll() is None:
        if delivery := subscription.receive(0.05):
            settle(subscription, delivery)
    subscription.close()
    return command.communicate()


def test_a_retry_stops_when_its_messages_die_again(broker, client):
    bury(client, 5000)
    command = broker.spawn("dlq", "retry", "DLQ", "--rate", 100)
    _, errors = consume_during(command, client, lambda consumer, got: consumer.reject(got, "still broken"))
    assert command.returncode == 1
    assert "sent back to 'work' were dead-lettered again" in errors
    assert sum(depths(broker, "DLQ", "work")) == 5000
    assert result(broker, "message", "count", "DLQ", "--reason", "") > 4000


@pytest.mark.parametrize(("one_in", "extra"), [(20, []), (1, ["--keep-going"])])
def test_a_retry_goes_on_past_a_few_deaths_or_when_told_to(broker, client, one_in, extra):
    def settle(consumer, got):
        consumer.settle(got, "reject" if (int(got.body) + 1) % one_in == 0 else "ack")

    bury(client, 200)
    command = broker.spawn("dlq", "retry", "DLQ", "--rate", 400, "--json", *extra)
    output, _ = consume_during(command, client, settle)
    assert (command.returncode, json.loads(output)["changed"]) == (0, 200)


def test_a_broker_killed_during_a_retry_loses_and_doubles_nothing(broker):
    count = 6000
    with native.connect(broker) as client:
        bury(client, count)
    for _ in range(3):
        before = depths(broker, "work")[0]
        command = broker.spawn("dlq", "retry", "DLQ", "--rate", 2000)
        wait_until(
            lambda before=before: depths(broker, "work")[0] > min(before + 150, count - 1), "some moves"
        )
        broker.restart(kill=True)
        command.communicate()
        assert sum(depths(broker, "DLQ", "work")) == count
    broker.cli("dlq", "retry", "DLQ")
    broker.restart(kill=True)
    with native.connect(broker) as client:
        assert bodies(client, "DLQ") == []
        assert bodies(client, "work") == [str(number) for number in range(count)]


def test_a_retry_ends_with_its_command(broker, client):
    bury(client, 1000)
    command = broker.spawn("dlq", "retry", "DLQ", "--rate", 20)
    broker.wait_for_log(r"dlq\.retry .*: started")
    command.terminate()
    broker.wait_for_log(r"dlq\.retry .*: cancelled")
    assert sum(depths(broker, "DLQ", "work")) == 1000


def test_move_and_drop_by_id_filter_and_text(broker, client):
    for number in range(6):
        client.publish("work", f"Body {number}", properties={"n": number})
    broker.cli("message", "reject", "work", "--all")
    ids = [row["id"] for row in result(broker, "dlq", "list", "DLQ", "--messages")]

    assert broker.cli("dlq", "drop", "DLQ", check=False).returncode == 2
    assert broker.cli("dlq", "drop", "DLQ", "--dry-run").stdout == "Would remove 6 messages.\n"
    broker.cli("dlq", "drop", "DLQ", "--id", f"{ids[0]},{ids[2]}")
    missing = broker.cli("dlq", "drop", "DLQ", "--id", ids[0], check=False)
    assert (missing.returncode, "matched nothing" in missing.stderr) == (1, True)
    broker.cli("dlq", "move", "DLQ", "other", "--filter", "n > 2", "--limit", 2)
    broker.cli("dlq", "drop", "DLQ", "--search", "bODY 5")
    assert (bodies(client, "DLQ"), bodies(client, "other")) == (["Body 1"], ["Body 3", "Body 4"])

    for target, words in ("nowhere", "no queue 'nowhere'"), ("DLQ", "that they are in"):
        assert words in broker.cli("dlq", "move", "DLQ", target, check=False).stderr
    assert "position" in broker.cli("dlq", "drop", "DLQ", "--filter", "n = = 1", check=False).stderr
    assert depths(broker, "DLQ") == [1]


def test_a_move_stops_at_a_full_queue(broker, client):
    bury(client, 5)
    broker.cli("queue", "create", "small", "--arg", "x-max-length=2", "--arg", "x-overflow=reject-publish")
    outcome = broker.cli("dlq", "move", "DLQ", "small", check=False)
    assert (outcome.returncode, "full" in outcome.stderr) == (1, True)
    assert depths(broker, "DLQ", "small") == [3, 2]


def test_waiting_retries_are_listed_and_released(broker, client):
    broker.reload(settings={"#": {"redelivery-delay": 3600000, "expiry-address": "other"}})
    client.publish_all("work", ["slow", "untried"])
    subscription = client.subscribe("work", replenish=False)
    subscription.fail(subscription.receive(), "timed out")
    client.sync()
    (waiting,) = result(broker, "waiting", "list", "work")
    assert (waiting["preview"], waiting["failures"], waiting["reason"]) == ("slow", 1, "timed out")
    assert waiting["due_ms"] > (time.time() + 3000) * 1000
    assert "59m" in broker.cli("waiting", "list", "work").stdout

    assert broker.cli("waiting", "release", "work").stdout == "Released 1 message.\n"
    broker.cli("message", "expire", "work", "--search", "untried")
    subscription.credit(1)
    assert subscription.receive().body == "slow"
    assert bodies(client, "other") == ["untried"]


def test_listing_pages_through_a_queue(broker, client):
    client.publish_all("work", map(str, range(1200)))
    listed = result(broker, "message", "list", "work", "--limit", 0)
    assert [row["preview"] for row in listed] == [str(number) for number in range(1200)]
    whole = result(broker, "message", "list", "work", "--limit", 700, "--full")
    assert [row["body"] for row in whole] == [str(number) for number in range(700)]
    assert "first 50" in broker.cli("message", "list", "work").stderr
    assert broker.cli("message", "count", "work", "--search", "119").stdout == "12\n"


@pytest.mark.parametrize(
    ("body", "shown", "encoding", "size"),
    [
        (b"\xff\x00\x01\x02\x03", "/wABAg==", "base64", 5),
        ("abc\u00e9", "abc", "text", 5),
        ("large" * 500000, "larg", "text", 2500000),
    ],
    ids=["binary", "cut-between-characters", "large"],
)
def test_a_shown_body_is_bounded(broker, client, body, shown, encoding, size):
    client.publish("work", body)
    message = result(broker, "message", "show", "work", "--body-limit", 4)
    assert (message["body"], message["body_encoding"], message["body_size"]) == (shown, encoding, size)
    assert message["body_truncated"]
