"""The JMS suite in tests/java/jms/suite, for any JMS library and any broker. One JVM runs many cases.

CASES = jms_suite.cases(*jms_suite.STANDARD)
broker = make_module_broker(**jms_suite.BROKER)
failures = jms_suite.run(java.classpath("core"), "a.ConnectionFactory", broker.url, CASES)
assert failures[case] is None, failures[case]
"""

import json
import re

from . import java
from .support import TESTS, run_tool

# JMS 1.1. The other groups there are Jms2Cases and XaCases.
STANDARD = ("MessageCases", "QueueCases", "TopicCases", "AcknowledgeCases")

# What the cases expect of the broker.
BROKER = {
    "queues": ["DEAD", "EXPIRED"],
    "settings": {
        "poison.#": {"max-delivery-attempts": 3, "redelivery-delay": 200, "dead-letter-address": "DEAD"},
        "expiring.#": {"expiry-address": "EXPIRED"},
    },
}


def cases(*groups):
    """The cases of these classes, as Class.method. A class may lie in any folder of tests/java."""
    sources = {group: next((TESTS / "java").rglob(f"{group}.java")).read_text() for group in groups}
    return [
        f"{group}.{name}" for group in groups for name in re.findall(r"@Case\s+void (\w+)", sources[group])
    ]


def run(classpath, factory, url, names, jvm=()):
    """Each case's stack trace, or None if it passed. The constructor of the class `factory` takes the URL."""
    command = ["java", *java.SMALL_JVM, *jvm, "-cp", classpath, "JmsSuite", factory, url, *names]
    lines = run_tool(command, timeout=600).stdout.splitlines()
    return {result["name"]: result["failure"] for result in map(json.loads, lines)}
