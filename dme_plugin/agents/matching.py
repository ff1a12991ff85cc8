"""Finds the lines that a hunk searches for, forgiving only white space."""

from collections import Counter
from collections.abc import Callable, Iterator
from difflib import SequenceMatcher, get_close_matches
from itertools import takewhile
from operator import eq

_SHOWN = 200  # characters of a line


def _squeezed(line: str) -> str:
    return "".join(line.split())


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


# From strict to lenient: how a line is compared, and whether blank ones count.
_COMPARISONS: list[tuple[Callable[[str], str], bool]] = [
    (str, True),
    (str.rstrip, True),
    (str.rstrip, False),
    (lambda line: _indent(line) + _squeezed(line), False),
    (_squeezed, False),
]


def places(lines: list[str], search: list[str]) -> list[tuple[int, int]]:
    """The ranges of lines that match under the strictest comparison by which any does."""
    for key, blanks in _COMPARISONS:
        numbers = [number for number, line in enumerate(lines) if blanks or line.strip()]
        keys, wanted = [key(lines[n]) for n in numbers], [key(line) for line in search if blanks or line.strip()]
        size = len(wanted)
        if starts := [at for at, first in enumerate(keys) if first == wanted[0] and keys[at : at + size] == wanted]:
            return [(numbers[at], numbers[at + size - 1] + 1) for at in starts]
    return []


def indented(replacement: list[str], search: list[str], found: list[str]) -> list[str]:
    """The replacement, with any mistake in the indentation of the search corrected in it too."""
    texts = [[line for line in lines if line.strip()] for lines in (search, found, replacement)]
    said, real, new = ([_indent(line) for line in lines] for lines in texts)
    if said == real or not new:
        return replacement
    old_margin, margin = min(said, key=len), min(real, key=len)
    if all(a[len(old_margin) :] == b[len(margin) :] for a, b in zip(said, real, strict=True)):
        if new[0] == real[0]:  # only the search was off
            return replacement
        new = [_shifted(indent, old_margin, margin) for indent in new]
    elif "\t" in "".join(real) and (unit := _tab_width(said, real)):
        new = [indent.replace(" " * unit, "\t") for indent in new]
    else:
        errors = [len(a) - len(b) for a, b in zip(said, real, strict=True)]
        counts = Counter(errors)
        for at, source in enumerate(_sources(texts[0], texts[2])):
            # A level that is off carries the lines under it along. A stray space, or one stray line, does not.
            if new[at] == said[source] or (abs(errors[source]) > 1 and counts[errors[source]] > 1):
                new[at] = _shifted(new[at], said[source], real[source])
    indents = iter(new)
    return [next(indents) + line.lstrip() if line.strip() else line for line in replacement]


def _shifted(indent: str, said: str, real: str) -> str:
    return (
        real + indent[len(said) :] if indent.startswith(said) else real[: max(len(real) - len(said) + len(indent), 0)]
    )


def _tab_width(said: list[str], real: list[str]) -> int | None:
    return next((width for width in (2, 4, 8) if said == [indent.expandtabs(width) for indent in real]), None)


def _sources(search: list[str], replacement: list[str]) -> Iterator[int]:
    """For each line of the replacement, the line of the search that it copies, stands for or follows."""
    matcher = SequenceMatcher(None, list(map(_squeezed, search)), list(map(_squeezed, replacement)))
    for _, first, last, new_first, new_last in matcher.get_opcodes():
        yield from (max(min(first + step, last - 1), 0) for step in range(new_last - new_first))


def difference(lines: list[str], search: list[str]) -> str:
    """Where a search that matches nothing departs from the program."""
    lines, search = ([line.strip() for line in each if line.strip()] for each in (lines, search))
    keys, wanted = list(map(_squeezed, lines)), list(map(_squeezed, search))
    starts = [at for at, key in enumerate(keys) if key == wanted[0]][:100]
    if starts:
        size, at = max((sum(takewhile(bool, map(eq, keys[at:], wanted))), at) for at in starts)
        said, near = search[size], lines[at + size : at + size + 1]
    else:
        said = search[0]
        near = [line for line in lines if said in line][:1]
        near = near or get_close_matches(said[:_SHOWN], [line[:_SHOWN] for line in lines], n=1)
    has = f"the program has `{near[0][:_SHOWN]}`" if near else "the program has no such line"
    return f"It has `{said[:_SHOWN]}` where {has}. Copy whole lines exactly, from the program that is being edited."
