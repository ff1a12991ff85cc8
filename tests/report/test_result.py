"""The winner, several starts and changes of settings, as the page gives them."""

from random import Random

import pytest

import dme_plugin
from dme_plugin import Outcome, Reply
from dme_plugin.journal.format import Change
from dme_plugin.journal.outline import OutlineReader
from dme_plugin.loop.evaluation import Evaluation
from dme_plugin.report import tallies
from dme_plugin.report.history import read_history
from dme_plugin.report.settings import model_name, revision, without_places
from dme_plugin.report.write import write_report
from tests.report.pages import Page
from tests.report.runs import NUMBERS, FirstLine, run, walk


def test_the_winner_is_the_confirmed_one_with_its_interval_start_and_metrics(tmp_path, monkeypatch):
    rng = Random(0)

    async def noisy(self, text):
        return Outcome("ok", float(text.split()[0]) + rng.gauss(), metrics={"<size>": len(text)})

    monkeypatch.setattr(FirstLine, "evaluate", noisy)
    for name, text in ("a", "-50"), ("b", "0"):
        (tmp_path / name).write_text(text)
    problem = NUMBERS | {"initial": [tmp_path / "a", tmp_path / "b"], "holdout": {"kind": "first_line"}}
    best = run(tmp_path / "run", lambda _, rng: f"9 {rng.random()}", problem, samples=24, strategy="archive").best
    page = Page(write_report(tmp_path / "run"))
    for row, form in [
        ("Score", "{0.score:.6g}"),
        ("95% interval", "{0.interval[0]:.6g} to {0.interval[1]:.6g}"),
        ("Held out", "{0.holdout:.6g}"),
    ]:
        assert f"{row} {form.format(best)} {form.format(best.start)}" in page.text
    assert "It is clearly better than the start." in page.text and f"<size> {len(best.text)} 1 " in page.text
    assert '<a href="#sample--1">Start</a>' in page.html
    held = page.samples()
    assert (held[0]["text"], held[-1]["text"]) == ("-50", "0")
    assert {"first", "confirmation", "holdout"} <= {purpose for purpose, *_ in held[best.id]["evaluations"]}


def test_a_winner_that_falls_behind_the_start_shows_no_progress(tmp_path, monkeypatch):
    rng = Random(0)

    async def lucky_until_confirmed(self, text):
        confirming = "confirmation" in purposes
        return Outcome("ok", rng.gauss() + (0 if text == "0" else -3 if confirming else rng.choice([-9, 9, 9])))

    async def again(self, sample, purpose):
        purposes.append(purpose)
        return await plain(self, sample, purpose)

    purposes, plain = [], Evaluation.again
    monkeypatch.setattr(Evaluation, "again", again)
    monkeypatch.setattr(FirstLine, "evaluate", lucky_until_confirmed)
    (tmp_path / "start").write_text("0")
    problem = NUMBERS | {"initial": tmp_path / "start"}
    best = run(tmp_path / "run", lambda _, rng: f"1 {rng.random()}", problem, samples=24).best
    with OutlineReader(tmp_path / "run") as journal:
        history = read_history(journal)
    assert best.id > 0 and best.score < best.start.score and history.records == [0]
    assert "not clearly better" in Page(write_report(tmp_path / "run")).text


def test_changes_are_listed_and_chains_end_at_a_restart(tmp_path):
    run(tmp_path, walk, samples=32, max_tokens=50)
    dme_plugin.resume(tmp_path, samples=64, hint="<b>Think</b> big.", max_tokens=99)
    text = Page(write_report(tmp_path)).text
    assert "After 32 samples: max_tokens from 50 to 99, hint added, samples from 32 to 64." in text
    assert "<b>Think</b> big." in text
    with OutlineReader(tmp_path) as journal:
        lines = [[at for at, _ in states] for states in read_history(journal).states.values()]
    assert lines == [[8, 16, 24, 32], [40, 48, 56, 64]]


def test_moves_spending_and_failures_agree_with_the_export(tmp_path):
    def script(parent, rng):
        return rng.choice([Reply("```\n1", "length"), f"no {rng.random()}", walk(parent, rng), walk(parent, rng)])

    result = run(tmp_path, script, strategy="archive", samples=120, max_tokens=777, price_input=3, price_output=9)
    rows = {row["id"]: row for row in dme_plugin.export(tmp_path)}
    with OutlineReader(tmp_path) as journal:
        history = read_history(journal)
    moves = tallies.by_move(history)
    assert len(moves) > 1
    for move, tally in moves.items():
        own = [row for row in rows.values() if row["move"] == move]
        better = [r for r in own if r["parent"] and r["score"] is not None and r["score"] > rows[r["parent"]]["score"]]
        assert (tally.samples, tally.better) == (len(own), len(better))
        assert tally.cost == pytest.approx(sum(row["cost"] for row in own))
    first = next(row["score"] for row in rows.values() if row["score"] is not None)
    assert sum(tally.gain for tally in moves.values()) == pytest.approx(result.best.score - first)
    assert sum(tally.cost for tally in tallies.by_outcome(history).values()) == pytest.approx(result.usage.cost)
    text = Page(write_report(tmp_path)).text
    assert "A reply may have 777 tokens" in text and f"{result.counts['invalid']} × not a number" in text


def test_what_was_not_measured_is_not_shown_as_zero(tmp_path, monkeypatch):
    async def by_case(self, text):
        return Outcome("ok", float(text), cases=(1.0, float(text)))

    monkeypatch.setattr(FirstLine, "evaluate", by_case)
    replies = iter([Reply("```\n0\n```"), Reply("```\n0.5\n```")])
    run(tmp_path, lambda parent, rng: next(replies), samples=2, strategy="best-of-n")
    page = Page(write_report(tmp_path))
    assert "Tokens – none reported" in page.text
    assert [each.get("cases") for each in page.samples().values()] == [[1, 2], None]


def test_addresses_paths_and_commands_stay_out():
    settings = {"agent.command": ("a", "b"), "model.headers": ({}, {"k": "v"}), "strategy.file": ("/a/b", None)}
    assert revision(Change(0, 0, settings, True)).phrases == [f"{key} changed" for key in settings]
    assert without_places("Wrote /home/me/1.md for http://host:80/v1 at 3/4") == "Wrote …/1.md for … at 3/4"


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("vllm/Qwen/Qwen3-0.6B", "vllm/Qwen/Qwen3-0.6B"),
        ("local//home/me/tuned/, manual/work/queue", "local/…/tuned/, manual/…/queue"),
    ],
)
def test_a_model_in_a_folder_is_named_without_its_path(name, shown):
    assert model_name(name) == shown
