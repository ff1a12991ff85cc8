"""All that a request needs of the models: its samples, a log-prob, or an update."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass
from random import Random

from msgspec.structs import replace

from ..agents.spans import total
from ..errors import ContextOverflow, ModelError, PluginError, PromptRefused
from ..journal.format import INITIAL_ID, Sample
from ..journal.writer import Journal
from ..seams.agent import Agent, Proposal
from ..seams.model import Prompt, Usage
from ..seams.strategy import SIGN, Instruct, Propose, Rescore, Train
from .chains import OpenRequest, derive_seed
from .spending import Meter, MeteredModel, Tally

_REFUSALS_IN_A_ROW = 4


@dataclass(frozen=True)
class Models:
    meter: Meter
    proposers: Sequence[MeteredModel]  # several make an ensemble
    scorer: MeteredModel | None = None
    meta_model: MeteredModel | None = None

    @property
    def all(self) -> list[MeteredModel]:
        return [*self.proposers, *filter(None, [self.scorer, self.meta_model])]


class Sampling:
    def __init__(self, agent: Agent, models: Models, journal: Journal) -> None:
        self._agent, self.models, self._journal = agent, models, journal
        self._seed = journal.spec.search.seed
        self._refusals = [0] * journal.spec.search.chains  # in a row, each after the one before was known

    async def buy(self, opened: OpenRequest, ids: Sequence[int]) -> AsyncIterator[list[Sample]]:
        """The samples with these ids, as they arrive."""
        asked, request, waiting = opened.asked, opened.shown, set(ids)
        assert request
        model, refusals = self._model_for(request, asked.first), self._refusals[asked.chain]
        parent = request.parents[0].id if request.parents else None

        def arrived(proposals: dict[int, Proposal]) -> list[Sample]:
            waiting.difference_update(proposals)
            place = asked.request, asked.chain, asked.step, parent
            return [Sample(number, *place, 0.0, proposal, prompt_id) for number, proposal in proposals.items()]

        earlier = self._answered_earlier(opened, model, ids)
        while waiting:
            seed = derive_seed(self._seed, "prompt", asked.first)
            prompt, ids = earlier or (self._agent.prompt(request, model.capabilities, seed), sorted(waiting))
            earlier = None
            prompt_id = self._journal.add_prompt(asked.request, model.choice.name, prompt)
            tally, seeds = Tally(model, model.capabilities), [derive_seed(self._seed, number) for number in ids]
            try:
                async for proposals in self._agent.propose(request, prompt, tally, seeds):
                    if proposals:
                        self._refusals[asked.chain] = 0
                        used = tally.by_seed
                        yield arrived(
                            {ids[n]: self._kept(p, request, used.get(seeds[n])) for n, p in proposals.items()}
                        )
            except PromptRefused as refusal:
                if isinstance(request, Propose) and (request.examples or request.attempts):
                    request = replace(request, examples=(), attempts=())
                elif waiting:
                    yield arrived(dict.fromkeys(ids := sorted(waiting), self._refused(refusal, opened, refusals)))
            else:
                if left := len(waiting.intersection(ids)):
                    raise PluginError(f"{type(self._agent).__name__} or its model left {left} seeds unanswered")

    def _answered_earlier(
        self, opened: OpenRequest, model: MeteredModel, ids: Sequence[int]
    ) -> tuple[Prompt, list[int]] | None:
        """For a request from before a change of settings: its prompt then, and the samples that have replies to it."""
        sent = None if opened.request else self._journal.prompt(opened.asked.request)
        if not sent or sent[0] != model.choice.name:
            return None
        if any("agent" in each.settings for each in self._journal.changes if each.request > opened.asked.request):
            return None  # another agent would misread them
        answered = [number for number in ids if model.model.has_reply(sent[1], derive_seed(self._seed, number))]
        return (sent[1], answered) if answered else None

    def _model_for(self, request: Propose | Instruct, first: int) -> MeteredModel:
        """One model a batch: the log-probs of different models cannot be compared."""
        models = self.models.proposers
        if isinstance(request, Instruct) and self.models.meta_model:
            return self.models.meta_model
        if len(models) == 1:
            return models[0]
        return Random(derive_seed(self._seed, "model", first)).choices(models, [m.choice.weight for m in models])[0]

    def _kept(self, proposal: Proposal, request: Propose | Instruct, usage: Usage | None) -> Proposal:
        if self.models.scorer:  # its log-probs are the only ones, so a sample that has one has been scored
            proposal = replace(proposal, logprob=None, tokens=None, reply_logprob=None, reply_tokens=None)
        if isinstance(request, Instruct) and not proposal.failure:  # a status that keeps it from the evaluator
            proposal = replace(proposal, failure="instruction")
        return proposal if proposal.usage else replace(proposal, usage=usage)

    def _refused(self, refusal: PromptRefused, opened: OpenRequest, known: int) -> Proposal:
        """The result to tell the strategy. Raises if other parents would not help, or it does not try any."""
        asked, overflow = opened.asked, isinstance(refusal, ContextOverflow)
        if (
            overflow
            and set(asked.parents) <= {INITIAL_ID}
            and not (asked.instruction or self._journal.spec.problem.more_initial)
        ):
            raise refusal
        self._refusals[asked.chain] = max(self._refusals[asked.chain], known + 1)
        if known + 1 >= _REFUSALS_IN_A_ROW:
            raise ModelError(f"the model refused {known + 1} prompts in a row: {refusal}") from refusal
        return Proposal("", "", "overflow" if overflow else "refused", feedback=str(refusal), usage=Usage())

    async def weigh(self, sample: Sample) -> Sample:
        """The sample with the scorer's log-prob."""
        sent = self._journal.sent(sample.prompt)
        assert self.models.scorer and sent
        text, end = self._agent.restate(sample.proposal, sent[1])
        try:
            reply = await self.models.scorer.score(sent[1], text, end=end)
        except PromptRefused:
            return sample
        logprob, tokens = (total(reply.logprobs), len(reply.logprobs)) if reply.logprobs else (None, None)
        usage = sample.proposal.usage and sample.proposal.usage + reply.usage
        proposal = replace(sample.proposal, logprob=logprob, tokens=tokens, terminated=True, usage=usage)
        self._journal.set_proposal(sample.id, proposal)
        return replace(sample, proposal=proposal)

    async def rescore(self, request: Rescore) -> float | None:
        model = self.models.proposers[0]
        prompt = self._agent.prompt(Propose(1, (request.parent,)), model.capabilities, 0)
        try:
            return await self._agent.rescore(request, prompt, model)
        except PromptRefused:
            return None

    async def train(self, request: Train, score_of: Callable[[str], Awaitable[float | None]]) -> None:
        async def log_reward(reply: str) -> float | None:
            text = self._agent.read(reply)
            score = None if text is None else await score_of(text)
            return None if score is None else SIGN[self._journal.spec.problem.goal] * score

        await self.models.proposers[0].model.train(request, log_reward)
