"""The statistics of noisy scores. Higher is better here."""

import math
from collections.abc import Iterable, Sequence
from itertools import pairwise
from statistics import NormalDist, fmean, median, median_low, variance
from typing import Literal, NamedTuple

_OUTLIER = 2.0  # standard deviations from a program's median, beyond which a score counts no further
_LEAST_SPREAD = 0.5  # of programs, in standard deviations of the noise
_PROMISING = 0.75  # standard errors
_UNIT = NormalDist()


class Belief(NamedTuple):
    """A program's true score, as far as it is known."""

    mean: float
    step: float  # the standard deviation of the change in `mean` that one more evaluation would make
    noise: float


def beliefs(programs: Sequence[Sequence[float]], population: Sequence[float]) -> list[Belief]:
    """From each program's scores. The fewer it has, the more it is taken to be like the `population`."""
    gaps = [abs(first - second) for scores in programs for first, second in pairwise(scores)]
    if not gaps or not (noise := fmean(gaps) * math.sqrt(math.pi) / 2):
        return [Belief(fmean(scores), 0.0, 0.0) for scores in programs]
    centre = median(population)
    spread = fmean(abs(score - centre) for score in population) * math.sqrt(math.pi / 2) / noise
    prior = 1 / max(spread * spread - 1, _LEAST_SPREAD**2)  # worth so many scores
    found = []
    for scores in programs:
        middle, weight = median_low(scores), len(scores) + prior
        total = sum(min(max(score, middle - _OUTLIER * noise), middle + _OUTLIER * noise) for score in scores)
        found.append(Belief((total + prior * centre) / weight, noise / math.sqrt(weight * (weight + 1)), noise))
    return found


def worth_of_repeats(known: Sequence[Belief]) -> list[float]:
    """What one more evaluation of each would add to the winner's expected score, in standard deviations of the noise.

    This is the knowledge gradient (Frazier, Powell and Dayanik, 2008).
    """
    first, second = sorted([each.mean for each in known] + [-math.inf], reverse=True)[:2]
    worths = []
    for each in known:
        gap = abs(each.mean - (second if each.mean == first else first)) / each.step if each.step else math.inf
        worths.append(each.step / each.noise * (_UNIT.pdf(gap) - gap * _UNIT.cdf(-gap)) if gap < 30 else 0.0)
    return worths


def interval(scores: Sequence[float], programs: Iterable[Sequence[float]]) -> tuple[float, float]:
    """Student's at 95%, from these scores' spread, or that of the `programs` that score alike if it is wider.

    A few scores can all miss a rare stall or a flaky case, which the other leaders have met.
    """
    alike = [each for each in programs if len(each) > 1 and _is_near(each, scores)]
    half = max(_margin([scores]), _margin(alike)) / math.sqrt(len(scores))
    return fmean(scores) - half, fmean(scores) + half


def _is_near(program: Sequence[float], scores: Sequence[float]) -> bool:
    """Within its own range of them. A far slower program has noise of another size."""
    return max(min(program) - max(scores), min(scores) - max(program)) <= max(program) - min(program)


def _margin(programs: Sequence[Sequence[float]]) -> float:
    freedom = sum(len(each) - 1 for each in programs)
    pooled = math.fsum(variance(each) * (len(each) - 1) for each in programs) / freedom
    return _student(freedom, 0.975) * math.sqrt(pooled)


def compare(ours: Sequence[float], theirs: Sequence[float]) -> Literal["above", "promising", "not above"]:
    """By Welch's test. It is strict, as a promising gain is tested again on more scores."""
    if min(len(ours), len(theirs)) < 2:
        return "not above"
    parts = [(variance(scores) / len(scores), len(scores) - 1) for scores in (ours, theirs)]
    error, gain = sum(part for part, _ in parts), fmean(ours) - fmean(theirs)
    freedom = 1 / sum((part / error) ** 2 / count for part, count in parts) if error else 1
    if gain > _student(freedom, 0.985) * math.sqrt(error):
        return "above"
    return "promising" if gain > _PROMISING * math.sqrt(error) else "not above"


def _student(freedom: float, quantile: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(freedom, quantile))
