"""Adapters whose library lives in one long-running Java or Node process.

Each line to the process is a JSON request with `id` and `op`; each line back has that `id`, and `result` or
`error`. Requests overlap. The other halves are tests/java/jms/JmsDriver.java and tests/js/driver.js.
"""

import abc
import base64
import itertools
import json
import subprocess
import threading
from concurrent.futures import Future

from .. import java, node
from ..support import PATIENCE
from .base import (
    Adapter,
    Byte,
    Can,
    ClientError,
    Connection,
    Consumer,
    Delivery,
    Float,
    Int,
    Message,
    Quirk,
    Short,
)

_TYPES = {
    "boolean": bool,
    "byte": Byte,
    "short": Short,
    "int": Int,
    "long": int,
    "float": Float,
    "double": float,
    "string": str,
}
_TYPE_NAMES = {kind: name for name, kind in _TYPES.items()}


def _encode(message):
    fields = dict(vars(message))
    body = fields.pop("body")
    fields.update({"text": body} if isinstance(body, str) else {"bytes": base64.b64encode(body).decode()})
    fields["properties"] = {
        name: {"type": _TYPE_NAMES[type(value)], "value": value} for name, value in message.properties.items()
    }
    return {name: value for name, value in fields.items() if value is not None}


def _decode(fields):
    body = fields.pop("text") if "text" in fields else base64.b64decode(fields.pop("bytes", ""))
    properties = {
        name: _TYPES[item["type"]](item["value"]) for name, item in fields.pop("properties").items()
    }
    return Message(body, properties, **fields)


class _Process:
    def __init__(self, command):
        self._child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._ids = itertools.count()
        self._pending = {}
        self._lock = threading.Lock()
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        for line in self._child.stdout:
            reply = json.loads(line)
            self._pending.pop(reply["id"]).set_result(reply)
        for future in list(self._pending.values()):
            future.set_result({"error": "the client's process has ended"})

    def call(self, op, **arguments):
        future = Future()
        request = {name: value for name, value in arguments.items() if value is not None}
        with self._lock:
            request.update(id=next(self._ids), op=op)
            self._pending[request["id"]] = future
            self._child.stdin.write(json.dumps(request).encode() + b"\n")
            self._child.stdin.flush()
        reply = future.result(PATIENCE + arguments.get("timeout_ms", 0) / 1000)
        if "error" in reply:
            raise ClientError(f"{op}: {reply['error']}")
        return reply.get("result")

    def close(self):
        self._child.kill()
        self._child.wait()


class _Consumer(Consumer):
    def __init__(self, process, target):
        self._process, self._target = process, target

    def receive(self, timeout=PATIENCE):
        result = self._process.call("receive", target=self._target, timeout_ms=max(round(timeout * 1000), 1))
        return result and Delivery(_decode(result["message"]), result["deliveries"], result["handle"])

    def settle(self, delivery, outcome, reason):
        self._process.call(
            "settle", target=self._target, handle=delivery.handle, outcome=outcome, reason=reason
        )

    def close(self):
        self._process.call("close", target=self._target)


class _Connection(Connection):
    def __init__(self, process, target):
        self._process, self._target = process, target

    def send(self, queue, message):
        return self._process.call("send", target=self._target, queue=queue, message=_encode(message))

    def consume(self, queue, prefetch=1):
        target = self._process.call("consume", target=self._target, queue=queue, prefetch=prefetch)
        return _Consumer(self._process, target)

    def disconnect(self):
        self._process.call("close", target=self._target)


class ProcessAdapter(Adapter):
    def __init__(self):
        self._process = None
        self._lock = threading.Lock()

    @abc.abstractmethod
    def command(self):
        """The command line of the process."""

    def open(self, host, port, user, password):
        with self._lock:
            self._process = self._process or _Process(self.command())
        target = self._process.call("connect", host=host, port=port, user=user, password=password)
        return _Connection(self._process, target)

    def close(self):
        if self._process:
            self._process.close()


class JmsAdapter(ProcessAdapter):
    can = Can.DELIVERY_COUNT | Can.TYPED_PROPERTIES | Can.NUMBER_WIDTHS | Can.TEXT_BODY
    quirks = Quirk.RELATIVE_EXPIRY
    project = None  # the folder in tests/java; its pom has <harness.uses>jms</harness.uses>
    provider = None  # the name of its class that implements JmsProvider

    def command(self):
        return java.command(self.project, "JmsDriver", self.provider)


class NodeAdapter(ProcessAdapter):
    script = None  # the file in tests/js that calls driver.js's `serve`

    def command(self):
        return node.command(self.script)
