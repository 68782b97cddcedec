"""The parts of the harness on which other tests' verdicts rest."""

import socket

import pytest

from harness import HOST, Port
from harness.relay import Relay


def test_a_reserved_port_serves_again_and_again_but_is_not_free():
    port = Port()
    for _ in range(2):
        with socket.create_server((HOST, port.number)), socket.create_connection((HOST, port.number)):
            pass
    with socket.socket() as other, pytest.raises(OSError, match="in use"):
        other.bind((HOST, port.number))
    port.close()


def test_a_crash_delivers_what_was_written_before_it():
    with socket.create_server((HOST, 0)) as listener:
        relay = Relay(listener.getsockname()[1])
        with socket.create_connection((HOST, relay.port)) as client, listener.accept()[0] as server:
            server.sendall(b"?")
            assert client.recv(1) == b"?"
            client.sendall(b"last words")
            server.shutdown(socket.SHUT_WR)
            relay.cut()
            assert server.makefile("rb").read() == b"last words"
