"""Describes an OpenEvolve task as a DME run."""

import os
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ...config.resolve import resolve
from ...errors import InputError
from ...spec import RunSpec
from .config import Config
from .models import check_usable, model_settings, sampling_settings
from .templates import prompt_settings

_PROMPT = "Improve the program below, so that its score is as high as you can make it."
_STOCK_DIFF = r"<<<<<<< SEARCH\n(.*?)=======\n(.*?)>>>>>>> REPLACE"
_MAX_CODE_LENGTH = 10_000
_STEPS, _MIN_BATCH, _MAX_BATCH = 10, 4, 20


@dataclass
class Task:
    text: str  # the initial program
    program: Path | None  # its file
    evaluator: dict[str, Any]  # the evaluator's settings that say where it is
    config: Config
    unused: list[str]  # the config's keys that have no meaning
    config_file: Path | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)  # DME's own, which win over the config's
    notes: list[str] = field(default_factory=list)


def describe(task: Task, done: int = 0, earlier: RunSpec | None = None, output: Path | None = None) -> RunSpec:
    """`done` iterations came before the run. What nobody chose stays as it was in its `earlier` description."""
    config, notes = task.config, task.notes
    if task.unused:
        notes.append(f"These config keys have no meaning under DME: {', '.join(task.unused)}.")
    agent, chosen = _agent_settings(config, notes, earlier), (config.dme, task.settings)
    output = output or (task.program.parent if task.program else Path.cwd()) / "openevolve_output"
    translated = {
        "samples": config.max_iterations,
        "workers": config.evaluator.parallel_evaluations,
        "max_length": config.max_code_length or (_MAX_CODE_LENGTH if len(task.text) < _MAX_CODE_LENGTH else None),
        "seed": _seed(config, earlier),
        "agent": agent,
        **({"strategy": earlier.strategy.kind, "max_tokens": earlier.search.max_tokens} if earlier else {}),
        **dict(sampling_settings(config.llm, notes)),
        **model_settings(config.llm, any("base_url" in layer for layer in chosen), output),
    }
    if translated.get("temperature") == 0 and not any("temperature" in layer for layer in chosen):
        raise InputError("llm.temperature: at 0 all the children of a parent are the same; raise it")
    problem = _problem(task, earlier)
    draft = resolve(problem, translated, *chosen)
    if draft.agent.kind != "edit":  # the task's description must not be lost with the edit agent's settings
        problem["prompt"] = agent.get("system", _PROMPT)
        if "enforce_blocks" in draft.agent.options:
            translated["agent"] = {"kind": draft.agent.kind, "enforce_blocks": agent["enforce_blocks"]}
    samples = draft.search.samples - done if draft.search.samples > done else draft.search.samples
    batch = min(max(samples // (_STEPS * draft.search.chains), _MIN_BATCH), _MAX_BATCH)
    sized = {"batch": earlier.search.batch if earlier else batch}
    spec = resolve(problem, translated | sized, *chosen, {"samples": samples})
    if draft.search.samples == done:
        raise InputError(f"the checkpoint already has all {done} iterations; pass a larger total with --iterations")
    if draft.agent.kind != "command" and not any(map(_names_a_model, chosen)):
        check_usable(config.llm, spec)
        if "model" not in translated:
            notes.append(f"No model is named, so the embedded one runs: {spec.models[0].name}.")
    folder = task.evaluator["file"].parent if "file" in task.evaluator else Path.cwd()
    return replace(spec, problem=replace(spec.problem, initial=task.text, folder=str(folder)))


def _names_a_model(layer: Mapping[str, Any]) -> bool:
    model = layer.get("model", {})
    return "ensemble" in layer or "model.name" in layer or not isinstance(model, Mapping) or "name" in model


def _seed(config: Config, earlier: RunSpec | None) -> int:
    if config.random_seed is not None:
        return config.random_seed
    return earlier.search.seed if earlier else secrets.randbelow(2**30)


def _agent_settings(config: Config, notes: list[str], earlier: RunSpec | None) -> dict[str, Any]:
    enforced = earlier.agent.options.get("enforce_blocks", True) if earlier else True
    return {
        "kind": "edit",
        "rewrite_probability": config.full_rewrite_probability if config.diff_based_evolution else 1,
        "enforce_blocks": enforced if config.enforce_evolve_blocks is None else config.enforce_evolve_blocks,
        "diff_pattern": None if config.diff_pattern == _STOCK_DIFF else config.diff_pattern,
        **prompt_settings(config, notes),
    }


def _problem(task: Task, earlier: RunSpec | None) -> dict[str, Any]:
    config, prompt, limits = task.config, task.config.prompt, task.config.evaluator
    program = task.program
    suffix = program.suffix if program and program.suffix and config.file_suffix == ".py" else config.file_suffix
    evaluator = {
        "kind": "openevolve",
        **task.evaluator,
        "hidden": [*task.evaluator.get("hidden", ()), *filter(None, [task.config_file])],
        "cwd": Path.cwd(),
        "preload_for": task.text if suffix == ".py" else "",
        "suffix": suffix,
        "language": config.language,
        "timeout": limits.timeout,
        "evaluator_args": limits.evaluator_args,
        "cascade_evaluation": limits.cascade_evaluation,
        "cascade_thresholds": limits.cascade_thresholds,
        "feature_dimensions": config.database.feature_dimensions,
        "include_artifacts": prompt.include_artifacts and os.environ.get("ENABLE_ARTIFACTS", "true").lower() == "true",
        "max_artifact_bytes": prompt.max_artifact_bytes,
        "artifact_security_filter": prompt.artifact_security_filter,
    }
    if limits.memory_limit_mb:
        evaluator["memory"] = limits.memory_limit_mb
    if earlier:
        evaluator |= {key: earlier.problem.evaluator.options[key] for key in ("cwd", "preload_for")}
    return {"name": (program and program.parent.name) or "openevolve", "prompt": _PROMPT, "evaluator": evaluator}
