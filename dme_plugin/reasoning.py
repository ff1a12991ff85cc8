"""The markers with which models set their reasoning apart: `<think>` tags, and gpt-oss's channels."""

import re
from bisect import bisect

from .fences import blocks

THINK, THINK_END, CHANNEL = "<think>", "</think>", "<|channel|>"

_VISIBLE_CHANNEL = re.compile(r"<\|channel\|>(?:final[^<]*(?:<\|constrain\|>[^<]*)?|commentary)<\|message\|>")
_MARKER = re.compile(r"</think>|<\|(?:channel|end|return|call)\|>")
_ANY_MARKER = re.compile(r"</?think>|<\|\w+\|>")
_HUNK = re.compile(r"<{7} SEARCH(?:(?!<{7}).)*?>{7} REPLACE", re.DOTALL)
_STRING = re.compile(r"""(?<![\w`])[rfb]{0,2}(?:"[^"\n]*"|'[^'\n]*'|`[^`\n]+`)(?![\w`])""")
_NEAR = 200  # characters

_Markers = list[re.Match[str]]


def visible(reply: str) -> tuple[int, int] | None:
    """The part of a reply that follows its reasoning, or None if the reasoning never ends."""
    markers = _markers(reply)
    if channels := [_VISIBLE_CHANNEL.match(reply, marker.start()) for marker in markers if marker[0] == CHANNEL]:
        if not (start := max((channel.end() for channel in channels if channel), default=0)):
            return None
        ends = (marker.start() for marker in markers if marker.start() >= start and marker[0] != THINK_END)
        return start, next(ends, len(reply))
    start = max((marker.end() for marker in markers if marker[0] == THINK_END), default=0)
    return None if reply[start:].lstrip().startswith(THINK) else (start, len(reply))


def _markers(reply: str) -> _Markers:
    """Those that the model meant as markers, and not as part of a string or a block of code."""
    markers = [marker for marker in _MARKER.finditer(reply) if not _quoted(reply, marker)]
    if not markers or (len(markers) == 1 and reply.lstrip().startswith(THINK)):
        return markers
    text = _ANY_MARKER.sub(lambda marker: "\n" * len(marker[0]), reply)  # a fence may share a line with one
    outside, inside, balanced = _by_place(text, 0, markers)
    if balanced or not inside:
        return outside
    first = inside[0]
    before = [marker for marker in outside if marker.start() < first.start()]
    if any(marker[0] == THINK_END for marker in before):
        return outside
    # The reasoning left a block open, so read afresh from the marker that ends it.
    return [*before, first, *_by_place(text, first.end(), markers)[0]]


def _quoted(reply: str, marker: re.Match[str]) -> bool:
    strings = _STRING.finditer(reply, max(marker.start() - _NEAR, 0), marker.end() + _NEAR)
    return any(string.start() < marker.start() < string.end() for string in strings)


def _by_place(text: str, start: int, markers: _Markers) -> tuple[_Markers, _Markers, bool]:
    """The markers after `start` that are outside blocks and hunks, those inside, and whether every block is closed."""
    found = list(blocks(text, start, len(text), cut_off=True))
    fenced = [edge for block in found for edge in (block.start, block.end)]
    hunks = [edge for hunk in _HUNK.finditer(text, start) for edge in hunk.span()]
    outside: _Markers = []
    inside: _Markers = []
    for marker in markers:
        if (at := marker.start()) >= start:
            (inside if bisect(fenced, at) % 2 or bisect(hunks, at) % 2 else outside).append(marker)
    return outside, inside, all(block.closed for block in found)
