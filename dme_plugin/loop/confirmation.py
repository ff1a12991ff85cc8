"""Decides which candidates to evaluate again, so that luck neither breeds nor wins, and measures the winner."""

from collections.abc import Callable, Iterable, Sequence

from ..journal.format import Purpose, Sample
from ..journal.writer import Journal
from ..seams.evaluator import Executor
from ..seams.strategy import SIGN
from . import noise
from .evaluation import Evaluation, gather_all
from .leaders import Contender

_PROBES = 2  # for noise, during the search; the final best gets one more
_SHARE, _LEAST = 0.3, 18  # further evaluations under noise: a share of the first ones, or so many
_SHARE_IN_SEARCH = 0.1
_SETTLED = 3  # the scores that a leader needs during the search
_CONFIRMATIONS = 5, 25  # of each finalist, at least and at most
_FOR_DOUBT = 3  # kept back for when a gain on the start is in doubt
_NEGLIGIBLE = 1e-5
_HELD_OUT_UNDER_NOISE = 3


class Confirmation:
    def __init__(
        self, evaluation: Evaluation, journal: Journal, holdout: Executor | None, notice: Callable[[str], None]
    ) -> None:
        self._evaluation, self._journal, self._holdout = evaluation, journal, holdout
        self._notice = notice
        self._leaders, self._on = evaluation.leaders, journal.spec.search.confirm
        self._busy: set[Contender] = set()

    async def check(self, children: Sequence[Sample]) -> list[Sample]:
        """The children as they stand once a new leader has been evaluated again."""
        leaders, updated = self._leaders, False
        while (best := self._doubtful()) and best not in self._busy:
            allowed = min(_PROBES + leaders.noisy * _SHARE_IN_SEARCH * leaders.evaluated, self._for_choosing())
            if leaders.repeats + len(self._busy) >= allowed and not (leaders.noisy and self._reaches_target(best)):
                break
            await self._again([best], "repeat")
            updated = True
        if updated:
            return list(self._journal.samples([child.id for child in children], replies=False))
        return list(children)

    def target_met(self) -> bool:
        """Under noise, one lucky score does not meet it."""
        best = self._leaders.best
        return best is not None and self._reaches_target(best) and not (self._leaders.noisy and self._doubtful())

    def _reaches_target(self, best: Contender) -> bool:
        spec, score = self._journal.spec, best.sample.score or 0.0
        return spec.search.target is not None and SIGN[spec.problem.goal] * (score - spec.search.target) >= 0

    async def conclude(self, time_left: Callable[[], float]) -> None:
        await self._evaluation.check_failures(last=True)
        leaders, winner = self._leaders, None
        while winner is not leaders.best:  # until one has not been put out by failing
            while not leaders.noisy and (best := self._doubtful()) and leaders.repeats < self._allowance():
                await self._again([best], "repeat")
            if noisy := self._on and leaders.noisy:
                await self._race(time_left)
            winner, leaders.chosen = leaders.best, noisy
            await gather_all(self._hold_out(each) for each in self._finalists() if self._holdout)
            if noisy:
                await self._confirm()
        if winner and winner.failures:
            self._notice(
                f"The best, sample {winner.sample.id}, failed {winner.failures} of the times that it was run again."
            )

    def seconds_needed(self, *, racing: bool = True) -> float:
        """A guess at what `conclude` would take."""
        leaders = self._leaders
        if not (best := leaders.best) or not best.sample.outcome:
            return 0.0
        evaluations = 2 * bool(self._holdout) + bool(self._doubtful())
        if self._on and leaders.noisy:
            race = max(self._for_choosing() - leaders.repeats, 0) * racing
            evaluations = race + len(self._finalists()) * (
                self._confirmations() + _HELD_OUT_UNDER_NOISE * bool(self._holdout)
            )
        rounds = -(-evaluations // min(self._evaluation.executor.capacity, 4))
        return 1.5 * rounds * (best.sample.outcome.seconds or 0.0)

    def _doubtful(self) -> Contender | None:
        """The leader, if it has too few scores to be believed."""
        best = self._leaders.best
        if not self._on or not best or self._leaders.is_exact(best) or self._leaders.chosen:
            return None
        return best if len(best.scores) < max(_SETTLED if self._leaders.noisy else 2, best.failures + 1) else None

    def _allowance(self) -> int:
        return max(_LEAST, int(_SHARE * self._leaders.evaluated))

    def _confirmations(self) -> int:
        return min(max(_CONFIRMATIONS[0], self._allowance() // 8), _CONFIRMATIONS[1])

    def _for_choosing(self) -> int:
        return (
            self._allowance() - self._confirmations() - (self._confirmations() + _FOR_DOUBT) * bool(self._leaders.start)
        )

    def _finalists(self) -> list[Contender]:
        return list(dict.fromkeys(filter(None, [self._leaders.best, self._leaders.start])))

    async def _race(self, time_left: Callable[[], float]) -> None:
        leaders = self._leaders
        while not leaders.chosen and (left := self._for_choosing() - leaders.repeats) > 0:
            beliefs = leaders.beliefs()
            worth = dict(zip(beliefs, noise.worth_of_repeats(list(beliefs.values())), strict=True))
            if doubtful := self._doubtful():  # an outlier looks certain
                worth[doubtful] = 1.0
            ranked = sorted((each for each in worth if worth[each] > _NEGLIGIBLE), key=worth.__getitem__, reverse=True)
            if not ranked or time_left() <= self.seconds_needed(racing=False):
                break
            await self._again(ranked[: min(self._evaluation.executor.capacity, -(-left // 4))], "repeat")

    async def _confirm(self) -> None:
        """The winner and the start take turns, so that a change in the machine's load meets both."""
        finalists = [each for each in self._finalists() if not self._leaders.is_exact(each)]
        for turns in range(self._confirmations(), _CONFIRMATIONS[1] + 1, _CONFIRMATIONS[0]):
            due = [each for turn in range(turns) for each in finalists if turn >= len(each.confirmations)]
            await self._again(due, "confirmation")
            if self._leaders.against_start() != "promising":
                break

    async def _again(self, contenders: Iterable[Contender], purpose: Purpose) -> None:
        self._busy.update(contenders := list(contenders))
        try:
            samples = await gather_all(self._evaluation.again(each.sample, purpose) for each in contenders)
        finally:
            self._busy.difference_update(contenders)
        for sample in samples:
            if sample.score is None:
                self._notice(f"Sample {sample.id} failed more often than it worked, so it cannot be the best.")

    async def _hold_out(self, contender: Contender) -> None:
        sample = contender.sample
        while len(contender.holdout) < (_HELD_OUT_UNDER_NOISE if self._leaders.noisy else 1):
            outcome = await self._evaluation.held_out(sample, self._holdout)
            contender.holdout.append(outcome.score)
            self._leaders.changed = True
            if outcome.score is None:
                contender.holdout_failed = True
                self._notice(f"Sample {sample.id} failed under `holdout` ({outcome.status}): {outcome.feedback[-300:]}")
