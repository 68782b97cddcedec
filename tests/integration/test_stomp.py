"""STOMP through stomp.py, and through a bare socket for what no library would send."""

import contextlib
import hashlib
import json
import random
import re
import socket
import time

import pytest

from harness import PATIENCE, TESTS, native, wait_until
from harness.clients import ClientError, Int
from harness.clients.stomp_py import StompClient

MIB = 1 << 20
INDIVIDUAL = {"ack": "client-individual"}
PREFIXES = "anycastPrefix=q/;multicastPrefix=t/"


@pytest.fixture(scope="module")
def artemis_like(make_module_broker):
    settings = {"#": {"max-delivery-attempts": 3, "auto-delete-queues": False}}
    return make_module_broker(acceptor=PREFIXES, settings=settings, topics={"parent": ["child"]})


@pytest.fixture(scope="module")
def rabbitmq_like(make_module_broker):
    """The shipped broker.xml, with only its acceptor for pages: on a free port, and open to `queue stat`."""
    xml = (TESTS.parent / "etc" / "broker.xml").read_text()
    xml = xml.replace(":15674?protocols=", ":@PORT@?protocols=CORE,")
    xml = re.sub(r"<acceptor .*:\d+[?<].*", "", xml)
    xml = xml.replace("</core>", "<max-disk-usage>-1</max-disk-usage></core>")
    return make_module_broker(xml=xml.replace("</reprise>", '<http enabled="false"/></reprise>'))


@pytest.fixture
def connect(artemis_like):
    with contextlib.ExitStack() as stack:

        def make(broker=artemis_like, *login, **options):
            client = StompClient(broker.host, broker.port, *login, **options)
            stack.callback(client.stomp.transport.disconnect_socket)
            return client

        yield make


@pytest.fixture
def name(request):
    """A name that no other test uses."""
    return "n" + hashlib.sha1(request.node.name.encode()).hexdigest()[:8]


def bodies(client, subscription, count):
    return [client.receive(subscription).body.decode() for _ in range(count)]


def filled(client, name, count, headers=None):
    """Sends "0", "1", ... to a queue, subscribes with these headers, and returns the subscription."""
    for number in range(count):
        client.send(f"q/{name}", str(number))
    return client.subscribe(f"q/{name}", headers)


def held(broker, name):
    with native.connect(broker) as client:
        return client.browse(name, routing=0)


class Raw:
    def __init__(self, broker, connect=b"CONNECT\naccept-version:1.2\n\n\0"):
        self.socket = socket.create_connection((broker.host, broker.port), PATIENCE)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.input = self.socket.makefile("rb")
        self.socket.sendall(connect)
        self.greeting = self.frame()

    def frame(self):
        """The next frame's command, headers as written, and body; None at the end of the connection."""
        while (command := self.input.readline()) == b"\n":
            pass
        if not command:
            return None
        lines = iter(self.input.readline, b"\n")
        headers = [tuple(line[:-1].decode().split(":", 1)) for line in lines]
        assert len(dict(headers)) == len(headers), f"a header is repeated: {headers}"
        body = self.input.read(int(dict(headers).get("content-length", 0)))
        body += b"".join(iter(lambda: self.input.read(1), b"\0"))
        return command.decode().strip(), dict(headers), body

    def error(self):
        command, headers, _ = self.frame()
        assert command == "ERROR"
        assert self.frame() is None
        return headers


@pytest.mark.parametrize("version", ["1.0", "1.1", "1.2"])
def test_a_message_keeps_its_headers_in_every_version(connect, name, version):
    client = connect(version=version)
    expires = str(round(time.time() * 1000) + 3_600_000)
    sent = {"persistent": "true", "priority": "8", "expires": expires, "correlation-id": "c", "type": "order"}
    sent |= {"reply-to": "q/answers", "content-type": "text/plain", "JMSXGroupID": "g", "colour": "grün"}
    client.send(f"q/{name}", "héllo", sent)
    message = client.receive(client.subscribe(f"q/{name}", {"ack": "client"}))
    assert message.body.decode() == "héllo"
    assert sent.items() <= message.headers.items()
    assert message.headers["destination"] == f"q/{name}"
    assert (message.headers["redelivered"], message.headers["delivery-count"]) == ("false", "1")
    assert message.headers.get("content-length") == (None if version == "1.0" else "6")
    client.answer("ACK", message)
    client.close()
    assert client.connected["version"] == version


def test_a_content_length_marks_bytes(connect, artemis_like, name):
    client = connect()
    client.send(f"q/{name}", b"a\0b")
    client.send(f"q/{name}", "text", {"reply-to": "t/news", "amqp-message-id": "m1", "own": "a:b\\c\nd"})
    binary, text = held(artemis_like, name)
    assert (binary.body, text.body, text.durable) == (b"a\0b", "text", False)
    assert (text.reply_to, text.reply_kind, text.message_id) == ("news", 2, "m1")
    assert text.properties == {"own": "a:b\\c\nd"}


@pytest.mark.parametrize("version", ["1.0", "1.1", "1.2"])
def test_properties_cannot_forge_headers(artemis_like, name, version):
    forged = {
        "content-length": "1",
        "ack": "x",
        "message-id": "y",
        "a\nb:c": "d\ndestination:e\0",
        "n": Int(5),
    }
    with native.connect(artemis_like) as client:
        client.publish(name, {"key": [1, 2]}, properties=forged)
    raw = Raw(artemis_like, f"CONNECT\naccept-version:{version}\n\n\0".encode())
    raw.socket.sendall(f"SUBSCRIBE\nid:1\ndestination:{name}\n\n\0".encode())
    _, headers, body = raw.frame()
    assert (headers["destination"], headers["n"], headers["content-type"]) == (name, "5", "application/json")
    assert headers["a\\nb\\cc"].startswith("d\\ndestination")
    assert "ack" not in headers
    assert json.loads(body) == {"key": [1, 2]}


@pytest.mark.parametrize(
    ("mode", "left"), [("auto", []), ("client", ["2"]), ("client-individual", ["0", "2"])]
)
def test_ack_modes(connect, artemis_like, name, mode, left):
    client = connect()
    subscription = filled(client, name, 3, {"ack": mode})
    messages = [client.receive(subscription) for _ in range(3)]
    if mode != "auto":
        client.answer("ACK", messages[1])
    client.frame("UNSUBSCRIBE", {"id": subscription})
    assert [message.body for message in held(artemis_like, name)] == left


def test_a_cumulative_nack_fails_all_before_it(connect, name):
    client = connect()
    subscription = filled(client, name, 2, {"ack": "client"})
    client.answer("NACK", [client.receive(subscription) for _ in range(2)][1])
    assert [client.receive(subscription).headers["delivery-count"] for _ in range(2)] == ["2", "2"]


def test_nack_takes_a_delay_and_a_reason(connect, artemis_like, name):
    client = connect()
    subscription = filled(client, name, 1, INDIVIDUAL)
    message, before = client.receive(subscription), time.monotonic()
    client.answer("NACK", message, {"delay": 300})
    message = client.receive(subscription)
    assert time.monotonic() - before >= 0.295
    client.answer("NACK", message, {"requeue": "false", "reason": "line one:\nline two"})
    letter = client.receive(client.subscribe(f"DLQ.{name}"))
    assert letter.headers["_RP_CAUSE"] == "rejected"
    assert letter.headers["_RP_REASON"].startswith("line one:")


def test_a_late_or_repeated_ack_does_no_harm(connect, artemis_like, name):
    client = connect()
    subscription = filled(client, name, 2, INDIVIDUAL)
    first, second = client.receive(subscription), client.receive(subscription)
    client.answer("ACK", first)
    client.answer("NACK", first)
    client.frame("UNSUBSCRIBE", {"id": subscription})
    client.answer("ACK", second)
    assert [message.body for message in held(artemis_like, name)] == ["1"]


def test_disconnecting_with_one_message_charges_it(connect, name):
    connect().send(f"q/{name}", "poison")
    for count in "123":
        client = connect()
        assert client.receive(client.subscribe(name, INDIVIDUAL)).headers["delivery-count"] == count
        client.close()
    client = connect()
    assert client.receive(client.subscribe(f"DLQ.{name}")).body == b"poison"


def test_transactions(connect, artemis_like, name):
    client = connect()
    subscription = filled(client, name, 1, INDIVIDUAL)
    for count, ending in ("1", "ABORT"), ("2", "COMMIT"):
        message = client.receive(subscription)
        assert message.headers["delivery-count"] == count
        client.frame("BEGIN", {"transaction": "t"})
        client.answer("ACK", message, {"transaction": "t"})
        client.send(f"q/{name}.out", ending, {"transaction": "t"})
        assert held(artemis_like, f"q/{name}.out") == []
        client.frame(ending, {"transaction": "t"})
    assert [message.body for message in held(artemis_like, f"{name}.out")] == ["COMMIT"]
    assert artemis_like.stats()[name]["messages"] == 0


@pytest.mark.parametrize(
    ("headers", "size", "count"),
    [({"prefetch-count": 3}, 1, 3), ({"consumer-window-size": 0}, 1, 1), ({}, 4000, 3)],
)
def test_the_window_bounds_what_is_unsettled(connect, name, headers, size, count):
    client = connect()
    for _ in range(5):
        client.send(f"q/{name}", "x" * size)
    subscription = client.subscribe(name, {**INDIVIDUAL, **headers})
    messages = [client.receive(subscription) for _ in range(count)]
    assert client.receive(subscription, 0.1) is None
    client.answer("ACK", messages[0])
    assert client.receive(subscription)
    assert client.receive(subscription, 0.1) is None


def test_topics_selectors_and_no_local(connect, name):
    sender, other = connect(), connect()
    everything = other.subscribe(name)
    red = other.subscribe(name, {"selector": "colour = 'red'"})
    foreign = sender.subscribe(f"t/{name}", {"no-local": "true"})
    sender.send(name, "blue", {"colour": "blue"})
    other.send(name, "red", {"colour": "red"})
    assert bodies(other, everything, 2) == ["blue", "red"]
    assert bodies(other, red, 1) == bodies(sender, foreign, 1) == ["red"]


def test_a_durable_subscription_outlasts_a_restart_until_it_is_removed(connect, broker):
    durable = {"durable-subscription-name": "all", "subscription-type": "MULTICAST"}
    client = connect(broker, headers={"client-id": "app"})
    client.frame("UNSUBSCRIBE", {"id": client.subscribe("news", durable)})
    client.send("news", "kept", {"persistent": "true"})
    broker.restart(kill=True)
    client = connect(broker, headers={"client-id": "app"})
    subscription = client.subscribe("news", {**durable, "selector": "changed = 'and ignored'"})
    assert bodies(client, subscription, 1) == ["kept"]
    assert "app.all" in broker.stats()
    client.frame("UNSUBSCRIBE", {"id": subscription, **durable})
    assert "app.all" not in broker.stats()


def test_scheduled_and_duplicate_sends(connect, name):
    client, before = connect(), time.monotonic()
    subscription = client.subscribe(f"q/{name}")
    client.send(name, "late", {"AMQ_SCHEDULED_DELAY": 300, "_AMQ_DUPL_ID": "1"})
    client.send(name, "repeat", {"_AMQ_DUPL_ID": "1"})
    assert bodies(client, subscription, 1) == ["late"]
    assert time.monotonic() - before >= 0.295


def test_an_untyped_send_that_reaches_no_queue_is_reported(connect, artemis_like, name):
    client = connect()
    assert client.send(name, "nobody listens")["routed"] == "false"
    assert f"the new address {name} reached no queue" in artemis_like.log
    subscriptions = client.subscribe(name), client.subscribe(name)
    assert "routed" not in client.send(name, "for both")
    assert [bodies(client, subscription, 1) for subscription in subscriptions] == [["for both"]] * 2


def test_a_bare_name_finds_a_queue_on_another_address(connect):
    client = connect()
    client.send("child", "by name")
    client.send("parent::child", "qualified")
    assert bodies(client, client.subscribe("child"), 2) == ["by name", "qualified"]


def test_rabbitmq_destinations_mean_nothing_in_an_artemis_file(connect, artemis_like, name):
    client = connect()
    client.send(f"/queue/{name}", "hello", {"destination-type": "ANYCAST", "x-message-ttl": "soon"})
    assert artemis_like.stats()[f"/queue/{name}"]["messages"] == 1


@pytest.mark.parametrize("prefix", ["", "/queue/"])
def test_rabbitmq_queues(connect, rabbitmq_like, name, prefix):
    client = connect(rabbitmq_like)
    client.send(prefix + name, "kept", {"reply-to": "/queue/answers"})
    client.send(f"/amq/queue/{name}", "too")
    subscription = client.subscribe(f"/amq/queue/{name}")
    assert client.receive(subscription).headers["reply-to"] == "/queue/answers"
    assert bodies(client, subscription, 1) == ["too"]


def test_rabbitmq_topics_and_exchanges(connect, rabbitmq_like):
    client, before = connect(rabbitmq_like), set(rabbitmq_like.stats())
    topic, direct = client.subscribe("/topic/stock.*"), client.subscribe("/exchange/amq.direct/key")
    assert client.send("/topic/weather.oslo", "unwanted")["routed"] == "false"
    client.send("/topic/stock.acme", "up")
    client.send("/exchange/amq.direct/key", "direct")
    assert client.receive(topic).headers["destination"] == "/topic/stock.acme"
    assert client.receive(direct).headers["destination"] == "/exchange/amq.direct/key"
    client.close()
    wait_until(lambda: set(rabbitmq_like.stats()) == before, "the private queues to go")


def test_a_durable_rabbitmq_topic_subscription(connect, rabbitmq_like):
    durable = {"id": "mine", "durable": "true", "auto-delete": "false"}
    client, before = connect(rabbitmq_like), set(rabbitmq_like.stats())
    client.frame("UNSUBSCRIBE", {"id": client.subscribe("/topic/alerts.#", durable)})
    client.send("/topic/alerts.fire", "kept")
    assert bodies(client, client.subscribe("/topic/alerts.#", durable), 1) == ["kept"]
    client.frame("UNSUBSCRIBE", durable)
    assert set(rabbitmq_like.stats()) == before


def test_x_headers_create_a_queue_and_are_compared_by_value(connect, rabbitmq_like, name):
    client = connect(rabbitmq_like)
    for body in "abc":
        client.send(f"/queue/{name}", body, {"x-max-length": 2, "x-queue-type": "quorum"})
    assert bodies(client, client.subscribe(name, {"x-max-length": "02"}), 2) == ["b", "c"]
    for headers, complaint in [
        ({"x-max-length": 3}, "x-max-length 3, but it has 2"),
        ({"x-queue-type": "classic"}, "x-queue-type classic, but it has quorum"),
        ({"x-message-ttl": 1}, "x-message-ttl 1, but it has none"),
    ]:
        with pytest.raises(ClientError, match=complaint):
            connect(rabbitmq_like).subscribe(name, headers)


@pytest.mark.parametrize("destination", ["/amq/queue/missing", "/exchange/missing/key"])
def test_a_missing_rabbitmq_destination_is_an_error(connect, rabbitmq_like, destination):
    with pytest.raises(ClientError, match="missing"):
        connect(rabbitmq_like).send(destination)
    with pytest.raises(ClientError, match="missing"):
        connect(rabbitmq_like).subscribe(destination)


@pytest.mark.parametrize("text", [False, True])
def test_a_large_body_travels_in_chunks_both_ways(artemis_like, name, text):
    body = ("größer 🚀" * (MIB // 4)).encode() if text else random.Random(1).randbytes(3 * MIB + 1)
    length = "" if text else f"content-length:{len(body)}\n"
    raw = Raw(artemis_like)
    raw.socket.sendall(f"SEND\ndestination:q/{name}\npersistent:true\n{length}\n".encode() + body + b"\0")
    raw.socket.sendall(f"SEND\ndestination:q/{name}\nreceipt:1\n\nsmall\0".encode())
    assert raw.frame()[0] == "RECEIPT"
    large = held(artemis_like, name)[0]
    assert large.large_size == len(body)
    assert large.body == (body.decode() if text else body)
    raw.socket.sendall(f"SUBSCRIBE\nid:1\ndestination:{name}\n\n\0".encode())
    assert [raw.frame()[2], raw.frame()[2]] == [body, b"small"]


def test_frames_may_arrive_a_byte_at_a_time_and_with_carriage_returns(artemis_like, name):
    raw = Raw(artemis_like, b"STOMP\r\naccept-version:1.1,1.2\r\n\r\n\0")
    frames = f"\r\nSEND\r\ndestination:q/{name}\r\nk:first\r\nk:second\r\ncontent-length:3\r\n\r\na\0b\0\n\n"
    frames += f"SEND\ndestination:{name}\n\n\n\ntext\0SUBSCRIBE\nid:1\ndestination:{name}\n\n\0"
    for byte in frames.encode():
        raw.socket.sendall(bytes([byte]))
        time.sleep(0.001)
    first, second = raw.frame(), raw.frame()
    assert (first[1]["k"], first[2], second[2]) == ("first", b"a\0b", b"\n\ntext")


def test_heart_beats_go_out_and_a_silent_client_is_dropped(artemis_like):
    raw, before = Raw(artemis_like, b"CONNECT\naccept-version:1.2\nheart-beat:0,100\n\n\0"), time.monotonic()
    assert raw.greeting[1]["heart-beat"] == "500,30000"
    silent = Raw(artemis_like, b"CONNECT\naccept-version:1.2\nheart-beat:100,0\n\n\0")
    assert silent.greeting[1]["heart-beat"] == "0,500"
    assert raw.input.read(3) == b"\n\n\n"
    assert silent.error()["message"]
    assert time.monotonic() - before >= 0.995


BAD_FRAMES = {
    "no command": b"FETCH\n\n\0",
    "no command of a connected": b"CONNECT\n\n\0",
    "needs the header destination": b"SEND\n\n\0",
    "no name after": b"SEND\ndestination:q/\n\n\0",
    "not name": b"SEND\ndestination\n\n\0",
    "backslash": b"SEND\ndestination:a\\tb\n\n\0",
    "not UTF-8": b"SEND\ndestination:\xff\n\n\0",
    "before the blank line": b"SEND\ndestination:a\n\0",
    "longer than its content-length": b"SEND\ndestination:a\ncontent-length:1\n\nab\0",
    "content-length must be": b"SEND\ndestination:a\ncontent-length:-1\n\n\0",
    "a body may have at most": b"SEND\ndestination:a\ncontent-length:99999999999\n\n",
    "only a SEND": b"BEGIN\ncontent-length:9999999\n\nx",
    "priority must be": b"SEND\ndestination:a\npriority:high\n\n\0",
    "ANYCAST or MULTICAST": b"SEND\ndestination:a\ndestination-type:queue\n\n\0",
    "no transaction": b"SEND\ndestination:a\ntransaction:t\n\n\0",
    "begun already": b"BEGIN\ntransaction:t\n\n\0" * 2,
    "ack must be": b"SUBSCRIBE\nid:2\ndestination:a\nack:never\n\n\0",
    "subscription .1. already": b"SUBSCRIBE\nid:1\ndestination:a\n\n\0",
    "selector|filter": b"SUBSCRIBE\nid:2\ndestination:a\nselector:a ==\n\n\0",
    "needs a client-id": b"SUBSCRIBE\nid:2\ndestination:a\ndurable-subscription-name:d\n\n\0",
    "no subscription": b"UNSUBSCRIBE\nid:2\n\n\0",
    "no message .99,1.": b"ACK\nid:99,1\n\n\0",
    "no message .1,0.": b"ACK\nid:1,0\n\n\0",
    "at most 10000 headers": b"SEND\n" + b"".join(b"h%d:\n" % n for n in range(10_001)) + b"\n\0",
    "at most 1048576 bytes": b"SEND\nh:" + b"x" * MIB,
}


@pytest.mark.parametrize("complaint", BAD_FRAMES)
def test_bad_input_gets_an_error_and_what_was_held_returns(connect, artemis_like, name, complaint):
    client = connect()
    client.send(f"q/{name}", "held")
    raw = Raw(artemis_like)
    raw.socket.sendall(f"SUBSCRIBE\nid:1\ndestination:{name}\nack:client\n\n\0".encode())
    assert raw.frame()[0] == "MESSAGE"
    raw.socket.sendall(BAD_FRAMES[complaint])
    assert re.search(complaint, raw.error()["message"])
    assert bodies(client, client.subscribe(name), 1) == ["held"]


def test_an_error_names_its_receipt_and_the_versions(artemis_like):
    raw = Raw(artemis_like)
    raw.socket.sendall(b"SEND\nreceipt:77\n\n\0")
    assert raw.error()["receipt-id"] == "77"
    command, headers, _ = Raw(artemis_like, b"CONNECT\naccept-version:2.0\n\n\0").greeting
    assert (command, headers["version"]) == ("ERROR", "1.0,1.1,1.2")


def test_disconnect_is_answered_and_ends_the_connection(artemis_like):
    raw = Raw(artemis_like)
    raw.socket.sendall(b"DISCONNECT\nreceipt:bye\n\n\0SEND\nreceipt:never\n\n\0")
    assert [raw.frame(), raw.frame()] == [("RECEIPT", {"receipt-id": "bye"}, b""), None]


@pytest.mark.parametrize("mode", ["client", "client-individual"])
def test_an_ack_after_the_ack_timeout_does_no_harm(connect, make_broker, mode):
    broker = make_broker(acceptor=PREFIXES, retry={"#": {"ack-timeout": 100}})
    slow, other = connect(broker), connect(broker)
    subscription = filled(slow, "work", 3, {"ack": mode})
    late = [slow.receive(subscription) for _ in range(3)]
    assert sorted(bodies(other, other.subscribe("work"), 3)) == ["0", "1", "2"]
    slow.answer("ACK", late[1])
    slow.frame("UNSUBSCRIBE", {"id": subscription})
    slow.answer("ACK", late[2])
    broker.wait_for_queue("work", messages=0)


def test_a_connection_that_drops_inside_a_large_body_leaves_nothing(connect, artemis_like, name):
    raw = Raw(artemis_like)
    head = f"SEND\ndestination:q/{name}\ncontent-length:{3 * MIB}\n\n"
    raw.socket.sendall(head.encode() + b"x" * 2 * MIB)
    raw.socket.shutdown(socket.SHUT_WR)
    assert raw.frame() is None
    assert held(artemis_like, f"q/{name}") == []


def test_deleting_the_queue_ends_its_subscriber(connect, artemis_like, name):
    client = connect()
    client.subscribe(f"q/{name}")
    with native.connect(artemis_like) as other:
        other.delete(name)
    with pytest.raises(ClientError, match=name):
        client.wait(lambda: False)


def test_logins_and_permissions(connect, make_broker):
    users = {"sender": ("a:b\\c", ["senders"]), "reader": ("pw", ["readers"])}
    broker = make_broker(
        users=users, queues=["work"], security={"#": {"send": "senders", "consume": "readers"}}
    )
    with pytest.raises(ClientError, match="password"):
        connect(broker, "sender", "wrong")
    connect(broker, "sender", "a:b\\c").send("work", "hello")
    with pytest.raises(ClientError, match="consume"):
        connect(broker, "sender", "a:b\\c", version="1.0").subscribe("work")
    with pytest.raises(ClientError, match="send"):
        connect(broker, "reader", "pw").send("work", b"x" * 2 * MIB)
    reader = connect(broker, "reader", "pw")
    assert bodies(reader, reader.subscribe("work"), 1) == ["hello"]


def test_a_full_address_holds_the_sender_until_there_is_room(connect, make_broker):
    settings = {"work": {"max-size-messages": 2, "address-full-policy": "BLOCK"}}
    broker = make_broker(queues=["work"], settings=settings)
    raw = Raw(broker)
    raw.socket.sendall(b"".join(b"SEND\ndestination:work\nreceipt:%d\n\n%d\0" % (n, n) for n in range(10)))
    assert raw.frame()[0] == "RECEIPT"
    assert broker.stats()["work"]["messages"] <= 3
    reader = connect(broker)
    assert bodies(reader, reader.subscribe("work"), 10) == list("0123456789")
