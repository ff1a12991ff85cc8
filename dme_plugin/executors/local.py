"""Evaluates on this machine."""

import asyncio
import time

from msgspec.structs import replace

from ..seams.evaluator import Evaluator, Executor, Outcome
from ..seams.settings import Settings


class LocalExecutor(Executor):
    """Runs up to `workers` evaluations at once."""

    def __init__(self, settings: Settings, evaluator: Evaluator) -> None:
        super().__init__(settings, evaluator)
        self._slots = asyncio.Semaphore(2**30 if evaluator.pipelined else self.capacity)
        self._last_ended = 0.0

    @property
    def capacity(self) -> int:
        return self.evaluator.context.workers

    async def start(self) -> None:
        await self.evaluator.start()

    async def evaluate(self, text: str) -> Outcome:
        return await self.evaluate_from(text, None)

    async def evaluate_from(self, text: str, start: bytes | None) -> Outcome:
        evaluator = self.evaluator
        async with self._slots:
            began = time.monotonic()
            outcome = await (evaluator.evaluate(text) if start is None else evaluator.evaluate_from(text, start))
        if evaluator.pipelined:  # its turn in the evaluator's own queue came when the one before it ended
            began = max(began, self._last_ended)
        self._last_ended = time.monotonic()
        if not isinstance(outcome, Outcome) or outcome.seconds is not None:
            return outcome  # the loop names a faulty plugin; an evaluator that times itself knows better
        return replace(outcome, seconds=self._last_ended - began)

    async def aclose(self) -> None:
        await self.evaluator.aclose()
