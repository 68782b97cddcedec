"""The cases that tests/compare also plays against RabbitMQ. They are in harness/amqp091_suite.py."""

import pytest

from harness import amqp091_suite


@pytest.fixture(scope="module")
def shared_broker(make_module_broker):
    return make_module_broker(**amqp091_suite.BROKER)


@pytest.mark.parametrize("name", amqp091_suite.CASES)
def test_case(shared_broker, name):
    amqp091_suite.play(name, shared_broker)
