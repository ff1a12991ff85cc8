"""The estimates behind a study's results. Higher scores are better here, and -inf is a run with nothing valid."""

from bisect import bisect_left
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray
from scipy.special import bdtr, betaincinv, ndtr, stdtrit

Floats = NDArray[np.floating[Any]]

TAIL = 0.025  # that a 95% interval leaves out on each side
FEWEST = 6  # with fewer runs, all fall on one side of the truth more than 5% of the time
_Z = 1.96
_FLIPS, _MOST_FLIPPED = 10_000, 100
_MOST_WORTH = 2  # trials to a pair of runs: a variance that claims more is likelier to be luck


class Estimate(Struct, frozen=True):
    """A value with its 95% interval. None is unknown, or for a number of samples, beyond the budget."""

    value: float | None
    low: float | None = None
    high: float | None = None


def estimate(*values: Any) -> Estimate:
    return Estimate(*(float(value) if np.isfinite(value) else None for value in values))


def mean(values: Floats, weights: Floats) -> Floats:
    """Over the first axis. Equal values give exactly that value."""
    return np.asarray(values[0] + weights @ (values - values[0]) / weights.sum())


def mean_interval(values: Floats, weights: Floats, least: float = 0, most: float = 1) -> tuple[Floats, Floats, Floats]:
    """The mean of bounded values, with Gaffke's interval. For values of 0 and 1, that is Clopper and Pearson's."""
    counts = weights * weights.sum() / (weights @ weights)  # unequal weights are worth fewer runs
    return mean(values, weights), 0 - _upper_limit(-values, counts, -least), _upper_limit(values, counts, most)


def _upper_limit(values: Floats, counts: Floats, most: float) -> Floats:
    """A Bayesian bootstrap with one more run at the bound, by the scaled beta distribution of its first 3 moments."""
    gaps, total = values - most, counts.sum() + 1
    centre = counts @ gaps / total
    variance, third = ((counts @ (gaps - centre) ** power + (-centre) ** power) / total for power in (2, 3))
    skew = third / np.maximum(variance**1.5, 1e-300)
    share = (1 - skew / np.sqrt(skew**2 + 4)) / 2
    quantile = betaincinv(share * total, (1 - share) * total, 1 - TAIL)
    return np.asarray(most + np.minimum(centre + (quantile - share) * np.sqrt(variance / (share * (1 - share))), 0))


def median_interval(values: Floats) -> tuple[Floats, Floats, Floats]:
    """The median over the first axis, between the two order statistics that hold it whatever the distribution."""
    ordered, count = np.sort(values, axis=0), len(values)
    with np.errstate(invalid="ignore"):  # between opposite infinities it is unknown
        median = ordered[(count - 1) // 2] / 2 + ordered[count // 2] / 2
    if count < FEWEST:
        return median, median * np.nan, median * np.nan
    rank = int((bdtr(np.arange(count), count, 0.5) <= TAIL).sum())
    return median, ordered[rank - 1], ordered[-rank]


def beyond_noise(differences: Floats) -> bool:
    """The paired permutation test of their sum, at 5%. Of signs alone, it is the sign test."""
    untied = differences[differences != 0]
    if len(untied) < FEWEST:
        return False
    untied = untied / np.abs(untied).max()
    if len(untied) > _MOST_FLIPPED:
        return bool(ndtr((np.abs(untied).min() - abs(untied.sum())) / np.linalg.norm(untied)) <= TAIL)
    return bool(np.mean(np.abs(untied @ _flips()[: len(untied)]) >= abs(untied.sum()) - 1e-9) <= 2 * TAIL)


@cache
def _flips() -> Floats:
    return np.random.default_rng(0).choice([-1.0, 1.0], (_MOST_FLIPPED, _FLIPS))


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
    """Clopper and Pearson's interval, for the number of trials that DeLong's variance is worth."""
    chance, trials, weights = min(max(chance, 0), 1), float(len(weights)), weights / weights.sum()
    shares = [(1 - beaten(ours, theirs), beaten(theirs, ours)) for ours, theirs in pairs]
    values = np.concatenate([ours + theirs - ours.mean() for ours, theirs in shares])
    variance = weights**2 @ (values - weights @ values) ** 2
    if variance > 1e-24 and 0 < chance < 1:  # a few runs that all agree do not make it certain
        variance *= trials / (trials - 1) * (stdtrit(trials - 1, 1 - TAIL) / _Z) ** 2
        trials = min(chance * (1 - chance) / variance, _MOST_WORTH * trials)
    won, lost = chance * trials, (1 - chance) * trials
    low, high = betaincinv(won, lost + 1, TAIL) if won else 0, betaincinv(won + 1, lost, 1 - TAIL) if lost else 1
    return float(low), float(high)


class Steps(NamedTuple):
    """How runs' values rose: at which sample, in which run, and by how much."""

    samples: Floats
    runs: NDArray[np.intp]
    rises: Floats


def samples_to_match(steps: Steps, levels: Floats | float, weights: Floats) -> Estimate:
    """The sample at which the runs' mean reaches that of their `levels`. Both lie between 0 and 1.

    The interval holds the samples at which that of the mean difference includes 0. If it holds all, it is left out.
    """
    bounds = (-levels, 1 - levels) if isinstance(levels, float) else (-1, 1)
    samples = np.unique(np.r_[0, steps.samples, np.inf])

    def first(which: int) -> float:
        def reached(sample: float) -> bool:
            values = np.bincount(steps.runs, steps.rises * (steps.samples <= sample), len(weights))
            return bool(mean_interval(values - levels, weights, *bounds)[which] >= -1e-12)

        return float(samples[bisect_left(samples, True, hi=len(samples) - 1, key=reached)])

    value, high, low = map(first, range(3))
    return estimate(value) if low <= 1 and high == np.inf else estimate(value, low, high)
