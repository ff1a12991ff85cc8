"""A study's results in words and rows of text, for a terminal or a page."""

from collections.abc import Callable
from typing import NamedTuple

from .results import ProblemResults, StudyResults
from .standings import Lead, Standing, Versus
from .statistics import FEWEST, Estimate


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def tables(results: StudyResults) -> list[Table]:
    """Columns with nothing in them are left out. Problems on different scales each get their own rows."""
    if not results.standings:
        return []
    budget, count = results.budgets[-1], len(results.problems)
    found = [
        _table(
            f"After {budget:,} samples, on {count:,} problem{'s' * (count > 1)}",
            [_alone(row, results.problems[0].average) for row in results.standings],
        ),
        _table(f"Against {results.baseline}", _against(results)),
    ]
    if results.standings[0].best is None:
        rows = [
            {"Problem": f"{problem.problem} ({problem.goal[:3]})"} | _on_problem(row, problem)
            for problem in results.problems
            for row in problem.standings
        ]
        averages = " or ".join(sorted({problem.average for problem in results.problems}))
        found.append(_table(f"As scales differ, the {averages} on each problem", rows))
    return [table for table in found if table.rows]


def findings(results: StudyResults) -> list[str]:
    """Who won, then how each strategy compares with the baseline and why, in plain sentences."""
    if results.standings and not any(row.valid for row in results.standings):
        return ["No run found a valid candidate."]
    groups: dict[str, list[str]] = {}
    for row in results.standings:
        if row.versus:
            groups.setdefault(_comparison(row.versus, results.baseline), []).append(row.strategy)
    sentences = [_winner(results.lead)] if results.lead else []
    sentences += [f"{_listed(labels)} {comparison}." for comparison, labels in groups.items()]
    rates = [row.success.value for row in results.standings if row.success]
    return sentences + ["No run reached its target."] * (bool(rates) and not any(rates)) + _missing_intervals(results)


def _missing_intervals(results: StudyResults) -> list[str]:
    sentences = []
    if any(not problem.accuracy and problem.standings[0].runs < FEWEST for problem in results.problems):
        sentences.append(f"Medians have no interval, as a 95% one takes {FEWEST} seeds.")
    needed = [row.versus.samples_to_match for row in results.standings if row.versus]
    if any(each and each.low is None for each in needed):
        sentences.append("Samples to match have no interval where it would hold every budget tried, or none.")
    return sentences


def _winner(lead: Lead) -> str:
    if not lead.close:
        return f"{lead.strategy} won: it found better scores than every other strategy, by more than noise explains."
    if lead.close == lead.tied:
        return f"There is no winner: {_listed([lead.strategy, *lead.tied])} tied for the lead."
    return f"There is no clear winner: {lead.strategy} leads, but its lead over {_listed(lead.close)} may be noise."


def _comparison(versus: Versus, baseline: str) -> str:
    if versus.verdict != "within noise":
        size = versus.difference or Estimate(None)
        unsure = size.low is not None and size.high is not None and size.low <= 0 <= size.high
        caveat = ", though the size of the difference is uncertain" * unsure
        return f"found {versus.verdict} scores than {baseline}, by more than noise explains{caveat}"
    if not (untied := versus.won + versus.lost):
        return f"tied with {baseline} in every run"
    if untied < FEWEST:
        why = f"only {untied} of the paired runs did not tie, and it takes {FEWEST}. Add seeds"
    else:
        why = f"{versus.won:,} won and {versus.lost:,} lost among the paired runs could be chance"
    return f"cannot be told from {baseline}: {why}"


def _listed(labels: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(labels[:-1]), labels[-1]]))


def _table(title: str, rows: list[dict[str, str]]) -> Table:
    header = [name for name in (rows[0] if rows else ()) if any(row[name] for row in rows)]
    if any(" (" in cell for row in rows for name, cell in row.items() if name not in ("Strategy", "Problem")):
        title += ", with 95% intervals"
    return Table(title, header, [[row[name] for name in header] for row in rows])


def _interval(estimate: Estimate | None, form: Callable[[float], str], unknown: str = "") -> str:
    if estimate is None:
        return ""
    value, low, high = (
        unknown if each is None else form(each) for each in (estimate.value, estimate.low, estimate.high)
    )
    return value if estimate.low is estimate.high is None else f"{value} ({low} to {high})"


def _score(estimate: Estimate | None, sign: str = "") -> str:
    """Enough digits to tell the limits apart."""
    limits = {estimate.value, estimate.low, estimate.high} - {None} if estimate else set()
    digits = next(
        (n for n in range(3 if sign else 4, 10) if len({f"{x:.{n - 1}g}" for x in limits}) == len(limits)), 10
    )
    return _interval(estimate, lambda value: f"{value + 0.0:{sign}.{digits if len(limits) > 1 else 7}g}", "unknown")


def _alone(row: Standing, average: str) -> dict[str, str]:
    return {
        "Strategy": row.strategy,
        "Runs": f"{row.runs:,}",
        "Nothing valid": f"{row.runs - row.valid:,}" if row.valid < row.runs else "",
        "Success %": _interval(row.success, lambda value: f"{100 * value:.1f}"),
        f"{average.capitalize()} best score": _score(row.best),
        "Rank": f"{row.rank:.2f}",
        "s/run": f"{row.seconds:,.{2 if row.seconds < 100 else 0}f}",
        "$/run": f"{row.cost:.4f}" if row.cost else "",
    }


def _against(results: StudyResults) -> list[dict[str, str]]:
    def cells(label: str, versus: Versus, samples: Estimate | None, *, itself: bool = False) -> dict[str, str]:
        return {
            "Strategy": label,
            "Won-tied-lost": "" if itself else f"{versus.won}-{versus.tied}-{versus.lost}",
            "Difference in best": "" if itself else _score(versus.difference, "+"),
            "P(improvement)": "" if itself else _interval(versus.improvement, "{:.2f}".format),
            f"Samples to match its {versus.matched}": _interval(samples, "{:,.0f}".format, f">{results.budgets[-1]:,}"),
        }

    others = [(row.strategy, row.versus) for row in results.standings if row.versus]
    rows = [cells(label, versus, versus.samples_to_match) for label, versus in others]
    return rows + [cells(f"{results.baseline} itself", v, v.baseline_samples, itself=True) for _, v in others[:1]]


def _on_problem(row: Standing, problem: ProblemResults) -> dict[str, str]:
    alone, versus = _alone(row, problem.average), row.versus
    return {name: alone[name] for name in ("Strategy", "Nothing valid")} | {
        "Best score": _score(row.best),
        "Difference": _score(versus.difference, "+") if versus else "",
        "Verdict": versus.verdict if versus else "",
    }
