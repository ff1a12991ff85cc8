"""What the evaluators that take `files` share."""

import re
from collections.abc import Awaitable, Callable, Collection, Iterable
from pathlib import Path

from msgspec.structs import replace

from dme_plugin import BadPatch, EvaluatorContext, InputError, Outcome, Tree
from dme_plugin.sandbox import Allow, clip

from .feedback import lines
from .private import is_problem_file

_TEST = re.compile(r"(?:^|[/_.-])(?:tests?|testdata|spec|fixtures)[/_.-]")


class Candidates:
    """A problem's tree, without what is `private` in its folder, `hidden`, or hidden by the context."""

    def __init__(
        self,
        context: EvaluatorContext,
        allow: Allow,
        private: Iterable[Path],
        hidden: Iterable[Path] = (),
        fixed: Collection[str] = (),
    ) -> None:
        folder, granted = context.folder, [*allow.read, *allow.write]
        if any(folder.is_relative_to(output) for output in context.hidden):
            raise InputError(f"{folder}: holds the problem's files, so it cannot be the output folder; name another")
        private = {path for path in private if folder in path.parents} - {*granted, *context.hidden}
        keyed = {path for path in private if path.is_file() and not is_problem_file(path)}
        # A test's key is made up, and the gate would be weaker without that test.
        tests = {path for path in keyed if _TEST.search(str(path.relative_to(folder)))}
        self._keyed = sorted(str(path.relative_to(folder)) for path in keyed - tests if path.name[0] != ".")
        shared = [*allow.write, *(path for path in allow.read if path.is_dir() or path.name[:1] == ".")]
        left_out = [*context.hidden, *hidden, *private - tests]
        self.tree = Tree(folder, context.files, hidden=left_out, fixed=fixed, shared=shared, names=context.names)
        if not self.tree.changeable:
            patterns = ", ".join(context.files)
            notes = [f"{name} does the scoring, so it is fixed." for name in fixed if self.tree.covered.fullmatch(name)]
            message = f"files: {patterns} matches no text file that may change in {folder}."
            raise InputError(" ".join([message, *notes, self._note()]).strip())

    async def scored(self, text: str, evaluate: Callable[[str], Awaitable[Outcome]]) -> Outcome:
        try:
            self.tree.changes(text)
        except BadPatch as error:
            why = "the folder already has it; `git apply -R` takes it out" if self.tree.includes(text) else error
            return Outcome("invalid", feedback=f"The patch does not apply: {why}.")
        outcome = await evaluate(text)
        failed_start = not text and outcome.score is None
        return replace(outcome, feedback=lines(outcome.feedback, self._note())) if failed_start else outcome

    def _note(self) -> str:
        names = clip(", ".join(self._keyed), 300)
        return (
            names and f"These seem to hold keys, and are left out unless `allow: {{read: [FILE]}}` names them: {names}"
        )
