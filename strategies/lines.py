"""What the archive holds when all it has is one score: the best of each line of descent."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from operator import itemgetter
from random import Random

from dme_plugin import Candidate

from .weights import draw

_KEPT = 16
_LONGEST_WALK = 32
_PRESSURE = 1.5, 6.0  # on a line's place, at the start of the budget and at its end


@dataclass(eq=False)
class Line:
    reward: float
    head: Candidate
    fruitless: int = 0  # samples asked of it since it last gained
    steps: int = 0  # of its walk
    first_gain: float = math.inf  # that its head made on a start
    walker: Candidate | None = None  # the best child of its last step downhill

    def walk(self, children: Sequence[tuple[float, Candidate]]) -> None:
        """Follow the best child, even downhill, which can cross a valley. A long walk with no gain begins again."""
        self.steps += 1
        lost = not children or self.steps % _LONGEST_WALK == 0
        self.walker = None if lost else max(children, key=itemgetter(0))[1]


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
        line.reward, line.head, line.walker, line.fruitless, line.steps = reward, candidate, None, 0, 0
        others = [other for other in self.ranked if other is not line]
        place = sum(other.reward >= reward for other in others)
        self.ranked = [*others[:place], line, *others[place:]][:_KEPT]
        return place

    def drop(self, head: Candidate) -> None:
        self.ranked = [line for line in self.ranked if line.head is not head]

    def pick(self, rng: Random, progress: float, penalty: float, n: int) -> Line:
        """By its place, which counts for more as the budget goes, and by how long it has been tried in vain."""
        pressure = _PRESSURE[0] + progress * (_PRESSURE[1] - _PRESSURE[0])
        costs = [
            pressure * math.log1p(at) + penalty * math.log1p(line.fruitless / 4) for at, line in enumerate(self.ranked)
        ]
        line = self.ranked[draw(rng, [-cost for cost in costs])]
        line.fruitless += n
        return line
