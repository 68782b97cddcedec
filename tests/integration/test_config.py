"""`reprise config`: reading a broker.xml, and what it tells people about it."""

import json
import os
import re
import select
import socket

import pytest

from harness import HOST, TESTS, reprise
from harness.settings_cases import CASES, explain

EXAMPLE = TESTS.parent / "etc" / "broker.xml"
INCLUDE = '<xi:include xmlns:xi="http://www.w3.org/2001/XInclude" href="{}">{}</xi:include>'
LOGGING_PLUGIN = "org.apache.activemq.artemis.core.server.plugin.impl.LoggingActiveMQServerPlugin"


def setting(match, **values):
    inner = "".join(f"<{name}>{value}</{name}>" for name, value in values.items()).replace("_", "-")
    return f'<address-setting match="{match}">{inner}</address-setting>'


def settings(*entries):
    return f"<address-settings>{''.join(entries)}</address-settings>"


def with_target(*entries, **values):
    return settings(setting("#", dead_letter_address="DLQ", **values), *entries)


def acceptor(url):
    return f'<acceptors><acceptor name="a">{url}</acceptor></acceptors>'


@pytest.fixture
def write(tmp_path):
    """Writes a file that is good but for `core`, which is on line 3, and `beside`, on line 5."""

    def write(core="", beside="", before=""):
        path = tmp_path / "broker.xml"
        rest = "" if "<acceptors>" in core else acceptor("tcp://localhost:0")
        rest += "" if "<security-enabled>" in core else "<security-enabled>false</security-enabled>"
        path.write_text(
            f'{before}<configuration xmlns="urn:activemq">\n<core xmlns="urn:activemq:core">\n{core}\n'
            f"{rest}</core>\n{beside}\n</configuration>"
        )
        return path

    return write


def check(path, *arguments, status=0, **options):
    result = reprise("config", "check", path, *arguments, check=False, **options)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout + result.stderr


def explained(path, address, *arguments, **options):
    return json.loads(reprise("config", "explain", path, address, "--json", *arguments, **options).stdout)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_matching_and_merging(case, tmp_path):
    case.check(explain(case.write(tmp_path), [case.address]))


def test_the_example_is_clean_and_explained():
    assert "0 warnings" in check(EXAMPLE)
    answer = explained(EXAMPLE, "orders.queue")
    attempts = answer["settings"]["max-delivery-attempts"]
    assert (attempts["value"], attempts["match"]) == (5, "orders.#")
    assert "<max-delivery-attempts>5<" in EXAMPLE.read_text().splitlines()[attempts["line"] - 1]
    assert answer["settings"]["dead-letter-address"]["match"] == "#"
    assert answer["schedule_ms"] == [2000, 4000, 8000, 16000]
    text = reprise("config", "explain", EXAMPLE, "orders.queue").stdout
    assert re.search(r"4 +16 s\nAfter failure 5 the message goes to DLQ", text)


def test_zero_attempts_are_shown_as_unlimited(write):
    path = write(
        with_target(max_delivery_attempts=0, redelivery_delay=1000, redelivery_collision_avoidance_factor=0.5)
    )
    text = reprise("config", "explain", path, "a").stdout
    assert "0 (unlimited)" in text and "0.5 to 1.5 s" in text
    assert explained(path, "a")["unlimited"]


ERRORS = [
    (settings(setting("a", redelivery_multiplier=2)), "did you mean <redelivery-delay-multiplier>?"),
    (settings(setting("a", max_delivery_attemps=2)), "did you mean <max-delivery-attempts>?"),
    (settings(setting("a", deadLetterAddress="x")), "did you mean <dead-letter-address>?"),
    (settings(setting("a", ack_timeout=2)), "it belongs in <retry-setting>"),
    (settings(setting("a", redelivery_delay="2s")), '<redelivery-delay>: "2s" is not a whole number'),
    (settings(setting("a", max_delivery_attempts=2**31)), "above the greatest value"),
    (settings(setting("a", redelivery_delay_multiplier="1,5")), "not a number such as 1.5"),
    (settings(setting("a", redelivery_collision_avoidance_factor=2)), "above the greatest value, 1"),
    (settings(setting("a", max_size_bytes="1.5G")), "not a size"),
    (settings(setting("a", max_size_bytes="99999999999G")), "not a size"),
    (settings(setting("a", address_full_policy="WAIT")), "none of PAGE, BLOCK, FAIL, DROP"),
    (settings(setting("a.#.b")), "may only be the last character"),
    (settings(setting("(a.#")), "regular expression"),
    (settings(setting("(?!DLQ)*")), "regular expression"),
    (settings(setting("((a{99}){99}){99}.#")), "regular expression"),
    (settings("<address-setting/>"), "the attribute match is missing"),
    ("<name>a</name><name>b</name>", "may appear only once"),
    ("<addresses>text</addresses>", "stray text"),
    ("<security-enabled>1</security-enabled>", "neither true nor false"),
    ('<queues><queue name="q" max-consumer="1"/></queues>', "did you mean the attribute max-consumers?"),
    ('<queues><queue name="q"><filter string="a ="/></queue></queues>', "<filter>: "),
    (acceptor("localhost:61616"), "must hold a URL"),
    (acceptor("tcp://localhost:70000"), '<acceptor name="a"> parameter port'),
    (acceptor("tcp://localhost:0?sslEnabled=yes"), "neither true nor false"),
    (acceptor("tcp://localhost:0?sslEnabled=true"), "needs a keyStorePath"),
    (acceptor("tcp://localhost:1</acceptor><acceptor>tcp://localhost:1"), "localhost:1 is taken"),
    ("<wildcard-addresses><delimiter>#</delimiter></wildcard-addresses>", "must all differ"),
    ("<name>a</nam>", "not well-formed XML"),
    (INCLUDE.format("missing.xml", ""), "No such file"),
    (INCLUDE.format(".", ""), "not a regular file"),
]


@pytest.mark.parametrize(("core", "cause"), ERRORS)
def test_an_error_has_a_place_and_a_cause(write, core, cause):
    path = write(core)
    assert re.search(f"^error: {re.escape(str(path))}:3: .*{re.escape(cause)}", check(path, status=1), re.M)


@pytest.mark.parametrize("text", ["", "{}", "<broker/>", "<configuration/>", "<a>" * 5000])
def test_other_files_are_refused(tmp_path, text):
    (tmp_path / "other").write_text(text)
    assert "other:1: " in check(tmp_path / "other", status=1)


QUEUE = '<addresses><address name="a"><anycast><queue name="q"/></anycast></address></addresses>'
WARNINGS = [
    (with_target(redelivery_delay_multiplier=2), "does nothing without a <redelivery-delay>"),
    (with_target(setting("q", redelivery_delay=5)) + QUEUE, 'that queue\'s address is "a"'),
    (with_target(setting("a::q")), 'every queue of "a"'),
    ('<security-settings><security-setting match="a.*::q"/></security-settings>', "wildcards do not work"),
    (with_target(setting("#")), "duplicate match"),
    (with_target(expiry_delay=1000), 'reaches the dead-letter address "DLQ"'),
    (with_target(max_delivery_attempts=0), "0 means unlimited"),
    (with_target(redelivery_delay=500, max_redelivery_delay=100), "wait 100 ms, not 500"),
    (with_target(auto_create_queues=1), "read as false"),
    (with_target(setting(" a ")), "Artemis would keep them"),
    (settings(setting("a", max_delivery_attempts=3)), "parked in DLQ.<queue>"),
    (with_target(setting("a", dead_letter_address="")), 'the dead letters of "a" are discarded'),
    ("<name>${REPRISE_TEST_UNSET}</name>", "so it is empty"),
    (acceptor("tcp://localhost:0?protocols=CORE,MQTT"), "MQTT clients cannot connect"),
    (acceptor("tcp://localhost:0?sslEnabeld=true"), "did you mean sslEnabled?"),
    (acceptor("tcp://0.0.0.0:0"), "security is off"),
    ("<broadcast-groups><broadcast-group/></broadcast-groups>", "by discovery"),
]


@pytest.mark.parametrize(("core", "advice"), WARNINGS)
def test_a_likely_mistake_is_one_warning(write, core, advice):
    output = check(write(core))
    assert re.search(f"^warning: .*:3: .*{re.escape(advice)}", output, re.M)
    assert "1 warning" in output


@pytest.mark.parametrize(
    "core",
    [
        with_target(setting("a.#", redelivery_delay=5), redelivery_delay_multiplier=2),
        with_target(setting("DLQ", no_expiry="true"), expiry_delay=1000),
        with_target(setting("DLQ", expiry_delay=1000)),
        "<thread-pool-max-size>9</thread-pool-max-size><metrics><jvm-gc>true</jvm-gc></metrics>",
        f'<broker-plugins><broker-plugin class-name="{LOGGING_PLUGIN}"/></broker-plugins>',
        "<ha-policy><primary-only/></ha-policy><bridges> </bridges><store><file-store/></store>",
        acceptor('vm://0</acceptor><acceptor name="b">tcp://localhost:0?useEpoll=true;'),
    ],
)
def test_what_is_harmless_passes_quietly(write, core):
    assert "0 warnings" in check(write(core))


@pytest.mark.parametrize(
    ("core", "name"),
    [
        ("<ha-policy><replication><primary/></replication></ha-policy>", "<replication>"),
        ('<bridges><bridge name="b"/></bridges>', "<bridges>"),
        ("<store><database-store/></store>", "<database-store>"),
        ('<broker-plugins><broker-plugin class-name="x.Audit"/></broker-plugins>', "x.Audit"),
        ('<security-settings><security-setting-plugin class-name="x.Ldap"/></security-settings>', "x.Ldap"),
        (with_target(retroactive_message_count=5), "<retroactive-message-count>"),
        (acceptor("tcp://localhost:0?crlPath=revoked.pem"), "crlPath"),
    ],
)
def test_what_is_dangerous_to_skip_needs_the_flag(write, core, name):
    path = write(core)
    assert re.search(f"{name}.*unsupported.*--allow-unsupported", check(path, status=1))
    assert re.search(f"warning: .*{name}.*left out", check(path, "--allow-unsupported"))


def test_a_misspelt_section_of_ours_is_an_error(write):
    assert "did you mean <reprise>?" in check(write(beside='<reprize xmlns="urn:reprise"/>'), status=1)
    assert "ignored" in check(write(beside='<monitoring xmlns="urn:other"/>'))


def test_missing_companions_are_warnings_and_bad_ones_errors(write, tmp_path):
    url = "tcp://localhost:0?sslEnabled=true;keyStorePath=keys.p12;keyStorePassword=hush"
    path = write("<security-enabled>true</security-enabled>" + acceptor(url))
    output = check(path)
    assert "login.config" in output and "keys.p12 is missing" in output
    (tmp_path / "keys.p12").write_text("no key store")
    output = check(path, status=1)
    assert re.search("error: .*keys.p12", output) and "hush" not in output


def test_variables_come_from_defines_then_the_environment_then_the_default(write):
    path = write(settings(setting("${WHERE:a}", expiry_address="${ TARGET : x:y }")))

    def target(*defines, **variables):
        answer = explained(path, "a", *defines, env=os.environ | variables)
        return answer["settings"]["expiry-address"]["value"]

    assert target() == "x:y"
    assert target(TARGET="<a & b>") == "<a & b>"
    assert target("-DTARGET=${OTHER}!", TARGET="no", OTHER="yes") == "yes!"
    assert "refers to itself" in check(path, "-DTARGET=${TARGET}${TARGET}", status=1)


def test_included_files_keep_their_own_lines(write, tmp_path):
    (tmp_path / "more parts").mkdir()
    (tmp_path / "more parts/all.xml").write_text(settings(INCLUDE.format("one.xml", "")))
    (tmp_path / "more parts/one.xml").write_text("\n\n" + setting("#", redelivery_delay="${DELAY:7}"))
    optional = INCLUDE.format("absent.xml", "<xi:fallback><id-cache-size>3</id-cache-size></xi:fallback>")
    answer = explained(write(INCLUDE.format("more%20parts/all.xml", "") + optional), "a")["settings"]
    delay = answer["redelivery-delay"]
    assert (delay["value"], delay["file"], delay["line"]) == (7, str(tmp_path / "more parts/one.xml"), 3)
    assert answer["id-cache-size"]["value"] == 3


def test_files_that_include_each_other_are_reported_once(write):
    assert check(write(INCLUDE.format("broker.xml", "") * 4), status=1).count("include each other") == 1


def test_nothing_is_fetched_and_no_entity_is_read(write, tmp_path):
    secret = tmp_path / "secret"
    secret.write_text("hush")
    with socket.create_server((HOST, 0)) as server:
        url = f"http://{HOST}:{server.getsockname()[1]}/x"
        assert "only local files" in check(write(INCLUDE.format(url, "")), status=1)
        check(write(before=f'<!DOCTYPE configuration SYSTEM "{url}">'))
        for entity in f'e SYSTEM "{secret}"', f'% e SYSTEM "{url}"':
            output = check(write("<name>&e;</name>", before=f"<!DOCTYPE c [<!ENTITY {entity}>]>"), status=1)
            assert "entities are not allowed" in output and "hush" not in output
        assert not select.select([server], [], [], 0)[0]


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: b"\xfe\xff" + text.replace("UTF-8", "UTF-16").encode("utf-16-be"),
        lambda text: text.replace("UTF-8", "ISO-8859-1").encode("latin-1"),
        lambda text: ("  " + text.replace(">5<", "> 5\t<").replace('"orders.#"', '" orders.# "')).encode(),
    ],
)
def test_a_file_reads_alike_however_it_was_saved(tmp_path, save):
    path = tmp_path / "broker.xml"
    text = EXAMPLE.read_text().replace("DLQ", "Rückläufer")
    path.write_bytes(text.encode())
    clean = explained(path, "orders.queue")
    path.write_bytes(save(text))
    assert explained(path, "orders.queue") == clean


def test_properties_outrank_the_file_and_defines_outrank_them(write, tmp_path):
    path = write(settings(setting("a.#", max_delivery_attempts=2, redelivery_delay=5)))
    key = 'addressSettings."a.#".maxDeliveryAttempts'

    def attempts(*arguments):
        answer = explained(path, "a", *arguments)["settings"]
        assert answer["redelivery-delay"]["value"] == 5
        return answer["max-delivery-attempts"]["value"], answer["max-delivery-attempts"]["line"]

    (tmp_path / "broker.properties").write_text(f"# comment\n{key} = 3 \n")
    (tmp_path / "more").mkdir()
    (tmp_path / "more/1.properties").write_text(f"{key}=4")
    (tmp_path / "more/2.json").write_text('{"addressSettings": {"a.#": {"maxDeliveryAttempts": 5}}}')
    assert attempts() == (3, 2)
    assert attempts("--properties", tmp_path / "more/1.properties") == (4, 1)
    assert attempts("--properties", f"{tmp_path}/more/") == (5, None)
    assert attempts(f"-Dbrokerconfig.{key}=6") == (6, None)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("addressSettings.a.maxDeliveryAttempts=many", "not a whole number"),
        ("addressSettings.a.maxDeliveryAtempts=1", "did you mean maxDeliveryAttempts?"),
        ("HAPolicyConfiguration=SHARED_STORE_PRIMARY", "<shared-store>: unsupported"),
        ("bridgeConfigurations.b.queueName=q", "<bridges>: unsupported"),
        ('brokerPlugins."x.Audit.class".init=', "x.Audit"),
    ],
)
def test_properties_are_judged_like_the_file(write, tmp_path, line, cause):
    (tmp_path / "broker.properties").write_text(line)
    assert re.search(f"broker.properties:1: .*{re.escape(cause)}", check(write(), status=1))


def test_the_manual_gives_each_element_its_fate():
    documented = set()
    page = (TESTS.parent / "docs" / "configuration-elements.md").read_text()
    for parents, fate, names in re.findall(r"^\| (`.*?`) \| (.*?) \| (.*) \|$", page, re.M):
        for parent in re.findall("`(.*?)`", parents):
            documented |= {(parent, name, fate) for name in re.findall("`(.*?)`", names)}
    actual = set()
    for row in json.loads(reprise("config", "elements", "--json").stdout):
        *_, parent, name = ["configuration", *row["path"].replace("?", "/?").split("/")]
        actual.add((parent, name, row["fate"]))
    assert documented == actual
