"""What a running broker takes from the machine."""

import functools
import os
import re
from pathlib import Path

from .broker import BINARY

KIB, MIB = 1 << 10, 1 << 20


@functools.cache
def sanitized():
    """A sanitizer's own memory would drown the broker's."""
    return re.search(rb"__[at]san_init", BINARY.read_bytes()) is not None


def memory(broker, field="VmRSS"):
    """Resident bytes; with "VmHWM", the most that there have been."""
    status = Path(f"/proc/{broker.process.pid}/status").read_text()
    return int(re.search(rf"{field}:\s*(\d+) kB", status)[1]) * KIB


def cpu_seconds(broker):
    fields = Path(f"/proc/{broker.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def descriptors(broker):
    return len(os.listdir(f"/proc/{broker.process.pid}/fd"))


def disk(broker):
    """Bytes in its data folder."""
    total = 0
    for entry in os.scandir(broker.data / "reprise"):
        try:
            total += entry.stat().st_blocks * 512
        except FileNotFoundError:
            continue
    return total
