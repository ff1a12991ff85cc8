"""How to watch a run."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from .seams.model import Usage
from .seams.strategy import Candidate, Selection
from .spec import RunSpec


@dataclass
class Progress:
    """A run's live state. The loop updates it; observers only read it."""

    spec: RunSpec
    run_dir: Path
    counts: Counter[str] = field(default_factory=Counter)  # evaluated samples by status
    best: Candidate | None = None
    usage: Usage = field(default_factory=Usage)
    seconds: float = 0.0  # across resumes
    sampling: int = 0  # samples that wait for the model
    evaluating: int = 0  # samples that wait for the evaluator
    arriving: int = 0  # tokens so far of the replies under way
    in_batches: bool = True  # its steps are of `batch` samples
    confirming: bool = False  # the search is over, and its best is being measured

    @property
    def samples(self) -> int:
        return self.counts.total()


class Observer:
    """Its methods run in the loop, so keep them quick. Raise `StopRun` to end the run once open requests finish.

    A `DMEError` ends it as an error. An observer that raises anything else is dropped.
    """

    def on_start(self, progress: Progress) -> None:
        """The checks have passed and nothing is spent yet. Called again on resuming, with earlier work counted."""

    def on_sample(self, candidate: Candidate) -> None:
        """A sample was evaluated."""

    def on_step(self, chain: int, step: int, selection: Selection | None) -> None:
        """A strategy was told a request's results. The journal, opened now, holds them."""

    def on_finish(self) -> None:
        """The run has ended, for whatever reason."""
