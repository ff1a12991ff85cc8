"""Any server that speaks OpenAI's chat and completions API."""

import asyncio
import dataclasses
from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import urlsplit

from msgspec import Struct
from msgspec.structs import replace

from ...config.urls import checked_url
from ...errors import ContextOverflow, InputError, ModelError
from ...seams.model import Capabilities, ModelContext, Prompt, Reply
from . import discovery
from .base import RemoteModel
from .billing import billed
from .dialect import Body, Dialect
from .failures import Refused, Silent, Unreachable
from .prices import listed_price
from .profiles import OWNERS, PROFILES, UNKNOWN, profile_at
from .received import Received, whole
from .replicas import Replicas
from .scoring import Scorer
from .settings import RemoteSettings
from .silence import Silence
from .wire import Completion, decode

if TYPE_CHECKING:
    from .transport import Transport

T = TypeVar("T")

_OPENAI_HEADERS = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}


class _Piece(Struct):
    id: int
    piece: str | list[int]


class _Pieces(Struct):
    tokens: list[_Piece]


class CompatibleModel(RemoteModel):
    def __init__(self, settings: RemoteSettings, context: ModelContext) -> None:
        super().__init__(settings, context)
        named = PROFILES[context.provider]
        anything = context.provider == "openai"
        urls = list(context.base_urls) or [(anything and _url_in(context.environ)) or named.url]
        if not named.hosted:
            urls = [url if urlsplit(url).path else f"{url}/v1" for url in urls]
        if len({profile_at(url).name for url in urls}) > 1:
            raise InputError("base_url: replicas share one key, so a public API cannot be listed with another host")
        self._profile = profile_at(urls[0]) if anything else named
        self._key_names = (self._profile.key_env, named.key_env)
        self._replicas = Replicas(urls, f"{context.provider}/{context.name}", settings)
        self._transport: Transport | None = None
        self._ollama_context: int | None = None
        self._pieces: dict[int | None, bytes] = {}

    async def _connect(self) -> Capabilities:
        key, environ = self._key(*self._key_names), self.context.environ
        if key is None and profile_at(self._replicas.urls[0]).hosted:
            raise InputError(f"{self._replicas.urls[0]} needs a key: set {self._profile.key_env}")
        self._replicas.keys = (key,) if key else ()
        from .transport import Transport

        wanted = _OPENAI_HEADERS if self._profile.name == "openai" else {}
        self._transport = Transport(key, {header: environ[name] for header, name in wanted.items() if name in environ})
        self._send, self._complete = self._transport.send, self._transport.complete
        if self._profile.hosted:
            found = Capabilities("unavailable", price=listed_price(self._profile.name, self.context.name))
        else:
            found = await self._discover()
        self._dialect = Dialect(self.context.name, self._profile, self.settings)
        self._scorer = Scorer(self._dialect, self._ask)
        return found

    async def _discover(self) -> Capabilities:
        """Find which replicas are up, and which server they run."""
        name, urls = self.context.name, self._replicas.urls
        cards = await asyncio.gather(*(discovery.model_card(self._send, u, name) for u in urls), return_exceptions=True)
        if all(isinstance(card, Silent | Unreachable) for card in cards):
            raise ModelError(self._replicas.describe(urls[0], "no answer within a few seconds"))
        up = {url: card for url, card in zip(urls, cards, strict=True) if isinstance(card, discovery.Card)}
        for url, answer in zip(urls, cards, strict=True):
            if up and isinstance(answer, Refused) and answer.status in (401, 403):  # the probe may never go there
                raise ModelError(self._replicas.describe(url, answer))
        down = [url for url in urls if up and url not in up]
        for url in down:
            self._replicas.shun(url)
        self._home, card = next(iter(up.items()), (urls[0], discovery.Card()))
        if self._profile is UNKNOWN and card.owned_by in OWNERS:
            self._profile = PROFILES[OWNERS[card.owned_by]]
        context = card.max_model_len
        if self._profile.name == "llamacpp":
            slots, context = await discovery.llamacpp_limits(self._send, self._home)
            self._profile = dataclasses.replace(self._profile, max_n=slots)
        elif self._profile.name == "ollama":
            self._profile = await discovery.ollama_profile(self._send, self._home, name, self._profile)
        notes = tuple(f"the replica at {url} did not answer" for url in down)
        return Capabilities("unavailable", notes, vocabulary=card.meta.n_vocab if card.meta else None, context=context)

    async def _after_probe(self, found: Capabilities, prompt: Prompt, reply: Reply) -> Capabilities:
        if self._profile.name == "ollama":
            self._ollama_context = await discovery.ollama_context(self._send, self._home, self.context.name)
            note = "Ollama shortens a prompt that does not fit its context; set OLLAMA_CONTEXT_LENGTH well above it"
            found = replace(found, context=self._ollama_context, notes=(*found.notes, note))
        how = self._profile.scoring if "logprobs" not in self._dialect.omitted else None
        found = replace(found, scoring=how is not None and not (prompt.messages and how == "echo_text"))
        if found.scoring and reply.prompt_ids and not await self._scorer.reads_alike(prompt, reply.prompt_ids):
            note = "the server's /tokenize words a prompt otherwise than its completions do, so given texts score amiss"
            return replace(found, logprobs="approximate", notes=(*found.notes, note))
        return found

    async def _post(self, url: str, body: Body, received: Received) -> None:
        # llama.cpp hangs up after a stream, having said that it would not. An unknown server may be one.
        close = bool(body.get("stream")) and self._profile.name in ("llamacpp", "unknown")
        path = "chat/completions" if "messages" in body else "completions"
        await self._complete(f"{url}/{path}", body, received, close=close)

    def _caveat(self, received: Received, prompt: Prompt) -> str:
        if context := self._ollama_context:
            usage = billed(received.counts)
            _check_not_shortened(prompt, usage.prompt_tokens, context)
            if usage.prompt_tokens + usage.completion_tokens > context:
                return (
                    f"replies outgrew Ollama's context of {context:,} tokens, and it dropped part of their prompt; "
                    "raise OLLAMA_CONTEXT_LENGTH"
                )
        return super()._caveat(received, prompt)

    async def _ask(self, path: str, body: Body, prompt: Prompt, shape: type[T]) -> T:
        async def attempt(url: str) -> Any:
            async with Silence(self.settings.timeout or 600):
                answer = await self._send(discovery.root_of(url) + path if path[0] == "/" else f"{url}/{path}", body)
            return whole(decode(answer, Completion)) if shape is Received else decode(answer, shape)

        result: T = await self._replicas.call(attempt, prompt)
        return result

    async def _whole_tokens(self, received: Received, prompt: Prompt) -> Container[tuple[int | None, bytes]]:
        entries = (pair for each in received.generations for pair in zip(each.entry_ids, each.pieces, strict=False))
        unknown = {number for number, piece in entries if number not in self._pieces and not piece.isascii()}
        if unknown:
            body = {"model": self.context.name, "content": sorted(unknown), "with_pieces": True}
            with suppress(ModelError):  # the replies are in hand, and worth more than their weights
                async with Silence(discovery.PATIENCE):
                    root = discovery.root_of(self._replicas.url_for(prompt))
                    found = decode(await self._send(f"{root}/tokenize", body), _Pieces)
                self._pieces.update(
                    (t.id, t.piece.encode() if isinstance(t.piece, str) else bytes(t.piece)) for t in found.tokens
                )
        return self._pieces.items()

    async def score(self, prompt: Prompt, text: str | Sequence[int], *, end: bool = False) -> Reply:
        if self._profile.scoring is None:
            return await super().score(prompt, text, end=end)
        async with self._slots.hold(1):
            return await self._scorer.score(prompt, text, end)

    async def aclose(self) -> None:
        if self._transport:
            await self._transport.aclose()


def _url_in(environ: Mapping[str, str]) -> str:
    url = environ.get("OPENAI_BASE_URL", "").strip()
    try:
        return url and checked_url(url)
    except InputError as error:
        raise InputError(f"OPENAI_BASE_URL: {error}") from None


def _check_not_shortened(prompt: Prompt, read: int, context: int) -> None:
    """Ollama cuts a long prompt without a word: to the context's size, or in newer releases to just over half of it."""
    size = sum(len(message.content) for message in prompt.messages) + len(prompt.prefill)
    if read >= context - 1 or (0 <= read - context // 2 <= 4 and size > 2.5 * context):
        raise ContextOverflow(f"Ollama shortened the prompt to fit its context of {context} tokens")
