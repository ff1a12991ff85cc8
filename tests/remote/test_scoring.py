"""Scoring a given text. vLLM's way is tested on its recorded replies, in test_vllm.py."""

import asyncio

import pytest

from dme_plugin import InputError, Prompt, Sampling
from tests.mock_server import MockServer, Response

from .helpers import PROMPT, choice, make, opened, probe


def score(model, prompt, text, **options):
    async def main():
        async with opened(model, chat=bool(prompt.messages)):
            return await model.score(prompt, text, **options)

    return asyncio.run(main())


def sglang(request):
    """One token a character, and id 0 for the end of a turn."""
    body = request.body
    if request.path == "/tokenize":
        turns = [turn["content"] + "\0\n" for turn in body.get("messages", ())]
        text = body.get("prompt") or "".join(turns)[: -2 if body.get("continue_final_message") else None]
        return Response(body={"tokens": list(map(ord, text))})
    if request.path == "/generate":
        ids = body["input_ids"][body["logprob_start_len"] :]
        rows = [[-id / 100 - 1 if at else None, id, chr(id) if id else "<|im_end|>"] for at, id in enumerate(ids)]
        return Response(body={"meta_info": {"input_token_logprobs": rows}})
    return None


@pytest.mark.parametrize(("given", "end"), [("ab", True), ([97, 98], True), ([97, 98, 0], False)])
def test_sglang_scores_through_its_own_endpoint(given, end):
    with MockServer(fault=sglang) as server:
        reply = score(model := make("sglang", server.url), PROMPT, given, end=end)
    assert model.found.scoring
    assert (reply.tokens, reply.token_ids) == ([b"a", b"b", b""], [97, 98, 0])
    assert reply.logprobs == pytest.approx([-1.97, -1.98, -1])


@pytest.mark.parametrize("provider", ["together", "fireworks"])
def test_hosted_providers_score_by_echo(provider):
    arrays = {"tokens": ["<s>", "It", " is a", "b", " next"], "token_logprobs": [None, -1, -2, -3, -4]}
    echo = Response(body={"choices": [{"text": "It is ab next", "logprobs": arrays}]})
    with MockServer(fault=lambda request: echo if request.body.get("echo") else None) as server:
        reply = score(make(provider, server.url), Prompt(prefill="It is "), "ab")
        with pytest.raises(InputError, match="plain prompt"):
            score(chat := make(provider, server.url), PROMPT, "ab")
    assert (reply.tokens, reply.logprobs) == ([b"a", b"b"], [-2, -3])
    assert not chat.found.scoring


def test_llamacpp_cannot_score():
    with MockServer() as server, pytest.raises(InputError, match="cannot score"):
        score(make("llamacpp", server.url), PROMPT, "ab")


def sglang_chat(request):
    if request.body.get("stream") and request.body.get("return_token_ids"):
        return Response(400, "return_token_ids is not supported with streaming on /v1/chat/completions.")
    ids = {"response_token_ids": [97, 98], "prompt_token_ids": list(map(ord, request.prompt + "\0\n"))}
    return sglang(request) or Response(body={"choices": [choice("ab", ["a", "b"]) | ids]})


def test_sglangs_own_name_for_token_ids_is_read_from_whole_replies():
    with MockServer(fault=sglang_chat) as server:
        found = probe(make("sglang", server.url), Sampling(4096, token_ids=True))
    assert found.scoring and found.logprobs == "exact" and "not streamed" in found.notes[0]


def test_tempered_replies_are_not_compared_with_raw_scores():
    with MockServer(fault=sglang_chat) as server, pytest.raises(InputError, match=r"include temperature 0\.7"):
        probe(make("sglang", server.url), Sampling(64, 0.7, token_ids=True))


@pytest.mark.parametrize("settings", [{"reasoning_effort": "high"}, {"extra_body": {"reasoning_effort": "high"}}])
def test_vllm_tokenises_under_the_same_reasoning_effort(settings):
    def vllm(request):
        head = [len(request.body.get("reasoning_effort", "medium"))]
        answer = choice("ab", ["a", "b"]) | {"token_ids": [1, 2]}
        return Response(body={"tokens": head, "prompt_token_ids": head, "choices": [answer]})

    with MockServer(fault=vllm) as server:
        assert probe(make("vllm", server.url, **settings), Sampling(64, token_ids=True)).logprobs == "exact"


def test_scoring_under_another_prompt_is_not_called_exact():
    with MockServer(fault=lambda r: Response(body={"tokens": [1]}) if r.path == "/tokenize" else None) as server:
        found = probe(make("vllm", server.url), Sampling(64, token_ids=True))
    assert found.logprobs == "approximate" and "/tokenize" in found.notes[0]
