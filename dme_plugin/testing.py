"""Contract tests for strategies. They need pytest.

Subclass `StrategyContract` under a name that pytest collects, and say which strategy to test:

    class TestHillClimb(StrategyContract):
        strategy = HillClimb  # or its registered name
        options = {"patience": 3}
"""

import math
from collections.abc import Callable, Iterator, Mapping
from itertools import count
from random import Random
from typing import Any, ClassVar

import pytest
from msgspec.structs import replace

from .config.convert import convert
from .registry import registry
from .seams.settings import settings_type
from .seams.strategy import (
    Candidate,
    Evaluate,
    Goal,
    Instruct,
    Propose,
    Request,
    Rescore,
    Selection,
    Strategy,
    StrategyContext,
    Trace,
    Train,
)

_REQUESTS = 120
_START = Candidate("start", 0.5, cases=(1.0, 0.0, 1.0, 0.0))

Change = Callable[[Candidate], Candidate]
Step = tuple[Request, Selection | None]


def _failed(child: Candidate) -> Candidate:
    return replace(child, score=None, cases=None, status="error")


def _outline(steps: list[Step]) -> list[tuple[str, list[str]]]:
    """The kind of each request, and its parents."""
    return [(type(request).__name__, [each.text for each in getattr(request, "parents", ())]) for request, _ in steps]


class _Loop:
    """Stands in for the loop, the model and the evaluator. A fifth of the children fail."""

    def __init__(self, strategy: Strategy, change: Change) -> None:
        self._strategy, self._needs, self._change = strategy, strategy.needs(), change
        self._rng, self._ids = Random(0), count(1)
        self._told = {0}

    def steps(self, at_once: int, idle_asks: int) -> Iterator[Step]:
        waiting: list[Request] = []
        for _ in range(_REQUESTS):
            while len(waiting) < at_once and (request := self._ask(idle_asks)) is not None:
                waiting.append(request)
            assert waiting, "ask() returned None with no request open, which ends the run"
            request = waiting.pop(self._rng.randrange(len(waiting)))
            yield request, self.tell(request, self.results(request))

    def _ask(self, idle_asks: int) -> Request | None:
        request = self._strategy.ask()
        if request is None:
            assert all(self._strategy.ask() is None for _ in range(idle_asks)), "ask() stopped waiting before a tell"
        elif isinstance(request, Propose | Instruct):
            assert request.n >= 1, "a request needs at least one sample"
        elif not isinstance(request, Evaluate):
            needed = self._needs.rescoring if isinstance(request, Rescore) else self._needs.training
            assert isinstance(request, Rescore | Train) and needed, f"needs() does not cover {request!r:.200}"
        return request

    def tell(self, request: Request, results: list[Candidate]) -> Selection | None:
        self._told.update(each.id for each in results)
        selection = self._strategy.tell(request, results)
        if selection is not None:
            assert selection.state is None or selection.state in self._told, "the state is not a known candidate"
            assert all(math.isfinite(weight.total) for weight in selection.weights), "a weight is not finite"
        return selection

    def results(self, request: Request) -> list[Candidate]:
        if isinstance(request, Train):
            return []
        if isinstance(request, Evaluate):
            return [request.candidate]
        if isinstance(request, Rescore):
            return [replace(request.candidate, logprob=-self._rng.uniform(1, 9))]
        return [self._child(request, next(self._ids)) for _ in range(request.n)]

    def _child(self, request: Propose | Instruct, number: int) -> Candidate:
        rng, parent = self._rng, request.parents[0].id if request.parents else None
        cases = tuple(float(rng.random() < 0.5) for _ in range(4))
        child = Candidate(f"sample {number}", sum(cases) / 4, id=number, parent=parent, cases=cases)
        if self._needs.logprobs or self._needs.rescoring or self._needs.training:
            logprob, trace = -rng.uniform(1, 9), Trace((1, 2), (3, 4, number), (1, 3), -1.0)
            child = replace(child, logprob=logprob, tokens=2, reply_logprob=logprob - 1, reply_tokens=3, trace=trace)
        if rng.random() < 0.2:
            return self._change(_failed(child))
        if isinstance(request, Instruct):
            child = replace(child, score=None, cases=None, status="instruction")
        return self._change(child)


class StrategyContract:
    """What the loop relies on in every strategy. Log-probs are given only to one whose `needs()` asks for them."""

    strategy: ClassVar[str | type[Strategy]]
    options: ClassVar[Mapping[str, Any]] = {}

    def make(
        self, *, batch: int = 4, beta: float = 10.0, goal: Goal = "maximize", initial: Candidate | None = None
    ) -> Strategy:
        kind = registry().get("strategies", self.strategy) if isinstance(self.strategy, str) else self.strategy
        context = StrategyContext(Random(1), batch, beta, goal, initial, vocabulary=50, logprobs_checked=True)
        made: Strategy = kind(convert(dict(self.options), settings_type(kind)), context)
        return made

    def drive(
        self, strategy: Strategy, change: Change = lambda child: child, *, at_once: int = 1, idle_asks: int = 0
    ) -> list[Step]:
        """Each request with its selection. Up to `at_once` are open, and are told in random order."""
        return list(_Loop(strategy, change).steps(at_once, idle_asks))

    @pytest.mark.parametrize("at_once", [1, 5])
    def test_the_same_calls_give_the_same_requests(self, at_once: int) -> None:
        first, second = (self.drive(self.make(), at_once=at_once) for _ in range(2))
        assert first == second, "resuming would fail: draw randomness only from `context.rng`"

    def test_asking_while_it_waits_changes_nothing(self) -> None:
        assert self.drive(self.make(), at_once=5) == self.drive(self.make(), at_once=5, idle_asks=3)

    def test_it_goes_on_after_every_child_fails(self) -> None:
        steps = self.drive(self.make(), _failed)
        assert any(isinstance(request, Propose | Instruct) for request, _ in steps[-10:])

    def test_it_takes_fewer_results_than_it_asked_for(self) -> None:
        strategy = self.make()
        loop = _Loop(strategy, lambda child: child)
        for _ in range(20):
            request = strategy.ask()
            assert request is not None
            loop.tell(request, loop.results(request)[:1])

    def test_minimising_mirrors_maximising(self) -> None:
        def negated(child: Candidate) -> Candidate:
            return child if child.score is None else replace(child, score=-child.score)

        assert _outline(self.drive(self.make(goal="minimize"), negated)) == _outline(self.drive(self.make()))

    @pytest.mark.parametrize("initial", [_START, _failed(_START)], ids=["valid", "failed"])
    def test_it_runs_from_a_starting_program(self, initial: Candidate) -> None:
        assert any(isinstance(request, Propose) for request, _ in self.drive(self.make(initial=initial)))

    @pytest.mark.parametrize("scale", [0.0, 1e-12, 1e12])
    def test_it_takes_any_scale_of_score_without_cases(self, scale: float) -> None:
        def scaled(child: Candidate) -> Candidate:
            return replace(child, score=child.score and child.score * scale, cases=None)

        assert len(self.drive(self.make(beta=1e6), scaled)) == _REQUESTS

    def test_it_runs_with_batches_of_one(self) -> None:
        assert len(self.drive(self.make(batch=1))) == _REQUESTS
