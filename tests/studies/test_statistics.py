from itertools import combinations, product

import numpy as np
import pytest
from scipy import stats

from dme_plugin.studies import statistics
from dme_plugin.studies.statistics import Estimate, Steps
from tests.studies.simulation import SHAPES, coverage

NOTHING = -np.inf


@pytest.mark.parametrize(("successes", "runs"), [(0, 1), (1, 3), (7, 7), (14, 77)])
def test_the_interval_of_a_rate_is_clopper_and_pearsons(successes, runs):
    _, *limits = statistics.mean_interval((np.arange(runs) < successes) * 1.0, np.ones(runs))
    assert limits == pytest.approx(list(stats.binomtest(successes, runs).proportion_ci()))


@pytest.mark.parametrize(("least", "most"), [(0.08, 0.08), (0.17, 0.17), (0.05, 0.7), (0.9, 1)])
@pytest.mark.parametrize("seeds", [[1], [5], [1] * 77, [10] * 5, [2, 1] * 10])
def test_the_interval_of_success_covers_the_true_mean_rate(least, most, seeds):
    rng = np.random.default_rng(0)
    rates = rng.uniform(least, most, len(seeds))
    successes = rng.random((sum(seeds), 2000)) < np.repeat(rates, seeds)[:, None]
    _, low, high = statistics.mean_interval(successes * 1.0, 1 / np.repeat(seeds, seeds))
    assert np.mean((low <= rates.mean()) & (rates.mean() <= high)) > 0.94


def test_the_interval_of_a_mean_agrees_with_the_bayesian_bootstrap():
    rng = np.random.default_rng(0)
    values, shares = rng.beta(5, 1, 12), rng.dirichlet(np.ones(13), 50_000)
    expected = np.quantile(shares @ np.r_[values, 0], 0.025), np.quantile(shares @ np.r_[values, 1], 0.975)
    assert statistics.mean_interval(values, np.ones(12))[1:] == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize("runs", [6, 9, 30])
def test_the_interval_of_a_median_agrees_with_scipy(runs):
    values = np.random.default_rng(0).lognormal(size=runs)
    expected = np.median(values), *stats.quantile_test(values).confidence_interval()
    assert statistics.median_interval(values) == pytest.approx(expected)


def test_five_runs_give_a_median_no_interval():
    assert statistics.estimate(*statistics.median_interval(np.array([NOTHING, 1, 2, 3, 9]))) == Estimate(2)


@pytest.mark.parametrize("pairs", [5, 6, 9, 20, 150])
def test_the_permutation_test_of_signs_is_the_sign_test(pairs):
    for won in range(pairs + 1):
        signs = np.r_[np.ones(won), np.zeros(3), -np.ones(pairs - won)]
        assert statistics.beyond_noise(signs) == (2 * stats.binom.cdf(min(won, pairs - won), pairs, 0.5) <= 0.05)


def test_the_permutation_test_weighs_the_size_of_differences():
    differences = np.r_[np.full(7, 0.5), np.full(4, -0.01)]
    assert statistics.beyond_noise(differences) and not statistics.beyond_noise(np.sign(differences))


@pytest.mark.parametrize(
    ("shape", "problems", "seeds"), [("lognormal", 1, 6), ("bounded outliers", 1, 3), ("0/1", 2, 5)]
)
def test_every_interval_of_a_study_covers_the_truth(shape, problems, seeds):
    held = coverage(SHAPES[shape], problems, seeds, trials=80)
    assert {"best", "difference", "improvement"} <= held.keys()
    assert {name: np.mean(each) for name, each in held.items() if np.mean(each) < 0.92} == {}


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
@pytest.mark.parametrize(("problems", "seeds"), [(1, 30), (10, 1), (3, 4)])
def test_the_interval_of_improvement_covers_the_truth(problems, seeds, shift):
    rng, truth, covered = np.random.default_rng(0), stats.norm.cdf(shift / 2**0.5), []
    for _ in range(120):
        pairs = [(rng.normal(shift, 1, seeds), rng.normal(0, 1, seeds)) for _ in range(problems)]
        chance = np.mean([statistics.probability_of_improvement(*pair) for pair in pairs])
        low, high = statistics.improvement_interval(chance, pairs, np.ones(problems * seeds))
        covered.append(low <= truth <= high)
    assert np.mean(covered) > 0.92


def test_a_short_clean_sweep_is_not_certain():
    assert statistics.improvement_interval(1.0, [(np.ones(3), np.zeros(3))], np.ones(3)) == (
        pytest.approx(0.025 ** (1 / 3)),
        1,
    )


def hits(times):
    return Steps(np.array(times, float), np.arange(len(times)), np.ones(len(times)))


def test_samples_to_match_half_is_the_median_with_its_interval():
    times = np.random.default_rng(0).geometric(1 / 300, 31) * 1.0
    assert statistics.samples_to_match(hits(times), 0.5, np.ones(31)) == Estimate(*statistics.median_interval(times))


def test_an_interval_that_holds_every_budget_is_left_out():
    assert statistics.samples_to_match(hits([3, 5, 9]), np.ones(3), np.ones(3)) == Estimate(9)


def test_a_rate_that_is_never_reached_has_no_number():
    assert statistics.samples_to_match(hits([np.inf] * 9), np.ones(9), np.ones(9)) == Estimate(None)


def test_a_rival_with_few_successes_is_not_matched_for_nothing():
    levels, weights = np.array([1.0, *[0.0] * 19]), np.full(20, 1 / 20)
    never = Steps(np.full(20, np.inf), np.arange(20), np.ones(20))
    assert statistics.samples_to_match(never, levels, weights) == Estimate(None)
