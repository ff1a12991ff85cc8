"""Reads a study's folder into its results."""

from collections import Counter
from collections.abc import Iterable
from os import PathLike
from pathlib import Path

from msgspec import Struct

from ..errors import InputError, suggest
from ..journal.stops import describe_stop
from ..seams.strategy import SIGN, Goal
from .folder import Key, Manifest, ProblemPlan, Record, notice_kind, read_manifest, read_records, run_path
from .grid import Grid, budget_of
from .standings import Lead, Standing, lead, standings


class Run(Struct, frozen=True):
    problem: str
    strategy: str
    seed: int
    path: str  # inside the study's folder
    finished: bool
    stopped: str
    samples: int
    best: float | None
    hit: int | None  # the first sample that reached the target
    seconds: float
    tokens: int
    cost: float
    run_seed: int  # the run's own `--seed`, which comes from the study's seed and the problem's label


class ProblemResults(Struct, frozen=True):
    problem: str
    goal: Goal
    target: float | None
    accuracy: bool
    budget: int
    standings: list[Standing]

    @property
    def average(self) -> str:
        """What `best` and `difference` hold."""
        return "mean" if self.accuracy else "median"


class StudyResults(Struct, frozen=True):
    name: str
    description: str
    folder: Path
    models: list[str]
    baseline: str
    planned: int  # runs
    finished: int
    budgets: list[int]  # where the curves have their values
    standings: list[Standing]  # over all problems; empty until some problem and seed is done by every strategy
    problems: list[ProblemResults]
    runs: list[Run]
    notes: list[str]
    lead: Lead | None  # None with one strategy, or nothing valid


def load_study(folder: str | PathLike[str], baseline: str | None = None) -> StudyResults:
    """The results of a study, live or finished. Nothing is sampled."""
    folder = Path(folder).resolve()
    manifest = read_manifest(folder)
    records, planned = read_records(folder, manifest), dict(manifest.runs())
    finished = {key: record for key, record in records.items() if record.finished(planned[key])}
    grid, plans = Grid(manifest, finished), {problem.label: problem for problem in manifest.problems}
    if (baseline := baseline or manifest.baseline) not in manifest.strategies:
        raise InputError(f"baseline: '{baseline}' is not a strategy's label; {suggest(baseline, manifest.strategies)}")
    if finished and baseline not in grid.strategies:
        baseline = grid.strategies[0]
    overall = standings(grid, grid.problems, baseline, whole=True) if grid.problems else []
    return StudyResults(
        manifest.name,
        manifest.description,
        folder,
        sorted({record.model for record in finished.values()}),
        baseline,
        len(planned),
        len(finished),
        [int(budget) for budget in grid.budgets],
        overall,
        [
            ProblemResults(
                p.label, p.goal, p.target, p.accuracy, budget_of(p), standings(grid, [p], baseline, whole=False)
            )
            for p in grid.problems
        ],
        [_run(key, record, plans[key.problem], key in finished) for key, record in records.items()],
        _notes(manifest, grid, finished) + _notices(finished.values()),
        lead(grid, overall),
    )


def _run(key: Key, record: Record, problem: ProblemPlan, finished: bool) -> Run:
    sign, target = SIGN[problem.goal], problem.target
    best = max((score for _, score in record.gains), key=lambda score: sign * score, default=None)
    hit = next((at for at, score in record.gains if target is not None and sign * (score - target) >= 0), None)
    stopped, spent = record.stopped or "unfinished", (record.seconds, record.tokens, record.cost)
    return Run(*key, run_path(key), finished, stopped, record.samples, best, hit, *spent, record.seed)


def _notes(manifest: Manifest, grid: Grid, finished: dict[Key, Record]) -> list[str]:
    notes = []
    if left_out := len(finished) - len(grid.strategies) * sum(map(len, grid.seeds.values())):
        notes.append(f"Left out until every strategy has done the same problem and seed: {left_out:,} of the runs.")
    if absent := [label for label in manifest.strategies if finished and label not in grid.strategies]:
        notes.append(f"No run has finished for {', '.join(absent)}.")
    if any(len(set(problem.budgets.values())) > 1 for problem in grid.problems):
        notes.append("The strategies' budgets differ, so they are compared at the smallest. Times are for whole runs.")
    if 0 < (aimed := sum(problem.target is not None for problem in grid.problems)) < len(grid.problems):
        notes.append(f"Success is for the problems that have a target: {aimed:,} of {len(grid.problems):,}.")
    if any(problem.target is not None and not problem.accuracy for problem in grid.problems):
        notes.append("A run stops at its target, so a score beyond it counts as the target. runs.csv has the scores.")
    if early := Counter(record.stopped for record in finished.values() if record.stopped not in ("budget", "target")):
        why = ", ".join(f"{describe_stop(reason or '')}: {count:,}" for reason, count in early.items())
        notes.append(f"Some runs ended short of their budget ({why}). They count with the best that they had found.")
    if manifest.parallel > 1:
        notes.append(
            f"Up to {manifest.parallel} runs shared the model and the machine, so a run's time includes waiting for "
            "the others. To compare times, use --parallel 1 in a new folder."
        )
    return notes


def _notices(records: Iterable[Record]) -> list[str]:
    said: dict[str, list[str]] = {}
    for record in records:
        for kind, notice in {notice_kind(notice): notice for notice in record.notices}.items():
            said.setdefault(kind, []).append(notice)
    return [f"In {len(texts):,} of the runs, such as this one: {texts[0]}" for texts in said.values()]
