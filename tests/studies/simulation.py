"""Made-up studies whose true values are known, to count how often each interval holds them."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dme_plugin.studies.folder import VERSION, Key, Manifest, ProblemPlan, Record
from dme_plugin.studies.grid import Grid
from dme_plugin.studies.standings import standings

BUDGET = 12
_POPULATION = 100_000  # runs that stand for the truth


class Shape(NamedTuple):
    """`draw(rng, skill, size)` gives best scores, which are higher for a greater skill."""

    draw: Callable
    accuracy: bool = False
    chains: int = 1


def _stuck(rng, skill, size):
    """Most runs end close together, and one in ten far below."""
    return np.where(rng.random(size) < 0.1, 0.05, rng.normal(0.9 + skill / 100, 0.01, size).clip(0, 0.99))


SHAPES = {
    "normal": Shape(lambda rng, skill, size: rng.normal(skill, 1, size)),
    "normal, 4 chains": Shape(lambda rng, skill, size: rng.normal(skill, 1, size), chains=4),
    "lognormal": Shape(lambda rng, skill, size: rng.lognormal(skill, 1, size)),
    "ties": Shape(lambda rng, skill, size: rng.poisson(0.4 + skill, size) * 1.0),
    "outliers": Shape(_stuck),
    "bounded": Shape(lambda rng, skill, size: rng.beta(2 + 3 * skill, 0.8, size).clip(0, 0.99), accuracy=True),
    "bounded outliers": Shape(_stuck, accuracy=True),
    "0/1": Shape(lambda rng, skill, size: (rng.random(size) < 0.17 + 0.3 * skill) * 1.0, accuracy=True),
}


def _runs(shape, rng, problems, seeds, lead):
    """Each chain's score and the sample that found it, by strategy, problem, seed and chain."""
    skills = np.add.outer([0, lead], np.arange(problems) / problems)[..., None, None]
    size = 2, problems, seeds, shape.chains
    steps = rng.integers(BUDGET // shape.chains, size=size)
    return shape.draw(rng, skills, size), steps * shape.chains + np.arange(1, shape.chains + 1)


def _truth(shape, problems, lead):
    scores, samples = _runs(shape, np.random.default_rng(1), problems, _POPULATION, lead)
    theirs, ours = scores.max(-1)
    by_budget = [np.where(samples[1] <= t, scores[1], -np.inf).max(-1) for t in range(BUDGET + 1)]
    curves = {
        "success rate": [np.mean(best >= 1) - np.mean(theirs >= 1) for best in by_budget],
        "mean accuracy": [best.clip(0).mean() - theirs.mean() for best in by_budget],
        "best score in half the runs": [np.mean(best >= theirs) - 0.5 for best in by_budget],
    }
    average = np.mean if shape.accuracy else np.median
    return {
        "success": np.mean(ours >= 1),
        "best": average(ours),
        "difference": average(ours - theirs),
        "improvement": np.mean(np.sign(ours - theirs)) / 2 + 0.5,
    } | {name: next((t for t, gap in enumerate(curve) if gap >= 0), np.inf) for name, curve in curves.items()}


def _standing(shape, scores, samples):
    _, problems, seeds, _ = scores.shape
    labels, target = ("theirs", "ours"), 1.0 if shape.accuracy else None
    budgets = dict.fromkeys(labels, BUDGET)
    plans = tuple(ProblemPlan(str(n), "maximize", target, shape.accuracy, budgets) for n in range(problems))
    records = {}
    for at in np.ndindex(2, problems, seeds):
        gains = sorted(zip(samples[at].tolist(), scores[at].tolist(), strict=True))
        record = Record((0, 0), "", "", BUDGET, "budget", None, 0, 0, 0, shape.chains, gains, [], 0)
        records[Key(str(at[1]), labels[at[0]], at[2])] = record
    grid = Grid(Manifest(VERSION, "", "", labels, plans, tuple(range(seeds)), labels[0], 1), records)
    return standings(grid, plans, labels[0], whole=True)[1]


def coverage(shape, problems, seeds, trials, lead=0.7):
    """For each result, whether each interval that was shown held the truth."""
    rng, truth, held = np.random.default_rng(0), _truth(shape, problems, lead), defaultdict(list)
    for _ in range(trials):
        row = _standing(shape, *_runs(shape, rng, problems, seeds, lead))
        versus = row.versus
        for name, found, true in [
            ("success", row.success, truth["success"]),
            ("best", row.best, truth["best"]),
            ("difference", versus.difference, truth["difference"]),
            ("improvement", versus.improvement, truth["improvement"]),
            ("samples to match", versus.samples_to_match, truth[versus.matched]),
        ]:
            if found and found.low is not None:
                held[name].append(found.low <= true <= (np.inf if found.high is None else found.high))
    return held


def verdicts(shape, problems, seeds, trials, lead):
    """The share of studies that call the difference beyond noise."""
    rng = np.random.default_rng(0)
    rows = (_standing(shape, *_runs(shape, rng, problems, seeds, lead)) for _ in range(trials))
    return np.mean([row.versus.verdict != "within noise" for row in rows])
