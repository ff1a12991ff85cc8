"""Runs coroutines for a caller that is not async, even one inside a running event loop, as in Jupyter.

anyio's portal is not used: it hangs if it is interrupted while it starts, and its cancellation also cancels clean-up.
"""

import asyncio
import threading
from collections.abc import Coroutine
from contextlib import suppress
from functools import cache
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")

_POLL_SECONDS = 0.1  # a signal that lands on another thread is only noticed when this one wakes


def blocking(coroutine: Coroutine[Any, Any, T]) -> T:
    """A KeyboardInterrupt cancels the coroutine, and is raised once it has cleaned up."""
    background = Background()
    try:
        return background.run(coroutine)
    finally:
        background.close(timeout=_POLL_SECONDS)  # it may be waiting for a thread that the coroutine left behind


class Background:
    """An event loop on a thread of its own, for async parts that must stay open between blocking calls."""

    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._closed = self._loop.create_future()
        self._thread = threading.Thread(target=self._serve, name="dme", daemon=True)
        self._thread.start()

    def run(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """Like `blocking`. An interrupt can land between any two instructions, so this thread takes no lock."""
        finished: list[asyncio.Task[T]] = []
        wake: SimpleQueue[object] = SimpleQueue()

        @cache
        def task() -> asyncio.Task[T]:
            made = self._loop.create_task(coroutine)
            made.add_done_callback(finished.append)
            made.add_done_callback(wake.put)
            return made

        def wait() -> None:
            while not finished:
                with suppress(Empty):
                    wake.get(timeout=_POLL_SECONDS)

        try:
            self._loop.call_soon_threadsafe(task)
            wait()
        except BaseException:
            self._loop.call_soon_threadsafe(lambda: task().cancel())
            wait()
            raise
        return finished[0].result()

    def close(self, last: Coroutine[Any, Any, None] | None = None, *, timeout: float | None = None) -> None:
        """Run `last`, and end the thread. Safe in a finalizer, which may run on any thread."""

        async def end() -> None:
            try:
                if last:
                    await last
            finally:
                self._closed.set_result(None)

        asyncio.run_coroutine_threadsafe(end(), self._loop)
        if threading.current_thread() is not self._thread:
            self._thread.join(timeout)

    def _serve(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop):
            while not self._closed.done():
                with suppress(KeyboardInterrupt, SystemExit):  # the task that raised it passes it on
                    self._loop.run_until_complete(self._closed)
