"""Whether a timed search tells a true gain from luck, on whatever load the machine has.

The program is a loop. Every sample is either the start with a comment added, or the same with 20% fewer turns.
"""

import argparse
import logging
import os
import tempfile
from pathlib import Path

import dme_plugin
from dme_plugin import Capabilities, Model, Reply

TURNS = 3_000_000
PROGRAM = "def work(x):\n    for _ in range({turns}):\n        x += 1\n    return 0\n"
VERIFIER = "def score(value, seconds):\n    return 1000 * seconds\n"


class Edits(Model):
    """`edits/SHARE` keeps that share of the loop."""

    async def open(self, sampling, *, chat=True):
        return Capabilities("unavailable")

    async def sample(self, prompt, seeds, sampling):
        program = PROGRAM.format(turns=round(TURNS * float(self.context.name)))
        yield {slot: Reply(f"```python\n{program}# {seed}\n```") for slot, seed in enumerate(seeds)}


class Plugin:
    @dme_plugin.hookimpl
    def register_models(self, register):
        register("edits", Edits)


def search(share, seed):
    with tempfile.TemporaryDirectory() as name:
        (start := Path(name, "start.py")).write_text(PROGRAM.format(turns=TURNS))
        (verifier := Path(name, "score.py")).write_text(VERIFIER)
        evaluator = {
            "kind": "function",
            "function": "work",
            "inputs": [0],
            "verifier": f"{verifier}:score",
            "preload": [],
        }
        problem = {"prompt": "Be quick.", "goal": "minimize", "initial": start, "evaluator": evaluator}
        return dme_plugin.run(problem, model=f"edits/{share}", samples=20, seed=seed, out=Path(name, "run")).best


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10)
    runs = range(parser.parse_args().runs)
    logging.disable()
    dme_plugin.add_plugin(Plugin(), "benchmark")
    for label, share in ("comments only", 1.0), ("20% less work", 0.8):
        bests = [search(share, seed) for seed in runs]
        gains = sum(best.beats_start for best in bests)
        print(f"{label}: {gains} of {len(runs)} reported as a gain; load {os.getloadavg()[0]:.0f}")
        print("  ms, best/start:", " ".join(f"{best.score:.0f}/{best.start.score:.0f}" for best in bests), flush=True)


if __name__ == "__main__":
    main()
