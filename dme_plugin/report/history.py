"""What a run did, in the numbers that the page's parts share."""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from msgspec import Struct

from ..journal.best import records
from ..journal.format import INITIAL_ID, Asked, Evaluation, Told
from ..journal.outline import OutlineReader, Row
from ..journal.result import Result, summarize
from ..seams.strategy import SIGN, Selection, Weight
from ..spec import RunSpec

_LARGEST = 1e150  # keeps differences and sums of scores finite
_NOISE = 1e-9  # scores this close, relative to their size, differ by rounding alone


class Choice(Struct, frozen=True, gc=False):
    """One draw among two or more weighted children. Gaps are in score, below the batch's best."""

    at: int  # the batch's first sample
    children: int
    ess: float
    reward: float  # each term's spread over the batch, in nats
    rarity: float
    prior: float
    passed_over: bool  # the pick scored worse than hill climbing's
    tied: bool  # the pick was one of several with the best score and unequal weights
    runner_up: float  # the second-best score's gap; 0 if all are equal
    weighted_gap: float  # expected of a pick by the weights
    random_gap: float  # expected of a pick at random


@dataclass(frozen=True)
class History:
    spec: RunSpec
    result: Result
    entries: dict[int, Row]
    signed_scores: dict[int, float]  # so that higher is better
    # By the restarts before it and the chain: a step's last sample, and the candidate current after it.
    states: dict[tuple[int, int], list[tuple[int, int]]]
    choices: list[Choice]
    weighed: int  # the steps with at least one weighted child
    later: list[Evaluation]
    moves: dict[int | None, str]  # by request
    restarts: list[int]  # the first request of each new set of chains
    weights: dict[int, Weight]

    @property
    def sign(self) -> int:
        return SIGN[self.spec.problem.goal]

    @property
    def best_start(self) -> int:
        starts = [number for number in self.signed_scores if number <= INITIAL_ID]
        return max(starts[::-1], key=self.signed_scores.__getitem__, default=INITIAL_ID)

    @property
    def failed_holdout(self) -> bool:
        best = self.result.best
        return any(best and (e.sample, e.purpose, e.outcome.score) == (best.id, "holdout", None) for e in self.later)

    @cached_property
    def finished(self) -> list[Row]:
        """The answers that have an outcome."""
        return [e for e in self.entries.values() if e.status not in ("initial", "pending", "instruction")]

    @cached_property
    def failures(self) -> Counter[str]:
        return Counter(entry.status for entry in self.finished if entry.status != "ok")

    @cached_property
    def repeats(self) -> int:
        return sum(entry.repeat for entry in self.finished)

    @cached_property
    def examples(self) -> dict[str, int]:
        """The first sample of each status."""
        return {entry.status: entry.id for entry in reversed(self.finished)}

    @cached_property
    def records(self) -> list[int]:
        """The samples that beat every earlier one."""
        best = self.result.best
        if best and best.start and self.sign * best.start.score > self.sign * best.score:
            return [self.best_start]  # measured afresh, the winner fell behind it
        scores = ((number, entry.score) for number, entry in self.entries.items())
        return [number for number, _ in records(self.spec.problem.goal, scores, best)]

    @cached_property
    def lineage(self) -> list[int]:
        """The best candidate's first ancestor, and each generation down to itself."""
        line: list[int] = []
        number = self.result.best.id if self.result.best else None
        while number in self.entries and len(line) < len(self.entries):
            line.append(number)
            number = self.entries[number].parent
        return line[::-1]

    @cached_property
    def rerun(self) -> set[int]:
        """The first samples with the texts that were run again from their own values."""
        return {self.entries[each.sample].twin for each in self.later if each.purpose == "continuation"}

    def own_score(self, row: Row) -> float | None:
        """Without what reruns added."""
        return row.first_score if row.twin in self.rerun else row.score

    @cached_property
    def gains(self) -> dict[int, tuple[float | None, float]]:
        """By how much each record raised the best: by itself (None if it took reruns), and in all."""
        gains: dict[int, tuple[float | None, float]] = {}
        before = None
        for number in self.records:
            score = self.own_score(self.entries[number])
            own = self.signed_scores[number] if score is None else bounded(self.sign * score)
            base = own if before is None else before
            gains[number] = (own - base if before is None or own > base else None), self.signed_scores[number] - base
            before = self.signed_scores[number]
        return gains


def bounded(value: float) -> float:
    return -_LARGEST if value < -_LARGEST else _LARGEST if value > _LARGEST else value


def read_history(journal: OutlineReader) -> History:
    spec, entries = journal.spec, journal.outline()
    sign = SIGN[spec.problem.goal]
    signed_scores = {
        number: bounded(sign * entry.score) for number, entry in entries.items() if entry.score is not None
    }
    states: dict[tuple[int, int], list[tuple[int, int]]] = {}
    restarts = sorted({change.request for change in journal.changes if change.restart})
    choices, weighed, weights = [], 0, dict[int, Weight]()
    moves, requests = dict[int | None, str](), dict[int, Asked]()
    for event in journal.events():
        if not isinstance(event, Told):
            requests[event.request] = event
            if event.move:
                moves[event.request] = event.move
            continue
        if not (asked := requests.pop(event.request, None)) or not (selection := event.selection):
            continue
        if selection.state in signed_scores:
            last = asked.first + (asked.n - 1) * spec.search.chains
            states.setdefault((bisect_right(restarts, asked.request), asked.chain), []).append((last, selection.state))
        weighed += bool(selection.weights)
        weights |= {weight.id: weight for weight in selection.weights}
        if len(selection.weights) > 1 and all(weight.id in signed_scores for weight in selection.weights):
            choices.append(_choice(asked.first, selection, signed_scores))
    choices.sort(key=lambda choice: choice.at)
    later = list(journal.later_evaluations())
    return History(
        spec, summarize(journal), entries, signed_scores, states, choices, weighed, later, moves, restarts, weights
    )


def _choice(at: int, selection: Selection, signed_scores: Mapping[int, float]) -> Choice:
    weights = selection.weights
    top = max(signed_scores[weight.id] for weight in weights)
    gaps = {weight.id: top - signed_scores[weight.id] for weight in weights}
    real = [gap if gap > _NOISE * abs(top) else 0.0 for gap in gaps.values()]
    shares = _normalised([weight.total for weight in weights])
    picked = (
        0.0 if selection.state is None else top - signed_scores.get(selection.state, top)
    )  # it may be an earlier one
    leaders = {weight.id: weight.total for weight in weights if not gaps[weight.id]}
    return Choice(
        at=at,
        children=len(weights),
        ess=1 / sum(share * share for share in shares),
        reward=_spread([weight.reward for weight in weights]),
        rarity=_spread([weight.rarity for weight in weights]),
        prior=_spread([weight.prior for weight in weights]),
        passed_over=picked > 0,
        tied=selection.state in leaders and len(set(leaders.values())) > 1,
        runner_up=min(filter(None, real), default=0.0),
        weighted_gap=sum(share * gap for share, gap in zip(shares, real, strict=True)),
        random_gap=sum(real) / len(real),
    )


def _normalised(log_weights: Sequence[float]) -> list[float]:
    top = max(log_weights)
    weights = [math.exp(value - top) for value in log_weights]
    total = sum(weights)
    return [weight / total for weight in weights]


def _spread(values: Sequence[float]) -> float:
    return bounded(max(values) - min(values))
