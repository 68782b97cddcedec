"""Measures Reprise beside its peers, and saves each row's results as soon as it ends."""

import argparse
import datetime
import json
import os
import platform
import re
import resource
import signal
import sys
import tempfile
import time
from pathlib import Path

from harness import BINARY, TESTS, reprise
from harness.support import run_tool

from . import brokers, report
from .contest import Bench, Sheet
from .rows import ROWS

NAMES = [row.name for row in ROWS]


def parse():
    parser = argparse.ArgumentParser(prog="bench", description=__doc__, epilog=f"Rows: {' '.join(NAMES)}")
    parser.add_argument("rows", nargs="*", help="the rows to run (default: all)")
    parser.add_argument("--quick", action="store_true", help="tiny counts, to see that the rows work")
    parser.add_argument("--seconds", type=float, default=2, help="the length of a timed run (default: 2)")
    parser.add_argument(
        "--results", type=Path, help="default: bench.json, or bench-quick.json, beside reprise"
    )
    parser.add_argument("--folder", type=Path, default=BINARY.parent, help="on the disk to measure")
    page = TESTS.parent / "docs" / "performance.md"
    parser.add_argument(
        "--page", type=Path, nargs="?", const=page, help="only rewrite the page and its chart"
    )
    options = parser.parse_args()
    if unknown := set(options.rows) - set(NAMES):
        parser.error(f"there is no row {', '.join(sorted(unknown))}; the rows are {' '.join(NAMES)}")
    options.results = options.results or BINARY.parent / f"bench{'-quick' if options.quick else ''}.json"
    return options


def machine(folder):
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE") / 2**30
    return {
        "Processor": f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}",
        "Memory": f"{memory_gib:.0f} GiB",
        "System": f"{platform.freedesktop_os_release()['PRETTY_NAME']}, Linux {platform.release()}",
        "File system": run_tool(["df", "--output=fstype", folder]).stdout.split()[-1],
        "Java": run_tool(["java", "--version"]).stdout.splitlines()[0],
        "Reprise": reprise("--version").stdout.split()[-1],
        **brokers.versions(),
        "Date": datetime.date.today().isoformat(),
    }


def play(bench, row):
    sheet = Sheet()
    result = {"title": row.title, "date": datetime.datetime.now().isoformat(), "floor": bench.floor}
    start = time.monotonic()
    try:
        row.play(bench, row, sheet)
    except Exception as error:
        result["error"] = str(error)[-400:] or repr(error)
    bench.end_row()
    result |= {"figures": list(sheet.figures.values()), "checks": sheet.checks, "ratio": sheet.ratio}
    return {**result, "seconds": time.monotonic() - start}


def run(options, saved, folder):
    start = time.monotonic()
    about = machine(folder)
    bench = Bench(folder, ROWS, options.quick, options.seconds)
    results = []
    print(report.floor_text(bench.floor), flush=True)
    try:
        for row in (row for row in ROWS if row.name in (options.rows or NAMES)):
            print(f"\n## {row.name}: {row.title}", flush=True)
            results.append(play(bench, row))
            saved[row.name] = {**results[-1], "machine": about}
            options.results.write_text(json.dumps(saved, indent=1))
            print(f"\n{report.row_text(results[-1])}\n({results[-1]['seconds']:.0f} s)", flush=True)
    finally:
        bench.close()
    print(f"\n{report.tally_text(results)} It took {time.monotonic() - start:.0f} s; see {options.results}")
    return 1 if report.tally(results)["failed"] else 0


def main():
    options = parse()
    saved = json.loads(options.results.read_text()) if options.results.exists() else {}
    if options.page:
        results = {name: saved[name] for name in NAMES if name in saved}
        if not results:
            return f"bench: {options.results} holds no results"
        report.write_page(options.page, results, [name for name in NAMES if name not in saved])
        return 0
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 65536), most_files))
    # So that the brokers are stopped and their folders deleted.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    with tempfile.TemporaryDirectory(prefix="bench-", dir=options.folder) as folder:
        return run(options, saved, Path(folder).resolve())


sys.exit(main())
