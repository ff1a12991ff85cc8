"""Finds a reply's fenced blocks as a reader does. Unlike in Markdown, a block can hold fences as long as its own."""

import re
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_FENCE = re.compile(r"(?P<lead>[ \t]*)(?P<fence>`{3,}+(?=[^`]*$)|~{3,}+)(?P<tag>.*)", re.DOTALL)
_FENCE_IN_LIST = re.compile(r"(?P<lead>[ \t]*(?:[-*+]|\d+[.)]) +)(?P<fence>`{3,}+)(?P<tag>[^`]*)")
_FENCE_AFTER_TEXT = re.compile(r"(?P<lead>[ \t]*+)[^>`][^`]*(?P<fence>`{3,}+)(?P<tag>[a-zA-Z][\w+#]*\s*)")
_QUOTES = re.compile(r"""\\.|\"{3}|'{3}|["'#]""")
_CODE_INDENT = 4  # a fence this much deeper than the opening one is part of the code


class Block(NamedTuple):
    """A fenced block. Its span runs from its content to the end of its closing fence."""

    tag: str
    text: str
    start: int
    end: int
    closed: bool
    label: str  # the last line of text before it


class _Fence(NamedTuple):
    indent: int
    marks: str
    tag: str

    @classmethod
    def of(cls, line: str, *patterns: re.Pattern[str]) -> "_Fence | None":
        if "```" in line or "~~~" in line:
            for pattern in patterns:
                if found := pattern.fullmatch(line):
                    return cls(len(found["lead"].expandtabs(4)), found["fence"], found["tag"].strip())
        return None


def blocks(reply: str, start: int, end: int, *, prose: bool = False, cut_off: bool = False) -> Iterator[Block]:
    """`prose` says that the answer is not code."""
    if reply.find("```", start, end) < 0 and reply.find("~~~", start, end) < 0:
        return
    lines = _LINE.findall(reply, start, end)
    offsets = list(accumulate(map(len, lines), initial=start))
    at, label, nests = 0, "", True
    while at < len(lines):
        opening = _Fence.of(lines[at], _FENCE, _FENCE_IN_LIST, _FENCE_AFTER_TEXT)
        at += 1
        if not opening:
            label = lines[at - 1].strip() or label
            continue
        last = _balancing(lines, at, opening, prose) if nests else None
        if last is None and not cut_off:
            nests = False  # a fence is missing; this also keeps a reply that loops from taking quadratic time
            last = _nearest(lines, at, opening, prose)
        text = _content(lines[at:last], opening.indent)
        if last is None:
            # A closing fence may have been put on the last line of the code.
            closed = not cut_off and (bare := text.rstrip()).endswith(opening.marks) and opening.marks not in bare[:-3]
            text = text.rstrip().removesuffix(opening.marks) if closed else text
            stop = start + len(reply[start:end].rstrip()) if closed else end
            yield Block(opening.tag, text, offsets[at], stop, closed, label)
            return
        yield Block(opening.tag, text, offsets[at], offsets[last] + len(lines[last].rstrip()), True, label)
        reopens = lines[last].strip().lstrip("`~")[:1].isalpha()
        at, label = last if reopens else last + 1, ""


def _rival(line: str, opening: _Fence) -> _Fence | None:
    """A fence that could close this one."""
    fence = _Fence.of(line, _FENCE)
    return fence if fence and fence.marks.startswith(opening.marks) else None


def _balancing(lines: list[str], first: int, opening: _Fence, prose: bool) -> int | None:
    """The line that closes a block, past any strings and blocks within it."""
    depth, quote = 0, ""
    for at in range(first, len(lines)):
        line = lines[at]
        if not prose and ('"""' in line or "'''" in line):
            quote = _open_quote(line, quote)
        elif not quote and (fence := _rival(line, opening)) and fence.indent < opening.indent + _CODE_INDENT:
            if fence.tag or (prose and not depth and at > first and lines[at - 1].rstrip().endswith(":")):
                depth += 1
            elif depth:
                depth -= 1
            else:
                return at
    return None


def _open_quote(line: str, quote: str) -> str:
    """The triple quote that is open after a line, given the one that was open before it."""
    for mark in _QUOTES.findall(line):
        if quote:
            quote = "" if mark.startswith(quote) else quote
        elif mark == "#":
            break
        elif mark[0] != "\\":
            quote = mark
    return quote if len(quote) == 3 else ""


def _nearest(lines: list[str], first: int, opening: _Fence, prose: bool) -> int | None:
    """The line that ends a block whose fences do not balance."""
    deep, nested = [], False
    for at in range(first, len(lines)):
        if not (fence := _rival(lines[at], opening)):
            continue
        if fence.indent >= opening.indent + _CODE_INDENT:
            deep.append(at)
        elif nested or (prose and fence.tag not in ("", opening.tag)):
            nested = not nested
        else:
            return at
    return deep[-1] if len(deep) % 2 else None


def _content(lines: list[str], indent: int) -> str:
    """A block in a list is indented as its fence is."""
    lines = [line.rstrip("\r\n") for line in lines]
    for margin in (" " * indent, "\t" * (indent // 4)) if indent else ():
        if margin and all(line.startswith(margin) for line in lines if line.strip()):
            return "\n".join(line.removeprefix(margin) for line in lines)
    return "\n".join(lines)
