"""The same few requests in every protocol, on a bare socket: no thread, no buffer, and no manners.

client = bare.PROTOCOLS["core"](broker.port, ("alice", "secret"))
client.send("work", b"hello")
client.subscribe("work")
assert b"hello" in client.receive()
"""

from .amqp import Amqp
from .amqp091 import Amqp091
from .base import Refused
from .core import Core
from .native import Native
from .openwire import OpenWire
from .stomp import Stomp

PROTOCOLS = {
    "native": Native,
    "core": Core,
    "amqp": Amqp,
    "amqp091": Amqp091,
    "stomp": Stomp,
    "openwire": OpenWire,
}

__all__ = ["PROTOCOLS", "Refused"]
