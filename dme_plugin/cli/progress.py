"""The live display of a run, on stderr."""

import threading
import time
from datetime import timedelta

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from ..observer import Observer, Progress
from .terminal import harmless, warn

_LOG_SECONDS = 10.0


class ProgressDisplay(Observer):
    """Redraws on a terminal; in a log, prints a line now and then."""

    def __init__(self) -> None:
        self._console = Console(stderr=True)
        self._live: Live | None = None
        self._finished = threading.Event()
        self.progress: Progress | None = None

    def on_start(self, progress: Progress) -> None:
        self.progress = progress
        self._began = time.monotonic()
        self._earlier = progress.samples
        warn(_plan(progress))
        if progress.samples >= progress.spec.search.samples:
            warn("The budget is spent. Raise --samples to go on.")
        elif progress.samples:
            warn(f"Going on from {progress.samples:,} samples")
        if self._console.is_terminal:
            self._live = Live(get_renderable=self._draw, console=self._console, transient=True, redirect_stdout=False)
            self._live.start()
        else:
            threading.Thread(target=self._log, daemon=True).start()

    def on_finish(self) -> None:
        self._finished.set()
        if self._live:
            self._live.stop()

    def _log(self) -> None:
        """On a clock of its own, as one step may take minutes. A line that says nothing new is left out."""
        said = None
        while not self._finished.wait(_LOG_SECONDS):
            lines = self._lines()
            if (news := (lines[0].partition("/")[0], *lines[1:])) != said:
                said = news
                warn(" | ".join(lines))

    def _draw(self) -> RenderableType:
        assert self.progress
        bar = ProgressBar(self.progress.spec.search.samples, self.progress.samples, width=60)
        return Group(bar, Text(), *(Text(harmless(line), no_wrap=True, overflow="ellipsis") for line in self._lines()))

    def _lines(self) -> list[str]:
        progress = self.progress
        assert progress
        counts = dict(progress.counts)  # the loop's thread may be adding to it
        done, budget, best = sum(counts.values()), progress.spec.search.samples, progress.best
        rate = (done - self._earlier) / max(time.monotonic() - self._began, 1e-3)
        left = timedelta(seconds=round((budget - done) / rate)) if rate else "unknown"
        failures = ", ".join(f"{status} {n:,}" for status, n in counts.items() if status not in ("ok", "instruction"))
        tokens = progress.usage.prompt_tokens + progress.usage.completion_tokens
        return [
            f"{done:,}/{budget:,} samples, {rate:.3g}/s, time left {left}"
            + (f", {tokens:,} tokens" if tokens else "")
            + (f", ${progress.usage.cost:.4f}" if progress.usage.cost else ""),
            f"best {best.score:.10g}: {' '.join(best.text[:60].split())}" if best else "best: none yet",
            f"failures: {failures or 'none'}",
            _activity(progress),
        ]


def _activity(progress: Progress) -> str:
    if progress.confirming:
        return "measuring the best"
    arriving = f" ({progress.arriving:,} tokens so far)" if progress.arriving else ""
    parts = [f"{progress.sampling} being sampled{arriving}"] * bool(progress.sampling)
    parts += [f"{progress.evaluating} being evaluated"] * bool(progress.evaluating)
    return ", ".join(parts) or "between steps"


def _plan(progress: Progress) -> str:
    spec, search = progress.spec, progress.spec.search
    chains, steps = (f"{n} {noun}{'s' * (n > 1)}" for n, noun in ((search.chains, "chain"), (search.steps, "step")))
    shape = f"{chains} x {steps} x {search.batch} a batch, " * progress.in_batches
    plan = f"{spec.problem.name}: {spec.strategy.kind}, {shape}up to {search.samples:,} samples"
    return f"{plan}\nRecording in {progress.run_dir}"
