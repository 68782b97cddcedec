"""Addresses, queues and diverts as broker.xml declares them, through the native protocol."""

import pytest

from harness import native, wait_until
from harness.native.codec import MULTICAST


def bodies(client, queue):
    return [delivery.body for delivery in client.browse(queue)]


def address(name, anycast="", multicast=""):
    kinds = {"anycast": anycast, "multicast": multicast}
    inner = "".join(f"<{kind}>{queues}</{kind}>" for kind, queues in kinds.items() if queues)
    return f'<address name="{name}">{inner}</address>'


def queues(*names):
    return "".join(f'<queue name="{name}"/>' for name in names)


def divert(name, source, target, exclusive=False, selector=None):
    condition = f'<filter string="{selector}"/>' if selector else ""
    return (
        f'<divert name="{name}"><address>{source}</address><forwarding-address>{target}</forwarding-address>'
        f"{condition}<exclusive>{str(exclusive).lower()}</exclusive></divert>"
    )


def test_the_routing_type_picks_the_queues(make_broker):
    broker = make_broker(addresses=address("a", anycast=queues("x", "y"), multicast=queues("m", "n")))
    with native.connect(broker) as client:
        client.publish_all("a", ["any 1", "any 2"])
        client.publish("a", "multi", routing=MULTICAST)
        client.publish("a", "untyped", routing=0)
        client.publish("a::n", "only n")
        assert bodies(client, "a::x") == ["any 1", "untyped"]
        assert bodies(client, "a::y") == ["any 2"]
        assert bodies(client, "a::m") == ["multi", "untyped"]
        assert bodies(client, "a::n") == ["multi", "untyped", "only n"]
        with pytest.raises(native.NativeError, match="not on address"):
            client.publish("b::n", "astray")


def test_prefixes_select_the_routing_type(make_broker):
    broker = make_broker(acceptor="anycastPrefix=q/;multicastPrefix=t/", topics={"news": ["reader"]})
    with native.connect(broker) as client:
        client.publish("t/news", "to all", routing=0)
        client.publish("q/jobs", "to one", routing=0)
        assert bodies(client, "news::reader") == ["to all"]
        assert bodies(client, "jobs") == ["to one"]


def test_nothing_is_created_when_auto_creation_is_off(make_broker):
    broker = make_broker(settings={"#": {"auto-create-queues": "false", "auto-create-addresses": "false"}})
    with native.connect(broker) as client:
        with pytest.raises(native.NativeError, match="auto-create-queues is off"):
            client.publish("new", "x")
        with pytest.raises(native.NativeError, match="auto-create-addresses is off"):
            client.subscribe("new", routing=MULTICAST)
    assert not broker.stats()


def test_a_queue_takes_what_its_filter_matches(make_broker):
    big = '<queue name="big"><filter string="size &gt; 10"/></queue>'
    broker = make_broker(addresses=address("a", multicast=big + queues("all")))
    with native.connect(broker) as client:
        for size in (5, 50):
            client.publish("a", str(size), routing=MULTICAST, properties={"size": size})
        assert bodies(client, "a::big") == ["50"]
        assert bodies(client, "a::all") == ["5", "50"]


def test_a_wildcard_subscription_gets_every_address_below_it(broker):
    with native.connect(broker) as client:
        subscription = client.subscribe("news.*.#", routing=MULTICAST, credit=10)
        for name in ("news", "news.eu", "news.eu.sport", "other.eu"):
            client.publish(name, name, routing=MULTICAST)
        assert [(d.address, d.body) for d in subscription.drain()] == [
            (n, n) for n in ("news.eu", "news.eu.sport")
        ]
        with pytest.raises(native.NativeError, match="wildcard"):
            client.publish("news.#", "x", routing=MULTICAST)


def test_a_late_wildcard_subscription_gets_an_address_that_none_matched_before(broker):
    with native.connect(broker) as client:
        client.subscribe("other.#", routing=MULTICAST, credit=10)
        client.subscribe("news.eu", routing=MULTICAST, credit=10)
        client.publish("news.eu", "before", routing=MULTICAST)
        late = client.subscribe("news.#", routing=MULTICAST, credit=10)
        for body in "first", "second":
            client.publish("news.eu", body, routing=MULTICAST)
        assert [delivery.body for delivery in late.drain()] == ["first", "second"]


def test_a_wildcard_subscription_does_not_reach_a_forbidden_address(make_broker):
    everything = ["send", "consume", "createAddress", "createNonDurableQueue"]
    broker = make_broker(
        settings={
            "#": {"dead-letter-address": "full"},
            "full": {"max-size-messages": 0, "address-full-policy": "FAIL"},
        },
        users={"ann": ("a", ["staff"]), "bob": ("b", ["guest"])},
        security={
            "#": dict.fromkeys(everything, "staff,guest"),
            "news.secret": dict.fromkeys(everything, "staff"),
        },
    )
    with native.connect(broker, "ann", "a") as ann, native.connect(broker, "bob", "b") as bob:
        subscriptions = [client.subscribe("news.#", routing=MULTICAST, credit=10) for client in (ann, bob)]
        ann.publish("news.secret", "secret", routing=MULTICAST)
        ann.publish("news.open", "open", routing=MULTICAST)
        assert [[d.body for d in each.drain()] for each in subscriptions] == [["secret", "open"], ["open"]]
        options = {"routing": MULTICAST, "address": "news.#", "durable": False}
        with pytest.raises(native.NativeError, match="manage"):
            bob.declare("leak", attributes={"x-dead-letter-exchange": "amq.fanout"}, **options)
        bob.declare("spill", attributes={"x-max-length": 0}, **options)
        ann.publish_all("news.secret", ["secret"], routing=MULTICAST)
        ann.publish_all("news.open", ["open"], routing=MULTICAST)
        assert [d.body for d in bob.subscribe("DLQ.spill", credit=10).drain()] == ["open"]


def test_diverts_copy_redirect_and_do_not_loop(make_broker):
    diverts = (
        divert("audit", "in", "log")
        + divert("urgent", "in", "fast", exclusive=True, selector="urgent")
        + divert("back", "log", "in", selector="loop")
    )
    broker = make_broker(queues=["in", "log", "fast"], core=f"<diverts>{diverts}</diverts>")
    with native.connect(broker) as client:
        client.publish("in", "plain")
        client.publish("in", "urgent", properties={"urgent": True})
        client.publish("in", "loop", properties={"loop": True})
    broker.restart(kill=True)
    with native.connect(broker) as client:
        assert bodies(client, "in") == ["plain", "loop", "loop"]
        assert bodies(client, "log") == ["plain", "loop"]
        (moved,) = client.browse("fast")
        assert (moved.address, moved.properties["_AMQ_ORIG_ADDRESS"]) == ("fast", "in")


def test_a_temporary_queue_is_its_connections_alone(make_broker):
    broker = make_broker(settings={"#": {"max-delivery-attempts": 1}})
    with native.connect(broker) as other:
        with native.connect(broker) as owner:
            name = owner.declare("", temporary=True)
            other.publish(name, "reply")
            for attempt in (other.subscribe, other.delete):
                with pytest.raises(native.NativeError, match="another connection"):
                    attempt(name)
            subscription = owner.subscribe(name)
            subscription.fail(subscription.receive())
            broker.wait_for_queue(f"DLQ.{name}", messages=1)
        wait_until(lambda: not broker.stats())


def test_a_durable_subscription_collects_while_nobody_listens(broker):
    options = {"routing": MULTICAST, "durable": True, "subscription_name": "s", "credit": 10}
    with native.connect(broker, client_id="me") as client:
        client.subscribe("news", **options).close()
        client.publish("news", "missed", routing=MULTICAST)
    broker.restart(kill=True)
    with native.connect(broker, client_id="me") as client:
        subscription = client.subscribe("news", **options)
        assert (subscription.queue, subscription.receive().body) == ("me.s", "missed")
        with pytest.raises(native.NativeError, match="in use"):
            client.subscribe("news", **options)
        subscription.close()
        assert client.subscribe("news", filter="n = 1", **options).drain() == []


def test_max_consumers_and_purge_on_no_consumers(make_broker):
    queue = '<queue name="q" max-consumers="1" purge-on-no-consumers="true"/>'
    broker = make_broker(addresses=address("q", anycast=queue))
    with native.connect(broker) as client:
        subscription = client.subscribe("q", credit=0)
        with pytest.raises(native.NativeError, match="max-consumers"):
            client.subscribe("q")
        client.publish("q", "kept")
        assert bodies(client, "q") == ["kept"]
        subscription.close()
        client.publish("q", "unwanted")
        assert bodies(client, "q") == []


def test_a_transaction_takes_effect_whole_or_not_at_all(broker):
    with native.connect(broker) as client:
        client.publish("in", "order")
        subscription = client.subscribe("in")
        for finish, expected in ((client.rollback, []), (client.commit, ["invoice"])):
            subscription.ack(subscription.receive(), transacted=True)
            client.publish("out", "invoice", transacted=True)
            assert bodies(client, "out") == []
            finish()
            assert bodies(client, "out") == expected
        client.publish("out", "once", duplicate_id="1")
        client.publish("out", "new", transacted=True)
        client.publish("out", "twice", duplicate_id="1", transacted=True)
        with pytest.raises(native.NativeError, match="repeats"):
            client.commit()
    broker.restart(kill=True)
    with native.connect(broker) as client:
        assert (bodies(client, "in"), bodies(client, "out")) == ([], ["invoice", "once"])


def test_what_leaves_the_file_stays_unless_it_is_forced_out(make_broker):
    diverts = f"<diverts>{divert('d', 'kept', 'old')}</diverts>"
    broker = make_broker(queues=["old", "kept"], core=diverts)
    with native.connect(broker) as client:
        broker.reload(queues=["kept", "new"], core="")
        client.publish("kept", "copied")
        assert bodies(client, "old") == ["copied"]
        force = dict.fromkeys(["config-delete-queues", "config-delete-diverts"], "FORCE")
        broker.reload(queues=["kept", "new"], core="", settings={"#": force})
        assert sorted(broker.stats()) == ["kept", "new"]
        assert bodies(client, "kept") == ["copied"]


def test_resource_limits_bound_a_user(make_broker):
    limits = "<max-sessions>1</max-sessions><max-queues>1</max-queues>"
    broker = make_broker(
        users={"ann": ("a", ["admin"])},
        core=f'<resource-limit-settings><resource-limit-setting match="ann">{limits}'
        "</resource-limit-setting></resource-limit-settings><populate-validated-user>true</populate-validated-user>",
    )
    with native.connect(broker, "ann", "a") as client:
        with pytest.raises(native.NativeError, match="max-sessions"):
            native.connect(broker, "ann", "a")
        client.publish("first", "x")
        with pytest.raises(native.NativeError, match="max-queues"):
            client.publish("second", "x")
        assert client.browse("first")[0].properties == {"_AMQ_VALIDATED_USER": "ann"}


def test_a_blocked_producer_goes_on_when_there_is_room(make_broker):
    broker = make_broker(settings={"q": {"max-size-bytes": 10_000, "address-full-policy": "BLOCK"}})
    with native.connect(broker) as producer, native.connect(broker) as consumer:
        for _ in range(50):
            producer.publish("q", bytes(1000), wait=False)
        producer.expect(lambda: producer.blocked, "BLOCKED")
        assert broker.stats()["q"]["messages"] <= 11
        subscription = consumer.subscribe("q")
        for _ in range(50):
            subscription.ack(subscription.receive())
        producer.confirmed()
