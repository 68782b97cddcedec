"""Bad AMQP 0-9-1 input gets the protocol's own error, ends only its connection, and loses nothing."""

import random
import struct

import pytest
from pika import frame
from pika.spec import Basic, Channel, Confirm, Connection, Queue

from harness import native
from harness.amqp091_wire import BODY, HEADER, METHOD, Wire, raw_frame

PUBLISH = frame.Method(1, Basic.Publish(0, "", "sink")).marshal()


@pytest.fixture(scope="module")
def shared(make_module_broker):
    return make_module_broker(queues=["sink", "held"])


def counted(data):
    return struct.pack(">I", len(data)) + data


def header(size=0, flags=0, properties=b"", group=60, channel=1):
    return raw_frame(HEADER, channel, struct.pack(">HHQH", group, 0, size, flags) + properties)


def with_table(table):
    return PUBLISH + header(0, 0x2000, counted(table))


def nested(depth):
    return b"\1kF" + counted(nested(depth - 1)) if depth else b""


BAD = {
    "frame_end": (501, PUBLISH[:-1] + b"\0"),
    "frame_type": (501, raw_frame(7, 1, b"")),
    "frame_size": (501, struct.pack(">BHI", BODY, 1, 2**32 - 1)),
    "no_method": (501, raw_frame(METHOD, 1, b"\0")),
    "short_fields": (501, raw_frame(METHOD, 1, b"\0\x3c\0\x50\0")),
    "extra_fields": (501, raw_frame(METHOD, 1, b"\0\x5a\0\x0a\0")),
    "unknown_method": (503, raw_frame(METHOD, 1, b"\0\x3c\0\x07")),
    "method_of_a_server": (503, frame.Method(1, Basic.GetEmpty()).marshal()),
    "connection_method_on_a_channel": (503, frame.Method(1, Connection.Open()).marshal()),
    "channel_method_on_the_connection": (504, frame.Method(0, Basic.Qos()).marshal()),
    "second_login": (504, frame.Method(0, Connection.StartOk({}, "PLAIN", "\0a\0b")).marshal()),
    "content_on_the_connection": (505, raw_frame(BODY, 0, b"x")),
    "header_of_another_class": (501, PUBLISH + header(group=50)),
    "missing_property": (501, PUBLISH + header(0, 0x8000)),
    "unknown_property": (501, PUBLISH + header(0, 1)),
    "long_body": (501, PUBLISH + header(1) + raw_frame(BODY, 1, b"xx")),
    "field_type": (501, with_table(b"\1k?")),
    "field_length": (501, with_table(b"\1kS\xff\xff\xff\xff")),
    "nested_headers": (501, with_table(nested(200))),
    "nested_arguments": (501, raw_frame(METHOD, 1, b"\0\x32\0\x0a\0\0\1q\0" + counted(nested(200)))),
    "body_size": (406, PUBLISH + header(2**63)),
    "routing_key": (406, raw_frame(METHOD, 1, b"\0\x3c\0\x28\0\0\0\1\xff\0")),
    "queue_name": (406, raw_frame(METHOD, 1, b"\0\x32\0\x0a\0\0\1\xff\0" + counted(b""))),
    "stream": (
        406,
        frame.Method(1, Queue.Declare(queue="s", arguments={"x-queue-type": "stream"})).marshal(),
    ),
}


@pytest.mark.parametrize("name", BAD)
def test_bad_input(shared, name):
    code, data = BAD[name]
    with Wire(shared) as bystander, Wire(shared) as wire:
        wire.publish("held", name)
        assert wire.get("held", no_ack=False)
        wire.socket.sendall(data)
        assert wire.refusal()[0] == code
        assert (bystander.drain("held"), bystander.drain("sink")) == ([name], [])


@pytest.mark.parametrize(
    ("channels", "frame_max"), [(0, 131072), (2048, 131072), (1, 0), (1, 4095), (1, 2**20)]
)
def test_limits_beyond_the_offer(shared, channels, frame_max):
    with Wire(shared, handshake=False) as wire:
        wire.call(wire.start_ok(), 0)
        assert wire.refusal(Connection.TuneOk(channels, frame_max, 0), 0)[0] == 530


@pytest.mark.parametrize(
    ("method", "channel", "code"),
    [
        (Channel.Open(), 1, 505),
        (Connection.Open(), 0, 504),
        (Connection.TuneOk(1, 4096, 0), 0, 504),
        (Connection.StartOk({}, "PLAIN", "no separator"), 0, 502),
        (Connection.StartOk({}, "AMQPLAIN", "no table"), 0, 502),
        (Connection.StartOk({}, "EXTERNAL", ""), 0, 503),
    ],
)
def test_nothing_comes_before_a_login(shared, method, channel, code):
    with Wire(shared, handshake=False) as wire:
        assert wire.refusal(method, channel)[0] == code


def open_channels(wire, numbers):
    wire.socket.sendall(b"".join(frame.Method(number, Channel.Open()).marshal() for number in numbers))


def test_channels_are_bounded(shared):
    with Wire(shared) as wire:
        open_channels(wire, range(2, 2049))
        assert "channel_max (2047)" in wire.refusal()[1]


def test_unfinished_messages_are_bounded(shared):
    with Wire(shared) as wire:
        open_channels(wire, range(2, 300))
        for number in range(2, 300):
            wire.send(Basic.Publish(0, "", "sink"), channel=number)
            wire.socket.sendall(header(2**20 - 1, channel=number))
        assert wire.refusal()[0] == 506


def test_channels_may_interleave_and_frames_arrive_in_pieces(shared):
    with Wire(shared, frame_max=4096) as wire:
        wire.call(Channel.Open(), 2)
        bodies = [b"a" * 2**20, b"b" * 2**20]
        pairs = zip(
            *(wire.content("sink", body, channel=1 + i) for i, body in enumerate(bodies)), strict=True
        )
        wire.socket.sendall(b"".join(part for pair in pairs for part in pair))
        for byte in b"".join(wire.content("sink", "slow", headers={"k": "v"})):
            wire.socket.sendall(bytes([byte]))
        assert [wire.get("sink").body for _ in range(3)] == [*bodies, b"slow"]


def test_half_a_message_is_no_message(shared):
    for size in 100, 2**21:
        with Wire(shared) as wire:
            wire.socket.sendall(PUBLISH + header(size) + raw_frame(BODY, 1, b"half"))
    with Wire(shared) as wire:
        assert wire.drain("sink") == []


def test_odd_headers_reach_other_protocols_as_valid_ones(shared):
    table = b"\1\xffS" + counted(b"\xfe") + b"\1nL" + struct.pack(">q", -5) + b"\1dD\2\0\0\0\x7d"
    with Wire(shared) as wire, native.connect(shared) as client:
        wire.call(Confirm.Select())
        wire.socket.sendall(with_table(table))
        assert wire.confirms(1) == [True]
        subscription = client.subscribe("sink")
        delivery = subscription.receive()
        subscription.ack(delivery)
        client.sync()
    assert delivery.properties == {"\ufffd": b"\xfe", "n": -5, "d": 1.25}


def test_damaged_conversations_do_no_harm(broker):
    with Wire(broker) as wire:
        wire.declare("q", {"x-dead-letter-exchange": "amq.fanout", "x-max-length": 5})
        methods = [
            Queue.Bind(0, "q", "amq.topic", "#"),
            Basic.Get(0, "q"),
            Basic.Nack(1),
            Basic.Consume(0, "q", "c"),
        ]
        methods += [
            Basic.Get(0, "q"),
            Basic.Reject(2),
            Basic.Cancel("c"),
            Basic.Recover(True),
            Basic.Ack(0, True),
        ]
        frames = wire.content("q", "body", headers={"CC": ["q"], "t": {"a": [1, None]}}, expiration="9999")
        conversation = b"".join(frames * 2 + [frame.Method(1, method).marshal() for method in methods])
    chance = random.Random(1)
    for _ in range(300):
        damaged = bytearray(conversation)
        damaged[chance.randrange(len(damaged))] = chance.choice([0, 1, 2, 255, chance.randrange(256)])
        with Wire(broker) as wire:
            wire.socket.sendall(damaged)
    with Wire(broker) as wire:
        assert wire.declare("after").message_count == 0
