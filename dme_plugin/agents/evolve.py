"""EVOLVE blocks: where a program has them, the rest of it is fixed."""

import re
from itertools import accumulate

RULE = """\
{% if "EVOLVE-BLOCK-START" in parent %}
Change only what lies between the EVOLVE-BLOCK-START and EVOLVE-BLOCK-END lines, and keep those lines.
{% endif %}
"""
MARKERS_CHANGED = "An EVOLVE-BLOCK-START or EVOLVE-BLOCK-END line was left out or added. Keep each of them, once."
FIXED_CHANGED = (
    "Only what lies between the EVOLVE-BLOCK-START and EVOLVE-BLOCK-END lines may change. Put imports there."
)

_LINE = re.compile(r"[^\n]*\n|[^\n]+")
# Alone in a comment, or in one that ends a line of code; not in a sentence about the markers.
_MARKER = re.compile(r"(?:^\W*+|(?:#|//|/\*|--|%|;|REM) *)EVOLVE-BLOCK-(START|END)\b")


def _split(program: str) -> list[str] | None:
    """Fixed and editable text in turn, beginning and ending with fixed. None if the markers do not pair."""
    if "EVOLVE-BLOCK-" not in program:
        return [program]
    parts: list[list[str]] = [[]]
    depth = 0
    for line in _LINE.findall(program):
        found = _MARKER.search(line) if line.count("EVOLVE-BLOCK-") == 1 else None
        if found and found[1] == "END":
            depth -= 1
            if depth < 0:
                return None
            if depth == 0:
                parts.append([])
        parts[-1].append(line)
        if found and found[1] == "START":
            depth += 1
            if depth == 1:
                parts.append([])
    return None if depth else ["".join(part) for part in parts]


def has_blocks(program: str) -> bool:
    return len(_split(program) or ()) > 1


def editable_spans(reply: str, start: int, end: int) -> tuple[tuple[int, int], ...]:
    """In a program that is part of a reply, each block's text and the marker that ends it."""
    parts = _split(reply[start:end]) or []
    edges = list(accumulate(map(len, parts), initial=start))
    return tuple((edges[n], edges[n + 1] + len(parts[n + 1].splitlines()[0])) for n in range(1, len(parts), 2))


def confine(parent: str, child: str) -> str | None:
    """`child` with the parent's fixed text in place of its own, or None if their blocks do not correspond."""
    before = _split(parent)
    if before is None or len(before) == 1:
        return child
    after = _split(child)
    if (
        after
        and len(after) == 1
        and len(before) == 3
        and all(len(part.strip().splitlines()) == 1 for part in before[::2])
    ):
        after = ["", f"{child}\n", ""]  # only the markers are fixed, so a program that leaves them out loses nothing
    if after is None or len(after) != len(before):
        return None
    after[::2] = before[::2]
    return "".join(after)


def unchanged(parent: str) -> str:
    """What to tell a model whose child is its parent."""
    where = f" {FIXED_CHANGED}" if has_blocks(parent) else ""
    return f"The answer is the same as the program that was to be changed.{where}"
