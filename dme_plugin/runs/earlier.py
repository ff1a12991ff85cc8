"""Takes a new run's starting programs from an earlier run."""

import json
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from ..errors import InputError
from ..journal.best import rank
from ..journal.format import Sample
from ..journal.reader import JournalReader
from ..loop.memory import alike
from ..seams.evaluator import Evaluator
from ..spec import RunSpec

_TAKEN, _CONSIDERED = 4, 64


class Taken(NamedTuple):
    text: str
    value: bytes | None
    construction: bytes | None

    def value_for(self, evaluator: Evaluator) -> bytes | None:
        """A run without `warm_start` kept only the JSON of its records."""
        if not evaluator.warm_start:
            return None
        return self.value or (self.construction and evaluator.verify(json.loads(self.construction)).value)


def best_of(run_dir: Path) -> list[Taken]:
    """Its best, and the next few that are least like it. A sample that did not beat the start is left behind."""
    with JournalReader(run_dir) as journal:
        if not (best := journal.best()):
            raise InputError(f"--from {run_dir}: that run has no valid candidate")
        goal, chosen = journal.spec.problem.goal, [best]
        valid = [each for each in journal.leaders(_CONSIDERED) if each.score is not None]
        ranked = sorted(valid, key=lambda each: rank(goal, each.id, each.score or 0.0))
        start = next((place for place, each in enumerate(ranked) if each.id <= 0), len(ranked))
        ranked = [each for place, each in enumerate(ranked) if each.id <= 0 or (place < start and best.id > 0)]
        for same in alike, str.__eq__:
            for sample in ranked:
                if len(chosen) < _TAKEN and not any(same(sample.text, each.text) for each in chosen):
                    chosen.append(sample)
        return [_taken(journal, sample) for sample in chosen]


def _taken(journal: JournalReader, sample: Sample) -> Taken:
    value = journal.start_after(sample.id)
    return Taken(sample.text, journal.blob(value.key) if value else None, journal.construction(sample.id))


def starting_from(spec: RunSpec, taken: list[Taken]) -> RunSpec:
    problem, texts = spec.problem, [each.text for each in taken]
    if problem.files and "" not in texts:  # the folder may have taken the best patch since
        texts.append("")
    first, *others = texts
    problem = replace(problem, initial=first, more_initial=tuple(others), overrides=(*problem.overrides, "initial"))
    return replace(spec, problem=problem)
