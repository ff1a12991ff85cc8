"""A run's best few candidates, with all their scores, and which of them leads."""

import math
from collections import deque
from dataclasses import dataclass, field
from statistics import fmean

from msgspec.structs import asdict, replace

from ..journal.best import Best, Certainty, Measured, rank
from ..journal.format import Purpose, Sample
from ..journal.reader import JournalReader
from ..seams.evaluator import Outcome
from ..seams.strategy import SIGN
from . import noise

_KEPT, _RECENT = 48, 64
_ROUNDING = 1e-9  # scores this close, relative to their size, are the same


@dataclass(eq=False)
class Contender:
    sample: Sample
    scores: list[float]  # those that choose among contenders
    confirmations: list[float] = field(default_factory=list)  # taken once the choice was made
    holdout: list[float | None] = field(default_factory=list)
    holdout_failed: bool = False
    failures: int = 0  # of its later evaluations


class Leaders:
    def __init__(self, journal: JournalReader) -> None:
        self._journal, self._goal = journal, journal.spec.problem.goal
        self.load()

    def load(self) -> None:
        """Begin again from what the journal holds."""
        self._contenders: dict[int | None, Contender] = {}  # by first evaluation
        self._cutoff = math.inf, 0.0  # the rank that a newcomer must beat
        self._recent: deque[float] = deque(maxlen=_RECENT)  # first scores, which show how programs differ
        self.best: Contender | None = None
        self.start: Contender | None = None  # the best starting program
        self.chosen = False  # the race is over
        self.changed = True  # since the best was last recorded
        self.noisy = self.constructs = False
        self.evaluated, latest = self._journal.evaluated()
        self.repeats = 0  # and confirmations
        self._restore(self._journal, latest)

    def samples(self) -> list[Sample]:
        return [each.sample for each in self._contenders.values()]

    def would_lead(self, sample: Sample) -> bool:
        return sample.score is not None and (not self.best or self._rank(sample) < self._rank(self.best.sample))

    def is_exact(self, contender: Contender) -> bool:
        said = contender.sample.outcome.exact if contender.sample.outcome else None
        return self.constructs if said is None else said

    def add(self, sample: Sample) -> None:
        """Take a sample that has its first outcome."""
        if sample.score is None:
            return
        if self.chosen:
            self._reopen()
        if not sample.repeat:
            self._recent.append(sample.score)
        if self._rank(sample) > self._cutoff and sample.request is not None:
            return
        leads, contender = self.would_lead(sample), self._contender(sample)
        if self._rank(sample)[1] < self._rank(contender.sample)[1]:
            contender.sample = sample
        if sample.request is None and (not self.start or self._rank(sample) < self._rank(self.start.sample)):
            self.start = contender
        if leads or self.noisy or sample.request is None:
            self._choose()
        if len(self._contenders) > 2 * _KEPT:
            self._prune()

    def mean_with(self, sample: Sample, outcome: Outcome, purpose: Purpose) -> float | None:
        """Count one more evaluation of a sample, and give its score after that."""
        contender = self._contender(sample)
        self.repeats += 1
        if outcome.score is None:
            contender.failures += 1
            return None
        scores = contender.confirmations if purpose == "confirmation" else contender.scores
        scores.append(outcome.score)
        self.noisy = self.noisy or not math.isclose(outcome.score, (contender.scores or scores)[0], rel_tol=_ROUNDING)
        if not self.noisy:
            return scores[0]
        return fmean(scores if purpose == "confirmation" else scores[1:] or scores)  # the first is why it was picked

    def mostly_fails(self, sample: Sample) -> bool:
        contender = self._contender(sample)
        return contender.failures > len(contender.scores) + len(contender.confirmations)

    def update(self, sample: Sample, continued: bool) -> None:
        """Take a sample as it stands after a later evaluation."""
        contender = self._contender(sample)
        if sample.score is None:
            del self._contenders[sample.first]
            self.start = None if contender is self.start else self.start
            if contender is self.best:
                self._reopen()
            return
        if continued:
            contender.scores, contender.holdout, contender.holdout_failed = [sample.score], [], False
        contender.sample = replace(
            contender.sample, outcome=sample.outcome, evaluation=sample.evaluation, start=sample.start
        )
        self._choose()

    def beliefs(self) -> dict[Contender, noise.Belief]:
        """Under noise, what is known of each contender's log R."""
        sign, contenders = SIGN[self._goal], self._contenders.values()
        scores = [[sign * score for score in each.scores] for each in contenders]
        return dict(zip(contenders, noise.beliefs(scores, [sign * score for score in self._recent]), strict=True))

    def against_start(self) -> str:
        """How the best's confirmations compare with the start's."""
        if not self.best or not self.start or self.best is self.start:
            return "not above"
        sign = SIGN[self._goal]
        return noise.compare(*([sign * score for score in each.confirmations] for each in (self.best, self.start)))

    def summary(self) -> Best | None:
        if not (best := self.best):
            return None
        sample, measured = best.sample, self._measured(best)
        assert sample.outcome
        start = self._measured(self.start) if self.start else None
        beats_start = self.against_start() == "above" if measured.interval and self.start else None
        return Best(
            **asdict(measured),
            text=sample.text,
            id=sample.id,
            metrics=sample.outcome.metrics or {},
            certainty=self._certainty(best),
            start=start,
            beats_start=beats_start,
        )

    def _certainty(self, best: Contender) -> Certainty:
        if self.is_exact(best):
            return "exact"
        if len(best.confirmations) > 1:
            return "confirmed"
        return "repeatable" if len(best.scores) > 1 and not self.noisy else "unconfirmed"

    def _measured(self, contender: Contender) -> Measured:
        programs = (each.scores + each.confirmations for each in self._contenders.values())
        interval = noise.interval(contender.confirmations, programs) if len(contender.confirmations) > 1 else None
        held_out = [score for score in contender.holdout if score is not None]
        mean = fmean(held_out) if held_out else None
        return Measured(contender.sample.score or 0.0, interval, mean, contender.holdout_failed)

    def _rank(self, sample: Sample) -> tuple[float, float]:
        return rank(self._goal, sample.id, sample.score or 0.0)

    def _contender(self, sample: Sample) -> Contender:
        if sample.first not in self._contenders:
            self._contenders[sample.first] = Contender(sample, [] if sample.score is None else [sample.score])
        return self._contenders[sample.first]

    def _choose(self) -> None:
        self.changed = True
        if self.chosen:
            return
        if self.noisy and (beliefs := self.beliefs()):
            self.best = max(beliefs, key=lambda each: beliefs[each].mean)
        else:
            self.best = min(self._contenders.values(), key=lambda each: self._rank(each.sample), default=None)

    def _reopen(self) -> None:
        """The search goes on, so what confirmed the last winner now helps to choose the next."""
        self.chosen = False
        for contender in self._contenders.values():
            contender.scores += contender.confirmations
            contender.confirmations = []
        self._choose()

    def _prune(self) -> None:
        ranked = sorted(self._contenders.values(), key=lambda each: self._rank(each.sample))
        self._cutoff = self._rank(ranked[_KEPT - 1].sample)
        kept = [*ranked[:_KEPT], *(each for each in ranked if len(each.scores) > 1 or each in (self.best, self.start))]
        self._contenders = {each.sample.first: each for each in kept}

    def _restore(self, journal: JournalReader, latest: int) -> None:
        later = list(journal.later_evaluations())
        again = journal.samples({each.sample for each in later}, replies=False)
        for sample in (*sorted(journal.leaders(_KEPT), key=self._rank), *again):
            if sample.score is not None and sample.first not in self._contenders:
                self._contender(sample).scores = [journal.outcome(sample.first or 0).score or sample.score]
                self.constructs = self.constructs or journal.construction(sample.id) is not None
        starts = [each for each in self._contenders.values() if each.sample.request is None]
        self.start = min(starts, key=lambda each: rank(self._goal, each.sample.id, each.scores[0]), default=None)
        self._recent.extend(journal.latest_scores(_RECENT))
        for each in later:
            if not (contender := self._contenders.get(each.first)):
                continue
            if each.purpose == "holdout":
                contender.holdout += [each.outcome.score] * (each.outcome.score is not None)  # a failure is retried
                contender.holdout_failed |= each.outcome.score is None
            elif each.purpose == "continuation":
                contender.scores, contender.holdout = [contender.sample.score or 0.0], []
                contender.holdout_failed = False
            else:
                self.mean_with(contender.sample, each.outcome, each.purpose if each.id > latest else "repeat")
        if any(each.confirmations for each in self._contenders.values()) and (winner := journal.best()):
            self.best, self.chosen = self._contender(winner), True
        elif self._contenders:
            self._choose()
