"""A client of the native protocol, written from docs/protocol.md and nothing else.

client = native.connect(broker)
client.publish("work", "hello", properties={"n": Int(7)}, priority=9)
subscription = client.subscribe("work", credit=10)
subscription.fail(subscription.receive(), reason="no luck")
client.close()
"""

from .client import Client, Delivery, Subscription, connect
from .codec import ANYCAST, MULTICAST, Code, Content, NativeError

__all__ = [
    "ANYCAST",
    "MULTICAST",
    "Client",
    "Code",
    "Content",
    "Delivery",
    "NativeError",
    "Subscription",
    "connect",
]
