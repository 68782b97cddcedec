"""The AMQP 1.0 clients: Qpid JMS, Python Proton and rhea."""

import contextlib

import proton
from proton.reactor import LinkOption
from proton.utils import BlockingConnection

from ..support import PATIENCE
from .base import Adapter, Byte, Can, ClientError, Connection, Consumer, Delivery, Float, Int, Message, Short
from .process import JmsAdapter, NodeAdapter

_EVERY_OUTCOME = Can.REJECT | Can.RELEASE | Can.FAIL_REASON | Can.REJECT_REASON
_TYPED = Can.DELIVERY_COUNT | Can.TYPED_PROPERTIES | Can.TEXT_BODY
_TO_PROTON = {Byte: proton.byte, Short: proton.short, Int: proton.int32, Float: proton.float32}
_FROM_PROTON = {theirs: ours for ours, theirs in _TO_PROTON.items()}


class QpidJms(JmsAdapter):
    """In a transacted session: a commit acknowledges, and a rollback fails."""

    name = "qpid-jms"
    protocol = "amqp"
    project = "qpid"
    provider = "QpidProvider"
    can = _TYPED | Can.NUMBER_WIDTHS


class Rhea(NodeAdapter):
    name = "rhea"
    protocol = "amqp"
    script = "rhea_client.js"
    can = _TYPED | _EVERY_OUTCOME | Can.SET_MESSAGE_ID


class Capabilities(LinkOption):
    """Sets those of the terminus at the broker, such as "queue" or "topic"."""

    def __init__(self, *names):
        self.names = names

    def apply(self, link):
        terminus = link.source if link.is_receiver else link.target
        symbols = proton.Array(proton.UNDESCRIBED, proton.Data.SYMBOL, *map(proton.symbol, self.names))
        terminus.capabilities.put_object(symbols)


def flush(connection):
    """Returns once Proton has written all that it has to."""
    connection.wait(lambda: connection.conn.transport.pending() <= 0)


@contextlib.contextmanager
def _as_client_error():
    try:
        yield
    except proton.ProtonException as error:
        raise ClientError(repr(error)) from error


def _converted(properties, types):
    return {name: types.get(type(value), lambda same: same)(value) for name, value in properties.items()}


def _to_proton(message):
    return proton.Message(
        message.body,
        inferred=True,
        properties=_converted(message.properties, _TO_PROTON),
        id=message.message_id,
        correlation_id=message.correlation_id,
        reply_to=message.reply_to,
        priority=message.priority,
        # Proton takes seconds, and rounds down.
        expiry_time=(message.expires_ms + 0.5) / 1000,
        durable=message.durable,
    )


def _from_proton(message):
    return Message(
        message.body if isinstance(message.body, str) else bytes(message.body or b""),
        _converted(message.properties or {}, _FROM_PROTON),
        message_id=None if message.id is None else str(message.id),
        correlation_id=message.correlation_id,
        reply_to=message.reply_to,
        priority=message.priority,
        expires_ms=round(message.expiry_time * 1000),
        durable=message.durable,
    )


class _ProtonConsumer(Consumer):
    def __init__(self, connection, receiver, prefetch):
        self._connection, self._receiver = connection, receiver
        receiver.flow(prefetch)
        flush(connection)

    @_as_client_error()
    def receive(self, timeout=PATIENCE):
        arrived = self._receiver.fetcher.incoming
        with contextlib.suppress(proton.Timeout):
            self._connection.wait(lambda: arrived, timeout=timeout)
        if not arrived:
            return None
        message, delivery = arrived.popleft()
        return Delivery(_from_proton(message), message.delivery_count + 1, delivery)

    @_as_client_error()
    def settle(self, delivery, outcome, reason):
        handle = delivery.handle
        if outcome == "fail":
            handle.local.failed = True
            handle.local.annotations = reason and {proton.symbol("x-opt-reason"): reason}
        elif outcome == "reject" and reason:
            handle.local.condition = proton.Condition("app:rejected", reason)
        states = {"ack": "ACCEPTED", "fail": "MODIFIED", "reject": "REJECTED", "release": "RELEASED"}
        handle.update(getattr(proton.Delivery, states[outcome]))
        handle.settle()
        # Proton would write the credit ahead of the outcome.
        flush(self._connection)
        self._receiver.flow(1)
        flush(self._connection)

    @_as_client_error()
    def close(self):
        self._receiver.close()


class _ProtonConnection(Connection):
    def __init__(self, connection):
        self._connection = connection
        self._senders = {}
        self._receivers = []

    @_as_client_error()
    def send(self, queue, message):
        if queue not in self._senders:
            self._senders[queue] = self._connection.create_sender(queue, options=Capabilities("queue"))
        self._senders[queue].send(_to_proton(message))

    @_as_client_error()
    def consume(self, queue, prefetch=1):
        name = f"receiver-{len(self._receivers)}"
        receiver = self._connection.create_receiver(queue, 0, name=name, options=Capabilities("queue"))
        self._receivers.append(receiver)
        return _ProtonConsumer(self._connection, receiver, prefetch)

    @_as_client_error()
    def disconnect(self):
        # Its own close would wait out the whole time limit on a socket that has gone.
        self._connection.conn.close()
        self._connection.wait(lambda: self._connection.conn.state & proton.Endpoint.REMOTE_CLOSED)
        self._connection.close()


class Proton(Adapter):
    name = "proton"
    protocol = "amqp"
    can = _TYPED | _EVERY_OUTCOME | Can.SET_MESSAGE_ID | Can.NUMBER_WIDTHS

    @_as_client_error()
    def open(self, host, port, user, password):
        login = {"user": user, "password": password, "allow_insecure_mechs": True} if user else {}
        return _ProtonConnection(BlockingConnection(f"amqp://{host}:{port}", timeout=PATIENCE, **login))
