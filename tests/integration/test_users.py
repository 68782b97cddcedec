"""`reprise create` and `reprise user`, and logging in to what they write."""

import json
import re
import stat

import pytest

from harness import HOST, native, reprise, wait_until
from harness.certificates import PASSWORD, Authority
from harness.native import Code, NativeError

# As `artemis create --user admin --password secret` of Artemis 2.40.0 wrote it.
ARTEMIS_USERS = (
    "admin = ENC(1024:D100CA52F70F8366912B4D58F486D5E935E32A87499EF80E45124F37BC1E044F:"
    "1AF62173E9493BF969153882DBBE0F4BF8EB880714B6336724BF2DF75AB63018"
    "FDA88B01E0D62A2FC06A1FE283FF4F571D1D7256921E11FC67E13AEADCB0A904)"
)


def create(make_broker, *arguments):
    broker = make_broker(start=False)
    place = ["--host", HOST, "--default-port", broker.port, "--no-web", "--force"]
    reprise("create", broker.directory, *place, "--queues", "work", *arguments, input="first secret\n")
    return broker


def user(broker, *arguments, **options):
    return reprise("user", *arguments, "--instance", broker.directory, **options)


def logs_in(broker, name, password):
    try:
        native.connect(broker, name, password).close()
    except NativeError as error:
        assert error.code == Code.LOGIN
        return False
    return True


def may_send(client):
    try:
        client.publish("work", "x")
    except NativeError as error:
        assert error.code == Code.DENIED
        return False
    return True


def test_a_new_instance_is_private_and_has_no_default_password(tmp_path):
    instance = tmp_path / "deep" / "instance"
    refused = reprise("create", instance, input="", check=False)
    assert (refused.returncode, "password" in refused.stderr, instance.exists()) == (1, True, False)
    assert reprise("create", instance, "--role", 'a"b', "--password", "p", check=False).returncode == 2

    reprise("create", instance, "--user", "me", "--password", "hunter2")
    for path in [instance, *instance.rglob("*")]:
        assert stat.S_IMODE(path.stat().st_mode) == (0o700 if path.is_dir() else 0o600), path
        assert path.is_dir() or "hunter2" not in path.read_text()
    assert "tcp://localhost:61616" in (instance / "etc" / "broker.xml").read_text()
    checked = reprise("config", "check", instance / "etc" / "broker.xml")
    assert "warning:" not in checked.stdout + checked.stderr
    assert "exists already" in reprise("create", instance, "--password", "other", check=False).stderr


def test_a_new_instance_requires_login(make_broker):
    broker = create(make_broker).start()
    assert logs_in(broker, "admin", "first secret")
    assert not logs_in(broker, "admin", "admin")
    assert not logs_in(broker, "", "")
    broker.wait_for_log(r"login from 127\.0\.0\.1 failed for user 'admin'")


def test_anonymous_clients_are_admitted_on_request(make_broker):
    broker = create(make_broker, "--allow-anonymous").start()
    assert "work" in broker.stats()
    assert not logs_in(broker, "admin", "wrong")


def test_changes_to_users_reach_a_running_broker(make_broker):
    broker = create(make_broker).start()
    name = "Zo\u00eb: \U0001f600=#1"
    user(broker, "add", "--user-command-user", name, "--user-command-password", "one", "--role", "amq,extra")
    with native.connect(broker, name, "one") as client:
        assert may_send(client)
        user(broker, "reset", name, "--role", "extra")
        assert logs_in(broker, name, "one")
        wait_until(lambda: not may_send(client), "the permission to go")

    user(broker, "reset", name, "--plaintext", input=" t\\wo \n")
    assert (logs_in(broker, name, "one"), logs_in(broker, name, " t\\wo ")) == (False, True)
    assert json.loads(user(broker, "list", "--json").stdout) == [
        {"name": name, "hashed": False, "roles": ["extra"]},
        {"name": "admin", "hashed": True, "roles": ["amq"]},
    ]
    user(broker, "rm", name)
    assert not logs_in(broker, name, " t\\wo ")


def test_editing_keeps_the_rest_of_the_files(make_broker):
    broker = create(make_broker)
    users, roles = broker.etc / "artemis-users.properties", broker.etc / "artemis-roles.properties"
    users.write_bytes(b"# staff\r\nbob = old\r\nann = a\r\nbob = lo\\\r\n  ng\r\n! end")
    users.chmod(0o640)
    roles.write_text("amq = bob, \\\n  ann\nother : ann\nlone = bob\n")
    user(broker, "rm", "bob")
    assert users.read_bytes() == b"# staff\r\nann = a\r\n! end"
    assert stat.S_IMODE(users.stat().st_mode) == 0o640
    assert roles.read_text() == "other : ann\namq = ann\n"

    assert "no user 'bob'" in user(broker, "rm", "bob", check=False).stderr
    assert "exists already" in user(broker, "add", "ann", "--role", "r", input="p\n", check=False).stderr
    for bad in (["a,b", "--role", "r"], ["a\nb = c", "--role", "r"], ["a"], ["a", "--role", "r,"]):
        assert user(broker, "add", *bad, input="p\n", check=False).returncode == 2


def test_a_users_file_from_artemis(make_broker):
    broker = make_broker(
        users={"admin": ("secret", ["admin"])}, files={"artemis-users.properties": ARTEMIS_USERS}
    )
    assert logs_in(broker, "admin", "secret")
    assert not logs_in(broker, "admin", ARTEMIS_USERS.split(" = ")[1])


@pytest.mark.parametrize(
    ("login_config", "words"),
    [
        (
            "activemq { org.apache.activemq.artemis.spi.core.security.jaas.LDAPLoginModule required; };",
            "LDAP",
        ),
        ("activemq {", "login.config: line 1"),
    ],
    ids=["ldap", "cut-short"],
)
def test_the_broker_does_not_start_without_its_login_modules(make_broker, login_config, words):
    broker = make_broker(start=False, users={}, files={"login.config": login_config})
    assert broker.start(wait=False).wait_for_exit() == 1
    assert words in broker.log


def test_a_certificate_logs_in_under_its_subject_as_java_spells_it(make_broker, tmp_path):
    authority = Authority(tmp_path)
    authority.issue("server")
    authority.issue("app", "/C=CH/O=Z\u00fcrich, Inc./CN=app/emailAddress=app@example.org")
    authority.issue("stranger")
    module = "org.apache.activemq.artemis.spi.core.security.jaas.TextFileCertificateLoginModule"
    broker = make_broker(
        users={"app": ("unused", ["admin"])},
        queues=["work"],
        acceptor=f"sslEnabled=true;needClientAuth=true;keyStorePath={tmp_path}/server.p12;"
        f"keyStorePassword={PASSWORD};trustStoreType=PEM;trustStorePath={authority.certificate}",
        files={
            "login.config": f"activemq {{ {module} required org.apache.activemq.jaas.textfiledn.user=subjects"
            " org.apache.activemq.jaas.textfiledn.role=artemis-roles.properties; };",
            "subjects": 'app = EMAILADDRESS=app@example.org, CN=app, O="Z\u00fcrich, Inc.", C=CH',
        },
    )
    with native.connect(broker, tls=authority.client_context("app")) as client:
        assert may_send(client)
    with pytest.raises(NativeError, match="login failed"):
        native.connect(broker, "app", "unused", tls=authority.client_context("stranger"))


JAAS = "org.apache.activemq.artemis.spi.core.security.jaas."
GUEST = f"{JAAS}GuestLoginModule optional org.apache.activemq.jaas.guest.user=visitor;"


def module(users, roles, certificates=False):
    name, prefix = ("TextFileCertificate", "textfiledn") if certificates else ("Properties", "properties")
    option = f"org.apache.activemq.jaas.{prefix}"
    return f'{JAAS}{name}LoginModule optional reload=true {option}.user="{users}" {option}.role="{roles}";'


def with_logins(make_broker, modules, **files):
    files["login.config"] = f"activemq {{ {' '.join(modules)} }};"
    return make_broker(start=False, users={}, files=files)


def login_warnings(broker):
    output = reprise("config", "check", broker.config).stdout.replace(f"{broker.config.parent}/", "")
    return re.findall(r"^warning: (\w+:\d+: .*)", output, re.MULTILINE)


INVISIBLE = "has an invisible character, which counts as part of the name"


def stranger(line, place=1, hint="case counts"):
    return f"roles:{line}: user {place} of this role is not in users; {hint}"


@pytest.mark.parametrize(
    ("users", "roles", "expected"),
    [
        ("shop = hush", "# roles\napp = shop, Shop,", [stranger(2, 2)]),
        ("shop = hush", "app = shop\u00a0", [stranger(1, hint="it has an invisible character")]),
        ("shop = hush", "app\u00a0= shop", [f"roles:1: 'app<U+00A0>' {INVISIBLE}"]),
        ("shop\u00a0hush", "app = shop", [f"users:1: 'shop<U+00A0>' {INVISIBLE}", stranger(1)]),
        ("shop = other", "ann = hush", [stranger(1)]),
        ("app = shop", "idle = hush\nshop = hush", [stranger(1), stranger(2)]),
    ],
    ids=["case", "member", "role", "user", "password", "swapped"],
)
def test_a_slip_in_the_users_or_roles_is_warned_of(make_broker, users, roles, expected):
    broker = with_logins(make_broker, [module("users", "roles")], users=users, roles=roles)
    assert login_warnings(broker) == expected
    log = broker.start().log.replace(f"{broker.config.parent}/", "")
    assert all(warning in log for warning in expected)
    assert "hush" not in log


def test_only_names_that_no_module_knows_are_warned_of(make_broker):
    modules = [
        module("subjects", "robots", certificates=True),
        module("users", "roles"),
        module("staff", "./roles"),
        GUEST,
    ]
    files = {"subjects": "robot = CN=robot", "robots": "app = robot", "staff": "ann = hush"}
    roles = "app = robot,shop,ann,visitor"
    broker = with_logins(make_broker, modules, users="shop = hush", roles=roles, **files)
    assert login_warnings(broker) == []
    broker.start()
    (broker.config.parent / "roles").write_text("app = shop,Ann")
    assert logs_in(broker, "shop", "hush")
    broker.wait_for_log("roles:1: user 2 of this role is not in")
    assert login_warnings(broker) == [stranger(1, 2)]
    (broker.config.parent / "roles").write_text("app = " + ",".join(f"u{n}" for n in range(50)))
    assert login_warnings(broker)[20:] == ["roles:1: more warnings are left out"]
