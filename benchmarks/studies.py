"""How long a study of 3,000 finished runs takes to read, beside `dme show` on each, and what it adds to a run.

`studies.py coverage [TRIALS]` instead counts how often each 95% interval holds the truth, in made-up studies.
"""

import shutil
import sys
import tempfile
import time
from itertools import product
from pathlib import Path
from statistics import fmean

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import dme_plugin
from dme_plugin.blocking import blocking
from dme_plugin.studies.definition import read_study
from dme_plugin.studies.results import load_study
from dme_plugin.studies.runner import Watcher, run_study
from tests.studies import simulation

STUDY = {
    "strategies": ["best-of-n", "one-comma-n", "archive"],
    "problems": ["clock_time", "hex_colour", "signed_decimal", "version_number"],
    "settings": {"model": "edit/regex", "samples": 1024},
}
MADE, SEEDS = 3, 250


def seconds(work):
    started = time.process_time()
    work()
    return time.process_time() - started


def study(folder, seeds):
    blocking(run_study(read_study(STUDY, {"seeds": seeds}), folder, Watcher()))


def one_by_one(runs, folder):
    for each in runs:
        settings = {"strategy": each.strategy, "seed": each.run_seed, **STUDY["settings"]}
        dme_plugin.run(each.problem, out=folder / each.path, **settings)


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "study")
        study(Path(scratch, "warm-up"), 1)
        together = seconds(lambda: study(folder, MADE))
        runs = load_study(folder).runs
        apart = seconds(lambda: one_by_one(runs, Path(scratch, "apart")))
        print(f"{len(runs)} runs: {together:.2f} CPU s as a study, {apart:.2f} one by one ({together / apart:.2f}x)")
        for cell in folder.glob("runs/*/*"):
            for seed in range(MADE, SEEDS):
                shutil.copytree(cell / f"seed-{seed % MADE}", cell / f"seed-{seed}")
        paths = list(folder.glob("runs/*/*/*"))
        shown = seconds(lambda: [dme_plugin.show(path) for path in paths])
        first, again = (seconds(lambda: study(folder, SEEDS)) for _ in range(2))
        loaded = seconds(lambda: load_study(folder))
        print(f"{len(paths):,} finished runs: `show` on each {shown:.2f} CPU s")
        print(f"  finding nothing left to run: {first:.2f} the first time, then {again:.2f}")
        print(f"  every statistic: {loaded:.2f} ({shown / loaded:.1f}x as fast as `show` on each; target: above 1x)")


def coverage(trials=1000):
    """A dash is an interval that under a fifth of the studies show. Target: 95%, and 5% of false verdicts."""
    print(f"Coverage in % of {trials:,} studies, at 1, 2, 3, 5, 10 and 30 seeds")
    for (name, shape), problems in product(simulation.SHAPES.items(), (1, 5)):
        print(f"{name}, {problems} problem{'s' * (problems > 1)}", flush=True)
        cells = [simulation.coverage(shape, problems, seeds, trials) for seeds in (1, 2, 3, 5, 10, 30)]
        for result in sorted({result for cell in cells for result in cell}):
            shown = (f"{100 * fmean(cell[result]):.1f}" if len(cell[result]) > trials / 5 else "-" for cell in cells)
            print(f"  {result:18}", *(f"{each:>6}" for each in shown))
        wrong = (simulation.verdicts(shape, problems, seeds, trials, lead=0) for seeds in (10, 30))
        print(f"  {'false verdicts':46}", *(f"{100 * share:6.1f}" for share in wrong))


if __name__ == "__main__":
    coverage(*map(int, sys.argv[2:])) if sys.argv[1:2] == ["coverage"] else main()
