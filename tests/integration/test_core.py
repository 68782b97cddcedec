"""The Artemis client through restarts, crashes and very large messages; Spring; and the `artemis` command."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from harness import java, wait_until
from harness.artemis import artemis_script
from harness.clients import Message
from harness.programs import Program
from harness.support import PATIENCE, run_tool

HALTED = 9
MODES = {"transacted": 0, "auto": 1}
PROGRAM = Program("core", "CoreProgram")


def test_prepared_branches_survive_a_crash(broker):
    PROGRAM.restart_under(broker, "recover-xa", broker.url + "?useTopologyForLoadBalancing=false", kill=True)


@pytest.mark.parametrize(
    ("kill", "window"), [(False, -1), (True, 1000)], ids=["stop", "crash-with-confirmations"]
)
def test_the_client_reconnects(broker, kill, window):
    url = f"{broker.url}?reconnectAttempts=-1&retryInterval=50&confirmationWindowSize={window}"
    PROGRAM.restart_under(broker, "reconnect", url, kill=kill)


@pytest.mark.parametrize("mode", MODES)
def test_a_listener_that_halts_the_jvm_condemns_only_its_message(make_broker, adapters, mode):
    broker = make_broker(
        queues=["work", "DLQ"],
        settings={"#": {"max-delivery-attempts": 1, "dead-letter-address": "DLQ"}},
    )
    PROGRAM.run("fill", broker.url)
    done = set()
    # Two crashes suffice for a prompt consumer, but a JVM that has just started on a busy machine is not one.
    for _ in range(8):
        with PROGRAM.start("work", broker.url, MODES[mode]) as worker:
            wait_until(lambda: worker.poll() is not None or broker.stats()["work"]["messages"] == 0)
            done.update(worker.communicate("\n", timeout=PATIENCE)[0].split())
        if worker.returncode != HALTED:
            break
    assert worker.returncode == 0
    assert done == {str(number) for number in range(100)} - {"40"}
    broker.wait_for_queue("DLQ", messages=1)
    with adapters["artemis-jms"].connect(broker) as connection:
        assert connection.consume("DLQ").receive().message.body == "killer"


@pytest.mark.parametrize("compressed", ["false", "true"], ids=["plain", "compressed"])
def test_256_mib_pass_without_being_whole_in_memory(make_broker, compressed):
    # The quarantine of AddressSanitizer would count as the broker's memory.
    broker = make_broker(environment={"ASAN_OPTIONS": "quarantine_size_mb=8"})
    url = f"{broker.url}?compressLargeMessage={compressed}"
    PROGRAM.run("stream", url, 256 << 20, jvm=["-Xmx96m"])
    peak_kib = int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{broker.process.pid}/status").read_text())[1])
    assert peak_kib < 200 << 10


@pytest.mark.parametrize(("sender", "receiver"), [("artemis-jms", "native"), ("native", "artemis-jms")])
def test_a_large_text_crosses_protocols_as_a_dead_letter_after_a_restart(
    make_broker, adapters, sender, receiver
):
    broker = make_broker(
        queues=["work", "DLQ"], settings={"#": {"max-delivery-attempts": 1, "dead-letter-address": "DLQ"}}
    )
    text = "caf\u00e9 \u65e5\u672c \U0001f600" * 150_000
    with adapters[sender].connect(broker) as connection:
        connection.send("work", Message(text, {"n": 1}))
        consumer = connection.consume("work")
        consumer.fail(consumer.receive())
    broker.wait_for_queue("DLQ", messages=1)
    broker.restart()
    with adapters[receiver].connect(broker) as connection:
        message = connection.consume("DLQ").receive().message
    assert hash(message.body) == hash(text)
    assert (message.properties["n"], message.properties["_AMQ_ORIG_QUEUE"]) == (1, "work")


def test_logins_and_permissions(make_broker):
    broker = make_broker(
        queues=["work"],
        users={"admin": ("secret", ["admin"]), "reader": ("secret", ["readers"])},
        security={"#": {"consume": "readers", "manage": "admin"}},
    )
    PROGRAM.run("log-in", broker.url)
    assert broker.stats()["work"]["messages"] == 0


def test_spring_boot_with_default_settings(make_broker):
    broker = make_broker(
        settings={
            "orders": {"max-delivery-attempts": 3, "redelivery-delay": 50, "dead-letter-address": "DLQ"}
        }
    )
    output = java.run("spring", "example.Orders", f"--spring.artemis.broker-url={broker.url}").stdout
    assert sorted(re.findall(r"^saw (.*)", output, re.MULTILINE)) == [
        "dead poison from orders",
        "flaky 1",
        "flaky 2",
        "good 1",
        "poison 1",
        "poison 2",
        "poison 3",
        "price of tea",
    ]
    assert broker.stats()["orders"]["messages"] == 0


@pytest.fixture
def artemis(make_broker):
    """Runs the `artemis` command of the real distribution against a broker of ours."""
    script = artemis_script()
    broker = make_broker(queues=["orders", "other"], users={"admin": ("secret", ["admin"])})

    def run(*words, check=True):
        login = ["--url", broker.url, "--user", "admin", "--password", "secret", "--silent"]
        environment = {**os.environ, "JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1"}
        return run_tool([script, *words, *login], env=environment, check=check, stdin=subprocess.DEVNULL)

    run.broker = broker
    return run


def test_artemis_queue_stat(artemis):
    artemis.broker.cli("producer", "--destination", "orders", "--message-count", "3")
    table = artemis("queue", "stat").stdout
    rows = {
        cells[1]: cells[2:-1] for line in table.splitlines() if (cells := re.split(r"\s*\|\s*", line))[1:]
    }
    assert rows["orders"] == ["orders", "0", "3", "3", "0", "0", "0", "ANYCAST", "false"]
    assert "other" in rows
    chosen = artemis(
        "queue", "stat", "--json", "--field", "MESSAGE_COUNT", "--operation", "GREATER_THAN", "--value", "2"
    )
    assert [row["name"] for row in json.loads(chosen.stdout)["data"]] == ["orders"]


def test_artemis_check(artemis):
    node = artemis("check", "node", "--up", "--diskUsage", "99", "--memoryUsage", "90")
    assert "Checks run: 3, Failures: 0, Errors: 0" in node.stdout
    queue = artemis(
        "check", "queue", "--name", "orders", "--up", "--produce", "3", "--browse", "3", "--consume", "3"
    )
    assert "Checks run: 4, Failures: 0, Errors: 0" in queue.stdout
    assert artemis("check", "queue", "--name", "missing", check=False).returncode != 0


def test_artemis_creates_and_deletes_a_queue(artemis):
    flags = [
        "--address",
        "a",
        "--anycast",
        "--durable",
        "--preserve-on-no-consumers",
        "--auto-create-address",
    ]
    assert "created successfully" in artemis("queue", "create", "--name", "q", *flags).stdout
    assert artemis.broker.stats()["q"]["address"] == "a"
    assert "deleted successfully" in artemis("queue", "delete", "--name", "q", "--autoDeleteAddress").stdout
    assert "q" not in artemis.broker.stats()
