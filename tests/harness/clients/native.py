"""The native protocol, through harness.native."""

from .. import native
from ..support import PATIENCE
from .base import Adapter, Can, Connection, Consumer, Delivery, Message


def _text(value):
    return None if value is None else str(value)


class _Consumer(Consumer):
    def __init__(self, subscription):
        self._subscription = subscription

    def receive(self, timeout=PATIENCE):
        got = self._subscription.receive(timeout)
        if got is None:
            return None
        ids = _text(got.message_id), _text(got.correlation_id)
        body = b"" if got.body is None else got.body
        message = Message(body, got.properties, *ids, got.reply_to, got.priority, got.expires, got.durable)
        return Delivery(message, got.deliveries, got)

    def settle(self, delivery, outcome, reason):
        self._subscription.settle(delivery.handle, outcome, reason or "")

    def close(self):
        self._subscription.close()


class _Connection(Connection):
    def __init__(self, client):
        self.client = client

    def send(self, queue, message):
        fields = dict(vars(message))
        self.client.publish(queue, expires=fields.pop("expires_ms"), **fields)

    def consume(self, queue, prefetch=1):
        return _Consumer(self.client.subscribe(queue, credit=prefetch))

    def disconnect(self):
        self.client.close()


class NativeAdapter(Adapter):
    name = "native"
    protocol = "native"
    can = ~Can.NOTHING

    def open(self, host, port, user, password):
        return _Connection(native.Client(host, port, user or "", password or ""))
