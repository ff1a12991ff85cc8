"""Compares a server's log-probs with the embedded model's, for the same tokens after the same prompt, and its
streamed replies with its whole ones.

`python -m tests.remote.agreement` measures llama.cpp; add `vllm URL` for a vLLM that serves the same model.
"""

import asyncio
import sys
from contextlib import nullcontext
from math import isnan
from statistics import mean

from dme_plugin import Message, ModelContext, Prompt, Sampling
from dme_plugin.models.local import LocalModel
from dme_plugin.models.local.settings import LocalSettings
from tests.llamacpp import MODEL, llama_server

from .helpers import collect, make, opened

ASK = (Message("user", "Write a regular expression for a 24-hour time such as 07:05."),)
SPLIT = Prompt(prefill="é🦩 é🦩 é🦩 é🦩 é🦩 é🦩 é🦩 é🦩")
HELLO = Prompt((Message("user", "Say hi."),))
CASES = [
    (Prompt(ASK), Sampling(24, token_ids=True)),
    (Prompt(ASK, prefill="```regex\n"), Sampling(24, stop=("\n",), token_ids=True)),
    (Prompt(prefill="def is_prime(n):\n"), Sampling(24, token_ids=True)),
]


async def differences(remote, replies_each):
    """For each reply whose values are all trusted: (the server's sum less the embedded model's, its tokens)."""
    local = LocalModel(LocalSettings(dtype="float32", threads=1), ModelContext(MODEL, "local"))
    found = []
    async with opened(remote), opened(local):
        for prompt, sampling in CASES:
            for reply in await collect(remote, range(0, 1000 * replies_each, 1000), sampling, prompt):
                if not any(map(isnan, reply.logprobs)):
                    scored = await local.score(prompt, reply.token_ids)
                    found.append((sum(reply.logprobs) - sum(scored.logprobs), len(reply.tokens)))
    return found


async def streamed_and_whole(provider, url, seeds, together=1, cases=CASES):
    """Pairs of replies to the same requests. They go one at a time, as a server's batches change its rounding."""
    cases = [*cases, (SPLIT, Sampling(8, temperature=0.1)), (HELLO, Sampling(32, token_ids=True))]
    found = []
    for stream in True, False:
        model = make(provider, url, name=MODEL, concurrency=together, stream=stream, extra_body={"cache_prompt": False})
        async with opened(model, Sampling(8)):  # so short that the probe is over before the next request
            found.append([each for prompt, sampling in cases for each in await collect(model, seeds, sampling, prompt)])
    return list(zip(*found, strict=True))


def same_but_for_the_end(streamed, whole):
    """llama.cpp's chat streams leave out the end token."""
    same = (streamed.text, streamed.finish, streamed.usage) == (whole.text, whole.finish, whole.usage)
    return same and whole.tokens in (streamed.tokens, [*streamed.tokens, b""])


def largest_difference(pairs):
    values = [pair for streamed, whole in pairs for pair in zip(streamed.logprobs, whole.logprobs, strict=False)]
    assert all(isnan(first) == isnan(second) for first, second in values)
    return max(abs(first - second) for first, second in values if not isnan(first))


def main(provider="llamacpp", url=None):
    with nullcontext(url) if url else llama_server() as served:
        for together in 1, 2:
            pairs = asyncio.run(streamed_and_whole(provider, served, range(0, 4000, 1000), together))
            same = [(a, b) for a, b in pairs if same_but_for_the_end(a, b)]
            short = sum(a.tokens != b.tokens for a, b in same)
            print(f"{provider}, n = {together}: {len(same)} of {len(pairs)} replies agree streamed and whole,")
            print(f"  {short} of them but for the end token;")
            print(
                f"  {sum(len(a.tokens) for a, _ in same)} tokens, with log-probs within {largest_difference(same):.2g}"
            )
        gaps, lengths = zip(*asyncio.run(differences(make(provider, served, name=MODEL), 16)), strict=True)
    print(f"{provider}: {len(gaps)} replies of {mean(lengths):.0f} tokens on average")
    print(f"absolute difference in a reply's log-prob: mean {mean(map(abs, gaps)):.2g}, most {max(map(abs, gaps)):.2g}")


if __name__ == "__main__":
    main(*sys.argv[1:])
