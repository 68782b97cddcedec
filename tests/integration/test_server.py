"""The process and its sockets: start, stop, reload, and peers that misbehave."""

import contextlib
import json
import os
import re
import resource
import signal
import socket
import struct
import time
from pathlib import Path

import pytest

from harness import BINARY, HOST, PATIENCE, reprise, wait_until
from harness.plain import Plain, frame, hello

REFRESH = "<configuration-file-refresh-period>50</configuration-file-refresh-period>"


def acceptor(name, port, parameters=""):
    return f'<acceptor name="{name}">tcp://{HOST}:{port}?{parameters}</acceptor>'


def resident_bytes(broker):
    return int(Path(f"/proc/{broker.process.pid}/statm").read_text().split()[1]) * resource.getpagesize()


def cpu_seconds(broker):
    fields = Path(f"/proc/{broker.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def refused_start(broker):
    broker.start(wait=False)
    assert broker.wait_for_exit() == 1
    return broker.log


def test_port_zero_is_logged_with_its_real_number_before_ready(make_broker):
    broker = make_broker(acceptors=acceptor("any", 0))
    port = re.search(r"acceptor any is listening on 127\.0\.0\.1:(\d+)\n.*ready", broker.log, re.DOTALL)[1]
    with Plain(int(port)) as client:
        client.login()


def test_json_logs_and_defines(make_broker):
    arguments = ["--log-format", "json", "--log-level", "debug", "-Dlabel=defined"]
    broker = make_broker(acceptors=acceptor("${label}", 0), arguments=arguments)
    with Plain(broker.port) as client:
        client.login()
    broker.stop()
    lines = [json.loads(line) for line in broker.log.splitlines()]
    assert {line["level"] for line in lines} >= {"debug", "info"}
    assert any(line["message"].startswith("acceptor defined is listening") for line in lines)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_stop_says_farewell_and_tells_the_service_manager(make_broker, number):
    name = f"reprise-test-{os.getpid()}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(f"\0{name}")
        manager.settimeout(PATIENCE)
        broker = make_broker(environment={"NOTIFY_SOCKET": f"@{name}"})
        assert manager.recv(100) == b"READY=1"
        with Plain(broker.port) as client, Plain(broker.port):
            client.login()
            broker.process.send_signal(number)
            assert b"shutting down" in client.read()
            assert broker.wait_for_exit() == 0
        assert manager.recv(100) == b"STOPPING=1"


def test_a_taken_port_and_a_missing_file_are_named(make_broker, tmp_path):
    first = make_broker()
    second = make_broker(start=False, acceptors=acceptor("twin", first.port))
    assert f"acceptor twin: cannot listen on {HOST}:{first.port}: Address already" in refused_start(second)
    result = reprise("run", tmp_path / "absent.xml", check=False)
    assert result.returncode == 1
    assert "absent.xml" in result.stderr


def test_an_artemis_journal_stops_the_first_start_and_is_never_touched(make_broker):
    broker = make_broker(start=False)
    broker.data.mkdir(parents=True)
    theirs = broker.data / "activemq-data-1.amq"
    theirs.write_bytes(b"theirs")
    assert "`artemis data exp` and then `reprise data imp`" in refused_start(broker)
    assert list(broker.data.iterdir()) == [theirs]
    broker.arguments = ["--start-empty"]
    broker.start()
    broker.arguments = []
    broker.restart()
    assert theirs.read_bytes() == b"theirs"


def test_without_persistence_each_start_is_empty_and_the_real_data_stay(make_broker):
    def send(body):
        with Plain(broker.port) as client:
            client.login().call("SEND", body, destination="q", persistent="true")

    broker = make_broker(queues=["q"])
    send(b"kept")
    broker.configure(core="<persistence-enabled>false</persistence-enabled>")
    broker.restart()
    send(b"transient")
    twin = reprise("run", broker.config, check=False)
    assert "reprise-transient is in use" in twin.stderr
    assert broker.stats()["q"]["messages"] == 1
    assert broker.restart().stats()["q"]["messages"] == 0
    broker.configure(core="")
    assert broker.restart().stats()["q"]["messages"] == 1


def test_a_journal_that_fails_ends_the_process_and_confirms_nothing(make_broker):
    broker = make_broker(queues=["q"])
    with Plain(broker.port) as client:
        client.login().call("SEND", b"x", destination="q", persistent="true")
        resource.prlimit(broker.process.pid, resource.RLIMIT_FSIZE, (100_000, 100_000))
        client.send(frame("SEND", b"x" * 200_000, destination="q", persistent="true", receipt="r"))
        assert client.read() == b""
    assert broker.wait_for_exit() == 1
    assert "the journal has failed" in broker.log
    assert broker.start().stats()["q"]["messages"] == 1


def test_detection_works_a_byte_at_a_time_and_honours_the_protocol_list(make_broker):
    broker = make_broker(acceptor="protocols=STOMP")
    with Plain(broker.port) as client:
        for byte in hello():
            client.send(bytes([byte]))
            time.sleep(0.002)
        assert client.read().startswith(b"CONNECTED")
    for first_bytes, cause in [
        (b"ARTEMIS\0", "Core is not among the protocols of acceptor main"),
        (b"\x16\x03\x01\x02\0", "seems to speak TLS"),
        (b"\x10\x0c\0\x04MQTT", "seems to speak MQTT"),
        (b"CONNECT x", "no known protocol"),
    ]:
        with Plain(broker.port) as client:
            client.send(first_bytes)
            assert client.read() == b""
        broker.wait_for_log(cause)


@pytest.mark.parametrize("first_bytes", [b"", b"CONN", b"CONNECT\nhost:", b"GET / HTTP/1.1\r\n"])
def test_an_unfinished_handshake_times_out(make_broker, first_bytes):
    broker = make_broker(acceptor="handshake-timeout=1")
    began = time.monotonic()
    with Plain(broker.port) as client:
        client.send(first_bytes)
        assert not client.read().startswith(b"CONNECTED")
    assert time.monotonic() - began >= 1
    broker.wait_for_log("handshake-timeout")


def test_connection_ttl_override_drops_a_silent_client(make_broker):
    broker = make_broker(core="<connection-ttl-override>300</connection-ttl-override>")
    with Plain(broker.port) as client:
        assert b"nothing was received for 300 ms" in client.login(heart_beat="60000,0").read()


def test_connections_allowed(make_broker):
    def admitted():
        with Plain(broker.port) as client, contextlib.suppress(BrokenPipeError):
            client.send(hello())
            return client.read().startswith(b"CONNECTED")

    broker = make_broker(acceptor="connectionsAllowed=1")
    with Plain(broker.port) as first:
        first.login()
        assert not admitted()
        broker.wait_for_log("connectionsAllowed of 1")
    wait_until(admitted)


def test_everything_sent_before_a_close_counts_even_ahead_of_the_login(make_broker):
    broker = make_broker(queues=["q"], users={"ann": ("secret", ["admin"])})
    with Plain(broker.port) as client:
        client.send(hello(login="ann", passcode="secret") + frame("SEND", b"x" * 1000, destination="q") * 500)
        client.socket.shutdown(socket.SHUT_WR)
        assert client.read().startswith(b"CONNECTED")
        assert client.read() == b""
    assert broker.stats()["q"]["messages"] == 500


def test_an_ack_counts_though_a_reset_follows_it(make_broker):
    broker = make_broker(queues=["q"])
    with Plain(broker.port) as client:
        client.login().call("SEND", b"x", destination="q")
        client.send(frame("SUBSCRIBE", id=1, destination="q", ack="client"))
        tag = re.search(rb"\nack:(.*)", client.read())[1].decode()
        # Stopped, the broker finds the ack and the reset waiting together.
        broker.process.send_signal(signal.SIGSTOP)
        client.send(frame("ACK", id=tag))
        client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    broker.process.send_signal(signal.SIGCONT)
    broker.wait_for_queue("q", messages=0, consumers=0)


def test_last_words_reach_a_client_that_is_still_writing(broker):
    with Plain(broker.port) as client:
        client.login().send(frame("NONSENSE") + bytes(20_000_000))
        assert client.read().startswith(b"ERROR")


def test_a_client_that_never_reads_is_stopped_and_its_death_is_noticed(make_broker):
    broker = make_broker(queues=["q"])
    requests = b"".join(frame(verb, transaction="t", receipt="r" * 1000) for verb in ("BEGIN", "ABORT")) * 500
    with Plain(broker.port) as client:
        client.login().call("SUBSCRIBE", id=1, destination="q")
        client.socket.settimeout(1)
        with pytest.raises(TimeoutError):
            for _ in range(200):
                client.send(requests)
        assert broker.stats()["q"]["consumers"] == 1
    broker.wait_for_queue("q", consumers=0)


def test_a_blocked_producer_that_goes_away_gives_up_its_consumer(make_broker):
    limit = {"full": {"max-size-messages": 1, "address-full-policy": "BLOCK"}}
    broker = make_broker(queues=["q", "full"], settings=limit)
    with Plain(broker.port) as client:
        client.login().call("SUBSCRIBE", id=1, destination="q")
        client.send(frame("SEND", b"x" * 1000, destination="full") * 100)
    broker.wait_for_queue("q", consumers=0)


def test_running_out_of_descriptors_neither_spins_nor_harms_the_journal(make_broker):
    broker = make_broker(queues=["q"], acceptor="handshake-timeout=0", wrapper=["prlimit", "--nofile=40:128"])
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(Plain(broker.port)) for _ in range(200)]
        broker.wait_for_log("new connections must wait, with 64 open")
        before = cpu_seconds(broker)
        time.sleep(1)
        assert cpu_seconds(broker) - before < 0.5
        clients[0].login().call("SEND", b"x", destination="q", persistent="true")
        for client in clients[:-1]:
            client.socket.close()
        clients[-1].login()


def test_accepting_goes_on_after_descriptors_have_really_run_out(broker):
    limits = resource.prlimit(broker.process.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(broker.process.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    with Plain(broker.port) as client:
        broker.wait_for_log("new connections must wait.*Too many open files")
        resource.prlimit(broker.process.pid, resource.RLIMIT_NOFILE, limits)
        client.login()


def test_idle_connections_are_small(make_broker):
    if re.search(rb"__[at]san_init", BINARY.read_bytes()):
        pytest.skip("a sanitizer's memory would be measured")
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    count = min(10_000, hard - 500)
    broker = make_broker()
    before = resident_bytes(broker)
    assert before <= 12 << 20
    with contextlib.ExitStack() as stack:
        for _ in range(count // 100):
            batch = [stack.enter_context(Plain(broker.port)) for _ in range(100)]
            for client in batch:
                client.send(hello())
            assert all(client.read().startswith(b"CONNECTED") for client in batch)
        assert (resident_bytes(broker) - before) / count <= 16 << 10


def test_a_changed_file_is_picked_up_and_a_bad_one_is_reported_once(make_broker):
    broker = make_broker(core=REFRESH)
    with Plain(broker.port) as client:
        client.login()
        broker.configure(settings={"#": {"max-delivery-attempts": "many"}})
        broker.wait_for_log(r"broker\.xml:\d+.*max-delivery-attempts.*\n.*reload failed")
        time.sleep(0.3)
        broker.configure(settings={}, queues=["new"])
        broker.wait_for_log("reloaded")
        assert broker.log.count("reload failed") == 1
        assert "new" in broker.stats()
        client.call("SEND", b"x", destination="new")


def test_a_reload_reopens_only_the_acceptors_that_changed(make_broker):
    broker = make_broker(start=False)
    port, added = broker.reserve_port(), broker.reserve_port()
    broker.configure(acceptors=acceptor("other", port))
    broker.start()
    with Plain(broker.port) as kept, Plain(port) as dropped:
        kept.login()
        dropped.login()
        broker.reload(acceptors=acceptor("other", port, "protocols=STOMP") + acceptor("added", added))
        assert b"acceptor has been changed" in dropped.read()
        kept.call("SEND", b"x", destination="q")
    for each in port, added:
        with Plain(each) as client:
            client.login()
    broker.reload(acceptors="")
    with pytest.raises(ConnectionRefusedError):
        Plain(added)


def test_a_reload_that_cannot_bind_changes_nothing(make_broker):
    other, broker = make_broker(), make_broker()
    with Plain(broker.port) as client:
        client.login()
        log = broker.reload(
            acceptor="protocols=STOMP", acceptors=acceptor("twin", other.port), queues=["new"]
        )
        assert "reload failed" in log
        client.call("SEND", b"x", destination="q")
    assert "new" not in broker.stats()
