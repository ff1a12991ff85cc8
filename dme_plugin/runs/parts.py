"""Makes a run's evaluators and agent, and checks that its parts can work together."""

import shlex
from collections.abc import Awaitable, Callable, Collection, Iterator
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from ..config.build import build, build_evaluator
from ..errors import InputError
from ..seams.agent import Agent, AgentContext
from ..seams.evaluator import Evaluator, Outcome
from ..seams.model import Sampling
from ..seams.strategy import Needs
from ..spec import DEFAULT_MAX_TOKENS, RunSpec


def build_evaluators(spec: RunSpec, hidden: tuple[Path, ...], known: Collection[str] = ()) -> list[Evaluator]:
    """The search's, and then any for the held-out settings. What only those name is hidden from the first.

    `known` are the files of a run that has begun: one that was added to its tree since is no part of it.
    """
    problem, names = spec.problem, frozenset(known) or None
    if not problem.holdout:
        return [build_evaluator(spec, hidden, names)]
    folder = Path(problem.folder)
    searched = set(_paths(problem.evaluator.options, folder))
    held_out = set(_paths(problem.holdout.options, folder)) - searched
    private = [path for path in held_out if not any(other.is_relative_to(path) for other in (folder, *searched))]
    source = [Path(problem.source)] if problem.source and Path(problem.source).is_absolute() else []
    final = build_evaluator(
        replace(spec, problem=replace(problem, evaluator=problem.holdout)), (*hidden, *source), names
    )
    return [build_evaluator(spec, (*hidden, *source, *sorted(private)), names), final]


def _paths(setting: object, folder: Path) -> Iterator[Path]:
    """The files and folders that a setting names: as a value, a word of a command, `--flag=PATH` or `PATH:function`."""
    if isinstance(setting, dict | list | tuple):
        for item in setting.values() if isinstance(setting, dict) else setting:
            yield from _paths(item, folder)
    elif isinstance(setting, str) and len(setting) < 4096:
        words = {setting}
        with suppress(ValueError):
            words.update(shlex.split(setting))
        for word in words | {word.rpartition("=")[2].partition(":")[0] for word in words}:
            with suppress(OSError, ValueError, RuntimeError):
                if word and (path := folder / Path(word.replace("{folder}", ".")).expanduser()).exists():
                    yield path.resolve()


def build_agent(
    spec: RunSpec, evaluator: Evaluator, needs: Needs, evaluate: Callable[[str], Awaitable[Outcome]]
) -> Agent:
    search, problem = spec.search, spec.problem
    if not (parts := list(filter(None, [problem.prompt, evaluator.statement()]))):
        raise InputError(f"{problem.source or problem.name}: prompt: is required")
    token_ids = needs.rescoring or needs.training
    logprobs = token_ids or (needs.logprobs and not spec.scorer)
    memory = _has_memory(spec, needs, evaluator)
    context = AgentContext(
        task="\n\n".join([*parts, *filter(None, [search.hint.strip()])]),
        evaluate=evaluate,
        sampling=Sampling(
            search.max_tokens or DEFAULT_MAX_TOKENS, search.temperature, search.top_p, (), logprobs, token_ids
        ),
        goal=problem.goal,
        language=evaluator.language,
        suffix=evaluator.suffix,
        one_line=evaluator.one_line,
        concurrency=search.replies_at_once,
        workers=evaluator.context.workers,
        sandbox=search.sandbox,
        hidden=evaluator.context.hidden,
        defines=evaluator.defines,
        initial=problem.initial or "",
        memory=memory,
        hint=search.hint.strip(),
        resources=evaluator.resources() if memory else "",
        tree=evaluator.tree,
    )
    agent: Agent = build("agents", spec.agent, context)
    _check_needs(spec, needs, agent, evaluator)
    return agent


def _has_memory(spec: RunSpec, needs: Needs, evaluator: Evaluator) -> bool:
    if spec.search.memory is not None:
        return spec.search.memory
    # An embedded model would spend most of its time reading, for an answer of one line.
    embedded = all(model.embedded for model in spec.models)
    return needs.memory and not (evaluator.one_line and embedded)


def _check_needs(spec: RunSpec, needs: Needs, agent: Agent, evaluator: Evaluator) -> None:
    strategy, kind = spec.strategy.kind, spec.agent.kind
    if evaluator.tree and not agent.patches:
        raise InputError(f"files: the {kind} agent writes one text; use `--agent edit` or `--agent command`")
    if needs.training and spec.search.chains > 1:
        raise InputError(f"chains: {strategy} trains one model, so it needs `--chains 1`")
    if needs.training and not agent.traces:
        raise InputError(f"{strategy} trains on single replies, and the {kind} agent keeps none")
    if needs.prefixes and type(agent).read is Agent.read:
        raise InputError(f"{strategy} scores unfinished replies, which the {kind} agent cannot read")
    if needs.rescoring and type(agent).rescore is Agent.rescore:
        raise InputError(f"{strategy} must score a given answer, which the {kind} agent cannot")
    if needs.whole_replies and spec.scorer:
        raise InputError("path_marginalization: cannot be false with a scorer, which is shown only the answer")
    for key, used in ("warm_start", evaluator.warm_start), ("memory", spec.search.memory):
        if needs.exact and used:
            raise InputError(f"{key}: makes a draw depend on the path to it, so {strategy} would not be exact")
