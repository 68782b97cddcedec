"""The native protocol, through a client that was written from its specification alone."""

import socket
import uuid

import pytest

from harness import HOST, PATIENCE, TESTS, native
from harness.native import MULTICAST, Code, Content, NativeError, codec
from harness.native.codec import OPENING, decode_frame, encode_frame

HELLO = OPENING + encode_frame("HELLO")
SETTINGS = {
    "#": {"dead-letter-address": "DLQ"},
    "block.#": {"max-size-messages": 10, "address-full-policy": "BLOCK"},
    "fail.#": {"max-size-messages": 2, "address-full-policy": "FAIL"},
}


@pytest.fixture(scope="module")
def shared(make_module_broker):
    return make_module_broker(settings=SETTINGS)


@pytest.fixture
def client(shared):
    with native.connect(shared) as connection:
        yield connection


def frames_until_the_end(broker, data):
    """What the broker answers to these bytes, given that it then closes."""
    with socket.create_connection((HOST, broker.port), PATIENCE) as peer:
        peer.sendall(data)
        reader = peer.makefile("rb")
        return [
            decode_frame(reader.read(int.from_bytes(size, "big")))
            for size in iter(lambda: reader.read(4), b"")
        ]


def publish(number=1, flags=0, address="bad", content=None, **fields):
    content = Content(b"").encode_head() if content is None else content
    return encode_frame(
        "PUBLISH", id=number, flags=flags, routing=1, address=address, content=content, **fields
    )


def subscribe(**fields):
    return encode_frame("SUBSCRIBE", id=1, routing=1, destination="idle", **fields)


def bodies(deliveries):
    return [delivery.body for delivery in deliveries]


def test_the_conversation_in_the_specification(shared):
    lines = (TESTS.parent / "docs" / "protocol.md").read_text().splitlines()
    steps = [(line[0], line[1:47].split()) for line in lines if line[:2] in ("> ", "< ")]
    assert len(steps) > 30
    with socket.create_connection((HOST, shared.port), PATIENCE) as peer:
        reader = peer.makefile("rb")
        for direction, words in steps:
            if direction == ">":
                peer.sendall(bytes.fromhex("".join(words)))
            else:
                got = reader.read(len(words)).hex(" ").split()
                assert [
                    want if want == ".." else byte for want, byte in zip(words, got, strict=True)
                ] == words
        assert reader.read() == b""


NESTED = bytes.fromhex("0000 00000000 05") + bytes.fromhex("12 00000001") * 33 + b"\0"
BAD_INPUT = {
    "unknown version": (b"REPRISE\x02", Code.UNSUPPORTED, "version 2"),
    "no hello": (OPENING + publish(), Code.STATE, "must be HELLO"),
    "a huge frame before the login": (OPENING + bytes.fromhex("03000000 02"), Code.STATE, "must be HELLO"),
    "a long hello": (OPENING + bytes.fromhex("00004001 01"), Code.LIMIT, "HELLO frame of 16385"),
    "two hellos": (HELLO + encode_frame("HELLO"), Code.STATE, "only once"),
    "length 0": (HELLO + bytes(4), Code.INVALID, "length 0"),
    "unknown type": (HELLO + bytes.fromhex("00000001 7f"), Code.INVALID, "0x7f"),
    "a broker's frame": (HELLO + encode_frame("CONFIRM"), Code.INVALID, "0x82"),
    "a long publish": (HELLO + bytes.fromhex("ffffffff 02"), Code.LIMIT, "over the limit"),
    "a long settle": (HELLO + bytes.fromhex("00100001 07"), Code.LIMIT, "over the limit"),
    "cut short": (HELLO + bytes.fromhex("00000003 10 0000"), Code.INVALID, "'id' is cut short"),
    "trailing bytes": (HELLO + bytes.fromhex("00000002 12 00"), Code.INVALID, "follow its last field"),
    "unknown flag": (HELLO + publish(flags=0x80), Code.INVALID, "'flags'"),
    "priority 10": (HELLO + publish(priority=10), Code.INVALID, "'priority'"),
    "unknown outcome": (HELLO + encode_frame("SETTLE", outcome=4), Code.INVALID, "'outcome'"),
    "address not UTF-8": (HELLO + publish(address=b"\xff"), Code.INVALID, "'address' is not UTF-8"),
    "text not UTF-8": (HELLO + publish(content=Content("").encode_head() + b"\xff"), Code.INVALID, "UTF-8"),
    "an unbacked count": (HELLO + publish(content=bytes.fromhex("0000 ffffffff")), Code.INVALID, "content"),
    "deep nesting": (HELLO + publish(content=NESTED), Code.INVALID, "nested"),
    "a stray chunk": (HELLO + encode_frame("CHUNK"), Code.STATE, "without a large PUBLISH"),
    "publish amid chunks": (HELLO + publish(flags=2) + publish(2), Code.STATE, "before the last CHUNK"),
    "large with a body": (
        HELLO + publish(flags=2, content=Content(b"").encode_head() + b"x"),
        Code.INVALID,
        "empty",
    ),
    "a subscription's id again": (HELLO + subscribe() * 2, Code.STATE, "open subscription"),
    "an undelivered tag": (
        HELLO + subscribe() + encode_frame("SETTLE", subscription=1, first_tag=1, last_tag=1),
        Code.STATE,
        "has had 0 deliveries",
    ),
}


@pytest.mark.parametrize("case", BAD_INPUT)
def test_bad_input_gets_a_fault_and_ends_only_that_connection(shared, client, case):
    data, code, words = BAD_INPUT[case]
    frame, fields = frames_until_the_end(shared, data)[-1]
    assert (frame, fields["code"]) == ("FAULT", code)
    assert words in fields["reason"]
    assert client.browse("bad") == []


def test_what_came_before_a_fault_is_confirmed(shared, client):
    answers = frames_until_the_end(shared, HELLO + publish(7, flags=1, address="before") + bytes(4))
    assert [frame for frame, _ in answers] == ["WELCOME", "CONFIRM", "FAULT"]
    assert len(client.browse("before")) == 1


def test_every_type_and_field_comes_back(client):
    kinds = [codec.Byte, codec.Short, codec.Int, codec.UByte, codec.UShort, codec.UInt, codec.ULong]
    values = [kind(7) for kind in (*kinds, codec.Char, codec.Timestamp, codec.Float, int, float)]
    values += [None, True, "é", codec.Symbol("s"), b"\xff", uuid.uuid4(), [1, ["x"]], {"k": {"j": 1}}]
    fields = {
        "message_id": uuid.uuid4(),
        "correlation_id": b"c",
        "reply_to": "r",
        "reply_kind": 2,
        "type": "t",
    }
    fields |= {"content_type": "ct", "content_encoding": "ce", "user_id": "u", "app_id": "a", "timestamp": 5}
    fields |= {"group_sequence": -1, "properties": {f"p{i}": value for i, value in enumerate(values)}}
    client.publish("types", values, priority=9, group="g", expires=2**50, **fields)
    got = client.subscribe("types").receive()
    assert got.content == Content(values, **fields)
    assert [type(value) for value in got.properties.values()] == [type(value) for value in values]
    assert (got.priority, got.group, got.expires, got.durable, got.first_of_group) == (
        9,
        "g",
        2**50,
        True,
        True,
    )


def test_a_refusal_concerns_one_publish(shared):
    addresses = ["fail.q"] * 4 + ["other"]
    data = (
        HELLO
        + b"".join(publish(n, address=name) for n, name in enumerate(addresses, 1))
        + encode_frame("CLOSE", id=9)
    )
    answers = [(frame, fields["id"]) for frame, fields in frames_until_the_end(shared, data)[1:]]
    assert answers[-3:] == [("REFUSED", 4), ("CONFIRM", 5), ("OK", 9)]


def test_ranges_in_any_order_and_more_than_once(client):
    client.publish_all("ranges", [str(n) for n in range(50)])
    subscription = client.subscribe("ranges", credit=50, replenish=False)
    held = subscription.drain()
    for delivery in held[40:9:-2]:
        subscription.ack(delivery)
    subscription.ack(held[0], last=held[4])
    subscription.reject(held[3], "range", last=held[12])
    subscription.close()
    assert bodies(client.browse("DLQ", filter="_RP_REASON = 'range'")) == ["5", "6", "7", "8", "9", "11"]
    rest = client.subscribe("ranges", credit=50).drain()
    assert bodies(rest) == [str(n) for n in range(13, 50) if n % 2 or n > 40]
    assert {delivery.deliveries for delivery in rest} == {1}


def test_a_blocked_connection_still_acknowledges(client):
    for n in range(200):
        client.publish("block.own", str(n), wait=False)
    client.expect(lambda: client.blocked, "BLOCKED")
    assert len(client.browse("block.own")) <= 11
    subscription = client.subscribe("block.own", credit=5)
    for n in range(200):
        delivery = subscription.receive()
        assert delivery.body == str(n)
        subscription.ack(delivery)
    client.confirmed()


def test_a_close_refuses_what_was_set_aside(shared, client):
    data = (
        HELLO
        + b"".join(publish(n, address="block.close") for n in range(1, 31))
        + encode_frame("CLOSE", id=99)
    )
    answers = frames_until_the_end(shared, data)
    confirmed = max(fields["id"] for frame, fields in answers if frame == "CONFIRM")
    assert [fields["id"] for frame, fields in answers if frame == "REFUSED"] == list(range(confirmed + 1, 31))
    assert len(client.browse("block.close")) == confirmed


def test_a_client_that_ignores_the_window_is_made_to_wait(shared, client):
    content = Content(b"").encode_head() + bytes(100_000)
    data = HELLO + b"".join(publish(n, address="block.rude", content=content) for n in range(1, 301))
    with socket.create_connection((HOST, shared.port), PATIENCE) as peer:
        peer.settimeout(0.5)
        sent = 0
        with pytest.raises(TimeoutError):
            while sent < len(data):
                sent += peer.send(data[sent : sent + 2**20])
        subscription = client.subscribe("block.rude", credit=5)
        for _ in range(sent // 100_100):
            subscription.ack(subscription.receive())


def test_chunked_text_is_checked_across_its_cuts(shared, client):
    def upload(number, *chunks, flags=1):
        start = publish(number, flags=2, address="chunks", content=Content("").encode_head())
        return (
            start
            + b"".join(encode_frame("CHUNK", data=chunk) for chunk in chunks)
            + encode_frame("CHUNK", flags=flags)
        )

    text = "aé€😀".encode()
    good = [upload(n + 1, text[:n], text[n:]) for n in range(len(text))]
    good += [upload(20, *(text[n : n + 1] for n in range(len(text)))), upload(21)]
    bad = [
        upload(31, text[:-1]),
        upload(32, b"\xe2", b"ab"),
        upload(33, b"\x80", b"x"),
        upload(34, b"x", flags=2),
    ]
    answers = frames_until_the_end(shared, HELLO + b"".join(bad + good) + encode_frame("CLOSE"))
    assert [fields["id"] for frame, fields in answers if frame == "REFUSED"] == [31, 32, 33, 34]
    assert bodies(client.browse("chunks")) == [text.decode()] * (len(text) + 1) + [""]


def test_a_large_body_in_one_frame_leaves_in_chunks(client):
    body = bytes(range(256)) * 8192
    client.publish("oneframe", body, large=False, properties={"k": "v"})
    got = client.subscribe("oneframe").receive()
    assert (got.large_size, got.properties) == (len(body), {"k": "v"})
    assert got.body == body


def test_a_refused_publish_dooms_its_transaction(client):
    client.publish("doomed", "x", transacted=True)
    with pytest.raises(NativeError, match="no queue"):
        client.publish("nobody", "y", transacted=True, mandatory=True, routing=MULTICAST)
    with pytest.raises(NativeError):
        client.commit()
    client.publish("doomed", "z", transacted=True)
    client.commit()
    assert bodies(client.browse("doomed")) == ["z"]


def test_temporary_queues_and_topics_go_with_their_connection(shared, client):
    with native.connect(shared) as owner:
        queue = owner.declare("", temporary=True)
        topic = owner.declare("", temporary=True, address_only=True, routing=MULTICAST)
        listeners = [owner.subscribe(queue), owner.subscribe(topic, routing=MULTICAST)]
        client.publish(queue, "reply")
        client.publish(topic, "reply", routing=MULTICAST)
        assert [listener.receive().body for listener in listeners] == ["reply", "reply"]
        with pytest.raises(NativeError) as refusal:
            client.subscribe(queue)
        assert refusal.value.code == Code.LOCKED
    assert not {queue, listeners[1].queue} & set(shared.stats())


def test_no_local_presettled_and_a_unique_client_id(shared, client):
    with native.connect(shared, client_id="me") as me:
        subscription = me.subscribe("chat", routing=MULTICAST, credit=9, no_local=True, presettled=True)
        me.publish("chat", "mine", routing=MULTICAST)
        client.publish("chat", "theirs", routing=MULTICAST)
        assert bodies(subscription.drain()) == ["theirs"]
        shared.wait_for_queue(subscription.queue, messages=0)
        with pytest.raises(NativeError) as refusal:
            native.connect(shared, client_id="me")
        assert refusal.value.code == Code.IN_USE


def test_management_errors_end_only_their_request(client):
    for operation, arguments in [("no.such", ""), ("queue.list", "{"), ("queue.list", "[]")]:
        with pytest.raises(NativeError) as failure:
            client.request("MANAGE", operation=operation, arguments=arguments)
        assert failure.value.frame == "FAILED"
    client.sync()


def test_a_long_operation_reports_progress_and_can_be_cancelled(client):
    client.publish_all("slow", ["x"] * 100, durable=False)
    subscription = client.subscribe("slow", credit=100, replenish=False)
    held = subscription.drain()
    subscription.reject(held[0], "slow", last=held[-1])
    number = client.start(
        "MANAGE", operation="dlq.retry", arguments='{"queue": "DLQ", "origin": "slow", "rate": 1}'
    )
    client.expect(lambda: client.progress[number], "PROGRESS")
    client.send("CANCEL", id=number)
    with pytest.raises(NativeError, match="cancelled"):
        client.result(number)


def test_heartbeats_are_sent_and_silence_is_a_fault(shared):
    answers = frames_until_the_end(shared, OPENING + encode_frame("HELLO", heartbeat_ms=1))
    assert answers[0][1]["heartbeat_ms"] == 100
    assert answers[-1][0] == "FAULT" and "nothing was received" in answers[-1][1]["reason"]
    with socket.create_connection((HOST, shared.port), PATIENCE) as peer:
        peer.sendall(OPENING + encode_frame("HELLO", heartbeat_ms=500))
        reader = peer.makefile("rb")
        assert [decode_frame(reader.read(int.from_bytes(reader.read(4), "big")))[0] for _ in "12"] == [
            "WELCOME",
            "HEARTBEAT",
        ]


def test_an_acceptors_prefixes_choose_the_routing(make_broker):
    with native.connect(make_broker(acceptor="anycastPrefix=q/;multicastPrefix=t/")) as client:
        listeners = [client.subscribe("t/news", routing=0) for _ in range(2)]
        client.publish("t/news", "to all", routing=0)
        client.publish("q/work", "to one", routing=0, large=True)
        assert [listener.receive().body for listener in listeners] == ["to all"] * 2
        assert bodies(client.browse("work")) == ["to one"]


def test_chunks_that_follow_a_bad_character_are_passed_over(broker):
    start = publish(1, flags=2, address="after", content=Content("").encode_head())
    chunks = [b"\xf0", b"abc", *(bytes([byte]) for byte in [1, 1, 1, 1, 8] + [0xFF] * 300)]
    refused = start + b"".join(encode_frame("CHUNK", data=chunk) for chunk in chunks)
    rest = encode_frame("CHUNK", flags=1) + publish(2, address="after") + encode_frame("CLOSE", id=3)
    answers = frames_until_the_end(broker, HELLO + refused + rest)
    assert [(frame, fields["id"]) for frame, fields in answers[1:]] == [
        ("REFUSED", 1),
        ("CONFIRM", 2),
        ("OK", 3),
    ]
