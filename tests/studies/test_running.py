import logging
import signal
import subprocess
import time

import pytest

import dme_plugin
from dme_plugin import InputError, ModelError, Observer
from dme_plugin.config.build import cores
from dme_plugin.studies.api import compare
from dme_plugin.studies.results import load_study
from dme_plugin.studies.runner import Watcher
from tests.commands import DME, dme, dme_json
from tests.studies.support import TOY, ScriptModel, run, scripted
from tests.toy import NUMBERS, ToyModel


@pytest.fixture(autouse=True)
def _fresh_counts():
    ToyModel.sampled.clear()
    ScriptModel.calls.clear()


class Recorder(Watcher):
    def __init__(self):
        self.keys, self.workers, self.open, self.most = [], set(), 0, 0

    def on_run(self, key):
        self.keys.append(key)
        return _Counted(self)


class _Counted(Observer):
    def __init__(self, recorder):
        self.recorder = recorder

    def on_start(self, progress):
        self.recorder.open += 1
        self.recorder.most = max(self.recorder.most, self.recorder.open)
        self.recorder.workers.add(progress.spec.search.workers)

    def on_finish(self):
        self.recorder.open -= 1


def texts(run_dir):
    return [sample["text"] for sample in dme_plugin.export(run_dir)]


def test_each_run_is_the_one_that_dme_run_makes(tmp_path):
    results = compare(TOY, out=tmp_path / "study", seeds=[7], only=["dme"])
    alone = dme_plugin.run(NUMBERS, out=tmp_path / "alone", seed=results.runs[0].run_seed, **TOY["settings"])
    assert [each.path for each in results.runs] == ["runs/numbers/dme/seed-7"]
    assert texts(results.folder / results.runs[0].path) == texts(alone.run_dir)
    assert {path.name for path in results.folder.glob("*.png")} == {"best.png", "time.png"}


def test_problems_have_their_own_random_numbers_and_strategies_share_them(tmp_path):
    problems = [{"problem": NUMBERS, "label": label} for label in "ab"]
    runs = run(TOY | {"problems": problems}, tmp_path, samples=4).runs
    assert (
        len({each.run_seed for each in runs}) == len({(each.problem, each.seed, each.run_seed) for each in runs}) == 4
    )


def test_runs_go_seed_by_seed_on_one_open_model(tmp_path):
    recorder = Recorder()
    run(TOY | {"strategies": ["best-of-n", "archive"]}, tmp_path, recorder, model="turns/any")
    assert [key[1:] for key in recorder.keys] == [("best-of-n", 0), ("archive", 0), ("best-of-n", 1), ("archive", 1)]
    assert ScriptModel.calls == {"open": 1, "sample": 80, "close": 1}


def test_a_study_extends_by_paying_only_for_what_is_new(tmp_path):
    wider = TOY | {"strategies": [*TOY["strategies"], "archive"]}
    widest = wider | {"problems": [*TOY["problems"], {"problem": NUMBERS, "label": "again"}]}
    for study, settings, runs, samples in [
        (TOY, {}, 4, 20),
        (TOY, {}, 4, 20),
        (TOY, {"seeds": 3}, 6, 20),
        (wider, {"seeds": 3}, 9, 20),
        (widest, {"seeds": 3, "samples": 28, "workers": 1}, 18, 28),
    ]:
        assert run(study, tmp_path, **settings).finished == runs
        assert len(ToyModel.sampled) == runs * samples


def test_a_raised_cap_goes_on(tmp_path):
    capped = run(TOY, tmp_path, max_tokens=10, max_total_tokens=400)
    assert {each.stopped for each in capped.runs} == {"max_total_tokens"}
    assert any("ended short" in note for note in capped.notes)
    assert {each.samples for each in run(TOY, tmp_path, max_tokens=10).runs} == {20}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"beta": 3}, "beta was 1000000.0 and is now 3.0"),
        ({"beta": 3, "seeds": [9]}, "beta was"),
        ({"model": "toy/other"}, "model was 'toy/any' and is now 'toy/other'"),
        ({"target": 2}, "target was None"),
        ({"prompt": "Another."}, "prompt was"),
        ({"samples": 10}, "fewer than the 20"),
    ],
)
def test_changed_settings_are_refused(tmp_path, settings, message):
    before = run(TOY, tmp_path)
    with pytest.raises(InputError, match=message):
        run(TOY, tmp_path, **settings)
    assert (load_study(tmp_path), len(ToyModel.sampled)) == (before, 80)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"settings": {"model": "toy/any", "logprobs": False}}, "needs log-probs"),
        ({"strategies": ["dme", "rs-grpo"]}, "updates the model's weights"),
        ({"problems": [{"problem": NUMBERS}, {"problem": "regex_eval", "task": 1, "dataset": "no.json"}]}, "no.json"),
    ],
)
def test_a_run_that_cannot_work_stops_the_study_before_any_sample(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        run(TOY | change, tmp_path / "out")
    assert (ToyModel.sampled, list(tmp_path.iterdir())) == ([], [])


def test_other_files_are_not_overwritten(tmp_path):
    (tmp_path / "summary.csv").write_text("mine")
    with pytest.raises(InputError, match=r"overwrite summary\.csv"):
        run(TOY, tmp_path)


def test_an_outage_leaves_a_balanced_part_and_loses_nothing(tmp_path, monkeypatch):
    study = scripted(seeds=3, a="1 1 1 1", b="2 2 2 2")
    with monkeypatch.context() as patch, pytest.raises(ModelError) as raised:
        patch.setattr(ScriptModel, "fail_after", 14)
        run(study, tmp_path)
    assert "same command" in raised.value.__notes__[0]
    part = load_study(tmp_path)
    assert (part.finished, [row.runs for row in part.standings]) == (3, [1, 1])
    assert (run(study, tmp_path).finished, ScriptModel.calls["sample"]) == (6, 24)


def test_runs_at_once_share_the_workers_and_change_no_result(tmp_path):
    recorder = Recorder()
    crowded = run(TOY, tmp_path / "crowded", recorder, parallel=4, workers=2, jitter=0.002)
    assert (recorder.most, recorder.workers) == (2, {1})
    assert any("includes waiting" in note for note in crowded.notes)
    for each in run(TOY, tmp_path / "alone", workers=cores()).runs:
        assert texts(tmp_path / "alone" / each.path) == texts(tmp_path / "crowded" / each.path)


def test_a_notice_is_given_once(tmp_path, monkeypatch):
    said = []
    monkeypatch.setattr(logging.getLogger("dme_plugin"), "handle", said.append)
    results = run(TOY, tmp_path, batch=10)
    assert len(said) == 1
    assert results.notes == [f"In 4 of the runs, such as this one: {said[0].getMessage()}"]


def test_candidates_cannot_read_the_runs_beside_them(tmp_path):
    (tmp_path / "score.py").write_text("def score(value):\n    return value\n")
    (tmp_path / "p.yaml").write_text(
        "prompt: Go.\nevaluator: {kind: function, function: f, verifier: 'score.py:score'}"
    )
    study = scripted([tmp_path / "p.yaml"], honest="0", peeking="0")
    peek = f"def f(): return len(open({str(tmp_path / 'out/runs/p/honest/seed-0/best.py')!r}).read())"
    study["strategies"][0]["answers"], study["strategies"][1]["answers"] = ["def f(): return 1"], [peek]
    assert [each.best for each in run(study, tmp_path / "out").runs] == [1, None]


def test_the_command_is_interrupted_read_and_resumed(tmp_path):
    (tmp_path / "s.yaml").write_text("strategies: [best-of-n, archive]\nproblems: [clock_time]\nseeds: 1000\n")
    arguments = ["compare", "s.yaml", "--model", "edit/regex", "--samples", "320"]
    with subprocess.Popen([DME, *arguments], cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        try:
            while not (tmp_path / "runs/s/runs/clock_time/archive/seed-1").exists():
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.02)
            with pytest.raises(InputError, match="another process"):
                run(TOY, tmp_path / "runs/s")
        finally:
            process.send_signal(signal.SIGINT)
        assert "The same command goes on" in process.stderr.read()
    assert process.returncode == 130
    part = dme_json(*arguments, "--results", cwd=tmp_path)
    assert 3 <= part["finished"] < part["planned"] == 2000
    seeds = part["runs"][-1]["seed"] + 1
    printed = dme(*arguments, "--seeds", seeds, cwd=tmp_path).stdout
    assert f"{2 * seeds} of {2 * seeds} runs finished" in printed
    assert "Against best-of-n" in printed
    assert "only read" in dme("compare", "runs/s", "--seeds", 9, cwd=tmp_path, status=2).stderr
