"""The JMS suite with Qpid JMS against the real Artemis, which must pass what Reprise passes."""

import pytest

from harness import jms_suite, qpid_suite
from harness.artemis import Artemis


@pytest.fixture(scope="module")
def failures(tmp_path_factory):
    with Artemis(tmp_path_factory.mktemp("artemis"), **jms_suite.BROKER) as artemis:
        return qpid_suite.run(artemis.start(), [*qpid_suite.CASES, qpid_suite.NOT_WITH_QPID])


@pytest.mark.parametrize("case", qpid_suite.CASES)
def test_case(failures, case):
    assert failures[case] is None, failures[case]


def test_a_listener_that_throws_spends_no_attempt_there_either(failures):
    assert "expected a2 but got a1" in failures[qpid_suite.NOT_WITH_QPID]
