"""Lets the model run code and try drafts before it answers. Tools are fenced blocks, so any model can use them."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from random import Random
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from ..errors import ContextOverflow, PromptRefused
from ..fences import Block, blocks
from ..reasoning import visible
from ..sandbox import SCIENTIFIC, Sandbox, SandboxSettings, clip
from ..seams.agent import AgentContext, Proposal, Sampler
from ..seams.model import Capabilities, Message, Prompt, Reply, Usage
from ..seams.settings import Count
from ..seams.strategy import Instruct, Propose
from .choice import Wanted
from .default import DefaultAgent, DefaultSettings, FencedAgent, chat_prompt, with_block_rule
from .episodes import side_by_side
from .templates import PARENTS, PromptTemplate

_SHOWN = 4000
_NO_ANSWER = "The last reply ran a script. Keep that reply for the answer."
_TOOLS = """\
{{ prompt }}

Before you answer you may use a tool, by ending a reply with a fenced block that has the tool's name as its tag:
- ```run runs the block as a Python script, and you are shown what it prints.
- ```try scores the block as a draft of the answer, and you are shown the result.

You have TURNS replies and DRAFTS drafts. To answer, end a reply with the complete answer in a ```{{ language }} block.
"""


class ToolSettings(SandboxSettings, frozen=True):
    turns: Count = 5
    evaluations: Annotated[int, Meta(ge=0)] = 3
    sample_tokens: Count | None = None  # written over all turns of a sample; by default max_tokens for each turn
    system: str | None = None
    enforce_blocks: bool = True
    preload: tuple[str, ...] = SCIENTIFIC


@dataclass
class _Episode:
    prompt: Prompt
    tokens_left: int
    evaluations: int = 0
    usage: Usage = field(default_factory=Usage)
    log: str = ""  # the earlier turns and their results
    earlier: list[Proposal] = field(default_factory=list)


class ToolAgent(FencedAgent):
    """A sample is a whole conversation. Only its final answer is weighted."""

    settings: ToolSettings
    traces = False

    def __init__(self, settings: ToolSettings, context: AgentContext) -> None:
        super().__init__(settings, context)
        tools = _TOOLS.replace("TURNS", str(settings.turns)).replace("DRAFTS", str(settings.evaluations))
        self._template = PromptTemplate(with_block_rule(tools + PARENTS, settings.enforce_blocks), context)
        plain = DefaultSettings(begin_reply=False, enforce_blocks=settings.enforce_blocks)
        self._plain, self._drafts = DefaultAgent(plain, context), DefaultAgent(replace(plain, answer="last"), context)
        self._sandbox = Sandbox(
            settings, mode=context.sandbox, workers=context.workers, hidden=context.hidden, preload=settings.preload
        )

    async def start(self, model: Capabilities) -> None:
        await self._sandbox.start()

    async def aclose(self) -> None:
        await self._sandbox.aclose()

    def prompt(self, request: Propose | Instruct, model: Capabilities, seed: int) -> Prompt:
        if isinstance(request, Instruct):
            return self._plain.prompt(request, model, seed)
        return chat_prompt(self.settings.system, self._template.render(request), request)

    def propose(
        self, request: Propose | Instruct, prompt: Prompt, model: Sampler, seeds: Sequence[int]
    ) -> AsyncIterator[dict[int, Proposal]]:
        if isinstance(request, Instruct):
            return self._plain.propose(request, prompt, model, seeds)
        return side_by_side(partial(self._converse, prompt, model), seeds)

    async def _converse(self, prompt: Prompt, model: Sampler, seed: int) -> Proposal:
        settings, seeds = self.settings, Random(seed)
        episode = _Episode(prompt, settings.sample_tokens or settings.turns * self.context.sampling.max_tokens)
        while True:
            try:
                reply = await self._reply(episode, model, seeds.getrandbits(30))
            except PromptRefused as error:
                if not episode.earlier:
                    raise
                failure = "cut_off" if isinstance(error, ContextOverflow) else "refused"
                return _whole(episode, Proposal("", "", failure, turns=0))
            said, call = _tool_call(reply, prose=Wanted(self.context.language).prose)
            parent = "" if call and call.tag == "run" else prompt.parent or self.context.initial
            proposal = (self._drafts if call else self._plain).proposal(reply, parent=parent)
            if call is None or reply.finish == "broken":
                return _whole(episode, proposal)
            if len(episode.earlier) + 1 == settings.turns or episode.tokens_left <= 0:
                # A draft is an answer, but a script is not.
                script = replace(proposal, text="", failure="no_answer", feedback=_NO_ANSWER)
                return _whole(episode, proposal if call.tag == "try" else script)
            episode.earlier.append(proposal)
            result = await self._use(call, proposal, episode)
            if len(episode.earlier) + 1 == settings.turns:
                result += "\n\nThis is your last reply: give the answer now."
            episode.log += f"{proposal.reply}\n\n[{call.tag}]\n{result}\n\n"
            turn = Message("assistant", said), Message("user", result)
            episode.prompt = replace(episode.prompt, messages=episode.prompt.messages + turn)

    async def _reply(self, episode: _Episode, model: Sampler, seed: int) -> Reply:
        sampling = replace(self.context.sampling, max_tokens=min(self.context.sampling.max_tokens, episode.tokens_left))
        (reply,) = [replies[0] async for replies in model.sample(episode.prompt, [seed], sampling)]
        episode.tokens_left -= reply.usage.completion_tokens or len(reply.tokens or reply.text)
        episode.usage += reply.usage
        return reply

    async def _use(self, call: Block, draft: Proposal, episode: _Episode) -> str:
        if call.tag == "run":
            ran = await self._sandbox.python(call.text)
            printed = ran.stdout + (ran.stderr if ran.status == "ok" else ran.feedback)
            return clip(self._sandbox.redact(printed), _SHOWN) or "(no output)"
        if episode.evaluations >= self.settings.evaluations:
            return "You have no drafts left."
        if draft.failure:
            return f"It was not scored. {draft.feedback}"
        episode.evaluations += 1
        outcome = await self.context.evaluate(draft.text)
        verdict = f"It failed ({outcome.status})." if outcome.score is None else f"It scored {outcome.score:.10g}."
        return clip(f"{verdict}\n{outcome.feedback}".strip(), _SHOWN)


def _tool_call(reply: Reply, *, prose: bool) -> tuple[str, Block | None]:
    """What the model said, less its reasoning, and the tool block that it ended on."""
    start, end = visible(reply.text) or (0, 0)
    last = [*blocks(reply.text, start, end, prose=prose, cut_off=reply.finish == "length")][-1:]
    tools = {"run", "try"}.intersection(last[0].tag.lower().split()) if last else set()
    if not tools or (reply.finish == "length" and not last[0].closed):
        return "", None
    return reply.text[start:end], last[0]._replace(tag=min(tools))


def _whole(episode: _Episode, last: Proposal) -> Proposal:
    """The last turn's answer, in the record of the whole conversation."""
    turns, shift = [*episode.earlier, last], len(episode.log)
    known = all(turn.reply_logprob is not None for turn in turns)
    return replace(
        last,
        reply=episode.log + last.reply,
        span=last.span and (last.span[0] + shift, last.span[1] + shift),
        reply_logprob=sum(turn.reply_logprob or 0.0 for turn in turns) if known else None,
        reply_tokens=sum(turn.reply_tokens or 0 for turn in turns) if known else None,
        trace=None,
        turns=sum(turn.turns for turn in turns),
        evaluations=episode.evaluations,
        usage=episode.usage,
    )
