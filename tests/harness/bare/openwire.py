"""Version 12, in the loose encoding."""

import struct
import uuid

from .base import Bare, Refused

_QUEUE, _TOPIC, _TEMPORARY_QUEUE = 100, 101, 102
_ERROR, _DISPATCH, _RESPONSE, _EXCEPTION = 16, 21, 30, 31
_ABSENT = b"\0"


def _sized(data):
    return struct.pack(">I", len(data)) + data


def _string(text):
    return b"\1" + struct.pack(">H", len(text)) + text.encode() if text else _ABSENT


def _object(kind, text, *numbers):
    return bytes([1, kind]) + _string(text) + struct.pack(f">{len(numbers)}q", *numbers)


class OpenWire(Bare):
    def greet(self):
        self.name = f"ID:{uuid.uuid4()}"
        self.connection = _object(120, self.name)
        user, password = self.login or ("", "")
        self.write(_sized(b"\1ActiveMQ" + struct.pack(">I", 12) + b"\1" + _sized(bytes(4))))
        self.request(3, self.connection + _string(self.name) + _string(password) + _string(user) + bytes(7))
        self.request(4, _object(121, self.name, 1))

    def next_frame(self):
        data = self.read_sized()
        if data[0] in (_ERROR, _EXCEPTION):
            raise Refused(data)
        if data[0] == _DISPATCH:
            self.deliveries.append(data)
        return data if data[0] == _RESPONSE else None

    def command(self, kind, fields):
        return _sized(struct.pack(">BIB", kind, next(self.ids), 1) + fields)

    def request(self, kind, fields):
        self.write(self.command(kind, fields))
        self.answer()

    def publication(self, address, body, durable=True):
        producer = _object(123, self.name, 1, 1)
        message_id = bytes([1, 110]) + _ABSENT + producer + struct.pack(">qq", next(self.ids), 0)
        route = producer + _object(_QUEUE, address) + _ABSENT * 2 + message_id + _ABSENT
        headers = struct.pack(">bibbqbbqb", 0, 0, 0, durable, 0, 4, 0, 0, 0)
        return self.command(24, route + headers + b"\1" + _sized(body) + bytes(38))

    def subscribe(self, queue, kind=_QUEUE, browse=False, selector=""):
        consumer = _object(122, self.name, 1, next(self.ids)) + bytes([browse]) + _object(kind, queue)
        self.request(5, consumer + struct.pack(">iib", 1 << 30, 0, 1) + _string(selector) + bytes(12))

    def browse(self, queue):
        self.subscribe(queue, browse=True)

    def select(self, queue, selector):
        self.subscribe(queue, selector=selector)

    def subscribe_topic(self, address):
        self.subscribe(address, _TOPIC)

    def _change(self, kind, name, remove):
        self.request(8, self.connection + _object(kind, name) + bytes([remove]) + bytes(9))

    def create_temporary_queue(self, name):
        self._change(_TEMPORARY_QUEUE, name, False)

    def delete_queue(self, name):
        self._change(_QUEUE, name, True)

    def begin(self):
        transaction = bytes([1, 111]) + struct.pack(">q", next(self.ids)) + self.connection
        self.request(7, self.connection + transaction + b"\0")
