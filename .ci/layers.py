"""Checks that each folder of src includes only the layers below it, and that the core stays free of I/O."""

import re
import sys
from pathlib import Path

SRC = Path(__file__).resolve().parent.parent / "src"

BELOW_BROKER = {"base", "message", "config", "store", "security"}
BELOW_PROTOCOL = BELOW_BROKER | {"broker", "admin", "wire"}
MAY_INCLUDE = {
    "base": set(),
    "net": {"base"},
    "message": {"base"},
    "config": {"base", "message"},
    "store": {"base"},
    "security": {"base", "config"},
    "broker": BELOW_BROKER,
    "admin": BELOW_BROKER | {"broker"},
    "wire": {"base", "message"},
    "protocol": BELOW_PROTOCOL,
    "server": BELOW_PROTOCOL | {"net", "protocol"},
    "client": {"base", "net", "message", "wire"},
    "cli": BELOW_PROTOCOL | {"net", "protocol", "server", "client"},
}

# Time, randomness and bytes are handed to these, so that tests can run them on fakes.
PURE = {"broker", "admin", "protocol"}
IMPURE_HEADER = re.compile(r"(ev|netdb|poll|pthread|netinet/\w+|sys/(socket|epoll|select|random))\.h")
IMPURE_CALL = re.compile(
    r"(?<![\w.>])(clock_monotonic_ns|clock_wall_ms|clock_gettime|gettimeofday|time|clock|u?sleep|nanosleep"
    r"|socket|ev_\w+|getrandom|rand|random)\("
)
INCLUDE = re.compile(r'\s*#\s*include\s+([<"])(.+?)[>"]')
COMMENT_OR_TEXT = re.compile(r"""/\*.*?\*/|'(?:\\.|[^'\\\n])'|"(?:\\.|[^"\\\n])*\"""", re.DOTALL)


def include_fault(own, header):
    """Both are paths below src, as tuples."""
    layer, other = own[0], header[0]
    if ".." in header:
        return "headers are named from src down"
    if other == "reprise" and layer not in ("client", "cli"):
        return "only the client and the command include the client's public header"
    if other in MAY_INCLUDE and other != layer and other not in MAY_INCLUDE[layer]:
        return f"{layer} may not include {other}"
    if layer == other == "protocol" and len(header) > 2 and header[1] != own[1]:
        return f"only its own folder may include protocol/{header[1]}"
    return None


def faults(path):
    own = path.relative_to(SRC).parts
    text = path.read_text()
    if own[0] not in MAY_INCLUDE:
        yield 1, f"the folder {own[0]} is not in the table of layers"
        return
    for number, line in enumerate(text.split("\n"), 1):
        if not (match := INCLUDE.match(line)):
            continue
        if fault := include_fault(own, tuple(match[2].split("/"))):
            yield number, fault
        if own[0] in PURE and IMPURE_HEADER.fullmatch(match[2]):
            yield number, f"{own[0]} may not include {match[2]}"
    code = COMMENT_OR_TEXT.sub(lambda found: "\n" * found[0].count("\n"), text)
    for number, line in enumerate(code.split("\n"), 1):
        if own[0] in PURE and (match := IMPURE_CALL.search(line)):
            yield number, f"{own[0]} may not call {match[1]}; use struct runtime"


def main():
    found = [
        f"src/{path.relative_to(SRC)}:{number}: {fault}\n"
        for path in sorted(SRC.rglob("*.[ch]"))
        for number, fault in faults(path)
    ]
    sys.stderr.writelines(found)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
