"""Tries a run's own request on a greeting, and adapts the dialect to what the endpoint makes of it."""

import re
from contextlib import suppress
from dataclasses import dataclass

from msgspec.structs import replace

from ...errors import ContextOverflow, InputError, ModelError
from ...seams.model import Message, Prompt, Reply, Sampling
from .billing import billed
from .dialect import Dialect
from .failures import Refused, Transient
from .received import Generation, Received, whole
from .replies import read_replies
from .sender import Sender
from .verdict import why_unusable
from .wire import Choice, Completion

_GREETING = "Write a short, surprising greeting that starts with an emoji."
_FEW_TOKENS, _ROOM_TO_REASON, _RAMBLING = 24, 1024, 400  # the last is in characters
_NO_ROOM_TO_ANSWER = re.compile(r"output limit was reached")


def greeting(chat: bool) -> Prompt:
    return Prompt((Message("user", _GREETING),)) if chat else Prompt(prefill=f"{_GREETING}\n")


@dataclass
class Probe:
    dialect: Dialect
    sender: Sender
    prompt: Prompt

    async def run(self, sampling: Sampling) -> tuple[Received, list[Reply]]:
        dialect, profile = self.dialect, self.dialect.profile
        n = min(2, dialect.group(sampling, dialect.max_n))
        own = replace(sampling, max_tokens=max(sampling.max_tokens, _FEW_TOKENS))
        if profile.self_hosted:  # where the cap is never refused, and a reply that cannot be hung up on may be slow
            own = replace(own, stop=(), max_tokens=own.max_tokens if dialect.streams(own) else _FEW_TOKENS)
        received = await self._negotiate(own, n)
        if n > 1:
            generations = received.generations
            dialect.n_works = "n" not in dialect.omitted and (received.hung_up or len(generations) > 1)
            dialect.n_works &= not self._copies(generations)
            # Older releases of LiteLLM give the finish reason of a stream's first choice only.
            dialect.n_works &= len({generation.finish is None for generation in generations}) == 1
        if (
            dialect.asks_logprobs(sampling)
            and only_reasoned(received)
            and (own.stop or own.max_tokens < _ROOM_TO_REASON)
        ):
            own = replace(own, stop=(), max_tokens=max(own.max_tokens, _ROOM_TO_REASON))
            received = await self._negotiate(own, 1)
        if received.streamed and dialect.settings.stream is None:
            received = await self._streamed_or_whole(received, own)
        replies = read_replies(received)
        if broken := next((reply for reply in replies if reply.finish == "broken"), None):
            raise ModelError(f"{dialect.name} did not finish the probe: {broken.caveat}")
        if unusable := self._unusable(received, sampling):
            dialect.omitted["logprobs"] = unusable
        elif dialect.asks_logprobs(sampling) and profile.name == "openrouter" and received.provider:
            dialect.upstream = received.provider
        if profile.swallows and not dialect.asks_logprobs(sampling):
            dialect.n_works = (
                False  # llama.cpp counts the first choice's tokens only, and there are no entries to count
            )
        return received, replies

    def _unusable(self, received: Received, sampling: Sampling) -> str | None:
        if not self.dialect.asks_logprobs(sampling) or only_reasoned(received):
            return None
        return why_unusable(received.generations, read_replies(received))

    async def _streamed_or_whole(self, streamed: Received, sampling: Sampling) -> Received:
        """Streaming is given up where it costs log-probs or the count of tokens."""
        dialect = self.dialect
        # These stream no log-prob for a token that adds no text, such as the end token; SGLang does with a parser.
        parsed = any(generation.reasoning for generation in streamed.generations)
        drops = dialect.profile.name == "llamacpp" or (dialect.profile.name == "sglang" and not parsed)
        if lossy := drops and bool(self.prompt.messages) and dialect.asks_logprobs(sampling):
            dialect.omitted["stream"] = "this server's streams leave out the log-probs of tokens that add no text"
        elif self._unusable(streamed, sampling):
            dialect.omitted["stream"] = "the endpoint gives usable log-probs only with whole replies"
        elif not is_metered(dialect, streamed):
            dialect.omitted["stream"] = "the endpoint counts tokens only for whole replies"
        else:
            return streamed
        few = replace(sampling, max_tokens=_FEW_TOKENS) if dialect.profile.self_hosted or streamed.hung_up else sampling
        body = dialect.body(self.prompt, few, 1, 1)
        with suppress(Refused, ContextOverflow):  # as Fireworks refuses a long reply that is not streamed
            at_once = await self.sender.probe(self.prompt, body, self._enough)
            if self._merits(at_once, sampling) > self._merits(streamed, sampling) or lossy:
                return at_once
        del dialect.omitted["stream"]
        return streamed

    def _merits(self, received: Received, sampling: Sampling) -> tuple[bool, bool]:
        return not self._unusable(received, sampling), is_metered(self.dialect, received)

    async def _negotiate(self, sampling: Sampling, n: int) -> Received:
        """Send the probe, again without whatever the endpoint refuses."""
        dialect = self.dialect
        body = dialect.body(self.prompt, sampling, 1, n)
        while True:
            try:
                return await self.sender.probe(self.prompt, body, self._enough)
            except (Refused, Transient, ContextOverflow) as refusal:
                if _NO_ROOM_TO_ANSWER.search(str(refusal)):
                    return _cut_off()
                if roomier := dialect.fitted(body, refusal):
                    body = roomier
                    continue
                if isinstance(refusal, ContextOverflow):
                    raise InputError(f"max_tokens: {sampling.max_tokens:,} does not fit. {refusal}") from None
                if not dialect.give_way(refusal, body):
                    raise
                body = dialect.body(self.prompt, sampling, 1, n)

    def _enough(self, received: Received) -> bool:
        """Where tokens are billed, the end of the reply is needed, as it shows whether they are counted."""
        if self.dialect.profile.self_hosted:
            return received.arrived >= _FEW_TOKENS
        return received.arrived > 4 * _ROOM_TO_REASON or received.size > _RAMBLING

    def _copies(self, generations: list[Generation]) -> bool:
        """Some servers, such as older SGLang releases, give all the choices of a request the same seed."""
        texts = {(generation.content, generation.reasoning) for generation in generations}
        return self.dialect.profile.name in ("sglang", "unknown") and len(texts) == 1


def is_metered(dialect: Dialect, received: Received) -> bool:
    return bool(billed(received.counts).completion_tokens) or received.hung_up or dialect.profile.self_hosted


def only_reasoned(received: Received) -> bool:
    return not any(generation.content or generation.values for generation in received.generations)


def _cut_off() -> Received:
    received = whole(Completion([Choice(text="", finish_reason="length")]))
    received.hung_up = True
    return received
