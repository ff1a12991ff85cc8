"""Shares a budget among ways to ask for a child, by what each has been paying."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from random import Random


class Moves:
    def __init__(self) -> None:
        self._tried: dict[str, float] = defaultdict(float)
        self._paid: dict[str, float] = defaultdict(float)

    def choose(self, rng: Random, shares: Mapping[str, float]) -> str:
        """Each move's share is scaled by what it paid, against what its samples would have paid on average."""
        usual = sum(self._paid.values()) / (sum(self._tried.values()) or 1)
        weights = [
            share * ((self._paid[move] + 1) / (self._tried[move] * usual + 1)) ** 2 for move, share in shares.items()
        ]
        return rng.choices(list(shares), weights)[0]

    def credit(self, move: str, places: Sequence[int | None], horizon: float) -> None:
        """A child pays by its place among those held, if it was a gain. `horizon` samples are remembered."""
        fading = (1 - 1 / horizon) ** len(places)
        for counts in self._tried, self._paid:
            for each in counts:
                counts[each] *= fading
        self._tried[move] += len(places)
        self._paid[move] += sum(1 / (1 + place) for place in places if place is not None)
