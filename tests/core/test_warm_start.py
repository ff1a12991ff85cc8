"""Starts, reruns and held-out inputs in whole runs, in the real sandbox."""

import subprocess
import sys

import pytest

import dme_plugin
from dme_plugin import InputError
from tests.commands import dme
from tests.report.runs import run

PLUS_ONE = "def solve(start):\n    return [1 + (start[0] if start else 0)]"


@pytest.fixture
def problem(tmp_path):
    (tmp_path / "score.py").write_text("def score(value):\n    return value[0]")
    (tmp_path / "problem.yaml").write_text(
        "prompt: Climb.\nevaluator: {kind: function, function: solve, verifier: 'score.py:score', preload: []}"
    )
    return tmp_path / "problem.yaml"


def test_one_text_builds_on_each_start_and_its_best_can_be_run_again(problem, tmp_path):
    out = tmp_path / "run"
    result = run(out, lambda *_: PLUS_ONE, problem, strategy="one-plus-n", warm_start=True, batch=2, samples=6)
    assert [(row["score"], row["repeat"]) for row in dme_plugin.export(out)] == [
        (n, r) for n in (1, 2, 3) for r in (0, 1)
    ]
    assert result.files[:3] == ["best.py", "best_construction.json", "run_best.py"]
    assert dme_plugin.resume(out, samples=8).best.score == dme_plugin.evaluate(out).score == 4
    with dme_plugin.JournalReader(out) as journal:
        assert "It improved on its own start, 2." in journal.prompt(3)[1].messages[-1].content
    assert "4" in subprocess.check_output([sys.executable, out / "run_best.py"], text=True, cwd="/")
    assert f"dme eval {out}" in dme("show", out).stdout and "score 4.0" in dme("eval", out).stdout


def test_the_archive_runs_an_improver_again_for_no_sample_and_resumes(problem, tmp_path):
    result = run(tmp_path / "run", lambda *_: PLUS_ONE, problem, strategy="archive", warm_start=True, samples=4)
    reruns = [each for row in dme_plugin.export(result.run_dir) for each in row["again"]]
    assert result.samples == 4 and result.best.score >= 4 and 1 <= len(reruns) <= 4
    assert (result.run_dir / "best_construction.json").read_text() == f"[{result.best.score:.0f}]"
    later = dme_plugin.resume(result.run_dir, samples=6)
    assert later.best.score > result.best.score and not any(change.restart for change in later.changes)


@pytest.mark.parametrize("old_was_warm", [True, False])
def test_a_new_run_takes_over_the_old_ones_values(problem, tmp_path, old_was_warm):
    lucky = "import random\ndef solve(start=None):\n    return [random.random()]"
    old = run(tmp_path / "old", lambda *_: lucky, problem, warm_start=old_was_warm, samples=1)
    (tmp_path / "score.py").write_text("def score(value):\n    return 10 * value[0]")
    new = run(tmp_path / "new", lambda *_: PLUS_ONE, problem, warm_start=True, from_run=old.run_dir, samples=1)
    assert new.best.start.score == pytest.approx(10 * old.best.score)
    assert new.best.score == pytest.approx(10 * old.best.score + 10)


def test_an_exact_chain_refuses_a_warm_start(problem, tmp_path):
    with pytest.raises(InputError, match="warm_start"):
        run(tmp_path / "run", lambda *_: PLUS_ONE, problem, strategy="i-sir", warm_start=True)


def test_a_file_that_the_verifier_opens_is_watched_and_a_note_beside_it_is_not(problem, tmp_path):
    (tmp_path / "score.py").write_text("def score(value):\n    return value[0] * int(open('factor.txt').read())")
    for name in "factor.txt", "notes.txt":
        (tmp_path / name).write_text("2")
    run(tmp_path / "run", lambda *_: "def solve(): return [3]", problem, samples=1)
    (tmp_path / "notes.txt").write_text("3")
    assert dme_plugin.resume(tmp_path / "run", samples=2).best.score == 6
    (tmp_path / "factor.txt").write_text("3")
    with pytest.raises(InputError, match=r"factor\.txt"):
        dme_plugin.resume(tmp_path / "run", samples=3)


MEMORISES = "def f(x):\n    return {1: 1, 2: 4}.get(x, 0)"
PEEKS = """
def f(x):
    for name in "problem.yaml", "data/held_out.py":
        try:
            return x * x * bool(open(FOLDER + "/" + name).read())
        except OSError:
            pass
    return {1: 1, 2: 4}.get(x, 0)
"""


@pytest.mark.parametrize(("program", "deserved"), [(MEMORISES, 0), (PEEKS, 0), ("def f(x): return x * x", 1)])
def test_a_candidate_gets_the_held_out_score_that_it_deserves(tmp_path, program, deserved):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/held_out.py").write_text("def inputs():\n    return [7, 9]")
    (tmp_path / "score.py").write_text("def score(value, input):\n    return float(value == input**2)")
    (tmp_path / "problem.yaml").write_text(
        "prompt: Square.\nholdout: {inputs: 'data/held_out.py:inputs'}\nevaluator: {kind: function, function: f, "
        "inputs: [1, 2], verifier: 'score.py:score', preload: [], allow: {read: [.]}}"
    )
    program = program.replace("FOLDER", repr(str(tmp_path)))
    best = run(tmp_path / "run", lambda *_: program, tmp_path / "problem.yaml", samples=1).best
    assert (best.score, best.holdout) == (1, deserved)
