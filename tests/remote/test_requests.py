"""What is sent to each provider, and how the work is split."""

import asyncio
import subprocess
import sys

import pytest

from dme_plugin import InputError, Message, Prompt, Sampling
from dme_plugin.models.remote.settings import RemoteSettings
from dme_plugin.models.remote.slots import Slots
from tests.mock_server import MockServer, Response

from .helpers import LONG, PROMPT, SHORT, collect, make, opened, probe, sample

EXTRAS = {"top_k", "min_p", "repetition_penalty", "repeat_penalty"}


def paid(server):
    return [request.body for request in server.requests if "completions" in request.path and not request.is_probe]


@pytest.mark.parametrize(
    ("provider", "extras", "logprobs"),
    [
        ("vllm", {"top_k": -1, "min_p": 0, "repetition_penalty": 1}, (True, 1)),
        ("sglang", {"top_k": -1, "min_p": 0, "repetition_penalty": 1}, (True, 1)),
        ("llamacpp", {"top_k": 0, "min_p": 0, "repeat_penalty": 1}, (True, 1)),
        ("ollama", {}, (True, 1)),
        ("openai", {}, (True, 1)),
        ("openrouter", {}, (True, 1)),
        ("together", {}, (1, None)),
        ("fireworks", {"top_k": 0}, (True, 1)),
    ],
)
def test_neutral_sampling_is_spelt_out(provider, extras, logprobs):
    with MockServer(owned_by="someone") as server:
        sample(make(provider, server.url), [7])
    (body,) = paid(server)
    usual = {"temperature": 1, "top_p": 1, "presence_penalty": 0, "frequency_penalty": 0, "max_tokens": 64, "seed": 7}
    assert usual.items() <= body.items()
    assert {key: body[key] for key in EXTRAS & set(body)} == extras
    assert repr((body["logprobs"], body.get("top_logprobs"))) == repr(logprobs)
    assert not {"n", "stream"} & set(body)


def test_logprobs_are_not_asked_for_unless_they_are_read():
    with MockServer() as server:
        model = make("vllm", server.url)
        (reply,) = sample(model, sampling=Sampling(64, logprobs=False))
    assert reply.tokens is None and reply.text == "reply 0"
    assert not any("logprobs" in request.body for request in server.requests)


@pytest.mark.parametrize(("owner", "cap"), [("vllm", None), ("someone", 2048)])
def test_the_cap_on_a_reply_stays_within_the_context(owner, cap):
    with MockServer(context=2048, owned_by=owner) as server:
        sample(make("openai", server.url), sampling=LONG)
    assert paid(server)[0]["max_tokens"] == cap


def test_a_plain_completion():
    with MockServer() as server:
        (reply,) = sample(make("vllm", server.url), prompt=Prompt(prefill="The regex is: "))
    assert {request.path for request in server.requests} == {"/v1/completions"}
    assert paid(server)[0]["prompt"] == "The regex is: " and paid(server)[0]["logprobs"] == 0
    assert reply.tokens == [b"reply", b" 0", b""]


def test_a_reply_is_begun_where_the_server_can():
    begun = Prompt(PROMPT.messages, prefill="```python\n")
    with MockServer(owned_by="someone") as server:
        model = make("vllm", server.url)
        sample(model, prompt=begun)
        with pytest.raises(InputError, match="cannot continue"):
            sample(other := make("openai", server.url), prompt=begun)
    (body,) = paid(server)
    assert body["messages"][-1] == {"role": "assistant", "content": "```python\n"}
    assert body["continue_final_message"] and not body["add_generation_prompt"]
    assert model.found.prefill and not other.found.prefill


def test_short_replies_share_a_request_seeded_by_the_first():
    with MockServer() as server:
        replies = sample(make("vllm", server.url, replies_per_request=3), [10, 20, 30, 40, 50, 60, 70])
    assert sorted((body["seed"], body.get("n")) for body in paid(server)) == [(10, 3), (40, 3), (70, None)]
    assert [reply.text.split()[1] for reply in replies] == ["10", "11", "12", "40", "41", "42", "70"]


def test_long_replies_are_yielded_one_by_one_as_they_end():
    async def main(server):
        async with opened(make("vllm", server.url), LONG) as model:
            stream = model.sample(PROMPT, [1, 2], LONG)
            first = await anext(stream)
            await stream.aclose()
            return first

    with MockServer(latency=lambda request, seed: 600 if seed == 1 else 0) as server:
        assert list(asyncio.run(main(server))) == [1]


def test_n_stays_within_the_slots_of_llamacpp():
    pages = {"/props": {"total_slots": 4, "default_generation_settings": {"n_ctx": 512}}}
    with MockServer(pages=pages) as server:
        sample(model := make("llamacpp", server.url), range(10))
    assert sorted(body["n"] for body in paid(server)) == [2, 4, 4]
    assert (model.found.replies_per_request, model.found.context) == (4, 512)


def test_missing_choices_are_asked_for_again_with_their_own_seed():
    with MockServer(max_n=2) as server:
        replies = sample(make("vllm", server.url), [10, 20, 30, 40, 50])
    assert [(body["seed"], body.get("n")) for body in paid(server)] == [(10, 5), (30, 3), (50, None)]
    assert len({reply.text for reply in replies}) == 5


def test_choices_are_ordered_by_index():
    choices = [{"index": index, "message": {"content": str(index)}, "finish_reason": "stop"} for index in (2, 0, 1)]
    with MockServer(fault=lambda r: None if r.is_probe else Response(body={"choices": choices})) as server:
        assert [reply.text for reply in sample(make("vllm", server.url), range(3))] == ["0", "1", "2"]


@pytest.mark.parametrize("sampling", [SHORT, LONG])
def test_concurrency_counts_replies_over_all_calls(sampling):
    async def main(server):
        async with opened(make("vllm", server.url, concurrency=6), sampling) as model:
            await asyncio.gather(*(collect(model, range(count), sampling) for count in (4, 9, 2, 5)))

    with MockServer(latency=0.02) as server:
        asyncio.run(main(server))
        assert 1 < server.stats()["peak"] <= 6


def test_slots_go_first_come_first_served_and_survive_cancellation():
    async def main():
        slots, order, release = Slots(3), [], asyncio.Event()

        async def hold(name, count):
            async with slots.hold(count):
                order.append(name)
                await release.wait()

        tasks = {name: asyncio.create_task(hold(name, n)) for name, n in (("a", 2), ("b", 3), ("c", 1), ("d", 3))}
        await asyncio.sleep(0)
        assert order == ["a"]  # c would fit, but b was first
        tasks.pop("b").cancel()
        release.set()
        await asyncio.gather(*tasks.values())
        await hold("e", 3)
        return order

    assert asyncio.run(main()) == list("acde")


def test_token_ids_are_asked_for_only_when_wanted():
    with MockServer() as server:
        (plain,) = sample(make("vllm", server.url))
        (traced,) = sample(make("vllm", server.url), sampling=Sampling(64, token_ids=True))
    assert plain.token_ids is None
    assert len(traced.token_ids) == len(traced.tokens) and traced.prompt_ids


def test_openai_reasoning_models_get_only_what_they_take():
    with MockServer(owned_by="system") as server:
        sample(model := make("openai", server.url, name="o3-mini", reasoning_effort="high"), [1, 2], Sampling(64, 0.7))
    assert len(server.requests) == 3
    for body in paid(server):
        assert set(body) == {"model", "messages", "seed", "max_completion_tokens", "reasoning_effort"}
    assert model.found.logprobs == "unavailable"
    assert any("temperature 0.7 is not sent" in note for note in model.found.notes)


def test_gpt5_gives_logprobs_with_reasoning_off():
    with MockServer(owned_by="system") as server:
        (reply,) = sample(make("openai", server.url, name="gpt-5.1", reasoning_effort="none"))
    assert reply.logprobs and "max_completion_tokens" in paid(server)[0]


def test_openrouter_is_pinned_to_the_host_that_answered_the_probe():
    logprobs = {"content": [{"token": "Hi", "logprob": -1.0, "bytes": None, "top_logprobs": None}]}
    choice = {"message": {"content": "Hi"}, "logprobs": logprobs}
    body = {"provider": "Somewhere", "choices": [choice], "usage": {"prompt_tokens": 9, "cost": 0.25}}
    with MockServer(fault=lambda request: Response(body=body)) as server:
        (reply,) = sample(make("openrouter", server.url))
    assert paid(server)[0]["provider"] == {"require_parameters": True, "only": ["Somewhere"], "allow_fallbacks": False}
    assert reply.usage.cost == 0.25


def test_extra_body_is_sent_but_cannot_change_the_count():
    with MockServer() as server:
        sample(make("vllm", server.url, extra_body={"top_k": 5}))
    assert paid(server)[0]["top_k"] == 5
    with pytest.raises(ValueError, match="may not set n"):
        RemoteSettings(extra_body={"n": 3})


@pytest.mark.parametrize("suffix", ["", "/", "/v1/", "/v1/chat/completions"])
def test_a_base_url_as_people_type_it(suffix):
    with MockServer() as server:
        assert probe(make("vllm", server.url.removesuffix("/v1") + suffix)).logprobs == "exact"
    assert server.requests[0].path == "/v1/chat/completions"


def test_a_prompt_keeps_to_one_replica_and_prompts_spread():
    async def main(urls):
        async with opened(make("vllm", *urls), LONG) as model:
            prompts = [Prompt((Message("user", f"task {number}"),)) for number in range(20)]
            await asyncio.gather(*(collect(model, range(3), LONG, prompt) for prompt in prompts))

    with MockServer() as one, MockServer() as two:
        asyncio.run(main([one.url, two.url]))
    first, second = ({r.prompt for r in server.requests if not r.is_probe} for server in (one, two))
    assert first and second and not first & second


def test_no_client_library_is_imported_before_open():
    code = (
        "import sys, dme_plugin.models.remote, dme_plugin.models.remote.litellm;"
        "assert not {'openai', 'litellm', 'httpx2', 'aiohttp', 'numpy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
