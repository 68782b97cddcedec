import collections

from proton import Described, Message, symbol

from ..amqp_wire import PLAIN_HEADER, SASL_HEADER, composite, decode, encode, frame, section
from .base import Bare, Refused

_FRAME_BYTES = 100_000
_PLENTY = 1 << 30


def _performative(kind, channel=0, payload=b"", **fields):
    return frame(encode(composite(kind, **fields)) + payload, channel, kind == "init")


class Amqp(Bare):
    def greet(self):
        self.channel, self.sent, self.senders = -1, 0, {}
        self.counts, self.allowed = collections.Counter(), collections.Counter()  # by handle
        if self.login:
            response = "\0{}\0{}".format(*self.login).encode()
            self.write(SASL_HEADER + _performative("init", mechanism="PLAIN", response=response))
            self.read(len(SASL_HEADER))
            self.expect("outcome")
        self.write(PLAIN_HEADER + _performative("open", container="bare"))
        self.read(len(PLAIN_HEADER))
        self.open_session()

    def next_frame(self):
        data = self.read(int.from_bytes(self.read(4), "big") - 4)[4:]
        received = decode(data)
        error = received.error or (received.state and received.state.error)
        if error or received.code:
            raise Refused(error.description if error else "the login has failed")
        if received.kind == "flow" and received.handle is not None:
            self.allowed[received.handle] = received.count + received.credit
        if received.kind == "transfer":
            self.deliveries.append(data)
        return None if received.kind in ("transfer", "empty") else received

    def expect(self, kind):
        while (received := self.answer()).kind != kind:
            pass
        return received

    def repeat(self, count, request):
        for _ in range(count):
            request()

    def open_session(self):
        self.channel += 1
        windows = {"next_outgoing": 0, "incoming_window": _PLENTY, "outgoing_window": _PLENTY}
        self.write(_performative("begin", self.channel, **windows))
        self.expect("begin")

    def _attach(self, role, **terminus):
        handle = next(self.ids)
        self.write(
            _performative("attach", name=f"link-{handle}", handle=handle, role=role, count=0, **terminus)
        )
        answer = self.expect("attach")
        if not (answer.source if role else answer.target):
            self.expect("detach")
        return handle

    def transfers(self, address, payload, target=None):
        if address not in self.senders:
            target = target or composite("target", address=address, capabilities=address and "queue")
            self.senders[address] = self._attach(False, target=target)
        self.sent += 1
        self.counts[self.senders[address]] += 1
        fields = {"handle": self.senders[address], "id": self.sent - 1, "tag": b"t", "format": 0}
        pieces = [payload[at : at + _FRAME_BYTES] for at in range(0, len(payload), _FRAME_BYTES)]
        return b"".join(
            _performative("transfer", payload=piece, more=number < len(pieces), **fields)
            for number, piece in enumerate(pieces, 1)
        )

    def publication(self, address, body, durable=True):
        return self.transfers(address, section(0x70, [durable]) + section(0x75, body))

    def send(self, address, body=b"x", **options):
        self.send_encoded(self.publication(address, body, **options))

    def send_encoded(self, frames):
        while self.counts - self.allowed:
            self.expect("flow")
        self.write(frames)
        self.expect("disposition")

    def relay(self, address):
        """Sends through a link without an address."""
        self.send_encoded(self.transfers(None, bytes(Message("x", address=address).encode())))

    def subscribe(self, queue, capabilities="queue", **source):
        handle = self._attach(
            True, source=composite("source", address=queue, capabilities=capabilities, **source)
        )
        session = {"next_incoming": 0, "window": _PLENTY, "next_outgoing": 0, "out": _PLENTY}
        self.write(_performative("flow", handle=handle, count=0, credit=_PLENTY, **session))

    def browse(self, queue):
        self.subscribe(queue, mode="copy")

    def select(self, queue, selector):
        kind = symbol("apache.org:selector-filter:string")
        self.subscribe(queue, filter={symbol("selector"): Described(kind, selector)})

    def subscribe_topic(self, address):
        self.subscribe(address, "topic")

    def begin(self):
        request = section(0x77, composite("declare"))
        self.send_encoded(self.transfers("coordinator", request, composite("coordinator")))

    def manage(self):
        names = {"_AMQ_ResourceName": "broker", "_AMQ_OperationName": "getQueueNames"}
        self.send_encoded(
            self.transfers("activemq.management", bytes(Message("[]", properties=names).encode()))
        )
