"""Long replies are streamed, and come out as they would have whole."""

import asyncio
import random

import pytest

from dme_plugin import Prompt, Sampling, Usage
from dme_plugin.models.remote import sender
from dme_plugin.models.remote.wire import Events
from tests.mock_server import Answer, MockServer, Response, event

from .helpers import LONG, PROMPT, SHORT, choice, collect, make, opened, sample

TEXT = "one two three four five six seven eight"
ANSWERS = [
    "é🙂 " * 300,
    "",
    Answer("x = 1", ["<think>", "hm", "</think>", "x", " = 1", "<|im_end|>"], reasoning="hm"),
    Answer("abc", list("abc"), [-1.0, -9999.0, -2.0], finish="length"),
]


def streaming(*events):
    async def send():
        yield b"".join(map(event, events))

    return MockServer(fault=lambda request: None if request.is_probe else Response(events=send()), owned_by="x")


@pytest.mark.parametrize("prompt", [PROMPT, Prompt(prefill="go")])
@pytest.mark.parametrize("together", [None, 4])
def test_streamed_and_whole_replies_are_the_same(prompt, together):
    sampling = Sampling(4096, token_ids=True)
    with MockServer(lambda request, seed: ANSWERS[seed]) as server:
        streamed = sample(make("vllm", server.url, replies_per_request=together), range(4), sampling, prompt)
        assert server.requests[-1].body["stream"] and server.requests[-1].body.get("n") == together
        whole = sample(make("vllm", server.url, replies_per_request=together, stream=False), range(4), sampling, prompt)
        assert "stream" not in server.requests[-1].body
    assert repr(streamed) == repr(whole) and streamed[0].text == ANSWERS[0] and streamed[0].token_ids


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_events_are_the_same_however_the_bytes_are_cut(newline):
    stream = ': ping\n\nevent: x\ndata: {"a":\ndata: "🙂"}\n\ndata:[DONE]\n\n'.encode().replace(b"\n", newline)
    for seed in range(200):
        cuts = sorted(random.Random(seed).sample(range(len(stream)), seed % 30))
        events = Events()
        found = [each for a, b in zip([0, *cuts], [*cuts, None], strict=True) for each in events.feed(stream[a:b])]
        assert [b"".join(each.split()) for each in found] == ['{"a":"🙂"}'.encode(), b"[DONE]"]


def test_together_streams_a_number_with_each_token():
    deltas = [{"delta": {"content": text}, "logprobs": value} for text, value in (("a", -1.5), ("b", 0))]
    with streaming(*({"choices": [each]} for each in (*deltas, {"finish_reason": "eos"}))) as server:
        (reply,) = sample(make("together", server.url), sampling=LONG)
    assert (reply.tokens, reply.logprobs, reply.finish) == ([b"a", b"b"], [-1.5, 0], "stop")


@pytest.mark.parametrize(
    ("breaks", "why"),
    [("cut", "connection broke"), ("stalls", "nothing arrived"), ("ends", "ended before"), ("error", "engine died")],
)
@pytest.mark.parametrize(("owner", "charged"), [("vllm", 4), ("someone", LONG.max_tokens)])
def test_a_stream_that_breaks_is_paid_for_and_not_bought_again(monkeypatch, breaks, why, owner, charged):
    monkeypatch.setattr(sender, "NEXT_TOKEN", 0.2)
    monkeypatch.setattr(sender, "FIRST_TOKEN", 8)
    with MockServer(lambda request, seed: Answer(TEXT, breaks=breaks), owned_by=owner) as server:
        (reply,) = sample(model := make("openai", server.url), sampling=LONG)
    assert (reply.finish, reply.text, reply.logprobs) == ("broken", "one two three four", None) and why in reply.caveat
    assert reply.usage.completion_tokens == charged and reply.usage.prompt_tokens >= len("Write something.") / 4
    assert len(server.requests) == 2 and model.arriving == 0


def test_a_choice_that_ended_before_the_break_is_kept():
    def reply(request, seed):
        return Answer(TEXT * 2, breaks="cut") if seed else "short"

    with MockServer(reply) as server:
        kept, broken = sample(make("vllm", server.url, replies_per_request=2), [0, 1], LONG)
    assert (kept.text, kept.finish, kept.caveat, broken.finish) == ("short", "stop", "", "broken")


def test_a_stream_that_fails_before_its_first_token_is_asked_for_again():
    async def failing():
        yield event({"choices": [{"delta": {"role": "assistant", "content": ""}}]}) + event({"error": "busy"})

    with MockServer(fault=lambda request: Response(events=failing()) if request.number in (1, 2) else None) as server:
        (reply,) = sample(make("vllm", server.url), sampling=LONG)
    assert (reply.text, reply.caveat, reply.usage.completion_tokens) == ("reply 0", "", 3)


def test_the_timeout_is_for_silence_and_tokens_are_counted_as_they_arrive():
    async def main(server):
        async with opened(make("vllm", server.url, timeout=1), LONG) as model:
            work, seen = asyncio.create_task(collect(model, sampling=LONG)), set()
            while not work.done():
                seen.add(model.arriving)
                await asyncio.sleep(0.01)
            return *await work, seen, model.arriving

    with MockServer(lambda request, seed: "a " * 30, latency=1.5, trickle=True) as server:
        reply, seen, left = asyncio.run(main(server))
    assert (reply.finish, len(server.requests), left) == ("stop", 2, 0) and 0 < max(seen) <= len(reply.tokens)


def test_a_reply_that_a_busy_server_holds_back_has_not_stalled(monkeypatch):
    async def held():
        yield event({"choices": [{"delta": {"content": "a"}}]})
        await asyncio.sleep(1.5)
        yield event({"choices": [{"delta": {"content": "b"}, "finish_reason": "stop"}]})

    def answer(request):
        return Response(events=held()) if request.body["seed"] == 7 else None

    monkeypatch.setattr(sender, "NEXT_TOKEN", 0.8)
    monkeypatch.setattr(sender, "FIRST_TOKEN", 8)
    with MockServer(lambda request, seed: "a " * 50, answer, latency=1.5, trickle=True) as server:
        assert [reply.finish for reply in sample(make("vllm", server.url), [7, 8], LONG)] == ["stop", "stop"]


@pytest.mark.parametrize(
    "fault",
    [
        Response(524, b"<html>A timeout occurred</html>", delay=0.6),
        Response(body={"choices": [choice("never whole")]}, cut=True),
        Response(body=b'{"choices": [{"message": {"cont'),
        Response(body={"choices": [], "usage": {"completion_tokens": 64}}),
    ],
)
def test_an_attempt_that_may_have_been_billed_is_charged_and_made_again_only_once(fault):
    def answer(request):
        return fault if request.number in (1, 3, 4) else None

    with MockServer(fault=answer) as server:
        again, broken = sample(make("vllm", server.url, concurrency=1), [0, 5])
    assert (again.text, again.usage.completion_tokens) == ("reply 0", 3 + SHORT.max_tokens)
    assert (broken.finish, broken.usage) == ("broken", Usage(2 * 6, 2 * SHORT.max_tokens)) and broken.caveat


@pytest.mark.parametrize(
    ("field", "message"),
    [
        ("stream", "Your organization must be verified to stream this model."),
        ("stream_options", "Unrecognized request argument supplied: stream_options"),
        ("stream", "Bad request"),
    ],
)
def test_an_endpoint_that_refuses_to_stream(field, message):
    with MockServer(fault=lambda r: Response(400, message) if field in r.body else None, owned_by="x") as server:
        (reply,) = sample(make("openai", server.url), sampling=LONG)
    assert reply.logprobs and "stream" not in server.requests[-1].body
    assert reply.usage.prompt_tokens  # a stream with no counts is given up too


def test_streaming_is_given_up_where_it_costs_the_logprobs():
    def withhold(request):
        server.logprobs = not request.body.get("stream")

    with MockServer(fault=withhold) as server:
        (reply,) = sample(model := make("vllm", server.url), sampling=LONG)
    assert reply.logprobs and model.found.logprobs == "exact" and "not streamed" in model.found.notes[0]


def test_a_stream_that_leaves_tokens_out_is_not_called_exact():
    def usage(request, usual):
        return usual | {"completion_tokens": usual["completion_tokens"] + 1}

    with MockServer(usage=usage) as server:
        sample(make("sglang", server.url), sampling=LONG)
        assert "stream" not in server.requests[-1].body
        assert "leaves out" in sample(make("sglang", server.url, stream=True), sampling=LONG)[0].caveat
