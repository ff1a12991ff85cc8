"""Kills seeded runs at random moments, and checks them against runs that were left alone."""

import subprocess
import time
from collections import Counter

import dme_plugin
from dme_plugin.loop.chains import derive_seed
from tests.commands import DME
from tests.mock_server import MockServer

BUDGET = 403
PIECES = ["^", r"\d", r"\d\d", ":", "$", "[0-5]", "(", "+", "2"]


def reply(request, seed):
    """Depends on the parent, so that one wrong choice changes everything after it."""
    number = seed + sum(request.prompt.encode())
    return "```\n" + "".join(PIECES[number // 9**place % 9] for place in range(4)) + "\n```"


def serve(latency=0.01):
    return MockServer(reply, latency=lambda request, seed: latency * (seed % 7) / 3)


def start(server, run_dir, *extra, **options):
    settings = "--strategy", "dme", "--samples", BUDGET, "--batch", 5, "--chains", 3, "--set", "target=null", *extra
    first = "run", "clock_time", "--model", "vllm/mock", "--base-url", server.url, "--out", run_dir, *settings
    arguments = ("resume", run_dir) if (run_dir / "journal.sqlite").exists() else first
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([DME, *map(str, arguments), "--json"], **pipes, **options)


def wait_for_requests(server, process, count):
    goal = len(server.requests) + count
    while len(server.requests) < goal and process.poll() is None:
        time.sleep(0.001)


def story(run_dir):
    keys = "id", "parent", "chain", "step", "status", "score", "text", "logprob", "weight", "chosen"
    return [[row[key] for key in keys] for row in dme_plugin.export(run_dir)]


def kill_until_done(server, run_dir, strategy, rng):
    """Returns how many kills the run survived."""
    kills, recorded = 0, {}
    while True:
        earlier = len(server.requests)
        with start(server, run_dir, "--strategy", strategy) as process:
            if rng.random() < 0.2:
                time.sleep(rng.uniform(0, 0.6))  # while it starts or replays
            else:
                wait_for_requests(server, process, rng.randrange(1, 250))
                time.sleep(rng.uniform(0, 0.01))
            process.kill()
        assert process.returncode in (0, -9), process.returncode
        bought = Counter(request.body["seed"] for request in server.requests[earlier:] if not request.is_probe)
        assert not {derive_seed(0, number) for number in recorded} & set(bought), "a recorded reply was bought again"
        if (run_dir / "journal.sqlite").exists():
            now = {row["id"]: row["reply"] for row in dme_plugin.export(run_dir)}
            assert recorded.items() <= now.items(), "a recorded reply was lost"
            recorded = now
        if process.returncode == 0:
            result = dme_plugin.show(run_dir)
            assert sorted(recorded) == list(range(1, BUDGET + 1))
            assert result.stopped == "budget" and "pending" not in result.counts
            return kills
        kills += 1
        time.sleep(0.05)  # lets the server finish reading what the dead process sent
