import abc
import collections
import contextlib
import itertools
import socket
from unittest import mock

from ..support import HOST, PATIENCE


class Refused(Exception):
    """The broker has said no, or closed the connection. The text is its answer, framing and all."""


class Bare(abc.ABC):
    """Logs in, with `login` as (user, password). `tls` is an `ssl.SSLContext`.

    Where its protocol can say so, a client also has `browse(queue)`, `subscribe_topic(address)`,
    `select(queue, selector)`, `create_queue(name, durable)`, `create_temporary_queue(name)`,
    `delete_queue(name)`, `create_address(name)`, `delete_address(name)`, `open_session()`,
    `begin()` for one more open transaction, and `manage()`, which lists the queues.
    """

    def __init__(self, port, login=None, tls=None):
        self.socket = socket.create_connection((HOST, port), PATIENCE)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_hostname="localhost")
        self.login = login
        self.ids = itertools.count(1)
        self.deliveries = collections.deque()
        self.input = self.socket.makefile("rb", 4096)
        try:
            self.greet()
        except BaseException:
            self.close()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        # This also ends a read or a write in another thread.
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)
        self.input.close()
        self.socket.close()

    def write(self, data):
        try:
            self.socket.sendall(data)
        except ConnectionError:
            while True:
                self.next_frame()

    def read(self, count):
        try:
            data = self.input.read(count)
        except ConnectionError:
            data = b""
        if len(data) < count:
            raise Refused("the broker has closed the connection")
        return data

    def read_sized(self):
        return self.read(int.from_bytes(self.read(4), "big"))

    def answer(self):
        """The next frame that is no delivery."""
        while (frame := self.next_frame()) is None:
            pass
        return frame

    def receive(self):
        """The next delivery, undecoded."""
        while not self.deliveries:
            self.next_frame()
        return self.deliveries.popleft()

    def repeat(self, count, request):
        """Calls `request`, which must wait for one answer, that often. Many are under way at once."""
        for start in range(0, count, 200):
            batch = []
            with mock.patch.multiple(self, write=batch.append, answer=lambda: None):
                for _ in range(size := min(200, count - start)):
                    request()
            self.write(b"".join(batch))
            for _ in range(size):
                self.answer()

    def send(self, address, body=b"x", **options):
        """Sends to an anycast address, and waits for the confirm."""
        self.write(self.publication(address, body, **options))
        self.answer()

    @abc.abstractmethod
    def greet(self):
        """All up to the end of the login."""

    @abc.abstractmethod
    def next_frame(self):
        """Returns an answer; or None for a delivery, which it keeps, and for noise. Raises a refusal."""

    @abc.abstractmethod
    def publication(self, address, body, durable=True):
        """The bytes of a send that asks for a confirm."""

    @abc.abstractmethod
    def subscribe(self, queue):
        """Consumes with all the credit there is, and never settles."""
