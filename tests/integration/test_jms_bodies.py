"""Map, stream and object bodies from each JMS library to each other, in one JVM: java/jms/JmsBodies.java."""

import itertools
import os

import pytest

from harness import java
from harness.support import run_tool

PROVIDERS = {"core": "CoreProvider", "qpid": "QpidProvider", "openwire": "OpenWireProvider"}
BODIES = ["map", "empty-map", "large-map", "stream", "empty-stream", "object", "large-object"]
# The Classic client deserialises only what it is told to trust.
TRUST = "-Dorg.apache.activemq.SERIALIZABLE_PACKAGES=*"


@pytest.fixture(scope="module")
def crossings(make_module_broker):
    classpath = os.pathsep.join(map(java.classpath, PROVIDERS))
    arguments = [str(make_module_broker().port), *PROVIDERS.values()]
    output = run_tool(["java", *java.SMALL_JVM, TRUST, "-cp", classpath, "JmsBodies", *arguments]).stdout
    rows = [line.split("\t") for line in output.splitlines()]
    return {tuple(row[:3]): row[3:] for row in rows}


@pytest.mark.parametrize(("sender", "receiver"), list(itertools.product(PROVIDERS, repeat=2)))
def test_bodies_keep_their_kind_types_and_values(crossings, sender, receiver):
    for body in BODIES:
        sent, received = crossings[PROVIDERS[sender], PROVIDERS[receiver], body]
        assert sent.startswith(body.rpartition("-")[2])
        assert received == sent, body
