"""Faults that are not a candidate's, and the files that scores depend on."""

import asyncio
import os

import pytest

from dme_plugin import InputError
from dme_plugin.config.build import build_evaluator
from dme_plugin.config.resolve import resolve
from dme_plugin.sandbox import Allow
from tests.evaluators.test_command import outcomes, task
from tests.evaluators.test_function import evaluate, make


def giving(*values):
    return [f"def solve(): return {value!r}" for value in values]


def steps(evaluator, *actions):
    """Evaluates each text and calls each function, in turn."""

    async def main():
        try:
            await evaluator.start()
            return [await evaluator.evaluate(each) if isinstance(each, str) else each() for each in actions]
        finally:
            await evaluator.aclose()

    return asyncio.run(main())


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def test_a_verifier_depends_on_what_it_reads_and_on_nothing_else(tmp_path):
    verifier = """
import os, pathlib, subprocess, sys
HERE = pathlib.Path(__file__).parent
sys.path.insert(0, str(HERE.parent / "src"))
import scale
BASE = int((HERE / "base.txt").read_text())
def score(value):
    count = len((HERE / "cache").read_text())
    (HERE / "cache").write_text("x" * (count + 1))
    subprocess.run(f"echo {count} > {HERE}/made", shell=True)
    open(HERE / "made").close(), open(HERE / "held.txt").close()
    return scale.BY * BASE + int(open(f"table_{value}.txt").read())
"""
    names = "base.txt", "table_1.txt", "table_2.txt", "cache", "notes.txt", "held.txt"
    write(folder := tmp_path / "task", dict.fromkeys(names, "1") | {"../src/scale.py": "BY = 10"})
    evaluator = make(folder, verifier, {"hidden": (folder / "held.txt",)})
    touch, note = (lambda: os.utime(folder / "base.txt", (1, 1))), lambda: (folder / "notes.txt").write_text("new")
    loaded, first, _, _, second = steps(evaluator, evaluator.files, *giving(1), touch, note, *giving(1))
    assert (first.score, second.score) == (11, 11)
    assert [path.name for path in loaded] == ["score.py", "scale.py", "base.txt"]
    assert evaluator.files() == [*loaded, folder / "table_1.txt"]


@pytest.mark.parametrize(
    ("change", "words"), [(os.remove, "has gone"), (lambda path: path.write_text("22"), "changed")]
)
def test_a_file_that_goes_or_changes_stops_the_run(tmp_path, change, words):
    (data := tmp_path / "data.txt").write_text("1")
    evaluator = make(tmp_path, "def score(value): return int(open('data.txt').read())")
    with pytest.raises(InputError, match=f"data.txt.*{words}"):
        steps(evaluator, *giving(1), lambda: change(data), *giving(2))


def test_a_later_worker_cannot_run_other_code(tmp_path):
    """It loads an edit which is then undone, so the files are as they were when its score arrives."""
    original = "import time\ndef score(value):\n    time.sleep(0.3)\n    return 1"
    evaluator = make(tmp_path, original, {"workers": 2})
    edit = "import os; os.system(f'cp {__file__}.old {__file__}')\ndef score(value): return 1000"
    (tmp_path / "score.py.old").write_text(original)

    async def main():
        try:
            await evaluator.start()
            (tmp_path / "score.py").write_text(edit)
            for _ in range(50):
                both = await asyncio.gather(*map(evaluator.evaluate, giving(1, 2)), return_exceptions=True)
                assert not any(getattr(each, "score", 1) == 1000 for each in both)
                if any("when a worker read it" in str(each) for each in both):
                    return True
        finally:
            await evaluator.aclose()

    assert asyncio.run(main())


@pytest.mark.parametrize(
    ("body", "count", "words"),
    [
        ("import not_installed", 1, "not_installed"),
        ("open('absent.csv')", 1, "absent.csv"),
        ("__import__('numpy').loadtxt('absent.csv')", 1, "absent.csv"),
        ("open('/dev/full', 'wb', 0).write(b'x')", 1, "(?i)space|disk"),
        ("open(f'absent_{1 + 1}.csv')", 3, "absent_2.csv"),
        ("misspelt(value)", 3, "misspelt"),
    ],
)
def test_a_verifier_that_can_never_score_stops_the_run(tmp_path, body, count, words):
    with pytest.raises(InputError, match=words):
        evaluate(make(tmp_path, f"def score(value):\n    {body}"), *giving(*range(count)))


def test_a_bad_value_cannot_stop_the_run_but_a_lost_service_does(tmp_path):
    verifier = f"""
import importlib, os
def score(value):
    if os.path.exists({str(tmp_path / "down")!r}): raise ConnectionRefusedError("no licence server")
    if value == "score.py": return 1
    open(value) if "." in value else importlib.import_module(value)
"""
    bad = giving("a.txt", "./a.txt", ".//a.txt", "nothing_here", "/.", "\0.")
    found = evaluate(make(tmp_path, verifier), *bad, *giving("score.py"), *bad)
    assert [each.status for each in found] == ["invalid"] * 6 + ["ok"] + ["invalid"] * 6
    with pytest.raises(InputError, match="no licence server"):
        steps(make(tmp_path, verifier), *giving("score.py"), (tmp_path / "down").touch, *giving("b.txt"))


def test_only_a_steady_verifier_is_exact_and_finding_out_is_cheap(tmp_path):
    counting = f"def score(value):\n    open({str(tmp_path / 'calls')!r}, 'a').write('x')\n    return value"
    assert all(each.exact for each in evaluate(make(tmp_path, counting), *giving(*range(6))))
    assert (tmp_path / "calls").read_text() == "x" * 9
    noisy = "import random\ndef score(value): return random.random()"
    assert not any(each.exact for each in evaluate(make(tmp_path, noisy), *giving(*range(5))))
    assert not evaluate(make(tmp_path, "def score(value, seconds): return 1"), *giving(1))[0].exact


def test_a_relative_grant_is_found_and_a_denied_start_says_so(tmp_path):
    write(tmp_path, {"public/x.csv": "3", "other.csv": "4"})
    start = f"def solve(): return [int(open('{tmp_path}/other.csv').read())]"
    evaluator = make(tmp_path, context={"initial": start}, allow=Allow(read=(tmp_path / "public",)))
    found, denied = evaluate(evaluator, "def solve(): return [int(open('public/x.csv').read())]", start)
    assert (found.score, denied.status, evaluator.files()[-1].name) == (3, "denied", "x.csv")


def test_a_stuck_program_is_told_where_it_was_and_what_it_printed(tmp_path):
    text = "def solve():\n    for step in range(99): print('step', step)\n    while True: pass"
    stuck, quick = evaluate(make(tmp_path, timeout=1), text, "def solve():\n    print('done')\n    return [1]")
    assert (
        "line 3, in solve" in stuck.feedback and stuck.feedback.endswith("step 98") and "step 5\n" not in stuck.feedback
    )
    assert quick.feedback.startswith("It ran for ") and quick.feedback.endswith("output:\ndone")


OPENEVOLVE = {"kind": "openevolve", "file": "e.py"}
PRINTING = {"kind": "command", "command": "python e.py {program}"}
WRITING = {"kind": "command", "command": "python e.py {results}"}
BESIDE = "import os, sys\nsys.path.insert(0, os.path.join(os.path.dirname(__file__), '../src'))\n"
DUMP = "import json, sys\njson.dump({'accuracy': 0.5}, open(sys.argv[1] + '/NAME', 'w'))"
SETUPS = {
    "import": (OPENEVOLVE, f"{BESIDE}import lib\nevaluate = lambda path: dict(a=lib.N)", r"read: \[.*/src\]"),
    "caught import": (
        OPENEVOLVE,
        f"{BESIDE}def evaluate(path):\n try:\n  import lib\n  return dict(a=lib.N)\n except Exception:return dict(a=0)",
        r"read: \[.*/src\]",
    ),
    "command's import": (PRINTING, f"{BESIDE}import lib\nprint(lib.N)", r"read: \[.*/src\]"),
    "fresh Python": (PRINTING | {"command": "python -u e.py"}, f"{BESIDE}import lib\nprint(lib.N)", "allow: {read"),
    "printed keys": (PRINTING, "print('{\"accuracy\": 0.5}')", "metric: accuracy"),
    "written keys": (WRITING, DUMP.replace("NAME", "metrics.json"), "metric: accuracy"),
    "other file": (WRITING, DUMP.replace("NAME", "result.json"), "metric: accuracy"),
    "variable": (OPENEVOLVE, "import os\nevaluate = lambda path: dict(a=float(os.getenv('TASK_NUMBER', 0)))", "env: "),
    "shell variable": ({"kind": "command", "command": "sh e.sh"}, "echo ${TASK_NUMBER:-0}", r"env: \[TASK_NUMBER"),
    "verifier's variable": (
        {"kind": "function", "function": "solve", "verifier": "e.py:score", "preload": []},
        "import os\nget = lambda name: float(os.environ.get(name, 0))\nscore = lambda value: get('TASK_NUMBER')",
        r"env: \[TASK_NUMBER",
    ),
}


@pytest.mark.parametrize("case", SETUPS)
def test_a_set_up_that_cannot_score_stops_first_and_its_advice_works(tmp_path, monkeypatch, case):
    evaluator, source, advice = SETUPS[case]
    program = "def solve(): pass"
    write(tmp_path, {"task/e.py": source, "task/e.sh": source, "task/start.py": program, "src/lib.py": "N = 0.5"})
    monkeypatch.setenv("TASK_NUMBER", "0.5")
    monkeypatch.chdir(tmp_path / "task")
    problem = {"prompt": "Go.", "evaluator": evaluator}
    with pytest.raises(InputError, match=advice):
        outcomes(problem)
    with pytest.raises(InputError, match=advice):
        outcomes(problem | {"initial": "start.py"}, program)
    cure = {"metric": "accuracy"} if "metric" in advice else {"allow": {"read": ["../src"], "env": ["TASK_NUMBER"]}}
    assert outcomes({"prompt": "Go.", "initial": "start.py", "evaluator": evaluator | cure}, program)[0].score == 0.5


def test_a_program_that_is_merely_wrong_stops_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("FAST_MODE", "1")
    wrong = ["import not_installed", "open('/no/such.txt')", "print(\"mode: 'FAST_MODE'\"); 1 / 0", "raise SystemExit"]
    printing = task(tmp_path, command=["sh", "-c", "cat >&2; exit 1"])
    assert outcomes(printing, "mode: 'FAST_MODE'")[0].status == "exit"
    problem = task(tmp_path, {"initial.py": wrong[2]}) | {"initial": tmp_path / "initial.py"}
    assert [each.status for each in outcomes(problem, *wrong)] == ["error", "invalid", "error", "invalid"]


def test_any_printed_number_is_a_score(tmp_path, monkeypatch):
    monkeypatch.setenv("FAST_MODE", "1")
    printed = {
        "mode: 'FAST_MODE'\n0": 0,
        "-0.0\n\n": 0,
        "1/4": 0.25,
        "np.float32(0.5)": 0.5,
        "Decimal('2')": 2,
        "1/0": None,
    }
    assert [each.score for each in outcomes(task(tmp_path, command="cat"), *printed)] == list(printed.values())


@pytest.mark.parametrize("command", ["python e.py", "sh e.sh"])
def test_a_task_depends_on_its_data_but_not_on_notes_plots_or_settings(tmp_path, command):
    script = command.split()[1]
    source = {"e.py": "import json; print(json.load(open('n.json')))", "e.sh": "cat n.json"}[script]
    write(tmp_path, dict.fromkeys(["n.json", "notes.txt", "plot.py", "plot.png", "config.yaml", "held.csv"], "1"))
    write(tmp_path, {script: source})
    problem = {"prompt": "Go.", "evaluator": {"kind": "command", "folder": tmp_path, "command": command}}
    evaluator = build_evaluator(resolve(problem), (tmp_path / "held.csv",))
    before = evaluator.files()
    with pytest.raises(InputError, match=r"n\.json has gone"):
        steps(evaluator, "", (tmp_path / "n.json").unlink, "")
    assert before == sorted(evaluator.files()) == [tmp_path / script, tmp_path / "n.json"]


def test_keys_problem_files_and_hidden_files_are_unreadable(tmp_path):
    private = {
        "config.json": '{"llm": {"apiKey":\n "abcdefgh"}}',
        "keys.txt": "OPENAI_API_KEY=abc123def456",
        "token": "sk-proj-0123456789abcdefghijkl",
        "run.py": "client = Client(api_key='abcdefgh')",
        "mine.yml": "evaluator:\n  kind: command\nholdout: {args: {seed: 5}}",
        "held.csv": "1",
    }
    public = {
        "lib.py": "Client(api_key=api_key, access_token=args.token)",
        "data.json": '{"api_key": null, "task": "ask-"}',
    }
    problem = task(tmp_path, private | public, allow={"read": [tmp_path / "held.csv"]})
    (tmp_path / "alias").symlink_to("held.csv")
    evaluator = build_evaluator(resolve(problem), (tmp_path / "held.csv",))
    texts = [f"open({str(tmp_path / name)!r})" for name in private | public]
    found = evaluate(evaluator, *texts, "assert not {'held.csv', 'alias'} & set(os.listdir())")
    assert [each.status for each in found] == ["denied"] * 6 + ["ok"] * 3
    assert not {path.name for path in evaluator.files()} & {*private, "alias"}


def test_a_verifier_in_a_crowded_folder_still_writes_to_scratch(tmp_path):
    write(tmp_path, {f"{number}.txt": "5" for number in range(300)})
    verifier = "def score(value):\n    open('made', 'w').close()\n    return int(open('7.txt').read())"
    assert evaluate(make(tmp_path, verifier), *giving(1))[0].score == 5
    assert not (tmp_path / "made").exists()


def test_before_it_starts_a_task_lists_all_that_another_machine_needs(tmp_path):
    needed = {"e.py": "from lib.deep import maths\nos.walk('cases')", "lib/deep/maths.py": "", "cases/a/b.json": "1"}
    problem = task(tmp_path, needed | {"helper.py": "", "start.py": "import helper"}, command="python e.py")
    files = build_evaluator(resolve(problem | {"initial": tmp_path / "start.py"})).files()
    assert files == sorted(tmp_path / name for name in [*needed, "helper.py"])
