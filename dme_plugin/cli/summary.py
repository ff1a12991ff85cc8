"""Prints a run's result."""

import shlex
from collections.abc import Callable, Sequence
from pathlib import Path

from ..journal.best import Best
from ..journal.result import Result, show
from ..journal.stops import describe_stop
from ..observer import Observer
from ..seams.model import Usage
from .progress import ProgressDisplay
from .terminal import INTERRUPTED, leave, say, say_json, stdout_reserved, warn


def print_result(result: Result, *, as_json: bool) -> None:
    if as_json:
        say_json(result)
        return
    usage, stopped = result.usage, describe_stop(result.stopped)
    rows = {
        "Run": f"{result.problem}, {result.strategy} on {result.model}",
        "Folder": str(result.run_dir),
        "Samples": f"{result.samples:,} of {result.budget:,} in {result.seconds:.1f} s; {stopped}",
        "Outcomes": ", ".join(f"{status} {n:,}" for status, n in result.counts.items()) or "none",
    }
    if usage != Usage():
        cost = f"; ${usage.cost:.4f}" if usage.cost else ""
        rows["Tokens"] = f"{usage.prompt_tokens:,} prompt, {usage.completion_tokens:,} completion{cost}"
    if result.verdict.weights != "unused":
        rows["Weights"] = "; ".join([result.verdict.weights, *result.verdict.notes])
    if result.references:
        rows["Compare"] = "\n".join(f"{value!r} {label}" for label, value in result.references.items())
    if changes := [change.describe() for change in result.changes if change.restart]:
        rows["Changes"] = "\n".join(changes)
    rows |= _best_rows(result, result.best) if result.best else {"Best": "no valid candidate"}
    for label, text in rows.items():
        say(f"{label:10}" + text.replace("\n", f"\n{'':10}"))
    if result.best:
        say(f"\n{result.best.text.rstrip()}")


def _best_rows(result: Result, best: Best) -> dict[str, str]:
    rows = {}
    if result.files:
        folder = shlex.quote(str(result.run_dir))
        scripts = [f"python {folder}/{name}" for name in result.files[1:] if name.endswith(".py")]
        rows["Files"] = ", ".join(result.files)
        rows["Rerun"] = "\n".join([f"dme eval {folder}", *scripts[:1]])
    if "best.patch" in result.files:
        command = f"git apply {shlex.quote(str(result.run_dir))}/best.patch, in the problem's folder"
        rows["Apply"] = command if best.text else "nothing"
    if best.metrics:
        rows["Metrics"] = ", ".join(f"{name} {value:.6g}" for name, value in best.metrics.items())
        rows["Metrics"] += " (of one evaluation)" * bool(best.interval)
    if best.start and best.id > 0:
        rows["Start"] = best.start.describe()
    rows["Best"] = "\n".join(filter(None, [f"{best.measured.describe()} (sample {best.id})", best.caveat()]))
    return rows


def follow(search: Callable[[Sequence[Observer]], Result], *, as_json: bool) -> None:
    """Run a search under the progress display, print its result however it ends, and exit."""
    display = ProgressDisplay()
    try:
        with stdout_reserved():
            result = search([display])
    except KeyboardInterrupt:
        if display.progress:
            _interrupted(display.progress.run_dir, as_json)
        leave(INTERRUPTED)
    print_result(result, as_json=as_json)
    leave(0 if result.best else 1)


def _interrupted(run_dir: Path, as_json: bool) -> None:
    print_result(show(run_dir), as_json=as_json)
    warn(f"Interrupted. Go on with: dme resume {shlex.quote(str(run_dir))}")
