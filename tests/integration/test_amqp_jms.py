"""AMQP 1.0 with Qpid JMS: the JMS suite, and java/qpid/QpidCases.java."""

import pytest

from harness import jms_suite, qpid_suite

CASES = qpid_suite.CASES + jms_suite.cases("QpidCases")


@pytest.fixture(scope="module")
def failures(make_module_broker):
    broker = make_module_broker(
        queues=[*jms_suite.BROKER["queues"], "STALE"],
        settings={
            **jms_suite.BROKER["settings"],
            "strict.#": {"max-delivery-attempts": 1},
            "stale.#": {"expiry-address": "STALE"},
        },
        retry={"strict.#": {"count-release": True}},
    )
    return qpid_suite.run(broker, CASES)


@pytest.mark.parametrize("case", CASES)
def test_case(failures, case):
    assert failures[case] is None, failures[case]
