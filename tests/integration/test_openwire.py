"""The Classic client through restarts, with users, and with partners on another protocol."""

import pytest

from harness import native, wait_until
from harness.clients import Int
from harness.native.codec import Body
from harness.programs import Program, finish

TEMPORARY_QUEUE = 3
PROGRAM = Program("openwire", "ClassicProgram")


def failover(broker):
    return f"failover:({broker.url})?maxReconnectDelay=50&jms.redeliveryPolicy.initialRedeliveryDelay=10"


def test_prepared_branches_survive_a_crash(broker):
    PROGRAM.restart_under(broker, "recover-xa", broker.url, kill=True)


@pytest.mark.parametrize("kill", [False, True], ids=["stop", "crash"])
def test_the_failover_transport_reconnects(broker, kill):
    PROGRAM.restart_under(broker, "failover", failover(broker), kill=kill)


def test_sends_through_crashes_arrive_once(make_broker):
    broker = make_broker(queues=["work"])

    def count():
        return broker.stats()["work"]["messages"]

    def wait_for_more_than(least):
        wait_until(lambda: count() > least, "more sends")

    with PROGRAM.start("send-through", failover(broker)) as process:
        for _ in range(3):
            wait_for_more_than(count() + 20)
            broker.restart(kill=True)
        sent = int(finish(process))
    with native.connect(broker) as client:
        assert [delivery.body for delivery in client.browse("work")] == [str(n) for n in range(sent)]


def test_logins_and_permissions_apply(make_broker):
    broker = make_broker(
        queues=["q.open", "q.closed"],
        users={"app": ("secret", ["app"]), "root": ("secret", ["admin"])},
        security={"#": {"send": "admin"}, "q.open": {"send": "app", "consume": "app"}},
    )
    with native.connect(broker, "root", "secret") as client:
        client.publish("q.closed", "not for app")
    PROGRAM.run("security", broker.url)


def test_bodies_and_temporary_destinations_cross_protocols(make_broker):
    broker = make_broker(queues=["requests"])
    text = "naïve \0 日本語 🚀"
    items = [True, Int(7), 2.5, text, b"\1\2", None]
    java_string = b"\xac\xed\0\5t\0\2hiy"  # "hi", and the reset that the client writes after it
    requests = [
        {"body": {"text": text, "long": text * 1000, "number": -(2**40), "bytes": b"\0"}},
        {"body": items, "properties": {"items": Int(len(items))}},
        {"body": java_string, "body_kind": Body.OBJECT},
        {"body": text * 100_000},
    ]
    with native.connect(broker) as client:
        client.declare("early", temporary=True)
        with PROGRAM.start("mirror", broker.url) as process:
            broker.wait_for_queue("requests", consumers=1)
            client.declare("late", temporary=True)
            for reply_to in "early", "late":
                replies = client.subscribe(reply_to)
                fields = {"message_id": "ID:7", "reply_to": reply_to, "reply_kind": TEMPORARY_QUEUE}
                for request in requests:
                    client.publish("requests", **fields, **request)
                    reply = replies.receive()
                    assert (reply.body, reply.correlation_id) == (request["body"], "ID:7")
                    replies.ack(reply)
            # The client would drop its connection over this name, so the message comes without it.
            client.publish("requests", "the end", reply_to=" ")
            finish(process)
