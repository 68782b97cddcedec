"""Each retry-setting, through every client that can express it, and switched on by a reload."""

import time

import proton

from harness.clients import Can, ClientError
from harness.clients.amqp import flush
from harness.scenarios import FOR_EVER_MS, QUIET
from harness.stories import Stories, able, history

story = Stories()
EVERY = able()
RELOAD = ["native", "stomp.py"]
WISHING = ["native", "proton", "stomp.py"]


def fail_with_wish(scene, delay_ms):
    """Fails the next message, asking for this wait. Returns when that was."""
    if scene.client == "native":
        client = scene.native()
        subscription = client.subscribe("work", replenish=False)
        scene.switch_on()
        delivery, now = subscription.receive(), time.monotonic()
        subscription.fail(delivery, delay_ms=delay_ms)
        client.sync()
        return now
    consumer = scene.consume()
    handle, now = consumer.receive().handle, time.monotonic()
    if scene.client == "stomp.py":
        consumer._client.answer("NACK", handle, {"delay": delay_ms})
    else:
        handle.local.failed = True
        handle.local.annotations = {proton.symbol("x-opt-delivery-delay"): delay_ms}
        handle.update(proton.Delivery.MODIFIED)
        handle.settle()
    consumer.close()
    return now


@story("native", "proton", "artemis-jms", retry={"ack-timeout": 2000}, reload=["native"])
def progress_signals_keep_a_long_job_alive(scene):
    consumer = scene.consume()
    scene.send("long")
    delivery = scene.take(consumer, "long")

    def signal(_):
        if scene.client == "native":
            consumer._subscription.working()
        elif scene.client == "proton":
            delivery.handle.update(proton.Delivery.RECEIVED)
            flush(consumer._connection)
        else:
            assert consumer.receive(0.01) is None

    scene.work_steadily(signal, count=15, pause=0.2, timeout=2)
    # After a time-out this would come too late to remove the message.
    consumer.ack(delivery)
    scene.holds("work", 0)
    assert scene.dead(0) == []


@story(*EVERY, retry={"outage-breaker": True}, reload=RELOAD)
def an_outage_costs_no_message(scene):
    bodies = {f"job {number}" for number in range(20)}
    consumer = scene.consume()
    scene.send(*bodies)
    # Without the breaker, 1.5 s of this would use up every attempt.
    delivery = consumer.receive()
    end = time.monotonic() + 1.5
    while time.monotonic() < end or not scene.broker.stats()["work"]["breaker_open"]:
        consumer.fail(delivery)
        delivery = consumer.receive()
    while bodies:
        bodies.remove(delivery.message.data.decode())
        consumer.ack(delivery)
        delivery = consumer.receive() if bodies else None
    scene.holds("work", 0, breaker_open=False)
    assert scene.dead(0) == []


@story(*EVERY, retry={"outage-breaker": True})
def the_breaker_lets_a_lone_poison_die_on_schedule(scene):
    scene.send("poison")
    scene.exhaust(scene.consume(), "poison")
    assert scene.death() == ("poison", "attempts", 3)


@story(
    "native", policy={"max-delivery-attempts": 2}, retry={"outage-breaker": True, "outage-breaker-grace": 300}
)
def a_queue_of_nothing_but_poison_does_not_stay_shut(scene):
    scene.send(*["poison"] * 10)
    consumer = scene.consume()
    deadline = time.monotonic() + 120
    while scene.broker.stats()["DLQ"]["messages"] == 0:
        assert time.monotonic() < deadline
        while delivery := consumer.receive(0.2):
            consumer.fail(delivery)
    assert scene.broker.stats()["work"]["messages"] < 10


@story(*EVERY, policy={"redelivery-delay": 0}, retry={"ack-timeout": 500}, reload=RELOAD)
def a_silent_consumer_loses_its_message_and_its_late_ack_does_no_harm(scene):
    silent = scene.consume()
    sent = time.monotonic()
    scene.send("slow")
    late = scene.take(silent, "slow")
    watcher = scene.native().subscribe("work")
    again = watcher.receive()
    scene.assert_waited(sent, 500)
    watcher.reject(again)
    assert again.deliveries == 2
    try:
        silent.ack(late)
    except ClientError as error:
        # It puts a message into its transaction on receipt, so that the commit has to fail.
        assert scene.client == "qpid-jms" and "ack-timeout" in str(error)
    watcher.close()
    [letter] = scene.dead()
    assert [line[1] for line in history(letter)] == ["lost", "reject"]
    scene.send("next")
    scene.take(silent, "next")


@story(*able(Can.RELEASE), retry={"count-release": True}, reload=["native", "proton"])
def count_release_makes_a_release_a_failure(scene):
    consumer = scene.consume()
    scene.send("bad")
    scene.exhaust(consumer, "bad", "release")
    assert scene.death() == ("bad", "attempts", 3)


@story(*EVERY, policy={"max-delivery-attempts": 1}, retry={"count-release": True})
def count_release_leaves_an_orderly_close_free(scene):
    scene.send("one", "two", "three")
    for body in "one", "two", "three":
        with scene.connect() as connection:
            consumer = connection.consume("work", prefetch=10)
            consumer.ack(scene.take(consumer, body))
            consumer.close()
    scene.holds("work", 0)
    assert scene.dead(0) == []


@story(*able(Can.REJECT), retry={"retry-rejected": True}, reload=RELOAD)
def retry_rejected_makes_a_reject_a_failure(scene):
    consumer = scene.consume()
    scene.send("bad")
    scene.exhaust(consumer, "bad", "reject")
    assert scene.death() == ("bad", "attempts", 3)


def declare_own_policy(scene):
    own = {"x-delivery-limit": 0, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "mine"}
    client = scene.native()
    client.declare("mine")
    client.declare("own", attributes=own)


@story(*EVERY)
def without_enforce_a_queues_arguments_win(scene):
    declare_own_policy(scene)
    scene.send("bad", to="own")
    consumer = scene.consume("own")
    consumer.fail(consumer.receive())
    assert scene.death("mine") == ("bad", "attempts", 1)


@story(*EVERY, retry={"enforce": True}, reload=RELOAD)
def enforce_outranks_a_queues_arguments(scene):
    declare_own_policy(scene)
    consumer = scene.consume("own")
    scene.send("bad", to="own")
    scene.exhaust(consumer, "bad")
    assert scene.death() == ("bad", "attempts", 3)
    scene.holds("mine", 0)


@story(*WISHING, policy={"redelivery-delay": FOR_EVER_MS})
def without_enforce_a_wished_delay_wins(scene):
    scene.send("soon")
    failed = fail_with_wish(scene, 700)
    scene.take(scene.consume(), "soon")
    scene.assert_waited(failed, 700)


@story(*WISHING, retry={"enforce": True}, reload=RELOAD)
def enforce_outranks_a_wished_delay(scene):
    scene.send("soon")
    failed = fail_with_wish(scene, FOR_EVER_MS)
    scene.take(scene.consume(), "soon")
    scene.assert_waited(failed, 200)


@story(*EVERY, policy={"redelivery-delay": FOR_EVER_MS})
def a_waiting_retry_holds_back_its_group(scene):
    consumer = scene.consume()
    scene.send("first", group="g")
    consumer.fail(scene.take(consumer, "first"))
    scene.holds("work", 1, scheduled=1)
    scene.send("second", group="g")
    assert consumer.receive(QUIET) is None
    scene.broker.cli("waiting", "release", "work")
    for body in "first", "second":
        consumer.ack(scene.take(consumer, body))


@story(*EVERY, policy={"redelivery-delay": FOR_EVER_MS}, retry={"keep-group-order": False}, reload=RELOAD)
def without_keep_group_order_the_group_goes_on(scene):
    consumer = scene.consume()
    scene.send("first", "second", group="g")
    consumer.fail(scene.take(consumer, "first"))
    consumer.ack(scene.take(consumer, "second"))
    scene.holds("work", 1, scheduled=1)


played, test_setting = story.fixture_and_test()
