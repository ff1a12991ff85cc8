import json
import os
import pty
import shlex
import subprocess
from importlib.metadata import version

import pytest

from tests.commands import DME, dme, dme_json
from tests.mock_server import MockServer

FAST = ["--model", "edit/regex", "--strategy", "dme", "--batch", "8", "--samples", "64"]


def test_run_show_and_export_agree(tmp_path):
    done = dme("run", "clock_time", *FAST, "--chains", "2", "--json", cwd=tmp_path)
    result = json.loads(done.stdout)
    assert "2 chains x 4 steps x 8" in done.stderr and "fewer than five" in done.stderr
    assert (result["samples"], result["stopped"]) == (64, "budget")
    assert dme_json("show", result["run_dir"]) == result
    rows = [json.loads(line) for line in dme("export", result["run_dir"]).stdout.splitlines()]
    assert len(rows) == 64
    assert {"id", "parent", "chain", "step", "status", "score", "text", "logprob", "tokens"} <= set(rows[0])
    assert max(row["score"] or 0 for row in rows) == result["best"]["score"]
    assert dme_json("eval", "clock_time", f"{result['run_dir']}/best.txt")["score"] == result["best"]["score"]


def test_a_run_is_never_overwritten(tmp_path):
    dme("run", "clock_time", *FAST, "--out", tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert "already holds a run" in dme("run", "hex_colour", *FAST, "--out", tmp_path, status=2).stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_users_file_is_never_overwritten(tmp_path):
    (tmp_path / "best.txt").write_text("mine")
    assert "best.txt" in dme("run", "clock_time", *FAST, "--out", tmp_path, status=2).stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "clock_tim"], "did you mean 'clock_time'"),
        (["run", "gone.yaml"], "gone.yaml: No such file"),
        (["run", "clock_time", "--samples", "many"], "--samples: samples: expected a whole number"),
        (["run", "clock_time", "--set", "beta"], "expected KEY=VALUE"),
        (["run", "regex_eval"], "--set dataset=FILE --set task=ID"),
        (["show", "."], "not a run's folder"),
        (["compare", "."], "not a study's folder"),
        (["run", "clock_time", "--base-url", "http://127.0.0.1:1/v1"], "--model PROVIDER/NAME"),
        (["eval", "clock_time", "gone.txt"], "gone.txt: No such file"),
    ],
)
def test_bad_input_exits_2(tmp_path, arguments, message):
    assert message in dme(*arguments, status=2, cwd=tmp_path).stderr
    assert not list(tmp_path.glob("runs/*"))


def test_no_valid_result_exits_1_and_model_text_cannot_drive_the_terminal(tmp_path):
    with MockServer(lambda request, seed: "```\n(\x1b]0;title\x07\n```") as server:
        model = "--model", "vllm/mock", "--base-url", server.url
        done = dme("run", "clock_time", *model, "--samples", "8", "--out", tmp_path / "a", status=1)
        server.reply = lambda request, seed: "```\n\x1b[31m[red]\n```".replace("[31m", "c")
        shown = dme("run", "clock_time", *model, "--samples", "8", "--out", tmp_path / "b")
    assert "no valid candidate" in done.stdout and "unusable" in done.stderr
    assert "\\x1bc[red]" in shown.stdout and "\x1b" not in done.stderr + shown.stdout


def test_the_commands_printed_for_a_model_without_logprobs_can_be_pasted(tmp_path):
    with MockServer(lambda request, seed: f"```\n{seed % 9}\n```", logprobs=False) as server:
        arguments = (
            "run",
            "clock_time",
            "--model",
            "openai/mock",
            "--base-url",
            server.url,
            "--samples",
            "8",
            "--beta",
            "9",
        )
        refusal = dme(*arguments, "--out", tmp_path / "my run", status=2).stderr
        assert all(request.is_probe for request in server.requests)
        archive, scorer = [shlex.split(line)[1:] for line in refusal.splitlines() if line.startswith("  dme ")]
        assert dme_json(*archive)["samples"] == 8
        scored = dme_json(*scorer, "--out", tmp_path / "scored", "--set", "scorer.threads=1")
    assert (scored["samples"], scored["verdict"]["weights"]) == (8, "approximate")
    assert all(json.loads(line)["logprob"] < 0 for line in dme("export", tmp_path / "scored").stdout.splitlines())


def test_a_wrong_key_exits_3_unseen_and_the_run_resumes(tmp_path):
    with MockServer(lambda request, seed: "```\n:\n```", key="right-key-0123") as server:
        arguments = "--model", "vllm/mock", "--base-url", server.url, "--set", "api_key_env=KEY", "--samples", "8"
        wrong = os.environ | {"KEY": "wrong-key-0123"}
        failed = dme("run", "clock_time", *arguments, "--out", tmp_path, status=3, env=wrong)
        assert dme_json("resume", tmp_path, env=os.environ | {"KEY": server.key})["samples"] == 8
    assert "Incorrect API key" in failed.stderr and "dme resume" in failed.stderr
    assert b"key-0123" not in failed.stderr.encode() + b"".join(path.read_bytes() for path in tmp_path.iterdir())


def test_probe_gives_a_verdict():
    with MockServer() as server:
        assert dme_json("probe", "--model", "vllm/mock", "--base-url", server.url)["weights"] == "exact"
        server.logprobs = False
        assert "unavailable" in dme("probe", "vllm/mock", "--base-url", server.url).stdout


def test_a_terminal_gets_live_progress(tmp_path):
    ours, theirs = pty.openpty()
    with MockServer(lambda request, seed: f"```\n{'(:'[seed % 2]}\n```", latency=0.15) as server:
        arguments = [DME, "run", "clock_time", "--model", "vllm/mock", "--base-url", server.url, *FAST[2:]]
        subprocess.run(arguments, stderr=theirs, cwd=tmp_path, env=os.environ | {"TERM": "xterm"}, check=True)
    screen = os.read(ours, 2**16).decode(errors="replace")
    assert all(part in screen for part in ("/64 samples", "time left", "best 0.", "invalid", "being sampled"))


@pytest.mark.parametrize(
    ("kind", "answer"),
    [
        ("regex", r"^\d{5}$"),
        ("function", "def solve(): return [0, 0.25, 0.5, 0.75, 1]"),
        ("tests", "print(sum(n for n in map(int, input().split()) if n % 2 == 0))"),
    ],
)
def test_init_writes_a_problem_that_runs(tmp_path, kind, answer):
    command = dme("init", "mine", "--kind", kind, cwd=tmp_path).stdout.split("dme ")[-1].split()
    with MockServer(lambda request, seed: f"```\n{answer}\n```") as server:
        result = dme_json(*command, "--model", "vllm/mock", "--base-url", server.url, cwd=tmp_path)
    assert (result["problem"], result["best"]["score"]) == ("mine", 0.25 if kind == "function" else 1)
    assert "already exists" in dme("init", "mine", cwd=tmp_path, status=2).stderr


def test_a_run_saves_a_construction_that_verifies(tmp_path):
    program = "import random\ndef find_step_heights(): return [1 + random.random() for _ in range(50)]"
    with MockServer(lambda request, seed: f"```python\n{program}  # {seed}\n```") as server:
        model = "--model", "vllm/mock", "--base-url", server.url
        done = dme("run", "first_autocorrelation", *model, "--samples", "8", "--out", tmp_path)
    verified = dme_json("verify", "first_autocorrelation", tmp_path / "best_construction.json")
    score = pytest.approx(dme_json("show", tmp_path)["best"]["score"], rel=1e-14)  # BLAS kernels round differently
    assert verified == {"valid": True, "score": score, "reason": None}
    assert "AlphaEvolve" in done.stdout
    (tmp_path / "bad.json").write_text("[1, NaN]")
    assert "value[1]" in dme_json("verify", "first_autocorrelation", tmp_path / "bad.json", status=1)["reason"]


def test_init_and_report_name_their_files_in_json(tmp_path):
    problem = dme_json("init", cwd=tmp_path)["problem"]
    dme("run", problem, *FAST, "--out", "run", cwd=tmp_path)
    assert dme_json("report", "run", cwd=tmp_path) == {"page": str(tmp_path / "run" / "report.html")}
    assert "Raise --samples" in dme("resume", "run", cwd=tmp_path).stderr
    assert "not a run's folder" in dme_json("report", tmp_path, status=2)["error"]
    assert dme("report", "--json", status=2).stdout == ""


def test_a_study_is_not_taken_for_a_run(tmp_path):
    (tmp_path / "study.json").write_text("{}")
    for name in "show", "resume", "export":
        assert "dme compare" in dme(name, tmp_path, status=2).stderr


def test_output_that_cannot_be_encoded_or_written_leaves_no_traceback(tmp_path):
    assert "Erd\\u0151s" in dme("list", env=os.environ | {"PYTHONIOENCODING": "ascii"}).stdout
    assert "not a run's folder" in dme_json("show", os.fsdecode(b"\xff"), status=2, cwd=tmp_path)["error"]
    with open("/dev/full", "w") as full:
        done = subprocess.run([DME, "list", "--json"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (2, "Error: [Errno 28] No space left on device\n")


def test_the_version_is_the_packages():
    assert dme("--version").stdout == f"dme-plugin {version('dme-plugin')}\n"


def test_list_names_what_is_installed():
    assert {"clock_time", "circle_packing", "regex_eval", "livecodebench"} <= set(dme_json("list")["problems"])
    assert "dme" in dme("list", "strategies").stdout


def test_dme_runs_on_the_embedded_model(tmp_path):
    arguments = "--samples", "32", "--batch", "16", "--set", "max_tokens=16", "--set", "threads=1"
    result = dme_json("run", "signed_decimal", "--strategy", "dme", *arguments, "--out", tmp_path)
    rows = [json.loads(line) for line in dme("export", tmp_path).stdout.splitlines()]
    assert result["verdict"]["weights"] == "exact" and result["best"]["score"] > 0
    assert all(row["weight"]["rarity"] == -row["logprob"] > 0 for row in rows if row["status"] == "ok")
    assert rows[-1]["parent"] in {row["id"] for row in rows[:16] if row["chosen"]}
