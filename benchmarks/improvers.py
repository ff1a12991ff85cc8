"""`archive` with a warm start, against `best-of-n` and `dme` without one, on a pool of programs and no language model.

Each program is one setting of a soft-max gradient method, with a fixed number of steps. A child redraws each of its
parent's settings with chance 1/2. A ratio is the sample at which a baseline first reached its final score, over the
sample at which `archive` did; a rerun's gain counts from the sample that had last been bought.
"""

import argparse
import ast
import logging
import math
import tempfile
from random import Random
from statistics import geometric_mean, median

import dme_plugin
from dme_plugin import Capabilities, Model, Observer, Reply

CHOICES = {
    "size": (64, 128, 256, 512),
    "rate": (0.003, 0.01, 0.03, 0.1),
    "sharpness": (30, 100, 300, 1000),
    "sharpening": (3, 10, 30),
    "noise": (0, 0.003, 0.03, 0.3),
    "seed": range(1000),
}
PROGRAM = """SETTINGS = {settings}

def find_step_heights(start=None, order={order}, steps=600):
    size, rate, sharpness, sharpening, noise, seed = SETTINGS.values()
    rng = np.random.default_rng(seed)
    h = rng.random(size) + 0.2 if start is None else np.repeat(start, max(1, size // len(start)))
    h = h / h.mean() + noise * rng.normal(size=len(h)) * (start is not None)
    n, best, mean, square = len(h), (np.inf, h), 0, 0
    for step in range(steps):
        h = h if order == 3 else np.maximum(h, 0)
        spectrum = np.fft.rfft(h, 2 * n)
        c = np.fft.irfft(spectrum**2)
        size_of = np.abs(c) if order == 3 else c
        top, total = size_of.max(), h.sum()
        soft = np.exp(sharpness * sharpening ** (step / steps) * (size_of / top - 1))
        slope, loss = np.sign(c) * soft / soft.sum() / top, top / total**2
        if order == 2:
            energy = 2 * c @ c + c[1:] @ c[:-1]
            slope, loss = slope - (4 * c + np.roll(c, 1) + np.roll(c, -1)) / energy, top * total**2 / energy
        best = min(best, (loss, h), key=lambda pair: pair[0])
        gradient = 2 * np.fft.irfft(np.fft.rfft(slope) * spectrum.conj())[:n] + (2 if order == 2 else -2) / total
        mean, square = 0.9 * mean + 0.1 * gradient, 0.99 * square + 0.01 * gradient**2
        h = h - rate * (1 - step / steps) * mean / (np.sqrt(square / (1 - 0.99 ** (step + 1))) + 1e-12)
    return best[1]
"""
BOUNDS = {"first_autocorrelation": 1, "second_autocorrelation": 2, "third_autocorrelation": 3}


class Pool(Model):
    async def open(self, sampling, *, chat=True):
        return Capabilities("exact")

    async def sample(self, prompt, seeds, sampling):
        parent = ast.literal_eval(prompt.parent.partition("\n")[0].partition("= ")[2]) if prompt.parent else {}
        yield {slot: self.reply(parent, Random(seed)) for slot, seed in enumerate(seeds)}

    def reply(self, parent, rng):
        settings = {key: parent[key] if parent and rng.random() < 0.5 else rng.choice(CHOICES[key]) for key in CHOICES}
        chances = [1 / len(CHOICES[key]) for key in CHOICES]
        if parent:
            chances = [
                (chance + (parent[key] == settings[key])) / 2 for key, chance in zip(CHOICES, chances, strict=True)
            ]
        tokens = ["```python\n", PROGRAM.format(settings=settings, order=self.context.name), "```"]
        return Reply("".join(tokens), "stop", [*map(str.encode, tokens)], [0.0, sum(map(math.log, chances)), 0.0])


class Plugin:
    @dme_plugin.hookimpl
    def register_models(self, register):
        register("pool", Pool)


class Curve(Observer):
    """Each new best, signed so that higher is better, with the samples and evaluations behind it."""

    def __init__(self, sign):
        self.sign, self.points, self.evaluations = sign, [], 0

    def on_start(self, progress):
        self.progress = progress

    def on_sample(self, candidate):
        self.note()

    def on_step(self, chain, step, selection):
        self.evaluations += 1  # at this budget, `archive` asks for one sample or one rerun at a time
        self.note()

    def note(self):
        if (best := self.progress.best) and (not self.points or self.sign * best.score > self.points[-1][0]):
            self.points.append((self.sign * best.score, self.progress.samples, self.evaluations + 1))


def curve(bound, seed, samples, **settings):
    watcher = Curve(1 if BOUNDS[bound] == 2 else -1)
    with tempfile.TemporaryDirectory() as out:
        shared = {"model": f"pool/{BOUNDS[bound]}", "chains": 1, "batch": 8, "preload": ["numpy.fft", "numpy.random"]}
        dme_plugin.run(bound, samples=samples, seed=seed, out=out, observers=[watcher], **shared, **settings)
    return watcher.points


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[100, 101, 102, 103, 104])
    parser.add_argument("--samples", type=int, default=96)
    options = parser.parse_args()
    logging.disable()
    dme_plugin.add_plugin(Plugin(), "benchmark")
    for bound in BOUNDS:
        ours = [curve(bound, seed, options.samples, strategy="archive", warm_start=True) for seed in options.seeds]
        print(f"{bound}: archive ends at {' '.join(f'{abs(each[-1][0]):.4f}' for each in ours)}")
        for name in "best-of-n", "dme":
            theirs = [curve(bound, seed, options.samples, strategy=name)[-1] for seed in options.seeds]
            reached = [
                next((point for point in a if point[0] >= b[0]), None) for a, b in zip(ours, theirs, strict=True)
            ]
            ratios = [b[1] / a[1] if a else 0.0 for a, b in zip(reached, theirs, strict=True)]
            print(f"  {name} ends at {' '.join(f'{abs(score):.4f}' for score, *_ in theirs)}")
            print(f"    after {[each[1] for each in theirs]} samples; archive after {[a and a[1] for a in reached]}")
            print(
                f"    samples, {[a and a[2] for a in reached]} evaluations; median ratio {median(ratios):.1f}", end=""
            )
            print(f", geometric mean {geometric_mean(ratios):.1f}" if all(ratios) else "", flush=True)


if __name__ == "__main__":
    main()
