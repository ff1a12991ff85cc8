"""Opens a run's parts and joins them into a loop. Nothing is spent here."""

import asyncio
import dataclasses
import logging
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from functools import partial
from itertools import starmap, zip_longest
from pathlib import Path

from ..config.build import build
from ..diagnostics import Monitor
from ..errors import InputError
from ..journal.format import INITIAL_ID, Change, Exactness, Origin, Sample
from ..journal.writer import Journal
from ..loop.chains import Chains
from ..loop.confirmation import Confirmation
from ..loop.evaluation import MAY_NOT_RECUR, Evaluation, gather_all
from ..loop.faults import FaultCheck
from ..loop.leaders import Leaders
from ..loop.progress import Reporter
from ..loop.sampling import Models, Sampling
from ..loop.scheduler import Scheduler
from ..loop.spending import Meter
from ..observer import Observer
from ..registry import registry
from ..seams.agent import Proposal
from ..seams.evaluator import Evaluator, Executor
from ..seams.strategy import StrategyContext
from .fingerprint import ScoringFiles
from .folder import STATE_DIR, BestFiles
from .models import exactness, open_models, vocabulary
from .parts import build_agent
from .pool import ModelPool

_FEW_STEPS = 5


@dataclasses.dataclass(frozen=True)
class Host:
    """What the caller lends a run. None of it is stored."""

    observers: Sequence[Observer] = ()
    pool: ModelPool | None = None  # models shared with other runs; the caller closes it
    environ: Mapping[str, str] = dataclasses.field(default_factory=lambda: os.environ, repr=False)
    hidden: tuple[Path, ...] = ()  # kept from candidates, as the run's own folder is
    warn: Callable[[str], None] = logging.getLogger("dme_plugin").warning


class Assembly:
    """For a new run or a resumed one, under `journal.spec`."""

    def __init__(self, journal: Journal, evaluators: Sequence[Evaluator], files: ScoringFiles, host: Host) -> None:
        self._journal, self._files, self._host = journal, files, host
        self._spec = spec = journal.spec
        self._executors: list[Executor] = [build("executors", spec.executor, each) for each in evaluators]
        leaders = Leaders(journal)
        self._faults = FaultCheck(self._check_files, leaders.samples())
        self._evaluation = Evaluation(self._executors[0], journal, self._faults, leaders)
        self._make_strategy = partial(build, "strategies", spec.strategy)
        self._context = StrategyContext(
            batch=spec.search.batch,
            beta=spec.search.beta,
            goal=spec.problem.goal,
            vocabulary=2,  # until the models are open
            warm_start=evaluators[0].warm_start,
            logprobs_checked=True,
        )
        self._needs = self._make_strategy(self._context).needs()
        self._agent = build_agent(spec, evaluators[0], self._needs, self._evaluation.draft)
        installed = [registry().get("observers", name)() for name in registry().owners("observers")]
        save_best = BestFiles(journal, evaluators[0]).save
        self._reporter = Reporter([*host.observers, *installed], host.warn, journal.notices, save_best)
        self.began = False

    async def run(self, change: Change | None = None) -> None:
        journal, search = self._journal, self._spec.search
        async with AsyncExitStack() as stack:
            models, weights = await self._open(stack)
            changes = [*journal.changes, *filter(None, [change])]
            chains = self._chains(models, changes)
            monitor = Monitor(self._reporter.notice, search.samples, chains.requests, logprobs=self._needs.logprobs)
            confirmation = Confirmation(
                self._evaluation, journal, next(iter(self._executors[1:]), None), self._reporter.notice
            )
            sampling = Sampling(self._agent, models, journal)
            journal.begin_writing()
            scheduler = Scheduler(journal, chains, sampling, self._evaluation, confirmation, self._reporter, monitor)
            scheduler.progress.in_batches = self._needs.in_batches
            self._warn(scheduler.progress.samples)
            names = ", ".join(model.choice.name for model in models.proposers)
            meta = {"spec": self._spec, "origin": self._origin(), "verdict": weights, "model": names}
            self.began = True
            await scheduler.run(meta | {"changes": changes}, changes)

    async def _open(self, stack: AsyncExitStack) -> tuple[Models, Exactness]:
        for close in *(executor.aclose for executor in self._executors), self._agent.aclose:
            stack.push_async_callback(close)
        starting = asyncio.create_task(self._start_evaluating())  # workers warm up while the model opens
        try:
            await asyncio.sleep(0)  # opening a model begins with a slow import
            meter = Meter(self._spec.search, self._journal.status.usage)
            models = await open_models(self._spec, self._agent, self._needs, self._pool(stack), meter)
            weights = exactness(models, self._spec.strategy.kind, self._needs, self._agent)
            await starting
        finally:
            starting.cancel()
            await asyncio.gather(starting, return_exceptions=True)
        await self._agent.start(models.proposers[0].capabilities)
        before = self._journal.verdict
        if before.weights == "approximate" and weights.weights == "exact":  # its earlier weights stay as they were
            weights = before
        return models, weights

    def _pool(self, stack: AsyncExitStack) -> ModelPool:
        if self._host.pool and not self._needs.training:
            return self._host.pool
        state_dir = self._journal.run_dir / STATE_DIR if self._needs.training else None
        pool = ModelPool(self._spec.search.replies_at_once, self._host.environ, state_dir)
        stack.push_async_callback(pool.aclose)
        return pool

    async def _start_evaluating(self) -> None:
        """Start the executors, and evaluate any starting programs."""
        for executor in self._executors:
            await executor.start()
        self._check_files()
        journal, problem = self._journal, self._spec.problem
        texts = [] if problem.initial is None else [problem.initial, *problem.more_initial]
        if journal.status.stopped == "error":  # it may not have been mended
            await self._faults.check_controls(self._evaluation.run)
        recorded = {sample.id: sample.outcome for sample in journal.starting_programs()}
        samples = [Sample(INITIAL_ID - n, None, None, None, None, 0.0, Proposal(t, "")) for n, t in enumerate(texts)]
        if not (due := [each for each in samples if not (was := recorded.get(each.id)) or was.status in MAY_NOT_RECUR]):
            return
        journal.begin_writing()
        if not recorded:
            journal.add_samples(samples)
        values = journal.meta("values", list[bytes | None])  # from an earlier run
        journal.set_meta("values", [])
        for sample in await gather_all(starmap(self._evaluation.starting_program, zip_longest(due, values))):
            if sample.outcome and sample.outcome.status == "denied":
                raise InputError(f"the sandbox stopped the starting program: {sample.outcome.feedback}")

    def _chains(self, models: Models, changes: list[Change]) -> Chains:
        """Where the journal left them. If their strategies cannot be brought there, that joins `changes`."""
        context = dataclasses.replace(self._context, vocabulary=vocabulary(models), memory=self._agent.context.memory)
        chains = Chains(self._journal, self._make_strategy, context)
        if not chains.replay(changes):
            changes.append(Change(chains.requests, sum(self._journal.counts().values()), {}, restart=True))
            self._reporter.notice(
                f"{self._spec.strategy.kind} would not have asked what the journal records, as it or some results have "
                "changed. Those requests stand, and it goes on from the run's candidates."
            )
        model = models.proposers[0].model
        told = chains.updates - sum(each.asked.kind == "train" for each in chains.open.values())
        if self._needs.training and not chains.stale and not told <= model.updates <= chains.updates:
            raise InputError(
                f"{model.context.state_dir}: the journal records {told} updates of the model, and the weights saved "
                f"here include {model.updates}. Restore this folder from the same moment as the journal, or start anew"
            )
        if not chains.requests:
            chains.restart(changes)
        return chains

    def _origin(self) -> Origin:
        # The spec's paths are now those beside this folder, so a later move is measured from here.
        return Origin(str(self._journal.run_dir.resolve()), self._files.digests)

    def _check_files(self) -> None:
        if self._files.follow() and self._journal.writing:
            self._journal.set_meta("origin", self._origin())
        if changed := self._files.changed():
            raise InputError(
                f"scores depend on {', '.join(changed)}, which changed or went missing during the run. Restore that, "
                "or begin a new run from this one's best with `dme run PROBLEM --from DIR`"
            )

    def _warn(self, done: int) -> None:
        spec, search, notice = self._spec, self._spec.search, self._reporter.notice
        for sample in self._journal.starting_programs():
            if sample.outcome and sample.score is None:
                notice(f"The starting program failed ({sample.outcome.status}): {sample.outcome.feedback[-500:]}")
        if self._needs.in_batches and search.steps < _FEW_STEPS and not done:
            notice(
                f"This plan leaves only {search.steps} step{'s' * (search.steps > 1)} a chain, fewer than five: "
                "too few for selection to matter. Raise --samples, or lower --batch or --chains."
            )
        if spec.scorer and not self._needs.logprobs:
            notice(f"The scorer is not used, as {spec.strategy.kind} needs no log-probs.")
