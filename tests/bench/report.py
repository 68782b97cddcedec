"""Results as Markdown tables, for the terminal and for docs/performance.md."""

import collections
import re

from . import chart

_CHECKS = ["Measure", "Measured", "Target", "Result", "Note"]
_FIGURES = ["Broker", "Protocol", "Messages/s", "Range", "CPU µs", "Cores", "Client", "p50 / p99 µs", "Limit"]


def number(value):
    """Three significant digits, or all that come before the point."""
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:.3g}"


def _table(head, lines, padded=False):
    lines = [[" ".join(str(cell).split()).replace("|", "\\|") for cell in line] for line in (head, *lines)]
    widths = [max(map(len, column)) if padded else 0 for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * max(width, 3) for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def _check_lines(result):
    lines = [
        [check[key] for key in ("what", "measured", "target", "verdict", "note")]
        for check in result["checks"]
    ]
    if "error" in result:
        lines.append(["the row", "", "", "failed", result["error"]])
    for line in lines:
        line[3] = f"**{line[3]}**" if line[3] in ("missed", "failed") else line[3]
    return lines


def _figure_line(figures):
    start = [figures["broker"], figures["label"]]
    if "error" in figures:
        return [*start, "**failed**", "", "", "", "", "", figures["error"]]
    latency = [number(figures[key]) for key in ("delivery_p50_us", "delivery_p99_us") if key in figures]
    return [
        *start,
        number(figures["rate"]),
        "–".join(map(number, figures["range"])),
        number(figures["cpu_us"]),
        f"{figures['broker_cores']:.2f}",
        f"{figures['client_cores']:.2f}",
        " / ".join(latency),
        figures["limit"],
    ]


def row_text(result):
    tables = [(_FIGURES, list(map(_figure_line, result["figures"]))), (_CHECKS, _check_lines(result))]
    return "\n\n".join(_table(head, lines, padded=True) for head, lines in tables if lines)


def floor_text(floor):
    lines = [
        ["4 KiB write and `fdatasync` on a zeroed file, median", f"{number(floor['sync_us']['p50'])} µs"],
        ["Loopback round trip between two processes, median", f"{number(floor['round_trip_us']['p50'])} µs"],
        ["Their sum: the floor of a durable confirm", f"{number(floor['confirm_us'])} µs"],
        ["A bare server that writes, syncs and answers, median", f"{number(floor['answer_us']['p50'])} µs"],
        ["Sequential write, with one sync at the end", f"{number(floor['disk_mib_s'])} MiB/s"],
        ["Loopback streaming, best of three", f"{number(floor['loopback_mib_s'])} MiB/s"],
    ]
    return _table(["Floor", "Measured"], lines)


def tally(results):
    verdicts = [check["verdict"] for result in results for check in result["checks"]]
    return collections.Counter(verdicts + ["failed" for result in results if "error" in result])


def tally_text(results):
    counts = tally(results)
    words = {
        "met": "targets met",
        "at the floor": "at the floor",
        "client's limit": "at the client's limit",
        "missed": "missed",
        "failed": "not measured",
    }
    return ", ".join(f"{counts[verdict]} {text}" for verdict, text in words.items()) + "."


def _by_row(head, results, lines_of):
    lines = []
    for name, result in results.items():
        for index, line in enumerate(lines_of(result)):
            lines.append([f"{result['title']} (`{name}`)" if index == 0 else "", *line])
    return _table(["Row", *head], lines)


def write_page(page, results, missing):
    """Replaces what stands between each <!-- begin NAME --> and <!-- end NAME -->, and draws the chart."""
    picture = page.with_suffix(".svg")
    latest = max(results.values(), key=lambda result: result["date"])
    summary = tally_text(results.values())
    if missing:
        summary += f" Not run: {', '.join(f'`{name}`' for name in missing)}."
    parts = {
        "summary": f"{summary}\n\n![Reprise's rate over the best peer's, for each row]({picture.name})",
        "targets": _by_row(_CHECKS, results, _check_lines),
        "figures": _by_row(_FIGURES, results, lambda result: map(_figure_line, result["figures"])),
        "machine": f"{_table(['Machine', ''], latest['machine'].items())}\n\n{floor_text(latest['floor'])}",
    }
    text = page.read_text()
    for name, part in parts.items():
        found = re.search(f"(?s)<!-- begin {name} -->\n(.*?)<!-- end {name} -->", text)
        assert found, f"{page} has no place for the {name}"
        text = f"{text[: found.start(1)]}\n{part}\n\n{text[found.end(1) :]}"
    page.write_text(text)
    picture.write_text(chart.draw([(r["title"], r["ratio"]) for r in results.values() if r["ratio"]]))
