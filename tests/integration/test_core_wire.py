"""Core frame by frame: bad input, and what a real client cannot be made to do on cue."""

import contextlib
import shutil
import socket
import struct
import zlib

import pytest

from harness import wait_until
from harness.core_wire import (
    ANSWER_WANTED,
    COMPRESSED,
    CONFIRMED,
    DELIVER,
    EXCEPTION,
    MAP,
    MIB,
    OK,
    SESSION,
    TEXT,
    Client,
    head,
    message,
    name,
    sized,
)


@pytest.fixture
def work(request, make_broker):
    return make_broker(queues=["work"], **getattr(request, "param", {}))


@pytest.fixture
def connect(work):
    with contextlib.ExitStack() as stack:

        def open_client(session=True, **options):
            client = stack.enter_context(contextlib.closing(Client(work)))
            if session:
                assert client.create_session(**options)[0] == 31
            return client

        yield open_client


def assert_refused(frame, words):
    assert frame[0] == EXCEPTION
    assert words in frame[1]


BAD_FRAMES = {
    "unknown type": (99, b""),
    "short send": (71, b"\0\0"),
    "body beyond the frame": (71, struct.pack(">i", 1 << 30) + head() + ANSWER_WANTED),
    "negative body": (71, struct.pack(">i", 5) + head() + ANSWER_WANTED),
    "unknown tag": (71, message(b"", properties=[name("a") + b"\x63"]) + ANSWER_WANTED),
    "too many properties": (71, message(b"", properties=[name("") + b"\0"] * 65537) + ANSWER_WANTED),
    "odd name": (45, sized(b"abc")),
    "consumer id in use": (40, struct.pack(">q", 1) + name("work") + struct.pack(">bbbi", 0, 0, 1, 0)),
    "negative credit": (70, struct.pack(">qi", 1, -2)),
    "endless routing types": (-11, name("a") + struct.pack(">i", 1 << 30)),
    "short xid": (51, struct.pack(">ii", 1, 100)),
    "short string": (105, struct.pack(">ih", 100, 3) + b"abc"),
}


def test_a_bad_frame_ends_its_connection_and_returns_its_messages(work, connect):
    bystander = connect()
    for what, (kind, fields) in BAD_FRAMES.items():
        assert bystander.call(71, message(what.encode()) + ANSWER_WANTED)[0] == OK
        client = connect()
        client.consume()
        assert client.read()[0] == DELIVER
        assert_refused(client.call(kind, fields), f"packet {kind} is".encode())
        assert client.read() is None, what
        client.close()

        heir = connect()
        heir.consume()
        kind, fields = heir.read()
        assert (kind, fields[4 : 4 + len(what)]) == (DELIVER, what.encode())
        assert heir.call(41, struct.pack(">q", 1) + fields[4 + len(what) :][:8] + b"\1")[0] == OK
        assert heir.call(69)[0] == OK
    work.wait_for_queue("work", messages=0)


@pytest.mark.parametrize("length", [0, 8, 1 << 30, 0xFFFFFFFF])
def test_an_impossible_length_is_refused_at_once(connect, length):
    client = connect()
    client.socket.sendall(struct.pack(">I", length))
    assert_refused(client.read(), b"a frame has")
    assert client.read() is None


def test_old_clients_and_other_brokers_are_told_why(connect):
    assert_refused(connect(session=False).create_session(version=130), b"version 130")
    assert_refused(connect(session=False).call(-2, channel=2), b"not other brokers")


def test_nothing_is_done_without_a_session(work, connect):
    client = connect(session=False)
    client.write(71, message(b"x") + ANSWER_WANTED)
    assert client.call(10, struct.pack(">q", 60000), channel=0)[0] == 10
    assert work.stats()["work"]["messages"] == 0


def test_input_may_come_a_byte_at_a_time(work, connect):
    client = connect()
    client.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    for byte in sized(struct.pack(">bq", 71, SESSION) + message(b"x") + ANSWER_WANTED):
        client.socket.sendall(bytes([byte]))
    assert client.read()[0] == OK
    assert work.stats()["work"]["messages"] == 1


def test_a_silent_client_is_dropped_after_its_ttl(connect):
    client = connect()
    client.write(10, struct.pack(">q", 300), channel=0)
    assert {frame[0] for frame in iter(client.read, None)} <= {10, 11}


def test_a_bad_large_message_is_refused_and_the_session_goes_on(work, connect):
    client = connect()
    packed = zlib.compress(bytes(3 * MIB))
    text = b"\1" + sized(bytes(2 * MIB))
    assert_refused(client.call(73, sized(b"x") + b"\0" + bytes(8) + ANSWER_WANTED), b"without the start")
    assert_refused(client.send_large(b"not zlib", properties=[COMPRESSED]), b"damaged")
    assert_refused(client.send_large(packed[:-10], properties=[COMPRESSED]), b"cut short")
    assert_refused(client.send_large(text[:-2], kind=TEXT), b"shorter than it says")
    assert_refused(client.send_large(text + b"xx", kind=TEXT), b"longer than it says")
    bomb = zlib.compress(bytes(65 * MIB))
    assert_refused(client.send_large(bomb, kind=MAP, properties=[COMPRESSED]), b"larger than 64 MiB")
    client.write(72, head())
    assert client.send_large(packed, properties=[COMPRESSED])[0] == OK
    assert work.stats()["work"]["messages"] == 1


def test_an_unfinished_large_message_goes_with_its_connection(work, connect):
    client = connect()
    client.write(72, head())
    assert client.call(73, sized(bytes(3 * MIB)) + b"\1" + ANSWER_WANTED)[0] == OK
    client.close()
    work.restart()
    assert work.stats()["work"]["messages"] == 0


def test_a_message_cannot_pose_as_the_end_of_a_forced_delivery(connect):
    marker = name("_hornetq.forced.delivery.seq")
    client = connect()
    assert client.call(71, message(b"x", properties=[marker + b"\7" + bytes(8)]) + ANSWER_WANTED)[0] == OK
    client.consume()
    kind, fields = client.read()
    assert kind == DELIVER
    assert marker not in fields


def test_a_failure_that_wants_no_answer_fails_the_commit(work, connect):
    client = connect(auto_commit=0)
    client.write(71, message(b"x") + struct.pack(">bqi", 0, -1, 0))
    client.write(41, struct.pack(">qqb", 1, 12345, 0))
    assert_refused(client.call(43, struct.pack(">q", -2)), b"does not hold it")
    assert work.stats()["work"]["messages"] == 0


def test_packets_that_rebuild_a_session_are_not_confirmed(connect):
    client = connect(window=0, packet=30)
    client.write(67)
    assert client.call(71, message(b"x") + ANSWER_WANTED)[0] == OK
    assert client.read() == (CONFIRMED, struct.pack(">i", 0))


def take(client):
    """The next delivery's one-byte body, its message id as bytes, and its delivery count."""
    kind, fields = client.read()
    assert kind == DELIVER
    return fields[4:5], fields[5:13], struct.unpack(">i", fields[-4:])[0]


def fill(client, *bodies):
    for body in bodies:
        assert client.call(71, message(body) + ANSWER_WANTED)[0] == OK


@pytest.mark.parametrize("acknowledged", [True, False])
def test_jms_recover_charges_no_unseen_message(connect, acknowledged):
    fill(connect(), b"a", b"b", b"c")
    client = connect(auto_commit=0)
    client.write(105, struct.pack(">ih", 11, 11) + b"jms-session" + bytes(5))
    client.consume()
    first, _, _ = take(client), take(client), take(client)
    assert client.call(68)[0] == OK
    if acknowledged:
        client.write(41, struct.pack(">q", 1) + first[1] + b"\0")
    assert client.call(44, b"\1")[0] == OK
    client.write(67)
    assert sorted(take(client)[::2] for _ in range(3)) == [(b"a", 2), (b"b", 1), (b"c", 1)]


@pytest.mark.parametrize("work", [{"retry": {"#": {"ack-timeout": 1000}}}], indirect=True)
def test_a_message_that_timed_out_can_be_held_and_acknowledged_twice(work, connect):
    client = connect()
    fill(client, b"a")
    client.consume()
    _, message_id, _ = take(client)
    wait_until(lambda: work.stats()["work"]["delivering"] == 0)
    client.write(70, struct.pack(">qi", 1, 1))
    assert take(client) == (b"a", message_id, 2)
    acknowledgement = struct.pack(">q", 1) + message_id + b"\1"
    assert [client.call(41, acknowledgement)[0] for _ in range(3)] == [OK, OK, EXCEPTION]
    assert work.stats()["work"]["messages"] == 0


BLOCKING = {"settings": {"work": {"max-size-bytes": 100_000, "address-full-policy": "BLOCK"}}}


@pytest.mark.parametrize("work", [BLOCKING], indirect=True)
def test_a_producer_without_credit_is_stopped_by_a_full_address(work, connect):
    client = connect()
    fill(client, bytes(300_000), b"taken, but told to wait")
    client.write(71, message(b"not read") + ANSWER_WANTED)
    assert work.stats()["work"]["messages"] == 2
    work.cli("consumer", "--destination", "work", "--message-count", "2")
    assert client.read()[0] == OK


def second_grant(client):
    """Asks for credit, spends most of it and asks again, all in one write."""
    ask = (79, struct.pack(">i", 32768) + name("work"))
    frames = [ask, (71, message(bytes(20_000)) + ANSWER_WANTED), ask]
    client.socket.sendall(b"".join(sized(struct.pack(">bq", kind, SESSION) + rest) for kind, rest in frames))
    answers = [client.read() for _ in frames]
    return [struct.unpack(">i", fields[:4])[0] for kind, fields in answers if kind == 80][1]


def test_a_fast_producer_gets_more_credit_than_it_asks_for(work, connect):
    if shutil.disk_usage(work.directory).free < 2048 * MIB:
        pytest.skip("the disk is too full for that")
    client = connect()
    wait_until(lambda: second_grant(client) == 256 * 1024)


@pytest.mark.parametrize("work", [BLOCKING], indirect=True)
def test_an_address_with_a_limit_gives_no_more_credit_than_is_asked_for(connect):
    client = connect()
    assert [second_grant(client) for _ in range(3)] == [32768] * 3


def test_a_jms_queue_that_is_gone_comes_back_unless_it_was_temporary(work, connect):
    client = connect()
    anycast = name("_AMQ_ROUTING_TYPE") + b"\3\1"
    for address in ["gone", "00112233-4455-6677-8899-aabbccddeeff"]:
        assert client.call(71, message(b"a", address=address, properties=[anycast]) + ANSWER_WANTED)[0] == OK
    assert {queue: row["messages"] for queue, row in work.stats().items()} == {"work": 0, "gone": 1}


@pytest.mark.parametrize("repeats", [1, 400_000])
def test_half_a_surrogate_pair_reaches_amqp_as_valid_text(work, connect, adapters, repeats):
    text = "xy\ud83d" * repeats + "\U0001f600" + "x\ud83d"
    assert connect().send_large(b"\1" + sized(text.encode("utf-16-le", "surrogatepass")), kind=TEXT)[0] == OK
    with adapters["proton"].connect(work) as connection:
        assert connection.consume("work").receive().message.body == text.replace("\ud83d", "\ufffd")
