"""Revises a stored run's description. Anything may change that leaves its scores and sample ids as they are."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import asdict, replace

from ..errors import InputError
from ..spec import Endpoint, ModelChoice, Part, RunSpec
from .convert import Place, convert_value, field_names
from .resolve import assemble, part_of
from .routing import Sections, apply

_ALLOWANCES = ("samples", "target", "max_total_tokens", "max_cost", "max_time")
_MEANS = ("concurrency", "workers", "sandbox", "confirm")
_TRANSPORT = ("timeout", "retries", "retry_delay", "api_key_env", "device", "stream")
_FIXED = ("chains", "seed", "evaluator")


def revise(spec: RunSpec, settings: Mapping[str, Any]) -> RunSpec:
    members = [_model_section(choice) for choice in spec.models]
    stored: Sections = {
        "problem": {},
        "holdout": {},
        "search": asdict(spec.search),
        "evaluator": _part_section(spec.problem.evaluator),
        "strategy": _part_section(spec.strategy),
        "agent": _part_section(spec.agent),
        "executor": _part_section(spec.executor),
        "model": members[0],
        "scorer": _model_section(spec.scorer),
        "meta_model": _model_section(spec.meta_model),
        "ensemble": {"members": members} if len(members) > 1 else {},
    }
    sections = apply(stored, settings)
    if len(members) > 1 and sections["ensemble"]:
        sections |= _revised_ensemble(members, sections)
    problem = replace(spec.problem, evaluator=part_of("evaluator", sections["evaluator"], Place()))
    if "prompt" in sections["problem"]:
        prompt = convert_value(sections["problem"].pop("prompt"), str, Place().at("prompt")).strip()
        problem = replace(problem, prompt=prompt, overrides=(*problem.overrides, "prompt"))
    revised = assemble(problem, sections)
    if hint := revised.search.hint:  # it joins the earlier ones, which an empty one takes back
        hints = dict.fromkeys([*filter(None, spec.search.hint.split("\n\n")), *hint.split("\n\n")])
        revised = (
            replace(revised, search=replace(revised.search, hint="\n\n".join(hints)))
            if hint != spec.search.hint
            else revised
        )
    refused = [
        *sections["problem"],
        *(f"holdout.{key}" for key in sections["holdout"]),
        *(k for k in changed_settings(spec, revised) if k.partition(".")[0] in _FIXED),
    ]
    if refused:
        raise InputError(
            f"{', '.join(refused)} cannot change when resuming; begin a new run from this one's best with "
            "`dme run PROBLEM --from DIR`"
        )
    return revised


def _revised_ensemble(members: Sequence[Mapping[str, Any]], sections: Sections) -> Sections:
    """A model setting that was given applies to every member, as in a new run. `ensemble` gives them all afresh."""
    given = {key: value for key, value in sections["model"].items() if value is not members[0].get(key)}
    changed = {key: value for key, value in given.items() if any(member.get(key) != value for member in members)}
    kept = sections["ensemble"]["members"] is members
    return {
        "model": changed,
        "ensemble": {"members": [{**each, **changed} for each in members]} if kept else sections["ensemble"],
    }


def free_settings(spec: RunSpec) -> dict[str, Any]:
    """The settings with which `revise` gives a stored run this one's budget, caps, endpoints and executor."""
    models = {"model": spec.models[0] if len(spec.models) == 1 else None}
    models |= {"scorer": spec.scorer, "meta_model": spec.meta_model}
    settings = {key: getattr(spec.search, key) for key in (*_ALLOWANCES, *_MEANS)}
    settings["executor"] = _part_section(spec.executor)
    return settings | {role: _model_section(choice) for role, choice in models.items() if choice}


def defining_settings(spec: RunSpec) -> dict[str, Any]:
    """Those that shape what is sampled and how it scores."""
    found = {key: value for key, value in asdict(spec.search).items() if key not in (*_ALLOWANCES, *_MEANS)}
    for name, part in ("strategy", spec.strategy), ("agent", spec.agent), ("evaluator", spec.problem.evaluator):
        found |= {name: part.kind} | {f"{name}.{key}": value for key, value in part.options.items()}
    for name, choices in ("model", spec.models), ("scorer", [spec.scorer]), ("meta_model", [spec.meta_model]):
        named = [each.name if len(choices) == 1 else f"{each.name} ({each.weight:g})" for each in choices if each]
        found[name] = ", ".join(named) or None
        for index, choice in enumerate(filter(None, choices)):
            prefix = f"ensemble[{index}]" if index else name
            found |= {f"{prefix}.{key}": value for key, value in choice.options.items() if key not in _TRANSPORT}
    return found | {"prompt": spec.problem.prompt}


def changed_settings(before: RunSpec, after: RunSpec) -> dict[str, tuple[Any, Any]]:
    """Each with both its values. An option that only one side has, as after a new release, is no change."""
    old, new = (defining_settings(spec) | {k: getattr(spec.search, k) for k in _ALLOWANCES} for spec in (before, after))
    return {key: (old[key], new[key]) for key in new if key in old and old[key] != new[key]}


def restarts_chains(changed: Mapping[str, object]) -> bool:
    return not changed.keys() <= set(_ALLOWANCES)


def _part_section(part: Part) -> dict[str, Any]:
    return {"kind": part.kind, **part.options}


def _model_section(choice: ModelChoice | None) -> dict[str, Any]:
    return {key: getattr(choice, key) for key in field_names(Endpoint)} | choice.options if choice else {}
