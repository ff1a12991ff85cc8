"""Scores a regular expression by the share of examples that it classifies correctly."""

import json
import signal
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar

import msgspec

from dme_plugin import Evaluator, EvaluatorContext, InputError, Outcome, Settings, read_text

from .process import RegexProcess

_SHOWN = 3


class RegexSettings(Settings, frozen=True):
    matches: tuple[str, ...] = ()
    non_matches: tuple[str, ...] = ()
    dataset: Path | None = None
    task: int | None = None
    timeout: Annotated[float, msgspec.Meta(gt=0, le=3600)] = 0.1
    feedback: bool = True
    failures_score_zero: bool = False

    def __post_init__(self) -> None:
        inline = bool(self.matches or self.non_matches)
        if inline == (self.dataset is not None) or inline == (self.task is not None):
            raise ValueError(
                "give `matches` and `non_matches`, or else a RegexEval task: --set dataset=FILE --set task=ID"
            )
        if both := sorted(set(self.matches) & set(self.non_matches)):
            raise ValueError(f"{both[0]!r} is in both `matches` and `non_matches`")


class _Task(msgspec.Struct):
    id: int
    refined_prompt: str
    matches: tuple[str, ...]
    non_matches: tuple[str, ...]


def _read_task(dataset: Path, number: int | None) -> _Task:
    try:
        tasks = msgspec.json.decode(read_text(dataset, limit=2**28), type=list[_Task])
    except msgspec.DecodeError as error:
        raise InputError(f"{dataset}: not RegexEval's JSON: {error}") from error
    for task in tasks:
        if task.id == number and (task.matches or task.non_matches):
            return task
    raise InputError(f"{dataset}: task: no task with examples has the id {number}")


class RegexEvaluator(Evaluator):
    """Tries a regex on examples with `re.search`."""

    settings: RegexSettings

    language, suffix, one_line = "regex", ".txt", True
    search: ClassVar[dict[str, Any]] = {"beta": 1000, "target": 1, "samples": 1024, "max_length": 2000}
    pipelined = True

    def __init__(self, settings: RegexSettings, context: EvaluatorContext) -> None:
        super().__init__(settings, context)
        task = _read_task(settings.dataset, settings.task) if settings.dataset else None
        source = task or settings
        self._statement = task.refined_prompt if task else _list_examples(settings)
        self._examples = (*source.matches, *source.non_matches)
        self._expected = "1" * len(source.matches) + "0" * len(source.non_matches)
        self._process = RegexProcess(self._examples, settings.timeout)

    def statement(self) -> str:
        return self._statement

    def examples(self) -> list[tuple[str, bool]]:
        """Each example and whether it should match, in the order of an outcome's `cases`."""
        return [(text, wanted == "1") for text, wanted in zip(self._examples, self._expected, strict=True)]

    def files(self) -> Sequence[Path]:
        dataset = self.settings.dataset
        return [dataset] if dataset and not any(map(dataset.is_relative_to, self.context.hidden)) else []

    async def start(self) -> None:
        await self._process.start()

    async def evaluate(self, text: str) -> Outcome:
        answer = await self._process.match(text)
        if answer == -signal.SIGPROF:
            return self._failure("timeout", f"It took more than {self.settings.timeout} s.")
        if isinstance(answer, int):
            return self._failure("crash", f"It ended the matcher with status {answer}.", exact=False)
        if answer.startswith('"'):
            return self._failure("invalid", f"It does not compile: {json.loads(answer)}.")
        cases = tuple([1.0 if found == wanted else 0.0 for found, wanted in zip(answer, self._expected, strict=True)])
        return Outcome("ok", sum(cases) / len(cases), cases, self._feedback(cases), exact=True)

    def _failure(self, status: str, feedback: str, exact: bool = True) -> Outcome:
        """A timeout is exact too, as it counts processor time."""
        if self.settings.failures_score_zero:
            return Outcome("ok", 0.0, (0.0,) * len(self._examples), feedback, exact=exact, transient=not exact)
        return Outcome(status, feedback=feedback, exact=exact)

    def _feedback(self, cases: tuple[float, ...]) -> str:
        if not self.settings.feedback or 0.0 not in cases:
            return ""
        wrong = cases.index(0.0)
        return f"It should {'' if self._expected[wrong] == '1' else 'not '}match {_quoted(self._examples[wrong])}."

    async def aclose(self) -> None:
        await self._process.aclose()


def _quoted(example: str) -> str:
    return json.dumps(example[:200], ensure_ascii=False)


def _list_examples(settings: RegexSettings) -> str:
    lines = ["Write a Python regular expression for this."]
    for verb, examples in ("match", settings.matches), ("not match", settings.non_matches):
        if examples:
            lines.append(f"It must {verb}, for example: {', '.join(map(_quoted, examples[:_SHOWN]))}")
    return "\n".join(lines)
