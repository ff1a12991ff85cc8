"""Sees a request through its retries, and keeps count of the attempts that may have been billed in vain."""

import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeGuard

from ...errors import ModelError
from ...seams.model import Prompt
from .dialect import Body
from .failures import Dropped, Silent, Transient, Unreadable, scrub
from .received import Reading, Received
from .replicas import Replicas
from .silence import Silence

Post = Callable[[str, Body, Received], Awaitable[None]]

# Seconds of silence in a stream. Hidden thinking comes before the first token.
FIRST_TOKEN, NEXT_TOKEN, _AFTER_THE_END = 1800.0, 300.0, 2.0
_PROBE_TIMEOUT = 120.0
_AT_ONCE = 0.5  # seconds within which a failure shows that no work was done
_GATEWAY_TIMEOUTS = (504, 524)


class _Enough(Exception):
    pass


class Sender:
    def __init__(
        self, post: Post, replicas: Replicas, timeout: float | None, queues: bool, arrive: Callable[[int], None]
    ) -> None:
        """`queues` says that the server may pause one reply to work on others. `arrive` keeps a count of tokens."""
        self._post, self._replicas, self._timeout, self._queues, self._arrive = post, replicas, timeout, queues, arrive
        self._heard = 0

    async def send(self, prompt: Prompt, body: Body, reading: Reading, max_tokens: int) -> Received:
        """What came, even if it then broke off. After two lost attempts that is nothing: more would pass any cap."""
        lost: list[Transient] = []

        async def attempt(url: str) -> Received:
            received, began = Received(reading, self._hear), time.monotonic()
            streams, factor = bool(body.get("stream")) and not self._timeout, 2 ** len(lost)
            longest = (self._timeout or (FIRST_TOKEN if streams else 600) + max_tokens / 4) * factor

            def patience() -> float:
                if received.complete:
                    return _AFTER_THE_END
                return longest if not streams else NEXT_TOKEN if received.arrived else FIRST_TOKEN * factor

            def heard() -> int:
                return self._heard if self._queues and not received.complete else received.arrived

            try:
                async with Silence(longest, lambda: received.arrived), Silence(patience, heard):
                    await self._receive(url, body, received)
            except ModelError as error:
                if not received.generations:
                    if not _was_at_work(error, time.monotonic() - began):
                        raise
                    lost.append(error)
                    if len(lost) == 1:
                        raise
                received.fault = scrub(str(error), self._replicas.keys)
                if not received.complete:
                    self._replicas.shun(url)
            finally:
                self._arrive(-received.arrived)
            received.lost = lost
            return received

        return await self._replicas.call(attempt, prompt)

    async def probe(self, prompt: Prompt, body: Body, enough: Callable[[Received], bool]) -> Received:
        """Hangs up on a stream once it has brought `enough`. Any failure is raised."""

        async def attempt(url: str) -> Received:
            def check(tokens: int) -> None:
                if received.streamed and enough(received):
                    raise _Enough

            received = Received(Reading(finish_optional=True), check)
            try:
                async with Silence(
                    lambda: _AFTER_THE_END if received.complete else self._timeout or _PROBE_TIMEOUT,
                    lambda: received.arrived,
                ):
                    with suppress(_Enough):
                        await self._receive(url, body, received)
                        return received
            except ModelError:
                if not (received.complete and received.generations):
                    raise
                return received
            received.hung_up = True
            for generation in received.generations:
                generation.finish = generation.finish or "length"
            return received

        return await self._replicas.call(attempt, prompt)

    async def _receive(self, url: str, body: Body, received: Received) -> None:
        try:
            await self._post(url, body, received)
        finally:
            received.settle()
        if not received.generations:
            raise received.why_empty()
        if not received.complete and not all(generation.finish for generation in received.generations):
            raise Dropped("the stream ended before the reply did")

    def _hear(self, tokens: int) -> None:
        self._heard += tokens
        self._arrive(tokens)


def _was_at_work(error: ModelError, seconds: float) -> TypeGuard[Transient]:
    cut = isinstance(error, Dropped) or (isinstance(error, Transient) and error.status in _GATEWAY_TIMEOUTS)
    return isinstance(error, Silent | Unreadable) or (cut and seconds > _AT_ONCE)
