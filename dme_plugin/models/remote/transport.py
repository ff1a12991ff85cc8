"""Bytes to and from a server, through the `openai` SDK. Importing this is slow."""

import asyncio
import importlib
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

import openai

from .failures import Dropped, Transient, Unreachable, Unreadable, failure
from .received import Received
from .wire import Completion, Events, decode

if TYPE_CHECKING:
    import httpx2 as http
else:  # version 2 of the SDK, which SGLang pins, is built on httpx, and version 3 on httpx2
    http = importlib.import_module(type(openai.DEFAULT_CONNECTION_LIMITS).__module__.partition(".")[0])

_LONGEST_PAUSE = 0.25  # seconds
_BACKLOG = 32_768  # bytes in one read, beyond which the server is ahead of us


class _Client(openai.AsyncOpenAI):
    """Sends none of the keys, ids and headers that the SDK finds in the process's environment."""

    @property
    def default_headers(self) -> dict[str, str | openai.Omit]:
        return {}


class Transport:
    """Each request under way has a client to itself, as a client scans all its connections on every request."""

    def __init__(self, key: str | None, headers: Mapping[str, str]) -> None:
        self._tls = http.create_ssl_context()
        self._clients: list[_Client] = []
        self._idle: list[_Client] = []
        self._options: openai.RequestOptions = {
            "headers": {
                "Authorization": f"Bearer {key}" if key else openai.omit,
                "Content-Type": "application/json",
                "User-Agent": "dme-plugin",
                **headers,
            }
        }

    def _new_client(self) -> _Client:
        limits = http.Limits(keepalive_expiry=4)  # uvicorn hangs up after five seconds
        client = _Client(
            api_key="unused",
            base_url="http://127.0.0.1",  # every request names its own
            max_retries=0,
            timeout=http.Timeout(None, connect=5),
            http_client=openai.DefaultAsyncHttpxClient(limits=limits, verify=self._tls),
        )
        self._clients.append(client)
        return client

    @asynccontextmanager
    async def _response(self, url: str, body: Mapping[str, Any] | None) -> AsyncIterator["http.Response"]:
        """A successful response, with its body still to be read."""
        client = self._idle.pop() if self._idle else self._new_client()
        try:
            method = client.get if body is None else client.post
            sent: dict[str, Any] = {} if body is None else {"body": body}
            response = await method(url, cast_to=http.Response, options=self._options, stream=True, **sent)
            try:
                yield response
            finally:
                await response.aclose()
        except openai.APIStatusError as error:
            raise failure(error.status_code, error.response.text, error.response.headers) from None
        except openai.APITimeoutError:
            raise Unreachable("the connection timed out") from None
        except openai.APIConnectionError as error:
            kind = Transient if isinstance(error.__cause__, http.ConnectError) else Dropped
            raise kind(f"the connection failed ({_named(error.__cause__ or error)})") from None
        except (http.HTTPError, OSError) as error:
            raise Dropped(f"the connection broke ({_named(error)})") from None
        finally:
            self._idle.append(client)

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
            except http.HTTPError as error:
                raise Unreadable(f"the reply was cut off ({_named(error)})") from None
            received.add(decode(content, Completion))
            received.complete = True

    async def aclose(self) -> None:
        for client in self._clients:
            await client.close()


async def _read_events(response: "http.Response", received: Received) -> None:
    events, size, received.streamed = Events(), 0, True
    began = last = time.monotonic()

    def take(data: bytes) -> None:
        for event in events.feed(data):
            if event == b"[DONE]":
                received.complete = True
            elif event:
                received.add(decode(event, Completion))

    async for data in response.aiter_bytes():
        waited = time.monotonic() - last > 0.002
        take(data)
        # Waking for each token costs several times more than reading it. A pause adds at most 2% to a reply's time.
        if waited:
            if size < _BACKLOG and not received.complete:
                await asyncio.sleep(min((last - began) / 50, _LONGEST_PAUSE))
            size = 0
        size, last = size + len(data), time.monotonic()
    take(b"\n\n")


def _named(error: BaseException) -> str:
    return str(error) or type(error).__name__
