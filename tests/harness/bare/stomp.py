import re

from ..plain import frame, hello
from .base import Bare, Refused


class Stomp(Bare):
    def greet(self):
        login = dict(zip(("login", "passcode"), self.login or (), strict=False))
        self.write(hello(heart_beat="0,0", **login))
        self.answer()

    def next_frame(self):
        head = b""
        while not head.endswith(b"\n\n"):
            first = self.read(1)
            head = (head + first + (b"" if first == b"\n" else self.input.readline())).lstrip(b"\n")
        length = re.search(rb"\ncontent-length:(\d+)", head)
        data = head + self.read(int(length[1]) if length else 0)
        while (byte := self.read(1)) != b"\0":
            data += byte
        if data.startswith(b"ERROR"):
            raise Refused(data)
        if data.startswith(b"MESSAGE"):
            return self.deliveries.append(data)
        return data

    def request(self, command, **headers):
        self.write(frame(command, receipt="r", **headers))
        self.answer()

    def publication(self, address, body, durable=True):
        headers = {"destination_type": "ANYCAST", "persistent": str(durable).lower(), "receipt": "r"}
        return frame("SEND", body, destination=_escaped(address), content_length=len(body), **headers)

    def subscribe(self, queue, kind="ANYCAST", **headers):
        headers.update(id=next(self.ids), ack="client", consumer_window_size=-1, subscription_type=kind)
        self.request("SUBSCRIBE", destination=_escaped(queue), **headers)

    def select(self, queue, selector):
        self.subscribe(queue, selector=selector)

    def subscribe_topic(self, address):
        self.subscribe(address, "MULTICAST")

    def begin(self):
        self.request("BEGIN", transaction=next(self.ids))


def _escaped(name):
    return name.replace(":", "\\c")
