"""Scores the value that a candidate's function returns."""

import asyncio
import math
import os
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace as replace_fields
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from msgspec.structs import replace

from dme_plugin import Evaluator, EvaluatorContext, InputError, Outcome
from dme_plugin.sandbox import Result, Sandbox, from_plain, to_plain

from .. import feedback, tracing
from ..dependencies import Dependencies
from ..feedback import lines
from ..private import hidden_among_grants, survey, with_bytecode, within
from ..trees import Candidates
from . import candidate, slots
from .entry import entry_of, unused_by
from .runner import runner_files
from .settings import FunctionSettings
from .verifier import Verifier, with_metrics

_SLOTS = {candidate.SUBMITTED: "last submitted value", candidate.BEST: "best value passed to `score`"}
_INPUTS_SHOWN = 20
_HANDED_ON = "A program made from this one gets that value as `start`."


class FunctionEvaluator(Evaluator):
    settings: FunctionSettings

    def __init__(self, settings: FunctionSettings, context: EvaluatorContext) -> None:
        super().__init__(settings, context)
        self.defines, self.warm_start = settings.function.rpartition(":")[2], settings.warm_start
        self._sign = -1 if context.goal == "minimize" else 1
        self._scoring = Dependencies(lambda path: not within(path, context.hidden))
        self._granted = Dependencies(self._is_granted_data)
        self._verifier = Verifier(settings, context, self._scoring)
        self._shared = tuple(self._verifier.reference) if settings.share_verifier else None
        self._hidden = self._hidden_paths()
        self._candidates = self._take_files() if context.files else None
        if not self.tree and ":" in settings.function:
            raise InputError(f"evaluator.function: names a module, which needs `files`; write {self.defines}")
        self._entry = entry_of(settings.function, self.tree) if self.tree else settings.function
        self._sandbox = self._make_sandbox()
        self._inputs: list[bytes] = []

    def statement(self) -> str:
        settings = self.settings
        name, limit = self._entry.replace(":", "."), f"{settings.timeout:g} seconds"
        if settings.inputs:
            text = f"Your program must define `{name}(input)`, which is called on several inputs and has {limit} for "
            text += "each. The score is the mean over the inputs, and a program that fails on one has none."
        elif settings.warm_start:
            text = (
                f"Your program must define `{name}(start)`, and has {limit}. `start` is the value that the program you "
                "are changing arrived at, or None if there is none; improve on it or start afresh. Two functions are "
                "already defined: `time_left()` gives the seconds that remain, and `submit(value)` saves your best "
                "so far, and is cheapest for a NumPy array. If the program is stopped, fails or returns None, the "
                "last value that it submitted is scored."
            )
        else:
            text = f"Your program must define `{name}()`, which is called without arguments and must return within "
            text += f"{limit}."
        if settings.share_verifier:
            text += (
                " NumPy is already imported as `np`. The scoring function is already defined as `score(value)`: it "
                "returns the score that `value` would get, or raises an exception that says why it is invalid."
            )
            text += " The best value that you pass to it counts too." * settings.warm_start
        return text

    def resources(self) -> str:
        return feedback.resources(self.context, self.settings, python=True)

    def files(self) -> list[Path]:
        known = self._scoring.files() or [file for file in self._verifier.code if not within(file, self.context.hidden)]
        return [*(self.tree.paths if self.tree else ()), *dict.fromkeys([*known, *self._granted.files()])]

    async def start(self) -> None:
        results = await asyncio.gather(self._start_verifier(), self._sandbox.start(), return_exceptions=True)
        if failure := next(filter(None, results), None):
            await self.aclose()
            raise failure

    async def evaluate(self, text: str) -> Outcome:
        return await self._checked(text, None)

    async def _checked(self, text: str, start: bytes | None) -> Outcome:
        evaluate = partial(self._evaluate, start=start)
        return await (self._candidates.scored(text, evaluate) if self._candidates else evaluate(text))

    async def _evaluate(self, text: str, start: bytes | None) -> Outcome:
        if self.warm_start:
            return await self._evaluate_warm(text, start)
        if self._inputs:
            return await self._evaluate_inputs(text)
        outcome, ran = await self._evaluate_once(text, None)
        if ran.status != "ok":
            return outcome
        shown = self.settings.show_run or outcome.score is None
        return with_metrics(outcome, feedback.account(ran, self._sandbox) * shown)

    async def evaluate_from(self, text: str, start: bytes) -> Outcome:
        if not self.warm_start:
            return await super().evaluate_from(text, start)
        if text:
            return await self._checked(text, start)
        outcome, form = await self._verifier.score(start, source=text, seconds=0.0, input=None)
        outcome = replace(outcome, value=start, exact=self._verifier.steady)
        return with_metrics(outcome, f"Its value is {form}. {_HANDED_ON}") if outcome.score is not None else outcome

    def runner(self, program: str, start: bytes | None) -> Mapping[str, bytes]:
        """With inputs the product is the function itself, and with `files` a patch: neither needs a runner."""
        if self.settings.inputs or self.tree:
            return {}
        return runner_files(program, start, self.settings, self._verifier.reference, self.context)

    def verify(self, value: object) -> Outcome:
        outcome = with_metrics(self._verifier.score_here(value))
        return replace(outcome, value=to_plain(value)) if self.warm_start and outcome.score is not None else outcome

    async def aclose(self) -> None:
        await asyncio.gather(self._sandbox.aclose(), self._verifier.aclose())

    async def _start_verifier(self) -> None:
        await self._verifier.start()
        self._inputs = await self._verifier.inputs()

    async def _run(self, target: str, text: str, *arguments: Any) -> Result:
        kept = [name for slot in _SLOTS for name in slots.file_names(slot) if self.warm_start]
        target, source = f"{candidate.__name__}:{target}", "" if self.tree else text
        ran = await self._sandbox.call(
            target, source, self._entry, *arguments, patch=text, collect=[tracing.LOG, *kept]
        )
        self._granted.update(ran.files.get(tracing.LOG, b""))
        return ran

    def _failure(self, text: str, ran: Result) -> Outcome:
        denied = text == self.context.initial and feedback.denial(ran.feedback, self._sandbox)
        return Outcome("denied" if denied else ran.status, feedback=feedback.account(ran, self._sandbox))

    async def _score(self, data: bytes, text: str, ran: Result, argument: bytes | None = None) -> tuple[Outcome, str]:
        outcome, form = await self._verifier.score(data, source=text, seconds=ran.seconds, input=argument)
        exact = self._verifier.steady and argument is None and "seconds" not in self._verifier.asks
        return replace(outcome, exact=exact and outcome.score is not None), form

    async def _evaluate_once(self, text: str, argument: bytes | None) -> tuple[Outcome, Result]:
        timed = "seconds" in self._verifier.asks
        ran = await self._run("call", text, argument, timed)
        if timed and (ready := candidate.READY.search(ran.stdout)):
            seconds = max(ran.seconds - float(ready[1]), 1e-6)
            ran = replace_fields(ran, seconds=seconds, stdout=ran.stdout[ready.end() :])
        if ran.status != "ok":
            return self._failure(text, ran), ran
        return (await self._score(ran.data, text, ran, argument))[0], replace_fields(ran, data=b"")

    async def _evaluate_inputs(self, text: str) -> Outcome:
        """Each input has a fresh process. They spread over free workers, unless that would disturb their times."""
        turn = asyncio.Lock() if "seconds" in self._verifier.asks else nullcontext()

        async def attempt(argument: bytes) -> tuple[Outcome, Result]:
            async with turn:
                return await self._evaluate_once(text, argument)

        attempts, done = [asyncio.create_task(attempt(argument)) for argument in self._inputs], []
        try:
            for number, each in enumerate(attempts, 1):
                outcome, ran = await each
                if outcome.score is None:
                    run = feedback.account(ran, self._sandbox) * (ran.status == "ok")
                    return replace(
                        outcome, feedback=lines(f"On input {number} of {len(attempts)}:", outcome.feedback, run)
                    )
                done.append((outcome, ran))
        finally:
            for each in attempts:
                each.cancel()
            await asyncio.gather(*attempts, return_exceptions=True)
        return self._mean(done)

    def _mean(self, done: list[tuple[Outcome, Result]]) -> Outcome:
        scores = [outcome.score or 0.0 for outcome, _ in done]
        reported = [outcome.metrics or {} for outcome, _ in done]
        names = dict.fromkeys(name for each in reported for name in each)
        metrics = {name: _mean([each[name] for each in reported if name in each]) for name in names}
        worst_first = sorted(range(len(done)), key=lambda index: self._sign * scores[index])
        notes = [f"Input {index + 1}: {done[index][0].feedback}" for index in worst_first if done[index][0].feedback]
        listed = ", ".join(f"{score:.6g}" for score in scores[:_INPUTS_SHOWN]) + ", ..." * (len(done) > _INPUTS_SHOWN)
        slowest = f"Its slowest call ran for {feedback.duration(max(ran.seconds for _, ran in done))}."
        run = lines(slowest, feedback.output_tail(done[worst_first[0]][1], self._sandbox)) * self.settings.show_run
        cases = tuple(as_case(self._sign * score) for score in scores)
        outcome = Outcome(score=_mean(scores), cases=cases, metrics=metrics or None, details={"scores": scores})
        return with_metrics(outcome, f"Scores by input: {listed}", *notes[:3], run)

    async def _evaluate_warm(self, text: str, start: bytes | None) -> Outcome:
        timeout, limit = self.settings.timeout, self.settings.in_bytes("result_size")
        seconds = timeout - min(1.0, 0.03 * timeout)  # so that a program which stops at zero has time to return
        job = {"seconds": seconds, "limit": limit, "sign": self._sign}
        ran = await self._run("call_from", text, start, job)
        if len(ran.data) > limit:
            ran = replace_fields(ran, status="output_limit", feedback="The result exceeds the `result_size` limit.")
        values = {label: data for slot, label in _SLOTS.items() if (data := slots.read(slot, ran.files))}
        if ran.status == "ok" and not (values and ran.data == to_plain(None)):
            values = {"returned value": ran.data, **values}
        valid: list[tuple[Outcome, str, str, bytes]] = []
        notes, failure = [], self._failure(text, ran) if ran.status != "ok" else None
        for label, data in values.items():
            if (valid and label == _SLOTS[candidate.SUBMITTED]) or any(data == seen for *_, seen in valid):
                continue
            outcome, form = await self._score(data, text, ran)
            if outcome.score is None:
                notes.append(f"The {label} has no score: {outcome.feedback}")
                failure = failure or Outcome(outcome.status, feedback=feedback.account(ran, self._sandbox))
            else:
                valid.append((outcome, label, form, data))
        if failure and not valid:
            return replace(failure, feedback=lines(*notes, failure.feedback))
        outcome, label, form, data = max(valid, key=lambda each: self._sign * (each[0].score or 0.0))
        if self.settings.allow.env:
            data = to_plain(feedback.redacted(from_plain(data), self._sandbox.redact))
        notes += [feedback.account(ran, self._sandbox), f"The score is that of the {label}, {form}."]
        outcome = replace(outcome, value=data, transient=ran.status in feedback.PASSING)
        return with_metrics(outcome, *notes, _HANDED_ON)

    def _take_files(self) -> Candidates:
        """The verifier is left out of the copy, as are any helpers beside it that no file of the problem names."""
        context, verifier = self.context, self._verifier
        private = survey(context.folder, context.hidden)[1]
        hidden = [] if self._shared else [*verifier.sources]
        fixed = {os.path.relpath(path, context.folder) for path in verifier.sources}
        candidates = Candidates(context, self.settings.allow, private, hidden, fixed)
        if self.settings.inputs and (helpers := unused_by(candidates.tree, {*verifier.code} - {*hidden})):
            candidates = Candidates(context, self.settings.allow, private, [*hidden, *helpers], fixed)
        self.tree, self.suffix, self.language = candidates.tree, ".patch", "diff"
        return candidates

    def _is_granted_data(self, path: Path) -> bool:
        allow = self.settings.allow
        return within(path, allow.read) and not within(path, [*allow.write, *self._hidden])

    def _hidden_paths(self) -> list[Path]:
        settings, allow = self.settings, self.settings.allow
        hidden = hidden_among_grants(self.context, allow, strict=bool(settings.inputs))
        if self._shared:
            return [path for path in hidden if path in self.context.hidden or path not in self._verifier.code]
        if settings.inputs:  # a helper that is granted by name is meant for candidates too
            sources = {*self._verifier.sources, *{*self._verifier.code} - {*allow.read}}
            return [*hidden, *with_bytecode(sources), self.context.folder / ".git"]
        file = self._verifier.reference.file
        kept = file and not within(file, allow.write)  # hiding it would narrow that grant
        return [*hidden, *with_bytecode([file])] if file and kept else hidden

    def _make_sandbox(self) -> Sandbox:
        settings, reference = self.settings, self._verifier.reference
        preload, modules = [*settings.preload, candidate.__name__], []
        if self._shared and reference.file:
            folder = reference.file.parent
            modules = [folder / path.relative_to(folder).parts[0] for path in self._verifier.code]
        elif self._shared:
            preload.append(reference.source)
        if self.warm_start:  # each slot has two copies of its value
            settings = replace(settings, result_size=f"{4 * settings.in_bytes('result_size') + 2**20}B")
        links = {} if self.tree else settings.allow.links(self.context.folder)
        return Sandbox(
            settings,
            mode=self.context.sandbox,
            workers=self.context.workers,
            hidden=self._hidden,
            links={name: path for name, path in links.items() if not within(path, self.context.hidden)},
            modules=modules,
            preload=preload,
            setup=(f"{candidate.__name__}:prepare", bool(settings.allow.read), self._shared),
            tree=self.tree,
        )


def as_case(reward: float) -> float:
    """Rises from 0 to 1 over all the reals: in step with small rewards, and with the logarithm of large ones."""
    scaled = math.asinh(max(-1e300, min(10 * reward, 1e300))) / 8
    return 0.5 + 0.5 * scaled / math.hypot(1, scaled)


def _mean(numbers: list[float]) -> float:
    try:
        return fmean(numbers)
    except OverflowError:
        return math.fsum(number / len(numbers) for number in numbers)
