"""libreprise as its users get it: installed, and found by pkg-config."""

import os
import shlex
from pathlib import Path

import pytest

from harness import BINARY, TESTS, native
from harness.support import run_tool


def make(*arguments):
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("MAKE", "MFLAGS"))
    }
    return run_tool(["make", "-s", "-C", BINARY.parent, *arguments], env=environment).stdout


class Installed:
    def __init__(self, root):
        make(
            f"DESTDIR={root}", "install-libLTLIBRARIES", "install-pkgincludeHEADERS", "install-pkgconfigDATA"
        )
        # A library built with a sanitizer needs programs that are too.
        compiler, libdir = make(
            "--eval=show: ; @echo '$(CC) $(CFLAGS)'; echo '$(libdir)'", "show"
        ).splitlines()
        self.root, self.compiler, self.libdir = root, shlex.split(compiler), Path(f"{root}{libdir}")

    def build(self, source, *libraries):
        found = {"PKG_CONFIG_PATH": str(self.libdir / "pkgconfig"), "PKG_CONFIG_SYSROOT_DIR": str(self.root)}
        flags = run_tool(["pkg-config", "--cflags", "--libs", "reprise"], env={**os.environ, **found}).stdout
        program = self.root / source.stem
        strict = ["-Wall", "-Wextra", "-Werror", f"-Wl,-rpath,{self.libdir}"]
        run_tool([*self.compiler, *strict, source, *shlex.split(flags), *libraries, "-o", program])
        return program


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    return Installed(tmp_path_factory.mktemp("installed"))


def test_only_the_public_names_are_exported(installed):
    listing = run_tool(["nm", "-D", "--defined-only", installed.libdir / "libreprise.so"]).stdout
    names = [line.split()[-1] for line in listing.splitlines()]
    assert "rp_connect" in names
    assert [name for name in names if not name.startswith("rp_")] == []


def test_the_worked_example(installed, make_broker):
    broker = make_broker(settings={"#": {"dead-letter-address": "DLQ"}})
    worker = installed.build(TESTS.parent / "docs" / "examples" / "worker.c")
    assert sorted(run_tool([worker, broker.url], timeout=60).stdout.splitlines()) == [
        "cake, delivery 1: no quantity",
        "coffee, delivery 1: shipped",
        "tea, delivery 1: out of stock",
        "tea, delivery 2: shipped",
    ]
    with native.connect(broker) as client:
        assert [(dead.body, dead.properties["_RP_REASON"]) for dead in client.browse("DLQ")] == [
            ("cake", "no quantity")
        ]


def test_the_calls(installed, make_broker):
    broker = make_broker(settings={"small": {"max-size-bytes": 100000, "address-full-policy": "BLOCK"}})
    program = installed.build(TESTS / "library" / "test_library.c", "-lcmocka")
    result = run_tool([program], env={**os.environ, "REPRISE_URL": broker.url}, timeout=180)
    assert "PASSED" in result.stderr
