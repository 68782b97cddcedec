"""TLS on acceptors, and the command's verifying of the server."""

import shutil
import ssl

import pytest
import websocket

from harness import HOST, PATIENCE, reprise
from harness.certificates import PASSWORD, Authority
from harness.java import SMALL_JVM
from harness.plain import Plain, frame, hello
from harness.support import run_tool

CERTIFICATE_LOGIN = {
    "login.config": """activemq {
        org.apache.activemq.artemis.spi.core.security.jaas.TextFileCertificateLoginModule required
            org.apache.activemq.jaas.textfiledn.user="subjects.properties"
            org.apache.activemq.jaas.textfiledn.role="artemis-roles.properties";
    };""",
    "subjects.properties": "ann = CN=ann, O=Example\n",
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("certificates")
    root = Authority(folder)
    middle = Authority(folder, "middle", root)
    middle.issue("server")
    middle.issue("renewed")
    middle.export("server", "legacy.p12", "-legacy")
    root.issue("ann", "/O=Example/CN=ann", "IP:127.0.0.1")
    root.issue("named", names="DNS:localhost")
    root.issue("elsewhere", names="DNS:elsewhere.invalid")
    Authority(folder, "other").issue("stranger", "/O=Example/CN=ann")
    return root


@pytest.fixture(scope="module")
def keytool(root):
    def run(*arguments):
        run_tool(["keytool", *(f"-J{flag}" for flag in SMALL_JVM), "-noprompt", *arguments], cwd=root.folder)

    def copy(source, store, kind="PKCS12"):
        passwords = ["-srcstorepass", PASSWORD, "-deststorepass", PASSWORD]
        run(
            "-importkeystore",
            "-srckeystore",
            source,
            "-destkeystore",
            store,
            "-deststoretype",
            kind,
            *passwords,
        )

    copy("renewed.p12", "two.jks")
    copy("server.p12", "two.jks")
    copy("server.p12", "true.jks", "JKS")
    run("-importcert", "-file", "root.crt", "-keystore", "trust.jks", "-storepass", PASSWORD)


def tls(root, store="server.p12", more="", password=PASSWORD):
    return f"sslEnabled=true;keyStorePath={root.folder / store};keyStorePassword={password};{more}"


def mutual(root, more="needClientAuth=true"):
    return tls(root, more=f"trustStorePath={root.certificate};trustStoreType=PEM;{more}")


def server_name(broker, root):
    with Plain(broker.port, root.client_context()) as client:
        return client.login().socket.getpeercert()["subject"][0][0][1]


def admitted(broker, context):
    try:
        with Plain(broker.port, context) as client:
            client.send(hello())
            return client.read().startswith(b"CONNECTED")
    except (ssl.SSLError, ConnectionError):
        return False


@pytest.mark.parametrize("store", ["server.p12", "server.pem", "legacy.p12"])
def test_each_kind_of_store_serves_its_whole_chain(make_broker, root, store):
    assert server_name(make_broker(acceptor=tls(root, store)), root) == "server"


def test_stores_from_keytool_with_an_alias_and_the_type_jks(make_broker, root, keytool):
    trust = f"trustStorePath={root.folder}/trust.jks;trustStorePassword={PASSWORD};wantClientAuth=true"
    broker = make_broker(acceptor=tls(root, "two.jks", f"keyStoreType=JKS;keyStoreAlias=server;{trust}"))
    assert server_name(broker, root) == "server"
    assert admitted(broker, root.client_context("ann"))
    broker.reload(acceptor=tls(root, "two.jks", "keyStoreAlias=renewed"))
    assert server_name(broker, root) == "renewed"


@pytest.mark.parametrize(
    ("store", "more", "password", "cause"),
    [
        ("true.jks", "", PASSWORD, "keytool -importkeystore -srckeystore"),
        ("server.p12", "", "wrong", "the password is wrong"),
        ("server.p12", "keyStoreAlias=nobody", PASSWORD, "under the alias nobody"),
        ("server.crt", "", PASSWORD, "no private key"),
        ("absent.p12", "", PASSWORD, "absent.p12"),
        ("server.p12", "enabledProtocols=TLSv1", PASSWORD, "neither TLSv1.2 nor TLSv1.3"),
        ("server.p12", "enabledCipherSuites=NONSENSE", PASSWORD, "none of the cipher suites"),
    ],
)
def test_settings_that_cannot_work_stop_the_start(make_broker, root, keytool, store, more, password, cause):
    broker = make_broker(start=False, acceptor=tls(root, store, more, password)).start(wait=False)
    assert broker.wait_for_exit() == 1
    assert cause in broker.log
    assert PASSWORD not in broker.log


def test_much_data_passes_both_ways(make_broker, root):
    broker = make_broker(acceptor=tls(root), queues=["q"])
    bodies = [bytes([65 + n % 26]) * (n * 997 % 70_000 + 1) for n in range(300)] + [b"L" * 5_000_000]
    with Plain(broker.port, root.client_context()) as client:
        client.send(hello() + b"".join(frame("SEND", body, destination="q") for body in bodies))
        client.send(frame("SUBSCRIBE", id=1, destination="q"))
        assert client.read().startswith(b"CONNECTED")
        assert all(client.read().partition(b"\n\n")[2] == body for body in bodies)


def test_plain_text_is_not_served_on_a_tls_port(make_broker, root):
    broker = make_broker(acceptor=tls(root))
    assert not admitted(broker, None)
    broker.wait_for_log("TLS handshake failed")


@pytest.mark.parametrize(
    ("more", "version", "cipher"),
    [
        ("enabledProtocols=TLSv1.1,TLSv1.2", "TLSv1.2", "ECDHE"),
        ("enabledCipherSuites=TLS_AES_128_GCM_SHA256", "TLSv1.3", "TLS_AES_128_GCM_SHA256"),
        ("enabledCipherSuites=TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256", "TLSv1.2", "ECDHE-ECDSA-AES128-GCM"),
    ],
)
def test_protocol_and_cipher_lists(make_broker, root, more, version, cipher):
    with Plain(make_broker(acceptor=tls(root, more=more)).port, root.client_context()) as client:
        assert client.login().socket.version() == version
        assert client.socket.cipher()[0].startswith(cipher)


def test_client_certificates_are_needed_or_wanted(make_broker, root):
    def verdicts():
        return [admitted(broker, root.client_context(name)) for name in ("ann", None, "stranger")]

    broker = make_broker(acceptor=mutual(root))
    assert verdicts() == [True, False, False]
    broker.reload(acceptor=mutual(root, "wantClientAuth=true"))
    assert verdicts() == [True, True, False]


def test_verify_host_takes_the_address_or_its_name(make_broker, root):
    broker = make_broker(acceptor=mutual(root, "needClientAuth=true;verifyHost=true"))
    names = "ann", "named", "elsewhere"
    assert [admitted(broker, root.client_context(name)) for name in names] == [True, True, False]
    broker.wait_for_log("its certificate is not for")


def test_the_subject_logs_in_but_not_for_a_foreign_page(make_broker, root):
    def answer_to(origin):
        options = {"sslopt": {"context": root.client_context("ann")}, "origin": origin, "timeout": PATIENCE}
        page = websocket.create_connection(f"wss://{HOST}:{broker.port}/", **options)
        page.send_binary(hello())
        answer = page.recv()
        page.close()
        return answer

    broker = make_broker(acceptor=mutual(root), users={"ann": ("x", ["admin"])}, files=CERTIFICATE_LOGIN)
    with Plain(broker.port, root.client_context("ann")) as client:
        client.login().call("SEND", b"x", destination="q")
    assert not admitted(broker, root.client_context("named"))
    assert answer_to("http://localhost").startswith("CONNECTED")
    assert answer_to("https://foreign.invalid").startswith("ERROR")


@pytest.mark.parametrize("automatic", [True, False])
def test_certificates_are_reloaded_without_dropping_anyone(make_broker, root, tmp_path, automatic):
    def replace_store(source, verdict):
        since = len(broker.log)
        shutil.copy(root.folder / source, tmp_path / "draft")
        (tmp_path / "draft").replace(tmp_path / "store")
        if not automatic:
            broker.reload()
        broker.wait_for_log(verdict, since)

    shutil.copy(root.folder / "server.p12", tmp_path / "store")
    broker = make_broker(
        acceptor=tls(root, tmp_path / "store", f"sslAutoReload={str(automatic).lower()}"),
        core="<configuration-file-refresh-period>50</configuration-file-refresh-period>",
    )
    with Plain(broker.port, root.client_context()) as client:
        client.login()
        replace_store("root.crt", "former .* in force")
        assert server_name(broker, root) == "server"
        replace_store("renewed.p12", "new certificates|reloaded")
        assert server_name(broker, root) == "renewed"
        client.call("SEND", b"x", destination="q")


def test_the_command_verifies_the_chain_and_the_name(make_broker, root):
    def produce(authority):
        url = f"tcp://{HOST}:{broker.port}?sslEnabled=true;trustStorePath={root.folder / authority}"
        return reprise("producer", "--url", url, "--destination", "q", "--message-count", "1", check=False)

    broker = make_broker(acceptor=tls(root))
    assert produce("root.crt").returncode == 0
    assert "unable to get local issuer certificate" in produce("other.crt").stderr
    broker.reload(acceptor=tls(root, "elsewhere.p12"))
    assert "mismatch" in produce("root.crt").stderr
