import struct

from .base import Bare, Refused

_FRAME_BYTES = 131072
_REFUSALS = {(10, 50), (20, 40), (60, 30), (60, 120)}  # the closes, a cancel, and a nack
_NOISE = {(60, 60), (10, 60), (10, 61)}  # the start of a delivery; blocked and unblocked


def short(text):
    return bytes([len(text)]) + text.encode()


def _long(data):
    return struct.pack(">I", len(data)) + data


def table(entries):
    """Of texts, booleans, integers, lists and tables."""
    return _long(b"".join(short(name) + _value(value) for name, value in entries.items()))


def _value(value):
    match value:
        case str():
            return b"S" + _long(value.encode())
        case bool():
            return b"t" + bytes([value])
        case int():
            return b"l" + struct.pack(">q", value)
        case list():
            return b"A" + _long(b"".join(map(_value, value)))
    return b"F" + table(value)


class Amqp091(Bare):
    def greet(self):
        self.channel = 0
        self.write(b"AMQP\0\0\x09\1")
        self.answer()
        response = "\0{}\0{}".format(*(self.login or ("guest", "guest"))).encode()
        wishes = table(
            {"capabilities": {"authentication_failure_close": True, "consumer_cancel_notify": True}}
        )
        self.request(10, 11, wishes + short("PLAIN") + _long(response) + short("en_US"))
        self.write(self.method(10, 31, struct.pack(">HIH", 2047, _FRAME_BYTES, 0)))
        self.request(10, 40, short("/") + bytes(2))
        self.open_session()
        self.request(85, 10, b"\0")

    def next_frame(self):
        kind, _, size = struct.unpack(">BHI", self.read(7))
        data = self.read(size + 1)
        if kind == 3:
            self.deliveries.append(data)
        method = struct.unpack(">HH", data[:4]) if kind == 1 else None
        if method in _REFUSALS:
            raise Refused(data)
        return data if method and method not in _NOISE else None

    def frame(self, kind, payload):
        return struct.pack(">BH", kind, self.channel) + _long(payload) + b"\xce"

    def method(self, class_id, method_id, fields):
        return self.frame(1, struct.pack(">HH", class_id, method_id) + fields)

    def request(self, *method):
        self.write(self.method(*method))
        return self.answer()

    def open_session(self):
        self.channel += 1
        self.request(20, 10, b"\0")

    def publication(self, address, body, durable=True, exchange="", headers=None):
        header = struct.pack(">HHQH", 60, 0, len(body), 0x3000) + table(headers or {}) + bytes([1 + durable])
        step = _FRAME_BYTES - 8
        return b"".join(
            [
                self.method(60, 40, bytes(2) + short(exchange) + short(address) + b"\0"),
                self.frame(2, header),
                *(self.frame(3, body[at : at + step]) for at in range(0, len(body), step)),
            ]
        )

    def subscribe(self, queue):
        self.request(60, 20, bytes(2) + short(queue) + short("") + b"\0" + table({}))

    def get(self, queue):
        self.request(60, 70, bytes(2) + short(queue) + b"\0")

    def create_queue(self, name, durable, exclusive=False, arguments=None):
        flags = bytes([durable << 1 | exclusive << 2])
        self.request(50, 10, bytes(2) + short(name) + flags + table(arguments or {}))

    def create_temporary_queue(self, name):
        self.create_queue(name, False, exclusive=True)

    def purge_queue(self, name):
        self.request(50, 30, bytes(2) + short(name) + b"\0")

    def delete_queue(self, name):
        self.request(50, 40, bytes(2) + short(name) + b"\0")

    def create_address(self, name, kind="fanout", arguments=None):
        self.request(40, 10, bytes(2) + short(name) + short(kind) + b"\2" + table(arguments or {}))

    def delete_address(self, name):
        self.request(40, 20, bytes(2) + short(name) + b"\0")

    def bind(self, exchange, queue, key="", arguments=None):
        names = short(queue) + short(exchange) + short(key)
        self.request(50, 20, bytes(2) + names + b"\0" + table(arguments or {}))

    def unbind(self, exchange, queue):
        self.request(50, 50, bytes(2) + short(queue) + short(exchange) + short("") + table({}))

    def bind_exchange(self, source, target):
        self.request(40, 30, bytes(2) + short(target) + short(source) + short("") + b"\0" + table({}))
