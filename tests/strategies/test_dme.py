import math
from collections import Counter
from functools import cache
from itertools import combinations_with_replacement, pairwise
from statistics import fmean

import pytest

import dme_plugin
from dme_plugin import Candidate, InputError
from tests.strategies.helpers import (
    BETA,
    LOPSIDED,
    SCORES,
    TARGET,
    distance,
    draws,
    fits,
    independent,
    next_parent,
    normalised,
    step,
    sticky,
)
from tests.toy import NUMBERS


def exact_kernel(proposal, n, alpha=1.0):
    """The chance of each next state, summed over every batch that can be drawn."""
    weight = {text: math.exp(BETA * SCORES[text]) / chance**alpha for text, chance in proposal.items()}
    kernel = dict.fromkeys(proposal, 0.0)
    for batch in map(Counter, combinations_with_replacement(proposal, n)):
        chance = math.factorial(n) * math.prod(proposal[text] ** k / math.factorial(k) for text, k in batch.items())
        for text, share in normalised({text: k * weight[text] for text, k in batch.items()}).items():
            kernel[text] += chance * share
    return kernel


@cache
def selected(n):
    return draws("dme", independent, 12_000, batch=n)


@pytest.mark.parametrize("n", [2, 8, 32])
def test_selection_frequencies_match_the_exact_kernel(n):
    assert fits(selected(n), exact_kernel(LOPSIDED, n))


def test_the_kernel_is_exact_from_every_parent():
    visited = draws("dme", sticky, 16_000, batch=3)
    for parent in SCORES:
        following = [after for before, after in pairwise(visited) if before == parent]
        assert fits(following, exact_kernel(sticky(parent), 3))


@pytest.mark.parametrize("alpha", [0, 0.5])
def test_tempering_has_its_own_kernel(alpha):
    visited = draws("dme", independent, 6000, batch=4, alpha=alpha)
    assert fits(visited, exact_kernel(LOPSIDED, 4, alpha))
    assert not fits(visited, exact_kernel(LOPSIDED, 4))


def test_draws_approach_the_target_as_the_batch_grows():
    far, nearer, near = (distance(selected(n), TARGET) for n in (2, 8, 32))
    assert far > 1.5 * nearer > 3 * near
    assert near < 0.05


@pytest.mark.parametrize(("n", "tolerance"), [(8, 0.12), (32, 0.35)])
def test_the_bias_is_d_over_n(n, tolerance):
    """Theorem 1: q = π(1 + D/N) + o(1/N), where D = Σ π²/p − π/p.

    The draws' N(q/π − 1) is regressed on D. The tolerance is three standard errors, and 0.045 for the o(1/N).
    """
    second_moment = sum(TARGET[text] ** 2 / chance for text, chance in LOPSIDED.items())
    d = {text: second_moment - TARGET[text] / chance for text, chance in LOPSIDED.items()}
    variance = sum(TARGET[text] * d[text] ** 2 for text in d)
    assert n * fmean(d[text] for text in selected(n)) / variance == pytest.approx(1, abs=tolerance)  # as Σ πD = 0


def picks(children, n=4000, **settings):
    strategy = dme_plugin.strategy("dme", **settings)
    return [next_parent(strategy, children) for _ in range(n)]


@pytest.mark.parametrize("top", [1.0, 1e12, -1e300])
def test_ties_go_by_one_over_p_at_a_beta_of_a_million(top):
    children = [
        Candidate("likely", top, math.log(0.3)),
        Candidate("rare", top, math.log(0.1)),
        Candidate("worse", top - max(1e-3, abs(top) * 1e-15), -500.0),
    ]
    assert fits(picks(children, beta=1e6), {"likely": 0.25, "rare": 0.75})


def test_a_tiny_gap_counts_exactly_at_a_beta_of_a_million():
    children = [Candidate("better", 1.5 + math.log(3) / 1e6, -2000.0), Candidate("worse", 1.5, -2000.0)]
    assert fits(picks(children, beta=1e6), {"better": 0.75, "worse": 0.25})
    assert fits(picks(children, beta=1e6, goal="minimize"), {"better": 0.25, "worse": 0.75})


CHILD = Candidate("x", 0.5, -2.0, 3, id=1, reply_logprob=-50.0, reply_tokens=40)
BEST = Candidate("y", 0.75, -1.0, 1, id=2, reply_logprob=-1.0, reply_tokens=1)


@pytest.mark.parametrize(
    ("settings", "terms"),
    [
        ({}, (-2.0, 2.0, 0.0)),
        ({"alpha": 0.25}, (-2.0, 0.5, 0.0)),
        ({"path_marginalization": False}, (-2.0, 50.0, 0.0)),
        ({"length_prior": True, "vocabulary": 10}, (-2.0, 2.0, -3 * math.log(10))),
        ({"length_prior": True, "vocabulary": 10, "path_marginalization": False}, (-2.0, 50.0, -40 * math.log(10))),
    ],
)
def test_each_term_of_the_weight_is_recorded(settings, terms):
    weight = step(dme_plugin.strategy("dme", beta=8, **settings), [CHILD, BEST]).weights[0]
    assert (weight.id, weight.reward, weight.rarity, weight.prior) == pytest.approx((1, *terms))


def test_the_length_prior_needs_a_vocabulary():
    with pytest.raises(InputError, match="vocabulary"):
        dme_plugin.strategy("dme", length_prior=True)


def test_only_alpha_zero_does_without_logprobs():
    assert dme_plugin.strategy("dme").needs().logprobs
    assert not dme_plugin.strategy("dme", alpha=0).needs().logprobs
    assert picks([Candidate("bare", 1.0)], 1, alpha=0) == ["bare"]


def test_failures_and_unknown_logprobs_have_weight_zero():
    unusable = [
        Candidate("failed", None, -900.0),
        Candidate("nan score", math.nan, -900.0),
        Candidate("no logprob", 9.0),
        Candidate("impossible", 9.0, -math.inf),
    ]
    assert set(picks([*unusable, CHILD], 50)) == {"x"}


@pytest.mark.parametrize("name", ["dme", "one-comma-n"])
@pytest.mark.parametrize(("rule", "parent"), [("stay", "x"), ("first", "broken"), ("restart", "start")])
def test_when_every_child_fails(name, rule, parent):
    strategy = dme_plugin.strategy(name, initial=Candidate("start", 0.0), all_failed=rule)
    step(strategy, [CHILD])
    step(strategy, [Candidate("broken", status="error"), Candidate("also broken", status="error")])
    assert strategy.ask().parent.text == parent


def test_unlikely_reasoning_does_not_change_a_weight(tmp_path):
    def rarities(name, **settings):
        settings |= {"model": "toy/any", "reasoning": {"Easy.": 0.8, "Hmm.": 0.2}, "answers": {"1": 0.5, "2": 0.5}}
        result = dme_plugin.run(NUMBERS, strategy="dme", samples=64, out=tmp_path / name, **settings)
        return sorted({round(math.exp(-row["weight"]["rarity"]), 9) for row in dme_plugin.export(result.run_dir)})

    assert rarities("marginalised") == [0.5]
    assert rarities("whole", path_marginalization=False) == [0.1, 0.4]
