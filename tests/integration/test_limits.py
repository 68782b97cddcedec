"""The limits of docs/limits.md, at them and just past them, with a cap on memory and processor time.

The protocols' own tests cover the limits of their framing.
"""

import contextlib
import functools
import itertools

import pytest
from proton import Described

from harness import amqp_wire, bare, core_wire, native, usage, wait_until
from harness.bare import Refused, core
from harness.clients import ClientError
from harness.native import MULTICAST
from harness.native.codec import OPENING
from harness.plain import Plain, frame
from harness.usage import KIB, MIB

LOGIN = ("app", "secret")
MEMORY_CAP = 768 * MIB
CPU_SECONDS_CAP = 10
_numbers = itertools.count()


@pytest.fixture(scope="module")
def capped(make_module_broker):
    """Beyond the cap an allocation fails, which ends the broker."""
    users = {
        "app": "secret",
        "u" * 4096: "secret",
        "u" * 4097: "secret",
        "4096": "p" * 4096,
        "4097": "p" * 4097,
    }
    return make_module_broker(
        users={name: (password, ["admin"]) for name, password in users.items()},
        queues=["work", "empty"],
        wrapper=[] if usage.sanitized() else ["prlimit", f"--data={MEMORY_CAP}"],
    )


@pytest.fixture
def broker(capped):
    before = usage.cpu_seconds(capped)
    yield capped
    with native.connect(capped, *LOGIN) as client:
        client.publish("work", "still serving")
        client.manage("queue.purge", queue="work")
    assert usage.sanitized() or usage.cpu_seconds(capped) - before < CPU_SECONDS_CAP


def nested(depth, wrap, inner="x"):
    return functools.reduce(lambda value, _: wrap(value), range(depth), inner)


def selector_of(size):
    return "n = 1".ljust(size)


def send_headers(client, count):
    headers = {f"h{number}": "" for number in range(count - 2)}
    client.write(frame("SEND", destination="work", receipt="r", **headers))
    client.answer()


def send_frame_of(client, size):
    overhead = len(client.publication("work", b"")) - 4
    client.send("work", bytes(size - overhead), durable=False)


def send_core_properties(client, count):
    client.send("work", properties=[core_wire.name(f"p{number}") + b"\0" for number in range(count)])


def send_amqp_value(client, value):
    client.send_encoded(client.transfers("work", amqp_wire.section(0x77, value)))


def start_branch(client, size):
    client.open_session(xa=1)
    client.xa(core.XA_START, b"b" * size)


def numbered(count):
    return {f"h{number}": "x" for number in range(count)}


SELECTING = "native core amqp stomp openwire"
# The limit, the protocols, how a client reaches n, and words of the refusal. "client" is harness.native.
SIZES = {
    "address": (1024, SELECTING, lambda c, n: c.send("a" * n), "1024"),
    "queue name": (
        1024,
        "native core",
        lambda c, n: c.create_queue(f"{next(_numbers)}".ljust(n, "q"), True),
        "1024",
    ),
    "group": (1024, "client", lambda c, n: c.publish("work", group="g" * n), "1024"),
    "duplicate id": (64 * KIB, "client", lambda c, n: c.publish("work", duplicate_id=b"d" * n), "65536"),
    "consumer name": (1024, "client", lambda c, n: c.subscribe("empty", consumer_name="c" * n), "1024"),
    "part of an xid": (1024, "core", start_branch, "1024"),
    "message in one frame": (64 * MIB, "native", send_frame_of, "frame"),
    "STOMP headers": (10_000, "stomp", send_headers, "10000"),
    "Core properties": (65_536, "core", send_core_properties, "malformed"),
    "nested lists": (
        32,
        "client",
        lambda c, n: c.publish("work", nested(n, lambda v: [v])),
        "malformed|nest",
    ),
    "nested AMQP lists": (
        32,
        "amqp",
        lambda c, n: send_amqp_value(c, nested(n, lambda v: [v])),
        "malformed|nest",
    ),
    "nested AMQP descriptors": (
        32,
        "amqp",
        lambda c, n: send_amqp_value(c, nested(n, lambda v: Described("d", v))),
        "not a whole section",
    ),
    "nested tables": (
        28,
        "amqp091",
        lambda c, n: c.send("work", headers={"k": nested(n, lambda v: {"k": v})}),
        "nest|table",
    ),
    "CC keys": (1024, "amqp091", lambda c, n: c.send("work", headers={"CC": ["work"] * n}), "1024"),
    "binding arguments": (
        256,
        "amqp091",
        lambda c, n: c.bind("amq.headers", "empty", "", numbered(n)),
        "256",
    ),
    "binding key": (
        1024,
        "client",
        lambda c, n: c.manage("binding.create", exchange="amq.topic", to_queue="empty", key="." * n),
        "1024",
    ),
    "ids in a call": (
        100_000,
        "client",
        lambda c, n: c.manage("message.count", queue="empty", ids=[1] * n),
        "100000",
    ),
    "selector": (MIB, "core", lambda c, n: c.select("empty", selector_of(n)), "limit"),
    "selector nesting": (
        500,
        SELECTING,
        lambda c, n: c.select("empty", "(" * n + "flag" + ")" * n),
        "nested",
    ),
    "LIKE pattern": (1024, SELECTING, lambda c, n: c.select("empty", f"a LIKE '{'_' * n}'"), "1024"),
}
# The same for what adds up on a connection: the request adds one.
COUNTS = {
    "consumers": (16_384, "native core amqp091 stomp openwire", lambda c: c.subscribe("empty"), "16384"),
    "sessions beside the first": (4095, "core amqp", lambda c: c.open_session(), "4096|channel"),
    "transactions": (4096, "amqp stomp openwire", lambda c: c.begin(), "4096"),
    "selectors of 32 KiB": (256, SELECTING, lambda c: c.select("empty", selector_of(32 * KIB)), "8 MiB"),
}


def rows(table):
    return [(name, protocol) for name, row in table.items() for protocol in row[1].split()]


def connect(broker, protocol, login=LOGIN):
    if protocol == "client":
        return native.connect(broker, *login)
    return bare.PROTOCOLS[protocol](broker.port, login)


@pytest.mark.parametrize(("what", "protocol"), rows(SIZES))
def test_size(broker, what, protocol):
    limit, _, reach, words = SIZES[what]
    with connect(broker, protocol) as client:
        reach(client, limit)
    with pytest.raises((Refused, ClientError), match=words), connect(broker, protocol) as client:
        reach(client, limit + 1)


@pytest.mark.parametrize(("what", "protocol"), rows(COUNTS))
def test_count(broker, what, protocol):
    limit, _, add_one, words = COUNTS[what]
    with connect(broker, protocol) as client:
        client.repeat(limit, lambda: add_one(client))
        with pytest.raises(Refused, match=words):
            add_one(client)
    broker.wait_for_queue("empty", consumers=0)


@pytest.mark.parametrize("protocol", bare.PROTOCOLS)
def test_user_and_password(broker, protocol):
    for login in ("u" * 4096, "secret"), ("4096", "p" * 4096):
        connect(broker, protocol, login).close()
    for login in ("u" * 4097, "secret"), ("4097", "p" * 4097):
        with pytest.raises(Refused):
            connect(broker, protocol, login)


def test_client_id(broker):
    native.connect(broker, *LOGIN, client_id="c" * 1024).close()
    with pytest.raises(ClientError, match="1024"):
        native.connect(broker, *LOGIN, client_id="c" * 1025)


# The start of a first frame that says it has 100 KiB.
_LENGTH = (100 * KIB).to_bytes(4, "big")
OPENINGS = {
    "native": OPENING + _LENGTH + b"\1",
    "core": b"ARTEMIS" + _LENGTH,
    "amqp": amqp_wire.SASL_HEADER + _LENGTH + b"\2\1\0\0",
    "amqp091": b"AMQP\0\0\x09\1" + b"\1\0\0" + _LENGTH,
    "stomp": b"CONNECT\nlogin:",
    "openwire": _LENGTH + b"\1ActiveMQ",
    "websocket": b"GET / HTTP/1.1\r\nHost: ",
}


def read_to_the_end(client):
    with contextlib.suppress(ConnectionResetError):
        while client.socket.recv(KIB):
            pass


@pytest.mark.parametrize(("seconds", "more"), [(1, 0), (0, 65 * KIB)])
def test_seconds_and_bytes_before_a_login(make_broker, seconds, more):
    broker = make_broker(acceptor=f"handshake-timeout={seconds}")
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(Plain(broker.port)) for _ in OPENINGS]
        for client, opening in zip(clients, OPENINGS.values(), strict=True):
            client.send(opening + b"x" * more)
        for client in clients:
            read_to_the_end(client)
        assert broker.stats() == {}


def test_many_consumers_of_one_connection_share_a_bound_on_what_they_hold(broker):
    """Each has the credit for all, and may hold 256 MiB. Together they stop at 512 MiB, and one more each."""
    consumers, count, size = 32, 20, 1000 * KIB
    with connect(broker, "native") as hoarder, connect(broker, "client") as client:
        for _ in range(consumers):
            hoarder.subscribe_topic("fan")
        client.publish_all("fan", [bytes(size)] * count, routing=MULTICAST, durable=False)
        for _ in range(512 * MIB // size):
            hoarder.read_sized()
        # Each answer comes behind all that was sent before it.
        for _ in range(3):
            hoarder.request("SYNC")
        assert len(hoarder.deliveries) <= consumers
        assert sum(row["held"] for row in client.manage("consumer.list")["items"]) < consumers * count


@pytest.mark.parametrize(
    ("term", "repeats", "properties"),
    [
        ("a LIKE '%" + "_" * 1000 + "b%'", 1, {"a": "a" * 10 * MIB}),
        ("a LIKE '%b%'", 50_000, {"a": "a" * 10 * MIB}),
        ("a <> b", 90_000, {"a": "a" * 5 * MIB, "b": "a" * 5 * MIB}),
        ("missing = 1", 60_000, {f"p{number:06}": 1 for number in range(100_000)}),
    ],
    ids=["one-like", "many-likes", "long-texts", "many-properties"],
)
def test_a_selector_gives_up_on_a_message_that_would_take_minutes(broker, term, repeats, properties):
    with connect(broker, "client") as client:
        client.publish("work", "costly", properties=properties, durable=False)
        client.publish("work", "cheap", properties={"cheap": True})
        selector = " OR ".join([term] * repeats + ["cheap", "JMSPriority = 4"])
        assert [delivery.body for delivery in client.browse("work", filter=selector)] == ["cheap"]


def test_a_users_sessions_and_queues_are_counted_down_as_well_as_up(make_broker):
    limits = "<max-sessions>2</max-sessions><max-queues>2</max-queues>"
    broker = make_broker(
        users={"app": ("secret", ["admin"])},
        core=f'<resource-limit-settings><resource-limit-setting match="app">{limits}'
        "</resource-limit-setting></resource-limit-settings>",
    )
    with connect(broker, "client") as client:
        client.declare("kept")
        client.manage("queue.update", name="kept", filter="n = 1")
    with connect(broker.restart(kill=True), "client") as client:
        for protocol in bare.PROTOCOLS:
            with connect(broker, protocol), pytest.raises(ClientError, match="max-sessions"):
                connect(broker, "client")
            wait_until(lambda: len(client.manage("connection.list")["items"]) == 1)
            client.declare("second")
            with pytest.raises(ClientError, match="max-queues"):
                client.declare("third")
            client.delete("second")
