"""The JMS suite over Core against a real Artemis: what it expects of Reprise is what Artemis does."""

import pytest

from harness import core_suite
from harness.artemis import Artemis


@pytest.fixture(scope="module")
def failures(tmp_path_factory):
    with Artemis(tmp_path_factory.mktemp("artemis"), **core_suite.BROKER) as artemis:
        return core_suite.run("core", artemis.start())


@pytest.mark.parametrize("case", core_suite.CASES)
def test_jms(failures, case):
    assert failures[case] is None, failures[case]
