"""What `submit` costs a program under `warm_start`: 10,000 submissions of 50,000 floats, in the sandbox."""

import statistics
import tempfile
from pathlib import Path

import dme_plugin

COUNT, SIZE, BUDGET, RUNS = 10_000, 50_000, 10.0, 5
PROGRAM = f"""
import time
import numpy as np

def solve():
    value = np.random.default_rng(0).random({SIZE})FORM
    began, began_cpu = time.perf_counter(), time.process_time()
    for step in range({COUNT}):
        value[step] = 0.5
        submit(value)
    return time.perf_counter() - began, time.process_time() - began_cpu
"""


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        (verifier := Path(folder, "score.py")).write_text("def score(times): return times[0], {'cpu': times[1]}")
        evaluator = {"kind": "function", "function": "solve", "verifier": f"{verifier}:score", "warm_start": True}
        for name, form in ("array", ""), ("list", ".tolist()"):
            text = PROGRAM.replace("FORM", form)
            runs = [dme_plugin.evaluate({"prompt": "Submit.", "evaluator": evaluator}, text) for _ in range(RUNS)]
            wall = statistics.median(run.score for run in runs)
            cpu = statistics.median(run.metrics["cpu"] for run in runs)
            print(f"{name}: {wall:.3f} s, {wall / BUDGET:.1%} of {BUDGET:g} s; {cpu:.3f} s of CPU (median of {RUNS})")


if __name__ == "__main__":
    main()
