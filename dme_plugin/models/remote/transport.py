"""Bytes to and from a server, through the `openai` SDK. Importing this is slow."""

import importlib
from collections.abc import AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

import aiohttp
import msgspec
import openai

from .failures import Dropped, Transient, Unreachable, Unreadable, failure
from .received import Received
from .wire import Completion, Events, decode

if TYPE_CHECKING:
    import httpx2 as http
else:  # version 2 of the SDK, which SGLang pins, is built on httpx, and version 3 on httpx2
    http = importlib.import_module(type(openai.DEFAULT_CONNECTION_LIMITS).__module__.partition(".")[0])


class Transport:
    """The SDK's aiohttp client, without the typed layer above it.

    That layer would add the environment's keys and ids to any request, and takes as long as all the rest of a sample.
    """

    def __init__(self, key: str | None, headers: Mapping[str, str]) -> None:
        authorization = {"Authorization": f"Bearer {key}"} if key else {}
        self._client = openai.DefaultAioHttpClient(
            headers={"Content-Type": "application/json", "User-Agent": "dme-plugin", **authorization, **headers},
            limits=http.Limits(max_connections=0, keepalive_expiry=4),  # no limit; uvicorn hangs up after five seconds
            timeout=http.Timeout(None, connect=5),
        )
        self._url = cache(http.URL)

    @asynccontextmanager
    async def _response(
        self, url: str, body: Mapping[str, Any] | None, close: bool = False
    ) -> AsyncIterator["http.Response"]:
        """A successful response, with its body still to be read."""
        method, content = ("GET", None) if body is None else ("POST", msgspec.json.encode(body))
        headers = {"Connection": "close"} if close else None
        try:
            request = self._client.build_request(method, self._url(url), content=content, headers=headers)
            async with aclosing(await self._client.send(request, stream=True)) as response:
                if not response.is_success:
                    await response.aread()
                    raise failure(response.status_code, response.text, response.headers)
                yield response
        except (http.HTTPError, aiohttp.ClientError, OSError) as error:
            raise _connection_failure(error) from None

    async def send(self, url: str, body: Mapping[str, Any] | None = None) -> bytes:
        """POST `body`, or with none, GET."""
        async with self._response(url, body) as response:
            return await response.aread()

    async def complete(self, url: str, body: Mapping[str, Any], received: Received, *, close: bool) -> None:
        """Some servers ignore `stream`, so the response says how it is to be read. `close` ends the connection."""
        async with self._response(url, body, close) as response:
            if "event-stream" in response.headers.get("content-type", ""):
                await _read_events(response, received)
                return
            try:
                content = await response.aread()
            except (http.HTTPError, aiohttp.ClientError):
                raise Unreadable("the reply was cut off") from None
            received.add(decode(content, Completion))
            received.complete = True

    async def aclose(self) -> None:
        await self._client.aclose()


async def _read_events(response: "http.Response", received: Received) -> None:
    events, received.streamed = Events(), True

    def take(data: bytes) -> None:
        for event in events.feed(data):
            if event == b"[DONE]":
                received.complete = True
            elif event:
                received.add(decode(event, Completion))

    async for data in response.aiter_bytes():
        take(data)
    take(b"\n\n")


def _connection_failure(error: BaseException) -> Transient:
    """The SDK calls most of aiohttp's errors timeouts."""
    while not isinstance(error, aiohttp.ClientError) and error.__cause__:
        error = error.__cause__
    if isinstance(error, TimeoutError):
        return Unreachable("the connection timed out")
    if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ClientHttpProxyError) or "not write" in str(error):
        return Transient(f"the connection failed ({_named(error)})")
    if isinstance(error, aiohttp.ClientPayloadError):
        return Dropped("the connection broke during the reply")
    return Dropped(f"the connection broke ({_named(error)})")


def _named(error: BaseException) -> str:
    return str(error) or type(error).__name__
