"""The real binary, as a server and as a command."""

import json
import os
import re
import signal
import subprocess
from pathlib import Path

from .instance import Instance
from .support import PATIENCE, TESTS, run_tool, wait_until

BINARY = Path(os.environ.get("REPRISE") or TESTS.parent / "build" / "reprise").resolve()

_SANITIZER_REPORT = re.compile(r"(ERROR|WARNING): \w+Sanitizer|: runtime error: ")


def reprise(*arguments, check=True, timeout=PATIENCE, **options):
    """Runs the command to its end. Returns `subprocess.run`'s result, with text output."""
    result = run_tool([BINARY, *arguments], check=check, timeout=timeout, **options)
    assert not _SANITIZER_REPORT.search(result.stderr), result.stderr
    return result


class Broker(Instance):
    """`reprise run` on an instance. Leaving its `with` block stops it and checks how it ended.

    `arguments` follow `run FILE`, `environment` adds variables, and `wrapper` is a command to run it under.
    """

    def __init__(self, directory, arguments=(), environment=None, wrapper=(), **options):
        super().__init__(directory, **options)
        self.arguments = list(arguments)
        self.environment = dict(environment or {})
        self.wrapper = list(wrapper)
        self.log_path = self.directory / "broker.log"
        self.log_path.touch()
        self.process = None
        self._commands = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            for command in self._commands:
                command.kill()
                command.communicate()
            self.stop()
        finally:
            self.release_ports()
            # pytest shows this for a test that failed.
            print(f"--- the end of {self.log_path}\n{self.log[-4000:]}")

    @property
    def log(self):
        """All that it has logged, over every start."""
        return self.log_path.read_text(errors="replace")

    def wait_for_log(self, pattern, since=0):
        """Waits for a regular expression to match the log from character `since` on; returns the match."""

        def found():
            ended = self.process.poll() is not None
            match = re.search(pattern, self.log[since:], re.MULTILINE)
            assert match or not ended, (
                f"the broker exited with {self.process.returncode}:\n{self.log[since:]}"
            )
            return match

        return wait_until(found, f"{pattern!r} in {self.log_path}")

    def start(self, wait=True):
        assert self.process is None, "the broker is running already"
        since = len(self.log)
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(
                [str(word) for word in (*self.wrapper, BINARY, "run", self.config, *self.arguments)],
                cwd=self.directory,
                env={**os.environ, **self.environment},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        if wait:
            self.wait_for_log(r"\bready\b", since)
        return self

    def wait_for_exit(self):
        """Returns the exit status, for a broker that is expected to end."""
        process, self.process = self.process, None
        try:
            process.wait(PATIENCE)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
            raise AssertionError(f"the broker did not end:\n{self.log[-4000:]}") from None
        log = self.log
        report = _SANITIZER_REPORT.search(log)
        assert not report, log[max(report.start() - 200, 0) :][:8000]
        return process.returncode

    def _end(self, signal_number, expected):
        if self.process is not None:
            self.process.send_signal(signal_number)
            status = self.wait_for_exit()
            assert status == expected, f"the broker exited with {status}:\n{self.log[-4000:]}"

    def stop(self):
        self._end(signal.SIGTERM, 0)

    def kill(self):
        self._end(signal.SIGKILL, -signal.SIGKILL)

    def restart(self, kill=False):
        if kill:
            self.kill()
        else:
            self.stop()
        return self.start()

    def reload(self, **options):
        """Rewrites the files with these options, sends SIGHUP, and returns the log up to the verdict."""
        since = len(self.log)
        self.configure(**options)
        self.process.send_signal(signal.SIGHUP)
        self.wait_for_log(r"reloaded|reload failed", since)
        return self.log[since:]

    def _connecting(self, arguments, user):
        users = self.options.get("users") or {}
        user = user or next(iter(users), None)
        login = ["--user", user, "--password", users[user][0]] if user else []
        return [str(word) for word in (*arguments, "--url", self.url, *login)]

    def cli(self, *arguments, user=None, **options):
        """Runs a command against this broker, as `user` or else as the first of its users."""
        return reprise(*self._connecting(arguments, user), **options)

    def spawn(self, *arguments, user=None):
        """The same in the background, with piped text output. It is killed with the broker at the latest."""
        command = subprocess.Popen(
            [BINARY, *self._connecting(arguments, user)],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self._commands.append(command)
        return command

    def stats(self):
        """`queue stat`, as {name: row}."""
        return {row["name"]: row for row in json.loads(self.cli("queue", "stat", "--json").stdout)}

    def wait_for_queue(self, name, **expected):
        """Waits until the queue's row has these values, such as messages=0, and returns the row."""
        seen = {}

        def matches():
            seen.update(self.stats().get(name, {}))
            return seen and all(seen[key] == value for key, value in expected.items())

        try:
            wait_until(matches, f"{name} to have {expected}")
        except AssertionError as error:
            raise AssertionError(f"{error}; last seen: {seen}") from None
        return seen
