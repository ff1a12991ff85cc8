"""What a candidate that changes two files costs in a tree of 5,000 files and 200 MB. The target is under 50 ms.

A whole run on one worker against the mock server, one sample at a time, so the time between samples holds everything:
the prompt, the request, the patch, the private copy, the check of the user's files and the journal. The command's own
time is taken off. The same run in a tree of 10 files shows what the size adds, also to the journal.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import count, pairwise
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import dme_plugin
from tests.mock_server import MockServer
from tests.trees.support import edit, write

SAMPLES = 100
COMMAND = ["sh", "-c", "mkdir -p build; cat pkg/a.txt > build/out; tail -n 1 pkg/b.txt"]


class Clock(dme_plugin.Observer):
    def __init__(self):
        self.times = []

    def on_step(self, chain, step, selection):
        self.times.append(time.monotonic())


def measure(root, files, patterns):
    folder, numbers = root / "tree", count(1)
    write(folder, {f"lib/{n // 25}/{n}.txt": os.urandom(20_000).hex("\n", 500) for n in range(files - 2)})
    write(folder, {"pkg/a.txt": "0\n", "pkg/b.txt": "0\n"})
    problem = f"prompt: Go.\nfiles: {patterns}\nevaluator: {{kind: command, command: {COMMAND}}}"
    write(folder, {"problem.yaml": problem})

    def reply(request, seed):
        number = 0 if request.is_probe else next(numbers)
        return "".join(edit(f"pkg/{name}.txt", f"{number - 1}", f"{number}") for name in "ab")

    clock, began, sizes = Clock(), time.monotonic(), []
    with MockServer(reply) as server:
        settings = {"model": "vllm/mock", "base_url": server.url, "strategy": "one-plus-n", "batch": 1, "workers": 1}
        dme_plugin.run(folder, out=root / "run", samples=SAMPLES, confirm=False, observers=[clock], **settings)
        sizes.append((root / "run/journal.sqlite").stat().st_size)
        assert dme_plugin.resume(root / "run", samples=2 * SAMPLES).best.score == 2 * SAMPLES
        sizes.append((root / "run/journal.sqlite").stat().st_size)
    alone = statistics.median(timed(folder) for _ in range(20))
    gaps = [later - earlier - alone for earlier, later in pairwise(clock.times)]
    print(
        f"{files:5} files, {patterns}: median {statistics.median(gaps) * 1e3:.1f} ms and mean "
        f"{statistics.mean(gaps) * 1e3:.1f} ms beyond the command's {alone * 1e3:.1f}; first sample after "
        f"{clock.times[0] - began:.1f} s; journal {sizes[0] / 1e3:.0f} kB after {SAMPLES} samples, "
        f"then {(sizes[1] - sizes[0]) / SAMPLES / 1e3:.1f} kB a sample"
    )


def timed(folder):
    began = time.monotonic()
    subprocess.run(COMMAND, cwd=folder, capture_output=True, check=True)
    return time.monotonic() - began


if __name__ == "__main__":
    for files, patterns in (10, ["pkg/*.txt"]), (5000, ["pkg/*.txt"]), (5000, ["**/*.txt"]):
        with tempfile.TemporaryDirectory() as root:
            measure(Path(root), files, patterns)
