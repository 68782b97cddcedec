"""A page with @stomp/stompjs in real Chromium, over WebSocket."""

import json
import os
import shutil

import pytest

from harness import Port, native, node

BODIES = ["héllo".encode(), bytes(range(256))]
FAILED_ONCE_EACH = sorted([count, list(body)] for body in BODIES for count in "12")
LOGIN = {"login": "alice", "passcode": "secret"}
QUEUE_HEADERS = {"x-queue-type": "quorum", "x-message-ttl": "3600000"}

# By name: whether security is on, the page's host, its login, and its headers.
VISITS = {
    "login": (True, "localhost", LOGIN, QUEUE_HEADERS),
    "other_ttl": (True, "localhost", LOGIN, {**QUEUE_HEADERS, "x-message-ttl": "5"}),
    "wrong_password": (True, "localhost", {**LOGIN, "passcode": "wrong"}, {}),
    "foreign_with_login": (True, "foreign.test", LOGIN, {}),
    "local": (False, "localhost", {}, {}),
    "foreign": (False, "foreign.test", {}, {}),
    "foreign_with_unchecked_login": (False, "foreign.test", LOGIN, {}),
    "listed": (False, "listed.test", {}, {}),
}


@pytest.fixture(scope="module")
def seen(make_module_broker):
    """What each page saw, and how many messages its queue has left."""
    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "these tests need chromium on the PATH, or in $CHROMIUM"
    page = Port()
    rabbitmq = "<rabbitmq-destinations>true</rabbitmq-destinations>"
    brokers = {
        True: make_module_broker(users={"alice": ("secret", ["admin"])}, reprise=rabbitmq),
        False: make_module_broker(
            reprise=f"<allowed-origin>http://listed.test:{page.number}</allowed-origin>"
        ),
    }
    visits = []
    for name, (secure, host, login, headers) in VISITS.items():
        with native.connect(brokers[secure], *LOGIN.values()) as client:
            client.declare(name, attributes={"x-queue-type": "quorum", "x-message-ttl": 3_600_000})
            client.publish_all(name, [BODIES[0].decode(), BODIES[1]])
        url = f"ws://localhost:{brokers[secure].port}/ws"
        where = {"pageHost": host, "pagePort": page.number, "url": url, "destination": name}
        visits.append({**where, "login": login, "headers": {**headers, "prefetch-count": "1"}, "count": 2})
    results = json.loads(node.run("stomp_browser.js", chromium, json.dumps(visits), timeout=240).stdout)
    page.close()
    stats = brokers[True].stats() | brokers[False].stats()
    return {
        name: {**result, "left": stats[name]["messages"]}
        for name, result in zip(VISITS, results, strict=True)
    }


@pytest.mark.parametrize("name", ["login", "foreign_with_login", "local", "listed"])
def test_a_page_consumes_from_an_existing_queue_by_its_bare_name(seen, name):
    assert sorted(seen[name]["seen"]) == FAILED_ONCE_EACH
    assert seen[name]["left"] == 0


@pytest.mark.parametrize(
    ("name", "complaint"),
    [
        ("other_ttl", "x-message-ttl 5, but it has 3600000"),
        ("wrong_password", "password"),
        ("foreign", "origin"),
        ("foreign_with_unchecked_login", "origin"),
    ],
)
def test_a_page_that_is_refused_learns_why_and_takes_nothing(seen, name, complaint):
    assert complaint in seen[name]["error"]
    assert seen[name]["left"] == 2
