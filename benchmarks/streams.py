"""Client CPU and memory for 80 replies of 32,000 tokens with log-probs at once: whole, streamed, and by the SDK.

Each client runs in its own process, against a server in another that sends prepared bytes. With `--rate`, tokens come
one by one at that many a second for each stream, as a real server sends them; use it with fewer `--tokens`.
"""

import argparse
import asyncio
import multiprocessing
import random
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import msgspec
import openai

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks.reply_parsing import ASK, WORDS, entry
from dme_plugin import Sampling
from tests.mock_server import MockServer, Response, event
from tests.remote.helpers import PROMPT, make, opened

HEAD = {"id": "chatcmpl-" + "0" * 32, "object": "chat.completion.chunk", "created": 0, "model": "mock"}


def serve(tokens, rate):
    rng = random.Random(0)
    entries = [entry(token, rng) for token in rng.choices(WORDS, k=tokens)]
    usage = {"prompt_tokens": 9, "completion_tokens": tokens, "total_tokens": 9 + tokens}

    def choice(some, field, finish=None):
        text = {"content": "".join(each["token"] for each in some)}
        return {**HEAD, "choices": [{"index": 0, field: text, "logprobs": {"content": some}, "finish_reason": finish}]}

    whole = msgspec.json.encode({**choice(entries, "message", "stop"), "usage": usage})
    chunks = {
        size: [event(choice(entries[at : at + size], "delta")) for at in range(0, tokens, size)] for size in (1, 16)
    }
    end = event(choice([], "delta", "stop")) + event({**HEAD, "choices": [], "usage": usage}) + event(b"[DONE]")

    async def events(size):
        began, step = time.monotonic(), 1 if rate else 256
        for at in range(0, len(chunks[size]), step):
            await asyncio.sleep(began + at * size / rate - time.monotonic() if rate else 0)
            yield b"".join(chunks[size][at : at + step])
        yield end

    def answer(request):
        if request.is_probe:
            return None
        streams = request.body.get("stream")
        return Response(events=events(request.body.get("stream_interval", 1))) if streams else Response(body=whole)

    return MockServer(fault=answer, process=True, owned_by="someone")


async def ours(url, streams, tokens, provider, **settings):
    sampling = Sampling(tokens + 1000)
    async with opened(make(provider, url, concurrency=streams, **settings), sampling) as model:
        began = time.process_time()
        lengths = [
            len(r.logprobs) async for some in model.sample(PROMPT, range(streams), sampling) for r in some.values()
        ]
        assert lengths == [tokens] * streams
        return time.process_time() - began


async def typed(url, streams, tokens):
    """It keeps only each token's bytes and log-prob."""

    async def one():
        kept = []
        async for chunk in await client.chat.completions.create(model="mock", stream=True, **ASK):
            kept += [(bytes(e.bytes), e.logprob) for choice in chunk.choices for e in choice.logprobs.content]
        assert len(kept) == tokens

    async with openai.AsyncOpenAI(base_url=url, api_key="none", timeout=None) as client:
        began = time.process_time()
        await asyncio.gather(*(one() for _ in range(streams)))
        return time.process_time() - began


CLIENTS = {
    "whole": lambda *size: ours(*size, "openai", stream=False),
    "streamed, a token an event": lambda *size: ours(*size, "openai"),
    "streamed from vLLM, 16 an event": lambda *size: ours(*size, "vllm"),
    "openai typed, a token an event": typed,
}


def measure(name, *size):
    return asyncio.run(CLIENTS[name](*size)), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, default=80)
    parser.add_argument("--tokens", type=int, default=32_000)
    parser.add_argument("--rate", type=float, default=0)
    given = parser.parse_args()
    fresh = ProcessPoolExecutor(1, multiprocessing.get_context("forkserver"), max_tasks_per_child=1)
    fresh.submit(int).result()  # started while this process is small, since a child inherits the peak of memory
    with serve(given.tokens, given.rate) as server, fresh:
        for name in CLIENTS:
            seconds, mebibytes = fresh.submit(measure, name, server.url, given.streams, given.tokens).result()
            each = seconds / given.streams
            print(
                f"{name:34}{each:7.3f} s a sample{1e6 * each / given.tokens:7.1f} µs a token{mebibytes:6.0f} MiB",
                flush=True,
            )


if __name__ == "__main__":
    main()
