import struct
import uuid

from ..core_wire import (
    ANSWER_WANTED,
    DELIVER,
    EXCEPTION,
    SESSION,
    message,
    name,
    session_fields,
    sized,
)
from .base import Bare, Refused

XA_START, XA_END, XA_COMMIT, XA_PREPARE, XA_ROLLBACK, XA_JOIN = 51, 52, 53, 54, 56, 57
_XA_REPLY, _XA_RECOVER = 55, 61
_MULTICAST, _ANYCAST = 0, 1
_ROUTING = name("_AMQ_ROUTING_TYPE") + b"\3\1"


def _text_property(key, value):
    return name(key) + b"\x0a" + name(value)


class Core(Bare):
    def greet(self):
        self.channel = SESSION - 1
        self.write(b"ARTEMIS")
        self.open_session()

    def next_frame(self):
        data = self.read_sized()
        if data[0] == EXCEPTION or (data[0] == _XA_REPLY and data[9]):
            raise Refused(data)
        if data[0] == 12:
            raise Refused("the consumer is dropped")
        if data[0] == DELIVER:
            self.deliveries.append(data)
        return None if data[0] in (DELIVER, 10) else data

    def packet(self, kind, fields=b"", channel=None):
        return sized(struct.pack(">bq", kind, channel or self.channel) + fields)

    def request(self, kind, fields=b"", channel=None):
        self.write(self.packet(kind, fields, channel))
        return self.answer()

    def open_session(self, xa=0):
        self.channel += 1
        self.request(-18, session_fields(self.channel, self.login, xa=xa, auto_commit=not xa), channel=1)
        self.write(self.packet(67))

    def publication(self, address, body, durable=True, properties=(_ROUTING,)):
        encoded = message(body, address=address, properties=properties, durable=durable)
        return self.packet(71, encoded + ANSWER_WANTED)

    def subscribe(self, queue, selector="", browse=False):
        number = struct.pack(">q", next(self.ids))
        optional = b"\1" + name(selector) if selector else b"\0"
        self.request(40, number + name(queue) + optional + struct.pack(">bbi", browse, 1, 0))
        self.write(self.packet(70, number + struct.pack(">i", -1)))

    def browse(self, queue):
        self.subscribe(queue, browse=True)

    def select(self, queue, selector):
        self.subscribe(queue, selector)

    def subscribe_topic(self, address):
        queue = str(uuid.uuid4())
        self._create(address, queue, False, True, _MULTICAST)
        self.subscribe(queue)

    def _create(self, address, queue, durable, temporary, routing=_ANYCAST):
        options = struct.pack(">bbbbbbib", 0, durable, temporary, 1, 0, routing, -1, 0)
        self.request(-12, name(address) + name(queue) + options)

    def create_queue(self, queue, durable):
        self._create(queue, queue, durable, False)

    def create_temporary_queue(self, queue):
        self._create(queue, queue, False, True)

    def delete_queue(self, queue):
        self.request(35, name(queue))

    def create_address(self, address):
        self.request(-11, name(address) + struct.pack(">ibbb", 1, _MULTICAST, 1, 0))

    def manage(self):
        properties = [
            _text_property("_AMQ_ResourceName", "broker"),
            _text_property("_AMQ_OperationName", "getQueueNames"),
        ]
        self.send("activemq.management", b"\1" + name("[]"), properties=properties)

    def xa(self, kind, branch):
        """A commit is that of a prepared branch."""
        flag = b"\0" if kind in (XA_END, XA_COMMIT) else b""
        self.request(kind, struct.pack(">i", 1) + sized(branch) + sized(b"global") + flag)

    def xa_recover(self):
        return self.request(_XA_RECOVER)
