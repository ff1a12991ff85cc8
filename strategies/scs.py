"""Sequential conditioned sampling: each generation sees a few of the last one, chosen without regard to score."""

from collections import deque
from collections.abc import Sequence
from statistics import fmean
from typing import Literal

from msgspec.structs import replace

from dme_plugin import Candidate, Count, Instruct, Propose, Request, Settings, Strategy, StrategyContext

from .chain import children_of, scored, unanswerable

_QUOTED = 2000  # characters of an instruction's best answer


class SCSSettings(Settings, frozen=True):
    form: Literal["program", "prompt"] = "program"
    shown: Count = 3
    prompts: Count = 20


class SequentialConditionedSampling(Strategy):
    """Shows the model random programs of the last generation, or has it reword the prompt. A chain is one trial."""

    settings: SCSSettings

    def __init__(self, settings: SCSSettings, context: StrategyContext) -> None:
        super().__init__(settings, context)
        self._queue: deque[Request] = deque()
        self._open = 0
        self._shown = settings.shown  # fewer, once so many have not fitted
        self._generation: list[Candidate] = []  # the valid programs or tried instructions so far
        self._instructions: dict[str | None, Candidate] = {}

    def ask(self) -> Request | None:
        if not self._queue and not self._open:
            self._queue.extend(self._next_generation())
        if not self._queue:
            return None
        self._open += 1
        return self._queue.popleft()

    def _next_generation(self) -> list[Request]:
        # Sorted, so that the order of arrival changes nothing.
        last = sorted(self._generation, key=lambda each: (each.id, each.text))
        self._generation, self._instructions = [], {}

        def shown() -> tuple[Candidate, ...]:
            return tuple(self.context.rng.sample(last, min(self._shown, len(last))))

        if self.settings.form == "prompt":
            return [Instruct(1, shown()) for _ in range(self.settings.prompts)]
        if not last:
            return [children_of(self.context.initial, self.context.batch)]
        return [Propose(1, shown()) for _ in range(self.context.batch)]

    def tell(self, request: Request, results: Sequence[Candidate]) -> None:
        self._open -= 1
        if unanswerable(results) and (parents := getattr(request, "parents", ()))[1:]:
            self._shown = min(self._shown, len(parents) - 1)
        if isinstance(request, Instruct):
            self._try(results)
        elif self.settings.form == "program":
            self._generation += [child for _, child in scored(results, self.context)]
        elif isinstance(request, Propose) and request.instruction:
            self._rate(self._instructions[request.instruction], results)

    def _try(self, written: Sequence[Candidate]) -> None:
        """Answers to an instruction come before further instructions, so that a short budget gets some."""
        text = written[0].text if written and written[0].status in ("instruction", "ok") else None
        if text:
            self._instructions[text] = written[0]
        self._queue.appendleft(replace(children_of(self.context.initial, self.context.batch), instruction=text))

    def _rate(self, instruction: Candidate, answers: Sequence[Candidate]) -> None:
        if not (valid := scored(answers, self.context)):
            return
        _, best = max(valid, key=lambda pair: pair[0])
        feedback = (
            f"{len(valid)} of its {len(answers)} answers were valid. "
            f"The best scored {best.score:.6g}:\n{best.text[:_QUOTED]}"
        )
        mean = fmean(answer.score or 0.0 for _, answer in valid)
        self._generation.append(replace(instruction, score=mean, feedback=feedback))
