"""Runs the best program as the search did, prints its score, and saves its value as run_best.json.

There is no sandbox here: the program can do whatever you can, so read it first.
"""

import builtins
import importlib
import inspect
import json
import multiprocessing
import os
import pickle
import runpy
import signal
import sys
import tempfile
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

PLAN: dict[str, Any] = {}
HERE = Path(__file__).resolve().parent


@cache
def verifier() -> Any:
    source, name = PLAN["verifier"]
    if not source.endswith(".py"):
        sys.path.append(str(HERE / "bounds.zip"))
        return getattr(importlib.import_module(source), name)
    file = Path(source) if os.path.exists(source) else HERE / os.path.basename(source)
    sys.path.append(str(file.parent))
    return runpy.run_path(str(file))[name]


def score_of(value: Any) -> Any:
    result = verifier()(value)
    if isinstance(result, dict):
        return result.get("score", result.get("combined_score"))
    return result[0] if isinstance(result, tuple) else result


def save(name: str, value: Any) -> None:
    with tempfile.NamedTemporaryFile(dir=os.environ["RUN_BEST_FOLDER"], suffix=".part", delete=False) as file:
        pickle.dump(value, file)
    os.replace(file.name, os.path.join(os.environ["RUN_BEST_FOLDER"], name))


def submit(value: Any) -> None:
    if value is not None:
        save("submitted", value)


def time_left() -> float:
    return max(0.0, float(os.environ["RUN_BEST_DEADLINE"]) - time.time())


_best = [-float("inf")]


def score(value: Any) -> Any:
    result = score_of(value)
    if PLAN["warm_start"] and PLAN["sign"] * result > _best[0]:
        _best[0] = PLAN["sign"] * result
        save(f"best-{os.getpid()}", value)
    return result


def run() -> None:
    os.setpgid(0, 0)
    program = importlib.import_module(Path(PLAN["program"]).stem)
    function, arguments = getattr(program, PLAN["function"]), {}
    if PLAN["warm_start"] and "start" in inspect.signature(function).parameters:
        arguments["start"] = pickle.loads((HERE / PLAN["start"]).read_bytes()) if PLAN["start"] else None
    if (value := function(**arguments)) is not None:
        save("submitted", value)


def main() -> None:
    with suppress(OSError):
        os.chdir(PLAN["folder"])  # where the problem's relative paths start
    with tempfile.TemporaryDirectory() as folder:
        timeout = PLAN["timeout"]
        deadline = time.time() + timeout - min(1.0, 0.03 * timeout)
        os.environ.update(RUN_BEST_FOLDER=folder, RUN_BEST_DEADLINE=str(deadline))
        process = multiprocessing.get_context("fork").Process(target=run)
        process.start()
        assert process.pid
        try:
            process.join(timeout if PLAN["warm_start"] else None)
        finally:
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
        values = [pickle.loads(file.read_bytes()) for file in Path(folder).iterdir() if not file.suffix]
    if not values:
        sys.exit("The program gave no value.")
    scored = []
    for value in values:
        try:
            scored.append((float(score_of(value)), value))
        except Exception as error:
            print(f"A value could not be scored: {error!r}", file=sys.stderr)
    result, value = max(scored, key=lambda pair: PLAN["sign"] * pair[0], default=(None, values[0]))
    text = json.dumps(value, default=lambda odd: odd.tolist() if hasattr(odd, "tolist") else repr(odd))
    (HERE / "run_best.json").write_text(text)
    print(f"score {result!r}; the value is in {HERE / 'run_best.json'}")


if PLAN.get("shared"):  # on import, so that a process which the program spawns has these names too
    vars(builtins).update(score=score, np=importlib.import_module("numpy"))
if PLAN.get("warm_start"):
    vars(builtins).update(submit=submit, time_left=time_left)
if __name__ == "__main__":
    main()
