"""Managing queues, addresses, exchanges and clients, and who may do so."""

import json

import pytest

from harness import native, wait_until
from harness.clients import ClientError
from harness.instance import PERMISSIONS
from harness.native import Code, NativeError


def result(broker, *arguments):
    return json.loads(broker.cli(*arguments, "--json").stdout)


def refusal(broker, *arguments, **options):
    outcome = broker.cli(*arguments, check=False, **options)
    assert outcome.returncode == 1, outcome
    return outcome.stderr


def test_the_life_of_a_queue(broker):
    broker.cli(
        "queue", "create", "--name", "q", "--anycast", "--filter", "n > 1", "--arg", "x-message-ttl=900000"
    )
    assert "exists" in refusal(broker, "queue", "create", "q")
    broker.cli("queue", "update", "q", "--max-consumers", 3)
    broker.cli("queue", "pause", "q")
    broker.restart(kill=True)
    queue = result(broker, "queue", "show", "q")
    assert (queue["filter"], queue["paused"]) == ("n > 1", True)
    assert queue["attributes"] == {"x-message-ttl": 900000, "max-consumers": 3}
    assert "PAUSED" in broker.cli("queue", "stat").stdout

    broker.cli("queue", "update", "q", "--filter", "", "--arg", "x-message-ttl=null")
    assert result(broker, "queue", "show", "q")["attributes"] == {"max-consumers": 3}
    with native.connect(broker) as client:
        client.publish_all("q", ["1", "2", "3"])
        subscription = client.subscribe("q")
        assert broker.stats()["q"]["delivering"] == 0
        broker.cli("queue", "resume", "q")
        assert subscription.receive().body == "1"
        assert broker.cli("queue", "purge", "q").stdout == "Removed 2 messages.\n"
        assert "has consumers" in refusal(broker, "queue", "delete", "q")
        broker.cli("queue", "delete", "q", "--force")
    assert "no queue 'q'" in refusal(broker, "queue", "show", "q")


def test_a_queue_shows_where_its_policy_comes_from(make_broker):
    settings = {
        "#": {"max-delivery-attempts": 4},
        "orders.#": {"redelivery-delay": 1500, "redelivery-delay-multiplier": 2},
    }
    broker = make_broker(queues=["orders.eu"], settings=settings)
    queue = result(broker, "queue", "show", "orders.eu")
    assert queue["schedule_ms"] == [1500, 3000, 6000]
    assert queue["policy"]["max-delivery-attempts"]["match"] == "#"
    assert queue["policy"]["redelivery-delay"]["match"] == "orders.#"
    assert queue["policy"]["keep-group-order"] == {"value": True, "source": "default"}
    assert (
        "Attempts: 4. Waits between them: 1.5s, 3s, 6s\n" in broker.cli("queue", "show", "orders.eu").stdout
    )

    broker.cli("queue", "create", "orders.own", "--arg", "x-delivery-limit=1")
    own = result(broker, "queue", "show", "orders.own")
    assert own["policy"]["max-delivery-attempts"] == {"value": 2, "source": "queue"}
    assert own["schedule_ms"] == [1500]


def test_many_queues_come_in_pages(make_broker):
    names = [f"q{number:04}" for number in range(1100)]
    broker = make_broker(queues=names)
    assert list(broker.stats()) == names
    assert [row["name"] for row in result(broker, "queue", "stat", "q109")] == names[1090:]
    assert len(result(broker, "address", "list")) == 1100
    with native.connect(broker) as client:
        assert len(client.manage("queue.list", limit=100000)["items"]) == 500
    assert result(broker, "status")["queues"] == 1100


def test_addresses_exchanges_and_bindings(broker):
    broker.cli("address", "create", "events", "--anycast", "--multicast")
    broker.cli("queue", "create", "q", "--address", "events")
    broker.cli("exchange", "create", "x", "--type", "topic", "--arg", "alternate-exchange=amq.fanout")
    broker.cli("binding", "create", "x", "q", "--routing-key", "a.*")
    broker.cli("binding", "create", "x", "amq.direct", "--exchange")
    broker.restart(kill=True)

    (address,) = result(broker, "address", "list", "events")
    assert (address["routing"], address["queues"]) == ("both", 1)
    exchange = next(row for row in result(broker, "exchange", "list") if row["name"] == "x")
    assert (exchange["type"], exchange["arguments"]) == ("topic", {"alternate-exchange": "amq.fanout"})
    bindings = {
        (row["key"], row["to_queue"], row["to_exchange"]) for row in result(broker, "binding", "list")
    }
    assert bindings == {("a.*", "q", None), ("", None, "amq.direct")}

    assert "no binding" in refusal(broker, "binding", "delete", "x", "q", "--routing-key", "b.*")
    broker.cli("binding", "delete", "x", "q", "--routing-key", "a.*")
    assert len(result(broker, "binding", "list", "x")) == 1
    for kind, name in ("exchange", "x"), ("address", "events"):
        refusal(broker, kind, "delete", name)
        broker.cli(kind, "delete", name, "--force")
        assert name not in [row["name"] for row in result(broker, kind, "list")]


def test_connections_and_consumers_are_listed_and_closed(make_broker):
    broker = make_broker(queues=["work"])
    client = native.connect(broker, client_id="shop")
    client.publish("work", "held")
    subscription = client.subscribe("work", filter="JMSPriority = 4")
    subscription.receive()
    connection = next(row for row in result(broker, "connection", "list") if row["name"] == "shop")
    (consumer,) = result(broker, "consumer", "list", "work")
    assert (consumer["connection"], consumer["held"], consumer["filter"]) == (
        connection["id"],
        1,
        "JMSPriority = 4",
    )

    broker.cli("consumer", "close", consumer["id"])
    with pytest.raises(NativeError, match="operator"):
        subscription.receive()
    broker.cli("connection", "close", connection["id"])
    with pytest.raises(ClientError):
        client.wait(lambda: False)
    client.crash()
    broker.wait_for_queue("work", messages=1, consumers=0, delivering=0)
    assert "no connection" in refusal(broker, "connection", "close", connection["id"])


def test_bad_arguments_are_named(make_broker):
    broker = make_broker(queues=["q"])
    cases = [
        ("queue.explode", {}, "no management operation"),
        ("queue.purge", {}, "needs 'queue'"),
        ("queue.purge", {"queue": None}, "needs 'queue'"),
        ("queue.purge", {"queue": 7}, "must be text"),
        ("message.remove", {"queue": "q", "fliter": "n = 1"}, "no argument 'fliter'"),
        ("message.remove", {"queue": "q", "filter": " "}, "say which"),
        ("message.remove", {"queue": "q", "ids": ["1"]}, "message ids"),
        ("dlq.retry", {"queue": "q", "rate": -1}, "0 or more"),
        ("dlq.retry", {"queue": "q", "cause": "boredom"}, "attempts"),
        ("queue.create", {"name": "r", "attributes": {"a": []}}, "an object"),
        ("binding.create", {"exchange": "amq.direct"}, "either"),
        ("xa.commit", {"xid": "1:00:00"}, "no prepared branch"),
    ]
    with native.connect(broker) as client:
        client.publish("q", "kept")
        for operation, arguments, words in cases:
            with pytest.raises(NativeError, match=words):
                client.manage(operation, **arguments)
        assert client.manage("message.remove", queue="q", ids=[])["changed"] == 0
        assert client.manage("message.remove", queue="q", all=True, limit=0)["changed"] == 0
    assert broker.stats()["q"]["messages"] == 1


ROLES = {
    "root": ["admin"],
    "app": ["take", "put", "look"],
    "manager": ["boss"],
    "support": ["viewer", "look"],
    "taker": ["boss", "take"],
    "fixer": ["editor", "take", "put"],
}
EVERYTHING = dict.fromkeys(PERMISSIONS, "admin")
SECURITY = {
    "#": {**EVERYTHING, "consume": "admin,take", "send": "admin,put", "browse": "admin,look"},
    "activemq.management": {"manage": "admin,boss"},
    "mops.#": {"view": "admin,viewer", "edit": "admin"},
    "mops.queue.DLQ.retryMessages": {"edit": "admin,editor"},
}


def secured(make_broker, **options):
    users = {name: ("secret", roles) for name, roles in ROLES.items()}
    settings = {"#": {"dead-letter-address": "DLQ"}}
    return make_broker(users=users, security=SECURITY, queues=["work", "DLQ"], settings=settings, **options)


def allowed_users(broker, operation, **arguments):
    allowed = set()
    for user in ROLES:
        with native.connect(broker, user, "secret") as client:
            try:
                client.manage(operation, **arguments)
                allowed.add(user)
            except NativeError as error:
                assert error.code == Code.DENIED, error
    return allowed


def test_who_may_do_what(make_broker):
    broker = secured(make_broker)
    managers = {"root", "manager", "taker"}
    assert allowed_users(broker, "queue.list") == managers | {"support"}
    assert allowed_users(broker, "queue.pause", queue="work") == managers
    for operation in ("message.list", "message.count", "waiting.list", "dlq.list"):
        assert allowed_users(broker, operation, queue="DLQ") == {"root", "support"}
    for operation in ("dlq.drop", "message.expire", "message.dead_letter"):
        assert allowed_users(broker, operation, queue="DLQ", all=True) == {"root", "taker"}
    assert allowed_users(broker, "queue.purge", queue="DLQ") == {"root", "taker"}
    assert allowed_users(broker, "dlq.move", queue="DLQ", to="work") == {"root"}
    assert allowed_users(broker, "dlq.retry", queue="DLQ::DLQ") == {"root", "taker", "fixer"}
    assert allowed_users(broker, "dlq.retry", queue="work") == {"root", "taker"}


def lacking(broker, user, operation, **arguments):
    with native.connect(broker, user, "secret") as client, pytest.raises(NativeError) as raised:
        client.manage(operation, **arguments)
    return str(raised.value).partition("lacks the permission ")[2]


def test_a_refusal_names_the_narrowest_permission_first(make_broker):
    edit, manage = "edit on 'mops.queue.work.pause'", "manage on 'activemq.management'"
    broker = secured(make_broker)
    either = f"or else {manage}, which allows every operation"
    assert lacking(broker, "support", "queue.pause", queue="work") == f"{edit}, {either}"
    assert lacking(broker, "app", "queue.list") == f"view on 'mops.broker.listQueues', {either}"
    broker = secured(make_broker, core="<management-message-rbac>true</management-message-rbac>")
    assert lacking(broker, "support", "queue.pause", queue="work") == f"{edit}, and {manage}"
    assert lacking(broker, "manager", "queue.pause", queue="work") == edit
    assert lacking(broker, "support", "queue.list") == manage


def test_rbac_needs_both_permissions(make_broker):
    broker = secured(make_broker, core="<management-message-rbac>true</management-message-rbac>")
    assert allowed_users(broker, "queue.list") == {"root"}


def test_dead_letters_are_guarded(make_broker):
    broker = secured(make_broker)
    with native.connect(broker, "root", "secret") as client:
        client.publish_all("work", ["x"] * 1000)
        client.manage("message.dead_letter", queue="work", all=True)
    assert broker.cli("dlq", "list", user="manager").stdout == "None.\n"
    for extra in ([], ["--dry-run"]):
        assert "left 1000 messages in place" in refusal(broker, "dlq", "retry", "DLQ", *extra, user="taker")

    command = broker.spawn("dlq", "retry", "DLQ", "--rate", 10, user="fixer")
    wait_until(lambda: broker.stats()["work"]["messages"] > 0, "the retry to begin")
    broker.reload(security={"#": {**EVERYTHING, "consume": "take", "send": "put"}})
    assert "stopped early" in command.communicate()[1]
    broker.wait_for_log(r"management: fixer \(\w+, 127\.0\.0\.1:\d+\): dlq\.retry .*: done")
