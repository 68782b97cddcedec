"""The command's frame, and producer, consumer, browser and perf."""

import filecmp
import json
import os
import random
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import BINARY, HOST, PATIENCE, TESTS, Port, native, reprise, wait_until
from harness.certificates import Authority
from harness.native import codec
from harness.support import run_tool

SETTINGS = {
    "#": {"dead-letter-address": "DLQ"},
    "once.#": {"max-delivery-attempts": 1},
    "block.#": {"max-size-messages": 10, "address-full-policy": "BLOCK"},
    "fail.#": {"max-size-messages": 10, "address-full-policy": "FAIL"},
}


@pytest.fixture(scope="module")
def shared(make_module_broker):
    return make_module_broker(settings=SETTINGS, retry={"timeout.#": {"ack-timeout": 1000}})


@pytest.fixture
def run(shared):
    """Runs a command on a destination with --json, and gives the objects of its lines."""

    def command(name, destination, *arguments):
        output = shared.cli(name, "--destination", destination, "--json", *arguments).stdout
        return json.loads(output) if name == "perf" else [json.loads(line) for line in output.splitlines()]

    return command


EMPTYING = ["--break-on-null", "--receive-timeout", 0]


def bodies(lines):
    return [line["body"] for line in lines]


def numbered(numbers):
    return [f"test message: {n}" for n in numbers]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("prodcuer", "did you mean 'producer'"),
        ("queue stta", "did you mean 'queue stat'"),
        ("producer --mesage x", "did you mean --message?"),
        ("producer --pasword=secret", "unknown option --pasword;"),
        ("producer --message", "needs a value"),
        ("producer --json=yes", "takes no value"),
        ("producer --message-count ten", "whole number"),
        ("producer --message-size 1X", "a size"),
        ("producer --message-size 99999999999G", "a size"),
        ("producer --message a --message-size 1", "only one of"),
        ("producer --priority 10", "0 to 9"),
        ("producer --property n:byte=128", "not a value of type byte"),
        ("producer --property n:number=1", "not a type"),
        ("producer --properties {}", "takes JSON"),
        ("producer stray", "unexpected argument"),
        ("consumer --outcome nack", "ack|fail|reject|release"),
        ("consumer --delay 5", "needs --outcome fail"),
        ("consumer --durable", "--subscriptionName"),
        ("perf --message-size 8", "from 32"),
    ],
)
def test_a_wrong_command_line_is_explained(shared, line, words):
    result = reprise(*line.split(), check=False, env={**os.environ, "REPRISE_URL": shared.url})
    assert result.returncode == 2
    assert words in result.stderr


def test_every_command_has_help():
    listing = reprise("--help").stdout
    names = re.findall(r"^  (\w+(?: [\w-]+)?)(?:  |$)", listing, re.MULTILINE)
    assert {"run", "producer", "queue stat"} <= set(names)
    for name in names:
        assert reprise(*name.split(), "--help").stdout.startswith(f"Usage: reprise {name}")


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["pr"], "producer"),
        (["queue", "st"], "stat"),
        (["consumer", "--outc"], "--outcome"),
        (["consumer", "--outcome", "re"], "reject release"),
    ],
)
def test_bash_completes(words, expected):
    script = 'source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _reprise "$1"; echo "${COMPREPLY[*]}"'
    completion = TESTS.parent / "etc" / "completion" / "reprise"
    assert run_tool(["bash", "-c", script, completion, BINARY, *words]).stdout.strip() == expected


def test_a_bad_url_or_an_absent_broker_is_explained():
    port = Port()
    here = f"tcp://{HOST}:{port.number}"
    for url, words in [
        (here, "cannot connect"),
        (f"{here}?sslEnabeld=true", "unknown parameter 'sslEnabeld'"),
        (f"{here}?sslEnabled=yes", "true or false"),
        (f"tcp://{HOST}:99999", "port"),
        (f"amqp://{HOST}:{port.number}", "tcp://HOST:PORT"),
    ]:
        result = reprise("producer", "--url", url, check=False)
        assert result.returncode == 1 and words in result.stderr
    port.close()


def test_logins_and_tls_from_options_and_the_environment(make_broker, tmp_path):
    root = Authority(tmp_path)
    root.issue("server")
    root.issue("client")
    stores = f"keyStorePath={tmp_path}/server.pem;keyStoreType=PEM;"
    stores += f"trustStorePath={root.certificate};trustStoreType=PEM"
    broker = make_broker(
        users={"ann": ("secret", ["admin"])}, acceptor=f"sslEnabled=true;needClientAuth=true;{stores}"
    )
    good = {"URL": f"tcp://{HOST}:{broker.port}?sslEnabled=true", "USER": "ann", "PASSWORD": "secret"}
    good |= {"CA": root.certificate, "CERT": tmp_path / "client.crt", "KEY": tmp_path / "client.key"}

    def attempt(*arguments, **changes):
        variables = {f"REPRISE_{name}": str(value) for name, value in (good | changes).items()}
        return reprise(*arguments, check=False, env={**os.environ, **variables})

    assert attempt("producer", "--message-size=3M", "--message-count=2").returncode == 0
    assert attempt("browser", CERT=tmp_path / "client.pem", KEY="").stdout.endswith("Browsed 2 messages.\n")
    assert attempt("browser", "--password", "secret", PASSWORD="wrong").returncode == 0
    assert attempt("browser", PASSWORD="wrong").returncode == 1
    assert "TLS handshake" in attempt("browser", CA="").stderr
    assert "certificate" in attempt("browser", CERT="", KEY="").stderr
    assert "PEM key" in attempt("browser", KEY=tmp_path / "server.key").stderr
    assert "lacks ?sslEnabled" in attempt("browser", URL=f"tcp://{HOST}:{broker.port}").stderr


def test_the_producers_options_reach_the_message(shared, run):
    start_ms = time.time() * 1000 - 1
    options = "--priority 0 --ttl 600000 --group g --correlation-id c --reply-to r"
    options += " --type t --content-type ct --non-persistent"
    typed = "--property s=a=b --property i:int=-7 --property b:boolean=true --property d:double=1.5"
    artemis = ["--properties", '[{"type": "short", "key": "h", "value": "3"}]']
    assert (
        run("producer", "fields", "--message", "hé", *options.split(), *typed.split(), *artemis)[0]["sent"]
        == 1
    )
    with native.connect(shared) as client:
        types = [type(value) for value in client.browse("fields")[0].properties.values()]
    assert types == [str, codec.Int, bool, float, codec.Short]
    [got] = run("consumer", "queue://fields", "--message-count", 1)
    assert got["properties"] == {"s": "a=b", "i": -7, "b": True, "d": 1.5, "h": 3}
    expected = {"body": "hé", "deliveries": 1, "priority": 0, "group": "g", "durable": False}
    expected |= {"correlation_id": "c", "reply_to": "r", "type": "t", "content_type": "ct"}
    assert {name: got[name] for name in expected} == expected
    assert start_ms <= got["timestamp_ms"] == got["expires_ms"] - 600000 <= got["received_ms"]


def test_delay_duplicates_and_filters(run):
    for _ in range(2):
        run("producer", "model", "--message", "once", "--duplicate-id", "d", "--property", "n:int=1")
    run("producer", "model", "--message", "late", "--delay", 300, "--property", "n:int=2")
    [late] = run("consumer", "model", "--filter", "n > 1", "--message-count", 1)
    assert late["received_ms"] >= late["timestamp_ms"] + 300
    assert bodies(run("consumer", "model", *EMPTYING)) == ["once"]


def test_a_consumer_takes_and_charges_exactly_its_count(run):
    run("producer", "once.count", "--message-count", 250)
    assert run("consumer", "once.count", "--message-count", 0) == []
    assert bodies(
        run("consumer", "once.count", "--message-count", 3, "--outcome", "fail", "--reason", "why")
    ) == numbered(range(3))
    assert len(run("browser", "DLQ", "--filter", "_RP_REASON = 'why'")) == 3
    assert bodies(run("browser", "once.count", "--message-count", 120, "--prefetch", 7)) == numbered(
        range(3, 123)
    )
    rest = run("consumer", "once.count", "--break-on-null", "--receive-timeout", 500, "--message-count", 247)
    assert bodies(rest) == numbered(range(3, 250))
    assert {line["deliveries"] for line in rest} == {1}
    assert run("consumer", "once.count", "--break-on-null", "--receive-timeout", 50) == []


@pytest.mark.parametrize("timeout", [0, 50])
def test_a_time_out_alone_stops_nothing_and_says_so_once(shared, run, timeout):
    queue = f"patient.{timeout}"
    options = ["--destination", queue, "--message-count", 2, "--receive-timeout", timeout]
    consumer = shared.spawn("consumer", *options)
    assert re.search("still waiting.*--break-on-null", consumer.stderr.readline())
    run("producer", queue, "--message-count", 1)
    time.sleep(0.5)
    run("producer", queue, "--message-count", 1)
    assert consumer.wait(PATIENCE) == 0
    assert consumer.stdout.read().endswith("Received 2 messages.\n")
    assert consumer.stderr.read() == ""
    assert shared.cli("browser", *options).stderr == ""
    assert shared.cli("consumer", *options, "--break-on-null").stderr == ""


def test_a_wished_delay_and_a_release(run):
    run("producer", "wish", "--message-count", 1)
    assert run("consumer", "wish", "--outcome", "release", "--message-count", 1)[0]["deliveries"] == 1
    first, second = run("consumer", "wish", "--outcome", "fail", "--delay", 300, "--message-count", 2)
    assert (first["deliveries"], second["deliveries"]) == (1, 2)
    assert second["received_ms"] >= first["received_ms"] + 300


def test_transactions(run):
    assert run("producer", "tx", "--message-count", 5, "--txt-size", 2, "--rollback")[0]["sent"] == 0
    assert run("producer", "tx", "--message-count", 5, "--commit-interval", 2)[0]["sent"] == 5
    run("consumer", "tx", "--message-count", 2, "--txt-size", 2, "--rollback")
    taken = run("consumer", "tx", "--message-count", 5, "--txt-size", 3, "--prefetch", 2)
    assert sorted(line["deliveries"] for line in taken) == [1, 1, 1, 2, 2]
    assert run("browser", "tx") == []


def test_a_durable_subscription_collects_while_away(run):
    subscription = ["topic://news", "--durable", "--clientID", "me", "--subscriptionName", "all"]
    run("consumer", *subscription, "--message-count", 0)
    run("producer", "topic://news", "--message-count", 2)
    assert len(run("browser", "news::me.all")) == 2
    assert bodies(run("consumer", *subscription, *EMPTYING)) == numbered(range(2))


def test_attributes_temporary_queues_and_consumer_priority(shared, run):
    run("consumer", "ring", "--attribute", "ring-size=2", "--message-count", 0)
    run("producer", "ring", "--message-count", 5)
    assert bodies(run("browser", "ring")) == numbered([3, 4])
    options = ["--destination", "ranked", "--json", "--message-count", 3]
    low = shared.spawn("consumer", *options, "--consumer-priority=-1")
    high = shared.spawn("consumer", *options, "--consumer-priority", 5)
    temporary = shared.spawn("consumer", "--destination", "brief", "--temporary", "--message-count", 1)
    shared.wait_for_queue("ranked", consumers=2)
    shared.wait_for_queue("brief", consumers=1)
    run("producer", "ranked", "--message-count", 6)
    run("producer", "brief", "--message-count", 2)
    for consumer, numbers in [(high, range(3)), (low, range(3, 6))]:
        assert bodies(map(json.loads, consumer.communicate(timeout=PATIENCE)[0].splitlines())) == numbered(
            numbers
        )
    assert temporary.wait(PATIENCE) == 0
    assert "brief" not in shared.stats()


def test_progress_signals_hold_off_the_ack_timeout(run):
    run("producer", "timeout.q", "--message-count", 1)
    run("consumer", "timeout.q", "--message-count", 1, "--sleep", 1500, "--progress-interval", 50)
    assert run("browser", "timeout.q") == []


def test_an_interrupted_consumer_is_charged_nothing(shared, run):
    run("producer", "once.interrupt", "--message-count", 2)
    consumer = shared.spawn("consumer", "--destination", "once.interrupt", "--json", "--sleep", 600000)
    assert json.loads(consumer.stdout.readline())["body"] == "test message: 0"
    consumer.send_signal(signal.SIGINT)
    assert consumer.wait(PATIENCE) == 0
    # Nor does a message go if its line cannot be written.
    with open("/dev/full", "w") as full:
        command = [BINARY, "consumer", "--url", shared.url, "--destination", "once.interrupt"]
        assert (
            subprocess.run(command, stdout=full, stderr=subprocess.DEVNULL, timeout=PATIENCE).returncode == 1
        )
    assert [(line["body"], line["deliveries"]) for line in run("consumer", "once.interrupt", *EMPTYING)] == [
        ("test message: 1", 1)
    ]


def test_a_producer_waits_for_room_or_reports_the_refusal(shared, run):
    producer = shared.spawn("producer", "--destination", "block.q", "--message-count", 100)
    assert "no room" in producer.stderr.readline()
    assert bodies(run("consumer", "block.q", "--message-count", 100)) == numbered(range(100))
    assert producer.wait(PATIENCE) == 0
    result = shared.cli("producer", "--destination", "fail.q", "--message-count", 100, "--json", check=False)
    assert result.returncode == 1 and "full" in result.stderr
    assert json.loads(result.stdout)["sent"] == len(run("browser", "fail.q"))


def test_bodies_stay_harmless_and_exact(shared, run):
    with native.connect(shared) as client:
        client.publish("shown", "a\x1b[2Jb\n\x9b", properties={"\x1b": "\x9b"})
        client.publish_all("shown", [b"\xff\x00", {"k": [1]}, None])
    for options in ([], ["--json"]):
        assert not re.search("[\x1b\x9b]", shared.cli("browser", "--destination", "shown", *options).stdout)
    lines = run("browser", "shown")
    assert bodies(lines) == ["a\x1b[2Jb\n\x9b", "/wA=", {"k": [1]}, None]
    assert lines[1]["body_encoding"] == "base64"
    run("producer", "sized", "--message-size", 1500001, "--message-count", 2)
    assert [len(body) for body in bodies(run("consumer", "sized", "--message-count", 2))] == [1500001] * 2


def test_a_256_mib_file_passes_in_little_memory(shared, run, tmp_path):
    block = random.Random(1).randbytes(2**20 + 1)
    with open(tmp_path / "in", "wb") as file:
        for _ in range(256):
            file.write(block)

    def peak_kib(*arguments):
        command = shared.spawn(*arguments, "--destination", "once.large")
        peak = 0

        def ended():
            nonlocal peak
            status = Path(f"/proc/{command.pid}/status").read_text()
            peak = max([peak, *map(int, re.findall(r"VmHWM:\s*(\d+)", status))])
            return command.poll() is not None

        wait_until(ended, timeout=3 * PATIENCE)
        assert command.returncode == 0, command.stderr.read()
        return peak

    assert 0 < peak_kib("producer", "--file", tmp_path / "in") < 128 * 1024
    assert 0 < peak_kib("consumer", "--message-count", 1, "--outcome", "fail", "--reason", "big") < 128 * 1024
    run("consumer", "DLQ", "--filter", "_RP_REASON = 'big'", "--message-count", 1, "--file", tmp_path / "out")
    assert filecmp.cmp(tmp_path / "in", tmp_path / "out", shallow=False)
    (tmp_path / "in").unlink()
    (tmp_path / "out").unlink()


@pytest.mark.parametrize(
    ("destination", "options", "acknowledged", "failed"),
    [
        ("perf.plain", "--non-persistent --max-backlog 50", 500, 0),
        (
            "perf.many",
            "--queues 7 --producers 2 --consumers 3 --groups 5 --duplicate-ids --message-size 32",
            500,
            0,
        ),
        ("perf.retry", "--fail-times 2 --property k=v --filter k='v'", 500, 1000),
        ("topic://perf.topic", "--consumers 3 --queues 2", 750, 0),
        ("perf.paced", "--rate 2000", 500, 0),
    ],
)
def test_perf_accounts_for_every_message(run, destination, options, acknowledged, failed):
    result = run("perf", destination, "--message-count", 500, *options.split())
    counts = [result[name] for name in ("sent", "acknowledged", "failed", "duplicates", "missing")]
    assert counts == [500, acknowledged, failed, 0, 0]
    assert 0 < result["delivery_us"]["p50"] <= result["delivery_us"]["p99"] <= result["delivery_us"]["max"]
    assert "--rate" not in options or result["seconds"] >= 0.249


def test_perf_fills_drains_and_notices_damage(shared, run):
    assert (
        run("perf", "perf.fill", "--consumers", 0, "--message-count", 300, "--message-size", "2K")["sent"]
        == 300
    )
    assert run("perf", "perf.fill", "--producers", 0, "--message-count", 299)["acknowledged"] == 299
    with native.connect(shared) as client:
        [last] = client.browse("perf.fill")
        client.publish("perf.twice", last.body)
        client.publish("perf.twice", last.body)
        client.publish("perf.damaged", last.body[:-1] + bytes([last.body[-1] ^ 1]))
    for queue, words in [("perf.twice", "came twice"), ("perf.damaged", "is damaged")]:
        result = shared.cli("perf", "--destination", queue, "--producers", 0, check=False)
        assert result.returncode == 1 and words in result.stderr
    assert len(run("browser", "perf.damaged")) == 1


def test_tables_align_wide_characters_and_drop_control_ones(broker):
    with native.connect(broker) as client:
        client.declare("plain", address="a")
        client.declare("日本", address="a")
        client.declare("x\x9b2J", address="a")
    rows = broker.cli("queue", "stat").stdout.splitlines()
    assert {"plain  a", "日本   a", "x 2J   a"} <= {row[: row.find(" a ") + 2] for row in rows}


def test_a_waiting_consumer_outlives_the_brokers_time_out_and_reports_its_stop(make_broker):
    broker = make_broker(core="<connection-ttl-override>1500</connection-ttl-override>")
    consumer = broker.spawn("consumer", "--json")
    broker.wait_for_queue("TEST", consumers=1)
    broker.cli("producer", "--message", "late", "--delay", 2000)
    assert json.loads(consumer.stdout.readline())["body"] == "late"
    broker.stop()
    assert consumer.wait(PATIENCE) == 1
    assert re.search("stop|shut", consumer.stderr.read())


def test_a_producer_counts_only_confirms_when_the_broker_dies(broker):
    producer = broker.spawn("producer", "--message-count", 10**9, "--json")
    wait_until(lambda: broker.stats().get("TEST", {}).get("messages", 0) > 1000)
    broker.kill()
    output, errors = producer.communicate(timeout=PATIENCE)
    assert producer.returncode == 1 and "connection" in errors
    assert broker.start().stats()["TEST"]["messages"] >= json.loads(output)["sent"]


def test_progress_shows_on_a_terminal(shared, run):
    run("producer", "once.progress", "--message-count", 10)
    run("consumer", "once.progress", "--message-count", 10, "--outcome", "reject", "--reason", "progress")
    screen, terminal = os.openpty()
    command = [
        BINARY,
        "dlq",
        "retry",
        "DLQ",
        "--filter",
        "_RP_REASON = 'progress'",
        "--rate",
        "8",
        "--url",
        shared.url,
    ]
    subprocess.run(command, stdout=terminal, stderr=terminal, timeout=PATIENCE, check=True)
    assert re.search(rb"\r\d+ of \d+\x1b\[K", os.read(screen, 65536))
    os.close(screen)
    os.close(terminal)
