"""AMQP 0-9-1 where it meets what RabbitMQ does not have: broker.xml, other protocols and the retry policy."""

import contextlib
import time

import pika
import pytest
from pika.spec import Basic, Channel, Confirm, Connection, Exchange, Queue, Tx

from harness import native, wait_until
from harness.amqp091_suite import QUORUM, REPLY, bound_queue, deaths, exchange, publish_all, with_dead_letters
from harness.amqp091_wire import Wire
from harness.certificates import PASSWORD, Authority
from harness.clients import Message
from harness.clients.amqp091 import pika_connection

PIKA = "Pika Python Client Library"
CERTIFICATE_LOGIN = """activemq {
    org.apache.activemq.artemis.spi.core.security.jaas.TextFileCertificateLoginModule required
        org.apache.activemq.jaas.textfiledn.user="subjects.properties"
        org.apache.activemq.jaas.textfiledn.role="artemis-roles.properties";
};"""
SETTINGS = {
    "once.#": {"max-delivery-attempts": 1, "dead-letter-address": "DLQ"},
    "twice.#": {"max-delivery-attempts": 2, "redelivery-delay": 200},
    "enforced.#": {"max-delivery-attempts": 2, "dead-letter-address": "enforced"},
    "blocks": {"max-size-messages": 2, "address-full-policy": "BLOCK"},
    "fails": {"max-size-messages": 1, "address-full-policy": "FAIL"},
}


@pytest.fixture(scope="module")
def shared(make_module_broker):
    return make_module_broker(
        settings=SETTINGS, retry={"enforced.#": {"enforce": "true"}}, queues=["configured", "DLQ"]
    )


@pytest.fixture
def wire(shared):
    with Wire(shared) as connected:
        yield connected


@pytest.fixture
def once(request, wire):
    """A queue of this test's own, in which the first failure is the last."""
    name = "once." + request.node.name.replace(".", "_")
    wire.declare(name)
    return name


def test_broker_xml_gives_waits_and_dead_letters_without_any_argument(wire):
    wire.declare("twice.work")
    wire.consume("twice.work")
    wire.publish("twice.work", "bad")
    tag = wire.delivery().delivery_tag
    failed = time.monotonic()
    wire.send(Basic.Nack(tag))
    wire.send(Basic.Reject(wire.delivery().delivery_tag))
    assert time.monotonic() - failed >= 0.195
    wire.call(Basic.Qos())
    wait_until(lambda: wire.declare("DLQ.twice.work").message_count)
    dead = wire.get("DLQ.twice.work")
    assert deaths(dead) == [("twice.work", "delivery_limit", 1)]
    assert (dead.headers["_RP_CAUSE"], dead.headers["_RP_FAILURES"]) == ("attempts", 2)


def test_enforce_outranks_the_arguments(wire):
    with_dead_letters(wire, "enforced.work", {**QUORUM, "x-delivery-limit": 50})
    wire.declare("enforced")
    wire.consume("enforced", "central", no_ack=True)
    wire.consume("enforced.work")
    wire.publish("enforced.work", "bad")
    for _ in range(2):
        wire.send(Basic.Nack(wire.delivery().delivery_tag))
    assert wire.delivery().consumer_tag == "central"


def test_a_queue_of_broker_xml_or_of_another_protocol_can_be_declared(shared, wire):
    with native.connect(shared) as client:
        client.publish("automatic", "hello")
    for name in "configured", "automatic":
        for durable, arguments in (True, None), (False, None), (True, QUORUM), (True, {"x-max-priority": 9}):
            wire.declare(name, arguments, durable)
        # Ignoring it would break a promise.
        assert wire.refusal(Queue.Declare(queue=name, durable=True, arguments={"x-max-length": 1}))[0] == 406
    assert wire.drain("automatic") == ["hello"]


def test_a_declared_queue_is_no_longer_auto_deleted(make_broker):
    broker = make_broker(core="<address-queue-scan-period>20</address-queue-scan-period>")
    with Wire(broker) as wire, native.connect(broker) as client:
        for name in "declared", "left":
            client.publish(name, "hello")
        wire.declare("declared")
        assert [wire.get(name).body for name in ("declared", "left")] == [b"hello"] * 2
        wait_until(lambda: "left" not in broker.stats())
        assert "declared" in broker.stats()


def test_messages_without_a_priority_keep_their_place_among_other_protocols(shared, wire):
    wire.publish("configured", "first")
    assert wire.count("configured") == 1
    with native.connect(shared) as client:
        client.publish("configured", "second")
    assert wire.drain("configured") == ["first", "second"]


def test_topology_and_confirmed_messages_survive_a_kill(broker):
    large = bytes(range(256)) * 10_000
    with Wire(broker) as wire:
        exchange(wire, "rest", "fanout", durable=True)
        exchange(wire, "outer", "topic", {"alternate-exchange": "rest"}, durable=True)
        exchange(wire, "inner", "headers", durable=True)
        exchange(wire, "passing")
        wire.call(Exchange.Bind(destination="inner", source="outer", routing_key="a.*"))
        bound_queue(wire, "matched", "inner", arguments={"kind": 1})
        bound_queue(wire, "others", "rest")
        wire.declare("short", {"x-max-length-bytes": 4, "x-dead-letter-exchange": "rest"})
        wire.declare("passing", durable=False)
        wire.call(Confirm.Select())
        publish_all(wire, "short", ["12", "34", "56"], delivery_mode=2, expiration="3600000")
        wire.publish("matched", large, delivery_mode=2, message_id="large")
        wire.publish("matched", "transient")
        assert all(wire.confirms(5))
    broker.restart(kill=True)
    with Wire(broker) as wire:
        kept = wire.get("matched")
        assert (kept.body == large, kept.properties.message_id) == (True, "large")
        assert wire.get("others").headers["x-death"][0]["original-expiration"] == "3600000"
        wire.declare("short", {"x-max-length-bytes": 4, "x-dead-letter-exchange": "rest"})
        wire.publish("short", "78")
        wire.publish("a.b", "in", "outer", headers={"kind": 1})
        wire.publish("b", "out", "outer")
        wait_until(lambda: wire.count("others") == 2)
        assert (wire.drain("matched"), sorted(wire.drain("others"))) == (["in"], ["34", "out"])
        assert wire.refusal(Queue.Declare(queue="passing", passive=True))[0] == 404
        assert wire.refusal(Exchange.Declare(exchange="passing", passive=True))[0] == 404


def test_delayed_exchange(broker):
    with Wire(broker) as wire:
        assert wire.refusal(Exchange.Declare(exchange="later", type="x-delayed-message"))[0] == 406
        for _ in range(2):
            exchange(wire, "later", "x-delayed-message", {"x-delayed-type": "topic"}, durable=True)
        assert wire.refusal(Exchange.Declare(exchange="later", type="topic", durable=True))[0] == 406
        bound_queue(wire, "work", "later", "job.*")
        wire.call(Confirm.Select())
        sent = time.monotonic()
        wire.publish("job.1", "late", "later", headers={"x-delay": 1000}, delivery_mode=2)
        assert wire.confirms(1) == [True]
    broker.restart(kill=True)
    with Wire(broker) as wire:
        wire.consume("work")
        assert wire.delivery().body == b"late"
        assert time.monotonic() - sent >= 0.99
        wire.publish("job.2", "never", "later", headers={"x-delay": 3_600_000})
        wire.publish("job.3", "now", "later")
        assert wire.delivery().body == b"now"


def test_security_settings_apply(make_broker):
    everything = ["send", "consume", "createAddress", "createDurableQueue", "createNonDurableQueue"]
    broker = make_broker(
        users={"app": ("secret", ["app"])},
        security={
            "#": {"send": "admin"},
            "mine.#": dict.fromkeys(everything, "app"),
            "inbox": {"send": "app"},
        },
        queues=["inbox", "private"],
    )
    with Wire(broker, user="app", password="secret") as wire:
        exchange(wire, "mine.exchange")
        bound_queue(wire, "mine.queue", "mine.exchange")
        wire.declare("inbox")
        wire.publish("inbox", "allowed")
        assert wire.count("inbox") == 1
        for method in (
            Basic.Consume(queue="inbox"),
            Basic.Get(queue="inbox"),
            Basic.Consume(queue=REPLY, no_ack=True),
            Queue.Purge(queue="inbox"),
            Queue.Delete(queue="mine.queue"),
            Queue.Declare(queue="new"),
            Queue.Declare(queue="private", passive=True),
            Queue.Declare(queue="mine.leak", arguments={"x-dead-letter-exchange": "amq.direct"}),
            Queue.Bind(queue="mine.queue", exchange="amq.topic", routing_key="#"),
            Queue.Bind(queue="private", exchange="mine.exchange"),
            Exchange.Declare(exchange="new"),
            Exchange.Delete(exchange="mine.exchange"),
        ):
            assert wire.refusal(method)[0] == 403, method
        for key, options in (
            ("private", {}),
            ("private", {"body": bytes(2**20)}),
            ("inbox", {"headers": {"BCC": ["private"]}}),
            ("", {"exchange": "amq.fanout"}),
        ):
            wire.publish(key, **options)
            assert wire.refusal()[0] == 403


def test_the_acceptor_limits_the_mechanisms(make_broker):
    with Wire(make_broker(acceptor="saslMechanisms=ANONYMOUS"), handshake=False) as wire:
        assert wire.start.mechanisms == b"ANONYMOUS"
        assert wire.refusal(wire.start_ok(), 0)[0] == 503


def test_a_certificate_logs_in_with_external(make_broker, tmp_path):
    root = Authority(tmp_path)
    root.issue("server")
    root.issue("ann")
    broker = make_broker(
        acceptor=f"sslEnabled=true;keyStorePath={tmp_path / 'server.p12'};keyStorePassword={PASSWORD};"
        f"trustStorePath={root.certificate};trustStoreType=PEM;needClientAuth=true",
        users={"ann": ("unused", ["admin"])},
        files={"login.config": CERTIFICATE_LOGIN, "subjects.properties": "ann = CN=ann\n"},
    )
    parameters = pika.ConnectionParameters(
        broker.host,
        broker.port,
        credentials=pika.credentials.ExternalCredentials(),
        ssl_options=pika.SSLOptions(root.client_context("ann")),
    )
    with pika.BlockingConnection(parameters) as connection:
        channel = connection.channel()
        channel.queue_declare("signed")
        channel.basic_publish("", "signed", b"hello", pika.BasicProperties(user_id="ann"))
        assert channel.basic_get("signed", auto_ack=True)[1].user_id == "ann"


def test_a_full_address_blocks_and_unblocks(shared, wire):
    wire.declare("blocks")
    publish_all(wire, "blocks", "abcde")
    assert "full" in wire.take(Connection.Blocked).reason
    with Wire(shared) as consumer:
        consumer.consume("blocks", no_ack=True)
        assert b"".join(consumer.delivery().body for _ in range(5)) == b"abcde"
    wire.take(Connection.Unblocked)


def test_a_refusal_by_broker_xml_is_never_silent(wire):
    wire.declare("fails")
    publish_all(wire, "fails", "ab")
    assert "is full" in wire.refusal()[1]
    wire.call(Confirm.Select())
    wire.publish("fails", "c")
    assert wire.confirms(1) == [False]


def test_a_transaction_that_overflows_commits_nothing(wire):
    wire.declare("narrow", {"x-max-length": 1, "x-overflow": "reject-publish"})
    wire.call(Tx.Select())
    publish_all(wire, "narrow", "ab")
    assert wire.refusal(Tx.Commit())[0] == 406
    assert wire.drain("narrow") == []


def test_a_stopping_broker_says_so(broker):
    with Wire(broker) as wire:
        broker.process.terminate()
        assert wire.refusal()[0] == 320
    assert broker.wait_for_exit() == 0


def test_what_is_too_long_for_this_protocol_does_not_break_its_consumer(shared):
    with native.connect(shared) as client:
        properties = {"before": 1, "huge": "x" * 5000, "n" * 256: 2, "after": 3}
        client.publish("long", "body", properties=properties, correlation_id="c" * 300)
    with Wire(shared, frame_max=4096) as wire:
        message = wire.get("long")
    assert (message.body, message.properties.correlation_id) == (b"body", None)
    assert message.headers == {"before": 1, "after": 3, "x-correlation-id": "c" * 300, "x-omitted-headers": 2}


def test_any_protocol_can_answer_a_direct_reply(shared, wire):
    wire.declare("questions")
    wire.consume(REPLY, no_ack=True)
    wire.publish("questions", "why?", reply_to=REPLY)
    with native.connect(shared) as client:
        client.publish(client.subscribe("questions").receive().reply_to, "because")
    assert wire.delivery().body == b"because"


def test_a_group_stays_with_one_consumer(wire):
    wire.declare("grouped")
    for tag in "ab":
        wire.consume("grouped", tag, no_ack=True)
    publish_all(wire, "grouped", "1234", headers={"JMSXGroupID": "g"})
    assert len({wire.delivery().consumer_tag for _ in range(4)}) == 1


CANCEL, CLOSE = Basic.Cancel("c", nowait=True), Channel.Close(200, "OK", 0, 0)
# Who sends what while holding one message, and whether that is then dead, flagged or as good as new.
PARTINGS = {
    "reject_then_cancel": ("wire", [Basic.Reject(1), CANCEL, CLOSE], "new"),
    "cancel_then_nack": ("wire", [CANCEL, Basic.Nack(1), CLOSE], "new"),
    "cancel_then_close": ("wire", [CANCEL, CLOSE], "flagged"),
    "cancel_then_recover": ("wire", [CANCEL, Basic.Recover(True), CLOSE], "flagged"),
    "close": ("wire", [CLOSE], "flagged"),
    "nack_then_cancel": ("wire", [Basic.Nack(1), CANCEL, CLOSE], "dead"),
    "reject_then_close": ("wire", [Basic.Reject(1), CLOSE], "dead"),
    "recover": ("wire", [Basic.Recover(True), CLOSE], "dead"),
    "amqplib_throws": ("wire", [Channel.Close(541, "boom", 0, 0)], "dead"),
    "java_throws": ("wire", [Channel.Close(200, "Closed due to exception from Consumer", 0, 0)], "dead"),
    "pika_leaves_it": (PIKA, [CANCEL, CLOSE], "dead"),
}


def fate(wire, queue):
    message = wire.get(queue)
    return "dead" if message is None else "flagged" if message.redelivered else "new"


@pytest.mark.parametrize("parting", PARTINGS)
def test_parting(shared, wire, once, parting):
    product, methods, expected = PARTINGS[parting]
    wire.publish(once, "held")
    with Wire(shared, product=product) as worker:
        worker.consume(once)
        worker.delivery()
        worker.send(*methods)
        worker.take(Channel.CloseOk)
    assert fate(wire, once) == expected


def test_a_get_after_one_loss_does_not_find_the_queue_empty(wire):
    wire.declare("polled")
    publish_all(wire, "polled", "ab")
    wire.get("polled", no_ack=False)
    wire.reopen()
    assert [wire.get("polled", no_ack=False).body for _ in "ab"] == [b"a", b"b"]


def test_closing_without_a_cancel_is_free_only_once(wire, once):
    wire.publish(once, "killer")
    for _ in range(2):
        wire.consume(once)
        wire.delivery()
        wire.reopen()
    assert fate(wire, once) == "dead"


@pytest.mark.parametrize("client", ["amqplib", "rabbitmq-java"])
def test_closing_the_connection_with_one_message_is_free(shared, adapters, wire, once, client):
    with adapters[client].connect(shared) as connection:
        connection.send(once, Message("held"))
        assert connection.consume(once).receive()
    assert fate(wire, once) == "flagged"


@pytest.mark.parametrize("prefetched", [1, 50])
def test_pika_stops_without_charging_its_buffer(shared, wire, once, prefetched):
    publish_all(wire, once, map(str, range(1 + prefetched)))
    wire.count(once)
    with pika_connection(shared.host, shared.port) as connection:
        channel = connection.channel()
        method, _, _ = next(channel.consume(once))
        channel.basic_ack(method.delivery_tag)
        while channel.get_waiting_message_count() < prefetched:
            connection.process_data_events(0.01)
    assert [fate(wire, once) for _ in range(prefetched)] == ["new"] * prefetched


def test_pika_is_charged_for_a_reject_and_for_a_handler_that_throws(shared, wire, once):
    def handle(channel, method, _, body):
        if body == b"throws":
            raise ValueError(body)
        channel.basic_reject(method.delivery_tag)

    publish_all(wire, once, ["rejects", "throws"])
    with contextlib.suppress(ValueError), pika_connection(shared.host, shared.port) as connection:
        channel = connection.channel()
        channel.basic_qos(prefetch_count=1)
        channel.basic_consume(once, handle)
        channel.start_consuming()
    assert wire.count(once) == 0
    assert wire.drain("DLQ")[-2:] == ["rejects", "throws"]
