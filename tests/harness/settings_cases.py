"""How settings are matched and merged. Both Reprise and a real Artemis are held to these cases."""

import json
from dataclasses import dataclass
from xml.sax.saxutils import quoteattr

from .broker import reprise

ELEMENTS = {
    "tries": "max-delivery-attempts",
    "delay": "redelivery-delay",
    "factor": "redelivery-delay-multiplier",
    "cap": "max-redelivery-delay",
    "dead": "dead-letter-address",
    "expired": "expiry-address",
    "prefix": "dead-letter-queue-prefix",
    "page": "page-size-bytes",
    "read": "max-read-page-bytes",
}
PERMISSIONS = ("send", "consume")


def on(match, **values):
    """One address-setting, or with `send` or `consume` one security-setting."""
    return match, {ELEMENTS.get(key, key): value for key, value in values.items()}


def wildcards(delimiter, any_words, single_word):
    return (
        f"<wildcard-addresses><delimiter>{delimiter}</delimiter><any-words>{any_words}</any-words>"
        f"<single-word>{single_word}</single-word></wildcard-addresses>"
    )


def document(entries, core=""):
    settings, security = [], []
    for match, values in entries:
        if values.keys() & PERMISSIONS:
            inner = "".join(f'<permission type="{kind}" roles="{roles}"/>' for kind, roles in values.items())
            security.append(f"<security-setting match={quoteattr(match)}>{inner}</security-setting>")
        else:
            inner = "".join(f"<{name}>{value}</{name}>" for name, value in values.items())
            settings.append(f"<address-setting match={quoteattr(match)}>{inner}</address-setting>")
    return f"""<configuration xmlns="urn:activemq"><core xmlns="urn:activemq:core">
<persistence-enabled>false</persistence-enabled>{core}
<security-settings>{"".join(security)}</security-settings>
<address-settings>{"".join(settings)}</address-settings>
</core></configuration>"""


def explain(path, addresses):
    """{element or permission: value} for each address, or None if Reprise refuses the file."""
    result = reprise("config", "explain", path, "--json", "--", *addresses, check=False)
    if result.returncode == 1:
        return None
    answers = json.loads(result.stdout)
    return [
        {name: setting["value"] for name, setting in answer["settings"].items()}
        | {
            kind: answer["security"]["permissions"][kind] if answer["security"] else []
            for kind in PERMISSIONS
        }
        for answer in (answers if len(addresses) > 1 else [answers])
    ]


@dataclass
class Case:
    name: str
    address: str
    entries: list
    expected: dict | None  # None for a file that is refused
    core: str = ""

    def write(self, directory):
        path = directory / f"{self.name.replace(' ', '-')}.xml"
        path.write_text(document(self.entries, self.core))
        return path

    def check(self, answers):
        found = answers and {name: answers[0][name] for name in self.expected or ()}
        assert found == self.expected, self.name


def case(name, address, *entries, core="", **expected):
    return Case(name, address, list(entries), on("", **expected)[1], core)


def fits(name, match, address, core=""):
    return case(name, address, on(match, tries=2), core=core, tries=2)


def misses(name, match, address, core=""):
    return case(name, address, on(match, tries=2), core=core, tries=10)


def outranks(name, winner, loser, address, core=""):
    """The loser still supplies what the winner leaves out."""
    entries = on(loser, tries=6, delay=11), on(winner, tries=2)
    return case(name, address, *entries, core=core, tries=2, delay=11)


_LAYERS = [
    on("#", dead="Lost", tries=9, delay=20),
    on("port.#", tries=4, factor=1.5),
    on("port.in", delay=300),
]
_MERGED = {"tries": 4, "delay": 300, "factor": 1.5, "cap": 3000, "dead": "Lost"}
_MARKERS = "<literal-match-markers>{}</literal-match-markers>"
_SLASHES = wildcards("/", "%", "+")

CASES = [
    case("defaults", "port.in", tries=10, delay=0, factor=1.0, cap=0, dead=None, expired=None, prefix="DLQ."),
    case("another branch", "port.in", on("rail.#", tries=2, dead="Lost"), tries=10, dead=None),
    misses("case matters", "PORT.#", "port.in"),
    misses("a plain name has no children", "port", "port.in"),
    fits("hash takes no word", "port.#", "port"),
    fits("hash takes several words", "port.#", "port.in.dock.two"),
    misses("hash starts at a delimiter", "port.#", "porter"),
    fits("hash may lack its delimiter", "port#", "port.in"),
    misses("hash without delimiter still needs one", "port#", "porter"),
    misses("hash takes no bare delimiter", "port.#", "port."),
    misses("star takes no less than a word", "port.*", "port"),
    misses("star takes no more than a word", "port.*", "port.in.dock"),
    fits("star ends a word", "port*", "porter"),
    misses("star is never empty", "port*", "port"),
    fits("star starts a word", "*_late", "ferry_late"),
    Case("hash must come last", "port.in.dock", [on("port.#.dock", tries=2)], None),
    fits("alternatives", "(port|rail).#", "rail.yard"),
    fits("a dollar sign is itself", "$sys.#", "$sys.log"),
    case("three matches merge", "port.in", *_LAYERS, **_MERGED),
    case("three matches merge in any order", "port.in", *reversed(_LAYERS), **_MERGED),
    outranks("any star over any hash", "*.*", "port.in.#", "port.in"),
    outranks("the longer hash", "port.in.#", "port.#", "port.in.dock"),
    outranks("stars count towards the length", "*.*.#", "up.#", "up.on.top"),
    outranks("characters count and words do not", "harbour.#", "*.x.y.#", "harbour.x.y.z"),
    outranks("the delimiter counts towards the length", "port.#", "port#", "port.in"),
    outranks("the first plain word", "port.*.*", "*.in.dock", "port.in.dock"),
    outranks("a partial word is a plain one", "port.o*", "port.*", "port.out"),
    outranks("the shorter of one shape", "po*.*", "portal.*", "portal.in"),
    case(
        "a tie still merges",
        "port.east.dock",
        on("port.*.#", tries=2, delay=11),
        on("*.east.#", tries=6, dead="Lost"),
        tries=6,  # as Java's hash table happens to order these two
        delay=11,
        dead="Lost",
    ),
    case(
        "a repeat is dropped",
        "port.in",
        on("port.#", tries=2),
        on("port.#", tries=6, delay=5),
        tries=2,
        delay=0,
    ),
    case(
        "a stated default is stated",
        "port.in",
        on("#", tries=3, delay=500),
        on("port.#", tries=10, delay=0),
        tries=10,
        delay=0,
        cap=0,
    ),
    case(
        "unlimited", "port.in", on("#", tries=3, dead="Lost"), on("port.#", tries=-1), tries=-1, dead="Lost"
    ),
    case(
        "empty targets are not inherited over",
        "port.in",
        on("#", dead="Lost", expired="Old"),
        on("port.#", dead="", expired=""),
        dead="",
        expired="",
    ),
    case("an empty prefix", "port.in", on("#", prefix=""), prefix=""),
    case(
        "the cap follows the merged delay",
        "port.in",
        on("#", delay=20),
        on("port.#", delay=900, factor=2.0),
        delay=900,
        factor=2.0,
        cap=9000,
    ),
    case("a stated cap stays", "port.in", on("#", cap=250), on("port.#", delay=4000), delay=4000, cap=250),
    case("reads follow pages", "port.in", on("#", page=2048), on("port.#", page=8192), page=8192, read=16384),
    case("the queue of a name is cut", "port::crates", on("port", tries=2), on("crates", tries=6), tries=2),
    fits("the queue of a match is cut", "port::crates", "port::drums"),
    case("a wild name is just text", "port.#", on("port.*", tries=2), on("port.in", tries=6), tries=2),
    outranks("a literal over a wildcard", "{port.#}", "port.#", "port.#", _MARKERS),
    case(
        "a literal fits itself alone",
        "port.in",
        on("{port.#}", tries=2),
        on("port.#", tries=6),
        core=_MARKERS,
        tries=6,
    ),
    outranks("a plain name over a literal", "port.in", "{port.in}", "port.in", _MARKERS),
    outranks("other wildcard characters", "port/+", "port/%", "port/in.dock", _SLASHES),
    misses("a replaced hash is a letter", "#", "port/in", _SLASHES),
    case(
        "generated names have a namespace",
        "0e9a41d2-77c3-4b58-a6f0-3c25d18be704",
        on("#", tries=9, dead="Lost"),
        on("replies.#", tries=1),
        core="<uuid-namespace>replies</uuid-namespace>",
        tries=1,
        dead="Lost",
    ),
    case(
        "permissions are not merged",
        "port.in",
        on("#", send="crew", consume="crew"),
        on("port.#", send="pilot"),
        send=["pilot"],
        consume=[],
    ),
    case(
        "repeated permissions replace",
        "port.in",
        on("port.#", send="crew"),
        on("port.#", consume="pilot"),
        send=[],
        consume=["pilot"],
    ),
]
