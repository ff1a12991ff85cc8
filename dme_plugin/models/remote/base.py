"""Probing and sampling, whatever carries the requests."""

import asyncio
from abc import abstractmethod
from collections.abc import AsyncIterator, Container, Iterator, Sequence
from dataclasses import replace as changed

from msgspec.structs import replace

from ...errors import ContextOverflow, InputError
from ...seams.model import Capabilities, Model, Prompt, Reply, Sampling, Usage
from .billing import billed, estimated, shared
from .dialect import Body, Dialect
from .failures import Unreadable, scrub
from .probe import Probe, greeting, is_metered, only_reasoned
from .received import Reading, Received
from .replicas import Replicas
from .replies import read_replies
from .sender import Sender
from .settings import RemoteSettings
from .slots import Slots
from .verdict import judge, why_not_rescored

_ASKED_AGAIN = "replies were cut off before their first token and asked for again, which favours quick ones"


class RemoteModel(Model):
    settings: RemoteSettings

    _replicas: Replicas
    _dialect: Dialect
    _connected: Capabilities | None = None
    _sampled_only = False
    _finish_optional = False
    _names: frozenset[str] = frozenset()  # under which the probes were answered
    _longest = 0  # the most tokens billed for one reply; some providers let thinking pass `max_tokens`

    @abstractmethod
    async def _connect(self) -> Capabilities:
        """Set `_dialect`, and return what is known before the probe."""

    @abstractmethod
    async def _post(self, url: str, body: Body, received: Received) -> None:
        """One attempt at one request."""

    async def _whole_tokens(self, received: Received, prompt: Prompt) -> Container[tuple[int | None, bytes]]:
        """On a server that swallows tokens, the entries that are known to stand for one token only."""
        return ()

    async def _after_probe(self, found: Capabilities, prompt: Prompt, reply: Reply) -> Capabilities:
        return found

    def _caveat(self, received: Received, prompt: Prompt) -> str:
        """What the response as a whole casts in doubt."""
        if received.model and self._names and received.model not in self._names:
            return scrub(f"the endpoint now answers as {received.model}, and at first as {min(self._names)}", ())
        if self._dialect.upstream and received.provider not in ("", self._dialect.upstream):
            return scrub(f"{received.provider} answered, though requests are pinned to {self._dialect.upstream}", ())
        return _ASKED_AGAIN if any(not isinstance(error, Unreadable) for error in received.lost) else ""

    def _key(self, *default_names: str) -> str | None:
        named = self.settings.api_key_env
        for name in (named,) if named else default_names:
            if key := self.context.environ.get(name, "").strip():
                if not (key.isascii() and key.isprintable()):
                    raise InputError(f"the key in {name} holds characters that no key has")
                return key
        if named:  # not quoted, in case it is the key itself
            raise InputError("the environment variable that the model's api_key_env names is not set")
        return None

    async def open(self, sampling: Sampling, *, chat: bool = True) -> Capabilities:
        if self._connected is None:  # a study opens it once for each use, and what earlier probes found still holds
            self._connected = await self._connect()
            self._slots = Slots(self.context.concurrency)
            profile = self._dialect.profile
            self._dialect.max_n = min(self.settings.replies_per_request or profile.max_n, self.context.concurrency)
            self._dialect.context = self._connected.context
            self._sender = Sender(self._post, self._replicas, self.settings.timeout, profile.self_hosted, self._arrive)
        dialect, prompt = self._dialect, greeting(chat)
        received, replies = await Probe(dialect, self._sender, prompt).run(sampling)
        generations = received.generations
        self._names |= {received.model} - {""}
        self._finish_optional = not any(generation.finish for generation in generations)
        sampled = any(generation.as_sampled for generation in generations)
        self._sampled_only |= sampled and judge(dialect, sampling, replies, sampled=False)[0] != "exact"
        fidelity, notes = judge(dialect, sampling, replies, sampled)
        if fidelity != "unavailable" and only_reasoned(received):
            fidelity, notes = "approximate", [*notes, "the probe ended while reasoning, so no log-probs were seen"]
        found = await self._after_probe(replace(self._connected, logprobs=fidelity), prompt, replies[0])
        dialect.context = found.context
        if found.scoring and sampling.token_ids and (why := why_not_rescored(dialect, sampling, sampled)):
            raise InputError(f"{self.context.name} cannot score texts as it samples them: {why}")
        reasons = any(generation.reasoning or not generation.content for generation in generations)
        return replace(
            found,
            notes=(*notes, *found.notes, *self._notes(sampling)),
            scoring=found.scoring and (not sampling.token_ids or any(reply.token_ids for reply in replies)),
            prefill=dialect.profile.prefill is not None and not reasons,
            replies_per_request=self._group(sampling),
            unmetered="" if is_metered(dialect, received) else "the endpoint does not report the tokens that it bills",
        )

    def _notes(self, sampling: Sampling) -> Iterator[str]:
        dialect, omitted = self._dialect, self._dialect.omitted
        for key, value in ("temperature", sampling.temperature), ("top_p", sampling.top_p):
            if value != 1 and key in omitted:
                yield f"{key} {value} is not sent: {omitted[key]}"
        if dialect.output_limit and dialect.output_limit < sampling.max_tokens:
            yield f"max_tokens is lowered to {dialect.output_limit:,}, the most that the endpoint allows"
        if "stream" in omitted:
            yield f"replies are not streamed: {omitted['stream']}"
        if dialect.upstream:
            yield f"requests are pinned to {dialect.upstream}"

    def _arrive(self, tokens: int) -> None:
        self.arriving += tokens

    def _group(self, sampling: Sampling) -> int:
        return self._dialect.group(sampling, self._dialect.max_n if self._dialect.n_works else 1)

    async def sample(self, prompt: Prompt, seeds: Sequence[int], sampling: Sampling) -> AsyncIterator[dict[int, Reply]]:
        size = self._group(sampling)
        failures: list[Exception] = []

        async def fetch(indices: range) -> dict[int, Reply]:
            replies: list[Reply] = []
            try:
                async with self._slots.hold(len(indices)):
                    while not failures and (missing := indices[len(replies) :]):
                        replies += await self._replies(prompt, sampling, seeds[missing[0]], len(missing))
            except Exception as error:
                failures.append(error)
            return dict(zip(indices, replies, strict=False))

        tasks = [asyncio.create_task(fetch(range(len(seeds))[at : at + size])) for at in range(0, len(seeds), size)]
        try:
            for task_done in asyncio.as_completed(tasks):
                if replies := await task_done:
                    yield replies
            if failures:  # raised last, as the requests that were under way are paid for
                raise failures[0]
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _replies(self, prompt: Prompt, sampling: Sampling, seed: int, n: int) -> list[Reply]:
        """At least one reply and at most `n`."""
        dialect, profile = self._dialect, self._dialect.profile
        body, cap = dialect.body(prompt, sampling, seed, n), dialect.cap(sampling)
        reading = Reading(
            logprobs=dialect.asks_logprobs(sampling),
            stops=sampling.stop,
            echoed=prompt.prefill if profile.name == "llamacpp" and prompt.messages else "",
            substitute=self.settings.substitute_missing,
            sampled_only=self._sampled_only,
            finish_optional=self._finish_optional,
            lists_every_token=profile.self_hosted and not profile.swallows,
        )
        try:
            received = await self._sender.send(prompt, body, reading, cap)
        except ContextOverflow as overflow:
            if not (roomier := dialect.fitted(body, overflow)):
                raise
            received = await self._sender.send(prompt, roomier, reading, cap)
        usage = self._usage(received, prompt, n, cap)
        if not received.generations:
            return [Reply("", "broken", usage=each, caveat=received.fault) for each in shared(usage, [0] * n)]
        del received.generations[n:]
        if profile.swallows:
            received.reading = changed(reading, whole=await self._whole_tokens(received, prompt))
        caveat = self._caveat(received, prompt)
        return [replace(reply, caveat=reply.caveat or caveat) for reply in read_replies(received, usage)]

    def _usage(self, received: Received, prompt: Prompt, n: int, cap: int) -> Usage:
        """Where the count never came, a provider is taken to have gone on to the cap, or thought unseen."""
        usage, most = billed(received.counts), n * max(cap, self._longest)
        unfinished = received.streamed and not (self._finish_optional or all(g.finish for g in received.generations))
        counted = not received.fault or (received.complete and usage.completion_tokens)
        if not received.generations:
            usage = Usage()
        elif counted and not unfinished:
            self._longest = max(self._longest, usage.completion_tokens // n)
        else:
            seen = max(received.arrived, usage.completion_tokens)
            guess = estimated(prompt, seen if self._dialect.profile.self_hosted else max(seen, most))
            usage = replace(guess, prompt_tokens=usage.prompt_tokens or guess.prompt_tokens)
        lost = sum([estimated(prompt, most)] * len(received.lost), Usage())
        # A reported cost is not worked out again from the tokens, so it has to cover the lost ones too.
        dearer = (lost.prompt_tokens + lost.completion_tokens) / max(usage.completion_tokens, 1)
        return usage + replace(lost, cost=usage.cost * dearer)
