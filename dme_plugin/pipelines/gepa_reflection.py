"""Samples GEPA's reflections from one of our models, each with the log-prob of its new text."""

import os
import warnings
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from ..agents.default import DefaultAgent, DefaultSettings
from ..agents.spans import require_logprobs
from ..blocking import Background
from ..config.build import build_model
from ..errors import InputError, PluginError
from ..loop.spending import Meter, MeteredModel
from ..seams.agent import AgentContext, Proposal
from ..seams.evaluator import Outcome
from ..seams.model import Sampling, Usage
from ..seams.strategy import Candidate, Propose
from ..spec import ModelChoice, Search

Templates = str | Mapping[str, str] | None  # GEPA's: one for all components, or one for each

# GEPA's prompt is sent as it is (a template loses its last line ends), and the reply is read by GEPA's rule.
_SETTINGS = DefaultSettings(template="{{ prompt }}\n\n", answer="outermost")


class Reflector:
    """Holds the model open until `close`, or until it is itself collected."""

    def __init__(self, choice: ModelChoice, search: Search, templates: Templates, *, logprobs: bool) -> None:
        self._templates = templates
        self._sampling = Sampling(
            search.max_tokens or choice.default_max_tokens, search.temperature, search.top_p, logprobs=logprobs
        )
        self._agent = DefaultAgent(_SETTINGS, AgentContext("", _no_drafts, self._sampling, language=""))
        self._meter = Meter(search, Usage())
        model = build_model(choice, search.concurrency or search.batch, os.environ)
        self._background = background = Background()
        self.close = weakref.finalize(self, lambda: background.close(model.aclose()))
        try:
            self._model = MeteredModel(choice, model, background.run(model.open(self._sampling)), self._meter)
            if logprobs:
                self._check_logprobs()
        except BaseException:
            self.close()
            raise

    @property
    def vocabulary(self) -> int | None:
        return self._model.capabilities.vocabulary

    def cost(self) -> float:
        self._model.require_price()
        return self._meter.used.cost

    def check_open(self) -> None:
        if not self.close.alive:
            raise InputError("these arguments have served their `gepa.optimize`: call `optimize_arguments` again")

    def prompt(self, component: str, text: str, records: Sequence[Mapping[str, Any]]) -> str:
        from gepa.strategies.instruction_proposal import InstructionProposalSignature

        template = self._templates.get(component) if isinstance(self._templates, Mapping) else self._templates
        prompt = InstructionProposalSignature.prompt_renderer(
            {"current_instruction_doc": text, "dataset_with_feedback": records, "prompt_template": template}
        )
        if not isinstance(prompt, str):
            raise InputError(f"{component}: the reflective dataset holds images, and DME's models take only text")
        return prompt

    def sample(self, prompt: str, parent: str, seeds: Sequence[int], *, into: dict[int, Proposal]) -> None:
        """Replies that arrived before a failure stay in `into`."""
        request = Propose(len(seeds), (Candidate(parent),), prompt)
        chat = self._agent.prompt(request, self._model.capabilities, 0)

        async def gather() -> None:
            async for proposals in self._agent.propose(request, chat, self._model, seeds):
                into.update({slot: replace(each, text=each.text.strip()) for slot, each in proposals.items()})

        self._background.run(gather())

    def _check_logprobs(self) -> None:
        name, capabilities = self._model.choice.name, self._model.capabilities
        require_logprobs(
            "DME", name, capabilities, "Pass `alpha=0`, which selects by score alone, or use another model"
        )
        if capabilities.logprobs == "approximate":
            warnings.warn(f"DME's weights on {name} are approximate: {'; '.join(capabilities.notes)}", stacklevel=4)


async def _no_drafts(text: str) -> Outcome:
    raise PluginError("only GEPA evaluates its candidates")
