"""Counts tokens and money, and keeps a run within its caps."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from ..errors import InputError, StopRun
from ..seams.model import Capabilities, Model, Prompt, Reply, Sampling, Usage
from ..spec import ModelChoice, Search

_TEMPLATE_TOKENS = 128  # what a chat template may add


class Meter:
    """A reply is started only if the caps would hold even were it as long as it can be."""

    def __init__(self, search: Search, used: Usage) -> None:
        self._search = search
        self.capped = search.max_total_tokens is not None or search.max_cost is not None
        self.used = used
        self._held: dict[object, tuple[Usage, int]] = {}
        self._changed = asyncio.Event()

    async def reserve(
        self, holder: object, longest: Callable[[], Usage], wanted: int, singly: Callable[[], bool] = bool
    ) -> int:
        """Hold room for up to `wanted` replies, waiting for others to give room back. Raises `StopRun` if none can.

        While `singly` says so, only one reply is under way.
        """
        while self.capped:
            room, cap = self._room(worst := longest())
            if singly():
                room = min(room, 0 if self._held else 1)
            if room >= wanted or (room > 0 and not self._held):
                self._held[holder] = worst, min(room, wanted)
                return min(room, wanted)
            if not self._held:
                raise StopRun(cap)
            self._changed.clear()
            await self._changed.wait()
        return wanted

    def _room(self, worst: Usage) -> tuple[int, str]:
        rooms = []
        for cap, measure in ("max_total_tokens", _tokens), ("max_cost", _cost):
            if (limit := getattr(self._search, cap)) is not None:
                left = limit - measure(self.used) - sum(measure(each) * n for each, n in self._held.values())
                rooms.append((int(left // measure(worst)) if measure(worst) else 2**31, cap))
        return min(rooms)

    def charge(self, holder: object, usage: Usage) -> None:
        self.used += usage
        if holder in self._held:
            worst, held = self._held[holder]
            self._held[holder] = worst, held - 1
            self._changed.set()

    def release(self, holder: object) -> None:
        if self._held.pop(holder, None):
            self._changed.set()


def _tokens(usage: Usage) -> float:
    return usage.prompt_tokens + usage.completion_tokens


def _cost(usage: Usage) -> float:
    return usage.cost


class MeteredModel:
    """An open model whose replies are priced, and charged to a meter."""

    def __init__(self, choice: ModelChoice, model: Model, capabilities: Capabilities, meter: Meter) -> None:
        self.choice = choice
        self.model = model
        self.capabilities = capabilities
        self.caveats: dict[str, bool] = {}  # what replies have said of themselves, and whether it bears on weights
        self._meter = meter
        self._counts_prompts = capabilities.embedded
        self._billed = False
        self._excess = 0  # the most by which a reply's billed tokens, hidden thinking included, passed its limit
        self._price = self._known_price()

    def _known_price(self) -> tuple[float, float] | None:
        given, listed = (self.choice.price_input, self.choice.price_output), self.capabilities.price or (None, None)
        for_input, for_output = (known if own is None else own for own, known in zip(given, listed, strict=True))
        if for_input is not None and for_output is not None:
            return for_input, for_output
        if given != (None, None):
            missing = "price_input" if for_input is None else "price_output"
            raise InputError(f"{missing}: is needed beside the other price, as none is listed for {self.choice.name}")
        return None

    def require_price(self) -> None:
        if self._price is None and not self.capabilities.embedded:
            raise InputError(
                f"max_cost: the price of {self.choice.name} is unknown; set price_input and price_output, "
                "in US dollars per million tokens"
            )

    async def sample(self, prompt: Prompt, seeds: Sequence[int], sampling: Sampling) -> AsyncIterator[dict[int, Reply]]:
        holder, done = object(), 0
        while done < len(seeds):
            n = await self._meter.reserve(
                holder, lambda: self._worst(prompt, sampling.max_tokens), len(seeds) - done, self._is_unknown
            )
            try:
                async for replies in self.model.sample(prompt, seeds[done : done + n], sampling):
                    charged = self._charge(holder, replies, prompt, sampling.max_tokens)
                    yield {done + slot: reply for slot, reply in charged.items()}
            finally:
                self._meter.release(holder)
            done += n

    async def score(self, prompt: Prompt, text: str | Sequence[int], *, end: bool = False) -> Reply:
        holder, tokens = object(), 1 + len(text.encode() if isinstance(text, str) else text)
        await self._meter.reserve(holder, lambda: self._worst(prompt, tokens), 1)
        try:
            return self._charge(holder, {0: await self.model.score(prompt, text, end=end)}, prompt, tokens)[0]
        finally:
            self._meter.release(holder)

    def _is_unknown(self) -> bool:
        """Until a server has billed a reply, no one can say how far its thinking goes past the limit."""
        return not (self._billed or self.capabilities.embedded)

    def _worst(self, prompt: Prompt, limit: int) -> Usage:
        if not self._meter.capped:
            return Usage()
        # No token is shorter than a byte.
        size = sum(len(text.encode()) for text in (prompt.prefill, *(message.content for message in prompt.messages)))
        return self._priced(Usage(size + _TEMPLATE_TOKENS, limit + self._excess))

    def _charge(self, holder: object, replies: dict[int, Reply], prompt: Prompt, limit: int) -> dict[int, Reply]:
        """The replies, each with the usage that was charged for it."""
        self._counts_prompts = self._counts_prompts or any(reply.usage.prompt_tokens for reply in replies.values())
        reported, charged = any(_tokens(reply.usage) for reply in replies.values()), dict[int, Reply]()
        for slot, reply in replies.items():
            usage = reply.usage
            self._excess = max(self._excess, usage.completion_tokens - limit)
            if not reported:  # the server does not say, and the caps must still hold
                usage += self._worst(prompt, limit)
            elif not (self._counts_prompts or charged):  # only the replies' own tokens could be counted
                usage += Usage(self._worst(prompt, limit).prompt_tokens)
            if not usage.cost or (self.choice.price_input, self.choice.price_output) != (None, None):
                usage = self._priced(usage)
            if reply.caveat:
                self.caveats[reply.caveat] = reply.finish != "broken"
            self._billed = True
            self._meter.charge(holder, usage)
            charged[slot] = reply if usage is reply.usage else replace(reply, usage=usage)
        return charged

    def _priced(self, usage: Usage) -> Usage:
        if self._price is None:
            return usage
        return replace(
            usage, cost=(usage.prompt_tokens * self._price[0] + usage.completion_tokens * self._price[1]) / 1e6
        )


@dataclass
class Tally:
    """A model as an agent sees it during one request. It notes what each seed's reply used."""

    model: MeteredModel
    capabilities: Capabilities
    by_seed: dict[int, Usage] = field(default_factory=dict)

    async def sample(self, prompt: Prompt, seeds: Sequence[int], sampling: Sampling) -> AsyncIterator[dict[int, Reply]]:
        async for replies in self.model.sample(prompt, seeds, sampling):
            for slot, reply in replies.items():
                earlier = self.by_seed.get(seeds[slot])
                self.by_seed[seeds[slot]] = earlier + reply.usage if earlier else reply.usage
            yield replies

    async def score(self, prompt: Prompt, text: str | Sequence[int], *, end: bool = False) -> Reply:
        return await self.model.score(prompt, text, end=end)
