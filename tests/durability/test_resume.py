import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import dme_plugin
from dme_plugin import InputError
from dme_plugin.config.resolve import resolve
from dme_plugin.config.revise import changed_settings, revise
from tests.commands import dme
from tests.durability.kills import story
from tests.toy import NUMBERS, NumberEvaluator, ToyModel

FORMAT_1 = Path(__file__).with_name("format_1") / "dme" / "run"


@pytest.fixture
def run_dir(tmp_path):
    return dme_plugin.run(NUMBERS, model="toy/any", samples=48, chains=2, beta=1, out=tmp_path / "run").run_dir


def test_a_moved_run_goes_on_as_if_it_had_always_had_the_larger_budget(run_dir, tmp_path):
    moved = run_dir.rename(tmp_path / "moved here ?#%")
    ToyModel.sampled.clear()
    NumberEvaluator.evaluated.clear()
    assert dme_plugin.resume(moved, samples=96).samples == 96
    assert (len(ToyModel.sampled), NumberEvaluator.evaluated) == (48, [])
    whole = dme_plugin.run(NUMBERS, model="toy/any", samples=96, chains=2, beta=1, out=tmp_path / "whole")
    assert story(moved) == story(whole.run_dir)
    assert dme_plugin.resume(moved).budget == 96


def test_the_budget_can_be_lowered_in_the_middle_of_a_batch(tmp_path):
    settings = {"model": "toy/any", "strategy": "dme", "samples": 400, "batch": 50, "max_tokens": 5}
    spent = dme_plugin.run(NUMBERS, max_total_tokens=1200, out=tmp_path / "a", **settings).samples
    assert dme_plugin.resume(tmp_path / "a", samples=spent + 3, max_total_tokens=None).samples == spent + 3
    dme_plugin.resume(tmp_path / "a", samples=400)
    assert story(tmp_path / "a") == story(dme_plugin.run(NUMBERS, out=tmp_path / "b", **settings).run_dir)


@pytest.mark.parametrize(
    "change",
    [{"seed": 2}, {"chains": 1}, {"goal": "minimize"}, {"delay": 1}],
)
def test_what_defines_a_run_cannot_change(run_dir, change):
    with pytest.raises(InputError, match=f"{next(iter(change))} cannot change"):
        dme_plugin.resume(run_dir, **change)


def test_the_budget_cannot_fall_below_what_is_spent(run_dir):
    with pytest.raises(InputError, match="already has 48"):
        dme_plugin.resume(run_dir, samples=10)


def test_a_changed_problem_is_refused_and_a_moved_one_is_followed(tmp_path):
    dme("init", tmp_path / "old", "--kind", "function")
    settings = {"model": "toy/any", "samples": 1, "preload": [], "timeout": 20}
    dme_plugin.run(tmp_path / "old/problem.yaml", out=tmp_path / "old/run", **settings)
    folder = (tmp_path / "old").rename(tmp_path / "new")
    for name, old, new, what in [
        ("score.py", "min(", "max(", "score.py"),
        ("problem.yaml", "function: solve", "function: other", "evaluator.function"),
        ("start.py", "0.4", "0.5", "problem.yaml: initial"),
    ]:
        original = (folder / name).read_text()
        (folder / name).write_text(original.replace(old, new))
        with pytest.raises(InputError, match=f"have changed: .*{what}"):
            dme_plugin.resume(folder / "run", samples=2)
        (folder / name).write_text(original)
    (folder / "problem.yaml").write_text((folder / "problem.yaml").read_text().replace("64", "99 # a note"))
    assert dme_plugin.resume(folder / "run", samples=2).samples == 2


def test_a_run_follows_its_problem_and_template_through_several_moves(tmp_path):
    folder = tmp_path / "a"
    folder.mkdir()
    (folder / "brief.jinja").write_text("{{ prompt }}")
    (folder / "problem.yaml").write_text(
        "prompt: One.\nevaluator: {kind: number}\nsearch: {template_file: brief.jinja}"
    )
    dme_plugin.run(folder, model="toy/any", samples=1, out=folder / "run")
    for samples, name in (2, "b"), (3, "c"):
        folder = folder.rename(tmp_path / name)
        assert dme_plugin.resume(folder / "run", samples=samples).samples == samples


def test_a_problem_file_that_needed_its_flags_is_not_refused(tmp_path):
    (tmp_path / "start.txt").write_text("1")
    (tmp_path / "problem.yaml").write_text(
        "prompt: One.\ninitial: absent.txt\nevaluator: {kind: number}\nsearch: {chains: 300}"
    )
    settings = {"model": "toy/any", "samples": 4, "chains": 2, "initial": tmp_path / "start.txt"}
    assert dme_plugin.resume(dme_plugin.run(tmp_path, out=tmp_path / "run", **settings).run_dir, samples=8).samples == 8


def test_each_member_of_an_ensemble_keeps_its_own_settings_and_endpoint():
    members = [{"name": "vllm/a", "base_url": "http://127.0.0.1:1/v1"}, {"name": "toy/b"}]
    spec = resolve(NUMBERS, {"ensemble": members})
    moved = [members[0] | {"base_url": "http://127.0.0.1:2/v1"}, members[1]]
    assert revise(spec, {"ensemble": moved}) == resolve(NUMBERS, {"ensemble": moved})
    assert revise(spec, {"samples": 256}) == spec
    with pytest.raises(InputError, match="several providers"):
        revise(spec, {"base_url": "http://127.0.0.1:2/v1"})
    changed = revise(spec, {"ensemble": [members[0], members[1] | {"context": 5}]})
    assert changed_settings(spec, changed) == {"ensemble[1].context": (10**9, 5)}
    assert [model.name for model in revise(spec, {"model": "toy/c"}).models] == ["toy/c"]


def test_exporting_a_journal_that_lacks_an_ask_says_so(run_dir):
    execute(run_dir / "journal.sqlite", "DELETE FROM events WHERE position = 1")
    with pytest.raises(InputError, match="damaged"):
        list(dme_plugin.export(run_dir))


def execute(path, statement):
    with closing(sqlite3.connect(path)) as db, db:
        db.execute(statement)


def overwrite(path, offset):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(b"\xff" * 200)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: execute(path, "PRAGMA user_version = 3"), "has format 3 .* upgrade"),
        (lambda path: path.write_bytes(b""), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:10_000]), "damaged"),
        (lambda path: overwrite(path, 0), "damaged"),
        (lambda path: overwrite(path, 4096 * 6), "damaged"),
        (lambda path: execute(path, "UPDATE events SET body = '[' WHERE position = 3"), "damaged"),
        (lambda path: execute(path, "DELETE FROM events WHERE position = 1"), "damaged"),
        (lambda path: execute(path, "DELETE FROM samples WHERE id = 47"), "damaged"),
    ],
)
def test_a_damaged_or_newer_journal_is_left_untouched(run_dir, damage, message):
    damage(path := run_dir / "journal.sqlite")
    before = path.read_bytes()
    with pytest.raises(InputError, match=message):
        dme_plugin.resume(run_dir, samples=96)
    assert path.read_bytes() == before


def test_a_run_of_format_1_opens_whole_and_resumes(tmp_path):
    run_dir = shutil.copytree(FORMAT_1, tmp_path / "run")
    result, before = dme_plugin.show(run_dir), story(run_dir)
    assert (result.samples, result.strategy, result.stopped, len(before)) == (48, "dme", "budget", 48)
    assert dme_plugin.evaluate("clock_time", result.best.text).score == result.best.score
    assert sum(chosen for *_, chosen in before) == len(result.draws()) == 6
    assert dme_plugin.resume(run_dir, samples=80).samples == 80
    assert story(run_dir)[:48] == before
