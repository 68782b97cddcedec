"""Keeps every thread busy at once. It means most under ThreadSanitizer, whose report fails any test."""

import os
import time

from load import LOGIN, OPTIONS, Load, audit

from harness import native
from harness.web import Web

SECONDS = int(os.environ.get("THREADS_SECONDS", 60))


def test_compaction_reads_and_logins_under_load(make_broker, adapters):
    broker = make_broker(**OPTIONS, http=True)
    packs = set()
    with Load(broker, adapters, rate=10, seconds=10 * SECONDS) as load:
        deadline = time.monotonic() + SECONDS
        while time.monotonic() < deadline or not packs:
            assert time.monotonic() < deadline + 4 * SECONDS, "there was no compaction"
            # A backlog beyond the cache is read from disk, and the old message gets its segment packed.
            with native.connect(broker, *LOGIN) as client:
                client.publish("old", "stays")
            sizes = ["--message-count", 2000, "--message-size", "16K"]
            broker.cli("perf", "--consumers", 0, *sizes, "--receive-timeout", 60000)
            broker.cli("perf", "--producers", 0)
            assert Web(broker, LOGIN).metrics()
            assert Web(broker, ("app", "wrong")).get("/metrics").status == 401
            assert "reloaded" in broker.reload()
            packs.update(broker.data.glob("reprise/*.pack"))
    print(f"{len(packs)} packs were seen")
    audit(broker.restart(), load.ledger)
