"""Turns a config's `llm` section into DME's model settings, and keeps its keys out of them."""

import os
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...errors import InputError
from ...spec import RunSpec
from .config import LLMConfig, ModelConfig

_TRANSPORT = ("timeout", "retries", "retry_delay", "reasoning_effort")
_REFERENCE = re.compile(r"\$\{([^}]+)\}")


def members(llm: LLMConfig) -> list[ModelConfig]:
    primary = ModelConfig(llm.primary_model, llm.primary_model_weight)
    secondary = ModelConfig(llm.secondary_model, llm.secondary_model_weight)
    return [model for model in (*llm.models, primary, secondary) if model.name and model.weight]


def _manual(llm: LLMConfig) -> bool:
    return llm.manual_mode or (bool(members(llm)) and all(model.manual_mode for model in members(llm)))


def model_settings(llm: LLMConfig, redirected: bool, output: Path) -> dict[str, Any]:
    """`redirected` says that a later setting names the endpoint of every model."""
    if _manual(llm):  # in the folder where OpenEvolve keeps its queue
        return {"model": {"name": "manual/manual_tasks_queue", "relative_to": output}}
    if not (members(llm) or llm.api_base or llm.api_key):
        return {}
    models = members(llm) or [ModelConfig("unnamed")]  # a later setting may name it
    url = llm.api_base or os.environ.get("OPENAI_API_BASE") or os.environ.get("OPENAI_BASE_URL")
    shared = _options(llm, url)
    own = [
        {"name": f"openai/{model.name}", **_options(model, None if redirected else model.api_base)} for model in models
    ]
    if len(own) == 1:
        return {"model": shared | own[0]}
    ensemble = [options | {"weight": model.weight} for options, model in zip(own, models, strict=True)]
    return {"model": {"name": own[0]["name"], **shared}, "ensemble": ensemble}


def _options(model: ModelConfig, url: str | None) -> dict[str, Any]:
    options = {"base_url": url, "api_key_env": _key_variable(model), **{key: getattr(model, key) for key in _TRANSPORT}}
    return {key: value for key, value in options.items() if value is not None}


def _key_variable(model: ModelConfig) -> str | None:
    if not model.api_key:
        return None
    if reference := _REFERENCE.fullmatch(model.api_key):
        return reference[1]
    # Named after its endpoint, so that a resumed run never sends a key that an edited config meant for another.
    return f"DME_API_KEY_{zlib.crc32(f'{model.api_base} {model.name} {model.weight}'.encode()):08X}"


def literal_keys(llm: LLMConfig) -> dict[str, str]:
    """The keys that a config spells out, by the names under which its models look for them."""
    keys = ((_key_variable(model), model.api_key) for model in (llm, *llm.models))
    return {name: key for name, key in keys if name and key and not _REFERENCE.fullmatch(key)}


def sampling_settings(llm: LLMConfig, notes: list[str]) -> Iterator[tuple[str, float]]:
    """A run samples all its models in one way."""
    for key in "temperature", "top_p", "max_tokens":
        values = [getattr(llm if getattr(model, key) is None else model, key) for model in members(llm) or [llm]]
        if given := [value for value in values if value is not None]:
            chosen = max(given) if key == "max_tokens" else given[0]
            if len(set(values)) > 1:
                notes.append(f"The models differ in {key}; all of them get {chosen}.")
            yield key, chosen


def check_usable(llm: LLMConfig, spec: RunSpec) -> None:
    """For a run that calls the config's own models."""
    if _manual(llm):
        return
    if any(model.manual_mode for model in members(llm)):
        raise InputError("llm.models: manual_mode is set for only some models; set llm.manual_mode, or none")
    if not members(llm):
        if llm.api_key or llm.models or spec.models[0].base_url:
            raise InputError("llm: names no model; set llm.primary_model or llm.models, or pass --primary-model")
        return
    for model in llm, *members(llm):
        if model.provider != "openai" or model.init_client:
            key = "init_client" if model.init_client else "provider"
            raise InputError(
                f"llm.{key}: only OpenAI-compatible endpoints are read from a config. "
                "Name a model with --model, or run a coding agent with --agent command"
            )
    for choice in spec.models:
        if not choice.base_url:
            raise InputError(
                f"llm.api_base: is not set for {choice.name}, and DME has no default endpoint. Set it, or pass "
                "--api-base; OpenAI's is https://api.openai.com/v1"
            )
        variable = choice.options.get("api_key_env")
        if variable and variable not in os.environ and variable not in literal_keys(llm):
            raise InputError(f"llm.api_key: the environment variable {variable} is not set")
