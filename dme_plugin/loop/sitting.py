"""One sitting of a run, new or resumed: sets up the parts, runs the engine, and leaves the folder in order."""

import asyncio
import logging
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

from msgspec.structs import replace

from ..config.build import build
from ..errors import InputError
from ..journal.format import INITIAL_ID, Sample
from ..journal.writer import Journal
from ..observer import Observer
from ..registry import registry
from ..seams.agent import Agent, AgentContext, Proposal
from ..seams.evaluator import Evaluator, Executor
from ..seams.model import Sampling
from ..seams.strategy import Candidate, Needs, Strategy, StrategyContext
from ..spec import RunSpec
from .chains import Chains
from .engine import Engine
from .fallback import Fallback
from .folder import STATE_DIR, BestFiles
from .health import Health
from .identity import Origin
from .judge import Judge
from .ledger import Ledger
from .lineup import Lineup
from .meter import Meter
from .pool import ModelPool
from .server import Server

DEFAULT_MAX_TOKENS = 4096
_FEW_STEPS = 5


@dataclass(frozen=True)
class Host:
    """What the caller lends a run. None of it is stored."""

    observers: Sequence[Observer] = ()
    pool: ModelPool | None = None  # models shared with other runs; the caller closes it
    environ: Mapping[str, str] = field(default_factory=lambda: os.environ, repr=False)
    hidden: tuple[Path, ...] = ()  # kept from candidates, as the run's own folder is
    warn: Callable[[str], None] = logging.getLogger("dme_plugin").warning


def task_of(spec: RunSpec, evaluator: Evaluator) -> str:
    problem = spec.problem
    if task := "\n\n".join(filter(None, [problem.prompt, evaluator.statement()])):
        return task
    raise InputError(f"{problem.source or problem.name}: prompt: is required")


class Sitting:
    def __init__(self, spec: RunSpec, evaluator: Evaluator, journal: Journal, host: Host) -> None:
        self._spec, self._evaluator, self._journal, self._host = spec, evaluator, journal, host
        installed = [registry().get("observers", name)() for name in registry().owners("observers")]
        observers = [BestFiles(journal, evaluator.suffix), *host.observers, *installed]
        self._ledger = Ledger(spec, journal, observers, host.warn)
        self._executor: Executor = build("executors", spec.executor, evaluator)
        self._judge = Judge(spec, self._executor, journal, self._ledger)
        self._needs = self._strategy(0, initial=None, vocabulary=2).needs()
        self._agent: Agent = build("agents", spec.agent, self._agent_context(self._needs))
        self._check_needs()

    def _check_needs(self) -> None:
        needs, agent, strategy = self._needs, self._agent, self._spec.strategy.kind
        if needs.training and self._spec.search.chains > 1:
            raise InputError(f"chains: {strategy} trains one model, so it runs one chain")
        if needs.training and not agent.traces:
            raise InputError(f"{strategy} trains on single replies, and the {self._spec.agent.kind} agent keeps none")
        if needs.prefixes and type(agent).read is Agent.read:
            raise InputError(
                f"{strategy} scores unfinished replies, which the {self._spec.agent.kind} agent cannot read"
            )
        if needs.rescoring and type(agent).rescore is Agent.rescore:
            raise InputError(f"{strategy} must score a given answer, which the {self._spec.agent.kind} agent cannot")

    def _strategy(self, chain: int, initial: Candidate | None, vocabulary: int | None) -> Strategy:
        search, goal = self._spec.search, self._spec.problem.goal
        context = StrategyContext(
            Random(f"{search.seed}/{chain}"), search.batch, search.beta, goal, initial, vocabulary
        )
        strategy: Strategy = build("strategies", self._spec.strategy, context)
        return strategy

    def _agent_context(self, needs: Needs) -> AgentContext:
        search, evaluator = self._spec.search, self._evaluator
        token_ids = needs.rescoring or needs.training
        sampling = Sampling(
            search.max_tokens or DEFAULT_MAX_TOKENS,
            search.temperature,
            search.top_p,
            logprobs=token_ids or (needs.logprobs and not self._spec.scorer),
            token_ids=token_ids,
        )
        return AgentContext(
            task=task_of(self._spec, evaluator),
            evaluate=self._judge.draft,
            sampling=sampling,
            goal=self._spec.problem.goal,
            language=evaluator.language,
            suffix=evaluator.suffix,
            one_line=evaluator.one_line,
            concurrency=search.replies_at_once,
            workers=evaluator.context.workers,
            sandbox=search.sandbox,
            hidden=evaluator.context.hidden,
            defines=evaluator.defines,
        )

    async def run(self) -> None:
        stopped = "error"
        try:
            async with AsyncExitStack() as stack:
                engine = await self._prepare(stack)
                stopped = await engine.run()
        except asyncio.CancelledError:
            stopped = "interrupted"
            raise
        finally:
            self._finish(stopped)

    async def _prepare(self, stack: AsyncExitStack) -> Engine:
        spec, journal, ledger, agent = self._spec, self._journal, self._ledger, self._agent
        stack.push_async_callback(self._executor.aclose)
        stack.push_async_callback(agent.aclose)
        # Workers warm up while the model opens.
        starting = asyncio.create_task(self._start_evaluating())
        try:
            await asyncio.sleep(0)  # opening a model begins with a slow import
            lineup = await Lineup.open(spec, agent, self._needs, self._pool(stack), self._meter())
            verdict = lineup.verdict(spec.strategy.kind, self._needs, agent)
            initial = await starting
        finally:
            starting.cancel()
            await asyncio.gather(starting, return_exceptions=True)
        await agent.start(lineup.models[0].capabilities)
        chains = Chains([self._strategy(chain, initial, lineup.vocabulary) for chain in range(spec.search.chains)])
        health = Health(ledger, needs_logprobs=self._needs.logprobs)
        server = Server(agent, lineup, self._judge, Fallback(journal), health, journal, ledger, asyncio.Event())
        engine = Engine(chains, server, self._executor.capacity)
        engine.replay()
        journal.begin_writing()
        journal.set_meta("spec", spec)
        # The spec's paths are now those beside this folder, so a later move is measured from here.
        journal.set_meta("origin", replace(journal.meta("origin", Origin), run_dir=str(journal.run_dir.resolve())))
        journal.set_meta("verdict", verdict)
        journal.set_meta("model", ", ".join(model.choice.name for model in lineup.models))
        self._warn(initial)
        ledger.start_clock()
        ledger.save()
        journal.commit()
        return engine

    def _pool(self, stack: AsyncExitStack) -> ModelPool:
        if self._host.pool and not self._needs.training:
            return self._host.pool
        state_dir = self._journal.run_dir / STATE_DIR if self._needs.training else None
        pool = ModelPool(self._spec.search.replies_at_once, self._host.environ, state_dir)
        stack.push_async_callback(pool.aclose)
        return pool

    def _meter(self) -> Meter:
        return Meter(self._spec.search, self._ledger.progress.usage, self._ledger.record_usage)

    async def _start_evaluating(self) -> Candidate | None:
        """Start the executor, and evaluate the starting program if there is one."""
        await self._executor.start()
        if (text := self._spec.problem.initial) is None:
            return None
        if not (sample := self._journal.sample(INITIAL_ID)):
            sample = Sample(INITIAL_ID, None, None, None, None, 0.0, Proposal(text, ""))
            self._journal.add_samples([sample])
            outcome = await self._judge.outcome(sample)
            sample = replace(sample, outcome=outcome)
            if outcome.status == "denied":
                raise InputError(f"the sandbox stopped the starting program: {outcome.feedback}")
            self._journal.commit()
        self._ledger.count(sample.candidate())
        return sample.candidate()

    def _warn(self, initial: Candidate | None) -> None:
        search = self._spec.search
        if initial and initial.score is None:
            self._ledger.notice(f"The starting program failed ({initial.status}): {initial.feedback[-500:]}")
        if search.steps < _FEW_STEPS and not self._ledger.progress.samples:
            self._ledger.notice(
                f"This plan leaves only {search.steps} step{'s' * (search.steps > 1)} a chain, fewer than five: "
                "too few for selection to matter. Raise --samples, or lower --batch or --chains."
            )

    def _finish(self, stopped: str) -> None:
        if not self._journal.writing:
            return
        try:
            self._ledger.save(stopped)
            self._journal.commit()
        except InputError:
            if stopped != "error":  # otherwise the first failure is the one to report
                raise
        finally:
            self._ledger.notify("on_finish")
