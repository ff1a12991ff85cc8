"""Scores a candidate with any command. By default, that of a ShinkaEvolve task folder."""

import json
import shlex
import shutil
import sys
from pathlib import Path
from typing import Any

from dme_plugin import Evaluator, EvaluatorContext, InputError, Outcome, read_bytes
from dme_plugin.sandbox import Result, Sandbox, SandboxSettings, clip

from ..feedback import describe
from ..imports import import_ahead, library_imports
from . import command_job as job
from .folder import survey
from .languages import check_suffix, language_of

_METRICS, _CORRECT = f"{job.RESULTS}/metrics.json", f"{job.RESULTS}/correct.json"
_MAX_RECORDED = 2**16


class CommandSettings(SandboxSettings, frozen=True, kw_only=True):
    command: tuple[str, ...] = ("python", "evaluate.py", "--program_path", "{program}", "--results_dir", "{results}")
    args: dict[str, Any] = {}  # noqa: RUF012 (msgspec copies it)
    folder: Path | None = None
    suffix: str | None = None
    language: str | None = None
    text_feedback: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.argv():
            raise ValueError("`command` is empty")
        check_suffix(self.suffix or ".py")

    def argv(self) -> list[str]:
        words = shlex.split(self.command[0]) if len(self.command) == 1 else list(self.command)
        return words and [*words, *(word for key, value in self.args.items() for word in (f"--{key}", str(value)))]


class CommandEvaluator(Evaluator):
    """A command that is given `{results}` writes its verdict there; any other prints it."""

    settings: CommandSettings

    def __init__(self, settings: CommandSettings, context: EvaluatorContext) -> None:
        super().__init__(settings, context)
        self._folder, self._argv = settings.folder or context.folder, settings.argv()
        if not self._folder.is_dir():
            raise InputError(f"folder: {self._folder} is not a folder")
        self._given = {name for word in self._argv for name in job.PLACEHOLDER.findall(word)}
        initial = min(self._folder.glob("initial.*"), default=Path("initial.py"))
        self.suffix = settings.suffix or initial.suffix
        self.language = settings.language or language_of(self.suffix)
        self._files, hidden = survey(self._folder, context, settings.allow)
        self._entries = [path.name for path in self._folder.iterdir() if path.name[0] != "." and path not in hidden]
        self._sandbox = Sandbox(
            settings,
            mode=context.sandbox,
            workers=context.workers,
            hidden=hidden,
            folders=[self._folder],
            preload=[job.__name__],
            setup=(f"{import_ahead.__module__}:import_ahead", self._imports()),
        )

    def files(self) -> list[Path]:
        return self._files

    async def start(self) -> None:
        name = self._argv[0]
        if "{program}" not in name and not job.python_script(self._argv) and not shutil.which(self._located(name)):
            raise InputError(f"command: {name} is not a program that can be run; for a script, name its interpreter")
        await self._sandbox.start()

    async def evaluate(self, text: str) -> Outcome:
        program = f"gen_0/main{self.suffix}"
        result = await self._sandbox.call(
            f"{job.__name__}:launch",
            *(self._argv, str(self._folder), self._entries, program),
            files={program: text},
            stdin="" if "program" in self._given else text,
            collect=[_METRICS, _CORRECT],
        )
        try:
            outcome = self._written(result) if "results" in self._given else self._printed(result)
        except (ValueError, RecursionError):
            outcome = Outcome("invalid", feedback="The evaluator's result was not a number or a JSON object.")
        return self._unless_denied(outcome, result)

    async def aclose(self) -> None:
        await self._sandbox.aclose()

    def _located(self, word: str) -> str:
        return str(self._folder / word.replace("{folder}", str(self._folder))) if "/" in word else word

    def _imports(self) -> list[str]:
        """What a Python evaluator imports is loaded once, ahead of the candidates."""
        script = job.python_script(self._argv)
        if not script or "{program}" in script:
            return []
        return library_imports(read_bytes(self._folder / self._located(script)).decode(errors="ignore"), [self._folder])

    def _written(self, result: Result) -> Outcome:
        """As in ShinkaEvolve, the files decide and the exit status does not."""
        if result.status in ("ok", "exit", "error") and _CORRECT in result.files:
            metrics, verdict = (self._parse(result.files.get(name, b"{}")) for name in (_METRICS, _CORRECT))
            return self._outcome(metrics, verdict.get("correct"), verdict.get("error"))
        if _succeeded(result):
            return Outcome("invalid", feedback="The evaluator wrote no correct.json.")
        # Evaluators print their private metrics, so what they print is recorded and not shown.
        cause = result.feedback.partition("\n")[0] if result.status in ("exit", "crash") else result.feedback
        printed = clip(self._sandbox.redact(result.stderr))
        return Outcome(result.status, feedback=_plain(cause), details={"stderr": printed})

    def _printed(self, result: Result) -> Outcome:
        if not _succeeded(result):
            return Outcome(result.status, feedback=_plain(result.feedback))
        line = result.stdout.strip().rpartition("\n")[2]
        metrics = self._parse(line.encode()) if line.startswith("{") else {"combined_score": float(line)}
        return self._outcome(metrics, metrics.get("correct", True), metrics.get("error"))

    def _outcome(self, metrics: dict[str, Any], correct: object, error: object) -> Outcome:
        public, notes = metrics.get("public"), metrics.get("text_feedback")
        notes = "\n".join(map(str, notes)) if isinstance(notes, list) else notes
        feedback = describe(
            public if isinstance(public, dict) else {},
            {"Feedback": clip(str(notes), 8000)} if notes and self.settings.text_feedback else {},
        ).strip()
        details = {"metrics": metrics} if len(json.dumps(metrics)) <= _MAX_RECORDED else None
        score = metrics.get("combined_score")
        if correct and isinstance(score, int | float) and abs(score) <= sys.float_info.max:
            return Outcome(score=float(score), feedback=feedback, details=details)
        cause = "The combined_score is not a finite number." if correct else clip(str(error or "It is incorrect."))
        return Outcome("invalid", feedback=f"{cause}\n{feedback}".strip(), details=details)

    def _parse(self, data: bytes) -> dict[str, Any]:
        parsed = json.loads(self._sandbox.redact(data.decode("utf-8-sig")), parse_constant=str)
        if not isinstance(parsed, dict):
            raise ValueError
        # A lone surrogate can be written in JSON, but not in the journal.
        return dict(json.loads(json.dumps(parsed, ensure_ascii=False).encode(errors="replace")))

    def _unless_denied(self, outcome: Outcome, result: Result) -> Outcome:
        """Evaluators tend to catch every error, and to report it as incorrect or print it and score zero."""
        said = (outcome.feedback, result.feedback, result.stderr, result.stdout)
        if outcome.score or not (hint := self._sandbox.denial(*said)):
            return outcome
        return Outcome("denied", feedback=f"{outcome.feedback.replace(hint, '').strip()}\n{hint}".strip())


def _succeeded(result: Result) -> bool:
    return result.status == "ok" or (result.status, result.exit_code) == ("exit", 0)


def _plain(feedback: str) -> str:
    """Without the sandbox's words for a function call."""
    return feedback.replace(" before returning a value", "", 1)
