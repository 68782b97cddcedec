"""Both directions with the `artemis` command and broker of the real distribution."""

import contextlib
import json
import os
import random
import subprocess
import time
import uuid

import proton
import pytest
from proton.utils import BlockingConnection

from harness import native, reprise, wait_until
from harness.artemis import artemis_script
from harness.clients import Byte, Float, Int, Message, Short
from harness.support import HOST, run_tool

OPTIONS = {
    "queues": ["core", "amqp", "later", "bad", "DLQ"],
    "topics": {"news": ["all", "behind"]},
    "addresses": '<address name="sized"><multicast><queue name="big"><filter string="n > 5"/></queue>'
    "</multicast></address>",
    "settings": {"#": {"dead-letter-address": "DLQ", "max-delivery-attempts": 1}},
    "core": "<journal-type>NIO</journal-type>",
}
ENVIRONMENT = {**os.environ, "JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1"}
TYPED = {"t": True, "b": Byte(-1), "s": Short(2), "i": Int(3), "l": 2**40, "f": Float(1.5), "d": 1e300}
CORE = [
    Message("urgent", priority=9),
    Message("text é😀", {**TYPED, "note": 'two\nlines <&">'}, correlation_id="c", reply_to="answers"),
    Message(random.Random(1).randbytes(1_500_001)),
    Message("é😀x" * 200_000),
    Message(b""),
]
AMQP = [
    {"body": "text", "id": "mine", "correlation_id": uuid.uuid4(), "subject": "s", "group_id": "g"},
    {
        "body": b"\0\xff",
        "inferred": True,
        "id": uuid.uuid4(),
        "content_type": "image/png",
        "expiry_time": 4e9,
    },
    {"body": {"name": "tea", "count": 2}, "id": proton.ulong(7), "properties": {"n": proton.int32(1)}},
    {"body": ["one", 2, 3.5], "reply_to": "answers"},
    {"body": "y" * 600_000},
]


def command(*words):
    """With a time limit, since the real command hangs after some failures."""
    return run_tool(words, env=ENVIRONMENT, stdin=subprocess.DEVNULL, timeout=180)


@pytest.fixture
def make_instance(make_broker):
    """A stopped broker of ours whose folder is an Artemis instance too, with the same loopback broker.xml."""
    script = artemis_script()

    def make():
        instance = make_broker(start=False)
        flags = "--force --silent --no-web --no-autotune --allow-anonymous --user a --password a"
        command(script, "create", instance.directory, "--host", HOST, "--java-memory", "512M", *flags.split())
        instance.configure(**OPTIONS)
        instance.artemis = instance.directory / "bin" / "artemis"
        (instance.directory / "data" / "paging").mkdir(parents=True, exist_ok=True)
        return instance

    return make


@contextlib.contextmanager
def running_artemis(instance):
    log = instance.directory / "artemis.out"
    with log.open("w") as output:
        process = subprocess.Popen([instance.artemis, "run"], env=ENVIRONMENT, stdout=output, stderr=output)
    try:
        wait_until(lambda: "AMQ221007" in log.read_text() or process.poll() is not None, "Artemis", 180)
        assert process.poll() is None, log.read_text()
        yield
    finally:
        process.terminate()
        process.wait()


@contextlib.contextmanager
def amqp(broker):
    with contextlib.closing(BlockingConnection(f"amqp://{HOST}:{broker.port}", timeout=60)) as connection:
        yield connection


def fill(broker, adapters):
    with adapters["artemis-jms"].connect(broker) as connection:
        for message in CORE:
            connection.send("core", message)
        connection.send("bad", Message("dead over Core"))
        consumer = connection.consume("bad")
        consumer.fail(consumer.receive())
    with amqp(broker) as connection:

        def send(address, **fields):
            sender = connection.create_sender(address, name=str(uuid.uuid4()))
            sender.send(proton.Message(durable=True, **fields))

        for fields in AMQP:
            send("amqp", **fields)
        tomorrow = {proton.symbol("x-opt-delivery-time"): int(time.time() + 86400) * 1000}
        send("later", body="not yet", annotations=tomorrow)
        send("bad", body="dead over AMQP")
        send("news", body="first")
        send("news", body="second")
        for address, settle in ("bad", "reject"), ("news::all", "accept"):
            receiver = connection.create_receiver(address)
            receiver.receive()
            getattr(receiver, settle)()
            receiver.close()


def take_all(connection, address):
    receiver = connection.create_receiver(address, credit=10)
    found = []
    with contextlib.suppress(proton.Timeout):
        while True:
            found.append(receiver.receive(2))
            receiver.accept()
    receiver.close()
    return found


def check(broker, adapters):
    with adapters["artemis-jms"].connect(broker) as connection:
        consumer = connection.consume("core")
        for sent in CORE:
            delivery = consumer.receive()
            consumer.ack(delivery)
            got = delivery.message
            assert got.body == sent.body
            assert (got.priority, got.correlation_id, got.reply_to) == (
                sent.priority,
                sent.correlation_id,
                sent.reply_to,
            )
            for name, value in sent.properties.items():
                assert (type(got.properties[name]), got.properties[name]) == (type(value), value)
    with amqp(broker) as connection:
        for sent, got in zip(AMQP, take_all(connection, "amqp"), strict=True):
            # Artemis gives its own name to the content type of a Core message, and does not map it back.
            for name in (
                sent.keys() - {"inferred", "properties"} - ({"content_type"} if not broker.process else set())
            ):
                assert getattr(got, name) == sent[name], name
            assert sent.get("properties", {}).items() <= (got.properties or {}).items()
        assert take_all(connection, "later") == []
        assert [got.body for got in take_all(connection, "news::all")] == ["second"]
        assert [got.body for got in take_all(connection, "news::behind")] == ["first", "second"]


def test_from_artemis(make_instance, adapters, tmp_path):
    instance, export = make_instance(), tmp_path / "export.xml"
    with running_artemis(instance):
        fill(instance, adapters)
    assert "artemis data exp" in reprise("run", cwd=instance.directory, check=False).stderr
    command(instance.artemis, "data", "exp", "--output", export)
    reprise("data", "imp", "--input", export, cwd=instance.directory)
    check(instance.start(), adapters)
    assert instance.stats()["later"]["scheduled"] == 1
    [group] = json.loads(instance.cli("dlq", "list", "--json").stdout)
    assert (group["origin"], group["count"]) == ("bad", 2)
    instance.cli("dlq", "retry", "DLQ")
    with native.connect(instance) as client:
        assert [item.body for item in client.browse("bad")] == ["dead over Core", "dead over AMQP"]


def test_to_artemis(make_broker, make_instance, adapters, tmp_path):
    ours, export = make_broker(**OPTIONS), tmp_path / "export.xml"
    fill(ours, adapters)
    with native.connect(ours) as client:
        client.declare("small", routing=native.MULTICAST, address="sized", filter="n <= 5")
    ours.stop()
    reprise("data", "exp", ours.config, "--output", export)
    instance = make_instance()
    with running_artemis(instance):
        command(instance.artemis, "data", "imp", "--input", export, "--host", HOST, "--port", instance.port)
        check(instance, adapters)
        with amqp(instance) as connection:
            sender = connection.create_sender("sized")
            for number in 1, 9:
                sender.send(proton.Message(body=number, properties={"n": number}))
            assert [got.body for got in take_all(connection, "sized::small")] == [1]
        with adapters["artemis-jms"].connect(instance) as connection:
            consumer = connection.consume("DLQ")
            for body in "dead over Core", "dead over AMQP":
                delivery = consumer.receive()
                consumer.ack(delivery)
                assert (delivery.message.body, delivery.message.properties["_AMQ_ORIG_QUEUE"]) == (
                    body,
                    "bad",
                )
