"""A bare socket that speaks just enough STOMP to test what lies below the protocols."""

import socket

from .support import HOST, PATIENCE


def frame(command, body=b"", **headers):
    lines = "".join(f"{name.replace('_', '-')}:{value}\n" for name, value in headers.items())
    return f"{command}\n{lines}\n".encode() + body + b"\0"


def hello(**headers):
    return frame("CONNECT", accept_version="1.2", **headers)


class Plain:
    """`tls` is an `ssl.SSLContext`. The bodies that it reads must hold no NUL."""

    def __init__(self, port, tls=None):
        self.socket = socket.create_connection((HOST, port), PATIENCE)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_hostname="localhost")
        self.send = self.socket.sendall
        self._input = b""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def read(self):
        """The next frame, or b"" once the broker has closed the connection."""
        while b"\0" not in self._input:
            try:
                more = self.socket.recv(1 << 20)
            except ConnectionResetError:
                more = b""
            if not more:
                return b""
            self._input += more
        found, _, self._input = self._input.partition(b"\0")
        return found.lstrip(b"\n")

    def login(self, **headers):
        self.send(hello(**headers))
        answer = self.read()
        assert answer.startswith(b"CONNECTED"), answer
        return self

    def call(self, command, body=b"", **headers):
        """Sends a frame and waits for its receipt."""
        self.send(frame(command, body, receipt="r", **headers))
        answer = self.read()
        assert answer.startswith(b"RECEIPT"), answer
