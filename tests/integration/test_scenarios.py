"""The same attempts, waits and dead letter through every client. The table is in harness/scenarios.py."""

import pytest

from harness import scenarios


@pytest.fixture(scope="module")
def results(request, make_module_broker, adapters):
    chosen = scenarios.selected(request)
    broker = make_module_broker(**scenarios.broker_options(chosen))
    return scenarios.play(chosen, broker, adapters, observer=adapters["native"])


@pytest.mark.parametrize("case", scenarios.cases(), ids=str)
def test_scenario(results, case):
    assert results[case].result() == case.expected
