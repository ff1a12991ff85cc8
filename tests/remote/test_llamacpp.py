"""A real llama.cpp server."""

import asyncio
from math import isnan

import pytest

import dme_plugin
from dme_plugin import ContextOverflow, Message, Prompt, Sampling
from tests.llamacpp import MODEL, llama_server

from .agreement import HELLO, differences, largest_difference, same_but_for_the_end, streamed_and_whole
from .helpers import make, probe, sample


@pytest.fixture(scope="module")
def url():
    with llama_server(slots=4) as served:
        yield served


@pytest.mark.parametrize("provider", ["llamacpp", "openai"])
def test_the_probe(url, provider):
    found = probe(make(provider, url, name=MODEL))
    assert (found.logprobs, found.vocabulary, found.context, found.replies_per_request) == ("exact", 49152, 1024, 4)


def test_logprobs_agree_with_the_embedded_models(url):
    pytest.importorskip("transformers")
    found = asyncio.run(differences(make("llamacpp", url, name=MODEL), replies_each=2))
    assert len(found) >= 4
    assert max(abs(difference) for difference, _ in found) < 0.2  # a lost token or another prompt costs far more


def test_streamed_and_whole_replies_are_the_same_but_for_the_end_token(url):
    pairs = asyncio.run(streamed_and_whole("llamacpp", url, [1], cases=[]))
    assert all(same_but_for_the_end(*pair) for pair in pairs) and largest_difference(pairs) < 1e-3
    assert all(bool(streamed.caveat) == (streamed.tokens != whole.tokens) for streamed, whole in pairs)


def test_a_long_chat_reply_comes_whole_to_keep_its_end_token(url):
    (reply,) = sample(make("llamacpp", url, name=MODEL), [1], Sampling(999, temperature=0.1), HELLO)
    assert (reply.finish, reply.tokens[-1], reply.caveat) == ("stop", b"", "") and reply.logprobs[-1] < 0


def test_only_swallowed_characters_lose_their_value(url):
    prompt = Prompt(prefill="é🦩 é🦩 é🦩 é🦩 é🦩 é🦩 é🦩 é🦩")
    replies = sample(make("llamacpp", url, name=MODEL), [1, 2], Sampling(10, temperature=0.1), prompt)
    for reply in replies:
        values = {token.decode().strip(): value for token, value in zip(reply.tokens, reply.logprobs, strict=True)}
        assert isnan(values["🦩"]) and values["é"] < 0


def test_a_prompt_that_does_not_fit(url):
    with pytest.raises(ContextOverflow):
        sample(make("llamacpp", url, name=MODEL), prompt=Prompt((Message("user", "word " * 1100),)))


@pytest.mark.parametrize(("model", "weights"), [("llamacpp", "exact"), ("litellm/openai", "approximate")])
def test_a_run(url, tmp_path, model, weights):
    pytest.importorskip("litellm")
    settings = {"model": f"{model}/{MODEL}", "base_url": url, "samples": 4, "batch": 2, "max_tokens": 12}
    result = dme_plugin.run(
        "clock_time", strategy="dme", out=tmp_path / "run", **settings, **{"agent.keep_cut_off": True}
    )
    rows = list(dme_plugin.export(result.run_dir))
    assert (result.samples, result.verdict.weights) == (4, weights)
    assert sum(row["logprob"] is not None and row["logprob"] < 0 for row in rows) >= 2
    assert 4 <= result.usage.completion_tokens <= 4 * 12
