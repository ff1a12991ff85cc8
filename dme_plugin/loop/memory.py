"""What a chain's prompts recall of its search so far."""

import math
import re
from collections import deque
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

from msgspec.structs import replace

from ..journal.best import rank
from ..seams.strategy import SIGN, Candidate, Propose, Request, StrategyContext

_EXAMPLES, _ATTEMPTS = 2, 3
_GOOD, _PARENTS = 16, 256  # how many are remembered
_ALIKE = 0.7  # the share of their pairs of words that two variants of one program have in common
_WORD = re.compile(r"\w+|\S")


class Memory:
    def __init__(self, context: StrategyContext) -> None:
        self._goal = context.goal
        self._good: list[Candidate] = []  # best first, one for each score
        self._attempts: dict[int | None, deque[Candidate]] = {}  # by parent, the latest last
        self._keep_good(context.earlier)

    def observe(self, request: Request, results: Sequence[Candidate]) -> None:
        self._keep_good(results)
        if isinstance(request, Propose):
            parent = request.parent
            tried = self._attempts.pop(parent.id if parent else None, None) or deque(maxlen=_ATTEMPTS)
            tried.extend(child for child in results if (child.text or child.feedback) and self._is_vain(child, parent))
            self._attempts[parent.id if parent else None] = tried
            if len(self._attempts) > _PARENTS:
                del self._attempts[next(iter(self._attempts))]

    def recall(self, request: Propose) -> Propose:
        """A request with no parent is a fresh attempt, and sees no good program."""
        parent = request.parent
        return replace(
            request,
            examples=request.examples or (self._different_from(request.parents) if parent else ()),
            attempts=request.attempts or tuple(self._attempts.get(parent.id if parent else None, ())),
            best_score=self._good[0].score if self._good else None,
        )

    def _is_vain(self, child: Candidate, parent: Candidate | None) -> bool:
        if child.score is None:
            return child.status not in ("overflow", "refused", "broken")  # which the model cannot mend
        return parent is not None and parent.score is not None and SIGN[self._goal] * (child.score - parent.score) <= 0

    def _keep_good(self, candidates: Sequence[Candidate]) -> None:
        sign, full = SIGN[self._goal], len(self._good) == _GOOD
        least = sign * (self._good[-1].score or 0.0) if full else -math.inf
        if valid := {each.id: each for each in candidates if each.score is not None and sign * each.score > least}:
            pool = [*(each for each in self._good if each.id not in valid), *valid.values()]
            pool.sort(key=lambda each: rank(self._goal, each.id, each.score or 0.0))
            self._good = [pool[0], *(b for a, b in pairwise(pool) if a.score != b.score)][:_GOOD]

    def _different_from(self, parents: tuple[Candidate, ...]) -> tuple[Candidate, ...]:
        shown = list(parents)
        for good in self._good:
            if len(shown) < len(parents) + _EXAMPLES and not any(alike(good.text, each.text) for each in shown):
                shown.append(good)
        return tuple(shown[len(parents) :])


def alike(first: str, second: str) -> bool:
    """Whether two texts are variants of one."""
    one, other = _word_pairs(first), _word_pairs(second)
    return (common := len(one & other)) >= _ALIKE * (len(one) + len(other) - common)


@lru_cache(maxsize=64)
def _word_pairs(text: str) -> frozenset[tuple[str, str]]:
    return frozenset(pairwise(["", *_WORD.findall(text)]))
