"""The bill under a cap of $0.20 for each way of counting, and the replies that a gateway loses."""

import sys
import tempfile
from pathlib import Path
from random import Random

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.mock_server import MockServer
from tests.remote.providers import WAYS, billing
from tests.remote.test_spending import CAP, number, run


def capped():
    for thinking, concurrency in (900, 40), (2000, 4), (2000, 40):
        print(f"max_tokens 1,024, {thinking:,} tokens of thinking, up to {concurrency} replies at once, cap ${CAP:.2f}")
        for way in WAYS:
            with billing(way, number, thinking) as server, tempfile.TemporaryDirectory() as out:
                result = run(server, out, concurrency=concurrency, strategy="archive")
            counted, billed = result.usage.cost, sum(server.bill)
            print(f"  {way:22}{result.samples:4} samples, ${counted:.3f} counted, ${billed:.3f} billed")


def behind_a_gateway():
    def seconds(request, seed):
        return Random(seed).uniform(0.2, 1.4) ** 2

    for label, settings in ("streamed", {}), ("whole", {"model.stream": False}):
        with (
            MockServer(number, latency=seconds, gateway=1, trickle=True) as server,
            tempfile.TemporaryDirectory() as out,
        ):
            result = run(server, out, samples=64, batch=32, max_cost=None, **settings)
        bought = sum(not request.is_probe for request in server.requests)
        print(f"a gateway that cuts at 1 s, {label}: {bought} requests for {dict(result.counts)}")


if __name__ == "__main__":
    capped()
    behind_a_gateway()
