"""Searches whose prompts are answered through files, by a person or a strong model: DME, and stock OpenEvolve.

    python benchmarks/strong_model.py dme|openevolve TASK FOLDER    # then answer FOLDER/prompts/N.prompt.md
    python benchmarks/strong_model.py curves FOLDER...

A task is a folder of `tasks/`, with 24 samples of 10 s, or for DME a built-in bound, with a warm start and up to 48
samples of 20 s, which stops at its target. `overlap` is `erdos_min_overlap`, which DME runs with a warm start.
"""

import json
import re
import subprocess
import sys
import time
from pathlib import Path

import yaml

import dme_plugin

TASKS, BIN = Path(__file__).with_name("tasks"), Path(sys.executable).parent
SAMPLES, SECONDS = 24, 10
TARGETS = {"first_autocorrelation": 1.5094, "second_autocorrelation": 0.95, "third_autocorrelation": 1.4874}
OVERLAP_RULES = f"""
`find_step_heights()` is called without arguments and must return within {SECONDS} seconds. NumPy is already imported as
`np`. The scoring function is already defined as `score(value)`. The combined_score is 1 - score.
"""


def task_arguments(task, folder):
    if task == "overlap":
        problem = Path(dme_plugin.__file__).parents[1] / "problems/erdos_min_overlap.yaml"
        prompt = yaml.safe_load(problem.read_text())["prompt"] + OVERLAP_RULES
    else:
        prompt = (TASKS / task / "prompt.txt").read_text()
    config = {
        "max_iterations": SAMPLES,
        "llm": {"primary_model": "manual", "manual_mode": True, "timeout": 86_400},
        "prompt": {"system_message": prompt},
        "evaluator": {"timeout": SECONDS},
    }
    (folder / "config.yaml").write_text(json.dumps(config))
    files = TASKS / task / "initial.py", TASKS / task / "evaluator.py"
    return [*files, "--config", folder / "config.yaml", "--output", folder / "run"]


def run_dme(task, folder):
    model = f"manual/{folder / 'prompts'}"
    warm = {"model": model, "strategy": "archive", "warm_start": True, "workers": 2, "out": folder / "run"}
    if task == "overlap":
        dme_plugin.run(
            "erdos_min_overlap", initial=TASKS / task / "initial.py", samples=SAMPLES, timeout=SECONDS, **warm
        )
    elif (TASKS / task).is_dir():
        subprocess.run([BIN / "dme", "openevolve", *task_arguments(task, folder), "--model", model], check=True)
    else:
        dme_plugin.run(task, samples=48, timeout=20, target=TARGETS.get(task), **warm)


def run_openevolve(task, folder):
    """Its own queue of questions is passed through the same files as DME's."""
    queue, prompts, asked = folder / "run/manual_tasks_queue", folder / "prompts", []
    prompts.mkdir()
    with subprocess.Popen([BIN / "openevolve-run", *task_arguments(task, folder)]) as process:
        while process.poll() is None:
            for file in sorted({*queue.glob("[!.]*.json")} - {*queue.glob("*.answer.json"), *asked}):
                asked.append(file)
                turns = [
                    f"# {each['role'].capitalize()}\n\n{each['content']}"
                    for each in json.loads(file.read_text())["messages"]
                ]
                (prompts / ".new").write_text("\n\n".join(turns) + "\n")
                (prompts / ".new").rename(prompts / f"{len(asked)}.prompt.md")
            for number, file in enumerate(asked, 1):
                reply, answer = prompts / f"{number}.reply.md", file.with_suffix(".answer.json")
                if not answer.exists() and reply.exists() and time.time() - reply.stat().st_mtime > 1:
                    answer.write_text(json.dumps({"answer": reply.read_text()}))
            time.sleep(0.2)


def records(run):
    """Each sample that set a record, with its score."""
    if (run / "journal.sqlite").exists():
        sign = -1 if dme_plugin.JournalReader(run).spec.problem.goal == "minimize" else 1
        scores = [(row["id"], row["score"]) for row in dme_plugin.export(run) if row["score"] is not None]
    else:
        log = "".join(file.read_text() for file in run.glob("logs/*.log"))
        results = re.findall(r"Iteration (\d+): Program .*\n.*Metrics: combined_score=([\d.]+)", log)
        sign, scores = 1, [(int(number), float(score)) for number, score in results]  # its log has four decimals
    found = []
    for number, score in scores:
        if not found or sign * score > sign * found[-1][1]:
            found.append((number, score))
    return found


if __name__ == "__main__":
    if sys.argv[1] == "curves":
        for name in sys.argv[2:]:
            print(name, ", ".join(f"{number}: {score:.7g}" for number, score in records(Path(name, "run"))))
    else:
        (home := Path(sys.argv[3]).resolve()).mkdir(parents=True)
        {"dme": run_dme, "openevolve": run_openevolve}[sys.argv[1]](sys.argv[2], home)
