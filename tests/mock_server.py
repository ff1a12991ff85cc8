"""A scriptable OpenAI-compatible server on loopback, for faults and volume. By default it behaves like vLLM.

    with MockServer(lambda request, seed: f"```python\\nx = {seed}\\n```") as server:
        dme_plugin.run(problem, model="vllm/mock", base_url=server.url)
        server.requests, server.stats()

`process=True` forks it, so that its CPU time is not the caller's; `requests` then stays empty, but `stats()` works.
A request with `stream` gets an event for each token.
"""

import asyncio
import contextlib
import multiprocessing
import re
import socket
import threading
import time
import urllib.request
import zlib
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import zip_longest

import msgspec

EOS = "<|im_end|>"
_TOKEN = re.compile(r"<\|\w+\|>|</?think>| ?\w{1,6}|\n| +|.", re.DOTALL)


@dataclass
class Request:
    path: str
    body: dict
    headers: dict  # names in lower case
    number: int  # among the POSTs, from 0; the probe is the first
    time: float

    @property
    def prompt(self):
        """All of the prompt's text."""
        if "messages" in self.body:
            return "\n".join(message["content"] for message in self.body["messages"])
        return self.body.get("prompt", "")

    @property
    def is_probe(self):
        return "an emoji" in self.prompt and len(self.prompt) < 100


@dataclass
class Answer:
    """A reply in more detail than a string gives. `tokens` (str or bytes) are sent as they are, with no EOS added."""

    text: str | None
    tokens: list | None = None
    logprobs: list | None = None
    finish: str | None = "stop"
    reasoning: str | None = None
    breaks: str = ""  # half-way through a stream, it is "cut", "stalls", "ends" or sends an "error"


@dataclass
class Response:
    """What to send in place of the usual reply: a fault, or a recorded body."""

    status: int = 200
    body: object = b""  # bytes, JSON data, or a string to send as an error's message
    headers: dict = field(default_factory=dict)
    cut: bool = False  # hang up half-way through the body
    delay: float = 0.0
    events: object = None  # in place of a body: an async iterator of a stream's chunks, where None hangs up


def tokenise(text):
    return _TOKEN.findall(text)


def logprob_of(token):
    """The made-up log-prob of a token: between -2.01 and -0.01, and always the same."""
    return -0.01 - zlib.crc32(token if isinstance(token, bytes) else token.encode()) % 2000 / 1000


def _entry(token, logprob):
    raw = token if isinstance(token, bytes) else token.encode()
    entry = {"token": raw.decode(errors="replace"), "logprob": logprob, "bytes": list(raw)}
    return {**entry, "top_logprobs": [entry]}


@lru_cache(maxsize=1 << 16)
def _usual_entry(token):
    return msgspec.Raw(msgspec.json.encode(_entry(token, logprob_of(token))))


def event(data):
    """One server-sent event, framed as an HTTP chunk."""
    line = b"data: %s\n\n" % (data if isinstance(data, bytes) else msgspec.json.encode(data))
    return b"%x\r\n%s\r\n" % (len(line), line)


@dataclass
class MockServer:
    reply: object = lambda request, seed: f"reply {seed}"  # (Request, seed + choice index) -> str or Answer
    fault: object = None  # Request -> Response, or None to answer as usual
    logprobs: bool = True  # False withholds them, without a word
    max_n: int | None = None  # choices beyond this are left out, without a word
    latency: object = 0.0  # seconds for each reply but the probe's, or (Request, seed) -> seconds
    trickle: bool = False  # a stream's tokens are spread over its latency, instead of following it
    gateway: float | None = None  # seconds of silence after which a request is cut with a 524, though it is billed
    usage: object = None  # (Request, the usual counts) -> the counts to report, or None
    slots: int | None = None  # replies generated at once; the others queue
    key: str | None = None  # if set, any other key gets a 401 that echoes it
    model: str | None = None  # if set, any other name gets a 404
    answers_as: str | None = None  # the model that replies name, if not the one asked for
    context: int | None = None  # in tokens; a longer prompt gets a 400
    owned_by: str = "vllm"  # what /v1/models says
    pages: dict = field(default_factory=dict)  # path -> JSON data, for other GETs
    record: bool = True  # whether to keep `requests`
    process: bool = False
    port: int = 0

    def __post_init__(self):
        self.requests = []
        self._under_way = 0
        self._stats = {"requests": 0, "replies": 0, "tokens": 0, "peak": 0, "busy": 0.0, "first": None, "last": None}

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/v1"

    def stats(self):
        """POSTs, replies, tokens, the peak of replies under way, busy slot-seconds, first and last `time.time()`."""
        if not self.process:
            return dict(self._stats)
        with urllib.request.urlopen(f"http://127.0.0.1:{self.port}/stats") as page:
            return msgspec.json.decode(page.read())

    def start(self):
        """After `stop`, this comes back on the same port."""
        listener = socket.create_server(("127.0.0.1", self.port), backlog=4096)
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each stream waits 40 ms for an ACK
        self.port = listener.getsockname()[1]
        self._stopper, stopped = socket.socketpair()
        worker = multiprocessing.get_context("fork").Process if self.process else threading.Thread
        self._worker = worker(target=lambda: asyncio.run(self._serve(listener, stopped)), daemon=True)
        self._worker.start()
        if self.process:
            listener.close()
            stopped.close()
        return self

    def stop(self):
        """Drop every connection, as a crash would."""
        if self._worker.is_alive():
            self._stopper.send(b".")
            self._worker.join()
        self._stopper.close()

    __enter__ = start

    def __exit__(self, *_):
        self.stop()

    async def _serve(self, listener, stopped):
        if self.process:
            self._stopper.close()  # so that the parent's death ends this too
        self._slots = asyncio.Semaphore(self.slots or 1 << 30)
        server = await asyncio.start_server(self._connection, sock=listener, backlog=4096)
        with stopped:
            stopped.setblocking(False)
            await asyncio.get_running_loop().sock_recv(stopped, 1)
        server.close()

    async def _connection(self, reader, writer):
        with contextlib.suppress(asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
            try:
                while await self._exchange(reader, writer):
                    pass
            finally:
                writer.close()

    async def _exchange(self, reader, writer):
        first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
        method, path, _ = first.split()
        headers = {name.lower(): value for name, _, value in (line.partition(": ") for line in lines)}
        content = await reader.readexactly(int(headers.get("content-length", 0)))
        response = self._get(path) if method == "GET" else await self._post(path, content, headers)
        if response.delay:
            await asyncio.sleep(response.delay)
        if response.events:
            return await _stream(response.events, writer)
        body = {"error": {"message": response.body}} if isinstance(response.body, str) else response.body
        body = body if isinstance(body, bytes) else msgspec.json.encode(body)
        fields = {"content-type": "application/json", "content-length": len(body), **response.headers}
        head = f"HTTP/1.1 {response.status} -\r\n" + "".join(f"{k}: {v}\r\n" for k, v in fields.items()) + "\r\n"
        writer.write(head.encode() + (body[: len(body) // 2] if response.cut else body))
        await writer.drain()
        return not response.cut

    def _get(self, path):
        card = {"id": self.model or "mock", "owned_by": self.owned_by, "max_model_len": self.context}
        pages = {"/stats": self._stats, "/v1/models": {"object": "list", "data": [card]}, **self.pages}
        return Response(body=pages[path]) if path in pages else Response(404, "Not Found")

    async def _post(self, path, content, headers):
        request = Request(path, msgspec.json.decode(content), headers, self._stats["requests"], time.time())
        self._stats["requests"] += 1
        self._stats["first"] = self._stats["first"] or request.time
        if self.record and not self.process:
            self.requests.append(request)
        return (self.fault and self.fault(request)) or self._refusal(request) or await self._complete(request)

    def _refusal(self, request):
        given = request.headers.get("authorization", "").removeprefix("Bearer ")
        if self.key and given != self.key:
            return Response(401, f"Incorrect API key provided: {given}")
        if request.path == "/tokenize" and "content" not in request.body:
            return Response(body={"tokens": _ids(request.prompt)})
        if not request.path.partition("?")[0].endswith("/completions"):
            return Response(404, "Not Found")
        if self.model and request.body["model"] != self.model:
            return Response(404, f"The model `{request.body['model']}` does not exist.")
        if self.context and len(tokenise(request.prompt)) > self.context:
            return Response(400, f"This model's maximum context length is {self.context} tokens.")
        return None

    async def _complete(self, request):
        body, stats = request.body, self._stats
        first = body.get("seed", request.number * 1000)
        seeds = range(first, first + min(body.get("n", 1), self.max_n or 1 << 30))
        waits = [0.0] * len(seeds)
        if self.latency and not request.is_probe:
            waits = [self.latency(request, seed) if callable(self.latency) else self.latency for seed in seeds]
        trickles = self.trickle and body.get("stream")
        cut = self.gateway and not trickles and max(waits) > self.gateway
        self._under_way += len(seeds)
        stats["peak"] = max(stats["peak"], self._under_way)
        try:
            if any(waits) and not trickles:
                await asyncio.gather(*(self._occupy(self.gateway if cut else wait) for wait in waits))
        finally:
            self._under_way -= len(seeds)
        answers = [self._answer(request, seed, seed - first) for seed in seeds]
        asked, written = len(request.prompt) // 4 + 1, sum(len(answer.tokens) for answer in answers)
        usage = {"prompt_tokens": asked, "completion_tokens": written, "total_tokens": asked + written}
        usage = self.usage(request, usage) if self.usage else usage
        stats["replies"] += len(answers)
        stats["tokens"] += asked + written
        stats["last"] = time.time()
        if cut:
            return Response(524, b"<html>A timeout occurred</html>")
        head = {"id": "mock", "object": "chat.completion", "created": 0, "model": self.answers_as or body["model"]}
        if body.get("stream"):
            return Response(events=self._events(request, head, answers, usage, max(waits) if trickles else 0))
        choices = [self._choice(request, answer, index) for index, answer in enumerate(answers)]
        return Response(body={**head, "choices": choices, "usage": usage})

    async def _occupy(self, seconds):
        async with self._slots:
            began = time.monotonic()
            await asyncio.sleep(seconds)
            self._stats["busy"] += time.monotonic() - began

    def _answer(self, request, seed, index):
        answer = f"Hello {index} 🙂" if request.is_probe else self.reply(request, seed)
        return _generate(Answer(answer) if isinstance(answer, str) else answer, request.body)

    def _choice(self, request, answer, index, field="message", first=True):
        body = request.body
        choice = {"index": index, "finish_reason": answer.finish, "logprobs": None}
        if "messages" in body:
            choice[field] = {"role": "assistant", "content": answer.text, "reasoning": answer.reasoning}
        else:
            choice["text"] = answer.text
        if self.logprobs and body.get("logprobs") is not None and body["logprobs"] is not False:
            choice["logprobs"] = _logprobs(answer, chat="messages" in body)
        if body.get("return_token_ids"):
            choice["token_ids"] = [zlib.crc32(repr(token).encode()) % 50_000 for token in answer.tokens]
            if first:
                choice["prompt_token_ids"] = _ids(request.prompt)
        return choice

    async def _events(self, request, head, answers, usage, seconds):
        """The choices take turns, a token each."""
        head = {**head, "object": "chat.completion.chunk"}
        turns = list(zip_longest(*map(_deltas, answers)))
        breaks = next((answer.breaks for answer in answers if answer.breaks), "")
        ready = []
        for turn, deltas in enumerate(turns[: len(turns) // 2] if breaks else turns):
            for index, delta in enumerate(deltas):
                if delta:
                    ready.append(event({**head, "choices": [self._choice(request, delta, index, "delta", not turn)]}))
            if seconds:
                yield b"".join(ready)
                ready.clear()
                await asyncio.sleep(seconds / len(turns))
        if breaks == "error":
            ready.append(event({"error": {"message": "the engine died", "code": 500}}))
        if not breaks and usage and (request.body.get("stream_options") or {}).get("include_usage"):
            ready.append(event({**head, "choices": [], "usage": usage}))
        yield b"".join(ready) + (b"" if breaks else event(b"[DONE]"))
        if breaks == "stalls":
            await asyncio.sleep(3600)
        if breaks == "cut":
            yield None


async def _stream(events, writer):
    writer.write(b"HTTP/1.1 200 -\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n")
    async for chunks in events:
        if chunks is None:
            return False
        writer.write(chunks)
        await writer.drain()
    writer.write(b"0\r\n\r\n")
    return True


def _deltas(answer):
    """An answer for each token, with as much text as the token has, and the last with all that is left."""
    text, at, count = answer.text or "", 0, len(answer.tokens)
    for index in range(max(count, 1)):
        last = index >= count - 1
        end = len(text) if last else at + len(answer.tokens[index])
        one = slice(index, index + 1)
        values, reasoning = answer.logprobs and answer.logprobs[one], None if index else answer.reasoning
        yield Answer(text[at:end], answer.tokens[one], values, answer.finish if last else None, reasoning)
        at = end


def _ids(text):
    return [zlib.crc32(token.encode()) % 50_000 for token in tokenise(text)]


def _generate(answer, body):
    """Tokenise a plain answer, and end it at a stop string, at the cap, or with EOS."""
    if answer.tokens is not None:
        return answer
    text, tokens, finish = answer.text, tokenise(answer.text), answer.finish
    if stops := [(text.find(stop), len(stop)) for stop in body.get("stop") or () if stop in text]:
        at, length = min(stops)
        text, tokens = text[:at], tokenise(text[: at + length])
    elif finish == "stop":
        tokens.append(EOS)
    cap = body.get("max_tokens") or body.get("max_completion_tokens")
    if cap and len(tokens) > cap:
        text, tokens, finish = "".join(tokens[:cap]), tokens[:cap], "length"
    return Answer(text, tokens, answer.logprobs, finish, answer.reasoning, answer.breaks)


def _logprobs(answer, chat):
    if not chat:
        return {"tokens": answer.tokens, "token_logprobs": answer.logprobs or list(map(logprob_of, answer.tokens))}
    if answer.logprobs:
        return {"content": list(map(_entry, answer.tokens, answer.logprobs))}
    return {"content": list(map(_usual_entry, answer.tokens))}
