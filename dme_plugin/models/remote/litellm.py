"""Every other provider, through LiteLLM."""

import dataclasses
import os
import re
from typing import Any

from ...errors import InputError, require
from ...seams.model import Capabilities, ModelContext
from .base import RemoteModel
from .dialect import Body, Dialect
from .failures import failure
from .litellm_replies import read_stream, read_whole, translating
from .prices import price_in
from .profiles import PROFILES, UNKNOWN, Profile, profile_at
from .received import Received
from .replicas import Replicas
from .settings import RemoteSettings

_PROFILES = {"hosted_vllm": "vllm", "llamafile": "llamacpp", "together_ai": "together", "fireworks_ai": "fireworks"}
# A provider's credentials besides PROVIDER_API_KEY: keys, and the signs that LiteLLM can sign in by itself.
_OTHER_KEYS = {"azure": ("AZURE_OPENAI_API_KEY",), "gemini": ("GOOGLE_API_KEY",), "huggingface": ("HF_TOKEN",)}
_SIGN_INS = {
    "azure": ("AZURE_OPENAI_AD_TOKEN", "AZURE_AD_TOKEN", "AZURE_CLIENT_ID"),
    "anthropic": ("ANTHROPIC_AUTH_TOKEN",),
}
_CLOUDS = ("bedrock", "sagemaker", "vertex_ai")
_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSWORD")
# LiteLLM translates these for each provider. It passes on other fields only inside `extra_body`.
_STANDARD = frozenset(
    {"model", "messages", "prompt", "n", "seed", "stop", "max_tokens", "max_completion_tokens", "temperature", "top_p"}
    | {"presence_penalty", "frequency_penalty", "logprobs", "top_logprobs", "reasoning_effort", "thinking"}
    | {"stream", "stream_options"}
)


def import_litellm() -> Any:
    require("litellm", extra="litellm")
    # Without these, it fetches lists from GitHub and loads any .env file that it finds.
    os.environ.setdefault("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True")
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    os.environ.setdefault("LITELLM_MODE", "PRODUCTION")
    import litellm

    litellm.suppress_debug_info = True  # it prints to stdout otherwise
    return litellm


class LiteLLMModel(RemoteModel):
    def __init__(self, settings: RemoteSettings, context: ModelContext) -> None:
        super().__init__(settings, context)
        urls = list(context.base_urls)
        self._replicas = Replicas(urls or [""], f"litellm/{context.name}", settings)

    async def _connect(self) -> Capabilities:
        self._litellm, name, url = import_litellm(), self.context.name, self._replicas.urls[0]
        secrets = [v.strip() for k, v in self.context.environ.items() if _SECRET_NAME.search(k) and len(v) >= 8]
        try:
            _, provider, found_key, _ = self._litellm.get_llm_provider(name)
        except self._litellm.BadRequestError:
            raise InputError(f"LiteLLM knows no provider for '{name}': write litellm/PROVIDER/NAME") from None
        environ = self.context.environ
        key = self._key(f"{provider.upper()}_API_KEY", *_OTHER_KEYS.get(provider, ()))
        if key is None and found_key in environ.values() and found_key != environ.get("OPENAI_API_KEY"):
            key = found_key
        signs_in = provider.startswith(_CLOUDS) or any(name in environ for name in _SIGN_INS.get(provider, ()))
        self._replicas.keys = (*filter(None, [key]), *filter(None, secrets))
        # Given no key, LiteLLM would send another provider's to a server that the user named.
        self._api_key = key or ("none" if url and not signs_in else None)
        self._dialect = Dialect(name, _profile(provider, url), self.settings)
        models = self._litellm.model_cost
        listed = models.get(name) or models.get(name.removeprefix(f"{provider}/"), {})
        return Capabilities("unavailable", context=listed.get("max_input_tokens"), price=price_in(listed))

    async def _post(self, url: str, body: Body, received: Received) -> None:
        if body.get("stream") and "messages" not in body:
            raise failure(400, "LiteLLM's stream for a plain prompt has no log-probs, and hides how it ended")
        complete = self._litellm.acompletion if "messages" in body else self._litellm.atext_completion
        arguments = {key: value for key, value in body.items() if key in _STANDARD}
        if extra := {key: value for key, value in body.items() if key not in _STANDARD}:
            arguments["extra_body"] = extra
        with translating():
            response = await complete(
                **arguments,
                api_base=url or None,
                api_key=self._api_key,
                drop_params=False,
                num_retries=0,
                max_retries=0,
                timeout=86_400,  # the caller's shorter one applies
            )
        if body.get("stream"):
            await read_stream(response, received)
        else:
            read_whole(response, received)
        received.complete = True


def _profile(provider: str, url: str) -> Profile:
    if provider.startswith("ollama"):
        return dataclasses.replace(UNKNOWN, max_n=1, chat_logprobs={})  # `ollama/NAME` has them
    known = (
        profile_at(url) if provider == "openai" and url else PROFILES.get(_PROFILES.get(provider, provider), UNKNOWN)
    )
    # LiteLLM takes log-prob options in OpenAI's form, and drops token ids from replies.
    # In a stream, it also drops the end token's log-prob of every choice but the first.
    logprobs = known.chat_logprobs and UNKNOWN.chat_logprobs
    return dataclasses.replace(known, chat_logprobs=logprobs, token_ids={}, scoring=None, streams_choices=False)
