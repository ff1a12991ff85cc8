"""Scores a candidate with any command. By default, that of a ShinkaEvolve task folder."""

import dataclasses
import json
import os
import re
import shlex
import shutil
from contextlib import suppress
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from dme_plugin import EvaluatorContext, InputError, Outcome, read_bytes
from dme_plugin.sandbox import Result, SandboxSettings, clip

from .. import feedback, tracing
from ..feedback import describe, lines, redacted
from ..imports import library_imports
from ..metrics import as_score, finite_numbers
from ..setups import code_of
from ..trees import Candidates
from ..workdir import Workdir
from . import command_job as job
from .base import Attempt, TaskEvaluator
from .folder import TaskFolder
from .languages import check_suffix, language_of

_METRICS, _CORRECT = f"{job.RESULTS}/metrics.json", f"{job.RESULTS}/correct.json"
_SCORE = "combined_score"
_MAX_RECORDED = 2**16
_WRAPPED = re.compile(r"[\w.]+\('?([^',()]+)'?(?:, *\w+=[^()]*)?\)")  # as in np.float32(0.5) and tensor(0.5)
_LABELLED = re.compile(r"(?i)[\w ]*score *[:=] *-?[\d.]+(?:e[-+]?\d+)?")
_WHERE = "It was at "
_SHELL_OPERATORS = frozenset({"&&", "||", "|", ";", "<", ">", ">>"})


class CommandSettings(SandboxSettings, frozen=True, kw_only=True):
    command: tuple[str, ...] = ("python", "evaluate.py", "--program_path", "{program}", "--results_dir", "{results}")
    args: dict[str, Any] = {}  # noqa: RUF012 (msgspec copies it)
    folder: Path | None = None
    suffix: str | None = None
    language: str | None = None
    text_feedback: bool = True
    metric: str | None = None  # the key that is the score, in place of combined_score

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.argv():
            raise ValueError("`command` is empty")
        for word in _SHELL_OPERATORS.intersection(self.argv()):
            if len(self.command) == 1 and f" {word} " in self.command[0]:  # and so it was not quoted
                raise ValueError(f"`command` runs with no shell, so {word} would be an argument. Write sh -c '...'")
        check_suffix(self.suffix or ".py")

    def argv(self) -> list[str]:
        words = shlex.split(self.command[0]) if len(self.command) == 1 else list(self.command)
        return words and [*words, *(word for key, value in self.args.items() for word in (f"--{key}", str(value)))]


class CommandEvaluator(TaskEvaluator):
    """A command that is given `{results}` writes its verdict there; any other prints it."""

    settings: CommandSettings

    def __init__(self, settings: CommandSettings, context: EvaluatorContext) -> None:
        super().__init__(settings, context)
        self._home, self._argv = settings.folder or context.folder, settings.argv()
        if not self._home.is_dir():
            raise InputError(f"folder: {self._home} is not a folder")
        self._given = {name for word in self._argv for name in job.PLACEHOLDER.findall(word)}
        script = job.python_script(self._argv)
        self._script = self._home / self._located(script) if script and "{program}" not in script else None
        self._metric = settings.metric or _SCORE
        initial = min(self._home.glob("initial.*"), default=Path("initial.py"))
        self.suffix = settings.suffix or initial.suffix
        self.language = settings.language or language_of(self.suffix)
        self._candidates = self._take_files() if context.files else None

    async def evaluate(self, text: str) -> Outcome:
        return await (self._candidates.scored(text, super().evaluate) if self._candidates else super().evaluate(text))

    def _take_files(self) -> Candidates:
        """A wildcard does not hand the model the script that scores it."""
        if self.settings.folder or self.settings.suffix:
            raise InputError("evaluator: `folder` and `suffix` cannot be used with `files`")
        words = re.findall(r"[\w./-]+", " ".join(self._argv).replace("{folder}/", ""))
        scripts = [os.path.normpath(word) for word in words if code_of(self._home / word)]
        fixed = {*scripts[:1]} - {*map(os.path.normpath, self.context.files)}
        candidates = Candidates(self.context, self.settings.allow, self._folder.hidden, fixed=fixed)
        self.tree, self.suffix, self.language = candidates.tree, ".patch", "diff"
        return candidates

    def _survey(self) -> TaskFolder:
        command = " ".join(self._argv).replace("{folder}/", "")
        script = self._script if self._script and self._script.is_file() else None
        return TaskFolder([self._home], script, command, self.context, self.settings.allow)

    def _sandbox_options(self) -> dict[str, Any]:
        """What a Python evaluator imports is loaded once, ahead of the candidates."""
        if self.tree:
            return {"preload": [job.__name__]}
        source = read_bytes(self._script).decode(errors="ignore") if self._script else ""
        workdir = msgspec.msgpack.encode(replace(Workdir.of(self._home, self.context.hidden), movable=False))
        setup = f"{job.__name__}:load", workdir, library_imports(source, [self._home])
        return {"preload": [job.__name__], "setup": setup}

    async def _load(self) -> None:
        name = self._argv[0]
        if "{program}" not in name and not job.python_script(self._argv) and not shutil.which(self._located(name)):
            raise InputError(f"command: {name} is not a program that can be run; for a script, name its interpreter")
        if self.tree or not job.python_script(self._argv):
            self._guess_dependencies()
        await self._sandbox.start()

    async def _attempt(self, text: str, timeout: float) -> Attempt:
        program = f"gen_0/main{self.suffix}"
        result = await self._sandbox.call(
            f"{job.__name__}:{'launch_in_copy' if self.tree else 'launch'}",
            *(self._argv, program, *[str(self._home)] * bool(self.tree)),
            patch=text,
            files={program: text},
            stdin="" if "program" in self._given or self.tree else text,
            collect=[tracing.LOG, *self._result_files],
            timeout=timeout,
        )
        try:
            outcome, advice = self._written(result, text) if "results" in self._given else self._printed(result)
        except (ValueError, RecursionError):
            outcome, advice = (
                Outcome("invalid", feedback="The evaluator's result was not a number or a JSON object."),
                "",
            )
        said = "\n\n".join(filter(None, [outcome.feedback, feedback.run_time(result)]))
        return Attempt(replace(outcome, feedback=lines(said, self._output(result))), result, advice)

    def _located(self, word: str) -> str:
        return str(self._home / word.replace("{folder}", str(self._home))) if "/" in word else word

    @cached_property
    def _result_files(self) -> list[str]:
        """ShinkaEvolve's two, and any other that the evaluator's code may write there."""
        others = (f"{job.RESULTS}/{name}" for name in re.findall(r"\b\w[\w-]{0,99}\.json\b", self._folder.text))
        return list(dict.fromkeys([_METRICS, _CORRECT, *others])) if "results" in self._given else []

    def _output(self, result: Result) -> str:
        """Evaluators print private metrics, so only a failure shows output, and only where results are printed."""
        if "results" in self._given or _succeeded(result):
            return ""
        stdout = "\n".join(line for line in result.stdout[-20_000:].splitlines() if "{" not in line)
        return feedback.output_tail(dataclasses.replace(result, stdout=stdout), self._sandbox)

    def _written(self, result: Result, text: str) -> tuple[Outcome, str]:
        """As in ShinkaEvolve, the files decide and the exit status does not."""
        if result.status in ("ok", "exit", "error") and _CORRECT in result.files:
            metrics, verdict = (self._parse(result.files.get(name, b"{}")) for name in (_METRICS, _CORRECT))
            return self._outcome(metrics, verdict.get("correct"), verdict.get("error"))
        if not _succeeded(result):
            cause = result.feedback
            if result.status in ("exit", "crash"):  # without the end of stderr, which is recorded and not shown
                cause = lines(cause.partition("\n")[0], "".join(cause.rpartition(_WHERE)[1:]) * (_WHERE in cause))
            printed = clip(self._sandbox.redact(result.stderr))
            return Outcome(result.status, feedback=_plain(cause), details={"stderr": printed}), ""
        found = {
            Path(name).name: self._parse(result.files[name]) for name in self._result_files if name in result.files
        }
        if self.settings.metric and found:
            metrics = min(found.values(), key=lambda each: self._score_in(each) is None)
            return self._outcome(metrics, metrics.get("correct", True), metrics.get("error"))
        outcome = Outcome("invalid", feedback="The evaluator wrote no correct.json.")
        if re.search(r"correct\.json|\bshinka\b", self._folder.text) or not (found or text):
            return outcome, ""
        keys = [key for each in found.values() for key in finite_numbers(each)]
        wrote = f"{', '.join(found)} and no correct.json" if found else "neither metrics.json nor correct.json"
        return outcome, (
            f"the command wrote {wrote} in {{results}}. Write ShinkaEvolve's two files, or else metrics.json alone and "
            f"add `metric: {keys[0] if len(keys) == 1 else 'KEY'}` to name the score{_among(keys)}"
        )

    def _printed(self, result: Result) -> tuple[Outcome, str]:
        if not _succeeded(result):
            return Outcome(result.status, feedback=_plain(result.feedback)), ""
        line = result.stdout.strip().rpartition("\n")[2].strip()
        if _LABELLED.fullmatch(line):
            advice = "the command must print the score alone on its last line, or a JSON object, with no label"
            return Outcome("invalid", feedback="The evaluator's result was not a number."), advice
        metrics = self._parse(line.encode()) if line.startswith("{") else {self._metric: _number(line)}
        return self._outcome(metrics, metrics.get("correct", True), metrics.get("error"))

    def _score_in(self, metrics: dict[str, Any]) -> object:
        groups = [metrics, *(metrics.get(name) for name in ("public", "private") if self.settings.metric)]
        return next((each[self._metric] for each in groups if isinstance(each, dict) and self._metric in each), None)

    def _outcome(self, metrics: dict[str, Any], correct: object, error: object) -> tuple[Outcome, str]:
        public, notes = metrics.get("public"), metrics.get("text_feedback")
        if not isinstance(public, dict):  # a flat object with a score of another name is not in ShinkaEvolve's format
            public = finite_numbers(metrics) if self.settings.metric and len(metrics) > 1 else {}
        notes = "\n".join(map(str, notes)) if isinstance(notes, list) else notes
        artifacts = {"Feedback": clip(str(notes), 8000)} if notes and self.settings.text_feedback else {}
        shown, numbers = describe(public, artifacts).strip(), finite_numbers(public) or None
        details = {"metrics": metrics} if len(json.dumps(metrics)) <= _MAX_RECORDED else None
        given = self._score_in(metrics)
        if correct and (score := as_score(int(given) if isinstance(given, bool) else given)) is not None:
            return Outcome(score=score, feedback=shown, details=details, metrics=numbers), ""
        cause = f"The {self._metric} is not a finite number." if correct else clip(str(error or "It is incorrect."))
        keys, advice = [*{**finite_numbers(metrics), **(numbers or {})}], ""
        if correct and keys and not error and given is None and self._metric not in self._folder.text:
            advice = f"the command reports no {self._metric}. Add `metric: {keys[0] if len(keys) == 1 else 'KEY'}` "
            advice += f"to name the score{_among(keys)}"
        return Outcome("invalid", feedback=lines(cause, shown), details=details, metrics=numbers), advice

    def _parse(self, data: bytes) -> dict[str, Any]:
        parsed = json.loads(data.decode("utf-8-sig"), parse_constant=str)
        if not isinstance(parsed, dict):
            raise ValueError
        # A lone surrogate can be written in JSON, but not in the journal.
        storable = json.loads(json.dumps(parsed, ensure_ascii=False).encode(errors="replace"))
        return dict(redacted(storable, self._sandbox.redact))


def _number(line: str) -> float:
    line = wrapped[1] if (wrapped := _WRAPPED.fullmatch(line[:200])) else line
    with suppress(ZeroDivisionError, OverflowError):
        if re.fullmatch(r"-?\d+/\d+", line):
            return float(Fraction(line))
    return float(line)


def _among(keys: list[str]) -> str:
    return f", which is one of: {clip(', '.join(keys), 300)}" if len(keys) > 1 else ""


def _succeeded(result: Result) -> bool:
    return result.status == "ok" or (result.status, result.exit_code) == ("exit", 0)


def _plain(cause: str) -> str:
    """Without the sandbox's words for a function call."""
    return cause.replace(" before returning a value", "", 1)
