"""The man page that `make` leaves beside the program."""

import re

from harness import BINARY, reprise


def test_the_man_page_has_every_command_with_its_options():
    page = BINARY.with_name("reprise.1").read_text().replace("\\-", "-")
    commands, _, connecting = page.partition(".SH CONNECTING")
    sections = commands.split("\n.SS reprise ")[1:]
    names = re.findall(r"^  (\w+(?: \w+)?)  ", reprise("--help").stdout, re.MULTILINE)
    assert len(names) == len(sections) > 40
    for name, section in zip(names, sections, strict=True):
        assert section.startswith(name)
        options = re.findall(r"^  (--?[\w-]+)", reprise(*name.split(), "--help").stdout, re.MULTILINE)
        documented = section + (connecting if "CONNECTING" in section else "")
        assert re.findall(r"^\.B (--?[\w-]+)", documented, re.MULTILINE) == options
