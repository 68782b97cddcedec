"""WebSocket on an acceptor: the upgrade, the framing, and which pages get in."""

import contextlib
import http.client
import time

import pytest
import websocket
from websocket import ABNF

from harness import HOST, PATIENCE
from harness.plain import Plain, frame, hello

UPGRADE = {
    "Connection": "keep-alive, Upgrade",
    "Upgrade": "WebSocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "dGhlIHNhbXBsZSBub25jZQ==",
}


@pytest.fixture(scope="module")
def broker(make_module_broker):
    return make_module_broker(
        queues=["text", "large", "acked"], reprise="<allowed-origin>https://app.example</allowed-origin>"
    )


def connect(broker, subprotocols=("v12.stomp",), **options):
    url = f"ws://{HOST}:{broker.port}/any/path?x=1"
    return contextlib.closing(
        websocket.create_connection(
            url, PATIENCE, subprotocols=subprotocols, skip_utf8_validation=True, **options
        )
    )


def login(page, **headers):
    page.send(hello(**headers))
    return page.recv_data()[1].startswith(b"CONNECTED")


def test_an_upgrade_a_byte_at_a_time_with_a_frame_behind_it(broker):
    headers = "".join(f"{name}: {value}\r\n" for name, value in UPGRADE.items())
    request = f"GET / HTTP/1.1\r\n{headers}Sec-WebSocket-Protocol: mqtt, v11.stomp\r\n\r".encode()
    with Plain(broker.port) as client:
        for byte in request:
            client.send(bytes([byte]))
            time.sleep(0.001)
        client.send(b"\n" + ABNF.create_frame(hello(), ABNF.OPCODE_TEXT).format())
        answer = client.read()
    assert b"Sec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n" in answer
    assert b"Sec-WebSocket-Protocol: v11.stomp\r\n" in answer
    assert b"CONNECTED" in answer


@pytest.mark.parametrize(
    ("method", "headers", "status"),
    [
        ("GET", {}, 426),
        ("POST", UPGRADE, 426),
        ("GET", {**UPGRADE, "Sec-WebSocket-Version": "8"}, 426),
        ("GET", {**UPGRADE, "Sec-WebSocket-Key": "short"}, 400),
        ("GET", {**UPGRADE, "Sec-WebSocket-Protocol": "mqtt"}, 400),
        ("GET", {**UPGRADE, "Cookie": "c" * 20_000}, 431),
    ],
)
def test_other_requests_are_refused_in_http(broker, method, headers, status):
    with contextlib.closing(http.client.HTTPConnection(HOST, broker.port, timeout=PATIENCE)) as client:
        client.request(method, "/", headers=headers)
        assert client.getresponse().status == status


def test_each_stomp_frame_is_a_message_and_text_where_it_can_be(broker):
    bodies = ["grüße".encode(), b"\xff\0\xfe", b"", b"nul\0inside\n\n"]
    sends = [frame("SEND", body, destination="text", content_length=len(body)) for body in bodies]
    with connect(broker) as page:
        assert login(page)
        page.send_binary(b"".join(sends) + frame("SUBSCRIBE", id=1, destination="text"))
        for body in bodies:
            opcode, message = page.recv_data()
            assert message.partition(b"\n\n")[2] == body + b"\0\n"
            assert opcode == (ABNF.OPCODE_BINARY if b"\xff" in body else ABNF.OPCODE_TEXT)


def test_a_large_message_passes_in_pieces(broker):
    body = "€".encode() * 1_500_000
    with connect(broker) as page:
        assert login(page)
        page.send_binary(frame("SEND", body, destination="large", content_length=len(body)))
        page.send(frame("SUBSCRIBE", id=1, destination="large"))
        received = b""
        while not received.endswith(b"\0\n"):
            received += page.recv_data()[1]
        assert received.partition(b"\n\n")[2] == body + b"\0\n"
        page.send(frame("DISCONNECT", receipt="bye"))
        assert page.recv_data()[1] == b"RECEIPT\nreceipt-id:bye\n\n\0\n"
        assert page.recv_data()[0] == ABNF.OPCODE_CLOSE


def test_fragments_pings_and_no_subprotocol(broker):
    with connect(broker, subprotocols=None) as page:
        page.send_frame(ABNF.create_frame(hello()[:3], ABNF.OPCODE_TEXT, fin=0))
        page.ping("between")
        assert page.recv_data(control_frame=True) == (ABNF.OPCODE_PONG, b"between")
        page.send_frame(ABNF.create_frame(hello()[3:], ABNF.OPCODE_CONT))
        assert page.recv_data()[1].startswith(b"CONNECTED")


def test_what_comes_before_a_close_frame_counts(broker):
    messages = [ABNF.create_frame(hello() + frame("SEND", b"x", destination="acked"), ABNF.OPCODE_TEXT)]
    messages.append(ABNF.create_frame(b"\x03\xe8", ABNF.OPCODE_CLOSE))
    with connect(broker) as page:
        page.sock.sendall(b"".join(message.format() for message in messages))
        assert page.recv_frame().opcode == ABNF.OPCODE_CLOSE
    broker.wait_for_queue("acked", messages=1)


@pytest.mark.parametrize(
    ("raw", "code"),
    [(b"\x81\x01x", 1002), (b"\x81\x81\0\0\0\0\xff", 1007), (b"\xc1\x81\0\0\0\0x", 1002)],
    ids=["unmasked", "not UTF-8", "reserved bit"],
)
def test_a_bad_frame_closes_with_its_code(broker, raw, code):
    with connect(broker) as page:
        assert login(page)
        page.sock.sendall(raw)
        answer = page.recv_frame()
        assert (answer.opcode, int.from_bytes(answer.data[:2], "big")) == (ABNF.OPCODE_CLOSE, code)


def test_amqp_is_served_in_binary_and_core_is_not_served(broker):
    with connect(broker, subprotocols=["amqp"]) as page:
        page.send_binary(b"AMQP\3\1\0\0")
        opcode, message = page.recv_data()
        assert (opcode, message[:8]) == (ABNF.OPCODE_BINARY, b"AMQP\3\1\0\0")
    with connect(broker, subprotocols=None) as page:
        page.send_binary(b"ARTEMIS\0")
        assert page.recv_frame().opcode == ABNF.OPCODE_CLOSE


@pytest.mark.parametrize(
    ("origin", "welcome"),
    [
        (None, True),
        ("http://localhost:3000", True),
        ("https://127.0.0.1", True),
        ("http://[::1]:8080", True),
        ("http://[::1]", True),
        ("https://app.example", True),
        ("http://app.example", False),
        ("https://app.example.invalid", False),
        ("http://localhost.invalid", False),
        ("http://127.0.0.1.invalid", False),
        ("null", False),
    ],
)
def test_with_security_off_only_local_and_listed_pages_get_in(broker, origin, welcome):
    with connect(broker, origin=origin, suppress_origin=origin is None) as page:
        assert login(page, login="any", passcode="thing") == welcome


def test_a_page_is_foreign_even_if_it_is_the_host_that_was_asked_for(broker):
    with connect(broker, origin="http://rebound.invalid", host="rebound.invalid") as page:
        assert not login(page)


def test_a_foreign_page_gets_in_with_a_login(make_broker):
    broker = make_broker(users={"ann": ("secret", ["admin"])})
    with connect(broker, origin="https://foreign.invalid") as page:
        assert login(page, login="ann", passcode="secret")
