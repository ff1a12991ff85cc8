"""Registers the core's own models, agents and executors, by name so that none is imported before use."""

from .hookspecs import Register, hookimpl

_SERVERS = ("vllm", "sglang", "llamacpp", "ollama", "openai", "openrouter", "together", "fireworks")


@hookimpl
def register_models(register: Register) -> None:
    register("local", "dme_plugin.models.local:LocalModel")
    for provider in _SERVERS:
        register(provider, "dme_plugin.models.remote:CompatibleModel")
    register("litellm", "dme_plugin.models.remote.litellm:LiteLLMModel")
    register("edit", "dme_plugin.models.edit:EditModel")
    register("manual", "dme_plugin.models.manual:ManualModel")


@hookimpl
def register_agents(register: Register) -> None:
    register("default", "dme_plugin.agents.default:DefaultAgent")
    register("edit", "dme_plugin.agents.edit:EditAgent")
    register("tools", "dme_plugin.agents.tools:ToolAgent")
    register("command", "dme_plugin.agents.command:CommandAgent")


@hookimpl
def register_executors(register: Register) -> None:
    register("local", "dme_plugin.executors.local:LocalExecutor")
    register("ray", "dme_plugin.executors.ray:RayExecutor")
