"""A study's folder: `study.json`, and an ordinary run in each `runs/PROBLEM/STRATEGY/seed-N`."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ..config.documents import read_bytes
from ..config.revise import defining_settings
from ..errors import InputError
from ..journal import format as journal_format
from ..journal.best import records
from ..journal.reader import JournalReader
from ..runs.folder import write_whole
from ..seams.strategy import Goal
from ..spec import RunSpec, Search

MANIFEST = "study.json"
RUNS = "runs"
OUTPUTS = (
    *(f"{name}.csv" for name in ("summary", "problems", "curves", "runs")),
    *(f"{name}.png" for name in ("success", "best", "rank", "improvement", "time")),
)
VERSION = 1
CAPS = ("max_time", "max_cost", "max_total_tokens")
UNFINISHED = (None, "interrupted", "error")
_CACHE = ".records.json"


class Key(NamedTuple):
    problem: str
    strategy: str
    seed: int


class ProblemPlan(Struct, frozen=True):
    label: str
    goal: Goal
    target: float | None
    accuracy: bool  # its score is a share of cases passed, a scale that problems have in common
    budgets: dict[str, int]  # by strategy


class Manifest(Struct, frozen=True):
    """What the latest command asked for. Other runs may lie in the folder."""

    version: int
    name: str
    description: str
    strategies: tuple[str, ...]
    problems: tuple[ProblemPlan, ...]
    seeds: tuple[int, ...]
    baseline: str
    parallel: int  # the most runs that have ever been under way at once

    def runs(self) -> Iterator[tuple[Key, int]]:
        """Each run with its budget, seed by seed, so that the finished part of a study is balanced."""
        for seed in self.seeds:
            for problem in self.problems:
                for strategy in self.strategies:
                    yield Key(problem.label, strategy, seed), problem.budgets[strategy]


class Record(Struct, frozen=True, array_like=True):
    """All that a study needs from one run's journal."""

    stamp: tuple[int, int]  # the journal's size and time of change
    identity: str
    model: str
    samples: int
    stopped: str | None
    cap: float | None  # the value of the cap that stopped it
    seconds: float
    tokens: int
    cost: float
    chains: int
    gains: list[tuple[int, float]]  # each sample that beat the best of its chain, with its score
    notices: list[str]
    seed: int

    def finished(self, budget: int) -> bool:
        return self.samples >= budget if self.stopped == "budget" else self.stopped not in UNFINISHED

    def capped_below(self, search: Search) -> bool:
        return self.stopped in CAPS and getattr(search, self.stopped or "") != self.cap


def folder_name(label: str) -> str:
    return re.sub(r"[^\w.=+-]+|^\.", "_", label).encode()[:200].decode(errors="ignore")


def run_path(key: Key) -> str:
    return f"{RUNS}/{folder_name(key.problem)}/{folder_name(key.strategy)}/seed-{key.seed}"


def notice_kind(text: str) -> str:
    """Runs word the same notice with their own counts and examples."""
    return re.sub(r"\d+", "", text.partition(". ")[0])


def is_study(folder: str | os.PathLike[str]) -> bool:
    return os.path.isfile(os.path.join(folder, MANIFEST))


def read_manifest(folder: Path) -> Manifest:
    if not is_study(folder):
        raise InputError(f"{folder}: not a study's folder; it has no {MANIFEST}")
    try:
        manifest = msgspec.json.decode(read_bytes(folder / MANIFEST), type=Manifest)
    except msgspec.DecodeError as error:
        raise InputError(f"{folder / MANIFEST}: damaged, or not a DME study ({error})") from error
    if manifest.version != VERSION:
        raise InputError(f"{folder}: has format {manifest.version} and this release reads {VERSION}")
    return manifest


def write_manifest(folder: Path, manifest: Manifest) -> None:
    write_whole(folder / MANIFEST, msgspec.json.format(msgspec.json.encode(manifest)))


def defining(spec: RunSpec, files: dict[str, str]) -> dict[str, Any]:
    """What must be the same in two runs for them to be repeats of one experiment."""
    problem = spec.problem
    settings = defining_settings(spec) | {"target": spec.search.target, "goal": problem.goal}
    settings |= {"initial": (problem.initial, *problem.more_initial), "holdout": problem.holdout} | {
        f"file {n}": d for n, d in files.items()
    }
    return {key: value for key, value in settings.items() if key != "seed"}


def identity(settings: dict[str, Any]) -> str:
    return hashlib.blake2b(msgspec.json.encode(settings, order="sorted"), digest_size=12).hexdigest()


def read_records(folder: Path, manifest: Manifest) -> dict[Key, Record]:
    """The planned runs that exist. A journal that has not changed since the last call is not opened."""
    cached: dict[str, Record] = {}
    with suppress(OSError, msgspec.DecodeError):
        cached = msgspec.json.decode((folder / _CACHE).read_bytes(), type=dict[str, Record])
    found, changed = {}, False
    for key, _ in manifest.runs():
        path = run_path(key)
        try:
            stat = os.stat(f"{folder}/{path}/{journal_format.FILE_NAME}")
        except (FileNotFoundError, NotADirectoryError):
            continue
        stamp, record = (stat.st_size, stat.st_mtime_ns), cached.get(path)
        if not record or record.stamp != stamp or not record.stopped:
            record, changed = _read_record(folder / path, stamp), True
        found[key] = cached[path] = record
    if changed:
        with suppress(InputError):  # a read-only folder can still be read
            write_whole(folder / _CACHE, msgspec.json.encode(cached))
    return found


def _read_record(run_dir: Path, stamp: tuple[int, int]) -> Record:
    with JournalReader(run_dir) as journal:
        spec, status = journal.spec, journal.status
        return Record(
            stamp,
            identity(defining(spec, journal.origin.files)),
            journal.meta("model", str),
            sum(journal.counts().values()),
            status.stopped,
            getattr(spec.search, status.stopped or "") if status.stopped in CAPS else None,
            status.seconds,
            status.usage.prompt_tokens + status.usage.completion_tokens,
            status.usage.cost,
            spec.search.chains,
            _gains(journal),
            journal.notices,
            spec.search.seed,
        )


def _gains(journal: JournalReader) -> list[tuple[int, float]]:
    """Under noise they end at the confirmed winner."""
    goal, chains, best = journal.spec.problem.goal, journal.spec.search.chains, journal.winner
    by_chain: list[list[tuple[int, float | None]]] = [[] for _ in range(chains)]
    for number, score in journal.scores():
        by_chain[max(number, 0) % chains].append((max(number, 0), score))
    winner = replace(best, id=max(best.id, 0)) if best and best.interval else None
    return sorted(gain for scores in by_chain for gain in records(goal, scores, winner))
