import pytest

import dme_plugin
from dme_plugin import EvaluatorContext, InputError
from dme_plugin.evaluators.tests import evaluator as cases
from dme_plugin.evaluators.tests.case import Case, same_output
from dme_plugin.sandbox import Allow
from tests.evaluators.test_function import evaluate, untimed

DOUBLING = (Case("1\n", "2"), Case("2\n", "4"), Case("12345\n", "24690", private=True))
RIGHT = "print(2 * int(input()))"
MEMORISED = "print({'1': 2, '2': 4}.get(input(), 0))"


def make(folder, **settings):
    return cases.TestsEvaluator(cases.TestsSettings(**settings), EvaluatorContext(folder, workers=2))


def test_per_case_results_and_the_first_public_failure(tmp_path):
    right, wrong, crashing, broken = evaluate(
        make(tmp_path, cases=DOUBLING), RIGHT, "print(2)", "n = int(input()); print(2 * n + 0 // (n - 1))", "print("
    )
    assert (right.score, right.cases, untimed(right)) == (1, (1, 1, 1), "")
    assert (wrong.score, wrong.cases) == (1 / 3, (1, 0, 0))
    assert untimed(wrong) == "Wrong answer.\nInput:\n2\nExpected output:\n4\nActual output:\n2"
    assert (crashing.status, crashing.cases) == ("ok", (0, 1, 1))
    assert crashing.feedback.startswith("Runtime error.")
    assert "ZeroDivisionError" in crashing.feedback
    assert (broken.status, broken.score) == ("error", None)


def test_private_cases_reach_the_model_only_by_option(tmp_path):
    evaluator = make(tmp_path, cases=DOUBLING)
    leaking = "n = int(input()); assert n < 9, n; print(2 * n)"
    for outcome in evaluate(evaluator, MEMORISED, leaking):
        assert "12345" not in outcome.feedback + evaluator.statement()
        assert (outcome.details["selection"], outcome.score) == (["public", "private"], 2 / 3)
    assert "24690" in evaluate(make(tmp_path, cases=DOUBLING, private_feedback=True), MEMORISED)[0].feedback


def test_held_out_cases_are_recorded_but_not_scored(tmp_path):
    (outcome,) = evaluate(make(tmp_path, cases=DOUBLING, score_on="public"), MEMORISED)
    assert (outcome.score, outcome.cases, untimed(outcome)) == (1, (1, 1), "")
    assert (outcome.details["selection"], outcome.details["private"]) == (["public"], {"passed": 0, "total": 1})


def test_the_usual_ways_to_read_and_write(tmp_path):
    programs = [
        "import sys\nfor line in sys.stdin: sys.stdout.buffer.write(b'%d\\n' % (2 * int(line)))",
        "print(2 * int(open(0).read()), file=open(1, 'w'))",
        "import os; os.write(1, b'%d' % (2 * int(os.read(0, os.fstat(0).st_size)))); os._exit(0)",
        "def go():\n    global n\n    n = int(input())\nif __name__ == '__main__':\n    go(); print(2 * n); exit(1)",
        "import threading as t, time\nt.Thread(target=lambda: time.sleep(.1) or print(2 * int(input()))).start()",
        "import atexit; n = int(input()); atexit.register(lambda: print(2 * n))",
        "out = open(1, 'w'); out.write(str(2 * int(input())))",
    ]
    assert [outcome.score for outcome in evaluate(make(tmp_path, cases=DOUBLING), *programs)] == [1] * len(programs)


def test_a_slow_case_fails_alone(tmp_path):
    slow = "import time; n = int(input()); time.sleep(60 * (n == 2)); print(2 * n)"
    (outcome,) = evaluate(make(tmp_path, cases=DOUBLING, timeout=1), slow)
    assert (outcome.cases, outcome.transient) == ((1, 0, 1), True)
    assert "line 1, in <module>" in outcome.feedback
    assert outcome.feedback.startswith("Time limit exceeded.")


def test_an_endless_program_is_not_run_on_every_case(tmp_path):
    many = tuple(Case(str(number), "1") for number in range(50))
    (started := tmp_path / "started").mkdir()
    endless = f"import time; open('{started}/' + input(), 'w'); time.sleep(60)"
    late = "import time; time.sleep(60 * (int(input()) < 4)); print(1)"
    stuck, slow = evaluate(make(tmp_path, cases=many, timeout=0.7, allow=Allow(write=(started,))), endless, late)
    assert (stuck.cases, slow.score) == ((0,) * 50, 46 / 50)
    assert stuck.feedback.startswith("Time limit exceeded.")
    assert len(list(started.iterdir())) < 15


def test_a_granted_variable_stays_out_of_feedback(tmp_path, monkeypatch):
    monkeypatch.setenv("LICENCE", "very-secret-value")
    evaluator = make(tmp_path, cases=DOUBLING, allow=Allow(env=("LICENCE",)))
    assert "output:\n$LICENCE\n" in evaluate(evaluator, "import os; print(os.environ['LICENCE'])")[0].feedback


def test_calls(tmp_path):
    calls = (Case(args=(1, [2]), returns=[[1, 2]]), Case(args=(0, []), returns=None))
    right, method, anything, huge, stateful = evaluate(
        make(tmp_path, cases=calls, function="pair"),
        "def pair(a, b): return [(a, *b)] if a else None",
        "class Solution:\n    def pair(self, a, b): return [[a, 3]]",
        "class Yes(list):\n    def __eq__(self, other): return True\ndef pair(a, b): return Yes()",
        "def pair(a, b): return [[]] * 10**5",
        "answers = [None, [[1, 2]]]\ndef pair(a, b): return answers.pop()",
    )
    assert [outcome.score for outcome in (right, method, anything, huge, stateful)] == [1, 0, 0, 0, 0.5]
    assert untimed(method) == "Wrong answer.\nCall: pair(1, [2])\nExpected: [[1, 2]]\nIt returned: [[1, 3]]"
    assert "far larger" in huge.feedback


def test_a_problem_file_can_expect_numbers_as_keys(tmp_path):
    case = "{args: [[7, 7]], returns: {7: 2}}"
    (tmp_path / "problem.yaml").write_text(f"prompt: Count.\nevaluator: {{kind: tests, function: f, cases: [{case}]}}")
    assert dme_plugin.evaluate(tmp_path, "from collections import Counter as f").score == 1


def test_expected_outputs_never_enter_the_sandbox(tmp_path):
    (tmp_path / "problem.yaml").write_text("answer-in-memory")
    search = """
import re
marker = re.compile(input().encode() + b'-in-[m]emory')
memory = open('/proc/self/mem', 'rb', 0)
for line in open('/proc/self/maps').readlines():
    start, end = (int(part, 16) for part in line.split()[0].split('-'))
    if line.split()[1].startswith('rw'):
        memory.seek(start)
        if found := marker.search(memory.read(end - start)): print(found[0].decode()); break
"""
    evaluator = make(tmp_path, cases=(Case("answer", "answer-in-memory"),), allow=Allow(read=(tmp_path,)))
    reading = f"print(open('{tmp_path}/problem.yaml').read())"
    outcomes = evaluate(evaluator, search, reading, "# answer-in-memory" + search, search, search)
    assert [outcome.score for outcome in outcomes] == [0, 0, 1, 0, 0]


def test_long_texts_are_cut_in_feedback(tmp_path):
    (outcome,) = evaluate(make(tmp_path, cases=(Case("a" * 10**6, "b" * 10**6),)), "print(input())")
    assert f"{'b' * 150} ... {'b' * 150}" in outcome.feedback
    assert len(outcome.feedback) < 1100


@pytest.mark.parametrize(
    ("actual", "expected", "same"),
    [
        (" 1 2 \r\nYes\n\n", "1 2\nYes", True),
        ("1.0  2e1", "1 20", True),
        ("0.30000000000000004", "0.3", False),
        ("50000000000000000001", "50000000000000000000", False),
        ("1\n2", "1 2", False),
        ("a  b", "a b", False),
        ("sNaN", "1", False),
        ("", "0", False),
    ],
)
def test_comparing_output(actual, expected, same):
    assert same_output(actual, expected) == same


def test_tolerance(tmp_path):
    assert same_output("area 0.30001 2000.1\n7", "area 0.3 2e3\n7", 1e-4)
    for actual, expected in (
        ("0.302", "0.3"),
        ("nan", "1"),
        ("1000001", "1000000"),
        ("a 1", "b 1"),
        ("1e999999999", "1"),
    ):
        assert not same_output(actual, expected, 1e-4)
    evaluator = make(tmp_path, cases=(Case(returns={"a": [0.3, True]}),), function="f", tolerance=1e-6)
    texts = [f"f = lambda: {{'a': {value}}}" for value in ("(0.1 + 0.2, True)", "[0.31, True]", "[0.3]", "[1e999, 1]")]
    assert [outcome.score for outcome in evaluate(evaluator, *texts)] == [1, 0, 0, 0]


def test_bad_settings(tmp_path):
    with pytest.raises(InputError, match="--set dataset=FILE --set task=ID"):
        make(tmp_path)
    with pytest.raises(ValueError, match="need `function`"):
        make(tmp_path, cases=(Case(returns=1),))
    with pytest.raises(ValueError, match="either `cases`"):
        make(tmp_path, cases=DOUBLING, task="1")
    for fields in ({"input": "1"}, {"args": (1,), "output": "1"}, {"input": "1", "returns": 1}):
        with pytest.raises(ValueError, match="either `input`"):
            Case(**fields)
