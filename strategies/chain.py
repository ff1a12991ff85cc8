"""The shape shared by strategies that keep one current candidate."""

import math
from abc import abstractmethod
from collections import deque
from collections.abc import Sequence
from typing import Any, Literal

from dme_plugin import Candidate, Propose, Request, Selection, Strategy, StrategyContext, Weight

AllFailed = Literal["stay", "first", "restart"]

_ANCESTORS = 64
_CUT_OFF_BATCHES, _CUT_OFF_REPLIES = 2, 16  # in a row


def children_of(parent: Candidate | None, n: int) -> Propose:
    return Propose(n, () if parent is None else (parent,))


def scored(candidates: Sequence[Candidate], context: StrategyContext) -> list[tuple[float, Candidate]]:
    """Those that did not fail, each after its log R."""
    return [
        (reward, each)
        for each in candidates
        if (reward := context.log_reward(each)) is not None and math.isfinite(reward)
    ]


def unanswerable(children: Sequence[Candidate]) -> bool:
    """Whether the model would not take their prompt."""
    return any(child.status in ("overflow", "refused") for child in children)


class Chain(Strategy):
    """Asks for one batch of the current candidate's children at a time.

    It steps back from a candidate that leaves the model no room to answer: on tied scores, 1/p favours long ones.
    """

    def __init__(self, settings: Any, context: StrategyContext) -> None:
        super().__init__(settings, context)
        self.current = context.initial
        self._waiting = False
        self._before: deque[Candidate | None] = deque(maxlen=_ANCESTORS)
        self._cut_off: list[int] = []  # the sizes of the latest batches, if all their replies were

    def ask(self) -> Request | None:
        if self._waiting:
            return None
        self._waiting = True
        return self.request()

    def request(self) -> Request:
        return children_of(self.current, self.context.batch)

    def tell(self, request: Request, results: Sequence[Candidate]) -> Selection | None:
        self._waiting = False
        left = self.current
        if self._is_stuck(results) and self._before and not self.needs().exact:
            self.current, weights, self._cut_off = self._before.pop(), tuple[Weight, ...](), []
        else:
            self.current, weights = self.step(results)
            if self.current is not left:
                self._before.append(left)
        return Selection(None if self.current is None else self.current.id, weights)

    def _is_stuck(self, results: Sequence[Candidate]) -> bool:
        """A prompt that only just fits is not refused: its replies are cut off instead."""
        all_cut_off = all(child.status == "cut_off" for child in results)
        self._cut_off = [*self._cut_off[-_CUT_OFF_REPLIES:], len(results)] if all_cut_off else []
        return unanswerable(results) or (
            len(self._cut_off) >= _CUT_OFF_BATCHES and sum(self._cut_off) >= _CUT_OFF_REPLIES
        )

    @abstractmethod
    def step(self, children: Sequence[Candidate]) -> tuple[Candidate | None, tuple[Weight, ...]]:
        """The next current candidate, and any weights behind the choice."""

    def after_failures(self, rule: AllFailed, children: Sequence[Candidate]) -> Candidate | None:
        """The next current candidate when no child can be chosen."""
        if rule == "restart":
            return self.context.initial
        return children[0] if rule == "first" and children else self.current
