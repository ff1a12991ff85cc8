import csv
import json

import pytest

from dme_plugin.studies import folder
from dme_plugin.studies.folder import Manifest, ProblemPlan, Record, write_manifest
from dme_plugin.studies.outputs import save_outputs
from dme_plugin.studies.plots import figures
from dme_plugin.studies.results import load_study
from dme_plugin.studies.table import findings, tables
from tests.studies.support import TOY, run, scripted
from tests.toy import NUMBERS


def values(curve):
    return [point.value for point in curve]


@pytest.fixture
def made_up(tmp_path, monkeypatch):
    """Results from each run's gains, given by problem and strategy, over a budget of 10."""

    def results(gains, chains=1, target=None, accuracy=False):
        strategies = tuple(next(iter(gains.values())))
        plans = tuple(ProblemPlan(name, "maximize", target, accuracy, dict.fromkeys(strategies, 10)) for name in gains)
        records = {
            folder.Key(problem, strategy, seed): Record(
                (0, 0), "", "m", 10, "budget", None, 1.0, 0, 0.0, chains, got, [], seed
            )
            for problem, by_strategy in gains.items()
            for strategy, runs in by_strategy.items()
            for seed, got in enumerate(runs)
        }
        seeds = tuple(sorted({key.seed for key in records}))
        write_manifest(tmp_path, Manifest(folder.VERSION, "s", "", strategies, plans, seeds, strategies[0], 1))
        monkeypatch.setattr("dme_plugin.studies.results.read_records", lambda *_: records)
        return load_study(tmp_path)

    return results


def test_minimising_keeps_the_scores_own_sign(tmp_path):
    study = scripted([{"problem": NUMBERS, "goal": "minimize"}], seeds=6, slow="9 8 7 6", fast="x 6 2 5")
    results = run(study, tmp_path)
    slow, fast = results.standings
    assert values(slow.curves.best) == [9, 8, 7, 6]
    assert values(fast.curves.best) == [None, 6, 2, 2]
    assert (slow.curves.rank, fast.curves.improvement) == (pytest.approx([1, 2, 2, 2]), [0, 1, 1, 1])
    assert (fast.versus.difference.value, fast.versus.verdict) == (pytest.approx(-4), "better")
    assert (fast.versus.samples_to_match.value, fast.versus.baseline_samples.value) == (2, 4)
    assert findings(results)[:2] == [
        "fast won: it found better scores than every other strategy, by more than noise explains.",
        "fast found better scores than slow, by more than noise explains.",
    ]
    assert load_study(tmp_path, baseline="fast").standings[0].versus.verdict == "worse"


def test_a_run_that_stops_at_the_target_keeps_its_success_and_ties(tmp_path):
    results = run(scripted([{"problem": NUMBERS, "target": 5}], late="1 2 3 5", early="1 99 1 1"), tmp_path)
    late, early = results.standings
    assert (values(late.curves.success), values(early.curves.success)) == ([0, 0, 0, 1], [0, 1, 1, 1])
    assert (late.rank, early.rank, early.versus.difference.value) == (1.5, 1.5, 0)
    assert (early.versus.matched, early.versus.samples_to_match.value) == ("success rate", 2)
    assert [(each.best, each.hit, each.stopped) for each in results.runs] == [(5, 4, "target"), (99, 2, "target")]


def test_nothing_valid_loses_to_any_score_and_has_no_median(tmp_path):
    results = run(scripted(seeds=6, poor="-1e9 -1e9", failing="x y"), tmp_path)
    failing = results.standings[1]
    assert (failing.valid, failing.best.value, failing.rank, failing.versus.difference.value) == (0, None, 2, None)
    assert (failing.versus.improvement.value, failing.versus.verdict) == (0, "worse")
    assert failing.versus.samples_to_match.value is None
    assert "Nothing valid" in tables(results)[0].header


def test_unequal_budgets_are_compared_at_the_smaller(tmp_path):
    results = run(scripted(short="1 2", long="1 2 3 4"), tmp_path)
    assert [row.best.value for row in results.standings] == [2, 2]
    assert any("budgets differ" in note for note in results.notes)


def test_the_starting_program_counts_from_the_first_sample(tmp_path):
    (tmp_path / "start.txt").write_text("5")
    study = scripted([{"problem": NUMBERS, "initial": tmp_path / "start.txt"}], only="1 7")
    assert values(run(study, tmp_path / "out").standings[0].curves.best) == [5, 7]


def test_different_scales_are_never_averaged(made_up):
    small = {"a": [[(1, 0.1)]] * 4, "b": [[(1, 0.2)]] * 4}
    results = made_up({"huge": {"a": [[(1, 9e9)]] * 4, "b": [[(1, 1e9)]] * 4}, "p": small, "q": small, "r": small})
    _, b = results.standings
    assert (b.best, b.versus.difference, b.rank, b.versus.improvement.value) == (None, None, 1.25, 0.75)
    assert [problem.standings[1].versus.difference.value for problem in results.problems] == [-8e9, 0.1, 0.1, 0.1]
    assert tables(results)[-1].title == "As scales differ, the median on each problem"
    assert any("Medians have no interval" in note for note in findings(results))


def test_accuracies_are_averaged_with_each_problem_counting_once(made_up):
    many = {"a": [[(9, 0.5)]] * 3, "b": [[(2, 0.25), (5, 0.75)]] * 3}
    a, b = made_up({"many": many, "one": {"a": [[]], "b": [[(3, 0.25)]]}}, target=1, accuracy=True).standings
    assert (a.best.value, b.best.value, b.versus.difference.value) == pytest.approx((0.25, 0.5, 0.25))
    assert (b.versus.matched, b.versus.samples_to_match.value) == ("mean accuracy", 3)


def test_chains_are_pooled_over_seeds(made_up):
    # Two of b's four chains beat a, and only one in six draws of two misses both.
    gains = {"a": [[(1, 5.0), (2, 5.0)]] * 2, "b": [[(1, 9.0), (2, 9.0)], [(1, 1.0), (2, 1.0)]]}
    assert made_up({"p": gains}, chains=2).standings[1].versus.improvement.value == pytest.approx(5 / 6)


@pytest.mark.parametrize(
    ("ours", "why"),
    [([2, 2.1, 2.2, 1, 2.1, 1], "only 4 of the paired runs did not tie"), ([0, 2] * 10, "10 won and 10 lost")],
)
def test_few_or_mixed_wins_are_noise_and_the_interval_agrees(made_up, ours, why):
    results = made_up({"p": {"a": [[(1, 1.0)]] * len(ours), "b": [[(1, float(score))] for score in ours]}})
    winner, comparison, *_ = findings(results)
    assert winner.startswith("There is no clear winner") and why in comparison
    versus = results.standings[1].versus
    assert versus.difference.low <= 0 <= versus.difference.high
    assert versus.improvement.low <= 0.5 <= versus.improvement.high


def test_six_small_wins_in_accuracy_are_clear_though_their_size_is_not(made_up):
    results = made_up({"p": {"a": [[(1, 0.5)]] * 6, "b": [[(1, 0.6)]] * 6}}, accuracy=True)
    assert findings(results)[1].endswith("noise explains, though the size of the difference is uncertain.")
    assert findings(results)[2].startswith("Samples to match have no interval")
    assert tables(results)[1].rows[0][:2] == ["b", "6-0-0"]


def test_the_winner_must_beat_every_other_and_not_only_the_baseline(made_up):
    scores = {"a": [1.0] * 8, "b": [5.0, 7.0] * 4, "c": [7.1, 5.0] * 4}
    results = made_up({"p": {label: [[(1, score)] for score in runs] for label, runs in scores.items()}})
    assert findings(results)[:2] == [
        "There is no clear winner: c leads, but its lead over b may be noise.",
        "b and c found better scores than a, by more than noise explains.",
    ]


def test_what_never_happened_is_said_and_not_plotted(made_up):
    results = made_up({"p": {"a": [[(1, 1.0)]] * 2, "b": [[(1, 1.0)]] * 2}}, target=5)
    assert findings(results)[:3:2] == ["There is no winner: a and b tied for the lead.", "No run reached its target."]
    assert "success" not in figures(results)
    results = made_up({"p": {"a": [[]] * 2, "b": [[]] * 2}}, target=5)
    assert (findings(results), list(figures(results))) == (["No run found a valid candidate."], ["time"])


def test_finished_journals_are_read_once(tmp_path, monkeypatch):
    first = run(TOY, tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(folder, "JournalReader", None)
        assert load_study(tmp_path) == first
    (tmp_path / ".records.json").write_text("{damaged")
    assert load_study(tmp_path) == first


def test_labels_stay_text_in_tables_plots_and_paths(tmp_path):
    labels = ["=SUM(1)", "_$\\bad$ β", "../up"]
    problems = [{"problem": NUMBERS, "label": "@a", "target": 3}, {"problem": NUMBERS, "label": ".."}]
    results = run(scripted(problems, **dict(zip(labels, ["1 2", "x 3", "x y"], strict=True))), tmp_path)
    assert sorted(save_outputs(results)) == sorted(folder.OUTPUTS)
    assert len(list(tmp_path.glob("runs/*/*/seed-0/journal.sqlite"))) == 6
    with (tmp_path / "problems.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [(row["problem"], row["strategy"]) for row in rows[:2]] == [("'@a", "'=SUM(1)"), ("'@a", labels[1])]
    assert (tmp_path / "best.png").read_bytes().startswith(b"\x89PNG")
    assert json.loads((tmp_path / "study.json").read_text())["strategies"] == labels
