import asyncio
import math
from collections import Counter
from itertools import accumulate

import pytest

import dme_plugin
from dme_plugin import InputError, ModelError, Observer, Outcome
from dme_plugin.loop.guards import checked_outcome
from tests.mock_server import Answer, MockServer, Response
from tests.toy import NUMBERS, NumberEvaluator, ToyModel


@pytest.fixture
def search(tmp_path):
    folders = (tmp_path / str(number) for number in range(100))
    ToyModel.sampled.clear()
    NumberEvaluator.evaluated.clear()

    def search(problem=NUMBERS, **settings):
        model = {} if "ensemble" in settings else {"model": "toy/any"}
        result = dme_plugin.run(problem, **{**model, "strategy": "dme", "out": next(folders), **settings})
        return result, list(dme_plugin.export(result.run_dir))

    return search


def timeless(rows):
    return [
        {key: value for key, value in row.items() if key not in ("seconds", "repeat", "evaluation_seconds", "again")}
        for row in rows
    ]


@pytest.mark.parametrize(("samples", "batch", "chains"), [(1, 8, 1), (50, 8, 1), (50, 8, 3), (64, 4, 4), (7, 1, 7)])
def test_the_budget_is_spent_exactly(search, samples, batch, chains):
    result, rows = search(samples=samples, batch=batch, chains=chains, answers={"1": 0.5, "junk": 0.3, "": 0.2})
    assert (result.samples, result.stopped, len(ToyModel.sampled)) == (samples, "budget", samples)
    assert [row["id"] for row in rows] == list(range(1, samples + 1))
    shares = Counter(row["chain"] for row in rows).values()
    assert len(shares) == chains and max(shares) - min(shares) <= 1


def test_arrival_order_changes_nothing(search):
    settings = {"samples": 120, "batch": 5, "chains": 3, "beta": 1, "jitter": 0.001}
    assert timeless(search(**settings)[1]) == timeless(search(**settings)[1])
    assert timeless(search(**settings, seed=1)[1]) != timeless(search(**settings)[1])


def test_each_parent_is_the_child_chosen_the_step_before(search):
    _, rows = search(samples=48, chains=2, beta=2)
    chosen = {(row["chain"], row["step"]): row["id"] for row in rows if row["chosen"]}
    assert all(row["parent"] == chosen.get((row["chain"], row["step"] - 1)) for row in rows)
    for row in rows:
        assert row["weight"]["rarity"] == pytest.approx(-math.log({"1": 0.7, "2": 0.2, "3": 0.1}[row["text"]]))


def test_unlikely_reasoning_does_not_change_a_weight(search):
    settings = {"samples": 64, "answers": {"1": 1.0}, "reasoning": {"Usual.": 0.9, "Odd:\n```\n7\n```": 0.1}}
    rows = search(**settings)[1]
    assert {row["reply"][:3] for row in rows} == {"Usu", "Odd"}
    assert {(row["text"], row["weight"]["rarity"]) for row in rows} == {("1", 0.0)}
    unmarginalized = search(**settings, path_marginalization=False)[1]
    assert {round(math.exp(-row["weight"]["rarity"]), 6) for row in unmarginalized} == {0.9, 0.1}


def test_failures_have_no_score_and_the_parent_stays(search, tmp_path, caplog):
    (tmp_path / "start.txt").write_text("-5")
    answers = {"junk": 0.4, "": 0.2, "nan": 0.2, "inf": 0.2}
    result, rows = search(NUMBERS | {"initial": tmp_path / "start.txt"}, samples=40, answers=answers)
    assert (rows[0]["status"], rows[0]["score"], result.best.text, result.samples) == ("initial", -5, "-5", 40)
    assert {(row["parent"], row["score"], row["weight"]) for row in rows[1:]} == {(0, None, None)}
    assert set(result.counts) == {"invalid", "no_answer"}
    assert "16 of the first 16 replies were unusable" in caplog.text and "```" in caplog.text


@pytest.mark.parametrize("outcome", [Outcome("ok", math.nan), Outcome("ok"), Outcome("crash", 1.0, feedback="\ud800")])
def test_only_a_finite_success_has_a_score(outcome):
    assert checked_outcome(outcome).score is None and checked_outcome(outcome).status != "ok"


def test_minimising_and_the_target(search):
    result, rows = search(NUMBERS | {"goal": "minimize"}, answers={"1": 0.02, "5": 0.98}, samples=5000, target=1)
    assert (result.best.score, result.stopped) == (1, "target")
    assert [row["score"] for row in rows].index(1) >= len(rows) - 8
    assert (result.run_dir / "best.txt").read_text() == "1\n"


def test_a_text_is_evaluated_once_unless_the_cache_is_off(search):
    search(samples=64, chains=4, delay=0.01, confirm=False)
    assert sorted(NumberEvaluator.evaluated) == ["1", "2", "3"]
    search(samples=64, cache=False, confirm=False)
    assert len(NumberEvaluator.evaluated) == 3 + 64


def test_a_long_candidate_is_not_evaluated(search):
    result, _ = search(samples=16, answers={"1": 0.5, "123456": 0.5}, max_length=5)
    assert (set(result.counts), set(NumberEvaluator.evaluated)) == ({"ok", "too_long"}, {"1"})


def test_a_parent_that_overflows_gives_way_to_its_own(search):
    result, rows = search(samples=200, answers={"1": 0.5, "22": 0.45, "3333": 0.05}, context=3)
    texts = {row["id"]: row["text"] for row in rows}
    assert (result.samples, result.best.text) == (200, "3333")
    assert all((row["status"] == "overflow") == (texts.get(row["parent"]) == "3333") for row in rows)
    refused = Counter(row["parent"] for row in rows if row["status"] == "overflow")
    assert set(refused.values()) == {8} and len(ToyModel.sampled) == 200 - refused.total()


def test_a_parent_whose_replies_are_all_cut_off_gives_way(search):
    def reply(request, seed):
        return Answer("```\n1", finish="length") if "999" in request.prompt else f"```\n{(1, 999)[seed % 9 == 0]}\n```"

    with MockServer(reply) as server:
        result, _ = search(model="vllm/mock", base_url=server.url, samples=160)
    assert result.counts["cut_off"] >= 16
    assert result.counts["ok"] >= 48


def test_a_problem_that_never_fits_stops(search, tmp_path):
    (tmp_path / "start.txt").write_text("123456")
    with pytest.raises(ModelError, match="too long"):
        search(NUMBERS | {"initial": tmp_path / "start.txt"}, context=3)


def test_without_logprobs_nothing_is_spent_until_a_route_is_chosen(search):
    with pytest.raises(InputError, match="needs log-probs"):
        search(logprobs=False)
    assert not ToyModel.sampled
    assert search(logprobs=False, strategy="archive", samples=40)[0].verdict.weights == "unused"
    scorer = {"name": "toy/scorer", "answers": {"1": 0.1, "2": 0.3, "3": 0.6}}
    result, rows = search(logprobs=False, scorer=scorer, samples=40)
    assert result.verdict.weights == "approximate"
    assert all(row["logprob"] == math.log(scorer["answers"][row["text"]]) for row in rows)


def test_frequent_missing_logprobs_stop_the_run(search):
    def reply(request, seed):
        return Answer("```\n1\n```", ["```\n", "1", "\n```"], [-0.1, -9999.0, -0.1])

    with MockServer(reply) as server, pytest.raises(ModelError, match="lack a trustworthy log-prob"):
        search(model="vllm/mock", base_url=server.url, samples=200)
    assert server.stats()["replies"] < 50


def test_an_ensemble_uses_one_model_a_batch(search):
    ensemble = [{"name": "toy/a", "weight": 3, "answers": {"1": 1}}, {"name": "toy/b", "answers": {"2": 1}}]
    _, rows = search(ensemble=ensemble, samples=1600, batch=4)
    batches = Counter(frozenset(row["text"] for row in rows[start : start + 4]) for start in range(0, 1600, 4))
    assert set(batches) == {frozenset("1"), frozenset("2")}
    assert batches[frozenset("1")] / 400 == pytest.approx(0.75, abs=0.08)


@pytest.mark.parametrize(
    ("cap", "limit", "spent"),
    [
        ("max_total_tokens", 3000, lambda usage: usage.prompt_tokens + usage.completion_tokens),
        ("max_cost", 0.003, lambda usage: usage.cost),
    ],
)
def test_caps_hold_across_resumes(search, cap, limit, spent):
    settings = {"samples": 1000, "chains": 3, "max_tokens": 5, "price_input": 1, "price_output": 1}
    result, _ = search(**settings, **{cap: limit})
    assert result.stopped == cap and 0.8 * limit < spent(result.usage) <= limit
    assert "pending" not in result.counts
    assert dme_plugin.resume(result.run_dir).usage == result.usage
    finished = dme_plugin.resume(result.run_dir, **{cap: None})
    assert (finished.samples, finished.usage.completion_tokens) == (1000, 5000)
    assert timeless(dme_plugin.export(result.run_dir)) == timeless(search(**settings)[1])


def test_a_cost_cap_needs_a_price(search):
    with pytest.raises(InputError, match="price_input"):
        search(max_cost=1)


def test_the_time_cap_ends_slow_work(search):
    result, _ = search(max_time=0.2, delay=60)
    assert (result.stopped, result.counts) == ("max_time", {"pending": 8})


def test_a_slow_reply_holds_up_only_its_chain_and_not_its_siblings_evaluation(search):
    arrivals = iter(range(10**6))
    with MockServer(lambda request, seed: "```\n1\n```", latency=lambda *_: 0 if next(arrivals) else 60) as server:
        result, rows = search(model="vllm/mock", base_url=server.url, samples=80, batch=4, chains=2, max_time=3)
    assert sorted(Counter(row["chain"] for row in rows).values()) == [3, 40]
    assert result.counts == {"ok": 43}


def test_slow_evaluation_holds_back_a_strategy_that_never_waits(search):
    result, _ = search(strategy="best-of-n", samples=100_000, concurrency=16, cache=False, delay=60, max_time=0.3)
    assert result.samples <= 48


@pytest.mark.parametrize(("concurrency", "waits"), [(None, True), (32, False)])
def test_archive_on_one_score_waits_unless_a_concurrency_is_set(search, tmp_path, concurrency, waits):
    (tmp_path / "start.txt").write_text("0")
    problem = NUMBERS | {"initial": tmp_path / "start.txt"}
    result, _ = search(problem, strategy="archive", samples=640, concurrency=concurrency, jitter=0.001)
    with dme_plugin.JournalReader(result.run_dir) as journal:
        most_open = max(accumulate(1 if hasattr(event, "parents") else -1 for event in journal.events()))
    assert (most_open == 1) == waits


def test_replies_under_way_are_kept_when_another_request_fails(tmp_path):
    def fault(request):
        return Response(402, "out of credit") if request.number == 1 else None

    server = MockServer(lambda request, seed: "```\n1\n```", fault=fault, latency=0.3)
    with server, pytest.raises(ModelError, match="out of credit"):
        dme_plugin.run(NUMBERS, model="vllm/mock", base_url=server.url, batch=1, chains=4, out=tmp_path)
    result = dme_plugin.show(tmp_path)
    assert (result.samples, result.stopped) == (3, "error")


def test_a_broken_observer_costs_only_itself(search):
    class Broken(Observer):
        def on_sample(self, candidate):
            raise KeyError("oops")

    result, _ = search(samples=40, observers=[Broken()])
    assert result.samples == 40 and "Broken" in result.notices[0]


def test_run_works_inside_a_running_loop_as_its_async_twin_does(tmp_path):
    async def notebook():
        blocked = dme_plugin.run(NUMBERS, model="toy/any", samples=40, beta=1, out=tmp_path / "a")
        return blocked, await dme_plugin.arun(NUMBERS, model="toy/any", samples=40, beta=1, out=tmp_path / "b")

    blocked, awaited = asyncio.run(notebook())
    assert blocked.best == awaited.best and len(blocked.draws()) == 5
