"""Scores a program by the share of test cases that it passes."""

import asyncio
from pathlib import Path
from typing import Any, ClassVar, Literal

from dme_plugin import Evaluator, EvaluatorContext, InputError, Outcome, Positive
from dme_plugin.sandbox import NotPlain, Result, Sandbox, SandboxSettings, clip, to_plain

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
        answers = self.files() or [*context.folder.glob("*.yaml"), *context.folder.glob("*.yml")]
        self._sandbox = Sandbox(
            settings,
            mode=context.sandbox,
            workers=context.workers,
            hidden=[*context.hidden, *answers],
            preload=[*settings.preload, solving.__name__],
            setup=[f"{solving.__name__}:prepare_prelude"] if settings.dataset else (),
        )

    def statement(self) -> str:
        calls = [case.is_call for case in self._task.cases]
        rules = [f"The tests call `{self._task.function}` and check the value that it returns."] * any(calls)
        rules += ["The program reads its input from stdin and prints its answer to stdout."] * (not all(calls))
        rules.append(f"Each test may take {self.settings.timeout:g} seconds.")
        public = [case for case in self.settings.cases if not case.private]
        examples = [f"Example:\n{self._show(case)}" for case in public[:_EXAMPLES]]
        return "\n\n".join(filter(None, [self._task.statement, " ".join(rules), *examples]))

    def files(self) -> list[Path]:
        return [self.settings.dataset] if self.settings.dataset else []

    async def start(self) -> None:
        await self._sandbox.start()

    async def evaluate(self, text: str) -> Outcome:
        compiled = await self._sandbox.call(f"{solving.__name__}:check_syntax", text)
        if compiled.status != "ok":
            return Outcome(compiled.status, feedback=compiled.feedback)
        failures = await self._try_all(text, self._scored)
        results = tuple(float(not failure) for failure in failures)
        tried = list(zip(self._scored, failures, strict=True))
        feedback = self._sandbox.redact(self._feedback(tried))
        if all(results):
            tried += zip(self._held_out, await self._try_all(text, self._held_out), strict=True)
        return Outcome("ok", sum(results) / len(results), results, feedback, self._details(tried))

    async def aclose(self) -> None:
        await self._sandbox.aclose()

    async def _try_all(self, text: str, cases: list[Case]) -> list[str]:
        """Each case's failure, or an empty string. Cases spread over the workers that are free."""
        tries = [asyncio.create_task(self._try(text, case)) for case in cases]
        try:
            opening = await asyncio.gather(*tries[:_OPENING])
            if all(failure.startswith(_FAILURES["timeout"]) for failure in opening):
                return opening + [f"Not tried, as the first {_OPENING} tests took too long."] * len(tries[_OPENING:])
            return await asyncio.gather(*tries)
        finally:
            for each in tries:
                each.cancel()
            await asyncio.gather(*tries, return_exceptions=True)

    async def _try(self, text: str, case: Case) -> str:
        if case.output is None:
            result = await self._sandbox.call(f"{solving.__name__}:call_function", text, self._task.function, case.args)
        else:
            result = await self._sandbox.call(f"{solving.__name__}:run_program", text, stdin=case.input)
        if case.output is not None and (result.status == "ok" or (result.status, result.exit_code) == ("exit", 0)):
            wrong = "" if same_output(result.stdout, case.output) else f"Actual output:\n{_brief(result.stdout)}"
        elif result.status == "ok":
            wrong = self._wrong_value(result, case)
        else:
            return f"{_FAILURES.get(result.status, 'Runtime error')}.\n{self._show(case)}\n{result.feedback}"
        return wrong and f"Wrong answer.\n{self._show(case)}\n{wrong}"

    def _wrong_value(self, result: Result, case: Case) -> str:
        # Decoding happens in this process, so a value that is too large to be right is left undecoded.
        if len(result.data) > 2**16 and len(result.data) > 20 * len(to_plain(case.returns)):
            return "It returned a far larger value."
        try:
            value = result.value()
        except NotPlain as error:
            return f"It returned no usable value: {error}."
        if same_value(value, case.returns, strict=bool(self.settings.dataset)):
            return ""
        return f"It returned: {_literal(value)}"

    def _show(self, case: Case) -> str:
        if case.output is not None:
            return f"Input:\n{_brief(case.input)}\nExpected output:\n{_brief(case.output)}"
        call = f"{self._task.function}({clip(', '.join(map(_literal, case.args)), _SHOWN)})"
        return f"Call: {call}\nExpected: {_literal(case.returns)}"

    def _feedback(self, tried: list[tuple[Case, str]]) -> str:
        failed = [(case, failure) for case, failure in tried if failure]
        shown = (failure for case, failure in failed if not case.private or self.settings.private_feedback)
        return next(shown, "No public test fails, but a private test does." if failed else "")

    def _details(self, tried: list[tuple[Case, str]]) -> dict[str, Any]:
        groups = {
            name: [not failure for case, failure in tried if case.private == private]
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
