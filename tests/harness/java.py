"""Java programs in tests/java/NAME: a pom.xml that pins their libraries, and sources anywhere below it.

Maven only resolves the libraries. A pom's property `harness.uses` names other folders to build on.
"""

import functools
import os
import shutil
from xml.etree import ElementTree

from .support import TESTS, cached, run_tool

SMALL_JVM = ["-Xmx256m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"]
_RESOLVE = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:build-classpath"


def _pom(name):
    return TESTS / "java" / name / "pom.xml"


def jars(name):
    """The paths of the libraries that the pom asks for."""

    def resolve(folder):
        shutil.copy(_pom(name), folder)
        environment = {**os.environ, "MAVEN_OPTS": " ".join([os.environ.get("MAVEN_OPTS", ""), *SMALL_JVM])}
        run_tool(["mvn", "-B", "-q", _RESOLVE, "-Dmdep.outputFile=jars"], cwd=folder, env=environment)

    folder = cached(f"jars-{name}", [_pom(name).read_bytes()], resolve)
    return (folder / "jars").read_text().strip().split(os.pathsep)


@functools.cache
def classpath(name):
    """Compiles the folder's sources if they have changed, and returns all that is needed to run them."""
    uses = ElementTree.parse(_pom(name)).findtext("{*}properties/{*}harness.uses", "").split()
    libraries = os.pathsep.join([*jars(name), *map(classpath, uses)])
    sources = sorted(_pom(name).parent.rglob("*.java"))

    def compile_into(folder):
        # The "path" warnings are about the manifests of other people's jars.
        flags = ["-Xlint:all,-path", "-Werror", "-proc:none", "-encoding", "UTF-8"]
        flags += [f"-J{flag}" for flag in SMALL_JVM]
        if sources:
            run_tool(["javac", *flags, "-cp", libraries, "-d", folder, *sources])

    inputs = [libraries.encode(), *(source.read_bytes() for source in sources)]
    return os.pathsep.join([str(cached(f"classes-{name}", inputs, compile_into)), libraries])


def command(name, main, *arguments, jvm=()):
    """The command line that runs the class `main`."""
    return ["java", *SMALL_JVM, *jvm, "-cp", classpath(name), main, *map(str, arguments)]


def run(name, main, *arguments, jvm=(), **options):
    """Runs the class `main` to its end, with the options of `run_tool`."""
    return run_tool(command(name, main, *arguments, jvm=jvm), **options)
