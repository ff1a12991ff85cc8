"""Asks and tells the chains' strategies, numbers their samples, and brings them back from the journal."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Sequence
from hashlib import blake2b
from random import Random

from msgspec.structs import replace

from ..errors import PluginError
from ..journal.best import rank
from ..journal.format import Asked, Change, RequestKind, Told
from ..journal.reader import JournalReader
from ..seams.strategy import (
    Candidate,
    Evaluate,
    Instruct,
    Propose,
    Request,
    Rescore,
    Selection,
    Strategy,
    StrategyContext,
    Train,
)
from .guards import checked_selection
from .memory import Memory

_KINDS: dict[type, RequestKind] = {
    Propose: "propose",
    Instruct: "instruct",
    Rescore: "rescore",
    Evaluate: "evaluate",
    Train: "train",
}
_HANDED_OVER = 512  # of a run's best candidates, to a strategy that begins anew


def derive_seed(*position: object) -> int:
    """A seed below 2**30 that depends on where it is used, and not on what ran before."""
    return int.from_bytes(blake2b(repr(position).encode(), digest_size=4).digest()) >> 2


@dataclasses.dataclass
class OpenRequest:
    """One that has been asked and not yet told."""

    asked: Asked
    ids: range
    request: Request | None = None  # as its strategy made it; None if no strategy awaits it
    shown: Propose | Instruct | None = None  # what the agent gets, with any memory


class Chains:
    """The chains take sample ids in turn, so each has an equal share of any budget, whichever runs faster.

    While `stale`, there are no strategies: the journal's open requests are finished first, and then `restart` is due.
    """

    def __init__(
        self, journal: JournalReader, make: Callable[[StrategyContext], Strategy], shared: StrategyContext
    ) -> None:
        self._journal, self._make, self._shared = journal, make, shared
        self._search = journal.spec.search
        self._count = self._search.chains
        self._strategies: list[Strategy] = []
        self._memories: list[Memory] = []
        self._next_id = list(range(1, self._count + 1))
        self._steps = [0] * self._count
        self._states: dict[int, int] = {}  # each chain's current candidate, if it keeps one
        self._open_by_chain: Counter[int] = Counter()
        self.open: dict[int, OpenRequest] = {}
        self._known: int | None = None  # until the first request after a restart records it
        self.requests = 0
        self.updates = 0  # of the model, asked for so far

    @property
    def stale(self) -> bool:
        return not self._strategies

    def ask(self, chain: int, unspent: int) -> OpenRequest | None:
        room = min(len(range(self._next_id[chain], self._search.samples + 1, self._count)), unspent)
        strategy = self._strategies[chain]
        waits = self._search.concurrency is None and self._open_by_chain[chain] and strategy.gains_by_waiting()
        if (room <= 0 or waits) and not strategy.wants_evaluation():
            return None
        if (request := self._ask(chain, self._search.samples)) is None:
            return None
        opened = self._open(self._describe(chain, request, room))
        self._attach(opened, request)
        return opened

    def tell(self, opened: OpenRequest, results: Sequence[Candidate]) -> Selection | None:
        chain, selection = opened.asked.chain, None
        if request := opened.request:
            selection = checked_selection(self._strategies[chain].tell(request, results))
            if self._memories:
                self._memories[chain].observe(request, results)
        self._close(opened.asked, selection)
        return selection

    def replay(self, changes: Sequence[Change]) -> bool:
        """Bring the strategies to where the journal ends. False if they do not ask what it says that they did."""
        since = max((change.request for change in changes if change.restart), default=0)
        still_open, matches = self._journal.open_requests(), True
        for event in self._journal.events():
            if isinstance(event, Told):
                matches = self._tell_again(event) and matches
            else:
                if event.request == since:
                    self.restart(changes, event.known or 0)
                matches = self._ask_again(event, event.request in still_open) and matches
            if not matches:
                self._strategies, self._memories = [], []
        if self.stale:
            for opened in self.open.values():
                opened.request, opened.shown = None, self._as_recorded(opened.asked)
        return matches

    def restart(self, changes: Sequence[Change], known: int | None = None) -> None:
        """Make strategies that go on from the starting programs, or from the run's candidates if it has any."""
        self._known = self._journal.last_evaluation() if known is None else known
        found = self._journal.leaders(_HANDED_OVER, self.requests, self._known)
        earlier = tuple(sample.candidate() for sample in sorted(found, key=lambda each: (each.id > 0, abs(each.id))))
        valid = [each for each in earlier if each.score is not None]
        ranked = sorted(valid, key=lambda each: rank(self._shared.goal, each.id, each.score or 0.0)) or earlier
        if any("strategy" in change.settings for change in changes if change.request == self.requests):
            self._states.clear()
        contexts = []
        for chain in range(self._count):
            state = self._journal.sample(self._states[chain]) if chain in self._states else None
            initial = state.candidate() if state else ranked[chain % len(ranked)] if ranked else None
            rng = Random(f"{self._search.seed}/{chain}" + f"/{self.requests}" * bool(self.requests))
            spent = (self._next_id[chain] - 1) // self._count
            contexts.append(dataclasses.replace(self._shared, rng=rng, initial=initial, earlier=earlier, spent=spent))
        self._strategies = [self._make(context) for context in contexts]
        self._memories = [Memory(context) for context in contexts if context.memory]

    def _ask(self, chain: int, budget: int) -> Request | None:
        strategy = self._strategies[chain]
        if strategy.context.budget != (share := len(range(chain, budget, self._count))):
            strategy.context = dataclasses.replace(strategy.context, budget=share)
        request = strategy.ask()
        if request is not None and (type(request) not in _KINDS or getattr(request, "n", 1) < 1):
            raise PluginError(f"{type(strategy).__name__}.ask returned {request!r:.200}")
        return request

    def _describe(self, chain: int, request: Request, room: int) -> Asked:
        parents = [request.candidate] if isinstance(request, Evaluate) else getattr(request, "parents", ())
        return Asked(
            self.requests,
            chain,
            self._steps[chain],
            _KINDS[type(request)],
            self._next_id[chain],
            min(getattr(request, "n", 0), room),
            tuple(parent.id for parent in parents),
            getattr(request, "move", ""),
            getattr(request, "instruction", None),
            self._search.samples,
            self.updates + 1 if isinstance(request, Train) else None,
            self._known,
        )

    def _open(self, asked: Asked) -> OpenRequest:
        ids = range(asked.first, asked.first + asked.n * self._count, self._count)
        self.open[asked.request] = opened = OpenRequest(asked, ids)
        self._open_by_chain[asked.chain] += 1
        self._next_id[asked.chain] = ids.stop
        self._steps[asked.chain] += asked.kind == "propose"
        self.requests, self._known = self.requests + 1, None
        self.updates = asked.update or self.updates + (asked.kind == "train")
        return opened

    def _attach(self, opened: OpenRequest, request: Request) -> None:
        opened.request = request
        if isinstance(request, Propose) and self._memories:
            opened.shown = self._memories[opened.asked.chain].recall(request)
        elif isinstance(request, Propose | Instruct):
            opened.shown = request

    def _close(self, asked: Asked, selection: Selection | None) -> None:
        del self.open[asked.request]
        self._open_by_chain[asked.chain] -= 1
        if selection and selection.state is not None:
            self._states[asked.chain] = selection.state

    def _ask_again(self, asked: Asked, stays_open: bool) -> bool:
        if asked.request != self.requests:
            raise self._journal.damaged(f"request {self.requests} is missing")
        opened = self._open(asked)
        if self.stale:
            return True
        if (request := self._ask(asked.chain, asked.budget or self._search.samples)) is None:
            return False
        opened.request, again = request, self._describe(asked.chain, request, asked.n)
        if stays_open:
            self._attach(opened, request)
        return (again.kind, again.n, again.parents) == (asked.kind, asked.n, asked.parents)

    def _tell_again(self, told: Told) -> bool:
        if not (opened := self.open.get(told.request)):
            raise self._journal.damaged(f"request {told.request} is missing")
        ids = opened.asked.parents if opened.asked.kind == "evaluate" else opened.ids
        if len(samples := self._journal.as_told(ids, told)) != len(ids):
            raise self._journal.damaged(f"samples of request {told.request} are missing")
        matches = all(sample.outcome for sample in samples)  # unless a fault withdrew their results
        if self.stale or not matches:
            self._close(opened.asked, told.selection)
            return matches or self.stale
        results = [sample.candidate() for sample in samples]
        if isinstance(opened.request, Rescore):
            results = [replace(opened.request.candidate, logprob=told.logprob)]
        self.tell(opened, results)
        return True

    def _as_recorded(self, asked: Asked) -> Propose | Instruct | None:
        """Enough of a request to buy its samples."""
        parents = tuple(sample.candidate() for number in asked.parents if (sample := self._journal.sample(number)))
        if asked.kind == "propose":
            return Propose(asked.n, parents, asked.instruction, asked.move)
        return Instruct(asked.n, parents) if asked.kind == "instruct" else None
