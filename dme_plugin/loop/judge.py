"""Gets each sample its outcome, evaluating a text only once."""

import asyncio
from collections import OrderedDict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from hashlib import blake2b

from msgspec.structs import replace

from ..journal.format import INITIAL_ID, Sample
from ..journal.writer import Journal
from ..seams.evaluator import Executor, Outcome
from ..spec import RunSpec
from .guards import checked_outcome
from .ledger import Ledger

DEFAULT_MAX_LENGTH = 40_000
_PREFIXES_REMEMBERED = 2**17


class Judge:
    def __init__(self, spec: RunSpec, executor: Executor, journal: Journal, ledger: Ledger) -> None:
        self._executor = executor
        self._journal = journal
        self._ledger = ledger
        self._cache = spec.search.cache
        self._max_length = spec.search.max_length or max(DEFAULT_MAX_LENGTH, 2 * len(spec.problem.initial or ""))
        self._first_with = journal.digests() if self._cache else {}
        self._prefix_scores: OrderedDict[bytes, float | None] = OrderedDict()
        self._under_way: dict[bytes, asyncio.Event] = {}

    async def outcome(self, sample: Sample) -> Outcome:
        if sample.proposal.failure:
            return self._record(sample, None, Outcome(sample.proposal.failure, feedback=sample.proposal.feedback))
        if sample.id != INITIAL_ID and (refusal := self._too_long(sample.text)):
            return self._record(sample, None, refusal)
        if not self._cache:
            return self._record(sample, None, await self._evaluate(sample.text))
        async with self._alone_with(sample.text) as digest:
            if (first := self._first_with.get(digest)) is not None:
                self._journal.link_outcome(sample.id, first)
                return self._journal.outcome(first)
            outcome = self._record(sample, digest, await self._evaluate(sample.text))
            self._first_with[digest] = sample.id
            return outcome

    async def draft(self, text: str) -> Outcome:
        """The outcome of a text that is not a sample, and so is not journalled."""
        return self._too_long(text) or await self._evaluate(text)

    async def prefix_score(self, text: str) -> float | None:
        """A draft's score. The starts of replies recur, so the most recently used are remembered."""
        if not self._cache:
            return (await self.draft(text)).score
        scores = self._prefix_scores
        async with self._alone_with(text) as digest:
            scores[digest] = scores.pop(digest) if digest in scores else (await self.draft(text)).score
            if len(scores) > _PREFIXES_REMEMBERED:
                scores.popitem(last=False)
            return scores[digest]

    @asynccontextmanager
    async def _alone_with(self, text: str) -> AsyncIterator[bytes]:
        """Waits for any evaluation of the same text, and gives its digest."""
        digest = blake2b(text.encode(), digest_size=16).digest()
        while digest in self._under_way:
            await self._under_way[digest].wait()
        self._under_way[digest] = asyncio.Event()
        try:
            yield digest
        finally:
            self._under_way.pop(digest).set()

    async def _evaluate(self, text: str) -> Outcome:
        return checked_outcome(await self._executor.evaluate(text))

    def _too_long(self, text: str) -> Outcome | None:
        if len(text) <= self._max_length:
            return None
        return Outcome("too_long", feedback=f"It has {len(text)} characters; the limit is {self._max_length}.")

    def _record(self, sample: Sample, digest: bytes | None, outcome: Outcome) -> Outcome:
        if outcome.construction is not None and not self._ledger.could_be_best(outcome.score):
            outcome = replace(outcome, construction=None)
        self._journal.add_outcome(sample.id, digest, outcome)
        return outcome
