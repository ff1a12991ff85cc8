"""Edits a program by diff or by rewriting it."""

import dataclasses
import re
from collections.abc import AsyncIterator, Sequence
from random import Random

from msgspec.structs import replace

from ..errors import InputError
from ..reasoning import visible
from ..seams.agent import Agent, AgentContext, Proposal, Sampler
from ..seams.model import Capabilities, Prompt, Reply
from ..seams.settings import Count, Fraction
from ..seams.strategy import Instruct, Propose
from ..trees.patterns import compile_patterns
from . import diffs, evolve
from .answers import Answer
from .default import DefaultAgent, DefaultSettings, PromptSettings, chat_prompt, with_block_rule
from .files import FilesEditor
from .spans import Transcript
from .templates import ANSWER, PARENTS, PromptTemplate

_WHICH = """\
{% if parents | length > 1 %}
Edit the first program shown. The others are only there for ideas.
{% endif %}
"""
_DIFF = """\
{{ prompt }}

Give your changes as one or more blocks of this form. What you search for must be whole lines, copied exactly.
<<<<<<< SEARCH
the lines to replace
=======
the new lines
>>>>>>> REPLACE
"""


class EditSettings(PromptSettings, frozen=True):
    rewrite_probability: Fraction = 0.0
    rewrite_template: str | None = None
    diff_pattern: str | None = None
    show: tuple[str, ...] = ()  # under `files`: patterns for others, which the prompt has for reference
    show_size: Count = 60_000  # characters of files in a prompt

    def __post_init__(self) -> None:
        super().__post_init__()
        try:
            compile_patterns(self.show)
        except ValueError as error:
            raise ValueError(f"show: {error}") from error
        try:
            groups = re.compile(self.diff_pattern or "()()").groups
        except re.error as error:
            raise ValueError(f"diff_pattern: {error}") from error
        if groups != 2:
            raise ValueError("diff_pattern: needs two groups, the text to search for and its replacement")


class EditAgent(Agent):
    """Each batch is asked for diffs or for rewrites. With no parent there is nothing to diff."""

    settings: EditSettings
    patches = True

    def __init__(self, settings: EditSettings, context: AgentContext) -> None:
        super().__init__(settings, context)
        enforce = settings.enforce_blocks
        self._rewriter = DefaultAgent(
            DefaultSettings(
                template=settings.rewrite_template or with_block_rule(ANSWER + _WHICH, enforce),
                system=settings.system,
                enforce_blocks=enforce,
            ),
            dataclasses.replace(context, tree=None),
        )
        built_in = with_block_rule(_DIFF + PARENTS + _WHICH, enforce)
        self._template = PromptTemplate(settings.template_file or settings.template or built_in, context)
        self._pattern = re.compile(settings.diff_pattern, re.DOTALL) if settings.diff_pattern else None
        self._files = None
        if context.tree and (settings.rewrite_probability or settings.diff_pattern):
            raise InputError("agent: `rewrite_probability` and `diff_pattern` cannot be used with `files`")
        if context.tree:
            self._files = FilesEditor(context.tree, context, settings, settings.show, settings.show_size)
        elif settings.show:
            raise InputError("agent.show: is for a problem with `files`")
        if settings.rewrite_probability < 1:
            self.caveats = ("many diffs give one program, so a diff's probability only stands in for the program's",)
        else:
            self.caveats = ("the edit agent drops a rewrite that equals its parent, so a chain never stays in place",)

    def prompt(self, request: Propose | Instruct, model: Capabilities, seed: int) -> Prompt:
        if self._files and isinstance(request, Propose):
            return self._files.prompt(request, seed)
        if (
            isinstance(request, Propose)
            and any(parent.text for parent in request.parents)
            and Random(seed).random() >= self.settings.rewrite_probability
        ):
            return replace(chat_prompt(self.settings.system, self._template.render(request), request), mode="diff")
        return replace(self._rewriter.prompt(request, model, seed), mode="rewrite")

    async def propose(
        self, request: Propose | Instruct, prompt: Prompt, model: Sampler, seeds: Sequence[int]
    ) -> AsyncIterator[dict[int, Proposal]]:
        parent = (isinstance(request, Propose) and prompt.parent) or ""
        if prompt.mode == "rewrite" or not (parent or self._files):
            async for proposals in self._rewriter.propose(request, prompt, model, seeds):
                yield {slot: _changed(parent, proposal) for slot, proposal in proposals.items()}
        else:
            patched = self._files.proposal if self._files else self._patched
            async for replies in model.sample(prompt, seeds, self.context.sampling):
                yield {slot: patched(parent, reply) for slot, reply in replies.items()}

    def _patched(self, parent: str, reply: Reply) -> Proposal:
        transcript = Transcript(reply)
        part = visible(transcript.text)
        try:
            # A reply that is cut off may have had more hunks to come.
            hunks = diffs.parse(transcript.text, *part, self._pattern) if part and not transcript.cut_off else []
            child, applied = diffs.apply(parent, hunks, enforce_blocks=self.settings.enforce_blocks)
        except diffs.Rejected as error:
            return transcript.failure(error.status, error.reason)
        if not hunks:
            form = "edit in the form that was asked for" if self._pattern else "SEARCH/REPLACE block"
            return transcript.failure(feedback=f"The reply held no {form}. Prose or a whole program changes nothing.")
        if not applied:
            return transcript.failure("no_change", evolve.unchanged(parent))
        return _changed(parent, transcript.proposal(Answer(child, tuple(hunk.span for hunk in applied), closed=True)))

    def restate(self, proposal: Proposal, prompt: Prompt) -> tuple[str, bool]:
        if self._files and prompt.mode == "diff":
            return self._files.restate(proposal, prompt.parent or ""), False
        answer = proposal.reply[slice(*proposal.span or (0, 0))]
        if prompt.mode == "rewrite" or self._pattern or not answer.endswith("REPLACE"):
            return self._rewriter.restate(proposal, prompt)
        diff = f"<<<<<<< SEARCH\n{answer}"
        return "\n".join(
            f"<<<<<<< SEARCH\n{diff[slice(*hunk.span)]}" for hunk in diffs.parse(diff, 0, len(diff))
        ), False


def _changed(parent: str, proposal: Proposal) -> Proposal:
    if parent and not proposal.failure and proposal.text.strip() == parent.strip():
        return replace(proposal, failure="no_change", feedback=evolve.unchanged(parent))
    return proposal
