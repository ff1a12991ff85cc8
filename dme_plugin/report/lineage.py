"""Which of the best candidate's ancestors the page lists."""

from itertools import chain, islice
from typing import NamedTuple

from ..journal.best import records
from ..journal.outline import Row
from .history import History

_MOST_STEPS = 300


class Generation(NamedTuple):
    number: int
    entry: Row
    change: float | None  # in score, from the parent


def trace_lineage(history: History) -> list[Generation]:
    """Newest first. Of a long line, the ends, the steps that set a record and then the latest."""
    line = history.lineage
    if not line:
        return []
    improving = [at for at, _ in records("maximize", enumerate(map(history.signed_scores.get, line)))]
    wanted = dict.fromkeys(chain([len(line) - 1, 0], reversed(improving), reversed(range(len(line)))))
    return [_generation(history, at) for at in sorted(islice(wanted, _MOST_STEPS), reverse=True)]


def _generation(history: History, at: int) -> Generation:
    entry = history.entries[history.lineage[at]]
    before = history.entries[history.lineage[at - 1]].score if at else None
    return Generation(at, entry, None if before is None or entry.score is None else entry.score - before)
