"""STOMP 1.2 over WebSocket, through @stomp/stompjs."""

from . import stomp_py
from .process import NodeAdapter


class StompJsAdapter(NodeAdapter):
    name = "stompjs"
    protocol = "stomp"
    can = stomp_py.StompPyAdapter.can
    script = "stompjs.js"
