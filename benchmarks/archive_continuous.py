"""`archive` against `one-comma-n` on problems with one continuous score, and whether the score's units matter.

A child is its parent plus Gaussian noise, whose size is drawn from a fixed list, so its density is exact. By default
both ask for 8 children at a time. With 64 in flight, `archive` asks for 8 whenever 8 are told, as under
`--concurrency 64`, and `one-comma-n` has batches of 64. `archive` may be tuned on the first six problems,
and not on the rest. Intervals are 95%, by bootstrap over seeds.
"""

import argparse
import math
from array import array
from itertools import combinations, pairwise

import numpy as np
from ask_tell import search

STEP_SIZES = (0.003, 0.03, 0.3)


def rastrigin(x):
    return sum(v * v + 10 - 10 * math.cos(2 * math.pi * v) for v in [5 * v for v in x])


def rosenbrock(x):
    return sum(100 * (b - a * a) ** 2 + (1 - a) ** 2 for a, b in pairwise([2 * v for v in x]))


def spread(x):
    """The largest distance between points in the plane, over the smallest."""
    distances = [math.dist(a, b) for a, b in combinations(zip(x[::2], x[1::2], strict=True), 2)]
    return max(distances) / min(distances)


def ackley(x):
    x = [10 * v for v in x]
    bowl, ripple = math.hypot(*x) / math.sqrt(len(x)), sum(math.cos(2 * math.pi * v) for v in x) / len(x)
    return 20 + math.e - 20 * math.exp(-0.2 * bowl) - math.exp(ripple)


def autocorrelation(x):
    """The bound that a step function gives for the first autocorrelation inequality."""
    heights = np.abs(x)
    return float(2 * len(x) * np.convolve(heights, heights).max() / heights.sum() ** 2)


def ellipsoid(x):
    return sum(100 ** (i / len(x)) * v * v for i, v in enumerate(x))


def griewank(x):
    x = [50 * v for v in x]
    return 1 + sum(v * v for v in x) / 4000 - math.prod(math.cos(v / math.sqrt(i + 1)) for i, v in enumerate(x))


def zakharov(x):
    slope = sum((i + 1) * v / 2 for i, v in enumerate(x))
    return sum(v * v for v in x) + slope**2 + slope**4


def thomson(x):
    """The energy of equal charges on a sphere."""
    points = [[v / math.hypot(*x[i : i + 3]) for v in x[i : i + 3]] for i in range(0, len(x), 3)]
    return sum(1 / math.dist(a, b) for a, b in combinations(points, 2))


TUNING = {rastrigin: 10, rosenbrock: 24, spread: 24, ackley: 10, autocorrelation: 24, ellipsoid: 24}
FRESH = {griewank: 10, zakharov: 12, thomson: 30}
UNITS = {
    "x 1e-9": lambda score: score * 1e-9,
    "x 1e9 + 7": lambda score: score * 1e9 + 7,
    "log": math.log,
}


class VectorTask:
    """Minimises a function. Text is a vector's bytes in hexadecimal."""

    goal = "minimize"

    def __init__(self, function, size, units=float):
        self._function, self._size, self._units = function, size, units

    def propose(self, rng, parent):
        if not parent:
            return _text([rng.uniform(-1, 1) for _ in range(self._size)])
        step = rng.choice(STEP_SIZES)
        return _text([rng.gauss(v, step) for v in _vector(parent)])

    def logprob(self, parent, text):
        if not parent:
            return -self._size * math.log(2)
        squared = math.dist(_vector(parent), _vector(text)) ** 2
        terms = [-squared / (2 * s * s) - self._size * math.log(s * math.sqrt(2 * math.pi)) for s in STEP_SIZES]
        return float(np.logaddexp.reduce(terms)) - math.log(len(terms))

    def evaluate(self, text):
        return self._units(self._function(_vector(text))), None


def _text(vector):
    return array("d", vector).tobytes().hex()


def _vector(text):
    return array("d", bytes.fromhex(text))


def bests(task, options, in_flight, **settings):
    runs = (search(task, options.samples, in_flight, seed, **settings) for seed in range(options.seeds))
    return np.array([min(child.score for child in run) for run in runs])


def chance_better(ours, theirs):
    """P(a run of ours ends lower than one of theirs), with its interval. Runs with one seed are resampled together."""
    wins = (np.sign(theirs[None, :] - ours[:, None]) + 1) / 2
    weights = np.random.default_rng(0).multinomial(len(ours), [1 / len(ours)] * len(ours), size=2000) / len(ours)
    return wins.mean(), *np.quantile(((weights @ wins) * weights).sum(axis=1), [0.025, 0.975])


def same_in_any_units(function, size, samples):
    def texts(units):
        return [child.text for child in search(VectorTask(function, size, units), samples, 64, 0, name="archive")]

    plain = texts(float)
    return all(texts(units) == plain for units in UNITS.values())


def report(label, ours, theirs):
    chance, low, high = chance_better(ours, theirs)
    medians = f"archive {np.median(ours):<8.4g} one-comma-n {np.median(theirs):<8.4g}"
    print(f"  {label:24} {medians} P = {chance:.2f} ({low:.2f} to {high:.2f})", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--samples", type=int, default=2048)
    options = parser.parse_args()
    print("Median best score (lower is better), and P(archive is better); target: its interval reaches 0.5")
    for function, size in (TUNING | FRESH).items():
        same = same_in_any_units(function, size, options.samples)
        print(f"{function.__name__} ({'fresh' if function in FRESH else 'tuning'}); same run in any units: {same}")
        task = VectorTask(function, size)
        comma = {batch: bests(task, options, batch, name="one-comma-n", batch=batch) for batch in (8, 64)}
        archive = {"name": "archive", "batch": 8}
        staggered = bests(task, options, 64, **archive)
        report("the defaults of each", bests(task, options, 64, may_wait=True, **archive), comma[8])
        report("64 in flight, each", staggered, comma[64])


if __name__ == "__main__":
    main()
