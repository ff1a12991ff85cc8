"""A short conversation with vLLM, and its recorded replies.

To record it afresh, serve SmolLM2-135M-Instruct with `--max-model-len 2048` and run
`python -m tests.remote.recording http://127.0.0.1:8000/v1`.
"""

import asyncio
import json
import sys
import urllib.error
import urllib.request
from pathlib import Path

from dme_plugin import ContextOverflow, Message, Prompt, Sampling
from tests.llamacpp import MODEL
from tests.mock_server import MockServer, Response

from .agreement import CASES, HELLO, SPLIT
from .helpers import collect, make, opened

RECORDING = Path(__file__).with_name("vllm_replies.jsonl")


async def converse(url):
    found = {"sampled": [], "rescored": []}
    async with opened(make("vllm", url, name=MODEL, retries=0)) as model:
        for prompt, sampling in [*CASES[1:], (HELLO, CASES[0][1])]:
            for reply in await collect(model, [11, 12], sampling, prompt):
                found["sampled"].append(reply)
                found["rescored"].append(await model.score(prompt, reply.token_ids))
        (found["split"],) = await collect(model, [1], Sampling(9, temperature=0.1), SPLIT)
        (found["stopped"],) = await collect(model, [2], Sampling(9, stop=(" ",)), HELLO)
        found["text"] = await model.score(HELLO, "Hi 🦩!", end=True)
        try:
            await collect(model, prompt=Prompt((Message("user", "a " * 2100),)))
        except ContextOverflow as error:
            found["overflow"] = error
    return found


def _key(path, body):
    return json.dumps([path, *(body.get(name) for name in ("messages", "prompt", "seed", "continue_final_message"))])


def replaying():
    exchanges = [json.loads(line) for line in RECORDING.read_text().splitlines()]
    replies = {_key(e["path"], e["request"]): Response(e["status"], e["response"]) for e in exchanges}
    return MockServer(fault=lambda request: replies[_key(request.path, request.body)])


def record(url):
    exchanges = {}

    def forward(request):
        target, content = url.removesuffix("/v1") + request.path, json.dumps(request.body).encode()
        try:
            reply = urllib.request.urlopen(
                urllib.request.Request(target, content, {"content-type": "application/json"})
            )
        except urllib.error.HTTPError as error:
            reply = error
        exchange = {"path": request.path, "request": request.body, "status": reply.status, "response": json.load(reply)}
        exchanges[_key(request.path, request.body)] = exchange
        return Response(reply.status, exchange["response"])

    with MockServer(fault=forward) as proxy:
        asyncio.run(converse(proxy.url))
    RECORDING.write_text("".join(json.dumps(each, separators=(",", ":")) + "\n" for each in exchanges.values()))


if __name__ == "__main__":
    record(sys.argv[1])
