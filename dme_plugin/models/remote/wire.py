"""The parts of a response that are read. msgspec skips the rest without building it."""

import json
from typing import Any, TypeVar

import msgspec
from msgspec import Raw, Struct

from .failures import Unreadable

T = TypeVar("T")


class Entry(Struct, gc=False):
    token: str | None = None
    logprob: float | None = None
    sampling_logprob: float | None = None  # Fireworks
    bytes: list[int] | None = None
    id: int | None = None  # llama.cpp
    top_logprobs: Raw = Raw()


class Logprobs(Struct, gc=False):
    """Either entries or parallel arrays."""

    content: list[Entry] | None = None
    tokens: list[str | None] | None = None
    token_logprobs: list[float | None] | None = None
    token_ids: list[int] | None = None


class Part(Struct):
    type: str = "text"
    text: str | None = None


class Message(Struct, gc=False):
    content: str | list[Part] | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None


class Choice(Struct, gc=False):
    index: int | None = None
    message: Message | None = None
    delta: Message | None = None
    text: str | None = None
    finish_reason: str | None = None
    logprobs: Logprobs | float | None = None  # Together streams one number with each token
    token_ids: list[int] | None = None
    response_token_ids: list[int] | None = None  # SGLang's chat
    prompt_token_ids: list[int] | None = None
    error: Any = None


class CompletionDetails(Struct):
    reasoning_tokens: int | None = None


class CostDetails(Struct):
    upstream_inference_cost: float | None = None


class Counts(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    completion_tokens_details: CompletionDetails | None = None
    cost: Any = None  # a number on OpenRouter; some others put an object here
    is_byok: bool | None = None  # OpenRouter, with the user's own key for the upstream host
    cost_details: CostDetails | None = None
    cost_in_usd_ticks: int | None = None  # xAI


class Completion(Struct, gc=False):
    """A whole response, or one event of a stream."""

    choices: list[Choice] | None = None
    usage: Counts | None = None
    prompt_token_ids: list[int] | None = None
    model: Any = None
    provider: Any = None  # OpenRouter's upstream host
    error: Any = None


def decode(body: bytes, shape: type[T]) -> T:
    try:
        try:
            return msgspec.json.decode(body, type=shape)
        except (ValueError, msgspec.DecodeError):
            # A bare NaN, half a surrogate pair or a count such as 3.0 must not cost a reply that is paid for.
            loose = json.loads(body.decode(errors="replace"), parse_constant=lambda _: None)
            repaired = json.dumps(loose, ensure_ascii=False).encode(errors="replace")
            return msgspec.json.decode(repaired, type=shape, strict=False)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise Unreadable(f"the reply cannot be read ({error}): {body[:10_000].decode(errors='replace')}") from None


class Events:
    """Splits a stream of server-sent events into their data. The SDK's decoder takes ten times as long."""

    def __init__(self) -> None:
        self._line: list[bytes] = []
        self._data = b""

    def feed(self, received: bytes) -> list[bytes]:
        *lines, rest = received.split(b"\n")
        if lines and self._line:
            lines[0], self._line = b"".join([*self._line, lines[0]]), []
        if rest:
            self._line.append(rest)
        events = []
        for line in lines:
            if line.startswith(b"data:"):
                self._data += line[5:]
            elif self._data and not line.strip():
                events.append(self._data.strip())
                self._data = b""
        return events
