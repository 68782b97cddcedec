"""The scenario table against real Artemis. It must give what Reprise gives, or differ in a way named here."""

from dataclasses import replace

import pytest

from harness import scenarios
from harness.artemis import Artemis
from harness.scenarios import Result

# Artemis never delivers some of what the table waits for, so that this much is spent in full.
PATIENCE = 15
PROTOCOLS = ["core", "amqp", "stomp", "openwire"]
CASES = [case for case in scenarios.cases() if case.client.protocol in PROTOCOLS]


def gone_after_one_attempt(result):
    return result == Result([1])


def good_messages_die_too(result):
    return "killer" in result.dead and len(result.dead) > 1 and len(result.acked) < 99


def dead_after_one_attempt(result):
    return result.deliveries == [1] and len(result.dead) == 1 and not result.acked


def retried_early(result):
    return replace(result, waits_ms=[]) == Result([1, 2], dead=["bad"])


# By scenario and protocol: the deliberate difference of docs/redelivery.md, and what Artemis does instead.
NACK = "a STOMP NACK is a failure", gone_after_one_attempt
POISON = "max-delivery-attempts outranks an OpenWire client's own limit", dead_after_one_attempt
DIFFERENCES = {
    ("always_fail", "stomp"): NACK,
    ("fail_then_succeed", "stomp"): NACK,
    ("reject", "stomp"): NACK,
    ("restart", "stomp"): NACK,
    ("always_fail", "openwire"): POISON,
    ("fail_then_succeed", "openwire"): POISON,
    ("restart", "openwire"): POISON,
    ("restart", "amqp"): ("due times survive a restart", retried_early),
    ("release", "amqp"): ("what was handed back untried is not delayed", gone_after_one_attempt),
    **{("crash", name): ("crashes charge the culprit only", good_messages_die_too) for name in PROTOCOLS},
}


@pytest.fixture(scope="module")
def results(request, tmp_path_factory, adapters):
    chosen = scenarios.selected(request)
    with Artemis(tmp_path_factory.mktemp("artemis"), **scenarios.broker_options(chosen)) as artemis:
        artemis.start()
        return scenarios.play(chosen, artemis, adapters, adapters["stomp.py"], PATIENCE)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_scenario(results, case):
    result = results[case].result()
    name, artemis_way = DIFFERENCES.get((case.scenario.name, case.client.protocol), (None, None))
    # One more difference holds in every case: only Reprise's dead letters say why.
    same = replace(case.expected, why=None)
    # Whether Artemis charges the prefetch of a lost AMQP consumer depends on the client, and on a race.
    may_agree = not case.survives or (case.scenario.name, case.client.protocol) == ("crash", "amqp")
    if name is None or (may_agree and result == same):
        assert result == same
    else:
        assert artemis_way(result), f"expected the difference that {name}"
