"""What "the best" means, for the loop and for all that reads a run."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from ..seams.strategy import SIGN, Goal

Scored = tuple[int, float]  # a sample's id and score
# An `exact` score needs no repeat, a `repeatable` one came again, and a noisy one is `confirmed` by its interval.
Certainty = Literal["exact", "repeatable", "confirmed", "unconfirmed"]


class Measured(Struct, frozen=True):
    score: float
    interval: tuple[float, float] | None = None
    holdout: float | None = None
    holdout_failed: bool = False  # in any of its tries

    def describe(self) -> str:
        text = (
            "{:.6g}, 95% interval {:.6g} to {:.6g}".format(self.score, *self.interval)
            if self.interval
            else repr(self.score)
        )
        held_out = [f"{self.holdout:.10g}"] if self.holdout is not None else []
        held_out += ["FAILED"] * self.holdout_failed
        return f"{text}; held out {' or '.join(held_out)}" if held_out else text


class Best(Struct, frozen=True):
    score: float  # under noise, the mean of evaluations that played no part in choosing it
    text: str
    id: int
    interval: tuple[float, float] | None = None  # 95%, under noise
    holdout: float | None = None
    metrics: dict[str, float] = {}
    certainty: Certainty = "unconfirmed"
    start: Measured | None = None  # the best starting program
    beats_start: bool | None = None  # under noise, whether it clearly does
    holdout_failed: bool = False

    @property
    def measured(self) -> Measured:
        return Measured(self.score, self.interval, self.holdout, self.holdout_failed)

    def caveat(self) -> str:
        """What a reader must know beside the score, if anything."""
        if self.holdout_failed:
            return "It failed on the held-out settings, so do not rely on it beyond what the search tested."
        if self.id <= 0:
            return "No sample beat the start."
        if self.certainty == "unconfirmed":
            return "Unconfirmed: it was picked for this score, which may be partly luck."
        if self.beats_start is None:
            return ""
        return f"It is {'' if self.beats_start else 'not '}clearly better than the start."


def rank(goal: Goal, number: int, score: float) -> tuple[float, float]:
    """The lowest is the best: the best score, and of equals the earliest. Starting programs count down from 0."""
    return -SIGN[goal] * score, number if number > 0 else 1 / (number - 1)


def records(goal: Goal, scores: Iterable[tuple[int, float | None]], best: Best | None = None) -> list[Scored]:
    """Of scores in order of id, those that beat all before them. They end at `best`: any above it were luck."""
    found: list[Scored] = []
    for number, score in scores:
        if score is None or (
            best and (number > best.id or rank(goal, number, score) < rank(goal, best.id, best.score))
        ):
            continue
        if not found or rank(goal, number, score) < rank(goal, *found[-1]):
            found.append((number, score))
    return found
