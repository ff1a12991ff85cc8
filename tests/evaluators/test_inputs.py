import py_compile
from itertools import pairwise

import pytest

import dme_plugin
from dme_plugin import InputError
from dme_plugin.evaluators.function.evaluator import as_case
from dme_plugin.sandbox import Allow
from tests.commands import dme
from tests.evaluators.test_function import evaluate, make, untimed

ERROR = """
def score(value, input, source):
    if value < 0: raise ValueError("negative")
    return {"score": abs(value - input**2), "length": len(source), "feedback": f"It gave {value}."}
"""


def test_each_input_is_a_case_and_the_score_is_the_mean(tmp_path):
    evaluator = make(tmp_path, ERROR, {"goal": "minimize", "workers": 2}, inputs=(1, 2, 30))
    texts = "def solve(x): return 4", "def solve(x): return 2 - x", "def solve(x): return 1 / (x - 2)**2"
    fair, invalid, failing = evaluate(evaluator, *texts)
    assert (fair.score, fair.metrics, fair.exact, fair.construction) == (899 / 3, {"length": 22}, None, None)
    assert 0 < fair.cases[2] < fair.cases[0] < fair.cases[1] < 1
    assert untimed(fair).startswith("- length: 22\nScores by input: 3, 0, 896\nInput 3: It gave 4.")
    assert (invalid.status, untimed(invalid)) == ("invalid", "On input 3 of 3:\nnegative")
    assert (failing.status, failing.score, failing.feedback[:16]) == ("error", None, "On input 2 of 3:")
    with pytest.raises(InputError, match="needs `input`"):
        evaluator.verify(1)


def test_cases_keep_the_order_of_scores_of_any_size():
    sizes = [scale * step for scale in (1e-9, 1e-3, 1, 1e3, 1e6, 1e12) for step in (1, 1.001)]
    cases = [as_case(reward) for reward in sorted([0, *sizes, *(-size for size in sizes)])]
    assert all(low < high for low, high in pairwise([0, *cases, 1]))
    assert 0 <= as_case(-1.7e308) < 0.01 and as_case(1e3) < 0.9


def test_a_candidate_reads_no_problem_file_inputs_verifier_or_key(tmp_path):
    files = {
        "problem.yaml": "evaluator: {kind: function}",
        "cases.py": "import numpy, helper\ndef make(): return [(numpy.ones(2, 'i1'), {3: 4})]",
        "helper.py": "",
        "config.json": '{"api_key": "abcd-efgh"}',
        "held.txt": "1",
        "data.txt": "1",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    bytecode = py_compile.compile(tmp_path / "cases.py")
    settings = {"inputs": "cases.py:make", "allow": Allow(read=(tmp_path,))}
    evaluator = make(tmp_path, "score = float", {"hidden": (tmp_path / "held.txt",)}, **settings)
    texts = [f"def solve(x): return len(open('{tmp_path / name}').read())" for name in ["score.py", bytecode, *files]]
    typed = "import os\ndef solve(x):\n    assert not os.path.lexists('held.txt')\n"
    typed += "    return repr(x) == '(array([1, 1], dtype=int8), {3: 4})'"
    assert [each.score for each in evaluate(evaluator, *texts, typed)] == [None] * 7 + [1, 1]
    assert {path.name for path in evaluator.files()} == {"score.py", "cases.py", "helper.py", "data.txt"}


def test_time_cannot_be_forged_or_moved_to_import(tmp_path):
    texts = [
        "import time\ntime.sleep(0.2)\ndef solve(x): return 0",
        "import time\ndef solve(x):\n    time.sleep(0.2)\n    time.monotonic = time.perf_counter = lambda: 0",
        "import time\ndef solve(x):\n    print('\\0ready after 9.0')\n    time.sleep(0.2)",
        "import sys, candidate\nsys.modules['time'].sleep(0.2)\ndef solve(x): return 0",
    ]
    early = (
        "import sys, wave\ndef solve(x): return list(sys.modules).index('wave') < list(sys.modules).index('candidate')"
    )
    evaluator = make(tmp_path, "def score(value, seconds): return seconds, {'value': int(value or 0)}", inputs=(1,))
    *slow, imported = evaluate(evaluator, *texts, early)
    assert all(each.score >= 0.2 for each in slow)
    assert imported.metrics == {"value": 1} and "ready" not in imported.feedback


def test_an_installed_verifier_is_unreadable_too(tmp_path, monkeypatch):
    (package := tmp_path / "site-packages/judging").mkdir(parents=True)
    (package / "__init__.py").touch()
    (package / "rules.py").write_text("score = float\ncases = [1]")
    monkeypatch.syspath_prepend(package.parent)
    evaluator = make(tmp_path, verifier="judging.rules:score", inputs="judging.rules:cases")
    texts = [f"def solve(x): return len(open('{package / name}').read())" for name in ("__init__.py", "rules.py")]
    assert [each.score for each in evaluate(evaluator, *texts)] == [0, None]
    assert evaluator.files() == [package / "rules.py"]


@pytest.mark.parametrize(
    ("source", "settings", "words"),
    [
        ("def score(value, input): pass", {}, "`input`; give `inputs`"),
        ("def score(value, weights): pass", {"inputs": (1,)}, "`weights`; it can ask only for"),
        ("score = float", {"inputs": "score.py:cases"}, "no function or list `cases`"),
        ("score = float\ncases = []", {"inputs": "score.py:cases"}, "gave none"),
        ("score = float\nimport random\ncases = [random.random()]", {"inputs": "score.py:cases"}, "Seed it"),
        ("score = float", {"inputs": "gone.py:cases"}, "gone.py does not exist"),
    ],
)
def test_bad_inputs_are_caught_first(tmp_path, source, settings, words):
    with pytest.raises(InputError, match=words):
        evaluate(make(tmp_path, source, **settings))


@pytest.mark.parametrize("kind", ["heuristic", "speed", "command"])
def test_a_starter_runs_as_it_is(tmp_path, kind):
    dme("init", tmp_path / "new", "--kind", kind)
    assert dme_plugin.evaluate(tmp_path / "new", (tmp_path / "new/start.py").read_text()).score > 0
