"""The one layer of retries, over the replicas of a model."""

import asyncio
import logging
import math
import random
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

import msgspec

from ...errors import ModelError
from ...seams.model import Prompt
from .failures import Silent, Transient, Unreachable, scrub
from .settings import RemoteSettings

T = TypeVar("T")

_SHUNNED_FOR = 30.0  # seconds before a replica that failed is preferred again
_RETRIES_AT_FIRST = 3  # until something has answered, a failure is more likely a wrong address than a restart
_log = logging.getLogger(__name__)


class Replicas:
    def __init__(self, urls: Sequence[str], label: str, settings: RemoteSettings) -> None:
        self.urls = tuple(dict.fromkeys(urls))
        self.keys: tuple[str, ...] = ()  # kept out of every message
        self._label = label
        self._settings = settings
        self._failed_at = dict.fromkeys(self.urls, -math.inf)
        self._warned_at = -math.inf
        self._answered = False

    def shun(self, url: str) -> None:
        self._failed_at[url] = time.monotonic()

    def describe(self, url: str, problem: object) -> str:
        return f"{self._label}{f' at {url}' if url else ''}: {scrub(str(problem), self.keys)}"

    async def call(self, attempt: Callable[[str], Awaitable[T]], prompt: Prompt) -> T:
        """Run `attempt` on the prompt's replica until it works, moving to another while that one is down."""
        failures = 0
        while True:
            url = self.url_for(prompt)
            try:
                result = await attempt(url)
                self._answered = True
                return result
            except ModelError as raised:
                error = raised
            # The message is cleaned in place and the cause dropped, so that no traceback can show a key.
            error.args, error.__cause__, error.__context__ = (self.describe(url, error),), None, None
            if not isinstance(error, Transient) or failures >= self._retries(error):
                raise error
            if error.status != 429:
                self.shun(url)
            await self._back_off(error, failures)
            failures += 1

    def url_for(self, prompt: Prompt) -> str:
        """The first replica in the prompt's own order that has not failed lately, or else the longest rested."""
        if len(self.urls) == 1:
            return self.urls[0]
        order = random.Random(msgspec.json.encode(prompt)).sample(self.urls, len(self.urls))
        lately = time.monotonic() - _SHUNNED_FOR
        return min(order, key=lambda url: max(self._failed_at[url], lately))

    def _retries(self, error: Transient) -> int:
        alive = self._answered or error.status == 429 or "loading" in str(error).lower()
        retries = self._settings.retries
        if not alive:
            retries = 0 if isinstance(error, Silent | Unreachable) else min(retries, _RETRIES_AT_FIRST)
        return retries + len(self.urls) - 1

    async def _back_off(self, error: Transient, failures: int) -> None:
        wait = self._settings.retry_delay * min(2**failures, 30) * random.SystemRandom().uniform(0.75, 1)
        wait = max(wait, error.wait or 0)
        if wait > 3 and time.monotonic() - self._warned_at > 30:
            self._warned_at = time.monotonic()
            _log.warning("%s; still retrying", error)
        await asyncio.sleep(wait)
