"""A run's page."""

from functools import partial
from itertools import chain
from pathlib import Path
from statistics import fmean, median

from ..journal.outline import OutlineReader
from . import tallies
from .advice import advise
from .charts import REFERENCE_COLOURS, diagnostic_charts, progress_chart
from .draw import draw_best
from .failures import failures, meanings
from .history import History, read_history
from .index import pack_index
from .lineage import trace_lineage
from .page import render
from .settings import revision, shown_settings
from .svg import plot_style
from .texts import Texts, by_priority, pack_texts

MOST_BYTES = 9_800_000


def run_page(run_dir: Path, *, next_in: float = 0) -> bytes:
    with OutlineReader(run_dir) as journal:
        history = read_history(journal)
        best = journal.sample(history.result.best.id) if history.result.best else None
        with plot_style():
            progress, charts = progress_chart(history), diagnostic_charts(history)
        lineage, failed = trace_lineage(history), failures(history)
        groups = by_priority(
            history,
            [history.examples[each.status] for each in failed] + [c.samples[0] for each in failed for c in each.causes],
            [n for step in lineage for n in (step.entry.id, step.entry.parent) if n in history.entries]
            + list(progress.samples if progress else ()),
        )
        listed = sorted(chain.from_iterable(groups))
        page = partial(
            render,
            "run.jinja",
            next_in=next_in,
            history=history,
            progress=progress,
            reference_colours=REFERENCE_COLOURS,
            charts=charts,
            drawn=best and draw_best(journal, best),
            advice=advise(history),
            weights=_weights(history),
            lineage=lineage,
            failures=failed,
            meanings=meanings(history),
            spending=tallies.by_outcome(history),
            moves=tallies.by_move(history),
            models=tallies.by_model(history),
            reruns=tallies.RERUNS,
            settings=shown_settings(history.spec),
            revisions=list(map(revision, history.result.changes)),
            listed=len(listed),
            index=pack_index(history, failed, listed, next((each.suffix for each in run_dir.glob("best.*")), ".txt")),
        )
        return page(texts=pack_texts(journal, history, groups, MOST_BYTES - len(page(texts=Texts()))))


def _weights(history: History) -> dict[str, float] | None:
    if not (choices := history.choices):
        return None
    return {
        "steps": len(choices),
        "ess": fmean(choice.ess for choice in choices),
        "children": fmean(choice.children for choice in choices),
        "passed_over": sum(choice.passed_over for choice in choices),
        "tied": sum(choice.tied for choice in choices),
        "uses_rarity": any(choice.rarity for choice in choices),
        **{term: median(getattr(choice, term) for choice in choices) for term in ("reward", "rarity", "prior")},
    }
