"""A timeout for a server's silence, which leaves out the time that this process could not listen."""

import asyncio
from collections.abc import Callable
from types import TracebackType

from .failures import Silent

_LONGEST_TICK = 1.0  # seconds


class Silence:
    """Raises `Silent` in its block once `heard()` has not changed for `seconds`.

    It counts ticks, not the clock: after Ctrl-Z or a laptop's sleep, the reply may be waiting in the socket.
    """

    def __init__(self, seconds: float | Callable[[], float], heard: Callable[[], object] = lambda: None) -> None:
        self._seconds = seconds if callable(seconds) else lambda: seconds
        self._heard, self._last = heard, heard()
        self._quiet = 0.0
        self._timeout = asyncio.timeout(None)

    def _wait(self) -> None:
        tick = min(self._seconds() / 8, _LONGEST_TICK)
        self._timer = asyncio.get_running_loop().call_later(tick, self._count, tick)

    def _count(self, tick: float) -> None:
        if (heard := self._heard()) != self._last:
            self._last, self._quiet = heard, 0.0
        elif asyncio.get_running_loop().time() - self._timer.when() < tick:
            self._quiet += tick
        if self._quiet < self._seconds():
            self._wait()
        else:
            self._timeout.reschedule(0)

    async def __aenter__(self) -> None:
        await self._timeout.__aenter__()
        self._wait()

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._timer.cancel()
        try:
            await self._timeout.__aexit__(kind, error, trace)
        except TimeoutError:
            raise Silent(f"nothing arrived for {self._seconds():g} s") from None
