"""10,000 idle connections on each protocol."""

import contextlib
import os
import resource

import pytest

from harness import bare, usage, wait_until
from harness.certificates import Authority
from harness.usage import KIB

COUNT = int(os.environ.get("CONNECTIONS", 10_000))
LOGIN = ("app", "secret")


@pytest.fixture(autouse=True)
def many_descriptors():
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    assert hard > COUNT + 1000, "raise the hard limit on descriptors"
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def cost_of_each(broker, protocol, tls=None):
    """Each has logged in and sent a message, and all but the last stay silent while that one works."""
    connect = bare.PROTOCOLS[protocol]
    memory, descriptors = usage.memory(broker), usage.descriptors(broker)
    with contextlib.ExitStack() as stack:
        for _ in range(COUNT):
            client = stack.enter_context(connect(broker.port, LOGIN, tls))
            client.send("sink", durable=False)
        cost = (usage.memory(broker) - memory) / COUNT
        assert usage.descriptors(broker) >= COUNT
        client.send("work", b"still here")
        client.subscribe("work")
        assert b"still here" in client.receive()
    wait_until(lambda: usage.descriptors(broker) <= descriptors + 4, "the connections to be closed")
    print(f"{protocol}{' with TLS' if tls else ''}: {cost / KIB:.1f} KiB a connection")
    return cost


def options(acceptor=""):
    return {
        "users": {"app": ("secret", ["admin"])},
        "queues": ["work", "sink"],
        "settings": {"sink": {"default-ring-size": 1}},
        "core": "<connection-ttl-override>600000</connection-ttl-override>",
        "acceptor": acceptor,
    }


@pytest.mark.parametrize("protocol", bare.PROTOCOLS)
def test_idle_connections(make_broker, protocol):
    assert cost_of_each(make_broker(**options()), protocol) <= 16 * KIB


def test_idle_tls_connections(make_broker, tmp_path):
    authority = Authority(tmp_path)
    authority.issue("broker")
    broker = make_broker(**options(f"sslEnabled=true;keyStorePath={tmp_path}/broker.pem"))
    # OpenSSL itself keeps 14 to 18 KiB, by the key exchange.
    assert cost_of_each(broker, "native", authority.client_context()) <= 24 * KIB
