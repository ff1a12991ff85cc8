"""Hands the parent to a coding CLI in a sandboxed scratch folder, and takes the edited file back."""

import asyncio
import os
import re
import shlex
import shutil
from collections.abc import AsyncIterator, Sequence
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from ..errors import InputError, ModelError
from ..sandbox import Result, Sandbox, SandboxSettings, clip
from ..seams.agent import AgentContext, Proposal, Sampler
from ..seams.model import Capabilities, Prompt
from ..seams.settings import Positive
from ..seams.strategy import Instruct, Propose
from ..trees.tree import Tree
from . import evolve
from .default import FencedAgent, chat_prompt, with_block_rule
from .diffs import Rejected
from .episodes import side_by_side
from .files import files_prompt, new_patch, taken_back
from .listing import changes_of
from .templates import FILES, PARENTS, PromptTemplate

_PROMPT_FILE = "TASK.md"
_IN_TREE = """\
Do this task by editing the files in the current folder. You may change, add or delete those that match {{ files }}. \
Changes to any others are dropped.

{{ prompt }}
"""
_RETRY_SECONDS = (1, 4)
_KEPT_OUTPUT = 64_000


class CommandSettings(SandboxSettings, frozen=True, kw_only=True):
    command: tuple[str, ...]  # with {prompt}, {prompt_file}, {file} and {seed}; the prompt is also on stdin
    timeout: Positive = 1800.0
    enforce_blocks: bool = True


class CommandAgent(FencedAgent):
    """The CLI brings its own model, so there are no log-probs."""

    settings: CommandSettings
    uses_model = False
    patches = True

    def __init__(self, settings: CommandSettings, context: AgentContext) -> None:
        super().__init__(settings, context)
        self._argv = _argv(settings.command)
        self._file = f"candidate{context.suffix}"
        opening = f"Put your answer to this task in the file {self._file}, in the current folder.\n\n"
        alone = with_block_rule(opening + "{{ prompt }}\n" + PARENTS, settings.enforce_blocks)
        self._template = PromptTemplate(_IN_TREE + FILES if context.tree else alone, context)
        if unset := [name for name in settings.allow.env if name not in os.environ]:
            raise InputError(f"agent.allow.env: {unset[0]} is not set")
        allow = replace(settings.allow, read=(*settings.allow.read, Path(self._argv[0]).resolve()))
        self._sandbox = Sandbox(
            replace(settings, allow=allow),
            mode=context.sandbox,
            workers=context.concurrency,
            hidden=context.hidden,
            tree=context.tree,
        )

    async def start(self, model: Capabilities) -> None:
        await self._sandbox.start()

    async def aclose(self) -> None:
        await self._sandbox.aclose()

    def prompt(self, request: Propose | Instruct, model: Capabilities, seed: int) -> Prompt:
        if isinstance(request, Instruct):
            raise InputError("the command agent edits answers, so it cannot serve a strategy that evolves instructions")
        if self.context.tree:
            return files_prompt(None, self._template.render(request, parent=""), request)
        return chat_prompt(None, self._template.render(request), request)

    def propose(
        self, request: Propose | Instruct, prompt: Prompt, model: Sampler, seeds: Sequence[int]
    ) -> AsyncIterator[dict[int, Proposal]]:
        return side_by_side(partial(self._edit, prompt), seeds)

    async def _edit(self, prompt: Prompt, seed: int) -> Proposal:
        """A command that fails and leaves the file alone has a fault of its own, such as a wrong key: not a child."""
        parent, tree = prompt.parent or "", self.context.tree
        parent = tree.patch(changes_of(tree, parent)) if tree else parent
        for pause in (*_RETRY_SECONDS, None):
            result = await self._run(prompt.messages[-1].content.replace("\0", ""), parent, seed)
            text = self._sandbox.redact(result.files.get(self._file, b"").decode("utf-8-sig", errors="replace"))
            patched = self._patched(tree, parent, result) if tree else None
            edited = patched.failure != "no_change" if patched else text.strip() not in ("", parent.strip())
            if edited or result.status in ("ok", "timeout"):
                break
            if pause is None:
                raise ModelError(
                    self._sandbox.redact(f"{self._argv[0]} failed: {result.feedback}\n{clip(result.stdout, 1000)}")
                )
            await asyncio.sleep(pause)
        reply = clip(self._sandbox.redact(result.stdout + result.stderr), _KEPT_OUTPUT)
        if not edited and result.status != "ok":
            return Proposal("", reply, result.status, feedback="The time ran out before the file was edited.")
        if patched:
            return replace(patched, reply=reply)
        confined = (
            evolve.confine(parent or self.context.initial, text) if edited and self.settings.enforce_blocks else text
        )
        if confined is None:
            return Proposal("", reply, "evolve_blocks", feedback=evolve.MARKERS_CHANGED)
        if confined.strip() in ("", parent.strip()):
            return Proposal("", reply, "no_change", feedback=evolve.unchanged(parent))
        return Proposal(confined.strip() if self.context.one_line else confined, reply)

    def _patched(self, tree: Tree, parent: str, result: Result) -> Proposal:
        if result.status == "output_limit" and not result.changes:
            return Proposal("", "", result.status, feedback=result.feedback)
        try:
            changes = taken_back(tree, result.changes, self._sandbox.redact, self.settings.enforce_blocks)
            return Proposal(new_patch(tree, parent, changes), "")
        except Rejected as error:
            return Proposal("", "", error.status, feedback=error.reason)

    async def _run(self, task: str, parent: str, seed: int) -> Result:
        values = {"prompt": task, "prompt_file": _PROMPT_FILE, "file": self._file, "seed": str(seed)}
        if self.context.tree:
            values |= {"prompt_file": f"../{_PROMPT_FILE}", "file": "."}
        argv = [re.sub(r"\{(\w+)\}", lambda name: values.get(name[1], name[0]), word) for word in self._argv]
        if self.context.tree:
            return await self._sandbox.run(
                argv, stdin=task, files={_PROMPT_FILE: task}, patch=parent, collect_changes=True
            )
        files = {self._file: parent, _PROMPT_FILE: task}
        return await self._sandbox.run(argv, stdin=task, files=files, collect=[self._file])


def _argv(command: tuple[str, ...]) -> list[str]:
    try:
        words = shlex.split(command[0]) if len(command) == 1 else list(command)
    except ValueError as error:
        raise InputError(f"agent.command: {error}") from error
    if not words or not (program := shutil.which(words[0])):
        raise InputError(f"agent.command: no program named '{''.join(words[:1])}' is on PATH")
    return [os.path.abspath(program), *words[1:]]
