from ..native.codec import ANYCAST, MULTICAST, OPENING, Content, decode_frame, encode_frame
from .base import Bare, Refused

_DURABLE = _BROWSE = 1
_TEMPORARY, _ADDRESS_ONLY = 2, 4


class Native(Bare):
    def greet(self):
        user, password = self.login or ("", "")
        self.write(OPENING + encode_frame("HELLO", user=user, password=password))
        self.answer()

    def next_frame(self):
        data = self.read_sized()
        kind, fields = decode_frame(data)
        if "reason" in fields:
            raise Refused(fields["reason"])
        if kind == "DELIVER":
            self.deliveries.append(data)
        return data if kind in ("WELCOME", "OK", "CONFIRM") else None

    def request(self, kind, /, **fields):
        self.write(encode_frame(kind, id=next(self.ids), **fields))
        return self.answer()

    def publication(self, address, body, durable=True):
        fields = {"flags": int(durable), "routing": ANYCAST, "priority": 4, "address": address}
        return encode_frame(
            "PUBLISH", id=next(self.ids), content=Content(body).encode_head() + body, **fields
        )

    def subscribe(self, queue, routing=ANYCAST, **fields):
        self.request("SUBSCRIBE", routing=routing, credit=1 << 30, destination=queue, **fields)

    def browse(self, queue):
        self.subscribe(queue, flags=_BROWSE)

    def select(self, queue, selector):
        self.subscribe(queue, filter=selector)

    def subscribe_topic(self, address):
        self.subscribe(address, MULTICAST)

    def create_queue(self, name, durable):
        self.request("DECLARE", flags=_DURABLE if durable else 0, routing=ANYCAST, name=name)

    def create_temporary_queue(self, name):
        self.request("DECLARE", flags=_TEMPORARY, routing=ANYCAST, name=name)

    def delete_queue(self, name):
        self.request("DELETE", name=name)

    def create_address(self, name):
        self.request("DECLARE", flags=_ADDRESS_ONLY, routing=MULTICAST, name=name)

    def manage(self):
        self.request("MANAGE", operation="queue.list", arguments="{}")
