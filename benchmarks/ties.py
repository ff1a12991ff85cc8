"""The journal's size after 1,000 programs that tie, each returning 50,000 floats, in the real sandbox."""

import tempfile
from pathlib import Path

import dme_plugin
from dme_plugin import Capabilities, Model, Reply

PROGRAM = "import numpy as np\ndef solve():  # {seed}\n    return np.random.default_rng({stream}).random(50_000)"


class Programs(Model):
    async def open(self, sampling, *, chat=True):
        return Capabilities("unavailable")

    async def sample(self, prompt, seeds, sampling):
        streams = [seed if self.context.name == "different" else 0 for seed in seeds]
        yield {slot: Reply(PROGRAM.format(seed=seed, stream=streams[slot])) for slot, seed in enumerate(seeds)}


class Plugin:
    @dme_plugin.hookimpl
    def register_models(self, register):
        register("programs", Programs)


dme_plugin.add_plugin(Plugin(), "benchmark")
for values in "equal", "different":
    with tempfile.TemporaryDirectory() as folder:
        (verifier := Path(folder, "score.py")).write_text("def score(value):\n    return len(value)\n")
        evaluator = {"kind": "function", "function": "solve", "verifier": f"{verifier}:score"}
        settings = {"model": f"programs/{values}", "samples": 1000, "out": Path(folder, "run")}
        result = dme_plugin.run({"prompt": "Write.", "evaluator": evaluator}, **settings)
        size = (result.run_dir / "journal.sqlite").stat().st_size
        print(f"{values} values: {result.counts}, {size / 1e6:.1f} MB")
