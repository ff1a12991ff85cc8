"""The sandbox's side of an OpenEvolve evaluator: it is loaded once in the warm server, and called in each fork."""

import faulthandler
import inspect
import json
import math
import os
import random
import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_loader
from types import ModuleType
from typing import Any

import msgspec

from dme_plugin.sandbox import clip

from ..imports import import_ahead
from ..metrics import as_real
from ..tracing import tracer, unreadable
from ..workdir import Workdir
from . import openevolve_metrics as rules

EARLIER = ".dme-earlier"  # the report of the stages that have finished
OVERDUE = ".dme-overdue"  # not empty if a stage ran out of time
_MODULE = "evaluation_module"
_MAX_METRIC = 4096


class Plan(msgspec.Struct):
    file: str | None
    source: str
    workdir: Workdir
    imports: list[str]
    arguments: dict[str, Any]
    thresholds: list[float] | None  # None without a cascade
    features: list[str]
    metric: str | None
    timeout: float
    artifact_limit: int


class Report(msgspec.Struct):
    score: float | None
    failure: tuple[str, str] | None
    metrics: dict[str, Any]
    artifacts: dict[str, str]
    stage: int  # the last that finished


@dataclass
class EvaluationResult:
    """Stands in for OpenEvolve's class, whose package may be absent and is slow to import."""

    metrics: dict[str, Any]
    artifacts: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_dict(cls, metrics: dict[str, Any]) -> "EvaluationResult":
        return cls(metrics)

    def to_dict(self) -> dict[str, Any]:
        return self.metrics

    def has_artifacts(self) -> bool:
        return bool(self.artifacts)


_plan: Plan
_stages: list[Callable[[str], object]] = []
_reseeders: list[Callable[[], object]] = []


def load(encoded: bytes) -> None:
    global _plan
    _plan = plan = msgspec.msgpack.decode(encoded, type=Plan)
    if not (path := plan.file):
        with open(path := os.path.abspath(f"{_MODULE}.py"), "w") as file:
            file.write(plan.source)
    tracer.install()
    if "import openevolve" not in plan.source:
        stand_in = sys.modules["openevolve.evaluation_result"] = ModuleType("openevolve.evaluation_result")
        vars(stand_in)["EvaluationResult"] = EvaluationResult
    try:
        with plan.workdir.loading():
            _stages.extend(_find_stages(_run_module(path)))
    except ModuleNotFoundError as error:
        if module := tracer.unreadable.get(error.name or ""):
            error.add_note(unreadable(module))
        raise
    import_ahead(plan.imports)


def _run_module(path: str) -> ModuleType:
    loader = SourceFileLoader(_MODULE, path)
    spec, code = spec_from_loader(_MODULE, loader), loader.get_code(_MODULE)
    assert spec and code
    module = sys.modules[_MODULE] = module_from_spec(spec)
    exec(code, vars(module))
    if "seed" in code.co_names:  # it seeded the generators on import, and a fork would undo that
        _reseeders.append(partial(random.setstate, random.getstate()))
        if numpy_random := sys.modules.get("numpy.random"):
            _reseeders.append(partial(numpy_random.set_state, numpy_random.get_state()))
    return module


def _find_stages(module: ModuleType) -> list[Callable[[str], object]]:
    if not callable(evaluate := getattr(module, "evaluate", None)):
        raise AttributeError("it does not define `evaluate(program_path)`")
    try:
        inspect.signature(evaluate).bind("", **_plan.arguments)
    except TypeError as error:
        raise TypeError(f"`evaluate` cannot take a path and evaluator_args {list(_plan.arguments)}: {error}") from None
    stages: list[Callable[[str], object]] = []
    while _plan.thresholds is not None and len(stages) <= min(2, len(_plan.thresholds)):
        if not (stage := getattr(module, f"evaluate_stage{len(stages) + 1}", None)):
            break
        stages.append(stage)
    return stages or [partial(evaluate, **_plan.arguments)]


def count_stages() -> int:
    tracer.begin()
    return len(_stages)


def evaluate(name: str) -> bytes:
    path, earlier, overdue = map(os.path.abspath, (name, EARLIER, OVERDUE))
    tracer.begin()
    _plan.workdir.enter()
    for reseed in _reseeders:
        reseed()
    metrics: dict[str, Any] = {}
    artifacts: dict[str, Any] = {}
    for number, stage in enumerate(_stages, 1):
        if len(_stages) > 1:
            # Stages share a process, so the sandbox can only time them together. This watchdog needs no GIL.
            faulthandler.dump_traceback_later(_plan.timeout, exit=True, file=os.open(overdue, os.O_CREAT | os.O_WRONLY))
        latest, produced = _unpack(stage(path))
        metrics = latest if number == 1 else rules.merged(metrics, latest)
        artifacts |= produced
        gave_up = number > 1 and (rules.failure(latest) or rules.late_failure(latest, number))
        if gave_up or number == len(_stages) or not rules.passes(metrics, (_plan.thresholds or [])[number - 1]):
            break
        with open(earlier, "wb") as file:
            file.write(_report(metrics | {f"stage{number + 1}_passed": 0.0}, latest, artifacts, number))
    return _report(metrics, latest, artifacts, number)


def places(dump: bytes) -> str:
    """Where the candidate was, from the watchdog's dump."""
    frames = re.findall(r'File ".*/candidate_\w+\.py", (line \d+) in (.*)', dump.decode(errors="replace"))
    found = [f"  {line}, in {function}" for line, function in reversed([*dict.fromkeys(frames)][:4])]
    return "\n".join(["It was at (most recent call last):", *found]) if found else ""


def _unpack(result: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    metrics = getattr(result, "metrics", result)
    if not isinstance(metrics, Mapping):
        raise TypeError(f"the evaluator returned a {type(result).__name__}, not a dict of metrics")
    return {name: _builtin(value) for name, value in metrics.items()}, dict(getattr(result, "artifacts", None) or {})


def _builtin(value: object) -> object:
    number = None if isinstance(value, int) else as_real(value)
    return value if number is None else number


def _report(metrics: dict[str, Any], latest: dict[str, Any], artifacts: dict[str, Any], stage: int) -> bytes:
    score = as_real(metrics.get(_plan.metric)) if _plan.metric else rules.fitness(metrics, _plan.features)
    failure = rules.failure(latest) or (rules.late_failure(latest, stage) if stage > 1 else None)
    if not failure and (score is None or not math.isfinite(score)):
        lack = f"The metrics hold no {_plan.metric or 'number'}."
        failure = "invalid", lack if score is None else f"The score was {score}."
    report = {
        "score": None if failure else score,
        "failure": failure and (failure[0], clip(failure[1])),
        "metrics": {str(name): _recordable(value) for name, value in metrics.items()},
        "artifacts": {str(name): clip(_text(value), _plan.artifact_limit) for name, value in artifacts.items()},
        "stage": stage,
    }
    return json.dumps(report, ensure_ascii=False).encode(errors="replace")


def _text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _recordable(value: object) -> object:
    """Strict JSON of a modest size."""
    if type(value) is float and math.isfinite(value):
        return value
    text = json.dumps(value, skipkeys=True, default=lambda odd: odd.tolist() if hasattr(odd, "tolist") else _text(odd))
    return json.loads(text, parse_constant=str) if len(text) <= _MAX_METRIC else clip(_text(value), _MAX_METRIC)
