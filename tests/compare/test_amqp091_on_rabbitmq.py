"""The AMQP 0-9-1 suite against the real RabbitMQ: every reply, error text and header must equal ours."""

import pytest

from harness import amqp091_suite
from harness.rabbitmq import RabbitMQ


@pytest.fixture(scope="module")
def rabbitmq(tmp_path_factory):
    with RabbitMQ(tmp_path_factory.mktemp("rabbitmq")) as node:
        yield node.start()


@pytest.fixture(scope="module")
def reprise(make_module_broker):
    return make_module_broker(**amqp091_suite.BROKER)


@pytest.mark.parametrize("name", amqp091_suite.CASES)
def test_case(reprise, rabbitmq, name):
    assert amqp091_suite.play(name, reprise) == amqp091_suite.play(name, rabbitmq)
