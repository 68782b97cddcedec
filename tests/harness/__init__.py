"""Runs the real broker and real clients for the integration tests. See tests/README.md."""

from .broker import BINARY, Broker, reprise
from .instance import Instance
from .support import HOST, PATIENCE, TESTS, Port, wait_until

__all__ = ["BINARY", "HOST", "PATIENCE", "TESTS", "Broker", "Instance", "Port", "reprise", "wait_until"]
