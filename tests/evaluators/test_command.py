import shutil
import textwrap

import pytest

import dme_plugin
from dme_plugin import InputError
from dme_plugin.config.build import build_evaluator
from dme_plugin.config.resolve import resolve
from tests.evaluators.test_function import evaluate, untimed
from tests.mock_server import MockServer

# The candidate sets `metrics` and `verdict` itself, so that each test can choose what the evaluator reports.
EVALUATE = """
import argparse, json, os, sys
parser = argparse.ArgumentParser()
for name in "program_path", "results_dir", "scale":
    parser.add_argument("--" + name)
arguments = parser.parse_args()
metrics, verdict = {"combined_score": 1.0}, {"correct": True, "error": None}
try:
    exec(open(arguments.program_path).read())
except OSError as error:
    verdict = {"correct": False, "error": str(error)}
print(metrics, file=sys.stderr)
for name, value in ("metrics", metrics), ("correct", verdict):
    if value is not None:
        left_open = open(os.path.join(arguments.results_dir, name + ".json"), "w")
        json.dump(value, left_open)
"""


def task(folder, files=(), **evaluator):
    for name, text in {"evaluate.py": EVALUATE, **dict(files)}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text))
    return {"prompt": "Go.", "evaluator": {"kind": "command", "folder": folder, **evaluator}}


def outcomes(problem, *texts):
    return evaluate(build_evaluator(resolve(problem, {"workers": 1})), *texts)


def test_public_metrics_and_feedback_are_shown_and_private_ones_only_recorded(tmp_path):
    report = "metrics.update(public={'speed': 2.5}, private={'held_out': 4242}, other=4242, text_feedback=['Try more'])"
    texts = [report, f"{report}; verdict = dict(correct=False, error='Overlap')"]
    texts += [f"{report}; print(metrics, file=sys.stderr); {end}" for end in ("sys.exit(3)", "os.abort()", "1 / 0")]
    good, *failed = outcomes(task(tmp_path), *texts)
    assert (good.score, untimed(good)) == (1.0, "- speed: 2.5\n\nFeedback:\nTry more")
    assert good.details["metrics"]["private"] == {"held_out": 4242}
    assert [(each.status, each.score) for each in failed] == [(s, None) for s in ("invalid", "exit", "crash", "error")]
    assert failed[0].feedback.startswith("Overlap")
    assert "ZeroDivisionError" in failed[3].feedback
    assert not any("4242" in each.feedback for each in failed)
    assert untimed(outcomes(task(tmp_path, text_feedback=False), report)[0]) == "- speed: 2.5"


def test_an_unusable_result_is_a_failure_and_the_next_candidate_is_unharmed(tmp_path):
    bad = ["verdict = None", "verdict = {}", "metrics = None", "metrics = [1]", "metrics = {}"]
    bad += [f"metrics['combined_score'] = {score}" for score in ("float('nan')", "-1e999", "10**400", "'1'", "None")]
    last = "metrics.update(combined_score=-3, public={'odd': '\\ud800', 'nan': float('nan')})"
    *failed, looping, fine = outcomes(task(tmp_path, timeout=2), *bad, "while True: pass", last)
    assert [each.status for each in failed] == ["invalid"] * len(bad)
    assert (looping.status, fine.score, untimed(fine)) == ("timeout", -3.0, "- odd: ?\n- nan: NaN")


def test_the_task_has_its_arguments_modules_and_data_and_writes_only_to_scratch(tmp_path):
    problem = task(tmp_path, {"helper.py": "BASE = 100", "data/n.txt": "20"}, args={"scale": 3})
    text = """
        import helper
        open("note.txt", "w").close()
        assert open(os.path.join(os.path.dirname(__file__), "data/n.txt")).read() == "20"
        metrics["combined_score"] = helper.BASE + int(open("data/n.txt").read()) + int(arguments.scale)
    """
    assert outcomes(problem, textwrap.dedent(text))[0].score == 123
    assert not (tmp_path / "note.txt").exists()


def test_dotfiles_runs_and_stored_keys_are_neither_readable_nor_shipped(tmp_path):
    secrets = [".env", "lib/.netrc", "results_1/gen_0/metrics.json", "runs/a/journal.sqlite", "config.yaml"]
    others = {"lib/__init__.py": "", "out.json": "", "run.log": "busy"}
    problem = task(tmp_path, dict.fromkeys(secrets, "api_key: sk-secret") | others)
    (tmp_path / "link").symlink_to(".env")
    tried = outcomes(problem, *(f"open({str(tmp_path / name)!r})" for name in [*secrets, "link"]))
    assert [each.status for each in tried] == ["denied"] * 6
    assert build_evaluator(resolve(problem)).files() == [tmp_path / "evaluate.py", tmp_path / "lib/__init__.py"]


def test_a_denied_starting_program_stops_the_run_before_spending_until_it_is_allowed(tmp_path):
    (tmp_path / "data.txt").write_text("7")
    start = f"metrics['combined_score'] = int(open({str(tmp_path / 'data.txt')!r}).read())"
    problem = task(tmp_path / "task", {"initial.py": start}) | {"initial": tmp_path / "task/initial.py"}
    with MockServer(lambda request, seed: "```\npass\n```") as server:
        settings = {"model": "vllm/mock", "base_url": server.url, "samples": 1, "out": tmp_path / "task/run"}
        with pytest.raises(InputError, match=r"data\.txt; `allow: \{read"):
            dme_plugin.run(problem, **settings)
        assert all(request.is_probe for request in server.requests)
        assert dme_plugin.run(problem, allow={"read": [tmp_path / "data.txt"]}, **settings).best.score == 7
        assert dme_plugin.resume(tmp_path / "task/run", samples=2).samples == 2
        (tmp_path / "task/evaluate.py").write_text("")
        with pytest.raises(InputError, match=r"evaluate\.py"):
            dme_plugin.resume(tmp_path / "task/run", samples=3)


def test_a_granted_variable_stays_out_of_the_record(tmp_path, monkeypatch):
    monkeypatch.setenv("LICENCE", "very-secret-value")
    text = "metrics['text_feedback'] = os.environ['LICENCE']"
    assert outcomes(task(tmp_path), text)[0].status == "denied"
    (allowed,) = outcomes(task(tmp_path, allow={"env": ["LICENCE"]}), text)
    assert "$LICENCE" in allowed.feedback
    assert "very-secret" not in repr(allowed)


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_a_c_program_is_scored_by_what_a_script_prints(tmp_path):
    files = {"initial.c": "", "score.sh": '#!/bin/sh\ncc "$1" -o program && echo built && ./program'}
    problem = task(tmp_path, files, command="./score.sh {program}")
    (tmp_path / "score.sh").chmod(0o755)
    good, broken = outcomes(problem, '#include <stdio.h>\nint main() { puts("2.5e1"); }', "int main() { oops }")
    assert (good.score, broken.status, build_evaluator(resolve(problem)).language) == (25, "exit", "c")
    assert broken.feedback.startswith("Exited with status 1.\n")
    assert "oops" in broken.feedback


def test_a_candidate_is_only_ever_data_to_the_command(tmp_path):
    text = "$(echo 1); `id` {results} '\"\n"
    assert outcomes(task(tmp_path, command=["wc", "-c"]), text)[0].score == len(text)


def test_a_printed_object_is_read_like_the_files(tmp_path):
    texts = ['{"combined_score": 2, "public": {"a": 1}}', '{"combined_score": 2, "correct": false, "error": "No"}', "?"]
    found = outcomes(task(tmp_path, command=["cat", "{program}"]), *texts)
    assert [(each.score, untimed(each)) for each in found[:2]] == [(2, "- a: 1"), (None, "No")]
    assert found[2].status == "invalid"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"command": "python absent.py"}, r"absent\.py"),
        ({"command": ["not-installed", "{program}"]}, "not-installed is not a program"),
        ({"command": ""}, "empty"),
        ({"command": "python evaluate.py && true"}, "no shell, so &&"),
        ({"command": "say 'half"}, "quotation"),
        ({"suffix": "py"}, "suffix"),
    ],
)
def test_a_bad_set_up_is_named(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        outcomes(task(tmp_path, **settings))
