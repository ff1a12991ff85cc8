"""The gradient-free strategies on RegexEval with the edit model: how many samples `archive` needs to match `dme`.

`--data` is a folder with RegexEval.json and regex-hard-ids.json, the 77 tasks that set `archive`'s constants.
`--held-out` takes tasks outside that list. `--check` compares this script's driver with the full loop.
Intervals are 95%, by bootstrap over tasks.
"""

import argparse
import json
import re
import signal
import tempfile
import warnings
from functools import cache
from pathlib import Path
from random import Random

import numpy as np
from ask_tell import search

import dme_plugin
from dme_plugin.models.edit import ALPHABETS, EditModel, EditSettings

IN_FLIGHT = 64
MAX_LENGTH = 32  # about the paper's 16 tokens; with no cap, 1/p leads `dme` to ever longer texts
PRIOR = {"length_prior": True, "vocabulary": len(set(ALPHABETS["regex"])) + 1}
STRATEGIES = {
    "archive": {"name": "archive", "batch": 8},
    "dme": {"name": "dme", "batch": 64},
    "dme+prior": {"name": "dme", "batch": 64, **PRIOR},
    "one-comma-n": {"name": "one-comma-n", "batch": 64},
    "one-plus-n": {"name": "one-plus-n", "batch": 64},
    "best-of-n": {"name": "best-of-n", "batch": 64},
    "scs": {"name": "scs", "batch": 64},
    "i-sir": {"name": "i-sir", "batch": 64},
    "metropolis-hastings": {"name": "metropolis-hastings", "batch": 1},
}
MODEL = EditModel(EditSettings(), dme_plugin.ModelContext("regex"))


def _too_slow(*_):
    raise TimeoutError


class RegexTask:
    """The edit model, and the regex evaluator's rule without its worker process."""

    goal = "maximize"

    def __init__(self, record):
        self.record = record
        self._examples = [(text, key == "matches") for key in ("matches", "non_matches") for text in record[key]]
        self.evaluate = cache(self._evaluate)

    def propose(self, rng, parent):
        return MODEL.splice(parent).sample(rng, parent)

    def logprob(self, parent, text):
        return MODEL.splice(parent).logprob(parent, text)

    def _evaluate(self, text):
        if not 0 < len(text) <= MAX_LENGTH:
            return None, None
        try:
            signal.setitimer(signal.ITIMER_PROF, 0.1)
            find = re.compile(text).search
            cases = tuple([1.0 if (find(example) is not None) is wanted else 0.0 for example, wanted in self._examples])
        except Exception:
            return None, None
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
        return sum(cases) / len(cases), cases


def best_so_far(task, strategy, samples, seed):
    """The best accuracy after each sample."""
    scores = np.zeros(samples)
    for child in search(task, samples, IN_FLIGHT, f"{task.record['id']}/{seed}", beta=1000, **STRATEGIES[strategy]):
        scores[child.id - 1] = child.score or 0.0
        if child.score == 1:
            break
    return np.maximum.accumulate(scores)


def resamples(tasks):
    """Bootstrap weights, a row for each resample."""
    return np.random.default_rng(0).multinomial(tasks, [1 / tasks] * tasks, size=2000) / tasks


def interval(estimate, replicates, form):
    low, high = np.quantile(replicates, [0.025, 0.975], method="nearest")
    return f"{estimate:{form}} ({low:{form}} to {high:{form}})"


def mean_interval(by_task, form):
    return interval(by_task.mean(), resamples(len(by_task)) @ by_task, form)


def ratio(ours, theirs):
    """The samples by which `theirs` first reached its final level, over those by which `ours` did; 0 if never."""

    def once(weights):
        level = weights @ theirs[:, -1] - 1e-12
        first, reached = (np.flatnonzero(weights @ curves >= level) for curves in (theirs, ours))
        return (first[0] + 1) / (reached[0] + 1) if len(reached) else 0.0

    if not theirs[:, -1].any():
        return "undefined"
    return interval(once(np.full(len(ours), 1 / len(ours))), [once(row) for row in resamples(len(ours))], ".1f")


def compare(records, strategies, samples, seeds):
    solved, accuracy = ({name: np.zeros((len(records), samples)) for name in strategies} for _ in range(2))
    for row, record in enumerate(records):
        task = RegexTask(record)
        for name in strategies:
            curves = np.array([best_so_far(task, name, samples, seed) for seed in range(seeds)])
            solved[name][row], accuracy[name][row] = (curves == 1).mean(axis=0), curves.mean(axis=0)
    print(f"{len(records)} tasks x {seeds} seeds, {samples} samples. Solved at 1/4, 1/2 and all of the budget:")
    for name in strategies:
        early = "  ".join(f"{solved[name][:, samples // part - 1].mean():5.1%}" for part in (4, 2))
        final, best = mean_interval(solved[name][:, -1], ".1%"), mean_interval(accuracy[name][:, -1], ".3f")
        print(f"  {name:20} {early}  {final:24} best accuracy {best}")
    for name in strategies if "archive" in strategies else ():
        if name.startswith(("dme", "one-comma-n")):
            gap = mean_interval(100 * (solved["archive"] - solved[name])[:, -1], "+.1f")
            print(f"archive against {name}: {gap} points solved. Times fewer samples to match its")
            print(f"  final rate {ratio(solved['archive'], solved[name])}{', target 2' * (name == 'dme+prior')}")
            print(f"  final best accuracy {ratio(accuracy['archive'], accuracy[name])}")


def full_loop(task, strategy, samples, seed):
    """The best accuracy of a real run, whose every score must equal this script's."""
    examples = {key: task.record[key] for key in ("matches", "non_matches")}
    settings = {"beta": 1000, "max_length": MAX_LENGTH, "concurrency": IN_FLIGHT, **STRATEGIES[strategy]}
    problem = {"name": "check", "prompt": "Match.", "evaluator": {"kind": "regex", **examples}}
    with tempfile.TemporaryDirectory() as folder:
        settings |= {"strategy": settings.pop("name"), "out": Path(folder, "run")}
        result = dme_plugin.run(problem, model="edit/regex", samples=samples, seed=seed, **settings)
        for row in dme_plugin.export(result.run_dir):
            assert row["status"] == "timeout" or row["score"] == task.evaluate(row["text"])[0], row
    return result.best.score


def check(records, strategies, samples, seeds):
    for name in strategies:
        gaps = [
            np.mean([full_loop(task, name, samples, seed) - best_so_far(task, name, samples, seed)[-1] for seed in own])
            for row, task in enumerate(map(RegexTask, records))
            for own in [range(row * seeds, (row + 1) * seeds)]
        ]
        print(f"{name}: best accuracy, full loop less this driver: {mean_interval(np.array(gaps), '+.3f')}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path(__file__).resolve().parents[2] / "shared/data")
    parser.add_argument("--tasks", type=int, default=20, help="how many, drawn with a fixed seed")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--samples", type=int, default=10_240)
    parser.add_argument("--strategies", nargs="+", choices=STRATEGIES, default=list(STRATEGIES))
    parser.add_argument("--held-out", action="store_true")
    parser.add_argument("--check", action="store_true")
    options = parser.parse_args()
    if not (options.data / "RegexEval.json").is_file():
        parser.error(f"--data: {options.data} has no RegexEval.json")
    records, hard = (
        json.loads((options.data / name).read_bytes()) for name in ("RegexEval.json", "regex-hard-ids.json")
    )
    records = [record for record in records if (record["id"] in hard) != options.held_out]
    Random(0).shuffle(records)
    warnings.simplefilter("ignore")
    signal.signal(signal.SIGPROF, _too_slow)
    (check if options.check else compare)(records[: options.tasks], options.strategies, options.samples, options.seeds)


if __name__ == "__main__":
    main()
