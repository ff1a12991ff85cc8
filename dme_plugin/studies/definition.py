"""Reads a study file into the runs that it stands for."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from ..config.convert import Place, convert, convert_value, field_names
from ..config.documents import Text, read_text, read_yaml
from ..config.resolve import resolve
from ..errors import InputError, suggest
from ..loop.chains import derive_seed
from ..registry import registry
from ..seams.settings import Count, Settings
from ..spec import RunSpec
from .folder import folder_name

StudySource = str | PathLike[str] | Mapping[str, Any]

SHIPPED = Path(__file__).with_name("shipped")
MAX_RUNS = 1_000_000
_SECTIONS = ("strategies", "problems", "settings")
_TASKS = ("task", "task_file")
_TASK_ID = re.compile(r""""[^"\n]+"|[^\s,;\[\]"']+""")  # a spreadsheet's "3,473" is not two ids
_OWNED = {"seed": "use `seeds`", "strategy": "list it under `strategies`"}


class Header(Settings, frozen=True):
    """A study's own keys, which flags and keywords can also set."""

    name: str | None = None
    description: str = ""
    seeds: Any = 6  # the fewest that can give a verdict on one problem
    baseline: str | None = None  # by default the first strategy
    only: tuple[str, ...] = ()  # the labels of the strategies to run; by default all
    parallel: Annotated[int, Meta(ge=1, le=256)] = 1
    keep_weights: bool = True  # false deletes the trained weights of each run that has finished


class Entry(NamedTuple):
    """A strategy or a problem, with its own settings."""

    label: str
    source: Any
    settings: dict[str, Any]


@dataclass(frozen=True)
class Study:
    name: str
    description: str
    strategies: tuple[str, ...]
    problems: tuple[str, ...]
    seeds: tuple[int, ...]
    baseline: str
    parallel: int
    keep_weights: bool
    specs: dict[tuple[str, str], RunSpec]  # by problem and strategy

    def spec(self, problem: str, strategy: str, seed: int) -> RunSpec:
        """Strategies share a problem's random numbers. Problems do not, as the intervals take them as independent."""
        spec = self.specs[problem, strategy]
        return replace(spec, search=replace(spec.search, seed=derive_seed(problem, seed)))


def shipped() -> dict[str, Path]:
    return {path.stem: path for path in sorted(SHIPPED.glob("*.yaml"))}


def study_name(source: StudySource) -> str:
    return _read(source, {})[1].name or ""


def read_study(source: StudySource, given: Mapping[str, Any]) -> Study:
    """Later settings win: the study's shared ones, the problem's, the strategy's, then those `given`."""
    data, header, place = _read(source, given)
    shared = _mapping(data.get("settings") or {}, place.at("settings"))
    given = _mapping({key: value for key, value in given.items() if key not in field_names(Header)}, Place())
    strategies = _chosen(
        [_strategy(*entry) for entry in _entries(data, "strategies", "strategy", place)], header, place
    )
    listed = _entries(data, "problems", "problem", place)
    problems = _unique([each for entry in listed for each in _problems(*entry, shared, given)], place)
    if (runs := len(strategies) * len(problems) * len(header.seeds)) > MAX_RUNS:
        raise place.error(f"makes {runs:,} runs; the limit is {MAX_RUNS:,}")
    labels = tuple(entry.label for entry in strategies)
    shared, given = _without_tasks(shared), _without_tasks(given)
    specs = {(p.label, s.label): _resolve(p, s, shared, given) for p in problems for s in strategies}
    names = tuple(entry.label for entry in problems)
    _check_comparable(specs, names, labels)
    baseline = next((label for label in labels if label == header.baseline), labels[0])
    return Study(
        header.name or "",
        header.description,
        labels,
        names,
        header.seeds,
        baseline,
        header.parallel,
        header.keep_weights,
        specs,
    )


def _read(source: StudySource, given: Mapping[str, Any]) -> tuple[Mapping[str, Any], Header, Place]:
    if isinstance(source, Mapping):
        data, name, place = source, "study", Place()
    else:
        path = shipped().get(source, Path(source)) if isinstance(source, str) else Path(source)
        if not path.exists() and not path.suffix and len(path.parts) == 1:
            raise InputError(f"{path}: no such file or shipped study; {suggest(path.name, shipped())}")
        data, name, place = read_yaml(path), path.stem, Place(str(path))
    known = (*field_names(Header), *_SECTIONS)
    if unknown := [key for key in data if key not in known]:
        raise place.at(unknown[0]).error(
            f"unknown key; a run's keys go under `settings:`, or {suggest(unknown[0], known)}"
        )
    own = {key: value for key, value in data.items() if key in field_names(Header) and key not in given}
    own |= {key: value for key, value in given.items() if key in field_names(Header)}
    header = convert(own, Header, place)
    seeds = _seeds(header.seeds, place.at(_as_typed("seeds", own)))
    return data, replace(header, name=header.name or name, seeds=seeds), place


def _as_typed(key: str, mapping: Mapping[str, Any]) -> str:
    """The mapping's own copy of a key, which knows its line."""
    return next((name for name in mapping if name == key), key)


def _mapping(settings: object, place: Place) -> dict[str, Any]:
    if not isinstance(settings, Mapping):
        raise place.error("expected indented `key: value` lines")
    for key in settings:
        if key in _OWNED:
            raise place.at(key).error(f"is set by the study; {_OWNED[key]}")
    return dict(settings)


def _entries(
    data: Mapping[str, Any], section: str, key: str, place: Place
) -> Iterator[tuple[Any, str | None, dict[str, Any], Place]]:
    """What each item names, its label if it has one, and its settings."""
    items, place = data.get(section), place.at(_as_typed(section, data))
    if not items or isinstance(items, Mapping):
        raise place.error(f"expected a list of names, or of items such as `- {{{key}: NAME, label: TEXT}}`")
    for index, item in enumerate(items if isinstance(items, list | tuple) else [items]):
        settings, here = dict(item) if isinstance(item, Mapping) else {key: item}, place.at(index)
        if not (source := settings.pop(key, None)):
            raise here.at(key).error("is required")
        label = convert_value(settings.pop("label", None), str | None, here.at("label"))
        yield source, label, _mapping(settings, here), here


def _strategy(source: Any, label: str | None, settings: dict[str, Any], place: Place) -> Entry:
    return Entry(label or convert_value(source, str, place.at("strategy")), source, settings)


def _chosen(strategies: list[Entry], header: Header, place: Place) -> list[Entry]:
    labels = [entry.label for entry in _unique(strategies, place)]
    for key, label in [("baseline", header.baseline), *(("only", label) for label in header.only)]:
        if label is not None and label not in labels:
            raise place.at(key).error(f"'{label}' is not a strategy's label; {suggest(label, labels)}")
    return [entry for entry in strategies if entry.label in (header.only or labels)]


def _problems(
    source: Any,
    label: str | None,
    settings: dict[str, Any],
    place: Place,
    shared: dict[str, Any],
    given: dict[str, Any],
) -> list[Entry]:
    """One problem for each task that the entry lists."""
    if isinstance(source, Mapping):
        label = label or str(source.get("name", "problem"))
    elif not isinstance(source, str | PathLike):
        raise place.at("problem").error("expected a built-in name or a file")
    else:
        if isinstance(source, Text) and source not in registry().owners("problems"):
            path = source.folder / Path(source).expanduser()
            source = path if path.exists() or path.suffix else source
        source = str(source)
        label = label or (Path(source).resolve().parent.name if Path(source).stem == "problem" else Path(source).stem)
    layer = next((layer for layer in (given, settings, shared) if any(key in layer for key in _TASKS)), None)
    if layer is None:
        return [Entry(label, source, settings)]
    own = _without_tasks(settings)
    return [Entry(f"{label} {task}", source, own | {"task": task}) for task in _tasks(layer, place)]


def _without_tasks(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if key not in _TASKS}


def _tasks(layer: Mapping[str, Any], place: Place) -> Sequence[Any]:
    if all(key in layer for key in _TASKS):
        raise place.error("give `task` or `task_file`, not both")
    if "task" in layer:
        tasks = layer["task"] if isinstance(layer["task"], list | tuple | range) else [layer["task"]]
    else:
        path = convert_value(layer["task_file"], Path, place.at("task_file"))
        tasks = [Text(task.strip('"'), str(path), path.parent) for task in _TASK_ID.findall(read_text(path))]
    if not tasks:
        raise place.error("has no tasks; give `--set task=[ID, ID]`, or a file of ids as `--set task_file=FILE`")
    return tasks


def _unique(entries: list[Entry], place: Place) -> list[Entry]:
    seen = set()
    for entry in entries:
        if (name := folder_name(entry.label).casefold()) in seen:
            raise place.error(f"'{entry.label}' appears twice; give each entry its own `label`")
        seen.add(name)
    return entries


def _seeds(given: object, place: Place) -> tuple[int, ...]:
    if isinstance(given, str) and "," in given:
        given = [part for part in given.strip("[] ").split(",") if part.strip()]
    elif isinstance(given, str) and given.startswith("["):
        given = [given.strip("[] ")]
    if not isinstance(given, list | tuple | range):
        if (count := convert_value(given, Count, place)) > MAX_RUNS:
            raise place.error(f"a study has at most {MAX_RUNS:,} runs")
        return tuple(range(count))
    seeds: tuple[int, ...] = convert_value(given, tuple[int, ...], place)
    if not seeds or len(set(seeds)) < len(seeds):
        raise place.error("expected a count, or a list of different seeds")
    return seeds


def _resolve(problem: Entry, strategy: Entry, shared: dict[str, Any], given: dict[str, Any]) -> RunSpec:
    try:
        # The strategy comes first, as it decides what the other keys mean.
        return resolve(
            problem.source, {"strategy": strategy.source}, shared, problem.settings, strategy.settings, given
        )
    except InputError as error:
        error.add_note(f"This is for {strategy.label} on {problem.label}. Nothing was spent.")
        raise


def _check_comparable(specs: dict[tuple[str, str], RunSpec], problems: Sequence[str], labels: Sequence[str]) -> None:
    for problem in problems:
        if len({(specs[problem, s].problem.goal, specs[problem, s].search.target) for s in labels}) > 1:
            raise InputError(f"{problem}: the strategies differ in `goal` or `target`; set these for the problem")
    seen: dict[bytes, str] = {}
    for label in labels:
        same = msgspec.json.encode([specs[problem, label] for problem in problems], order="sorted")
        if seen.setdefault(same, label) != label:
            raise InputError(f"'{seen[same]}' and '{label}' have the same settings, so they would make the same runs")
