"""Luck does not win, and the reported score is one that played no part in the choice."""

from collections import Counter
from random import Random
from statistics import fmean

import pytest

import dme_plugin
from dme_plugin import InputError, Observer, Outcome, StopRun
from dme_plugin.loop.noise import interval
from tests.report.runs import run, walk
from tests.toy import NUMBERS, NumberEvaluator


@pytest.fixture
def noisy(monkeypatch):
    """Scores a text as its first word, plus noise. Returns the texts that were evaluated."""
    rng, calls = Random(0), []

    async def evaluate(self, text):
        calls.append(text)
        return Outcome("ok", float(text.split()[0]) + rng.gauss(), metrics={"size": len(text)})

    monkeypatch.setattr(NumberEvaluator, "evaluate", evaluate)
    return calls


@pytest.fixture
def started(tmp_path):
    (tmp_path / "start.txt").write_text("0")
    return NUMBERS | {"initial": tmp_path / "start.txt"}


def equal(parent, rng):
    return f"0 {rng.random()}"


def test_equal_programs_are_reported_at_their_true_score(tmp_path, noisy, started):
    bests = [run(tmp_path / str(n), equal, started, samples=60, seed=n).best for n in range(12)]
    assert abs(fmean(best.score for best in bests)) < 0.4  # unconfirmed, it would be 2.3
    assert sum(best.interval[0] < 0 < best.interval[1] for best in bests) >= 10
    assert sum(best.beats_start for best in bests) <= 1 and {best.certainty for best in bests} == {"confirmed"}
    assert len(noisy) <= 12 * 61 * 1.45  # a third of them look like a gain at first


def test_confirmations_that_all_miss_a_flaky_case_do_not_give_an_exact_score(tmp_path, monkeypatch):
    seen = Counter()

    async def evaluate(self, text):
        seen[text] += 1
        return Outcome("ok", 1.0 - (seen[text] == 2))

    monkeypatch.setattr(NumberEvaluator, "evaluate", evaluate)
    best = run(tmp_path, walk, NUMBERS, samples=4).best
    assert best.score == 1 and best.interval[0] < 0.9 and dme_plugin.resume(tmp_path).best == best


def test_an_interval_takes_its_width_only_from_programs_that_score_alike():
    steady, stalled, slow = [1.0, 1.01, 0.99, 1.0, 1.0], [1.1, 1.1, 2.0], [20.0, 25.0, 22.0]
    assert interval(steady, [steady]) == interval(steady, [steady, slow]) == pytest.approx((0.99122, 1.00878), abs=1e-5)
    assert interval(steady, [steady, stalled])[1] > 1.3


@pytest.mark.parametrize(("goal", "better"), [("maximize", 6), ("minimize", -6)])
def test_a_true_gain_is_found_and_every_output_agrees(tmp_path, noisy, started, goal, better):
    calls = iter(range(10**6))
    out = tmp_path / "run"
    result = run(out, lambda _, rng: f"{better * (next(calls) == 30)} {rng.random()}", started | {"goal": goal})
    best = result.best
    assert best.text.startswith(f"{better} ") and best.beats_start and best.metrics == {"size": len(best.text)}
    assert (out / "best.txt").read_text() == best.text + "\n" and dme_plugin.show(out).best == best
    row = next(row for row in dme_plugin.export(out) if row["id"] == best.id)
    confirmations = [each["score"] for each in row["again"] if each["purpose"] == "confirmation"]
    assert row["score"] == best.score == pytest.approx(fmean(confirmations)) and len(confirmations) >= 5
    evaluations = len(noisy)
    assert dme_plugin.resume(out).best == best and len(noisy) == evaluations
    again = dme_plugin.resume(out, samples=120).best
    assert again.id == best.id and again.certainty == "confirmed" and again.score != best.score


def test_one_outlier_becomes_neither_the_parent_nor_the_best(tmp_path, monkeypatch):
    seen, rng = set(), Random(0)

    async def evaluate(self, text):
        lucky = len(seen) == 20 and text not in seen
        seen.add(text)
        return Outcome("ok", float(text) + rng.gauss(0, 0.01) + 12 * lucky)

    monkeypatch.setattr(NumberEvaluator, "evaluate", evaluate)
    result = run(tmp_path, walk, NUMBERS, strategy="one-plus-n", samples=120)
    assert result.best.score == pytest.approx(max(map(float, seen)), abs=0.05)
    assert len({row["parent"] for row in dme_plugin.export(tmp_path) if row["id"] > 24}) > 6


def test_a_program_that_worked_only_once_does_not_win(tmp_path, monkeypatch):
    seen = set()

    async def evaluate(self, text):
        failed = text == "9" and text in seen
        seen.add(text)
        return Outcome("crash") if failed else Outcome("ok", float(text))

    monkeypatch.setattr(NumberEvaluator, "evaluate", evaluate)
    result = dme_plugin.run(NUMBERS, model="toy/any", answers={"1": 0.9, "9": 0.1}, samples=64, out=tmp_path)
    assert result.best.text == "1" and "cannot be the best" in result.notices[-1]


def test_a_deterministic_evaluator_pays_little_and_an_exact_one_nothing(tmp_path, monkeypatch):
    NumberEvaluator.evaluated.clear()
    best = run(tmp_path / "a", walk, NUMBERS, samples=200).best
    assert (best.certainty, best.interval) == ("repeatable", None) and len(NumberEvaluator.evaluated) <= 203
    best = dme_plugin.run("clock_time", model="edit/regex", samples=64, out=tmp_path / "b").best
    assert best.certainty == "exact" and not any(row["again"] for row in dme_plugin.export(tmp_path / "b"))


def test_an_interrupted_run_says_that_its_best_is_unconfirmed(tmp_path, noisy):
    class Interrupt(Observer):
        def on_sample(self, candidate):
            if candidate.id == 40:
                raise StopRun("interrupted")

    best = run(tmp_path, equal, NUMBERS, observers=[Interrupt()]).best
    assert (best.certainty, best.interval) == ("unconfirmed", None) and "Unconfirmed" in best.caveat()
    assert dme_plugin.resume(tmp_path).best.certainty == "confirmed"


def test_a_lucky_score_does_not_meet_the_target(tmp_path, noisy):
    assert run(tmp_path, equal, NUMBERS, samples=100, target=2).stopped == "budget"


def test_a_study_reports_the_confirmed_scores(tmp_path, noisy):
    study = {"strategies": ["best-of-n"], "problems": [{"problem": NUMBERS}], "seeds": 2}
    answers = {f"0 {n}": 1 for n in range(500)}
    results = dme_plugin.compare(study, out=tmp_path, model="toy/any", answers=answers, samples=40)
    assert [each.best for each in results.runs] == [
        dme_plugin.show(tmp_path / each.path).best.score for each in results.runs
    ]


HELD_OUT = {
    "prompt": "Match.",
    "evaluator": {"kind": "regex", "matches": ["1", "11"], "non_matches": ["a"]},
    "holdout": {"matches": ["SECRET1", "SECRET"]},
}


def test_the_start_and_the_best_are_scored_under_the_held_out_settings(tmp_path):
    (tmp_path / "start.txt").write_text("a")
    result = run(tmp_path / "run", lambda *_: "1", HELD_OUT | {"initial": tmp_path / "start.txt"})
    assert (result.best.score, result.best.holdout, result.best.start.holdout) == (1, 2 / 3, 0)
    with dme_plugin.JournalReader(result.run_dir) as journal:
        assert "SECRET" not in repr([(each, journal.sent(each.prompt)) for each in journal.samples()])
    assert dme_plugin.resume(result.run_dir).best == result.best
    with pytest.raises(InputError, match=r"holdout\.matches cannot change"):
        dme_plugin.resume(result.run_dir, holdout={"matches": ["2"]})


def test_a_winner_that_fails_under_the_held_out_settings_is_marked(tmp_path):
    problem = HELD_OUT | {"holdout": {"matches": ["2" * 40 + "!"]}}
    run(tmp_path, lambda *_: "(2+)+$|1", problem)
    best = dme_plugin.show(tmp_path).best
    assert best.holdout_failed and "FAILED" in best.measured.describe() and "held-out" in best.caveat()
    assert dme_plugin.resume(tmp_path, max_time=1e-6).best.holdout_failed
    assert [dme_plugin.evaluate(tmp_path, held_out=each).status for each in (False, True)] == ["ok", "timeout"]


def test_a_bad_holdout_is_refused_before_anything_is_spent(tmp_path):
    with pytest.raises(InputError, match=r"holdout\.matchs: unknown key"):
        run(tmp_path / "run", walk, HELD_OUT | {"holdout": {"matchs": ["1"]}})
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("strategy", ["archive", "one-plus-n"])
def test_a_program_that_worked_only_once_is_no_parent(tmp_path, monkeypatch, strategy):
    seen = []

    async def evaluate(self, text):
        seen.append(text)
        if text == seen[0]:
            return Outcome("crash") if seen.count(text) > 1 else Outcome("ok", 900)
        return Outcome("ok", 1)

    monkeypatch.setattr(NumberEvaluator, "evaluate", evaluate)
    result = run(tmp_path, equal, NUMBERS, strategy=strategy, samples=40)
    assert result.best.score == 1 and result.counts == {"ok": 39, "crash": 1}
    assert not any(row["parent"] == 1 for row in dme_plugin.export(tmp_path))
    assert dme_plugin.resume(tmp_path).best == result.best


@pytest.mark.parametrize("strategy", ["archive", "one-plus-n"])
def test_a_noisy_run_resumes_where_its_strategy_was(tmp_path, noisy, started, strategy):
    run(tmp_path / "run", equal, started, strategy=strategy, samples=40)
    dme_plugin.resume(tmp_path / "run", samples=64, hint="Go on.")
    result = dme_plugin.resume(tmp_path / "run", samples=80)
    assert [change.restart for change in result.changes] == [True, False]
