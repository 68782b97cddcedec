"""A real RabbitMQ, to compare with. micromamba installs it from conda-forge. It stays on loopback."""

import os
import socket
import subprocess
from pathlib import Path

from .support import HOST, PATIENCE, Port, cached, run_tool, wait_until

PACKAGE = "rabbitmq-server=4.2.5"
USER, PASSWORD = "guest", "guest"


def installation():
    """The folder that holds RabbitMQ and its Erlang, installed at first use."""

    def install(folder):
        flags = ["--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]
        run_tool(["micromamba", "create", *flags, "--prefix", folder / "prefix", PACKAGE])

    return cached("rabbitmq", [PACKAGE.encode()], install) / "prefix"


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


class RabbitMQ:
    """One node with its own port mapper, and the login guest:guest. Like a `Broker`, it has a `port`.

        with RabbitMQ(tmp_path) as rabbitmq:
            rabbitmq.start()

    `config` adds lines to rabbitmq.conf. `process` is the Erlang machine itself, for those who measure it.
    """

    host = HOST

    def __init__(self, directory, config=""):
        self.directory = Path(directory)
        self.directory.mkdir(parents=True, exist_ok=True)
        self.log_path = self.directory / "rabbitmq.log"
        self.log_path.touch()
        self.process = None
        self._mapper = None
        self._ports = [Port() for _ in range(3)]
        self.port, self._mapper_port, self._cluster_port = (port.number for port in self._ports)
        (self.directory / "enabled_plugins").write_text("[].\n")
        (self.directory / "rabbitmq.conf").write_text(
            f"listeners.tcp.1 = {HOST}:{self.port}\ndistribution.listener.interface = {HOST}\n{config}\n"
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            self.stop()
        finally:
            if self._mapper is not None:
                self._mapper.kill()
                self._mapper.wait()
            for port in self._ports:
                port.close()

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    def _spawn(self, *command):
        prefix = installation()
        environment = {
            **os.environ,
            "PATH": f"{prefix / 'bin'}{os.pathsep}{os.environ['PATH']}",
            "HOME": self.directory,
            "ERL_EPMD_ADDRESS": HOST,
            "ERL_EPMD_PORT": self._mapper_port,
            "RABBITMQ_NODENAME": f"rabbit{self.port}@localhost",
            "RABBITMQ_DIST_PORT": self._cluster_port,
            "RABBITMQ_CONFIG_FILE": self.directory / "rabbitmq.conf",
            "RABBITMQ_ENABLED_PLUGINS_FILE": self.directory / "enabled_plugins",
            "RABBITMQ_MNESIA_BASE": self.directory / "data",
            "RABBITMQ_LOG_BASE": self.directory,
            "RABBITMQ_LOGS": "-",
            # The start script then becomes the Erlang machine, instead of waiting for it.
            "RUNNING_UNDER_SYSTEMD": "true",
        }
        with self.log_path.open("ab") as log:
            return subprocess.Popen(
                [prefix / command[0], *command[1:]],
                cwd=self.directory,
                env={name: str(value) for name, value in environment.items()},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def start(self):
        assert self.process is None, "RabbitMQ is running already"
        if self._mapper is None:
            # Erlang would start one that listens everywhere, and outlives us.
            self._mapper = self._spawn("bin/epmd", "-address", HOST)
            wait_until(lambda: _listens(self._mapper_port), "epmd to listen")
        since = len(self.log)
        self.process = self._spawn("lib/rabbitmq/sbin/rabbitmq-server")

        def ready():
            assert self.process.poll() is None, f"RabbitMQ exited:\n{self.log[-4000:]}"
            return "Server startup complete" in self.log[since:]

        wait_until(ready, "RabbitMQ to start", 3 * PATIENCE)
        return self

    def kill(self):
        if self.process is not None:
            process, self.process = self.process, None
            process.kill()
            process.wait()

    def stop(self):
        try:
            if self.process is not None:
                self.process.terminate()
                self.process.wait(PATIENCE)
        finally:
            self.kill()
