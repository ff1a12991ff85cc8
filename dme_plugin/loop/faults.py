"""Tells a fault of the evaluator or its surroundings from a run of bad candidates."""

import re
from collections.abc import Awaitable, Callable

from ..errors import InputError
from ..journal.format import Sample, Start
from ..seams.evaluator import Outcome

_FIRST_CHECK = 4  # failures in a row with one cause; each check that passes makes the next wait longer
_ROUNDS = 3  # so that programs which fail now and then stop no run
_NUMBERS = re.compile(r"[\d.]+")


class FaultCheck:
    """After a row of like failures, programs that worked are run again. If they fail too, the row was not theirs.

    Evaluators that catch every error report it as a score of zero, so that counts as a failure here.
    """

    def __init__(self, check_files: Callable[[], None]) -> None:
        self.check_files = check_files
        self.suspects: list[int] = []  # the evaluations in the row
        self._controls: list[Sample] = []  # the quickest that worked, and the latest
        self._cause: tuple[str, str] | None = None
        self._alike = 0  # at the row's end
        self._patience = _FIRST_CHECK
        self._checking = False

    def observe(self, sample: Sample) -> bool:
        """Take a sample that has just been evaluated. Returns whether a check is due."""
        assert sample.outcome and sample.first is not None
        if sample.score:
            quickest = self._controls[0] if self._controls else sample
            self._controls = [quickest if _seconds(quickest) <= _seconds(sample) else sample, sample]
            self.suspects, self._alike = self.suspects * self._checking, 0
            return False
        cause = _cause(sample.outcome)
        self._cause, self._alike = cause, self._alike + 1 if cause == self._cause else 1
        self.suspects.append(sample.first)
        return self._alike >= self._patience

    async def check_failures(self, run: Callable[[str, Start | None], Awaitable[Outcome]], *, last: bool) -> None:
        """`last` is for the end of a run, whose row may be too short to have been checked."""
        if self._checking or not self._controls or self._alike < (2 if last else self._patience):
            return
        self._checking, cause = True, self._cause
        try:
            for control in self._controls * _ROUNDS:
                outcome = await run(control.text, control.start)
                # A program that always ran close to its limit shows nothing by passing it.
                marginal = outcome.status == "timeout" and 2 * _seconds(control) > (outcome.seconds or 0)
                if outcome.score or marginal or _cause(outcome) != cause:
                    self.suspects, self._alike, self._patience = [], 0, 4 * self._patience
                    return
        finally:
            self._checking = False
        raise InputError(
            f"the evaluator has stopped working: sample {control.id} scored {control.score:.10g} before, and now fails "
            f"as the last {len(self.suspects)} did ({outcome.status}). Mend this:\n{outcome.feedback[-1000:]}"
        )


def _cause(outcome: Outcome) -> tuple[str, str]:
    """A timeout's feedback says where each program was."""
    first_line = "" if outcome.status == "timeout" else outcome.feedback.partition("\n")[0][:60]
    return outcome.status, _NUMBERS.sub("", first_line)


def _seconds(sample: Sample) -> float:
    return (sample.outcome and sample.outcome.seconds) or 0.0
