"""Real Ray nodes on loopback. Each has its own processes, and cannot see the folder `private`."""

import os
import subprocess
import sys
import time
from pathlib import Path

import psutil

ADDRESS = "127.0.0.1:6379"
_RAY = str(Path(sys.executable).with_name("ray"))


def until(condition, seconds=90):
    give_up = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < give_up, "it did not happen in time"
        time.sleep(0.05)
    return found


class Node:
    def __init__(self, root, private, *, head, gpus=0):
        self.log = root / f"{'head' if head else 'worker'}.log"
        role = ["--head", "--port=6379", "--include-dashboard=false", f"--temp-dir={root}"]
        start = [_RAY, "start", "--block", "--disable-usage-stats", "--node-ip-address=127.0.0.1"]
        start += role if head else [f"--address={ADDRESS}", "--dashboard-agent-listen-port=0"]
        start += ["--num-cpus=1", f"--num-gpus={gpus}", "--object-store-memory=80000000"]
        start += ["--min-worker-port=0", "--max-worker-port=0"]
        isolate = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
        # SIGINT is ignored, as it is after `&` in a script.
        hide = ["sh", "-c", 'trap "" INT; mount -t tmpfs none "$0" && "$@"', str(private)]
        environment = {**os.environ, "DME_TEST_NODE": "head" if head else "worker", "PYTHONUNBUFFERED": "1"}
        with self.log.open("w") as log:
            self.process = subprocess.Popen([*isolate, *hide, *start], env=environment, stdout=log, stderr=log)

    def wait(self):
        until(lambda: "runtime started" in self.log.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log.read_text()

    def running(self, word):
        """Its processes that have `word` in their command line."""
        found = []
        for process in psutil.Process(self.process.pid).children(recursive=True):
            try:
                found += [process] * (word in " ".join(process.cmdline()))
            except psutil.Error:
                continue
        return found

    def kill(self):
        """Every process at once, as when a machine loses power."""
        self.process.kill()
        self.process.wait()
