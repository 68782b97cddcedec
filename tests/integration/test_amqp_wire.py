"""AMQP 1.0 frame by frame: negotiation, flow control, limits and bad input."""

import hashlib
import re
import struct
import time
import uuid
from pathlib import Path

import pytest
from proton import Message

from harness import wait_until
from harness.amqp_wire import PLAIN_HEADER, SASL_HEADER, Wire, composite, encode, frame, section
from harness.certificates import Authority

MIB = 1 << 20
HELLO = section(0x77, "hello")
ACCEPTED, RELEASED = composite("accepted"), composite("released")
CERTIFICATE_LOGIN = """activemq {
    org.apache.activemq.artemis.spi.core.security.jaas.TextFileCertificateLoginModule required
        org.apache.activemq.jaas.textfiledn.user="cert-users.properties"
        org.apache.activemq.jaas.textfiledn.role="artemis-roles.properties";
};"""


@pytest.fixture(scope="module")
def broker(make_module_broker):
    return make_module_broker(
        queues=["DLQ"],
        settings={
            "strict.#": {"max-delivery-attempts": 1, "dead-letter-address": "DLQ"},
            "block.#": {"max-size-bytes": 20_000, "address-full-policy": "BLOCK"},
            "fail.#": {"max-size-messages": 2, "address-full-policy": "FAIL"},
        },
        retry={"strict.#": {"count-release": True}, "timed.#": {"ack-timeout": 1500}},
    )


@pytest.fixture
def queue():
    return uuid.uuid4().hex


@pytest.fixture
def wire(broker):
    with Wire(broker.port) as wire:
        yield wire.open()


def fill(broker, queue, count):
    with Wire(broker.port) as wire:
        wire.open().producer(0, queue)
        for number in range(count):
            assert wire.publish(0, section(0x77, str(number))).kind == "accepted"


def nested(depth):
    value = b"\x40"
    for _ in range(depth):
        value = b"\xd0" + struct.pack(">II", len(value) + 4, 1) + value
    return value


@pytest.mark.parametrize("header", [b"AMQP\0\1\1\0", b"AMQP\2\1\0\0", b"AMQP\1\1\0\x0a"])
def test_another_version_is_told_ours(broker, header):
    with Wire(broker.port) as wire:
        wire.write(header)
        assert wire.input.read() == SASL_HEADER


def test_input_may_come_a_byte_at_a_time(broker):
    with Wire(broker.port) as wire:
        for byte in PLAIN_HEADER + frame(encode(composite("open", container="slow"))):
            wire.write(bytes([byte]))
        assert wire.input.read(8) == PLAIN_HEADER
        assert "ANONYMOUS-RELAY" in wire.expect("open").offered.elements


def test_sasl(make_broker):
    broker = make_broker(users={"alice": ("secret", ["admin"])})
    for mechanism, response, code in [
        ("PLAIN", b"\0alice\0secret", 0),
        ("PLAIN", b"\0alice\0wrong", 1),
        ("PLAIN", b"alice", 1),
        ("ANONYMOUS", None, 1),
        ("EXTERNAL", None, 1),
        ("CRAM-MD5", None, 1),
    ]:
        with Wire(broker.port) as wire:
            assert wire.greet(SASL_HEADER).expect("mechanisms").names.elements == ("PLAIN", "ANONYMOUS")
            wire.send("init", mechanism=mechanism, response=response)
            assert wire.expect("outcome").code == code
            assert wire.expect("eof") if code else wire.open()
    with Wire(broker.port) as wire:
        wire.greet(SASL_HEADER).expect("mechanisms")
        wire.send("init", mechanism="PLAIN")
        wire.expect("challenge")
        wire.send("response", response=b"\0alice\0secret")
        assert wire.expect("outcome").code == 0
    with Wire(broker.port) as wire:
        wire.greet().expect("open")
        assert wire.expect("close").error.condition == "amqp:unauthorized-access"


def test_sasl_external_logs_in_by_certificate(make_broker, tmp_path):
    authority = Authority(tmp_path)
    for name in "server", "alice", "mallory":
        authority.issue(name)
    broker = make_broker(
        users={"alice": ("unused", ["admin"])},
        files={"login.config": CERTIFICATE_LOGIN, "cert-users.properties": "alice = CN=alice\n"},
        acceptor=f"sslEnabled=true;keyStoreType=PEM;keyStorePath={tmp_path}/server.pem;needClientAuth=true;"
        f"trustStoreType=PEM;trustStorePath={authority.certificate};saslMechanisms=EXTERNAL",
    )
    for name, code in ("alice", 0), ("mallory", 1):
        with Wire(broker.port, authority.client_context(name)) as wire:
            assert wire.greet(SASL_HEADER).expect("mechanisms").names.elements == ("EXTERNAL",)
            wire.send("init", mechanism="EXTERNAL", response=b"")
            assert wire.expect("outcome").code == code
            assert wire.expect("eof") if code else wire.open().producer(0, "work")


def test_idle_timeouts_work_both_ways(make_broker):
    broker = make_broker(acceptor="amqpIdleTimeout=1500")
    with Wire(broker.port) as wire:
        started = time.monotonic()
        wire.greet().send("open", container="idle", idle=200)
        assert wire.expect("open").idle == 750
        assert wire.read().kind == "empty"
        assert wire.expect("close").error
        assert time.monotonic() - started >= 1.49


BEGIN = encode(composite("begin", next_outgoing=0, incoming_window=1, outgoing_window=1))
FRAMING, DECODE = "amqp:connection:framing-error", "amqp:decode-error"
BAD_FRAMES = {
    "too large": (struct.pack(">IBBH", 1 << 30, 2, 0, 0), FRAMING),
    "too small": (struct.pack(">IBBH", 4, 2, 0, 0), FRAMING),
    "offset outside": (struct.pack(">IBBH", 8, 9, 0, 0), FRAMING),
    "SASL frame": (frame(BEGIN, frame_type=1), FRAMING),
    "channel too high": (frame(BEGIN, channel=5000), FRAMING),
    "handle too high": (frame(encode(composite("attach", name="a", handle=1 << 20, role=True))), FRAMING),
    "no type": (frame(b"\xff"), DECODE),
    "truncated": (frame(BEGIN[:-2], channel=1), DECODE),
    "no performative": (frame(section(0x99, [])), DECODE),
    "missing field": (frame(section(0x11, []), channel=1), DECODE),
    "wrong field": (frame(section(0x13, ["a", "b"])), DECODE),
    "too deep": (frame(b"\0\x53\x17" + nested(5000)), DECODE),
    "backward range": (frame(encode(composite("disposition", role=True, first=9, last=2))), DECODE),
    "second open": (frame(encode(composite("open", container="again"))), "amqp:illegal-state"),
    "second begin": (frame(BEGIN), "amqp:illegal-state"),
    "no session": (frame(section(0x17, []), channel=7), "amqp:illegal-state"),
}


@pytest.mark.parametrize("case", BAD_FRAMES)
def test_a_bad_frame_ends_its_connection_and_loses_nothing(broker, wire, queue, case):
    fill(broker, queue, 1)
    with Wire(broker.port) as bad:
        bad.open().consumer(0, queue, 1)
        bad.take()
        bad.write(BAD_FRAMES[case][0])
        assert bad.expect("close").error.condition == BAD_FRAMES[case][1]
        bad.expect("eof")
    wire.consumer(0, queue, 1)
    returned = wire.take().message
    assert (returned.body, returned.delivery_count) == ("0", 1)


@pytest.mark.parametrize(
    ("kind", "fields", "condition"),
    [
        ("transfer", {"handle": 9, "id": 0}, "amqp:session:unattached-handle"),
        ("detach", {"handle": 9}, "amqp:session:unattached-handle"),
        ("transfer", {"handle": 0, "id": 0}, "amqp:session:errant-link"),
        ("attach", {"name": "other", "handle": 0, "role": False}, "amqp:session:handle-in-use"),
        (
            "disposition",
            {"role": True, "first": 0, "state": composite("transactional", id=b"no", outcome=ACCEPTED)},
            "amqp:transaction:unknown-id",
        ),
    ],
)
def test_a_session_error_ends_only_the_session(broker, wire, queue, kind, fields, condition):
    fill(broker, queue, 1)
    wire.consumer(0, queue, 1)
    wire.take()
    wire.send(kind, **fields)
    assert wire.expect("end").error.condition == condition
    wire.transfer(0, HELLO)
    wire.send("end")
    wire.write(frame(BEGIN))
    wire.expect("begin")
    wire.transfers_seen = 0
    wire.consumer(0, queue, 1)
    assert wire.take().message.body == "0"


BAD_MESSAGES = {
    "no section": b"hello",
    "truncated": HELLO[:-1],
    "out of order": HELLO + section(0x70, []),
    "two values": HELLO + HELLO,
    "wrong type": section(0x75, "text"),
    "wrong field": section(0x70, ["durable"]) + HELLO,
    "not UTF-8": b"\0\x53\x77\xa1\x02\xc3\x28",
    "large and not UTF-8": b"\0\x53\x77\xb1" + struct.pack(">I", 2 * MIB) + b"\xff" * (2 * MIB),
    "large and truncated": section(0x75, bytes(2 * MIB))[:-1],
    "too deep": b"\0\x53\x77" + nested(33),
}


@pytest.mark.parametrize("case", BAD_MESSAGES)
def test_a_bad_message_is_rejected_and_the_link_goes_on(wire, queue, case):
    wire.producer(0, queue)
    assert wire.publish(0, BAD_MESSAGES[case]).error.condition == DECODE
    assert wire.publish(0, b"\0\x53\x77" + nested(32)).kind == "accepted"


def test_refusals_name_their_cause(wire, queue):
    wire.producer(0, None)
    assert wire.publish(0, HELLO).error.description == "neither the link nor the message has an address"
    assert wire.publish(0, HELLO, format=7).error.condition == "amqp:not-implemented"
    wire.producer(1, queue)
    state = composite("transactional", id=b"none")
    assert wire.publish(1, HELLO, state=state).error.condition == "amqp:transaction:unknown-id"
    wire.producer(2, None, target=composite("coordinator"))
    assert wire.publish(2, HELLO).error.condition == DECODE
    unknown = section(0x77, composite("discharge", id=b"none"))
    assert wire.publish(2, unknown).error.condition == "amqp:transaction:unknown-id"
    distributed = section(0x77, composite("declare", global_id=b"xid"))
    assert wire.publish(2, distributed).error.condition == "amqp:not-implemented"
    wire.transfer(1, b"junk", settled=True)
    assert wire.expect("detach").error.condition == DECODE
    wire.transfer(0, HELLO, more=True)
    wire.transfer(0, HELLO)
    assert wire.expect("detach").error.condition == "amqp:illegal-state"


def test_an_aborted_transfer_leaves_nothing(wire, queue):
    wire.producer(0, queue)
    wire.transfer(0, section(0x75, bytes(2 * MIB))[:100_000], more=True)
    wire.send("transfer", handle=0, aborted=True)
    assert wire.publish(0, HELLO).kind == "accepted"
    wire.consumer(1, queue, 5)
    assert wire.take().message.body == "hello"
    wire.quiet()


def test_confirms_come_in_ranges(wire, queue):
    wire.producer(0, queue)
    transfers = (encode(composite("transfer", handle=0, id=number, tag=b"t")) for number in range(200))
    wire.write(b"".join(frame(transfer + HELLO) for transfer in transfers))
    ranges = []
    while not ranges or ranges[-1].last < 199:
        ranges.append(wire.expect("disposition"))
    assert [number for each in ranges for number in range(each.first, each.last + 1)] == list(range(200))
    assert len(ranges) < 20


def test_a_wide_range_is_settled_and_an_unsettled_outcome_answered(broker, wire, queue):
    fill(broker, queue, 5)
    wire.consumer(0, queue, 5)
    assert [wire.take().id for _ in range(5)] == list(range(5))
    wire.settle(2, ACCEPTED, last=1 << 30, settled=False)
    answer = wire.expect("disposition")
    assert (answer.first, answer.settled, answer.state.kind) == (2, True, "accepted")
    broker.wait_for_queue(queue, messages=2)


def test_settling_without_an_outcome_takes_the_default(broker, wire, queue):
    fill(broker, queue, 1)
    wire.consumer(0, queue, 2, default_outcome=composite("modified", failed=True))
    wire.settle(wire.take().id, None)
    assert wire.take().message.delivery_count == 1


def test_the_received_state_holds_off_the_ack_timeout(broker, wire, queue):
    fill(broker, f"timed.{queue}", 1)
    wire.consumer(0, f"timed.{queue}", 5)
    delivery = wire.take()
    for _ in range(20):
        time.sleep(0.1)
        wire.settle(delivery.id, composite("received", section=0), settled=False)
    wire.quiet()


@pytest.mark.parametrize("size", [5000, MIB + 5])
def test_the_peers_window_and_frame_size_are_kept(broker, wire, queue, size):
    body = bytes(range(256)) * (size // 256 + 1)
    wire.producer(0, queue)
    wire.publish(0, section(0x75, body))
    wire.publish(0, HELLO)
    with Wire(broker.port) as narrow:
        narrow.open(window=3, max_frame=512).consumer(0, queue, 9, window=3)
        frames = [narrow.expect("transfer") for _ in range(3)]
        narrow.flow(0, handle=0, count=1, credit=8, drain=True)
        narrow.quiet(window=0)
        narrow.flow()
        rest = narrow.take()
        assert max(each.size for each in frames) <= 512
        assert b"".join(each.payload for each in [*frames, rest]) == section(0x75, body)
        assert narrow.take().message.body == "hello"
        drained = narrow.expect("flow")
        assert (drained.count, drained.credit, drained.drain) == (9, 0, True)


def test_a_detach_in_mid_message_frees_the_session(broker, wire, queue):
    wire.producer(0, queue)
    wire.publish(0, section(0x75, bytes(3 * MIB)))
    wire.consumer(1, queue, 1, window=1)
    assert wire.expect("transfer").more
    wire.send("detach", handle=1, closed=True)
    wire.expect("detach")
    wire.consumer(2, queue, 1)
    message = wire.take().message
    assert (len(message.body), message.delivery_count) == (3 * MIB, 0)


def peak_memory(broker):
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{broker.process.pid}/status").read_text())[1]) * 1024


def test_256_mib_pass_without_being_whole_in_memory(make_broker):
    broker = make_broker(environment={"ASAN_OPTIONS": "quarantine_size_mb=8"})
    before = peak_memory(broker)
    piece, start = bytes(range(256)) * 256, b"\0\x53\x75\xb0" + struct.pack(">I", 256 * MIB)
    footer = section(0x78, {"end": 1})
    sent, received = hashlib.md5(start), hashlib.md5()
    with Wire(broker.port) as wire:
        wire.open().producer(0, "large")
        wire.transfer(0, start, more=True)
        more = frame(encode(composite("transfer", handle=0, more=True)) + piece)
        for _ in range(256 * MIB // len(piece)):
            wire.write(more)
            sent.update(piece)
        wire.send("transfer", footer, handle=0)
        sent.update(footer)
        assert wire.expect("disposition").state.kind == "accepted"
        wire.consumer(1, "large", 1)
        while (transfer := wire.expect("transfer")).more:
            received.update(transfer.payload)
        received.update(transfer.payload)
    assert received.digest() == sent.digest()
    assert peak_memory(broker) - before < 128 * MIB


def test_many_data_sections_are_one_large_body(wire, queue):
    pieces = [bytes([number]) * 30_001 for number in range(100)]
    wire.producer(0, queue)
    assert wire.publish(0, b"".join(section(0x75, piece) for piece in pieces), 30_007).kind == "accepted"
    wire.consumer(1, queue, 1)
    assert wire.take().payload == section(0x75, b"".join(pieces))


def test_unfinished_transfers_share_a_bound(wire, queue):
    start = b"\0\x53\x76\xd0" + struct.pack(">II", 60 * MIB, 1)
    for handle in 0, 1:
        wire.producer(handle, queue)
        wire.transfer(handle, start, more=True)
        wire.write(
            frame(encode(composite("transfer", handle=handle, more=True)) + bytes(MIB // 16)) * 16 * 41
        )
    wire.send("transfer", handle=1)
    refusal = wire.expect("disposition").state.error
    assert refusal.condition == "amqp:resource-limit-exceeded"
    assert "80 MiB" in refusal.description
    assert wire.publish(1, HELLO).kind == "accepted"


def test_deliveries_behind_shut_windows_share_a_bound(broker, wire, queue):
    wire.producer(0, queue)
    wire.publish(0, section(0x75, bytes(1_000_000)))
    browser = composite("source", address=queue, mode="copy")
    with Wire(broker.port) as narrow:
        narrow.open(max_frame=512)
        for channel in range(1, 150):
            narrow.send("begin", channel=channel, next_outgoing=0, incoming_window=1, outgoing_window=1)
            narrow.send("attach", channel=channel, name=str(channel), handle=0, role=True, source=browser)
            narrow.flow(1, channel=channel, handle=0, count=0, credit=1)
        while (received := narrow.read()).kind not in ("close", "eof"):
            pass
        assert "128 MiB" in received.error.description


def test_links_are_bounded(wire):
    attach = encode(composite("attach", name="a", handle=0xFFFF, role=False, target=composite("target")))
    for first in range(0, 16384, 512):
        handles = (struct.pack(">H", handle) for handle in range(first, first + 512))
        wire.write(b"".join(frame(attach.replace(b"\xff\xff", handle)) for handle in handles))
        for _ in range(1024):
            wire.input.read(struct.unpack(">I", wire.input.read(4))[0] - 4)
    wire.write(frame(attach))
    assert wire.expect("close").error.condition == "amqp:resource-limit-exceeded"


def test_acceptor_parameters(make_broker):
    broker = make_broker(
        acceptor="amqpCredits=4;amqpLowCredits=1;maxFrameSize=4096;amqpDuplicateDetection=false;"
        "amqpTreatRejectAsUnmodifiedDeliveryFailed=true;amqpUseModifiedForTransientDeliveryErrors=true",
        settings={"#": {"max-size-messages": 3, "address-full-policy": "FAIL"}},
    )
    repeated = Message("again", properties={"_AMQ_DUPL_ID": "one"}).encode()
    with Wire(broker.port) as wire:
        assert wire.open().opened.max_frame == 4096
        assert wire.producer(0, "work", source=composite("source", outcomes="amqp:modified:list")) == 4
        assert [wire.publish(0, repeated).kind for _ in range(2)] == ["accepted"] * 2
        wire.transfer(0, repeated)
        refill = wire.expect("flow")
        assert (refill.count, refill.credit) == (3, 4)
        wire.expect("disposition")
        assert "modified" in [wire.publish(0, repeated).kind for _ in range(2)]
        assert broker.stats()["work"]["messages"] >= 3
        wire.consumer(1, "work", 1)
        wire.settle(wire.take().id, composite("rejected"))
        wire.flow(handle=1, count=1, credit=1)
        assert wire.take().message.delivery_count == 1


def test_a_full_address_withholds_credit_until_there_is_room(broker, wire, queue):
    address = f"block.{queue}"
    credit = wire.producer(0, address)
    for _ in range(credit):
        wire.transfer(0, section(0x75, bytes(100)), settled=True)
    wire.quiet()
    wire.transfer(0, HELLO)
    assert wire.expect("detach").error.condition == "amqp:link:transfer-limit-exceeded"
    wire.send("attach", name="late", handle=1, role=False, target=composite("target", address=address))
    wire.expect("attach")
    wire.quiet()
    broker.cli("consumer", "--destination", address, "--message-count", credit)
    assert wire.expect("flow").credit == credit


def test_a_full_address_may_reject(wire, queue):
    wire.producer(0, f"fail.{queue}")
    outcomes = [wire.publish(0, HELLO) for _ in range(4)]
    assert outcomes[0].kind == "accepted"
    assert outcomes[-1].error.condition == "amqp:resource-limit-exceeded"


@pytest.mark.parametrize("ending", ["detach", "end", "close"])
def test_releases_that_come_with_a_close_are_free(broker, wire, queue, ending):
    queue = f"strict.{queue}"
    fill(broker, queue, 3)
    wire.consumer(0, queue, 5, default_outcome=composite("modified", failed=True))
    ids = [wire.take().id for _ in range(3)]
    release = composite("disposition", role=True, first=ids[0], last=ids[1], settled=True, state=RELEASED)
    last_word = composite(ending, **({"handle": 0} if ending == "detach" else {}))
    wire.write(frame(encode(release)) + frame(encode(last_word)))
    wire.expect(ending)
    with Wire(broker.port) as other:
        other.open().consumer(0, queue, 5)
        assert [other.take().message.delivery_count for _ in range(3)] == [0, 0, 0]
        other.settle(0, RELEASED)
        wait_until(lambda: broker.stats()[queue]["messages"] == 2, "a release on its own to count")


@pytest.mark.parametrize("kind", ["unsettled", "presettled", "browser"])
def test_what_exceeds_a_consumers_max_message_size_stays_for_others(broker, wire, queue, kind):
    queue = f"strict.{queue}"
    fits = section(0x75, b"f" * 1000)
    too_large = [section(0x75, b"x" * 1001), section(0x75, b"y" * 2 * MIB)]
    wire.producer(0, queue)
    for payload in (too_large[0], fits, too_large[1], HELLO):
        assert wire.publish(0, payload).kind == "accepted"

    source = composite("source", address=queue, mode="copy" if kind == "browser" else None)
    limits = {"sender_mode": int(kind == "presettled"), "max": len(fits)}
    wire.send("attach", name="limited", handle=1, role=True, source=source, **limits)
    wire.expect("attach")
    wire.flow(handle=1, count=0, credit=2)
    taken = [wire.take(), wire.take()]
    assert [each.payload for each in taken] == [fits, HELLO]
    if kind == "unsettled":
        wire.settle(taken[0].id, ACCEPTED, last=taken[1].id)
    broker.wait_for_queue(queue, messages=4 if kind == "browser" else 2)
    assert len(re.findall(f"stays in {queue}: the max-message-size", broker.log)) == 1

    wire.consumer(2, queue, credit=4)
    left = [too_large[0], fits, too_large[1], HELLO] if kind == "browser" else too_large
    assert [wire.take().payload for _ in left] == left
