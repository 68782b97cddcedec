"""AMQP 0-9-1 cases that hold for Reprise and for RabbitMQ alike.

Each asserts what matters most. `play` also returns all that the broker said, so that two can be compared.
"""

import contextlib
import datetime
import decimal
import re
import time

from pika.spec import Basic, Channel, Confirm, Connection, Exchange, Queue, Tx

from .amqp091_wire import BODY, Wire, raw_frame
from .support import wait_until

# With these options a `Broker` knows RabbitMQ's default user.
BROKER = {"users": {"guest": ("guest", ["admin"])}}
QUORUM = {"x-queue-type": "quorum"}
REPLY = "amq.rabbitmq.reply-to"
CASES = {}

_GENERATED = re.compile(r"(amq\.(gen-|ctag-|rabbitmq\.reply-to\.))[^' ]+")
# Headers that only Reprise adds. RabbitMQ counts deliveries on quorum queues alone; a case covers those.
_OUR_HEADERS = ("_AMQ_", "_RP_", "x-delivery-count")


def case(function):
    CASES[function.__name__] = function
    return function


def _comparable(value):
    if isinstance(value, dict):
        return {name: _comparable(item) for name, item in value.items() if not name.startswith(_OUR_HEADERS)}
    if isinstance(value, list):
        return [_comparable(item) for item in value]
    if isinstance(value, datetime.datetime):
        return "recent" if abs(value.timestamp() - time.time()) < 86400 else value
    return _GENERATED.sub(r"\1", value) if isinstance(value, str) else value


def _line(received):
    properties = _comparable(vars(received.properties)) if received.properties else {}
    stated = {name: value for name, value in properties.items() if value not in (None, {})}
    return received.NAME, received.channel, _comparable(vars(received.method)), stated, received.body


def play(name, broker, suffix=""):
    """Runs one case, and returns the broker's side of it."""
    seen = []
    with contextlib.ExitStack() as stack:

        def connect(**options):
            wire = stack.enter_context(Wire(broker, seen=seen, **options))
            wire.another = connect
            return wire

        CASES[name](connect(), name[:40] + suffix)
    return [_line(received) for received in seen]


def exchange(wire, name, kind="direct", arguments=None, **flags):
    wire.call(Exchange.Declare(exchange=name, type=kind, arguments=arguments, **flags))


def bound_queue(wire, name, source, key="", arguments=None):
    wire.declare(name)
    wire.call(Queue.Bind(queue=name, exchange=source, routing_key=key, arguments=arguments))


def with_dead_letters(wire, name, arguments=None):
    """A queue whose dead letters go to a consumer with the tag "dead"."""
    exchange(wire, f"{name}.dlx", "fanout")
    bound_queue(wire, f"{name}.dead", f"{name}.dlx")
    wire.declare(name, {"x-dead-letter-exchange": f"{name}.dlx", **(arguments or {})})
    wire.consume(f"{name}.dead", "dead", no_ack=True)


def deaths(message):
    return [(death["queue"], death["reason"], death["count"]) for death in message.headers["x-death"]]


def publish_all(wire, key, bodies, **options):
    for body in bodies:
        wire.publish(key, body, **options)


@case
def capabilities(wire, _):
    assert wire.start.server_properties["version"].startswith("4.2.")
    assert sorted(wire.start.server_properties["capabilities"]) == [
        *("authentication_failure_close", "basic.nack", "connection.blocked", "consumer_cancel_notify"),
        *("consumer_priorities", "direct_reply_to", "exchange_exchange_bindings", "per_consumer_qos"),
        "publisher_confirms",
    ]
    assert {"PLAIN", "AMQPLAIN"} <= set(wire.start.mechanisms.decode().split())


@case
def wrong_password(wire, _):
    other = wire.another(handshake=False)
    assert other.refusal(other.start_ok(password="wrong"), 0)[0] == 403


@case
def other_virtual_host(wire, _):
    other = wire.another(handshake=False)
    other.call(other.start_ok(), 0)
    other.send(Connection.TuneOk(2047, 131072, 0), channel=0)
    assert other.refusal(Connection.Open("shop"), 0) == (530, "NOT_ALLOWED - vhost shop not found")


@case
def heartbeats(wire, _):
    other = wire.another(heartbeat=1)
    with contextlib.suppress(ConnectionResetError):
        while other.read_frame():
            pass
    assert other.heartbeats >= 2


@case
def properties_and_headers(wire, name):
    headers = {
        **{"text": "ünï", "bytes": b"\0\xff", "yes": True, "int": -7, "long": 2**40, "void": None},
        **{"decimal": decimal.Decimal("12.5"), "list": [1, "two", [3]], "table": {"inner": {"deep": 1}}},
        "time": datetime.datetime(2020, 2, 2, tzinfo=datetime.timezone.utc),
    }
    properties = {
        **{"content_type": "text/plain", "content_encoding": "gzip", "delivery_mode": 2, "priority": 200},
        **{"correlation_id": "c", "reply_to": "r", "expiration": "3600000", "message_id": "m"},
        **{"timestamp": 1234567890, "type": "t", "user_id": "guest", "app_id": "a", "headers": headers},
    }
    wire.declare(name)
    wire.publish(name, "full", **properties)
    wire.publish(name)
    assert vars(wire.get(name).properties) == {**properties, "cluster_id": None}
    assert wire.get(name).body == b""
    assert wire.get(name) is None


@case
def bodies_across_frames(wire, name):
    wire.declare(name)
    small_frames = wire.another(frame_max=8192)
    small_frames.consume(name, no_ack=True)
    for size in 8184, 8185, 131064, 131065, 2**20 - 1, 2**20, 3_000_000:
        body = (bytes(range(251)) * (size // 251 + 1))[:size]
        wire.publish(name, body, delivery_mode=2)
        assert small_frames.take(Basic.Deliver, record=False).body == body


@case
def redeclare(wire, name):
    arguments = {"x-message-ttl": 60000, "x-max-length": 5}
    wire.declare(name, arguments)
    wire.publish(name, "one")
    wait_until(lambda: wire.count(name) == 1)
    assert wire.declare(name, {**arguments, "x-queue-type": "classic", "unknown": 1}).message_count == 1
    for changed in (
        {"durable": False},
        {"auto_delete": True},
        {"arguments": {"x-max-length": 5}},
        {"arguments": {**arguments, "x-message-ttl": 1}},
        {"arguments": {**arguments, "x-max-priority": 3}},
        {"arguments": {**arguments, "x-dead-letter-exchange": "x"}},
        {"arguments": {**arguments, **QUORUM}},
    ):
        declare = Queue.Declare(queue=name, **{"durable": True, "arguments": arguments, **changed})
        assert wire.refusal(declare)[0] == 406
    assert wire.refusal(Queue.Declare(queue=name, exclusive=True))[0] == 405


@case
def bad_declarations(wire, name):
    assert wire.refusal(Queue.Declare(queue=name, passive=True)) == (
        404,
        f"NOT_FOUND - no queue '{name}' in vhost '/'",
    )
    assert wire.refusal(Queue.Declare(queue="n" * 255, passive=True))[1].endswith("n...")
    assert wire.refusal(Queue.Declare(queue="amq.mine"))[0] == 403
    for arguments in (
        {"x-message-ttl": -1},
        {"x-message-ttl": "10"},
        {"x-message-ttl": 2**50},
        {"x-expires": 0},
        {"x-max-length": -1},
        {"x-max-priority": 256},
        {"x-overflow": "spill"},
        {"x-single-active-consumer": 1},
        {"x-dead-letter-routing-key": "k"},
    ):
        assert wire.refusal(Queue.Declare(queue=name, durable=True, arguments=arguments))[0] == 406
    for flags in {"durable": False}, {"auto_delete": True}, {"exclusive": True}, {"queue": ""}:
        declare = Queue.Declare(**{"queue": name, "durable": True, "arguments": QUORUM, **flags})
        assert wire.refusal(declare)[0] == 406


@case
def exclusive_queue(wire, _):
    owner = wire.another()
    name = owner.declare("", exclusive=True).queue
    assert name.startswith("amq.gen-")
    for method in Basic.Consume, Basic.Get, Queue.Purge, Queue.Delete:
        assert wire.refusal(method(queue=name))[0] == 405
    assert wire.refusal(Queue.Bind(queue=name, exchange="amq.direct"))[0] == 405
    wire.publish(name, "anyone may publish")
    owner.consume("")
    assert owner.delivery().body == b"anyone may publish"
    owner.call(Connection.Close(200, "", 0, 0), 0)
    assert wire.refusal(Queue.Declare(queue=name, passive=True))[0] == 404


@case
def auto_delete(wire, name):
    exchange(wire, name, auto_delete=True)
    wire.declare(name, auto_delete=True)
    wire.call(Queue.Bind(queue=name, exchange=name))
    assert wire.get(name) is None
    for tag in "ab":
        wire.consume(name, tag)
    wire.call(Basic.Cancel("a"))
    assert wire.declare(name, auto_delete=True).consumer_count == 1
    wire.call(Basic.Cancel("b"))
    assert wire.refusal(Queue.Declare(queue=name, passive=True))[0] == 404
    assert wire.refusal(Exchange.Declare(exchange=name, passive=True))[0] == 404


@case
def unused_queue_expires(wire, name):
    wire.declare(name, {"x-expires": 200})
    for unused_s in 0.3, 1, 5, 30:
        # Asking is a use, so each wait has to be long enough by itself.
        time.sleep(unused_s)
        wire.send(Queue.Declare(queue=name, passive=True))
        answer = wire.take(Queue.DeclareOk, Channel.Close, record=False)
        if isinstance(answer.method, Channel.Close):
            break
    assert answer.reply_code == 404


@case
def purge_and_delete(wire, name):
    assert wire.refusal(Queue.Purge(queue=""))[0] == 404
    wire.declare(name)
    publish_all(wire, name, "abc")
    wire.get(name, no_ack=False)
    assert wire.call(Queue.Purge(queue="")).message_count == 2
    wire.send(Basic.Ack(1))
    wire.publish(name, "d")
    assert wire.refusal(Queue.Delete(queue=name, if_empty=True))[0] == 406
    consumer = wire.another()
    consumer.consume(name, prefetch=1)
    consumer.delivery()
    wire.publish(name, "e")
    assert wire.refusal(Queue.Delete(queue=name, if_unused=True))[0] == 406
    assert wire.call(Queue.Delete(queue=name)).message_count == 1
    assert consumer.take(Basic.Cancel).consumer_tag == "c"
    consumer.send(Basic.Ack(1))
    assert consumer.call(Queue.Delete(queue=name)).message_count == 0


@case
def exchange_declarations(wire, name):
    for built_in in "direct", "fanout", "topic", "headers", "match":
        exchange(wire, f"amq.{built_in}", passive=True)
    exchange(wire, "amq.direct", durable=True)
    exchange(wire, name)
    exchange(wire, name)
    for code, method in (
        (406, Exchange.Declare(exchange=name, type="topic")),
        (406, Exchange.Declare(exchange=name, durable=True)),
        (406, Exchange.Declare(exchange=name, auto_delete=True)),
        (406, Exchange.Declare(exchange=name, internal=True)),
        (406, Exchange.Declare(exchange=name, arguments={"alternate-exchange": "x"})),
        (406, Exchange.Declare(exchange="other", arguments={"alternate-exchange": 1})),
        (406, Exchange.Declare(exchange="other", type="round-robin")),
        (403, Exchange.Declare(exchange="amq.mine")),
        (403, Exchange.Declare(exchange="")),
        (403, Exchange.Delete(exchange="amq.direct")),
        (404, Exchange.Declare(exchange="missing", passive=True)),
    ):
        assert wire.refusal(method)[0] == code
    bound_queue(wire, name, name)
    assert wire.refusal(Exchange.Delete(exchange=name, if_unused=True))[0] == 406
    for _ in range(2):
        wire.call(Exchange.Delete(exchange=name))


@case
def bindings(wire, name):
    exchange(wire, name)
    wire.declare(name)
    wire.call(Queue.Bind(queue="", exchange=name, routing_key=""))
    for key in "a", "a", "b":
        wire.call(Queue.Bind(queue=name, exchange=name, routing_key=key))
    for key in "b", "never bound":
        wire.call(Queue.Unbind(queue=name, exchange=name, routing_key=key))
    wire.call(Queue.Unbind(queue="missing", exchange="missing"))
    for key in "a", "b", name:
        wire.publish(key, key, name)
    assert wire.drain(name) == ["a", name]
    assert wire.refusal(Queue.Bind(queue=name, exchange="missing"))[0] == 404
    assert wire.refusal(Queue.Bind(queue="missing", exchange=name))[0] == 404
    assert wire.refusal(Queue.Bind(queue=name, exchange=""))[0] == 403
    assert wire.refusal(Exchange.Bind(destination="missing", source=name))[0] == 404


@case
def topic_exchange(wire, name):
    keys = ["", "a", "a.b", "a.b.c", "b", "a..c", "c.b.a"]
    expected = {
        **{"#": keys, "*": ["a", "b"], "": [""], "a.*": ["a.b"], "a.#": ["a", "a.b", "a.b.c", "a..c"]},
        **{"*.*.c": ["a.b.c", "a..c"], "#.b.#": ["a.b", "a.b.c", "b", "c.b.a"], "a*": []},
    }
    exchange(wire, name, "topic")
    for number, pattern in enumerate(expected):
        bound_queue(wire, f"{name}{number}", name, pattern)
    for key in keys:
        wire.publish(key, key, name)
    assert {pattern: wire.drain(f"{name}{number}") for number, pattern in enumerate(expected)} == expected


@case
def headers_exchange(wire, name):
    exchange(wire, name, "headers")
    for mode in "all", "any", "any-with-x":
        bound_queue(wire, name + mode, name, arguments={"x-match": mode, "a": 1, "b": "2", "x-c": True})
    for body, headers in {"both": {"a": 1, "b": "2"}, "one": {"a": 1, "b": 2}, "x": {"x-c": True}}.items():
        wire.publish("", body, name, headers=headers)
    assert wire.drain(name + "all") == ["both"]
    assert wire.drain(name + "any") == ["both", "one"]
    assert wire.drain(name + "any-with-x") == ["both", "one", "x"]
    assert (
        wire.refusal(Queue.Bind(queue=name + "all", exchange=name, arguments={"x-match": "some"}))[0] == 406
    )


@case
def exchanges_in_a_circle(wire, name):
    exchange(wire, name, "fanout")
    exchange(wire, name + "2", "fanout", internal=True)
    wire.call(Exchange.Bind(destination=name + "2", source=name))
    wire.call(Exchange.Bind(destination=name, source=name + "2"))
    bound_queue(wire, name, name + "2")
    wire.publish("k", "once", name)
    assert wire.drain(name) == ["once"]
    wire.call(Exchange.Unbind(destination=name + "2", source=name))
    wire.publish("k", "nowhere", name)
    assert wire.drain(name) == []
    wire.publish("k", "refused", name + "2")
    assert wire.refusal()[0] == 403


@case
def alternate_exchange(wire, name):
    exchange(wire, name + "rest", "fanout")
    exchange(wire, name, arguments={"alternate-exchange": name + "rest"})
    bound_queue(wire, name, name, "known")
    bound_queue(wire, name + "rest", name + "rest")
    for key in "known", "unknown":
        wire.publish(key, key, name, mandatory=True)
    assert (wire.drain(name), wire.drain(name + "rest")) == (["known"], ["unknown"])


@case
def copies(wire, name):
    for suffix in "123":
        wire.declare(name + suffix)
    wire.publish(name + "1", "all", headers={"CC": [name + "2", name + "1"], "BCC": [name + "3"]})
    assert [list(wire.get(name + suffix).headers) for suffix in "123"] == [["CC"]] * 3
    wire.publish(name + "1", headers={"CC": "no list"})
    assert wire.refusal()[0] == 406


@case
def confirms_and_returns(wire, name):
    wire.declare(name)
    wire.call(Confirm.Select())
    publish_all(wire, name, map(str, range(200)), delivery_mode=2)
    assert wire.confirms(200) == [True] * 200
    for tag, body in (201, b"small"), (202, bytes(2_000_000)):
        wire.publish("nowhere", body, mandatory=True, message_id="m")
        returned = wire.take(Basic.Return, Basic.Ack)
        assert (returned.reply_code, returned.body) == (312, body)
        assert wire.confirms(1, tag) == [True]
    assert wire.refusal(Tx.Select())[0] == 406


@case
def bad_publishes(wire, name):
    wire.declare(name)
    wire.publish(name, "x", "missing")
    assert wire.refusal() == (404, "NOT_FOUND - no exchange 'missing' in vhost '/'")
    for properties in {"user_id": "root"}, {"expiration": "soon"}, {"expiration": "-1"}, {"reply_to": REPLY}:
        wire.publish(name, "x", **properties)
        assert wire.refusal()[0] == 406
    assert wire.drain(name) == []


@case
def transactions(wire, name):
    wire.declare(name)
    assert wire.refusal(Tx.Commit())[0] == 406
    wire.call(Tx.Select())
    wire.publish(name, "dropped")
    wire.call(Tx.Rollback())
    publish_all(wire, name, "ab")
    assert wire.count(name) == 0
    wire.call(Tx.Commit())
    assert [wire.get(name, no_ack=False).body for _ in "ab"] == [b"a", b"b"]
    wire.send(Basic.Ack(2, multiple=True))
    wire.call(Tx.Rollback())
    assert wire.count(name) == 0
    wire.send(Basic.Ack(1), Basic.Reject(2, requeue=True))
    assert wire.count(name) == 0
    wire.call(Tx.Commit())
    wire.consume(name, no_ack=True)
    again = wire.delivery()
    assert (again.body, again.redelivered) == (b"b", True)
    assert wire.refusal(Confirm.Select())[0] == 406


@case
def prefetch(wire, name):
    wire.declare(name)
    publish_all(wire, name, "abcdefgh")
    wire.consume(name, prefetch=3)
    assert [wire.delivery().delivery_tag for _ in range(3)] == [1, 2, 3]
    assert wire.count(name) == 5
    wire.send(Basic.Ack(2, multiple=True))
    assert [wire.delivery().body for _ in range(2)] == [b"d", b"e"]
    assert wire.count(name) == 3
    wire.send(Basic.Ack(0, multiple=True))
    assert [wire.delivery().body for _ in range(3)] == [b"f", b"g", b"h"]


@case
def prefetch_of_a_channel(wire, name):
    wire.call(Basic.Qos(prefetch_count=2, global_qos=True))
    for suffix in "ab":
        wire.declare(name + suffix)
        wire.consume(name + suffix, suffix)
    publish_all(wire, name + "a", "12")
    assert [wire.delivery().body for _ in range(2)] == [b"1", b"2"]
    publish_all(wire, name + "b", "34")
    wait_until(lambda: wire.count(name + "b") == 2)
    wire.send(Basic.Ack(1))
    assert wire.delivery().body == b"3"
    assert wire.count(name + "b") == 1
    wire.call(Basic.Qos(prefetch_count=3, global_qos=True), record=False)
    assert wire.delivery().body == b"4"


@case
def requeue_and_recover(wire, name):
    wire.declare(name)
    publish_all(wire, name, "ab")
    wire.consume(name, prefetch=1)
    assert not wire.delivery().redelivered
    for method in Basic.Nack(1, requeue=True), Basic.Reject(2, requeue=True), Basic.RecoverAsync(True):
        wire.send(method)
        again = wire.delivery()
        assert (again.body, again.redelivered) == (b"a", True)
    wire.call(Basic.Recover(True))
    wire.send(Basic.Reject(wire.delivery().delivery_tag, requeue=False))
    assert wire.delivery().body == b"b"
    wire.reopen()
    assert wire.get(name).redelivered


@case
def looking_without_taking(wire, name):
    wire.declare(name)
    publish_all(wire, name, "abc")
    for _ in range(3):
        assert [wire.get(name, no_ack=False).body for _ in "abc"] == [b"a", b"b", b"c"]
        wire.reopen()
        wait_until(lambda: wire.count(name) == 3)


@case
def unknown_delivery_tags(wire, name):
    wire.declare(name)
    assert wire.refusal(Basic.Ack(7)) == (406, "PRECONDITION_FAILED - unknown delivery tag 7")
    publish_all(wire, name, "ab")
    for _ in "ab":
        wire.get(name, no_ack=False)
    wire.send(Basic.Ack(1))
    assert wire.refusal(Basic.Nack(1))[0] == 406
    wait_until(lambda: wire.count(name) == 1)
    assert wire.drain(name) == ["b"]


@case
def consumers(wire, name):
    wire.declare(name)
    assert wire.consume(name, "", exclusive=True).consumer_tag.startswith("amq.ctag-")
    other = wire.another()
    assert other.refusal(Basic.Consume(queue=name))[0] == 403
    assert other.refusal(Basic.Consume(queue="missing"))[0] == 404
    wire.reopen()
    wire.call(Basic.Cancel("unknown"))
    assert wire.refusal(Basic.Consume(queue=name, arguments={"x-priority": "high"}))[0] == 406
    wire.consume(name, "low")
    wire.consume(name, "high", prefetch=1, arguments={"x-priority": 5})
    for tag in "high", "low":
        wire.publish(name)
        assert wire.delivery().consumer_tag == tag
    assert wire.refusal(Basic.Consume(queue=name, consumer_tag="low"))[0] == 530


@case
def single_active_consumer(wire, name):
    wire.declare(name, {"x-single-active-consumer": True})
    for tag in "first", "second":
        wire.consume(name, tag, no_ack=True)
    for tag in "first", "second":
        publish_all(wire, name, "abc")
        assert [wire.delivery().consumer_tag for _ in "abc"] == [tag] * 3
        wire.call(Basic.Cancel(tag))


@case
def priorities(wire, name):
    for queue, arguments, order in (name, {"x-max-priority": 5}, "95210"), (name + "2", None, "10952"):
        wire.declare(queue, arguments)
        for priority in 1, None, 9, 5, 2:
            wire.publish(queue, str(priority or 0), priority=priority)
        assert "".join(wire.drain(queue)) == order


@case
def direct_reply_to(wire, name):
    server = wire.another()
    server.declare(name)
    server.consume(name, no_ack=True)
    assert wire.declare(REPLY, passive=True).consumer_count == 1
    assert wire.refusal(Basic.Consume(queue=REPLY))[0] == 406
    wire.consume(REPLY, no_ack=True)
    wire.publish(name, "question", reply_to=REPLY)
    address = server.delivery().properties.reply_to
    assert server.declare(address, passive=True).consumer_count == 1
    server.publish(address, "answer")
    assert wire.delivery().body == b"answer"
    assert wire.refusal(Basic.Consume(queue=REPLY, no_ack=True))[0] == 406
    assert server.refusal(Queue.Declare(queue=address, passive=True))[0] == 404


@case
def rejected(wire, name):
    with_dead_letters(wire, name, {"x-dead-letter-routing-key": "elsewhere"})
    wire.call(Queue.Bind(queue=name, exchange="amq.direct", routing_key=name + "key"))
    wire.publish(name + "key", "bad", "amq.direct", headers={"own": 1}, delivery_mode=2)
    wire.send(Basic.Reject(wire.get(name, no_ack=False).delivery_tag, requeue=False))
    dead = wire.delivery()
    assert (dead.exchange, dead.routing_key, dead.headers["own"]) == (f"{name}.dlx", "elsewhere", 1)
    assert deaths(dead) == [(name, "rejected", 1)]
    assert dead.headers["x-death"][0]["routing-keys"] == [name + "key"]
    assert dead.headers["x-first-death-exchange"] == dead.headers["x-last-death-exchange"] == "amq.direct"


@case
def expired(wire, name):
    with_dead_letters(wire, name, {"x-message-ttl": 100})
    wire.publish(name, "by its own time", expiration="20")
    dead = wire.delivery()
    assert (dead.properties.expiration, dead.headers["x-death"][0]["original-expiration"]) == (None, "20")
    wire.publish(name, "by the queue's")
    assert deaths(wire.delivery()) == [(name, "expired", 1)]


@case
def no_time_to_live(wire, name):
    wire.declare(name, {"x-message-ttl": 0})
    wire.consume(name, no_ack=True)
    wire.publish(name, "at once")
    assert wire.delivery().body == b"at once"


@case
def drop_head(wire, name):
    with_dead_letters(wire, name, {"x-max-length": 3, "x-max-length-bytes": 10})
    publish_all(wire, name, ["a", "b", "c", "d", "123456789"], headers={"not": "counted"})
    assert [(dead.body, deaths(dead)) for dead in (wire.delivery() for _ in "abc")] == [
        (body, [(name, "maxlen", 1)]) for body in (b"a", b"b", b"c")
    ]
    assert wire.drain(name) == ["d", "123456789"]


@case
def reject_publish(wire, name):
    wire.declare(name, {"x-max-length": 1, "x-overflow": "reject-publish"})
    publish_all(wire, name, "ab")
    wire.call(Confirm.Select())
    wire.publish(name, "c")
    assert wire.confirms(1) == [False]
    assert wire.drain(name) == ["a"]


@case
def reject_publish_dlx(wire, name):
    with_dead_letters(wire, name, {"x-max-length": 2, "x-overflow": "reject-publish-dlx"})
    wire.call(Confirm.Select())
    publish_all(wire, name, "abc")
    assert wire.confirms(3) == [True, True, False]
    dead = wire.delivery()
    assert (dead.body, deaths(dead)) == (b"c", [(name, "maxlen", 1)])


@case
def delivery_limit(wire, name):
    with_dead_letters(wire, name, {**QUORUM, "x-delivery-limit": 2})
    wire.consume(name)
    wire.publish(name, "bad", delivery_mode=2)
    for count in None, 1, 2:
        attempt = wire.delivery()
        assert (attempt.consumer_tag, attempt.headers.get("x-delivery-count")) == ("c", count)
        wire.send(Basic.Nack(attempt.delivery_tag))
    assert deaths(wire.delivery()) == [(name, "delivery_limit", 1)]


@case
def retry_through_a_waiting_queue(wire, name):
    wait = name + ".wait"
    wire.declare(name, {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": wait})
    wire.declare(wait, {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": name, "x-message-ttl": 10})
    wire.consume(name)
    wire.publish(name, "again")
    message = wire.delivery()
    for count in 1, 2, 3:
        wire.send(Basic.Reject(message.delivery_tag, requeue=False))
        message = wire.delivery()
        assert deaths(message) == [(wait, "expired", count), (name, "rejected", count)]
    assert (message.headers["x-first-death-queue"], message.headers["x-last-death-queue"]) == (name, wait)


@case
def republished_deaths_do_not_count(wire, name):
    with_dead_letters(wire, name)
    headers = None
    for _ in range(3):
        wire.publish(name, "copy", headers=headers)
        wire.send(Basic.Reject(wire.get(name, no_ack=False).delivery_tag, requeue=False))
        dead = wire.delivery()
        assert deaths(dead) == [(name, "rejected", 1)]
        headers = dead.headers


@case
def cycle_of_expiries(wire, name):
    with_dead_letters(wire, name, {"x-message-ttl": 10})
    wire.call(Queue.Bind(queue=name, exchange=f"{name}.dlx"))
    for body in b"first", b"second", b"third":
        wire.publish(name, body)
        assert wire.delivery().body == body


@case
def unsupported(wire, name):
    for method in Basic.Qos(prefetch_size=1), Channel.Flow(False), Basic.Recover(False):
        assert wire.another().refusal(method)[0] == 540
    wire.socket.sendall(b"".join([raw_frame(1, 1, b"\0\x3c\0\x28\0\0\0\0\2"), *wire.content(name)[1:]]))
    assert wire.refusal() == (540, "NOT_IMPLEMENTED - immediate=true")


@case
def frames_out_of_order(wire, name):
    assert wire.another().refusal(Channel.Open())[0] == 504
    assert wire.another().refusal(Basic.Qos(), channel=2)[0] == 504
    publish, header, _ = wire.content(name, "x")
    for frames in [raw_frame(BODY, 1, b"x")], [publish, publish], [publish, header, header]:
        other = wire.another()
        other.socket.sendall(b"".join(frames))
        assert other.refusal()[0] == 505
