"""The JMS suite over Core, with the oldest and the newest client that are promised."""

import pytest

from harness import core_suite


@pytest.fixture(scope="module", params=["core", "core-oldest"], ids=["2.57", "2.29"])
def failures(request, make_module_broker):
    return core_suite.run(request.param, make_module_broker(**core_suite.BROKER))


@pytest.mark.parametrize("case", core_suite.CASES)
def test_jms(failures, case):
    assert failures[case] is None, failures[case]
