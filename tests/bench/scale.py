"""The rows that measure Reprise alone: memory, start, the cost of features, and management."""

import json
import signal
import statistics
import subprocess
import time
import urllib.request

from harness import PATIENCE

from . import clients
from .brokers import REPRISE, await_port, memory_mib
from .contest import MIB, Entry

_DEAD_LETTERS = {"#": {"dead-letter-address": "DLQ"}}


def _seconds(action):
    start = time.perf_counter()
    result = action()
    return time.perf_counter() - start, result


def _held(broker, queue):
    return json.loads(broker.cli("queue", "stat", queue, "--json").stdout)[0]["messages"]


def _fill(broker, name, count, size):
    plan = {"name": name, "count": count, "size": size, "durable": 1, "consumers": 0, "window": 4096}
    clients.perf(broker, plan)


def idle(bench, _, sheet):
    starts = []
    for _ in range(5):
        broker = bench.reprise(queues=["work"], http=True)
        starts.append(_seconds(lambda broker=broker: await_port(broker.start(wait=False)))[0])
    time.sleep(bench.duration_ms / 1000)
    sheet.check("resident memory", memory_mib(broker.process), " MiB", at_most=12)
    sheet.check("from exec to listening, with no data", 1000 * statistics.median(starts), " ms", at_most=50)


def features(bench, row, sheet):
    common = ["--property", "region=eu"]
    options = {
        "plain": [],
        "filter": ["--filter", "region = 'eu' AND JMSPriority > 2"],
        "1,000 groups": ["--groups", 1000],
        "duplicate ids": ["--duplicate-ids"],
    }
    plain, *others = [
        Entry(REPRISE, "native", name, {"perf": common + more}) for name, more in options.items()
    ]
    bench.contest(sheet, [plain, *others], bench.plan(row))
    for entry in others:
        ratio, _ = sheet.compare(entry, [plain], "rate")
        loss = ratio and 100 * (1 - ratio)
        sheet.check(
            f"{entry.variant}: loss of rate", loss, "%", at_most=25, limit=sheet.value(entry, "limit")
        )


def wildcards(bench, row, sheet):
    """Each address has a subscriber. A tenth also feed a wildcard queue, which keeps its latest message."""
    patterns = [f"{row.name}.{index}.#" for index in range(bench.scaled(1000))]
    addresses = "".join(
        f'<address name="{pattern}"><multicast><queue name="tap{index}" ring-size="1"/></multicast></address>'
        for index, pattern in enumerate(patterns)
    )
    settings = {pattern: {"max-delivery-attempts": 5} for pattern in patterns}
    single = Entry(REPRISE, "native", "one queue")
    spread = Entry(REPRISE, "native", "spread", {"queues": bench.scaled(10_000)})
    broker = {
        single: bench.reprise().start(),
        spread: bench.reprise(settings=settings, addresses=addresses).start(),
    }
    plan = bench.plan(row, routing="topic://", window=1000)
    bench.contest(
        sheet, [single, spread], plan, lambda entry, plan: clients.perf(broker[entry], plan), lambda *_: None
    )
    assert _held(broker[spread], "tap0") == 1, "the wildcard queues got no message"
    ratio, _ = sheet.compare(spread, [single], "rate")
    limit = sheet.value(spread, "limit")
    sheet.check("of the rate of one queue", ratio and 100 * ratio, "%", at_least=50, limit=limit)


def _first_delivery_seconds(broker, queue):
    broker.kill()
    start = time.time()
    await_port(broker.start(wait=False))
    taken = broker.cli("consumer", "--destination", queue, "--message-count", 1, "--json")
    return json.loads(taken.stdout)["received_ms"] / 1000 - start


def backlog(count, size, most_mib, most_seconds):
    def play(bench, row, sheet):
        queue, sent = f"{row.name}.0", bench.scaled(count)
        broker = bench.reprise(queues=[queue]).start()
        _fill(broker, row.name, sent, size)
        filled, peak = memory_mib(broker.process), memory_mib(broker.process, "VmHWM")
        restarts = [_first_delivery_seconds(broker, queue) for _ in range(bench.runs)]
        restarted = memory_mib(broker.process)
        assert _held(broker, queue) == sent - bench.runs, "the restarts have changed the backlog"
        clients.perf(broker, {"name": row.name, "producers": 0, "count": min(sent - bench.runs, 500_000)})
        note = f"{filled:.1f} after the fill, {peak:.1f} at its peak, {restarted:.1f} after a restart"
        sheet.check("resident memory", max(filled, restarted), " MiB", at_most=most_mib, note=note)
        sheet.check("first delivery after SIGKILL, worst restart", max(restarts), " s", at_most=most_seconds)

    return play


def retries(bench, row, sheet):
    """Every message is failed with a due time of its own, 20,000 to the second. The first fifth is timed."""
    count, queue = bench.scaled(1_000_000), f"{row.name}.0"
    broker = bench.reprise(queues=[queue]).start()
    empty = memory_mib(broker.process)
    plan = {"name": row.name, "run": clients.new_run(), "durable": 1, "size": 256, "count": count}
    clients.load(broker, "amqp", {**plan, "consumers": 0, "window": 4096})

    def on_waiting():
        broker.wait_for_queue(queue, scheduled=count)
        grown = memory_mib(broker.process) - empty
        note = f"all growth since the empty broker: {grown:.1f} MiB"
        sheet.check("memory for each", grown * MIB / count, " B", at_most=128, note=note)

    plan |= {"producers": 0, "retry_rate": 20_000, "retry_count": count // 5}
    result = clients.load(broker, "amqp", {**plan, "retry_ms": 2000 if bench.quick else 10_000}, on_waiting)
    late = result["delivery_us"]
    sheet.check("lateness at 20,000 a second, p99", late["p99"] / 1000, " ms", at_most=10)
    sheet.check("most lateness", late["max"] / 1000, " ms")
    sheet.check("least lateness (below 0 is early)", late["min"] / 1000, " ms", at_least=0)


def _make_dead_letters(broker, count):
    """From ten queues, each with a reason of its own."""
    for index in range(10):
        _fill(broker, f"origin{index}", count // 10, 256)
        choice = ["--destination", f"origin{index}.0", "--message-count", count // 10, "--prefetch", 1000]
        broker.cli("consumer", *choice, "--quiet", "--outcome", "reject", "--reason", f"fault {'x' * index}")
    assert _held(broker, "DLQ") == count, "not every message is a dead letter"


def dead_letters(bench, _, sheet):
    count = bench.scaled(1_000_000)
    broker = bench.reprise(queues=["DLQ"], settings=_DEAD_LETTERS).start()
    _make_dead_letters(broker, count)
    views = [_seconds(lambda: broker.cli("dlq", "list", "--json")) for _ in range(bench.runs)]
    assert sum(group["count"] for group in json.loads(views[0][1].stdout)) == count, "the view misses some"
    sheet.check("grouped view, slowest", max(seconds for seconds, _ in views), " s", at_most=1)
    seconds, _ = _seconds(lambda: broker.cli("dlq", "retry", "DLQ"))
    assert _held(broker, "DLQ") == 0, "the retry left some behind"
    clients.perf(broker, {"name": "origin9", "producers": 0, "count": count // 10})
    sheet.check("unpaced retry", count / seconds, "/s", at_least=200_000)


def _longest_delay_ms(broker, action):
    """The slowest of 2,000 messages a second, from its sending to its delivery, while `action` runs."""
    plan = {"name": "traffic", "rate": 2000, "window": 10_000, "duration_ms": 1000 * PATIENCE}
    with subprocess.Popen(clients.perf_command(broker, plan), stdout=subprocess.PIPE, text=True) as traffic:
        try:
            time.sleep(0.3)
            action()
            time.sleep(0.1)
        finally:
            traffic.send_signal(signal.SIGINT)
        result = json.loads(traffic.communicate()[0])
    assert result["missing"] == result["duplicates"] == 0, "the traffic was not delivered exactly once"
    return result["delivery_us"]["max"] / 1000


def stall(bench, _, sheet):
    queues = [f"q{index}" for index in range(bench.scaled(10_000))]
    broker = bench.reprise(queues=["DLQ", "traffic.0", *queues], settings=_DEAD_LETTERS, http=True).start()
    _make_dead_letters(broker, bench.scaled(200_000))

    def get(path):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(broker.http_url + path, timeout=PATIENCE) as answer:
            return answer.read()

    def scrape():
        assert f'queue="{queues[-1]}"'.encode() in get("/metrics"), "the scrape misses a queue"

    sheet.check("longest delay with no call", _longest_delay_ms(broker, lambda: time.sleep(0.3)), " ms")
    calls = {
        "a scrape": scrape,
        "`queue stat`": lambda: broker.cli("queue", "stat", "--json"),
        "`dlq list`": lambda: broker.cli("dlq", "list"),
        "a search of 200,000": lambda: broker.cli("message", "count", "DLQ", "--search", "no such text"),
        "`dlq retry`": lambda: broker.cli("dlq", "retry", "DLQ", "--origin", "origin0.0"),
        "`queue purge`": lambda: broker.cli("queue", "purge", "DLQ"),
    }
    for name, call in calls.items():
        try:
            sheet.check(f"longest delay during {name}", _longest_delay_ms(broker, call), " ms", at_most=20)
        except (AssertionError, OSError) as error:
            sheet.check(f"longest delay during {name}", None, " ms", at_most=20, note=str(error)[-300:])
