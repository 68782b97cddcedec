"""Reprise reads settings as a real Artemis does, and knows every name in its schema."""

import json
import random
import zipfile
from xml.etree import ElementTree

import pytest

from harness import TESTS, java, reprise
from harness.artemis import JVM, Artemis
from harness.settings_cases import CASES, PERMISSIONS, document, explain, on, wildcards

SETS_PER_SEED = 1000
XSD = "{http://www.w3.org/2001/XMLSchema}"

WORDS = ["a", "b", "ab", "ba", "abc", "é", "q1"]
PARTIAL_WORDS = ["a*", "*b", "a*c", "*a*", "**"]
# No "|" outside a group: Artemis has no consistent order for matches of unequal word counts.
REGEX_WORDS = ["(a|b)", "ab?", "[ab]+", r"q\d", "(ab|abc|ba)", "[^b]{1,2}c", "(?:ab)?a", "é+", "abc?", "$"]
GENERATED = ["0e9a41d2-77c3-4b58-a6f0-3c25d18be704", "ID:host-4021-1700000000-1:2:3"]
VALUES = {
    "max-delivery-attempts": range(-1, 1000),
    "redelivery-delay": range(1000),
    "redelivery-delay-multiplier": [1, 1.5, 2.25, 3],
    "max-redelivery-delay": range(5000),
    "dead-letter-address": ["", "D1", "D2", "D3"],
    "expiry-address": ["", "E1", "E2"],
    "dead-letter-queue-prefix": ["", "P."],
    "page-size-bytes": ["1024", "4K", "2 mb", "1MiB"],
    "max-size-bytes": ["-1", "10M", "3GiB", "77b"],
    "address-full-policy": ["PAGE", "BLOCK", "FAIL", "DROP"],
    "auto-create-queues": ["true", "false", "1", "0"],
    "last-value-queue": ["true", "false"],
    "default-last-value-queue": ["true", "false"],
}


def ask_artemis(mode, questions, directory):
    listing = directory / "questions.tsv"
    listing.write_text("".join("\t".join([str(path), *addresses]) + "\n" for path, addresses in questions))
    jvm = [*JVM, "-Dorg.slf4j.simpleLogger.defaultLogLevel=off"]
    output = java.run("artemis", "Resolver", mode, listing, jvm=jvm, cwd=directory, encoding="utf-8").stdout
    return [json.loads(line) for line in output.splitlines()]


def test_a_running_artemis_confirms_the_cases(tmp_path):
    answers = ask_artemis("start", [(case.write(tmp_path), [case.address]) for case in CASES], tmp_path)
    for case, answer in zip(CASES, answers, strict=True):
        case.check(answer)


def random_match(rng, with_regex):
    pools = [WORDS, WORDS, ["*"], ["*"], PARTIAL_WORDS] + [REGEX_WORDS] * with_regex
    match = ".".join(rng.choice(rng.choice(pools)) for _ in range(rng.randint(1, 3)))
    match += rng.choices(["", ".#", "#", "::q", ".#.a"], [50, 40, 6, 4, 0.1])[0]
    return rng.choices([match, "#"], [95, 5])[0]


def random_address(rng):
    address = ".".join(rng.choice(WORDS) for _ in range(rng.randint(1, 4)))
    return rng.choices(
        [address, address + ".", address + ".#", "." + address, *GENERATED], [88, 3, 3, 2, 2, 2]
    )[0]


def random_set(rng):
    """A broker.xml, and addresses to look up in it."""
    core, symbols = "", {}
    if rng.random() < 0.2:
        core, symbols = wildcards("/", "%", "@"), str.maketrans(".#*", "/%@")
    if rng.random() < 0.2:
        core += "<uuid-namespace>a</uuid-namespace>"
    markers = rng.random() < 0.2
    core += "<literal-match-markers>~=</literal-match-markers>" * markers
    with_regex = rng.random() < 0.3
    entries = []
    for number in range(rng.choice([1, 4, 8, 14, 30])):
        match = random_match(rng, with_regex).translate(symbols)
        values = {name: rng.choice(VALUES[name]) for name in rng.sample(sorted(VALUES), rng.randint(1, 5))}
        entries.append((f"~{match}=" if markers and rng.random() < 0.3 else match, values))
        grant = {rng.choice(PERMISSIONS): f"role{number}"}
        entries.append(on(random_match(rng, with_regex).translate(symbols), **grant))
    return document(entries, core), [random_address(rng).translate(symbols) for _ in range(10)]


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_random_settings_resolve_alike(seed, tmp_path):
    rng = random.Random(seed)
    questions = []
    for number in range(SETS_PER_SEED):
        text, addresses = random_set(rng)
        questions.append((tmp_path / f"{number}.xml", addresses))
        questions[-1][0].write_text(text, encoding="utf-8")
    answers = ask_artemis("deploy", questions, tmp_path)
    assert answers.count(None) < SETS_PER_SEED / 10
    for (path, addresses), theirs in zip(questions, answers, strict=True):
        ours = explain(path, addresses)
        assert (ours is None) == (theirs is None), path
        for address, our, their in zip(addresses, ours or (), theirs or (), strict=False):
            assert {name: our[name] for name in their} == their, f"{address} in {path}"


def test_properties_override_alike(tmp_path):
    path = tmp_path / "broker.xml"
    path.write_text(document([on("a.#", tries=4, delay=7), on("b", tries=5), on("a.#", send="x,y")]))
    (tmp_path / "broker.properties").write_text(
        'addressSettings."a.#".maxDeliveryAttempts=3\n'
        'addressSettings."a.*".redeliveryMultiplier=2.5\n'
        "addressSettings.#.addressFullMessagePolicy=FAIL\n"
        "addressSettings.#.maxSizeBytes=2M\n"
        "addressSettings.b=-\n"
        'securityRoles."a.#".x.send=false\n'
        'securityRoles."a.#".z.consume=true\n'
    )
    addresses = ["a", "a.b", "b"]
    (theirs,) = ask_artemis("start", [(path, addresses)], tmp_path)
    for our, their in zip(explain(path, addresses), theirs, strict=True):
        assert {name: our[name] for name in their} == their


def test_the_example_starts_artemis_too(tmp_path):
    with Artemis(tmp_path) as artemis:
        text = (TESTS.parent / "etc" / "broker.xml").read_text()
        for port in "61616", "5672", "61613", "15674":
            text = text.replace(f":{port}", f":{artemis.reserve_port()}")
        artemis.configure(xml=text)
        assert {"DLQ", "orders.queue"} <= artemis.start().stats().keys()


def schema_paths(schema, definition, path):
    """The path of every element and attribute below a definition."""
    for part in definition:
        kind = part.tag.removeprefix(XSD)
        reference = part.get("ref") or part.get("base") or part.get("type")
        name = part.get("name") or reference
        if kind == "attribute" and not name.startswith("xml:"):
            yield f"{path}/@{name}"
        elif kind == "element":
            yield f"{path}/{name}"
            element = schema[kind, name] if part.get("ref") else part
            yield from schema_paths(
                schema, schema.get(("complexType", element.get("type")), element), f"{path}/{name}"
            )
        elif kind != "annotation":
            yield from schema_paths(
                schema, schema.get((kind, reference), schema.get(("complexType", reference), ())), path
            )
            yield from schema_paths(schema, part, path)


def test_every_name_in_the_schema_has_a_fate():
    (jar,) = [path for path in java.jars("artemis") if "/artemis-server-" in path]
    with zipfile.ZipFile(jar) as archive:
        root = ElementTree.fromstring(archive.read("schema/artemis-configuration.xsd"))
    schema = {(part.tag.removeprefix(XSD), part.get("name")): part for part in root}
    core = schema["element", "core"]
    paths = set(schema_paths(schema, schema.get(("complexType", core.get("type")), core), "core"))
    rows = json.loads(reprise("config", "elements", "--json").stdout)
    listed = {row["path"] for row in rows if row["path"].startswith("core/") and "?" not in row["path"]}
    covered = tuple(row["path"] + "/" for row in rows if row["covers_contents"])
    assert len(paths) > 600
    assert {path for path in paths - listed if not path.startswith(covered)} == set()
    # Both places that declare queues share one table.
    assert {path.rpartition("/")[2] for path in listed - paths} == {"address", "@ring-size", "@enabled"}
