"""How true a run's reported best is, on simulated programs of known quality.

Qualities are standard normal. An evaluation adds noise of mean 0 and standard deviation 1: normal, Student's t with 3
degrees of freedom, exponential, a stall one time in ten, or a flaky case that fails one time in five. The shortfall is
the best quality that a run saw, less that of the program that it reported.
"""

import argparse
import logging
import math
import tempfile
from pathlib import Path
from random import Random
from statistics import fmean

import dme_plugin
from dme_plugin import Capabilities, Evaluator, Model, Outcome, Reply, Settings

NOISES = {
    "normal": lambda rng: rng.gauss(),
    "heavy": lambda rng: rng.gauss() / math.sqrt(rng.gammavariate(1.5, 2)),
    "skewed": lambda rng: 1 - rng.expovariate(1),
    "stalls": lambda rng: rng.gauss(0, 0.436) + 0.3 - 3 * (rng.random() < 0.1),
    "flaky": lambda rng: 0.5 - 2.5 * (rng.random() < 0.2),
    "none": lambda rng: 0.0,
}
calls = []


class Programs(Model):
    """`programs/SPREAD` writes a program's quality as its text."""

    async def open(self, sampling, *, chat=True):
        return Capabilities("unavailable")

    async def sample(self, prompt, seeds, sampling):
        spread = float(self.context.name)
        yield {slot: Reply(f"{Random(seed).gauss(0, spread)} {seed}") for slot, seed in enumerate(seeds)}


class NoisySettings(Settings, frozen=True):
    noise: str = "normal"
    stream: int = 0


class Noisy(Evaluator):
    settings: NoisySettings
    language, suffix, one_line = "text", ".txt", True

    async def start(self):
        self.rng = Random(f"noise/{self.settings.stream}")

    async def evaluate(self, text):
        calls.append(text)
        return Outcome("ok", quality(text) + NOISES[self.settings.noise](self.rng))


class Plugin:
    @dme_plugin.hookimpl
    def register_models(self, register):
        register("programs", Programs)

    @dme_plugin.hookimpl
    def register_evaluators(self, register):
        register("noisy", Noisy)


def quality(text):
    return float(text.split()[0])


def one_run(seed, samples, noise, spread, start, confirm):
    """The reported score's error, whether it is covered, the shortfall, the evaluations, and whether noise was seen."""
    problem = {"prompt": "Write.", "evaluator": {"kind": "noisy", "noise": noise, "stream": seed}}
    settings = {"model": f"programs/{spread}", "strategy": "best-of-n", "samples": samples, "confirm": confirm}
    calls.clear()
    with tempfile.TemporaryDirectory() as folder:
        if start:
            Path(folder, "start.txt").write_text("0 start")
            problem["initial"] = Path(folder, "start.txt")
        best = dme_plugin.run(problem, seed=seed, workers=2, out=Path(folder, "run"), **settings).best
    truth = quality(best.text)
    covers = bool(best.interval and best.interval[0] <= truth <= best.interval[1])
    return best.score - truth, covers, max(map(quality, calls)) - truth, len(calls), bool(best.interval)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--samples", type=int, nargs="+", default=[60, 100])
    parser.add_argument("--noise", nargs="+", choices=NOISES, default=list(NOISES)[:-1])
    parser.add_argument("--spread", type=float, default=1.0, help="of the qualities; 0 makes the programs equal")
    parser.add_argument("--start", action="store_true", help="with a starting program, which is measured too")
    options = parser.parse_args()
    logging.disable()
    dme_plugin.add_plugin(Plugin(), "benchmark")
    seeds = range(options.first_seed, options.first_seed + options.runs)
    for samples in options.samples:
        for noise in options.noise:
            off, on = (
                [fmean(column) for column in zip(*runs, strict=True)]
                for confirm in (False, True)
                for runs in [[one_run(seed, samples, noise, options.spread, options.start, confirm) for seed in seeds]]
            )
            print(
                f"{samples} programs, {noise:6} noise: error {on[0]:+.2f} (unconfirmed {off[0]:+.2f}), covered "
                f"{on[1] / (on[4] or 1):.1%} of the {on[4]:.0%} with an interval, shortfall {on[2]:.2f} "
                f"({off[2]:.2f}), {on[3] / off[3] - 1:.0%} more evaluations",
                flush=True,
            )
    extra = max(one_run(seed, 100, "none", 1.0, options.start, True)[3] for seed in seeds[:20]) - 100 - options.start
    print(f"With no noise: at most {extra} more evaluations")


if __name__ == "__main__":
    main()
