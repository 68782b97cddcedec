"""What a STOMP client sees of destinations and headers, on Artemis and on Reprise."""

import pytest

from harness.artemis import Artemis
from harness.clients.stomp_py import StompClient

OPTIONS = {"acceptor": "anycastPrefix=q/;multicastPrefix=t/", "queues": ["declared"]}
SENT = {
    "persistent": "true",
    "priority": "7",
    "expires": "9999999999999",
    "correlation-id": "c",
    "reply-to": "q/answers",
    "type": "order",
    "content-type": "text/plain",
    "JMSXGroupID": "g",
    "own": "a:b",
}
# Ids and times, and what Artemis leaks of the SEND frame or keeps for itself.
INCOMPARABLE = {"message-id", "ack", "timestamp", "receipt", "__AMQ_CID"}
ONLY_OURS = {"delivery-count", "JMSXGroupID"}


@pytest.fixture(scope="module")
def brokers(tmp_path_factory, make_module_broker):
    with Artemis(tmp_path_factory.mktemp("artemis"), **OPTIONS) as artemis:
        yield artemis.start(), make_module_broker(**OPTIONS)


@pytest.mark.parametrize("version", ["1.0", "1.1", "1.2"])
def test_a_message_has_the_same_headers(brokers, version):
    def seen(broker):
        client = StompClient(broker.host, broker.port, version=version)
        client.send(f"q/headers{version}", "text", SENT)
        headers = client.receive(client.subscribe(f"q/headers{version}")).headers
        client.close()
        return {name: value for name, value in headers.items() if name not in INCOMPARABLE | ONLY_OURS}

    assert seen(brokers[1]) == seen(brokers[0])


@pytest.mark.parametrize("destination", ["new", "declared", "q/prefixed", "t/topic", "/queue/a", "x::y"])
def test_a_destination_keeps_and_shares_messages_alike(brokers, destination):
    def seen(broker):
        client = StompClient(broker.host, broker.port)
        client.send(destination, "early")
        subscriptions = [client.subscribe(destination) for _ in range(2)]
        client.send(destination, "late")
        bodies = []
        for subscription in subscriptions:
            while message := client.receive(subscription, 1):
                bodies.append(message.body)
        client.close()
        return sorted(bodies)

    assert seen(brokers[1]) == seen(brokers[0]) != []
