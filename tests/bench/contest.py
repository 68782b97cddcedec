"""The brokers of one benchmark, the alternating runs between them, and the judging of a target."""

import json
import os
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from harness.certificates import Authority
from harness.support import run_tool

from . import brokers, clients
from .brokers import ARTEMIS, NATS, RABBITMQ, RELAY, REPRISE
from .report import number

MIB = 1 << 20
PROTOCOLS = {
    "native": "native",
    "core": "Core",
    "amqp": "AMQP 1.0",
    "amqp091": "AMQP 0-9-1",
    "stomp": "STOMP",
    "nats": "JetStream",
    "bare": "bytes only",
    "jms-core": "Core, Java",
    "jms-openwire": "OpenWire, Java",
}
# A JVM is warm once its compilers take less than this share of a core.
WARM_JIT_CORES = 0.15
# The most runs that it gets for that: the first time for a protocol and durability, and in later rows.
WARM_UP_RUNS_FIRST, WARM_UP_RUNS_LATER = 14, 3
# From this share of a core, a client counts as the limit.
SATURATED = 0.85
# The one limit that lifts a target for the rate: this client is not ours to tune.
JAVA_LIMIT = "Java client"
# A target that the bare relay misses too yields to it, if Reprise is within this factor of the relay.
NEAR_FLOOR = 1.25


@dataclass(frozen=True)
class Entry:
    """One broker and protocol in a row. `plan` adds to the row's, and `variant` says how."""

    broker: str
    protocol: str
    variant: str = ""
    plan: dict = field(default_factory=dict, compare=False)

    @property
    def label(self):
        protocol = " to ".join(PROTOCOLS[part] for part in self.protocol.split(">"))
        return f"{protocol}, {self.variant}" if self.variant else protocol


BARE = Entry(RELAY, "bare", plan={"transacted": 0})


@dataclass
class Row:
    """`play(bench, row, sheet)` fills the sheet. With a `plan`, its queues are in the shared broker.xml."""

    name: str
    title: str
    play: Callable
    plan: dict | None = None


def warm_up(run, most=WARM_UP_RUNS_FIRST):
    """Repeats a run until a JVM's compilers have settled. Other brokers get one."""
    for _ in range(most):
        if run().get("jit_cores", 0) < WARM_JIT_CORES:
            return


class Sheet:
    """The results of one row."""

    def __init__(self):
        self.figures = {}
        self.checks = []
        self.ratio = None

    def check(self, what, value, unit, at_least=None, at_most=None, note="", limit="", floor=None):
        """A value of None could not be measured. `floor` is the bare relay's."""
        bound = at_most if at_least is None else at_least
        target = "" if bound is None else f"{'≤' if at_least is None else '≥'} {bound:,}{unit}"

        def reaches(figure, goal, slack=1):
            return figure <= goal * slack if at_least is None else figure * slack >= goal

        if value is None:
            verdict = "failed"
        elif bound is None:
            verdict = ""
        elif reaches(value, bound):
            verdict = "met"
        else:
            yields = floor and not reaches(floor, bound) and reaches(value, floor, NEAR_FLOOR)
            verdict = "at the floor" if yields else "client's limit" if limit == JAVA_LIMIT else "missed"
            reasons = [
                floor and f"the bare relay has {number(floor)}{unit}",
                limit and f"limited by the {limit}",
            ]
            note = "; ".join(filter(None, [note, *reasons]))
        measured = "" if value is None else f"{number(value)}{unit}"
        self.checks.append(
            {
                "what": what,
                "value": value,
                "measured": measured,
                "target": target,
                "verdict": verdict,
                "note": note,
            }
        )

    def value(self, entry, key):
        return self.figures.get(entry, {}).get(key)

    def compare(self, ours, theirs, key, best=max):
        """Our figure over the best of theirs, and that entry. Without all of them there is no ratio."""
        if not all(self.value(entry, key) for entry in (ours, *theirs)):
            return None, None
        rival = best(theirs, key=lambda entry: self.value(entry, key))
        return self.value(ours, key) / self.value(rival, key), rival

    def faster(self, ours, theirs, times):
        """Returns a bar for the chart, or None."""
        ratio, rival = self.compare(ours, theirs, "rate")
        whom = theirs[0].broker if len({entry.broker for entry in theirs}) == 1 else "the best peer"
        self.check(
            f"{ours.label}: rate over {whom}'s",
            ratio,
            "×",
            at_least=times,
            note=f"against {rival.broker}, {rival.label}" if rival and len(theirs) > 1 else "",
            limit=self.value(ours, "limit"),
            floor=self.compare(BARE, theirs, "rate")[0],
        )
        return ratio and {"value": ratio, "peer": rival.broker}

    def share(self, ours, theirs, key, what, floor=None):
        """Our figure should be a quarter of the least of Artemis's."""
        ratio, _ = self.compare(ours, theirs, key, min)
        least, _ = self.compare(floor or BARE, theirs, key, min)
        percent, floor_percent = ratio and 100 * ratio, least and 100 * least
        self.check(f"{ours.label}: {what}, of Artemis's", percent, "%", at_most=25, floor=floor_percent)

    def leaner(self, ours, theirs):
        self.share(ours, theirs, "cpu_us", "CPU a message")

    def beat_peers(self, ours, times=2):
        """The two targets of every row."""
        peers = [entry for entry in self.figures if entry.broker not in (REPRISE, RELAY)]
        self.ratio = self.faster(ours, peers, times)
        self.leaner(ours, [entry for entry in peers if entry.broker == ARTEMIS])


def _topology(rows):
    queues, topics, settings = [], {}, {}
    for row in (row for row in rows if row.plan is not None):
        names = [f"{row.name}.{index}" for index in range(row.plan.get("queues", 1))]
        side = f"{row.name}-side.0"
        if row.plan.get("fan_out"):
            topics[row.name] = names
        else:
            queues += [*names, side]
        if attempts := row.plan.get("attempts"):
            settings[names[0]] = {"max-delivery-attempts": attempts, "dead-letter-address": side}
    return {"queues": queues, "topics": topics, "settings": settings}


class Bench:
    """Peers start when they are first needed, and last. Reprise starts afresh for each row."""

    def __init__(self, folder, rows, quick, seconds):
        self.folder = folder
        self.quick = quick
        self.duration_ms = 100 if quick else round(seconds * 1000)
        self.runs = 1 if quick else 5
        self._topology = _topology(rows)
        self._running = {}
        self._own = []
        self._declared = []
        self._warm = set()
        self._jms = clients.Jms()
        self._made = 0
        self.authority = Authority(folder)
        self.authority.issue("server")
        self.floor = self.measure_floor(16 if quick else 1024)

    def measure_floor(self, mebibytes):
        floor = json.loads(run_tool([brokers.TOOLS / "floor", self.folder / "floor", mebibytes]).stdout)
        return {**floor, "confirm_us": floor["sync_us"]["p50"] + floor["round_trip_us"]["p50"]}

    def scaled(self, count):
        return count // 100 if self.quick else count

    def _directory(self, name):
        self._made += 1
        return self.folder / f"{name.lower()}-{self._made}"

    def reprise(self, **options):
        """A Reprise with a broker.xml of its own, not yet started. It goes with the row."""
        self._own.append(brokers.Reprise(self._directory(REPRISE), **options))
        return self._own[-1]

    def broker(self, name):
        broker = self._running.get(name)
        if broker is not None and (broker.process is None or broker.process.poll() is not None):
            self._end(name)
        if name not in self._running:
            sync_us = self.floor["sync_us"]["p50"]
            self._running[name] = brokers.make(
                name, self._directory(name), self.folder, sync_us, self._topology
            )
            self._running[name].start()
        return self._running[name]

    def _end(self, name):
        if name in self._running:
            brokers.discard(self._running.pop(name))
        if name != REPRISE:
            self._warm = {key for key in self._warm if key[0] != name}
            self._declared = [item for item in self._declared if item[0].broker != name]

    def end_row(self):
        self._end(REPRISE)
        while self._own:
            brokers.discard(self._own.pop())
        while self._declared:
            entry, plan = self._declared.pop()
            try:
                clients.change_queues(self._running[entry.broker], entry.protocol, plan, "remove")
            except Exception:
                self._end(entry.broker)

    def close(self):
        self._declared.clear()
        self._jms.close()
        self.end_row()
        for name in list(self._running):
            self._end(name)

    def plan(self, row, **more):
        """1 KiB messages from one producer to one consumer, but for what the row says."""
        plan = {"name": row.name, "size": 1024, "durable": 0, "window": 256, "backlog": 10000}
        plan |= {"duration_ms": self.duration_ms, **(row.plan or {}), **more}
        if plan.pop("tls", False):
            plan["authority"] = self.authority.certificate
        return plan

    def _compiler_seconds(self, entry):
        processes = [self.broker(ARTEMIS).process] if entry.broker == ARTEMIS else []
        if entry.protocol.startswith("jms-"):
            processes.append(self._jms.started())
        return sum(map(brokers.compiler_seconds, processes))

    def run(self, entry, plan):
        broker = self.broker(entry.broker)
        compiled, start = self._compiler_seconds(entry), time.monotonic()
        if entry.protocol == "native":
            result = clients.perf(broker, plan)
        elif entry.protocol.startswith("jms-"):
            result = self._jms.run(broker, entry.protocol.removeprefix("jms-"), plan)
        else:
            result = clients.load(broker, entry.protocol, plan)
        return {
            **result,
            "jit_cores": (self._compiler_seconds(entry) - compiled) / (time.monotonic() - start),
        }

    def prepare(self, entry, plan):
        """Starts the broker, gives it its queues, and warms it up."""
        broker = self.broker(entry.broker)
        if entry.broker in (RABBITMQ, NATS):
            self._declared.append((entry, plan))
            clients.change_queues(broker, entry.protocol, plan, "declare")
        if self.quick:
            return
        plain = {key: value for key, value in plan.items() if key not in ("attempts", "aside_every", "keys")}
        if entry.broker == ARTEMIS or entry.protocol.startswith("jms-"):
            key = entry.broker, entry.protocol, plan["durable"]
            most = WARM_UP_RUNS_LATER if key in self._warm else WARM_UP_RUNS_FIRST
            warm_up(lambda: self.run(entry, plain), most)
            self._warm.add(key)
        elif entry.broker != REPRISE:
            self.run(entry, {**plain, "duration_ms": self.duration_ms // 3})

    def contest(self, sheet, entries, plan, run=None, prepare=None):
        """Runs the entries in turn, `runs` times over. One that fails is noted, and left out from then on."""
        results = {entry: [] for entry in entries}
        errors = {}

        def attempt(step, entry):
            try:
                return None if entry in errors else step(entry, {**plan, **entry.plan})
            except Exception as error:
                errors[entry] = str(error)[-400:] or repr(error)

        for entry in entries:
            attempt(prepare or self.prepare, entry)
        for entry in entries * self.runs:
            if not self.quick:
                # So that nobody's sync pays for what the last broker left unwritten.
                os.sync()
            results[entry].append(attempt(run or self.run, entry))
        for entry in entries:
            figures = (
                {"error": errors[entry]} if entry in errors else self._figures(entry, results[entry], plan)
            )
            sheet.figures[entry] = {"broker": entry.broker, "label": entry.label, **figures}

    def _figures(self, entry, results, plan):
        def median(of):
            return statistics.median(map(of, results))

        rates = sorted(result["acknowledged"] / result["seconds"] for result in results)
        figures = {
            "rate": statistics.median(rates),
            "range": [rates[0], rates[-1]],
            "cpu_us": median(lambda result: 1e6 * result["broker_cpu_seconds"] / result["acknowledged"]),
            "broker_cores": median(lambda result: result["broker_cpu_seconds"] / result["seconds"]),
            "client_cores": median(lambda result: result["client_cpu_seconds"] / result["seconds"]),
            "jit_cores": median(lambda result: result.get("jit_cores", 0)),
        }
        for kind in "confirm", "delivery":
            for rank in ("p50", "p99") if results[0].get(f"{kind}_us") else ():
                ranked = [result[f"{kind}_us"][rank] for result in results]
                figures[f"{kind}_{rank}_us"] = statistics.median(ranked)
        figures["mib_s"] = figures["rate"] * plan["size"] / MIB
        return {**figures, "limit": self._limit(figures, entry.protocol.startswith("jms-"))}

    def _limit(self, figures, java):
        """What, other than the broker, is shown to hold the rate down."""
        client, broker = figures["client_cores"], figures["broker_cores"]
        if figures["jit_cores"] >= 2 * WARM_JIT_CORES:
            return "JIT"
        if not java:
            return "client" if client >= SATURATED and client >= broker else ""
        # A JVM has many threads, so one busy core shows nothing.
        saturated = client + broker >= SATURATED * len(os.sched_getaffinity(0))
        return JAVA_LIMIT if saturated and client >= 2 * broker else ""
