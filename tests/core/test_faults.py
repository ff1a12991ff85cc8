"""Plugins that misbehave, and values that cannot be stored."""

import asyncio
import math
import os
import shutil
import signal
import sys
from pathlib import Path
from typing import ClassVar

import numpy as np
import pytest
from msgspec.structs import replace

import dme_plugin
from dme_plugin import (
    Capabilities,
    InputError,
    Outcome,
    PluginError,
    Propose,
    Reply,
    Selection,
    Settings,
    Strategy,
    Weight,
)
from dme_plugin.config.documents import read_assignment
from dme_plugin.evaluators.regex.process import RegexProcess
from dme_plugin.registry import registry
from tests.toy import NUMBERS, NumberEvaluator, ToyModel


class Counting(Strategy):
    """Waits for each batch, and reports weights as numpy would give them."""

    settings: Settings
    asks: ClassVar[list[int]] = []
    waiting = False

    def ask(self):
        self.asks.append(1)
        waiting, self.waiting = self.waiting, True
        return None if waiting else Propose(np.int64(self.context.batch))

    def tell(self, request, results):
        self.waiting = False
        terms = zip(results, np.array([0.5, -np.inf, np.nan]), strict=False)
        return Selection(np.int64(results[0].id), tuple(Weight(child.id, term, 0.0) for child, term in terms))


@pytest.fixture
def counting(monkeypatch):
    monkeypatch.setitem(registry()._entries["strategies"], "counting", (Counting, "tests"))
    Counting.asks.clear()


@pytest.fixture
def search(tmp_path):
    return lambda **settings: dme_plugin.run(
        NUMBERS, **{"model": "toy/any", "strategy": "dme", "samples": 16, "out": tmp_path / "run", **settings}
    )


def evaluating(monkeypatch, outcome):
    async def evaluate(self, text):
        return outcome(text) if callable(outcome) else outcome

    monkeypatch.setattr(NumberEvaluator, "evaluate", evaluate)


def test_an_outcome_of_numpy_values_and_odd_text_is_recorded(search, monkeypatch):
    details = {"mean": np.float32(0.5), "all": np.arange(2), "file": Path("a"), "log": "\ud800", (1, 2): math.nan}
    evaluating(monkeypatch, Outcome("ok", np.float32(2), np.array([1, np.nan, 7, -1]), details=details))
    run_dir = search(strategy="archive").run_dir
    assert dme_plugin.resume(run_dir, samples=32).best.score == 2
    row = next(dme_plugin.export(run_dir))
    assert row["cases"] == (1, 0, 1, 0)
    assert row["details"] == {"mean": 0.5, "all": [0, 1], "file": "a", "log": "?", "(1, 2)": None}


@pytest.mark.parametrize("outcome", [0.5, None, Outcome("ok", "high"), Outcome("ok", 1, ["x"]), Outcome(None)])
def test_what_is_no_outcome_stops_the_run_and_keeps_its_samples(search, monkeypatch, tmp_path, outcome):
    evaluating(monkeypatch, outcome)
    with pytest.raises(PluginError, match="evaluator returned"):
        search()
    assert dme_plugin.show(tmp_path / "run").counts == {"pending": 8}


def test_a_score_too_large_for_a_float_is_invalid(search, monkeypatch):
    evaluating(monkeypatch, Outcome("ok", 10**400))
    assert search().counts == {"invalid": 16}


@pytest.mark.parametrize(
    ("plugin", "method"),
    [(NumberEvaluator, "evaluate"), (NumberEvaluator, "statement"), (ToyModel, "reply"), (Counting, "tell")],
)
def test_a_plugin_that_raises_is_named(search, counting, monkeypatch, plugin, method):
    def broken(self, *_):
        raise KeyError("oops")

    monkeypatch.setattr(plugin, method, broken)
    with pytest.raises(PluginError, match=rf"{plugin.__name__} raised KeyError\('oops'\) at .*test_faults.py:\d+"):
        search(strategy="counting")


def test_a_reply_of_numpy_values_or_half_a_character_is_kept(search, monkeypatch, tmp_path):
    usual = ToyModel.reply

    def numpy_reply(self, rng, prompt):
        reply = usual(self, rng, prompt)
        return replace(reply, logprobs=np.array(reply.logprobs, np.float32))

    monkeypatch.setattr(ToyModel, "reply", numpy_reply)
    assert search().counts == {"ok": 16}
    monkeypatch.setattr(ToyModel, "reply", lambda *_: Reply("\ud83d\0\n```\n1\n```", reasoning="\ud83d"))
    assert search(strategy="archive", out=tmp_path / "other").counts == {"ok": 16}


def test_a_strategy_s_weights_of_zero_do_not_damage_the_journal(search, counting):
    rows = list(dme_plugin.export(search(strategy="counting", batch=3, samples=6).run_dir))
    assert [row["weight"] and row["weight"]["reward"] for row in rows] == [0.5, None, None] * 2


def test_waiting_chains_are_not_asked_again_and_again(search, counting):
    search(strategy="counting", chains=200, batch=1, samples=600, concurrency=1000, jitter=0.05)
    assert len(Counting.asks) <= 2 * 600


@pytest.mark.parametrize(
    ("strategy", "agent"),
    [("metropolis-hastings", "edit"), ("metropolis-hastings", "tools"), ("rs-grpo", "tools"), ("gflownet", "edit")],
)
def test_an_agent_that_cannot_serve_the_strategy_is_refused_first(search, monkeypatch, strategy, agent):
    async def able(self, sampling, *, chat=True):
        return Capabilities("exact", scoring=True, training=True)

    monkeypatch.setattr(ToyModel, "open", able)
    ToyModel.sampled.clear()
    with pytest.raises(InputError, match=f"{strategy} .* agent"):
        search(strategy=strategy, agent=agent)
    assert not ToyModel.sampled


def test_a_cap_that_stops_the_scorer_leaves_no_sample_unevaluated(search, monkeypatch):
    async def evaluate(self, text):
        await asyncio.sleep(0.01 * len(self.evaluated.append(text) or self.evaluated))
        return Outcome("ok", float(text))

    monkeypatch.setattr(NumberEvaluator, "evaluate", evaluate)
    NumberEvaluator.evaluated.clear()
    scorer = {"name": "toy/scorer", "price_input": 1e6, "price_output": 1e6}
    result = search(scorer=scorer, price_input=0, price_output=0, max_cost=1, cache=False)
    assert (result.stopped, result.counts) == ("max_cost", {"ok": 8})
    assert {row["logprob"] for row in dme_plugin.export(result.run_dir)} == {None}


def test_an_answer_is_not_scored_again_on_resuming(search):
    stopped = search(scorer="toy/scorer", batch=50, samples=50, max_tokens=5, max_total_tokens=600)
    whole = dme_plugin.resume(stopped.run_dir, max_total_tokens=None)
    assert 0 < stopped.samples < 50 and whole.usage.completion_tokens == 50 * (5 + 1)


def test_a_construction_never_outlives_its_best(search, monkeypatch):
    evaluating(monkeypatch, lambda text: Outcome("ok", float(text), construction=b"[1]" if text == "1" else None))
    result = search(answers={"1": 0.97, "2": 0.03}, batch=1, samples=300)
    assert result.best.text == "2" and not (result.run_dir / "best_construction.json").exists()


@pytest.mark.parametrize(
    "settings",
    [
        {"prompt": "caf\udce9"},
        {"answers": {"\ud800": 1}},
        {"initial": "a\0b"},
        {"initial": "~no-such-user/start.txt"},
        {"samples": "1e30"},
        {"template": "{{ 1 / (score - 1) }}"},
    ],
    ids=lambda settings: next(iter(settings)),
)
def test_a_value_that_cannot_be_used_is_named(search, tmp_path, settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        search(**settings)
    assert not (tmp_path / "run").exists()


def test_bytes_that_are_not_text_are_refused(search, tmp_path):
    with pytest.raises(InputError, match="UTF-8"):
        read_assignment(os.fsdecode(b"matches=[caf\xe9]"))
    with pytest.raises(InputError):
        search(out=tmp_path / os.fsdecode(b"caf\xe9"))


@pytest.mark.parametrize("use", [dme_plugin.show, dme_plugin.resume, dme_plugin.run])
def test_a_name_too_long_for_a_file_is_bad_input(use):
    with pytest.raises(InputError):
        use("x" * 5000)


def test_a_regex_worker_that_cannot_start_fails_no_regex(monkeypatch):
    monkeypatch.setattr(sys, "executable", shutil.which("false"))
    with pytest.raises(InputError, match="regex worker cannot start"):
        dme_plugin.evaluate("clock_time", "a")


def test_a_regex_worker_that_cannot_be_replaced_leaves_no_one_waiting(monkeypatch):
    async def after_a_timeout():
        process = RegexProcess(["a" * 40], 0.05)
        await process.start()
        monkeypatch.setattr(sys, "executable", "/no/such/python")
        answers = await asyncio.gather(process.match("(a+)+b"), process.match("a"), return_exceptions=True)
        answers += await asyncio.gather(process.match("a"), return_exceptions=True)
        await process.aclose()
        return answers

    slow, *later = asyncio.run(after_a_timeout())
    assert slow == -signal.SIGPROF and all(isinstance(answer, InputError) for answer in later)
