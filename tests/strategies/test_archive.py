import gc
import math
import tracemalloc
from collections import Counter
from itertools import islice
from random import Random

import numpy as np
import pytest
from msgspec.structs import replace

import dme_plugin
from dme_plugin import Candidate, Evaluate, StrategyContext
from dme_plugin.strategies.archive import Archive, ArchiveSettings
from tests.strategies.helpers import fits, normalised, step


def passing(text, *cases, score=None):
    return Candidate(text, sum(cases) / len(cases) if score is None else score, cases=tuple(map(float, cases)))


def holding(children, **settings):
    archive = dme_plugin.strategy("archive", **settings)
    step(archive, children)
    return archive


def parents(archive, n):
    return [archive.ask().parent.text for _ in range(n)]


def test_it_never_waits_and_needs_no_logprobs():
    archive = dme_plugin.strategy("archive")
    assert not archive.needs().logprobs
    assert [archive.ask().parents for _ in range(20)] == [()] * 20


def test_picks_follow_the_rule_as_written():
    """Against a direct Gumbel-max version, over the first six picks, so that visits and failure rates matter."""
    results = np.array([[1, 1, 0], [0, 1, 1], [1, 0, 0], [0, 0, 1]])
    rng, runs = np.random.default_rng(0), 200_000
    visits, failing = np.zeros((runs, 4)), np.zeros((runs, 3))
    for _ in range(6):
        weights = np.exp(rng.normal(size=(runs, 3))) * (1 + 5 * failing)
        merit = 6 * (weights @ results.T) / weights.sum(axis=1, keepdims=True) - 2 * np.log1p(visits)
        picked = (merit + rng.gumbel(size=(runs, 4))).argmax(axis=1)
        visits[np.arange(runs), picked] += 1
        failing = 0.98 * failing + 0.02 * (1 - results[picked])
    children = [passing(str(row), *cases) for row, cases in enumerate(results.tolist())]
    sixth = [parents(holding(children, case_pressure=6, seed=seed), 6)[-1] for seed in range(1500)]
    assert fits(sixth, normalised(Counter(map(str, picked))))


def test_pruning_keeps_the_best_and_the_only_one_to_pass_a_case():
    rng = Random(0)
    crowd = [passing(f"crowd {n}", *(rng.random() < 0.6 for _ in range(9)), 0) for n in range(3000)]
    archive = holding([passing("specialist", *[0] * 9, 1), *crowd], behaviours=8)
    picked = Counter(parents(archive, 2000))
    assert picked["specialist"] > 20
    assert sum(picked[each.text] for each in crowd if each.score == 0.9) > picked["specialist"]


def test_a_repeated_text_counts_once():
    picked = parents(holding([passing("common", 1, 0)] * 20 + [passing("rare", 1, 0)]), 200)
    assert 95 <= picked.count("rare") <= 105


@pytest.mark.parametrize(
    "initial", [Candidate("start", 1.0), passing("start", 1, 0), Candidate("start", status="error")]
)
def test_the_starting_program_is_the_first_parent(initial):
    archive = dme_plugin.strategy("archive", initial=initial)
    step(archive, [Candidate("failed")])
    assert parents(archive, 3) == ["start"] * 3


@pytest.mark.parametrize(("goal", "best"), [("maximize", "large"), ("minimize", "small")])
def test_the_score_decides_among_those_that_pass_the_same_cases(goal, best):
    children = [passing("small", 1, 1, score=1e-9), passing("large", 1, 1, score=2e-9)]
    assert set(parents(holding(children, goal=goal), 100)) == {best}


def test_misleading_cases_do_not_starve_the_best_score():
    picked = Counter(parents(holding([passing("best", 0, 0, score=9), passing("tidy", 1, 1, score=1)]), 400))
    assert picked["best"] > 180
    assert picked["tidy"] > 100


def test_cases_may_be_missing_or_differ_in_number():
    archive = holding([Candidate("none", 0.1), passing("two", 1, 0), passing("three", 1, 1, 1)])
    assert set(parents(archive, 50)) == {"three"}


def search(units, cases=False, **settings):
    """The parents of a noisy climb, with four requests open."""
    archive, rng = dme_plugin.strategy("archive", behaviours=16, patience=2, **settings), Random(0)
    waiting, visited = [archive.ask() for _ in range(4)], []
    for _ in range(200):
        request = waiting.pop(0)
        values = [float(request.parent.text if request.parent else 0) + rng.gauss(-1.5, 1) for _ in range(request.n)]
        values = [float(round(value)) for value in values] if cases else values
        results = [tuple(float(value > bar) for bar in range(-999, 999, 200)) if cases else None for value in values]
        archive.tell(request, [Candidate(str(v), units(v), cases=r) for v, r in zip(values, results, strict=True)])
        waiting.append(archive.ask())
        visited.append(waiting[-1].parent.text)
    return visited


@pytest.mark.parametrize("cases", [False, True])
def test_the_run_is_the_same_in_any_units(cases):
    plain = search(float, cases)
    assert len(set(plain)) > 3
    assert search(lambda value: value * 1e-12, cases) == search(math.exp, cases) == plain
    assert search(lambda value: 5 - 1e9 * value, cases, goal="minimize") == plain


def drive(archive, budget, child):
    """The requests of a whole run, one at a time. `child` gives a score from the request."""
    requests, ids = [], iter(range(1, 10**6))
    while sum(getattr(request, "n", 0) for request in requests) < budget or archive.wants_evaluation():
        requests.append(request := archive.ask())
        if isinstance(request, Evaluate):
            old = request.candidate
            results = [replace(old, score=child(request), start_score=old.score)]
        else:
            start = request.parent and request.parent.score
            results = [Candidate(f"text {n}", child(request), id=n, start_score=start) for n in islice(ids, request.n)]
        archive.tell(request, results)
    return requests


def made(budget, initial=None, **context):
    return Archive(ArchiveSettings(), StrategyContext(Random(0), initial=initial, budget=budget, **context))


def test_it_does_not_abandon_a_good_start():
    rng = Random(0)
    requests = drive(made(48, Candidate("start", 0.908)), 48, lambda request: rng.gauss(0.69, 0.05))
    from_start = [request.parent.text == "start" for request in requests]
    assert len(requests) == 48 and sum(from_start[:24]) >= 12 and sum(from_start[24:]) >= 12


def test_it_keeps_several_lines_early_and_narrows_later():
    """Lines differ in their first score, and each child is a hair better than its parent."""
    rng = Random(0)
    requests = drive(made(200), 200, lambda request: request.parent.score + 1e-7 if request.parent else rng.random())
    lines = [round(request.parent.score, 3) for request in requests if request.parent]
    assert len(set(lines[:15])) >= 3 and lines[-15:].count(max(lines)) >= 13


@pytest.mark.parametrize("paying", ["fresh", "combine"])
def test_samples_go_to_the_move_that_pays(paying):
    rising = iter(range(1, 10**6))
    requests = drive(made(120, memory=True), 120, lambda request: next(rising) * (1 if request.move == paying else -1))
    assert Counter(request.move for request in requests[10:60]).most_common(1)[0][0] == paying


def test_it_asks_for_a_different_approach_only_when_progress_has_stalled():
    rising = iter(range(10**6))
    assert "diverge" not in {request.move for request in drive(made(60, memory=True), 60, lambda _: next(rising))}
    assert "diverge" in {request.move for request in drive(made(60, memory=True), 60, lambda _: -next(rising))}


def test_a_program_that_gains_is_run_again_within_bounds():
    def reruns(gain):
        def child(request):
            if isinstance(request, Evaluate):
                return request.candidate.score + gain
            return 1 + getattr(request.parent, "score", 0)

        return sum(isinstance(request, Evaluate) for request in drive(made(40, warm_start=True), 40, child))

    assert 10 < reruns(gain=0) <= reruns(gain=1) == 40
    assert not any(isinstance(request, Evaluate) for request in drive(made(40), 40, lambda _: 1))


def test_it_waits_for_its_first_results():
    archive = made(48)
    assert [(archive.ask().n, archive.gains_by_waiting()) for _ in range(2)] == [(1, False), (1, True)]


@pytest.mark.parametrize("cases", [0, 3, 30])
def test_memory_does_not_grow_with_the_run(cases):
    archive, rng = dme_plugin.strategy("archive", behaviours=8, members=4), Random(0)

    def memory_after(requests):
        for _ in range(requests):
            rows = [tuple(float(rng.getrandbits(1)) for _ in range(cases)) for _ in range(8)]
            step(archive, [Candidate(str(rng.random()), sum(row) if row else rng.random(), cases=row) for row in rows])
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        early, late = memory_after(50), memory_after(400)
    finally:
        tracemalloc.stop()
    assert late - early < 50_000  # keeping every sample would take over 500,000


def test_a_large_budget_walks_downhill_to_cross_a_valley():
    def child(request):
        """Each step leads a little lower, until the fifth leads higher than the start."""
        depth = round(-request.parent.score) + 1 if request.parent.score <= 0 else 5
        return 1.0 if depth == 5 else -float(depth)

    requests = drive(
        made(1000, Candidate("start", 0.0)), 1000, lambda request: child(request) if request.move != "fresh" else -99.0
    )
    assert any(request.parent.score == 1 for request in requests)
