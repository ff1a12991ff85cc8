"""Turns a reply and the answer found in it into a proposal, weighted by the tokens that were sampled."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate, pairwise

from ..errors import NoLogprobs
from ..seams.agent import Proposal
from ..seams.model import Capabilities, Reply
from ..seams.strategy import Trace
from .answers import Answer


def total(logprobs: Sequence[float]) -> float | None:
    """Their sum, or None if any cannot be trusted."""
    value = float(sum(logprobs))
    return value if math.isfinite(value) else None


def require_logprobs(strategy: str, model: str, capabilities: Capabilities, advice: str) -> None:
    if capabilities.logprobs == "unavailable":
        why = "; ".join(capabilities.notes) or "it returned none"
        raise NoLogprobs(f"{strategy} needs log-probs and {model} gives none ({why}). Nothing was spent. {advice}")


class Transcript:
    """A reply's text, in which every character can be traced to its tokens."""

    def __init__(self, reply: Reply) -> None:
        self.reply = reply
        self.cut_off = reply.finish == "length"
        self.broken = reply.finish == "broken"
        # Escapes keep a byte that is not UTF-8 one byte long, so offsets stay true.
        self.text = b"".join(reply.tokens).decode(errors="surrogateescape") if reply.tokens else _mended(reply.text)
        self._lead = f"<think>{_mended(reply.reasoning)}</think>\n" if reply.reasoning else ""

    def failure(self, kind: str | None = None, feedback: str = "") -> Proposal:
        """A proposal with no candidate. `feedback` is for a reply that was finished."""
        reply = self._lead + _printable(self.text)
        if self.broken:  # with no trace, as nothing should be trained on it
            return Proposal("", reply, "broken")
        if self.cut_off and not kind:
            kind, feedback = "cut_off", "The reply reached its limit of tokens before the answer was whole. Be briefer."
        return Proposal("", reply, kind or "no_answer", trace=self._trace([(0, 0)]), feedback=_printable(feedback))

    def proposal(self, answer: Answer, *, terminator: bool = True) -> Proposal:
        if self.broken:
            return self.failure()
        spans = answer.spans
        to_end = terminator and not answer.closed and not self.cut_off
        if to_end:
            spans = (*spans[:-1], (spans[-1][0], len(self.text)))
        before = self._lead + _printable(self.text[: spans[0][0]])
        span = len(before), len(before) + len(_printable(self.text[spans[0][0] : spans[-1][1]]))
        text, reply = _printable(answer.text), self._lead + _printable(self.text)
        tokens, logprobs = self.reply.tokens, self.reply.logprobs
        if not tokens or logprobs is None:
            return Proposal(text, reply, span=span)
        ranges = self._token_ranges(tokens, spans, to_end)
        weighted = [value for first, last in ranges for value in logprobs[first:last]]
        return Proposal(
            text,
            reply,
            span=span,
            logprob=total(weighted),
            tokens=len(weighted),
            terminated=(terminator and answer.closed) or (to_end and tokens[-1] == b""),
            reply_logprob=total(logprobs),
            reply_tokens=len(tokens),
            trace=self._trace(ranges),
        )

    def _token_ranges(
        self, tokens: Sequence[bytes], spans: Sequence[tuple[int, int]], to_end: bool
    ) -> list[tuple[int, int]]:
        """Every token that overlaps a span, once. An empty token goes with the one after it."""
        edges = list(accumulate(map(len, tokens), initial=0))
        ranges, done = [], 0
        for span in spans:
            start, end = (len(self.text[:offset].encode(errors="surrogateescape")) for offset in span)
            first = max(done, min(bisect_left(edges, start), bisect_right(edges, start) - 1))
            done = max(first, bisect_left(edges, end)) if end > start else first
            ranges.append((first, done))
        if to_end:
            ranges[-1] = ranges[-1][0], len(tokens)
        return ranges

    def _trace(self, ranges: list[tuple[int, int]]) -> Trace | None:
        reply = self.reply
        if reply.token_ids is None:
            return None
        first, last = ranges[0][0], ranges[-1][1]
        # What lies between the weighted parts is rescored with them, so it too must cancel.
        gaps = [(before[1], after[0]) for before, after in pairwise([(0, 0), *ranges])]
        lead = total([value for gap in gaps for value in (reply.logprobs or ())[slice(*gap)]])
        return (
            None if lead is None else Trace(tuple(reply.prompt_ids or ()), tuple(reply.token_ids), (first, last), lead)
        )


def _mended(text: str) -> str:
    """JSON can hold half of a surrogate pair, which cannot be stored."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def _printable(text: str) -> str:
    return text if text.isascii() else text.encode(errors="surrogateescape").decode(errors="replace")
