"""From configs alone: whether a model can be run, on which runner and dtype, and if it fits."""

import importlib.util
from collections import Counter
from collections.abc import Sequence
from typing import Any

from transformers import MODEL_FOR_MASKED_LM_MAPPING
from transformers.cache_utils import DynamicCache, DynamicLayer, DynamicSlidingWindowLayer

from ..errors import SpecdecError
from ..settings import LoadOptions
from . import devices
from .model import ModelInfo
from .reference import cache_argument
from .source import Source

_LLAMA_FAMILY = ("llama", "mistral", "qwen2", "qwen3")
_FIXED_ROPE = ("default", "linear", "llama3", "yarn")
_BYTES = {"float32": 4, "bfloat16": 2, "float16": 2, "int8": 1, "8bit": 1.15, "4bit": 0.75}
_HEADROOM = 1.15  # for caches and activations


def plan(source: Source, options: LoadOptions, is_draft: bool = False) -> ModelInfo:
    _check_architecture(source)
    quantize = None if is_draft else options.quantize
    if quantize and source.module is not None:
        raise SpecdecError("quantize needs a hub id or a folder, not a loaded model.")
    if options.device != "auto":
        device = devices.check_device(options.device)
    elif options.runner == "fused":
        device = "cpu"
    else:
        device = devices.best_device() if source.module is None else str(source.module.device)

    obstacle = _obstacle_to_fusing(source, device, options.dtype, quantize)
    if obstacle and options.runner == "fused":
        raise SpecdecError(f"The fused runner cannot run {source.name}: {obstacle}. Use auto.")
    if obstacle or options.runner == "reference":
        reason = obstacle if obstacle and options.runner == "auto" else "as asked"
        dtype = _reference_dtype(source, device) if options.dtype == "auto" else options.dtype
        return ModelInfo(source.name, "reference", reason, device, dtype, quantize)

    from ..kernels.cpu.isa import ISA

    dtype = options.dtype
    if dtype == "auto":  # float16 does not fit in bfloat16, so it is widened
        dtype = "bfloat16" if source.stored_dtype == "bfloat16" else "float32"
    rounded = "int8" if is_draft and options.draft_quantize else None
    return ModelInfo(source.name, "fused", f"{ISA.name} kernels", device, dtype, rounded)


def check_memory(plans: Sequence[tuple[Source, ModelInfo]]) -> None:
    needs: Counter[str] = Counter()
    for source, info in plans:
        if source.module is None:
            size = source.parameters * _BYTES[info.quantize or info.dtype]
            needs[info.device] += int(size * _HEADROOM)
    for device, need in needs.items():
        if need > (free := devices.free_bytes(device)):
            names = " with ".join(source.name for source, _ in plans)
            halve = ", set dtype to bfloat16" if plans[0][1].dtype == "float32" else ""
            raise SpecdecError(
                f"{names} needs about {need / 1e9:.1f} GB on {device}, but {free / 1e9:.1f} GB "
                f"is free. Pick a smaller pair{halve} or close other programs."
            )


def _check_architecture(source: Source) -> None:
    model = source.skeleton if source.module is None else source.module
    config = source.config.get_text_config()
    name = f"{source.name} ({config.model_type})"
    is_encoder = type(config) in MODEL_FOR_MASKED_LM_MAPPING
    reads_ahead = config.is_encoder_decoder or (is_encoder and not getattr(config, "is_decoder", 0))
    if reads_ahead or not model.can_generate():
        raise SpecdecError(f"{name} is not a causal LM. Pick a model that generates text.")
    layers = {type(layer) for layer in DynamicCache(config=config).layers}
    if not cache_argument(model) or not layers <= {DynamicLayer, DynamicSlidingWindowLayer}:
        raise SpecdecError(
            f"{name} keeps a state that cannot be rolled back after a rejected draft. "
            "Pick a model with plain attention."
        )


def _obstacle_to_fusing(
    source: Source, device: str, dtype: str, quantize: str | None
) -> str | None:
    config = source.config
    if config.model_type not in _LLAMA_FAMILY:
        return f"{config.model_type} is not of the Llama family"
    if device != "cpu":
        return "our kernels are for CPUs"
    if quantize or getattr(config, "quantization_config", None):
        return "its weights are quantised"
    if dtype == "float16":
        return "our kernels take no float16"
    if config.hidden_act != "silu":
        return f"our kernels have no {config.hidden_act} activation"
    if (rope := config.rope_parameters["rope_type"]) not in _FIXED_ROPE:
        return f"our kernels have no {rope} RoPE"
    if source.module is not None and _is_customised(source.module, source.skeleton):
        return "it has code or layers of its own"
    if importlib.util.find_spec("numba") is None:
        return "Numba is not installed"
    return None


def _is_customised(module: Any, stock: Any) -> bool:
    """The fused runner reads weights only, and would silently skip an adapter or a hook."""
    hooks = [
        hook
        for part in module.modules()
        for hook in (*part._forward_hooks.values(), *part._forward_pre_hooks.values())
    ]
    return (
        [type(part) for part in module.modules()] != [type(part) for part in stock.modules()]
        or any("forward" in vars(part) for part in module.modules())
        or any("transformers." not in getattr(hook, "__module__", "") for hook in hooks)
    )


def _reference_dtype(source: Source, device: str) -> str:
    if source.module is not None:
        return source.stored_dtype
    if device == "cpu":  # torch's half precision is slow on most CPUs, and lets the lanes part
        return "float32"
    if source.stored_dtype == "bfloat16" and not devices.has_bfloat16(device):
        return "float16"
    return source.stored_dtype
