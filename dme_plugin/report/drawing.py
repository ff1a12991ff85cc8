"""What a report hands to a drawing, and what it takes back.

A drawing is a function `(best: Exhibit, figure: matplotlib.figure.Figure) -> str | Table | None`. It draws on the
figure and returns a caption, or it returns a table. One that does neither passes its turn.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

from ..seams.evaluator import Evaluator


@dataclass(frozen=True)
class Exhibit:
    """A run's best candidate, as it was recorded. Its text is untrusted: never run it."""

    text: str
    score: float
    construction: Any  # the JSON data that was scored, or None
    cases: tuple[float, ...] | None
    details: dict[str, Any] | None
    evaluator: Callable[[], Evaluator]  # makes the run's evaluator, unstarted


@dataclass(frozen=True)
class Table:
    """Every cell is shown as plain text."""

    columns: Sequence[str]
    rows: Sequence[Sequence[object]]
    caption: str = ""
    flagged: Collection[int] = ()  # the indices of rows to mark as wrong
