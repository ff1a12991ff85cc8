"""Makes the plugins that a run's description names. Nothing here starts a process or opens a connection."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..open_files import room_for
from ..registry import Kind, registry
from ..sandbox.settings import cores
from ..seams.evaluator import Evaluator, EvaluatorContext
from ..seams.model import Model, ModelContext
from ..seams.settings import settings_type
from ..spec import ModelChoice, Part, RunSpec
from .convert import convert


def build(kind: Kind, part: Part, context: object) -> Any:
    plugin = registry().get(kind, part.kind)
    return plugin(convert(part.options, settings_type(plugin)), context)


def build_evaluator(spec: RunSpec, hidden: tuple[Path, ...] = (), names: frozenset[str] | None = None) -> Evaluator:
    problem, search = spec.problem, spec.search
    context = EvaluatorContext(
        Path(problem.folder),
        search.workers or cores(),
        search.sandbox,
        hidden,
        problem.goal,
        problem.initial,
        problem.files,
        names,
    )
    try:
        evaluator: Evaluator = build("evaluators", problem.evaluator, context)
        if problem.files and not evaluator.tree:
            raise InputError(f"files: the {problem.evaluator.kind} evaluator scores one text; use command or function")
    except InputError as error:
        raise InputError(f"{problem.source or problem.name}: {error}") from error
    return evaluator


def build_model(
    choice: ModelChoice, concurrency: int, environ: Mapping[str, str], state_dir: Path | None = None
) -> Model:
    provider, _, name = choice.name.partition("/")
    context = ModelContext(name, provider, choice.base_url, room_for(concurrency), environ, state_dir)
    model: Model = build("models", Part(provider, choice.options), context)
    return model
