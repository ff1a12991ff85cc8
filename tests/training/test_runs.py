"""Whole runs on a real, tiny network."""

import errno
import importlib.util
import shutil
import subprocess
import sys
from pathlib import Path
from statistics import fmean

import pytest
import torch

import dme_plugin
from dme_plugin import InputError
from dme_plugin.models.local import LocalModel
from tests.mock_server import MockServer
from tests.toy import NUMBERS, NumberEvaluator, ToyModel
from tests.training.enumerable import PROBLEM, TEXTS, distribution, save_digits, settings, target, total_variation

METHODS = ["rs-grpo", "ttt-discover", "gflownet"]


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    return save_digits(tmp_path_factory.mktemp("digits"))


def run(digits, out, strategy="gflownet", problem=PROBLEM, **changes):
    return dme_plugin.run(problem, out=out, strategy=strategy, **settings(digits, **changes))


def saved(run_dir):
    return torch.load(run_dir / "model" / "training.pt", weights_only=True)


def assert_same_run(first, second):
    texts = [[row["text"] for row in dme_plugin.export(folder)] for folder in (first, second)]
    assert texts[0] == texts[1]
    assert saved(first)["updates"] == saved(second)["updates"] > 0
    torch.testing.assert_close(saved(first)["adapter"], saved(second)["adapter"], rtol=0, atol=1e-6)


def test_gflownet_approaches_the_target(digits, tmp_path):
    run(digits, tmp_path, samples=32 * 100, batch=32, lora_dropout=0)
    trained = distribution(digits, tmp_path)
    assert sum(trained) == pytest.approx(1, abs=1e-4)
    assert total_variation(distribution(digits), target(0.01)) > 0.3
    assert total_variation(trained, target(0.01)) < 0.03


@pytest.mark.parametrize(("strategy", "goal"), [("rs-grpo", "maximize"), ("ttt-discover", "minimize")])
def test_the_expected_reward_rises(digits, tmp_path, strategy, goal):
    run(digits, tmp_path, strategy, PROBLEM | {"goal": goal}, samples=240, batch=16, template="{{ prompt }}")
    rewards = [int(text or 0) if goal == "maximize" else -int(text or 444) for text in TEXTS]
    before, after = (fmean(rewards, distribution(digits, folder)) for folder in (None, tmp_path))
    assert after > (before + max(rewards)) / 2


@pytest.mark.parametrize("strategy", METHODS)
def test_a_resumed_run_equals_an_unbroken_one(digits, tmp_path, strategy):
    state = torch.get_rng_state()
    run(digits, tmp_path / "whole", strategy, samples=40, lora_dropout=0.1)
    assert torch.equal(state, torch.get_rng_state())
    torch.manual_seed(5)
    run(digits, tmp_path / "begun", strategy, samples=24, lora_dropout=0.1)
    (tmp_path / "begun").rename(tmp_path / "moved")
    assert dme_plugin.resume(tmp_path / "moved", samples=40).samples == 40
    assert_same_run(tmp_path / "whole", tmp_path / "moved")
    assert [path.name for path in (tmp_path / "moved" / "model").iterdir()] == ["training.pt"]


def test_an_update_saved_but_not_journalled_is_applied_once(digits, tmp_path, monkeypatch):
    train = LocalModel.train

    async def train_then_die(self, *arguments):
        await train(self, *arguments)
        if self.updates == 2:
            raise dme_plugin.ModelError("killed")

    run(digits, tmp_path / "whole", samples=32)
    with monkeypatch.context() as patch, pytest.raises(dme_plugin.ModelError, match="killed"):
        patch.setattr(LocalModel, "train", train_then_die)
        run(digits, tmp_path / "killed", samples=32)
    dme_plugin.resume(tmp_path / "killed")
    assert_same_run(tmp_path / "whole", tmp_path / "killed")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_keeps_the_last_weights(digits, tmp_path):
    run(digits, tmp_path / "whole", samples=32)
    run(digits, tmp_path / "full", samples=16)
    (tmp_path / "full" / "model" / ".training.pt.new").symlink_to("/dev/full")
    with pytest.raises(InputError, match=r"training\.pt") as raised:
        dme_plugin.resume(tmp_path / "full", samples=32)
    assert raised.value.__cause__.errno == errno.ENOSPC
    assert saved(tmp_path / "full")["updates"] == 1
    dme_plugin.resume(tmp_path / "full")
    assert_same_run(tmp_path / "whole", tmp_path / "full")


def test_weights_that_do_not_match_the_journal_are_refused(digits, tmp_path):
    run(digits, tmp_path / "short", samples=16)
    run(digits, tmp_path / "long", samples=32)
    short, long = (tmp_path / name / "model" / "training.pt" for name in ("short", "long"))
    behind = short.read_bytes()
    shutil.copy(long, short)
    with pytest.raises(InputError, match=r"records 1 updates.*include 3"):
        dme_plugin.resume(tmp_path / "short", samples=40)
    for content, message in (behind, r"records 3 updates.*include 1"), (behind[:999], "damaged"), (None, "include 0"):
        long.write_bytes(content) if content else long.unlink()
        with pytest.raises(InputError, match=message):
            dme_plugin.resume(tmp_path / "long", samples=40)
    assert dme_plugin.show(tmp_path / "long").samples == 32


def test_each_start_of_a_reply_is_evaluated_once(digits, tmp_path):
    NumberEvaluator.evaluated.clear()
    run(digits, tmp_path, samples=128, batch=32, confirm=False)
    assert max(map(NumberEvaluator.evaluated.count, TEXTS)) == 2  # as a sample and as a start


@pytest.mark.parametrize("strategy", METHODS)
def test_a_model_that_cannot_be_trained_is_refused_before_sampling(tmp_path, strategy):
    ToyModel.sampled.clear()
    with pytest.raises(InputError, match=r"needs a local/ model and the \[train\] extra"):
        dme_plugin.run(NUMBERS, model="toy/any", strategy=strategy, out=tmp_path / "run")
    assert not ToyModel.sampled and not (tmp_path / "run").exists()


def test_a_remote_model_is_only_probed(tmp_path):
    with MockServer(lambda request, seed: "```\n1\n```") as server:
        with pytest.raises(InputError, match="needs a local/ model"):
            dme_plugin.run(NUMBERS, model="vllm/mock", base_url=server.url, strategy="rs-grpo", out=tmp_path / "run")
        assert server.requests and NUMBERS["prompt"] not in repr(server.requests)


def test_a_missing_extra_is_refused_before_sampling(digits, tmp_path, monkeypatch):
    run(digits, tmp_path / "begun", samples=16)
    find_spec = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda name, *a: None if name == "peft" else find_spec(name, *a))
    with pytest.raises(InputError, match=r"\[train\]"):
        run(digits, tmp_path / "run")
    assert not (tmp_path / "run").exists()
    with pytest.raises(InputError, match=r"\[train\]"):
        dme_plugin.resume(tmp_path / "begun", samples=32)


def test_the_strategies_and_the_model_import_no_heavy_library():
    code = (
        "import sys, dme_plugin, dme_plugin.models.local; dme_plugin.strategy('gflownet').ask(); "
        "assert not {'torch', 'peft'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
