"""A TCP relay, so that any client can "crash" without its process ending."""

import contextlib
import socket
import threading

from .support import HOST, PATIENCE


class _Link:
    """One relayed connection."""

    def __init__(self, client, server):
        self.client, self.server = client, server
        self.cutting = False
        self.threads = [threading.Thread(target=pump, daemon=True) for pump in (self._upward, self._downward)]
        for end in client, server:
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for thread in self.threads:
            thread.start()

    def _upward(self):
        with contextlib.suppress(OSError):
            while data := self.client.recv(1 << 16):
                self.server.sendall(data)
        with contextlib.suppress(OSError):
            self.server.shutdown(socket.SHUT_WR)

    def _downward(self):
        with contextlib.suppress(OSError):
            while data := self.server.recv(1 << 16):
                if not self.cutting:
                    with contextlib.suppress(OSError):
                        self.client.sendall(data)
        with contextlib.suppress(OSError):
            self.client.shutdown(socket.SHUT_RDWR)

    def cut(self):
        self.cutting = True
        # Linux still hands over what has arrived, so that an ack written before the crash is not lost.
        with contextlib.suppress(OSError):
            self.client.shutdown(socket.SHUT_RD)
        for thread in self.threads:
            thread.join(PATIENCE)
            assert not thread.is_alive(), "the broker kept a dropped connection open"
        self.client.close()
        self.server.close()


class Relay:
    """Listens on a free loopback `port` and passes every connection on to the loopback port `target`."""

    def __init__(self, target):
        self._target = target
        self._listener = socket.create_server((HOST, 0))
        self.port = self._listener.getsockname()[1]
        self._links = []
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                try:
                    self._links.append(_Link(client, socket.create_connection((HOST, self._target))))
                except OSError:
                    client.close()

    def cut(self):
        """Drops every connection, and returns once the broker has closed its side too."""
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._acceptor.join()
        self._listener.close()
        while self._links:
            self._links.pop().cut()
