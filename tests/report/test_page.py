import base64
import re
import sqlite3
from contextlib import closing

import matplotlib
import pytest

import dme_plugin
from dme_plugin.report import lineage, texts
from dme_plugin.report.write import write_report
from tests.commands import dme
from tests.report.pages import Page
from tests.report.runs import NUMBERS, model, run, walk


def page_of(out, script, problem=NUMBERS, **settings):
    run(out, script, problem, **settings)
    return Page(write_report(out))


def test_the_command_writes_the_page_and_prints_its_path(tmp_path):
    run(tmp_path, walk, samples=4)  # the command has none of this process's plugins
    assert dme("report", tmp_path, "--watch").stdout == f"{tmp_path / 'report.html'}\n"
    assert 'data-reload="0"' in Page(tmp_path / "report.html").html


def test_bad_arguments_are_refused(tmp_path):
    with pytest.raises(dme_plugin.InputError, match="not a run's folder"):
        write_report(tmp_path)
    run(tmp_path, walk, samples=1)
    with pytest.raises(dme_plugin.InputError, match=r"ends in \.html"):
        write_report(tmp_path, out=tmp_path / "journal.sqlite")
    with pytest.raises(dme_plugin.InputError, match="No such file"):
        write_report(tmp_path, out=tmp_path / "absent" / "page.html")


def test_a_minimising_ensemble_shows_its_references_models_and_every_sample(tmp_path):
    names = [model(walk), model(lambda parent, rng: "oops")]
    problem = NUMBERS | {"goal": "minimize", "references": {"Record": -1000.0, "Baseline": 1000.0}}
    with matplotlib.rc_context({"text.usetex": True}):
        page = page_of(tmp_path, None, problem, ensemble=[{"name": name} for name in names], chains=2, samples=160)
        assert matplotlib.rcParams["text.usetex"]
    best = dme_plugin.show(tmp_path).best.score
    assert f"Record -1000 {best + 1000:,.0f} worse Baseline 1000 {1000 - best:,.0f} better" in page.text
    assert "Where the chains went" in page.text
    rows = list(dme_plugin.export(tmp_path))
    assert f"{names[1]} {sum(row['text'] == 'oops' for row in rows)} 0% 0% 0 0% –" in page.text
    replies = {number: "".join(each["reply"]) for number, each in page.samples("replies").items()}
    assert replies == {row["id"]: row["reply"] for row in rows}
    assert "left out" not in page.text


def test_a_strategy_without_weights_has_no_weight_figures(tmp_path):
    page = page_of(tmp_path, walk, strategy="best-of-n", samples=8)
    assert "How the search went" in page.text
    assert "Effective sample size" not in page.text


def test_runs_with_nothing_valid_only_pending_or_no_samples(tmp_path):
    page = page_of(tmp_path, lambda parent, rng: "oops", samples=8)
    assert "no valid candidate" in page.text
    assert "invalid 8 (100%). The evaluator rejected it." in page.text
    for change, expected in [
        ("UPDATE samples SET evaluation = NULL", "Samples 8 of 8"),
        ("DELETE FROM samples", "No sample has arrived"),
    ]:
        with closing(sqlite3.connect(tmp_path / "journal.sqlite")) as db:
            db.executescript(f"DELETE FROM events; {change}")
        page = Page(write_report(tmp_path))
        assert expected in page.text
        assert "What to change" not in page.text


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("scores", [["0"], ["1.7e308", "-1.7e308", "5e-324"], ["1", "1.0000000000000002"]])
def test_any_finite_scores_can_be_drawn(tmp_path, scores):
    page = page_of(tmp_path, lambda parent, rng: rng.choice(scores), samples=12, batch=6)
    assert page.count("svg") == 4


def test_a_long_lineage_keeps_its_ends_and_says_what_is_left_out(tmp_path, monkeypatch):
    monkeypatch.setattr(lineage, "_MOST_STEPS", 20)
    page = page_of(tmp_path, lambda parent, rng: f"{int((parent or '0').split()[0]) + 1}\nsame", batch=1, samples=50)
    assert "50 generations" in page.text
    assert "30 are left out" in page.text
    assert "49 sample 50 50 +1 diff" in page.text
    assert "30 left out 0 sample 1" in page.text


def test_long_replies_fill_the_page_to_under_ten_megabytes(tmp_path, monkeypatch):
    def thinks(parent, rng):
        return base64.b64encode(rng.randbytes(96_000)).decode(), "oops" if rng.random() < 0.02 else walk(parent, rng)

    monkeypatch.setattr(texts, "MOST_LISTED", 10)
    page = page_of(tmp_path, thinks, samples=160, strategy="best-of-n")
    held, rows = page.samples("replies"), list(dme_plugin.export(tmp_path))
    assert 9e6 < (tmp_path / "report.html").stat().st_size < 10e6
    assert f"holds {len(page.samples())} candidates and {len(held)} replies of the 160 samples" in page.text
    linked = set(map(int, re.findall(r'href="#sample-(\d+)"', page.html)))
    assert len(linked) > 50 and linked <= page.samples().keys()
    best = dme_plugin.show(tmp_path).best.id
    assert "".join(held[best]["reply"]) == rows[best - 1]["reply"]
    assert next(row["id"] for row in rows if row["status"] == "invalid") in held
