"""STOMP 1.2, through stomp.py."""

import contextlib
import itertools
import logging
import queue
import threading

import stomp

from ..support import PATIENCE
from .base import Adapter, Can, ClientError, Connection, Consumer, Delivery, Message

# It reports every dropped connection, and the tests drop many.
logging.getLogger("stomp.py").setLevel(logging.CRITICAL)

_VERSIONS = {"1.0": stomp.Connection10, "1.1": stomp.Connection11, "1.2": stomp.Connection12}
_NO_PROPERTIES = {"subscription", "message-id", "ack", "destination", "destination-type", "content-length"}


class StompClient(stomp.ConnectionListener):
    """A stomp.py connection whose calls wait for their receipts, and whose messages are asked for."""

    def __init__(self, host, port, user=None, password=None, version="1.2", headers=None, **options):
        self.stomp = _VERSIONS[version](
            [(host, port)], reconnect_attempts_max=1, auto_decode=False, auto_content_length=False, **options
        )
        self.version = version
        self.connected = None
        self.error = None
        self.heartbeats = 0
        self._ended = False
        self._receipts = {}
        self._inboxes = {}
        self._ids = itertools.count(1)
        self._changed = threading.Condition()
        self.stomp.set_listener("harness", self)
        self.stomp.connect(user, password, headers=dict(headers or {}))
        self.wait(lambda: self.connected)

    def _note(self, **changes):
        with self._changed:
            vars(self).update(changes)
            self._changed.notify_all()

    def on_connected(self, frame):
        self._note(connected=frame.headers)

    def on_error(self, frame):
        self._note(error=frame.headers.get("message", ""))

    def on_disconnected(self):
        self._note(_ended=True)

    def on_heartbeat(self):
        self._note(heartbeats=self.heartbeats + 1)

    def on_receipt(self, frame):
        self._receipts[frame.headers["receipt-id"]] = frame.headers
        self._note()

    def on_message(self, frame):
        self._inboxes[frame.headers["subscription"]].put(frame)

    def wait(self, condition):
        """Returns the condition's result, or raises the ERROR frame that came instead."""
        with self._changed:
            self._changed.wait_for(lambda: condition() or self.error or self._ended, PATIENCE)
            if result := condition():
                return result
        raise ClientError(self.error or ("the connection has ended" if self._ended else "no answer"))

    def frame(self, command, headers, body=""):
        """Sends any frame, and returns the headers of its receipt."""
        receipt = str(next(self._ids))
        headers = {name: str(value) for name, value in headers.items() if value is not None}
        # The ERROR frame that ended the connection says more.
        with contextlib.suppress(stomp.exception.NotConnectedException, OSError):
            self.stomp.send_frame(command, {**headers, "receipt": receipt}, body)
        return self.wait(lambda: self._receipts.get(receipt))

    def send(self, destination, body="", headers=None):
        length = {"content-length": len(body)} if isinstance(body, bytes) else {}
        return self.frame("SEND", {"destination": destination, **length, **(headers or {})}, body)

    def subscribe(self, destination, headers=None):
        """Returns the subscription's id."""
        headers = {"destination": destination, "id": f"s{next(self._ids)}", **(headers or {})}
        self._inboxes[headers["id"]] = queue.SimpleQueue()
        self.frame("SUBSCRIBE", headers)
        return headers["id"]

    def receive(self, subscription, timeout=PATIENCE):
        with contextlib.suppress(queue.Empty):
            return self._inboxes[subscription].get(timeout=timeout)
        return None

    def answer(self, command, message, headers=None):
        """Sends ACK or NACK."""
        if self.version == "1.2":
            names = {"id": message.headers["ack"]}
        else:
            names = {name: message.headers[name] for name in ("message-id", "subscription")}
        self.frame(command, {**names, **(headers or {})})

    def close(self):
        try:
            if not self._ended and not self.error:
                # On this receipt, stomp.py closes the socket before it tells its listeners.
                self.stomp.send_frame("DISCONNECT", {"receipt": "last"})
                self.wait(lambda: self._ended or "last" in self._receipts)
        finally:
            self.stomp.transport.disconnect_socket()


def _text(value):
    return str(value).lower() if isinstance(value, bool) else value


class _Consumer(Consumer):
    def __init__(self, client, subscription):
        self._client, self._subscription = client, subscription

    def receive(self, timeout=PATIENCE):
        frame = self._client.receive(self._subscription, timeout)
        if frame is None:
            return None
        headers = {name: value for name, value in frame.headers.items() if name not in _NO_PROPERTIES}
        redelivered = headers.pop("redelivered") == "true"
        deliveries = int(headers.pop("delivery-count", 1 + redelivered))
        message = Message(
            frame.body,
            headers,
            headers.pop("amqp-message-id", None),
            headers.pop("correlation-id", None),
            headers.pop("reply-to", None),
            int(headers.pop("priority")),
            int(headers.pop("expires")),
            headers.pop("persistent") == "true",
        )
        return Delivery(message, deliveries, frame)

    def settle(self, delivery, outcome, reason):
        headers = {"reason": reason, "requeue": "false" if outcome == "reject" else None}
        self._client.answer("ACK" if outcome == "ack" else "NACK", delivery.handle, headers)

    def close(self):
        self._client.frame("UNSUBSCRIBE", {"id": self._subscription})


class _Connection(Connection):
    def __init__(self, client):
        self._client = client

    def send(self, queue, message):
        headers = {
            **message.properties,
            "destination-type": "ANYCAST",
            "amqp-message-id": message.message_id,
            "correlation-id": message.correlation_id,
            "reply-to": message.reply_to,
            "priority": message.priority,
            "expires": message.expires_ms,
            "persistent": message.durable,
        }
        self._client.send(queue, message.body, {name: _text(value) for name, value in headers.items()})

    def consume(self, queue, prefetch=1):
        # Artemis knows only the window, which is in bytes.
        window = {"prefetch-count": prefetch, "consumer-window-size": 0 if prefetch == 1 else -1}
        headers = {"subscription-type": "ANYCAST", "ack": "client-individual", **window}
        return _Consumer(self._client, self._client.subscribe(queue, headers))

    def disconnect(self):
        self._client.close()


class StompPyAdapter(Adapter):
    name = "stomp.py"
    protocol = "stomp"
    can = Can.REJECT | Can.FAIL_REASON | Can.REJECT_REASON | Can.DELIVERY_COUNT | Can.SET_MESSAGE_ID

    def open(self, host, port, user, password):
        return _Connection(StompClient(host, port, user, password))
