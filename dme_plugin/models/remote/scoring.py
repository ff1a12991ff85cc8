"""The log-probs of a given text, on the servers that can say."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from msgspec import Struct

from ...errors import InputError, ModelError
from ...seams.model import Message, Prompt, Reply, Usage
from .billing import billed
from .dialect import Body, Dialect
from .failures import Refused
from .received import Received
from .replies import read_tokens
from .tokens import Tokens, align, checked

# Posts a body to a path, which is under the server's root if it starts with "/", and decodes the answer as a type.
Ask = Callable[[str, Body, Prompt, type[Any]], Awaitable[Any]]


class _Tokenised(Struct):
    tokens: list[int]


class _MetaInfo(Struct):
    input_token_logprobs: list[tuple[float | None, int, str | None]]


class _Generated(Struct):
    meta_info: _MetaInfo


@dataclass
class Scorer:
    dialect: Dialect
    ask: Ask
    _end: list[int] | None = None

    async def score(self, prompt: Prompt, text: str | Sequence[int], end: bool) -> Reply:
        if self.dialect.profile.scoring == "echo_text":
            return await self._echo_text(prompt, text)
        head = await self._tokenise(self.dialect.prompt_fields(prompt), prompt)
        if isinstance(text, str):
            ids = await self._tokenise({"prompt": text, "add_special_tokens": False}, prompt) if text else []
        else:
            ids = list(text)
        ending = await self._end_of_turn() if end or not isinstance(text, str) else []
        ids += ending if end else []
        usage = Usage(len(head) + len(ids))
        if not ids:
            return Reply("", tokens=[], logprobs=[], token_ids=[], prompt_ids=head, usage=usage)
        echo = self._generate if self.dialect.profile.scoring == "generate" else self._echo_ids
        tokens = await echo(head, ids, prompt)
        if len(tokens.pieces) != len(ids):
            raise ModelError(f"{self.dialect.name} returned {len(tokens.pieces)} log-probs for {len(ids)} tokens")
        if ended := ids[-1:] == ending:
            tokens.pieces[-1] = b""
        if isinstance(text, str):
            tokens = align(tokens, text, "", (), finished=ended)
        else:  # with no text to compare with, the values stand even where the spelling of a token is lost
            tokens = align(tokens, b"".join(tokens.pieces).decode(errors="replace"), "", (), finished=True)
        return _reply(tokens, head, usage)

    async def reads_alike(self, prompt: Prompt, sampled_after: Sequence[int]) -> bool:
        """Whether a text would be scored after the very tokens that a reply was sampled after."""
        try:
            return await self._tokenise(self.dialect.prompt_fields(prompt), prompt) == list(sampled_after)
        except Refused:
            return False

    async def _tokenise(self, fields: Body, prompt: Prompt) -> list[int]:
        body = {"model": self.dialect.name, **fields}
        if "messages" in fields:
            settings = self.dialect.settings
            body |= {key: value for key, value in settings.extra_body.items() if key not in body}
            # vLLM reads it at the top level, and in older releases only among the template's arguments.
            if effort := body.get("reasoning_effort", settings.reasoning_effort):
                template = {"reasoning_effort": effort, **body.get("chat_template_kwargs", {})}
                body |= {"reasoning_effort": effort, "chat_template_kwargs": template}
        found: _Tokenised = await self.ask("/tokenize", body, prompt, _Tokenised)
        return found.tokens

    async def _end_of_turn(self) -> list[int]:
        """No endpoint names it, but it is what the chat template puts after a finished reply."""
        if self._end is None:
            begun = Prompt((Message("user", "?"),), prefill="x")
            fields = self.dialect.prompt_fields(begun)
            try:
                unfinished = await self._tokenise(fields, begun)
                finished = await self._tokenise({"messages": fields["messages"], "add_generation_prompt": False}, begun)
                self._end = finished[len(unfinished) :][:1]
            except Refused:  # no chat template: the reply goes without a terminator, which its tokens show
                self._end = []
        return self._end

    async def _echo(self, given: str | list[int], prompt: Prompt, max_tokens: int) -> tuple[Tokens, Usage]:
        logprobs = self.dialect.profile.completion_logprobs
        body = {"model": self.dialect.name, "prompt": given, "echo": True, "logprobs": logprobs}
        received: Received = await self.ask("completions", body | {"max_tokens": max_tokens}, prompt, Received)
        tokens = read_tokens(received.generations[0])
        if tokens is None:
            raise ModelError(f"{self.dialect.name} returned no log-probs for a given text")
        return tokens, billed(received.counts)

    async def _echo_ids(self, head: list[int], ids: list[int], prompt: Prompt) -> Tokens:
        tokens, _ = await self._echo(head + ids, prompt, max_tokens=0)
        wanted = slice(len(head), len(head) + len(ids))
        return Tokens(tokens.pieces[wanted], tokens.logprobs[wanted], ids)

    async def _generate(self, head: list[int], ids: list[int], prompt: Prompt) -> Tokens:
        body = {
            "input_ids": head + ids,
            "sampling_params": {"max_new_tokens": 0, "temperature": 1},
            "return_logprob": True,
            "return_text_in_logprobs": True,
            "logprob_start_len": max(len(head) - 1, 0),  # the first position that is returned has no value
        }
        found: _Generated = await self.ask("/generate", body, prompt, _Generated)
        rows = found.meta_info.input_token_logprobs[-len(ids) :]
        return Tokens([(text or "").encode() for _, _, text in rows], checked([value for value, _, _ in rows]), ids)

    async def _echo_text(self, prompt: Prompt, text: str | Sequence[int]) -> Reply:
        if prompt.messages or not isinstance(text, str):
            raise InputError(f"{self.dialect.profile.name} can score only a text that follows a plain prompt")
        echoed, usage = await self._echo(prompt.prefill + text, prompt, max_tokens=1)
        joined, given = b"".join(echoed.pieces), (prompt.prefill + text).encode()
        if given not in joined:
            raise ModelError(f"{self.dialect.name} did not echo the text that it was given to score")
        stop = joined.index(given) + len(given)
        start = stop - len(text.encode())
        tokens = Tokens([], [])
        for piece, value, after in zip(
            echoed.pieces, echoed.logprobs, accumulate(map(len, echoed.pieces)), strict=True
        ):
            if after > start and after - len(piece) < stop:
                tokens.pieces.append(joined[max(after - len(piece), start) : min(after, stop)])
                tokens.logprobs.append(value)
        return _reply(tokens, None, usage)


def _reply(tokens: Tokens, prompt_ids: list[int] | None, usage: Usage) -> Reply:
    text = b"".join(tokens.pieces).decode(errors="replace")
    return Reply(text, "stop", tokens.pieces, tokens.logprobs, tokens.ids, prompt_ids, usage=usage)
