"""The benchmark's load client and its reports. Nothing here is timed."""

import shutil
from xml.etree import ElementTree

import pytest

from bench import brokers, clients, report
from bench.contest import Sheet
from harness import TESTS

PLAN = {"name": "work", "count": 300, "durable": 1}


@pytest.fixture
def work(make_broker):
    if not (brokers.TOOLS / "load").exists():
        pytest.skip("`make check` builds the load client")
    policy = {"max-delivery-attempts": 3, "dead-letter-address": "work-side.0"}
    return make_broker(queues=["work.0", "work-side.0"], settings={"work.0": policy})


def fill(broker, run):
    clients.load(broker, "core", {**PLAN, "run": run, "consumers": 0})
    return {**PLAN, "run": run, "producers": 0}


def test_every_dialect_delivers_and_acknowledges(work):
    for protocol in "core", "amqp", "amqp091", "stomp", "amqp091>core":
        assert clients.load(work, protocol, PLAN)["acknowledged"] == PLAN["count"]
        work.wait_for_queue("work.0", messages=0)


def test_the_attempts_of_a_dead_letter_are_counted(work):
    assert clients.load(work, "amqp", {**fill(work, 1), "attempts": 3})["acknowledged"] == PLAN["count"]
    with pytest.raises(AssertionError, match="did not have 4 attempts"):
        clients.load(work, "amqp", {**fill(work, 2), "attempts": 4})


def test_a_duplicate_fails_the_run(work):
    fill(work, 1)
    with pytest.raises(AssertionError, match="message 0 came twice"):
        clients.load(work, "core", {**fill(work, 1), "count": 2 * PLAN["count"]})


def test_a_damaged_message_fails_the_run(work):
    work.cli("producer", "--destination", "work.0", "--message-count", 1, "--message-size", 1024)
    with pytest.raises(AssertionError, match="damaged"):
        clients.load(work, "stomp", PLAN)


@pytest.mark.usefixtures("work")
def test_the_relay_delivers_and_confirms(tmp_path):
    relay = brokers.Relay(tmp_path / "relay")
    try:
        relay.start()
        for more in {"durable": 0}, {"window": 1}, {"size": 300_000, "count": 20}:
            plan = {**PLAN, **more}
            assert clients.load(relay, "bare", plan)["acknowledged"] == plan["count"]
    finally:
        brokers.discard(relay)


@pytest.mark.parametrize(
    ("value", "bound", "floor", "verdict"),
    [
        (1.5, {"at_least": 2}, 1.8, "at the floor"),
        (1.4, {"at_least": 2}, 1.8, "missed"),
        (1.9, {"at_least": 2}, 2.1, "missed"),
        (1.9, {"at_least": 2}, None, "missed"),
        (36, {"at_most": 25}, 30, "at the floor"),
        (40, {"at_most": 25}, 30, "missed"),
        (26, {"at_most": 25}, 24, "missed"),
    ],
)
def test_a_target_yields_only_near_a_floor_that_misses_it_too(value, bound, floor, verdict):
    sheet = Sheet()
    sheet.check("", value, "", floor=floor, **bound)
    assert sheet.checks[0]["verdict"] == verdict


def test_the_page_shows_misses_and_failures_and_can_be_written_again(tmp_path):
    sheet = Sheet()
    sheet.check("quick", 3, "×", at_least=2)
    sheet.check("slow", 0.5, "×", at_least=2, limit="client")
    sheet.check("lost", None, " ms", at_most=20)
    median = {"p50": 1}
    floor = dict.fromkeys(["sync_us", "round_trip_us", "answer_us"], median)
    floor |= dict.fromkeys(["confirm_us", "disk_mib_s", "loopback_mib_s"], 1)
    result = {"title": "A < B", "date": "", "floor": floor, "machine": {}, "figures": []}
    results = {"row": {**result, "checks": sheet.checks, "ratio": {"value": 0.5, "peer": "NATS"}}}
    page = tmp_path / "performance.md"
    shutil.copyfile(TESTS.parent / "docs" / page.name, page)

    report.write_page(page, results, ["other"])
    text = page.read_text()
    assert "1 targets met, 0 at the floor, 0 at the client's limit, 1 missed, 1 not measured." in text
    assert "Not run: `other`." in text
    assert "| slow | 0.5× | ≥ 2× | **missed** | limited by the client |" in text
    assert "0.5× NATS" in ElementTree.parse(page.with_suffix(".svg")).getroot().itertext()
    report.write_page(page, results, ["other"])
    assert page.read_text() == text
