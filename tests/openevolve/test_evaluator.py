import asyncio
import shutil

import pytest

import dme_plugin
from dme_plugin import EvaluatorContext, InputError
from dme_plugin.evaluators.task.openevolve import OpenEvolveEvaluator, OpenEvolveSettings
from dme_plugin.pipelines.openevolve import run_evolution
from dme_plugin.sandbox import Allow
from tests.commands import dme_json
from tests.mock_server import MockServer
from tests.openevolve.support import EVALUATOR, KEY, improve, outcomes, write_task

# Returns whatever the program calls `result`, importing it by its stem.
ECHO = """
    import os, sys

    def evaluate(path):
        sys.path.insert(0, os.path.dirname(path))
        return __import__(os.path.splitext(os.path.basename(path))[0]).result
"""
CASCADE = """
    import runpy
    from openevolve.evaluation_result import EvaluationResult

    seen = []

    def evaluate(path):
        return {"combined_score": -1}

    def evaluate_stage1(path):
        seen.append(path)
        first = runpy.run_path(path)["first"]
        return EvaluationResult({"combined_score": first, "runs": 1, "note": "x"}, {"log": b"one"})

    def evaluate_stage2(path):
        assert seen == [path]
        return runpy.run_path(path)["second"]()

    def evaluate_stage3(path):
        return EvaluationResult({"combined_score": 3, "deep": True}, {"more": "three"})
"""
COMPILED = """
    import subprocess

    def evaluate(path):
        built = subprocess.run(["cc", path, "-o", path + ".bin"], capture_output=True, text=True)
        if built.returncode:
            return {"combined_score": 0.0, "error": built.stderr}
        return {"combined_score": -float(subprocess.check_output([path + ".bin"]))}
"""
C_PROGRAM = '#include <stdio.h>\nint main(void) { printf("%d", 6 * 7); return 0; }\n'
SEEDED = """
    import random
    import numpy as np

    random.seed(3)
    np.random.seed(4)

    def evaluate(path, scale=1):
        return {"combined_score": scale * (random.random() + np.random.rand())}
"""


def staged(first, second):
    return f"first = {first}\ndef second():\n    {second}\n"


STOCK_CASES = {
    "metrics": (
        ECHO,
        [
            "result = {'combined_score': -2.5, 'other': 9}",
            "result = {'combined_score': '0.25'}",
            "result = {'a': 1, 'b': 2.5, 'flag': True, 'text': 'x', 'complexity': 100, 'nan': float('nan')}",
            "result = {'complexity': 4, 'diversity': 2}",
            "result = {'combined_score': 0.8, 'error': 'two cases failed'}",
            "result = {'error': 0.25, 'fit': 0.75}",
            "import numpy as np\nresult = {'a': np.float64(1), 'c': [1, 2]}",
            "import numpy as np\nresult = {'combined_score': np.float32(0.5)}",
        ],
        {},
    ),
    "cascade": (
        CASCADE,
        [
            staged(0.4, "return {'combined_score': 9}"),
            staged(0.5, "return {'combined_score': 0.7, 'text': 'dropped'}"),
            staged(0.6, "return {'combined_score': 0.75}"),
        ],
        {},
    ),
    "one threshold": (CASCADE, [staged(0.6, "return {'combined_score': 0.9}")], {"cascade_thresholds": [0.1]}),
    "no cascade": (CASCADE, [""], {"cascade_evaluation": False}),
    "seeded, with arguments": (SEEDED, [""], {"evaluator_args": {"scale": 10}}),
    "C": (COMPILED, [C_PROGRAM], {"suffix": ".c"}),
}


@pytest.mark.parametrize("case", STOCK_CASES)
def test_scores_are_those_of_stock_openevolve(case, tmp_path, monkeypatch):
    pytest.importorskip("openevolve")
    from openevolve.config import EvaluatorConfig
    from openevolve.evaluator import Evaluator
    from openevolve.utils.metrics_utils import get_fitness_score

    if case == "C" and not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    source, programs, settings = STOCK_CASES[case]
    ours = outcomes(tmp_path, source, *programs, **settings)
    monkeypatch.syspath_prepend(tmp_path)  # so that what OpenEvolve adds to the path is undone
    config = EvaluatorConfig(max_retries=0, **{key: value for key, value in settings.items() if key != "suffix"})
    stock = Evaluator(config, str(tmp_path / "evaluator.py"), suffix=settings.get("suffix", ".py"))
    for program, outcome in zip(programs, ours, strict=True):
        metrics = asyncio.run(stock.evaluate_program(program))
        assert outcome.score == get_fitness_score(metrics, ["complexity", "diversity"]), program
        assert outcome.details["metrics"].keys() == metrics.keys()


def test_a_failure_has_no_score_and_the_next_program_is_unharmed(tmp_path):
    expected = {
        "result = {'combined_score': 0.0, 'error': 'no such function'}": "error",
        "result = {'error': 0.0}": "error",
        "result = {'combined_score': 0.0, 'timeout': True}": "timeout",
        "result = {'combined_score': float('nan')}": "invalid",
        "result = {'text': 'only'}": "invalid",
        "result = 3": "error",
        "import not_a_module_anywhere": "error",
        "import sys; sys.exit(0)": "exit",
        "import os; os._exit(0)": "exit",
        "result = bytearray(2**31)": "memory",
        "while True: pass": "timeout",
        "result = {'combined_score': 0, 'odd': '\\ud800', 'big': 'x' * 10**6, 3: {(1,): object()}}": "ok",
    }
    found = outcomes(tmp_path, ECHO, *expected, timeout=1.5, memory="200MB")
    assert [outcome.status for outcome in found] == list(expected.values())
    assert [outcome.score for outcome in found] == [None] * 11 + [0]
    assert "no such function" in found[0].feedback
    assert len(str(found[-1].details)) < 5000


def test_failing_in_a_later_stage_never_outranks_finishing(tmp_path):
    expected = {
        "10 ** 10**9": "timeout",  # which holds the GIL
        "import os; os.abort()": "crash",
        "raise ValueError('late')": "error",
        "return {'combined_score': 0, 'error': 'overlap'}": "error",
        "return {'stage2_passed': 0.0, 'error': 0.0}": "error",
        "return {}": "error",
    }
    texts = [staged(0.9, second) for second in (*expected, "return {'combined_score': 0.45}")]
    *failed, finished = outcomes(tmp_path, CASCADE, *texts, timeout=2)
    assert [(each.status, each.score) for each in failed] == [(status, None) for status in expected.values()]
    assert (finished.score, finished.metrics) == (0.45, {"combined_score": 0.45, "runs": 1})
    assert all(words in failed[0].feedback for words in ("stage 2", "line 3, in second", "combined_score: 0.9"))


def test_any_real_number_is_a_score_and_metric_names_it(tmp_path):
    header = "import decimal, fractions, numpy as np\nresult = "
    numbers = "np.int64(2)", "np.array(2.0)", "np.float16(2)", "fractions.Fraction(2)", "decimal.Decimal(2)"
    found = outcomes(tmp_path, ECHO, *(f"{header}{{'a': {number}, 'b': 0}}" for number in numbers))
    assert [each.score for each in found] == [1] * len(numbers)
    texts = "result = {'combined_score': 5, 'latency': 0}", "result = {'combined_score': 5}"
    assert [each.score for each in outcomes(tmp_path, ECHO, *texts, metric="latency")] == [0, None]
    with pytest.raises(InputError, match="no speed; expected one of: combined_score, length"):
        outcomes(tmp_path, EVALUATOR, "value = 1", "value = 2", "value = 3", metric="speed")


def test_artifacts_reach_the_feedback_cut_and_without_secrets(tmp_path, monkeypatch):
    monkeypatch.setenv("LICENCE", "very-private")
    program = f"""
import os, types
artifacts = {{"log": b"start " * 99, "key": "{KEY}", "env": os.environ["LICENCE"]}}
result = types.SimpleNamespace(metrics={{"combined_score": 1, "speed": 0.5}}, artifacts=artifacts)
"""
    (shown,) = outcomes(tmp_path, ECHO, program, max_artifact_bytes=60, allow=Allow(env=("LICENCE",)))
    assert shown.feedback.startswith("- combined_score: 1\n- speed: 0.5\n\nlog:\nstart start")
    assert len(shown.feedback) < 190
    assert KEY not in repr(shown) and "very-private" not in repr(shown)


def test_the_task_folder_is_readable_except_for_what_may_hold_keys(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    readable = {"data/cases.txt": "", "helper.py": "", "dataset.yaml": "api_key: ${SOME_NAME}"}
    private = dict.fromkeys([".env", "data/.netrc", "settings.txt", "openevolve_output/logs/a.log"], KEY)
    private |= {"phase_2.yaml": f"llm:\n  api_key: {KEY}", "old/run/best/best_program_info.json": KEY}
    for name, text in (readable | private).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    reads = [f"open({name!r}).read(); result = {{'a': 1}}" for name in readable | private]
    others = [
        "import helper; open('made.txt', 'w').close(); result = {'a': 1}",
        f"open({str(tmp_path / 'made.txt')!r}, 'w')",
        "import os; os.environ['OPENAI_API_KEY']",
    ]
    found = outcomes(tmp_path, ECHO, *reads, *others, hidden=(tmp_path / "settings.txt",))
    assert [outcome.status for outcome in found] == ["ok"] * 3 + ["denied"] * 6 + ["ok", "denied", "denied"]
    assert not (tmp_path / "made.txt").exists()
    (granted,) = outcomes(tmp_path, ECHO, reads[-2], allow=Allow(read=(tmp_path / "phase_2.yaml",)))
    assert granted.status == "ok"


def test_its_files_are_those_that_it_can_read_and_cannot_change(tmp_path):
    inputs = {
        "data/cases.txt": "1",
        "evaluator.py": f"{EVALUATOR}SCRIPT = 'score.sh'",
        "score.sh": 'API_KEY="$KEY" ./score',
    }
    others = dict.fromkeys([".env", "config.yaml", "openevolve_output/a", "cache/a", "run.log", "README.md"], "x")
    others |= dict.fromkeys(["notes.txt", "plot.py", "other.json"], "x")
    others |= {"launch.sh": f"export OPENAI_API_KEY={KEY}", "config.yaml.bak": f"api_key: {KEY}"}
    for name, text in (inputs | others).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    given = {"hidden": (tmp_path / "config.yaml",), "allow": Allow(write=(tmp_path / "cache",))}
    settings = OpenEvolveSettings(file=tmp_path / "evaluator.py", **given)
    assert OpenEvolveEvaluator(settings, EvaluatorContext(tmp_path)).files() == [tmp_path / name for name in inputs]


def test_a_run_resumes_beside_a_new_file_but_not_on_changed_data(tmp_path):
    (tmp_path / "data.txt").write_text("1")
    source = f"{EVALUATOR}open(__file__.replace('evaluator.py', 'data.txt')).close()"
    with MockServer(improve) as server:
        program, evaluator, _, config = write_task(tmp_path, server.url, source, max_iterations=4)
        run_evolution(program, evaluator, config, output_dir=tmp_path / "out")
        (tmp_path / "notes.txt").write_text("new")
        config.write_text(config.read_text() + "# edited")
        assert dme_json("resume", tmp_path / "out", "--samples", 8)["samples"] == 8
        (tmp_path / "data.txt").write_text("2")
        with pytest.raises(InputError, match=r"changed: data\.txt\."):
            dme_plugin.resume(tmp_path / "out", samples=12)


def test_a_denial_that_the_evaluator_catches_still_names_the_setting(tmp_path, monkeypatch):
    monkeypatch.setenv("SOLVER_HOME", "x")
    (task := tmp_path / "task").mkdir()
    (tmp_path / "outside.txt").write_text("")
    source = """
        def evaluate(path):
            text = open(path).read()
            try:
                exec(text)
            except Exception as error:
                if "quietly" in text:
                    print("failed:", error)
                    return {"combined_score": 0.0}
                return {"combined_score": 0.0, "error": str(error)}
    """
    expected = {
        f"open({str(tmp_path / 'outside.txt')!r})": "allow: {read:",
        f"open({str(tmp_path / 'outside.txt')!r})  # quietly": "allow: {read:",
        "import socket; socket.socket()": "allow: {network: true}",
        "import os; os.environ['SOLVER_HOME']": "allow: {env: [SOLVER_HOME]}",
    }
    for outcome, setting in zip(outcomes(task, source, *expected), expected.values(), strict=True):
        assert outcome.status == "denied" and setting in outcome.feedback, outcome


def test_child_processes_and_a_change_of_directory_work_as_outside(tmp_path):
    source = """
        import os, pickle, subprocess, sys, tempfile
        from concurrent.futures import ProcessPoolExecutor
        import weights

        os.chdir(os.path.join(os.path.dirname(__file__), "data"))

        def run(path):
            with tempfile.NamedTemporaryFile() as out:
                script = f"pickle.dump(runpy.run_path({path!r})['value'], open({out.name!r}, 'wb'))"
                subprocess.run([sys.executable, "-c", "import pickle, runpy;" + script], check=True)
                return pickle.load(out)

        def evaluate(path):
            with ProcessPoolExecutor(1) as pool:
                return {"combined_score": pool.submit(run, path).result() * weights.SCALE + int(open("bias").read())}
    """
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "bias").write_text("1")
    (tmp_path / "weights.py").write_text("SCALE = 10")
    assert outcomes(tmp_path, source, "value = 4")[0].score == 41


def test_late_imports_and_those_of_the_program_are_preloaded(tmp_path):
    source = """
        import sys

        def evaluate(path):
            loaded = {"combined_score": ("fractions" in sys.modules) + ("xml.dom.minidom" in sys.modules)}
            import fractions
            return loaded
    """
    assert outcomes(tmp_path, source, "", preload_for="from xml.dom import minidom")[0].score == 2


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import not_a_module_anywhere", "No module named"),
        ("def evaluate(:", "SyntaxError"),
        ("def score(path): pass", "does not define `evaluate"),
        (EVALUATOR, r"evaluator_args \['weight'\]"),
    ],
)
def test_an_evaluator_that_cannot_load_is_an_input_error(tmp_path, source, cause):
    with pytest.raises(InputError, match=f"(?s)evaluator.py.*{cause}"):
        outcomes(tmp_path, source, evaluator_args={"weight": 2})


def test_a_problem_file_can_use_it(tmp_path):
    (tmp_path / "evaluator.py").write_text(EVALUATOR)
    (tmp_path / "problem.yaml").write_text("prompt: Raise it.\nevaluator: {kind: openevolve, file: evaluator.py}\n")
    assert dme_plugin.evaluate(tmp_path / "problem.yaml", "value = -3").score == -3
