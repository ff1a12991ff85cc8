"""The best candidate's ancestors, each with what it changed."""

from difflib import SequenceMatcher, unified_diff
from itertools import chain, islice
from typing import NamedTuple

from markupsafe import escape

from ..journal.best import records
from ..journal.outline import Row
from ..journal.reader import JournalReader
from .history import History

_MOST_STEPS = 300
_MOST_BYTES = 1_500_000
_LINES_COMPARED = 3000  # difflib is quadratic at worst
_LINES_SHOWN = 400
_LINE_LENGTH = 500
_SHORT = 300  # one-line texts up to this long are compared by character
_KINDS = {"+": "added", "-": "removed", " ": "same", "@": "note"}


class Piece(NamedTuple):
    kind: str
    text: str


class Generation(NamedTuple):
    number: int
    entry: Row
    change: float | None  # in score, from the parent
    inline: bool  # the pieces are parts of one line
    pieces: list[Piece]


def trace_lineage(journal: JournalReader, history: History) -> list[Generation]:
    """Newest first. Of a long line, the ends, the steps that set a record and then the latest."""
    line = history.lineage
    if not line:
        return []
    improving = [at for at, _ in records("maximize", enumerate(map(history.merits.get, line)))]
    wanted = dict.fromkeys(chain([len(line) - 1, 0], reversed(improving), reversed(range(len(line)))))
    shown, size = [], 0
    for at in islice(wanted, _MOST_STEPS):
        shown.append(_generation(journal, history, at))
        size += sum(len(escape(piece.text).encode()) + 30 for piece in shown[-1].pieces)
        if size > _MOST_BYTES:
            break
    return sorted(shown, key=lambda generation: -generation.number)


def _generation(journal: JournalReader, history: History, at: int) -> Generation:
    pair = history.lineage[max(at - 1, 0) : at + 1]
    texts = {sample.id: sample.text for sample in journal.samples(pair, replies=False)}
    entry = history.entries[pair[-1]]
    old, before = (texts[pair[0]], history.entries[pair[0]].score) if at else ("", None)
    new = texts[entry.id]
    change = None if before is None or entry.score is None else entry.score - before
    inline = "\n" not in old + new and max(len(old), len(new)) <= _SHORT
    return Generation(at, entry, change, inline, _by_character(old, new) if inline else _by_line(old, new))


def _by_character(old: str, new: str) -> list[Piece]:
    matcher = SequenceMatcher(None, old, new)
    if not old:
        return [Piece("same", new)]
    if matcher.ratio() < 0.6:  # a rewrite reads better whole
        return [Piece("removed", old), Piece("added", new)]
    pieces = []
    for tag, i, j, k, m in matcher.get_opcodes():
        pieces += (
            [Piece("same", new[k:m])] if tag == "equal" else [Piece("removed", old[i:j]), Piece("added", new[k:m])]
        )
    return [piece for piece in pieces if piece.text]


def _by_line(old: str, new: str) -> list[Piece]:
    before, after = (text.split("\n") if text else [] for text in (old, new))
    lines = list(unified_diff(before[:_LINES_COMPARED], after[:_LINES_COMPARED], lineterm=""))[2:]
    pieces = [
        Piece(_KINDS[line[0]], line[:_LINE_LENGTH] + " …" * (len(line) > _LINE_LENGTH)) for line in lines[:_LINES_SHOWN]
    ]
    if len(lines) > _LINES_SHOWN:
        pieces.append(Piece("note", f"{len(lines) - _LINES_SHOWN:,} more lines of this diff are left out."))
    if max(len(before), len(after)) > _LINES_COMPARED:
        pieces.append(Piece("note", f"Only the first {_LINES_COMPARED:,} lines were compared."))
    return pieces
