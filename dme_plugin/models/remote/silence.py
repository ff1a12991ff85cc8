"""A timeout for a server's silence, which leaves out the time that this process could not listen."""

import asyncio
from types import TracebackType

_LONGEST_TICK = 1.0  # seconds


class Silence:
    """Raises `TimeoutError` in its block after `seconds` with nothing `heard`.

    It counts ticks, not the clock: after Ctrl-Z or a laptop's sleep, the reply may be waiting in the socket.
    """

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._tick = min(seconds / 8, _LONGEST_TICK)
        self._quiet = 0.0
        self._timeout = asyncio.timeout(None)

    def heard(self) -> None:
        self._quiet = -self._tick  # the tick under way began earlier

    def _wait(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(self._tick, self._count)

    def _count(self) -> None:
        if asyncio.get_running_loop().time() - self._timer.when() < self._tick:
            self._quiet += self._tick
        if self._quiet < self._seconds:
            self._wait()
        else:
            self._timeout.reschedule(0)

    async def __aenter__(self) -> "Silence":
        await self._timeout.__aenter__()
        self._wait()
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._timer.cancel()
        await self._timeout.__aexit__(kind, error, trace)
