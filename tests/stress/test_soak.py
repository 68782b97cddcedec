"""Memory, descriptors and disk use level off under a steady load, although a few old messages stay."""

import itertools
import json
import os
import statistics
import time

from load import LOGIN, OPTIONS, Load, audit, take_all

from harness import native, usage
from harness.usage import MIB

SECONDS = int(os.environ.get("SOAK_SECONDS", 1200))
SAMPLES = 240
# What each may gain from the second quarter of the run to the last.
SLACK = {usage.memory: 2 * MIB, usage.descriptors: 4, usage.disk: 32 * MIB}


def test_soak(make_broker, adapters):
    broker = make_broker(**OPTIONS)
    samples = {measure: [] for measure in SLACK}
    progress = []
    old = [f"old {number}".encode() for number in range(SAMPLES)]
    pace = ["--rate", 1000, "--duration", SECONDS, "--receive-timeout", 60000]
    bulk = broker.spawn("perf", *pace, "--fail-times", 1, "--json")
    with Load(broker, adapters, rate=5, seconds=2 * SECONDS) as load:
        start = time.monotonic()
        for number, body in enumerate(old, 1):
            time.sleep(max(start + SECONDS * number / SAMPLES - time.monotonic(), 0))
            with native.connect(broker, *LOGIN) as client:
                client.publish("old", body)
            for data in take_all(broker, "DLQ"):
                load.ledger.buried(data)
            for measure, values in samples.items():
                values.append(measure(broker))
            progress.append(load.progress())
    output, errors = bulk.communicate()
    assert bulk.returncode == 0, errors
    print(json.loads(output))

    quarters = {}
    for measure, values in samples.items():
        parts = [values[at : at + SAMPLES // 4] for at in range(0, SAMPLES, SAMPLES // 4)]
        quarters[measure] = [statistics.median(part) for part in parts]
        print(f"{measure.__name__}: medians {quarters[measure]}, peaks {[max(part) for part in parts]}")
    audit(broker, load.ledger)
    assert take_all(broker.restart(), "old") == old
    marks = [progress[at] for at in range(SAMPLES // 8 - 1, SAMPLES, SAMPLES // 8)]
    for before, after in itertools.pairwise(marks):
        assert [work for work in after if after[work] == before[work]] == [], "a client has stopped"
    for measure, medians in quarters.items():
        assert medians[3] <= medians[1] + SLACK[measure], measure.__name__
