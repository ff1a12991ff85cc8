"""What the archive holds when it has per-case results: distinct texts, grouped by how they did, within a fixed size."""

import math
from bisect import bisect_left, insort
from dataclasses import dataclass, field
from itertools import pairwise
from random import Random
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dme_plugin import Candidate, Count, NonNegative, Settings

_TOURNAMENT = 4
_FAILURE_BOOST = 5.0
_FAILURE_RATE_STEP = 0.02

Merits = NDArray[np.floating[Any]]


class BehaviourSettings(Settings, frozen=True):
    case_pressure: NonNegative = 200.0
    rank_pressure: NonNegative = 200.0
    visit_penalty: NonNegative = 2.0
    behaviours: Count = 256
    members: Count = 32


@dataclass(slots=True)
class Member:
    candidate: Candidate
    uses: int = 0


@dataclass(slots=True)
class Behaviour:
    reward: float
    cases: tuple[float, ...]
    total: float
    members: list[Member] = field(default_factory=list)

    def parent(self, rng: Random) -> Candidate:
        """Of a few random members, the one least often used."""
        member = min(rng.choices(self.members, k=_TOURNAMENT), key=lambda member: member.uses)
        member.uses += 1
        return member.candidate


class Behaviours:
    """Row i of `results`, `rewards` and `visits` describes `behaviours[i]`; later rows are spare."""

    def __init__(self, settings: BehaviourSettings, rng: Random) -> None:
        self._settings, self._capacity, self._members, self._rng = settings, settings.behaviours, settings.members, rng
        self._failure_rates = np.zeros(0)
        self.behaviours: list[Behaviour] = []
        self.results = np.zeros((0, 0))
        self.rewards = np.zeros(0)
        self.visits = np.zeros(0)
        self.cases_explain_score = True  # so far, a higher score has always meant a higher sum of cases
        self._by_key: dict[tuple[float, tuple[float, ...]], Behaviour] = {}
        self._texts: set[str] = set()
        self._ranked: list[float] = []  # the behaviours' rewards, ascending
        self._levels: list[tuple[float, float]] = []  # reward and sum of cases, ascending

    @property
    def have_cases(self) -> bool:
        return len(self._failure_rates) > 0

    def add(self, reward: float, candidate: Candidate) -> int | None:
        """Returns its place by score, if its behaviour is new."""
        if candidate.text in self._texts:
            return None
        key = reward, tuple(candidate.cases or ())
        place = None if key in self._by_key else len(self._ranked) - bisect_left(self._ranked, reward)
        members = (self._by_key.get(key) or self._open(*key)).members
        self._texts.add(candidate.text)
        if len(members) < self._members:
            members.append(Member(candidate))
        else:
            slot = self._rng.randrange(len(members))
            self._texts.remove(members[slot].candidate.text)
            members[slot] = Member(candidate)
        return place

    def drop(self, candidate: Candidate) -> None:
        """Make it a last resort."""
        for row, behaviour in enumerate(self.behaviours):
            if kept := [member for member in behaviour.members if member.candidate is not candidate]:
                behaviour.members = kept
            else:
                self.visits[row] = 1e300

    def parent(self) -> Candidate:
        rng = self._rng
        size = len(self.behaviours)
        log_weights = self._merits(size) - self._settings.visit_penalty * np.log1p(self.visits[:size])
        # The same distribution as Gumbel-max, for one random number.
        edges = np.exp(log_weights - log_weights.max()).cumsum()
        row = min(int(edges.searchsorted(rng.random() * edges[-1], side="right")), size - 1)
        self.visits[row] += 1
        self._failure_rates += _FAILURE_RATE_STEP * (1 - self.results[row] - self._failure_rates)
        return self.behaviours[row].parent(rng)

    def _merits(self, size: int) -> Merits:
        if self.cases_explain_score:
            return self._by_cases(size)
        # Half of the picks ignore the cases, so that misleading ones cannot starve the best score.
        return self._by_rank(size) + (self._by_cases(size) if self._rng.random() < 0.5 else 0.0)

    def _by_cases(self, size: int) -> Merits:
        gauss = self._rng.gauss
        weights = np.exp([gauss() for _ in range(len(self._failure_rates))])
        weights *= 1 + _FAILURE_BOOST * self._failure_rates
        merits: Merits = self.results[:size] @ (weights * self._settings.case_pressure / weights.sum())
        return merits

    def _by_rank(self, size: int) -> Merits:
        levels, ranks = np.unique(self.rewards[:size], return_inverse=True)
        return ranks * (self._settings.rank_pressure / max(len(levels) - 1, 1))

    def _open(self, reward: float, cases: tuple[float, ...]) -> Behaviour:
        if len(self.behaviours) == 2 * self._capacity:
            self._prune()
        row = len(self.behaviours)
        if row == len(self.results) or len(cases) > self.results.shape[1]:
            self._grow(row, len(cases))
        behaviour = self._by_key[reward, cases] = Behaviour(reward, cases, round(math.fsum(cases), 9))
        self.behaviours.append(behaviour)
        insort(self._ranked, reward)
        self.results[row] = 0.0  # a case that it does not report counts as failed
        self.results[row, : len(cases)] = cases
        self.rewards[row], self.visits[row] = reward, 0.0
        if self.cases_explain_score:
            self.cases_explain_score = self._keeps_order(reward, behaviour.total)
        return behaviour

    def _grow(self, row: int, width: int) -> None:
        rows = row + 1 if row == len(self.results) else 0
        self.results = np.pad(self.results, ((0, rows), (0, max(0, width - self.results.shape[1]))))
        self.rewards, self.visits = np.pad(self.rewards, (0, rows)), np.pad(self.visits, (0, rows))
        self._failure_rates = np.pad(self._failure_rates, (0, self.results.shape[1] - len(self._failure_rates)))

    def _keeps_order(self, reward: float, total: float) -> bool:
        levels = self._levels
        at = bisect_left(levels, (reward, total))
        if levels[at : at + 1] == [(reward, total)]:
            return True
        levels.insert(at, (reward, total))
        near = levels[max(0, at - 1) : at + 2]
        return all(low[0] < high[0] and low[1] < high[1] for low, high in pairwise(near))

    def _prune(self) -> None:
        """Keep the best on each case, in up to half of the room, and fill the rest with the best by score."""
        size = len(self.behaviours)
        order = size - 1 - np.argsort(-self.rewards[:size][::-1], kind="stable")  # the newer of equals first
        champions = order[np.unique(self.results[order].argmax(axis=0))][: self._capacity // 2]
        kept = list(dict.fromkeys([*champions.tolist(), *order.tolist()]))[: self._capacity]
        for column in self.results, self.rewards, self.visits:
            column[: len(kept)] = column[kept]
        self.behaviours = [self.behaviours[row] for row in kept]
        self._by_key = {(each.reward, each.cases): each for each in self.behaviours}
        self._texts = {member.candidate.text for each in self.behaviours for member in each.members}
        self._levels = sorted({(each.reward, each.total) for each in self.behaviours})
        self._ranked = sorted(each.reward for each in self.behaviours)
