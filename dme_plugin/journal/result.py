"""A run's state as users see it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from msgspec import Struct

from ..seams.model import Usage
from .best import Best
from .format import Change, Evaluation, Exactness, Sample
from .lock import is_live
from .reader import JournalReader


class Result(Struct, frozen=True):
    run_dir: Path
    problem: str
    strategy: str
    model: str
    samples: int
    budget: int
    best: Best | None
    stopped: str  # budget, target, max_time, max_cost, max_total_tokens, interrupted, error, running...
    counts: dict[str, int]
    usage: Usage
    seconds: float
    verdict: Exactness
    references: dict[str, float]
    notices: list[str]
    changes: list[Change]
    files: list[str]  # in `run_dir`: the best candidate, then its construction and what runs it

    def draws(self) -> list[Sample]:
        """The chains' states, step by step: many good answers, where `best` is one."""
        with JournalReader(self.run_dir) as journal:
            return list(journal.draws())


def summarize(journal: JournalReader) -> Result:
    spec, status, counts = journal.spec, journal.status, journal.counts()
    return Result(
        run_dir=journal.run_dir.resolve(),
        problem=spec.problem.name,
        strategy=spec.strategy.kind,
        model=journal.meta("model", str),
        samples=sum(counts.values()),
        budget=spec.search.samples,
        best=journal.winner,
        stopped=status.stopped or ("running" if is_live(journal.run_dir) else "interrupted"),
        counts=counts,
        usage=status.usage,
        seconds=status.seconds,
        verdict=journal.verdict,
        references=spec.problem.references,
        notices=journal.notices,
        changes=journal.changes,
        files=journal.files,
    )


def show(run_dir: str | PathLike[str]) -> Result:
    """The state of a run, live or finished."""
    with JournalReader(run_dir) as journal:
        return summarize(journal)


def export(run_dir: str | PathLike[str], *, draws: bool = False) -> Iterator[dict[str, Any]]:
    """Every sample of a run as JSON data, with the terms of its weight; or the chains' draws."""
    with JournalReader(run_dir) as journal:
        models, later = journal.models(), defaultdict(list)
        for evaluation in journal.later_evaluations():
            later[evaluation.sample].append(evaluation)

        def record(sample: Sample) -> dict[str, Any]:
            return (
                _record(sample)
                | _costs(journal, sample, later.get(sample.id, ()))
                | {"model": models.get(sample.prompt)}
            )

        if draws:
            yield from map(record, journal.draws())
            return
        events = list(journal.steps())
        moves: dict[int | None, str] = {asked.request: asked.move for asked, _ in events if asked.move}
        selections = [told.selection for _, told in events if told.selection]
        weights = {weight.id: weight for selection in selections for weight in selection.weights}
        chosen = {selection.state for selection in selections}
        for sample in journal.samples():
            weight = weights.get(sample.id)
            terms = weight and {"reward": weight.reward, "rarity": weight.rarity, "prior": weight.prior}
            yield record(sample) | {"weight": terms, "chosen": sample.id in chosen, "move": moves.get(sample.request)}


def _record(sample: Sample) -> dict[str, Any]:
    proposal, outcome = sample.proposal, sample.outcome
    return {
        "id": sample.id,
        "parent": sample.parent,
        "chain": sample.chain,
        "step": sample.step,
        "status": sample.status,
        "score": sample.score,
        "text": sample.text,
        "logprob": proposal.logprob,
        "tokens": proposal.tokens,
        "terminated": proposal.terminated,
        "span": proposal.span,
        "reply": proposal.reply,
        "feedback": outcome.feedback if outcome else "",
        "cases": outcome and outcome.cases,
        "details": outcome and outcome.details,
        "metrics": outcome and outcome.metrics,
        "repeat": sample.repeat,
        "turns": proposal.turns,
        "evaluations": proposal.evaluations,
        "seconds": sample.seconds,
    }


def _costs(journal: JournalReader, sample: Sample, later: Sequence[Evaluation]) -> dict[str, Any]:
    """Null where it is not known: a run of format 1 recorded only its totals."""
    usage, first = sample.proposal.usage, sample.outcome
    if sample.first is not None and sample.first != sample.evaluation:
        first = journal.outcome(sample.first)
    unevaluated = sample.repeat or sample.proposal.failure or sample.status == "too_long"
    seconds = [0.0 if unevaluated else first.seconds if first else None, *(each.outcome.seconds for each in later)]
    return {
        "usage": usage and {"prompt_tokens": usage.prompt_tokens, "completion_tokens": usage.completion_tokens},
        "cost": usage and usage.cost,
        "evaluation_seconds": None if seconds[0] is None else sum(filter(None, seconds), 0.0),
        "again": [
            {"purpose": each.purpose} | {key: getattr(each.outcome, key) for key in ("status", "score", "seconds")}
            for each in later
        ],
    }
