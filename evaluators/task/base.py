"""What `command` and `openevolve` share: the task's files, denials, and faults of the set-up."""

import os
import re
from abc import abstractmethod
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from dme_plugin import Evaluator, EvaluatorContext, InputError, Outcome
from dme_plugin.sandbox import Result, Sandbox, SandboxSettings

from .. import feedback, tracing
from ..dependencies import Dependencies
from ..private import within
from ..setups import Symptoms, check_variables
from .folder import TaskFolder

_TRIAL_SECONDS = 5.0
_ERROR_LINE = re.compile(r"Permission denied|KeyError|No module named|is unreachable|gaierror|resolution|not resolve")
_DENIED_PATH = re.compile(r"denied access to (/\S+);")
_NO_MODULE = re.compile(r"No module named '(\w+)'")
_NO_FILE = re.compile(r"No such file or directory: '(/[^'\n]+)'")


class Attempt(NamedTuple):
    outcome: Outcome
    result: Result
    advice: str = ""  # what to change, if the evaluator seems to report in another form


class TaskEvaluator(Evaluator):
    settings: SandboxSettings

    def __init__(self, settings: SandboxSettings, context: EvaluatorContext) -> None:
        super().__init__(settings, context)
        self._dependencies: Dependencies | None = None
        self._symptoms = Symptoms()
        self._guessed = False

    @abstractmethod
    def _survey(self) -> TaskFolder: ...

    @abstractmethod
    def _sandbox_options(self) -> dict[str, Any]: ...

    @abstractmethod
    async def _load(self) -> None:
        """Start the sandbox, and check what is particular to this kind."""

    @abstractmethod
    async def _attempt(self, text: str, timeout: float) -> Attempt: ...

    def resources(self) -> str:
        return feedback.resources(self.context, self.settings, python=self.suffix == ".py")

    def files(self) -> list[Path]:
        """Until it has started, as when a remote executor ships them, they can only be guessed."""
        if self.tree:
            return [*self.tree.paths, *(self._dependencies.files() if self._dependencies else ())]
        if self._dependencies:
            return self._dependencies.files()
        return sorted({*filter(self._folder.holds, self._folder.likely())})

    async def start(self) -> None:
        check_variables(self._folder.named, self.settings.allow)
        self._dependencies = Dependencies(self._is_granted if self.tree else self._folder.holds)
        self._dependencies.add(self._folder.code)
        await self._load()
        if self.context.initial is None:  # an empty program shows most faults that a starting one would
            await self._checked("", min(self.settings.timeout, _TRIAL_SECONDS), trusted=True)

    async def evaluate(self, text: str) -> Outcome:
        return await self._checked(text, self.settings.timeout, trusted=text == self.context.initial)

    async def aclose(self) -> None:
        if "_sandbox" in vars(self):
            await self._sandbox.aclose()

    @cached_property
    def _folder(self) -> TaskFolder:
        return self._survey()

    @cached_property
    def _sandbox(self) -> Sandbox:
        context, folder = self.context, self._folder
        options: dict[str, Any] = self._sandbox_options()
        granted = self.settings.allow.links(context.folder).items()
        links = {name: path for name, path in granted if not within(path, [*folder.hidden, *folder.folders])}
        options |= {"tree": self.tree} if self.tree else {"folders": folder.folders, "links": links}
        options["hidden"] = folder.hidden
        return Sandbox(self.settings, mode=context.sandbox, workers=context.workers, **options)

    def _is_granted(self, path: Path) -> bool:
        return within(path, self.settings.allow.read) and self._folder.holds(path)

    def _follow(self, result: Result) -> list[str]:
        """Note and check the files that a job read. Returns the modules that it found and could not read."""
        assert self._dependencies
        unreadable = self._dependencies.update(result.files.get(tracing.LOG, b""))
        if self._dependencies.spawned:
            self._guess_dependencies()
        return unreadable

    def _guess_dependencies(self) -> None:
        if self._dependencies and not self._guessed:
            self._guessed = True
            if not self.tree or self.settings.allow.read:
                self._dependencies.add(self._folder.likely())

    async def _checked(self, text: str, timeout: float, trusted: bool) -> Outcome:
        """Only the user's own program is `trusted` to show a fault at once: a model's may have caused what it shows."""
        outcome, result, advice = await self._attempt(text, timeout)
        for module in self._follow(result):
            if self._is_evaluators(os.path.basename(module), text):
                raise InputError(f"the evaluator cannot import a module: {tracing.unreadable(module)}")
            advice = advice or tracing.unreadable(module) * (outcome.score is None)
        if outcome.score is None and (fault := self._fault(outcome, text)):
            raise InputError(fault)
        if hint := self._denial(outcome, result):
            said = feedback.lines(outcome.feedback.replace(hint, "").strip(), hint)
            outcome = Outcome("denied", feedback=said, details=outcome.details)
            denied = _DENIED_PATH.search(hint)
            if not text or (denied and not trusted and self._is_evaluators(os.path.basename(denied[1]), text)):
                advice = advice or f"the evaluator cannot run: {hint}"
        if advice and trusted:
            raise InputError(advice)
        if advice:
            self._symptoms.add(advice, text)
        self._symptoms.scored |= outcome.score is not None and bool(text or self.tree)
        return replace(outcome, feedback=outcome.feedback.rstrip())

    def _is_evaluators(self, name: str, text: str) -> bool:
        """Whether the evaluator imports or opens something of this name, which the program does not mention."""
        name = re.escape(name)
        own = re.search(rf"""["'/]{name}["'\s]|\b(?:import|from) +{name}\b""", self._folder.text)
        return bool(own) and not re.search(rf"\b{name}\b", text)

    def _fault(self, outcome: Outcome, text: str) -> str:
        """A failure for want of the evaluator's own module or file. What was only printed may be a warning."""
        cause = feedback.without_output(outcome.feedback)
        cause += "".join((outcome.details or {}).get("stderr", "").strip().splitlines()[-1:])
        for name in _NO_MODULE.findall(cause):
            if self._is_evaluators(name, text) and re.search(rf"\b(?:import|from) +{name}\b", self._folder.text):
                return (
                    f"the evaluator cannot import {name}. Install it, or if it lies outside the task's folder, "
                    "grant its folder with `allow: {read: [FOLDER]}`"
                )
        for path in map(Path, _NO_FILE.findall(cause)):
            if self._folder.holds(path) and self._is_evaluators(path.name, text):
                return f"the evaluator opens {path}, which does not exist"
        return ""

    def _denial(self, outcome: Outcome, result: Result) -> str:
        """Evaluators tend to catch every error, and then to return it, or to print it and score zero."""
        returned = (outcome.details or {}).get("metrics", {}).get("error")
        if outcome.score and not isinstance(returned, str):
            return ""
        artifacts = (outcome.details or {}).get("artifacts", {}).values()
        printed = "\n".join(text[-20_000:] for text in (outcome.feedback, *artifacts, result.stderr, result.stdout))
        errors = [line for line in printed.splitlines() if _ERROR_LINE.search(line)] * (not outcome.score)
        reported = feedback.without_output(outcome.feedback) if outcome.score is None else str(returned or "")
        for message in reported, *errors[-20:]:
            hint = feedback.denial(message, self._sandbox)
            denied = _DENIED_PATH.search(hint)
            if hint and (outcome.score is None or not denied or os.path.exists(os.path.dirname(denied[1]))):
                return hint
        return ""
