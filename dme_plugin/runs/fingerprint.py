"""Checks that all of a run's scores come from the problem that it began with."""

import os
from collections.abc import Mapping, Sequence
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from ..config.problems import read_problem
from ..config.resolve import resolve_problem
from ..digests import digest_of
from ..errors import InputError
from ..journal.format import Origin
from ..registry import registry
from ..seams.evaluator import Evaluator
from ..spec import Problem, RunSpec

_IN_TURN = 250  # of a tree's files at each check


def _name(path: Path, folder: Path) -> str:
    return str(path.relative_to(folder)) if path.is_relative_to(folder) else path.name


def fingerprint(evaluator: Evaluator) -> dict[str, str]:
    """The digests of the files that are known before it starts."""
    return {_name(path, evaluator.context.folder): digest_of(path) for path in evaluator.files()}


class ScoringFiles:
    """The files that a run's scores depend on, as they were when each came to light."""

    def __init__(self, evaluators: Sequence[Evaluator], digests: Mapping[str, str]) -> None:
        self._evaluators, self._folder = evaluators, evaluators[0].context.folder
        self.digests = dict(digests)
        known = {_name(path, self._folder): path for evaluator in evaluators for path in evaluator.files()}
        self._names = {known.get(name, self._folder / name): name for name in digests}
        self._named: list[Path] = []
        self._copied = {path for each in evaluators if each.tree for path in each.tree.paths}
        self._turns = cycle(sorted(self._copied, key=str))
        self._always: list[Path] | None = None  # the others, once all have been checked

    def changed(self) -> list[str]:
        """A tree's files take turns, as a copy never holds another version."""
        if self._always is None:
            due, self._always = list(self._names), [path for path in self._names if path not in self._copied]
        else:
            due = [*self._always, *islice(self._turns, min(_IN_TURN, len(self._copied)))]
        return [name for path in due if (name := self._names.get(path)) and digest_of(path) != self.digests[name]]

    def follow(self) -> bool:
        """Take in what the started evaluators now depend on, and forget what they have ceased to. True if any."""
        if (named := [path for each in self._evaluators for path in each.files()]) == self._named:
            return False
        for path in set(self._named).difference(named):  # such as a cache that the verifier has since written
            self.digests.pop(self._names.pop(path, ""), None)
        for path in named:
            if path not in self._names:
                self._names[path] = name = str(path.relative_to(self._folder) if self._folder in path.parents else path)
                self.digests[name] = digest_of(path)
        self._named, self._always = named, None
        return True


def relocate(spec: RunSpec, origin: Origin, run_dir: Path) -> RunSpec:
    """Follow a problem that was reinstalled, or moved together with its run."""
    problem, old = spec.problem, spec.problem.folder
    if problem.source in registry().owners("problems"):
        new = str(read_problem(problem.source or "").folder)
    elif Path(old).is_dir():
        return spec
    else:
        new = os.path.normpath(run_dir.resolve() / os.path.relpath(old, origin.run_dir))

    def moved(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: moved(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [moved(item) for item in value]
        return new + value[len(old) :] if isinstance(value, str) and f"{value}/".startswith(f"{old}/") else value

    if not Path(new).is_dir():
        return spec
    return msgspec.convert(moved(msgspec.to_builtins(spec)), RunSpec)


def check_unchanged(problem: Problem, files: ScoringFiles) -> Problem:
    """The problem with its prompt as its file now has it. Raises if anything that scores depend on has changed."""
    changed = files.changed()
    if problem.source and (problem.source in registry().owners("problems") or Path(problem.source).exists()):
        before, now = scoring_settings(problem), _as_written(problem, problem.source)
        after = scoring_settings(now)
        keys = [key for key in before if key not in problem.overrides and before[key] != after.get(key)]
        changed += [f"{problem.source}: {key}" for key in keys]
        problem = problem if "prompt" in problem.overrides else replace(problem, prompt=now.prompt)
    if changed:
        raise InputError(
            f"cannot resume, as the scores would not be comparable. These have changed: {'; '.join(changed)}. "
            "Restore them, or begin a new run from this one's best with `dme run PROBLEM --from DIR`"
        )
    return problem


def _as_written(problem: Problem, source: str) -> Problem:
    before = scoring_settings(problem)
    given = {key: before[key] for key in problem.overrides if "." in key and key in before}
    if "initial" in problem.overrides:
        given["initial"] = None
    return resolve_problem(source, given)


def scoring_settings(problem: Problem) -> dict[str, Any]:
    found: dict[str, Any] = {"goal": problem.goal, "initial": (problem.initial, *problem.more_initial)}
    found["files"] = problem.files
    for name, part in ("evaluator", problem.evaluator), ("holdout", problem.holdout):
        found[f"{name}.kind"] = part and part.kind
        found |= {f"{name}.{key}": value for key, value in (part.options if part else {}).items()}
    return found
