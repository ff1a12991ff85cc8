"""Faults are retried or reported, and never show a key."""

import asyncio
import math
import socket
import time
import traceback
from email.utils import formatdate

import pytest

from dme_plugin import ContextOverflow, InputError, ModelError
from dme_plugin.errors import PromptRefused
from dme_plugin.models.remote import discovery
from dme_plugin.models.remote.failures import failure, scrub
from tests.mock_server import MockServer, Response

from .helpers import LONG, PROMPT, choice, collect, make, opened, probe, sample, serving

KEY = "sk-test-0123456789abcdefWXYZ"


def failing(response, times=10**9, **options):
    return MockServer(fault=lambda request: response if 0 < request.number <= times else None, **options)


def dead_url():
    with MockServer() as server:
        return server.url


@pytest.mark.parametrize(
    "fault",
    [
        *(Response(status, "busy") for status in (408, 409, 429, 500, 502, 503, 529)),
        Response(502, b"<html>Bad gateway</html>"),
        Response(body={"error": {"message": "upstream failed", "code": 502}}),
        Response(body={"choices": []}),
        Response(body={"choices": [choice("", finish="error")]}),
        Response(body={"choices": [choice(None, finish="abort")]}),
    ],
)
def test_a_passing_fault_is_retried_with_the_same_request(fault):
    with failing(fault, times=2) as server:
        (reply,) = sample(make("vllm", server.url), [5])
    assert reply.text == "reply 5"
    assert [request.body for request in server.requests[1:]] == [server.requests[1].body] * 3


def test_there_is_one_layer_of_retries():
    with failing(Response(500, "broken")) as server, pytest.raises(ModelError, match="HTTP 500: broken"):
        sample(make("vllm", server.url, retries=4))
    assert len(server.requests) == 1 + 5


@pytest.mark.parametrize(
    "fault",
    [
        *(Response(status, "the reason") for status in (400, 401, 402, 403, 404, 422, 501)),
        Response(429, {"error": {"message": "the reason", "code": "insufficient_quota"}}),
        Response(400, [{"error": {"message": "the reason"}}]),
        Response(200, {"error": {"message": "the reason", "code": 402}}),
    ],
)
def test_a_lasting_fault_stops_at_once_with_the_servers_message(fault):
    with failing(fault) as server, pytest.raises(ModelError, match=r"vllm/mock at http.*: the reason$") as caught:
        sample(make("vllm", server.url))
    assert len(server.requests) == 2 and not isinstance(caught.value, PromptRefused)


@pytest.mark.parametrize(
    "error",
    [
        {"message": "too long", "code": "context_length_exceeded"},
        {"message": "too long", "type": "exceed_context_size_error"},
        {"message": "This model's maximum context length is 10 tokens."},
        {"message": "The input (20 tokens) is longer than the model's context length (10 tokens)."},
        {"message": "prompt is too long: 20 tokens > 10 maximum"},
    ],
)
def test_context_overflow_is_distinct_and_not_retried(error):
    with failing(Response(400, {"error": error})) as server, pytest.raises(ContextOverflow):
        sample(make("vllm", server.url))
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("status", "error"),
    [
        (400, {"message": "Invalid prompt.", "code": "invalid_prompt"}),
        (
            400,
            {"message": "Filtered.", "code": "content_filter", "innererror": {"code": "ResponsibleAIPolicyViolation"}},
        ),
        (403, {"message": "This model requires moderation. Your input was flagged.", "code": 403}),
        (400, {"message": "Content Exists Risk"}),
    ],
)
def test_a_refusal_of_one_prompt_is_distinct_and_not_retried(status, error):
    with failing(Response(status, {"error": error})) as server, pytest.raises(PromptRefused, match=error["message"]):
        sample(make("openai", server.url))
    assert len(server.requests) == 2


def test_a_replica_that_refuses_the_key_stops_the_probe():
    with MockServer() as one, MockServer() as two:
        two._get = lambda path: Response(401, "Unauthorized")
        with pytest.raises(ModelError, match=f"{two.url}: HTTP 401"):
            probe(make("vllm", one.url, two.url))


def test_a_prompt_that_fits_gets_the_room_that_is_left():
    refusal = Response(400, "Exceeds the maximum context length: 9 from the input and 4096 tokens for the completion.")
    with MockServer(fault=lambda request: refusal if request.body["max_tokens"] == 4096 else None) as server:
        assert sample(make("sglang", server.url), sampling=LONG)[0].text == "reply 0"


def test_a_prompt_that_ollama_shortened_is_an_overflow():
    pages = {"/api/ps": {"models": [{"name": "mock", "context_length": 4096}]}}
    with serving(choice("a"), usage={"prompt_tokens": 4096}, pages=pages) as server, pytest.raises(ContextOverflow):
        sample(make("ollama", server.url))


@pytest.mark.parametrize(("written", "shifted"), [(1096, False), (1097, True)])
def test_a_reply_for_which_ollama_shifted_its_context_says_so(written, shifted):
    pages = {"/api/ps": {"models": [{"name": "mock", "context_length": 4096}]}}
    with serving(choice("a"), usage={"prompt_tokens": 3000, "completion_tokens": written}, pages=pages) as server:
        assert ("OLLAMA_CONTEXT_LENGTH" in sample(make("ollama", server.url))[0].caveat) == shifted


def test_retry_after_is_honoured():
    with failing(Response(429, "slow down", {"retry-after-ms": 300}), times=1) as server:
        sample(make("vllm", server.url))
    assert server.requests[2].time - server.requests[1].time >= 0.29


def test_the_forms_of_retry_after():
    def wait(**headers):
        return failure(429, "", {name.replace("_", "-"): value for name, value in headers.items()}).wait

    assert (wait(retry_after="7"), wait(retry_after="7", retry_after_ms="250")) == (7, 0.25)
    assert (wait(retry_after="soon"), wait(retry_after="nan"), wait(retry_after="86400")) == (None, None, 120)
    assert 30 < wait(retry_after=formatdate(time.time() + 60, usegmt=True)) <= 60


def test_a_slow_reply_is_given_longer_and_not_dropped():
    with MockServer(latency=lambda request, seed: 600 if request.number == 1 else 1.2) as server:
        (reply,) = sample(make("vllm", server.url, timeout=1))
    assert reply.text == "reply 0" and "favours quick ones" in reply.caveat


def test_a_restarting_server_loses_nothing():
    async def main(server):
        async with opened(make("vllm", server.url, retry_delay=0.02, retries=200), LONG) as model:
            work = asyncio.create_task(collect(model, range(8), LONG))
            while len(server.requests) < 9:
                await asyncio.sleep(0.01)
            server.stop()
            await asyncio.sleep(0.4)
            server.latency = 0
            server.start()
            return await work

    with MockServer(latency=600) as server:
        assert [reply.text for reply in asyncio.run(main(server))] == [f"reply {seed}" for seed in range(8)]


def test_losing_a_replica_loses_nothing():
    async def main(servers):
        async with opened(make("vllm", *(server.url for server in servers), retries=0), LONG) as model:
            work = asyncio.create_task(collect(model, range(8), LONG))
            while not (busy := [s for s in servers if sum(not r.is_probe for r in s.requests) == 8]):
                await asyncio.sleep(0.01)
            for server in servers:
                server.latency = 0
            busy[0].stop()
            return await work

    with MockServer(latency=600) as one, MockServer(latency=600) as two:
        assert len(asyncio.run(main([one, two]))) == 8


def test_a_replica_that_is_down_from_the_start_is_noted():
    with MockServer() as server:
        sample(model := make("vllm", dead := dead_url(), server.url), range(4))
    assert model.found.notes == (f"the replica at {dead} did not answer",)


def test_replies_already_received_come_before_the_error():
    async def main(server):
        async with opened(make("vllm", server.url, concurrency=1), LONG) as model:
            stream = model.sample(PROMPT, range(50), LONG)
            got = dict(await anext(stream))
            while len(server.requests) < 5:  # a slow reader
                await asyncio.sleep(0.01)
            await asyncio.sleep(0.1)
            with pytest.raises(ModelError, match="no credit"):
                async for chunk in stream:
                    got.update(chunk)
            return got

    with MockServer(fault=lambda r: Response(402, "no credit") if r.body["seed"] == 3 else None) as server:
        assert sorted(asyncio.run(main(server))) == [0, 1, 2]
    assert len(server.requests) == 5  # nothing more is bought after the failure


def test_the_good_choices_of_a_request_are_kept():
    def answer(request):
        return {1: Response(body={"choices": [choice("kept"), choice("", finish="abort")]})}.get(request.number)

    with MockServer(fault=answer) as server:
        assert [reply.text for reply in sample(make("vllm", server.url), [1, 2])] == ["kept", "reply 2"]


def test_a_dead_endpoint_fails_after_few_tries():
    with pytest.raises(ModelError, match=r"127\.0\.0\.1.*connection failed"):
        probe(make("vllm", dead_url(), retries=10**9))


def test_an_endpoint_that_never_answers(monkeypatch):
    monkeypatch.setattr(discovery, "PATIENCE", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(ModelError, match="no answer within"):
        probe(make("vllm", f"http://127.0.0.1:{silent.getsockname()[1]}"))


def test_a_server_that_is_loading_is_waited_for():
    with MockServer(fault=lambda request: Response(503, "Loading model") if request.number < 8 else None) as server:
        assert probe(make("vllm", server.url)).logprobs == "exact"


def test_an_unknown_model():
    with MockServer(model="real") as server, pytest.raises(ModelError, match="`seed-n` does not exist"):
        probe(make("vllm", server.url, name="seed-n"))
    assert len(server.requests) == 1


def test_a_wrong_key_is_reported_without_the_key():
    with MockServer(key="right") as server, pytest.raises(ModelError, match="Incorrect API key") as caught:
        probe(make("openai", server.url, environ={"OPENAI_API_KEY": KEY}))
    assert KEY not in "".join(traceback.format_exception(caught.value)) + repr(caught.value)
    assert len(server.requests) == 1


def test_a_key_quoted_in_a_refusal_stays_out_of_the_notes():
    refusal = Response(403, f"{KEY} may not ask for logprobs")
    with MockServer(fault=lambda request: refusal if "logprobs" in request.body else None) as server:
        found = probe(make("vllm", server.url, environ={"VLLM_API_KEY": KEY}))
    assert "[key] may not ask" in found.notes[0]


@pytest.mark.parametrize("echo", [KEY, "sk-test-*********WXYZ", "sk-...WXYZ", KEY[:20], "x" * 590 + KEY])
def test_no_part_of_a_key_survives(echo):
    cleaned = scrub(f"bad\x1b[2J key: {echo}", [KEY])
    assert not any(part in cleaned for part in ("WXYZ", "0123", "sk-test", "\x1b"))


@pytest.mark.parametrize("provider", ["vllm", "sglang", "llamacpp", "ollama", "openrouter", "together", "fireworks"])
def test_openais_secrets_go_to_no_other_provider(provider, monkeypatch):
    ambient = dict.fromkeys(("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"), KEY)
    ambient["OPENAI_CUSTOM_HEADERS"] = f"X-Secret: {KEY}"
    for name, value in ambient.items():
        monkeypatch.setenv(name, value)
    with MockServer() as server:
        sample(make(provider, server.url, environ=ambient))
    assert not any(KEY in str(request.headers) or "authorization" in request.headers for request in server.requests)


def test_keys_come_from_the_context_alone(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with MockServer() as server:
        probe(make("openai", environ={"OPENAI_BASE_URL": server.url}))
        probe(make("vllm", server.url, environ={"MINE": f"{KEY}\r\n"}, api_key_env="MINE"))
        with pytest.raises(InputError, match="api_key_env names is not set"):
            probe(make("vllm", server.url, api_key_env="MINE"))
    assert [request.headers.get("authorization") for request in server.requests] == [None, f"Bearer {KEY}"]


@pytest.mark.parametrize(
    "url",
    [f"http://me:{KEY}@127.0.0.1:1/v1", f"http://127.0.0.1:1/v1?key={KEY}", "127.0.0.1:1", "http://127.0.0.1:x", KEY],
)
def test_a_base_url_that_is_malformed_or_holds_a_key_is_refused(url):
    with pytest.raises(InputError, match="a base URL") as caught:
        make("vllm", url)
    assert KEY not in str(caught.value)


def test_replies_under_way_when_the_credit_runs_out_are_kept():
    async def main(server):
        got = {}
        async with opened(make("vllm", server.url), LONG) as model:
            with pytest.raises(ModelError, match="no credit"):
                async for chunk in model.sample(PROMPT, range(4), LONG):
                    got.update(chunk)
        return got

    with MockServer(latency=0.3, fault=lambda r: Response(402, "no credit") if r.number == 4 else None) as server:
        assert len(asyncio.run(main(server))) == 3


@pytest.mark.parametrize(
    "body",
    [
        rb'{"choices": [{"message": {"content": "a"}, "logprobs": {"content": [{"token": "\ud83d", "logprob": -1}]}}]}',
        b'{"choices": [{"message": {"content": "a"}}], "usage": {"prompt_tokens": 3.0, "completion_tokens": "1"}}',
        b'{"choices": [{"message": {"content": [{"type": "thinking", "text": null}, {"text": "a"}]}}]}',
    ],
)
def test_a_loosely_written_reply_is_not_bought_again(body):
    with failing(Response(body=body.replace(b'{"message"', b'{"finish_reason": "stop", "message"'))) as server:
        (reply,) = sample(make("openai", server.url))
    assert reply.text == "a" and all(map(math.isnan, reply.logprobs or ()))
    assert len(server.requests) == 2


def test_an_address_from_the_environment_is_checked_like_any_other():
    with MockServer() as server:
        probe(make("openai", environ={"OPENAI_BASE_URL": f"{server.url}/"}))
    assert server.requests[0].path == "/v1/chat/completions"
    for url in "http://[127.0.0.1/v1", f"http://me:{KEY}@127.0.0.1:1/v1":
        with pytest.raises(InputError, match="OPENAI_BASE_URL: a base URL") as caught:
            make("openai", environ={"OPENAI_BASE_URL": url})
        assert KEY not in str(caught.value)


def test_a_public_apis_key_is_not_shared_with_a_replica_elsewhere():
    with pytest.raises(InputError, match="replicas share one key"):  # making a model sends nothing
        make("openai", "https://api.groq.com/openai/v1", "http://127.0.0.1:1/v1", environ={"GROQ_API_KEY": KEY})
