"""The record stays true when the machine, the evaluator's surroundings or the run's folder fail."""

import json
import os
import re
import shutil
from pathlib import Path
from random import Random

import pytest

import dme_plugin
from dme_plugin import (
    Candidate,
    InputError,
    JournalReader,
    ModelError,
    Observer,
    Outcome,
    PromptRefused,
    Reply,
    Usage,
)
from dme_plugin.config.resolve import resolve
from dme_plugin.runs import folder
from tests.report.runs import run, walk
from tests.toy import NUMBERS, NumberEvaluator, ToyModel

EXACT = {"exact": True}


def evaluating(monkeypatch, outcome):
    async def evaluate(self, text):
        return outcome(text)

    monkeypatch.setattr(NumberEvaluator, "evaluate", evaluate)


class At(Observer):
    """Does something once, when so many samples have been evaluated."""

    def __init__(self, samples, act):
        self.left, self.act = samples, act

    def on_sample(self, candidate):
        self.left -= 1
        if not self.left:
            self.act()


def plus_one(parent, rng):
    return str(int(parent or 0) + 1)


def test_one_batch_that_is_cut_off_costs_one_batch(tmp_path):
    calls = iter(range(10**6))

    def script(parent, rng):
        return Reply("```\n1", "length") if next(calls) // 16 == 3 else plus_one(parent, rng)

    assert run(tmp_path, script, strategy="one-plus-n", batch=16, samples=480).best.score == 29


@pytest.mark.parametrize("strategy", ["dme", "archive", "scs"])
def test_a_refused_prompt_costs_its_request(tmp_path, strategy):
    refusals = [PromptRefused("flagged")]

    def script(parent, rng):
        if parent and refusals:
            raise refusals.pop()
        return walk(parent, rng)

    result = run(tmp_path, script, strategy=strategy, batch=4, memory=False)
    assert result.samples == 80 and 1 <= result.counts["refused"] <= 4


def test_a_model_that_refuses_every_prompt_stops_the_run_with_most_of_its_budget(tmp_path):
    def script(parent, rng):
        raise PromptRefused("flagged")

    with pytest.raises(ModelError, match="4 prompts in a row: flagged"):
        run(tmp_path, script, strategy="dme", batch=2)
    assert dme_plugin.show(tmp_path).counts == {"refused": 6}


@pytest.mark.parametrize(
    "passing", [Outcome("timeout"), Outcome("crash"), Outcome("memory"), Outcome("ok", 0.5, transient=True)]
)
def test_a_passing_failure_is_not_final_for_its_text(tmp_path, monkeypatch, passing):
    outcomes = [passing, passing]
    evaluating(monkeypatch, lambda text: outcomes.pop() if outcomes else Outcome("ok", 7, **EXACT))
    dme_plugin.run(NUMBERS, model="toy/any", answers={"7": 1}, samples=2, batch=1, confirm=False, out=tmp_path)
    dme_plugin.resume(tmp_path, samples=4)
    assert [(row["score"], row["repeat"]) for row in dme_plugin.export(tmp_path)][2:] == [(7, False), (7, True)]


@pytest.mark.parametrize("strategy", ["dme", "archive"])
@pytest.mark.parametrize(
    "symptom",
    [
        InputError("data.csv is gone"),
        Outcome("invalid", feedback="data.csv is gone"),
        Outcome("ok", 0, feedback="gone"),
    ],
    ids=["raised", "a failure", "a zero"],
)
def test_broken_surroundings_stop_the_run_and_resuming_scores_its_samples(tmp_path, monkeypatch, symptom, strategy):
    broken = []

    def outcome(text):
        if broken and isinstance(symptom, Exception):
            raise symptom
        return symptom if broken else Outcome("ok", float(text), **EXACT)

    evaluating(monkeypatch, outcome)
    with pytest.raises(InputError, match="gone") as raised:
        run(tmp_path, walk, NUMBERS, strategy=strategy, samples=200, observers=[At(40, lambda: broken.append(1))])
    assert "dme resume" in raised.value.__notes__[0]
    stopped = dme_plugin.show(tmp_path)
    assert stopped.counts.keys() == {"ok", "pending"} and stopped.counts["ok"] == 40 and stopped.samples < 100
    paid = {row["id"]: row["reply"] for row in dme_plugin.export(tmp_path)}
    broken.clear()
    assert dme_plugin.resume(tmp_path).counts == {"ok": 200}
    rows = list(dme_plugin.export(tmp_path))
    assert paid.items() <= {row["id"]: row["reply"] for row in rows}.items()
    assert all(row["score"] == float(row["text"]) for row in rows)


def test_a_fault_in_the_last_samples_is_found_too(tmp_path, monkeypatch):
    broken = []
    evaluating(monkeypatch, lambda text: Outcome("error", feedback="gone") if broken else Outcome("ok", 1, **EXACT))
    with pytest.raises(InputError, match="stopped working"):
        run(tmp_path, walk, NUMBERS, samples=40, observers=[At(38, lambda: broken.append(1))])
    assert dme_plugin.show(tmp_path).counts == {"ok": 38, "pending": 2}


def test_a_long_row_of_bad_candidates_stops_nothing_and_costs_little(tmp_path):
    calls = iter(range(10**6))
    NumberEvaluator.evaluated.clear()
    result = run(tmp_path, lambda parent, rng: f"junk {n}" if (n := next(calls)) else "5", NUMBERS, samples=100)
    assert result.counts == {"ok": 1, "invalid": 99} and len(NumberEvaluator.evaluated) <= 105
    assert any("of the first 16 replies were unusable" in notice for notice in result.notices)


def test_failures_that_begin_late_are_reported(tmp_path):
    calls = iter(range(10**6))
    result = run(tmp_path, lambda parent, rng: walk(parent, rng) if next(calls) < 48 else Reply("```\n1", "length"))
    assert any("of the last 16" in notice and "max_tokens" in notice for notice in result.notices)


@pytest.mark.parametrize("known_at_first", [True, False])
def test_a_file_that_scores_depend_on_may_not_change(tmp_path, monkeypatch, known_at_first):
    (data := tmp_path / "factor.txt").write_text("1")
    files = [data] * known_at_first

    def outcome(text):
        files[:] = [data]
        return Outcome("ok", float(text) * int(data.read_text()), **EXACT)

    evaluating(monkeypatch, outcome)
    monkeypatch.setattr(NumberEvaluator, "files", lambda self: files)
    watchers = [At(10, lambda: os.utime(data)), At(20, lambda: data.write_text("1000"))]
    with pytest.raises(InputError, match=r"factor\.txt, which changed"):
        run(tmp_path / "run", walk, NUMBERS, observers=watchers)
    assert dme_plugin.show(tmp_path / "run").counts["ok"] == 20
    files[:] = [data] * known_at_first
    with pytest.raises(InputError, match=r"have changed: .*factor\.txt"):
        dme_plugin.resume(tmp_path / "run")
    data.write_text("1")
    assert dme_plugin.resume(tmp_path / "run").counts == {"ok": 80}
    assert all(row["score"] == float(row["text"]) for row in dme_plugin.export(tmp_path / "run"))


def test_a_deleted_folder_stops_the_run_which_keeps_a_copy(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with pytest.raises(InputError, match="moved or deleted") as raised:
        run(tmp_path / "run", plus_one, samples=200, observers=[At(24, lambda: shutil.rmtree(tmp_path / "run"))])
    copy = Path(re.search(r"is in (.*)", raised.value.__notes__[0])[1])
    assert 24 <= dme_plugin.show(copy).samples < 64
    assert dme_plugin.resume(copy).samples == 200


def test_a_renamed_folder_stops_the_run_and_resumes_under_its_new_name(tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    with pytest.raises(InputError, match="moved or deleted"):
        run(old, plus_one, strategy="dme", samples=200, observers=[At(24, lambda: old.rename(new))])
    assert 24 <= dme_plugin.show(new).samples < 64 and not old.exists()
    assert dme_plugin.resume(new).best.text + "\n" == (new / "best.txt").read_text() == "25\n"


def test_a_failed_write_of_the_best_is_not_passed_over(tmp_path, monkeypatch):
    write, failures = folder.write_whole, [InputError("best.txt: Input/output error")]

    def failing(path, content):
        if content == b"3\n" and failures:
            raise failures.pop()
        write(path, content)

    monkeypatch.setattr(folder, "write_whole", failing)
    with pytest.raises(InputError, match="Input/output"):
        run(tmp_path, plus_one, strategy="dme")
    assert (tmp_path / "best.txt").read_text() == dme_plugin.show(tmp_path).best.text + "\n"


def test_a_paused_reader_does_not_block_a_run(tmp_path):
    run(tmp_path, walk, samples=40)
    rows = dme_plugin.export(tmp_path)
    next(rows)
    assert dme_plugin.resume(tmp_path, samples=60).samples == 60
    assert dme_plugin.resume(tmp_path, samples=80).samples == 80
    assert len(list(rows)) == 39 and dme_plugin.show(tmp_path).samples == 80


@pytest.mark.parametrize("equal", [True, False])
def test_tied_constructions_take_little_room(tmp_path, monkeypatch, equal):
    floats = json.dumps([Random(0).random() + n for n in range(5000)]).encode()
    evaluating(
        monkeypatch, lambda text: Outcome("ok", 1, construction=floats + b" " * (not equal) * len(text), **EXACT)
    )
    result = run(tmp_path, lambda parent, rng: "1" * rng.randrange(1, 400), NUMBERS, samples=100)
    assert (tmp_path / "journal.sqlite").stat().st_size < 4 * len(floats)
    with JournalReader(tmp_path) as journal:
        assert journal.construction(result.best.id) == (tmp_path / "best_construction.json").read_bytes()


def test_each_sample_has_its_model_usage_cost_and_seconds(tmp_path):
    prices = {"price_input": 1e3, "price_output": 2e3}
    ensemble = [{"name": "toy/a"}, {"name": "toy/b"}]
    result = dme_plugin.run(NUMBERS, ensemble=ensemble, samples=64, batch=4, delay=0.01, out=tmp_path, **prices)
    rows = list(dme_plugin.export(tmp_path))
    assert {row["model"] for row in rows} == {"toy/a", "toy/b"}
    assert all(row["usage"] == {"prompt_tokens": 10, "completion_tokens": 5} for row in rows)
    assert sum(row["cost"] for row in rows) == pytest.approx(result.usage.cost) == pytest.approx(64 * 0.02)
    assert all(row["evaluation_seconds"] >= 0.01 or row["repeat"] for row in rows)


def test_a_broken_reply_is_paid_for_and_a_caveat_lowers_the_verdict(tmp_path):
    calls = iter(range(10**6))

    def script(parent, rng):
        if (call := next(calls)) == 20:
            return Reply("```\n999\n```", "broken", usage=Usage(1000, 1), caveat="the stream broke")
        return Reply("```\n1\n```", caveat="another model answered") if call == 30 else walk(parent, rng)

    result = run(tmp_path, script, strategy="dme")
    assert result.counts["broken"] == 1 and result.best.score < 999 and result.usage.prompt_tokens > 1000
    assert (result.verdict.weights, result.verdict.notes) == ("approximate", ("another model answered",))
    assert any("the stream broke" in notice for notice in result.notices)


def test_a_cap_allows_for_thinking_beyond_max_tokens(tmp_path):
    def script(parent, rng):
        return Reply("```\n1\n```", usage=Usage(10, 1000))

    result = run(tmp_path, script, strategy="best-of-n", concurrency=40, max_tokens=10, max_total_tokens=5000)
    assert result.usage.completion_tokens == 4000


def test_a_strategy_that_has_changed_goes_on_from_the_runs_candidates(tmp_path, monkeypatch):
    from dme_plugin.strategies.baselines import OnePlusN

    with pytest.raises(InputError):
        run(tmp_path, plus_one, strategy="one-plus-n", observers=[At(43, lambda: (_ for _ in ()).throw(InputError()))])
    before = [(row["id"], row["parent"], row["text"]) for row in dme_plugin.export(tmp_path)]
    monkeypatch.setattr(OnePlusN, "request", lambda self: dme_plugin.Propose(4, (self.current,) * bool(self.current)))
    result = dme_plugin.resume(tmp_path)
    assert [(row["id"], row["parent"], row["text"]) for row in dme_plugin.export(tmp_path)][: len(before)] == before
    assert (result.samples, result.best.score) == (80, len(before) // 8 + (80 - len(before)) // 4)
    assert len(dme_plugin.resume(tmp_path, samples=88).changes) == 2  # the restart, and the budget


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"model": "toy/any", "price_output": 3}, "price_input"),
        ({"model.name": "toy/c", "ensemble": [{"name": "toy/a"}, {"name": "toy/b"}]}, "ensemble"),
        ({"model": "toy/any", "strategy": "dme", "scorer": "toy/b", "path_marginalization": False}, "scorer"),
        ({"model": "toy/any", "strategy": "i-sir", "memory": True}, "memory"),
    ],
)
def test_a_setting_that_could_have_no_effect_is_refused(tmp_path, settings, named):
    ToyModel.sampled.clear()
    with pytest.raises(InputError, match=named):
        dme_plugin.run(NUMBERS, out=tmp_path / "run", **settings)
    assert not ToyModel.sampled and not (tmp_path / "run").exists()


def test_a_later_layer_replaces_an_ensemble_only_by_naming_a_model():
    problem = NUMBERS | {"search": {"ensemble": [{"name": "vllm/a"}, {"name": "vllm/b"}]}}
    assert [each.name for each in resolve(problem, {"model.name": "vllm/c"}).models] == ["vllm/c"]
    assert len(resolve(problem, {"model": {"base_url": "http://127.0.0.1:1/v1"}}).models) == 2


def test_dme_by_ask_and_tell_says_that_it_needs_logprobs():
    strategy = dme_plugin.strategy("dme", batch=2)
    with pytest.raises(InputError, match="logprob"):
        strategy.tell(strategy.ask(), [Candidate("a", 1.0), Candidate("b", 2.0)])


def test_metropolis_hastings_by_ask_and_tell_needs_no_parents():
    strategy = dme_plugin.strategy("metropolis-hastings")
    for number in 1, 2:
        strategy.tell(strategy.ask(), [Candidate(str(number), float(number), -1.0, id=number)])
    request = strategy.ask()
    assert strategy.tell(request, [request.candidate]).state == 2


def test_resuming_before_a_fault_is_mended_buys_nothing(tmp_path, monkeypatch):
    broken, rng = [], Random(0)

    def outcome(text):
        return Outcome("error", feedback=f"no {rng.getrandbits(64):x}") if broken else Outcome("ok", 1, **EXACT)

    evaluating(monkeypatch, outcome)
    with pytest.raises(InputError, match="stopped working"):
        run(tmp_path, walk, NUMBERS, observers=[At(16, lambda: broken.append(1))])
    before = dme_plugin.show(tmp_path).counts
    with pytest.raises(InputError, match="stopped working"):
        dme_plugin.resume(tmp_path)
    assert dme_plugin.show(tmp_path).counts == before == {"ok": 16, "pending": 8}


def test_a_fault_while_the_best_is_measured_is_not_charged_to_it(tmp_path, monkeypatch):
    broken = []
    evaluating(monkeypatch, lambda text: Outcome("error") if broken else Outcome("ok", float(text)))
    with pytest.raises(InputError, match="stopped working"):
        run(tmp_path, plus_one, NUMBERS, batch=1, samples=20, observers=[At(20, lambda: broken.append(1))])
    broken.clear()
    assert dme_plugin.resume(tmp_path).best.score == 20


@pytest.mark.parametrize("seed", range(5))
def test_an_evaluator_that_seldom_succeeds_is_no_fault(tmp_path, monkeypatch, seed):
    rng = Random(seed)
    evaluating(monkeypatch, lambda text: Outcome("ok", float(rng.random() < 0.15)))
    assert run(tmp_path, walk, NUMBERS, samples=120).stopped == "budget"


def test_a_start_that_timed_out_is_tried_again_on_resuming(tmp_path, monkeypatch):
    (tmp_path / "start.txt").write_text("500")
    outcomes = [Outcome("timeout")]
    evaluating(monkeypatch, lambda text: outcomes.pop() if outcomes else Outcome("ok", float(text), **EXACT))
    assert run(tmp_path / "run", lambda *_: "1", NUMBERS | {"initial": tmp_path / "start.txt"}).best.score == 1
    assert dme_plugin.resume(tmp_path / "run", samples=88).best.score == 500


def test_a_run_whose_replies_all_break_stops_paying(tmp_path):
    with pytest.raises(ModelError, match="broke off"):
        run(tmp_path, lambda *_: Reply("", "broken", usage=Usage(9, 9), caveat="the stream broke"))
    assert dme_plugin.show(tmp_path).samples == 16
