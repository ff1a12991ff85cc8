"""Gets samples their outcomes and appends them to the journal. A text is evaluated once from each start."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Awaitable, Iterable
from contextvars import ContextVar
from typing import TypeVar

from msgspec.structs import replace

from ..errors import DMEError
from ..journal.format import Purpose, Sample, Start, digest
from ..journal.writer import Journal
from ..seams.evaluator import Executor, Outcome
from ..seams.strategy import SIGN
from .faults import FaultCheck
from .guards import checked_outcome
from .leaders import Leaders

T = TypeVar("T")

DEFAULT_MAX_LENGTH = 40_000
_PREFIXES_REMEMBERED = 2**17
MAY_NOT_RECUR = frozenset({"timeout", "crash", "memory", "process_limit"})

drafts_parent: ContextVar[int | None] = ContextVar("drafts_parent", default=None)  # of the request being served


class Evaluation:
    def __init__(self, executor: Executor, journal: Journal, faults: FaultCheck, leaders: Leaders) -> None:
        self.executor, self._journal, self._faults, self.leaders = executor, journal, faults, leaders
        spec = journal.spec
        self._sign, self._cache = SIGN[spec.problem.goal], spec.search.cache
        self.warm_start = executor.evaluator.warm_start
        longest_start = max(map(len, [spec.problem.initial or "", *spec.problem.more_initial]))
        self._max_length = spec.search.max_length or max(DEFAULT_MAX_LENGTH, 2 * longest_start)
        self._shared = journal.shareable() if self._cache else {}
        self._prefix_scores: OrderedDict[bytes, float | None] = OrderedDict()
        self._under_way: dict[bytes, asyncio.Event | None] = {}
        self._fault: DMEError | None = None

    async def first(self, sample: Sample) -> Sample:
        """The sample with its outcome."""
        start, proposal = self._start_after(sample.parent), sample.proposal
        if proposal.failure:
            return self._record(sample, Outcome(proposal.failure, feedback=proposal.feedback), start)
        if sample.request is not None and (refusal := self._too_long(sample.text)):
            return self._record(sample, refusal, start)
        if not self._cache:
            return await self._evaluate_first(sample, start, None)
        key = await self._claim(sample.text, start)
        try:
            return self._share(sample, key) or await self._evaluate_first(sample, start, key)
        finally:
            self._release(key)

    async def starting_program(self, sample: Sample, value: bytes | None) -> Sample:
        """One that comes with a value is not run, if the value still scores."""
        if value:
            start = Start(self._journal.add_blob(value), None)
            if (outcome := await self.run(None, start)).score is not None:
                return self._record(sample, outcome, start)
        return await self.first(sample)

    async def again(self, sample: Sample, purpose: Purpose) -> Sample:
        """Evaluate a sample once more. Returns it as it then stands: as a failure, if it fails more than it works."""
        continued = purpose == "continuation"
        start = self._start_after(sample.id) if continued else sample.start
        outcome = await self.run(sample.text, start)
        if not continued and (outcome.score is None or (sample.score and not outcome.score and not self.leaders.noisy)):
            await self._withdrawing(self._faults.check_controls(self.run, outcome.status, but=sample))
        sample = self._journal.sample(sample.id) or sample  # it may have been evaluated meanwhile
        assert sample.first is not None
        if continued:
            score = outcome.score
            stands = score is not None and (sample.score is None or self._sign * (score - sample.score) > 0)
        elif sample.score is None:
            score, stands = None, False
        else:
            score = self.leaders.mean_with(sample, outcome, purpose)
            stands = score is not None or self.leaders.mostly_fails(sample)
        number = self._journal.add_evaluation(sample, purpose, outcome if stands else _bare(outcome), score, start)
        if stands:
            self._journal.set_standing(sample.first, number)
            sample = replace(sample, outcome=replace(_bare(outcome), score=score), evaluation=number, start=start)
            self.leaders.update(sample, continued)
        return sample

    async def held_out(self, sample: Sample, executor: Executor | None) -> Outcome:
        """Its outcome under the held-out settings, which never stands for it."""
        outcome = _bare(await self.run(sample.text, sample.start, executor))
        self._journal.add_evaluation(sample, "holdout", outcome, outcome.score, sample.start)
        return outcome

    async def draft(self, text: str) -> Outcome:
        """The outcome of a text that is not a sample, and so is not recorded."""
        return self._too_long(text) or await self.run(text, self._start_after(drafts_parent.get()))

    async def prefix_score(self, text: str) -> float | None:
        """A draft's score. The starts of replies recur, so the most recently used are remembered."""
        if not self._cache:
            return (await self.draft(text)).score
        scores, key = self._prefix_scores, await self._claim(text, None)
        try:
            score = scores[key] = scores.pop(key) if key in scores else (await self.draft(text)).score
        finally:
            self._release(key)
        if len(scores) > _PREFIXES_REMEMBERED:
            scores.popitem(last=False)
        return score

    async def run(self, text: str | None, start: Start | None, executor: Executor | None = None) -> Outcome:
        """Once one evaluation has met a fault, no other's result is believed. No text scores the start itself."""
        executor, began = executor or self.executor, time.monotonic()
        try:
            if not self._fault:
                if start:  # an empty program, such as the empty patch, must not be taken for none
                    work = executor.evaluate_from("" if text is None else text or "\n", self._journal.blob(start.key))
                else:
                    work = executor.evaluate(text or "")
                outcome = checked_outcome(await work, time.monotonic() - began)
                self._faults.check_files()
        except DMEError as error:
            self._fault = self._fault or error
        if self._fault:
            raise self._fault
        return outcome

    async def check_failures(self, *, last: bool = False) -> None:
        await self._withdrawing(self._faults.check_row(self.run, last=last))

    async def _withdrawing(self, check: Awaitable[None]) -> None:
        """If a check finds a fault, the latest failures were not the candidates' own: they are pending again."""
        try:
            await check
        except DMEError as error:
            self._fault = error
            self._journal.withdraw(self._faults.suspects)
            self.leaders.load()
            raise

    async def _evaluate_first(self, sample: Sample, start: Start | None, key: bytes | None) -> Sample:
        outcome = await self.run(sample.text, start)
        if outcome.transient or (outcome.status in MAY_NOT_RECUR and not outcome.exact):
            key = None
        sample = self._record(sample, outcome, start, key)
        self.leaders.evaluated += 1
        if self._faults.observe(sample):
            await self.check_failures()
        return sample

    def _share(self, sample: Sample, key: bytes) -> Sample | None:
        twin = self._journal.sample(self._shared[key]) if key in self._shared else None
        if not twin or twin.first is None or (twin.score is None and twin.evaluation != twin.first):
            return None
        shared = replace(
            sample, outcome=twin.outcome, repeat=True, first=twin.first, evaluation=twin.evaluation, start=twin.start
        )
        if self.leaders.constructs and self.leaders.would_lead(shared) and not self._journal.construction(twin.id):
            return None  # it wins a tie, and the best's construction must be kept
        self._journal.set_first(sample.id, twin.first)
        self.leaders.add(shared)
        return shared

    def _record(self, sample: Sample, outcome: Outcome, start: Start | None, key: bytes | None = None) -> Sample:
        if outcome.construction is not None:
            self.leaders.constructs = True
            if not self.leaders.would_lead(replace(sample, outcome=outcome)):
                outcome = replace(outcome, construction=None)
        number = self._journal.add_evaluation(sample, "first", outcome, outcome.score, start, key)
        if key:
            self._shared[key] = sample.id
        sample = replace(sample, outcome=_bare(outcome), first=number, evaluation=number, start=start)
        self.leaders.add(sample)
        return sample

    def _start_after(self, parent: int | None) -> Start | None:
        return self._journal.start_after(parent) if self.warm_start and parent is not None else None

    async def _claim(self, text: str, start: Start | None) -> bytes:
        """Waits for any evaluation of the same text from the same start, and gives their digest."""
        key = digest(text.encode() + (start.key if start else b""))
        while key in self._under_way:
            waiters = self._under_way[key] = self._under_way[key] or asyncio.Event()
            await waiters.wait()
        self._under_way[key] = None
        return key

    def _release(self, key: bytes) -> None:
        if waiters := self._under_way.pop(key):
            waiters.set()

    def _too_long(self, text: str) -> Outcome | None:
        if len(text) <= self._max_length:
            return None
        return Outcome("too_long", feedback=f"It has {len(text)} characters; the limit is {self._max_length}.")


async def gather_all(evaluations: Iterable[Awaitable[T]]) -> list[T]:
    """If one fails, none is left running."""
    tasks = list(map(asyncio.ensure_future, evaluations))
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def _bare(outcome: Outcome) -> Outcome:
    """Without what only the journal should hold on to."""
    return replace(outcome, construction=None, value=None) if outcome.construction or outcome.value else outcome
