"""One prompt, one reply, one answer."""

from collections.abc import AsyncIterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from ..errors import InputError
from ..reasoning import visible
from ..seams.agent import Agent, AgentContext, Proposal, Sampler
from ..seams.model import Capabilities, Message, Prompt, Reply, Sampling
from ..seams.settings import Count, Settings
from ..seams.strategy import Instruct, Propose, Rescore
from . import evolve
from .answers import Answer, best_block, fence_for, last_block, outermost, up_to_stop, whole
from .choice import Wanted
from .spans import Transcript, total
from .templates import ANSWER, INSTRUCTION, PromptTemplate, fence_of

# An instruction that rewords the prompt is in a block even where answers are not.
_BLOCK_RULES = {"block": best_block, "last": last_block, "outermost": outermost, "whole": last_block}


class PromptSettings(Settings, frozen=True):
    template: str | None = None
    template_file: Path | None = None
    system: str | None = None
    enforce_blocks: bool = True

    def __post_init__(self) -> None:
        if self.template and self.template_file:
            raise ValueError("give `template` or `template_file`, not both")


class DefaultSettings(PromptSettings, frozen=True):
    chat: bool = True
    begin_reply: bool | None = None
    line_tokens: Count = 32  # the cap on a one-line answer in a begun reply
    answer: Literal["block", "last", "outermost", "whole"] = "block"
    keep_cut_off: bool = False
    terminator: bool = True
    keep_empty: bool = False
    instruction_tokens: Count | None = None  # for a reply that rewords the prompt; by default max_tokens


def chat_prompt(system: str | None, user: str, request: Propose | Instruct, prefill: str = "") -> Prompt:
    messages = (Message("system", system), Message("user", user)) if system else (Message("user", user),)
    return Prompt(messages, prefill, _parent_text(request))


def _parent_text(request: Propose | Instruct) -> str | None:
    """The first parent that a prompt can show."""
    return next((parent.text for parent in request.parents if parent.text), "" if request.parents else None)


def with_block_rule(template: str, enforce_blocks: bool) -> str:
    return template + evolve.RULE if enforce_blocks else template


class FencedAgent(Agent):
    """An agent whose answers a scorer sees in a fence."""

    def restate(self, proposal: Proposal, prompt: Prompt) -> tuple[str, bool]:
        fence = fence_for(proposal.text)
        opening = f"{fence}{self.context.language}\n"
        begun = prompt.prefill.endswith(f"```{self.context.language}\n")
        return f"{'' if begun else opening}{proposal.text}\n{fence}", False


class DefaultAgent(FencedAgent):
    """Asks for the whole answer, and takes the block of the reply that is that answer."""

    settings: DefaultSettings

    def __init__(self, settings: DefaultSettings, context: AgentContext) -> None:
        super().__init__(settings, context)
        self.chat = settings.chat
        built_in = with_block_rule(ANSWER, settings.enforce_blocks)
        self._template = PromptTemplate(settings.template_file or settings.template or built_in, context)
        self._begun = False

    @cached_property
    def _instruction_template(self) -> PromptTemplate:
        return PromptTemplate(INSTRUCTION, self.context)

    async def start(self, model: Capabilities) -> None:
        if self.settings.begin_reply and self.chat and not model.prefill:
            raise InputError("begin_reply: this endpoint cannot continue a reply that is begun for it")
        self._begun = self._begins(model)

    def _begins(self, model: Capabilities) -> bool:
        """Small and base models seldom keep to a format unless their reply is begun inside the fence."""
        if self.settings.begin_reply is not None:
            return self.settings.begin_reply
        return self.settings.answer != "whole" and (not self.chat or (model.embedded and model.prefill))

    def prompt(self, request: Propose | Instruct, model: Capabilities, seed: int) -> Prompt:
        if isinstance(request, Instruct):
            return chat_prompt(None, self._instruction_template.render(request), request)
        text, system = self._template.render(request), self.settings.system
        opening = f"{fence_of(request)}{self.context.language}\n" if self._begins(model) else ""
        if self.chat:
            return chat_prompt(system, text, request, opening)
        return Prompt((), "\n\n".join(filter(None, [system, text, opening])), _parent_text(request))

    def _stops(self, request: Propose | Instruct, model: Capabilities) -> tuple[str, ...]:
        if isinstance(request, Instruct) or not self._begins(model):
            return ()
        return ("\n", fence_of(request)) if self.context.one_line else (f"\n{fence_of(request)}",)

    def _sampling(self, stops: tuple[str, ...], instruct: bool) -> Sampling:
        sampling = replace(self.context.sampling, stop=stops)
        if instruct and self.settings.instruction_tokens:
            return replace(sampling, max_tokens=self.settings.instruction_tokens)
        if stops and self.context.one_line:
            return replace(sampling, max_tokens=min(sampling.max_tokens, self.settings.line_tokens))
        return sampling

    async def propose(
        self, request: Propose | Instruct, prompt: Prompt, model: Sampler, seeds: Sequence[int]
    ) -> AsyncIterator[dict[int, Proposal]]:
        stops = self._stops(request, model.capabilities)
        instruct, parent = isinstance(request, Instruct), prompt.parent or self.context.initial
        async for replies in model.sample(prompt, seeds, self._sampling(stops, instruct)):
            yield {slot: self.proposal(reply, stops, instruct, parent) for slot, reply in replies.items()}

    def proposal(self, reply: Reply, stops: tuple[str, ...] = (), instruct: bool = False, parent: str = "") -> Proposal:
        transcript, wanted = Transcript(reply), Wanted() if instruct else self._wanted(parent)
        answer = self._find(transcript.text, stops, wanted, cut_off=transcript.cut_off, instruct=instruct)
        if answer and answer.text and (answer.closed or not transcript.cut_off or self.settings.keep_cut_off):
            if self.settings.enforce_blocks and evolve.has_blocks(wanted.parent):
                return self._confined(transcript, answer, parent)
            return transcript.proposal(answer, terminator=self.settings.terminator)
        failure = transcript.failure(feedback=self._missing(wanted))
        if self.settings.keep_empty and not instruct and not transcript.broken:
            return replace(failure, failure=None, feedback="", logprob=0.0, tokens=0, reply_logprob=0.0, reply_tokens=0)
        return failure

    def _wanted(self, parent: str) -> Wanted:
        return Wanted(self.context.language, self.context.defines, parent)

    def _missing(self, wanted: Wanted) -> str:
        if self.settings.answer == "whole":
            return "The reply held no answer."
        what = f"program, which defines `{wanted.defines}`," if wanted.defines else "answer"
        return f"The reply held no answer. End it with the complete {what} in a fenced code block."

    def _confined(self, transcript: Transcript, answer: Answer, parent: str) -> Proposal:
        if (text := evolve.confine(parent, answer.text)) is None:
            return transcript.failure("evolve_blocks", evolve.MARKERS_CHANGED)
        # What lies outside the blocks is undone, so it must not make the child look rare.
        spans = evolve.editable_spans(transcript.text, *answer.spans[0]) or answer.spans
        return transcript.proposal(Answer(text, spans, closed=True))

    def _find(
        self, text: str, stops: tuple[str, ...], wanted: Wanted, *, cut_off: bool, instruct: bool = False
    ) -> Answer | None:
        rule = self.settings.answer
        if stops:
            answer = up_to_stop(text, stops)
        elif not (part := visible(text)):
            return None
        elif rule == "whole" and not instruct:
            answer = whole(text, *part)
        elif block := _BLOCK_RULES[rule](text, *part, wanted, cut_off=cut_off):
            answer = block
        elif rule == "block" and wanted.name not in text[slice(*part)]:
            return None
        else:
            answer = whole(text, *part, unquote=True)
        return answer._replace(text=answer.text.strip() if self.context.one_line else answer.text.rstrip())

    def read(self, reply: str) -> str | None:
        stops = (("\n", "```") if self.context.one_line else ("\n```",)) if self._begun else ()
        answer = self._find(reply, stops, self._wanted(""), cut_off=False)
        return (answer and answer.text) or ("" if self.settings.keep_empty else None)

    def restate(self, proposal: Proposal, prompt: Prompt) -> tuple[str, bool]:
        if self.settings.answer == "whole":
            return proposal.text, True
        return super().restate(proposal, prompt)

    async def rescore(self, request: Rescore, prompt: Prompt, model: Sampler) -> float | None:
        old, new = request.candidate.trace, request.parent.trace
        if old is None or new is None:
            return None
        tokens = new.reply[: new.span[0]] + old.reply[slice(*old.span)]
        logprob = total((await model.score(prompt, tokens)).logprobs or [float("nan")])
        return None if logprob is None else logprob - new.lead_logprob
