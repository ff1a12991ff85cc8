"""What the archive holds when all it has is one score: the best of each line of descent."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from random import Random

from dme_plugin import Candidate

from .weights import draw

_KEPT = 16
_PRESSURE = 1.5, 6.0  # on a line's place, at the start of the budget and at its end


@dataclass(eq=False)
class Line:
    reward: float
    head: Candidate
    fruitless: int = 0  # samples asked of it since it last gained
    first_gain: float = math.inf  # that its head made on a start


class Lines:
    def __init__(self, earlier: Iterable[tuple[float, Candidate]]) -> None:
        self.ranked: list[Line] = []  # best first
        line_of: dict[int | None, Line | None] = {}
        for reward, candidate in earlier:
            # The children of a starting program are attempts of their own.
            line = line_of.get(candidate.parent) if (candidate.parent or 0) > 0 else None
            self.add(reward, candidate, line)
            line_of[candidate.id] = line or self.headed_by(candidate)

    def headed_by(self, candidate: Candidate) -> Line | None:
        return next((line for line in self.ranked if line.head is candidate), None)

    def add(self, reward: float, candidate: Candidate, line: Line | None) -> int | None:
        """Take a child of a line, or the first of a new one. Returns its place if it is a gain."""
        if line and reward <= line.reward:
            if reward == line.reward:  # drifting along a plateau may find its edge
                line.head = candidate
            return None
        if any(other.head.text == candidate.text and other.reward >= reward for other in self.ranked):
            return None
        line = line or Line(reward, candidate)
        line.reward, line.head, line.fruitless = reward, candidate, 0
        others = [other for other in self.ranked if other is not line]
        place = sum(other.reward >= reward for other in others)
        self.ranked = [*others[:place], line, *others[place:]][:_KEPT]
        return place

    def drop(self, line: Line | None) -> None:
        self.ranked = [other for other in self.ranked if other is not line]

    def pick(self, rng: Random, progress: float, penalty: float, n: int) -> Line:
        """By its place, which counts for more as the budget goes, and by how long it has been tried in vain."""
        pressure = _PRESSURE[0] + progress * (_PRESSURE[1] - _PRESSURE[0])
        costs = [
            pressure * math.log1p(at) + penalty * math.log1p(line.fruitless / 4) for at, line in enumerate(self.ranked)
        ]
        line = self.ranked[draw(rng, [-cost for cost in costs])]
        line.fruitless += n
        return line
