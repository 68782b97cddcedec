"""What the manual links to and names exists: pages, anchors, commands and options."""

import functools
import re

import pytest

from harness import TESTS, reprise

ROOT = TESTS.parent
PAGES = [ROOT / "README.md", TESTS / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^ *```.*?^ *```$", re.MULTILINE | re.DOTALL)
# Options of other programs, which a page names on their own.
FOREIGN_OPTIONS = {
    *["--protocol", "--threads", "--data", "--silent", "--verbose", "--sort", "--legacy-prefixes"],  # artemis
    "--sabotage",  # the simulator
}

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def prose(page):
    return FENCE.sub("", page.read_text())


def anchors(page):
    """As GitHub derives them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def code(page):
    """The lines of its code blocks, without comments, and its code spans."""
    blocks = "\n".join(FENCE.findall(page.read_text())).replace("\\\n", " ")
    lines = [line.partition(" #")[0].strip().removeprefix("$ ") for line in blocks.split("\n")]
    return [*lines, *re.findall(r"`([^`]+)`", prose(page))]


def options_in(text):
    return set(re.findall(r"(?<![^\s`])--[a-zA-Z][\w-]*", text))


@functools.cache
def commands():
    """Each command's name, with its options."""
    names = re.findall(r"^  (\w+(?: \w+)?)  ", reprise("--help").stdout, re.MULTILINE)
    helps = {name: reprise(*name.split(), "--help").stdout for name in names}
    return {
        name: {"--help", *re.findall(r"^  (--[\w-]+)", text, re.MULTILINE)} for name, text in helps.items()
    }


def command_of(words):
    return next((name for name in (" ".join(words[:2]), *words[:1]) if name in commands()), None)


@each_page
def test_links_resolve(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", re.sub(r"`[^`]+`", "", prose(page))):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_every_page_is_linked_from_the_readme():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme] == []


@each_page
def test_commands_and_options_exist(page):
    groups = {name.split()[0] for name in commands()}
    every_option = set().union(FOREIGN_OPTIONS, {"--version"}, *commands().values())
    for line in code(page):
        words = re.split(r" (?:&&|\|) ", line)[0].split()
        in_full = words[:1] == ["reprise"] and len(words) > 1
        words = words[in_full:]
        if name := command_of(words):
            assert options_in(" ".join(words)) <= commands()[name], line
        elif line.startswith("--") or (in_full and words[0].startswith("--")):
            assert options_in(line) <= every_option, line
        elif in_full:
            assert len(words) == 1 and words[0] in groups, line
