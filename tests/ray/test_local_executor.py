import asyncio
from pathlib import Path
from types import SimpleNamespace

import pytest

from dme_plugin import Evaluator, EvaluatorContext, Outcome, Settings
from dme_plugin.executors import local


@pytest.mark.parametrize("queues_itself", [False, True])
def test_seconds_leave_out_the_queue_and_a_start_is_not_copied(queues_itself, monkeypatch):
    clock, start = SimpleNamespace(now=100.0), b"a parent's value"
    monkeypatch.setattr(local, "time", SimpleNamespace(monotonic=lambda: clock.now))

    class Slow(Evaluator):
        pipelined, turn = queues_itself, asyncio.Lock()

        async def evaluate(self, text):
            async with self.turn:
                await asyncio.sleep(0)
                clock.now += float(text)
            return Outcome("ok", 0.0)

        async def evaluate_from(self, text, given):
            await self.evaluate(text)
            return Outcome("ok", float(given is start))

    async def work():
        executor = local.LocalExecutor(Settings(), Slow(Settings(), EvaluatorContext(Path(), workers=1)))
        return await asyncio.gather(executor.evaluate("5"), executor.evaluate_from("2", start), executor.evaluate("3"))

    assert [(outcome.seconds, outcome.score) for outcome in asyncio.run(work())] == [(5, 0), (2, 1), (3, 0)]
