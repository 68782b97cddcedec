"""Java clients that play one story while a test acts on the broker: see java/jms/suite/Program.java."""

import contextlib
import subprocess

from . import java
from .support import PATIENCE


def finish(process):
    """Lets the story go on to its end, and returns what it has printed."""
    output, _ = process.communicate("\n", timeout=2 * PATIENCE)
    assert process.returncode == 0
    return output


class Program:
    def __init__(self, project, main):
        self._names = (project, main)

    def run(self, *arguments, **options):
        return java.run(*self._names, *arguments, **options)

    @contextlib.contextmanager
    def start(self, *arguments):
        command = java.command(*self._names, *arguments)
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
            try:
                yield process
            finally:
                process.kill()

    def restart_under(self, broker, *arguments, kill):
        """Restarts the broker where the story pauses."""
        with self.start(*arguments) as process:
            assert process.stdout.readline() == "paused\n"
            broker.restart(kill=kill)
            finish(process)
