"""A small OpenEvolve task, and a mock model that improves it."""

import asyncio
import json
import re
import textwrap
from contextlib import asynccontextmanager

import yaml

from dme_plugin import EvaluatorContext
from dme_plugin.evaluators.task.openevolve import OpenEvolveEvaluator, OpenEvolveSettings

KEY = "sk-literal-0123456789abcdef"
PROGRAM = "# EVOLVE-BLOCK-START\nvalue = 1\n# EVOLVE-BLOCK-END\n"
EVALUATOR = """\
import runpy

def evaluate(path):
    return {"combined_score": runpy.run_path(path)["value"], "length": len(open(path).read())}
"""


def improve(request, seed):
    """Adds 1 to 1,000 to the value, by diff if one is asked for."""
    value = int(re.findall(r"^value = (-?\d+)", request.prompt, re.MULTILINE)[-1])
    better = f"value = {value + 1 + (seed + request.number) % 1000}"
    if "<<<<<<< SEARCH" in request.prompt:
        return f"<<<<<<< SEARCH\nvalue = {value}\n=======\n{better}\n>>>>>>> REPLACE"
    return f"```python\n{better}\n```"


def write_task(folder, url, evaluator=EVALUATOR, **config):
    """Returns the arguments that both commands take."""
    llm = {"api_base": url, "api_key": KEY, "primary_model": "mock", "retries": 0, **config.pop("llm", {})}
    config = {"max_iterations": 8, "llm": llm, "evaluator": config.pop("limits", {}), **config}
    (folder / "program.py").write_text(PROGRAM)
    (folder / "evaluator.py").write_text(textwrap.dedent(evaluator))
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    return folder / "program.py", folder / "evaluator.py", "-c", folder / "config.yaml"


def paid(server):
    return [request for request in server.requests if not request.is_probe]


def read_json(path):
    return json.loads(path.read_text())


def checkpoint_numbers(output):
    return sorted(int(path.name.split("_")[1]) for path in (output / "checkpoints").iterdir())


@asynccontextmanager
async def started(folder, source, **settings):
    (folder / "evaluator.py").write_text(textwrap.dedent(source))
    evaluator = OpenEvolveEvaluator(
        OpenEvolveSettings(file=folder / "evaluator.py", **settings), EvaluatorContext(folder)
    )
    try:
        await evaluator.start()
        yield evaluator
    finally:
        await evaluator.aclose()


def outcomes(folder, source, *programs, **settings):
    async def main():
        async with started(folder, source, **settings) as evaluator:
            return [await evaluator.evaluate(program) for program in programs]

    return asyncio.run(main())
