"""The JMS suite over OpenWire, and the cases that only Classic has, with a 6.x and a 5.x client."""

import os

import pytest

from harness import java, jms_suite

FACTORY = "ClassicFactory"
# The suite's retries need not wait the client's second.
OPTIONS = "?jms.redeliveryPolicy.initialRedeliveryDelay=10&jms.redeliveryPolicy.redeliveryDelay=10"
NOT_FOR_CLASSIC = {
    "XaCases.duplicateBranch",  # the client does not pass the flags of start(), so that this is a join
    "XaCases.branchTimesOut",  # it has no setTransactionTimeout()
    "AcknowledgeCases.poisonIsDeadLettered",  # it expects the consumer to stay open: see RetryCases
}
GROUPS = (*jms_suite.STANDARD, "XaCases", "ClassicCases", "RetryCases")
CASES = [case for case in jms_suite.cases(*GROUPS) if case not in NOT_FOR_CLASSIC]
SETTINGS = {
    **jms_suite.BROKER["settings"],
    "limit2.#": {"max-delivery-attempts": 2, "dead-letter-address": "DEAD"},
    "limit9.#": {"max-delivery-attempts": 9, "dead-letter-address": "DEAD"},
    "fail.#": {"max-size-bytes": 100_000, "address-full-policy": "FAIL"},
    "block.#": {"max-size-bytes": 100_000, "address-full-policy": "BLOCK"},
}
RETRY = {"slow.#": {"ack-timeout": 1000}}


def classpath(project):
    """The classes of tests/java/openwire, on the client that the pom of `project` names."""
    return os.pathsep.join([java.classpath("openwire").split(os.pathsep)[0], java.classpath(project)])


@pytest.fixture(scope="module", params=["openwire", "openwire-5"], ids=["6.4", "5.19"])
def failures(request, make_module_broker):
    broker = make_module_broker(queues=jms_suite.BROKER["queues"], settings=SETTINGS, retry=RETRY)
    return jms_suite.run(classpath(request.param), FACTORY, broker.url + OPTIONS, CASES, jvm=["-Xmx512m"])


@pytest.mark.parametrize("case", CASES)
def test_jms(failures, case):
    assert failures[case] is None, failures[case]
