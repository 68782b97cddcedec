"""OpenWire input that is malformed, oversized or out of turn."""

import time
import zlib
from pathlib import Path

import pytest

from harness import native
from harness import openwire_wire as wire
from harness.openwire_wire import Client, i32, utf

MIB = 1 << 20


@pytest.fixture(scope="module")
def broker(make_module_broker):
    return make_module_broker(settings={"#": {"max-delivery-attempts": 5}})


@pytest.fixture
def name(request):
    """A queue of the test's own."""
    return f"q{zlib.crc32(request.node.name.encode())}"


def bodies(broker, name):
    with native.connect(broker) as client:
        return [delivery.body for delivery in client.browse(name)]


def text(data):
    return i32(len(data)) + data


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (wire.frame(b"\xc8" + bytes(5)), "type 200 is not supported"),
        (wire.frame(b"\2" + bytes(30)), "not other brokers"),
        (wire.frame(b"\x16"), "malformed"),
        (wire.frame(b"\x16" + bytes(5) + b"\1\x79"), "malformed"),
        (wire.frame(b"\7" + bytes(7) + b"\x09"), "malformed"),
        (i32(0) + b"\0", "malformed"),
        (i32(-1) + b"\x16", "the limit is"),
        (i32(100 * MIB) + b"\x18" + bytes(100), "malformed"),
    ],
    ids=["unknown", "broker", "short", "wrong-object", "operation", "empty", "huge", "huge-tail"],
)
def test_a_bad_frame_ends_its_connection_and_loses_nothing(broker, name, data, words):
    with Client(broker) as client:
        assert client.call(wire.TEXT, client.message(name, text(b"kept"))) is None
        assert client.call(wire.CONSUMER, client.consumer_info(name)) is None
        assert b"kept" in client.dispatch()
        client.socket.sendall(data)
        assert words in client.last_words()
    with native.connect(broker) as other:
        assert other.subscribe(name).receive().body == "kept"


def test_every_cut_of_a_command_is_refused_or_served(broker, name):
    with Client(broker) as client:
        commands = {wire.TEXT: client.message(name, text(b"x")), wire.CONSUMER: client.consumer_info(name)}
    for kind, fields in commands.items():
        for size in range(len(fields)):
            with Client(broker) as client:
                client.write(kind, fields[:size])
                assert client.read()[0] in (wire.ERROR, wire.RESPONSE)
    with native.connect(broker) as other:
        assert other.subscribe(name).receive().body == "x"


def test_input_may_come_a_byte_at_a_time(broker, name):
    with Client(broker) as client:
        body = b"y" * (MIB + 1)
        data = wire.frame(bytes([wire.TEXT]) + i32(1) + b"\1" + client.message(name, text(body)))
        head, tail = ([bytes([byte]) for byte in part] for part in (data[:200], data[-50:]))
        for piece in [*head, data[200:-50], *tail]:
            client.socket.sendall(piece)
            time.sleep(0.001)
        assert client.answer() is None
    assert bodies(broker, name) == [body.decode()]


def test_a_command_before_the_login_is_refused(broker, name):
    with Client(broker, login=False) as client:
        client.write(wire.TEXT, client.message(name, text(b"x")))
        assert "before a login" in client.last_words()
    assert name not in broker.stats()


def test_an_old_version_is_refused(broker):
    with Client(broker, login=False, version=9) as client:
        assert "version 9 of OpenWire" in client.last_words()


def test_a_silent_client_is_dropped(broker):
    started = time.monotonic()
    with Client(broker, login=False, silence_ms=300) as client:
        assert "nothing was received for 300 ms" in client.last_words()
    assert time.monotonic() - started >= 0.3


def nested_lists(depth):
    return i32(1) + utf("deep") + (b"\x0c" + i32(1)) * depth + b"\0"


@pytest.mark.parametrize(
    "properties",
    [nested_lists(100_000), i32(2**31 - 1), i32(1) + utf("tag") + b"\x63", i32(70_000) + bytes(3) * 70_000],
    ids=["nesting", "count", "tag", "many"],
)
def test_bad_properties_fail_only_their_send(broker, name, properties):
    with Client(broker) as client:
        assert "properties are malformed" in client.call(wire.PLAIN, client.message(name, None, properties))
        assert client.call(wire.TEXT, client.message(name, text(b"good"), nested_lists(20))) is None
    assert bodies(broker, name) == ["good"]


def deflated_zeros(size):
    deflater = zlib.compressobj(1)
    return b"".join(deflater.compress(bytes(MIB)) for _ in range(size // MIB)) + deflater.flush()


@pytest.mark.parametrize(
    ("kind", "body", "compressed", "words"),
    [
        (wire.MAP, lambda: deflated_zeros(65 * MIB), True, "may be larger than 64 MiB"),
        (wire.MAP, lambda: bytes(65 * MIB), False, "may be larger than 64 MiB"),
        (wire.TEXT, lambda: zlib.compress(text(b"abc" * 99))[:-6], True, "cut short"),
        (wire.TEXT, lambda: b"\x78\x9c\xff\xff\xff\xff", True, "damaged"),
        (wire.BYTES, lambda: b"no stream at all", True, "damaged"),
        (wire.TEXT, lambda: i32(3 * MIB) + bytes(2 * MIB), False, "shorter than it says"),
        (wire.TEXT, lambda: i32(MIB) + bytes(2 * MIB), False, "longer than it says"),
    ],
    ids=["bomb", "huge-map", "cut", "damaged", "not-zlib", "short-text", "long-text"],
)
def test_a_bad_body_fails_only_its_send(broker, name, kind, body, compressed, words):
    with Client(broker) as client:
        assert words in client.call(kind, client.message(name, body(), compressed=compressed))
        assert client.call(wire.TEXT, client.message(name, text(b"good"))) is None
    assert bodies(broker, name) == ["good"]


def test_bytes_that_only_look_compressed_stay_as_they_are(broker, name):
    body = i32(5) + zlib.compress(b"hello") + bytes(2 * MIB)
    with Client(broker) as client:
        assert client.call(wire.BYTES, client.message(name, body)) is None
    assert bodies(broker, name) == [body]


def test_a_body_that_belies_its_type_reaches_others_as_bytes(broker, name):
    with Client(broker) as client:
        assert client.call(wire.MAP, client.message(name, nested_lists(50))) is None
    assert bodies(broker, name) == [nested_lists(50)]


def test_a_composite_has_a_limit(broker):
    with Client(broker) as client:
        assert "at most 1024 parts" in client.call(wire.CONSUMER, client.consumer_info("a," * 2000))


def test_a_repeat_after_a_reconnect_is_dropped(broker, name):
    for sequences in [1], [1, 2]:
        with Client(broker, reconnect=True) as client:
            for sequence in sequences:
                message = client.message(name, text(b"%d" % sequence), sequence=sequence)
                assert client.call(wire.TEXT, message) is None
    assert bodies(broker, name) == ["1", "2"]


def test_a_reconnect_waits_for_its_client_id(broker, name):
    with Client(broker, client_id=name) as old, Client(broker, login=False) as new:
        assert new.read()[0] == wire.BROKER_INFO
        assert "InvalidClientIDException" in new.call(wire.CONNECTION, new.connection_info(name))
        new.write(wire.CONNECTION, new.connection_info(name, reconnect=True))
        time.sleep(0.2)
        old.close()
        assert new.answer() is None


def test_a_large_body_is_never_whole_in_memory(make_broker, name):
    def peak():
        status = Path(f"/proc/{broker.process.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) * 1024

    broker = make_broker(environment={"ASAN_OPTIONS": "quarantine_size_mb=1"})
    body = b"\x01" * (150 * MIB)
    before = peak()
    with Client(broker) as client:
        assert client.call(wire.BYTES, client.message(name, body)) is None
        assert client.call(wire.CONSUMER, client.consumer_info(name)) is None
        assert body in client.dispatch()
    assert peak() - before < len(body) / 2
