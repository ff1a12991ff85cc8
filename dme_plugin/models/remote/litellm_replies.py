"""Reads LiteLLM's responses and errors, and recovers what it smooths over: how a reply ended, and what it cost."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .billing import billed
from .failures import Dropped, Unreadable, failure
from .received import Received
from .wire import Choice, Completion, decode


def read_whole(response: Any, received: Received) -> None:
    completion = _completion(response)
    for choice, theirs in zip(completion.choices or (), response.choices, strict=True):
        fields = getattr(theirs, "provider_specific_fields", None) or {}
        if choice.finish_reason == "stop":
            choice.finish_reason = fields.get("native_finish_reason") or "stop"
    received.add(completion)


async def read_stream(stream: Any, received: Received) -> None:
    received.streamed = True
    original: dict[int, str] = {}
    try:
        with translating():
            _watch_finish_reasons(await stream.fetch_stream(), original)
        while True:
            with translating():
                chunk = await anext(stream, None)
            if chunk is None:
                break
            completion = _completion(chunk)
            for choice in completion.choices or ():
                choice.finish_reason = None  # it makes one up for a stream that ends without
            if completion.usage and not any(getattr(each, "usage", None) for each in stream.chunks):
                completion.usage = None  # its own guess, from the visible text
            received.add(completion)
    finally:
        only = {0: stream.received_finish_reason or stream.intermittent_finish_reason}
        seen = getattr(stream, "received_finish_reasons", None) or only
        reasons = {index: original.get(index, each) if each == "stop" else each for index, each in seen.items()}
        received.add(Completion([Choice(index, finish_reason=reason) for index, reason in reasons.items()]))
        await stream.aclose()


def _watch_finish_reasons(source: Any, reasons: dict[int, str]) -> None:
    """Most routes turn "network_error", and any reason unknown to them, into "stop" as they parse a chunk."""

    def watching(chunk: dict[str, Any]) -> Any:
        for choice in chunk.get("choices") or chunk.get("candidates") or ():
            if reason := choice.get("finish_reason") or choice.get("finishReason"):
                reasons[choice.get("index") or 0] = reason
        return parse(chunk)

    parse: Any = getattr(source, "chunk_parser", None)
    if parse:
        source.chunk_parser = watching


def _completion(response: Any) -> Completion:
    completion = decode(response.model_dump_json(warnings=False).encode(), Completion)
    completion.model = response._hidden_params.get("provider_response_model") or completion.model
    if counts := completion.usage:
        counts.cost = counts.cost or response._hidden_params.get("response_cost")
        if billed(counts).completion_tokens > (counts.completion_tokens or 0):
            counts.cost = None  # its price leaves out that thinking
    return completion


@contextmanager
def translating() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # LiteLLM's errors share no base class of its own
        causes = set(_causes(error))  # it calls a broken connection a 500, over whichever library the route uses
        if "ContentLengthError" in causes:
            raise Unreadable(str(error)) from None
        if causes & {"ServerDisconnectedError", "ClientPayloadError", "RemoteProtocolError", "ReadError"}:
            raise Dropped(str(error)) from None
        status, code = getattr(error, "status_code", None), getattr(error, "code", None)
        message = f"{error} ({code})" if code else str(error)
        headers = getattr(error, "litellm_response_headers", None)
        raise failure(status if isinstance(status, int) else 400, message, headers) from None


def _causes(error: BaseException | None) -> Iterator[str]:
    for _ in range(16):  # its chains of causes can loop
        if error is not None:
            yield type(error).__name__
            error = error.__cause__ or error.__context__
