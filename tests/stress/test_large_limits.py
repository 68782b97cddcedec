"""The limits that take too long to reach in tests/integration/test_limits.py."""

import pytest

from harness import usage
from harness.usage import MIB


@pytest.mark.parametrize("beyond", [0, 1])
def test_a_transaction_of_a_million_messages(make_broker, beyond):
    broker = make_broker(queues=["work"])
    count = 1_000_000 + beyond
    options = ["--message-count", count, "--commit-interval", count, "--message", "x"]
    result = broker.cli("producer", "--destination", "work", *options, check=not beyond, timeout=300)
    assert ("1000000" in result.stderr) == bool(beyond)
    assert broker.stats()["work"]["messages"] == (0 if beyond else count)
    assert usage.memory(broker, "VmHWM") <= 320 * MIB


@pytest.mark.parametrize("beyond", [0, 1])
def test_a_body_of_2000_mib(make_broker, tmp_path, beyond):
    broker = make_broker(queues=["work"])
    with open(tmp_path / "body", "wb") as file:
        file.truncate(2000 * MIB + beyond)
    result = broker.cli(
        "producer", "--destination", "work", "--file", file.name, check=not beyond, timeout=600
    )
    assert ("2000" in result.stderr) == bool(beyond)
    assert broker.stats()["work"]["messages"] == 1 - beyond
    assert usage.memory(broker, "VmHWM") <= 64 * MIB
    broker.cli("queue", "purge", "work")
