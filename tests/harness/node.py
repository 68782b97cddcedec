"""CommonJS scripts in tests/js, with the packages of tests/package.json.

`tests/python -m harness.node` prints the node_modules folder, where the linters are.
"""

import os
import shutil

from .support import TESTS, cached, run_tool


def modules():
    """The node_modules folder, installed at first use."""
    manifest = TESTS / "package.json"

    def install(folder):
        shutil.copy(manifest, folder)
        flags = ["--include=dev", "--ignore-scripts", "--no-audit", "--no-fund", "--no-package-lock"]
        run_tool(["npm", "install", *flags], cwd=folder)

    return cached("node", [manifest.read_bytes()], install) / "node_modules"


def command(script, *arguments):
    """The command line that runs tests/js/SCRIPT."""
    return ["env", f"NODE_PATH={modules()}", "node", os.fspath(TESTS / "js" / script), *map(str, arguments)]


def run(script, *arguments, **options):
    """Runs the script to its end, with the options of `run_tool`."""
    return run_tool(command(script, *arguments), **options)


if __name__ == "__main__":
    print(modules())
