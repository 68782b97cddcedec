"""The brokers under test, all on loopback, and what the kernel says of their processes."""

import contextlib
import ctypes
import os
import re
import shutil
import socket
import subprocess
import time
from pathlib import Path

from harness import BINARY, HOST, PATIENCE, Broker, Port, java, rabbitmq, wait_until
from harness.artemis import Artemis
from harness.certificates import PASSWORD
from harness.support import cached, run_tool

REPRISE, ARTEMIS, RABBITMQ, NATS = "Reprise", "Artemis", "RabbitMQ", "NATS"
RELAY = "Bare relay"
TOOLS = BINARY.parent / "tests" / "bench" / "load"
NATS_MODULE = "github.com/nats-io/nats-server/v2@v2.15.3"
# These follow the harness's flags for a small JVM, and so replace them. The heap is that of `artemis create`.
FULL_JVM = ["-XX:-UseSerialGC", "-XX:+UseG1GC", "-XX:TieredStopAtLevel=4", "-Xms512m", "-Xmx2g"]

# What `artemis create` writes. It sets the buffer's time-out to the disk's sync time; the default is 3.3 ms.
_ACCEPTOR = "tcpSendBufferSize=1048576;tcpReceiveBufferSize=1048576;amqpCredits=1000;amqpLowCredits=300"
_JOURNAL = """<journal-type>NIO</journal-type>
<journal-pool-files>10</journal-pool-files>
<journal-buffer-timeout>{sync_ns}</journal-buffer-timeout>"""


def versions():
    artemis = next(jar for jar in java.jars("artemis") if "artemis-server-" in jar)
    return {
        ARTEMIS: Path(artemis).parent.name,
        RABBITMQ: rabbitmq.PACKAGE.split("=")[1],
        NATS: NATS_MODULE.split("@v")[1],
    }


def cpu_seconds(process):
    """User and system time of all its threads: the total of /proc/PID/stat, without the rounding to ticks."""
    clock = ctypes.c_int()
    assert ctypes.CDLL(None).clock_getcpuclockid(process.pid, ctypes.byref(clock)) == 0, "the process is gone"
    return time.clock_gettime(clock.value)


def compiler_seconds(process):
    """The CPU time of a JVM's compiler threads. Other processes have none."""
    ticks = 0
    for path in Path(f"/proc/{process.pid}/task").glob("*/stat"):
        with contextlib.suppress(OSError):
            name, _, fields = path.read_text().rpartition(")")
            if "CompilerThre" in name:
                ticks += sum(map(int, fields.split()[11:13]))
    return ticks / os.sysconf("SC_CLK_TCK")


def memory_mib(process, field="VmRSS"):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(rf"^{field}:\s*(\d+)", status, re.MULTILINE)[1]) / 1024


def await_port(broker):
    """Returns within a fraction of a millisecond of the broker's listening."""
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline and broker.process.poll() is None:
        with socket.socket() as probe:
            if probe.connect_ex((HOST, broker.port)) == 0:
                return
        time.sleep(0.0003)
    raise AssertionError(f"the broker does not listen:\n{broker.log[-2000:]}")


def drop_cache(broker):
    """Takes that broker's files, and no others, out of the page cache."""
    for path in (broker.directory / "data").rglob("*"):
        with contextlib.suppress(FileNotFoundError, IsADirectoryError), path.open("rb") as file:
            os.fdatasync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def discard(broker):
    """Ends a broker without ceremony, and deletes its folder."""
    broker.kill()
    if isinstance(broker, Broker):
        broker.release_ports()
    else:
        broker.__exit__()
    shutil.rmtree(broker.directory, ignore_errors=True)


def _nats_server():
    def build(folder):
        run_tool(["go", "install", NATS_MODULE], cwd=folder, env={**os.environ, "GOBIN": str(folder)})

    return cached("nats", [NATS_MODULE.encode()], build) / "nats-server"


class _Program:
    """A server that is one process, with one port."""

    def __init__(self, directory):
        self.directory = directory
        self.process = None
        self._port = Port()
        self.port = self.tls_port = self._port.number
        directory.mkdir()

    def __exit__(self, *_):
        self._port.close()

    @property
    def log(self):
        return (self.directory / "log").read_text()

    def _spawn(self, *command):
        with (self.directory / "log").open("wb") as output:
            self.process = subprocess.Popen(command, stdout=output, stderr=output)

    def kill(self):
        if self.process is not None:
            self.process.kill()
            self.process.wait()


class Relay(_Program):
    """The floor: load/relay.c."""

    def start(self):
        self._spawn(TOOLS / "relay", str(self.port), self.directory / "file")
        await_port(self)


class Nats(_Program):
    """JetStream, which syncs every write to a file. Its one port serves plain and TLS clients."""

    def __init__(self, directory, keys):
        super().__init__(directory)
        (directory / "nats.conf").write_text(f"""listen: "{HOST}:{self.port}"
max_payload: 16MB
max_pending: 256MB
jetstream {{ store_dir: "{directory / "data"}", sync_interval: always }}
allow_non_tls: true
tls {{ cert_file: "{keys / "server.crt"}", key_file: "{keys / "server.key"}", handshake_first: "50ms" }}
""")

    def start(self):
        self._spawn(_nats_server(), "-c", self.directory / "nats.conf")

        def ready():
            assert self.process.poll() is None, f"NATS exited:\n{self.log[-2000:]}"
            return "Server is ready" in self.log

        wait_until(ready, "NATS to start")


class _Killable:
    """Kills the process whatever its state, and asks nothing about how it ended."""

    def kill(self):
        if self.process is not None:
            self.process.kill()
            self.wait_for_exit()


class Reprise(_Killable, Broker):
    pass


class _Artemis(_Killable, Artemis):
    pass


def _rabbitmq(directory, keys):
    port = Port()
    lines = [
        f"listeners.ssl.1 = {HOST}:{port.number}",
        f"ssl_options.certfile = {keys / 'server.crt'}",
        f"ssl_options.keyfile = {keys / 'server.key'}",
        "log.console.level = info",
        "log.connection.level = error",
    ]
    broker = rabbitmq.RabbitMQ(directory, "\n".join(lines))
    broker.tls_port, broker.tls_reservation = port.number, port
    return broker


def make(name, directory, keys, sync_us, topology):
    """A broker with a `port` and a `tls_port`, not yet started. `keys` holds the certificate `server`.

    Reprise and Artemis get the same broker.xml, with `topology` among its options.
    """
    if name == RELAY:
        return Relay(directory)
    if name == NATS:
        return Nats(directory, keys)
    if name == RABBITMQ:
        return _rabbitmq(directory, keys)
    broker = _Artemis(directory, arguments=FULL_JVM) if name == ARTEMIS else Reprise(directory)
    broker.tls_port = broker.reserve_port()
    tls = f"sslEnabled=true;keyStorePath={keys / 'server.p12'};keyStorePassword={PASSWORD}"
    broker.configure(
        acceptor=_ACCEPTOR,
        acceptors=f'<acceptor name="tls">tcp://{HOST}:{broker.tls_port}?{_ACCEPTOR};{tls}</acceptor>',
        core=_JOURNAL.format(sync_ns=round(sync_us * 1000)),
        **topology,
    )
    return broker
