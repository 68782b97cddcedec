"""The three load clients. Each takes a plan, whose keys are the fields of `struct plan` in load/load.h."""

import contextlib
import json
import random
import subprocess
import threading

from harness import BINARY, HOST, java
from harness.support import run_tool

from .brokers import FULL_JVM, TOOLS, cpu_seconds

# No client runs for longer, whatever happens.
LIMIT_SECONDS = 240

_PERF_OPTIONS = {
    "size": "--message-size",
    "count": "--message-count",
    "window": "--window",
    "prefetch": "--prefetch",
    "backlog": "--max-backlog",
    "producers": "--producers",
    "consumers": "--consumers",
    "queues": "--queues",
    "rate": "--rate",
    "authority": "--ca",
}


def new_run():
    return random.getrandbits(62)


def _port(broker, plan):
    return broker.tls_port if "authority" in plan else broker.port


@contextlib.contextmanager
def _watched(process):
    timer = threading.Timer(LIMIT_SECONDS, process.kill)
    timer.start()
    try:
        yield
    except BaseException:
        process.kill()
        raise
    finally:
        timer.cancel()


def _follow(process, broker, on_waiting=None):
    """Reads one run's lines, and adds the broker's CPU time between its start and its result."""
    said = []
    while line := process.stdout.readline():
        if line == "started\n":
            before = cpu_seconds(broker.process)
        elif line == "waiting\n":
            on_waiting()
        elif line.startswith("{"):
            return {"broker_cpu_seconds": cpu_seconds(broker.process) - before, **json.loads(line)}
        else:
            said.append(line)
    raise AssertionError("".join(said)[:600].strip() or f"the client ended with {process.wait()}")


def _spawn(command):
    return subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


def _load_command(broker, protocol, plan):
    sender, _, receiver = protocol.partition(">")
    words = {"port": _port(broker, plan), "sender": sender, "receiver": receiver or sender, "run": new_run()}
    return [TOOLS / "load", *(f"{name}={value}" for name, value in {**words, **plan}.items())]


def load(broker, protocol, plan, on_waiting=None):
    """The C client. "amqp>core" sends with one protocol and receives with another."""
    with _spawn(_load_command(broker, protocol, plan)) as process, _watched(process):
        result = _follow(process, broker, on_waiting)
        rest = process.stdout.read()
        assert process.wait() == 0, rest.strip()
    return result


def change_queues(broker, protocol, plan, task):
    """Declares or removes the queues of a peer that has no broker.xml."""
    run_tool(_load_command(broker, protocol, {**plan, "task": task}), timeout=LIMIT_SECONDS)


def perf_command(broker, plan):
    """`perf` in the plan lists further options, and `routing` may be "topic://"."""
    url = f"tcp://{HOST}:{_port(broker, plan)}" + ("?sslEnabled=true" if "authority" in plan else "")
    destination = plan.get("routing", "") + plan["name"] + ("" if plan.get("queues", 1) > 1 else ".0")
    words = [BINARY, "perf", "--json", "--url", url, "--destination", destination, *plan.get("perf", [])]
    words += [word for key, option in _PERF_OPTIONS.items() if key in plan for word in (option, plan[key])]
    if "duration_ms" in plan:
        words += ["--duration", max(round(plan["duration_ms"] / 1000), 1)]
    return [str(word) for word in words] + ([] if plan.get("durable") else ["--non-persistent"])


def perf(broker, plan):
    """`reprise perf`. Both CPU times include its connecting and closing."""
    before = cpu_seconds(broker.process)
    result = run_tool(perf_command(broker, plan), check=False, timeout=LIMIT_SECONDS)
    assert result.returncode == 0, result.stderr.strip()
    return {"broker_cpu_seconds": cpu_seconds(broker.process) - before, **json.loads(result.stdout)}


class Jms:
    """The Java clients, in one JVM that lasts, so that it stays warm."""

    def __init__(self):
        self.process = None

    def started(self):
        if self.process is None:
            self.process = _spawn(java.command("bench", "JmsLoad", jvm=FULL_JVM))
        return self.process

    def run(self, broker, library, plan):
        process = self.started()
        numbers = [plan[key] for key in ("durable", "size", "window", "backlog", "duration_ms")]
        try:
            with _watched(process):
                print(library, broker.port, f"{plan['name']}.0", *numbers, file=process.stdin, flush=True)
                result = _follow(process, broker)
                assert (said := process.stdout.readline()) == "closed\n", said
        except Exception:
            self.close()
            raise
        return result

    def close(self):
        if self.process is not None:
            self.process.kill()
            self.process.communicate()
            self.process = None
