"""`reprise data imp` and `reprise data exp`. compare/test_moving_data_with_artemis.py has the real peer."""

import base64
import json
import random
import re
import shutil
import subprocess
import uuid
import zlib
from pathlib import Path

import pytest

from harness import native, reprise, wait_until
from harness.broker import BINARY
from harness.clients import Byte, Float, Int, Message, Short
from harness.native.codec import Body, UInt, ULong

SAMPLE = Path(__file__).with_name("artemis_export.xml")
SETTINGS = {"#": {"dead-letter-address": "DLQ", "max-delivery-attempts": 2, "redelivery-delay": 3_600_000}}
FAR = 4_102_444_800_000


def data(command, broker, *arguments, **options):
    return reprise("data", command, broker.config, *arguments, **options)


def depths(broker):
    return {name: row["messages"] for name, row in broker.stats().items()}


def dead_letters(broker):
    groups = json.loads(broker.cli("dlq", "list", "--json").stdout)
    return [(group["origin"], group["cause"], group["reason"], group["count"]) for group in groups]


def message(body, properties="", kind="bytes"):
    return (
        f'<message type="{kind}"><properties>{properties}</properties><queues><queue name="work"/></queues>'
        f"<body><![CDATA[{base64.urlsafe_b64encode(body).decode()}]]></body></message>\n"
    )


def write_export(path, messages):
    with path.open("w") as file:
        file.write("<activemq-journal><messages>\n")
        file.writelines(messages)
        file.write("</messages></activemq-journal>\n")
    return path


@pytest.fixture
def target(make_broker):
    return make_broker(start=False, settings=SETTINGS)


def test_an_artemis_user_follows_the_refusal_and_gets_through(make_broker):
    broker = make_broker(start=False, settings=SETTINGS, users={"admin": ("secret", ["admin"])})
    broker.data.mkdir(parents=True)
    (broker.data / "activemq-data-1.amq").write_bytes(b"theirs")
    assert "reprise data imp" in reprise("run", broker.config, check=False).stderr
    assert "--input" in reprise("data", "imp", cwd=broker.directory, check=False).stderr
    result = reprise("data", "imp", "--input", SAMPLE, cwd=broker.directory)
    assert result.stdout == "Imported 5 messages into 4 queues.\n"
    assert depths(broker.start()) == {"orders": 3, "all": 1, "big": 1, "done": 0, "DLQ": 1}
    assert (broker.data / "activemq-data-1.amq").read_bytes() == b"theirs"


def test_one_of_a_thing_is_singular(target, tmp_path):
    source, copy = write_export(tmp_path / "one.xml", [message(b"\xff")]), tmp_path / "copy.xml"
    assert data("imp", target, "--input", source).stdout == "Imported 1 message into 1 queue.\n"
    assert data("imp", target, "--input", source).stdout.startswith("The message of this file was imported")
    assert data("exp", target, "--output", copy).stdout.startswith("Exported 1 message to")
    assert " 1 stored record (" in data("check", target).stdout
    assert "(1 byte)" in target.start().cli("browser", "--destination", "work").stdout


def test_an_export_of_artemis_arrives_with_all_that_it_says(target):
    data("imp", target, "--input", SAMPLE)
    with native.connect(target.start()) as client:
        urgent, plain = client.browse("orders")
        assert (urgent.body, urgent.priority, urgent.expires) == (b"abc", 9, FAR)
        assert (urgent.message_id, urgent.correlation_id, urgent.content_type) == ("order-7", 7, "image/png")
        assert urgent.properties == {}
        assert (plain.body, plain.group, plain.reply_to) == ("hi", "tea", "answers")
        assert plain.message_id == "ID:00112233-4455-6677-8899-aabbccddeeff"
        assert plain.properties == {
            "_AMQ_DUPL_ID": "once",
            "note": 'two\nlines & "é" &#38;',
            "ratio": 1e300,
            "raw": b"\xfb\xff",
            "nothing": None,
            "letter": ord("x"),
        }
        client.publish("orders", "a repeat", duplicate_id=b"once")
        client.publish("news", "small", routing=native.MULTICAST, properties={"size": 1})
    assert depths(target) == {"orders": 3, "all": 2, "big": 1, "done": 1, "DLQ": 1}
    assert target.stats()["orders"]["scheduled"] == 1
    assert dead_letters(target) == [("done", "attempts", "imported from Artemis", 1)]
    target.cli("dlq", "retry", "DLQ")
    assert depths(target) == {"orders": 3, "all": 2, "big": 1, "done": 2, "DLQ": 0}


def test_every_kind_of_message_survives_a_round_trip(make_broker, target, tmp_path):
    properties = {"t": True, "b": Byte(-1), "s": Short(2), "i": Int(3), "l": -(2**63), "f": Float(1.5)}
    properties |= {
        "d": 0.1,
        "inf": float("-inf"),
        "text": '<a b="c">\r\n\t&é😀\x01',
        "raw": b"\0\xff",
        "no": None,
    }
    large = random.Random(1).randbytes(3_000_001)
    cases = [
        {"body": "text é😀", "properties": properties, "group": "g", "expires": FAR, "correlation_id": "c"},
        {"body": None, "message_id": "mine", "reply_to": "answers", "type": "kind", "content_type": "a/b"},
        {"body": b"", "message_id": ULong(7), "correlation_id": uuid.uuid4()},
        {"body": {"name": "tea", "count": Int(2)}, "message_id": uuid.uuid4(), "priority": 7},
        {"body": ["one", 2, 3.5, None, b"4"]},
        {"body": b"\xac\xed", "body_kind": Body.OBJECT},
        {"body": large, "body_kind": Body.OBJECT},
        {"body": large, "message_id": "large"},
        {"body": "é😀x" * 400_000},
    ]
    fields = "body body_kind group expires priority message_id correlation_id reply_to type content_type"

    def contents(broker):
        with native.connect(broker) as client:
            found = client.browse("work")
        return [[repr(getattr(item, name)) for name in fields.split()] for item in found], [
            {name: (type(value), value) for name, value in item.properties.items()} for item in found
        ]

    source = make_broker(queues=["work"])
    with native.connect(source) as client:
        for case in cases:
            client.publish("work", **case)
    before = contents(source)
    source.stop()
    data("exp", source, "--output", tmp_path / "out.xml")
    data("imp", target, "--input", tmp_path / "out.xml")
    assert len(before[0]) == len(cases)
    assert contents(target.start()) == before
    assert contents(source.start()) == before


def test_messages_of_each_client_survive_a_round_trip(make_broker, target, adapters, tmp_path):
    names = ["proton", "stomp.py", "artemis-jms"]
    source = make_broker(queues=names)

    def take(broker, name):
        with adapters[name].connect(broker) as connection:
            consumer = connection.consume(name)
            delivery = consumer.receive()
            consumer.ack(delivery)
        return delivery.message

    for name in names:
        with adapters[name].connect(source) as connection:
            connection.send(name, Message("hello", {"n": 7}, "id-1", "c", "answers", priority=8))
    source.stop()
    (tmp_path / "out.xml").write_text(data("exp", source).stdout)
    data("imp", target, "--input", tmp_path / "out.xml")
    source.start()
    target.start()
    for name in names:
        assert take(target, name) == take(source, name)


def test_queues_keep_their_state_and_the_export_names_what_is_lost(make_broker, target, tmp_path):
    source = make_broker(settings=SETTINGS, topics={"news": ["a", "b", "c"]})
    with native.connect(source) as client:
        client.declare("short", attributes={"x-max-length": 5})
        client.publish("short", "wide", properties={"n": UInt(1)})
        client.publish_all("news", ["one", "two", "three"], routing=native.MULTICAST)
        for queue, settle in ("a", "fail"), ("b", "reject"):
            subscription = client.subscribe(f"news::{queue}", replenish=False, routing=native.MULTICAST)
            subscription.settle(subscription.receive(), settle, "no luck")
            subscription.close()
    source.cli("exchange", "create", "events", "--type", "topic")
    source.cli("queue", "pause", "c")
    before = depths(source), dead_letters(source)
    source.stop()
    result = data("exp", source, "--output", tmp_path / "out.xml")
    assert result.stderr.replace("reprise: ", "").splitlines() == [
        "not exported: exchange events and its 0 bindings",
        "not exported: that queue c is paused",
        "not exported: the attributes of queue short (x-max-length)",
        "not exported: the delivery counts and attempts of 1 message",
        "changed: 1 message has values of types that the format lacks, now signed numbers or text",
    ]
    # "two" and "three" are written once for their three queues.
    assert "Exported 6 messages" in result.stdout
    data("imp", target, "--input", tmp_path / "out.xml")
    assert (depths(target.start()), dead_letters(target)) == before
    assert target.stats()["a"]["scheduled"] == 1
    with native.connect(target) as client:
        assert [item.body for item in client.browse("news::c", routing=native.MULTICAST)] == [
            "one",
            "two",
            "three",
        ]
        assert "\treject\t" in client.browse("DLQ")[0].properties["_RP_HISTORY"]
    only = data("exp", source, "--queue", "b").stdout
    assert set(re.findall(r'<queue\S* .*?name="(.*?)"', only)) == {"b"}


def test_prepared_branches_are_named(target):
    shutil.copytree(SAMPLE.parent.parent / "format-1", target.data / "reprise")
    said = data("exp", target).stderr
    assert "not exported: 1 prepared XA branch and" in said
    assert re.search(r"not exported: 1 message of queue \S+ that prepared XA branches hold", said)


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ('value="9"', 'value="9000000000"', 61, "property 'size': '9000000000' is no integer"),
        ('type="integer"', 'type="decimal"', 61, "property 'size': there is no type 'decimal'"),
        ('priority="9"', 'priority="high"', 33, "priority is 'high', which is no number"),
        ('type="text"', 'type="poem"', 13, "there is no message type 'poem'"),
        ("size &gt; 5", "size &gt;", 8, "the filter of queue 'big'"),
        ("bmV3cw==", "bmV3cw=", 69, "the body's Base64 is cut short"),
        ("bmV3cw==", "news!", 69, "the body is not Base64"),
        ('<queue name="DLQ"/>', "", 84, "the message has no queue"),
        ('<queue name="DLQ"/>', "<topic/>", 79, "<topic> does not belong in <queues>"),
        ("</bindings>", "</binding>", 11, "mismatch"),
        ('value="tea"', 'value="&tea;"', 16, "Entity 'tea' not defined"),
        ("<activemq-journal>", '<!DOCTYPE a [<!ENTITY b "c">]><activemq-journal>', 1, "no DOCTYPE"),
        ("<activemq-journal>", "<configuration>", 1, "an export starts with <activemq-journal>"),
        ("<activemq-journal>", "Warning: no instance", 1, "does not start with XML"),
        ("   </messages>\n</activemq-journal>\n", "", 84, "the file is cut short"),
    ],
)
def test_bad_input_names_its_line_and_stores_nothing(target, tmp_path, old, new, line, cause):
    path = tmp_path / "bad.xml"
    path.write_text(SAMPLE.read_text().replace(old, new))
    result = data("imp", target, "--input", path, check=False)
    assert result.returncode == 1
    assert f"{path}:{line}: " in result.stderr
    assert cause in result.stderr
    assert not target.data.exists()


def test_what_cannot_work_is_refused(make_broker, tmp_path):
    def refusal(*arguments):
        result = data(*arguments, check=False)
        assert result.returncode == 1
        return result.stderr

    running = make_broker()
    assert "in use" in refusal("imp", running, "--input", SAMPLE)
    assert "in use" in refusal("exp", running)
    running.stop()
    assert "cannot open" in refusal("imp", running, "--input", tmp_path / "missing")
    assert "not a regular file" in refusal("imp", running, "--input", tmp_path)
    assert "no queue 'typo'" in refusal("exp", running, "--queue", "typo")
    (tmp_path / "precious").write_text("mine")
    assert "File exists" in refusal("exp", running, "--output", tmp_path / "precious")
    queue = '<queue name="orders"><durable>false</durable></queue>'
    fleeting = f'<address name="orders"><anycast>{queue}</anycast></address>'
    assert "would lose its messages" in refusal(
        "imp", make_broker(start=False, addresses=fleeting), "--input", SAMPLE
    )
    transient = make_broker(start=False, core="<persistence-enabled>false</persistence-enabled>")
    assert "keeps no messages" in refusal("imp", transient, "--input", SAMPLE)


def test_a_repeated_import_adds_nothing_unless_asked(target):
    data("imp", target, "--input", SAMPLE)
    target.start().stop()
    assert "were imported before" in data("imp", target, "--input", SAMPLE).stdout
    data("imp", target, "--input", SAMPLE, "--again")
    assert depths(target.start())["orders"] == 6


def test_a_killed_import_goes_on_where_it_was(target, tmp_path):
    count = 60_000
    path = write_export(tmp_path / "many.xml", (message(b"%0100d" % number) for number in range(count)))
    with subprocess.Popen([BINARY, "data", "imp", target.config, "--input", path]) as run:
        marker = b"%0100d" % 3000

        def stored():
            return any(marker in file.read_bytes()[: 8 << 20] for file in target.data.glob("reprise/[!r]*"))

        wait_until(stored, "some messages to be stored")
        run.kill()
    done = depths(target.start())["work"]
    target.stop()
    if done < count:
        assert f"an import stopped after {done} of {count} messages" in target.log
        assert "another file stopped" in data("imp", target, "--input", SAMPLE, check=False).stderr
    data("imp", target, "--input", path)
    bodies = re.findall(r"CDATA\[(.*?)]", data("exp", target).stdout)
    assert [int(base64.urlsafe_b64decode(body)) for body in bodies] == list(range(count))


def test_compressed_bodies_and_control_characters_are_taken(target, tmp_path):
    flag = '<property name="_AMQ_LARGE_COMPRESSED" value="true" type="boolean"/>'
    text = "tea é " * 300_000
    wide = text.encode("utf-16-le")
    messages = [
        message(zlib.compress(b"\1" + len(wide).to_bytes(4, "big") + wide), flag, "text"),
        message(zlib.compress(b"small"), flag + '<property name="raw" value="a\x01\tb" type="string"/>'),
    ]
    data("imp", target, "--input", write_export(tmp_path / "zip.xml", messages))
    with native.connect(target.start()) as client:
        assert [(item.body, item.properties) for item in client.browse("work")] == [
            (text, {}),
            (b"small", {"raw": "a\x01\tb"}),
        ]
