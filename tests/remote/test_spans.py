"""The weighted span is right however the text is cut into tokens, from the wire to the proposal."""

import asyncio
import random
from itertools import pairwise

import pytest

from dme_plugin import Sampling
from dme_plugin.models.remote.received import Reading, whole
from dme_plugin.models.remote.replies import read_replies
from dme_plugin.models.remote.wire import Choice, Completion, Entry, Logprobs, Message
from tests.mock_server import MockServer, Response

from .helpers import choice, make, opened, propose

WORDS = ["x", " = ", "1", "é", "🙂", "漢字", "`", " ", "\n", "#", "<b>", "'"]
DRAFT = "Try:\n```python\ndraft = '🦩'\n```\n"
# What comes before the visible text, and the end-of-sequence token.
STYLES = {
    "plain": ("", "<|im_end|>"),
    "think": (f"<think>{DRAFT}</think>\n\n", "<|im_end|>"),
    "opened in the prompt": (f"{DRAFT}</think>", "</s>"),
    "harmony": (
        f"<|channel|>analysis<|message|>{DRAFT}<|end|><|start|>assistant<|channel|>final<|message|>",
        "<|return|>",
    ),
}


def case(seed, style, shown):
    """A choice cut at random bytes, its answer, and the log-probs of exactly the tokens that should be weighted."""
    rng = random.Random(seed)
    code = "y" + "".join(rng.choices([word for word in WORDS if word != "`"], k=rng.randrange(20))) + rng.choice("z🙂")
    reasoning, eos = STYLES[style]
    fenced = rng.random() < 0.8
    before, after = (
        (rng.choice(["", "Voilà 🙂:\n"]) + "```python\n", rng.choice(["", "\n", "\né"])) if fenced else ("", "")
    )
    weighted = code + "\n```" * fenced
    text = (reasoning + before + weighted + after).encode()
    start = len((reasoning + before).encode())
    end = start + len(weighted.encode())
    inner = rng.sample(range(1, len(text)), rng.randrange(len(text)))
    if shown is as_vllm:
        # It hides where the text of a token that ends mid-character falls. No tokenizer lets one hold a line break.
        inner += filter(None, [line_start(text, at) for at in inner if text[at] & 0xC0 == 0x80])
    edges = list(pairwise([0, *sorted(set(inner)), len(text)]))
    values = [-rng.uniform(0.01, 9) for _ in range(len(edges) + 1)]
    expected = [value for value, (low, high) in zip(values, edges, strict=False) if low < end and high > start]
    tokens = [text[low:high] for low, high in edges]
    extra = {"reasoning": DRAFT} if reasoning else {}
    answer = choice(before + weighted + after, [*shown(tokens), eos], values, **extra)
    return answer, code, expected + values[-1:] * (not fenced)


def line_start(text, at):
    return max(text.rfind(b"\n", 0, at), text.rfind(b">", 0, at)) + 1


def as_bytes(tokens):
    return tokens


def as_vllm(tokens):
    """Every part of a split character but the last is shown as empty."""
    shown, held = [], b""
    for token in tokens:
        held += token
        try:
            shown.append(held.decode())
            held = b""
        except UnicodeDecodeError:
            shown.append("")
    return shown


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("shown", [as_bytes, as_vllm])
def test_the_span_is_right_however_the_text_is_cut(style, shown):
    cases = [case(seed, style, shown) for seed in range(250)]
    body = {"choices": [{"index": index, **answer} for index, (answer, _, _) in enumerate(cases)]}

    async def main(server):
        async with opened(make("vllm", server.url, concurrency=len(cases))) as model:
            return await propose(model, len(cases), Sampling(200))

    with MockServer(fault=lambda request: None if request.is_probe else Response(body=body)) as server:
        proposals = asyncio.run(main(server))
    for seed, (proposal, (_, code, expected)) in enumerate(zip(proposals, cases, strict=True)):
        assert proposal.text == code, seed
        assert (proposal.logprob, proposal.tokens) == (pytest.approx(sum(expected)), len(expected)), seed


def test_any_tokens_with_any_content_give_a_consistent_reply():
    parts = [*WORDS, "", "<think>", "</think>", "<|channel|>", "final", "<|message|>", "</s>", "\ufffd"]
    for seed in range(20_000):
        rng = random.Random(seed)
        tokens = rng.choices(parts, k=rng.randrange(1, 7))
        content = "".join(token for token in tokens if rng.random() < 0.8)
        logprobs = Logprobs([Entry(token, -1.0) for token in tokens])
        message = Message(content, rng.choice([None, "hm"]))
        completion = Completion(
            [Choice(message=message, finish_reason=rng.choice(["stop", "length"]), logprobs=logprobs)]
        )
        (reply,) = read_replies(whole(completion, Reading(stops=rng.choice([(), ("\n",), (" =", "`")]))))
        assert len(reply.tokens) == len(reply.logprobs), seed
        assert b"".join(reply.tokens).decode() == reply.text, seed
