"""AMQP 0-9-1, through pika, amqplib and RabbitMQ's Java client."""

import contextlib
import logging
import time

import pika

from .. import java
from ..support import PATIENCE
from .base import Adapter, Can, ClientError, Connection, Consumer, Delivery, Message, Quirk
from .process import NodeAdapter, ProcessAdapter

# It reports every dropped connection, and the tests drop many.
logging.getLogger("pika").setLevel(logging.CRITICAL)

_CAN = Can.REJECT | Can.DELIVERY_COUNT | Can.SET_MESSAGE_ID | Can.TYPED_PROPERTIES


def pika_connection(host, port, user=None, password=None):
    login = pika.PlainCredentials(user or "guest", password or "guest")
    return pika.BlockingConnection(
        pika.ConnectionParameters(
            host, port, credentials=login, heartbeat=0, socket_timeout=PATIENCE, stack_timeout=2 * PATIENCE
        )
    )


@contextlib.contextmanager
def _reporting():
    try:
        yield
    except pika.exceptions.AMQPError as error:
        raise ClientError(repr(error)) from error


def _now_ms():
    return round(time.time() * 1000)


class _Consumer(Consumer):
    def __init__(self, channel, queue):
        self._channel = channel
        self._deliveries = channel.consume(queue, inactivity_timeout=0.01)

    @_reporting()
    def receive(self, timeout=PATIENCE):
        deadline = time.monotonic() + timeout
        while (received := next(self._deliveries))[0] is None:
            if time.monotonic() > deadline:
                return None
        method, properties, body = received
        headers = properties.headers or {}
        message = Message(
            body,
            headers,
            properties.message_id,
            properties.correlation_id,
            properties.reply_to,
            properties.priority,
            _now_ms() + int(properties.expiration) if properties.expiration else 0,
            properties.delivery_mode == 2,
        )
        return Delivery(message, headers.get("x-delivery-count", 0) + 1, method.delivery_tag)

    @_reporting()
    def settle(self, delivery, outcome, reason):
        if outcome == "ack":
            self._channel.basic_ack(delivery.handle)
        else:
            self._channel.basic_nack(delivery.handle, requeue=outcome == "fail")

    @_reporting()
    def close(self):
        self._channel.cancel()
        self._channel.close()


class _Connection(Connection):
    def __init__(self, connection):
        self._connection = connection
        self._channel = connection.channel()
        self._channel.confirm_delivery()

    @_reporting()
    def send(self, queue, message):
        properties = pika.BasicProperties(
            content_type="text/plain" if isinstance(message.body, str) else None,
            headers=message.properties,
            delivery_mode=2 if message.durable else 1,
            priority=message.priority,
            correlation_id=message.correlation_id,
            reply_to=message.reply_to,
            expiration=str(max(message.expires_ms - _now_ms(), 1)) if message.expires_ms else None,
            message_id=message.message_id,
        )
        self._channel.basic_publish("", queue, message.data, properties, mandatory=True)

    @_reporting()
    def consume(self, queue, prefetch=1):
        channel = self._connection.channel()
        channel.basic_qos(prefetch_count=prefetch)
        return _Consumer(channel, queue)

    @_reporting()
    def disconnect(self):
        self._connection.close()


class PikaAdapter(Adapter):
    name = "pika"
    protocol = "amqp091"
    can = _CAN
    quirks = Quirk.RELATIVE_EXPIRY

    @_reporting()
    def open(self, host, port, user, password):
        return _Connection(pika_connection(host, port, user, password))


class AmqplibAdapter(NodeAdapter):
    name = "amqplib"
    protocol = "amqp091"
    can = _CAN
    quirks = Quirk.RELATIVE_EXPIRY
    script = "amqplib_client.js"


class RabbitJavaAdapter(ProcessAdapter):
    name = "rabbitmq-java"
    protocol = "amqp091"
    can = _CAN | Can.NUMBER_WIDTHS
    quirks = Quirk.RELATIVE_EXPIRY

    def command(self):
        return java.command("rabbitmq", "RabbitDriver")
