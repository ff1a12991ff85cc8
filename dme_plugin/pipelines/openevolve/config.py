"""The keys of an OpenEvolve config that mean something under DME. Any other is listed as unused."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from ...config.convert import Place, convert, convert_value, field_names
from ...config.documents import read_yaml
from ...errors import InputError
from ...seams.settings import Count, Fraction, NonNegative, Positive


class ModelConfig(Struct):
    name: str | None = None
    weight: NonNegative = 1.0
    provider: str = "openai"
    init_client: Any = None
    manual_mode: bool = False
    api_base: str | None = None
    api_key: str | None = None
    temperature: NonNegative | None = None
    top_p: Fraction | None = None
    max_tokens: Count | None = None
    timeout: Positive | None = None
    retries: int | None = None
    retry_delay: NonNegative | None = None
    reasoning_effort: str | None = None


class LLMConfig(ModelConfig):
    models: list[ModelConfig] = []
    primary_model: str | None = None
    primary_model_weight: NonNegative = 1.0
    secondary_model: str | None = None
    secondary_model_weight: NonNegative = 0.2


class PromptConfig(Struct):
    system_message: str = "system_message"  # text, or the name of a template
    template_dir: Path | None = None
    template_variations: dict[str, list[str]] = {}
    include_artifacts: bool = True
    max_artifact_bytes: Count = 20 * 1024
    artifact_security_filter: bool = True


class DatabaseConfig(Struct):
    feature_dimensions: tuple[str, ...] = ("complexity", "diversity")


class EvaluatorConfig(Struct):
    timeout: Positive = 300.0
    memory_limit_mb: Positive | None = None
    parallel_evaluations: Count = 1
    cascade_evaluation: bool = True
    cascade_thresholds: tuple[float, ...] = (0.5, 0.75, 0.9)
    evaluator_args: dict[str, Any] = {}
    use_llm_feedback: bool = False


class Config(Struct, kw_only=True):
    max_iterations: Count = 10_000
    checkpoint_interval: Count = 100
    checkpoint_on_improvement: bool = False
    log_level: Literal["DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL"] = "INFO"
    logger_prefix: str | None = None
    random_seed: int | None = 42
    language: str | None = None
    file_suffix: str = ".py"  # which stands for the program's own
    diff_based_evolution: bool = True
    full_rewrite_probability: Fraction = 0.0
    diff_pattern: str | None = None
    enforce_evolve_blocks: bool | None = None
    max_code_length: Count | None = None
    early_stopping_patience: int | None = None
    convergence_threshold: float = 0.001
    early_stopping_metric: str = "combined_score"
    llm: LLMConfig
    prompt: PromptConfig
    database: DatabaseConfig
    evaluator: EvaluatorConfig
    dme: dict[str, Any] = {}


_SECTIONS = {"llm": LLMConfig, "prompt": PromptConfig, "database": DatabaseConfig, "evaluator": EvaluatorConfig}


def read_config(source: object) -> tuple[Config, list[str]]:
    """From a path, one of OpenEvolve's `Config` objects or None; with the keys that it sets in vain."""
    if isinstance(source, Path):
        data, place = read_yaml(source, last_wins=True), Place(str(source))
    elif source is None or dataclasses.is_dataclass(source):
        data, place = _from_object(source) if source else {}, Place("config")
    else:
        raise InputError(f"config: expected a path or OpenEvolve's Config, not a {type(source).__name__}")
    unused: list[str] = []
    given = _known(data, Config, place, unused)
    for key in [key for key in data if key == "random_seed"]:
        given[key] = data[key]  # null asks for a random one
    for name, section in _SECTIONS.items():
        given[name] = _known(given.get(name, {}), section, place.at(name), unused)
    if "llm.model" in unused:
        raise place.at("llm.model").error("is not a key; write llm.primary_model")
    if isinstance(models := given["llm"].get("models"), list):
        given["llm"]["models"] = [_known(model, ModelConfig, place.at("llm.models"), unused) for model in models]
    config = convert(given, Config, place)
    config.dme = given.get("dme", {})  # as typed, so that its errors name their lines and its paths start at the file
    if config.evaluator.use_llm_feedback:
        raise place.at("evaluator.use_llm_feedback").error("is not supported, and changes the score; set it to false")
    return config, list(dict.fromkeys(unused))


def _known(data: object, section: Any, place: Place, unused: list[str]) -> dict[str, Any]:
    """As in OpenEvolve, unknown keys are let through. Null is the same as absent."""
    if not isinstance(data, Mapping):
        raise place.error("expected indented `key: value` lines")
    given = {key: value for key, value in data.items() if not _is_null(value)}
    unused += [place.at(key).key for key in given if key not in field_names(section)]
    return {key: value for key, value in given.items() if key in field_names(section)}


def _is_null(value: object) -> bool:
    return value is None or (isinstance(value, str) and convert_value(value, Any, Place()) is None)


def _from_object(config: Any) -> dict[str, Any]:
    data: dict[str, Any] = _changed_fields(config)
    llm = data.get("llm", {})
    if config.llm.models:  # which by now include these, and every shared value
        for key in "primary_model", "secondary_model", "evaluator_models":
            llm.pop(key, None)
    # OpenEvolve's default is a public API. Only the very same string object can be that default, and not a choice.
    default = type(config.llm).api_base
    for given, model in (llm, config.llm), *zip(llm.get("models", ()), config.llm.models, strict=True):
        given.pop("system_message", None)  # a copy of the prompt's
        given["api_base"] = None if model.api_base is default else model.api_base
    return data


def _changed_fields(value: Any) -> Any:
    if isinstance(value, list):
        return [_changed_fields(item) for item in value]
    if not dataclasses.is_dataclass(value):
        return value
    defaults = vars(type(value)())  # type: ignore[misc]
    return {key: _changed_fields(item) for key, item in vars(value).items() if item != defaults.get(key)}
