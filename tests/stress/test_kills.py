"""SIGKILL after SIGKILL under a load from every client, against a ledger."""

import os
import random
import time

from load import OPTIONS, Load, audit

from harness import wait_until

KILLS = int(os.environ.get("KILLS", 200))


def test_kills(make_broker, adapters):
    broker = make_broker(**OPTIONS)
    chance = random.Random(7)
    with Load(broker, adapters, rate=50, seconds=240 + 10 * KILLS) as load:
        wait_until(lambda: all(load.progress().values()), "every client to be at work", timeout=240)
        for number in range(KILLS):
            enough = len(load.ledger.confirmed) + chance.randrange(10, 80)
            wait_until(lambda enough=enough: len(load.ledger.confirmed) >= enough, "more confirms")
            broker.kill()
            if number % 5 == 0:
                # One more, at some point of the recovery.
                broker.start(wait=False)
                time.sleep(chance.uniform(0, 0.04))
                broker.kill()
            broker.start()
    audit(broker, load.ledger)
    broker.stop()
    assert "damage" not in broker.log
