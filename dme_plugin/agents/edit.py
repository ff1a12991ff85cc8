"""Edits a program by diff or by rewriting it."""

import re
from collections.abc import AsyncIterator, Sequence
from random import Random

from msgspec.structs import replace

from ..reasoning import visible
from ..seams.agent import Agent, AgentContext, Proposal, Sampler
from ..seams.model import Capabilities, Prompt, Reply
from ..seams.settings import Fraction
from ..seams.strategy import Instruct, Propose
from . import diffs
from .answers import Answer, blocks
from .default import DefaultAgent, DefaultSettings, PromptSettings, chat_prompt
from .spans import Transcript
from .templates import ANSWER, PARENTS, PromptTemplate

_BLOCKS = """\
{% if "EVOLVE-BLOCK-START" in parent %}
Change only what lies between the EVOLVE-BLOCK-START and EVOLVE-BLOCK-END lines, and keep those lines.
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
    enforce_blocks: bool = True
    diff_pattern: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        try:
            groups = re.compile(self.diff_pattern or "()()").groups
        except re.error as error:
            raise ValueError(f"diff_pattern: {error}") from error
        if groups != 2:
            raise ValueError("diff_pattern: needs two groups, the text to search for and its replacement")


class _Rewriter(DefaultAgent):
    def _block(self, text: str, start: int, end: int, *, cut_off: bool) -> Answer | None:
        """A rewrite is often followed by an example of its use, so the first block in the language is taken."""
        found = list(blocks(text, start, end))
        tagged = [block for block in found if block.tag.lower() == self.context.language.lower()]
        return (tagged or found)[0].answer() if found else None


class _BlockRewriter(_Rewriter):
    def _weighted(self, text: str, answer: Answer) -> Answer:
        """What lies outside the EVOLVE blocks is undone, so it must not make its child look rare."""
        spans = diffs.editable_spans(text, *answer.spans[0])
        return Answer(answer.text, spans, closed=True) if spans else answer


class EditAgent(Agent):
    """Each batch is asked for diffs or for rewrites. With no parent there is nothing to diff."""

    settings: EditSettings

    def __init__(self, settings: EditSettings, context: AgentContext) -> None:
        super().__init__(settings, context)
        rewriting = DefaultSettings(template=settings.rewrite_template or ANSWER + _BLOCKS, system=settings.system)
        self._rewriter, self._block_rewriter = _Rewriter(rewriting, context), _BlockRewriter(rewriting, context)
        self._template = PromptTemplate(
            settings.template_file or settings.template or _DIFF + PARENTS + _BLOCKS, context
        )
        self._pattern = re.compile(settings.diff_pattern, re.DOTALL) if settings.diff_pattern else None
        if settings.rewrite_probability < 1:
            self.caveats = ("many diffs give one program, so a diff's probability only stands in for the program's",)

    def prompt(self, request: Propose | Instruct, model: Capabilities, seed: int) -> Prompt:
        if (
            isinstance(request, Propose)
            and request.parent
            and request.parent.text
            and Random(seed).random() >= self.settings.rewrite_probability
        ):
            return replace(chat_prompt(self.settings.system, self._template.render(request), request), mode="diff")
        return replace(self._rewriter.prompt(request, model, seed), mode="rewrite")

    async def propose(
        self, request: Propose | Instruct, prompt: Prompt, model: Sampler, seeds: Sequence[int]
    ) -> AsyncIterator[dict[int, Proposal]]:
        parent = request.parent.text if isinstance(request, Propose) and request.parent else ""
        if prompt.mode == "rewrite" or not parent:
            has_blocks = self.settings.enforce_blocks and diffs.editable_spans(parent, 0, len(parent))
            rewriter = self._block_rewriter if has_blocks else self._rewriter
            async for proposals in rewriter.propose(request, prompt, model, seeds):
                yield {slot: self._confined(parent, proposal) for slot, proposal in proposals.items()}
        else:
            async for replies in model.sample(prompt, seeds, self.context.sampling):
                yield {slot: self._patched(parent, reply) for slot, reply in replies.items()}

    def _confine(self, parent: str, child: str) -> str | None:
        return diffs.confine(parent, child) if self.settings.enforce_blocks else child

    def _confined(self, parent: str, proposal: Proposal) -> Proposal:
        if proposal.failure:
            return proposal
        text = self._confine(parent, proposal.text)
        return replace(proposal, failure="evolve_blocks") if text is None else replace(proposal, text=text)

    def _patched(self, parent: str, reply: Reply) -> Proposal:
        transcript = Transcript(reply)
        part = visible(transcript.text)
        hunks = diffs.parse(transcript.text, *part, self._pattern) if part else []
        if not hunks:
            return transcript.failure("bad_diff" if hunks is None and not transcript.cut_off else None)
        program, spans, matched = parent, [], False
        for hunk in hunks:
            if (edited := diffs.apply(program, hunk)) is not None:
                # A hunk that changes nothing must not make its child look rare.
                if self._confine(program, edited) != program:
                    spans.append(hunk.span)
                program, matched = edited, True
        if (child := self._confine(parent, program)) is None:
            return transcript.failure("evolve_blocks")
        if child == parent or not spans:
            return transcript.failure("no_change" if matched else "no_match")
        return transcript.proposal(Answer(child, tuple(spans), closed=True))

    def restate(self, proposal: Proposal, prompt: Prompt) -> tuple[str, bool]:
        answer = proposal.reply[slice(*proposal.span or (0, 0))]
        if not answer.endswith(">>>>>>> REPLACE"):
            return self._rewriter.restate(proposal, prompt)
        hunks = diffs.parse(diff := f"<<<<<<< SEARCH\n{answer}", 0, len(diff)) or []
        return "\n".join(f"<<<<<<< SEARCH\n{diff[slice(*hunk.span)]}" for hunk in hunks), False
