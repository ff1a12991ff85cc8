"""Turns what was received into replies."""

from collections.abc import Container, Sequence
from math import nan

from ...seams.model import Reply, Usage
from .billing import billed, shared
from .received import Generation, Reading, Received
from .tokens import Tokens, align, checked, cut, first_stop

SPECULATIVE = (
    "the endpoint reports a log-prob of 0 for tokens that it did not weigh, as under speculative decoding; "
    "start the server without a draft model"
)
_INCOMPLETE = "the endpoint's stream leaves out the log-probs of some tokens; set model.stream=false"
_ENDED = frozenset(
    {"stop", "eos", "eos_token", "end_turn", "stop_sequence", "complete", "completed", "tool_calls", "function_call"}
)
_CUT_SHORT = frozenset({"length", "max_tokens", "model_length"})
_PLACEHOLDER_RUN = 16  # a whole reply of this many exact zeros is not a model's doing


def read_replies(received: Received, usage: Usage | None = None) -> list[Reply]:
    """`usage` stands in for the server's count."""
    generations, reading = received.generations, received.reading
    usage = usage or billed(received.counts)
    counted = billed(received.counts).completion_tokens if len(generations) == 1 else 0
    replies = []
    for generation, share in zip(generations, shared(usage, [len(each.pieces) for each in generations]), strict=True):
        if why := _why_broken(generation, received):
            replies.append(Reply(generation.content, "broken", reasoning=generation.reasoning, usage=share, caveat=why))
            continue
        if tokens := read_tokens(generation) if reading.logprobs else None:
            if reading.whole is not None and not _all_listed(generation, counted):
                _flag_swallowed(tokens, reading.whole)
            if received.streamed and _lacks_tokens(generation, reading, counted):
                tokens.caveat = _INCOMPLETE
        replies.append(_reply(generation, tokens, reading, share))
    return replies


def _why_broken(generation: Generation, received: Received) -> str:
    if generation.finish is None:
        if received.complete and received.reading.finish_optional:
            return ""
        return received.fault or "the reply ended with no finish reason"
    if generation.finish.lower() in _ENDED | _CUT_SHORT:
        return ""
    return received.fault or f"the reply ended with the finish reason {generation.finish[:40]!r}"


def _finished(generation: Generation) -> bool:
    return (generation.finish or "").lower() not in _CUT_SHORT


def read_tokens(generation: Generation) -> Tokens | None:
    """The tokens as the server gave them, with their values checked."""
    pieces, values, ids = generation.pieces, generation.values, generation.ids or generation.entry_ids
    if not pieces:
        return None
    tokens = Tokens(list(pieces), checked(values), ids if len(ids) == len(pieces) else None)
    placeholders = len(values) >= _PLACEHOLDER_RUN and values[1:].count(0) == len(values) - 1
    for index in range(len(values)) if placeholders else generation.bare_zeros:
        tokens.logprobs[index], tokens.caveat = nan, SPECULATIVE
    return tokens


def _lacks_tokens(generation: Generation, reading: Reading, counted: int) -> bool:
    if generation.entry_ids:  # llama.cpp, whose whole replies end with an entry for the end token
        return _finished(generation) and bool(generation.pieces[-1]) and not reading.stops
    return reading.lists_every_token and len(generation.pieces) < counted


def _all_listed(generation: Generation, counted: int) -> bool:
    """Ollama, which sends no ids, counts the end-of-sequence token but may list only tokens that have text."""
    last, content = generation.pieces[-1], generation.content.encode()
    ends_in_text = bool(last) and content.rstrip().endswith(last.rstrip())
    unlisted_end = ends_in_text and _finished(generation) and not generation.entry_ids
    return len(generation.pieces) in (counted, counted - unlisted_end)


def _flag_swallowed(tokens: Tokens, whole: Container[tuple[int | None, bytes]]) -> None:
    """The entry that completes a split character carries all of its text but only the last part's log-prob."""
    ids: Sequence[int | None] = tokens.ids or [None] * len(tokens.pieces)
    for index, piece in enumerate(tokens.pieces):
        if not piece.isascii() and (ids[index], piece) not in whole:
            tokens.logprobs[index], tokens.ids = nan, None


def _reply(generation: Generation, tokens: Tokens | None, reading: Reading, usage: Usage) -> Reply:
    content, reasoning = generation.content.removeprefix(reading.echoed), generation.reasoning
    finished, caveat = _finished(generation), tokens.caveat if tokens else ""
    if tokens:
        tokens = align(tokens, content, reasoning, reading.stops, finished)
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
        tokens.ids if tokens else generation.ids or None,
        generation.prompt_ids,
        "" if tokens and tokens.reasoned else reasoning,
        usage,
        caveat or (tokens.caveat if tokens else ""),
    )
