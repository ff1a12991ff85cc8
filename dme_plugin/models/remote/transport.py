"""Bytes to and from a server, through the `openai` SDK. Importing this is slow."""

import importlib
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

import aiohttp
import openai

from .failures import Dropped, Transient, Unreachable, Unreadable, failure
from .received import Received
from .wire import Completion, Events, decode

if TYPE_CHECKING:
    import httpx2 as http
else:  # version 2 of the SDK, which SGLang pins, is built on httpx, and version 3 on httpx2
    http = importlib.import_module(type(openai.DEFAULT_CONNECTION_LIMITS).__module__.partition(".")[0])


class _Client(openai.AsyncOpenAI):
    """Sends none of the keys, ids and headers that the SDK finds in the process's environment."""

    @property
    def default_headers(self) -> dict[str, str | openai.Omit]:
        return {}


class Transport:
    """It uses the SDK's aiohttp client, as the default one takes longer to unframe a stream than we take to read it."""

    def __init__(self, key: str | None, headers: Mapping[str, str]) -> None:
        limits = http.Limits(max_connections=0, keepalive_expiry=4)  # no limit; uvicorn hangs up after five seconds
        self._client = _Client(
            api_key="unused",
            base_url="http://127.0.0.1",  # every request names its own
            max_retries=0,
            timeout=http.Timeout(None, connect=5),
            http_client=openai.DefaultAioHttpClient(limits=limits),
        )
        self._headers: dict[str, str | openai.Omit] = {
            "Authorization": f"Bearer {key}" if key else openai.omit,
            "Content-Type": "application/json",
            "User-Agent": "dme-plugin",
            **headers,
        }

    @asynccontextmanager
    async def _response(self, url: str, body: Mapping[str, Any] | None) -> AsyncIterator["http.Response"]:
        """A successful response, with its body still to be read."""
        try:
            method = self._client.get if body is None else self._client.post
            sent: dict[str, Any] = {} if body is None else {"body": body}
            # llama.cpp hangs up after a stream, having said that it would not.
            closing = {"Connection": "close"} if body and body.get("stream") else {}
            options: openai.RequestOptions = {"headers": self._headers | closing}
            response = await method(url, cast_to=http.Response, options=options, stream=True, **sent)
            try:
                yield response
            finally:
                await response.aclose()
        except openai.APIStatusError as error:
            raise failure(error.status_code, error.response.text, error.response.headers) from None
        except (openai.APIConnectionError, http.HTTPError, aiohttp.ClientError, OSError) as error:
            raise _connection_failure(error) from None

    async def send(self, url: str, body: Mapping[str, Any] | None = None) -> bytes:
        """POST `body`, or with none, GET."""
        async with self._response(url, body) as response:
            return await response.aread()

    async def complete(self, url: str, body: Mapping[str, Any], received: Received) -> None:
        """Some servers ignore `stream`, so the response says how it is to be read."""
        async with self._response(url, body) as response:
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
        await self._client.close()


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
