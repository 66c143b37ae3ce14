"""The built-in kernels run the Llama family. This module says which models belong to it."""

from typing import Any

from .model import UNLIMITED, Weights, layer_windows
from .plan import ModelPlan

_MODEL_TYPES = ("llama", "mistral", "qwen2", "qwen3", "smollm3")
FIXED_ROPE = ("default", "linear", "llama3", "yarn")


def other_family(weights: Weights) -> str | None:
    kind = weights.config.model_type
    return None if kind in _MODEL_TYPES else f"{kind} is not of the Llama family"


def obstacle(weights: Weights, plan: ModelPlan, own: str | None = None) -> str | None:
    """Says why the kernels cannot run a model. `own` is a reason that the back end has found."""
    config, rounded = weights.config, None
    if plan.quantization:
        stored = weights.quantization
        rounded = "its weights are quantised" if stored else "only our CPU kernels quantise"
    if reason := other_family(weights) or rounded or own:
        return reason
    if config.hidden_act != "silu":
        return f"our kernels have no {config.hidden_act} activation"
    if (rope := config.rope_parameters["rope_type"]) not in FIXED_ROPE:
        return f"our kernels have no {rope} RoPE"
    if weights.adapter:
        return "it has an adapter"
    if weights.module is not None and _is_customised(weights.module, weights.skeleton):
        return "it has code or layers of its own"
    return None


def windows(config: Any) -> list[int]:
    """Returns each layer's attention window. Llama itself ignores one that its config states."""
    if config.model_type == "llama":
        return [UNLIMITED] * config.num_hidden_layers
    return layer_windows(config)


def rotates(config: Any) -> list[bool]:
    """Returns whether each layer applies RoPE. SmolLM3's `no_rope_layers` has a 1 where it does."""
    if config.model_type == "smollm3":
        return [bool(flag) for flag in config.no_rope_layers[: config.num_hidden_layers]]
    return [True] * config.num_hidden_layers


def _is_customised(module: Any, stock: Any) -> bool:
    """The kernels read only the weights, so they would silently skip an adapter or a hook."""
    hooks = [
        hook
        for part in module.modules()
        for hook in (*part._forward_hooks.values(), *part._forward_pre_hooks.values())
    ]
    return (
        [type(part) for part in module.modules()] != [type(part) for part in stock.modules()]
        or module.state_dict().keys() != stock.state_dict().keys()
        or any("forward" in vars(part) for part in module.modules())
        or any("transformers." not in getattr(hook, "__module__", "") for hook in hooks)
    )
