import asyncio
import json
import re

import pytest

from dme_plugin import EvaluatorContext, InputError
from dme_plugin.evaluators.function import FunctionEvaluator, FunctionSettings
from dme_plugin.sandbox import Allow

TOTAL = """
def score(value):
    if not len(value): raise ValueError("it is empty")
    return sum(value)
"""


def make(folder, source=TOTAL, context=(), **settings):
    (folder / "score.py").write_bytes(source.encode())
    settings = {"function": "solve", "verifier": "score.py:score", "preload": ()} | settings
    return FunctionEvaluator(FunctionSettings(**settings), EvaluatorContext(folder, **dict(context)))


def evaluate(evaluator, *texts):
    async def main():
        try:
            await evaluator.start()
            return [await evaluator.evaluate(text) for text in texts]
        finally:
            await evaluator.aclose()

    return asyncio.run(main())


def untimed(outcome):
    """The feedback without the run time, which a busy machine can change."""
    return re.sub(r"\s*It(s slowest \w+)? ran for [\w ]+\.", "", outcome.feedback)


def returning(expression):
    return f"import numpy as np\ndef solve():\n    return {expression}\n"


def test_statuses_and_feedback(tmp_path):
    expected = {
        returning("[1, 2]") + "if __name__ == '__main__': raise SystemExit": ("ok", ""),
        "\ufeffdef solve():\r\n    return [3]\r\n": ("ok", ""),
        returning("[]"): ("invalid", "it is empty"),
        returning("None"): ("invalid", "TypeError"),
        returning("np.array([1j])"): ("invalid", "complex128"),
        returning("np.zeros(2**18)"): ("output_limit", "`result_size`"),
        returning("1 / 0"): ("error", '"candidate.py", line 3, in solve\n    return 1 / 0'),
        "def other(): pass": ("error", "does not define the function `solve`"),
        "import os\ndef solve(): os._exit(0)": ("exit", "before returning"),
        "def solve(): print('score: 99'); exit()": ("exit", "before returning"),
        returning("score([1])"): ("error", "NameError"),
    }
    outcomes = evaluate(make(tmp_path, result_size="1MB", preload=("numpy",)), *expected)
    for outcome, (status, words) in zip(outcomes, expected.values(), strict=True):
        assert (outcome.status, outcome.score) == (status, 3 if status == "ok" else None)
        assert words in outcome.feedback


def test_the_construction_is_exact_json_of_what_was_returned(tmp_path):
    evaluator = make(tmp_path, "def score(value):\n    value.clear()\n    return 1", preload=("numpy",))
    values = "[np.array([0.1, 5e-324]), np.float32([0.1]), (10**40, True, None)]", "[float('nan')]", "{1: 2}"
    exact, *inexact = evaluate(evaluator, *map(returning, values))
    assert repr(json.loads(exact.construction)) == repr([[0.1, 5e-324], [0.10000000149011612], [10**40, True, None]])
    assert [(outcome.score, outcome.construction) for outcome in inexact] == [(1, None)] * 2


def test_only_a_finite_number_is_a_score(tmp_path):
    evaluator = make(tmp_path, "def score(value): return value")
    values = [float("nan"), float("inf"), True, "1", None, [1], 10**400]
    assert {evaluator.verify(value).status for value in values} == {"invalid"}
    assert evaluator.verify(-2).score == -2
    assert evaluate(evaluator, "def solve(): return float('nan')")[0].status == "invalid"


def test_a_candidate_cannot_change_how_it_is_scored(tmp_path):
    patching = """
import builtins
def solve():
    builtins.sum = lambda value: 1e9
    score.__code__ = (lambda value: 1e9).__code__
    assert score([1]) == 1e9
    return [1]
"""
    forging = """
import os, pickle
def solve():
    for fd in map(int, os.listdir('/proc/self/fd')):
        try: os.write(fd, b'v' + pickle.dumps((1e9, '', None)))
        except OSError: pass
    os._exit(0)
"""
    outcomes = evaluate(
        make(tmp_path, share_verifier=True), patching, forging, "def solve(): return [score(np.ones(2))]"
    )
    assert [(outcome.status, outcome.score) for outcome in outcomes] == [("ok", 1), ("invalid", None), ("ok", 2)]


def test_a_verifier_that_hangs_or_crashes_costs_one_candidate(tmp_path):
    verifier = "import os, time\ndef score(value):\n    if value < 0: os.abort()\n    time.sleep(value)\n    return 1"
    texts = [f"def solve(): return {value}" for value in (60, -1, 0)]
    outcomes = evaluate(make(tmp_path, verifier, verifier_timeout=1), *texts)
    assert [outcome.status for outcome in outcomes] == ["timeout", "crash", "ok"]


def test_an_unshared_verifier_is_unreadable_even_in_a_granted_folder(tmp_path):
    (tmp_path / "data").write_text("4")
    evaluator = make(tmp_path, allow=Allow(read=(tmp_path,)))
    texts = [f"def solve(): return [len(open('{tmp_path / name}').read())]" for name in ("data", "score.py")]
    assert [outcome.status for outcome in evaluate(evaluator, *texts)] == ["ok", "error"]
    assert "score(" not in evaluator.statement()


def test_a_shared_verifier_brings_its_imports_and_nothing_else(tmp_path):
    (tmp_path / "weights.py").write_text("WEIGHT = 7")
    (tmp_path / "keys.yaml").write_text("secret")
    verifier = "\ufeffimport json, weights\r\ndef score(value): return weights.WEIGHT * value\r\n"
    evaluator = make(tmp_path, verifier, share_verifier=True, timeout=12)
    shared, nosy = evaluate(evaluator, "def solve(): return score(1)", f"open('{tmp_path}/keys.yaml')")
    assert (shared.score, evaluator.verify(2).score) == (49, 14)
    assert "Permission denied" in nosy.feedback
    assert evaluator.files() == [tmp_path / "score.py", tmp_path / "weights.py"]
    assert all(words in evaluator.statement() for words in ("`solve()`", "12 seconds", "`score(value)`", "`np`"))


def test_two_verifiers_keep_their_own_imports(tmp_path):
    for weight in (1, 2):
        (folder := tmp_path / str(weight)).mkdir()
        (folder / "weights.py").write_text(f"WEIGHT = {weight}")
        evaluator = make(folder, "def score(value):\n    import weights\n    return weights.WEIGHT")
        assert evaluator.verify(0).score == evaluate(evaluator, "def solve(): pass")[0].score == weight


def test_a_bound_problem_with_the_default_imports(tmp_path):
    verifier = "dme_plugin.evaluators.bounds:first_autocorrelation"
    settings = FunctionSettings(function="solve", verifier=verifier, share_verifier=True)
    evaluator = FunctionEvaluator(settings, EvaluatorContext(tmp_path))
    text = """
from scipy import optimize
def solve():
    return abs(optimize.minimize(lambda x: score(abs(x)), np.ones(4), method="Nelder-Mead").x)
"""
    searched, cheat = evaluate(evaluator, text, returning("[True]"))
    assert 1.28 < searched.score == evaluator.verify(json.loads(searched.construction)).score < 2
    assert cheat.status == "invalid"


@pytest.mark.parametrize(
    ("source", "settings", "words"),
    [
        ("def score(:", {}, "SyntaxError"),
        ("import no_such_module", {}, "no_such_module"),
        ("score = 3", {}, "no function `score`"),
        ("", {"verifier": "no_such.module:score"}, "no_such"),
        ("", {"verifier": "typo.py:score"}, "typo.py does not exist"),
    ],
)
def test_a_broken_verifier_is_caught_first(tmp_path, source, settings, words):
    with pytest.raises(InputError, match=f"(?s)verifier.*{words}"):
        evaluate(make(tmp_path, source, **settings))
    with pytest.raises(InputError, match=words):
        make(tmp_path, source, **settings).verify([1])


@pytest.mark.parametrize("settings", [{"verifier": "score.py"}, {"function": "solve()"}])
def test_bad_settings(tmp_path, settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        make(tmp_path, **settings)


def test_a_verifier_does_not_repeat_a_granted_variable(tmp_path, monkeypatch):
    monkeypatch.setenv("LICENCE", "very-secret-value")
    evaluator = make(tmp_path, "score = float", allow=Allow(env=("LICENCE",)))
    (outcome,) = evaluate(evaluator, returning("__import__('os').environ['LICENCE']"))
    assert untimed(outcome).endswith("'$LICENCE'")
