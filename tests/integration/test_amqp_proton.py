"""AMQP 1.0 with Python Proton."""

import contextlib
import json
import time
import uuid

import proton
import pytest
from proton import Condition, Delivery, Message, symbol
from proton.handlers import TransactionHandler
from proton.reactor import AtMostOnce, Copy, DurableSubscription, Filter, ReceiverOption, Selector
from proton.utils import BlockingConnection, LinkDetached, SyncRequestResponse

from harness import PATIENCE, clients, wait_until
from harness.clients.amqp import Capabilities, flush

QUEUE, TOPIC = Capabilities("queue"), Capabilities("topic")
NO_LOCAL = Filter({symbol("no-local"): proton.Described(symbol("apache.org:no-local-filter:list"), [])})


class Priority(ReceiverOption):
    def apply(self, receiver):
        receiver.properties = {symbol("priority"): 5}


class Client(TransactionHandler):
    def __init__(self, broker, container=None, **options):
        reactor = proton.reactor.Container()
        reactor.container_id = container or uuid.uuid4().hex
        url = f"amqp://{broker.host}:{broker.port}"
        self.connection = BlockingConnection(url, PATIENCE, reactor, **options)
        self.close = self.connection.close
        self.events = []

    def sender(self, address, *options):
        return self.connection.create_sender(address, name=uuid.uuid4().hex, options=list(options))

    def send(self, address, *messages, options=(QUEUE,)):
        sender = self.sender(address, *options)
        for message in messages:
            sender.send(message if isinstance(message, Message) else Message(message))
        sender.close()

    def receiver(self, address, *options, credit=0, name=None):
        name = name or uuid.uuid4().hex
        return self.connection.create_receiver(address, credit, name=name, options=list(options))

    def drain(self, receiver):
        """All that the receiver can have now."""
        receiver.drain(1000)
        self.connection.wait(lambda: not receiver.draining() and not receiver.queued)
        return [receiver.fetcher.pop() for _ in range(receiver.fetcher.has_message)]

    def bodies(self, receiver):
        return [message.body for message in self.drain(receiver)]

    def settle(self, receiver, state, **details):
        delivery = receiver.fetcher.unsettled.popleft()
        for name, value in details.items():
            setattr(delivery.local, name, value)
        delivery.update(state)
        delivery.settle()
        flush(self.connection)

    def declare(self):
        transaction = self.connection.container.declare_transaction(self.connection.conn, self)
        assert self.outcome() == "declared"
        return transaction

    def outcome(self):
        self.connection.wait(lambda: self.events)
        return self.events.pop()

    def _note(self, event, what):
        self.events.append(what)
        event.container.yield_()

    def on_transaction_declared(self, event):
        self._note(event, "declared")

    def on_transaction_committed(self, event):
        self._note(event, "committed")

    def on_transaction_aborted(self, event):
        self._note(event, "aborted")

    def on_transaction_commit_failed(self, event):
        self._note(event, "failed")


@pytest.fixture(scope="module")
def broker(make_module_broker):
    return make_module_broker(
        acceptor="anycastPrefix=q.;multicastPrefix=t.",
        settings={
            "#": {"max-delivery-attempts": 2},
            "fixed.#": {"auto-create-addresses": False, "auto-create-queues": False},
            "marked.#": {"default-group-first-key": "first"},
            "short.#": {"expiry-address": "EXPIRED"},
        },
        queues=["EXPIRED"],
        topics={"news": ["archive"]},
    )


@pytest.fixture
def connect(broker):
    with contextlib.ExitStack() as stack:
        yield lambda to=broker, **options: stack.enter_context(contextlib.closing(Client(to, **options)))


@pytest.fixture
def client(connect):
    return connect()


@pytest.fixture
def name():
    return uuid.uuid4().hex


def refusal(action):
    with pytest.raises(LinkDetached) as caught:
        action()
    return caught.value.condition


@pytest.mark.parametrize(
    "body",
    [None, "", "é😀" * 400_000, b"\0\xff", bytes(300_000), 1.5, [1, [b"2"]], {"a": {"b": uuid.UUID(int=7)}}],
    ids=lambda body: type(body).__name__,
)
def test_the_bare_message_arrives_as_it_was_sent(client, name, body):
    sent = Message(
        body,
        id=uuid.uuid4(),
        correlation_id=proton.ulong(9),
        subject="s",
        reply_to="r",
        priority=200,
        durable=True,
        annotations={symbol("x-opt-mine"): [1]},
        properties={"c": proton.char("x"), "d": proton.decimal32(5), "u": proton.ushort(6)},
    )
    client.send(name, sent)
    assert client.receiver(name, QUEUE).receive().encode() == sent.encode()


def test_a_dead_letter_says_why(client, broker, name):
    client.send(name, Message("bad", address=name, properties={"mine": 1}, annotations={"x-opt-mine": 2}))
    receiver = client.receiver(name, QUEUE)
    receiver.receive()
    client.settle(receiver, Delivery.REJECTED, condition=Condition("app:invalid", "no such customer"))
    broker.wait_for_queue(f"DLQ.{name}", messages=1)
    dead = client.receiver(f"DLQ.{name}", QUEUE).receive()
    assert (dead.body, dead.address, dead.delivery_count) == ("bad", f"DLQ.{name}", 0)
    assert dead.annotations.items() >= {"x-opt-ORIG-QUEUE": name, "x-opt-mine": 2}.items()
    why = {"_RP_CAUSE": "rejected", "_RP_REASON": "no such customer", "_AMQ_ORIG_ADDRESS": name, "mine": 1}
    assert dead.properties.items() >= why.items()


def test_an_expired_message_loses_its_expiry_time(client, name):
    client.send(f"short.{name}", Message(name, expiry_time=time.time() - 1, ttl=100))
    assert client.drain(client.receiver(f"short.{name}", QUEUE)) == []
    expired = client.receiver("EXPIRED").receive()
    assert (expired.body, expired.expiry_time, expired.ttl) == (name, 0, 0)
    assert "x-opt-ACTUAL-EXPIRY" in expired.annotations


@pytest.mark.parametrize("annotation", ["x-opt-delivery-delay", "x-opt-delivery-time"])
def test_scheduling_and_wished_delays(client, name, annotation):
    def in_300_ms():
        return {symbol(annotation): 300 + (int(time.time() * 1000) if "time" in annotation else 0)}

    receiver = client.receiver(name, QUEUE)
    started = time.time()
    client.send(name, Message("later", annotations=in_300_ms()))
    receiver.receive()
    assert time.time() - started > 0.295
    started = time.time()
    client.settle(receiver, Delivery.MODIFIED, failed=True, annotations=in_300_ms())
    assert receiver.receive().delivery_count == 1
    assert time.time() - started > 0.295


def test_undeliverable_here_sends_it_elsewhere(client, name):
    client.send(name, "picky")
    first = client.receiver(name, QUEUE)
    first.receive()
    client.settle(first, Delivery.MODIFIED, undeliverable=True)
    assert client.drain(first) == []
    assert client.receiver(name, QUEUE).receive().delivery_count == 0


def test_selectors_and_browsers(client, name):
    client.send(name, *(Message(str(n), properties={"n": n}) for n in range(4)))
    assert client.bodies(client.receiver(name, Copy(), Selector("n > 1"))) == ["2", "3"]
    assert client.bodies(client.receiver(name, Selector("n % 2 = 1"))) == ["1", "3"]
    assert client.bodies(client.receiver(name)) == ["0", "2"]
    assert refusal(lambda: client.receiver(name, Selector("n >"))) == "amqp:invalid-field"


def test_presettled_links(client, broker, name):
    client.send(name, "once", options=(QUEUE, AtMostOnce()))
    assert client.bodies(client.receiver(name, AtMostOnce())) == ["once"]
    broker.wait_for_queue(name, messages=0)


def test_routing_types(client, name):
    client.send(f"q.{name}", "kept", options=())
    assert client.bodies(client.receiver(name)) == ["kept"]
    # Without a prefix or a capability, a new address is a topic.
    subscribers = [client.receiver(f"{name}-topic"), client.receiver(f"t.{name}-topic")]
    client.send(f"{name}-topic", "all", options=())
    assert [client.bodies(each) for each in subscribers] == [["all"], ["all"]]
    client.send("news", "filed", options=())
    assert client.bodies(client.receiver("news::archive")) == ["filed"]
    assert refusal(lambda: client.sender("fixed.missing")) == "amqp:not-found"
    assert refusal(lambda: client.receiver("fixed.missing", QUEUE)) == "amqp:not-found"


def test_the_anonymous_relay(client, name):
    by_prefix = Message("prefix", address=f"q.{name}")
    by_annotation = Message("annotation", address=f"{name}2", annotations={"x-opt-routing-type": 1})
    client.send(None, by_prefix, by_annotation, options=())
    assert client.bodies(client.receiver(name)) == ["prefix"]
    assert client.bodies(client.receiver(f"{name}2")) == ["annotation"]
    refused = client.sender(None).send(Message(address="fixed.missing"), error_states=[])
    assert refused.remote.condition.name == "amqp:not-found"


def test_no_local(connect, name):
    client = connect(container="it's me")
    receiver = client.receiver(name, TOPIC, NO_LOCAL)
    client.send(name, "mine", options=(TOPIC,))
    connect().send(name, "theirs", options=(TOPIC,))
    assert client.bodies(receiver) == ["theirs"]


def test_a_durable_subscription_lasts_until_it_is_closed(connect, broker, name):
    first = connect(container="app")
    first.receiver(name, TOPIC, DurableSubscription(), name=name)
    rival = connect(container="app")
    assert refusal(lambda: rival.receiver(name, DurableSubscription(), name=name)) == "amqp:resource-locked"
    first.close()
    rival.send(name, "missed", options=(TOPIC,))
    assert broker.stats()[f"app.{name}"]["messages"] == 1
    again = connect(container="app")
    receiver = again.receiver(name, TOPIC, DurableSubscription(), name=name)
    assert again.bodies(receiver) == ["missed"]
    receiver.close()
    assert f"app.{name}" not in broker.stats()


def test_a_shared_subscription_splits_its_messages(connect, broker, name):
    shared = Capabilities("topic", "shared", "global")
    clients = [connect(), connect()]
    receivers = [client.receiver(name, shared, name=f"{name}|{n}") for n, client in enumerate(clients)]
    clients[0].send(name, "a", "b", options=(TOPIC,))
    assert [receiver.receive().body for receiver in receivers] == ["a", "b"]
    assert broker.stats()[f"{name}:shared-volatile:global"]["consumers"] == 2


def test_subscriptions_may_be_named_as_in_core(make_broker):
    broker = make_broker(core="<amqp-use-core-subscription-naming>true</amqp-use-core-subscription-naming>")
    with contextlib.closing(Client(broker, container="app")) as client:
        client.receiver("news", Capabilities("topic", "shared"), name="a.b|2")
        assert list(broker.stats()) == [r"nonDurable.app.a\.b"]


def test_a_dynamic_node_goes_with_its_link(client, connect, broker):
    receiver = client.connection.create_receiver(None, dynamic=True)
    address = receiver.remote_source.address
    connect().send(address, "reply", options=())
    assert receiver.receive().body == "reply"
    assert refusal(lambda: connect().receiver(address)) == "amqp:resource-locked"
    receiver.close()
    assert address not in broker.stats()


def test_duplicate_ids(client, name):
    client.send(name, *(Message(str(n), properties={"_AMQ_DUPL_ID": key}) for n, key in enumerate("aab")))
    assert client.bodies(client.receiver(name)) == ["0", "2"]


def test_a_group_stays_with_one_consumer(client, name):
    receivers = [client.receiver(f"marked.{name}", QUEUE, credit=10) for _ in range(2)]
    client.send(f"marked.{name}", *(Message(group, group_id=group) for group in "abab"))
    taken = sorted([(m.body, m.properties) for m in client.drain(receiver)] for receiver in receivers)
    assert taken == [[(group, {"first": True}), (group, None)] for group in "ab"]


@pytest.mark.parametrize("by_address", [False, True])
def test_consumer_priority(client, name, by_address):
    low = client.receiver(name, QUEUE, credit=10)
    address, options = (f"{name}?consumer-priority=5", []) if by_address else (name, [Priority()])
    high = client.receiver(address, *options, credit=10)
    client.send(name, "a", "b")
    assert (client.bodies(low), client.bodies(high)) == ([], ["a", "b"])


def test_transactions(client, broker, name):
    client.send(name, "in")
    receiver, sender = client.receiver(name, QUEUE), client.sender(f"{name}-out", QUEUE)
    for attempt, outcome in enumerate(["aborted", "committed"]):
        transaction = client.declare()
        assert receiver.receive().delivery_count == attempt
        transaction.accept(receiver.fetcher.unsettled.popleft())
        transaction.send(sender.link, Message(outcome))
        flush(client.connection)
        assert broker.stats()[f"{name}-out"]["messages"] == 0
        transaction.discharge(outcome == "aborted")
        assert client.outcome() == outcome
    assert client.bodies(client.receiver(f"{name}-out")) == ["committed"]
    broker.wait_for_queue(name, messages=0)


def test_a_refused_send_fails_its_transaction(client, name):
    transaction, sender = client.declare(), client.sender(None)
    transaction.send(sender.link, Message("good", address=f"q.{name}"))
    transaction.send(sender.link, Message("bad", address="fixed.missing"))
    flush(client.connection)
    transaction.commit()
    assert client.outcome() == "failed"
    assert client.drain(client.receiver(name, QUEUE)) == []


def test_management(client, broker, name):
    def manage(operation, *arguments):
        properties = {"_AMQ_ResourceName": f"queue.{name}", "_AMQ_OperationName": operation}
        reply = requests.call(Message(json.dumps(arguments), properties=properties))
        return reply.properties["_AMQ_OperationSucceeded"], json.loads(reply.body)

    client.send(name, "a", "b")
    requests = SyncRequestResponse(client.connection, "activemq.management")
    assert manage("countMessages") == (True, [2])
    assert manage("noSuchOperation")[0] is False


def test_a_deleted_queue_detaches_its_consumers(client, broker, name):
    receiver = client.receiver(name, QUEUE)
    broker.cli("queue", "delete", "--name", name, "--removeConsumers")
    assert refusal(receiver.receive) == "amqp:resource-deleted"
    client.send(name, "the connection goes on")


def test_permissions(make_broker):
    broker = make_broker(
        users={"root": ("secret", ["admin"]), "app": ("word", ["app"])},
        security={"#": {"manage": "admin", "view": "admin"}, "open": {"send": "app"}},
        queues=["open", "closed"],
    )
    with contextlib.closing(Client(broker, user="app", password="word", allow_insecure_mechs=True)) as client:
        client.send("open", "allowed")
        assert refusal(lambda: client.receiver("open")) == "amqp:unauthorized-access"
        assert refusal(lambda: client.sender("closed")) == "amqp:unauthorized-access"
        for address in "closed", "activemq.management":
            refused = client.sender(None).send(Message("[]", address=address), error_states=[])
            assert refused.remote.condition.name == "amqp:unauthorized-access"
    with pytest.raises(proton.ConnectionException, match="unauthorized-access"):
        Client(broker, user="app", password="wrong", allow_insecure_mechs=True)


def test_a_large_text_survives_a_restart_and_crosses_protocols(make_broker):
    broker, text = make_broker(), "é😀x" * 500_000
    with contextlib.closing(Client(broker)) as client:
        as_data = Message(text.encode(), inferred=True, content_type="text/plain", durable=True)
        client.send("large", Message(text, durable=True), as_data)
    broker.restart(kill=True)
    wait_until(lambda: broker.stats()["large"]["messages"] == 2)
    lines = broker.cli("consumer", "--destination", "large", "--message-count", 2, "--json").stdout
    assert [json.loads(line)["body"] == text for line in lines.splitlines()] == [True, True]


@pytest.mark.parametrize("body", ["é😀x" * 400_000, bytes(range(256)) * 10_000], ids=["text", "bytes"])
def test_a_large_body_from_another_protocol(client, broker, adapters, name, body):
    receiver = client.receiver(name, QUEUE)
    with adapters["native"].connect(broker) as connection:
        connection.send(name, clients.Message(body, {"n": 1}))
    received = receiver.receive()
    assert received.properties == {"n": 1}
    assert received.body == body
