"""Scores the value that a candidate's function returns."""

import asyncio
from functools import cached_property
from pathlib import Path

from dme_plugin import Evaluator, EvaluatorContext, InputError, Outcome, Positive
from dme_plugin.sandbox import SCIENTIFIC, Allow, NotPlain, Sandbox, SandboxSettings, to_plain

from ..imports import local_imports
from . import scoring


class FunctionSettings(SandboxSettings, frozen=True, kw_only=True):
    function: str
    verifier: str  # "file.py:name" or "package.module:name"
    verifier_timeout: Positive = 60.0
    preload: tuple[str, ...] = SCIENTIFIC
    share_verifier: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.function.isidentifier():
            raise ValueError(f"`function` must be a function's name, such as solve, not {self.function!r}")
        source, _, name = self.verifier.rpartition(":")
        if not source or not name.isidentifier():
            raise ValueError(f"`verifier` must be file.py:name or package.module:name, not {self.verifier!r}")


class FunctionEvaluator(Evaluator):
    settings: FunctionSettings

    def __init__(self, settings: FunctionSettings, context: EvaluatorContext) -> None:
        super().__init__(settings, context)
        source, _, self._name = settings.verifier.rpartition(":")
        self._file = (context.folder / Path(source).expanduser()).resolve() if source.endswith(".py") else None
        self._source = str(self._file or source)
        if self._file and not self._file.is_file():
            raise InputError(f"verifier: {self._file} does not exist")
        self._candidates = self._candidate_sandbox()
        self._scorers = self._scoring_sandbox()

    def statement(self) -> str:
        text = (
            f"Your program must define `{self.settings.function}()`, which is called without arguments and must "
            f"return within {self.settings.timeout:g} seconds."
        )
        if self.settings.share_verifier:
            text += (
                " NumPy is already imported as `np`. The scoring function is already defined as `score(value)`: it "
                "returns the score that `value` would get, or raises an exception that says why it is invalid."
            )
        return text

    def files(self) -> list[Path]:
        return [self._file, *self._local_imports] if self._file else []

    async def start(self) -> None:
        scorers, candidates = await asyncio.gather(
            self._scorers.start(), self._candidates.start(), return_exceptions=True
        )
        if failure := scorers or candidates:
            await self.aclose()
            if failure is scorers and isinstance(failure, InputError):
                raise InputError(f"verifier {self.settings.verifier}: {failure}") from failure
            raise failure

    async def evaluate(self, text: str) -> Outcome:
        called = await self._candidates.call(f"{scoring.__name__}:call_candidate", text, self.settings.function)
        if called.status != "ok":
            return Outcome(called.status, feedback=called.feedback)
        scored = await self._scorers.call(f"{scoring.__name__}:score_value", called.data)
        if scored.status != "ok":
            return Outcome(scored.status, feedback=f"The returned value could not be scored. {scored.feedback}")
        score, reason, construction = scored.value()
        return _outcome((score, self._scorers.redact(reason), construction))

    def verify(self, value: object) -> Outcome:
        try:
            with scoring.importing_beside(self._file):
                return _outcome(scoring.judge(self._verifier, to_plain(value)))
        except NotPlain as error:
            return Outcome("invalid", feedback=str(error))

    async def aclose(self) -> None:
        await asyncio.gather(self._candidates.aclose(), self._scorers.aclose())

    @cached_property
    def _verifier(self) -> scoring.Verifier:
        try:
            return scoring.load_verifier(self._source, self._name)
        except (Exception, SystemExit) as error:
            raise InputError(f"verifier {self.settings.verifier}: {type(error).__name__}: {error}") from error

    @cached_property
    def _local_imports(self) -> list[Path]:
        return local_imports(self._file) if self._file else []

    def _candidate_sandbox(self) -> Sandbox:
        preload, modules, hidden = [*self.settings.preload, scoring.__name__], [], list(self.context.hidden)
        shared = self.settings.share_verifier
        if not self._file:
            preload += [self._source] * shared
        elif shared:
            folder = self._file.parent
            modules = [folder / path.relative_to(folder).parts[0] for path in self.files()]
        elif not any(map(self._file.is_relative_to, self.settings.allow.write)):  # hiding it would narrow that grant
            hidden.append(self._file)
        return Sandbox(
            self.settings,
            mode=self.context.sandbox,
            workers=self.context.workers,
            hidden=hidden,
            modules=modules,
            preload=preload,
            setup=(f"{scoring.__name__}:prepare_sharing", self._source, self._name) if shared else (),
        )

    def _scoring_sandbox(self) -> Sandbox:
        """The verifier is the user's own code, so it has limits and a clean environment but no confinement."""
        size = self.settings.in_bytes("result_size")
        limits = SandboxSettings(
            timeout=self.settings.verifier_timeout,
            memory=f"{max(self.settings.in_bytes('memory'), SandboxSettings().in_bytes('memory'))}B",
            result_size=f"{12 * size + 2**16}B",  # JSON is the longer form
            allow=Allow(env=self.settings.allow.env, gpu=self.settings.allow.gpu),
        )
        setup = (f"{scoring.__name__}:prepare_scoring", self._source, self._name)
        return Sandbox(limits, mode="none", workers=self.context.workers, preload=["numpy"], setup=setup)


def _outcome(verdict: scoring.Verdict) -> Outcome:
    score, reason, construction = verdict
    return Outcome("invalid", feedback=reason) if score is None else Outcome(score=score, construction=construction)
