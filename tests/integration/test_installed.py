"""`make install` into a prefix of its own gives a broker that does its job.

Under `make distcheck` the build that is installed comes from the tarball.
"""

import json
import os
import subprocess

import pytest

from harness import TESTS, wait_until
from harness.broker import BINARY
from harness.support import HOST, Port, run_tool


def make(*arguments):
    outside_make = {
        name: value for name, value in os.environ.items() if not name.startswith(("MAKE", "MFLAGS"))
    }
    return run_tool(["make", "-s", "-C", BINARY.parent, *arguments], env=outside_make).stdout


@pytest.mark.skipif(not (TESTS.parent / ".git").exists(), reason="not a clone")
def test_git_ignores_what_a_build_in_the_top_folder_makes_and_no_source():
    def git(*arguments):
        return run_tool(["git", "-C", TESTS.parent, *arguments]).stdout.split()

    lists = (
        "$(PROGRAMS) $(check_PROGRAMS) $(EXTRA_PROGRAMS) $(LIBRARIES) $(LTLIBRARIES) $(reprise_OBJECTS) "
        "$(libreprise_la_OBJECTS) $(CLEANFILES) $(CONFIG_HEADER) $(TEST_LOGS)"
    )
    made = make(f"--eval=made: ; @echo {lists}", "made").split()
    assert git("check-ignore", *made) == made
    assert git("ls-files", "--cached", "--ignored", "--exclude-per-directory=.gitignore") == []


def test_the_installed_broker_retries_and_dead_letters(tmp_path):
    prefix, instance, log = tmp_path / "prefix", tmp_path / "instance", tmp_path / "log"
    make("install", f"prefix={prefix}")
    program, port = prefix / "bin" / "reprise", Port()
    login = ["--user", "admin", "--password", "secret"]

    def run(*words):
        return run_tool(
            [program, *words, *login, "--url", f"tcp://{HOST}:{port.number}"], cwd=tmp_path
        ).stdout

    where = ["--host", HOST, "--default-port", port.number, "--no-web"]
    run_tool([program, "create", instance, *login, *where, "--queues", "work"], cwd=tmp_path)
    (instance / "etc" / "broker.properties").write_text(
        "maxDiskUsage=-1\naddressSettings.work.maxDeliveryAttempts=2\naddressSettings.work.redeliveryDelay=50\n"
    )
    with log.open("w") as output, subprocess.Popen([program, "run"], cwd=instance, stderr=output) as broker:
        try:
            wait_until(lambda: "ready" in log.read_text() or broker.poll() is not None, "the broker")
            run("producer", "--destination", "work", "--message", "hello", "--message-count", "1")
            run("consumer", "--destination", "work", "--message-count", "2", "--outcome", "fail")
            [group] = json.loads(run("dlq", "list", "--json"))
            assert (group["origin"], group["cause"], group["count"]) == ("work", "attempts", 1)
            run("dlq", "retry", group["queue"])
            again = json.loads(run("consumer", "--destination", "work", "--message-count", "1", "--json"))
            assert again["body"] == "hello"
        finally:
            broker.terminate()
            port.close()
    assert broker.returncode == 0, log.read_text()
