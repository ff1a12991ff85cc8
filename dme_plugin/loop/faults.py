"""Tells a fault of the evaluator or its surroundings from a run of bad candidates."""

import math
from collections.abc import Awaitable, Callable, Iterable
from itertools import cycle, islice

from ..errors import InputError
from ..journal.format import Sample, Start
from ..seams.evaluator import Outcome

Run = Callable[[str, Start | None], Awaitable[Outcome]]

_PATIENCE = 4, 64  # like failures in a row before a check, at first and once some checks have passed
_TRIES = 4, 48  # of the controls
_FALSE_ALARM = 0.001


class FaultCheck:
    """After a row of like failures, programs that worked are run again. If they fail too, the row was not theirs.

    Evaluators that catch every error report it as a score of zero, so that counts as a failure here.
    """

    def __init__(self, check_files: Callable[[], None], earlier: Iterable[Sample]) -> None:
        self.check_files = check_files
        self.suspects: list[int] = []  # the evaluations in the row
        self._controls = sorted((each for each in earlier if each.score), key=_seconds)[:2]  # quickest, then latest
        self._status = ""
        self._alike = 0  # at the row's end
        self._worked = self._failed = 0
        self._patience = _PATIENCE[0]
        self._checking = False

    def observe(self, sample: Sample) -> bool:
        """Take a sample that has just been evaluated. Returns whether a check is due."""
        assert sample.outcome and sample.first is not None
        if sample.score:
            quickest = self._controls[0] if self._controls else sample
            self._controls = [quickest if _seconds(quickest) <= _seconds(sample) else sample, sample]
            self._worked, self._failed = self._worked + 1, self._failed + len(self.suspects)
            self.suspects, self._alike = self.suspects * self._checking, 0
            return False
        self._alike = self._alike + 1 if sample.outcome.status == self._status else 1
        self._status = sample.outcome.status
        self.suspects.append(sample.first)
        return self._alike >= self._patience

    async def check_row(self, run: Run, *, last: bool) -> None:
        """`last` is for the end of a run, whose row may be too short to have been checked."""
        if self._checking or not self._controls or self._alike < (2 if last else self._patience):
            return
        self._checking = True
        try:
            await self.check_controls(run, self._status)
        finally:
            self._checking = False
        self._failed += len(self.suspects)
        self.suspects, self._alike, self._patience = [], 0, min(4 * self._patience, _PATIENCE[1])

    async def check_controls(self, run: Run, status: str | None = None, but: Sample | None = None) -> None:
        """Raises if they fail, each time with this status if one is given. The sample `but` is no control."""
        if not (controls := [each for each in self._controls if not but or each.text != but.text]):
            return
        # Where programs often fail, any of them may do so by chance.
        chance = (self._worked + 1) / (self._worked + self._failed + len(self.suspects) + 2)
        tries = min(max(math.ceil(math.log(_FALSE_ALARM, 1 - chance)), _TRIES[0]), _TRIES[status != "timeout"])
        for control in islice(cycle(controls), tries):
            outcome = await run(control.text, control.start)
            # A program that always ran close to its limit shows nothing by passing it.
            marginal = outcome.status == "timeout" and 2 * _seconds(control) > (outcome.seconds or 0)
            if outcome.score or marginal or status not in (None, outcome.status):
                return
        result = "scores 0" if outcome.score == 0 else f"fails ({outcome.status})"
        raise InputError(
            f"the evaluator has stopped working: sample {control.id} scored {control.score:.10g} before, and now "
            f"{result} each time. Mend what it depends on.\n{outcome.feedback[-1000:]}".rstrip()
        )


def _seconds(sample: Sample) -> float:
    return (sample.outcome and sample.outcome.seconds) or 0.0
