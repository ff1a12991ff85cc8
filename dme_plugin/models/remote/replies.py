"""Turns a decoded completion into replies."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from math import nan

import msgspec

from ...seams.model import Reply, Usage
from .tokens import Tokens, align, checked, cut, first_stop
from .wire import Choice, Completion, Counts, Entry

_CUT_SHORT = ("length", "content_filter", "model_length")
SPECULATIVE = (
    "the endpoint reports a log-prob of 0 for tokens that it did not weigh, as under speculative decoding; "
    "start the server without a draft model"
)
_PLACEHOLDER_RUN = 16  # a whole reply of this many exact zeros is not a model's doing


@dataclass(frozen=True)
class Reading:
    """How to read the replies to one prompt."""

    logprobs: bool = True
    stops: Sequence[str] = ()
    echoed: str = ""  # a prefill that the server repeats in the content
    substitute: bool = False
    sampled_only: bool = False  # a raw value cannot stand in for a missing `sampling_logprob`
    whole: Container[tuple[int | None, bytes]] | None = None  # where tokens get swallowed: those known to be one token


def read_replies(completion: Completion, reading: Reading) -> list[Reply]:
    choices, counts = completion.choices or [], completion.usage or Counts()
    sampled = [read_tokens(choice, reading) if reading.logprobs else None for choice in choices]
    usages = _usages([len(tokens.pieces) if tokens else 0 for tokens in sampled], counts)
    for choice, tokens in zip(choices, sampled, strict=True):
        complete = len(choices) == 1 and tokens and len(tokens.pieces) == counts.completion_tokens
        if tokens and reading.whole is not None and not complete:
            _flag_swallowed(tokens, choice.entries, reading.whole)
    return [
        _reply(choice, tokens, reading, choice.prompt_token_ids or completion.prompt_token_ids, usage)
        for choice, tokens, usage in zip(choices, sampled, usages, strict=True)
    ]


def read_tokens(choice: Choice, reading: Reading) -> Tokens | None:
    """The tokens as the server gave them, with their values checked."""
    found, ids = choice.logprobs, choice.token_ids
    if entries := choice.entries:
        pieces = [piece_of(entry) for entry in entries]
        values = _values(entries, reading)
        if ids is None and entries[0].id is not None:
            ids = [entry.id for entry in entries if entry.id is not None]
    elif found and found.tokens:
        pieces = [(token or "").encode() for token in found.tokens]
        values, ids = found.token_logprobs or [], ids or found.token_ids
    else:
        return None
    if len(values) != len(pieces):
        values = [None] * len(pieces)
    tokens = Tokens(pieces, checked(values), ids if ids and len(ids) == len(pieces) else None)
    for index in _drafted(values, entries):
        tokens.logprobs[index], tokens.caveat = nan, SPECULATIVE
    return tokens


def _drafted(values: Sequence[float | None], entries: Sequence[Entry]) -> Sequence[int]:
    """Speculative decoding reports a drafted token as certain, and lists no alternatives for it."""
    if 0.0 not in values:
        return ()
    if len(values) >= _PLACEHOLDER_RUN and not any(values[1:]):
        return range(len(values))
    if entries and _has_alternatives(entries[0]):
        return [index for index, value in enumerate(values) if value == 0 and not _has_alternatives(entries[index])]
    return ()


def piece_of(entry: Entry) -> bytes:
    try:
        return bytes(entry.bytes) if entry.bytes else (entry.token or "").encode()
    except ValueError:  # some servers put code points there
        return (entry.token or "").encode()


def _values(entries: Sequence[Entry], reading: Reading) -> list[float | None]:
    values = [
        entry.logprob if entry.sampling_logprob is None and not reading.sampled_only else entry.sampling_logprob
        for entry in entries
    ]
    if reading.substitute:
        values = [_least_listed(e) if v is not None and v <= -9999 else v for v, e in zip(values, entries, strict=True)]
    return values


def _has_alternatives(entry: Entry) -> bool:
    return len(entry.top_logprobs) > len(b"null")


def _least_listed(entry: Entry) -> float | None:
    listed = msgspec.json.decode(entry.top_logprobs, type=list[Entry]) if _has_alternatives(entry) else []
    return min((other.logprob for other in listed if other.logprob is not None and other.logprob > -9999), default=None)


def _flag_swallowed(tokens: Tokens, entries: Sequence[Entry], whole: Container[tuple[int | None, bytes]]) -> None:
    """The entry that completes a split character carries all of its text but only the last part's log-prob."""
    for index, (entry, piece) in enumerate(zip(entries, tokens.pieces, strict=False)):
        if not piece.isascii() and (entry.id, piece) not in whole:
            tokens.logprobs[index], tokens.ids = nan, None


def _reply(
    choice: Choice, tokens: Tokens | None, reading: Reading, prompt_ids: list[int] | None, usage: Usage
) -> Reply:
    content, finished = choice.content.removeprefix(reading.echoed), choice.finish_reason not in _CUT_SHORT
    if tokens:
        tokens = align(tokens, content, choice.reasoning, reading.stops, finished)
    text = b"".join(tokens.pieces) if tokens else content.encode()
    if reading.stops and (stop := first_stop(text, reading.stops)):
        text, finished = text[: stop[1] if tokens else stop[0]], True
        if tokens:
            cut(tokens, stop[1])
    return Reply(
        text.decode(errors="replace"),
        "stop" if finished else "length",
        tokens.pieces if tokens else None,
        tokens.logprobs if tokens else None,
        tokens.ids if tokens else choice.token_ids,
        prompt_ids,
        "" if tokens and tokens.reasoned else choice.reasoning,
        usage,
        tokens.caveat if tokens else "",
    )


def _usages(lengths: list[int], counts: Counts) -> list[Usage]:
    """Tokens that the entries do not account for are shared evenly; the prompt and cost go to the first reply."""
    share, rest = divmod(max((counts.completion_tokens or 0) - sum(lengths), 0), len(lengths))
    usages = [Usage(0, length + share + (index < rest)) for index, length in enumerate(lengths)]
    cost = float(counts.cost) if isinstance(counts.cost, int | float) else 0.0
    return [usages[0] + Usage(counts.prompt_tokens or 0, 0, cost), *usages[1:]]
