"""Runs an evaluator that was written for OpenEvolve, unchanged, in the sandbox."""

import hashlib
import logging
from importlib.util import decode_source, find_spec
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from dme_plugin import Count, EvaluatorContext, InputError, Outcome, read_bytes
from dme_plugin.sandbox import Result, SandboxSettings, clip

from .. import feedback, tracing
from ..feedback import describe, lines, redacted, without_secrets
from ..imports import library_imports
from ..metrics import finite_numbers
from ..setups import check_code
from ..workdir import Workdir
from . import openevolve_job as job
from .base import Attempt, TaskEvaluator
from .folder import TaskFolder
from .languages import check_suffix, language_of
from .openevolve_metrics import combined_score

_log = logging.getLogger("dme_plugin")


class OpenEvolveSettings(SandboxSettings, frozen=True, kw_only=True):
    file: Path | None = None
    source: str | None = None  # the evaluator's text, in place of a file
    suffix: str = ".py"
    language: str | None = None
    metric: str | None = None  # the key that is the score, in place of combined_score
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


class OpenEvolveEvaluator(TaskEvaluator):
    settings: OpenEvolveSettings

    def __init__(self, settings: OpenEvolveSettings, context: EvaluatorContext) -> None:
        super().__init__(settings, context)
        self.suffix = settings.suffix
        self.language = settings.language or language_of(self.suffix)
        self._source = _source_of(settings.file) if settings.file else settings.source or ""
        self._stages = 1
        self._warned = False

    def files(self) -> list[Path]:
        """A callable's folder is that of any script, so only an evaluator file makes its folder a task's."""
        return super().files() if self.settings.file or self._dependencies else []

    def _survey(self) -> TaskFolder:
        settings = self.settings
        folders = [*([settings.file.parent] if settings.file else []), *settings.folders]
        # A callable's source is a pickle, which names nothing.
        command = " ".join([settings.source or "", *map(str, settings.evaluator_args.values())])
        return TaskFolder(folders, settings.file, command, self.context, settings.allow, settings.hidden)

    def _guess_dependencies(self) -> None:
        if self.settings.file:
            super()._guess_dependencies()

    def _sandbox_options(self) -> dict[str, Any]:
        installed = find_spec("openevolve")  # a checkout of it lies outside Python's folders
        return {
            "modules": [Path(installed.origin).parent] if installed and installed.origin else [],
            "preload": [job.__name__, *self.settings.preload],
            "setup": (f"{job.__name__}:load", msgspec.msgpack.encode(self._plan())),
        }

    async def _load(self) -> None:
        check_code("the evaluator", self.settings.source or "", self.settings.allow, shell=False)
        sandbox = self._sandbox
        try:
            await sandbox.start()
        except InputError as error:
            raise InputError(f"{self.settings.file or 'the evaluator'}: {error}") from error
        result = await sandbox.call(f"{job.__name__}:count_stages", collect=[tracing.LOG], timeout=60)
        self._follow(result)
        self._stages = result.value()

    async def _attempt(self, text: str, timeout: float) -> Attempt:
        name = f"candidate_{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:12]}{self.suffix}"
        result = await self._sandbox.call(
            f"{job.__name__}:evaluate",
            name,
            files={name: text},
            collect=[tracing.LOG, job.EARLIER, job.OVERDUE],
            timeout=timeout * self._stages if text else timeout,
        )
        try:
            outcome = self._outcome(self._report(result.value()), text) if result.status == "ok" else self._cut(result)
        except (ValueError, TypeError, RecursionError):
            outcome = Outcome("invalid", feedback="The program damaged the evaluator's result.")
        if self.settings.include_artifacts:
            timed = feedback.run_time(result) * (outcome.status != "timeout")
            run = self._filtered(lines(timed, feedback.output_tail(result, self._sandbox)))
            outcome = replace(outcome, feedback=f"{outcome.feedback}\n\n{run}")
        return Attempt(outcome, result, self._advice(outcome))

    def _plan(self) -> job.Plan:
        settings = self.settings
        helpers = [_source_of(file) for file in self._folder.code[1:] if file.suffix == ".py"]
        sources = self._source, *helpers, settings.preload_for
        return job.Plan(
            file=str(settings.file) if settings.file else None,
            source=self._source,
            workdir=Workdir.of(settings.cwd or self.context.folder, self.context.hidden),
            imports=[name for source in sources for name in library_imports(source, self._folder.folders)],
            arguments=settings.evaluator_args,
            thresholds=list(settings.cascade_thresholds) if settings.cascade_evaluation else None,
            features=list(settings.feature_dimensions),
            metric=settings.metric,
            timeout=settings.timeout,
            artifact_limit=settings.max_artifact_bytes,
        )

    def _cut(self, result: Result) -> Outcome:
        """A later stage that does not finish is a failure too. The earlier stages' metrics are only shown."""
        status, cause = result.status, result.feedback
        if self._stages > 1 and result.files.get(job.OVERDUE):
            status, where = "timeout", job.places(result.files[job.OVERDUE])
            cause = lines(f"A stage did not finish within {self.settings.timeout:g} seconds.", where)
        if job.EARLIER not in result.files:
            return Outcome(status, feedback=cause)
        report = self._report(result.files[job.EARLIER])
        report.failure = status, f"It failed in stage {report.stage + 1}. {cause}"
        return replace(self._outcome(report), status=status)

    def _report(self, data: bytes) -> job.Report:
        return msgspec.convert(redacted(msgspec.json.decode(data), self._sandbox.redact), job.Report)

    def _filtered(self, text: str) -> str:
        return without_secrets(text) if self.settings.artifact_security_filter else text

    def _outcome(self, report: job.Report, text: str = "") -> Outcome:
        artifacts = {name: self._filtered(content) for name, content in report.artifacts.items()}
        details = {"metrics": report.metrics, "artifacts": artifacts, "stage": report.stage}
        shown = describe(report.metrics, artifacts if self.settings.include_artifacts else {})
        outcome = Outcome(feedback=shown, details=details, metrics=finite_numbers(report.metrics) or None)
        if report.failure:
            status = report.failure[0] if report.failure[0] in ("timeout", "invalid") else "error"
            return replace(outcome, status=status, feedback=lines(report.failure[1], shown))
        if text and not self._warned and not self.settings.metric and combined_score(report.metrics) is None:
            self._warned = True
            _log.warning(
                "The evaluator returns no combined_score, so the score is the mean of its numeric metrics. "
                "The setting `metric` names one instead."
            )
        return replace(outcome, score=report.score)

    def _advice(self, outcome: Outcome) -> str:
        metric, keys = self.settings.metric, outcome.metrics or {}
        if not metric or outcome.status != "invalid" or not keys or metric in keys or metric in self._folder.text:
            return ""
        return f"metric: the evaluator returns no {metric}; expected one of: {clip(', '.join(keys), 300)}"


def _source_of(path: Path) -> str:
    try:
        return decode_source(read_bytes(path))
    except (SyntaxError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: not Python source: {error}") from error
