"""The console in real Chromium. js/console.js has the steps."""

import json
import os
import shutil

import pytest

from harness import Port, native, node
from harness.instance import PERMISSIONS

MARKUP = "<img src=x onerror=alert(1)>"
CASES = [
    *["login", "viewer", "policy", "release", "markup_stays_text", "search_and_drop_by_keyboard", "retry"],
    *["many_queues", "themes", "other_sites"],
]
SETTINGS = {
    "#": {"dead-letter-address": "DLQ", "max-delivery-attempts": 1},
    "slow": {"max-delivery-attempts": 4, "redelivery-delay": 600_000, "redelivery-delay-multiplier": 2},
}


def settle(client, queue, bodies, outcome, reason, **options):
    client.publish_all(queue, bodies, **options)
    subscription = client.subscribe(queue, credit=100)
    for _ in bodies:
        getattr(subscription, outcome)(subscription.receive(), reason)
    subscription.close()
    client.sync()


@pytest.fixture(scope="module")
def secure(make_module_broker):
    broker = make_module_broker(
        http=True,
        queues=["orders", "invoices", "slow", "DLQ"],
        settings=SETTINGS,
        users={"alice": ("secret", ["admin"]), "viewer": ("look", ["support"])},
        security={"#": dict.fromkeys(PERMISSIONS, "admin"), "mops.#": {"view": "support"}},
    )
    with native.connect(broker, "alice", "secret") as client:
        client.declare(MARKUP)
        settle(client, "orders", [f"order {n}" for n in range(300)], "fail", "HTTP 503")
        settle(client, "invoices", [f"invoice {n}" for n in range(12)], "reject", "unknown customer")
        settle(client, "slow", ["later"], "fail", "not yet")
        settle(client, MARKUP, [MARKUP], "reject", MARKUP, properties={MARKUP: MARKUP})
    return broker


@pytest.fixture(scope="module")
def crowded(make_module_broker):
    broker = make_module_broker(http=True, queues=[f"q{n:04}" for n in range(10_000)])
    with native.connect(broker) as client:
        client.publish("q7777", "kept")
    return broker


@pytest.fixture(scope="module")
def failures(secure, crowded):
    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "these tests need chromium on the PATH, or in $CHROMIUM"
    other = Port()
    places = {"secure": secure.http_url, "open": crowded.http_url, "otherPort": other.number}
    results = json.loads(node.run("console.js", chromium, json.dumps({**places, "markup": MARKUP})).stdout)
    other.close()
    assert list(results) == CASES
    return results


@pytest.mark.parametrize("case", CASES)
def test_in_the_browser(failures, case):
    assert failures[case] is None, failures[case]


@pytest.mark.usefixtures("failures")
def test_the_broker_did_what_the_console_said(secure, crowded):
    secure.wait_for_log(r"alice \(HTTP, .*dlq.retry .*: cancelled")
    stats = secure.stats()
    assert 10 < stats["orders"]["messages"] < 300
    assert stats["DLQ"]["messages"] == 300 - stats["orders"]["messages"] + 11 + 1
    assert (stats["slow"]["paused"], stats["slow"]["retrying"]) == (True, 0)
    with native.connect(crowded) as client:
        assert len(client.browse("q7777")) == 1
