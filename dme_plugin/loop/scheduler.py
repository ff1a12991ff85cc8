"""Keeps the model and the evaluator busy until the budget is spent or something stops the run.

It alone changes the run's counters and commits the journal.
"""

import asyncio
import time
from collections import Counter, OrderedDict
from collections.abc import Coroutine, Sequence
from typing import Any, TypeVar

from msgspec.structs import replace

from ..diagnostics import Monitor
from ..errors import InputError, StopRun
from ..journal.format import Change, Exactness, Sample, Status, Told
from ..journal.writer import Journal
from ..observer import Progress
from ..seams.strategy import Evaluate, Rescore, Train
from .chains import Chains, OpenRequest
from .confirmation import Confirmation
from .evaluation import Evaluation, drafts_parent
from .progress import Reporter
from .sampling import Sampling

T = TypeVar("T")

_TICK_SECONDS = 1.0
_UNCONCLUDED = ("error", "interrupted", "rehearsal")


class Scheduler:
    def __init__(
        self,
        journal: Journal,
        chains: Chains,
        sampling: Sampling,
        evaluation: Evaluation,
        confirmation: Confirmation,
        reporter: Reporter,
        monitor: Monitor,
    ) -> None:
        self._journal, self._chains, self._sampling, self._evaluation = journal, chains, sampling, evaluation
        self._confirmation, self._reporter, self._monitor = confirmation, reporter, monitor
        self._search = search = journal.spec.search
        self._backlog = max(search.replies_at_once, search.batch * search.chains, 2 * evaluation.executor.capacity)
        counts, status = Counter(journal.counts()), journal.status
        self._unspent = search.samples - counts.total()
        del counts["pending"]
        self.progress = Progress(journal.spec, journal.run_dir, counts, usage=status.usage, seconds=status.seconds)
        self._turns = OrderedDict.fromkeys(range(search.chains))  # a chain that waits leaves until it is next told
        self._tasks: set[asyncio.Task[Any]] = set()
        self._wake = asyncio.Event()
        self._stopped: str | None = None  # once set, nothing more is asked
        self._error: BaseException | None = None
        self._notices_saved, self._best_unsaved = 0, False

    async def run(self, meta: dict[str, object], changes: Sequence[Change]) -> None:
        """`meta` is recorded first."""
        self._began = time.monotonic() - self.progress.seconds
        for key, value in meta.items():
            self._journal.set_meta(key, value)
        self._commit(sync=True)
        try:
            self._notify("on_start", self.progress)
            self._check_target()
            self._reopen()
            await self._work()
            if self._chains.stale and not self._chains.open and not self._stopped:
                self._chains.updates = self._sampling.models.proposers[0].model.updates
                self._chains.restart(changes)
                await self._work()
            self._stop("budget" if self._unspent <= 0 else "strategy")
            if not self._error and self._stopped not in _UNCONCLUDED:
                self.progress.confirming = True
                concluding = self._start(self._confirmation.conclude(self._time_left))
                await self._work()
                if concluding.cancelled() and not self._error and self._confirmation.seconds_needed():
                    self._reporter.notice(
                        "Time ran out while the best was being measured. Resume with more `max_time`."
                    )
        except BaseException as error:
            self._error = error
        self._finish()

    async def _work(self) -> None:
        """Until nothing is under way and nothing more can be asked."""
        clock = asyncio.create_task(self._keep_time())
        clock.add_done_callback(self._finished)
        try:
            # After an error, replies under way are still paid for; evaluations can be done again.
            while self._ask_while_room() and not self._out_of_time() and (not self._error or self.progress.sampling):
                self._wake.clear()
                await self._wake.wait()
        finally:
            for task in (tasks := [clock, *self._tasks]):
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def _ask_while_room(self) -> bool:
        """Returns whether anything is under way."""
        progress, search = self.progress, self._search
        while (
            self._turns
            and not (self._stopped or self._chains.stale)
            and progress.sampling < search.replies_at_once
            and progress.evaluating < self._backlog
        ):
            chain, _ = self._turns.popitem(last=False)
            if opened := self._chains.ask(chain, self._unspent):
                self._turns[chain] = None
                self._journal.add_event(opened.asked)
                self._begin(opened, [], opened.ids)
        return bool(self._tasks)

    def _reopen(self) -> None:
        """Go on with the requests that were open, buying only the samples that the journal lacks."""
        withdrawn = set(self._journal.pending())
        for opened in list(self._chains.open.values()):
            recorded = list(self._journal.samples(opened.ids))
            withdrawn.difference_update(opened.ids)
            missing = sorted(set(opened.ids) - {sample.id for sample in recorded})
            self._begin(opened, recorded, [] if self._out_of_time() else missing[: self._unspent])
        for sample in list(self._journal.samples(withdrawn)):
            self._evaluate_soon(sample)

    def _begin(self, opened: OpenRequest, recorded: Sequence[Sample], missing: Sequence[int]) -> None:
        self._unspent -= len(missing)
        self.progress.sampling += len(missing)
        self.progress.evaluating += isinstance(opened.request, Evaluate)
        self._start(self._serve(opened, recorded, missing))

    async def _serve(self, opened: OpenRequest, recorded: Sequence[Sample], missing: Sequence[int]) -> None:
        asked, request, samples, logprob = opened.asked, opened.request, list[Sample](), None
        if opened.shown:
            drafts_parent.set(asked.parents[0] if asked.parents else None)
            samples = await self._children(opened, recorded, missing)
            if len(samples) < len(opened.ids):
                return  # the budget was lowered; the request stays open in case it is raised again
            samples = await self._confirmation.check(samples)
        elif isinstance(request, Evaluate):
            samples = [await self._evaluate_again(request)]
        elif isinstance(request, Rescore):
            logprob = await self._sampling.rescore(request)
        elif isinstance(request, Train) and self._sampling.models.proposers[0].model.updates < self._chains.updates:
            self._commit(sync=True)  # the weights must not outlive the samples that they were trained on
            await self._sampling.train(request, self._evaluation.prefix_score)
        results = [sample.candidate() for sample in samples]
        if isinstance(request, Rescore):
            results = [replace(request.candidate, logprob=logprob)]
        selection = self._chains.tell(opened, results)
        later = {each.id: each.evaluation or 0 for each in samples if each.evaluation != each.first}
        self._journal.add_event(Told(asked.request, selection, logprob, later))
        self._turns[asked.chain] = None
        self._follow_best()
        if (
            self._reporter.hears_steps or self._best_unsaved
        ):  # otherwise the next reply's commit, or the clock's, will do
            self._commit()
        self._check_target()
        self._notify("on_step", asked.chain, asked.step, selection)

    async def _children(self, opened: OpenRequest, recorded: Sequence[Sample], missing: Sequence[int]) -> list[Sample]:
        """Each is committed as it arrives, and then evaluated."""
        tasks, waiting = {sample.id: self._evaluate_soon(sample) for sample in recorded}, len(missing)
        try:
            async for arrived in self._sampling.buy(opened, missing):
                now = self._seconds
                self._journal.add_samples(arrived := [replace(sample, seconds=now) for sample in arrived])
                self._commit()
                waiting -= len(arrived)
                self.progress.sampling -= len(arrived)
                self._wake.set()
                tasks |= {sample.id: self._evaluate_soon(sample) for sample in arrived}
        finally:
            self.progress.sampling -= waiting
        return [await tasks[number] for number in sorted(tasks)]

    def _evaluate_soon(self, sample: Sample) -> asyncio.Task[Sample]:
        self.progress.evaluating += 1
        return self._start(self._evaluate(sample))

    async def _evaluate(self, sample: Sample) -> Sample:
        fresh = sample.outcome is None
        try:
            if fresh:
                sample = await self._evaluation.first(sample)
                self.progress.counts[sample.status] += 1
            if self._sampling.models.scorer and sample.score is not None and sample.proposal.logprob is None:
                sample = await self._sampling.weigh(sample)
        finally:
            self.progress.evaluating -= 1
        if fresh:
            self._follow_best()
            self._notify("on_sample", sample.candidate())
            self._monitor.observe(sample)
        return sample

    async def _evaluate_again(self, request: Evaluate) -> Sample:
        try:
            if not (sample := self._journal.sample(request.candidate.id)):
                raise InputError(f"the strategy asked to evaluate sample {request.candidate.id}, which the run lacks")
            if sample.proposal.failure or sample.status == "too_long":
                return sample
            return await self._evaluation.again(sample, "continuation" if self._evaluation.warm_start else "repeat")
        finally:
            self.progress.evaluating -= 1

    def _start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._finished)
        return task

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        self._take(None if task.cancelled() else task.exception())
        self._wake.set()

    def _notify(self, event: str, *arguments: object) -> None:
        self._take(self._reporter.notify(event, *arguments))

    def _take(self, raised: BaseException | None) -> None:
        if isinstance(raised, StopRun):
            self._stop(str(raised) or "observer")
        elif raised:
            if self.progress.sampling and not self._error:
                self._reporter.warn(f"Stopping once the replies under way are in, as: {raised}")
            self._error = self._error or raised
            self._stop("error")

    def _stop(self, reason: str) -> None:
        self._stopped = self._stopped or reason

    def _check_target(self) -> None:
        if self._confirmation.target_met():
            self._stop("target")

    @property
    def _seconds(self) -> float:
        return time.monotonic() - self._began

    def _time_left(self) -> float:
        """The search leaves time to measure its best."""
        if (limit := self._search.max_time) is None:
            return float("inf")
        reserved = 0.0 if self.progress.confirming else min(self._confirmation.seconds_needed(), limit / 4)
        return limit - reserved - self._seconds

    def _out_of_time(self) -> bool:
        if late := self._time_left() <= 0:
            self._stop("max_time")
        return late

    async def _keep_time(self) -> None:
        while True:
            await asyncio.sleep(min(_TICK_SECONDS, max(self._time_left(), 0.01)))
            self.progress.arriving = sum(model.model.arriving for model in self._sampling.models.proposers)
            self._wake.set()
            self._commit(sync=True)

    def _follow_best(self) -> None:
        if (leaders := self._evaluation.leaders).changed:
            leaders.changed, self._best_unsaved = False, True
            self.progress.best = leaders.best.sample.candidate() if leaders.best else None
            self._journal.set_meta("best", leaders.summary())

    def _commit(self, *, sync: bool = False, stopped: str | None = None) -> None:
        journal, progress, notices = self._journal, self.progress, self._reporter.notices
        if (used := self._sampling.models.meter.used) is not progress.usage or sync or stopped:
            progress.usage, progress.seconds = used, self._seconds
            journal.set_meta("status", Status(used, progress.seconds, stopped))
        self._follow_best()
        self._record_caveats()
        if len(notices) > self._notices_saved:
            journal.set_meta("notices", notices)
            self._notices_saved = len(notices)
        journal.commit()
        if sync:
            journal.sync()
        try:
            journal.check_in_place()
            if self._best_unsaved:
                self._reporter.save_best(progress.best)
                self._best_unsaved = False
        except InputError as error:  # replies under way are still worth collecting
            self._take(error)

    def _record_caveats(self) -> None:
        for model in self._sampling.models.all:
            while model.caveats:
                caveat, on_weights = model.caveats.popitem()
                self._reporter.notice(f"{model.choice.name}: {caveat}")
                known = self._journal.verdict
                if on_weights and known.weights != "unused" and caveat not in known.notes:
                    self._journal.set_meta("verdict", Exactness("approximate", (*known.notes, caveat)))

    def _finish(self) -> None:
        """Observers see the whole record, and what they have to add to it is kept too."""
        self._commit_last()
        self._notify("on_finish")
        self._commit_last()
        if self._error:
            raise self._error

    def _commit_last(self) -> None:
        failure = "interrupted" if isinstance(self._error, asyncio.CancelledError) else "error"
        try:
            self._commit(stopped=failure if self._error else self._stopped)
        except InputError as error:
            self._take(error)
