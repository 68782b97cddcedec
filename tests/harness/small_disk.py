"""A file system that really fills: a tmpfs in a mount namespace of its own, which nothing else sees."""

import contextlib
import os
import subprocess
from pathlib import Path

import pytest


class SmallDisk:
    """Mounted over `folder` for programs that run under `wrapper`; for the test, it is at `path`.

    It lasts until the `with` block ends. The test is skipped where mounting is not allowed.
    """

    def __init__(self, folder, size):
        folder.mkdir(parents=True, exist_ok=True)
        as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
        script = 'mount -t tmpfs -o "size=$1" tmpfs "$2" && echo mounted && read -r _'
        self._keeper = subprocess.Popen(
            ["unshare", *as_root, "--mount", "sh", "-c", script, "sh", str(size), folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        if (answer := self._keeper.stdout.readline().strip()) != "mounted":
            self._keeper.communicate()
            pytest.skip(f"cannot mount a tmpfs: {answer}")
        as_user = ["--user", "--preserve-credentials"] if as_root else []
        self.wrapper = ["nsenter", "--target", self._keeper.pid, "--mount", *as_user]
        self.path = Path(f"/proc/{self._keeper.pid}/root{folder.resolve()}")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._keeper.communicate()

    def free(self):
        status = os.statvfs(self.path)
        return status.f_bavail * status.f_frsize

    def fill(self):
        """Takes every byte that is left, as another program would. Returns the file."""
        hog = self.path / "hog"
        with open(hog, "ab", buffering=0) as file, contextlib.suppress(OSError):
            while True:
                file.write(bytes(1 << 16))
        return hog
