"""Each page's blocks, in order, in a folder of its own. Every departure from the page is in the tables below."""

import json
import re
import shlex
import shutil

import pytest
from typer.main import get_command

from dme_plugin.cli import app
from dme_plugin.config.resolve import resolve
from tests.mock_server import MockServer

from .manual import PAGES, ROOT, blocks
from .reader import execute

# Lines that are not run, and why. Those that call `dme` still have their flags parsed.
NOT_RUN = {
    r"^(make|pip install|vllm serve) ": "installs or serves",
    r"^(\.venv/bin/)?python benchmarks/": "takes minutes",
    r"--executor ray": "needs a cluster, as in tests/ray",
    r"--strategy rs-grpo|nine_methods\.yaml|real_model\.yaml": "needs the real model, as in tests/training",
}
SLURM_SCRIPT = "#SBATCH"  # a block that holds this is not run
PROSE = {"text", "bibtex"}

# Replacements that keep the work small. Of two flags, the last wins.
SMALLER = {
    r"^dme run (?!.*--samples).*": r"\g<0> --samples 16",
    r"^dme compare (?!runs/).*": r"\g<0> --samples 8 --seeds 1",
    r"^dme compare paper-.*": r"\g<0> --set task=149",
    r"^dme openevolve .*": r"\g<0> --iterations 8",
    r"--samples [246]\d00": "--samples 400",
    r"^dme run (tour|inversions|words|my_problem --model|.*warm_start).*": r"\g<0> --samples 2 --set confirm=false",
    r"--samples (128|150)\b": "--samples 3",
    r"samples=24": "samples=2",
    r"seeds=20": "seeds=2, samples=8",
    r"iterations=100": "iterations=8",
    r"max_metric_calls=2000": "max_metric_calls=30",
}

# What the pages take the reader to have.
_REGEXES = [{"id": task, "refined_prompt": "Digits.", "matches": ["1"], "non_matches": ["a"]} for task in (149, 3473)]
_SUM = {"question_content": "Add.", "public_test_cases": [{"input": "1 2", "output": "3", "testtype": "stdin"}]}
GIVEN = {
    "RegexEval.json": json.dumps(_REGEXES),
    "test.jsonl": json.dumps({"question_id": "abc306_e", **_SUM}),
    "lcb.jsonl": json.dumps({"question_id": "149", **_SUM}),
}

# The mock's answer, by a word of the prompt.
ANSWERS = {
    "solve()": "def solve(): return [0, 0.2, 0.4, 0.6, 1]",
    "pack_circles": "def pack_circles(): return [[(k + 0.5) / 26, 0.5, 0.01] for k in range(26)]",
    "find_step_heights": "def find_step_heights(): return [1, 2, 1]",
    "approximate": "def approximate(x): return x - x**3 / 6",
    "9 points": "def place(n): return [(k % 3 / 2, k // 3 / 2 % 1.5) for k in range(n)]",
    "Add.": "print(3)",
    "tour(cities)": "def tour(cities): return sorted(range(len(cities)), key=cities.__getitem__)",
}


def reply(request, seed):
    answer = next((answer for word, answer in ANSWERS.items() if word in request.prompt), rf"\d{{{seed % 3}}}")
    begun = "prompt" in request.body and request.prompt.count("```") % 2
    return f"{answer}\n```" if begun else f"```\n{answer}\n```"


@pytest.fixture(scope="module")
def url():
    with MockServer(reply, record=False) as server:
        yield server.url


def smaller(text):
    for pattern, replacement in SMALLER.items():
        text = re.sub(pattern, replacement, text)
    return text


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def commands(script):
    lines = (shlex.split(line, comments=True) for line in script.replace("\\\n", " ").splitlines())
    return [shlex.join(words) for words in lines if words]


def run(step, folder, url):
    status, output = execute(step, folder, url)
    assert status == 0 and "Traceback" not in output, f"{step}\n{output}"


def run_command(line, folder, url):
    """Returns the folder that the reader is in afterwards."""
    program, *arguments = shlex.split(line)
    if program == "cd":
        return folder / arguments[0]
    if not any(re.search(pattern, line) for pattern in NOT_RUN):
        run(shlex.split(smaller(line)), folder, url)
    elif program == "dme":
        get_command(app).commands[arguments[0]].make_context("dme", arguments[1:])
    return folder


@pytest.mark.parametrize("page", PAGES)
def test_a_page_runs(page, tmp_path, url):
    folder = tmp_path
    shutil.copytree(ROOT / "examples", folder / "examples", ignore=shutil.ignore_patterns("openevolve_output"))
    for name, text in GIVEN.items():
        write(folder / name, text)
    for language, title, text in blocks(page):
        if title:
            write(folder / title, text)
        elif language == "python":
            run(smaller(text), folder, url)
        elif language == "sh" and SLURM_SCRIPT not in text:
            for line in commands(text):
                folder = run_command(line, folder, url)
        else:
            assert language in PROSE or SLURM_SCRIPT in text, f"give this block a title, to make it a file:\n{text}"
    # A problem that no command uses must at least be read.
    for _, title, text in blocks(page):
        if title and re.search(r"^evaluator:", text, re.MULTILINE):
            resolve(folder / title)


@pytest.mark.parametrize("step", [["dme", "run", "clock_time", "--set", "model.no_such=1"], "assert False"])
def test_a_wrong_page_would_fail(step, tmp_path, url):
    with pytest.raises(AssertionError, match=r"unknown key|Traceback"):
        run(step, tmp_path, url)
