"""How each strategy did on a set of problems, alone and against the baseline."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from ..seams.strategy import SIGN
from . import statistics
from .folder import ProblemPlan
from .grid import Cell, Grid, equal_weights, rises
from .statistics import Estimate, Floats, Steps, estimate, mean_interval, median_interval

Verdict = Literal["better", "worse", "within noise"]
Matched = Literal["success rate", "mean accuracy", "best score in half the runs"]


class Versus(Struct, frozen=True):
    """A strategy against the baseline, at the full budget."""

    difference: Estimate | None  # of best scores, paired by problem and seed, and averaged as `best` is
    improvement: Estimate  # the probability of a better result, a tie counting half
    samples_to_match: Estimate | None
    baseline_samples: Estimate | None  # what the baseline itself needed, as it may have stalled early
    matched: Matched
    verdict: Verdict
    won: int  # pairs of runs; so are the next two
    tied: int
    lost: int


class Curves(Struct, frozen=True):
    """A value for each of the study's budgets. Those that do not apply are empty."""

    success: list[Estimate]
    best: list[Estimate]
    rank: list[float]
    improvement: list[float]


class Standing(Struct, frozen=True):
    strategy: str
    runs: int
    valid: int  # runs that found a valid candidate
    success: Estimate | None  # over the problems that have a target
    best: Estimate | None  # the mean of accuracies, or the median of other scores; None across scales
    rank: float
    seconds: float  # a run, on average; so are the next three
    samples: float
    tokens: float
    cost: float
    versus: Versus | None  # None for the baseline
    curves: Curves | None


class Lead(Struct, frozen=True):
    strategy: str
    close: list[str]  # those that it does not beat beyond noise
    tied: list[str]  # those of them that it ties in every run


def standings(grid: Grid, problems: Sequence[ProblemPlan], baseline: str, *, whole: bool) -> list[Standing]:
    """A single problem skips what is slow: samples to match, and curves unless its scale is its own."""
    cells = {label: grid.cells(label, problems) for label in grid.strategies}
    weights, sign = equal_weights(cells[baseline]), SIGN[problems[0].goal] if one_scale(problems) else None
    curved = whole or not one_scale(grid.problems)
    points = range(len(grid.budgets))[0 if curved else -1 :]
    best = np.array([np.concatenate([cell.best[:, points] for cell in row]) for row in cells.values()])
    rows = []
    for (label, own), scores, ranks in zip(cells.items(), best, statistics.ranks(best), strict=True):
        rival = None if label == baseline else cells[baseline]
        curves = Curves(
            _success(own, problems, grid.budgets[points]),
            list(map(estimate, *_average(sign * scores, weights, problems[0].accuracy))) if sign else [],
            statistics.mean(ranks, weights).tolist(),
            [_improvement(own, rival, point) for point in points] if rival and curved else [],
        )
        versus = _versus(own, rival, problems, sign, whole) if rival else None
        standing = _standing(label, own, curves, versus)
        rows.append(standing if curved else replace(standing, curves=None))
    return rows


def lead(grid: Grid, rows: Sequence[Standing]) -> Lead | None:
    """The leader has the best average score, and then the best mean rank."""
    if len(rows) < 2 or not any(row.valid for row in rows):
        return None
    sign = SIGN[grid.problems[0].goal] if one_scale(grid.problems) else None
    scores = [row.best.value if row.best else None for row in rows]
    keys = [(sign * s if sign and s is not None else -np.inf, -row.rank) for s, row in zip(scores, rows, strict=True)]
    leader = rows[keys.index(max(keys))].strategy
    own = grid.cells(leader, grid.problems)
    others = {
        row.strategy: _versus(own, grid.cells(row.strategy, grid.problems), grid.problems, sign, whole=False)
        for row in rows
        if row.strategy != leader
    }
    close = [label for label, versus in others.items() if versus.verdict != "better"]
    return Lead(leader, close, [label for label in close if not others[label].won + others[label].lost])


def one_scale(problems: Sequence[ProblemPlan]) -> bool:
    return len(problems) == 1 or all(problem.accuracy for problem in problems)


def _standing(label: str, cells: Sequence[Cell], curves: Curves, versus: Versus | None) -> Standing:
    runs = [record for cell in cells for record in cell.records]
    spent = equal_weights(cells) @ np.array([(run.seconds, run.samples, run.tokens, run.cost) for run in runs], float)
    seconds, samples, tokens, cost = spent.tolist()
    valid = sum(cell.valid for cell in cells)
    success, best = (curve[-1] if curve else None for curve in (curves.success, curves.best))
    return Standing(
        label, len(runs), valid, success, best, curves.rank[-1], seconds, samples, tokens, cost, versus, curves
    )


def _success(cells: Sequence[Cell], problems: Sequence[ProblemPlan], budgets: Floats) -> list[Estimate]:
    aimed = [cell for cell, problem in zip(cells, problems, strict=True) if problem.target is not None]
    if not aimed:
        return []
    successes = np.concatenate([cell.hits for cell in aimed])[:, None] <= budgets
    return list(map(estimate, *mean_interval(successes * 1.0, equal_weights(aimed))))


def _average(values: Floats, weights: Floats, accuracy: bool, least: float = 0) -> tuple[Floats, Floats, Floats]:
    """Without bounds on the scores, no interval for their mean can allow for a rare run that none of these met."""
    return mean_interval(values, weights, least) if accuracy else median_interval(values)


def _improvement(own: Sequence[Cell], rival: Sequence[Cell], point: int) -> float:
    pools = [(*ours.pool(point), *theirs.pool(point)) for ours, theirs in zip(own, rival, strict=True)]
    return float(np.mean([statistics.probability_of_improvement(a, b, k, m) for a, k, b, m in pools]))


def _versus(
    own: Sequence[Cell], rival: Sequence[Cell], problems: Sequence[ProblemPlan], sign: int | None, whole: bool
) -> Versus:
    weights = equal_weights(own)
    pairs = [(ours.best[:, -1], theirs.best[:, -1]) for ours, theirs in zip(own, rival, strict=True)]
    ours, theirs = np.concatenate(pairs, axis=1)
    signs, accuracy = 2 * statistics.wins(ours, theirs) - 1, all(problem.accuracy for problem in problems)
    differences = np.subtract(ours, theirs, out=np.zeros(len(ours)), where=signs != 0)
    tested = weights * (differences if accuracy else signs)
    verdict: Verdict = "within noise"
    if statistics.beyond_noise(tested):
        verdict = "better" if tested.sum() > 0 else "worse"

    def no_surer(neutral: float, value: Floats | float, low: Floats | float, high: Floats | float) -> Estimate:
        """An interval must not claim a difference that the verdict denies."""
        if verdict == "within noise":
            low, high = np.minimum(low, neutral), np.maximum(high, neutral)
        return estimate(value, low, high)

    chance = _improvement(own, rival, -1)
    matched = _measure(rival, problems)
    return Versus(
        no_surer(0, *_average(sign * differences, weights, accuracy, -1)) if sign else None,
        no_surer(0.5, chance, *statistics.improvement_interval(chance, pairs, weights)),
        _match(own, rival, matched) if whole else None,
        Estimate(_match(rival, rival, matched).value) if whole else None,
        matched,
        verdict,
        *(int((signs == each).sum()) for each in (1, 0, -1)),
    )


def _measure(rival: Sequence[Cell], problems: Sequence[ProblemPlan]) -> Matched:
    if all(problem.target is not None for problem in problems) and any(np.isfinite(c.hits).any() for c in rival):
        return "success rate"
    return "mean accuracy" if all(problem.accuracy for problem in problems) else "best score in half the runs"


def _match(own: Sequence[Cell], rival: Sequence[Cell], measure: Matched) -> Estimate:
    """How many samples it takes to get to where the rival ended."""
    levels: Floats | float
    if measure == "mean accuracy":
        steps, levels = rises(own), np.concatenate([cell.best[:, -1] for cell in rival])
    elif measure == "success rate":
        steps = _once([cell.hits for cell in own])
        levels = np.isfinite(np.concatenate([cell.hits for cell in rival])) * 1.0
    else:
        steps = _once([ours.reaches(theirs.best[:, -1]) for ours, theirs in zip(own, rival, strict=True)])
        levels = 0.5
    return statistics.samples_to_match(steps, levels, equal_weights(own))


def _once(times: Sequence[Floats]) -> Steps:
    samples = np.concatenate(times)
    return Steps(samples, np.arange(len(samples)), np.ones(len(samples)))
