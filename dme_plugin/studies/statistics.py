"""The estimates behind a study's results. Higher scores are better here, and -inf is a run with nothing valid."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike, NDArray
from scipy.special import stdtrit

Floats = NDArray[np.floating[Any]]

Z = 1.96
RESAMPLES = 1000
FEWEST_RESAMPLED = 10  # a bootstrap of fewer runs is too narrow
_MOST_WORTH = 2  # trials to a pair of runs: a variance that claims more is likelier to be luck


class Estimate(Struct, frozen=True):
    """A value with its 95% interval. None is unknown, or for a number of samples, beyond the budget."""

    value: float | None
    low: float | None = None
    high: float | None = None


def estimate(*values: Any) -> Estimate:
    return Estimate(*(float(value) if np.isfinite(value) else None for value in values))


def wilson(successes: ArrayLike, runs: ArrayLike) -> tuple[Floats, Floats]:
    n = np.asarray(runs, float)
    p = np.asarray(successes, float) / n
    centre, half = p + Z**2 / (2 * n), Z * np.sqrt(p * (1 - p) / n + Z**2 / (4 * n**2))
    return np.clip((centre - half) / (1 + Z**2 / n), 0, p), np.clip((centre + half) / (1 + Z**2 / n), p, 1)


def mean_rate(successes: ArrayLike, runs: ArrayLike) -> tuple[Floats, Floats, Floats]:
    """The mean rate over problems (the first axis), with Wilson's interval for as many runs as it is worth.

    Problems that differ make the mean vary less than this allows for, never more.
    """
    counts = np.asarray(runs, float)
    mean, effective = (np.asarray(successes, float) / counts).mean(0), len(counts) ** 2 / (1 / counts).sum(0)
    return mean, *wilson(mean * effective, effective)


def student(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The weighted mean over the first axis, and half the width of Student's interval."""
    count, weights = len(values), weights / weights.sum()
    mean = values[0] + weights @ (values - values[0])  # so that equal values give exactly that value
    if count < 2:
        return mean, mean * np.nan
    return mean, stdtrit(count - 1, 0.975) * np.sqrt(weights**2 @ (values - mean) ** 2 * count / (count - 1))


def mean_interval(values: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """The weighted mean over the first axis and its limits, which are unknown if all values agree.

    Best scores are skewed, and Student's interval is then too short on the long side. So each limit also allows for
    one more run like the most extreme on its side.
    """
    mean, half = student(values, weights)
    (lower, below), (upper, above) = (
        student(np.concatenate([values, extreme]), np.append(weights, weights.mean()))
        for extreme in (values.min(0, keepdims=True), values.max(0, keepdims=True))
    )
    limits = np.minimum(mean - half, lower - below), np.maximum(mean + half, upper + above)
    low, high = np.where(np.ptp(values, axis=0) > 0, limits, np.nan)
    return mean, low, high


def tolerance(scores: Floats) -> Floats:
    """How near another score must be to tie: `np.isclose` at its defaults, as in the paper."""
    return np.where(np.isfinite(scores), 1e-8 + 1e-5 * np.abs(scores), 0.0)


def wins(scores: Floats, others: Floats) -> Floats:
    """1 for a better score, 1/2 for a tie, 0 for a worse one."""
    return np.where(np.isclose(scores, others) | np.isclose(others, scores), 0.5, scores > others)


def ranks(scores: Floats) -> Floats:
    """Ranks along the first axis. The best is 1, and ties share their places."""
    return np.array([0.5 + wins(scores, row).sum(0) for row in scores])


def _best_below(pool: int, drawn: int) -> Floats:
    """For each a, the chance that all items drawn are among the lowest a: C(a, drawn) / C(pool, drawn)."""
    sizes = np.arange(pool, 0, -1)
    return np.append(np.cumprod(np.maximum(sizes - drawn, 0) / sizes)[::-1], 1.0)


def beaten(scores: Floats, pool: Floats, drawn: int = 1) -> Floats:
    """For each score, the chance that the best of `drawn` items of the pool beats it, a tie counting half."""
    pool, below, near = np.sort(pool), _best_below(len(pool), drawn), tolerance(scores)
    worse, no_better = np.searchsorted(pool, scores - near, "left"), np.searchsorted(pool, scores + near, "right")
    return 1 - (below[worse] + below[no_better]) / 2


def probability_of_improvement(pool: Floats, baseline: Floats, drawn: int = 1, baseline_drawn: int = 1) -> float:
    """P(better) + P(tie) / 2, for the best of items drawn without replacement from each pool."""
    return float(np.diff(_best_below(len(baseline), baseline_drawn)) @ beaten(np.sort(baseline), pool, drawn))


def improvement_interval(chance: float, pairs: Sequence[tuple[Floats, Floats]], weights: Floats) -> tuple[float, float]:
    """Wilson's interval at DeLong's variance, in which each run is scored against the other side's on its problem."""
    shares = [(1 - beaten(ours, theirs), beaten(theirs, ours)) for ours, theirs in pairs]
    half = float(student(np.concatenate([a + b - a.mean() for a, b in shares]), weights)[1])
    if np.isnan(half):
        return half, half
    chance, runs = min(max(chance, 0), 1), float(len(weights))
    if half > 1e-12 and 0 < chance < 1:  # a few runs that all agree do not make it certain
        runs = min(chance * (1 - chance) * (Z / half) ** 2, _MOST_WORTH * runs)
    low, high = wilson(chance * runs, runs)
    return float(low), float(high)


class Steps(NamedTuple):
    """How runs' values rose: at which sample, in which run, and by how much."""

    samples: Floats
    runs: NDArray[np.intp]
    rises: Floats


def samples_to_match(steps: Steps, levels: Floats, weights: Floats) -> Estimate:
    """The sample at which the runs' weighted mean reaches that of their `levels`, bootstrapping runs with levels."""
    order = np.argsort(steps.samples)
    samples, runs, rises = np.r_[0, steps.samples[order], np.inf], steps.runs[order], steps.rises[order]

    def reached(counted: Floats) -> float:
        means = np.r_[0, np.cumsum(counted[runs] * rises)]
        return float(samples[np.searchsorted(means, counted @ levels * (1 - 1e-9))])

    rng, count = np.random.default_rng(0), len(levels)
    if count < FEWEST_RESAMPLED:
        return estimate(reached(weights))
    resamples = (weights * np.bincount(rng.integers(count, size=count), minlength=count) for _ in range(RESAMPLES))
    # One without any of a rival's few successes has nothing to match, and would count as matched at once.
    draws = [reached(counted) for counted in resamples if counted @ levels or not levels.any()]
    return estimate(reached(weights), *np.quantile(draws, [0.025, 0.975], method="nearest"))
