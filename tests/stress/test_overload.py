"""Consumers that never read, and producers that never stop."""

import contextlib
import json
import threading

import pytest

from harness import PATIENCE, bare, native, usage, wait_until
from harness.usage import KIB, MIB

FLOOD_BYTES = 256 * MIB
MEMORY_MAX = 64 * MIB


def assert_serves_others(broker):
    with native.connect(broker) as client:
        client.publish("other", "hello")
        assert client.subscribe("other").receive().body == "hello"


def test_consumers_that_never_read(make_broker):
    """Each asks for everything: of a topic, where its copies pile up, or of a queue with a real consumer."""
    broker = make_broker(queues=["work", "other"], topics={"news": []})
    count = FLOOD_BYTES // (4 * KIB)
    with contextlib.ExitStack() as stack:
        for connect in bare.PROTOCOLS.values():
            stack.enter_context(connect(broker.port)).subscribe("work")
            if hasattr(connect, "subscribe_topic"):
                stack.enter_context(connect(broker.port)).subscribe_topic("news")
        for destination in "topic://news", "work":
            sizes = ["--message-count", count, "--message-size", 4 * KIB]
            broker.cli("producer", "--destination", destination, "--non-persistent", *sizes, timeout=200)
        stuck = broker.stats()["work"]["delivering"]
        broker.cli(
            "consumer", "--destination", "work", "--message-count", count - stuck, "--quiet", timeout=200
        )
        assert_serves_others(broker)
        peak = usage.memory(broker, "VmHWM")
        print(f"{stuck} messages are stuck in sockets; at most {peak / MIB:.0f} MiB")
    broker.wait_for_queue("work", messages=stuck, consumers=0, delivering=0)
    # What the kernel has buffered for each of the eleven counts as delivered, and stays in memory.
    assert peak <= MEMORY_MAX + 11 * 8 * MIB


def flood(client, reads):
    """Sends without waiting for credit or confirms, until the broker stops reading. Returns the count."""

    def discard():
        with contextlib.suppress(OSError, ValueError):
            while client.input.read1(MIB):
                pass

    batch = 64
    client.send("work")
    client.socket.settimeout(PATIENCE if reads else 2)
    if reads:
        threading.Thread(target=discard, daemon=True).start()
    sent = 0
    with contextlib.suppress(TimeoutError, ConnectionError):
        while sent < FLOOD_BYTES // (16 * KIB):
            client.socket.sendall(b"".join(client.publication("work", bytes(16 * KIB)) for _ in range(batch)))
            sent += batch
    return sent


@pytest.mark.parametrize("policy", ["PAGE", "BLOCK", "FAIL", "DROP"])
@pytest.mark.parametrize("protocol", bare.PROTOCOLS)
def test_a_producer_that_never_stops(make_broker, protocol, policy):
    limit = {"max-size-bytes": MIB, "address-full-policy": policy}
    broker = make_broker(queues=["work", "other"], settings={"work": limit})
    with bare.PROTOCOLS[protocol](broker.port) as client:
        sent = flood(client, reads=policy != "BLOCK")
        assert_serves_others(broker)
        if policy == "PAGE":
            wait_until(lambda: broker.stats()["work"]["messages"] == sent + 1, "every message to be kept")
        held = json.loads(broker.cli("queue", "show", "work", "--json").stdout)["bytes"]
        peak = usage.memory(broker, "VmHWM")
    print(f"{protocol}, {policy}: sent {sent}, holds {held / MIB:.0f} MiB, memory {peak / MIB:.0f} MiB")
    # An AMQP 1.0 producer may use up the credit that it has, for 1,000 messages.
    assert held >= FLOOD_BYTES if policy == "PAGE" else held <= 20 * MIB
    assert peak <= MEMORY_MAX
