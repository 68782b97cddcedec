"""A disk that really fills: producers wait or get an error, consumers drain, and the broker resumes unaided.

`make stress` runs these with DISK_MIB=256.
"""

import contextlib
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import bare, native, wait_until
from harness.native import Code, NativeError
from harness.small_disk import SmallDisk
from harness.usage import KIB, MIB
from harness.web import Web

SIZE = int(os.environ.get("DISK_MIB", 16)) * MIB
BODY = 100 * KIB
TOO_MANY = 3 * SIZE // BODY // 2


@pytest.fixture
def on_small_disk(make_broker):
    with contextlib.ExitStack() as stack:

        def start(**settings):
            # The usual credit is for more than this disk holds, and what is sent on it is refused at last.
            credit = "amqpCredits=2;amqpLowCredits=1"
            broker = make_broker(
                start=False, queues=["work", "DLQ"], settings={"#": settings}, http=True, acceptor=credit
            )
            disk = stack.enter_context(SmallDisk(broker.data, SIZE))
            broker.wrapper = disk.wrapper
            return broker.start(), disk

        yield start


def body(number):
    return f"{number:08}".encode() * (BODY // 8)


def takes_messages(broker):
    return Web(broker).get("/ready/producers").status == 200


def fill_until_refused(broker):
    with native.connect(broker) as client:
        for count in range(TOO_MANY):
            try:
                client.publish("work", body(count))
            except NativeError as error:
                assert error.code == Code.FULL
                return count
    raise AssertionError("the disk never filled")


def drain(broker, count, queue="work", outcome="ack"):
    with native.connect(broker) as client:
        subscription = client.subscribe(queue, credit=20)
        for number in range(count):
            delivery = subscription.receive()
            assert delivery.body == body(number)
            subscription.settle(delivery, outcome)
        subscription.close()


@pytest.mark.parametrize("protocol", bare.PROTOCOLS)
def test_a_producer_waits_and_goes_on_once_a_consumer_has_drained(on_small_disk, protocol):
    broker, _ = on_small_disk()
    with ThreadPoolExecutor() as pool, bare.PROTOCOLS[protocol](broker.port) as client:
        sending = pool.submit(lambda: [client.send("work", body(number)) for number in range(TOO_MANY)])
        wait_until(lambda: sending.done() or not takes_messages(broker), "the disk to fill")
        assert not sending.done(), sending.result()
        assert broker.stats()["work"]["bytes"] > SIZE / 2
        drain(broker, TOO_MANY)
        sending.result()


@pytest.mark.parametrize("protocol", bare.PROTOCOLS)
def test_a_producer_is_refused_until_there_is_room(on_small_disk, protocol):
    broker, _ = on_small_disk(**{"disk-full-policy": "FAIL"})
    count = fill_until_refused(broker)
    with bare.PROTOCOLS[protocol](broker.port) as client, pytest.raises(bare.Refused):
        client.send("work", body(count))
    drain(broker, count)
    wait_until(lambda: takes_messages(broker), "room")
    with bare.PROTOCOLS[protocol](broker.port) as client:
        client.send("work", body(0))
    assert broker.stats()["work"]["messages"] == 1


def test_a_full_broker_restarts_and_dead_letters(on_small_disk):
    broker, _ = on_small_disk(**{"disk-full-policy": "FAIL", "dead-letter-address": "DLQ"})
    count = fill_until_refused(broker)
    for kill in True, False, True, True:
        assert broker.restart(kill).stats()["work"]["messages"] == count
    drain(broker, count, outcome="reject")
    drain(broker.restart(kill=True), count, "DLQ")
    wait_until(lambda: takes_messages(broker), "room")


@pytest.mark.parametrize("restart", [False, True])
def test_consumers_go_on_when_something_else_takes_every_byte(on_small_disk, restart):
    broker, disk = on_small_disk(**{"disk-full-policy": "FAIL"})
    count = SIZE // BODY // 8
    with native.connect(broker) as client:
        client.publish_all("work", map(body, range(count)))
    hog = disk.fill()
    assert disk.free() == 0
    if restart:
        broker.restart(kill=True)
    wait_until(lambda: not takes_messages(broker), "the broker to notice")
    drain(broker, count)
    hog.unlink()
    wait_until(lambda: takes_messages(broker), "room")
    with native.connect(broker) as client:
        client.publish("work", "again")
    assert broker.restart(kill=True).stats()["work"]["messages"] == 1


def test_a_message_larger_than_the_disk_is_refused_and_leaves_nothing(on_small_disk):
    broker, _ = on_small_disk()
    with native.connect(broker) as client:
        with pytest.raises(NativeError, match="disk"):
            client.publish("work", bytes(SIZE + MIB))
        wait_until(lambda: takes_messages(broker), "room")
        client.publish("work", bytes(SIZE // 4))
