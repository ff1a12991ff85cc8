"""What differs between providers, as data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal
from urllib.parse import urlsplit


@dataclass(frozen=True)
class Profile:
    name: str
    url: str = ""
    key_env: str = ""
    hosted: bool = False  # a public API: it needs a key and charges
    max_n: int = 1
    neutral: Mapping[str, Any] = field(default_factory=dict)  # switches off the server's own sampling defaults
    chat_logprobs: Mapping[str, Any] = field(default_factory=lambda: {"logprobs": True, "top_logprobs": 1})
    completion_logprobs: int = 1
    token_ids: Mapping[str, Any] = field(default_factory=dict)  # asks for them
    prefill: Mapping[str, Any] | None = None  # makes the server continue a last assistant message
    reflects: tuple[str, ...] = ()  # the sampling settings that its log-probs take into account
    scoring: Literal["echo_ids", "generate", "echo_text"] | None = None
    swallows: bool = False  # it gives no entry for a token that ends mid-character or belongs to a stop string
    doubt: str = ""  # why its log-probs are approximate even under neutral settings
    streaming: Mapping[str, Any] = field(default_factory=dict)  # sent with `stream`
    streams_choices: bool = True  # a stream of several choices has all their log-probs

    @property
    def self_hosted(self) -> bool:
        """It is known to bill nothing and to hide no tokens."""
        return self.name in OWNERS.values()


_CONTINUE = {"continue_final_message": True, "add_generation_prompt": False}

# Unlike the others, this stands for any server, so it asks for nothing outside OpenAI's own API.
UNKNOWN = Profile(
    "unknown",
    max_n=16,
    doubt="the server is not one that is known, so hidden sampling defaults such as top-k cannot be ruled out",
)

PROFILES = {
    profile.name: profile
    for profile in (
        Profile(
            "vllm",
            "http://127.0.0.1:8000/v1",
            "VLLM_API_KEY",
            max_n=16384,
            neutral={"top_k": -1, "min_p": 0, "repetition_penalty": 1, "watermarking": False},
            completion_logprobs=0,
            token_ids={"return_token_ids": True},
            prefill=_CONTINUE,
            scoring="echo_ids",
            streaming={"stream_interval": 16},  # tokens an event, which spares the CPU of both ends
        ),
        Profile(
            "sglang",
            "http://127.0.0.1:30000/v1",
            "SGLANG_API_KEY",
            max_n=128,
            neutral={"top_k": -1, "min_p": 0, "repetition_penalty": 1},
            token_ids={"return_token_ids": True},
            prefill={"continue_final_message": True},
            reflects=("temperature",),
            scoring="generate",
        ),
        Profile(
            "llamacpp",
            "http://127.0.0.1:8080/v1",
            "LLAMA_API_KEY",
            # Naming the samplers also drops DRY, XTC and whatever else the server was started with.
            neutral={"top_k": 0, "min_p": 0, "repeat_penalty": 1, "mirostat": 0, "samplers": ["top_p", "temperature"]},
            prefill={},
            swallows=True,
        ),
        Profile(
            "ollama",
            "http://127.0.0.1:11434/v1",
            "OLLAMA_API_KEY",
            swallows=True,
            doubt="Ollama samples with top-k and a repetition penalty that its log-probs leave out; "
            "for exact weights use a Modelfile with top_k 0 and repeat_penalty 1",
        ),
        Profile(
            "openai",
            "https://api.openai.com/v1",
            "OPENAI_API_KEY",
            hosted=True,
            max_n=128,
            doubt="OpenAI gives no log-prob for a token outside its top 20, so the rarest answers get no weight",
        ),
        Profile(
            "openrouter",
            "https://openrouter.ai/api/v1",
            "OPENROUTER_API_KEY",
            hosted=True,
            doubt="the sampling defaults of OpenRouter's upstream host are unknown",
        ),
        Profile(
            "together",
            "https://api.together.xyz/v1",
            "TOGETHER_API_KEY",
            hosted=True,
            max_n=128,
            chat_logprobs={"logprobs": 1},
            scoring="echo_text",
            doubt="Together does not document its default top-k or what its log-probs are taken from",
        ),
        Profile(
            "fireworks",
            "https://api.fireworks.ai/inference/v1",
            "FIREWORKS_API_KEY",
            hosted=True,
            max_n=128,
            neutral={"top_k": 0},
            scoring="echo_text",
        ),
        # These are reached as `openai/NAME` with their base URL.
        Profile(
            "gemini",
            "https://generativelanguage.googleapis.com/v1beta/openai",
            "GEMINI_API_KEY",
            hosted=True,
            max_n=8,
            doubt="Gemini's top-k cannot be switched off, and what its log-probs are taken from is undocumented",
        ),
        Profile("anthropic", "https://api.anthropic.com/v1", "ANTHROPIC_API_KEY", hosted=True, chat_logprobs={}),
        Profile("groq", "https://api.groq.com/openai/v1", "GROQ_API_KEY", hosted=True, chat_logprobs={}),
    )
}

# The `owned_by` of a self-hosted server's model list.
OWNERS = {"vllm": "vllm", "sglang": "sglang", "llamacpp": "llamacpp", "library": "ollama"}


def profile_at(url: str) -> Profile:
    """The public API that lives at a URL."""
    host = urlsplit(url).hostname
    return next((p for p in PROFILES.values() if p.hosted and urlsplit(p.url).hostname == host), UNKNOWN)
