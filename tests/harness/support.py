"""Waiting, ports and the cache of installed tools."""

import fcntl
import hashlib
import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

HOST = "127.0.0.1"
TESTS = Path(__file__).resolve().parent.parent
# Seconds to wait for something that must happen. Only a failing test waits this long.
PATIENCE = 60.0

_USER_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
CACHE = Path(os.environ.get("REPRISE_CACHE") or _USER_CACHE / "reprise-tests")


def wait_until(condition, what="the condition", timeout=PATIENCE):
    """Polls `condition` until it returns something true, and returns that."""
    deadline = time.monotonic() + timeout
    pause = 0.005
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout:g} s in vain for {what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
    return result


class Port:
    """A loopback port that stays ours until `close`.

    It is bound but never listened on. Linux then gives it to no other socket that asks for a free port,
    yet lets a server that sets SO_REUSEADDR listen on it, again and again.
    """

    def __init__(self):
        self._socket = socket.socket()
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._socket.bind((HOST, 0))
        self.number = self._socket.getsockname()[1]

    def close(self):
        self._socket.close()


def cached(name, inputs, build):
    """A folder that `build(folder)` has filled, once for these `inputs` (bytes), across processes."""
    digest = hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in inputs)).hexdigest()
    folder = CACHE / f"{name}-{digest[:16]}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "complete").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            build(folder)
            (folder / "complete").touch()
    return folder


def run_tool(command, check=True, timeout=600, **options):
    """Runs a program to its end with its output captured as text. A failure shows that output."""
    command = [str(word) for word in command]
    result = subprocess.run(command, capture_output=True, text=True, timeout=timeout, **options)
    if check and result.returncode != 0:
        shown = " ".join(word[:100] for word in command)
        raise AssertionError(f"{shown} exited with {result.returncode}:\n{result.stdout}{result.stderr}")
    return result
