"""The rows that set Reprise beside its peers, and the list of all rows."""

import statistics
import time

from . import brokers, clients, scale
from .brokers import ARTEMIS, NATS, RABBITMQ, RELAY, REPRISE
from .contest import BARE, MIB, Entry, Row, warm_up

NATIVE = Entry(REPRISE, "native")
CORE = Entry(REPRISE, "core")
AMQP091 = Entry(REPRISE, "amqp091")
ARTEMIS_CORE = Entry(ARTEMIS, "core")
ARTEMIS_AMQP = Entry(ARTEMIS, "amqp")
RABBIT = Entry(RABBITMQ, "amqp091")
JETSTREAM = Entry(NATS, "nats")
PEERS = [ARTEMIS_CORE, RABBIT, JETSTREAM]
ARTEMIS_PROTOCOLS = ["core", "amqp", "stomp"]


def _pairs(protocols):
    return [[Entry(broker, protocol) for broker in (REPRISE, ARTEMIS)] for protocol in protocols]


def _entries(pairs):
    return [entry for pair in pairs for entry in pair]


def _judge_pairs(sheet, pairs):
    """Returns the lowest ratio, if all were measured."""
    bars = []
    for ours, theirs in pairs:
        bars.append(sheet.faster(ours, [theirs], 2))
        sheet.leaner(ours, [theirs])
    return min(bars, key=lambda bar: bar["value"]) if all(bars) else None


def _every_protocol(bench, row, sheet, times_rabbit):
    pairs = _pairs(ARTEMIS_PROTOCOLS)
    bench.contest(sheet, [NATIVE, *_entries(pairs), AMQP091, RABBIT, JETSTREAM, BARE], bench.plan(row))
    sheet.beat_peers(NATIVE, 4)
    _judge_pairs(sheet, pairs)
    sheet.faster(AMQP091, [RABBIT], times_rabbit)


def transient(bench, row, sheet):
    _every_protocol(bench, row, sheet, 10)
    sheet.check("native: CPU a message", sheet.value(NATIVE, "cpu_us"), " µs", at_most=2.5)


def durable(bench, row, sheet):
    _every_protocol(bench, row, sheet, 5)
    written = sheet.value(NATIVE, "mib_s")
    share = written and 100 * written / bench.floor["disk_mib_s"]
    sheet.check("native: of the disk's sequential rate", share, "%", at_least=40)


def one_in_flight(bench, row, sheet):
    floors = []

    def run(entry, plan):
        # A virtual disk's speed drifts within minutes.
        if entry == NATIVE:
            floors.append(bench.measure_floor(1)["confirm_us"])
        return bench.run(entry, plan)

    bench.contest(sheet, [NATIVE, AMQP091, *PEERS, BARE], bench.plan(row), run)
    median, bare = (sheet.value(entry, "confirm_p50_us") for entry in (NATIVE, BARE))
    floor = statistics.median(floors)
    sheet.check(
        "native: median confirm over the floor",
        median and median / floor,
        "×",
        at_most=1.5,
        note=f"{median or 0:.0f} µs over {floor:.0f}",
        floor=bare and bare / floor,
    )
    sheet.beat_peers(NATIVE)
    sheet.faster(AMQP091, [RABBIT], 2.5)


def against(ours, *peers):
    def play(bench, row, sheet):
        bench.contest(sheet, [ours, *peers], bench.plan(row))
        sheet.beat_peers(ours)

    return play


def against_artemis(*protocols):
    def play(bench, row, sheet):
        bench.contest(sheet, _entries(_pairs(protocols)), bench.plan(row))
        sheet.ratio = _judge_pairs(sheet, _pairs(protocols))

    return play


def transactions(bench, row, sheet):
    bench.contest(sheet, [CORE, ARTEMIS_CORE, AMQP091, RABBIT, BARE], bench.plan(row))
    sheet.beat_peers(CORE)
    sheet.faster(AMQP091, [RABBIT], 2)


def _fill(bench, entry, plan, **more):
    """Returns the plan that drains what it has sent."""
    plan = {**plan, "run": clients.new_run()}
    sent = bench.run(entry, {**plan, "producers": 1, "consumers": 0, "window": 1000, **more})["sent"]
    return {**plan, "producers": 0, "count": sent}


def storm(bench, row, sheet):
    def run(entry, plan):
        return bench.run(entry, _fill(bench, entry, plan, count=bench.scaled(50_000)))

    def prepare(entry, plan):
        bench.prepare(entry, {**plan, "producers": 1})
        if not bench.quick:
            warm_up(lambda: run(entry, plan))

    amqp = Entry(REPRISE, "amqp")
    bench.contest(sheet, [amqp, ARTEMIS_AMQP, AMQP091, RABBIT], bench.plan(row, producers=0), run, prepare)
    sheet.beat_peers(amqp, 10)
    sheet.faster(AMQP091, [RABBIT], 10)


def cold_drain(bench, row, sheet):
    def run(entry, plan):
        drain = _fill(bench, entry, plan)
        broker = bench.broker(entry.broker)
        if entry.broker == REPRISE:
            broker.restart()
        brokers.drop_cache(broker)
        return bench.run(entry, drain)

    def prepare(entry, plan):
        bench.prepare(entry, {**plan, "producers": 1})

    bench.contest(sheet, [CORE, *PEERS], bench.plan(row, producers=0), run, prepare)
    sheet.beat_peers(CORE)


def compaction(bench, row, sheet):
    packs = []

    def run(entry, plan):
        plan = {**plan, "run": clients.new_run()}
        # Reprise compacts files that have rested for a second, so it needs the longer run.
        length = 4 if entry.broker == REPRISE else 2
        result = bench.run(entry, {**plan, "duration_ms": round(length * plan["duration_ms"])})
        if entry.broker == REPRISE:
            packs.append(len(list(bench.broker(REPRISE).data.rglob("*.pack"))))
        bench.run(entry, {**plan, "name": f"{row.name}-side", "producers": 0, "count": result["aside"]})
        return result

    bench.contest(sheet, [CORE, *PEERS], bench.plan(row), run)
    sheet.beat_peers(CORE)
    sheet.check("files written by compaction, fewest of a run", min(packs, default=None), "", at_least=1)


def selectors(bench, row, sheet):
    """Reprise has prints of `k` once one selector has run. Arithmetic reads all, as that one does."""
    count, keys = bench.scaled(200_000), row.plan["keys"]
    forms = {"by =": "k = {0}", "by a range": "k BETWEEN {0} AND {0}", "by arithmetic": "k + 0 = {0}"}
    drains, taken = {}, {}

    def run(entry, _):
        key = taken[entry.broker] = taken.get(entry.broker, -1) + 1
        choice = {"filter": forms[entry.variant].format(key), "key": key, "count": count // keys}
        return bench.run(entry, {**drains[entry.broker], **choice})

    def prepare(entry, plan):
        if entry.broker not in drains:
            bench.prepare(entry, plan)
            drains[entry.broker] = _fill(bench, entry, plan, count=count)
        run(entry, plan)

    pairs = [[Entry(broker, "core", form) for broker in (REPRISE, ARTEMIS)] for form in forms]
    bench.contest(sheet, _entries(pairs), bench.plan(row), run, prepare)
    sheet.ratio = _judge_pairs(sheet, pairs)
    for broker, key in taken.items():
        bench.run(Entry(broker, "core"), {**drains[broker], "count": count - (key + 1) * (count // keys)})


def latency(bench, row, sheet):
    def half_the_peak(entry):
        bench.prepare(entry, bench.plan(row))
        result = bench.run(entry, bench.plan(row))
        return max(round(result["acknowledged"] / result["seconds"] / 2), 1)

    def run(entry, plan):
        # The peak's aftermath is no part of this.
        time.sleep(0.1)
        return bench.run(entry, plan)

    ours, theirs = half_the_peak(CORE), half_the_peak(ARTEMIS_CORE)
    artemis = Entry(ARTEMIS, "core", "at half its peak", {"rate": theirs})
    rates = {"at half Reprise's peak": ours, "at half Artemis's peak": theirs}
    pairs = [
        [Entry(REPRISE, "core", name, {"rate": rate}), Entry(RELAY, "bare", name, {"rate": rate})]
        for name, rate in rates.items()
    ]
    plan = bench.plan(row, window=100_000, backlog=100_000)
    bench.contest(sheet, [*_entries(pairs), artemis], plan, run, prepare=lambda *_: None)
    for entry, floor in pairs:
        sheet.share(entry, [artemis], "delivery_p99_us", "p99", floor)


def _both(name, title, play, **plan):
    return [
        Row(name, f"{title}, non-durable", play, plan),
        Row(f"{name}-durable", f"{title}, durable", play, {**plan, "durable": 1}),
    ]


_ANY_SIZE = against(NATIVE, *PEERS, BARE)
# The C client has no Core chunks, so Artemis gets these by AMQP.
_HUGE = against(NATIVE, ARTEMIS_AMQP, RABBIT, JETSTREAM, BARE)
_WIDE = against(CORE, *PEERS)

ROWS = [
    Row("idle", "Idle", scale.idle),
    Row("transient", "1 KiB, non-durable", transient, {"window": 1000}),
    Row("durable", "1 KiB, durable, 256 in flight", durable, {"durable": 1}),
    Row("one-in-flight", "1 KiB, durable, one in flight", one_in_flight, {"durable": 1, "window": 1}),
    Row("storm", "Fail three times, then dead-letter", storm, {"durable": 1, "attempts": 3}),
    *_both("latency", "Latency at half the peak", latency),
    *_both("java", "The Java clients", against_artemis("jms-core", "jms-openwire")),
    *_both("64b", "64 B", _ANY_SIZE, size=64),
    *_both("64k", "64 KiB", _ANY_SIZE, size=65536, window=64, prefetch=64, backlog=256),
    *_both("10m", "10 MiB", _HUGE, size=10 * MIB, window=2, prefetch=4, backlog=4),
    Row("tls", "TLS, non-durable", against(NATIVE, *PEERS), {"tls": True, "window": 1000}),
    Row(
        "transactions",
        "Transactions of 10, durable",
        transactions,
        {"durable": 1, "transacted": 1, "window": 10},
    ),
    Row(
        "conversion", "Conversion, non-durable", against_artemis("amqp>core", "core>stomp"), {"window": 1000}
    ),
    Row(
        "fan-out",
        "Fan-out to 100 queues, non-durable",
        _WIDE,
        {"fan_out": 1, "queues": 100, "backlog": 20000},
    ),
    Row("many", "1,000 queues and connections, non-durable", _WIDE, {"queues": 1000, "producers": 10}),
    Row("cold-drain", "Drain from a cold cache", cold_drain, {"durable": 1}),
    Row("compaction", "Durable, during compaction", compaction, {"durable": 1, "aside_every": 20}),
    Row("selectors", "Selecting 1% of 200,000", selectors, {"durable": 1, "size": 256, "keys": 100}),
    Row("features", "Filters, groups and duplicate detection", scale.features, {"window": 1000}),
    Row("wildcards", "10,000 addresses under wildcards", scale.wildcards),
    Row("backlog-1m", "1 million queued, 1 KiB", scale.backlog(1_000_000, 1024, 32, 0.25)),
    Row("backlog-10m", "10 million queued, 256 B", scale.backlog(10_000_000, 256, 160, 2)),
    Row("retries", "1 million retries waiting", scale.retries),
    Row("dead-letters", "1 million dead letters", scale.dead_letters),
    Row("stall", "Management beside traffic, 10,000 queues", scale.stall),
]
