"""What `open` finds out, and its verdict."""

import asyncio
import importlib.util

import pytest

from dme_plugin import InputError, ModelError, Sampling
from dme_plugin.models.remote.dialect import Dialect
from dme_plugin.models.remote.prices import listed_price
from dme_plugin.models.remote.profiles import UNKNOWN, profile_at
from dme_plugin.models.remote.settings import RemoteSettings
from tests.mock_server import MockServer, Response, event

from .helpers import LONG, PROMPT, SHORT, choice, collect, make, opened, probe, sample, serving


def test_the_probe_is_one_small_request():
    with MockServer(context=4096) as server:
        found = probe(make("vllm", server.url), Sampling(256, stop=(" ",)))
    (request,) = server.requests
    assert request.body["n"] == 2 and request.body["max_tokens"] <= 32
    assert (found.logprobs, found.notes, found.context, found.scoring) == ("exact", (), 4096, True)


@pytest.mark.parametrize(
    ("provider", "sampling", "settings", "verdict", "note"),
    [
        ("vllm", Sampling(64, temperature=0.7), {}, "approximate", "temperature is 0.7"),
        ("vllm", Sampling(64, top_p=0.9), {}, "approximate", "top_p is 0.9"),
        ("vllm", Sampling(64, temperature=0.7), {"as_sampled": True}, "exact", ""),
        ("sglang", Sampling(64, temperature=0.7), {}, "exact", ""),
        ("sglang", Sampling(64, temperature=0), {}, "approximate", "does not sample"),
        ("sglang", Sampling(64, top_p=0.9), {}, "approximate", "top_p"),
        ("vllm", SHORT, {"extra_body": {"top_k": 20}}, "approximate", "top_k is 20"),
        ("vllm", SHORT, {"extra_body": {"logit_bias": {"1": 5}}}, "approximate", "logit_bias is set"),
        ("vllm", SHORT, {"extra_body": {"top_k": 0, "chat_template_kwargs": {"enable_thinking": False}}}, "exact", ""),
        ("vllm", SHORT, {"substitute_missing": True}, "approximate", "20th"),
        ("ollama", SHORT, {}, "approximate", "top-k"),
        ("together", SHORT, {}, "approximate", "top-k"),
        ("openrouter", SHORT, {}, "approximate", "upstream"),
        ("openai", SHORT, {}, "approximate", "cannot be ruled out"),
        ("vllm", Sampling(64, logprobs=False), {}, "unavailable", "not asked"),
    ],
)
def test_verdicts(provider, sampling, settings, verdict, note):
    with MockServer(owned_by="someone") as server:
        found = probe(make(provider, server.url, **settings), sampling)
    assert found.logprobs == verdict
    assert note in " ".join(found.notes)


@pytest.mark.parametrize(("owner", "field"), [("vllm", "repetition_penalty"), ("llamacpp", "repeat_penalty")])
def test_a_known_server_behind_the_openai_name_is_recognised(owner, field):
    with MockServer(owned_by=owner) as server:
        assert probe(make("openai", server.url)).logprobs == "exact"
    assert server.requests[0].body[field] == 1


@pytest.mark.parametrize(
    ("url", "name", "asks"),
    [
        ("https://api.openai.com/v1", "openai", True),
        ("https://generativelanguage.googleapis.com/v1beta/openai/", "gemini", True),
        ("https://openrouter.ai/api/v1", "openrouter", True),
        ("https://api.groq.com/openai/v1", "groq", False),
        ("https://api.anthropic.com/v1", "anthropic", False),
    ],
)
def test_public_apis_are_known_by_their_host(url, name, asks):
    profile = profile_at(url)
    body = Dialect("some-model", profile, RemoteSettings()).body(PROMPT, SHORT, 1, 1)
    assert profile.name == name and ("logprobs" in body) == ("top_logprobs" in body) == asks
    assert ("max_completion_tokens" in body) == (name == "openai")
    assert profile_at(url.replace(".com/", ".com.example/").replace(".ai/", ".ai.example/")) is UNKNOWN


def test_ollama_is_exact_with_a_neutral_modelfile():
    shown = Response(body={"parameters": 'top_k   0\nrepeat_penalty 1\nstop "<|im_end|>"'})
    pages = {"/api/ps": {"models": [{"name": "mock:latest", "context_length": 4096}]}}
    with MockServer(fault=lambda r: shown if r.path == "/api/show" else None, pages=pages) as server:
        found = probe(make("ollama", server.url))
    assert (found.logprobs, found.context, found.replies_per_request) == ("exact", 4096, 1)


def test_fireworks_is_exact_at_any_temperature_by_its_sampled_values():
    body = choice("ab", ["a", "b"], [-1.0, -2.0])
    for entry, value in zip(body["logprobs"]["content"], (-0.5, None), strict=True):
        entry["sampling_logprob"] = value
    with MockServer(fault=lambda request: Response(body={"choices": [body]})) as server:
        (neutral,) = sample(make("fireworks", server.url))
        (warm,) = sample(model := make("fireworks", server.url), sampling=Sampling(64, temperature=0.7))
    assert model.found.logprobs == "exact"
    assert neutral.logprobs == [-0.5, -2.0] and repr(warm.logprobs) == "[-0.5, nan]"


@pytest.mark.parametrize(
    ("answer", "note"),
    [
        (choice("a b"), "returned none"),
        (choice("a b", ["a", " b"], [0.0, 0.0]), "placeholders"),
        (choice("a b", ["a", " b"], [-9999.0, None]), "placeholders"),
        (choice("a b", ["a", " b"], [17.5, -2.0]), "logits"),
        (choice("a b", ["a", " b", *[""] * 22], [-0.3] + [0.0] * 23), "speculative decoding"),
        (choice("a b", ["token_id:5", "token_id:6"]), "do not spell"),
    ],
)
def test_unusable_logprobs_are_no_longer_asked_for(answer, note):
    with serving(answer, probe_too=True) as server:
        (reply,) = sample(model := make("vllm", server.url))
    assert model.found.logprobs == "unavailable" and note in model.found.notes[0]
    assert (reply.text, reply.tokens) == ("a b", None)
    assert "logprobs" not in server.requests[-1].body


@pytest.mark.parametrize(
    ("field", "status", "message", "verdict"),
    [
        ("logprobs", 400, "`logprobs` is not supported with this model", "unavailable"),
        ("top_logprobs", 400, 'Unknown name "top_logprobs"', "unavailable"),
        ("logprobs", 403, "You are not allowed to request logprobs from this model", "unavailable"),
        ("logprobs", 400, "Bad request", "unavailable"),
        ("logprobs", 404, "No endpoints found that can handle the requested parameters.", "unavailable"),
        ("n", 400, "'n' : number must be at most 1", "approximate"),
        ("n", 500, "Only one completion choice is allowed", "approximate"),
        ("top_p", 400, "`temperature` and `top_p` cannot both be specified", "approximate"),
        ("n", 422, "Bad request", "approximate"),
        ("seed", 400, 'Invalid JSON payload received. Unknown name "seed": Cannot find field.', "approximate"),
        ("frequency_penalty", 400, "Penalty is not enabled for this model", "approximate"),
        ("temperature", 400, "Unsupported parameter: 'temperature'", "approximate"),
        ("max_tokens", 400, "'max_tokens' is not supported. Use 'max_completion_tokens' instead.", "approximate"),
    ],
)
def test_a_refused_field_is_left_out(field, status, message, verdict):
    with MockServer(owned_by="x", fault=lambda r: Response(status, message) if field in r.body else None) as server:
        replies = sample(model := make("openai", server.url), [1, 2, 3])
    assert len(replies) == 3 and model.found.logprobs == verdict
    assert field == "temperature" or "temperature" in server.requests[-1].body
    assert verdict != "unavailable" or message in model.found.notes[0]


def test_a_refused_neutral_setting_makes_weights_approximate():
    with MockServer(fault=lambda r: Response(400, "unknown field min_p") if "min_p" in r.body else None) as server:
        found = probe(make("vllm", server.url))
    assert found.logprobs == "approximate" and "min_p could not be set" in found.notes[0]


def test_a_server_that_ignores_n_gets_one_reply_a_request():
    with MockServer(max_n=1) as server:
        sample(model := make("vllm", server.url), range(3))
    assert model.found.replies_per_request == 1
    assert not any("n" in request.body for request in server.requests[1:])


def test_sglang_that_copies_its_choices_gets_one_reply_a_request():
    with serving(*[choice("a", ["a"])] * 2, probe_too=True) as server:
        assert probe(make("sglang", server.url)).replies_per_request == 1


def test_a_probe_cut_off_in_visible_reasoning_is_enough():
    with serving(choice(None, ["Let", " me"], reasoning="Let me", finish="length"), probe_too=True) as server:
        found = probe(make("vllm", server.url))
    assert (found.logprobs, found.prefill, len(server.requests)) == ("exact", False, 1)


@pytest.mark.parametrize(
    "cut_off",
    [
        Response(body={"choices": [choice(None, finish="length")]}),
        Response(400, "Could not finish the message because max_tokens or model output limit was reached."),
    ],
)
def test_a_probe_cut_off_in_hidden_reasoning_is_given_more_room(cut_off):
    with MockServer(fault=lambda request: cut_off if request.body["max_tokens"] < 100 else None) as server:
        assert probe(make("vllm", server.url)).logprobs == "exact"
    with MockServer(fault=lambda request: cut_off) as server:
        found = probe(make("vllm", server.url))
    assert found.logprobs == "approximate" and "ended while reasoning" in found.notes[0]


def test_prices_come_from_litellms_list():
    if not importlib.util.find_spec("litellm"):
        pytest.skip("needs the litellm extra")
    assert listed_price("openai", "gpt-4o-mini") == (0.15, 0.6)
    assert listed_price("openai", "no-such-model") is None
    assert listed_price("groq", "gpt-4o-mini") is None


def test_opening_for_another_use_keeps_what_the_first_probe_found():
    async def main(server):
        async with opened(make("openrouter", server.url)) as model:
            await model.open(Sampling(64, logprobs=False))
            await collect(model)

    body = {"provider": "Host", "choices": [choice("a b", ["a", " b"])]}
    with MockServer(fault=lambda request: Response(body=body)) as server:
        asyncio.run(main(server))
    assert server.requests[-1].body["provider"]["only"] == ["Host"]


def test_an_unknown_server_that_copies_its_choices_gets_a_request_for_each():
    with serving(*[choice("a b", ["a", " b"])] * 2, probe_too=True, owned_by="someone") as server:
        assert probe(make("openai", server.url)).replies_per_request == 1


def limited(most, message):
    def refuse(request):
        asked = request.body.get("max_tokens") or request.body.get("max_completion_tokens") or 0
        return Response(400, message.format(asked)) if asked > most else None

    return MockServer(fault=refuse, owned_by="someone")


@pytest.mark.parametrize(
    ("most", "message"),
    [
        (16384, "max_tokens is too large: {}. This model supports at most 16384 completion tokens."),
        (8192, "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]"),
        (8192, "max_tokens: {} > 8192, which is the maximum allowed number of output tokens for claude-x-20241022"),
        (8192, "maxOutputTokens is {} but the supported range is from 1 (inclusive) to 8193 (exclusive)"),
    ],
)
def test_the_cap_is_lowered_to_the_limit_that_the_endpoint_states(most, message):
    with limited(most, message) as server:
        sample(model := make("openai", server.url), sampling=Sampling(32768))
    assert server.requests[-1].body["max_tokens"] == most and "logprobs" in server.requests[-1].body
    assert f"max_tokens is lowered to {most:,}" in model.found.notes[-1]


def test_a_cap_that_is_refused_with_no_limit_stated_stops_the_probe():
    with limited(999, "max_tokens is too large") as server, pytest.raises(InputError, match="max_tokens: 4,096 is"):
        probe(make("openai", server.url), LONG)


def test_a_cap_that_overflows_the_context_is_dropped_for_a_chat_and_refused_otherwise():
    with limited(999, "The maximum context length is 1024, and you asked for {} in the completion") as server:
        assert sample(make("openai", server.url), sampling=LONG)[0].text == "reply 0"
        with pytest.raises(InputError, match="max_tokens: 4,096 does not fit"):
            probe(make("openai", server.url), LONG, chat=False)


def test_a_cap_that_needs_streaming_gets_it():
    refusal = Response(400, "Requests with max_tokens > 4096 must have stream=true")
    with MockServer(fault=lambda request: None if request.body.get("stream") else refusal) as server:
        assert sample(make("fireworks", server.url), sampling=Sampling(32768))[0].text == "reply 0"
    assert server.requests[-1].body["max_tokens"] == 32768


def test_a_stop_string_that_is_refused_is_applied_afterwards():
    refusal = Response(400, "stop_sequences: each stop sequence must contain non-whitespace")
    with MockServer(fault=lambda request: refusal if "stop" in request.body else None, owned_by="x") as server:
        assert sample(make("openai", server.url), sampling=Sampling(64, stop=(" ",), logprobs=False))[0].text == "reply"


@pytest.mark.parametrize("lacking", [["seed"], ["presence_penalty", "frequency_penalty"], ["logprobs"]])
def test_openrouter_gives_up_logprobs_last(lacking):
    def route(request):
        if "provider" in request.body and set(lacking) & set(request.body):
            return Response(404, "No endpoints found that can handle the requested parameters.")
        return None

    with MockServer(fault=route) as server:
        sample(make("openrouter", server.url), sampling=LONG)
    sent = set(server.requests[-1].body)
    assert {"temperature", "stream"} <= sent and not set(lacking) & sent
    assert {"seed", "top_p"} <= sent if "logprobs" in lacking else "logprobs" in sent


@pytest.mark.parametrize("provider", ["vllm", "openai"])
def test_the_probe_hangs_up_on_a_greeting_that_never_ends(provider):
    async def endless():
        while True:
            yield event({"choices": [{"delta": {"content": "a"}, "logprobs": choice("a", ["a"])["logprobs"]}]})
            await asyncio.sleep(0)

    with MockServer(fault=lambda request: Response(events=endless()), owned_by="x") as server:
        found = probe(make(provider, server.url), Sampling(32768))
    assert found.logprobs != "unavailable" and server.requests[0].body["max_tokens"] == 32768


def test_a_probe_that_does_not_finish_fails():
    with serving(choice("a", finish="novel"), probe_too=True) as server, pytest.raises(ModelError, match="'novel'"):
        probe(make("openai", server.url))


@pytest.mark.parametrize(("owner", "unmetered"), [("someone", True), ("vllm", False)])
def test_a_server_that_may_think_unseen_must_count_its_tokens(owner, unmetered):
    with MockServer(usage=lambda request, usual: None, owned_by=owner) as server:
        assert bool(probe(make("openai", server.url), LONG).unmetered) == unmetered
