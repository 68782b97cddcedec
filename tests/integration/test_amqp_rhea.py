"""AMQP 1.0 with rhea, over TCP and WebSocket. The cases are in js/rhea_cases.js."""

import json
import re

import pytest

from harness import TESTS, node

CASES = re.findall(r"^  async (\w+)\(", (TESTS / "js" / "rhea_cases.js").read_text(), re.MULTILINE)


@pytest.fixture(scope="module")
def failures(make_module_broker):
    settings = {"#": {"max-delivery-attempts": 2, "dead-letter-address": "DEAD"}}
    broker = make_module_broker(queues=["DEAD"], settings=settings)
    return json.loads(node.run("rhea_cases.js", broker.port, *CASES).stdout)


@pytest.mark.parametrize("case", CASES)
def test_case(failures, case):
    assert failures[case] is None, failures[case]
