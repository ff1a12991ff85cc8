"""Every command and feature on a small and a large input: from the CLI, launch to exit, and from a warm Python.

The model is `edit/regex` or the mock server and the candidates are instant, so the times are this project's own. There
is no target; the table shows what to work on. Arguments pick the rows whose names hold them.
"""

import json
import re
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path
from random import Random

import dme_plugin as dme
from dme_plugin.pipelines.openevolve import run_evolution

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.commands import DME
from tests.mock_server import MockServer

EDITS = {"model": "edit/regex", "target": None, "max_length": 60}
VERIFIERS = """\
import random
def first(value): return float(value[0])
def noisy(value): return value[0] / 1e9 + random.gauss(0, 1)
def add(value, input): return value[0] + input
"""


def reply(request, seed):
    """A program of the kind that the model's name asks for, which no other request gets."""
    kind, size = request.body["model"].split("-")
    if kind == "edit":
        line = re.search(r"(?m)^value = \d+", request.prompt.rpartition("to improve:")[2])[0]
        return f"pkg/a.py\n<<<<<<< SEARCH\n{line}\n=======\nvalue = {seed}\n>>>>>>> REPLACE"
    if kind == "array":
        return f"```python\nimport numpy\ndef f(start): return numpy.random.default_rng({seed}).random({size})\n```"
    return f"```python\n{padding(int(size), seed)}def f(*_): return [{seed}]\n```"


def padding(lines, seed=0):
    rng = Random(seed)
    return "".join(f"x{n} = {rng.randrange(5)} * {n}\n" for n in range(lines))


def write(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(content if isinstance(content, str) else json.dumps(content))
    return name


def function(name, verifier, holdout=None, **settings):
    write("verifiers.py", VERIFIERS)
    evaluator = {"kind": "function", "function": "f", "verifier": f"verifiers.py:{verifier}", **settings}
    return write(f"{name}.yaml", {"prompt": "Raise it.", "evaluator": evaluator, "holdout": holdout or {}})


def flags(settings):
    return [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]


def run(problem, out, **settings):
    return ["run", problem, "--out", out, *flags(settings)], lambda: dme.run(problem, out=out, **settings)


def resume(out, **settings):
    return ["resume", out, *flags(settings)], lambda: dme.resume(out, **settings)


def cases(url, large):
    """Each one's name, size, arguments and call. Later ones read what earlier ones made."""

    def size(small, big):
        return big if large else small

    count = size(3, 500)
    tests = [{"input": f"{n} {n}", "output": str(2 * n)} for n in range(count)]
    adder = write("add.yaml", {"prompt": "Add.", "evaluator": {"kind": "tests", "cases": tests}})
    text = Path(write("add.py", "print(sum(map(int, input().split())))")).read_text()
    yield "eval", f"{count} test cases", ["eval", adder, "add.py"], lambda: dme.evaluate(adder, text)

    rng, bound = Random(0), "first_autocorrelation"
    steps = [rng.random() for _ in range(size(50, 10**6))]
    yield "verify", f"{len(steps):,} steps", ["verify", bound, write("f.json", steps)], lambda: dme.verify(bound, steps)

    n = size(64, 50_000)
    yield "run", f"{n:,} samples", *run("clock_time", "run", samples=n, **EDITS)
    yield "run, resumed", f"{n:,} samples", *resume("run", samples=n + 8)
    yield "run, steered", f"{n:,} samples", *resume("run", samples=n + 16, strategy="one-plus-n", hint="Shorter.")
    command, _ = run("clock_time", "next", samples=8, **EDITS)
    again = lambda: dme.run("clock_time", out="next", from_run="run", samples=8, **EDITS)  # noqa: E731
    yield "run, --from", f"{n:,} samples", [*command, "--from", "run"], again
    yield "run, show", f"{n:,} samples", ["show", "run"], lambda: dme.show("run")
    yield "run, export", f"{n:,} samples", ["export", "run"], lambda: sum(1 for _ in dme.export("run"))
    yield "run, report", f"{n:,} samples", ["report", "run"], lambda: dme.write_report("run")

    served, lines = {"base_url": url, "samples": 100}, size(10, 1000)
    programs = function("programs", "first")
    yield "programs", f"{lines:,} lines", *run(programs, "programs", model=f"vllm/code-{lines}", **served)
    yield "programs, report", f"{lines:,} lines", ["report", "programs"], lambda: dme.write_report("programs")
    samples = size(100, 1000)
    noisy = function("noisy", "noisy")
    yield "noise", f"{samples:,} samples", *run(noisy, "noisy", model="vllm/code-1", base_url=url, samples=samples)
    inputs = list(range(size(3, 50)))
    held = function("inputs", "add", {"inputs": inputs[::-1]}, inputs=inputs)
    yield "inputs, holdout", f"{len(inputs)} inputs", *run(held, "held", model="vllm/code-1", base_url=url, samples=20)
    floats, warm = size(50, 500_000), function("warm", "first", warm_start=True)
    yield "warm_start", f"{floats:,} floats", *run(warm, "warm", model=f"vllm/array-{floats}", **served)
    yield "warm_start, eval", f"{floats:,} floats", ["eval", "warm"], lambda: dme.evaluate("warm")

    files = size(5, 5000)
    for number in range(files):
        write(f"tree/data/{number % 50}/{number}.txt", padding(20, number))
    write("tree/pkg/a.py", "value = 1\nprint(value)\n")
    scoring = {"kind": "command", "command": "python -S pkg/a.py"}
    tree = write("tree/problem.yaml", {"prompt": "Raise it.", "files": ["pkg/a.py"], "evaluator": scoring})
    yield "files", f"{files:,} files", *run(tree, "patched", model="vllm/edit-0", **served)

    task = [
        write("task/program.py", f"value = 1\n{padding(lines)}"),
        write("task/evaluator.py", "def evaluate(path): return {'combined_score': int(open(path).readline()[8:])}"),
    ]
    config = write("task/config.yaml", {"max_iterations": 100, "llm": {"api_base": url, "primary_model": "edit-0"}})
    yield "openevolve", f"{lines:,} lines", ["openevolve", *task, "-c", config], lambda: run_evolution(*task, config)

    seeds = size(1, 25)
    grid = {"strategies": ["best-of-n", "dme", "archive"], "problems": ["clock_time", "hex_colour"], "seeds": seeds}
    study, settings, runs = write("study.yaml", grid), EDITS | {"samples": 64}, f"{6 * seeds} runs"
    command = ["compare", study, "--out", "study", *flags(settings)]
    yield "compare", runs, command, lambda: dme.compare(study, out="study", **settings)
    yield "compare, read", runs, ["compare", "study"], lambda: dme.load_study("study")
    yield "compare, report", runs, ["report", "study"], lambda: dme.write_report("study")

    if not large:
        yield "probe", "", ["probe", "vllm/mock", "--base-url", url], lambda: dme.probe("vllm/mock", base_url=url)
        yield from ((words[0], "", words, None) for words in (["--help"], ["list"], ["init", "mine"]))


def launch(arguments):
    done = subprocess.run([DME, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    if done.returncode:
        raise SystemExit(f"dme {' '.join(arguments)}\n{done.stderr}")


def measure(url, large, in_python):
    seconds = {}
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name, size, arguments, call in cases(url, large):
            if (call or not in_python) and any(word in name for word in sys.argv[1:] or [""]):
                began = time.perf_counter()
                call() if in_python else launch(arguments)
                seconds[name] = size, time.perf_counter() - began
    return seconds


def main():
    with MockServer(reply, process=True) as server:
        measure(server.url, False, True)  # for the imports
        print(f"{'':18}{'Input':>18}{'CLI s':>8}{'Python s':>10}")
        for large in False, True:
            cli, python = (measure(server.url, large, in_python) for in_python in (False, True))
            for name, (size, seconds) in cli.items():
                other = f"{python[name][1]:10.2f}" if name in python else ""
                print(f"{name:18}{size:>18}{seconds:8.2f}{other}", flush=True)


if __name__ == "__main__":
    main()
