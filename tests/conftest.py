"""The fixtures that every test may use. README.md describes them."""

import contextlib

import pytest

pytest.register_assert_rewrite("harness")

from harness import Broker, clients  # noqa: E402


def _brokers(tmp_path_factory):
    with contextlib.ExitStack() as stack:

        def make(start=True, **options):
            broker = stack.enter_context(Broker(tmp_path_factory.mktemp("broker"), **options))
            return broker.start() if start else broker

        yield make


@pytest.fixture
def make_broker(tmp_path_factory):
    """Starts brokers with the options of `Instance`; each must stop cleanly after the test."""
    yield from _brokers(tmp_path_factory)


@pytest.fixture(scope="module")
def make_module_broker(tmp_path_factory):
    """The same, for a broker that a module's tests share."""
    yield from _brokers(tmp_path_factory)


@pytest.fixture
def broker(make_broker):
    """A running broker with default settings and security off."""
    return make_broker()


@pytest.fixture(scope="session")
def adapters():
    """Every client adapter by name. One that needs a process starts it at first use."""
    found = {name: adapter() for name, adapter in clients.discover().items()}
    yield found
    for adapter in found.values():
        adapter.close()
