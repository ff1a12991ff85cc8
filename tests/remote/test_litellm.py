"""The real LiteLLM, pointed at a local server."""

import importlib.util
import traceback

import pytest
from msgspec.structs import replace

from dme_plugin import ContextOverflow, InputError, ModelError, Prompt, Sampling, Usage
from dme_plugin.errors import PromptRefused
from tests.mock_server import Answer, MockServer, Response, event

from .helpers import LONG, PROMPT, SHORT, choice, make, probe, sample, serving

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("litellm"), reason="needs the litellm extra")

KEY = "sk-test-0123456789abcdefWXYZ"
ROUTES = ["hosted_vllm/mock", "openai/mock"]


@pytest.mark.parametrize("prompt", [{}, {"prompt": Prompt(prefill="go")}])
def test_replies_are_the_same_as_without_it(prompt, capsys):
    with MockServer(lambda request, seed: f"é🙂 {seed}") as server:
        direct = sample(make("vllm", server.url), [3, 4], **prompt)
        routed = sample(model := make("litellm", server.url, name="hosted_vllm/mock"), [3, 4], **prompt)
    assert routed == direct and model.found.logprobs == "exact"
    assert server.requests[1].body == server.requests[3].body
    assert capsys.readouterr().out == ""


def test_reasoning_that_it_moves_out_of_the_content_stays_in_the_tokens():
    tokens = ["<think>", "draft", "</think>", "x = 1"]
    with serving(choice("".join(tokens), tokens), usage={"prompt_tokens": 1, "completion_tokens": 4}) as server:
        (reply,) = sample(make("litellm", server.url, name="openai/mock"))
    assert (reply.text, reply.logprobs) == ("".join(tokens), [-1, -2, -3, -4])


def test_a_provider_without_logprobs_works_and_is_priced():
    message = {
        "id": "1",
        "type": "message",
        "role": "assistant",
        "model": "claude-haiku-4-5",
        "stop_reason": "end_turn",
    }
    message |= {"content": [{"type": "text", "text": "x = 1"}], "usage": {"input_tokens": 100, "output_tokens": 10}}
    with MockServer(fault=lambda request: Response(body=message)) as server:
        url, environ = server.url.removesuffix("/v1"), {"ANTHROPIC_API_KEY": KEY}
        replies = sample(model := make("litellm", url, name="anthropic/claude-haiku-4-5", environ=environ), [1, 2])
    asked, written = model.found.price
    assert model.found.logprobs == "unavailable" and [reply.text for reply in replies] == ["x = 1"] * 2
    assert replies[0].usage.cost == pytest.approx((100 * asked + 10 * written) / 1e6) and asked > 0
    assert len(server.requests) == 3 and server.requests[0].headers["x-api-key"] == KEY


def test_a_proxy_that_drops_logprobs_is_noticed():
    with MockServer(logprobs=False) as server:
        assert probe(make("litellm", server.url, name="openai/mock")).logprobs == "unavailable"


@pytest.mark.parametrize("name", ROUTES)
@pytest.mark.parametrize(
    "fault",
    [
        Response(429, "busy"),
        Response(503, "busy"),
        Response(body={"choices": [choice("", finish="abort")]}),
        Response(body={"choices": [choice("", finish="error")]}),
    ],
)
def test_only_our_layer_retries(name, fault):
    with MockServer(fault=lambda request: fault if request.number else None) as server, pytest.raises(ModelError):
        sample(make("litellm", server.url, name=name, retries=2))
    assert len(server.requests) == 1 + 3


@pytest.mark.parametrize("name", ROUTES)
def test_context_overflow(name):
    with MockServer(context=40) as server, pytest.raises(ContextOverflow):
        sample(make("litellm", server.url, name=name), prompt=Prompt(prefill="word " * 50))


@pytest.mark.parametrize("name", ROUTES)
def test_a_wrong_key_is_reported_without_the_key(name, capsys):
    with MockServer(key="right") as server, pytest.raises(ModelError, match="Incorrect API key") as caught:
        probe(make("litellm", server.url, name=name, environ={"MINE": KEY}, api_key_env="MINE"))
    assert KEY not in "".join([*traceback.format_exception(caught.value), *capsys.readouterr()])


def test_openais_key_does_not_go_to_another_server(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with MockServer() as server:
        probe(make("litellm", server.url, name="hosted_vllm/mock", environ={"OPENAI_API_KEY": KEY}))
    assert KEY not in str(server.requests[0].headers)


def test_an_unknown_provider():
    with MockServer() as server, pytest.raises(InputError, match="litellm/PROVIDER/NAME"):
        probe(make("litellm", server.url, name="nobody/nothing"))


@pytest.mark.parametrize("name", ROUTES)
@pytest.mark.parametrize("prompt", [PROMPT, Prompt(prefill="go")])
def test_streams_are_the_same_as_without_it(name, prompt, capsys):
    with MockServer(lambda request, seed: f"é🙂 {seed}" * seed) as server:
        direct = sample(make("vllm", server.url), [3, 4], LONG, prompt)
        routed = sample(make("litellm", server.url, name=name, replies_per_request=2), [3, 4], LONG, prompt)
    assert [replace(each, usage=None) for each in routed] == [replace(each, usage=None) for each in direct]
    assert server.requests[-1].body.get("stream", False) == bool(prompt.messages)
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize("name", ROUTES)
def test_several_choices_share_a_stream_that_needs_no_logprobs(name):
    with MockServer(lambda request, seed: "a b " * seed) as server:
        replies = sample(
            make("litellm", server.url, name=name, replies_per_request=2), [1, 9], Sampling(999, logprobs=False)
        )
    assert [(reply.text, reply.finish) for reply in replies] == [("a b ", "stop"), ("a b a b ", "stop")]
    assert len(server.requests) == 2 and server.requests[1].body["stream"]


@pytest.mark.parametrize("name", ROUTES)
@pytest.mark.parametrize(
    "how", [*({"breaks": how} for how in ("cut", "ends", "error")), {"finish": "network_error"}, {"finish": "novel"}]
)
def test_a_broken_stream_is_not_passed_off_as_finished(name, how):
    with MockServer(lambda request, seed: Answer("one two three four", **how)) as server:
        (reply,) = sample(make("litellm", server.url, name=name), sampling=LONG)
    assert reply.finish == "broken" and reply.usage.completion_tokens and len(server.requests) == 2


@pytest.mark.parametrize("name", ROUTES)
@pytest.mark.parametrize("finish", ["network_error", "novel"])
def test_a_broken_whole_reply_is_not_passed_off_as_finished(name, finish):
    with MockServer(lambda request, seed: Answer("half", finish=finish)) as server:
        assert sample(make("litellm", server.url, name=name))[0].finish == "broken"


@pytest.mark.parametrize("name", ROUTES)
def test_a_cut_off_reply_is_charged(name):
    with MockServer(fault=lambda r: Response(body=b"{}" * 9, cut=True) if r.number == 1 else None) as server:
        assert sample(make("litellm", server.url, name=name))[0].usage.completion_tokens > SHORT.max_tokens


@pytest.mark.parametrize("sampling", [SHORT, LONG])
def test_its_own_guess_at_the_tokens_is_not_taken_for_a_count(sampling):
    with MockServer(usage=lambda request, usual: None) as server:
        assert probe(make("litellm", server.url, name="openai/mock"), sampling).unmetered


@pytest.mark.parametrize("sampling", [SHORT, LONG])
def test_another_model_is_noticed(sampling):
    def reply(request, seed):
        server.answers_as = "other"
        return "a"

    with MockServer(reply) as server:
        assert "answers as" in sample(make("litellm", server.url, name="openai/mock"), sampling=sampling)[0].caveat


def claude(request, stop_reason="end_turn"):
    """Anthropic's Messages API, streaming."""
    if request.body["max_tokens"] <= request.body.get("thinking", {}).get("budget_tokens", 0):
        return Response(400, "`max_tokens` must be greater than `thinking.budget_tokens`.")

    async def events():
        message = {"id": "1", "role": "assistant", "content": [], "usage": {"input_tokens": 100, "output_tokens": 1}}
        yield event({"type": "message_start", "message": message})
        for index, (kind, text) in enumerate([("thinking", "hm"), ("text", "x = 1")]):
            yield event({"type": "content_block_start", "index": index, "content_block": {"type": kind, kind: ""}})
            yield event({"type": "content_block_delta", "index": index, "delta": {"type": f"{kind}_delta", kind: text}})
            yield event({"type": "content_block_stop", "index": index})
        if stop_reason:
            yield event(
                {"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": {"output_tokens": 900}}
            )
            yield event({"type": "message_stop"})

    return Response(events=events())


def ask_claude(server, sampling):
    url, environ = server.url.removesuffix("/v1"), {"ANTHROPIC_API_KEY": KEY}
    model = make("litellm", url, name="anthropic/claude-haiku-4-5", environ=environ, reasoning_effort="low")
    return model, *sample(model, sampling=sampling)


def test_claude_thinks_and_its_thinking_is_paid_for():
    with MockServer(fault=claude) as server:
        model, reply = ask_claude(server, LONG)
        assert all("thinking" in request.body for request in server.requests) and not model.found.unmetered
        with pytest.raises(InputError, match=r"max_tokens: 1,000 is refused.*budget_tokens"):
            ask_claude(server, Sampling(1000))
    assert (reply.text, reply.reasoning, reply.finish) == ("x = 1", "hm", "stop")
    assert reply.usage == Usage(
        100, 900, pytest.approx((100 * model.found.price[0] + 900 * model.found.price[1]) / 1e6)
    )


def test_a_stream_from_claude_that_just_ends_is_broken():
    with MockServer(fault=lambda request: claude(request, "end_turn" if request.number == 0 else None)) as server:
        _, reply = ask_claude(server, LONG)
    assert (reply.finish, reply.usage.completion_tokens) == ("broken", LONG.max_tokens)


@pytest.mark.parametrize(
    ("reason", "finish"), [("STOP", "stop"), ("MAX_TOKENS", "length"), ("MALFORMED_RESPONSE", "broken")]
)
def test_geminis_thinking_is_paid_for(reason, finish):
    async def events(request):
        usage = {"promptTokenCount": 100, "candidatesTokenCount": 4, "thoughtsTokenCount": 896, "totalTokenCount": 1000}
        yield event({"candidates": [{"content": {"role": "model", "parts": [{"text": "x ="}]}}]})
        last = {"content": {"role": "model", "parts": [{"text": " 1"}]}}
        yield event(
            {"candidates": [last | {"finishReason": reason if request.number else "STOP"}], "usageMetadata": usage}
        )

    with MockServer(fault=lambda request: Response(events=events(request))) as server:
        model = make("litellm", server.url, name="gemini/gemini-2.5-flash", environ={"GEMINI_API_KEY": KEY})
        (reply,) = sample(model, sampling=Sampling(4096, logprobs=False))
    assert (reply.text, reply.finish, reply.usage.completion_tokens) == ("x = 1", finish, 900)


@pytest.mark.parametrize(
    ("name", "variable"),
    [
        ("azure/mine", "AZURE_OPENAI_API_KEY"),
        ("azure/mine", "AZURE_API_KEY"),
        ("azure/mine", "AZURE_OPENAI_AD_TOKEN"),
        ("fireworks_ai/mine", "FIREWORKS_API_KEY"),
        ("azure/mine", "UNRELATED"),
    ],
)
def test_a_providers_own_key_goes_to_a_base_url_and_openais_does_not(monkeypatch, name, variable):
    environ = {variable: KEY, "OPENAI_API_KEY": "sk-for-openai-alone"}
    for each in environ.items():
        monkeypatch.setenv(*each)
    with MockServer() as server:
        probe(make("litellm", server.url.removesuffix("/v1"), name=name, environ=environ))
    headers = str(server.requests[0].headers)
    assert (KEY in headers) == (variable != "UNRELATED") and "alone" not in headers


def test_a_refused_prompt():
    refusal = Response(400, {"error": {"message": "Invalid prompt.", "code": "invalid_prompt"}})
    with MockServer(fault=lambda request: refusal if request.number else None) as server, pytest.raises(PromptRefused):
        sample(make("litellm", server.url, name="openai/mock"))
