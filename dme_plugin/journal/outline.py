"""Reads the shape of a whole run, and keeps none of its texts."""

import re

import msgspec
from msgspec import Struct

from ..seams.model import Usage
from .format import INITIAL_ID
from .reader import JOINED, JournalReader

_EXCEPTION = re.compile(r"^[\w.]*(?:Error|Exception)\b.*", re.MULTILINE)
_HEADING = re.compile(r"\A.*:\n(?=.)")  # such as "On input 1 of 4:"
_CAUSE_LENGTH = 200


class Row(Struct, frozen=True, gc=False):
    id: int
    request: int | None
    parent: int | None
    chain: int | None
    step: int | None
    status: str
    score: float | None
    first_score: float | None  # before any later evaluation
    start_score: float | None  # of the value that it first started from
    repeat: bool
    twin: int  # the first sample with this text
    length: int
    model: str | None
    usage: Usage | None
    evaluation_seconds: float | None  # of its first evaluation, unless it shares another's
    metrics: dict[str, float] | None
    cause: str  # of a failure: the line of its feedback that says most


class _Body(Struct, gc=False):
    """The parts of a stored proposal or outcome that a row needs."""

    usage: Usage | None = None
    seconds: float | None = None
    metrics: dict[str, float] | None = None
    feedback: str = ""


_decode = msgspec.json.Decoder(_Body).decode


class OutlineReader(JournalReader):
    def outline(self) -> dict[int, Row]:
        """Every sample by id, in order."""
        query = (
            "SELECT s.id, request, parent, chain, step, iif(s.id <= ?, 'initial', coalesce(e.status, 'pending')), "
            "e.score, f.score, f.start_score, f.sample != s.id, text, prompt, s.body, coalesce(f.body, '{}'), "
            f"iif(e.id = f.id, NULL, e.body) FROM {JOINED} ORDER BY s.id"
        )
        models, rows, twins = self.models(), {}, dict[int, int]()
        with self._explained():
            for row in self._db.execute(query, [INITIAL_ID]):
                number, score, (repeat, text, prompt, proposal, evaluated, standing) = row[0], row[6], row[9:]
                first = _decode(evaluated)
                rows[number] = Row(  # type: ignore[call-arg]
                    *row[:9],
                    bool(repeat),
                    twins.setdefault(hash(text), number) if text else number,
                    len(text),
                    models.get(prompt),
                    _decode(proposal).usage,
                    None if repeat else first.seconds,
                    (_decode(standing) if standing else first).metrics,
                    _cause(first.feedback) if score is None else "",
                )
        return rows


def _cause(feedback: str) -> str:
    lines: list[str] = _EXCEPTION.findall(feedback) or [_HEADING.sub("", feedback.lstrip()).partition("\n")[0]]
    return lines[-1][:_CAUSE_LENGTH].strip()
