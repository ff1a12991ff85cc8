"""SEARCH/REPLACE diffs: reading them, and applying them whole or not at all."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from . import evolve, matching

_MARKER = re.compile(
    r"(?P<opening><{5,9} ?SEARCH)[ \t]*\r?\n"
    r"|^[ \t]*(?:(?P<divider>={7})[ \t]*|(?P<closing>>{5,9} ?REPLACE)[ \t`]*)(?:\r?\n|\Z)",
    re.MULTILINE | re.IGNORECASE,
)
_FORM = "Each block needs one line each of <<<<<<< SEARCH, ======= and >>>>>>> REPLACE, in that order."
_MAX_HUNKS = 256  # each costs a pass over the program, and a model that loops can write thousands
_MAX_PLACES = 8  # that are tried against the EVOLVE blocks


class Rejected(Exception):
    """An edit that cannot be applied, with a reason for the model."""

    def __init__(self, status: str, reason: str) -> None:
        self.status, self.reason = status, reason


class Hunk(NamedTuple):
    search: str
    replace: str
    span: tuple[int, int]  # in the reply: from the searched text to the end of the closing marker


def parse(reply: str, start: int, end: int, pattern: re.Pattern[str] | None = None) -> list[Hunk]:
    """The hunks in a part of a reply."""
    text = reply[start:end]
    if pattern:
        hunks = [
            Hunk(hunk[1] or "", hunk[2] or "", (start + max(hunk.start(1), hunk.start()), start + hunk.end()))
            for hunk in pattern.finditer(text)
        ]
    else:
        hunks = _standard_hunks(text, start)
    if len(hunks) > _MAX_HUNKS:
        raise Rejected("bad_diff", f"Nothing was applied: there are more than {_MAX_HUNKS} SEARCH/REPLACE blocks.")
    return hunks


def _standard_hunks(text: str, start: int) -> list[Hunk]:
    hunks: list[Hunk] = []
    opening: re.Match[str] | None = None
    dividers: list[re.Match[str]] = []
    for marker in _MARKER.finditer(text):
        if marker["divider"]:  # outside a hunk it underlines a heading
            dividers.append(marker)
        elif marker["opening"] and not opening:
            opening, dividers = marker, []
        else:
            # One that is indented further underlines a heading in a docstring.
            margin = min((each.start("divider") - each.start() for each in dividers), default=0)
            dividers = [each for each in dividers if each.start("divider") - each.start() == margin]
            if not opening or not marker["closing"] or len(dividers) != 1:
                raise _malformed(len(hunks) + 1)
            search, replace = text[opening.end() : dividers[0].start()], text[dividers[0].end() : marker.start()]
            hunks.append(Hunk(search, replace, (start + opening.end(), start + marker.end("closing"))))
            opening = None
    if opening:
        raise _malformed(len(hunks) + 1)
    return hunks


def _malformed(number: int) -> Rejected:
    return Rejected("bad_diff", f"Nothing was applied: block {number} has a marker too few or too many. {_FORM}")


def apply(
    parent: str, hunks: Sequence[Hunk], *, enforce_blocks: bool, may_empty: bool = False
) -> tuple[str, list[Hunk]]:
    """The child, and the hunks that changed something: no other may make it look rare."""
    program, fixed = parent, parent if enforce_blocks else ""
    applied: list[Hunk] = []
    for number, hunk in enumerate(hunks, 1):
        repeated = any(hunk[:2] == earlier[:2] for earlier in applied) and hunk.replace.strip() in program
        if hunk.search == hunk.replace or repeated:
            continue
        try:
            edited = _edited(program, hunk, fixed)
        except Rejected as error:
            reason = f"Nothing was applied: block {number} of {len(hunks)} {error.reason}"
            raise Rejected(error.status, reason) from None
        if evolve.confine(fixed, edited) != program:
            applied.append(hunk)
        program = edited
    if (child := evolve.confine(fixed, program)) is None:
        raise Rejected("evolve_blocks", f"Nothing was applied. {evolve.MARKERS_CHANGED}")
    if child.split() != program.split():
        raise Rejected("evolve_blocks", f"Nothing was applied. {evolve.FIXED_CHANGED}")
    if not child.strip() and not may_empty:
        raise Rejected("bad_diff", "Nothing was applied: the edit deletes the whole program.")
    return child, applied


def _edited(program: str, hunk: Hunk, fixed: str) -> str:
    lines, search, replace = program.split("\n"), _lines(hunk.search), _lines(hunk.replace)
    if not hunk.search.strip():
        raise Rejected("no_match", "searches for nothing. To insert, search for a line next to the place and keep it.")
    if not (places := matching.places(lines, search)):
        raise Rejected("no_match", f"matches nothing. {matching.difference(lines, search)}")
    edits = [
        "\n".join([*lines[:first], *matching.indented(replace, search, lines[first:last]), *lines[last:]])
        for first, last in places[:_MAX_PLACES]
    ]
    if len(edits) > 1:  # a match in fixed code is no rival
        edits = [edit for edit in edits if evolve.confine(fixed, edit) == edit] or edits
    if len(edits) > 1 or len(places) > _MAX_PLACES:
        raise Rejected(
            "no_match",
            f"matches in {len(places)} places, such as lines {places[0][0] + 1} and {places[1][0] + 1}. "
            "Search for enough lines to match in only one.",
        )
    return edits[0]


def _lines(text: str) -> list[str]:
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []
