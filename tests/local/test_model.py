import asyncio
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import transformers
from pytest import approx

from dme_plugin import AgentContext
from dme_plugin.agents.default import DefaultAgent, DefaultSettings
from dme_plugin.errors import ContextOverflow, InputError, ModelError
from dme_plugin.runs.pool import ModelPool
from dme_plugin.seams.model import Message, Prompt, Sampling
from dme_plugin.spec import ModelChoice
from tests.local.helpers import GQA, byte_tokenizer, collect, count_tokens, opened, sample, save_tiny

PROMPT = Prompt(prefill="A prompt")


def test_import_loads_no_torch():
    code = "import sys, dme_plugin.models.local; sys.exit('torch' in sys.modules or 'transformers' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_opening_is_quiet(tiny, capfd):
    with opened(tiny) as model:
        found = model.capabilities
    assert capfd.readouterr() == ("", "")
    assert (found.logprobs, found.vocabulary, found.context) == ("exact", 300, 4096)
    assert found.embedded and found.prefill and found.scoring


def test_a_reply_depends_only_on_its_seed(model):
    whole = sample(model, [PROMPT, Prompt(prefill="Another")], range(12), Sampling(10))
    part = sample(model, [PROMPT], [9, 2], Sampling(10))
    assert [reply.tokens for reply in part] == [whole[9].tokens, whole[2].tokens]
    assert len({reply.text for reply in whole}) > 20


def test_work_is_shared_between_replies_calls_and_steps(model):
    passes, greedy = count_tokens(model), Sampling(3, temperature=0)

    async def staggered(parent):
        for _ in range(3 * parent):
            await asyncio.sleep(0)
        return await collect(model, Prompt(prefill="x" * 100 + f"{parent}:"), range(8), greedy)

    async def calls():
        await asyncio.gather(*map(staggered, range(8)))

    asyncio.run(calls())
    assert passes == [100 + 8 * 2, 8, 8]
    sample(model, [Prompt(prefill="x" * 100 + "new")], range(8), greedy)
    assert passes[3:] == [3, 1, 1]


def test_stop_strings_span_tokens_and_are_kept(model):
    (free,) = sample(model, [PROMPT], [1], Sampling(200, temperature=2))
    plain = [len(token) == 1 and token.isascii() for token in free.tokens]
    at = next(index for index in range(len(plain)) if plain[index] and plain[index + 1])
    stop = b"".join(free.tokens[at : at + 2]).decode()
    (reply,) = sample(model, [PROMPT], [1], Sampling(200, temperature=2, stop=("never", stop)))
    assert (reply.finish, reply.tokens) == ("stop", free.tokens[: at + 2])
    assert reply.text.endswith(stop)


def test_every_declared_end_stops_a_reply_and_its_work(tiny, tmp_path):
    shutil.copytree(tiny, tmp_path, dirs_exist_ok=True)
    defaults = {"eos_token_id": list(range(100, 160)), "do_sample": True, "top_k": 1}
    (tmp_path / "generation_config.json").write_text(json.dumps(defaults))

    async def parts(model):
        return [part async for part in model.sample(PROMPT, range(30), Sampling(6))]

    with opened(str(tmp_path)) as model:
        passes = count_tokens(model)
        groups = asyncio.run(parts(model))
    assert [{len(reply.tokens) for reply in group.values()} for group in groups] == [{n} for n in range(1, 7)]
    replies = [reply for group in groups for reply in group.values()]
    assert all((reply.finish == "stop") == (reply.tokens[-1] == b"") for reply in replies)
    assert all(reply.token_ids is None and reply.usage.completion_tokens == len(reply.tokens) for reply in replies)
    assert sum(reply.usage.prompt_tokens for reply in replies) == 8
    assert passes[-1] <= len(groups[-1])


def test_the_context_limits_replies(tmp_path):
    with opened(save_tiny(tmp_path, "gpt2", n_positions=20)) as model:
        (reply,) = sample(model, [Prompt(prefill="x" * 17)], [0], Sampling(50))
        assert (len(reply.tokens), reply.finish) == (3, "length")
        with pytest.raises(ContextOverflow, match="20 tokens"):
            sample(model, [Prompt(prefill="x" * 20)], [0], Sampling(50))
        with pytest.raises(ContextOverflow):
            asyncio.run(model.score(PROMPT, "x" * 13))
        assert len(sample(model, [Prompt()], [0, 1], Sampling(2))) == 2


def test_scoring(tiny):
    sampling = Sampling(8, temperature=0.8, top_p=0.7, token_ids=True)
    with opened(tiny, sampling) as model:
        (reply,) = sample(model, [PROMPT], [0], sampling)
        assert asyncio.run(model.score(PROMPT, reply.token_ids)).logprobs == approx(reply.logprobs, abs=1e-4)
        scored = asyncio.run(model.score(PROMPT, "<think>é<|channel|>", end=True))
        assert scored.tokens == [b"<think>", b"\xc3", b"\xa9", b"<|channel|>", b""]
        assert asyncio.run(model.score(PROMPT, "")).logprobs == []
        with pytest.raises(InputError, match="token ids"):
            asyncio.run(model.score(PROMPT, [300]))


def test_sentencepiece_spaces_and_bytes(tmp_path):
    pieces = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), "▁", "a", "b", "▁a"]
    tokenizer = transformers.LlamaTokenizer(vocab={piece: i for i, piece in enumerate(pieces)}, merges=[("▁", "a")])
    with opened(save_tiny(tmp_path, tokenizer=tokenizer, eos_token_id=2, **GQA)) as model:
        assert asyncio.run(model.score(PROMPT, "a a é\n")).tokens == [b"a", b" a", b" ", b"\xc3", b"\xa9", b"\n"]
        assert asyncio.run(model.score(PROMPT, " ab")).tokens == [b" a", b"b"]


def test_cancelling_drops_a_call_and_closing_ends_the_rest(model):
    model.sampler.codec.ends = []
    passes = count_tokens(model)

    async def cancel_then_close():
        long = asyncio.create_task(collect(model, PROMPT, range(32), Sampling(4000)))
        await collect(model, PROMPT, [0], Sampling(3))
        long.cancel()
        await asyncio.wait([long])
        await collect(model, PROMPT, [0], Sampling(3))
        assert passes[-1] == 1
        long = asyncio.create_task(collect(model, PROMPT, range(32), Sampling(4000)))
        await collect(model, PROMPT, [0], Sampling(3))
        await model.aclose()
        with pytest.raises(ModelError, match="closed"):
            await long

    asyncio.run(cancel_then_close())


def test_a_failure_reaches_the_caller_and_leaves_the_model_usable(model):
    def fail(*_):
        raise RuntimeError("out of memory")

    (expected,) = sample(model, [PROMPT], [0], Sampling(5))
    model.sampler.forget()
    hook = model.sampler.engine.network.model.layers[1].register_forward_pre_hook(fail)
    with pytest.raises(ModelError, match="out of memory"):
        sample(model, [PROMPT], [0], Sampling(5))
    hook.remove()
    assert sample(model, [PROMPT], [0], Sampling(5))[0].logprobs == approx(expected.logprobs, abs=1e-4)


def test_chat_needs_a_template_that_accepts_the_prompt(tiny, tmp_path):
    with pytest.raises(InputError, match="--set chat=false"), opened(tiny, chat=True):
        pass
    tokenizer = byte_tokenizer()
    tokenizer.chat_template = "{{ raise_exception('no system role') }}"
    with opened(save_tiny(tmp_path, tokenizer=tokenizer, **GQA), chat=True) as model:  # noqa: SIM117
        with pytest.raises(InputError, match="no system role"):
            sample(model, [Prompt((Message("system", "Hello"),))], [0], Sampling(2))


@pytest.mark.parametrize(
    ("missing", "message"), [("config.json", "cannot load"), ("model.*", "cannot load"), ("token*", "no tokenizer")]
)
def test_an_incomplete_folder_is_refused(tmp_path, missing, message):
    for file in Path(save_tiny(tmp_path, "gpt2")).glob(missing):
        file.unlink()
    with pytest.raises(InputError, match=message), opened(str(tmp_path)):
        pass


def test_a_folder_does_not_run_its_own_code(tmp_path):
    config = {"model_type": "homemade", "auto_map": {"AutoConfig": "homemade.Config"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "homemade.py").write_text("raise SystemExit")
    with pytest.raises(InputError, match="custom code"), opened(str(tmp_path)):
        pass


def test_bad_names_and_devices(tiny, tmp_path):
    with pytest.raises(InputError, match="no folder"), opened(str(tmp_path / "absent")):
        pass
    with pytest.raises(InputError, match="cannot load local/not a name"), opened("not a name"):
        pass
    with pytest.raises(InputError, match="device 'gpu'"), opened(tiny, device="gpu"):
        pass


def test_an_encoder_is_refused(tmp_path):
    with pytest.raises(InputError, match="not a causal"), opened(save_tiny(tmp_path, "bert", intermediate_size=32)):
        pass


def test_threads_spin_only_briefly_unless_the_user_says_otherwise(tiny, monkeypatch):
    for given, expected in (None, ("PASSIVE", "10000")), ("ACTIVE", ("ACTIVE", None)):
        monkeypatch.setattr(os, "environ", {"OMP_WAIT_POLICY": given} if given else {})
        with opened(tiny):
            assert (os.environ["OMP_WAIT_POLICY"], os.environ.get("GOMP_SPINCOUNT")) == expected


@pytest.mark.parametrize(
    ("opening", "reply", "answer"),
    [
        ("<think>\n", "```\ndraft\n```\nBut", None),
        ("<think>\n", "```\ndraft\n```\n</think>\n```\nreal\n```\nSo", "real"),
        ("<think></think>\n", "```\nreal\n```\nSo", "real"),
    ],
)
def test_a_draft_in_reasoning_that_the_template_opened_is_no_answer(model, monkeypatch, opening, reply, answer):
    tokenizer = model.sampler.codec.tokenizer
    tokenizer.chat_template = "{{ messages[0].content }}{{ " + json.dumps(opening) + " }}"
    script = tokenizer.encode(reply, add_special_tokens=False)
    sampling, tokens = Sampling(len(script), token_ids=True), iter(script)
    monkeypatch.setattr("dme_plugin.models.local.sampler.draw", lambda *_: ([next(tokens)], [-1.0]))
    (sampled,) = sample(model, [Prompt((Message("user", "Write."),))], [0], sampling)
    proposal = DefaultAgent(DefaultSettings(), AgentContext("Write.", None, sampling)).proposal(sampled)
    assert (proposal.text, proposal.failure) == ((answer, None) if answer else ("", "cut_off"))
    assert reply in proposal.reply and proposal.trace.reply == tuple(script)


def test_uses_share_the_weights_and_each_rescores_at_its_own_temperature(tiny):
    async def main():
        pool, choice = ModelPool(8), ModelChoice(f"local/{tiny}", options={"dtype": "float32", "threads": 1})
        uses = [Sampling(8, token_ids=True), Sampling(8, 0.5, token_ids=True), Sampling(8, 2.0)]
        models, samplers = [], []
        for use in uses:
            models.append((await pool.open(choice, use, chat=False))[0])
            samplers.append(models[-1].sampler)
        assert samplers[0] is samplers[2]
        for model, use in zip(models[:2], uses, strict=False):
            (reply,) = await collect(model, PROMPT, [0], use)
            assert (await model.score(PROMPT, reply.token_ids)).logprobs == approx(reply.logprobs, abs=1e-4)
        await pool.aclose()

    asyncio.run(main())


def test_threads_follow_the_idle_cores(monkeypatch):
    from dme_plugin.models.local import threads

    clocks = iter([(-9.0, 0.0), (-8.0, 3.9), (-7.0, 6.0), (-6.0, 6.2)])
    monkeypatch.setattr(threads, "_MOST", 3)
    monkeypatch.setattr(threads.Threads, "_clocks", lambda self: next(clocks))
    counts, following = [], threads.Threads(None)
    for _ in range(3):
        following.adjust()
        counts.append(threads.torch.get_num_threads())
    assert counts == [3, 2, 1]
