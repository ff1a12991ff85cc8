"""Finds the answer in the text of a reply."""

import re
from typing import NamedTuple

from ..fences import Block, blocks
from .choice import Wanted, choose, is_bare_program

_FENCE = re.compile(r"`{3,}")
_CODE_SPAN = re.compile(r"(`+)([^`\n]+)\1")


class Answer(NamedTuple):
    text: str
    spans: tuple[tuple[int, int], ...]  # the characters of the reply that are weighted
    closed: bool  # the spans hold its terminator; otherwise the end of the reply is


def _answer(block: Block) -> Answer:
    return Answer(block.text, ((block.start, block.end),), block.closed)


def _blocks(reply: str, start: int, end: int, wanted: Wanted, cut_off: bool) -> list[Block]:
    found = list(blocks(reply, start, end, prose=wanted.prose, cut_off=cut_off))
    if found and not cut_off and not found[-1].closed and not found[-1].text.strip():
        found.pop()  # a stray fence
    return found


def best_block(reply: str, start: int, end: int, wanted: Wanted, *, cut_off: bool) -> Answer | None:
    found = _blocks(reply, start, end, wanted, cut_off)
    if not found or is_bare_program(reply[start:end].strip(), wanted):
        return None
    return _answer(block) if (block := choose(found, wanted, cut_off=cut_off)) else None


def last_block(reply: str, start: int, end: int, wanted: Wanted, *, cut_off: bool) -> Answer | None:
    found = _blocks(reply, start, end, wanted, cut_off)
    return _answer(found[-1]) if found else None


def outermost(reply: str, start: int, end: int, wanted: Wanted, *, cut_off: bool) -> Answer | None:
    """From the first fence to the last, as GEPA reads a reply."""
    if not (first := next(blocks(reply, start, end), None)):
        return None
    if cut_off or not (fences := list(_FENCE.finditer(reply, first.start, end))):
        return _answer(first)._replace(closed=False)
    return Answer(reply[first.start : fences[-1].start()], ((first.start, fences[-1].end()),), closed=True)


def whole(reply: str, start: int, end: int, *, unquote: bool = False) -> Answer:
    """All of a part of a reply, less the space around it and, with `unquote`, the backticks."""
    text = reply[start:end].lstrip()
    start, text = end - len(text), text.rstrip()
    if unquote and (quoted := _CODE_SPAN.fullmatch(text)):
        return Answer(quoted[2], ((start + quoted.start(2), start + len(text)),), closed=True)
    return Answer(text, ((start, start + len(text)),), closed=False)


def up_to_stop(reply: str, stops: tuple[str, ...]) -> Answer:
    """A reply that was begun inside a fence, which leaves it at the start of a line."""
    padded = f"\n{reply}" if "\n" not in stops else f" {reply}"
    found = [(at - 1, at - 1 + len(stop)) for stop in stops if (at := padded.find(stop)) >= 0]
    text_end, end = min(found, default=(len(reply), len(reply)))
    return Answer(reply[: max(text_end, 0)], ((0, end),), closed=bool(found))


def fence_for(*texts: str) -> str:
    """A fence that no line of these texts can close."""
    longest = max((len(run) for text in texts for run in _FENCE.findall(text)), default=2)
    return "`" * (longest + 1)
