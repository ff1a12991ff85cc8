"""One part of a search on its own: a strategy, an evaluator, a verifier or a model."""

import os
import time
from pathlib import Path
from random import Random
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from .blocking import blocking
from .config.build import build, build_evaluator, build_model
from .config.convert import convert
from .config.problems import ProblemSource
from .config.resolve import model_choice, resolve
from .errors import InputError
from .journal.format import FILE_NAME
from .journal.reader import JournalReader
from .loop.guards import checked_outcome, naming_plugins
from .runs.fingerprint import relocate
from .runs.parts import build_evaluators
from .seams.evaluator import Outcome
from .seams.model import Capabilities, Sampling
from .seams.strategy import Candidate, Goal, Strategy, StrategyContext
from .spec import Part, RunSpec, Search

_ANY_CONCURRENCY = 2**16  # so that the endpoint's own limit shows


class Verification(Struct, frozen=True):
    valid: bool
    score: float | None
    reason: str | None  # why it is invalid


def strategy(
    name: str = "dme",
    *,
    batch: int = 8,
    beta: float = 1e6,
    seed: int = 0,
    goal: Goal = "maximize",
    initial: Candidate | None = None,
    budget: int | None = None,
    **options: Any,
) -> Strategy:
    """One chain of a strategy, for a pipeline that keeps its own loop and calls `ask` and `tell`."""
    search = convert({"batch": batch, "beta": beta}, Search)
    if goal not in ("maximize", "minimize"):
        raise InputError(f"goal: expected 'maximize' or 'minimize', not {goal!r}")
    context = StrategyContext(Random(f"{seed}/0"), search.batch, search.beta, goal, initial, budget=budget)
    made: Strategy = build("strategies", Part(name, options), context)
    return made


@naming_plugins()
def evaluate(problem: ProblemSource, text: str | None = None, *, held_out: bool = False, **settings: Any) -> Outcome:
    """Score one candidate, in the sandbox. With no text, that is a problem's starting program, or a run's best."""
    start, hidden, known = None, tuple[Path, ...](), dict[str, str]()
    if text is None and os.path.isfile(Path(str(problem)) / FILE_NAME):
        spec, text, start, known = _best_of(Path(str(problem)))
        spec = replace(spec, search=convert(asdict(spec.search) | settings, Search))
        hidden = (Path(str(problem)).resolve(),)
    else:
        spec = resolve(problem, {"workers": 1}, settings)
    if (text := spec.problem.initial if text is None else text) is None:
        raise InputError(f"{spec.problem.name}: has no starting program, so name a candidate's file after it")
    if held_out and not spec.problem.holdout:
        raise InputError(f"{spec.problem.name}: has no `holdout` settings")
    evaluator = build_evaluators(spec, hidden, known)[held_out]
    program = text.strip() if evaluator.one_line else text

    async def once() -> Outcome:
        try:
            await evaluator.start()
            began = time.monotonic()
            outcome = await (evaluator.evaluate_from(program, start) if start else evaluator.evaluate(program))
            return checked_outcome(outcome, time.monotonic() - began)
        finally:
            await evaluator.aclose()

    return blocking(once())


def _best_of(run_dir: Path) -> tuple[RunSpec, str, bytes | None, dict[str, str]]:
    with JournalReader(run_dir) as journal:
        if not (best := journal.best()):
            raise InputError(f"{run_dir}: the run has no valid candidate")
        spec = relocate(journal.spec, journal.origin, run_dir)
        return spec, best.text, journal.blob(best.start.key) if best.start else None, journal.origin.files


@naming_plugins()
def verify(problem: ProblemSource, value: object, **settings: Any) -> Verification:
    """Check and score a construction."""
    outcome = checked_outcome(build_evaluator(resolve(problem, settings)).verify(value))
    valid = outcome.score is not None
    return Verification(valid, outcome.score, None if valid else outcome.feedback)


@naming_plugins()
def probe(
    model: str,
    *,
    temperature: float = 1.0,
    top_p: float = 1.0,
    max_tokens: int | None = None,
    chat: bool = True,
    **options: Any,
) -> Capabilities:
    """What an endpoint can do, at the cost of one small request."""
    options = {key.removeprefix("model."): value for key, value in options.items()}
    search = convert({"temperature": temperature, "top_p": top_p, "max_tokens": max_tokens}, Search)
    choice = model_choice("model", {"name": model, **options})
    opened = build_model(choice, _ANY_CONCURRENCY, os.environ)

    async def once() -> Capabilities:
        try:
            return await opened.open(
                Sampling(search.max_tokens or choice.default_max_tokens, search.temperature, search.top_p), chat=chat
            )
        finally:
            await opened.aclose()

    return blocking(once())
