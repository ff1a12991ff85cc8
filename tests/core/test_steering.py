"""Changing a run's settings, starting from an earlier run, and what prompts recall."""

import pytest

import dme_plugin
from dme_plugin import InputError, JournalReader, Outcome
from dme_plugin.config.resolve import resolve
from tests.report.runs import model, run, walk
from tests.toy import NUMBERS, NumberEvaluator


def prompts(run_dir):
    with JournalReader(run_dir) as journal:
        return {each.id: journal.sent(each.prompt)[1].messages[-1].content for each in journal.samples() if each.id > 0}


def files(folder, **texts):
    for name, text in texts.items():
        (folder / name).write_text(text)
    return [folder / name for name in texts]


def test_a_run_goes_on_under_another_model_strategy_and_hint(tmp_path):
    first = run(tmp_path, walk, NUMBERS, strategy="dme", samples=40)
    before, other = list(dme_plugin.export(tmp_path)), model(walk)
    dme_plugin.resume(tmp_path, samples=80, model=other, hint="Think big.", max_tokens=99)
    result = dme_plugin.resume(tmp_path, samples=120, strategy="one-plus-n", hint="Bigger.", batch=4)
    rows, sent = list(dme_plugin.export(tmp_path)), prompts(tmp_path)
    assert rows[:32] == before[:32] and [row["model"] for row in rows] == [first.model] * 40 + [other] * 80
    assert [("Think big." in sent[n], "Bigger." in sent[n]) for n in (40, 41, 81)] == [(0, 0), (1, 0), (1, 1)]
    assert rows[40]["parent"] == next(row["id"] for row in before[32:] if row["chosen"])
    assert rows[80]["parent"] == max(rows[:80], key=lambda row: row["score"])["id"]
    assert [(change.samples, change.restart) for change in result.changes] == [(40, True), (80, True)]
    assert result.changes[1].settings["strategy"] == ("dme", "one-plus-n")
    assert result.usage.prompt_tokens == 1200
    assert [draw.chain for draw in result.draws()] == [0] * 5 + [1] * 5 + [2] * 10
    assert len(dme_plugin.resume(tmp_path, samples=128).changes) == 3 and not result.notices


def test_requests_that_were_open_stand_under_the_new_settings(tmp_path):
    stopped = dme_plugin.run(
        NUMBERS, model="toy/a", strategy="dme", batch=50, max_tokens=5, max_total_tokens=600, out=tmp_path
    )
    assert 0 < stopped.samples < 50
    dme_plugin.resume(tmp_path, model="toy/b", strategy="archive", samples=80, max_total_tokens=None)
    rows = list(dme_plugin.export(tmp_path))
    assert [row["model"] for row in rows] == ["toy/a"] * stopped.samples + ["toy/b"] * (80 - stopped.samples)
    assert {row["parent"] for row in rows[:50]} == {None} and any(row["parent"] for row in rows[50:])


def test_an_edited_prompt_is_taken_up_and_a_hint_reaches_any_template(tmp_path):
    (problem,) = files(tmp_path, problem="prompt: One.\nevaluator: {kind: number}")
    run(tmp_path / "run", walk, problem, samples=8)
    problem.write_text(problem.read_text().replace("One", "Two"))
    assert "prompt" in dme_plugin.resume(tmp_path / "run", samples=16).changes[0].settings
    dme_plugin.resume(tmp_path / "run", samples=24, template="Beat {{ parent }}", hint="Be bold.")
    sent = prompts(tmp_path / "run")
    assert sent[8].startswith("One.") and sent[9].startswith("Two.") and sent[24].endswith("\n\nBe bold.")


@pytest.mark.parametrize(("strategy", "parents"), [("archive", {0, -1, -2}), ("one-plus-n", {-1})])
def test_several_starting_programs(tmp_path, strategy, parents):
    problem = NUMBERS | {"initial": files(tmp_path, a="1", b="7", c="junk")}
    result = run(tmp_path / "run", lambda *_: "0", problem, strategy=strategy, samples=120)
    rows = list(dme_plugin.export(result.run_dir))
    assert (result.samples, result.best.text, result.best.id) == (120, "7", -1)
    assert [row["status"] for row in rows[:4]] == ["initial"] * 3 + ["ok"]
    assert {row["parent"] for row in rows[3:] if row["parent"] <= 0} == parents
    assert dme_plugin.write_report(result.run_dir).is_file()
    assert dme_plugin.resume(result.run_dir, samples=128).best.id == -1


def test_a_new_run_starts_from_an_old_ones_best_scored_again(tmp_path):
    old = run(tmp_path / "old", walk, NUMBERS)
    top = sorted((row["score"] for row in dme_plugin.export(old.run_dir)), reverse=True)[:4]
    new = run(tmp_path / "new", walk, NUMBERS | {"goal": "minimize"}, from_run=old.run_dir, samples=8)
    assert sorted(row["score"] for row in dme_plugin.export(new.run_dir) if row["status"] == "initial") == top[::-1]
    assert new.best.start.score == top[-1] and dme_plugin.resume(new.run_dir, samples=16).samples == 16
    with pytest.raises(InputError, match="not a run's folder"):
        run(tmp_path / "other", walk, NUMBERS, from_run=tmp_path)


def test_what_did_not_beat_the_start_is_not_carried_into_a_new_run(tmp_path):
    problem = NUMBERS | {"initial": files(tmp_path, start="900")}
    old = run(tmp_path / "old", lambda *_: "5", problem, samples=4)
    assert old.best.caveat() == "No sample beat the start."
    new = run(tmp_path / "new", lambda *_: "5", problem, from_run=old.run_dir, samples=4)
    assert [row["text"] for row in dme_plugin.export(new.run_dir) if row["status"] == "initial"] == ["900"]
    with pytest.raises(InputError, match="archive strategy does not use it"):
        dme_plugin.resume(new.run_dir, strategy="archive", beta=5)


@pytest.mark.parametrize(("name", "limit"), [("vllm/a", 16_384), ("local/a", None)])
def test_a_served_model_gets_room_to_reason(name, limit):
    assert resolve(NUMBERS, {"model": name}).search.max_tokens == limit
    assert resolve(NUMBERS | {"search": {"max_tokens": 9}}, {"model": name}).search.max_tokens == 9
    assert resolve(NUMBERS, {"model": name, "chat": False}).search.max_tokens is None


@pytest.mark.parametrize(("key", "section"), [("matches", "evaluator"), ("samples", "search")])
def test_a_setting_at_the_top_level_is_pointed_to_its_section(key, section):
    with pytest.raises(InputError, match=f"belongs under `{section}:`"):
        resolve({"evaluator": {"kind": "regex"}, key: 1})


@pytest.mark.parametrize(
    ("problem", "settings", "strategy"),
    [
        (NUMBERS, {}, "archive"),
        ("clock_time", {}, "archive"),
        (NUMBERS, {"beta": 2}, "dme"),
        (NUMBERS | {"search": {"length_prior": True}}, {}, "dme"),
        (NUMBERS, {"scorer": "toy/b"}, "dme"),
        (NUMBERS, {"beta": 2, "strategy": "best-of-n"}, "best-of-n"),
        ("circle_packing", {}, "dme"),
    ],
)
def test_the_default_strategy(problem, settings, strategy):
    assert resolve(problem, settings).strategy.kind == strategy


@pytest.mark.parametrize(
    "settings",
    [
        {"strategy": "archive"},
        {"strategy": "one-plus-n", "memory": True, "batch": 1},
        {"strategy": "archive", "agent": "edit", "rewrite_probability": 1},
    ],
)
def test_a_prompt_recalls_what_was_just_tried(tmp_path, monkeypatch, settings):
    async def evaluate(self, text):
        return Outcome("timeout", feedback="It was in its loop.") if "slow" in text else Outcome("ok", 5, exact=True)

    monkeypatch.setattr(NumberEvaluator, "evaluate", evaluate)
    monkeypatch.setattr(NumberEvaluator, "resources", lambda self: "It has two cores.")
    problem = NUMBERS | {"initial": files(tmp_path, start="the start")}
    run(tmp_path / "run", lambda _, rng: f"slow {rng.random()}" + " x" * 9000, problem, samples=24, **settings)
    first, last = (sent := prompts(tmp_path / "run"))[1], sent[24]
    assert "just tried" not in first and last.count("failed (timeout)") == last.count("It was in its loop.") == 3
    assert "The answer to improve:\n```text\nthe start" in last and "best score so far is 5" in last
    assert last.startswith(first[: first.index("The answer to improve")]) and "two cores" in first and len(last) < 6000


def test_other_good_programs_are_shown_and_dme_keeps_the_bare_prompt(tmp_path):
    for strategy in "archive", "dme":
        run(tmp_path / strategy, walk, NUMBERS, strategy=strategy)
    assert any(text.count("Another good answer") == 2 for text in prompts(tmp_path / "archive").values())
    assert all(text.count("```") <= 2 and "best score" not in text for text in prompts(tmp_path / "dme").values())
    assert {row["move"] for row in dme_plugin.export(tmp_path / "archive")} >= {"fresh", "improve", "combine"}


def test_a_problem_has_settings_for_some_strategies():
    def settings(**given):
        spec = resolve("first_autocorrelation", given)
        return spec.search.chains, spec.problem.evaluator.options["warm_start"]

    assert [settings(), settings(strategy="archive"), settings(strategy="ttt-discover")] == [(4, 0), (1, 0), (1, 1)]
    assert settings(strategy="ttt-discover", warm_start=False) == (1, False)


def test_another_model_does_not_inherit_a_price(tmp_path):
    first = dme_plugin.run(NUMBERS, model="toy/a", price_input=1, price_output=1, samples=8, out=tmp_path)
    with pytest.raises(InputError, match="price of toy/b is unknown"):
        dme_plugin.resume(tmp_path, model="toy/b", samples=16, max_cost=1)
    assert dme_plugin.resume(tmp_path, samples=16).usage.cost == pytest.approx(2 * first.usage.cost)


def test_settings_for_another_strategy_do_not_stand_in_the_way_of_resuming(tmp_path):
    (problem,) = files(
        tmp_path, problem="prompt: One.\nevaluator: {kind: number}\nby_strategy: {archive: {delay: 0.001}}"
    )
    assert dme_plugin.resume(run(tmp_path / "run", walk, problem, samples=8).run_dir, samples=16).samples == 16
    with pytest.raises(InputError, match="did you mean 'archive'"):
        resolve(NUMBERS | {"by_strategy": {"archiv": {"batch": 1}}})


def test_of_tied_starts_the_first_is_the_best(tmp_path):
    assert run(tmp_path / "run", lambda *_: "1", NUMBERS | {"initial": files(tmp_path, a="1", b="1.0")}).best.id == 0
