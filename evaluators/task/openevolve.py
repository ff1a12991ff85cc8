"""Runs an evaluator that was written for OpenEvolve, unchanged, in the sandbox."""

import hashlib
import logging
from functools import cached_property
from importlib.util import decode_source, find_spec
from pathlib import Path
from typing import Any

import msgspec

from dme_plugin import Count, Evaluator, EvaluatorContext, InputError, Outcome, read_bytes
from dme_plugin.sandbox import Result, Sandbox, SandboxSettings

from ..feedback import describe, without_secrets
from ..imports import library_imports, local_imports
from . import openevolve_job as job
from .folder import Survey, survey
from .languages import check_suffix, language_of
from .openevolve_metrics import combined_score

_log = logging.getLogger("dme_plugin")


class OpenEvolveSettings(SandboxSettings, frozen=True, kw_only=True):
    file: Path | None = None
    source: str | None = None  # the evaluator's text, in place of a file
    suffix: str = ".py"
    language: str | None = None
    evaluator_args: dict[str, Any] = {}  # noqa: RUF012 (msgspec copies it)
    cascade_evaluation: bool = True
    cascade_thresholds: tuple[float, ...] = (0.5, 0.75, 0.9)
    feature_dimensions: tuple[str, ...] = ("complexity", "diversity")
    include_artifacts: bool = True
    max_artifact_bytes: Count = 20 * 1024
    artifact_security_filter: bool = True
    cwd: Path | None = None  # where the evaluator's relative paths start; by default the problem's folder
    folders: tuple[Path, ...] = ()  # importable and readable, as the evaluator's own is
    hidden: tuple[Path, ...] = ()
    preload: tuple[str, ...] = ()
    preload_for: str = ""  # a program like the candidates, whose imports are preloaded too

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.file is None) == (self.source is None):
            raise ValueError("give `file`, the path of the evaluator, or else its `source`")
        check_suffix(self.suffix)


class OpenEvolveEvaluator(Evaluator):
    settings: OpenEvolveSettings

    def __init__(self, settings: OpenEvolveSettings, context: EvaluatorContext) -> None:
        super().__init__(settings, context)
        self.suffix = settings.suffix
        self.language = settings.language or language_of(self.suffix)
        self._source = _source_of(settings.file) if settings.file else settings.source or ""
        self._folders = [*([settings.file.parent] if settings.file else []), *settings.folders]
        self._stages = 1
        self._warned = False

    def files(self) -> list[Path]:
        """A callable's folder is that of any script, so only an evaluator file makes its folder a task's."""
        return sorted({*self._code, *self._surveys[0].inputs}) if self.settings.file else []

    async def start(self) -> None:
        sandbox = self._sandbox
        try:
            await sandbox.start()
        except InputError as error:
            raise InputError(f"{self.settings.file or 'the evaluator'}: {error}") from error
        self._stages = (await sandbox.call(f"{job.__name__}:count_stages", timeout=60)).value()

    async def evaluate(self, text: str) -> Outcome:
        name = f"candidate_{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:12]}{self.suffix}"
        result = await self._sandbox.call(
            f"{job.__name__}:evaluate",
            name,
            files={name: text},
            collect=[job.FALLBACK, job.OVERDUE] if self._stages > 1 else [],
            timeout=self.settings.timeout * self._stages,
        )
        try:
            outcome = self._finished(result) if result.status == "ok" else self._cut_short(result)
        except (ValueError, TypeError, RecursionError):
            return Outcome("invalid", feedback="The program damaged the evaluator's result.")
        return self._unless_denied(outcome, result)

    async def aclose(self) -> None:
        if "_sandbox" in vars(self):
            await self._sandbox.aclose()

    @cached_property
    def _surveys(self) -> list[Survey]:
        return [survey(folder, self.context, self.settings.allow, self.settings.hidden) for folder in self._folders]

    @cached_property
    def _sandbox(self) -> Sandbox:
        settings = self.settings
        installed = find_spec("openevolve")  # a checkout of it lies outside Python's folders
        hidden = {*settings.hidden, *(path for each in self._surveys for path in each.hidden)}
        return Sandbox(
            settings,
            mode=self.context.sandbox,
            workers=self.context.workers,
            hidden=[*self.context.hidden, *hidden - {*settings.allow.read, *settings.allow.write, *self._code}],
            folders=self._folders,
            modules=[Path(installed.origin).parent] if installed and installed.origin else [],
            preload=[job.__name__, *settings.preload],
            setup=(f"{job.__name__}:load", msgspec.msgpack.encode(self._plan())),
        )

    @cached_property
    def _code(self) -> list[Path]:
        """The evaluator's file, and then those that it imports."""
        return [self.settings.file, *local_imports(self.settings.file)] if self.settings.file else []

    def _plan(self) -> job.Plan:
        settings = self.settings
        cwd = settings.cwd or self.context.folder
        helpers = [_source_of(file) for file in self._code[1:] if file.suffix == ".py"]
        sources = self._source, *helpers, settings.preload_for
        return job.Plan(
            file=str(settings.file) if settings.file else None,
            source=self._source,
            cwd=str(cwd),
            entries=job.entries_of(cwd),
            imports=[name for source in sources for name in library_imports(source, self._folders)],
            arguments=settings.evaluator_args,
            thresholds=list(settings.cascade_thresholds) if settings.cascade_evaluation else None,
            features=list(settings.feature_dimensions),
            timeout=settings.timeout,
            artifact_limit=settings.max_artifact_bytes,
        )

    def _finished(self, result: Result) -> Outcome:
        return self._outcome(self._report(result.value()))

    def _cut_short(self, result: Result) -> Outcome:
        """As in OpenEvolve, a later stage that does not finish leaves the earlier stages' metrics."""
        status, cause = result.status, result.feedback
        if self._stages > 1 and (result.files.get(job.OVERDUE) or status == "timeout"):
            status, cause = "timeout", f"A stage did not finish within {self.settings.timeout:g} seconds."
        if job.FALLBACK not in result.files:
            return Outcome(status, feedback=cause)
        report = self._report(result.files[job.FALLBACK])
        report.artifacts[f"stage{report.stage + 1}_error"] = cause
        report.metrics |= {"timeout": True} if status == "timeout" else {}
        return self._outcome(report)

    def _report(self, data: bytes) -> job.Report:
        return msgspec.json.decode(self._sandbox.redact(str(data, "utf-8")), type=job.Report)

    def _outcome(self, report: job.Report) -> Outcome:
        artifacts = report.artifacts
        if self.settings.artifact_security_filter:
            artifacts = {name: without_secrets(text) for name, text in artifacts.items()}
        details = {"metrics": report.metrics, "artifacts": artifacts, "stage": report.stage}
        feedback = describe(report.metrics, artifacts if self.settings.include_artifacts else {})
        if report.failure:
            status = report.failure[0] if report.failure[0] in ("timeout", "invalid") else "error"
            return Outcome(status, feedback=f"{report.failure[1]}\n{feedback}", details=details)
        if not self._warned and combined_score(report.metrics) is None:
            self._warned = True
            _log.warning("The evaluator returns no combined_score, so the score is the mean of its numeric metrics.")
        return Outcome(score=report.score, feedback=feedback, details=details)

    def _unless_denied(self, outcome: Outcome, result: Result) -> Outcome:
        """Evaluators tend to catch every error, and then to return it, or to print it and return zero."""
        details = outcome.details or {}
        untroubled = outcome.score and result.status == "ok" and not isinstance(details["metrics"].get("error"), str)
        said = [outcome.feedback, result.feedback, *details.get("artifacts", {}).values(), result.stderr, result.stdout]
        if untroubled or not (hint := self._sandbox.denial(*said)):
            return outcome
        feedback = outcome.feedback if hint in outcome.feedback else f"{outcome.feedback}\n{hint}"
        return Outcome("denied", feedback=feedback.strip(), details=outcome.details)


def _source_of(path: Path) -> str:
    try:
        return decode_source(read_bytes(path))
    except (SyntaxError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: not Python source: {error}") from error
