"""Resamples parents from everything seen, by reward over how often each was tried."""

import math
from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta

from dme_plugin import (
    Candidate,
    Evaluate,
    Needs,
    NonNegative,
    Propose,
    Request,
    Strategy,
    StrategyContext,
)

from .behaviours import Behaviours, BehaviourSettings
from .chain import scored, unanswerable
from .lines import Line, Lines
from .moves import Moves

_REQUESTS = 64  # a budget is spread over at least so many, if it allows
_ROUNDS = 24  # and over so many that wait for each other
_OPENING = 16  # the part of the budget that goes first, to fresh attempts
_SHARES = {"improve": 1.0, "combine": 0.4, "diverge": 0.7, "fresh": 0.5, "walk": 3.0}
_MODEST = 500  # samples
_RERUN_PLACES = 4
_DWINDLING = 0.1  # of a program's first gain: less than this, and it has done what it can


class ArchiveSettings(BehaviourSettings, frozen=True):
    patience: Annotated[int, Meta(ge=0)] = 8
    reruns: NonNegative = 1.0


class Archive(Strategy):
    """Keeps several lines alive, and shares its budget among the moves that pay. Needs no log-probs."""

    settings: ArchiveSettings

    def __init__(self, settings: ArchiveSettings, context: StrategyContext) -> None:
        super().__init__(settings, context)
        known = context.earlier or tuple(filter(None, [context.initial]))
        self._starts = [each for each in known if each.id <= 0]
        self._behaviours = Behaviours(settings, context.rng)
        self._lines = Lines(scored(known, context))
        for reward, candidate in scored(known, context):
            self._behaviours.add(reward, candidate)
        self._moves = Moves()
        self._open: list[tuple[Request, Line | None]] = []
        self._reruns: list[tuple[Evaluate, Line]] = []
        self._asked, self._rerun_count = context.spent, 0
        self._since_record = 0

    def needs(self) -> Needs:
        return Needs(memory=True, in_batches=False)

    def gains_by_waiting(self) -> bool:
        # Samples in flight cannot learn from each other. With cases, a large budget has room for many.
        most = max(2, self.context.budget // _ROUNDS) if self.context.budget else math.inf
        most = most if self._behaviours.have_cases else min(most, self.context.batch)
        return sum(request.n for request, _ in self._open if isinstance(request, Propose)) >= most

    def wants_evaluation(self) -> bool:
        return bool(self._reruns)

    def ask(self) -> Request:
        if self._reruns:
            self._open.append(self._reruns.pop(0))
            return self._open[-1][0]
        budget, rng = self.context.budget, self.context.rng
        n = min(self.context.batch, max(1, budget // _REQUESTS)) if budget else self.context.batch
        move = self._move()
        line: Line | None = None
        if move == "fresh":
            parents = tuple(rng.sample(self._starts, 1)) if self._starts else ()
        elif self._behaviours.have_cases:
            parents = (self._behaviours.parent(),)
        else:
            line = self._lines.pick(rng, self._progress, self.settings.visit_penalty / 2, n)
            parents = (line.walker if move == "walk" and line.walker else line.head,)
        others = [other.head for other in self._lines.ranked if line and other is not line] * (move == "combine")
        request = Propose(n, parents, move=move, examples=tuple(others[:2]))
        self._open.append((request, None if move == "diverge" else line))
        self._asked += n
        return request

    def tell(self, request: Request, results: Sequence[Candidate]) -> None:
        at = next((at for at, (asked, _) in enumerate(self._open) if asked is request), None)
        line = None if at is None else self._open.pop(at)[1]
        if isinstance(request, Propose) and request.parent and unanswerable(results):
            self._behaviours.drop(request.parent)
            self._lines.drop(request.parent)
            self._starts = [each for each in self._starts if each is not request.parent] or self._starts
        valid = scored(results, self.context)
        if line and isinstance(request, Propose) and request.move == "walk":
            line.walk(valid)
        places = [self._add(reward, child, line, request) for reward, child in valid]
        if isinstance(request, Propose):
            self._since_record = 0 if 0 in places else self._since_record + len(results)
            failed = [None] * (len(results) - len(places))
            self._moves.credit(request.move, [*places, *failed], max(32, (self.context.budget or 0) / 4))

    @property
    def _progress(self) -> float:
        return min(self._asked / self.context.budget, 1.0) if self.context.budget else 0.5

    def _move(self) -> str:
        budget = self.context.budget
        if not self._lines.ranked and not self._behaviours.have_cases:
            return "fresh"
        if not budget:
            return "improve"
        if self._asked < min(budget, _MODEST) / _OPENING + 1:
            return "fresh"
        shares = {"improve": _SHARES["improve"], "fresh": _SHARES["fresh"] * (1 - self._progress) ** 3}
        shares["fresh"] *= min(1, _MODEST / budget)  # a new line cannot catch up with long ones
        if budget >= _MODEST and not self._behaviours.have_cases:
            shares["walk"] = _SHARES["walk"]
        if self.context.memory and len(self._lines.ranked) > 1:
            shares["combine"] = _SHARES["combine"]
        if self.context.memory and self._since_record >= self.settings.patience:
            shares["diverge"] = _SHARES["diverge"] * (1 - self._progress / 2)
        return self._moves.choose(self.context.rng, shares)

    def _add(self, reward: float, child: Candidate, line: Line | None, request: Request) -> int | None:
        if child.cases or self._behaviours.have_cases:
            return self._behaviours.add(reward, child)
        place = self._lines.add(reward, child, line)
        if self.context.warm_start and place is not None and place < _RERUN_PLACES * (1 - self._progress) + 1:
            self._consider_rerun(reward, child, isinstance(request, Evaluate))
        return place

    def _consider_rerun(self, reward: float, child: Candidate, again: bool) -> None:
        """A program that improved on its start may well improve on its own result."""
        line = self._lines.headed_by(child)
        gain = (
            math.inf
            if child.start_score is None
            else reward - (self.context.log_reward(Candidate("", child.start_score)) or 0.0)
        )
        if line and not (again and line.first_gain < math.inf):
            line.first_gain = gain
        if (
            line
            and gain > 0
            and gain >= _DWINDLING * line.first_gain
            and self._rerun_count < self.settings.reruns * self._asked
        ):
            self._rerun_count += 1
            self._reruns.append((Evaluate(child), line))
