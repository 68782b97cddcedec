"""The JMS suite with the Artemis client, and the cases that only that client has."""

import os

from . import java, jms_suite

FACTORY = "org.apache.activemq.artemis.jms.client.ActiveMQConnectionFactory"
CASES = jms_suite.cases(*jms_suite.STANDARD, "Jms2Cases", "XaCases", "CoreCases", "ManagementCases")

BROKER = {
    "queues": [*jms_suite.BROKER["queues"], "RETRY"],
    "acceptor": "anycastPrefix=jms.queue.;multicastPrefix=jms.topic.",
    "settings": {
        **jms_suite.BROKER["settings"],
        "retried.#": {"dead-letter-address": "RETRY"},
        "fail.#": {"max-size-bytes": 100_000, "address-full-policy": "FAIL"},
        "block.#": {"max-size-bytes": 100_000, "address-full-policy": "BLOCK"},
        "fixed.#": {"auto-create-queues": "false", "auto-create-addresses": "false"},
    },
}


def classpath(project):
    """The classes of tests/java/core, on the client that the pom of `project` names."""
    return os.pathsep.join([java.classpath("core").split(os.pathsep)[0], java.classpath(project)])


def run(project, broker):
    return jms_suite.run(classpath(project), FACTORY, broker.url, CASES, jvm=["-Xmx512m"])
