"""The reference itself: the Artemis that the other comparisons start."""

import socket

from harness.artemis import Artemis


def exchange(artemis, *requests):
    with socket.create_connection((artemis.host, artemis.port), timeout=60) as client:
        for request in requests:
            client.sendall(request)
            answer = client.recv(4096)
        return answer


def test_it_serves_four_protocols_behind_a_login_and_keeps_messages(tmp_path):
    with Artemis(tmp_path, queues=["work"], users={"alice": ("secret", ["admin"])}) as artemis:
        artemis.start()
        connect = b"CONNECT\naccept-version:1.2\nhost:h\nlogin:alice\npasscode:%s\n\n\0"
        assert exchange(artemis, connect % b"secret").startswith(b"CONNECTED")
        assert exchange(artemis, connect % b"wrong").startswith(b"ERROR")
        assert exchange(artemis, b"AMQP\3\1\0\0").startswith(b"AMQP\3\1\0\0")
        assert b"ActiveMQ" in exchange(artemis, b"\0\0\0\x16\1ActiveMQ\0\0\0\x0c\1\0\0\0\4\0\0\0\0")
        send = b"SEND\ndestination:work\ndestination-type:ANYCAST\npersistent:true\nreceipt:1\n\nhello\0"
        assert b"RECEIPT" in exchange(artemis, connect % b"secret", send)
        artemis.restart(kill=True)
        assert artemis.stats()["work"]["messages"] == 1
