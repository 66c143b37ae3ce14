"""Spells the settings as each kind of server wants them."""

import secrets
from dataclasses import dataclass
from pathlib import PureWindowsPath
from typing import Any

from ..errors import SpecdecError
from ..settings import Settings
from ..template_kwargs import THINKING

LLAMA_CPP, VLLM, SGLANG, OTHER = "llama.cpp", "vLLM", "SGLang", "OpenAI-compatible"
OWNERS = {"llamacpp": LLAMA_CPP, "vllm": VLLM, "sglang": SGLANG}  # /v1/models names these.
SEEDS = 2**32 - 1  # llama.cpp has 32 bits, and takes the highest number to mean any seed.
# A server is started with its own method, and knows its own tokens.
UNUSED_SETTINGS = "method", "gamma", "verifier", "eos_token_id", "inspect"

Prompt = str | list[dict[str, Any]]

_LEAST_TOP_P = 1e-9  # vLLM and SGLang refuse 0. This keeps only the likeliest token, as 0 does.


@dataclass(frozen=True)
class Served:
    """Says what a server is, by its list of models."""

    software: str
    model: str

    @property
    def short_name(self) -> str:
        """Leaves out the folders, since a model's name may be its path on any system."""
        return PureWindowsPath(self.model).name[:200]


def seeded(settings: Settings) -> Settings:
    """Returns settings with a seed, so that both servers get the same one."""
    if settings.seed is None:
        return settings.model_copy(update={"seed": secrets.randbelow(SEEDS)})
    if settings.seed >= SEEDS:
        raise SpecdecError(f"A server takes a seed of at most {SEEDS - 1}. Give a smaller one.")
    return settings


def request(served: Served, prompt: Prompt, settings: Settings) -> tuple[str, dict[str, Any]]:
    """Returns the route and the body of a request for one streamed answer."""
    body: dict[str, Any] = {
        "model": served.model,
        "stream": True,
        "stream_options": {"include_usage": True},
        "max_tokens": settings.max_new_tokens,
        "temperature": settings.temperature,
        "top_p": max(settings.top_p, _LEAST_TOP_P),
        "seed": settings.seed,
        **({"stop": list(settings.stop)} if settings.stop else {}),
        **_beyond_openai(served.software, settings),
    }
    if isinstance(prompt, str) and not settings.chat:
        return "completions", body | {"prompt": prompt}
    messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
    kwargs = settings.chat_template_kwargs
    if served.software != OTHER:  # A server thinks unless told not to, and the library does not.
        kwargs = {THINKING: False} | kwargs
    body |= {"chat_template_kwargs": kwargs} if kwargs else {}
    return "chat/completions", body | {"messages": messages}


def _beyond_openai(software: str, settings: Settings) -> dict[str, Any]:
    """A known server is sent even the filters that are off, since its own defaults are not.

    It is also asked to count as it goes, and to reuse no prompt that it has read before.
    """
    penalty, top_k, min_p = settings.repetition_penalty, settings.top_k, settings.min_p
    if software == LLAMA_CPP:
        filters = {"top_k": top_k, "min_p": min_p, "repeat_penalty": penalty}
        return filters | {"timings_per_token": True, "cache_prompt": False}
    filters = {"top_k": top_k or -1, "min_p": min_p, "repetition_penalty": penalty}
    if software == OTHER:
        off = {"top_k": -1, "min_p": 0, "repetition_penalty": 1}
        return {name: value for name, value in filters.items() if value != off[name]}
    return {
        **filters,
        "stream_options": {"include_usage": True, "continuous_usage_stats": True},
        "cache_salt": secrets.token_hex(16),
        **({"return_spec_tokens_details": True} if software == SGLANG else {}),
    }
