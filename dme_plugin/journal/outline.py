"""Reads the shape of a whole run without its texts."""

from msgspec import Struct

from .format import INITIAL_ID
from .reader import JOINED, JournalReader


class Row(Struct, frozen=True, gc=False):
    id: int
    parent: int | None
    chain: int | None
    step: int | None
    status: str
    score: float | None
    repeat: bool
    model: str | None


class OutlineReader(JournalReader):
    def outline(self) -> dict[int, Row]:
        """Every sample by id, in order."""
        models = self.models()
        query = (
            "SELECT s.id, parent, chain, step, iif(s.id <= ?, 'initial', coalesce(e.status, 'pending')), "
            f"e.score, f.sample, prompt FROM {JOINED} ORDER BY s.id"
        )
        return {
            number: Row(number, parent, chain, step, status, score, first not in (None, number), models.get(prompt))
            for number, parent, chain, step, status, score, first, prompt in self._rows(query, INITIAL_ID)
        }
