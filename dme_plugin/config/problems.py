"""Finds and reads problem files."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import InputError, suggest
from ..registry import registry
from ..seams.settings import Settings, settings_type
from ..seams.strategy import Goal
from ..spec import Search
from ..trees.patterns import compile_patterns
from .convert import Place, field_names
from .documents import read_yaml

ProblemSource = str | os.PathLike[str] | Mapping[str, Any]


class Header(Settings, frozen=True):
    """A problem file's keys, other than its sections."""

    name: str | None = None
    description: str = ""
    prompt: str = ""
    goal: Goal = "maximize"
    initial: tuple[Path, ...] | None = None
    references: dict[str, float] = {}  # noqa: RUF012
    files: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        try:
            compile_patterns(self.files or ())
        except ValueError as error:
            raise ValueError(f"files: {error}") from error
        if self.files == ():
            raise ValueError('files: is empty; name those that may change, as in ["pkg/*.py"]')
        if self.files and any(path.suffix != ".patch" for path in self.initial or ()):
            raise ValueError("initial: with `files` the start is the folder as it is, or else a .patch file for it")


@dataclass(frozen=True)
class ProblemFile:
    """A problem as written, its values still untyped."""

    header: dict[str, Any]
    evaluator: dict[str, Any]
    holdout: dict[str, Any]
    search: dict[str, Any]
    by_strategy: dict[str, Any]
    folder: Path
    source: str | None
    default_name: str
    place: Place


def read_problem(problem: ProblemSource) -> ProblemFile:
    if isinstance(problem, Mapping):
        return _split(problem, Path.cwd(), None, "problem", Place())
    path, source = _locate(problem)
    name = path.resolve().parent.name if path.stem == "problem" else path.stem
    return _split(read_yaml(path), path.resolve().parent, source, name, Place(str(path)))


def _locate(problem: str | os.PathLike[str]) -> tuple[Path, str]:
    built_in = registry().owners("problems")
    if isinstance(problem, str) and problem in built_in:
        return Path(registry().get("problems", problem)), problem
    path = Path(problem)
    if os.path.isdir(path):
        path /= "problem.yaml"
    if not os.path.exists(path) and not path.suffix and len(path.parts) == 1:
        raise InputError(f"{path}: no such file or built-in problem; {suggest(path.name, built_in)}")
    return path, str(path.resolve())


def _section_of(key: str, evaluator: object) -> str | None:
    """For a setting that was put at the top level."""
    if key in (*field_names(Search), "strategy", "agent", "model"):
        return "search"
    own = {"kind", "allow", "timeout"}
    if isinstance(evaluator, Mapping) and (kind := str(evaluator.get("kind"))) in registry().owners("evaluators"):
        own.update(field_names(settings_type(registry().get("evaluators", kind))))
    return "evaluator" if key in own else None


def _split(data: Mapping[str, Any], folder: Path, source: str | None, name: str, place: Place) -> ProblemFile:
    sections: dict[str, dict[str, Any]] = {"evaluator": {}, "holdout": {}, "search": {}, "by_strategy": {}}
    known = (*field_names(Header), *sections)
    for key, value in data.items():
        if key not in known:
            section = _section_of(key, data.get("evaluator"))
            hint = f"it belongs under `{section}:`" if section else suggest(key, known)
            raise place.at(key).error(f"unknown key; {hint}")
        if key in sections and value:
            if not isinstance(value, Mapping):
                raise place.at(key).error("expected indented `key: value` lines")
            sections[key] = dict(value)
    if "kind" not in sections["evaluator"]:
        raise place.at("evaluator.kind").error(f"is required; {suggest('', registry().owners('evaluators'))}")
    for key, value in sections["by_strategy"].items():
        if key not in (strategies := registry().owners("strategies")):
            raise place.at("by_strategy").at(key).error(f"unknown strategy; {suggest(key, strategies)}")
        if not isinstance(value, Mapping):
            raise (
                place.at("by_strategy").at(key).error("expected the settings for that strategy, as `key: value` lines")
            )
    header = {key: value for key, value in data.items() if key not in sections}
    return ProblemFile(header, **sections, folder=folder, source=source, default_name=name, place=place)
