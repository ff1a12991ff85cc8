import asyncio
import subprocess
import sys

import pytest

import dme_plugin
from tests.commands import DME
from tests.mock_server import MockServer

OPEN_THEM = """
import os, resource, sys
from dme_plugin.open_files import room_for
resource.setrlimit(resource.RLIMIT_NOFILE, (1024, int(sys.argv[1])))
print(len([os.dup(1) for _ in range(room_for(1024) + 100)]) - 100)
"""


@pytest.mark.parametrize(("hard", "room"), [(2048, 1024), (1024, 768)])
def test_the_soft_limit_is_raised_and_the_hard_one_respected(hard, room):
    assert int(subprocess.check_output([sys.executable, "-c", OPEN_THEM, str(hard)])) == room


@pytest.mark.parametrize(("hard", "room", "entry"), [(512, 128, "python"), (128, 64, "command")])
def test_a_run_with_more_replies_under_way_than_the_soft_limit(tmp_path, hard, room, entry):
    async def gate(seconds):  # nothing is answered until all that fit are under way
        if server.stats()["peak"] >= room:
            full.set()
        await full.wait()

    full, server = asyncio.Event(), MockServer(lambda request, seed: "```\n:\n```", latency=1, record=False)
    server._occupy = gate
    with server:
        settings = {"model": "vllm/mock", "base_url": server.url, "out": str(tmp_path), "concurrency": 128}
        settings |= {"strategy": "dme", "samples": 128, "batch": 128}
        flags = [f"--{key.replace('_', '-')}={value}" for key, value in settings.items()]
        settings["replies_per_request"] = 1
        command = {
            "command": [DME, "run", "clock_time", *flags, "--set", "replies_per_request=1"],
            "python": [sys.executable, "-c", f"import dme_plugin; dme_plugin.run('clock_time', **{settings})"],
        }[entry]
        limits = f'ulimit -Sn 128 && ulimit -Hn {hard} && exec "$@"'
        subprocess.run(["sh", "-c", limits, "sh", *command], check=True, timeout=120)
    assert dme_plugin.show(tmp_path).counts == {"ok": 128}
    assert server.stats()["replies"] <= 128 + 2  # with the probe's
