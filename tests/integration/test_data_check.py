"""Damage to a real broker's files: refused at the start, found by `data check`, and salvaged."""

import re

import pytest

from harness import native, reprise

BODIES = [f"message {number:04} " + "x" * 200 for number in range(50)]


def folder(broker):
    return next(broker.data.rglob("checkpoint")).parent


def contents(broker):
    return {path.name: path.read_bytes() for path in folder(broker).iterdir()}


def flip(broker, marker):
    """Spoils the first byte of `marker` in whichever segment holds it, and returns that file."""
    path = next(path for path in folder(broker).glob("*.journal") if marker in path.read_bytes())
    data = bytearray(path.read_bytes())
    data[data.index(marker)] ^= 1
    path.write_bytes(data)
    return path


def check(broker, *flags):
    return reprise("data", "check", *flags, broker.config, check=False)


def bodies(broker):
    with native.connect(broker) as client:
        return [message.body for message in client.browse("work")]


@pytest.fixture
def filled(make_broker):
    broker = make_broker(queues=["work"])
    with native.connect(broker) as client:
        for body in BODIES:
            client.publish("work", body)
    return broker


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_a_sound_journal_passes_and_stays_as_it_is(filled, end):
    getattr(filled, end)()
    before = contents(filled)
    for flags in [], ["--salvage"]:
        result = check(filled, *flags)
        assert result.returncode == 0, result.stderr
        assert re.search(r"^work +50 ", result.stdout, re.MULTILINE)
        assert "No damage" in result.stdout
    after = contents(filled)
    before.pop("checkpoint.new", None)
    assert after == before


def test_a_running_broker_is_left_alone(filled):
    result = check(filled, "--salvage")
    assert result.returncode == 1
    assert "in use by another process" in result.stderr


def test_a_folder_that_does_not_exist_is_not_made(make_broker):
    broker = make_broker(start=False)
    result = check(broker)
    assert result.returncode == 1
    assert "there is no data folder" in result.stderr
    assert not list(broker.directory.rglob("reprise"))


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_a_damaged_body_costs_one_message(filled, end):
    getattr(filled, end)()
    path = flip(filled, b"message 0020")
    damaged = path.read_bytes()

    result = check(filled)
    assert result.returncode == 1
    assert re.search(rf"{path.name} is damaged at offset \d+", result.stdout)

    result = check(filled, "--salvage")
    assert result.returncode == 0, result.stderr
    assert re.search(r"queue work: .* the body of 1 message; it is lost", result.stdout)
    assert "and nothing else" in result.stdout
    assert next(folder(filled).glob(f"{path.name}.damaged-*")).read_bytes() == damaged
    assert "No damage" in check(filled).stdout
    filled.start()
    assert bodies(filled) == BODIES[:20] + BODIES[21:]


def test_damage_in_the_tail_stops_the_start(filled):
    filled.kill()
    path = flip(filled, b"message 0020")
    result = reprise("run", filled.config, check=False)
    assert result.returncode == 1
    assert re.search(rf"{path.name} is damaged at offset \d+", result.stderr)


@pytest.mark.parametrize(
    ("pattern", "spoil"),
    [
        ("checkpoint", lambda path: path.write_bytes(path.read_bytes().replace(b"work", b"worn"))),
        ("checkpoint", lambda path: path.write_bytes(b"")),
        ("checkpoint", lambda path: path.unlink()),
        ("*.journal", lambda path: path.write_bytes(b"")),
        ("*.journal", lambda path: path.unlink()),
    ],
    ids=["checkpoint-changed", "checkpoint-empty", "checkpoint-gone", "journal-empty", "journal-gone"],
)
def test_a_refusal_for_damage_says_what_to_run_next(filled, pattern, spoil):
    filled.stop()
    for path in list(folder(filled).glob(pattern)):
        spoil(path)
    for command in ["run"], ["data", "exp"]:
        result = reprise(*command, filled.config, check=False)
        assert result.returncode == 1
        assert f"Run `reprise data check {filled.config}`" in result.stderr
    assert f"`reprise data check --salvage {filled.config}`" in check(filled).stderr


def test_a_lost_batch_is_reported_and_the_rest_kept(filled):
    filled.kill()
    path = flip(filled, b"message 0020")
    data = bytearray(path.read_bytes())
    block = data.index(b"essage 0020") // 4096 * 4096
    data[block : block + 4096] = bytes(4096)
    path.write_bytes(data)

    result = check(filled, "--salvage")
    assert result.returncode == 0, result.stderr
    assert f"{path.name} is damaged at offset {block}: 1 confirmed batch is lost" in result.stdout
    assert "Events were lost" in result.stdout
    filled.start()
    assert bodies(filled) == BODIES[:20] + BODIES[21:]
