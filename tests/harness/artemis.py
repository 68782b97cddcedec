"""A real Apache Artemis, to compare with. It serves Core, AMQP 1.0, STOMP and OpenWire, on loopback only."""

import json
import os
import subprocess

from . import java
from .broker import Broker
from .support import cached, run_tool

JVM = ["-Dfile.encoding=UTF-8", "-Dorg.slf4j.simpleLogger.log.org.apache.activemq.audit=off"]


class Artemis(Broker):
    """Takes the options of `Instance`, and stands in for a `Broker` where only clients and `stats` are used.

        with Artemis(tmp_path, queues=["work"], users={"alice": ("secret", ["admin"])}) as artemis:
            artemis.start()

    `arguments` go to the JVM, as in ["-Dname=value"].
    """

    def start(self, wait=True):
        assert self.process is None, "Artemis is running already"
        since = len(self.log)
        jvm = [
            *JVM,
            f"-Dartemis.instance={self.directory}",
            f"-Djava.security.auth.login.config={self.etc / 'login.config'}",
            *self.arguments,
        ]
        command = java.command("artemis", "Launcher", self.config, jvm=jvm)
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(
                command, cwd=self.directory, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log
            )
        if wait:
            self.wait_for_log(r"^launcher: ready", since)
        return self

    def wait_for_exit(self):
        self.process.stdin.close()
        with self.process.stdout:
            return super().wait_for_exit()

    def stop(self):
        if self.process is not None:
            status = self.wait_for_exit()
            assert status == 0, f"Artemis exited with {status}:\n{self.log[-4000:]}"

    def stats(self):
        """{name: row}, with `address`, `messages`, `scheduled`, `delivering` and `consumers`."""
        self.process.stdin.write(b"\n")
        self.process.stdin.flush()
        return {row["name"]: row for row in json.loads(self.process.stdout.readline())}


def artemis_script():
    """The `artemis` command of the real distribution, unpacked at first use."""
    [archive] = java.jars("artemis-cli")

    def unpack(folder):
        run_tool(["tar", "--no-same-owner", "-xzf", archive, "-C", folder])

    [script] = cached("artemis-cli", [os.path.basename(archive).encode()], unpack).glob("*/bin/artemis")
    return script
