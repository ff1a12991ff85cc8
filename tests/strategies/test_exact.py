import math

import pytest
from msgspec.structs import replace

import dme_plugin
from dme_plugin import Candidate, Rescore
from tests.strategies.helpers import SCORES, TARGET, distance, draws, fits, independent, normalised, step, sticky
from tests.toy import NUMBERS

THINNING = 25  # enough for these chains to forget their state


@pytest.mark.parametrize(
    ("name", "proposal", "batch"),
    [("metropolis-hastings", sticky, 1), ("metropolis-hastings", independent, 1), ("i-sir", independent, 2)],
)
def test_draws_follow_the_target_under_a_lopsided_proposal(name, proposal, batch):
    visited = draws(name, proposal, 40_000, batch=batch)
    assert fits(visited[::THINNING], TARGET)
    assert distance(visited, TARGET) < 0.02


@pytest.mark.parametrize("name", ["metropolis-hastings", "i-sir"])
def test_failures_are_outside_the_target(name):
    visited = draws(name, independent, 25_000, SCORES | {"a": None}, batch=2)
    assert fits(visited[::THINNING], normalised({text: TARGET[text] for text in "bcd"}))


@pytest.mark.parametrize("batch", [2, 8, 32])
def test_one_comma_n_misses_the_target_at_any_batch_size(batch):
    assert distance(draws("one-comma-n", independent, 2000, batch=batch), TARGET) > 0.2


def started():
    """A Metropolis-Hastings chain whose state is sample 1."""
    chain = dme_plugin.strategy("metropolis-hastings", initial=Candidate("start", 5.0))
    assert step(chain, [Candidate("", status="no_answer", id=9, parent=0)]) is None
    assert step(chain, [Candidate("first", 0.0, -1.0, id=1, parent=0)]).state == 1
    return chain


@pytest.mark.parametrize(("reverse", "state"), [(-30.0, 2), (None, 1), (-math.inf, 1)])
def test_a_move_needs_a_way_back(reverse, state):
    chain = started()
    assert step(chain, [Candidate("better", 9.0, -1.0, id=2, parent=1)]) is None
    request = chain.ask()
    assert (request.candidate.text, request.parent.text) == ("first", "better")
    assert chain.tell(request, [replace(request.candidate, logprob=reverse)]).state == state


def test_metropolis_hastings_works_without_ids():
    chain = dme_plugin.strategy("metropolis-hastings")
    step(chain, [Candidate("first", 0.0, -1.0)])
    step(chain, [Candidate("second", 1.0, -1.0)])
    assert isinstance(chain.ask(), Rescore)


def test_i_sir_never_shows_its_state_or_draws_the_starting_program():
    start = Candidate("start", 99.0, -1.0)
    chain = dme_plugin.strategy("i-sir", initial=start)
    assert step(chain, [Candidate("child", 0.0, -1.0, id=1)]).state == 1
    assert chain.ask().parents == (start,)


@pytest.mark.parametrize(("name", "samples"), [("metropolis-hastings", 5000), ("i-sir", 10_000)])
def test_a_run_on_the_edit_model_draws_from_the_target(tmp_path, name, samples):
    settings = {"model": "edit/bits", "alphabet": "0111", "growth": 0.5, "max_length": 2, "beta": 0.1, "batch": 2}
    result = dme_plugin.run(NUMBERS, strategy=name, samples=samples, out=tmp_path / "run", **settings)
    target = normalised({text: math.exp(0.1 * int(text)) for text in ["0", "1", "00", "01", "10", "11"]})
    assert result.samples == samples
    assert distance([draw.text for draw in result.draws()], target) < 0.07
