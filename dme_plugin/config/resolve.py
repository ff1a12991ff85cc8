"""Builds a run's description from a problem and settings."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import asdict, replace

from ..errors import InputError
from ..registry import registry
from ..spec import DEFAULT_MODEL, SERVED_MAX_TOKENS, Endpoint, ModelChoice, Part, Problem, RunSpec, Search
from .convert import Place, convert, field_names, plain
from .documents import read_text
from .problems import Header, ProblemFile, ProblemSource, read_problem
from .routing import Sections, apply, flatten, plugin_settings
from .urls import checked_url

_FOR_FILES = {"agent": "edit", "max_length": 400_000}


def resolve(problem: ProblemSource, *layers: Mapping[str, Any]) -> RunSpec:
    """Later settings win: the evaluator's defaults, the problem's `search:` and `by_strategy:`, then each layer."""
    file = read_problem(problem)
    sections = _layered(file, layers)
    chats = part_of("agent", sections["agent"], Place()).options.get("chat", True)
    if chats and not any(model.embedded for model in _models(sections)):
        sections["search"].setdefault("max_tokens", SERVED_MAX_TOKENS)
    return assemble(_problem(file, sections), sections)


def resolve_problem(problem: ProblemSource, *layers: Mapping[str, Any]) -> Problem:
    """The problem alone, whether or not the settings of its search are complete."""
    file = dataclasses.replace(read_problem(problem), by_strategy={})
    return _problem(file, _layered(file, layers))


def _layered(file: ProblemFile, layers: Sequence[Mapping[str, Any]]) -> Sections:
    sections: Sections = {
        "problem": file.header,
        "evaluator": file.evaluator,
        "holdout": file.holdout,
        "search": {},
        "strategy": {"kind": _default_strategy([file.search, *layers])},
        "agent": {"kind": "default"},
        "executor": {"kind": "local"},
        "model": {"name": DEFAULT_MODEL},
        "scorer": {},
        "meta_model": {},
        "ensemble": {},
    }
    plugin_settings("evaluator", file.evaluator)
    strategy = [sections["strategy"]["kind"]]
    strategy += [value for layer in (file.search, *layers) for key, value in flatten(layer) if key == "strategy"]
    own = file.by_strategy.get(str(strategy[-1]))
    defaults = registry().get("evaluators", file.evaluator["kind"]).search
    if any(key == "files" and value for layer in (file.header, *layers) for key, value in layer.items()):
        defaults = {**defaults, **_FOR_FILES}
    for layer in (defaults, file.search, {"strategy": strategy[-1], **own} if own else {}, *layers):
        sections = apply(sections, layer)
    return sections


def _default_strategy(layers: Sequence[Mapping[str, Any]]) -> str:
    """`dme` for those who give a setting that only it uses."""
    own = {"beta", "scorer", *field_names(plugin_settings("strategy", {"kind": "dme"}))}
    given = {key.removeprefix("strategy.").partition(".")[0] for layer in layers for key, _ in flatten(layer)}
    return "dme" if given & own else "archive"


def assemble(problem: Problem, sections: Sections) -> RunSpec:
    search = convert(sections["search"], Search)
    if search.chains > search.samples:
        raise InputError(f"chains: {search.chains} chains need at least as many samples, not {search.samples}")
    return RunSpec(
        problem,
        search,
        strategy=part_of("strategy", sections["strategy"], Place()),
        agent=part_of("agent", sections["agent"], Place()),
        executor=part_of("executor", sections["executor"], Place()),
        models=_models(sections),
        scorer=model_choice("scorer", sections["scorer"]) if sections["scorer"] else None,
        meta_model=model_choice("meta_model", sections["meta_model"]) if sections["meta_model"] else None,
    )


def _problem(file: ProblemFile, sections: Sections) -> Problem:
    header = convert(sections["problem"], Header, file.place)
    overrides = [key for key, value in sections["problem"].items() if value is not file.header.get(key)]
    for name, written in ("evaluator", file.evaluator), ("holdout", file.holdout):
        overrides += [f"{name}.{key}" for key, value in sections[name].items() if value is not written.get(key)]
    initial = [_initial(path, file.place) for path in header.initial or ()] or [""] * bool(header.files)
    return Problem(
        name=header.name or file.default_name,
        prompt=header.prompt.strip(),
        evaluator=part_of("evaluator", sections["evaluator"], file.place),
        folder=str(file.folder),
        goal=header.goal,
        initial=initial[0] if initial else None,
        references=header.references,
        source=file.source,
        overrides=tuple(map(str, overrides)),
        more_initial=tuple(initial[1:]),
        holdout=_holdout(sections["evaluator"], sections["holdout"], file.place),
        files=header.files or (),
    )


def _holdout(evaluator: Mapping[str, Any], given: Mapping[str, Any], place: Place) -> Part | None:
    if not given:
        return None
    kept = evaluator if given.get("kind", evaluator["kind"]) == evaluator["kind"] else {}
    merged = {key: value for key, value in kept.items() if key not in given} | dict(given)
    options = {key: value for key, value in merged.items() if key != "kind"}
    settings = convert(options, plugin_settings("evaluator", merged), Place(place.where, "holdout"))
    return Part(str(merged["kind"]), plain(settings))


def _initial(path: Path, place: Place) -> str:
    try:
        return read_text(path)
    except InputError as error:
        raise place.at("initial").error(str(error)) from error


def part_of(section: str, given: Mapping[str, Any], place: Place) -> Part:
    options = {key: value for key, value in given.items() if key != "kind"}
    settings = convert(options, plugin_settings(section, given), Place(place.where, section))
    return Part(str(given["kind"]), plain(settings))


def _models(sections: Sections) -> tuple[ModelChoice, ...]:
    """An ensemble's members inherit the run's model options, such as `--base-url`."""
    members = sections["ensemble"].get("members")
    if not members or members == "null":
        return (model_choice("model", sections["model"]),)
    if not isinstance(members, list | tuple) or not all(isinstance(member, Mapping) for member in members):
        raise InputError("ensemble: expected a list such as [{name: vllm/A, weight: 3}, {name: vllm/B}]")
    if (name := sections["ensemble"].get("beside")) and name not in [member.get("name") for member in members]:
        raise InputError(f"model: {name} is not in the ensemble, which would replace it; give one or the other")
    shared = {key: value for key, value in sections["model"].items() if key != "name"}
    providers = {str(member.get("name")).partition("/")[0] for member in members}
    if len(providers) > 1 and (common := sorted({"base_url", "api_key_env"} & set(shared))):
        raise InputError(f"{common[0]}: the ensemble has several providers, so give it to the member that it is for")
    return tuple(model_choice("model", shared | dict(member)) for member in members)


def model_choice(section: str, given: Mapping[str, Any]) -> ModelChoice:
    declared, place = plugin_settings(section, given), Place("", section)
    common = {key: value for key, value in given.items() if key in field_names(Endpoint)}
    endpoint = convert(common, Endpoint, place)
    endpoint = replace(endpoint, base_url=tuple(map(checked_url, endpoint.base_url)))
    options = convert({key: value for key, value in given.items() if key not in common}, declared, place)
    return ModelChoice(**asdict(endpoint), options=plain(options))
