"""Every operation on every protocol and on HTTP, allowed and denied; then the side doors.

Each role is named after the one permission that it has. An operation must work for a user who has just what
its row lists, and must be refused, without effect, to one who has everything but any one of those.
"""

import contextlib
import itertools
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import TESTS, bare, native
from harness.bare import Refused, core
from harness.instance import PERMISSIONS
from harness.native import MULTICAST, NativeError
from harness.web import Web

DENIED = "lacks the permission|ACCESS_REFUSED"
NEW_QUEUE = "createAddress createDurableQueue"
_numbers = itertools.count()


def fresh(prefix):
    return f"{prefix}.{next(_numbers)}"


# What must exist beforehand under the name that an operation is given.
def nothing(root, name):
    pass


def a_queue(root, name):
    root.publish(name, "content")


def a_non_durable_queue(root, name):
    root.manage("queue.create", name=name, durable=False)


def a_topic(root, name):
    root.manage("address.create", name=name)


def an_exchange(root, name):
    root.manage("exchange.create", name=name, type="fanout")


def a_binding(root, name):
    a_queue(root, name)
    an_exchange(root, name)
    root.manage("binding.create", exchange=name, to_queue=name)


# The permissions, what exists, a method of the bare clients that have it, and its arguments. @ is the name.
OPERATIONS = {
    "send": ("send", a_queue, "send", "@"),
    "send a large message": ("send", a_queue, "send", "@", bytes(1_100_000)),
    "send to address::queue": ("send", a_queue, "send", "@::@"),
    "send to a new queue": (f"send {NEW_QUEUE}", nothing, "send", "@"),
    "send through the anonymous relay": ("send", a_queue, "relay", "@"),
    "consume": ("consume", a_queue, "subscribe", "@"),
    "consume with a selector": ("consume", a_queue, "select", "@", "n = 1"),
    "consume from address::queue": ("consume", a_queue, "subscribe", "@::@"),
    "consume from a new queue": (f"consume {NEW_QUEUE}", nothing, "subscribe", "@"),
    "get": ("consume", a_queue, "get", "@"),
    "purge": ("consume", a_queue, "purge_queue", "@"),
    "browse": ("browse", a_queue, "browse", "@"),
    "subscribe to a topic": ("consume createNonDurableQueue", a_topic, "subscribe_topic", "@"),
    "create a durable queue": (NEW_QUEUE, nothing, "create_queue", "@", True),
    "create a non-durable queue": (
        "createAddress createNonDurableQueue",
        nothing,
        "create_queue",
        "@",
        False,
    ),
    "create a temporary queue": (
        "createAddress createNonDurableQueue",
        nothing,
        "create_temporary_queue",
        "@",
    ),
    "delete a durable queue": ("deleteDurableQueue", a_queue, "delete_queue", "@"),
    "delete a non-durable queue": ("deleteNonDurableQueue", a_non_durable_queue, "delete_queue", "@"),
    "create an address or exchange": ("createAddress", nothing, "create_address", "@"),
    "delete an exchange": ("deleteAddress", an_exchange, "delete_address", "@"),
    "bind": ("consume send", a_binding, "bind", "@", "@", "another key"),
    "unbind": ("consume send", a_binding, "unbind", "@", "@"),
    "bind an exchange": ("consume send", an_exchange, "bind_exchange", "@", "amq.direct"),
    "manage": ("manage", nothing, "manage"),
}
# AMQP 0-9-1 knows no address::queue. There and in Core, a consumer's client creates its queue.
NOT_SPOKEN = {
    ("amqp091", "send to address::queue"),
    ("amqp091", "consume from address::queue"),
    ("amqp091", "send to a new queue"),
    ("amqp091", "consume from a new queue"),
    ("core", "consume from a new queue"),
}

QUEUE, ALL = {"queue": "@"}, {"queue": "@", "all": True}
BINDING = {"exchange": "@", "to_queue": "@"}
# Beyond the permission to manage: the others, what exists, and the arguments.
MANAGEMENT = {
    **dict.fromkeys(["broker.info", "xa.list"], ("", nothing, {})),
    **{
        f"{kind}.list": ("", nothing, {"limit": 1})
        for kind in ("queue", "address", "exchange", "binding", "connection", "consumer")
    },
    **dict.fromkeys(["queue.get", "queue.pause", "queue.resume"], ("", a_queue, QUEUE)),
    "queue.create": (NEW_QUEUE, nothing, {"name": "@"}),
    "queue.update": ("createDurableQueue deleteDurableQueue", a_queue, {"name": "@", "filter": "n = 1"}),
    "queue.delete": ("deleteDurableQueue", a_queue, {"name": "@"}),
    "address.create": ("createAddress", nothing, {"name": "@"}),
    "address.delete": ("deleteAddress deleteDurableQueue", a_queue, {"name": "@", "force": True}),
    "exchange.create": ("createAddress", nothing, {"name": "@"}),
    "exchange.delete": ("deleteAddress", an_exchange, {"name": "@"}),
    "binding.create": ("consume send", a_binding, {**BINDING, "key": "another"}),
    "binding.delete": ("consume send", a_binding, BINDING),
    **dict.fromkeys(
        ["message.count", "message.list", "waiting.list", "dlq.list"], ("browse", a_queue, QUEUE)
    ),
    "message.get": ("browse", a_queue, {**QUEUE, "id": 0}),
    **dict.fromkeys(["queue.purge", "waiting.release", "dlq.retry"], ("consume", a_queue, QUEUE)),
    **dict.fromkeys(["message.move", "dlq.move"], ("consume send", a_queue, {**QUEUE, "to": "elsewhere"})),
    **dict.fromkeys(
        ["message.remove", "message.expire", "message.dead_letter", "dlq.drop"], ("consume", a_queue, ALL)
    ),
    **dict.fromkeys(["connection.close", "consumer.close"], ("", nothing, {"id": 0})),
    **dict.fromkeys(["xa.commit", "xa.rollback"], ("", nothing, {"xid": "1:00:00"})),
}
PATHS = json.loads((TESTS.parent / "docs" / "openapi.json").read_text())["paths"]
MANAGING = {"manage", "view", "edit"}


def user_with(permissions):
    return "with-" + "-".join(sorted(permissions))


def user_without(*permissions):
    return user_with(set(PERMISSIONS) - set(permissions))


def cases(needs, ways_in=((),), all_ways=()):
    """(user, allowed), the refusals first."""
    lacking = [(each,) for each in needs.split()] + ([all_ways] if all_ways else [])
    return [(user_without(*each), False) for each in lacking] + [
        (user_with({*needs.split(), *way}), True) for way in ways_in
    ]


def protocol_cases(operation):
    needs = OPERATIONS[operation][0]
    return cases("", [["manage"]], MANAGING) if needs == "manage" else cases(needs)


def management_cases(operation):
    right, wrong = ("view", "edit") if "get" in PATHS[f"/api/{operation}"] else ("edit", "view")
    return cases(MANAGEMENT[operation][0], [["manage"], [right]], MANAGING - {wrong})


@pytest.fixture(scope="module")
def guarded(make_module_broker):
    every_case = [*map(protocol_cases, OPERATIONS), *map(management_cases, MANAGEMENT)]
    names = {user_without(), *(user for some in every_case for user, _ in some)}
    return make_module_broker(
        users={name: ("secret", name.split("-")[1:]) for name in names},
        security={"#": {permission: permission for permission in PERMISSIONS}},
        queues=["elsewhere"],
        http=True,
    )


@pytest.fixture(scope="module")
def root(guarded):
    with native.connect(guarded, user_without(), "secret") as client:
        yield client


def named(arguments, name):
    return [each.replace("@", name) if isinstance(each, str) else each for each in arguments]


def state(root, name):
    """All that the broker says about things of this name, but for what changes with time."""
    lists = [root.manage(f"{kind}.list", contains=name)["items"] for kind in ("queue", "exchange")]
    counts = ("name", "messages", "consumers", "delivering", "paused", "filter", "bindings")
    return [{key: row.get(key) for key in counts} for rows in lists for row in rows]


@pytest.mark.parametrize(
    ("protocol", "operation"),
    [
        (protocol, operation)
        for protocol, client in bare.PROTOCOLS.items()
        for operation, (_, _, method, *_) in OPERATIONS.items()
        if hasattr(client, method) and (protocol, operation) not in NOT_SPOKEN
    ],
)
def test_operation(guarded, root, protocol, operation):
    _, prepare, method, *arguments = OPERATIONS[operation]
    for user, allowed in protocol_cases(operation):
        name = fresh("thing") + ".x"
        prepare(root, name)
        before = state(root, name)
        with bare.PROTOCOLS[protocol](guarded.port, (user, "secret")) as client:
            if allowed:
                getattr(client, method)(*named(arguments, name))
                continue
            with pytest.raises(Refused, match=DENIED):
                getattr(client, method)(*named(arguments, name))
            assert not client.deliveries
        # Whoever may create the queue may leave it behind.
        assert state(root, name) == before or operation == "consume from a new queue", user


def over_http(broker, user, operation, arguments):
    answer = Web(broker, (user, "secret")).post(operation, **arguments)
    return "ok" if answer.status == 200 else answer.failure[1]


def over_native(broker, user, operation, arguments):
    with native.connect(broker, user, "secret") as client:
        try:
            client.manage(operation, **arguments)
        except NativeError as error:
            return error.code.name.lower()
    return "ok"


def test_the_table_has_every_management_operation():
    assert {f"/api/{name}" for name in MANAGEMENT} == {
        path for path in PATHS if path.count(".") and "api/" in path
    }


@pytest.mark.parametrize("operation", MANAGEMENT)
@pytest.mark.parametrize("call", [over_http, over_native])
def test_management(guarded, root, call, operation):
    _, prepare, arguments = MANAGEMENT[operation]
    success = "not_found" if {"id", "xid"} & set(arguments) else "ok"
    for user, allowed in management_cases(operation):
        name = fresh("thing") + ".x"
        prepare(root, name)
        before = state(root, name)
        result = call(
            guarded, user, operation, dict(zip(arguments, named(arguments.values(), name), strict=True))
        )
        assert result == (success if allowed else "denied"), user
        assert allowed or state(root, name) == before


def test_nothing_is_served_without_a_login(guarded):
    # All at once, since refusals are held back.
    with ThreadPoolExecutor(64) as pool:
        logins = [
            pool.submit(connect, guarded.port, login)
            for connect in bare.PROTOCOLS.values()
            for login in (None, (user_without(), "wrong"))
        ]
        assert {answer.status for answer in pool.map(Web(guarded).post, MANAGEMENT)} == {401}
        assert all(isinstance(login.exception(), Refused) for login in logins)
    assert Web(guarded).get("/metrics").status == 401
    assert Web(guarded, (user_without(*MANAGING), "secret")).get("/metrics").status == 403


# Side doors. Bob may use everything, but for what is under "secret".

ANN, BOB = ("ann", "secret"), ("bob", "secret")
USING = [permission for permission in PERMISSIONS if permission not in MANAGING]
SHARED = {
    "#": {**dict.fromkeys(USING, "staff,guest"), "manage": "staff"},
    "secret.#": dict.fromkeys(USING, "staff"),
    "news.secret": dict.fromkeys(USING, "staff"),
    # He may set things up here, but neither send nor read.
    "built.#": {
        **dict.fromkeys(USING, "staff,guest"),
        **dict.fromkeys(["send", "consume", "browse"], "staff"),
    },
    "mops.queue.#": {"edit": "guest"},
}


def shared_options(security=SHARED):
    users = {"ann": ("secret", ["staff"]), "bob": ("secret", ["guest"])}
    return {"users": users, "security": security}


@pytest.fixture(scope="module")
def shared(make_module_broker):
    return make_module_broker(**shared_options())


@pytest.fixture
def ann(shared):
    with native.connect(shared, *ANN) as client:
        yield client


def refused(broker, protocol, method, *arguments, words=DENIED, login=BOB, **options):
    with bare.PROTOCOLS[protocol](broker.port, login) as client:
        with pytest.raises(Refused, match=words):
            getattr(client, method)(*arguments, **options)
        assert not client.deliveries


def messages(ann, queue):
    return ann.manage("queue.get", queue=queue)["messages"]


def speaking(method):
    return [name for name, client in bare.PROTOCOLS.items() if hasattr(client, method)]


@pytest.mark.parametrize("protocol", bare.PROTOCOLS)
def test_a_queue_with_an_open_name_is_guarded_by_its_address(shared, ann, protocol):
    address, queue = fresh("secret"), fresh("open")
    ann.declare(queue, address=address)
    ann.publish(address, "secret")
    for name in queue, f"{address}::{queue}", f"open::{queue}", f"{queue}::{queue}":
        for method in "subscribe", "browse", "delete_queue":
            if protocol in speaking(method):
                with bare.PROTOCOLS[protocol](shared.port, BOB) as bob, contextlib.suppress(Refused):
                    getattr(bob, method)(name)
                    assert ann.manage("queue.get", queue=queue)["consumers"] == 0
                    assert not ann.manage("consumer.list", queue=queue)["items"]
        with bare.PROTOCOLS[protocol](shared.port, BOB) as bob, contextlib.suppress(Refused):
            bob.send(name)
    assert messages(ann, queue) == 1


@pytest.mark.parametrize("protocol", speaking("subscribe_topic"))
def test_a_wildcard_subscription_passes_over_a_forbidden_address(shared, ann, protocol):
    with bare.PROTOCOLS[protocol](shared.port, BOB) as bob:
        bob.subscribe_topic("news.>" if protocol == "openwire" else "news.#")
        ann.publish("news.secret", b"not for bob", routing=MULTICAST)
        ann.publish("news.open", b"for all", routing=MULTICAST)
        assert b"for all" in bob.receive()


def test_a_composite_destination_needs_every_part(shared, ann):
    open_queue, secret = fresh("open"), fresh("secret")
    for name in open_queue, secret:
        a_queue(ann, name)
    refused(shared, "openwire", "send", f"{open_queue},{secret}")
    with bare.PROTOCOLS["openwire"](shared.port, BOB) as bob, pytest.raises(Refused, match=DENIED):
        bob.subscribe(f"{open_queue},{secret}")
    assert messages(ann, secret) == 1


def test_exchanges_lead_neither_into_nor_out_of_what_is_forbidden(shared, ann):
    secret, own = fresh("secret"), fresh("own")
    a_binding(ann, secret)
    with bare.PROTOCOLS["amqp091"](shared.port, BOB) as bob:
        bob.create_queue(own, True)
        bob.create_address(own)
    for method, *arguments in [
        ("bind", secret, own),
        ("bind", own, secret),
        ("bind_exchange", secret, own),
        ("bind_exchange", own, secret),
        ("unbind", secret, secret),
        ("create_address", fresh("own"), "fanout", {"alternate-exchange": secret}),
    ]:
        refused(shared, "amqp091", method, *arguments)
    refused(shared, "amqp091", "send", "", exchange=secret)
    for header in "CC", "BCC":
        refused(shared, "amqp091", "send", own, headers={header: [secret]})
    assert (messages(ann, secret), messages(ann, own)) == (1, 0)


def test_a_dead_letter_exchange_leads_neither_into_nor_out_of_what_is_forbidden(shared, ann):
    secret, built = fresh("secret"), fresh("built")
    a_binding(ann, secret)
    exchange, key = "x-dead-letter-exchange", "x-dead-letter-routing-key"
    for arguments in {exchange: secret}, {exchange: "", key: secret}, {exchange: ""}:
        refused(shared, "amqp091", "create_queue", fresh("own"), True, arguments=arguments)
    with native.connect(shared, *BOB) as bob:
        bob.declare(fresh("tap"), MULTICAST, address=built)
        with pytest.raises(NativeError, match="consume"):
            bob.declare(fresh("tap"), MULTICAST, address=built, attributes={exchange: "amq.fanout"})


@pytest.mark.parametrize("protocol", bare.PROTOCOLS)
def test_a_temporary_queue_takes_replies_and_nothing_else_from_others(shared, ann, protocol):
    queue = fresh("reply")
    ann.declare(queue, temporary=True)
    with bare.PROTOCOLS[protocol](shared.port, BOB) as bob:
        bob.send(queue)
    for method in "subscribe", "browse", "get", "purge_queue", "delete_queue":
        if protocol in speaking(method):
            refused(shared, protocol, method, queue, words="another connection|RESOURCE_LOCKED")
    assert messages(ann, queue) == 1


def test_an_xa_branch_is_its_users_alone(shared, ann):
    queue, branch = fresh("open"), b"ann's branch"
    ann.declare(queue)

    def bob_tries(*verbs):
        with bare.PROTOCOLS["core"](shared.port, BOB) as bob:
            bob.open_session(xa=1)
            for verb in verbs:
                with pytest.raises(Refused, match="no such"):
                    bob.xa(verb, branch)
            assert branch not in bob.xa_recover()

    with bare.PROTOCOLS["core"](shared.port, ANN) as owner:
        owner.open_session(xa=1)
        owner.xa(core.XA_START, branch)
        owner.send(queue)
        owner.xa(core.XA_END, branch)
        bob_tries(core.XA_JOIN, core.XA_PREPARE, core.XA_ROLLBACK)
        owner.xa(core.XA_PREPARE, branch)
        bob_tries(core.XA_COMMIT, core.XA_ROLLBACK)
        assert branch in owner.xa_recover()
        owner.xa(core.XA_COMMIT, branch)
    assert messages(ann, queue) == 1


def park(ann, queue):
    ann.publish(queue, "secret")
    subscription = ann.subscribe(queue)
    subscription.reject(subscription.receive())
    subscription.close()


@pytest.mark.parametrize("protocol", bare.PROTOCOLS)
def test_parked_messages_are_guarded_by_their_origin(shared, ann, protocol):
    queue = fresh("secret")
    park(ann, queue)
    for method in "subscribe", "browse", "get", "purge_queue", "delete_queue":
        if protocol in speaking(method):
            refused(shared, protocol, method, f"DLQ.{queue}")
    assert messages(ann, f"DLQ.{queue}") == 1


@pytest.mark.parametrize(
    "attributes",
    [
        {},
        {"x-max-length": 0},
        {"x-message-ttl": 0},
        {"ring-size": 0},
        {"x-expires": 600_000},
        {"auto-delete": True},
    ],
    ids=lambda attributes: "".join(attributes),
)
@pytest.mark.parametrize("forwards", [False, True])
def test_a_queue_that_lies_in_wait_for_parked_messages_gets_none(shared, ann, attributes, forwards):
    queue, loot = fresh("secret"), fresh("own")
    onward = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": loot} if forwards else {}
    with native.connect(shared, *BOB) as bob:
        bob.declare(loot)
        bob.declare(f"DLQ.{queue}", attributes={**attributes, **onward})
        early = bob.subscribe(f"DLQ.{queue}")
        park(ann, queue)
        bob.sync()
        assert not early.deliveries
        (place,) = [
            row for row in ann.manage("queue.list", contains=f"DLQ.{queue}")["items"] if row["messages"]
        ]
        assert [each.body for each in ann.browse(place["name"])] == ["secret"]
        assert bob.browse(loot) == []


def test_a_replay_needs_send_where_it_goes_even_if_the_origin_is_forged(shared, ann):
    secret, own = fresh("secret"), fresh("own")
    ann.declare(secret)
    forged = {"_AMQ_ORIG_ADDRESS": secret, "_AMQ_ORIG_QUEUE": secret, "_RP_CAUSE": "rejected"}
    with native.connect(shared, *BOB) as bob:
        bob.publish(own, "forged", properties=forged)
        assert bob.manage("dlq.retry", queue=own)["changed"] == 0
        with pytest.raises(NativeError, match=DENIED):
            bob.manage("dlq.move", queue=own, to=secret)
        park(ann, secret)
        with pytest.raises(NativeError, match=DENIED):
            bob.manage("dlq.retry", queue=f"DLQ.{secret}")
        with pytest.raises(NativeError, match=DENIED):
            bob.manage("dlq.move", queue=f"DLQ.{secret}", to=own)
    assert messages(ann, secret) == 0


def test_a_subscription_is_not_taken_over_by_its_name(shared, ann):
    topic = fresh("secret")
    subscription = ann.subscribe(topic, routing=MULTICAST, durable=True, subscription_name="mine")
    subscription.close()
    ann.publish(topic, "secret", routing=MULTICAST)
    with native.connect(shared, *BOB) as bob, pytest.raises(NativeError, match=DENIED):
        bob.subscribe("open", routing=MULTICAST, durable=True, subscription_name="mine")
    assert messages(ann, subscription.queue) == 1


@pytest.mark.parametrize("change", ["security", "users"])
def test_a_reload_withdraws_permissions_from_those_who_are_using_them(make_broker, change):
    broker = make_broker(**shared_options(), queues=["in", "out"])
    with contextlib.ExitStack() as stack:
        senders, consumers = (
            [stack.enter_context(connect(broker.port, BOB)) for connect in bare.PROTOCOLS.values()]
            for _ in range(2)
        )
        for sender, consumer in zip(senders, consumers, strict=True):
            sender.send("in")
            consumer.subscribe("out")
        withdrawn = {
            "security": {"#": dict.fromkeys(PERMISSIONS, "staff")},
            "users": {"ann": ("secret", ["staff"])},
        }
        assert "reloaded" in broker.reload(**{change: withdrawn[change]})
        broker.cli("producer", "--destination", "out", "--message-count", 20)
        for sender in senders:
            with pytest.raises(Refused, match=DENIED):
                sender.send("in")
        stats = broker.stats()
        assert stats["in"]["messages"] == len(senders)
        assert [stats["out"][key] for key in ("messages", "delivering", "consumers")] == [20, 0, 0]
