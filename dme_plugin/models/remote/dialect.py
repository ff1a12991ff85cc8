"""Writes requests in the form that one endpoint accepts."""

import re
from dataclasses import dataclass, field
from typing import Any

from ...errors import ContextOverflow, InputError, ModelError
from ...seams.model import Prompt, Sampling
from .failures import Refused, Transient
from .profiles import Profile
from .settings import RemoteSettings

Body = dict[str, Any]

_SHORT = 256  # tokens; longer replies are streamed, and get a request each, since one waits for its slowest choice
_OPENAI_REASONING = re.compile(r"(openai/|azure/)?(o\d|gpt-[5-9])")
_KNOBS = ("temperature", "top_p", "presence_penalty", "frequency_penalty")
# What may be left out if the endpoint objects, with the words by which servers name it.
_OPTIONAL = {
    "max_tokens": r"max_completion_tokens",
    "logprobs": r"log_?probs|log.probabilit",
    "n": r"(?<![\\\w])n\b|n_cmpl|candidate_?count|multiple candidates|one completion choice",
    "top_p": "top_?p",  # before temperature, for models that take only one of the two
    "temperature": "temperature",
    "presence_penalty": "penalty",
    "frequency_penalty": "penalty",
    "seed": r"\bseed\b",
    "stop": r"\bstop(\b|_sequences)",
    "stream_options": r"stream_options|include_usage",
    "stream": r"\bstream(ing)?\b",
}
# What to try without, in turn, when a refusal names nothing. OpenRouter says only that no host takes all of them.
_SUSPECTS = ("n", "stream_options", "stream", "logprobs")
_ROUTED_SUSPECTS = ("seed", "presence_penalty", "frequency_penalty", "stop", "top_p", "logprobs", "temperature")
_CAP = re.compile(r"max_?(new_?|completion_?|output_?)?tokens|maximum tokens", re.IGNORECASE)
_LIMIT = re.compile(r"(?<![\w.-])(\d{4,7})(?![\w-])( \(exclusive\))?")
_REPLY_DOES_NOT_FIT = re.compile(r"(for|in) the (completion|output)|output tokens|max_(new_)?tokens")


@dataclass
class Dialect:
    name: str
    profile: Profile
    settings: RemoteSettings
    omitted: dict[str, str] = field(default_factory=dict)  # a field that is not sent, and why
    upstream: str | None = None  # the OpenRouter host that every request is pinned to
    max_n: int = 1
    n_works: bool = False  # as a probe has found
    context: int | None = None
    output_limit: int | None = None  # the most tokens that the endpoint allows a reply
    _guessed: list[str] = field(default_factory=list)  # omitted on suspicion alone

    def __post_init__(self) -> None:
        if self.profile.name == "openai":
            self.omitted["max_tokens"] = "OpenAI has replaced it"
        if not self.profile.chat_logprobs:
            self.omitted["logprobs"] = "this API has no log-probs"
        if self.profile.name in ("openai", "unknown") and _OPENAI_REASONING.match(self.name):
            fixed = ["max_tokens", "n", "stop"]
            if self.settings.reasoning_effort != "none":
                fixed += [*_KNOBS, "logprobs"]
            why = "OpenAI's reasoning models take it only with reasoning_effort none, where that is offered"
            self.omitted.update(dict.fromkeys(fixed, why))

    def asks_logprobs(self, sampling: Sampling) -> bool:
        return sampling.logprobs and "logprobs" not in self.omitted

    def streams(self, sampling: Sampling) -> bool:
        wanted = sampling.max_tokens > _SHORT if self.settings.stream is None else self.settings.stream
        return wanted and "stream" not in self.omitted

    def group(self, sampling: Sampling, most: int) -> int:
        """The replies to ask for in one request."""
        if self.streams(sampling) and self.asks_logprobs(sampling) and not self.profile.streams_choices:
            return 1
        return most if sampling.max_tokens <= _SHORT or self.settings.replies_per_request else 1

    def cap(self, sampling: Sampling) -> int:
        return min(filter(None, (sampling.max_tokens, self.context, self.output_limit)))

    def body(self, prompt: Prompt, sampling: Sampling, seed: int, n: int) -> Body:
        logprobs = self.asks_logprobs(sampling)
        body: Body = {"model": self.name, **self.prompt_fields(prompt), **self.profile.neutral, "seed": seed}
        body.update(zip(_KNOBS, (sampling.temperature, sampling.top_p, 0, 0), strict=True))
        renamed = "max_tokens" in self.omitted and prompt.messages
        if n > 1:
            body["n"] = n
        # A server that swallows the stop string's tokens is left to run on, and its reply is cut afterwards.
        if sampling.stop and not (logprobs and self.profile.swallows):
            body["stop"] = list(sampling.stop)
        if logprobs:
            body.update(self._logprob_fields(chat=bool(prompt.messages)))
        if sampling.token_ids:
            body.update(self.profile.token_ids)
        if self.streams(sampling):
            body.update(stream=True, stream_options={"include_usage": True}, **self.profile.streaming)
        body = {key: value for key, value in body.items() if key not in self.omitted}
        body["max_completion_tokens" if renamed else "max_tokens"] = self.cap(sampling)
        if prompt.messages and self.profile.name in ("vllm", "sglang") and self.cap(sampling) == self.context:
            body["max_tokens"] = None  # they would refuse it, as no prompt leaves that much
        if self.settings.reasoning_effort and prompt.messages:
            body["reasoning_effort"] = self.settings.reasoning_effort
        return body | self.settings.extra_body

    def prompt_fields(self, prompt: Prompt) -> Body:
        if not prompt.messages:
            return {"prompt": prompt.prefill}
        messages = [{"role": message.role, "content": message.content} for message in prompt.messages]
        if not prompt.prefill:
            return {"messages": messages}
        if self.profile.prefill is None:
            raise InputError(f"the server of {self.name} cannot continue a reply that is begun for it")
        return {"messages": [*messages, {"role": "assistant", "content": prompt.prefill}], **self.profile.prefill}

    def _logprob_fields(self, chat: bool) -> Body:
        fields: Body = dict(self.profile.chat_logprobs) if chat else {"logprobs": self.profile.completion_logprobs}
        if self.settings.substitute_missing and "top_logprobs" in fields:
            fields["top_logprobs"] = 20
        if self.profile.name == "openrouter":
            pinned = {"only": [self.upstream], "allow_fallbacks": False} if self.upstream else {}
            fields["provider"] = {"require_parameters": True, **pinned}
        return fields

    def fitted(self, body: Body, error: ModelError) -> Body | None:
        """The request with no cap, if only the cap overflows the context. The reply may then fill what is left."""
        overflows = isinstance(error, ContextOverflow) and _REPLY_DOES_NOT_FIT.search(str(error))
        return {**body, "max_tokens": None} if overflows and "messages" in body and body.get("max_tokens") else None

    def give_way(self, refusal: Refused | Transient, body: Body) -> bool:
        """Leave out or lower what the endpoint objected to. False if that cannot help."""
        if refusal.status not in (400, 403, 404, 422, 500, 501):
            return False
        said = str(refusal).partition(f"HTTP {refusal.status}")[2].replace(self.name, "")
        if refusal.status in (400, 422) and self._lower_cap(said, body):
            return True
        optional = _OPTIONAL | {key: key for key in self.profile.neutral}
        sent = [key for key in optional if key in body and key not in self.omitted]
        # One at a time, as some servers quote the whole request and log-probs must not be given up without need.
        named = sorted((key for key in sent if re.search(optional[key], said, re.I)), key="logprobs".__eq__)
        if not named and refusal.status in (400, 422) and _CAP.search(said):
            raise InputError(f"max_tokens: {_cap_in(body):,} is refused. {refusal}")
        suspects = (
            _ROUTED_SUSPECTS if "requested parameters" in said else _SUSPECTS * (refusal.status in (400, 422, 501))
        )
        if not (blamed := next(iter(named or (key for key in suspects if key in sent)), None)):
            return False
        if blamed == "logprobs":  # so the earlier suspects may be innocent
            while self._guessed:
                del self.omitted[self._guessed.pop()]
        elif not named:
            self._guessed.append(blamed)
        self.omitted[blamed] = f"the endpoint refused it{said}"
        return True

    def _lower_cap(self, said: str, body: Body) -> bool:
        """Take the limit that the refusal states. The next probe shows whether it was read right."""
        if not _CAP.search(said) or "budget" in said:
            return False
        stated = (int(number) - bool(exclusive) for number, exclusive in _LIMIT.findall(said))
        if lower := max((limit for limit in stated if limit < _cap_in(body)), default=None):
            self.output_limit = lower
        return bool(lower)


def _cap_in(body: Body) -> int:
    return body.get("max_tokens") or body.get("max_completion_tokens") or 0
