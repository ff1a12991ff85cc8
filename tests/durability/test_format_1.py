"""Runs stored in format 1 open whole, are not altered by reading, and resume."""

import gzip
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

import dme_plugin
from tests.commands import dme, dme_json
from tests.durability.format_1_replies import reply
from tests.mock_server import MockServer

STORED = Path(__file__).with_name("format_1")
ON_A_SERVER = ["killed", "function", "scorer", "instructions", "openevolve"]
RUNS = ["dme", "archive", "training", *ON_A_SERVER]


@pytest.fixture
def home(name, tmp_path, monkeypatch):
    """A copy of a stored folder, as the working directory: the runs name their networks relative to it."""
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    monkeypatch.chdir(shutil.copytree(STORED / name, tmp_path / name))
    return tmp_path / name


def plain(value):
    return json.loads(msgspec.json.encode(value, enc_hook=str))


def run_dirs(home):
    return [journal.parent.relative_to(home) for journal in sorted(home.rglob("journal.sqlite"))]


def old_rows(run_dir, kind="export"):
    lines = gzip.decompress(Path("expected", run_dir, f"{kind}.jsonl.gz").read_bytes()).splitlines()
    return [json.loads(line) for line in lines]


def old_show(run_dir):
    return without(json.loads(Path("expected", run_dir, "show.json").read_bytes()), "run_dir")


def without(record, *keys):
    return {key: value for key, value in record.items() if key not in keys}


def as_before(now, before):
    """`now` without the keys that later releases added."""
    if isinstance(now, dict) and isinstance(before, dict):
        return {key: as_before(now[key], before[key]) for key in before if key in now}
    if isinstance(now, list) and isinstance(before, list) and len(now) == len(before):
        return list(map(as_before, now, before))
    return now


def assert_holds(now, before):
    assert as_before(plain(now), before) == before


def journal_bytes(folder):
    return {path: path.read_bytes() for end in ("", "-wal") for path in folder.rglob(f"journal.sqlite{end}")}


@pytest.mark.parametrize("name", [*RUNS, "study"])
def test_a_run_opens_whole_and_is_not_altered(home):
    before = journal_bytes(home)
    assert before
    for run_dir in run_dirs(home):
        assert_holds(list(dme_plugin.export(run_dir)), old_rows(run_dir))
        assert_holds(list(dme_plugin.export(run_dir, draws=True)), old_rows(run_dir, "draws"))
        assert_holds(dme_plugin.show(run_dir), old_show(run_dir))
        assert old_show(run_dir)["problem"] in dme_plugin.write_report(run_dir).read_text()
    assert journal_bytes(home) == before


READ_ALL = """
import os, sys, dme_plugin
for run_dir in sys.argv[2:]:
    assert not os.access(run_dir, os.W_OK)
    dme_plugin.write_report(run_dir, out=sys.argv[1])
    print(dme_plugin.show(run_dir).samples, len(list(dme_plugin.export(run_dir))))
"""


def test_runs_open_in_a_read_only_folder(tmp_path, monkeypatch):
    bound_by_modes = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-all"] if os.geteuid() == 0 else []
    if bound_by_modes and not shutil.which("setpriv"):
        pytest.skip("root needs setpriv to be refused a write")
    stored = shutil.copytree(STORED, tmp_path / "stored")
    before, folders, expected = journal_bytes(stored), [], []
    for name in [*RUNS, "study"]:
        monkeypatch.chdir(stored / name)
        for run_dir in run_dirs(stored / name):
            folders.append(stored / name / run_dir)
            expected.append(f"{old_show(run_dir)['samples']} {len(old_rows(run_dir))}")
    subprocess.run(["chmod", "-R", "a-w", stored], check=True)
    try:
        command = [*bound_by_modes, sys.executable, "-c", READ_ALL, tmp_path / "report.html", *folders]
        done = subprocess.run(command, capture_output=True, text=True)
    finally:
        subprocess.run(["chmod", "-R", "u+w", stored], check=True)
    assert done.stdout.splitlines() == expected, done.stderr
    assert journal_bytes(stored) == before


def assert_goes_on(run_dir, samples):
    """The stored rows stand. A pending one gains its result, and one of an unfinished step its weight."""
    rows = {row["id"]: row for row in plain(list(dme_plugin.export(run_dir)))}
    before = old_rows(run_dir)
    unfinished = {(row["chain"], row["step"]) for row in before if row["status"] == "pending"}
    for row in before:
        later = ["status", "score", "feedback", "cases", "details", "repeat"] if row["status"] == "pending" else []
        later += ["weight", "chosen"] if (row["chain"], row["step"]) in unfinished else []
        assert_holds(rows[row["id"]], without(row, "feedback", *later))
        assert "feedback" in later or rows[row["id"]]["feedback"].startswith(row["feedback"])  # a repeat adds its time
    result = dme_plugin.show(run_dir)
    assert result.samples == samples == sum(row["status"] != "initial" for row in rows.values())
    assert "pending" not in result.counts


@pytest.mark.parametrize("name", RUNS)
def test_a_run_resumes_and_buys_only_what_it_lacks(home, name):
    stored, bought = old_show("run"), []
    samples = stored["budget"] + 8
    with MockServer(lambda request, seed: bought.append(seed) or reply(request, seed), logprobs=name != "scorer") as at:
        result = dme_plugin.resume("run", samples=samples, **({"base_url": at.url} if name in ON_A_SERVER else {}))
    assert result.stopped == "budget"
    assert_goes_on("run", samples)
    assert len(bought) == (samples - stored["samples"] if name in ON_A_SERVER else 0)
    assert all(getattr(result.usage, key) >= amount for key, amount in stored["usage"].items() if amount)


@pytest.mark.parametrize("name", ["training"])
def test_training_goes_on_from_the_stored_weights(home):
    import torch

    before = torch.load("run/model/training.pt", weights_only=True)["updates"]
    dme_plugin.resume("run", samples=32)
    assert torch.load("run/model/training.pt", weights_only=True)["updates"] == before + 1 == 3


@pytest.mark.parametrize("name", ["openevolve"])
def test_an_openevolve_run_goes_on_from_its_checkpoint(home):
    task = "task/initial_program.py", "task/evaluator.py", "-c", "task/config.yaml", "--primary-model", "mock"
    with MockServer(reply) as server:
        dme("openevolve", *task, "--api-base", server.url, "-i", 16, "--checkpoint", "run/checkpoints/checkpoint_8")
    assert_goes_on("run", 16)
    assert Path("run/checkpoints/checkpoint_16/best_program.py").is_file()


@pytest.mark.parametrize("name", ["study"])
def test_a_study_is_read_and_extended(home):
    before, stored = journal_bytes(home), run_dirs(home)
    stored_results = Path("expected/results.json").read_bytes()
    results = json.loads(stored_results, object_hook=lambda each: without(each, "low", "high"))  # they were too narrow
    assert_holds(dme_json("compare", "study"), without(results, "folder"))
    assert dme_plugin.write_report("study").is_file()
    assert journal_bytes(home) == before
    dme_plugin.compare("study.yaml", out="study", samples=16, seeds=3)
    assert len(run_dirs(home)) == 6
    for run_dir in stored:
        assert_goes_on(run_dir, 16)
