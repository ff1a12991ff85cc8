"""How many of the valid programs that Gemini 2.5 wrote in a public run are valid in the sandbox too.

    python benchmarks/recorded_programs.py CHECKOUT [--skip 150 --count 50]

CHECKOUT is a copy of github.com/inter-co/science-codeevolve (Apache-2.0). Each program is loaded as the `function`
evaluator loads it, on one core, and judged by its task's own `evaluate.py`. They use JAX, Optax, Numba and DEAP.
"""

import argparse
import ast
import asyncio
import hashlib
import os
import pickle
import random
import re
from collections import Counter, defaultdict
from importlib.util import find_spec
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from dme_plugin.sandbox import SCIENTIFIC, Sandbox, SandboxSettings

FEATURES = {
    "jax": r"import jax",
    "numba": r"(?:import|from) numba",
    "cache": r"cache ?= ?True",
    "workers": r"workers['\"]? ?[=:] ?-1",
    "joblib": r"(?:import|from) joblib",
    "multiprocessing": r"(?:import|from) multiprocessing",
    "deap": r"(?:import|from) deap",
}
JUDGE = """
import runpy
from dme_plugin.sandbox.source import load_source
load_source(code)
runpy.run_path("evaluate.py")["evaluate"]("candidate.py", "results.json")
"""


class Program(NamedTuple):
    code: str
    task: Path
    seconds: float  # as recorded
    features: tuple[str, ...]


class Stub:
    def __init__(self, *arguments, **options):
        pass

    def __setstate__(self, state):
        vars(self).update(state if isinstance(state, dict) else {})


class InertUnpickler(pickle.Unpickler):
    def find_class(self, module, name):
        return Stub


def valid_programs(checkout):
    found = {}
    for path in sorted(checkout.glob("benchmarks/**/ckpt/*.pkl")):
        with path.open("rb") as file:
            records = InertUnpickler(file).load()["sol_db"].programs.values()
        task = next(folder for folder in path.parents if folder.name == "experiments").parent
        for record in records:
            if record.returncode == 0 and record.eval_metrics:
                features = tuple(name for name, pattern in FEATURES.items() if re.search(pattern, record.code))
                found[record.code] = Program(record.code, task, record.eval_metrics["eval_time"], features)
    return list(found.values())


def lacks_a_package(program):
    nodes = list(ast.walk(ast.parse(program.code)))
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module for node in nodes if isinstance(node, ast.ImportFrom) and node.module]
    return not all(find_spec(name.partition(".")[0]) for name in names)


def in_turn(programs, seed):
    """One from each pair of a task and a set of features, round after round."""
    groups, rng = defaultdict(list), random.Random(seed)
    for program in programs:
        groups[program.task, program.features].append(program)
    shuffled = [rng.sample(group, len(group)) for _, group in sorted(groups.items())]
    return [program for row in zip_longest(*shuffled) for program in row if program]


async def judge(sandbox, program):
    files = {"evaluate.py": (program.task / "input/evaluate.py").read_text()}
    return await sandbox.call("builtins:exec", JUDGE, {"code": program.code}, files=files, collect=["results.json"])


async def main(options):
    programs = valid_programs(options.checkout)
    quick = [program for program in programs if program.seconds <= options.recorded]
    runnable = [program for program in quick if not lacks_a_package(program)]
    print(f"{len(programs)} distinct valid programs; left out: {len(programs) - len(quick)} recorded at over ", end="")
    print(f"{options.recorded:g} s, {len(quick) - len(runnable)} that need a missing package")
    statuses, kinds = Counter(), Counter()
    settings = SandboxSettings(timeout=options.timeout)
    async with Sandbox(settings, workers=len(os.sched_getaffinity(0)), preload=SCIENTIFIC) as sandbox:
        for number, program in list(enumerate(in_turn(runnable, options.seed)))[options.skip :][: options.count]:
            result = await judge(sandbox, program)
            status = "valid" if result.status == "ok" and result.files else result.status
            task = str(program.task.relative_to(options.checkout / "benchmarks"))
            statuses[status] += 1
            kinds.update([task, *program.features])
            digest = hashlib.sha256(program.code.encode()).hexdigest()[:8]
            times = f"{result.seconds:.1f} s (recorded {program.seconds:.1f})"
            print(number, digest, task, *program.features, times, status, result.feedback[-700:], flush=True)
    print(dict(statuses), dict(kinds), sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--skip", type=int, default=0)
    parser.add_argument("--count", type=int, default=150)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--recorded", type=float, default=5, help="the longest recorded run time, in seconds")
    parser.add_argument("--timeout", type=float, default=60)
    asyncio.run(main(parser.parse_args()))
