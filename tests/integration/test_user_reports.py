"""Twenty-five things that users of other brokers have complained of, and what Reprise does instead.

The policy is 3 attempts, 200 and 400 ms apart, unless a story changes it. The slowest ones come first.
"""

import collections
import contextlib
import time

import pika

from harness import native, reprise, wait_until
from harness.clients import Can, ClientError, Message
from harness.clients.amqp091 import pika_connection
from harness.clients.openwire import ClassicJms
from harness.scenarios import FOR_EVER_MS, QUIET
from harness.stories import Stories, history

story = Stories()
ONE_A_PROTOCOL = ["native", "artemis-jms", "proton", "pika", "stomp.py", "classic-jms"]
HASTY_REAPER = "<address-queue-scan-period>50</address-queue-scan-period>"


@story("pika", retry={"outage-breaker": True})
def an_outage_of_ten_seconds_kills_none_of_a_thousand_but_a_lone_poison_dies(scene):
    pending = {str(number) for number in range(1000)}
    scene.send(*pending)
    consumer = scene.consume(prefetch=10)
    start, failures = time.monotonic(), []
    while (now := time.monotonic() - start) < 10:
        if delivery := consumer.receive(0.1):
            consumer.fail(delivery)
            failures.append(now)
    assert scene.broker.stats()["work"]["breaker_open"]
    assert len(failures) < 100
    scene.send("poison", *(good := [f"good {number}" for number in range(30)]))
    pending.update(good)
    poisoned = 0
    while pending or poisoned < 3:
        delivery = consumer.receive()
        if delivery.message.data == b"poison":
            consumer.fail(delivery)
            poisoned += 1
        else:
            consumer.ack(delivery)
            pending.remove(delivery.message.data.decode())
    assert scene.death() == ("poison", "attempts", 3)
    scene.holds("work", 0)


@story("native", "pika", retry={"ack-timeout": 2000})
def time_in_the_prefetch_buffer_is_not_processing_time(scene):
    consumer = scene.consume(prefetch=100)
    scene.send(*map(str, range(50)))

    def work(number):
        delivery = scene.take(consumer, str(number))
        assert delivery.deliveries == 1
        consumer.ack(delivery)

    scene.work_steadily(work, count=50, pause=0.1, timeout=2)
    scene.holds("work", 0)
    assert consumer.receive(QUIET) is None


@story("native", retry={"ack-timeout": 2000})
def a_long_job_that_signals_progress_is_delivered_once(scene):
    subscription = scene.native().subscribe("work", credit=2)
    scene.send("long")
    delivery = subscription.receive()
    scene.work_steadily(lambda _: subscription.working(), count=25, pause=0.2, timeout=2)
    subscription.ack(delivery)
    scene.holds("work", 0)
    assert subscription.receive(QUIET) is None


@story("pika", retry={"ack-timeout": 500})
def an_ack_after_the_timeout_does_not_close_the_channel(scene):
    consumer = scene.consume()
    scene.send("long")
    late = consumer.receive()
    scene.holds("work", 1, delivering=0)
    consumer.ack(late)
    again = scene.take(consumer, "long")
    assert again.deliveries == 2


def crash_on_the_killer(scene, prefetch, good, between=lambda crashes: None):
    """Restarts the consumer until the queue is empty. Returns what it acknowledged, and how often it died."""
    acked, crashes = set(), 0

    def busy():
        return scene.broker.stats()["work"]["messages"] > 0

    while busy():
        connection = scene.connect()
        consumer = connection.consume("work", prefetch)
        while (delivery := consumer.receive(0.2)) or busy():
            if delivery and delivery.message.data == b"killer":
                connection.crash()
                crashes += 1
                assert crashes <= 20
                between(crashes)
                break
            if delivery:
                consumer.ack(delivery)
                acked.add(delivery.message.data.decode())
    assert acked == set(good)
    assert scene.death() == ("killer", "attempts", 3)
    return crashes


@story("proton", "artemis-jms")
def prefetched_messages_do_not_pay_for_anothers_crash(scene):
    good = [f"good {number}" for number in range(99)]
    scene.send(*good[:10], "killer", *good[10:])
    crash_on_the_killer(scene, 100, good)


@story("native", "pika")
def a_message_that_kills_its_consumer_is_counted_across_a_restart(scene):
    scene.send("killer")

    def restart_once(crashes):
        scene.holds("work", int(crashes < 3), delivering=0)
        if crashes == 1:
            scene.broker.restart()

    assert crash_on_the_killer(scene, 1, [], restart_once) == 3


@story("native")
def waiting_retries_survive_the_brokers_death(scene):
    scene.send("soon", "late")
    client = scene.native()
    subscription = client.subscribe("work", credit=2, replenish=False)
    soon, late = subscription.receive(), subscription.receive()
    subscription.fail(late, delay_ms=600_000)
    subscription.fail(soon, delay_ms=1000)
    client.sync()

    def due():
        return max(item["due_ms"] for item in scene.json("waiting", "list", "work"))

    before = due()
    scene.broker.kill()
    time.sleep(2)
    scene.broker.start()
    consumer = scene.consume()
    delivery = scene.take(consumer, "soon")
    consumer.ack(delivery)
    assert delivery.deliveries == 2
    assert consumer.receive(QUIET) is None
    assert abs(due() - before) < 1000
    scene.broker.cli("waiting", "release", "work")
    assert scene.take(consumer, "late").deliveries == 2


@story("stomp.py")
def trying_later_is_no_duplicate_and_neither_is_a_replay(scene):
    client = scene.connect()._client
    client.send(
        "work",
        "once",
        {"_AMQ_DUPL_ID": "id-1", "amqp-message-id": "m", "destination-type": "ANYCAST", "persistent": "true"},
    )
    subscription = client.subscribe("work", {"ack": "client-individual", "subscription-type": "ANYCAST"})
    first = client.receive(subscription)
    failed = time.monotonic()
    client.answer("NACK", first, {"delay": 2000})
    second = client.receive(subscription)
    scene.assert_waited(failed, 2000)
    assert second.headers["amqp-message-id"] == "m"
    client.answer("NACK", second, {"requeue": "false"})
    scene.dead()
    scene.send("a real repeat", duplicate_id=b"id-1")
    scene.broker.cli("dlq", "retry", "DLQ")
    assert client.receive(subscription).body == b"once"
    scene.holds("work", 1)


class StockClassicJms(ClassicJms):
    provider = "StockProvider"


@story("classic-jms")
def the_brokers_limit_ends_the_classic_clients_own_retries(scene):
    scene.send("bad")
    with contextlib.closing(StockClassicJms()) as adapter:
        connection = adapter.connect(scene.broker)
        consumer = connection.consume("work")
        for _ in range(3):
            consumer.fail(scene.take(consumer, "bad"))
        assert scene.death() == ("bad", "attempts", 3)
        # Its own next try would come after a second, were its consumer not closed.
        with contextlib.suppress(ClientError):
            assert consumer.receive(1.5) is None
        connection.crash()


@story("classic-jms")
def with_no_retries_in_the_classic_client_each_poison_ack_costs_one_attempt(scene):
    scene.send("bad")
    scene.exhaust(scene.consume(), "bad")
    assert scene.death() == ("bad", "attempts", 3)


@story(*ONE_A_PROTOCOL)
def every_protocol_gets_the_same_policy_durable_or_not(scene):
    connection, consumer = scene.connect(), scene.consume()
    for durable in True, False:
        connection.send("work", Message("bad", durable=durable))
        scene.exhaust(consumer, "bad")
    assert [(letter.durable, letter.properties["_RP_FAILURES"]) for letter in scene.dead(2)] == [
        (True, 3),
        (False, 3),
    ]


@story("stomp.py", "stompjs")
def a_stomp_nack_is_a_failure_and_no_ack(scene):
    scene.send("refused")
    scene.exhaust(scene.consume(), "refused")
    assert scene.death() == ("refused", "attempts", 3)


@story("proton", "rhea")
def amqp_modified_follows_the_schedule_and_rejected_does_not(scene):
    consumer = scene.consume()
    scene.send("failed")
    scene.exhaust(consumer, "failed")
    scene.send("rejected")
    consumer.reject(scene.take(consumer, "rejected"))
    assert [letter.properties["_RP_CAUSE"] for letter in scene.dead(2)] == ["attempts", "rejected"]


@story("proton", retry={"count-release": True, "retry-rejected": True})
def a_frameworks_release_or_reject_can_follow_the_schedule(scene):
    consumer = scene.consume()
    for outcome in "release", "reject":
        scene.send(outcome)
        scene.exhaust(consumer, outcome, outcome)
    assert [letter.properties["_RP_FAILURES"] for letter in scene.dead(2)] == [3, 3]


def exhaust_and_replay(scene, dead_queue):
    scene.send("bad")
    consumer = scene.consume()
    scene.exhaust(consumer, "bad")
    scene.dead(1, dead_queue)
    assert [(group["queue"], group["origin"]) for group in scene.json("dlq", "list")] == [
        (dead_queue, "work")
    ]
    scene.broker.cli("dlq", "retry", dead_queue)
    assert scene.take(consumer, "bad").deliveries == 1


@story("proton", policy={"dead-letter-address": None}, queues=["work"])
def without_a_dead_letter_address_nothing_is_deleted(scene):
    assert "dead-letter-address" in scene.broker.log
    exhaust_and_replay(scene, "DLQ.work")


@story("proton", policy={"dead-letter-address": "nowhere"}, queues=["work"])
def a_dead_letter_address_without_a_queue_gets_one(scene):
    exhaust_and_replay(scene, "nowhere")


@story("artemis-jms", policy={"max-delivery-attempts": 0, "redelivery-delay": 0})
def zero_attempts_means_no_limit(scene):
    checked = reprise("config", "check", scene.broker.config)
    assert "unlimited" in checked.stdout + checked.stderr
    scene.send("bad")
    consumer = scene.consume()
    for _ in range(20):
        consumer.fail(scene.take(consumer, "bad"))
    assert scene.take(consumer, "bad").deliveries == 21
    assert scene.dead(0) == []


@story("artemis-jms", policy={"max-delivery-attempts": 1})
def one_attempt_means_dead_at_the_first_rollback(scene):
    scene.send("bad")
    consumer = scene.consume()
    consumer.fail(consumer.receive())
    assert scene.death() == ("bad", "attempts", 1)


@story("artemis-jms", policy={"auto-delete-queues": True}, core=HASTY_REAPER)
def a_replay_brings_back_a_queue_that_was_auto_deleted(scene):
    scene.send("bad", to="fleeting")
    with scene.connect() as connection:
        consumer = connection.consume("fleeting")
        scene.exhaust(consumer, "bad")
        consumer.close()
    wait_until(lambda: "fleeting" not in scene.broker.stats(), "the queue to be deleted")
    scene.broker.cli("dlq", "retry", "DLQ")
    scene.take(scene.consume("fleeting"), "bad")


@story(
    "native",
    policy={
        "auto-create-dead-letter-resources": True,
        "auto-delete-queues": True,
        "auto-delete-queues-message-count": -1,
        "auto-delete-queues-skip-usage-check": True,
    },
    queues=["work"],
    core=HASTY_REAPER,
)
def a_full_dead_letter_queue_is_not_auto_deleted_at_a_start(scene):
    scene.send(*["x" * 1000] * 10_000)
    scene.broker.cli("message", "reject", "work", "--all")
    for _ in range(5):
        scene.broker.restart(kill=True)
        # Once this empty queue has gone, the reaper has looked at the other too.
        with native.connect(scene.broker) as client:
            client.subscribe("canary").close()
        wait_until(lambda: "canary" not in scene.broker.stats(), "the reaper")
        assert scene.broker.stats()["DLQ.work"]["messages"] == 10_000


@story(
    "artemis-jms",
    policy={"auto-create-dead-letter-resources": True},
    queues=["front", "work"],
    core='<diverts><divert name="on"><address>front</address><forwarding-address>work</forwarding-address>'
    "<exclusive>true</exclusive></divert></diverts>",
)
def a_diverted_message_dies_and_returns_where_it_failed(scene):
    scene.connect().send("front", Message("bad"))
    consumer = scene.consume()
    scene.exhaust(consumer, "bad")
    scene.holds("DLQ.work", 1)
    [letter] = scene.native().browse("DLQ::DLQ.work", routing=0)
    assert letter.properties["_AMQ_ORIG_ADDRESS"] == "work"
    assert history(letter)[0][1:] == ["divert", "", "on", "front"]
    scene.broker.cli("dlq", "retry", "DLQ.work")
    scene.take(consumer, "bad")
    scene.holds("front", 0)


@story("classic-jms")
def one_messages_backoff_does_not_leak_into_the_next(scene):
    scene.send(*map(str, range(100)))
    consumer = scene.consume()
    failed = collections.defaultdict(list)
    # A wait that doubled from message to message would never end.
    for _ in range(300):
        delivery = consumer.receive()
        times = failed[delivery.message.data]
        if times:
            scene.assert_waited(times[-1], 200 * len(times))
        times.append(time.monotonic())
        consumer.fail(delivery)
    assert {letter.properties["_RP_FAILURES"] for letter in scene.dead(100)} == {3}


def get(channel, queue):
    return wait_until(lambda: (found := channel.basic_get(queue))[0] and found, f"a message in {queue}")


@story("pika")
def every_way_to_requeue_counts(scene):
    with pika_connection(scene.broker.host, scene.broker.port) as connection:
        channel = connection.channel()
        ways = [
            (1, channel.basic_reject),
            (1, channel.basic_nack),
            (4, lambda tag: channel.basic_nack(tag, multiple=True)),
        ]
        for count, requeue in ways:
            scene.send(*["bad"] * count)
            for _ in range(3):
                requeue([get(channel, "work") for _ in range(count)][-1][0].delivery_tag)
            scene.holds("work", 0)
    assert {letter.properties["_RP_FAILURES"] for letter in scene.dead(6)} == {3}


@story("pika", "rabbitmq-java", policy={"redelivery-delay": 1500})
def a_requeue_is_no_hot_loop_and_blocks_nothing(scene):
    consumer = scene.consume()
    scene.send("first", "second")
    delivery, failed = scene.take(consumer, "first"), time.monotonic()
    consumer.fail(delivery)
    consumer.ack(scene.take(consumer, "second"))
    scene.take(consumer, "first")
    scene.assert_waited(failed, 1500)


@story("pika", policy={"redelivery-delay": FOR_EVER_MS, "max-redelivery-delay": FOR_EVER_MS})
def a_dead_letter_tells_each_attempt(scene):
    scene.send("bad")
    for name in "pika", "stomp.py", "proton":
        with scene.connect(name) as connection:
            consumer = connection.consume("work")
            said = Can.FAIL_REASON in scene.adapters[name].can
            consumer.fail(consumer.receive(), f"{name} says no" if said else None)
            consumer.close()
        scene.broker.cli("waiting", "release", "work")
    [letter] = scene.dead()
    times, outcomes, protocols, consumers, reasons = zip(*history(letter), strict=True)
    assert list(times) == sorted(times) and all(consumers)
    assert outcomes == ("fail",) * 3
    assert protocols == ("AMQP 0-9-1", "STOMP", "AMQP")
    assert reasons == ("", "stomp.py says no", "proton says no")
    assert "stomp.py says no" in scene.broker.cli("dlq", "show", "DLQ").stdout


@story("pika")
def x_death_counts_the_rounds_and_a_forged_one_changes_nothing(scene):
    def towards(queue):
        return {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": queue}

    with pika_connection(scene.broker.host, scene.broker.port) as connection:
        channel = connection.channel()
        channel.queue_declare("main", durable=True, arguments=towards("wait"))
        channel.queue_declare("wait", durable=True, arguments={**towards("main"), "x-message-ttl": 20})
        channel.basic_publish("", "main", b"bad")
        method, properties, _ = get(channel, "main")
        for rounds in 1, 2, 3:
            channel.basic_reject(method.delivery_tag, requeue=False)
            method, properties, _ = get(channel, "main")
            deaths = {death["queue"]: death["count"] for death in properties.headers["x-death"]}
            assert deaths == {"main": rounds, "wait": rounds}
        channel.basic_ack(method.delivery_tag)
        channel.basic_publish("", "work", b"bad", pika.BasicProperties(headers=properties.headers))
    scene.exhaust(scene.consume(), "bad")
    assert scene.death() == ("bad", "attempts", 3)


@story(
    "native", policy={"max-delivery-attempts": 5, "max-redelivery-delay": 900}, retry={"ack-timeout": 2000}
)
def every_kind_of_failure_follows_one_schedule_which_caps_a_wish(scene):
    client = scene.native()
    subscription = client.subscribe("work", credit=100, replenish=False)
    scene.send("bad")

    def roll_back(delivery):
        subscription.ack(delivery, transacted=True)
        client.rollback()

    def stay_silent(_):
        scene.holds("work", 1, delivering=0)
        subscription.working()

    def wish(delivery):
        subscription.fail(delivery, delay_ms=FOR_EVER_MS)

    delivery = subscription.receive()
    for failure, wait_ms in (subscription.fail, 200), (roll_back, 400), (stay_silent, 800), (wish, 900):
        since = time.monotonic()
        failure(delivery)
        delivery = subscription.receive()
        scene.assert_waited(since, wait_ms)
    subscription.fail(delivery)
    assert scene.death() == ("bad", "attempts", 5)


@story("native", "proton", "qpid-jms", "amqplib", policy={"max-delivery-attempts": 1})
def messages_that_were_never_run_are_never_charged(scene):
    scene.send("untouched", "too")
    for _ in range(20):
        with scene.connect() as connection:
            consumer = connection.consume("work", prefetch=10)
            scene.holds("work", 2, delivering=2)
            consumer.close()
    assert scene.dead(0) == []
    assert [item["failures"] for item in scene.json("message", "list", "work")] == [0, 0]


@story("proton", policy={"max-delivery-attempts": 1, "redelivery-delay": 0})
def handing_a_message_back_twenty_times_costs_nothing(scene):
    scene.send("untouched")
    consumer = scene.consume()
    for _ in range(20):
        consumer.release(scene.take(consumer, "untouched"))
    assert scene.take(consumer, "untouched").deliveries == 1
    assert scene.dead(0) == []


@story("proton", topics={"news": ["a", "b", "c"]})
def a_replay_goes_only_to_the_subscription_that_failed(scene):
    scene.send("news", to="news", routing=native.MULTICAST)
    for name in "ab":
        subscription = scene.native().subscribe(f"news::{name}", routing=native.MULTICAST)
        subscription.ack(subscription.receive())
    consumer = scene.consume("news::c")
    scene.exhaust(consumer, "news")
    scene.dead()
    scene.broker.cli("dlq", "retry", "DLQ")
    scene.exhaust(consumer, "news")
    assert [scene.broker.stats()[name]["added"] for name in "abc"] == [1, 1, 2]


@story("native", "artemis-jms", policy={"redelivery-delay": FOR_EVER_MS, "max-delivery-attempts": 2})
def a_retry_is_not_overtaken_within_its_group(scene):
    scene.send("A1", "A2", group="A")
    scene.send("B1", group="B")
    consumer = scene.consume()
    consumer.fail(scene.take(consumer, "A1"))
    consumer.ack(scene.take(consumer, "B1"))
    assert consumer.receive(QUIET) is None
    scene.broker.cli("waiting", "release", "work")
    consumer.fail(scene.take(consumer, "A1"))
    consumer.ack(scene.take(consumer, "A2"))
    assert scene.death() == ("A1", "attempts", 2)


played, test_report = story.fixture_and_test()
