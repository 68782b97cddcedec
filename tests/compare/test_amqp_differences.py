"""The differences from Artemis that docs/amqp.md lists, each observed on both brokers."""

import time

import pytest
from proton import Message

from harness.amqp_wire import Wire, composite, section
from harness.artemis import Artemis

HELLO = section(0x77, "hello")


def comes_again(wire):
    """Whether the one message of link 1 is delivered again within a second."""
    time.sleep(1)
    wire.flow(handle=1, count=wire.transfers_seen, credit=1, drain=True)
    return wire.read().kind == "transfer"


def declare(wire):
    wire.producer(2, None, target=composite("coordinator"))
    return wire.publish(2, section(0x77, composite("declare"))).id


def discharge(wire, transaction, fail):
    wire.transfer(2, section(0x77, composite("discharge", id=transaction, fail=fail)))
    while wire.expect("disposition").role is not True:
        pass


def hold_one(wire, queue, payload=HELLO):
    wire.publish(0, payload)
    wire.consumer(1, queue, 1)
    return wire.take()


def ttl_is_what_is_left(wire, queue):
    wire.publish(0, Message("hello", ttl=100).encode())
    time.sleep(0.1)
    wire.consumer(1, queue, 1)
    return wire.take().message.ttl < 100


def settling_without_an_outcome_returns_it(wire, queue):
    wire.settle(hold_one(wire, queue).id, None)
    return comes_again(wire)


def rollback_returns_an_unsettled_delivery(wire, queue):
    held, transaction = hold_one(wire, queue), declare(wire)
    state = composite("transactional", id=transaction, outcome=composite("accepted"))
    wire.settle(held.id, state, settled=False)
    discharge(wire, transaction, fail=True)
    return comes_again(wire)


def any_outcome_can_be_committed(wire, queue):
    held, transaction = hold_one(wire, queue), declare(wire)
    wire.settle(held.id, composite("transactional", id=transaction, outcome=composite("released")))
    discharge(wire, transaction, fail=False)
    return comes_again(wire)


def a_string_must_be_utf8(wire, _):
    return wire.publish(0, b"\0\x53\x77\xa1\x02\xc3\x28").kind == "rejected"


def sections_must_be_in_order(wire, _):
    return wire.publish(0, HELLO + section(0x70, [])).kind == "rejected"


def a_missing_temporary_queue_is_refused(wire, queue):
    target = composite("target", address=f"{queue}-gone", capabilities="temporary-queue")
    wire.send("attach", name="late", handle=1, role=False, target=target, count=0)
    return wire.expect("attach").target is None


DIFFERENCES = [
    ttl_is_what_is_left,
    settling_without_an_outcome_returns_it,
    rollback_returns_an_unsettled_delivery,
    any_outcome_can_be_committed,
    a_string_must_be_utf8,
    sections_must_be_in_order,
    a_missing_temporary_queue_is_refused,
]


@pytest.fixture(scope="module")
def brokers(make_module_broker, tmp_path_factory):
    with Artemis(tmp_path_factory.mktemp("artemis")) as artemis:
        yield {"reprise": make_module_broker(), "artemis": artemis.start()}


@pytest.mark.parametrize("observe", DIFFERENCES)
def test_difference(brokers, observe):
    seen = {}
    for name, broker in brokers.items():
        with Wire(broker.port) as wire:
            wire.open().producer(0, observe.__name__)
            seen[name] = observe(wire, observe.__name__)
    assert seen == {"reprise": True, "artemis": False}
