"""`dme openevolve` beside `openevolve-run`: the same arguments, task and instant mock model."""

import compileall
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import dme_plugin

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.mock_server import MockServer

CANDIDATES, ROUNDS, LAUNCHES = 1000, 5, 5
BIN = Path(sys.executable).parent
COMMANDS = {"OpenEvolve": [BIN / "openevolve-run"], "DME": [BIN / "dme", "openevolve"]}
TRIVIAL = """\
import runpy

def evaluate(path):
    return {"combined_score": runpy.run_path(path)["value"] % 1009 / 1009}
"""
EVALUATORS = {"trivial": TRIVIAL, "imports scipy": "import scipy.optimize\n" + TRIVIAL}


def run(command, evaluator, iterations):
    """Seconds to the last exit, to the first request of any kind, and to the first request for a candidate."""
    asked = []

    def reply(request, seed):
        """A diff of the prompt's parent that no other request gets."""
        asked.append(request.time)
        value = re.search(r"(?ms)^(?:# Current Program|The answer to improve:)$.*?^(value = \d+)", request.prompt)[1]
        return f"<<<<<<< SEARCH\n{value}\n=======\nvalue = {7919 * len(asked)}\n>>>>>>> REPLACE"

    with tempfile.TemporaryDirectory() as name, MockServer(reply, record=False) as server:
        folder = Path(name)
        llm = {"api_base": server.url, "api_key": "none", "primary_model": "mock"}
        limits = {"parallel_evaluations": 2, "cascade_evaluation": False}
        (folder / "config.yaml").write_text(json.dumps({"max_iterations": iterations, "llm": llm, "evaluator": limits}))
        (folder / "program.py").write_text("# EVOLVE-BLOCK-START\nvalue = 1\n# EVOLVE-BLOCK-END\n")
        (folder / "evaluator.py").write_text(evaluator)
        began = time.time()
        arguments = [*command, "program.py", "evaluator.py", "-c", "config.yaml"]
        subprocess.run(arguments, cwd=folder, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        seconds = time.time() - began
        assert len(asked) == iterations == evaluated(folder / "openevolve_output")
        return seconds, server.stats()["first"] - began, asked[0] - began


def evaluated(output):
    if (output / "journal.sqlite").exists():
        return len({sample["text"] for sample in dme_plugin.export(output) if sample["status"] == "ok"})
    return sum(log.read_text().count(" completed in ") for log in output.glob("logs/*.log"))


def main():
    for package in "dme_plugin", "evaluators", "strategies":  # as pip did for OpenEvolve
        compileall.compile_dir(Path(__file__).parents[1] / package, quiet=1)
    for name, evaluator in EVALUATORS.items():
        rounds = [[run(command, evaluator, CANDIDATES)[0] for command in COMMANDS.values()] for _ in range(ROUNDS)]
        theirs, ours = (CANDIDATES / statistics.median(seconds) for seconds in zip(*rounds, strict=True))
        print(f"{name}: candidates a second, launch to exit: OpenEvolve {theirs:.0f}, DME {ours:.0f}")
        print(f"  {ours / theirs:.2f}x (target: 2.5x); rounds: {', '.join(f'{a / b:.2f}' for a, b in rounds)}")
        launches = [[run(command, evaluator, 1) for command in COMMANDS.values()] for _ in range(LAUNCHES)]
        (_, _, stock), (_, probe, first) = (
            map(statistics.median, zip(*times, strict=True)) for times in zip(*launches, strict=True)
        )
        print(f"  first request, median of {LAUNCHES}: OpenEvolve {stock:.2f} s, DME {probe:.2f} s (target: no later)")
        print(f"  DME's first request is its probe; its first for a candidate: {first:.2f} s")


if __name__ == "__main__":
    main()
