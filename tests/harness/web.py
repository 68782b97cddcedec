"""A client of the management port."""

import base64
import contextlib
import http.client
import json
import re
from dataclasses import dataclass

from .support import HOST, PATIENCE

_SAMPLE = re.compile(r'(\w+)(?:\{((?:\w+="(?:[^"\\\n]|\\[\\"n])*",?)*)\})? (\S+)')
_LABEL = re.compile(r'\w+="((?:[^"\\]|\\.)*)"')


@dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def failure(self):
        return self.status, self.json["error"]["code"]


class Web:
    """Each request has a connection of its own. `login` is (user, password), and `tls` an SSL context."""

    def __init__(self, broker, login=None, tls=None, port=None):
        self.port = port or broker.http_port
        self.tls = tls
        self.headers = {}
        if login:
            self.headers["Authorization"] = "Basic " + base64.b64encode(":".join(login).encode()).decode()

    def connect(self):
        if self.tls:
            return http.client.HTTPSConnection(HOST, self.port, timeout=PATIENCE, context=self.tls)
        return http.client.HTTPConnection(HOST, self.port, timeout=PATIENCE)

    @contextlib.contextmanager
    def open(self, method, path, body=None, headers=None):
        """Gives the response as soon as its head has come."""
        typed = {"Content-Type": "application/json"} if method == "POST" else {}
        with contextlib.closing(self.connect()) as connection:
            connection.request(method, path, body, {**self.headers, **typed, **(headers or {})})
            with connection.getresponse() as response:
                yield response

    def request(self, method, path, body=None, headers=None):
        with self.open(method, path, body, headers) as response:
            return Answer(response.status, response.headers, response.read())

    def get(self, path, headers=None):
        return self.request("GET", path, headers=headers)

    def post(self, operation, headers=None, /, **arguments):
        return self.request("POST", f"/api/{operation}", json.dumps(arguments), headers)

    def stream(self, operation, /, **arguments):
        return self.open(
            "POST", f"/api/{operation}", json.dumps(arguments), {"Accept": "application/x-ndjson"}
        )

    def metrics(self):
        """{(name, label value, ...): value}, from a scrape that must be well-formed."""
        answer = self.get("/metrics")
        assert answer.status == 200, answer.body
        samples, families = {}, []
        for line in answer.body.decode().removesuffix("\n").split("\n"):
            if line.startswith("# TYPE "):
                families.append(line.split()[2])
            elif not line.startswith("# HELP "):
                name, labels, value = _SAMPLE.fullmatch(line).groups()
                key = (name, *(json.loads(f'"{text}"') for text in _LABEL.findall(labels or "")))
                assert name.startswith(families[-1])
                assert key not in samples
                samples[key] = float(value)
        assert len(families) == len(set(families))
        return samples
