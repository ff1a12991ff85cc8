"""Scores a program by the share of test cases that it passes."""

import asyncio
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple

from dme_plugin import Evaluator, EvaluatorContext, InputError, NonNegative, Outcome, Positive
from dme_plugin.sandbox import NotPlain, Result, Sandbox, SandboxSettings, clip, to_plain

from .. import feedback, tracing
from ..dependencies import Dependencies
from ..private import hidden_among_grants, within
from . import solving
from .case import Case, Task, same_output, same_value
from .livecodebench import read_task

_SHOWN = 300  # characters of an input or an output
_EXAMPLES = 3
_OPENING = 5  # if a program runs out of time on this many first cases, the others are not tried
_FAILURES = {"timeout": "Time limit exceeded", "memory": "Memory limit exceeded", "output_limit": "Too much output"}


class TestsSettings(SandboxSettings, frozen=True, kw_only=True):
    cases: tuple[Case, ...] = ()
    function: str | None = None  # what the cases with `args` call
    dataset: Path | None = None  # LiveCodeBench records, instead of `cases`
    task: str | None = None
    timeout: Positive = 6.0  # for each case
    tolerance: NonNegative = 0.0  # for numbers in outputs and returned values
    preload: tuple[str, ...] = ()
    score_on: Literal["all", "public"] = "all"  # with `public`, the private cases are held out
    private_feedback: bool = False  # the paper shows the model a failing private case

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.cases or self.function) and (self.dataset or self.task):
            raise ValueError("give either `cases` and `function`, or `dataset` and `task`")
        if any(case.is_call for case in self.cases) and not (self.function or "").isidentifier():
            raise ValueError("cases with `args` and `returns` need `function`, the name of the function to call")
        if self.private_feedback and self.score_on == "public":
            raise ValueError("`private_feedback` needs `score_on: all`")


class Trial(NamedTuple):
    """One case's run."""

    failure: str  # empty if it passed
    status: str = "ok"
    seconds: float = 0.0
    denial: str = ""  # the grant that it lacked


class TestsEvaluator(Evaluator):
    __test__ = False  # for pytest, which goes by the name

    settings: TestsSettings
    search: ClassVar[dict[str, Any]] = {"beta": 1000, "target": 1}

    def __init__(self, settings: TestsSettings, context: EvaluatorContext) -> None:
        super().__init__(settings, context)
        self._task = _task(settings)
        self._held_out = [case for case in self._task.cases if case.private and settings.score_on == "public"]
        self._scored = [case for case in self._task.cases if not case.private or settings.score_on == "all"]
        if not self._scored:
            raise InputError("`score_on: public` needs a public case")
        self.defines = self._task.function if any(case.is_call for case in self._task.cases) else None
        answers = (
            [settings.dataset] if settings.dataset else [*context.folder.glob("*.yaml"), *context.folder.glob("*.yml")]
        )
        hidden, allow = [*hidden_among_grants(context, settings.allow), *answers], settings.allow
        self._granted = Dependencies(
            lambda path: within(path, allow.read) and not within(path, [*allow.write, *hidden])
        )
        self._sandbox = Sandbox(
            settings,
            mode=context.sandbox,
            workers=context.workers,
            hidden=hidden,
            links={name: path for name, path in allow.links(context.folder).items() if not within(path, hidden)},
            preload=[*settings.preload, solving.__name__],
            setup=(f"{solving.__name__}:prepare", bool(settings.dataset), bool(allow.read)),
        )

    def statement(self) -> str:
        calls = [case.is_call for case in self._task.cases]
        rules = [f"The tests call `{self._task.function}` and check the value that it returns."] * any(calls)
        rules += ["The program reads its input from stdin and prints its answer to stdout."] * (not all(calls))
        rules.append(f"Each test may take {self.settings.timeout:g} seconds.")
        public = [case for case in self.settings.cases if not case.private]
        examples = [f"Example:\n{self._show(case)}" for case in public[:_EXAMPLES]]
        return "\n\n".join(filter(None, [self._task.statement, " ".join(rules), *examples]))

    def resources(self) -> str:
        return feedback.resources(self.context, self.settings, python=True)

    def files(self) -> list[Path]:
        dataset = self.settings.dataset
        return [*([dataset] if dataset and not within(dataset, self.context.hidden) else []), *self._granted.files()]

    async def start(self) -> None:
        await self._sandbox.start()

    async def evaluate(self, text: str) -> Outcome:
        compiled = await self._sandbox.call(f"{solving.__name__}:check_syntax", text)
        if compiled.status != "ok":
            return Outcome(compiled.status, feedback=compiled.feedback)
        trials = await self._try_all(text, self._scored)
        results = tuple(float(not trial.failure) for trial in trials)
        tried = list(zip(self._scored, trials, strict=True))
        said = self._sandbox.redact(self._feedback(tried))
        if text == self.context.initial and not any(results) and trials[0].denial:
            return Outcome(
                "denied", feedback=said if trials[0].denial in said else feedback.lines(said, trials[0].denial)
            )
        if all(results):
            tried += zip(self._held_out, await self._try_all(text, self._held_out), strict=True)
        transient = any(trial.status in feedback.PASSING for trial in trials)
        return Outcome("ok", sum(results) / len(results), results, said, self._details(tried), transient=transient)

    async def aclose(self) -> None:
        await self._sandbox.aclose()

    async def _try_all(self, text: str, cases: list[Case]) -> list[Trial]:
        """Cases spread over the workers that are free."""
        tries = [asyncio.create_task(self._try(text, case)) for case in cases]
        try:
            opening = await asyncio.gather(*tries[:_OPENING])
            if all(trial.status == "timeout" for trial in opening):
                return opening + [Trial(f"Not tried, as the first {_OPENING} tests took too long.")] * len(
                    tries[_OPENING:]
                )
            return await asyncio.gather(*tries)
        finally:
            for each in tries:
                each.cancel()
            await asyncio.gather(*tries, return_exceptions=True)

    async def _try(self, text: str, case: Case) -> Trial:
        job = ("call_function", self._task.function, case.args) if case.output is None else ("run_program",)
        target = f"{solving.__name__}:{job[0]}"
        result = await self._sandbox.call(target, text, *job[1:], stdin=case.input, collect=[tracing.LOG])
        self._granted.update(result.files.get(tracing.LOG, b""))
        if case.output is not None and (result.status == "ok" or (result.status, result.exit_code) == ("exit", 0)):
            same = same_output(result.stdout, case.output, self.settings.tolerance)
            wrong = "" if same else f"Actual output:\n{_brief(result.stdout)}"
        elif result.status == "ok":
            wrong = self._wrong_value(result, case)
        else:
            kind = _FAILURES.get(result.status, "Runtime error")
            failure = f"{kind}.\n{self._show(case)}\n{self._cause(result)}"
            return Trial(failure, result.status, result.seconds, feedback.denial(result.feedback, self._sandbox))
        return Trial(wrong and f"Wrong answer.\n{self._show(case)}\n{wrong}", "ok", result.seconds)

    def _cause(self, result: Result) -> str:
        """A LiveCodeBench task keeps to the paper's feedback, which has no stack, output or time."""
        if self.settings.dataset:
            return result.feedback.partition("\nIt was at ")[0]
        return feedback.lines(result.feedback, feedback.output_tail(result, self._sandbox))

    def _wrong_value(self, result: Result, case: Case) -> str:
        # Decoding happens in this process, so a value that is too large to be right is left undecoded.
        if len(result.data) > 2**16 and len(result.data) > 20 * len(to_plain(case.returns)):
            return "It returned a far larger value."
        try:
            value = result.value()
        except NotPlain as error:
            return f"It returned no usable value: {error}."
        if same_value(value, case.returns, strict=bool(self.settings.dataset), tolerance=self.settings.tolerance):
            return ""
        return f"It returned: {_literal(value)}"

    def _show(self, case: Case) -> str:
        if case.output is not None:
            return f"Input:\n{_brief(case.input)}\nExpected output:\n{_brief(case.output)}"
        call = f"{self._task.function}({clip(', '.join(map(_literal, case.args)), _SHOWN)})"
        return f"Call: {call}\nExpected: {_literal(case.returns)}"

    def _feedback(self, tried: list[tuple[Case, Trial]]) -> str:
        visible = [trial for case, trial in tried if not case.private or self.settings.private_feedback]
        unseen = "No public test fails, but a private test does." * any(trial.failure for _, trial in tried)
        first = next((trial.failure for trial in visible if trial.failure), unseen)
        if self.settings.dataset or not visible or any(trial.status == "timeout" for trial in visible):
            return first
        slowest = feedback.duration(max(trial.seconds for trial in visible))
        return feedback.lines(first, f"Its slowest test ran for {slowest}.")

    def _details(self, tried: list[tuple[Case, Trial]]) -> dict[str, Any]:
        groups = {
            name: [not trial.failure for case, trial in tried if case.private == private]
            for name, private in (("public", False), ("private", True))
        }
        used = sorted({"private" if case.private else "public" for case in self._scored}, reverse=True)
        counts = {name: {"passed": sum(passes), "total": len(passes)} for name, passes in groups.items() if passes}
        return {"selection": used, "private_feedback": self.settings.private_feedback, **counts}


def _task(settings: TestsSettings) -> Task:
    if settings.cases:
        return Task("", settings.function, settings.cases)
    if not (settings.dataset and settings.task):
        raise InputError(
            "no tests were given: name a LiveCodeBench task with `--set dataset=FILE --set task=ID`, or list `cases`"
        )
    return read_task(settings.dataset, settings.task)


def _brief(text: str) -> str:
    return clip(text.strip("\r\n"), _SHOWN)


def _literal(value: object) -> str:
    try:
        return clip(repr(value), _SHOWN)
    except ValueError:
        return "a value with an integer of thousands of digits"
