"""DME as the selection of `gepa.optimize`, through GEPA's public protocols."""

import json
import math
import warnings
from collections.abc import Mapping, Sequence
from random import Random
from statistics import fmean
from typing import Any

from ..config.build import build
from ..config.convert import convert, field_names
from ..config.resolve import model_choice
from ..config.routing import plugin_settings
from ..errors import InputError, require
from ..loop.chains import derive_seed
from ..seams.agent import Proposal
from ..seams.strategy import Candidate, Propose, Strategy, StrategyContext
from ..spec import DEFAULT_MODEL, Part, Search
from .gepa_reflection import Reflector, Templates

Texts = dict[str, str]  # GEPA's candidate: each component's text
Job = tuple[Texts, Mapping[str, Sequence[Mapping[str, Any]]], list[str]]

_SEARCH_KEYS = ("batch", "beta", "seed", "max_tokens", "temperature", "top_p", "concurrency")


def optimize_arguments(
    model: str = DEFAULT_MODEL,
    *,
    strategy: str = "dme",
    reflection_prompt_template: Templates = None,
    callbacks: Sequence[object] = (),
    **settings: Any,
) -> dict[str, Any]:
    """The keyword arguments for one call of `gepa.optimize`, with `model` reflecting and `strategy` selecting.

    `settings` are `batch`, `beta`, `seed`, `max_tokens`, `temperature`, `top_p`, `concurrency`, and the options of
    the strategy and the model, such as `alpha` and `base_url`. The model is opened and checked here, and released
    when the optimisation ends.
    """
    require("gepa", extra="gepa")
    search = convert(_take(settings, _SEARCH_KEYS), Search)
    part = Part(strategy, _take(settings, field_names(plugin_settings("strategy", {"kind": strategy}))))
    needs = build("strategies", part, StrategyContext(vocabulary=2)).needs()
    if needs.rescoring or needs.training:
        raise InputError(f"strategy: {strategy} rescores or trains, which GEPA's loop has no place for")
    choice = model_choice("model", {"name": model, **settings})
    reflector = Reflector(choice, search, reflection_prompt_template, logprobs=needs.logprobs)
    host = _Host(part, search, reflector)
    return {
        "candidate_selection_strategy": host,
        "sampling_strategy": host,
        "module_selector": _one_component,
        "reflection_strategy": host,
        "selection_strategy": host,
        "callbacks": [*callbacks, host],
        # Given twice, these are an error; left out, GEPA would take the caller's and they would silently not apply.
        "reflection_lm": None,
        "reflection_prompt_template": reflection_prompt_template,
        "use_merge": False,
    }


def _take(settings: dict[str, Any], keys: Sequence[str]) -> dict[str, Any]:
    return {key: settings.pop(key) for key in keys if key in settings}


def _one_component(state: Any, trajectories: object, scores: object, index: int, candidate: Texts) -> list[str]:
    """The components take turns by iteration. GEPA's own turn is per child, so siblings would not be comparable."""
    return [list(candidate)[state.i % len(candidate)]]


def _key(texts: Texts) -> str:
    return json.dumps(texts, ensure_ascii=False)


class _Host:
    """One ask and one tell in each of GEPA's iterations. A `Candidate`'s text is all its components, as JSON."""

    def __init__(self, part: Part, search: Search, reflector: Reflector) -> None:
        self._part, self._search, self._reflector = part, search, reflector
        self._strategy: Strategy
        self._request: Propose | None = None
        self._start = Candidate("")
        self._pool: dict[str, int] = {}  # GEPA's index of each text that it holds
        self._ancestors: dict[str, int] = {}  # for other texts, the index of the nearest ancestor that it holds
        self._untold: dict[int, Proposal] = {}  # by sample id
        self._samples = self._iteration = 0
        self._error: Exception | None = None

    @property
    def total_cost(self) -> float:
        return self._reflector.cost()

    def select_candidate_idx(self, state: Any) -> int:
        pool = state.program_candidates
        self._pool |= {_key(pool[index]): index for index in range(max(self._pool.values(), default=0), len(pool))}
        if self._request is None:
            self._begin(state)
        elif self._untold:  # no reply had an answer, so GEPA had nothing to select from
            self._tell({})
        return self._index(self._parent.text)

    def sample_tasks(self, state: Any, candidate_selector: object, batch_sampler: Any, trainset: Any) -> list[Any]:
        from gepa.strategies.proposal_sampling import ProposalTask

        error, self._error = self._error, None
        if error:
            raise error
        self._reflector.check_open()
        index, self._iteration = self.select_candidate_idx(state), state.i
        ids = batch_sampler.next_minibatch_ids(trainset, state)
        assert self._request
        return [ProposalTask(index, json.loads(self._parent.text), ids, trainset.fetch(ids))] * self._request.n

    def reflect(self, *job: Any) -> tuple[Any, "_Host"]:
        return self.reflect_many([job])[0]

    def reflect_many(self, jobs: Sequence[Job]) -> list[tuple[Any, "_Host"]]:
        from gepa.proposer.reflective_mutation.reflection_lm import ReflectionProposal

        (texts, records, (name,)), results = jobs[0], [ReflectionProposal({}) for _ in jobs]
        seeds = [derive_seed(self._search.seed, self._iteration, slot) for slot in range(len(jobs))]
        replies: dict[int, Proposal] = {}
        try:
            prompt = self._reflector.prompt(name, texts[name], records[name]) if records.get(name) else ""
            if prompt:
                self._reflector.sample(prompt, texts[name], seeds, into=replies)
        except Exception as error:
            # GEPA would log it and spend its whole budget on retries, so the next iteration raises it.
            self._error = error
        for slot, reply in sorted(replies.items()):
            self._samples += 1
            self._untold[self._samples] = reply
            if not reply.failure:
                metadata = {"dme:id": self._samples, "dme:logprob": reply.logprob, "dme:tokens": reply.tokens}
                results[slot] = ReflectionProposal({name: reply.text}, {name: prompt}, {name: reply.reply}, metadata)
        return [(result, self) for result in results]

    def select(self, proposals: Sequence[Any], state: Any, acceptance_criterion: object) -> list[Any]:
        """The next parent joins the pool, and so does the batch's best, so that GEPA never loses it."""
        by_id = {proposal.metadata["dme:id"]: proposal for proposal in proposals}
        scored = [child for child in self._tell(by_id) if child.score is not None]
        drawn = [child for child in scored if child.id == self._parent.id]
        best = [max([*drawn, *scored], key=lambda child: child.score or 0.0)] if scored else []
        return list({child.text: by_id[child.id] for child in best + drawn if child.text not in self._pool}.values())

    def on_error(self, event: Mapping[str, Any]) -> None:
        if not event["will_continue"]:
            self._reflector.close()

    def on_optimization_end(self, event: object) -> None:
        self._reflector.close()
        if self._error:
            warnings.warn(f"the last reflection failed: {self._error}", stacklevel=2)

    @property
    def _parent(self) -> Candidate:
        return (self._request and self._request.parent) or self._start

    def _index(self, text: str) -> int:
        return self._pool[text] if text in self._pool else self._ancestors[text]

    def _begin(self, state: Any) -> None:
        """From the seed or, when GEPA resumes from its `run_dir`, from the best on the validation set."""
        scores = state.program_full_scores_val_set
        score = max(scores)
        texts = state.program_candidates[scores.index(score)]
        self._start = Candidate(_key(texts), score if math.isfinite(score) else None, status="initial")
        rng, search = Random(f"{self._search.seed}/{state.i}"), self._search
        context = StrategyContext(
            rng, search.batch, search.beta, "maximize", self._start, self._reflector.vocabulary, logprobs_checked=True
        )
        self._strategy = build("strategies", self._part, context)
        self._ask()

    def _ask(self) -> None:
        request = self._strategy.ask()
        if not isinstance(request, Propose) or request.instruction:
            raise InputError(
                f"strategy: {self._part.kind} does not ask for children of a parent, so GEPA cannot host it"
            )
        self._request = request

    def _tell(self, proposals: Mapping[int, Any]) -> list[Candidate]:
        assert self._request
        children = [self._child(number, reply, proposals.get(number)) for number, reply in self._untold.items()]
        self._ancestors |= dict.fromkeys((child.text for child in children), self._index(self._parent.text))
        self._untold = {}
        self._strategy.tell(self._request, children)
        self._ask()
        return children

    def _child(self, number: int, reply: Proposal, proposal: Any) -> Candidate:
        score = fmean(proposal.subsample_scores_after) if proposal else math.nan
        valid = math.isfinite(score)
        return Candidate(
            _key(proposal.candidate) if proposal else self._parent.text,
            score if valid else None,
            reply.logprob,
            reply.tokens,
            id=number,
            parent=self._parent.id,
            status="ok" if valid else reply.failure or "invalid",
            reply_logprob=reply.reply_logprob,
            reply_tokens=reply.reply_tokens,
        )
