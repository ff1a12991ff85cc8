"""Removes secrets from text: whole, escaped, a line at a time, or cut short."""

import json
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from urllib.parse import quote

_SHORTEST_VALUE, _SHORTEST_LINE = 8, 6
_AT_A_CUT, _ANYWHERE = 4, 16  # the shortest part that is removed; a shorter one may well be chance
_BLOCK = _ANYWHERE // 2  # any part of that length holds a whole block
_CUTS = ("...", "…")
_CORE = re.compile(r"\w(?:.*\w)?", re.DOTALL)


def redact(text: str, secrets: Mapping[str, str]) -> str:
    """`text` with `$NAME` for each value. A number stays, as it may be a score."""
    spans = sorted(
        (start, -end, name)
        for name, value in secrets.items()
        if len(value) >= _SHORTEST_VALUE and not _is_number(value)
        for form in _forms(value)
        for start, end in _find(form, text)
    )
    pieces, done = [], 0
    for start, negated_end, name in spans:
        if start >= done:
            pieces += [text[done:start], f"${name}"]
        done = max(done, -negated_end)
    return "".join([*pieces, text[done:]])


def _is_number(text: str) -> bool:
    return text.replace(".", "", 1).isdigit()


@lru_cache(maxsize=64)
def _forms(value: str) -> frozenset[str]:
    lines = (line.strip() for line in value.splitlines())
    forms = {value, *(line for line in lines if len(line) >= _SHORTEST_LINE and not _is_number(line))}
    for _ in range(2):  # such as an exception's repr inside JSON
        forms |= {escaped for form in forms for escaped in _escapes(form)}
    return frozenset({*forms, quote(value, safe="", errors="replace")})


def _escapes(text: str) -> Iterator[str]:
    yield repr(text)[1:-1]
    yield ascii(text)[1:-1]
    yield repr(text + '"')[1:-2]  # beside the other kind of quote
    yield repr(text.encode(errors="replace"))[2:-1]
    yield json.dumps(text)[1:-1]
    yield json.dumps(text, ensure_ascii=False)[1:-1]


def _find(form: str, text: str) -> Iterator[tuple[int, int]]:
    anchors = [(0, _AT_A_CUT), (len(form) - _AT_A_CUT, _AT_A_CUT)]
    anchors += [(offset, _BLOCK) for offset in range(0, len(form) - _BLOCK + 1, _BLOCK)]
    whole: set[int] = set()  # where the form was found entire
    for offset, size in anchors:
        anchor, at = form[offset : offset + size], -1
        while (at := text.find(anchor, at + 1)) >= 0:
            origin, start, end = at - offset, at, at + size
            if origin in whole:
                continue
            while start > max(origin, 0) and text[start - 1] == form[start - 1 - origin]:
                start -= 1
            while end < min(origin + len(form), len(text)) and text[end] == form[end - origin]:
                end += 1
            if end - start == len(form):
                whole.add(origin)
                yield start, end
            elif end - start >= _ANYWHERE or _is_cut(text, start, end, start == origin, end == origin + len(form)):
                # Without the quotes and backslashes at its ends, which JSON around it may need.
                core = _CORE.search(text, start, end)
                if core and not _is_number(core[0]):
                    yield core.span()
            at = max(at, end - size)


def _is_cut(text: str, start: int, end: int, is_head: bool, is_tail: bool) -> bool:
    before, after = text[max(start - 4, 0) : start], text[end : end + 4]
    return (is_head and (not after or after.lstrip().startswith(_CUTS))) or (
        is_tail and (not before or before.rstrip().endswith(_CUTS))
    )
