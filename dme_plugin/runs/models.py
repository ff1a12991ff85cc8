"""Opens a run's models, and checks that they give its strategy what it needs."""

from collections.abc import AsyncIterator, Sequence

from msgspec.structs import replace

from ..agents.spans import require_logprobs
from ..errors import InputError, PluginError
from ..journal.format import Exactness
from ..loop.sampling import Models
from ..loop.spending import Meter, MeteredModel
from ..seams.agent import Agent
from ..seams.model import Capabilities, Model, ModelContext, Prompt, Reply, Sampling
from ..seams.settings import Settings
from ..seams.strategy import Needs
from ..spec import ModelChoice, RunSpec
from .pool import ModelPool


class _AgentsOwn(Model):
    """Stands for the model of an agent that brings its own."""

    async def open(self, sampling: Sampling, *, chat: bool = True) -> Capabilities:
        return Capabilities("unavailable", ("the agent brings its own model",))

    def sample(self, prompt: Prompt, seeds: Sequence[int], sampling: Sampling) -> AsyncIterator[dict[int, Reply]]:
        raise PluginError(f"the {self.context.name} agent sets `uses_model = False`, yet asked for a reply")


async def open_models(spec: RunSpec, agent: Agent, needs: Needs, pool: ModelPool, meter: Meter) -> Models:
    async def metered(choice: ModelChoice, sampling: Sampling, chat: bool) -> MeteredModel:
        model = MeteredModel(choice, *await pool.open(choice, sampling, chat=chat), meter)
        if meter.capped and (why := model.capabilities.unmetered):
            raise InputError(f"only samples and time can be capped on {choice.name}: {why}")
        if spec.search.max_cost is not None:
            model.require_price()
        return model

    sampling = agent.context.sampling
    if agent.uses_model:
        models = [await metered(choice, sampling, agent.chat) for choice in spec.models]
    elif meter.capped:
        raise InputError(f"the {spec.agent.kind} agent reports no usage, so only samples and time can be capped")
    else:
        own = _AgentsOwn(Settings(), ModelContext(spec.agent.kind))
        models = [MeteredModel(ModelChoice(spec.agent.kind), own, await own.open(sampling), meter)]
    neutral = replace(sampling, temperature=1.0, top_p=1.0, logprobs=True)
    scorer = await metered(spec.scorer, neutral, agent.chat) if spec.scorer and needs.logprobs else None
    return Models(meter, models, scorer, await metered(spec.meta_model, sampling, True) if spec.meta_model else None)


def vocabulary(models: Models) -> int | None:
    sizes = {model.capabilities.vocabulary for model in ([models.scorer] if models.scorer else models.proposers)}
    return sizes.pop() if len(sizes) == 1 else None


def exactness(models: Models, strategy: str, needs: Needs, agent: Agent) -> Exactness:
    """Raises if the strategy cannot run on these models."""
    _check_one_model(models, strategy, needs)
    if not needs.logprobs:
        return Exactness("unused")
    if scorer := models.scorer:
        if not scorer.capabilities.scoring:
            raise InputError(f"scorer: {scorer.choice.name} cannot score a given text; local/ and vllm/ can")
        return Exactness("approximate", (f"log-probs come from the scorer, {scorer.choice.name}",))
    for model in models.proposers:
        remedy = "Use the archive strategy, which needs none, or a scorer, whose weights are approximate"
        require_logprobs(strategy, model.choice.name, model.capabilities, remedy)
    exact = not agent.caveats and all(model.capabilities.logprobs == "exact" for model in models.proposers)
    notes = [*(note for model in models.proposers for note in model.capabilities.notes), *agent.caveats]
    return Exactness("exact" if exact else "approximate", tuple(dict.fromkeys(notes)))


def _check_one_model(models: Models, strategy: str, needs: Needs) -> None:
    model = models.proposers[0]
    if (needs.rescoring or needs.training) and (len(models.proposers) > 1 or models.scorer):
        raise InputError(f"{strategy} works on one model, with no ensemble or scorer")
    if needs.rescoring and not model.capabilities.scoring:
        raise InputError(f"{strategy} must score a given text; {model.choice.name} cannot, local/ and vllm/ can")
    if needs.training and not model.capabilities.training:
        raise InputError(f"{strategy} updates the model's weights: it needs a local/ model and the [train] extra")
