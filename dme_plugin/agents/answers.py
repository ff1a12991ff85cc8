"""Finds the answer in the text of a reply."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import accumulate
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_FENCE = re.compile(r"`{3,}")
_CODE_SPAN = re.compile(r"(`+)([^`\n]+)\1")


class Answer(NamedTuple):
    text: str
    spans: tuple[tuple[int, int], ...]  # the characters of the reply that are weighted
    closed: bool  # the spans hold its terminator; otherwise the end of the reply is


class Block(NamedTuple):
    """A fenced block. Its span runs from its content to the end of its closing fence."""

    tag: str
    text: str
    start: int
    end: int
    closed: bool

    def answer(self) -> Answer:
        return Answer(self.text, ((self.start, self.end),), self.closed)


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    # Not "blockquote": what is quoted is no answer, and that rule takes quadratic time on a reply that loops.
    parser = MarkdownIt("zero").enable(["fence", "list"])
    parser.core.ruler.enableOnly(["normalize", "block"])
    return parser


def blocks(reply: str, start: int, end: int) -> Iterator[Block]:
    text = reply[start:end]
    if "```" not in text and "~~~" not in text:
        return
    lines = _LINE.findall(text)
    offsets = list(accumulate(map(len, lines), initial=start))
    for token in _parser().parse(text):
        if token.type == "fence" and token.map:
            first, last = token.map[0] + 1, min(token.map[1], len(lines))
            closed = last - first > len(_LINE.findall(token.content))
            stop = offsets[last - 1] + len(lines[last - 1].rstrip()) if closed else offsets[last]
            yield Block(token.info.strip(), token.content.removesuffix("\n"), offsets[first], stop, closed)


def last_block(reply: str, start: int, end: int, *, cut_off: bool) -> Answer | None:
    found = list(blocks(reply, start, end))
    if found and not cut_off and not found[-1].closed and not found[-1].text.strip():
        found.pop()  # a stray fence
    return found[-1].answer() if found else None


def outermost(reply: str, start: int, end: int, *, cut_off: bool) -> Answer | None:
    """From the first fence to the last, as GEPA reads a reply."""
    if not (first := next(blocks(reply, start, end), None)):
        return None
    if cut_off or not (fences := list(_FENCE.finditer(reply, first.start, end))):
        return first.answer()._replace(closed=False)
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
