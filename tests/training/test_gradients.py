"""The trainer's gradient against one ordinary pass for each reply."""

import asyncio
from random import Random

import pytest
import torch

from dme_plugin import ModelError, PolicyGradient, Prompt, Sampling, SubtrajectoryBalance, Trace, Train, Tuning
from dme_plugin.models.local import tree
from dme_plugin.models.local.trainer import Trainer
from tests.local.helpers import GQA, count_tokens, opened, sample, save_tiny
from tests.training.helpers import balance_by_pairs, plain_logprobs

TUNING = Tuning(rank=4, alpha=8, dropout=0, learning_rate=1e-2)
_ids = Random(0).choices(range(1, 250), k=100)
PROMPT, OTHER = tuple(_ids[:19]), (7,)
REPLIES = [(5, 6, 7, 0), (5, 6, 8), (5, 6, 7, 0), (0,), tuple(_ids[20:41]), (5, 9, 9, 9, 9, 9, 0), (5, 6)]
BATCH = tuple(Trace(prompt, reply, (0, 0)) for reply in REPLIES for prompt in (PROMPT, OTHER))
REWARDS = [[Random(n * 99 + k).random() for k in range(len(t.reply) + 1)] for n, t in enumerate(BATCH)]
ADVANTAGES = tuple(rewards[-1] - 0.5 for rewards in REWARDS)


def trainer_of(model, tuning=TUNING, temperature=1.0):
    """With an adapter that is not zero, so that every weight has a gradient."""
    trainer = Trainer(model.sampler, temperature, None, model.worker.interrupt)
    trainer.attach(tuning)
    generator = torch.Generator().manual_seed(1)
    for weight in trainer.adapter.weights.values():
        weight.data += 0.05 * torch.randn(weight.shape, generator=generator)
    trainer.adapter.publish()
    return trainer


def gradient(trainer):
    return torch.cat([weight.grad.flatten() for weight in trainer.adapter.weights.values()])


def assert_gradient_of(trainer, loss):
    weights = [weight for weight in trainer._sampler.engine.network.parameters() if weight.requires_grad]
    expected = torch.cat([part.flatten() for part in torch.autograd.grad(loss, weights)])
    assert expected.norm() > 0
    assert (gradient(trainer) - expected).norm() < 1e-4 * expected.norm()


async def unscored(text):
    raise AssertionError(text)


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(tree, "CHUNK", 8)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("llama", GQA),
        ("gemma2", GQA | {"sliding_window": 5, "head_dim": 8}),
        ("gpt2", {}),
        ("bloom", {}),  # these take the plain path
        ("mamba", {"state_size": 4}),
    ],
)
def test_balance_across_chunks_prompts_and_architectures(tmp_path, small_chunks, kind, options):
    with opened(save_tiny(tmp_path, kind, **options)) as model:
        trainer = trainer_of(model, temperature=0.8)
        loss = SubtrajectoryBalance(tuple(rewards[-1] for rewards in REWARDS), 0.0, beta=3, decay=0.9)
        trainer.backpropagate(Train(BATCH, loss, TUNING), [rewards[:-1] for rewards in REWARDS])
        network = model.sampler.engine.network
        replies = [(*plain_logprobs(network, t, 0.8), rewards) for t, rewards in zip(BATCH, REWARDS, strict=True)]
        assert_gradient_of(trainer, balance_by_pairs(replies, 3, 0.9))


@pytest.mark.parametrize("kl_weight", [0, 0.3])
def test_policy_gradient_against_unpacked_weights(tiny, kl_weight):
    from dme_plugin.models.local.prepack import unpack

    with opened(tiny) as model:
        network = model.sampler.engine.network
        base = [plain_logprobs(network, trace)[0] for trace in BATCH]
        trainer = trainer_of(model)
        trainer.backpropagate(Train(BATCH, PolicyGradient(ADVANTAGES, kl_weight), TUNING), [])
        unpack(network)
        tuned = torch.cat([plain_logprobs(network, trace)[0] for trace in BATCH])
        drift = tuned.detach() - torch.cat(base)
        advantages = torch.tensor([a for a, trace in zip(ADVANTAGES, BATCH, strict=True) for _ in trace.reply])
        ratio = (tuned - tuned.detach()).exp()
        assert_gradient_of(trainer, -((advantages - kl_weight * (drift - drift.mean())) * ratio).sum())


def test_a_recomputed_chunk_has_the_same_dropout(tiny, small_chunks):
    """Otherwise the gradient would not be the slope of any loss."""
    tuning = Tuning(rank=4, alpha=8, dropout=0.5, learning_rate=1e-2)
    with opened(tiny) as model:
        trainer = trainer_of(model, tuning)
        values, run = [], trainer._run
        trainer._run = lambda batch, loss, noise: run(batch, lambda *a: values.append(loss(*a)) or values[-1], noise)

        def loss_after_moving(step):
            for weight, part in zip(weights, direction, strict=True):
                weight.data += step * part
            trainer.adapter.publish()
            values.clear()
            trainer.backpropagate(request, [])
            return sum(values).item()

        request = Train(BATCH, PolicyGradient(ADVANTAGES), tuning)
        trainer.backpropagate(request, [])
        weights, slope = list(trainer.adapter.weights.values()), gradient(trainer).norm().item()
        direction = [weight.grad / slope for weight in weights]
        assert (loss_after_moving(1e-3) - loss_after_moving(-2e-3)) / 2e-3 == pytest.approx(slope, rel=5e-3)
        trainer.adapter._dropout.rate = 0
        trainer.backpropagate(request, [])
        assert gradient(trainer).norm().item() != pytest.approx(slope, rel=5e-3)


def test_shared_tokens_are_computed_once_in_bounded_passes(tiny):
    prompt = tuple(Random(1).choices(range(1, 250), k=601))
    batch = tuple(Trace(prompt, (n % 32 + 1, *[9] * 15), (0, 0)) for n in range(64))
    with opened(tiny) as model:
        trainer, passes = trainer_of(model), count_tokens(model)
        trainer.backpropagate(Train(batch, PolicyGradient((1.0,) * 64), TUNING), [])
    assert max(passes) <= 256
    assert sum(passes) == 2 * 600 + 32 * 15 + 2  # the prompt with and without a graph; two trees of distinct replies


def test_a_step_of_1e_7_survives_bfloat16(tiny):
    request = Train(BATCH, PolicyGradient(ADVANTAGES), Tuning(4, 8, 0, 1e-7))
    with opened(tiny, dtype="bfloat16") as model:
        trainer = trainer_of(model, request.tuning)
        before = torch.cat([weight.detach().flatten() for weight in trainer.adapter.weights.values()])
        trainer.step(request, [])
        after = torch.cat([weight.detach().flatten() for weight in trainer.adapter.weights.values()])
    assert (after - before).abs().median().item() == pytest.approx(1e-7, rel=0.1)


def test_the_first_step_of_1e_7_reaches_a_bfloat16_network(tiny):
    with opened(tiny, dtype="bfloat16") as model:
        asyncio.run(model.train(Train(BATCH, PolicyGradient(ADVANTAGES), Tuning(4, 8, 0, 1e-7)), unscored))
        used = [w.flatten() for name, w in model.sampler.engine.network.named_parameters() if "lora_B" in name]
    assert torch.cat(used).abs().median().item() == pytest.approx(1e-7, rel=0.01)


def test_sampling_after_an_update_uses_the_new_weights_throughout(tiny):
    prompt, sampling = Prompt(prefill="a prompt that stays in the cache"), Sampling(6, token_ids=True)
    with opened(tiny) as model:
        before = sample(model, [prompt], range(4), sampling)
        batch = tuple(Trace(tuple(reply.prompt_ids), tuple(reply.token_ids), (0, 0)) for reply in before)
        asyncio.run(model.train(Train(batch, PolicyGradient((1, -1, 1, -1)), Tuning(4, 8, 0.5, 0.05)), unscored))
        after = sample(model, [prompt], range(4), sampling)
        assert after[0].logprobs != pytest.approx(before[0].logprobs, abs=0.01)
        for reply in after:
            trace = Trace(tuple(reply.prompt_ids), tuple(reply.token_ids), (0, 0))
            expected = plain_logprobs(model.sampler.engine.network, trace)[0]
            assert reply.logprobs == pytest.approx(expected.tolist(), abs=1e-4)


def test_an_overflowing_gradient_leaves_the_weights_alone(tiny):
    with opened(tiny) as model:
        trainer = trainer_of(model)
        with pytest.raises(ModelError, match="gradient is not finite"):
            trainer.step(Train(BATCH, PolicyGradient((1e300,) * len(BATCH)), TUNING), [])
        assert all(weight.isfinite().all() for weight in trainer.adapter.weights.values())


def test_closing_stops_a_backward_pass(tiny):
    with opened(tiny) as model:
        trainer_of(model)
        loss = plain_logprobs(model.sampler.engine.network, BATCH[0])[0].sum()
    with pytest.raises(ModelError, match="closed"):
        loss.backward()
