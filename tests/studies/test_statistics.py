from itertools import combinations, product

import numpy as np
import pytest
from scipy import stats

from dme_plugin.studies import statistics
from dme_plugin.studies.statistics import Estimate, Steps

NOTHING = -np.inf


def test_one_seed_on_many_problems_has_wilsons_interval():
    assert statistics.mean_rate([1] * 14 + [0] * 63, [1] * 77) == pytest.approx((14 / 77, 0.112, 0.282), abs=5e-4)


@pytest.mark.parametrize(("successes", "runs"), [(0, 1), (1, 3), (7, 7), (13, 200)])
def test_wilson_agrees_with_scipy(successes, runs):
    expected = stats.binomtest(successes, runs).proportion_ci(method="wilson")
    assert statistics.wilson(successes, runs) == pytest.approx(tuple(expected), abs=1e-4)


@pytest.mark.parametrize(("least", "most"), [(0.08, 0.08), (0.02, 0.2), (0.05, 0.7), (0.9, 1), (0.5, 0.5)])
@pytest.mark.parametrize("seeds", [[1] * 20, [1] * 77, [10] * 20, [2, 1] * 10, [5]])
def test_the_interval_of_success_covers_the_true_mean_rate(least, most, seeds):
    rng, runs = np.random.default_rng(0), np.array(seeds)[:, None]
    rates = rng.uniform(least, most, runs.shape)
    _, low, high = statistics.mean_rate(rng.binomial(runs, rates, (len(runs), 4000)), runs)
    assert np.mean((low <= rates.mean()) & (rates.mean() <= high)) > (0.92 if len(runs) > 1 else 0.85)


def test_students_interval_agrees_with_scipy():
    ours, theirs = np.random.default_rng(0).normal(size=(2, 12))
    mean, half = statistics.student(ours - theirs, np.ones(12))
    assert (mean - half, mean + half) == pytest.approx(tuple(stats.ttest_rel(ours, theirs).confidence_interval()))


@pytest.mark.parametrize("runs", [10, 30])
@pytest.mark.parametrize("scores", [stats.norm(), stats.expon(), stats.bernoulli(0.1), stats.beta(5, 0.3)])
def test_the_interval_of_a_mean_covers_it_when_scores_are_skewed(scores, runs):
    _, low, high = statistics.mean_interval(scores.rvs((runs, 4000), random_state=0) * 1.0, np.ones(runs))
    assert 1 - np.mean((low > scores.mean()) | (high < scores.mean())) > 0.89
    assert np.nanmean(high - low) < 7 * scores.std() / runs**0.5


def test_runs_that_all_agree_give_no_interval():
    assert statistics.estimate(*statistics.mean_interval(np.full(5, 0.1), np.ones(5))) == Estimate(0.1)


def test_ranks_share_places_within_isclose():
    scores = np.array([-12.8892, -12.8893, -13.0, NOTHING, NOTHING])
    assert statistics.ranks(scores).tolist() == [1.5, 1.5, 3, 4.5, 4.5]
    whole = np.random.default_rng(0).integers(4, size=(6, 50)) * 1.0
    assert (statistics.ranks(whole) == stats.rankdata(-whole, axis=0)).all()


@pytest.mark.parametrize(("drawn", "baseline_drawn"), [(1, 1), (4, 1), (4, 3), (2, 6), (7, 6)])
@pytest.mark.parametrize("seed", range(3))
def test_probability_of_improvement_equals_every_draw_counted(seed, drawn, baseline_drawn):
    rng, values = np.random.default_rng(seed), [NOTHING, -2.0, 0.0, 1.0, 1.0 + 1e-7, 1.001]
    pool, baseline = rng.choice(values, 7), rng.choice(values, 6)
    bests = product(map(max, combinations(pool, drawn)), map(max, combinations(baseline, baseline_drawn)))
    counted = np.mean([0.5 if np.isclose(ours, theirs) else ours > theirs for ours, theirs in bests])
    assert statistics.probability_of_improvement(pool, baseline, drawn, baseline_drawn) == pytest.approx(counted)


@pytest.mark.parametrize("shift", [0.5, 2.5])
@pytest.mark.parametrize(("problems", "seeds"), [(1, 30), (30, 1), (5, 6)])
def test_the_interval_of_improvement_covers_the_truth(problems, seeds, shift):
    rng, truth, covered = np.random.default_rng(0), stats.norm.cdf(shift / 2**0.5), []
    for _ in range(200):
        pairs = [(rng.normal(shift, 1, seeds), rng.normal(0, 1, seeds)) for _ in range(problems)]
        chance = np.mean([statistics.probability_of_improvement(*pair) for pair in pairs])
        low, high = statistics.improvement_interval(chance, pairs, np.ones(problems * seeds))
        covered.append(low <= truth <= high)
    assert np.mean(covered) > 0.92


def test_a_short_clean_sweep_is_not_certain():
    assert statistics.improvement_interval(1.0, [(np.ones(3), np.zeros(3))], np.ones(3)) == (
        pytest.approx(0.4385, 1e-3),
        1,
    )


def hits(times):
    return Steps(np.array(times, float), np.arange(len(times)), np.ones(len(times)))


def test_samples_to_match_agrees_with_plain_resampling():
    rng = np.random.default_rng(0)
    times, solved = rng.geometric(1 / 300, 200), rng.random(200) < 0.4

    def plain(chosen):
        return np.sort(times[chosen])[solved[chosen].sum() - 1]

    found = statistics.samples_to_match(hits(times), solved * 1.0, np.ones(200))
    assert found.value == plain(np.arange(200))
    limits = np.quantile([plain(rng.integers(200, size=200)) for _ in range(4000)], [0.025, 0.975])
    assert (found.low, found.high) == pytest.approx(tuple(limits), rel=0.08)


def test_a_few_runs_are_not_bootstrapped():
    assert statistics.samples_to_match(hits([3, 5, 9]), np.ones(3), np.ones(3)) == Estimate(9)


def test_a_rate_that_is_never_reached_has_no_number():
    assert statistics.samples_to_match(hits([np.inf] * 9), np.ones(9), np.ones(9)) == Estimate(None, None, None)


def test_a_rival_with_few_successes_is_not_matched_for_nothing():
    levels, weights = np.array([1.0, *[0.0] * 19]), np.full(20, 1 / 20)
    never = Steps(np.full(20, np.inf), np.arange(20), np.ones(20))
    assert statistics.samples_to_match(never, levels, weights) == Estimate(None)
