"""The management port: API, logins, guards, limits, metrics, TLS and reloads."""

import contextlib
import json
import re
import socket
import ssl
import time
from pathlib import Path

import pytest

from harness import BINARY, HOST, PATIENCE, TESTS, native, wait_until
from harness.certificates import PASSWORD, Authority
from harness.instance import PERMISSIONS
from harness.web import Web

SETTINGS = {"#": {"max-delivery-attempts": 2, "dead-letter-address": "DLQ"}}
ALICE = ("alice", "secret:1")
USERS = {"alice": (ALICE[1], ["admin"]), "viewer": ("look", ["support"]), "app": ("work", ["app"])}
SECURITY = {"#": dict.fromkeys(PERMISSIONS, "admin"), "mops.#": {"view": "support"}}


def with_http(broker, inside="", port="@HTTP_PORT@", host=HOST, **parts):
    """broker.xml with this <http>, or with none for port=None."""
    element = f'<http host="{host}" port="{port}">{inside}</http>' if port else ""
    return broker.document(**parts).replace('<http enabled="false"/>', element)


@pytest.fixture
def broker(make_broker):
    return make_broker(http=True, queues=["work", "DLQ"], settings=SETTINGS)


@pytest.fixture
def web(broker):
    return Web(broker)


@pytest.fixture(scope="module")
def shared(make_module_broker):
    return make_module_broker(http=True, queues=["work"])


@pytest.fixture
def secure(make_broker):
    return make_broker(http=True, queues=["work"], users=USERS, security=SECURITY)


@pytest.fixture(scope="module", autouse=True)
def dawdler(shared):
    """Half a request, sent first so that its time runs out while the other tests run."""
    began = time.monotonic()
    with socket.create_connection((HOST, shared.http_port), PATIENCE) as connection:
        connection.sendall(b"GET /health HTTP/1.1\r\nX-Slow: ")
        yield connection, began


def bury(broker, count):
    with native.connect(broker) as client:
        client.publish_all("work", map(str, range(count)))
        client.manage("message.dead_letter", queue="work", all=True)


def test_the_openapi_file_is_what_the_broker_serves(shared):
    served = Web(shared).get("/openapi.json")
    assert served.body == (TESTS.parent / "docs/openapi.json").read_bytes(), (
        "renew it: curl -o docs/openapi.json localhost:8161/openapi.json"
    )
    for path, methods in served.json["paths"].items():
        answer = Web(shared).request(next(iter(methods)).upper(), path)
        assert answer.status in (200, 400), path
    for kind, name in re.findall(r'"#/components/(\w+)/(\w+)"', served.body.decode()):
        assert name in served.json["components"][kind]


def test_operations_take_a_query_or_a_body(broker, web):
    assert web.post("queue.create", name="a/b é&").status == 200
    assert web.get("/api/queue.get?queue=a%2Fb+%C3%A9%26").json["name"] == "a/b é&"
    bury(broker, 3)
    page = web.get("/api/message.list?queue=DLQ&limit=2&full=true").json
    assert [item["body"] for item in page["items"]] == ["0", "1"]
    rest = web.post("message.list", queue="DLQ", after=page["next"]).json
    assert (len(rest["items"]), rest["next"]) == (1, None)
    ids = ",".join(str(item["id"]) for item in page["items"])
    assert web.get(f"/api/message.count?queue=DLQ&ids={ids}").json["matched"] == 2
    assert web.post("dlq.retry", queue="DLQ").json["changed"] == 3
    broker.wait_for_queue("work", messages=3)


@pytest.mark.parametrize(
    ("method", "path", "body", "failure"),
    [
        ("GET", "/nothing", None, (404, "no_path")),
        ("GET", "/api/queue.explode", None, (404, "no_path")),
        ("GET", "/api/queue.get?queue=absent", None, (404, "no_queue")),
        ("GET", "/api/queue.get", None, (400, "invalid")),
        ("GET", "/api/queue.get?queue=%FF", None, (400, "invalid")),
        ("GET", "/api/queue.get?queue=work&queue=work", None, (400, "invalid")),
        ("GET", "/api/queue.list?limit=many", None, (400, "invalid")),
        ("GET", "/api/queue.list?%FF=1", None, (400, "invalid")),
        ("GET", "/api/message.list?queue=work&filter=a+%3D", None, (400, "filter")),
        ("GET", "/api/queue.purge?queue=work", None, (405, "method")),
        ("DELETE", "/api/queue.list", None, (405, "method")),
        ("POST", "/api/queue.create", '{"name": "work"}', (409, "exists")),
        ("POST", "/api/dlq.retry?dry_run=true", '{"queue": "work"}', (400, "invalid")),
        ("POST", "/api/queue.list", "{", (400, "invalid")),
        ("POST", "/api/queue.list", "[]", (400, "invalid")),
        pytest.param("POST", "/api/queue.list", "[" * 100_000, (400, "invalid"), id="deep"),
        pytest.param("POST", "/api/queue.list", " " * 300_000, (413, "limit"), id="large"),
        pytest.param("POST", "/api/queue.list", [b" " * 1000] * 300, (413, "limit"), id="chunked"),
    ],
)
def test_a_bad_request_is_told_why(shared, method, path, body, failure):
    assert Web(shared).request(method, path, body).failure == failure


def test_one_connection_serves_many_requests(shared):
    with contextlib.closing(Web(shared).connect()) as connection:
        sockets = set()
        for line in "GET /metrics", "HEAD /metrics", "HEAD /", "GET /nothing", "GET /api/xa.list":
            connection.request(*line.split())
            sockets.add(connection.sock)
            body = connection.getresponse().read()
        assert (json.loads(body), len(sockets)) == ({"items": [], "next": None}, 1)


def test_a_long_operation_reports_progress(broker, web):
    bury(broker, 30)
    with web.stream("dlq.retry", queue="DLQ", rate=50) as response:
        lines = [json.loads(line) for line in response]
    assert lines[0]["progress"]["total"] == 30
    assert lines[-1]["result"]["changed"] == 30
    with web.stream("dlq.retry", queue="absent") as response:
        assert response.status == 404


@pytest.mark.parametrize("accept", ["application/x-ndjson", "application/json"])
def test_hanging_up_cancels(broker, web, accept):
    bury(broker, 1000)
    with contextlib.closing(web.connect()) as connection:
        headers = {"Accept": accept, "Content-Type": "application/json"}
        connection.request("POST", "/api/dlq.retry", '{"queue": "DLQ", "rate": 5}', headers)
        wait_until(lambda: broker.stats()["work"]["messages"] > 1)
    broker.wait_for_log(r"dlq.retry .*: cancelled")
    stats = broker.stats()
    assert stats["DLQ"]["messages"] == 1000 - stats["work"]["messages"] > 0


@pytest.mark.parametrize("ending", ["operator", "shutdown"])
def test_an_operation_outlives_a_reload_and_is_told_when_it_is_ended(broker, web, ending):
    bury(broker, 1000)
    with web.stream("dlq.retry", queue="DLQ", rate=5) as response:
        assert "reloaded" in broker.reload(queues=["work", "DLQ", "new"])
        first = web.get("/api/connection.list").json["items"][0]
        if ending == "operator":
            assert web.post("connection.close", id=first["id"]).status == 200
        else:
            broker.stop()
        last = json.loads(list(response)[-1])["error"]
    assert first["protocol"] == "HTTP"
    assert ("operator" if ending == "operator" else "closing") in last["message"]


def test_logins_and_permissions_are_the_brokers(secure):
    for login in None, ("alice", "wrong"):
        for path in "/api/queue.list", "/metrics":
            answer = Web(secure, login).get(path)
            assert answer.failure == (401, "login")
            assert answer.headers["WWW-Authenticate"].startswith("Basic ")
    for path in "/", "/health", "/ready", "/ready/producers", "/openapi.json":
        assert Web(secure).get(path).status == 200
    app, viewer = Web(secure, ("app", "work")), Web(secure, ("viewer", "look"))
    assert app.get("/metrics").failure == app.post("login").failure == (403, "denied")
    assert viewer.metrics()["reprise_queue_messages", "work", "work"] == 0
    assert viewer.post("queue.pause", queue="work").failure == (403, "denied")
    assert viewer.get("/api/message.list?queue=work").failure == (403, "denied")
    assert Web(secure, ALICE).post("queue.pause", queue="work").status == 200
    secure.wait_for_log(r'alice \(HTTP, 127.0.0.1:\d+\): queue.pause \{"queue": ?"work"\}: done')


def test_a_token_ends_with_a_logout_a_new_password_or_256_newer_ones(secure):
    def log_in():
        return {"Authorization": "Bearer " + Web(secure, ALICE).post("login").json["token"]}

    def status(token):
        return Web(secure).get("/api/broker.info", token).status

    crowded_out = log_in()
    *_, first, second = (log_in() for _ in range(256))
    assert Web(secure).get("/api/broker.info", first).json["user"] == "alice"
    assert Web(secure).post("login", first).status == 401
    assert Web(secure).post("logout", first).status == 200
    assert [status(crowded_out), status(first), status(second)] == [401, 401, 200]
    secure.reload(users={"alice": ("changed", ["admin"])})
    assert status(second) == 401


@pytest.mark.parametrize(
    ("headers", "failure"),
    [
        ({"Host": "rebound.test:8161"}, (403, "host")),
        ({"Host": "127.0.0.1.rebound.test"}, (403, "host")),
        ({"Host": "localhost.rebound.test"}, (403, "host")),
        ({"Host": ""}, (400, "host")),
        ({"Origin": "http://other.test"}, (403, "origin")),
        ({"Origin": "http://127.0.0.1:1"}, (403, "origin")),
        ({"Origin": "null"}, (403, "origin")),
        ({"Sec-Fetch-Site": "cross-site"}, (403, "origin")),
        ({"Sec-Fetch-Site": "same-site"}, (403, "origin")),
        ({"Content-Type": "text/plain; application/json"}, (415, "media_type")),
        ({"Content-Type": "application/x-www-form-urlencoded"}, (415, "media_type")),
    ],
)
def test_other_sites_are_kept_out_with_security_off(shared, headers, failure):
    assert Web(shared).post("queue.pause", headers, queue="work").failure == failure
    assert not Web(shared).get("/api/queue.get?queue=work").json["paused"]
    if failure[0] != 415:
        assert Web(shared).get("/metrics", headers).failure == failure


def test_own_names_are_let_in(broker, web):
    broker.reload(xml=with_http(broker, "<allowed-host>Broker.test</allowed-host>"))
    for host in "localhost:1", "[::1]:8161", "broker.TEST:443":
        assert web.post("queue.list", {"Host": host, "Origin": f"https://{host}"}).status == 200
    assert web.get("/health", {"Host": "balancer.test"}).status == 200
    page = web.get("/", {"Sec-Fetch-Site": "cross-site"})
    assert page.status == 200
    assert "default-src 'none'" in page.headers["Content-Security-Policy"]
    assert "unsafe" not in page.headers["Content-Security-Policy"]
    assert "Access-Control-Allow-Origin" not in web.request("OPTIONS", "/api/queue.list").headers


def test_idle_connections_make_way(web):
    with contextlib.ExitStack() as stack:
        idle = []
        for _ in range(200):
            idle.append(stack.enter_context(contextlib.closing(web.connect())))
            idle[-1].request("GET", "/health")
            assert idle[-1].getresponse().read()
        assert idle[0].sock.recv(1) == b""
        assert web.get("/api/broker.info").status == 200


def test_metrics_tell_what_happened(make_broker):
    odd = 'a"b\\c\nd é'
    settings = {**SETTINGS, "quiet": {"enable-metrics": False}, "slow": {"redelivery-delay": 600_000}}
    settings["void"] = {"dead-letter-address": ""}
    broker = make_broker(http=True, queues=["work", "DLQ", "quiet", "slow", "void"], settings=settings)
    with native.connect(broker) as client:
        client.declare(odd)
        for queue, outcomes in {"work": "fail fail", "slow": "fail", "void": "reject"}.items():
            client.publish(queue, "x")
            subscription = client.subscribe(queue)
            for outcome in outcomes.split():
                getattr(subscription, outcome)(subscription.receive())
        client.sync()
    wait_until(lambda: Web(broker).metrics()["reprise_queue_oldest_age_seconds", "DLQ", "DLQ"] >= 1)
    samples = Web(broker).metrics()
    for name, queue, *label, value in [
        ("messages", odd, 0),
        ("messages", "DLQ", 1),
        ("dead_letters", "DLQ", 1),
        ("retrying", "slow", 1),
        ("breaker_open", "slow", 0),
        ("outcomes_total", "work", "fail", 2),
        ("dead_lettered_total", "work", "attempts", 1),
        ("discarded_total", "void", 1),
    ]:
        assert samples[(f"reprise_queue_{name}", queue, queue, *label)] == value
    assert not [key for key in samples if "quiet" in key]
    buckets = [value for key, value in samples.items() if key[0] == "reprise_journal_sync_seconds_bucket"]
    assert buckets == sorted(buckets)
    assert buckets[-1] == samples["reprise_journal_sync_seconds_count",] > 0


def test_a_control_character_cannot_spoil_a_scrape(broker, web):
    with native.connect(broker) as client:
        client.declare("a\r")
    assert web.metrics()["reprise_queue_messages", r"a\x0d", r"a\x0d"] == 0


def test_a_broker_stays_small_after_a_login_and_a_scrape(secure):
    if re.search(rb"__[at]san_init", BINARY.read_bytes()):
        pytest.skip("a sanitizer's memory would be measured")
    Web(secure, ALICE).metrics()
    status = Path(f"/proc/{secure.process.pid}/status").read_text()
    assert int(re.search(r"VmRSS:\s+(\d+) kB", status)[1]) <= 12 << 10


def test_alerts_and_the_manual_name_the_metrics_that_exist(shared):
    def names(file):
        return set(re.findall(r"\breprise_\w+", (TESTS.parent / file).read_text()))

    served = {key[0] for key in Web(shared).metrics()}
    assert set() < names("etc/prometheus/alerts.yml") <= served
    assert names("docs/http.md") == {re.sub("_(bucket|sum|count)$", "", name) for name in served}


def test_a_scrape_of_many_queues_is_whole_and_may_be_left_unread(make_broker):
    broker = make_broker(http=True, queues=[f"q{n}" for n in range(3000)])
    web = Web(broker)
    with web.open("GET", "/metrics"):
        assert web.post("queue.delete", name="q0").status == 200
        assert sum(key[0] == "reprise_queue_messages" for key in web.metrics()) == 2999
        broker.stop()


def test_a_full_disk_is_not_ready_for_producers(make_broker):
    web = Web(make_broker(http=True, core="<min-disk-free>1000000GB</min-disk-free>"))
    wait_until(lambda: web.get("/ready/producers").status == 503)
    assert web.get("/ready").status == 200
    assert web.metrics()["reprise_disk_full",] == 1


def test_the_port_follows_reloads_and_a_taken_one_changes_nothing(broker, web):
    other = broker.reserve_port()
    with socket.create_server((HOST, other)):
        assert "reload failed" in broker.reload(xml=with_http(broker, port=other))
    assert web.get("/health").status == 200
    for host in HOST, "localhost":
        assert f":{other}/" in broker.reload(xml=with_http(broker, port=other, host=host))
        assert Web(broker, port=other).get("/health").status == 200
    broker.reload(xml=None, http=False)
    for port in other, broker.http_port:
        with pytest.raises(ConnectionRefusedError):
            Web(broker, port=port).get("/health")
    broker.reload(http=True)
    assert web.get("/health").status == 200


def test_only_a_stated_port_must_be_free(make_broker):
    broker = make_broker(start=False, http=True)
    with socket.create_server((HOST, broker.http_port)):
        assert broker.start(wait=False).wait_for_exit() == 1
    assert "cannot start: the management port" in broker.log
    broker.configure(xml=with_http(broker, port=None))
    with contextlib.ExitStack() as stack:
        # If something else has the default port, that serves as well.
        with contextlib.suppress(OSError):
            stack.enter_context(socket.create_server((HOST, 8161)))
        assert "the management port stays closed" in broker.start().log


def test_https_takes_new_certificates_and_checks_those_of_clients(make_broker, tmp_path):
    (tmp_path / "other").mkdir()
    authority, other = Authority(tmp_path), Authority(tmp_path / "other")
    for issuer in authority, other:
        issuer.issue("server")
        issuer.issue("robot", "/O=Acme/CN=robot")
    store = "<key-store-path>{}/server.p12</key-store-path><key-store-password>{}</key-store-password>"
    broker = make_broker(start=False)
    broker.configure(xml=with_http(broker, store.format(other.folder, PASSWORD)))
    assert "https://" in broker.start().log
    with pytest.raises(ssl.SSLCertVerificationError):
        Web(broker, tls=authority.client_context()).get("/health")
    assert "reload failed" in broker.reload(xml=with_http(broker, store.format(tmp_path, "wrong")))
    assert Web(broker, tls=other.client_context()).metrics()["reprise_connections",] == 0

    trust = f"<trust-store-path>{authority.certificate}</trust-store-path>"
    inside = store.format(tmp_path, PASSWORD) + trust + "<need-client-auth>true</need-client-auth>"
    files = {
        "login.config": """activemq {
            org.apache.activemq.artemis.spi.core.security.jaas.TextFileCertificateLoginModule required
            org.apache.activemq.jaas.textfiledn.user="subjects"
            org.apache.activemq.jaas.textfiledn.role="roles";
        };""",
        "subjects": "robot = CN=robot, O=Acme",
        "roles": "admin = robot",
    }
    assert "reloaded" in broker.reload(xml=with_http(broker, inside, secure=True), files=files)
    assert Web(broker, tls=authority.client_context("robot")).get("/api/broker.info").json["user"] == "robot"
    impostor = authority.client_context()
    impostor.load_cert_chain(other.folder / "robot.pem")
    for context in authority.client_context(), impostor:
        assert Web(broker, tls=context).get("/api/broker.info").failure == (403, "certificate")


def test_a_request_that_trickles_in_is_cut_off(dawdler):
    connection, began = dawdler
    connection.settimeout(0.2)

    def closed():
        try:
            connection.sendall(b"x")
            return connection.recv(1) == b""
        except TimeoutError:
            return False
        except ConnectionError:
            return True

    wait_until(closed)
    assert time.monotonic() - began >= 9.99
